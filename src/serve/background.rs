//! Starting, finding and stopping a `serve` that runs in the background.

use std::{ffi::OsString, net::SocketAddr, path::PathBuf, process::Stdio, time::Duration};

use serde::{Deserialize, Serialize};

use super::{Error, Result, etcd_failure, refused};
use crate::host::{
    self, Context, files,
    folders::Folders,
    kvm_access::{self, MissingGroup},
    logout::{self, Login},
    process::Process,
    rights::Credentials,
    wrapper::{self, Wrapper},
};

const START_TIMEOUT: Duration = Duration::from_secs(180);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_LOG_BYTES: u64 = 8 << 20;
const READY_FILE: &str = "ready.json";

/// The content of the file that `serve` writes once it is ready.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ReadyFile {
    /// The process id, which is compared with the lock's holder to tell this file from one that an earlier `serve` left.
    pub pid: u32,
    pub metrics_address: SocketAddr,
}

impl ReadyFile {
    /// Whether the process answers at /readyz. One that is suspended or hangs still holds its lock, but does not.
    pub async fn answers(&self) -> bool {
        let url = format!("http://{}/readyz", self.metrics_address);
        let config = ureq::Agent::config_builder().proxy(None).timeout_global(Some(ANSWER_TIMEOUT)).build();
        let request = move || ureq::Agent::from(config).get(&url).call().is_ok();
        tokio::task::spawn_blocking(request).await.unwrap_or(false)
    }
}

pub fn log(folders: &Folders) -> PathBuf {
    folders.serve().join("serve.log")
}

/// Ignores failure, since a full disk is no reason to stop.
pub(super) fn trim_log(folders: &Folders) {
    let _ = files::trim_log(&log(folders), MAX_LOG_BYTES);
}

/// A new `serve` may get the process id of the last one, as in a container or after a reboot. The old ready file
/// would then make it look ready before it has withdrawn any condition.
pub(super) fn remove_ready_file(folders: &Folders) -> host::Result<()> {
    files::remove(&folders.serve().join(READY_FILE))
}

pub(super) fn write_ready_file(folders: &Folders, metrics_address: SocketAddr) -> host::Result<()> {
    files::write_json(&folders.serve().join(READY_FILE), &ReadyFile { pid: std::process::id(), metrics_address })
}

pub fn is_running(folders: &Folders) -> host::Result<bool> {
    Ok(Process::find(&folders.serve())?.is_some())
}

/// The ready file of the running `serve`. `None` if none runs, or if it is still starting.
pub fn ready(folders: &Folders) -> host::Result<Option<ReadyFile>> {
    let Some(process) = Process::find(&folders.serve())? else { return Ok(None) };
    let file: Option<ReadyFile> = files::read_json(&folders.serve().join(READY_FILE))?;
    Ok(file.filter(|file| Some(file.pid) == process.id()))
}

/// Starts `serve` with `arguments` unless one runs, and waits until it is ready.
pub async fn ensure(folders: &Folders, arguments: &[OsString]) -> Result<()> {
    folders.open_state()?;
    files::create_folder(&folders.serve())?;
    let mut child = if is_running(folders)? { None } else { Some(spawn(folders, arguments)?) };
    let deadline = tokio::time::Instant::now() + START_TIMEOUT;
    while ready(folders)?.is_none() {
        // The child may have ended because another `serve` took the lock first. Waiting for that one is just as good.
        let ended = child.as_mut().is_none_or(|child| !matches!(child.try_wait(), Ok(None)));
        if (ended && !is_running(folders)?) || tokio::time::Instant::now() > deadline {
            let log = log(folders);
            let last_lines = files::tail(&log, 12);
            if let Some(failure) = etcd_failure::recorded(folders)?.filter(|failure| last_lines.ends_with(failure)) {
                return refused(failure);
            }
            return Err(Error::Start { program: "nestkube serve", last_lines, log: log.display().to_string() });
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    Ok(())
}

fn spawn(folders: &Folders, arguments: &[OsString]) -> host::Result<std::process::Child> {
    remove_ready_file(folders)?;
    trim_log(folders);
    let program = std::env::current_exe().doing("find this program")?;
    let (state, cache) = (folders.state.clone().into(), folders.cache.clone().into());
    let words: [OsString; 6] =
        [program.into(), "serve".into(), "--state-dir".into(), state, "--cache-dir".into(), cache];
    let wrapper = kvm_access::wrapper().unwrap_or_else(Wrapper::shell);
    let wrapper = logout::in_own_scope(wrapper.clone()).unwrap_or(wrapper);
    let mut command = wrapper.command(words.iter().chain(arguments));
    command.current_dir("/").stdout(Stdio::null()).stderr(files::append(&log(folders))?);
    wrapper::detach(&mut command).spawn().doing("start `nestkube serve`")
}

/// What the user must still do for the running `serve` to have KVM, and to outlive a logout.
pub fn warnings(folders: &Folders) -> host::Result<Vec<String>> {
    let pid = Process::find(&folders.serve())?.and_then(|process| process.id());
    let Some((pid, serve)) = pid.and_then(|pid| Some((pid, Credentials::of(pid)?))) else { return Ok(Vec::new()) };
    Ok(kvm_warning(pid, &serve).into_iter().chain(logout_warning(pid, &serve)).collect())
}

fn kvm_warning(pid: u32, serve: &Credentials) -> Option<String> {
    let Some(group) = MissingGroup::of(serve) else { return kvm_access::acl_warning(serve) };
    let first = if group.wrapper().is_some() { "" } else { "log in again, " };
    Some(format!(
        "`nestkube serve` runs without the group {}, which KVM needs. To give it that, {first}run `kill {pid}`, \
         and then `nestkube up`. No VM stops, and an emulated cluster stays emulated",
        group.name
    ))
}

fn logout_warning(pid: u32, serve: &Credentials) -> Option<String> {
    let login = Login::of(pid)?;
    let linger = login.linger_advice(serve.user == 0);
    let remedy = if !login.must_change_unit() {
        linger?
    } else if logout::in_own_scope(Wrapper::shell()).is_some() {
        let first = linger.map(|advice| advice + "; then ").unwrap_or_default();
        format!("{first}run `kill {pid}` and `nestkube up`, which protects the clusters that start from then on")
    } else {
        "start `serve` as a system service instead, with `sudo systemctl enable --now nestkube`".into()
    };
    Some(format!("`nestkube serve` and its VMs will end when you log out. To keep them running, {remedy}"))
}

/// Stops the running `serve`, and returns whether there was one.
pub async fn stop(folders: &Folders) -> host::Result<bool> {
    match Process::find(&folders.serve())? {
        Some(process) => process.stop(Duration::from_secs(20)).await.map(|()| true),
        None => Ok(false),
    }
}
