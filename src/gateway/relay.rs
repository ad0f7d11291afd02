//! The relays for a cluster's API and its node-access port. They do not terminate TLS, so the gateway needs no key.

use std::{
    collections::HashMap,
    io,
    net::IpAddr,
    os::fd::{AsRawFd, OwnedFd},
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional},
    net::{TcpListener, TcpStream, UnixStream},
    sync::{Semaphore, watch},
    time::timeout,
};
use tokio_rustls::rustls::server::Acceptor;

use super::{
    activity::{Activity, LONGEST_HOLD},
    api_servers::ApiServers,
    control::RELAY_SOCKET,
    splice,
};
use crate::{
    api::{
        addressing::{ACCESS_PORT, API_PORT, Slot},
        names::{API_SERVER_NAME, OPERATOR_PROTOCOL},
        site::Tunnel,
    },
    host::sockets::descriptor_path,
};

/// How long after a `HangUp` request new connections are closed too. That is long enough for the VMs to be paused.
const DISCONNECT_PERIOD: Duration = Duration::from_secs(2);
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const CLIENT_HELLO_TIMEOUT: Duration = Duration::from_secs(30);
const TLS_HANDSHAKE: u8 = 22;
/// How long kubectl and other users of client-go wait for a sleeping cluster, before their connection is closed. They
/// give up for good if a handshake takes ten seconds, but repeat a GET up to ten times if it is closed sooner.
const CLIENT_GO_HOLD: Duration = Duration::from_secs(8);
/// How long to wait after `accept` has failed, which most likely means that the process is out of descriptors.
pub const ACCEPT_RETRY_PERIOD: Duration = Duration::from_millis(100);
/// For each of the two addresses of the cluster's API.
const MAX_API_CONNECTIONS: usize = 8192;
const MAX_ACCESS_CONNECTIONS: usize = 1024;

/// How many connections may be open at once. Clones share the count.
///
/// Each connection takes descriptors and buffers. Without a limit, the clients of one port could use up the host's
/// memory, or leave the gateway no descriptor with which to answer the agent and update the firewall.
#[derive(Clone)]
pub struct ConnectionLimit {
    free: Arc<Semaphore>,
    /// If set, each client address has a count of its own.
    by_address: Option<Arc<Mutex<Shares>>>,
}

/// Each open connection holds a clone of its address's `Arc`.
type Shares = HashMap<IpAddr, Arc<()>>;

impl ConnectionLimit {
    pub fn new(connections: usize) -> Self {
        Self { free: Arc::new(Semaphore::new(connections)), by_address: None }
    }

    /// For a port that other tenants can reach. An address gets another connection only while it has fewer than are
    /// free, so one that holds all it can still leaves half for the others.
    fn shared_by_addresses(connections: usize) -> Self {
        Self { by_address: Some(Arc::default()), ..Self::new(connections) }
    }

    /// The connection counts until the result is dropped.
    fn admit(&self, client: IpAddr) -> Option<impl Send + use<>> {
        let mut share = None;
        if let Some(by_address) = &self.by_address {
            let mut by_address = by_address.lock().unwrap_or_else(PoisonError::into_inner);
            by_address.retain(|_, shares| Arc::strong_count(shares) > 1);
            let shares = by_address.entry(client).or_default();
            if Arc::strong_count(shares) > self.free.available_permits() {
                return None;
            }
            share = Some(shares.clone());
        }
        Some((self.free.clone().try_acquire_owned().ok()?, share))
    }
}

/// Runs `serve` for each connection, for ever. A connection beyond `limit` is closed at once.
pub async fn accept_all<Served>(
    listener: std::net::TcpListener,
    limit: ConnectionLimit,
    serve: impl Fn(TcpStream) -> Served,
) -> io::Result<()>
where
    Served: Future<Output = io::Result<()>> + Send + 'static,
{
    listener.set_nonblocking(true)?;
    let listener = TcpListener::from_std(listener)?;
    loop {
        let Ok((client, address)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_RETRY_PERIOD).await;
            continue;
        };
        if let Some(permit) = limit.admit(address.ip()) {
            let served = serve(client);
            tokio::spawn(async move {
                let result = served.await;
                drop(permit);
                result
            });
        }
    }
}

/// Turns off Nagle's algorithm, and turns on keep-alives, which end the connections of a VM that was killed.
pub fn set_tcp_options(stream: &TcpStream) -> io::Result<()> {
    use rustix::net::sockopt;
    sockopt::set_socket_keepalive(stream, true)?;
    sockopt::set_tcp_keepidle(stream, Duration::from_secs(30))?;
    sockopt::set_tcp_keepintvl(stream, Duration::from_secs(10))?;
    stream.set_nodelay(true)
}

/// Relays both ways until both directions have ended.
pub async fn join(client: TcpStream, server: TcpStream) -> io::Result<()> {
    set_tcp_options(&client)?;
    splice::both_ways(&client, &server).await
}

/// Relays `client` to the first API server that accepts it, and closes it when that server is no longer usable. `read`
/// is what has been read from the client already.
async fn to_api_server(client: TcpStream, read: &[u8], mut servers: watch::Receiver<ApiServers>) -> io::Result<()> {
    let usable = servers.wait_for(|servers| !servers.usable.is_empty()).await.map(|servers| servers.usable.clone());
    for address in usable.unwrap_or_default() {
        if let Ok(Ok(mut server)) = timeout(CONNECT_TIMEOUT, TcpStream::connect((address, API_PORT))).await {
            set_tcp_options(&server)?;
            server.write_all(read).await?;
            // A VM that is killed closes nothing, and its clients would wait for their own timeouts.
            let server_down = async { drop(servers.wait_for(|servers| !servers.usable.contains(&address)).await) };
            return tokio::select! { ended = join(client, server) => ended, () = server_down => Ok(()) };
        }
    }
    Ok(())
}

/// Serves the stable address of the API, which the nodes use. It must run inside the cluster's namespace.
pub async fn from_nodes(
    listener: std::net::TcpListener,
    servers: watch::Receiver<ApiServers>,
    disconnects: watch::Receiver<Option<Instant>>,
) -> io::Result<()> {
    accept_all(listener, ConnectionLimit::shared_by_addresses(MAX_API_CONNECTIONS), |client| {
        let (servers, mut disconnects) = (servers.clone(), disconnects.clone());
        let disconnected = async move {
            let is_recent = |at: &Option<Instant>| at.is_some_and(|at| at.elapsed() < DISCONNECT_PERIOD);
            disconnects.wait_for(is_recent).await.ok().map(drop)
        };
        async move {
            tokio::select! { biased; Some(()) = disconnected => Ok(()), ended = to_api_server(client, &[], servers) => ended }
        }
    })
    .await
}

/// Serves the published address of the API. It must run inside the cluster's namespace.
pub async fn from_outside(
    listener: std::net::TcpListener,
    servers: watch::Receiver<ApiServers>,
    activity: Arc<Activity>,
) -> io::Result<()> {
    accept_all(listener, ConnectionLimit::shared_by_addresses(MAX_API_CONNECTIONS), |mut client| {
        let (servers, activity) = (servers.clone(), activity.clone());
        async move {
            // A load balancer's health check sends nothing, and so wakes nothing.
            let hello = timeout(CLIENT_HELLO_TIMEOUT, ClientHello::read(&mut client)).await??;
            let visit = (!hello.offers(OPERATOR_PROTOCOL)).then(|| activity.visit());
            let is_client_go = hello.offers("h2") && hello.server_name.as_deref() == Some(API_SERVER_NAME);
            if let Some(visit) = &visit
                && !visit.until_awake(if is_client_go { CLIENT_GO_HOLD } else { LONGEST_HOLD }).await
            {
                return Ok(());
            }
            to_api_server(client, &hello.bytes, servers).await
        }
    })
    .await
}

/// A connection's first TLS record, and what it says if it is a ClientHello.
#[derive(Default)]
struct ClientHello {
    bytes: Vec<u8>,
    server_name: Option<String>,
    /// Those of ALPN.
    protocols: Vec<String>,
}

impl ClientHello {
    async fn read(client: &mut TcpStream) -> io::Result<Self> {
        let mut bytes = vec![0; 5];
        client.read_exact(&mut bytes).await?;
        // The server has a better answer to plain HTTP than a timeout.
        if bytes[0] != TLS_HANDSHAKE {
            return Ok(Self { bytes, ..Self::default() });
        }
        client.take(u16::from_be_bytes([bytes[3], bytes[4]]).into()).read_to_end(&mut bytes).await?;
        let (mut acceptor, mut unread) = (Acceptor::default(), &bytes[..]);
        while acceptor.read_tls(&mut unread).is_ok_and(|length| length > 0) {}
        let Ok(Some(accepted)) = acceptor.accept() else { return Ok(Self { bytes, ..Self::default() }) };
        let hello = accepted.client_hello();
        let protocols = hello.alpn().into_iter().flatten().map(|name| String::from_utf8_lossy(name).into()).collect();
        Ok(Self { server_name: hello.server_name().map(String::from), protocols, bytes })
    }

    fn offers(&self, protocol: &str) -> bool {
        self.protocols.iter().any(|offered| offered == protocol)
    }

    /// A client of the node-access port gives the node's slot as its protocol.
    fn slot(&self) -> Option<Slot> {
        self.protocols.first()?.parse().ok().map(Slot)
    }
}

/// Relays to the agent's socket in `folder`, or to the gateway on the host of the node that is asked for.
pub async fn to_agent(
    listener: std::net::TcpListener,
    folder: OwnedFd,
    tunnel: watch::Receiver<Option<Tunnel>>,
    activity: Arc<Activity>,
) -> io::Result<()> {
    let socket = descriptor_path(folder.as_raw_fd()).join(RELAY_SOCKET);
    accept_all(listener, ConnectionLimit::shared_by_addresses(MAX_ACCESS_CONNECTIONS), |mut client| {
        let (socket, tunnel, activity) = (socket.clone(), tunnel.borrow().clone(), activity.clone());
        async move {
            // A connection that another gateway has forwarded is served here, so that none can loop between gateways.
            let from = client.peer_addr()?.ip();
            let tunnel = tunnel.filter(|tunnel| tunnel.peer_at(from).is_none());
            let hello = timeout(CLIENT_HELLO_TIMEOUT, ClientHello::read(&mut client)).await??;
            let visit = activity.visit();
            visit.until_awake(LONGEST_HOLD).await;
            let Some(peer) = tunnel.as_ref().and_then(|tunnel| tunnel.peer_with(hello.slot()?)) else {
                let mut agent = UnixStream::connect(socket).await?;
                set_tcp_options(&client)?;
                agent.write_all(&hello.bytes).await?;
                return copy_bidirectional(&mut client, &mut agent).await.map(drop);
            };
            let mut server = timeout(CONNECT_TIMEOUT, TcpStream::connect((peer.address, ACCESS_PORT))).await??;
            set_tcp_options(&server)?;
            server.write_all(&hello.bytes).await?;
            join(client, server).await
        }
    })
    .await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_that_holds_all_it_can_leaves_room_for_others() {
        let limit = ConnectionLimit::shared_by_addresses(16);
        let take_all = |host| Vec::from_iter(std::iter::from_fn(|| limit.admit([192, 0, 2, host].into())));
        let (first, second) = (take_all(1), take_all(2));
        assert_eq!((first.len(), second.len()), (8, 4));
        drop((first, second));
        assert_eq!(take_all(2).len(), 8);
    }

    #[tokio::test]
    async fn a_connection_beyond_the_limit_is_closed_until_another_has_ended() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(accept_all(listener, ConnectionLimit::new(2), |mut client| async move {
            client.write_u8(1).await?;
            client.read_u8().await.map(drop)
        }));
        let connect = async || {
            let mut client = TcpStream::connect(address).await.unwrap();
            client.read_u8().await.is_ok().then_some(client)
        };
        let (first, second) = (connect().await, connect().await);
        assert!(first.is_some() && second.is_some());
        assert!(connect().await.is_none());

        drop(first);
        let admitted = async { while connect().await.is_none() {} };
        timeout(Duration::from_secs(60), admitted).await.expect("an ended connection still counts");
    }
}
