//! Outbound TCP. The gateway terminates each connection in the cluster's namespace, and opens a new one from the host's.
//!
//! pasta could carry TCP too, but its uploads stall or are reset once the server is some milliseconds away: it
//! acknowledges late, or takes more than its socket holds, and the guest's retransmission timer then doubles at every
//! loss. Here both halves are the kernel's TCP.
//!
//! A guest's SYN is held until the server has accepted or refused. So `connect` fails or times out in a pod as it does on
//! the host, and clients go on to a name's next address. Only SYNs that the filter has let through arrive here.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, Read, Write},
    net::{Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV4},
    pin::pin,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use rustix::{
    net::sockopt,
    process::{Resource, Rlimit, getrlimit, setrlimit},
};
use tokio::{
    io::{AsyncWriteExt, BufReader, Interest, copy_buf, unix::AsyncFd},
    net::{
        TcpStream,
        tcp::{ReadHalf, WriteHalf},
    },
    sync::{Semaphore, oneshot},
    time::timeout,
};

use super::relay::{ConnectionLimit, accept_all, set_tcp_options};
use crate::{api::addressing::HOST_ADDRESS, k8s::controller::lock, network::diversion::Diversion};

const MAX_CONNECTIONS: u64 = 8192;
/// The descriptors that are left for the gateway's other work, however many connections guests open.
const RESERVED_DESCRIPTORS: u64 = 512;
/// For each of the two handshakes. A guest that is still trying after that starts a new attempt with its next SYN.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a server's last answer may take to reach the guest, once that server has stopped reading.
const LAST_ANSWER_TIMEOUT: Duration = Duration::from_secs(1);
const BUFFER_BYTES: usize = 16 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Flow {
    guest: SocketAddrV4,
    server: SocketAddrV4,
}

enum Handshake {
    WithServer,
    /// The server has accepted, and the guest's end of the connection is awaited.
    WithGuest(oneshot::Sender<TcpStream>),
}

struct Relay {
    device: AsyncFd<File>,
    refused: File,
    handshakes: Mutex<HashMap<Flow, Handshake>>,
    connections: Arc<Semaphore>,
}

/// Relays outbound connections for ever. It must run in the host's namespace.
pub async fn serve(diversion: Diversion) -> io::Result<()> {
    let hard_limit = getrlimit(Resource::Nofile).maximum;
    // If the limit cannot be raised, the relay has fewer connections.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: hard_limit, maximum: hard_limit });
    let descriptors = getrlimit(Resource::Nofile).current;
    let connections = MAX_CONNECTIONS.min(descriptors.unwrap_or(u64::MAX).saturating_sub(RESERVED_DESCRIPTORS) / 2);
    let relay = Arc::new(Relay {
        // SAFETY: a `File` stays open, and the same, until it is dropped.
        device: unsafe { AsyncFd::register(diversion.relay.into()) }?,
        refused: diversion.refused.into(),
        handshakes: Mutex::default(),
        connections: Arc::new(Semaphore::new(connections as usize)),
    });
    let limit = ConnectionLimit::new(connections as usize);
    let accepting = accept_all(diversion.listener, limit, |guest| std::future::ready(relay.hand_over(guest)));
    tokio::try_join!(relay.read_syns(), accepting).map(drop)
}

impl Relay {
    async fn read_syns(self: &Arc<Self>) -> io::Result<()> {
        let mut buffer = [0; 2048];
        loop {
            let length = self.device.async_io(Interest::READABLE, |mut device| device.read(&mut buffer)).await?;
            let packet = &buffer[..length];
            let Some(flow) = flow_of_syn(packet) else { continue };
            let mut handshakes = lock(&self.handshakes);
            match handshakes.get(&flow) {
                Some(Handshake::WithServer) => {}
                Some(Handshake::WithGuest(_)) => inject(self.device.get_ref(), packet),
                None => match self.connections.clone().try_acquire_owned() {
                    Ok(permit) => {
                        handshakes.insert(flow, Handshake::WithServer);
                        let (relay, syn) = (self.clone(), packet.to_vec());
                        tokio::spawn(async move {
                            relay.connect_and_relay(flow, &syn).await;
                            drop(permit);
                        });
                    }
                    Err(_) => inject(&self.refused, packet),
                },
            }
        }
    }

    async fn connect_and_relay(&self, flow: Flow, syn: &[u8]) {
        let (sender, accepted) = oneshot::channel();
        let server = match timeout(HANDSHAKE_TIMEOUT, connect(flow.server)).await {
            Ok(Ok(server)) => server,
            failed => {
                lock(&self.handshakes).remove(&flow);
                // A server that is silent is silent for the guest too.
                if failed.is_ok() {
                    inject(&self.refused, syn);
                }
                return;
            }
        };
        lock(&self.handshakes).insert(flow, Handshake::WithGuest(sender));
        inject(self.device.get_ref(), syn);
        match timeout(HANDSHAKE_TIMEOUT, accepted).await {
            Ok(Ok(guest)) => relay_both_ways(guest, server).await,
            _ => drop(lock(&self.handshakes).remove(&flow)),
        }
    }

    /// Gives a guest's connection to the task that has dialled its server.
    fn hand_over(&self, guest: TcpStream) -> io::Result<()> {
        let SocketAddr::V4(from) = guest.peer_addr()? else { return Ok(()) };
        let seen = Flow { guest: from, server: sockopt::ip_original_dst(&guest)? };
        let mut handshakes = lock(&self.handshakes);
        // NAT changes the guest's port if that port is connected to another server too. Any connection that was dialled
        // for the same guest and server is then as good as its own.
        let is_alike = |flow: &Flow| (flow.guest.ip(), flow.server) == (from.ip(), seen.server);
        let is_awaited = |flow: &Flow| matches!(handshakes.get(flow), Some(Handshake::WithGuest(_)));
        let flow = [seen].into_iter().chain(handshakes.keys().copied().filter(is_alike)).find(is_awaited);
        match flow.and_then(|flow| handshakes.remove(&flow)) {
            Some(Handshake::WithGuest(task)) => drop(task.send(guest)),
            _ => reset_on_close(&guest),
        }
        Ok(())
    }
}

/// The host's alias stands for both loopback addresses, since a server that listens on `localhost` may have either.
async fn connect(server: SocketAddrV4) -> io::Result<TcpStream> {
    if *server.ip() != HOST_ADDRESS {
        return TcpStream::connect(server).await;
    }
    let port = server.port();
    let loopback: [SocketAddr; 2] = [(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()];
    TcpStream::connect(&loopback[..]).await
}

/// Writes a packet to a tun device. If that fails, the packet counts as lost, and the guest retransmits it.
fn inject(mut device: &File, packet: &[u8]) {
    let _ = device.write(packet);
}

fn reset_on_close(stream: &TcpStream) {
    let _ = sockopt::set_socket_linger(stream, Some(Duration::ZERO));
}

/// Copies both ways until both have ended. A failure on one side resets the other, so that a truncated stream never looks complete.
async fn relay_both_ways(mut guest: TcpStream, mut server: TcpStream) {
    let has_failed = AtomicBool::new(false);
    let copying = async {
        set_tcp_options(&guest)?;
        set_tcp_options(&server)?;
        let ((mut from_guest, to_guest), (mut from_server, to_server)) = (guest.split(), server.split());
        let mut upload = pin!(copy(&mut from_guest, to_server, &has_failed));
        let mut download = pin!(copy(&mut from_server, to_guest, &has_failed));
        let (finished, rest) = tokio::select! {
            downloaded = &mut download => (downloaded?, upload),
            uploaded = &mut upload => match uploaded {
                Ok(finished) => (finished, download),
                Err(error) => {
                    has_failed.store(true, Ordering::Relaxed);
                    let _ = timeout(LAST_ANSWER_TIMEOUT, download).await;
                    return Err(error);
                }
            },
        };
        // Nothing reads the finished side any more, so its failed keep-alives would go unnoticed.
        tokio::select! {
            copied = rest => copied.map(drop),
            _ = finished.ready(Interest::ERROR) => Err(io::ErrorKind::ConnectionReset.into()),
        }
    };
    if copying.await.is_err() {
        reset_on_close(&guest);
        reset_on_close(&server);
    }
}

/// Copies one direction, passes its end on, and returns the socket that has ended.
///
/// Once a write has consumed a socket's error, reading it looks like a clean end. `has_failed` keeps that from being passed on.
async fn copy<'a>(
    from: &'a mut ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    has_failed: &AtomicBool,
) -> io::Result<&'a TcpStream> {
    copy_buf(&mut BufReader::with_capacity(BUFFER_BYTES, &mut *from), &mut to).await?;
    if !has_failed.load(Ordering::Relaxed) {
        to.shutdown().await?;
    }
    Ok((*from).as_ref())
}

/// The addresses of an IPv4 packet that opens a TCP connection.
fn flow_of_syn(packet: &[u8]) -> Option<Flow> {
    const TCP: u8 = 6;
    const SYN: u8 = 0x02;
    const SYN_RST_ACK: u8 = 0x16;
    let ip: &[u8; 20] = packet.first_chunk()?;
    let tcp: &[u8; 20] = packet.get(usize::from(ip[0] & 0x0f) * 4..)?.first_chunk()?;
    let is_fragment = u16::from_be_bytes([ip[6], ip[7]]) & 0x3fff != 0;
    let address = |at: usize, port: usize| {
        let host = [ip[at], ip[at + 1], ip[at + 2], ip[at + 3]];
        SocketAddrV4::new(host.into(), u16::from_be_bytes([tcp[port], tcp[port + 1]]))
    };
    (ip[0] >> 4 == 4 && ip[9] == TCP && !is_fragment && tcp[13] & SYN_RST_ACK == SYN)
        .then(|| Flow { guest: address(12, 0), server: address(16, 2) })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The far end of a connection, and the relay's end.
    async fn connection() -> (TcpStream, TcpStream) {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        (TcpStream::connect(listener.local_addr().unwrap()).await.unwrap(), listener.accept().await.unwrap().0)
    }

    #[tokio::test]
    async fn a_guest_that_goes_away_after_its_request_frees_the_connection_to_a_silent_server() {
        use tokio::io::AsyncReadExt;
        let ((mut guest, near), (mut server, far)) = (connection().await, connection().await);
        let relaying = tokio::spawn(relay_both_ways(near, far));
        guest.write_all(b"request").await.and(guest.shutdown().await).unwrap();
        let mut request = String::new();
        server.read_to_string(&mut request).await.unwrap();
        assert_eq!(request, "request");
        reset_on_close(&guest);
        drop(guest);
        timeout(Duration::from_secs(60), relaying).await.expect("the relay keeps the connection").unwrap();
    }

    #[test]
    fn only_a_whole_syn_opens_a_connection() {
        let ip = [0x45, 0, 0, 40, 0, 0, 0x40, 0, 64, 6, 0, 0, 10, 213, 0, 10, 203, 0, 113, 1];
        let tcp = [0x9c, 0x40, 1, 187, 0, 0, 0, 1, 0, 0, 0, 0, 0x50, 0x02, 0xff, 0xff, 0, 0, 0, 0];
        let syn = [ip, tcp].concat();
        let flow = Flow { guest: "10.213.0.10:40000".parse().unwrap(), server: "203.0.113.1:443".parse().unwrap() };
        let changed = |at: usize, value: u8| flow_of_syn(&[&syn[..at], &[value], &syn[at + 1..]].concat());
        assert_eq!(flow_of_syn(&syn), Some(flow));
        assert_eq!(changed(33, 0xc2), Some(flow), "with ECN");
        assert_eq!(flow_of_syn(&[&[0x46], &ip[1..], &[1; 4], &tcp[..]].concat()), Some(flow), "with IP options");
        for (what, at, value) in [("IPv6", 0, 0x65), ("UDP", 9, 17), ("a fragment", 7, 1), ("a SYN-ACK", 33, 0x12)] {
            assert_eq!(changed(at, value), None, "{what}");
        }
        assert!((0..syn.len()).all(|length| flow_of_syn(&syn[..length]).is_none()));
    }
}
