//! Which of a cluster's API servers work. The gateway finds that out itself, so a failover needs no operator.
//!
//! A server that is only slow must not be made slower. So each is asked over one lasting connection, an answer is
//! awaited to its end, and its clients are cut off, to shake hands and list everything anew, only if it stays unready.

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

use super::relay::DIAL_PATIENCE;
use crate::{
    api::{
        addressing::{API_PORT, Slot},
        site::SiteNetwork,
    },
    k8s::tls,
};

const PERIOD: Duration = Duration::from_secs(4);
const PAUSE_BEFORE_DIAL: Duration = Duration::from_secs(1);
/// For the guest's kernel to acknowledge a packet, which it does however busy its processes are.
const SILENT_FOR: Duration = Duration::from_secs(5);
const LONGEST_ANSWER: Duration = Duration::from_secs(60);
const FAILING_AFTER: Duration = Duration::from_secs(20);
const GIVEN_UP_AFTER: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Health {
    Ready,
    /// It keeps the connections that it has, and gets new ones last.
    Unready,
    Down,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ApiServers {
    /// In the order of dialling: those that are not down, or all if all are.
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

async fn dial(connector: &TlsConnector, address: Ipv4Addr) -> io::Result<Connection> {
    let stream = timeout(DIAL_PATIENCE, TcpStream::connect((address, API_PORT))).await??;
    sockopt::set_socket_keepalive(&stream, true)?;
    sockopt::set_tcp_keepidle(&stream, SILENT_FOR)?;
    sockopt::set_tcp_keepintvl(&stream, PERIOD)?;
    sockopt::set_tcp_user_timeout(&stream, SILENT_FOR.as_millis() as u32)?;
    stream.set_nodelay(true)?;
    Ok(BufReader::new(connector.connect(address.into(), stream).await?))
}

/// Whether it is ready. One that refuses anonymous requests counts as that.
async fn ask(connection: &mut Connection) -> io::Result<bool> {
    // The answer to HEAD ends with its headers.
    connection.write_all(b"HEAD /readyz HTTP/1.1\r\nHost: kubernetes\r\n\r\n").await?;
    connection.flush().await?;
    let (mut head, mut answer) = (Vec::new(), connection.take(1 << 14));
    while !head.ends_with(b"\r\n\r\n") {
        if answer.read_until(b'\n', &mut head).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok([b"200", b"401", b"403"]
        .iter()
        .any(|code| head.get("HTTP/1.1 ".len()..).is_some_and(|it| it.starts_with(*code))))
}

/// For each look at a server: whether it is ready, or an error if nothing answers.
fn looks(connector: TlsConnector, address: Ipv4Addr) -> impl Stream<Item = io::Result<bool>> {
    stream::unfold(None, move |kept: Option<Connection>| {
        let connector = connector.clone();
        let look = async move {
            sleep(if kept.is_some() { PERIOD } else { PAUSE_BEFORE_DIAL }).await;
            let mut connection = if let Some(kept) = kept { kept } else { dial(&connector, address).await? };
            Ok((ask(&mut connection).await?, connection))
        };
        async move {
            Some(match timeout(LONGEST_ANSWER, look).await {
                Ok(Ok((is_ready, connection))) => (Ok(is_ready), Some(connection)),
                Ok(Err(error)) => (Err(error), None),
                Err(_) => (Ok(false), None),
            })
        }
    })
}

/// What is known of a server since it last said that it is ready.
#[derive(Default)]
struct Record {
    refusals: u32,
    /// The first may only mean that it has closed the connection.
    errors: u32,
}

impl Record {
    fn health(&self, since_ready: Duration) -> Health {
        match (self.errors > 1 || since_ready >= GIVEN_UP_AFTER, self.refusals > 0 || since_ready >= FAILING_AFTER) {
            (true, _) => Health::Down,
            (false, true) => Health::Unready,
            (false, false) => Health::Ready,
        }
    }
}

/// A server's health, at least once in each period.
fn healths(looks: impl Stream<Item = io::Result<bool>>) -> impl Stream<Item = Health> {
    stream::unfold((Box::pin(looks), Record::default(), Instant::now()), async |(mut looks, mut record, mut ready)| {
        match timeout(PERIOD, looks.next()).await.ok().flatten() {
            Some(Ok(true)) => (record, ready) = (Record::default(), Instant::now()),
            Some(Ok(false)) => record.refusals = record.refusals.saturating_add(1),
            Some(Err(_)) => record.errors = record.errors.saturating_add(1),
            None => {}
        }
        Some((record.health(ready.elapsed()), (looks, record, ready)))
    })
}

/// Keeps `servers` current, for ever. It must run inside the cluster's namespace. A lone server is not checked.
pub async fn check(mut network: watch::Receiver<SiteNetwork>, servers: watch::Sender<ApiServers>) {
    let (connector, mut known) = (tls::unverified(), BTreeMap::new());
    let mut checks: BTreeMap<Slot, BoxStream<'static, Health>> = BTreeMap::new();
    loop {
        let current = network.borrow_and_update().clone();
        let slots = if current.control_plane_slots.len() > 1 { &current.control_plane_slots[..] } else { &[] };
        known.retain(|slot, _| slots.contains(slot));
        checks.retain(|slot, _| slots.contains(slot));
        for (slot, connector) in slots.iter().filter_map(|slot| Some((*slot, connector.as_ref()?))) {
            checks.entry(slot).or_insert_with(|| healths(looks(connector.clone(), current.ranges.node(slot))).boxed());
        }
        servers.send_if_modified(|told| std::mem::replace(told, ApiServers::of(&current, &known)) != *told);
        let each = checks.iter_mut().map(|(slot, check)| check.map(|health| (*slot, health)));
        let mut news = stream::select_all(each).chain(stream::pending());
        tokio::select! {
            Ok(()) = network.changed() => {}
            found = news.next() => known.extend(found),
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
        for (refusals, errors, seconds, expected) in cases {
            assert_eq!(Record { refusals, errors }.health(Duration::from_secs(seconds)), expected);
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
