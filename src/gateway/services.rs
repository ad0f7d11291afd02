//! A cluster's published node ports. The gateway forwards each to the same port of a node, whose kube-proxy does the rest.

use std::{
    collections::HashMap,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    io,
    net::{IpAddr, Ipv4Addr, SocketAddr, SocketAddrV4, TcpListener, UdpSocket},
    os::fd::OwnedFd,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
    time::Duration,
};

use futures::{StreamExt, stream::FuturesUnordered};
use tokio::{
    net::TcpStream,
    runtime::Runtime,
    sync::{mpsc, watch},
    task::{JoinHandle, JoinSet},
    time::timeout,
};

use super::{
    activity::{Activity, LONGEST_HOLD},
    admission::Admission,
    relay::{CONNECT_TIMEOUT, ConnectionLimit, accept_all, join, set_tcp_options},
};
use crate::{
    api::{
        addressing::{REGISTRY_PORT, Ranges},
        ports::{Protocol, SitePort},
    },
    host::{Context, Result},
    network::bridge,
};

/// How long to wait for one node to accept before connecting to the next as well.
const STAGGER_DELAY: Duration = Duration::from_millis(500);
const FLOW_IDLE_TIMEOUT: Duration = Duration::from_secs(120);
/// For all of a cluster's published TCP ports together.
pub const MAX_CONNECTIONS: usize = 8192;
const MAX_FLOWS: usize = 256;
const MAX_DATAGRAM: usize = 1 << 16;

pub fn bind(protocol: Protocol, address: SocketAddr) -> io::Result<(OwnedFd, SocketAddr)> {
    match protocol {
        Protocol::Tcp => {
            let listener = TcpListener::bind(address)?;
            // A host whose default is BBR would pace each packet with a timer, although loopback has no congestion.
            // Every kernel has Reno. Where an admin has forbidden it, the port is only slower.
            if address.ip().is_loopback() {
                let _ = rustix::net::sockopt::set_tcp_congestion(&listener, "reno");
            }
            listener.local_addr().map(|bound| (listener.into(), bound))
        }
        Protocol::Udp => UdpSocket::bind(address).and_then(|it| it.local_addr().map(|bound| (it.into(), bound))),
    }
}

#[derive(Clone, Default)]
struct Targets {
    nodes: Vec<SocketAddrV4>,
    is_sticky: bool,
}

#[derive(Clone)]
struct Nodes {
    targets: watch::Receiver<Targets>,
    next: Arc<AtomicUsize>,
}

impl Nodes {
    /// All nodes in the order of trying them, which starts with a different one at each call.
    ///
    /// Each node's kube-proxy keeps its own record of session affinity. So a sticky port has a fixed order for each
    /// client instead, in which a node that comes or goes does not move the others.
    fn in_order_for(&self, client: IpAddr) -> Targets {
        let mut targets = self.targets.borrow().clone();
        if targets.is_sticky {
            let hasher = BuildHasherDefault::<DefaultHasher>::default();
            targets.nodes.sort_by_key(|node| hasher.hash_one((client, node.ip())));
        } else {
            let first = self.next.fetch_add(1, Ordering::Relaxed) % targets.nodes.len().max(1);
            targets.nodes.rotate_left(first);
        }
        targets
    }
}

/// What a port on the host's side does with a client before it is forwarded.
#[derive(Clone)]
struct Guard {
    admission: Arc<Admission>,
    activity: Arc<Activity>,
    is_private: Arc<AtomicBool>,
    is_registry: bool,
}

impl Guard {
    fn is_active(&self) -> bool {
        self.is_private.load(Ordering::Relaxed)
    }
}

/// One published port. It is served until it is [closed](Self::close).
pub struct Published {
    pub port: SitePort,
    pub address: SocketAddr,
    targets: watch::Sender<Targets>,
    is_private: Arc<AtomicBool>,
    limit: ConnectionLimit,
    outside: JoinHandle<io::Result<()>>,
    at_balancer: Option<JoinHandle<io::Result<()>>>,
}

fn serve(
    inside: &Runtime,
    protocol: Protocol,
    socket: OwnedFd,
    targets: &watch::Sender<Targets>,
    limit: &ConnectionLimit,
    guard: Option<Guard>,
) -> JoinHandle<io::Result<()>> {
    let nodes = Nodes { targets: targets.subscribe(), next: Arc::default() };
    match protocol {
        Protocol::Tcp => inside.spawn(accept_all(socket.into(), limit.clone(), move |client| {
            relay_if_admitted(client, nodes.clone(), guard.clone())
        })),
        Protocol::Udp => inside.spawn(relay_datagrams(socket.into(), nodes, guard)),
    }
}

/// Stops a task, and returns once its socket is closed, so that the port can be bound again.
fn stop(inside: &Runtime, task: JoinHandle<io::Result<()>>) {
    task.abort();
    drop(inside.block_on(task));
}

impl Published {
    /// Starts to serve `socket`. It has no nodes to forward to until [`Self::update`] is called.
    pub fn open(
        inside: &Runtime,
        port: &SitePort,
        socket: OwnedFd,
        admission: Arc<Admission>,
        activity: Arc<Activity>,
        limit: &ConnectionLimit,
    ) -> Result<Self> {
        let bound = rustix::net::getsockname(&socket).and_then(SocketAddr::try_from);
        let (address, targets) = (bound.doing("read a published address")?, watch::Sender::default());
        let (is_private, is_registry) = (Arc::new(AtomicBool::new(port.private)), port.node_port == REGISTRY_PORT);
        let guard = Guard { admission, activity, is_private: is_private.clone(), is_registry };
        let outside = serve(inside, port.protocol, socket, &targets, limit, Some(guard));
        let port = SitePort { balancer: None, ..port.clone() };
        Ok(Self { port, address, targets, is_private, limit: limit.clone(), outside, at_balancer: None })
    }

    /// Applies the port's nodes, privacy and load-balancer address. The caller must be inside the cluster's namespace.
    pub fn update(&mut self, inside: &Runtime, ranges: &Ranges, port: SitePort) -> Result<()> {
        self.is_private.store(port.private, Ordering::Relaxed);
        let nodes = port.slots.iter().flatten().map(|slot| SocketAddrV4::new(ranges.node(*slot), port.node_port));
        self.targets.send_replace(Targets { nodes: nodes.collect(), is_sticky: port.sticky });
        if port.balancer != self.port.balancer {
            self.port.balancer = None;
            if let Some(task) = self.at_balancer.take() {
                stop(inside, task);
            }
            if let Some(balancer) = port.balancer {
                bridge::add_address(ranges.on_link(*balancer.ip()))?;
                let (socket, _) = bind(port.protocol, balancer.into()).doing(format_args!("listen at {balancer}"))?;
                self.at_balancer = Some(serve(inside, port.protocol, socket, &self.targets, &self.limit, None));
            }
        }
        self.port = port;
        Ok(())
    }

    /// Stops listening. Established connections are not closed.
    pub fn close(self, inside: &Runtime) {
        stop(inside, self.outside);
        if let Some(task) = self.at_balancer {
            stop(inside, task);
        }
    }
}

async fn relay_if_admitted(client: TcpStream, nodes: Nodes, guard: Option<Guard>) -> io::Result<()> {
    if let Some(guard) = guard.as_ref().filter(|guard| guard.is_active())
        && !guard.admission.admits(&client).await?
    {
        return if guard.is_registry { guard.admission.explain_refusal(client).await } else { Ok(()) };
    }
    let visit = guard.map(|guard| guard.activity.visit());
    if let Some(visit) = &visit
        && !visit.until_awake(LONGEST_HOLD).await
    {
        return Ok(());
    }
    let targets = nodes.in_order_for(client.peer_addr()?.ip());
    relay(client, targets).await
}

/// Relays `client` to the first of `nodes` that accepts.
///
/// A node may have died since the operator last checked, so the next one is tried without waiting for a timeout. On a
/// sticky port, a node that is merely busy must not lose its clients, so it gets longer.
async fn relay(client: TcpStream, Targets { nodes, is_sticky }: Targets) -> io::Result<()> {
    let stagger_delay = if is_sticky { CONNECT_TIMEOUT } else { STAGGER_DELAY };
    let (mut untried, mut dialling) = (nodes.into_iter(), FuturesUnordered::new());
    loop {
        dialling.extend(untried.next().map(|node| timeout(CONNECT_TIMEOUT * 3, TcpStream::connect(node))));
        match timeout(stagger_delay, dialling.next()).await {
            Ok(Some(Ok(Ok(server)))) => {
                drop(dialling);
                set_tcp_options(&server)?;
                return join(client, server).await;
            }
            Ok(None) => return Ok(()),
            _ => {}
        }
    }
}

/// Relays UDP. Each client gets its own socket towards a node, so that the node's replies can be sent back to that client.
async fn relay_datagrams(socket: UdpSocket, nodes: Nodes, guard: Option<Guard>) -> io::Result<()> {
    socket.set_nonblocking(true)?;
    let socket = tokio::net::UdpSocket::from_std(socket)?;
    let (reply, mut replies) = mpsc::channel::<(Vec<u8>, SocketAddr)>(64);
    let mut flows: HashMap<SocketAddr, Flow> = HashMap::new();
    let (mut listening, mut datagram) = (JoinSet::new(), vec![0; MAX_DATAGRAM]);
    loop {
        let (length, client) = tokio::select! {
            received = socket.recv_from(&mut datagram) => match received { Ok(it) => it, Err(_) => continue },
            Some((answer, client)) = replies.recv() => {
                let _ = socket.send_to(&answer, client).await;
                continue;
            }
            Some(_) = listening.join_next() => {
                flows.retain(|_, flow| !flow.listener.is_finished());
                continue;
            }
        };
        if guard.as_ref().is_some_and(|guard| guard.is_active() && !guard.admission.admits_address(client)) {
            continue;
        }
        // A datagram wakes a sleeping cluster, and is lost. Its sender has to repeat it in any case.
        let _visit = guard.as_ref().map(|guard| guard.activity.visit());
        if !flows.get(&client).is_some_and(|flow| nodes.targets.borrow().nodes.contains(&flow.node)) {
            make_room_for(client, &mut flows);
            let Some(node) = nodes.in_order_for(client.ip()).nodes.first().copied() else { continue };
            let Ok(inner) = connect(node).await else { continue };
            let listener = listening.spawn(forward_replies(inner.clone(), client, reply.clone()));
            flows.insert(client, Flow { node, inner, listener, used: std::time::Instant::now() });
        }
        if let Some(flow) = flows.get_mut(&client) {
            flow.used = std::time::Instant::now();
            let _ = flow.inner.send(&datagram[..length]).await;
        }
    }
}

/// Ends the flow that `client` has, or else the least recently used one if the table is full.
fn make_room_for(client: SocketAddr, flows: &mut HashMap<SocketAddr, Flow>) {
    let evicted = if flows.contains_key(&client) || flows.len() < MAX_FLOWS {
        Some(client)
    } else {
        flows.iter().min_by_key(|(_, flow)| flow.used).map(|(oldest, _)| *oldest)
    };
    if let Some(flow) = evicted.and_then(|client| flows.remove(&client)) {
        flow.listener.abort();
    }
}

/// The datagrams between one client and the node that serves it.
struct Flow {
    node: SocketAddrV4,
    inner: Arc<tokio::net::UdpSocket>,
    listener: tokio::task::AbortHandle,
    used: std::time::Instant,
}

async fn connect(node: SocketAddrV4) -> io::Result<Arc<tokio::net::UdpSocket>> {
    let socket = tokio::net::UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)).await?;
    socket.connect(node).await.map(|()| Arc::new(socket))
}

/// Forwards a node's replies until it refuses a datagram or the flow is idle. The client's next datagram starts a new flow.
async fn forward_replies(
    inner: Arc<tokio::net::UdpSocket>,
    client: SocketAddr,
    replies: mpsc::Sender<(Vec<u8>, SocketAddr)>,
) {
    let mut datagram = Vec::with_capacity(MAX_DATAGRAM);
    while let Ok(Ok(_)) = timeout(FLOW_IDLE_TIMEOUT, inner.recv_buf(&mut datagram)).await {
        let _ = replies.send((datagram.clone(), client)).await;
        datagram.clear();
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn only_a_port_on_loopback_overrides_the_hosts_congestion_control() {
        let of_a_connection = |listener: TcpListener| {
            let _client = std::net::TcpStream::connect(("127.0.0.1", listener.local_addr().unwrap().port())).unwrap();
            rustix::net::sockopt::tcp_congestion(listener.accept().unwrap().0).unwrap()
        };
        let published =
            |address: &str| of_a_connection(bind(Protocol::Tcp, address.parse().unwrap()).unwrap().0.into());
        assert_eq!(published("127.0.0.1:0"), "reno");
        assert_eq!(published("0.0.0.0:0"), of_a_connection(TcpListener::bind("127.0.0.1:0").unwrap()));
    }

    #[test]
    fn a_sticky_port_keeps_each_client_on_its_node_when_another_node_leaves() {
        let all = Vec::from_iter((10..14).map(|last| SocketAddrV4::new([10, 213, 0, last].into(), 30000)));
        let targets = watch::Sender::new(Targets { nodes: all.clone(), is_sticky: true });
        let nodes = Nodes { targets: targets.subscribe(), next: Arc::default() };
        let choices = || Vec::from_iter((0..50).map(|last| nodes.in_order_for([192, 0, 2, last].into()).nodes[0]));
        let before = choices();
        assert_eq!((choices(), BTreeSet::from_iter(&before).len()), (before.clone(), all.len()));
        targets.send_modify(|targets| targets.nodes.retain(|node| *node != all[1]));
        assert!(before.iter().zip(choices()).all(|(then, now)| *then == now || *then == all[1]));
    }
}
