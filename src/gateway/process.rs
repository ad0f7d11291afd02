//! The gateway's main function. It starts a runtime in each namespace, and then serves the agent's requests one by one.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    convert::Infallible,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, UdpSocket},
    os::{
        fd::{AsFd, OwnedFd, RawFd},
        unix::net::{UnixListener, UnixStream},
    },
    sync::Arc,
    time::Instant,
};

use tokio::{
    runtime::{Builder, Runtime},
    sync::watch,
};

use super::{
    activity::Activity,
    admission::Admission,
    api_servers::{self, ApiServers},
    control::{PROTOCOL, REQUEST_TIMEOUT, Reply, Report, Request},
    egress_check,
    firewall::Firewall,
    forwarder,
    pasta::{self, PastaState},
    relay::{self, ACCEPT_RETRY_PERIOD, ConnectionLimit},
    services::{self, Published},
    takeover::Takeover,
    tcp_egress, tunnel,
};
use crate::{
    api::{
        addressing::{ACCESS_PORT, API_PORT, Ranges},
        ids,
        ports::{PortId, SitePort},
        site::{EgressReport, SiteNetwork, Tunnel},
        units::Size,
    },
    host::{Context, Error, Result, launcher, sockets},
    network::{bridge, diversion, host_addresses, lan, peers, tap},
};

/// The file descriptors that the gateway inherits from the launcher.
#[derive(Debug, clap::Args)]
pub struct Arguments {
    control: RawFd,
    relay_folder: RawFd,
    api: Option<RawFd>,
    access: Option<RawFd>,
    #[command(flatten)]
    takeover: Option<Takeover>,
}

struct State {
    outside: Runtime,
    inside: Runtime,
    instance: String,
    /// The published API port, until the first `Configure` request starts to serve it.
    api: Option<TcpListener>,
    /// The host address on which the cluster's ports are published.
    published: IpAddr,
    firewall: Arc<Firewall>,
    network: Option<watch::Sender<SiteNetwork>>,
    pasta: watch::Sender<PastaState>,
    egress: watch::Sender<EgressReport>,
    /// The time of the last `HangUp` request.
    disconnects: watch::Sender<Option<Instant>>,
    api_servers: watch::Sender<ApiServers>,
    ports: BTreeMap<PortId, Published>,
    admission: Arc<Admission>,
    activity: Arc<Activity>,
    /// Shared by all of `ports`.
    service_connections: ConnectionLimit,
    rate_limit: watch::Sender<Size>,
    tunnel: watch::Sender<Option<Tunnel>>,
    /// The gateway's number in the tunnel. It is set once the tunnel's devices exist, which are never removed.
    tunnel_number: Option<u8>,
}

/// A runtime whose thread stays in the network namespace that the caller is in now.
fn runtime_here(name: &str) -> Result<Runtime> {
    Builder::new_multi_thread().worker_threads(1).thread_name(name).enable_all().build().doing("start a thread")
}

/// Runs `work` in the network namespace of the runtime's thread.
fn run_on<T: Send + 'static>(
    runtime: &Runtime,
    work: impl FnOnce() -> std::io::Result<T> + Send + 'static,
) -> std::io::Result<T> {
    runtime.block_on(runtime.spawn(async move { work() })).map_err(std::io::Error::other).flatten()
}

/// The listener that was handed over, or else one on every address of the Pod.
fn listener(handed: Option<RawFd>, port: u16) -> Result<TcpListener> {
    let any = [IpAddr::from(Ipv6Addr::UNSPECIFIED), Ipv4Addr::UNSPECIFIED.into()].map(|any| SocketAddr::new(any, port));
    match handed {
        Some(descriptor) => launcher::inherit(descriptor).map(TcpListener::from),
        None => TcpListener::bind(&any[..]).doing(format_args!("listen on port {port}")),
    }
}

pub fn run(arguments: &Arguments) -> Result<Infallible> {
    let _ = rustix::thread::set_name(c"nestkube");
    if let Some(takeover) = &arguments.takeover {
        takeover.enter_user_namespace()?;
    }
    let control = UnixListener::from(launcher::inherit(arguments.control)?);
    let (api, access) = (listener(arguments.api, API_PORT)?, listener(arguments.access, ACCESS_PORT)?);
    let relay_folder = launcher::inherit(arguments.relay_folder)?;

    let outside = runtime_here("outside")?;
    // The subscription comes before the listing, so that no change falls between them.
    let address_changes = run_on(&outside, host_addresses::Changes::subscribe).doing("watch the host's addresses")?;
    let host_addresses = host_addresses::list()?;
    // The main thread goes inside, so that /proc/PID/ns/net is the cluster's namespace, for pasta and for nsenter.
    let instance = match &arguments.takeover {
        Some(takeover) => {
            takeover.enter_network_namespace()?;
            takeover.instance.clone()
        }
        None => {
            bridge::enter_new_namespace()?;
            ids::random(8)
        }
    };
    let inside = runtime_here("inside")?;
    let (tunnel, activity) = (watch::Sender::new(None), Activity::new());
    outside.spawn(relay::to_agent(access, relay_folder, tunnel.subscribe(), activity.clone()));
    let published = api.local_addr().doing("read the published address")?.ip();
    let firewall = Firewall::new(inside.handle().clone(), published, host_addresses);
    outside.spawn(firewall.clone().follow_host(address_changes));
    let mut state = State {
        outside,
        inside,
        instance,
        published,
        firewall,
        api: Some(api),
        network: None,
        pasta: watch::Sender::new(PastaState::Starting),
        egress: watch::Sender::new(EgressReport::pending()),
        disconnects: watch::Sender::new(None),
        api_servers: watch::Sender::default(),
        ports: BTreeMap::new(),
        admission: Arc::default(),
        activity,
        service_connections: ConnectionLimit::new(services::MAX_CONNECTIONS),
        rate_limit: watch::Sender::default(),
        tunnel,
        tunnel_number: None,
    };
    loop {
        if let Err(error) = control.accept().and_then(|(stream, _)| state.serve(&stream)) {
            eprintln!("a request from the agent failed: {error}");
            // Without a free descriptor, `accept` fails at once, and this loop would fill the host's disk with its log.
            std::thread::sleep(ACCEPT_RETRY_PERIOD);
        }
    }
}

impl State {
    fn serve(&mut self, stream: &UnixStream) -> std::io::Result<()> {
        stream.set_read_timeout(Some(REQUEST_TIMEOUT))?;
        let (request, mut attached) = sockets::receive(stream)?;
        let done: Result<Option<OwnedFd>> = match request {
            Request::Publish(port) => self.publish(port, attached.pop()).map(|()| None),
            Request::Withdraw(id) => {
                if let Some(published) = self.ports.remove(&id) {
                    published.close(&self.inside);
                }
                Ok(None)
            }
            Request::Admit(clients) => {
                self.admission.set(clients, attached.pop());
                Ok(None)
            }
            Request::SetRateLimit(limit) => self.firewall.set_rate_limit(limit).map(|()| {
                self.rate_limit.send_replace(limit);
                None
            }),
            Request::Listen => self.ranges().and_then(|ranges| {
                Ok(Some(TcpListener::bind((ranges.gateway(), 0)).doing("listen for a guest")?.into()))
            }),
            Request::Configure(network) => self.configure(*network).map(|()| None),
            Request::OpenTap(slot) => tap::open(slot).map(Some),
            Request::Report => Ok(None),
            Request::TellOfNextUse => {
                attached.into_iter().for_each(|listener| self.activity.tell_of_next_use(listener.into()));
                Ok(None)
            }
            Request::HangUp => {
                self.disconnects.send_replace(Some(Instant::now()));
                Ok(None)
            }
        };
        let reply: Reply = done.as_ref().map(|_| self.report()).map_err(Error::to_string);
        sockets::send(stream, &reply, &Vec::from_iter(done.iter().flatten().map(AsFd::as_fd)))
    }

    fn report(&self) -> Report {
        Report {
            instance: self.instance.clone(),
            protocol: PROTOCOL,
            network: self.network.as_ref().map(|network| network.borrow().clone()),
            egress_problem: match &*self.pasta.borrow() {
                PastaState::Failed(cause) => Some(cause.clone()),
                PastaState::Starting | PastaState::Running => None,
            },
            egress: Some(self.egress.borrow().clone()),
            failing_api_servers: self.api_servers.borrow().failing.clone(),
            clients: self.admission.clients(),
            ports: self.ports.values().map(|it| (it.port.clone(), it.address)).collect(),
            rate_limit: *self.rate_limit.borrow(),
            idle: self.activity.is_idle(),
        }
    }

    fn ranges(&self) -> Result<Ranges> {
        let ranges = self.network.as_ref().map(|network| network.borrow().ranges);
        ranges.ok_or_else(|| Error::Refused("the gateway has no network yet".into()))
    }

    fn publish(&mut self, port: SitePort, socket: Option<OwnedFd>) -> Result<()> {
        let ranges = self.ranges()?;
        let published = match self.ports.entry(port.id()) {
            Entry::Occupied(open) => open.into_mut(),
            Entry::Vacant(entry) => {
                let (protocol, address) = (port.protocol, SocketAddr::new(self.published, port.node_port));
                let bind_outside = || {
                    let bound = run_on(&self.outside, move || services::bind(protocol, address));
                    bound.map(|it| it.0).doing(format_args!("listen at {address}"))
                };
                let socket = socket.map_or_else(bind_outside, Ok)?;
                let (admission, activity) = (self.admission.clone(), self.activity.clone());
                entry.insert(Published::open(
                    &self.inside,
                    &port,
                    socket,
                    admission,
                    activity,
                    &self.service_connections,
                )?)
            }
        };
        published.update(&self.inside, &ranges, port)
    }

    fn configure(&mut self, network: SiteNetwork) -> Result<()> {
        if self.network.as_ref().is_some_and(|current| current.borrow().ranges != network.ranges) {
            return Err(Error::Refused("a gateway's ranges cannot change".into()));
        }
        self.firewall.configure(&network)?;
        self.activity.configure(network.sleep);
        if self.network.is_none() {
            self.network = Some(self.start_network(SiteNetwork { tunnel: None, ..network.clone() })?);
        }
        if *self.tunnel.borrow() != network.tunnel {
            self.join_peers(&network)?;
        }
        if let Some(current) = &self.network {
            current.send_replace(network);
        }
        Ok(())
    }

    /// Creates the tunnel to the cluster's other hosts on first use, and updates its routes.
    fn join_peers(&mut self, network: &SiteNetwork) -> Result<()> {
        if let Some(wanted) = network.tunnel.as_ref().filter(|it| Some(it.number) != self.tunnel_number) {
            if self.tunnel_number.is_none() {
                let socket = run_on(&self.outside, tunnel::bind).doing("listen for the cluster's other gateways")?;
                let tap = tap::open_plain()?;
                peers::create()?;
                self.outside.spawn(tunnel::forward(tap, socket, self.tunnel.subscribe(), self.rate_limit.subscribe()));
                self.tunnel_number = Some(0);
            }
            peers::take_number(wanted.number)?;
            self.tunnel_number = Some(wanted.number);
        }
        peers::route(&network.ranges, network.tunnel.as_ref())?;
        self.tunnel.send_replace(network.tunnel.clone());
        Ok(())
    }

    /// Sets up the cluster's network, and starts the tasks that serve it. They follow the returned sender.
    fn start_network(&mut self, network: SiteNetwork) -> Result<watch::Sender<SiteNetwork>> {
        let ranges = network.ranges;
        bridge::create(&ranges)?;
        network.lan.iter().try_for_each(|lan| lan::join(&ranges, lan))?;
        let diversion = diversion::create()?;
        let dns_udp = UdpSocket::bind((ranges.gateway(), 53)).doing("listen for DNS")?;
        let dns_tcp = TcpListener::bind((ranges.gateway(), 53)).doing("listen for DNS")?;
        let stable =
            TcpListener::bind((ranges.control_plane(), API_PORT)).doing("listen on the control-plane address")?;

        let (sender, network) = watch::channel(network);
        if let Some(published) = self.api.take() {
            self.inside.spawn(relay::from_outside(published, self.api_servers.subscribe(), self.activity.clone()));
        }
        self.inside.spawn(api_servers::check(network.clone(), self.api_servers.clone()));
        self.inside.spawn(relay::from_nodes(stable, self.api_servers.subscribe(), self.disconnects.subscribe()));
        self.outside.spawn(forwarder::serve(dns_udp, dns_tcp, network.clone(), self.firewall.clone()));
        self.outside.spawn(async {
            if let Err(error) = tcp_egress::serve(diversion).await {
                eprintln!("the relay of outbound TCP has ended: {error}");
            }
        });
        self.outside.spawn(pasta::maintain(network.clone(), self.pasta.clone()));
        let inside = self.inside.handle().clone();
        self.outside.spawn(egress_check::maintain(network, self.pasta.subscribe(), inside, self.egress.clone()));
        Ok(sender)
    }
}
