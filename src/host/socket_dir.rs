//! How an agent starts a process inside the Pod of a VM or a gateway.
//!
//! Each such Pod has a socket directory on its Node. The Pod mounts that read-only, and nothing else of the host. The
//! Pod's first process, `nestkube attend`, holds a lock on the directory to show that it runs. When the agent listens
//! on a socket there, that process connects and starts a launcher with the connection.
//!
//! So the agent does not need the host's PID namespace, and a QEMU that ends restarts no container.

use std::{
    collections::HashSet,
    fs::File,
    io::ErrorKind,
    os::unix::{fs::MetadataExt, net::UnixStream},
    path::{Path, PathBuf},
    time::Duration,
};

use rustix::{
    fs::FlockOperation,
    process::{Flock, FlockType, Pid, Signal, WaitOptions},
};
use tokio::signal::unix::{SignalKind, signal};

use super::{Context, Error, Result, files, launcher, program, sockets};

const SOCKET: &str = "launch.sock";
/// The name of the symbolic link, in a process's own folder, to the socket directory of its Pod.
const LINK: &str = "seat";
/// How often a Pod looks for the socket. It polls, because a Node has few inotify instances.
const POLL: Duration = Duration::from_millis(100);
/// How long the agent waits for a Pod to connect.
const TIMEOUT: Duration = Duration::from_secs(30);

pub(super) fn has_running_pod(socket_dir: &Path) -> Result<bool> {
    let holder = match File::open(socket_dir) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
        opened => opened
            .and_then(|socket_dir| Ok(rustix::process::fcntl_getlk(socket_dir, &Flock::from(FlockType::WriteLock))?)),
    };
    Ok(holder.doing(format_args!("inspect {}", socket_dir.display()))?.is_some())
}

/// Records that the process of `folder` runs in the Pod of `socket_dir`.
pub(super) fn link(folder: &Path, socket_dir: &Path) -> Result<()> {
    files::remove(&folder.join(LINK))?;
    std::os::unix::fs::symlink(socket_dir, folder.join(LINK)).doing(format_args!("link {}", socket_dir.display()))
}

/// The socket directory that [`link`] has recorded for the process of `folder`.
pub(super) fn of(folder: &Path) -> Option<PathBuf> {
    folder.join(LINK).read_link().ok()
}

/// Makes the directory's Pod start a launcher, and returns the connection to it.
pub(super) async fn request_launcher(socket_dir: &Path) -> Result<UnixStream> {
    // Two requests at once would replace each other's socket.
    let directory = files::open(socket_dir)?;
    let _turn = program::blocking(move || directory.lock().map(|()| directory)).await.doing("wait for a Pod")?;
    let socket = socket_dir.join(SOCKET);
    let listener = sockets::listen_async(&socket)?;
    // The Pod runs as another user than the agent. The host's other users cannot enter the private folders above.
    files::set_mode(socket_dir, 0o755)?;
    files::set_mode(&socket, 0o666)?;
    let accepted = tokio::time::timeout(TIMEOUT, listener.accept()).await;
    files::remove(&socket)?;
    let accepted =
        accepted.map_err(|_| Error::Refused(format!("the Pod at {} does not answer", socket_dir.display())))?;
    accepted.and_then(|(stream, _)| stream.into_std()).doing("accept a Pod's connection")
}

/// The main function of a Pod. It returns after SIGTERM, once every process that it started has ended.
pub async fn attend(socket_dir: &Path) -> Result<()> {
    // Closing any descriptor of the folder would free the lock, so the folder is reached through this one alone.
    let folder = files::open(socket_dir)?;
    let socket = sockets::descriptor_path(std::os::fd::AsRawFd::as_raw_fd(&folder)).join(SOCKET);
    rustix::fs::fcntl_lock(&folder, FlockOperation::LockShared).doing(format_args!("lock {}", socket_dir.display()))?;
    let mut terminate = signal(SignalKind::terminate()).doing("listen for signals")?;
    let mut children: HashSet<Pid> = HashSet::new();
    eprintln!("Waiting for the agent. `nestkube logs` shows a node's console.");
    while tokio::time::timeout(POLL, terminate.recv()).await.is_err() {
        reap(&mut children);
        if children.is_empty() && folder.metadata().is_ok_and(|folder| folder.nlink() == 0) {
            // The mount shows a deleted directory. Exiting restarts the container, which mounts the current one.
            return Err(Error::Refused("the agent has removed this Pod's folder".into()));
        }
        if let Ok(stream) = UnixStream::connect(&socket) {
            let child = launcher::command(Path::new(launcher::MYSELF), stream).spawn().doing("start a launcher")?;
            children.insert(Pid::from_child(&child));
        }
    }
    // The launchers' ids cannot have been reused, since they have not been reaped.
    for child in &children {
        let _ = rustix::process::kill_process(*child, Signal::TERM);
    }
    while !children.is_empty() {
        tokio::time::sleep(POLL).await;
        reap(&mut children);
    }
    Ok(())
}

/// Reaps every child that has ended. That includes orphans, which the first process of a container inherits.
fn reap(children: &mut HashSet<Pid>) {
    while let Ok(Some((pid, _))) = rustix::process::wait(WaitOptions::NOHANG) {
        children.remove(&pid);
    }
}
