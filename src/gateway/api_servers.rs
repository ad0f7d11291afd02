//! Which of a cluster's API servers work. The gateway finds that out itself, so a failover needs no operator.

use std::{collections::BTreeMap, net::Ipv4Addr, time::Duration};

use futures::future::join_all;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    sync::watch,
    time::timeout,
};
use tokio_rustls::TlsConnector;

use super::relay::DIAL_PATIENCE;
use crate::{
    api::{
        addressing::{API_PORT, Slot},
        site::SiteNetwork,
    },
    client::tls,
};

const PERIOD: Duration = Duration::from_secs(2);
const PATIENCE: Duration = Duration::from_secs(8);
const FAILURES_TO_GIVE_UP: u32 = 2;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ApiServers {
    /// In the order of dialling: those that work, or all if none does.
    pub usable: Vec<Ipv4Addr>,
    pub failing: Vec<Slot>,
}

impl ApiServers {
    fn of(network: &SiteNetwork, failures: &BTreeMap<Slot, u32>) -> Self {
        let works = |slot: &Slot| failures.get(slot).is_none_or(|count| *count < FAILURES_TO_GIVE_UP);
        let (working, failing): (Vec<Slot>, Vec<Slot>) = network.control_plane_slots.iter().copied().partition(works);
        let usable = if working.is_empty() { &failing } else { &working };
        Self { usable: usable.iter().map(|slot| network.ranges.node(*slot)).collect(), failing }
    }
}

/// An API server that refuses anonymous requests counts as ready.
async fn is_ready(connector: &TlsConnector, address: Ipv4Addr) -> Option<bool> {
    let stream = timeout(DIAL_PATIENCE, TcpStream::connect((address, API_PORT))).await.ok()?.ok()?;
    let mut stream = connector.connect(address.into(), stream).await.ok()?;
    stream.write_all(b"GET /readyz HTTP/1.1\r\nHost: kubernetes\r\nConnection: close\r\n\r\n").await.ok()?;
    let mut start = [0; "HTTP/1.1 200".len()];
    stream.read_exact(&mut start).await.ok()?;
    Some([b"200", b"401", b"403"].iter().any(|code| start.ends_with(*code)))
}

/// Keeps `servers` current, for ever. It must run inside the cluster's namespace. A lone server is not checked.
pub async fn check(mut network: watch::Receiver<SiteNetwork>, servers: watch::Sender<ApiServers>) {
    let (connector, mut failures) = (tls::unverified(), BTreeMap::new());
    loop {
        let current = network.borrow_and_update().clone();
        let slots = if current.control_plane_slots.len() > 1 { &current.control_plane_slots[..] } else { &[] };
        failures.retain(|slot, _| slots.contains(slot));
        servers.send_if_modified(|known| std::mem::replace(known, ApiServers::of(&current, &failures)) != *known);
        let round = async {
            let Some(connector) = connector.as_ref().filter(|_| !slots.is_empty()) else {
                return std::future::pending().await;
            };
            tokio::time::sleep(PERIOD).await;
            join_all(slots.iter().map(|slot| timeout(PATIENCE, is_ready(connector, current.ranges.node(*slot))))).await
        };
        tokio::select! {
            Ok(()) = network.changed() => {}
            answers = round => for (slot, answer) in slots.iter().zip(answers) {
                let count = failures.entry(*slot).or_default();
                *count = if answer == Ok(Some(true)) { 0 } else { count.saturating_add(1) };
            }
        }
    }
}
