//! How the agent starts a gateway and sends it requests.
//!
//! A gateway outlives the agent, and so may be of an earlier release. Messages may therefore gain variants and fields
//! with defaults, but none may be removed or renamed.

use std::{
    net::{SocketAddr, TcpListener},
    os::fd::{AsFd, OwnedFd},
    path::PathBuf,
    time::Duration,
};

use serde::{Deserialize, Serialize};
use tokio::{io::AsyncReadExt, net::UnixStream};

use super::{admission::Clients, takeover::Namespaces};
use crate::{
    api::{
        addressing::Slot,
        ids::Uid,
        ports::{PortId, SitePort},
        site::{EgressReport, SiteNetwork},
        units::Size,
    },
    host::{
        Context, Error, Result, files,
        folders::Folders,
        launcher::{self, Confinement, Handover, Launcher, ProcessSpec},
        process::{self, Process},
        program, sockets,
    },
    network::socket_owners,
};

pub(super) const RELAY_SOCKET: &str = "agent.sock";
/// The version of the protocol between agent and gateway. The agent replaces a running gateway that reports a lower one.
///
/// Raise it whenever a request or a [`SiteNetwork`] gains a field, or a change to the gateway must reach running clusters.
pub(super) const PROTOCOL: u32 = 2;
pub(super) const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Request {
    Configure(Box<SiteNetwork>),
    OpenTap(Option<Slot>),
    Report,
    HangUp,
    /// On bare metal, the request for a new port comes with its socket. A gateway in a Pod binds the socket itself.
    Publish(SitePort),
    Withdraw(PortId),
    Listen,
    /// For `Clients::Users`, the request comes with the sock_diag socket that tells who owns a connection.
    Admit(Clients),
    SetRateLimit(Size),
    /// The request comes with a socket, which gets a byte once a user is connected.
    TellOfNextUse,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// Identifies the gateway's network namespace. A tap from another instance is not connected to this gateway's bridge.
    pub instance: String,
    /// The gateway's [`PROTOCOL`]. The first release reports none, which reads as 0.
    #[serde(default)]
    pub protocol: u32,
    pub network: Option<SiteNetwork>,
    /// Why pasta does not run.
    pub egress_problem: Option<String>,
    /// `None` from a gateway of the first release, which has no check and no TCP relay.
    pub egress: Option<EgressReport>,
    /// The published ports, each with the address at which the gateway listens.
    pub ports: Vec<(SitePort, SocketAddr)>,
    pub failing_api_servers: Vec<Slot>,
    /// Who may use the private ports.
    pub clients: Option<Clients>,
    /// See [`Gateway::set_rate_limit`].
    #[serde(default)]
    pub rate_limit: Size,
    /// Whether no user has been connected for the time in the network's `sleep`.
    #[serde(default)]
    pub idle: bool,
}

impl Report {
    pub fn is_outdated(&self) -> bool {
        self.protocol < PROTOCOL
    }
}

pub(super) type Reply = std::result::Result<Report, String>;

/// The host ports that a gateway publishes.
pub struct Listeners {
    pub api: TcpListener,
    pub access: TcpListener,
}

/// The agent's handle to the gateway whose control socket, lock and log are in `folder`.
#[derive(Clone, Debug)]
pub struct Gateway {
    pub folder: PathBuf,
}

impl Gateway {
    pub fn of(folders: &Folders, cluster_uid: &Uid) -> Self {
        Self { folder: folders.sites().join(cluster_uid.as_str()) }
    }

    /// The only folder that the gateway can enter.
    fn relay_folder(&self) -> PathBuf {
        self.folder.join("relay")
    }

    /// Listens for the connections that arrive on the node-access port.
    pub fn listen_for_access(&self) -> Result<tokio::net::UnixListener> {
        let socket = self.relay_folder().join(RELAY_SOCKET);
        let listener = sockets::listen_async(&socket)?;
        files::set_mode(&socket, 0o666)?;
        Ok(listener)
    }

    /// Starts a gateway in new namespaces. Without `listeners`, it binds the fixed ports of a Pod itself.
    pub async fn start(&self, launcher: &Launcher, listeners: Option<Listeners>) -> Result<()> {
        self.launch(launcher, listeners, None).await
    }

    /// Replaces the running gateway by one that keeps its bridge and taps, so that no VM is paused or restarted.
    ///
    /// `listen` is called once the old gateway has released its ports. The new gateway has yet to be configured.
    pub async fn replace(&self, launcher: &Launcher, listen: impl FnOnce() -> Result<Listeners>) -> Result<()> {
        let instance = self.report().await?.instance;
        let process_id = Process::find(&self.folder)?.and_then(|process| process.id());
        let process_id = process_id.ok_or_else(|| Error::Refused("the gateway has ended, or is in a Pod".into()))?;
        let namespaces = Namespaces::open(process_id, instance)?;
        process::stop_in(&self.folder).await?;
        self.launch(launcher, Some(listen()?), Some(namespaces)).await
    }

    async fn launch(&self, launcher: &Launcher, listeners: Option<Listeners>, kept: Option<Namespaces>) -> Result<()> {
        files::create_folder(&self.relay_folder())?;
        files::set_mode(&self.relay_folder(), 0o711)?;
        let mut handover = Handover::default();
        let mut descriptors = vec![
            handover.add(sockets::listen(&self.folder.join("control.sock"))?),
            handover.add(files::open(&self.relay_folder())?),
        ];
        descriptors.extend(listeners.into_iter().flat_map(|it| [it.api, it.access]).map(|it| handover.add(it)));
        let mut arguments = vec!["nestkube".into(), "gateway".into()];
        arguments.extend(descriptors.iter().map(i32::to_string));
        let confinement = match kept {
            Some(namespaces) => {
                arguments.extend(namespaces.into_arguments(&files::name(&self.folder), &mut handover));
                Confinement::ItsOwn
            }
            None => Confinement::UserNamespace,
        };
        let spec = ProcessSpec {
            program: launcher::MYSELF.into(),
            arguments,
            confinement,
            yields: false,
            long_time_slices: false,
        };
        launcher.launch(&self.folder, spec, handover).await
    }

    async fn request(&self, request: Request) -> Result<(Report, Vec<OwnedFd>)> {
        self.request_with_file(request, None).await
    }

    async fn request_with_file(&self, request: Request, file: Option<OwnedFd>) -> Result<(Report, Vec<OwnedFd>)> {
        let folder = self.folder.clone();
        program::blocking(move || {
            let exchanged = sockets::connect(&folder.join("control.sock")).and_then(|stream| {
                (stream.set_read_timeout(Some(REQUEST_TIMEOUT)))
                    .and_then(|()| sockets::send(&stream, &request, &Vec::from_iter(file.iter().map(AsFd::as_fd))))
                    .and_then(|()| sockets::receive::<Reply>(&stream))
                    .doing("talk to the gateway")
            });
            let with_log =
                |error: Error| Error::Refused(format!("{error}\n{}", files::tail(&folder.join(launcher::LOG), 3)));
            let (reply, attached) = exchanged.map_err(with_log)?;
            Ok((reply.map_err(Error::Refused)?, attached))
        })
        .await
    }

    pub async fn report(&self) -> Result<Report> {
        Ok(self.request(Request::Report).await?.0)
    }

    pub async fn configure(&self, network: &SiteNetwork) -> Result<Report> {
        Ok(self.request(Request::Configure(network.clone().into())).await?.0)
    }

    /// Publishes a port on `socket`, or changes the nodes of one that is published.
    pub async fn publish(&self, port: &SitePort, socket: Option<OwnedFd>) -> Result<Report> {
        Ok(self.request_with_file(Request::Publish(port.clone()), socket).await?.0)
    }

    /// Opens the private ports to `clients`, and to nobody else. Established connections are not closed.
    pub async fn admit(&self, clients: Clients) -> Result<()> {
        let diag = matches!(clients, Clients::Users(_)).then(socket_owners::open).transpose();
        self.request_with_file(Request::Admit(clients), diag.doing("open a sock_diag socket")?).await.map(drop)
    }

    /// Limits the bytes per second that pass through the gateway in each direction. Zero lifts the limit.
    pub async fn set_rate_limit(&self, bytes_per_second: Size) -> Result<()> {
        self.request(Request::SetRateLimit(bytes_per_second)).await.map(drop)
    }

    /// Returns a future that gives true once the cluster is not idle, and false if this is called again before that.
    pub async fn next_use(&self) -> Result<impl Future<Output = bool> + use<>> {
        let (mut ours, theirs) = UnixStream::pair().doing("make a socket")?;
        self.request_with_file(Request::TellOfNextUse, Some(theirs.into_std().doing("make a socket")?.into())).await?;
        Ok(async move { ours.read_u8().await.is_ok() })
    }

    pub async fn withdraw(&self, port: PortId) -> Result<()> {
        self.request(Request::Withdraw(port)).await.map(drop)
    }

    /// A listener at the gateway's address in the cluster's network, for a guest to dial.
    pub async fn listen(&self) -> Result<TcpListener> {
        let (_, mut attached) = self.request(Request::Listen).await?;
        Ok(attached.pop().ok_or_else(|| Error::Refused("the gateway sent no listener".into()))?.into())
    }

    /// Closes the nodes' connections to the stable address, which end in this process and so would not outlive it.
    ///
    /// A guest that is saved just after this dials again as soon as it runs, instead of waiting for a keep-alive.
    pub async fn hang_up(&self) -> Result<()> {
        self.request(Request::HangUp).await.map(drop)
    }

    /// Creates a tap, and returns it with the gateway's instance. With a `slot`, the tap is attached to the bridge.
    pub async fn open_tap(&self, slot: Option<Slot>) -> Result<(OwnedFd, String)> {
        let (report, mut attached) = self.request(Request::OpenTap(slot)).await?;
        Ok((attached.pop().ok_or_else(|| Error::Refused("the gateway sent no tap".into()))?, report.instance))
    }
}
