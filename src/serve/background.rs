//! Starting, finding and stopping a `serve` that runs in the background.

use std::{net::SocketAddr, os::unix::process::CommandExt, path::PathBuf, process::Stdio, time::Duration};

use serde::{Deserialize, Serialize};

use super::{Error, Result};
use crate::host::{self, Context, files, folders::Folders, process::Process, program};

const START_PATIENCE: Duration = Duration::from_secs(180);
const ANNOUNCEMENT: &str = "ready.json";

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Announcement {
    /// Compared with the lock's holder, to tell this file from one that an earlier `serve` left.
    pub pid: u32,
    pub metrics_address: SocketAddr,
}

pub fn log(folders: &Folders) -> PathBuf {
    folders.serve().join("serve.log")
}

pub(super) fn announce(folders: &Folders, metrics_address: SocketAddr) -> host::Result<()> {
    files::write_json(&folders.serve().join(ANNOUNCEMENT), &Announcement { pid: std::process::id(), metrics_address })
}

pub fn is_running(folders: &Folders) -> host::Result<bool> {
    Ok(Process::find(&folders.serve())?.is_some())
}

/// What the running `serve` has announced, once it is ready.
pub fn ready(folders: &Folders) -> host::Result<Option<Announcement>> {
    let Some(process) = Process::find(&folders.serve())? else { return Ok(None) };
    let announcement: Option<Announcement> = files::read_json(&folders.serve().join(ANNOUNCEMENT))?;
    Ok(announcement.filter(|announcement| Some(announcement.pid) == process.id()))
}

/// Starts `serve` with `arguments` unless one runs, and waits until it is ready.
pub async fn ensure(folders: &Folders, arguments: &[std::ffi::OsString]) -> Result<()> {
    folders.open_state()?;
    files::create_folder(&folders.serve())?;
    let mut child = if is_running(folders)? { None } else { Some(spawn(folders, arguments)?) };
    let deadline = tokio::time::Instant::now() + START_PATIENCE;
    while ready(folders)?.is_none() {
        // Ours may have lost a race with another, which is as good.
        let ended = child.as_mut().is_none_or(|child| !matches!(child.try_wait(), Ok(None)));
        if ended && !is_running(folders)? || tokio::time::Instant::now() > deadline {
            let log = log(folders);
            return Err(Error::Start {
                program: "nestkube serve",
                last_lines: files::tail(&log, 12),
                log: log.display().to_string(),
            });
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    Ok(())
}

fn spawn(folders: &Folders, arguments: &[std::ffi::OsString]) -> host::Result<std::process::Child> {
    // The new process may get the id of the last one, as in a container or after a reboot.
    files::remove(&folders.serve().join(ANNOUNCEMENT))?;
    files::trim_log(&log(folders), 8 << 20)?;
    let mut command = program::command(std::env::current_exe().doing("find this program")?);
    command.arg("serve").arg("--state-dir").arg(&folders.state).arg("--cache-dir").arg(&folders.cache).args(arguments);
    command.current_dir("/").stdout(Stdio::null()).stderr(files::append(&log(folders))?);
    // SAFETY: the closure makes one system call, and neither allocates nor takes a lock.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
    command.spawn().doing("start `nestkube serve`")
}

/// Returns whether there was one to stop.
pub async fn stop(folders: &Folders) -> host::Result<bool> {
    match Process::find(&folders.serve())? {
        Some(process) => process.stop(Duration::from_secs(20)).await.map(|()| true),
        None => Ok(false),
    }
}
