//! The cluster's upstream DNS server. It forwards from the host's namespace, so a resolver on the host's loopback works.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use futures::{StreamExt, stream::FuturesUnordered};
use hickory_proto::{
    op::{Message, MessageType, Query, ResponseCode},
    rr::{Name, RData, Record, RecordType},
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpStream, UdpSocket},
    sync::{Semaphore, watch},
    time::timeout,
};

use super::{
    firewall::Firewall,
    relay::{ConnectionLimit, accept_all},
    resolvers::Resolvers,
};
use crate::api::{
    addressing::{GATEWAY_ZONE, HOST_ADDRESS, HOST_NAME},
    names,
    site::SiteNetwork,
};

/// Shorter than the 2 s after which CoreDNS gives up on the gateway, so that CoreDNS gets a SERVFAIL and not a timeout.
const UPSTREAM_TIMEOUT: Duration = Duration::from_millis(1800);
/// How long to wait for one upstream server before querying the next as well.
const STAGGER_DELAY: Duration = Duration::from_millis(400);
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_IN_FLIGHT: usize = 128;
const MAX_CONNECTIONS: usize = 256;

#[derive(Clone, Copy)]
enum Transport {
    Udp,
    Tcp,
}

struct Forwarder {
    network: watch::Receiver<SiteNetwork>,
    firewall: Arc<Firewall>,
    in_flight: Semaphore,
}

pub async fn serve(
    udp: std::net::UdpSocket,
    tcp: std::net::TcpListener,
    network: watch::Receiver<SiteNetwork>,
    firewall: Arc<Firewall>,
) -> io::Result<()> {
    let forwarder = Arc::new(Forwarder { network, firewall, in_flight: Semaphore::new(MAX_IN_FLIGHT) });
    let over_tcp =
        accept_all(tcp, ConnectionLimit::new(MAX_CONNECTIONS), |stream| forwarder.clone().serve_connection(stream));
    tokio::try_join!(forwarder.clone().serve_packets(udp), over_tcp).map(drop)
}

impl Forwarder {
    async fn serve_packets(self: Arc<Self>, socket: std::net::UdpSocket) -> io::Result<()> {
        socket.set_nonblocking(true)?;
        let socket = Arc::new(UdpSocket::from_std(socket)?);
        let mut packet = [0; 4096];
        loop {
            let Ok((length, client)) = socket.recv_from(&mut packet).await else { continue };
            let (forwarder, socket, query) = (self.clone(), socket.clone(), packet[..length].to_vec());
            tokio::spawn(async move { socket.send_to(&forwarder.answer(&query, Transport::Udp).await?, client).await });
        }
    }

    async fn serve_connection(self: Arc<Self>, mut stream: TcpStream) -> io::Result<()> {
        loop {
            let query = timeout(IDLE_TIMEOUT, read_framed(&mut stream)).await??;
            write_framed(&mut stream, &self.answer(&query, Transport::Tcp).await?).await?;
        }
    }

    async fn answer(&self, query: &[u8], transport: Transport) -> io::Result<Vec<u8>> {
        let parsed = Message::from_vec(query).map_err(io::Error::other)?;
        let (Some(question), MessageType::Query) = (parsed.queries.first(), parsed.metadata.message_type) else {
            return Err(io::Error::other("not a question"));
        };
        let network = self.network.borrow().clone();
        let mut reply = Message::response(parsed.metadata.id, parsed.metadata.op_code);
        reply.add_query(question.clone());
        reply.metadata.recursion_desired = parsed.metadata.recursion_desired;
        reply.metadata.recursion_available = true;

        if let Some(address) = own_address(&question.name, &network) {
            if question.query_type == RecordType::A {
                reply.add_answer(Record::from_rdata(question.name.clone(), 0, RData::A(address.into())));
            }
        } else {
            if let Ok(_permit) = self.in_flight.try_acquire()
                && let Ok(Some(answer)) =
                    timeout(UPSTREAM_TIMEOUT, forward(query, Resolvers::current(&network).addresses(), transport)).await
            {
                self.open_if_named(&network, &question.name, &answer).await;
                return Ok(answer);
            }
            reply.metadata.response_code = ResponseCode::ServFail;
        }
        reply.to_vec().map_err(io::Error::other)
    }

    /// A named mirror or proxy may run on the host. The filter learns its address here, before the guest does.
    async fn open_if_named(&self, network: &SiteNetwork, name: &Name, answer: &[u8]) {
        let name = name.to_ascii().trim_end_matches('.').to_ascii_lowercase();
        if network.servers.iter().all(|server| server.host != name) {
            return;
        }
        let records = Message::from_vec(answer).map(|answer| answer.answers).unwrap_or_default();
        let address = |record: &Record| if let RData::A(address) = &record.data { Some(address.0) } else { None };
        let addresses = Vec::from_iter(records.iter().filter_map(address));
        if !addresses.is_empty()
            && let Err(error) = self.firewall.learn(name, addresses).await
        {
            eprintln!("cannot open a named server to guests: {error}");
        }
    }
}

/// The address of a name that the gateway answers itself.
fn own_address(name: &Name, network: &SiteNetwork) -> Option<Ipv4Addr> {
    let zones = [(GATEWAY_ZONE, network.ranges.gateway()), (HOST_NAME, HOST_ADDRESS)];
    let has_name = |zone: &str| Name::from_ascii(zone).is_ok_and(|zone| zone.zone_of(name));
    let text = name.to_ascii().to_ascii_lowercase();
    let node = network.node_names.iter().find(|node| text.strip_suffix('.') == Some(node));
    let of_node = node.and_then(|node| names::slot_of(node)).map(|slot| network.ranges.node(slot));
    zones.into_iter().find(|(zone, _)| has_name(zone)).map(|(_, address)| address).or(of_node)
}

/// Asks for an outside name, since a stub resolver answers `localhost` even without an upstream. "No such name" counts
/// as an answer, and an error says what came instead of one.
pub async fn probe(upstreams: &[SocketAddr]) -> Result<(), String> {
    let mut query = Message::query();
    query.metadata.recursion_desired = true;
    let query = Name::from_ascii("example.com.")
        .and_then(|name| query.add_query(Query::query(name, RecordType::A)).to_vec())
        .map_err(|error| error.to_string())?;
    let answer = timeout(UPSTREAM_TIMEOUT, forward(&query, upstreams, Transport::Udp)).await;
    match answer.ok().flatten().and_then(|answer| response_code(&answer)) {
        None => Err("no answer".into()),
        Some(code) if is_failure(code) => Err(format!("the answer \"{code}\"")),
        Some(_) => Ok(()),
    }
}

fn response_code(answer: &[u8]) -> Option<ResponseCode> {
    answer.get(3).map(|flags| ResponseCode::from_low(flags & 0x0f))
}

/// After these answers glibc asks the next server.
fn is_failure(code: ResponseCode) -> bool {
    matches!(code, ResponseCode::ServFail | ResponseCode::Refused | ResponseCode::NotImp)
}

/// Returns the first good answer, or else the last failure that an upstream server sent.
async fn forward(query: &[u8], upstreams: &[SocketAddr], transport: Transport) -> Option<Vec<u8>> {
    let staggered = (0..).zip(upstreams).map(|(index, upstream)| async move {
        tokio::time::sleep(STAGGER_DELAY * index).await;
        ask(query, *upstream, transport).await
    });
    let mut pending: FuturesUnordered<_> = staggered.collect();
    let mut refusal = None;
    while let Some(result) = pending.next().await {
        let Ok(answer) = result else { continue };
        if !response_code(&answer).is_some_and(is_failure) {
            return Some(answer);
        }
        refusal = Some(answer);
    }
    refusal
}

async fn ask(query: &[u8], upstream: SocketAddr, transport: Transport) -> io::Result<Vec<u8>> {
    if let Transport::Tcp = transport {
        let mut stream = TcpStream::connect(upstream).await?;
        write_framed(&mut stream, query).await?;
        return read_framed(&mut stream).await;
    }
    let any: IpAddr = if upstream.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0)).await?;
    socket.connect(upstream).await?;
    socket.send(query).await?;
    let mut answer = Vec::with_capacity(usize::from(u16::MAX));
    socket.recv_buf(&mut answer).await?;
    Ok(answer)
}

async fn read_framed(stream: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut message = vec![0; usize::from(stream.read_u16().await?)];
    stream.read_exact(&mut message).await?;
    Ok(message)
}

async fn write_framed(stream: &mut TcpStream, message: &[u8]) -> io::Result<()> {
    stream.write_all(&[&(message.len() as u16).to_be_bytes(), message].concat()).await
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::addressing::DEFAULT_RANGES;

    #[test]
    fn only_the_bare_names_of_existing_nodes_resolve() {
        let network = SiteNetwork { node_names: vec!["worker-2".into()], ..SiteNetwork::open(DEFAULT_RANGES) };
        let resolve = |name: &str| own_address(&Name::from_ascii(name).unwrap(), &network);
        assert_eq!(resolve("Worker-2."), Some([10, 213, 0, 12].into()));
        assert_eq!(["worker-1.", "control-plane-2.", "worker-2.example.com."].map(resolve), [None; 3]);
    }
}
