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
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, copy_bidirectional},
    net::{TcpListener, TcpStream, UnixStream},
    sync::{Semaphore, watch},
    time::timeout,
};
use tokio_rustls::rustls::server::Acceptor;

use super::{api_servers::ApiServers, control::RELAY_SOCKET};
use crate::{
    api::{
        addressing::{ACCESS_PORT, API_PORT, Slot},
        site::Tunnel,
    },
    host::sockets::descriptor_path,
};

/// How long after a `HangUp` request new connections are closed too. That is long enough for the VMs to be paused.
const DISCONNECT_PERIOD: Duration = Duration::from_secs(2);
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const CLIENT_HELLO_TIMEOUT: Duration = Duration::from_secs(30);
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

/// Copies both ways until both directions have ended.
pub async fn join(mut client: TcpStream, mut server: impl AsyncRead + AsyncWrite + Unpin) -> io::Result<()> {
    set_tcp_options(&client)?;
    copy_bidirectional(&mut client, &mut server).await.map(drop)
}

/// Relays each connection to the first API server that accepts it, and closes it when that server is no longer usable.
///
/// It must run inside the cluster's namespace.
pub async fn to_control_plane(
    listener: std::net::TcpListener,
    servers: watch::Receiver<ApiServers>,
    disconnects: Option<watch::Receiver<Option<Instant>>>,
) -> io::Result<()> {
    accept_all(listener, ConnectionLimit::shared_by_addresses(MAX_API_CONNECTIONS), |client| {
        let (mut servers, disconnects) = (servers.clone(), disconnects.clone());
        let disconnected = async move {
            let is_recent = |at: &Option<Instant>| at.is_some_and(|at| at.elapsed() < DISCONNECT_PERIOD);
            disconnects?.wait_for(is_recent).await.ok().map(drop)
        };
        let relayed = async move {
            let usable = servers
                .wait_for(|servers| !servers.usable.is_empty())
                .await
                .map(|servers| servers.usable.clone())
                .unwrap_or_default();
            for address in usable {
                let dialled = TcpStream::connect((address, API_PORT));
                if let Ok(Ok(server)) = timeout(CONNECT_TIMEOUT, dialled).await {
                    set_tcp_options(&server)?;
                    // A VM that is killed closes nothing, and its clients would wait for their own timeouts.
                    let server_down =
                        async { drop(servers.wait_for(|servers| !servers.usable.contains(&address)).await) };
                    return tokio::select! { ended = join(client, server) => ended, () = server_down => Ok(()) };
                }
            }
            Ok(())
        };
        async move {
            tokio::select! { biased; Some(()) = disconnected => Ok(()), ended = relayed => ended }
        }
    })
    .await
}

/// Reads a connection's first TLS record. Returns its bytes, and the slot that the ClientHello names as its ALPN protocol.
async fn read_client_hello(client: &mut TcpStream) -> io::Result<(Vec<u8>, Option<Slot>)> {
    let mut record = vec![0; 5];
    client.read_exact(&mut record).await?;
    client.take(u16::from_be_bytes([record[3], record[4]]).into()).read_to_end(&mut record).await?;
    let (mut acceptor, mut unread) = (Acceptor::default(), &record[..]);
    while acceptor.read_tls(&mut unread)? > 0 {}
    let hello = acceptor.accept().ok().flatten();
    let slot = hello.and_then(|it| str::from_utf8(it.client_hello().alpn()?.next()?).ok()?.parse().ok());
    Ok((record, slot.map(Slot)))
}

/// Like [`join`], after sending `server` the bytes that were already `read` from `client`.
async fn pass_on(client: TcpStream, read: &[u8], mut server: impl AsyncRead + AsyncWrite + Unpin) -> io::Result<()> {
    server.write_all(read).await?;
    join(client, server).await
}

/// Relays to the agent's socket in `folder`, or to the gateway on the host of the node that is asked for.
pub async fn to_agent(
    listener: std::net::TcpListener,
    folder: OwnedFd,
    tunnel: watch::Receiver<Option<Tunnel>>,
) -> io::Result<()> {
    let socket = descriptor_path(folder.as_raw_fd()).join(RELAY_SOCKET);
    accept_all(listener, ConnectionLimit::shared_by_addresses(MAX_ACCESS_CONNECTIONS), |mut client| {
        let (socket, tunnel) = (socket.clone(), tunnel.borrow().clone());
        async move {
            // A connection that another gateway has forwarded is served here, so that none can loop between gateways.
            let from = client.peer_addr()?.ip();
            let tunnel = tunnel.filter(|tunnel| tunnel.peer_at(from).is_none());
            let (read, slot) = if tunnel.is_some() {
                timeout(CLIENT_HELLO_TIMEOUT, read_client_hello(&mut client)).await??
            } else {
                Default::default()
            };
            let Some(peer) = tunnel.as_ref().and_then(|tunnel| tunnel.peer_with(slot?)) else {
                return pass_on(client, &read, UnixStream::connect(socket).await?).await;
            };
            let server = timeout(CONNECT_TIMEOUT, TcpStream::connect((peer.address, ACCESS_PORT))).await??;
            set_tcp_options(&server)?;
            pass_on(client, &read, server).await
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
