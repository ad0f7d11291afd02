//! A cluster's published node ports. What arrives at one goes to the same port of a node, whose kube-proxy does the rest.

use std::{
    collections::HashMap,
    io,
    net::{Ipv4Addr, SocketAddr, SocketAddrV4, TcpListener, UdpSocket},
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
    admission::Admission,
    relay::{ConnectionLimit, DIAL_PATIENCE, accept_all, join, tune},
};
use crate::{
    api::{
        addressing::{REGISTRY_PORT, Ranges},
        ports::{Protocol, SitePort},
    },
    host::{Context, Result},
    network::bridge,
};

/// How long a node has to itself before the next is dialled too.
const HEAD_START: Duration = Duration::from_millis(500);
const IDLE_FLOW: Duration = Duration::from_secs(120);
/// For all of a cluster's published TCP ports together.
pub const MAX_CONNECTIONS: usize = 8192;
const MAX_FLOWS: usize = 256;
const MAX_DATAGRAM: usize = 1 << 16;

pub fn bind(protocol: Protocol, address: SocketAddr) -> io::Result<(OwnedFd, SocketAddr)> {
    match protocol {
        Protocol::Tcp => TcpListener::bind(address).and_then(|it| it.local_addr().map(|bound| (it.into(), bound))),
        Protocol::Udp => UdpSocket::bind(address).and_then(|it| it.local_addr().map(|bound| (it.into(), bound))),
    }
}

#[derive(Clone)]
struct Nodes {
    all: watch::Receiver<Vec<SocketAddrV4>>,
    turn: Arc<AtomicUsize>,
}

impl Nodes {
    /// Each time, another one is first.
    fn in_turn(&self) -> Vec<SocketAddrV4> {
        let mut all = self.all.borrow().clone();
        let first = self.turn.fetch_add(1, Ordering::Relaxed) % all.len().max(1);
        all.rotate_left(first);
        all
    }
}

/// What stands before a port on the host's side.
#[derive(Clone)]
struct Guard {
    admission: Arc<Admission>,
    is_private: Arc<AtomicBool>,
    is_registry: bool,
}

impl Guard {
    fn is_active(&self) -> bool {
        self.is_private.load(Ordering::Relaxed)
    }
}

/// One port, until it is [closed](Self::close).
pub struct Published {
    pub port: SitePort,
    pub address: SocketAddr,
    targets: watch::Sender<Vec<SocketAddrV4>>,
    is_private: Arc<AtomicBool>,
    limit: ConnectionLimit,
    outside: JoinHandle<io::Result<()>>,
    at_balancer: Option<JoinHandle<io::Result<()>>>,
}

fn serve(
    inside: &Runtime,
    protocol: Protocol,
    socket: OwnedFd,
    targets: &watch::Sender<Vec<SocketAddrV4>>,
    limit: &ConnectionLimit,
    guard: Option<Guard>,
) -> JoinHandle<io::Result<()>> {
    let nodes = Nodes { all: targets.subscribe(), turn: Arc::default() };
    match protocol {
        Protocol::Tcp => inside.spawn(accept_all(socket.into(), limit.clone(), move |client| {
            relay_if_admitted(client, nodes.clone(), guard.clone())
        })),
        Protocol::Udp => inside.spawn(relay_datagrams(socket.into(), nodes, guard)),
    }
}

/// Returns once its socket is closed, so that the port can be bound again.
fn end(inside: &Runtime, task: JoinHandle<io::Result<()>>) {
    task.abort();
    drop(inside.block_on(task));
}

impl Published {
    /// It leads nowhere until it is [directed](Self::direct).
    pub fn open(
        inside: &Runtime,
        port: &SitePort,
        socket: OwnedFd,
        admission: &Arc<Admission>,
        limit: &ConnectionLimit,
    ) -> Result<Self> {
        let bound = rustix::net::getsockname(&socket).and_then(SocketAddr::try_from);
        let (address, targets) = (bound.doing("read a published address")?, watch::Sender::default());
        let (is_private, is_registry) = (Arc::new(AtomicBool::new(port.private)), port.node_port == REGISTRY_PORT);
        let guard = Guard { admission: admission.clone(), is_private: is_private.clone(), is_registry };
        let outside = serve(inside, port.protocol, socket, &targets, limit, Some(guard));
        let port = SitePort { balancer: None, ..port.clone() };
        Ok(Self { port, address, targets, is_private, limit: limit.clone(), outside, at_balancer: None })
    }

    /// The caller must be inside the cluster's namespace.
    pub fn direct(&mut self, inside: &Runtime, ranges: &Ranges, port: SitePort) -> Result<()> {
        self.is_private.store(port.private, Ordering::Relaxed);
        let slots = port.slots.iter().flatten();
        self.targets.send_replace(slots.map(|slot| SocketAddrV4::new(ranges.node(*slot), port.node_port)).collect());
        if port.balancer != self.port.balancer {
            self.port.balancer = None;
            self.at_balancer.take().into_iter().for_each(|task| end(inside, task));
            if let Some(balancer) = port.balancer {
                bridge::add_address(ranges.on_link(*balancer.ip()))?;
                let (socket, _) = bind(port.protocol, balancer.into()).doing(format_args!("listen at {balancer}"))?;
                self.at_balancer = Some(serve(inside, port.protocol, socket, &self.targets, &self.limit, None));
            }
        }
        self.port = port;
        Ok(())
    }

    /// Connections that are open stay so.
    pub fn close(self, inside: &Runtime) {
        [self.outside].into_iter().chain(self.at_balancer).for_each(|task| end(inside, task));
    }
}

async fn relay_if_admitted(client: TcpStream, nodes: Nodes, guard: Option<Guard>) -> io::Result<()> {
    if let Some(guard) = guard.filter(Guard::is_active)
        && !guard.admission.admits(&client).await?
    {
        return if guard.is_registry { guard.admission.explain_refusal(client).await } else { Ok(()) };
    }
    relay(client, nodes.in_turn()).await
}

/// A node may have died since the operator last looked, so a silent one does not hold up the next.
async fn relay(client: TcpStream, nodes: Vec<SocketAddrV4>) -> io::Result<()> {
    let (mut untried, mut dialling) = (nodes.into_iter(), FuturesUnordered::new());
    loop {
        dialling.extend(untried.next().map(|node| timeout(DIAL_PATIENCE * 3, TcpStream::connect(node))));
        match timeout(HEAD_START, dialling.next()).await {
            Ok(Some(Ok(Ok(server)))) => {
                drop(dialling);
                tune(&server)?;
                return join(client, server).await;
            }
            Ok(None) => return Ok(()),
            _ => {}
        }
    }
}

/// Each client gets a socket of its own towards the nodes, by which its replies are known.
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
        if !flows.get(&client).is_some_and(|flow| nodes.all.borrow().contains(&flow.node)) {
            let is_full = flows.len() >= MAX_FLOWS && !flows.contains_key(&client);
            let oldest = flows.iter().min_by_key(|(_, flow)| flow.used).map(|(client, _)| *client).filter(|_| is_full);
            flows.remove(&oldest.unwrap_or(client)).inspect(|flow| flow.listener.abort());
            let Some(node) = nodes.in_turn().first().copied() else { continue };
            let Ok(inner) = connect(node).await else { continue };
            let listener = listening.spawn(hear_replies(inner.clone(), client, reply.clone()));
            flows.insert(client, Flow { node, inner, listener, used: std::time::Instant::now() });
        }
        if let Some(flow) = flows.get_mut(&client) {
            flow.used = std::time::Instant::now();
            let _ = flow.inner.send(&datagram[..length]).await;
        }
    }
}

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

/// Ends when the node refuses, or is silent for long. The client's next datagram then starts a new flow.
async fn hear_replies(
    inner: Arc<tokio::net::UdpSocket>,
    client: SocketAddr,
    replies: mpsc::Sender<(Vec<u8>, SocketAddr)>,
) {
    let mut datagram = Vec::with_capacity(MAX_DATAGRAM);
    while let Ok(Ok(_)) = timeout(IDLE_FLOW, inner.recv_buf(&mut datagram)).await {
        let _ = replies.send((datagram.clone(), client)).await;
        datagram.clear();
    }
}
