//! The check behind `EgressHealthy`. It sends nothing beyond the host, except one query to the cluster's DNS servers.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    time::Duration,
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpSocket, UdpSocket},
    runtime::Handle,
    sync::watch,
    time::timeout,
};

use super::{
    forwarder,
    pasta::PastaState,
    resolvers::{RESOLV_CONF, Resolvers},
};
use crate::{
    api::{
        cluster::Egress,
        conditions::Reason,
        site::{EgressReport, SiteNetwork},
    },
    network::{PASTA, RELAY, diversion},
};

const PERIOD_WHILE_HEALTHY: Duration = Duration::from_secs(30);
const PERIOD_WHILE_FAILING: Duration = Duration::from_secs(10);
/// The time between the checks that confirm a change. Together they take longer than a restart of pasta.
const PERIOD_WHILE_CONFIRMING: Duration = Duration::from_secs(3);
const CHECKS_TO_CONFIRM: u32 = 3;
const ECHO_TIMEOUT: Duration = Duration::from_secs(2);
const PROBE_PAYLOAD: [u8; 8] = *b"nestkube";
/// Reserved for documentation, so only a default route leads there. The route is looked up, and nothing is sent.
const ANY_FAR_ADDRESS: (Ipv4Addr, u16) = (Ipv4Addr::new(192, 0, 2, 1), 9);

/// Keeps `report` current. It must run in the host's namespace, and `inside` in the cluster's.
pub async fn maintain(
    mut network: watch::Receiver<SiteNetwork>,
    mut pasta: watch::Receiver<PastaState>,
    inside: Handle,
    report: watch::Sender<EgressReport>,
) -> Result<(), watch::error::RecvError> {
    let mut debounce = Debounce::default();
    loop {
        if network.borrow_and_update().egress == Egress::Deny {
            report.send_replace(EgressReport::new(Reason::EgressDenied, "network.egress is Deny"));
            network.wait_for(|network| network.egress == Egress::Allow).await?;
            debounce = Debounce::default();
            report.send_replace(EgressReport::pending());
        }
        let started = async { pasta.wait_for(|state| *state != PastaState::Starting).await.map(|state| state.clone()) };
        let state = tokio::select! {
            state = started => state?,
            changed = network.changed() => { changed?; continue }
        };
        let wanted = network.borrow().clone();
        let found = check(&wanted, state, &inside).await.err().unwrap_or_else(EgressReport::healthy);
        if let Some(confirmed) = debounce.observe(found) {
            report.send_replace(confirmed.clone());
        }
        if let Ok(changed) = timeout(debounce.period(), network.changed()).await {
            changed?;
        }
    }
}

/// Keeps a lost packet or a short outage out of the report.
#[derive(Default)]
struct Debounce {
    confirmed: Option<EgressReport>,
    /// How many checks in a row have found something else.
    disagreements: u32,
}

impl Debounce {
    /// Returns what is confirmed after this check. A first check that passes needs no second.
    fn observe(&mut self, found: EgressReport) -> Option<&EgressReport> {
        self.disagreements = if self.confirmed.as_ref() == Some(&found) { 0 } else { self.disagreements + 1 };
        if self.disagreements >= CHECKS_TO_CONFIRM || self.confirmed.is_none() && found.is(Reason::Forwarding) {
            *self = Self { confirmed: Some(found), disagreements: 0 };
        }
        self.confirmed.as_ref()
    }

    fn period(&self) -> Duration {
        match &self.confirmed {
            Some(report) if self.disagreements == 0 && report.is(Reason::Forwarding) => PERIOD_WHILE_HEALTHY,
            Some(_) if self.disagreements == 0 => PERIOD_WHILE_FAILING,
            _ => PERIOD_WHILE_CONFIRMING,
        }
    }
}

/// Returns the first fault that it finds. No message contains a port or a time, so a lasting fault causes no status writes.
async fn check(network: &SiteNetwork, pasta: PastaState, inside: &Handle) -> Result<(), EgressReport> {
    let host = host_address().map_err(|error| {
        let message = format!("the host has no IPv4 default route, so guests reach only its own networks: {error}");
        EgressReport::new(Reason::NoDefaultRoute, message)
    })?;
    if let PastaState::Failed(cause) = pasta {
        return Err(EgressReport::new(Reason::PastaFailed, format!("no UDP or ping leaves the cluster: {cause}")));
    }
    let blocked = |what: &str, error: io::Error| {
        EgressReport::new(Reason::EgressBlocked, format!("{what} to the host's own address failed: {error}"))
    };
    within_timeout(echo_over_tcp(host, inside)).await.map_err(|error| blocked("a TCP connection", error))?;
    within_timeout(echo_over_udp(host, inside)).await.map_err(|error| blocked("UDP through pasta", error))?;
    check_resolvers(&Resolvers::current(network)).await
}

/// The address from which the host reaches the internet.
fn host_address() -> io::Result<IpAddr> {
    let socket = std::net::UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?;
    socket.connect(ANY_FAR_ADDRESS)?;
    Ok(socket.local_addr()?.ip())
}

async fn within_timeout(echo: impl Future<Output = io::Result<[u8; 8]>>) -> io::Result<()> {
    let answer = timeout(ECHO_TIMEOUT, echo).await.map_err(|_| io::Error::other("no answer"))??;
    if answer == PROBE_PAYLOAD { Ok(()) } else { Err(io::Error::other("a wrong answer")) }
}

/// The inner sockets are bound to their interface, because the host's address may lie in one of the cluster's ranges.
async fn echo_over_tcp(host: IpAddr, inside: &Handle) -> io::Result<[u8; 8]> {
    let (listener, client) = (TcpListener::bind((host, 0)).await?, inside.spawn(async { TcpSocket::new_v4() }).await??);
    client.bind_device(Some(RELAY.as_bytes()))?;
    let mut client = client.connect(listener.local_addr()?).await?;
    let (mut server, mut received) = (listener.accept().await?.0, [0; 8]);
    client.write_all(&PROBE_PAYLOAD).await?;
    server.read_exact(&mut received).await?;
    server.write_all(&received).await?;
    client.read_exact(&mut received).await?;
    Ok(received)
}

async fn echo_over_udp(host: IpAddr, inside: &Handle) -> io::Result<[u8; 8]> {
    let client = inside.spawn(async {
        diversion::accept_any_source(PASTA).map_err(io::Error::other)?;
        UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)).await
    });
    let (client, server, mut received) = (client.await??, UdpSocket::bind((host, 0)).await?, [0; 8]);
    client.bind_device(Some(PASTA.as_bytes()))?;
    client.send_to(&PROBE_PAYLOAD, server.local_addr()?).await?;
    let (_, sender) = server.recv_from(&mut received).await?;
    server.send_to(&received, sender).await?;
    client.recv(&mut received).await?;
    Ok(received)
}

async fn check_resolvers(resolvers: &Resolvers) -> Result<(), EgressReport> {
    let Err(failure) = forwarder::probe(resolvers.addresses()).await else { return Ok(()) };
    let list = |servers: &[SocketAddr]| Vec::from_iter(servers.iter().map(|it| it.ip().to_string())).join(", ");
    let (reason, message) = match resolvers {
        Resolvers::Localhost => {
            (Reason::NoResolver, format!("the host's {RESOLV_CONF} names no DNS server, and 127.0.0.1 gives {failure}"))
        }
        Resolvers::OfCluster(servers) if servers.is_empty() => {
            (Reason::NoResolver, "all of dns.upstreams are in the host's own ranges, and are not asked".into())
        }
        Resolvers::OfCluster(servers) => {
            (Reason::ResolverFailed, format!("dns.upstreams ({}) give {failure}", list(servers)))
        }
        Resolvers::OfHost(servers) => {
            (Reason::ResolverFailed, format!("the host's DNS servers ({}) give {failure}", list(servers)))
        }
    };
    Err(EgressReport::new(reason, message))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What is reported after each check: `+` is healthy, a letter is a fault, and `?` is nothing yet.
    fn reported(checks: &str) -> String {
        let mut debounce = Debounce::default();
        let mut observe = |check: char| {
            let reason = if check == '+' { Reason::Forwarding } else { Reason::ResolverFailed };
            debounce.observe(EgressReport::new(reason, check)).map_or("?".into(), |report| report.message.clone())
        };
        checks.chars().map(&mut observe).collect()
    }

    #[test]
    fn a_change_is_reported_only_after_three_checks_in_a_row() {
        assert_eq!(reported("+aa+a+aaa"), "++++++++a");
        assert_eq!(reported("aaa++a+++"), "??aaaaaa+");
        assert_eq!(reported("a+"), "?+");
    }

    #[test]
    fn a_fault_that_keeps_changing_is_reported_all_the_same() {
        assert_eq!(reported("+abab"), "+++aa");
    }
}
