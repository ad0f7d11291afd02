//! Finding and stopping a long-lived process by its folder.
//!
//! The process holds a record lock on a file in that folder. The kernel tells who holds a lock, and frees it when the
//! holder dies.
//!
//! No process id is ever stored. The kernel reuses ids, so after a crash or a reboot a stored one could name an
//! unrelated process, and nestkube would kill that.

use std::{
    fs::{File, OpenOptions},
    io::{Read, Write},
    os::{
        fd::OwnedFd,
        unix::{fs::OpenOptionsExt, net::UnixStream},
    },
    path::{Path, PathBuf},
    time::Duration,
};

use backon::{BlockingRetryable, ConstantBuilder};
use rustix::{
    fs::FlockOperation,
    io::Errno,
    process::{Flock, FlockType, Pid, PidfdFlags, Signal},
};
use tokio::io::unix::AsyncFd;

use super::{
    Context, Error, Result, capacity, files,
    launcher::{self, Request},
    program, socket_dir,
};
use crate::api::units::Size;

const LOCK: &str = "process.lock";
/// The lowest descriptor for the lock. It is above those of all files that a launcher hands over.
const LOCK_DESCRIPTOR: i32 = 200;
/// How often the lock of a process in another PID namespace is checked, since no pidfd can watch that process.
const POLL: Duration = Duration::from_millis(200);

pub(super) fn lock_file(folder: &Path) -> Result<File> {
    let path = folder.join(LOCK);
    OpenOptions::new().create(true).append(true).mode(0o600).open(&path).doing(format_args!("open {}", path.display()))
}

/// Makes this process the one that `folder` belongs to, or returns `None` if another process has claimed it.
///
/// The claim lasts until the file is closed, which also happens if this process calls [`Process::find`] on the folder.
pub fn claim(folder: &Path) -> Result<Option<OwnedFd>> {
    claim_file(lock_file(folder)?)
}

pub(super) fn claim_file(lock: File) -> Result<Option<OwnedFd>> {
    let file = rustix::io::fcntl_dupfd_cloexec(lock, LOCK_DESCRIPTOR).doing("keep a lock file")?;
    // A process that was just killed keeps its lock for a moment, so this tries for a second.
    let retries = ConstantBuilder::new().with_delay(Duration::from_millis(20)).with_max_times(50);
    let is_taken = |error: &Errno| matches!(*error, Errno::AGAIN | Errno::ACCESS);
    let try_lock = || rustix::fs::fcntl_lock(&file, FlockOperation::NonBlockingLockExclusive);
    let locked = try_lock.retry(retries).when(is_taken).call();
    match locked {
        Err(error) if is_taken(&error) => Ok(None),
        locked => locked.map(|()| Some(file)).doing("lock a process's folder"),
    }
}

fn holder(lock: &File) -> Result<Option<Flock>> {
    rustix::process::fcntl_getlk(lock, &Flock::from(FlockType::WriteLock)).doing("inspect a lock")
}

/// The id and a pidfd of the process that holds `lock`, if there is one and this PID namespace can see it.
fn visible_holder(lock: &File) -> Result<Option<(Pid, OwnedFd)>> {
    let Some(pid) = holder(lock)?.and_then(|held| held.pid) else { return Ok(None) };
    let handle = match rustix::process::pidfd_open(pid, PidfdFlags::empty()) {
        Err(Errno::SRCH) => return Ok(None),
        opened => opened.doing("open a process")?,
    };
    // The holder may have died, and its id been reused, before the pidfd was opened. Asking again rules that out.
    Ok(holder(lock)?.filter(|held| held.pid == Some(pid)).map(|_| (pid, handle)))
}

fn signal(handle: &OwnedFd, kill: bool) -> Result<()> {
    match rustix::process::pidfd_send_signal(handle, if kill { Signal::KILL } else { Signal::TERM }) {
        Err(Errno::SRCH) => Ok(()),
        sent => sent.doing("signal a process"),
    }
}

pub(super) fn signal_holder(lock: File, kill: bool) -> Result<()> {
    visible_holder(&lock)?.map_or(Ok(()), |(_, handle)| signal(&handle, kill))
}

fn memory_summary(pid: Pid) -> Result<String> {
    std::fs::read_to_string(format!("/proc/{}/smaps_rollup", pid.as_raw_nonzero())).doing("measure a process")
}

pub(super) fn measure_holder(lock: File, mut output: File) -> Result<()> {
    let summary = visible_holder(&lock)?.map(|(pid, _)| memory_summary(pid)).transpose()?;
    output.write_all(summary.unwrap_or_default().as_bytes()).doing("report on a process")
}

#[derive(Debug)]
pub struct Process {
    folder: PathBuf,
    lock: File,
    /// `None` for a process in another PID namespace, as in a Pod.
    visible: Option<(Pid, OwnedFd)>,
}

impl Process {
    /// The living process that has claimed `folder`.
    pub fn find(folder: &Path) -> Result<Option<Self>> {
        let path = folder.join(LOCK);
        let lock = match File::open(&path) {
            Err(error) if files::is_absent(&error) => return Ok(None),
            opened => opened.doing(format_args!("open {}", path.display()))?,
        };
        let visible = visible_holder(&lock)?;
        if visible.is_none() && holder(&lock)?.is_none() {
            return Ok(None);
        }
        Ok(Some(Self { folder: folder.into(), lock, visible }))
    }

    pub fn id(&self) -> Option<u32> {
        self.visible.as_ref().map(|(pid, _)| pid.as_raw_nonzero().get().cast_unsigned())
    }

    pub async fn exited(&self) -> Result<()> {
        let Some((_, handle)) = &self.visible else {
            while holder(&self.lock)?.is_some() {
                tokio::time::sleep(POLL).await;
            }
            return Ok(());
        };
        // SAFETY: an `OwnedFd` keeps the same open descriptor for as long as it lives.
        let handle = unsafe { AsyncFd::register(handle.try_clone().doing("watch a process")?) };
        handle.doing("watch a process")?.readable().await.map(drop).doing("watch a process")
    }

    async fn ask_its_pod(&self, request: Request, file: Option<OwnedFd>) -> Result<()> {
        let Some(directory) = socket_dir::of(&self.folder) else {
            return Err(Error::Refused(format!("{} is held from another PID namespace", self.folder.display())));
        };
        let lock: OwnedFd = self.lock.try_clone().doing("pass on a lock file")?.into();
        let attached = [lock].into_iter().chain(file).collect();
        launcher::send_request(socket_dir::request_launcher(&directory).await?, request, attached).await
    }

    async fn signal(&self, kill: bool) -> Result<()> {
        match &self.visible {
            Some((_, handle)) => signal(handle, kill),
            None => self.ask_its_pod(Request::Signal { kill }, None).await,
        }
    }

    /// The process's proportional set size, in which a page that several processes share counts in part.
    pub async fn memory(&self) -> Result<Size> {
        let mut summary = String::new();
        if let Some((pid, _)) = self.visible {
            summary = program::blocking(move || memory_summary(pid)).await?;
        } else {
            let (ours, theirs) = UnixStream::pair().doing("make a socket")?;
            self.ask_its_pod(Request::Measure, Some(theirs.into())).await?;
            // The Pod has answered by now, and cannot be trusted to close the socket or to be brief.
            let _ = ours.set_nonblocking(true).and_then(|()| ours.take(4096).read_to_string(&mut summary));
        }
        let kib = capacity::kib_in(&summary, "Pss").ok_or_else(|| Error::Refused("the process has ended".into()))?;
        Ok(Size::from_mib(kib.div_ceil(1024)))
    }

    /// Sends SIGTERM, sends SIGKILL after `grace_period`, and returns when it is gone.
    pub async fn stop(&self, grace_period: Duration) -> Result<()> {
        for (kill, timeout) in [(false, grace_period), (true, Duration::from_secs(30))] {
            // A terminating Pod no longer takes requests to signal the process, but the process ends with it.
            tokio::select! {
                biased;
                sent = self.signal(kill) => sent?,
                exited = self.exited() => return exited,
            }
            if let Ok(exited) = tokio::time::timeout(timeout, self.exited()).await {
                return exited;
            }
        }
        Err(Error::Refused(format!("the process of {} does not end, even after SIGKILL", self.folder.display())))
    }
}

/// Stops the process that has claimed `folder`, if there is one.
pub async fn stop_in(folder: &Path) -> Result<()> {
    match Process::find(folder)? {
        Some(process) => process.stop(Duration::from_secs(5)).await,
        None => Ok(()),
    }
}
