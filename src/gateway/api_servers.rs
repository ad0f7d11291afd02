//! Health checks of a cluster's API servers. The gateway runs them itself, so that a failover needs no operator.
//!
//! A server that is only slow must not be made slower. So each is probed over one persistent connection, and a probe is
//! not abandoned early. Its clients are disconnected only if it stays unready, since they would all repeat their TLS
//! handshakes and their list requests.

use std::{
    collections::BTreeMap,
    io,
    net::Ipv4Addr,
    time::{Duration, Instant},
};

use futures::{
    Stream, StreamExt,
    stream::{self, BoxStream},
};
use rustix::net::sockopt;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
    sync::watch,
    time::{sleep, timeout},
};
use tokio_rustls::{TlsConnector, client::TlsStream};

use super::relay::CONNECT_TIMEOUT;
use crate::{
    api::{
        addressing::{API_PORT, Slot},
        site::SiteNetwork,
    },
    k8s::tls,
};

const PERIOD: Duration = Duration::from_secs(4);
const RECONNECT_DELAY: Duration = Duration::from_secs(1);
/// How long the guest's kernel may take to acknowledge a packet, which it does however busy its processes are.
const ACK_TIMEOUT: Duration = Duration::from_secs(5);
const PROBE_TIMEOUT: Duration = Duration::from_secs(60);
const UNREADY_AFTER: Duration = Duration::from_secs(20);
const DOWN_AFTER: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Health {
    Ready,
    /// The server keeps its connections, but is tried last for new ones.
    Unready,
    Down,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ApiServers {
    /// The servers to try, in order. Those that are down are left out, unless all of them are.
    pub usable: Vec<Ipv4Addr>,
    pub failing: Vec<Slot>,
}

impl ApiServers {
    fn of(network: &SiteNetwork, known: &BTreeMap<Slot, Health>) -> Self {
        let health = |slot: &Slot| known.get(slot).copied().unwrap_or(Health::Ready);
        let mut slots = network.control_plane_slots.clone();
        let failing = slots.iter().copied().filter(|slot| health(slot) != Health::Ready).collect();
        slots.sort_by_key(health);
        if slots.iter().any(|slot| health(slot) != Health::Down) {
            slots.retain(|slot| health(slot) != Health::Down);
        }
        Self { usable: slots.iter().map(|slot| network.ranges.node(*slot)).collect(), failing }
    }
}

type Connection = BufReader<TlsStream<TcpStream>>;

async fn connect(connector: &TlsConnector, address: Ipv4Addr) -> io::Result<Connection> {
    let stream = timeout(CONNECT_TIMEOUT, TcpStream::connect((address, API_PORT))).await??;
    sockopt::set_socket_keepalive(&stream, true)?;
    sockopt::set_tcp_keepidle(&stream, ACK_TIMEOUT)?;
    sockopt::set_tcp_keepintvl(&stream, PERIOD)?;
    sockopt::set_tcp_user_timeout(&stream, ACK_TIMEOUT.as_millis() as u32)?;
    stream.set_nodelay(true)?;
    Ok(BufReader::new(connector.connect(address.into(), stream).await?))
}

/// Whether the server reports that it is ready. One that refuses anonymous requests counts as ready.
async fn query_readyz(connection: &mut Connection) -> io::Result<bool> {
    // The answer to HEAD ends with its headers.
    connection.write_all(b"HEAD /readyz HTTP/1.1\r\nHost: kubernetes\r\n\r\n").await?;
    connection.flush().await?;
    let (mut head, mut answer) = (Vec::new(), connection.take(1 << 14));
    while !head.ends_with(b"\r\n\r\n") {
        if answer.read_until(b'\n', &mut head).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    let status_code = head.split(|byte| *byte == b' ').nth(1);
    Ok(matches!(status_code, Some(b"200" | b"401" | b"403")))
}

/// Probes a server for ever. Each item says whether it is ready, or is an error if the connection failed.
fn probes(connector: TlsConnector, address: Ipv4Addr) -> impl Stream<Item = io::Result<bool>> {
    stream::unfold(None, move |kept: Option<Connection>| {
        let connector = connector.clone();
        let probe = async move {
            sleep(if kept.is_some() { PERIOD } else { RECONNECT_DELAY }).await;
            let mut connection = if let Some(kept) = kept { kept } else { connect(&connector, address).await? };
            Ok((query_readyz(&mut connection).await?, connection))
        };
        async move {
            Some(match timeout(PROBE_TIMEOUT, probe).await {
                Ok(Ok((is_ready, connection))) => (Ok(is_ready), Some(connection)),
                Ok(Err(error)) => (Err(error), None),
                Err(_) => (Ok(false), None),
            })
        }
    })
}

/// A server's failed probes since it was last ready.
#[derive(Default)]
struct Failures {
    unready: u32,
    /// Failed connections. A single one may only mean that the server closed an idle connection.
    errors: u32,
}

impl Failures {
    fn health(&self, since_ready: Duration) -> Health {
        if self.errors > 1 || since_ready >= DOWN_AFTER {
            Health::Down
        } else if self.unready > 0 || since_ready >= UNREADY_AFTER {
            Health::Unready
        } else {
            Health::Ready
        }
    }
}

/// Turns a server's probes into its health, which is yielded at least once in each period.
fn healths(probes: impl Stream<Item = io::Result<bool>>) -> impl Stream<Item = Health> {
    stream::unfold(
        (Box::pin(probes), Failures::default(), Instant::now()),
        async |(mut probes, mut failures, mut ready)| {
            match timeout(PERIOD, probes.next()).await.ok().flatten() {
                Some(Ok(true)) => (failures, ready) = (Failures::default(), Instant::now()),
                Some(Ok(false)) => failures.unready = failures.unready.saturating_add(1),
                Some(Err(_)) => failures.errors = failures.errors.saturating_add(1),
                None => {}
            }
            Some((failures.health(ready.elapsed()), (probes, failures, ready)))
        },
    )
}

/// Keeps `servers` up to date for ever. It must run inside the cluster's namespace. A cluster's only server is not checked.
pub async fn check(mut network: watch::Receiver<SiteNetwork>, servers: watch::Sender<ApiServers>) {
    let (connector, mut known) = (tls::unverified(), BTreeMap::new());
    let mut checks: BTreeMap<Slot, BoxStream<'static, Health>> = BTreeMap::new();
    loop {
        let current = network.borrow_and_update().clone();
        let slots = if current.control_plane_slots.len() > 1 { &current.control_plane_slots[..] } else { &[] };
        known.retain(|slot, _| slots.contains(slot));
        checks.retain(|slot, _| slots.contains(slot));
        for (slot, connector) in slots.iter().filter_map(|slot| Some((*slot, connector.as_ref()?))) {
            checks.entry(slot).or_insert_with(|| healths(probes(connector.clone(), current.ranges.node(slot))).boxed());
        }
        let latest = ApiServers::of(&current, &known);
        if *servers.borrow() != latest {
            servers.send_replace(latest);
        }
        let each = checks.iter_mut().map(|(slot, check)| check.map(|health| (*slot, health)));
        let mut updates = stream::select_all(each).chain(stream::pending());
        tokio::select! {
            Ok(()) = network.changed() => {}
            found = updates.next() => known.extend(found),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::addressing::DEFAULT_RANGES;

    #[test]
    fn a_slow_server_loses_new_connections_long_before_old_ones_and_a_dead_one_both_at_once() {
        use Health::*;
        let cases = [(0, 1, 19, Ready), (0, 0, 20, Unready), (1, 0, 2, Unready), (9, 0, 60, Down), (0, 2, 4, Down)];
        for (unready, errors, seconds, expected) in cases {
            assert_eq!(Failures { unready, errors }.health(Duration::from_secs(seconds)), expected);
        }
        let slots = [0, 1, 2].map(Slot);
        let network = SiteNetwork { control_plane_slots: slots.into(), ..SiteNetwork::open(DEFAULT_RANGES) };
        for (healths, usable, failing) in [([Unready, Down, Ready], vec![12, 10], 2), ([Down; 3], vec![10, 11, 12], 3)]
        {
            let servers = ApiServers::of(&network, &slots.into_iter().zip(healths).collect());
            assert_eq!(Vec::from_iter(servers.usable.iter().map(|it| it.octets()[3])), usable);
            assert_eq!(servers.failing, slots[..failing]);
        }
    }
}
