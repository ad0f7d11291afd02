//! The launcher starts every gateway and every QEMU.
//!
//! It gets an [`ProcessSpec`] and open files over the socket that is its standard input, claims the process's folder, drops
//! its privileges and becomes the process, which then owes nothing to the agent that asked for it. It opens no file of
//! that folder itself, so it can run in a Pod that does not see it.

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

/// This program, even if its file has been replaced or lies where another user cannot go.
pub const MYSELF: &str = "/proc/self/exe";
/// What the process prints goes to this file in its folder.
pub const LOG: &str = "process.log";
const FIRST_DESCRIPTOR: RawFd = 3;
/// Where files wait while the numbers below are given out.
const PARKED: RawFd = 100;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Confinement {
    /// It can open the system's libraries and the files that it was handed, and nothing else.
    OwnFiles,
    /// It is root of a user namespace of its own, and so can make networks that touch no one else.
    UserNamespace,
    /// It confines itself.
    ItsOwn,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ProcessSpec {
    pub program: PathBuf,
    /// The name that `ps` shows, and then the arguments.
    pub arguments: Vec<String>,
    pub confinement: Confinement,
    /// Whether it gives way to other processes when CPUs are short.
    pub yields: bool,
    /// Whether it would rather wait for a CPU than be interrupted. An emulator refills the CPU's caches at each turn.
    #[serde(rename = "takes_long_turns")]
    pub long_time_slices: bool,
}

/// A Pod may be of an earlier release than the agent, so this only ever grows. Each comes with the folder's lock file.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Request {
    /// Also comes with the log, and then the process's own files.
    Become {
        identity: String,
        order: ProcessSpec,
        /// Whether the process is killed when its parent ends.
        #[serde(default)]
        tied: bool,
    },
    /// Signals the lock's holder, for an agent that is in another PID namespace.
    Signal { kill: bool },
}

/// The open files of a process that is yet to start.
#[derive(Debug, Default)]
pub struct Handover(Vec<OwnedFd>);

impl Handover {
    /// Adds a file, and returns the number that it will have in the process.
    pub fn add(&mut self, file: impl Into<OwnedFd>) -> RawFd {
        self.0.push(file.into());
        FIRST_DESCRIPTOR + self.0.len() as RawFd - 1
    }
}

/// Takes ownership of a file that the launcher handed to this process. Each number is taken once.
pub fn inherit(descriptor: RawFd) -> Result<OwnedFd> {
    if descriptor < FIRST_DESCRIPTOR || sockets::descriptor_path(descriptor).symlink_metadata().is_err() {
        return Err(Error::Refused("this command is started by the agent, not by hand".into()));
    }
    // SAFETY: the descriptor is open, and came through exec, so nothing in this process owns it.
    let file = unsafe { OwnedFd::from_raw_fd(descriptor) };
    fcntl_setfd(&file, FdFlags::CLOEXEC).doing("take over a file")?;
    Ok(file)
}

/// Where a launcher comes from.
#[derive(Clone, Debug)]
pub enum Launcher {
    /// This nestkube binary is run as a child.
    Child(PathBuf),
    /// The same, but the kernel kills the launched process when the thread that launched it ends.
    TiedChild(PathBuf),
    /// The Pod that attends this socket directory starts it.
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

    /// Whether there is anyone to start it.
    pub fn is_available(&self) -> Result<bool> {
        match self {
            Self::Child(_) | Self::TiedChild(_) => Ok(true),
            Self::InPod(socket_dir) => socket_dir::is_attended(socket_dir),
        }
    }

    /// Returns once the ordered program runs as the process of `folder`.
    pub async fn launch(&self, folder: &Path, order: ProcessSpec, handover: Handover) -> Result<()> {
        let own = [process::lock_file(folder)?.into(), files::append(&folder.join(LOG))?.into()];
        let stream = match self {
            Self::Child(program) | Self::TiedChild(program) => {
                let (ours, theirs) = UnixStream::pair().doing("make a socket")?;
                let mut child =
                    tokio::process::Command::from(command(program, theirs)).spawn().doing("start a launcher")?;
                tokio::spawn(async move { child.wait().await });
                ours
            }
            Self::InPod(place) => {
                socket_dir::link(folder, place)?;
                socket_dir::summon(place).await?
            }
        };
        let request =
            Request::Become { identity: files::name(folder), order, tied: matches!(self, Self::TiedChild(_)) };
        ask(stream, request, own.into_iter().chain(handover.0).collect()).await
    }
}

/// The command of a launcher that takes its request from `stream`.
pub(super) fn command(program: &Path, stream: UnixStream) -> Command {
    let mut command = program::command(program);
    command.arg0("nestkube").arg("launch").current_dir("/");
    command.stdin(OwnedFd::from(stream)).stdout(Stdio::null()).stderr(Stdio::null());
    command
}

pub(super) async fn ask(mut stream: UnixStream, request: Request, attached: Vec<OwnedFd>) -> Result<()> {
    program::blocking(move || {
        let attached: Vec<BorrowedFd<'_>> = attached.iter().map(AsFd::as_fd).collect();
        // The launcher's end closes on exec, so silence is success.
        let mut complaint = String::new();
        (stream.set_nonblocking(false))
            .and_then(|()| stream.set_read_timeout(Some(Duration::from_secs(60))))
            .and_then(|()| sockets::send(&stream, &request, &attached))
            .and_then(|()| stream.read_to_string(&mut complaint))
            .doing("talk to a launcher")?;
        if complaint.is_empty() { Ok(()) } else { Err(Error::Refused(complaint)) }
    })
    .await
}

/// The launcher's own main function. It must run before any thread has started.
pub fn run() -> Result<()> {
    let mut stream = UnixStream::from(fcntl_dupfd_cloexec(std::io::stdin(), PARKED).doing("keep the socket")?);
    obey(&stream).inspect_err(|error| drop(stream.write_all(error.to_string().as_bytes())))
}

fn obey(stream: &UnixStream) -> Result<()> {
    let (request, received): (Request, _) = sockets::receive(stream).doing("receive an order from the agent")?;
    let parked: Result<Vec<OwnedFd>, _> = received.into_iter().map(|file| fcntl_dupfd_cloexec(file, PARKED)).collect();
    let mut parked = parked.doing("renumber files")?.into_iter();
    match (request, parked.next(), parked.next()) {
        (Request::Signal { kill }, Some(lock), _) => process::signal_holder(lock.into(), kill),
        (Request::Become { identity, order, tied }, Some(lock), Some(log)) => {
            let taken = || Error::Refused(format!("{identity} already has a process"));
            let claim = process::claim_file(lock.into())?.ok_or_else(taken)?;
            fcntl_setfd(&claim, FdFlags::empty()).doing("keep the lock")?;
            // The parent made the socket.
            let peer = tied.then(|| rustix::net::sockopt::socket_peercred(stream)).transpose();
            let parent = peer.doing("identify the agent")?.map(|peer| peer.pid);
            match become_process(&identity, &order, parent, log, &Vec::from_iter(parked))? {}
        }
        _ => Err(Error::Refused("an order came without its files".into())),
    }
}

/// Must follow any change of user, which clears the parent-death signal.
fn tie_to(parent: Pid) -> Result<()> {
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL)).doing("set the parent-death signal")?;
    if rustix::process::getppid() == Some(parent) { Ok(()) } else { Err(Error::Refused("the agent has ended".into())) }
}

fn become_process(
    identity: &str,
    order: &ProcessSpec,
    tied_to: Option<Pid>,
    log: OwnedFd,
    parked: &[OwnedFd],
) -> Result<Infallible> {
    rustix::process::setsid().doing("leave the agent's session")?;
    let nothing = fcntl_dupfd_cloexec(files::open(Path::new("/dev/null"))?, PARKED).doing("renumber files")?;
    if order.yields {
        scheduling::give_way()?;
    }
    if order.long_time_slices {
        scheduling::take_long_turns();
    }
    match order.confinement {
        Confinement::OwnFiles => confine::to_own_files(identity, &order.program, parked)?,
        Confinement::UserNamespace => confine::to_user_namespace(identity)?,
        Confinement::ItsOwn => {}
    }
    tied_to.map_or(Ok(()), tie_to)?;
    for (number, file) in (FIRST_DESCRIPTOR..).zip(parked) {
        // SAFETY: all that this process still uses is parked, so `number` is free.
        if unsafe { libc::dup2(file.as_raw_fd(), number) } < 0 {
            return Err(std::io::Error::last_os_error()).doing("renumber files");
        }
    }
    let mut command = Command::new(&order.program);
    command.env_clear().env("PATH", program::search_path()).stdin(nothing).stderr(log);
    if let Some((name, arguments)) = order.arguments.split_first() {
        command.arg0(name).args(arguments);
    }
    Err(command.exec()).doing(format_args!("run {}", order.program.display()))
}
