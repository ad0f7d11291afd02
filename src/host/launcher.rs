//! The launcher starts every gateway and every QEMU.
//!
//! The agent sends a launcher a [`ProcessSpec`] and open files, over the socket that is the launcher's standard input.
//! The launcher locks the process's folder, drops its privileges, and executes the program. From then on the process
//! does not depend on the agent. The launcher opens no file of that folder itself, so it can run in a Pod that does not
//! mount the folder.

use std::{
    convert::Infallible,
    io::{Read, Write},
    os::{
        fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd},
        unix::{net::UnixStream, process::CommandExt},
    },
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::Duration,
};

use rustix::{
    io::{FdFlags, fcntl_dupfd_cloexec, fcntl_setfd},
    process::{Pid, Signal},
};
use serde::{Deserialize, Serialize};

use super::{Context, Error, Result, confine, files, process, program, scheduling, socket_dir, sockets};

/// A path of the running program that works even if its file has been replaced, or is in another user's folder.
pub const MYSELF: &str = "/proc/self/exe";
/// What the process prints goes to this file in its folder.
pub const LOG: &str = "process.log";
/// The descriptor of the first file that is handed over, after standard input, output and error.
const FIRST_DESCRIPTOR: RawFd = 3;
/// The launcher moves its files to this descriptor and above, so that it can assign the lower ones freely.
const PARKED: RawFd = 100;

/// How the launcher restricts a process.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Confinement {
    /// The process can open the system's libraries and the files that it was handed, and nothing else.
    OwnFiles,
    /// The process is root of its own user namespace, where it can make networks without affecting the host's.
    UserNamespace,
    /// The launcher restricts nothing, because the program has a sandbox of its own.
    ItsOwn,
}

/// What to run, and how.
#[derive(Debug, Serialize, Deserialize)]
pub struct ProcessSpec {
    pub program: PathBuf,
    /// The name that `ps` shows, and then the arguments.
    pub arguments: Vec<String>,
    pub confinement: Confinement,
    /// Whether the process runs at a lower priority.
    pub yields: bool,
    /// Whether the process asks for fewer and longer time slices.
    #[serde(rename = "takes_long_turns")]
    pub long_time_slices: bool,
}

/// A message from the agent to a launcher. The first file attached to it is the lock file of the process's folder.
///
/// An upgrade of nestkube replaces the agent but not the Pods of VMs and gateways, so a launcher may be older than the
/// agent. No name in this message's JSON may change, and a launcher must be able to ignore any field that is added.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Request {
    /// Starts the process. The second attached file is its log, and the rest are its [`Handover`].
    Become {
        identity: String,
        #[serde(rename = "order")]
        spec: ProcessSpec,
        /// Whether the process is killed when its parent ends.
        #[serde(default)]
        tied: bool,
    },
    /// Signals the lock's holder, for an agent that is in another PID namespace.
    Signal { kill: bool },
    /// For such an agent too: writes the holder's `smaps_rollup` to the second attached file.
    Measure,
}

/// The open files that a process will inherit when it starts.
#[derive(Debug, Default)]
pub struct Handover(Vec<OwnedFd>);

impl Handover {
    /// Adds a file, and returns the number that it will have in the process.
    pub fn add(&mut self, file: impl Into<OwnedFd>) -> RawFd {
        self.0.push(file.into());
        FIRST_DESCRIPTOR + self.0.len() as RawFd - 1
    }
}

/// Takes ownership of a file that the launcher handed to this process. Call it once for each descriptor.
pub fn inherit(descriptor: RawFd) -> Result<OwnedFd> {
    if descriptor < FIRST_DESCRIPTOR || sockets::descriptor_path(descriptor).symlink_metadata().is_err() {
        return Err(Error::Refused("this command is started by the agent, not by hand".into()));
    }
    // SAFETY: the descriptor is open, and came through exec, so nothing in this process owns it.
    let file = unsafe { OwnedFd::from_raw_fd(descriptor) };
    fcntl_setfd(&file, FdFlags::CLOEXEC).doing("take over a file")?;
    Ok(file)
}

/// How a launcher is started.
#[derive(Clone, Debug)]
pub enum Launcher {
    /// The nestkube binary at this path is run as a child process.
    Child(PathBuf),
    /// Like `Child`, but the kernel kills the launched process when the thread that launched it ends.
    TiedChild(PathBuf),
    /// The Pod that mounts this socket directory starts the launcher.
    InPod(PathBuf),
}

impl Launcher {
    pub fn myself() -> Self {
        Self::Child(MYSELF.into())
    }

    /// This launcher, for a process that must not outlive its caller. A Pod's process ends with the Pod in any case.
    pub fn tied(&self) -> Self {
        match self {
            Self::Child(program) => Self::TiedChild(program.clone()),
            other => other.clone(),
        }
    }

    /// Whether the launcher can be started now. For a Pod, that means that its container runs.
    pub fn is_available(&self) -> Result<bool> {
        match self {
            Self::Child(_) | Self::TiedChild(_) => Ok(true),
            Self::InPod(socket_dir) => socket_dir::has_running_pod(socket_dir),
        }
    }

    /// Starts the process that `folder` belongs to, and returns once its program runs.
    pub async fn launch(&self, folder: &Path, spec: ProcessSpec, handover: Handover) -> Result<()> {
        let lock_and_log = [process::lock_file(folder)?.into(), files::append(&folder.join(LOG))?.into()];
        let stream = match self {
            Self::Child(program) | Self::TiedChild(program) => {
                let (ours, theirs) = UnixStream::pair().doing("make a socket")?;
                let mut child =
                    tokio::process::Command::from(command(program, theirs)).spawn().doing("start a launcher")?;
                tokio::spawn(async move { child.wait().await });
                ours
            }
            Self::InPod(directory) => {
                socket_dir::link(folder, directory)?;
                socket_dir::request_launcher(directory).await?
            }
        };
        let request = Request::Become { identity: files::name(folder), spec, tied: matches!(self, Self::TiedChild(_)) };
        send_request(stream, request, lock_and_log.into_iter().chain(handover.0).collect()).await
    }
}

/// The command of a launcher that takes its request from `stream`.
pub(super) fn command(program: &Path, stream: UnixStream) -> Command {
    let mut command = program::command(program);
    command.arg0("nestkube").arg("launch").current_dir("/");
    command.stdin(OwnedFd::from(stream)).stdout(Stdio::null()).stderr(Stdio::null());
    command
}

/// Sends a request to a launcher, and waits for its outcome.
pub(super) async fn send_request(mut stream: UnixStream, request: Request, attached: Vec<OwnedFd>) -> Result<()> {
    program::blocking(move || {
        let attached: Vec<BorrowedFd<'_>> = attached.iter().map(AsFd::as_fd).collect();
        // A launcher writes only errors. Its end of the socket closes on exec, so an empty answer means success.
        let mut error = String::new();
        (stream.set_nonblocking(false))
            .and_then(|()| stream.set_read_timeout(Some(Duration::from_secs(60))))
            .and_then(|()| sockets::send(&stream, &request, &attached))
            .and_then(|()| stream.read_to_string(&mut error))
            .doing("talk to a launcher")?;
        if error.is_empty() { Ok(()) } else { Err(Error::Refused(error)) }
    })
    .await
}

/// The launcher's own main function. It must run before any thread has started.
pub fn run() -> Result<()> {
    let mut stream = UnixStream::from(fcntl_dupfd_cloexec(std::io::stdin(), PARKED).doing("keep the socket")?);
    handle_request(&stream).inspect_err(|error| drop(stream.write_all(error.to_string().as_bytes())))
}

fn handle_request(stream: &UnixStream) -> Result<()> {
    let (request, received): (Request, _) = sockets::receive(stream).doing("receive a request from the agent")?;
    let parked: Result<Vec<OwnedFd>, _> = received.into_iter().map(|file| fcntl_dupfd_cloexec(file, PARKED)).collect();
    let mut parked = parked.doing("renumber files")?.into_iter();
    match (request, parked.next(), parked.next()) {
        (Request::Signal { kill }, Some(lock), _) => process::signal_holder(lock.into(), kill),
        (Request::Measure, Some(lock), Some(output)) => process::measure_holder(lock.into(), output.into()),
        (Request::Become { identity, spec, tied }, Some(lock), Some(log)) => {
            let taken = || Error::Refused(format!("{identity} already has a process"));
            let claim = process::claim_file(lock.into())?.ok_or_else(taken)?;
            fcntl_setfd(&claim, FdFlags::empty()).doing("keep the lock")?;
            // The parent created the socket pair, so the socket's peer credentials have the parent's id.
            let peer = tied.then(|| rustix::net::sockopt::socket_peercred(stream)).transpose();
            let parent = peer.doing("identify the agent")?.map(|peer| peer.pid);
            match become_process(&identity, &spec, parent, log, &Vec::from_iter(parked))? {}
        }
        _ => Err(Error::Refused("a request came without its files".into())),
    }
}

/// Has the kernel kill this process when `parent` ends. Call it after any change of user, which undoes it.
fn tie_to(parent: Pid) -> Result<()> {
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL)).doing("set the parent-death signal")?;
    if rustix::process::getppid() == Some(parent) { Ok(()) } else { Err(Error::Refused("the agent has ended".into())) }
}

fn become_process(
    identity: &str,
    spec: &ProcessSpec,
    tied_to: Option<Pid>,
    log: OwnedFd,
    parked: &[OwnedFd],
) -> Result<Infallible> {
    rustix::process::setsid().doing("leave the agent's session")?;
    let null = fcntl_dupfd_cloexec(files::open(Path::new("/dev/null"))?, PARKED).doing("renumber files")?;
    if spec.yields {
        scheduling::lower_priority()?;
    }
    if spec.long_time_slices {
        scheduling::request_long_time_slices();
    }
    match spec.confinement {
        Confinement::OwnFiles => confine::to_own_files(identity, &spec.program, parked)?,
        Confinement::UserNamespace => confine::to_user_namespace(identity)?,
        Confinement::ItsOwn => {}
    }
    if let Some(parent) = tied_to {
        tie_to(parent)?;
    }
    for (number, file) in (FIRST_DESCRIPTOR..).zip(parked) {
        // SAFETY: every file that this process still uses is at `PARKED` or above, so `number` is free.
        if unsafe { libc::dup2(file.as_raw_fd(), number) } < 0 {
            return Err(std::io::Error::last_os_error()).doing("renumber files");
        }
    }
    let mut command = Command::new(&spec.program);
    command.env_clear().env("PATH", program::search_path()).stdin(null).stderr(log);
    if let Some((name, arguments)) = spec.arguments.split_first() {
        command.arg0(name).args(arguments);
    }
    Err(command.exec()).doing(format_args!("run {}", spec.program.display()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_request_keeps_the_names_that_the_first_releases_pods_read() {
        let spec = json!({
            "program": "/bin/qemu", "arguments": ["qemu"], "confinement": "OwnFiles",
            "yields": false, "takes_long_turns": true,
        });
        let request: Request = serde_json::from_value(json!({"Become": {"identity": "a", "order": spec}})).unwrap();
        assert_eq!(json!(request), json!({"Become": {"identity": "a", "order": spec, "tied": false}}));
    }
}
