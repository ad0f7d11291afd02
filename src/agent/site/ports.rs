//! Making the gateway publish the site's ports, and no others. A port that fails blocks nothing else.

use std::net::SocketAddr;

use crate::{
    agent::Agent,
    api::{
        ports::{BoundPort, SitePort},
        site::ClusterSite,
    },
    gateway::{self, Gateway},
    host::{Context, Error, Result},
};

/// Binds a port for the gateway, which has given up the right to low ports. A port without a fixed number gets its
/// previous one if that is free, so that URLs outlive a gateway.
fn bind(agent: &Agent, site: &ClusterSite, port: &SitePort) -> Result<std::os::fd::OwnedFd> {
    let at = |number: u16| {
        let address = SocketAddr::new(agent.settings.publish_address, number);
        match gateway::bind(port.protocol, address) {
            Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied && number < 1024 => {
                Err(Error::Refused(format!(
                    "only root may listen at {address}; choose a port from 1024 on, or set the sysctl net.ipv4.ip_unprivileged_port_start={number}"
                )))
            }
            bound => bound.map(|it| it.0).doing(format_args!("listen at {address} ({})", port.protocol)),
        }
    };
    let before = site.status.iter().flat_map(|status| &status.ports).find(|bound| bound.is_of(port));
    match port.host_port {
        Some(fixed) => at(fixed),
        None => at(before.and_then(|bound| bound.address).map_or(0, |address| address.port())).or_else(|_| at(0)),
    }
}

async fn publish(
    agent: &Agent,
    site: &ClusterSite,
    gateway: &Gateway,
    port: &SitePort,
    open: &[(SitePort, SocketAddr)],
) -> Result<Option<SocketAddr>> {
    let wanted =
        SitePort { slots: port.slots.clone().or_else(|| Some(site.spec.serving_slots.clone())), ..port.clone() };
    let socket = match open.iter().find(|(open, _)| open.id() == port.id()) {
        Some((open, address)) if *open == wanted => return Ok(Some(*address)),
        None if agent.platform.shares_network_with_gateways() => Some(bind(agent, site, port)?),
        _ => None,
    };
    let report = gateway.publish(&wanted, socket).await?;
    Ok(report.ports.iter().find(|(open, _)| open.id() == port.id()).map(|(_, address)| *address))
}

/// With `closed_because`, no private port is published, and that is the problem that each reports.
pub async fn converge(
    agent: &Agent,
    site: &ClusterSite,
    gateway: &Gateway,
    report: &gateway::Report,
    closed_because: Option<String>,
) -> Result<Vec<BoundPort>> {
    let (wanted, mut open) = (&site.spec.ports, Vec::new());
    let closed = |port: &SitePort| closed_because.clone().filter(|_| port.private);
    for (port, address) in &report.ports {
        let is_in_the_way = |other: &SitePort| {
            port.host_port.is_none() && other.protocol == port.protocol && other.host_port == Some(address.port())
        };
        let is_wanted =
            wanted.iter().any(|it| it.id() == port.id() && it.host_port == port.host_port && closed(it).is_none());
        let must_move = agent.platform.shares_network_with_gateways() && wanted.iter().any(is_in_the_way);
        if is_wanted && !must_move {
            open.push((port.clone(), *address));
        } else {
            gateway.withdraw(port.id()).await?;
        }
    }
    let clients = agent.platform.private_port_clients(site);
    if !report.is_outdated() && wanted.iter().any(|port| port.private) && report.clients.as_ref() != Some(&clients) {
        gateway.admit(clients).await?;
    }
    let mut bound = Vec::new();
    for port in wanted {
        // An outdated gateway would drop these fields, and so be sent the port again and again.
        let [private, sticky] = [port.private, port.sticky].map(|is_set| is_set && !report.is_outdated());
        let understood = SitePort { private, sticky, ..port.clone() };
        let published = match closed(port) {
            Some(cause) => Err(Error::Refused(cause)),
            None => publish(agent, site, gateway, &understood, &open).await,
        };
        let SitePort { protocol, node_port, host_port, .. } = understood;
        let problem = published.as_ref().err().map(ToString::to_string);
        bound.push(BoundPort { protocol, node_port, host_port, address: published.ok().flatten(), problem });
    }
    Ok(bound)
}
