//! Making the gateway publish the site's ports, and no others. A port that fails holds up nothing else.

use std::net::SocketAddr;

use crate::{
    agent::Agent,
    api::{
        ports::{BoundPort, SitePort},
        site::ClusterSite,
    },
    gateway::{self, Clients, Gateway},
    host::{Context, Result},
};

/// The agent binds it, since the gateway has given up the right to low ports. A port that is not fixed stays the one
/// that it was if it can, so that URLs outlive a gateway.
fn bind(agent: &Agent, site: &ClusterSite, port: &SitePort) -> Result<std::os::fd::OwnedFd> {
    let at = |number: u16| {
        let address = SocketAddr::new(agent.settings.publish_address, number);
        gateway::bind(port.protocol, address)
            .map(|it| it.0)
            .doing(format_args!("listen at {address} ({})", port.protocol))
    };
    let before = site.status.iter().flat_map(|status| &status.ports).find(|bound| bound.is_of(port));
    match port.host_port {
        Some(fixed) => at(fixed),
        None => at(before.and_then(|bound| bound.address).map_or(0, |address| address.port())).or_else(|_| at(0)),
    }
}

/// Who may use the private ports. Root is among the users because Docker's daemon pushes for its clients.
fn clients(agent: &Agent, site: &ClusterSite) -> Clients {
    match agent.is_node {
        true => Clients::Addresses(site.spec.client_addresses.clone()),
        false => Clients::Users(vec![0, rustix::process::geteuid().as_raw()]),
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
        None if !agent.is_node => Some(bind(agent, site, port)?),
        _ => None,
    };
    let report = gateway.publish(&wanted, socket).await?;
    Ok(report.published()?.iter().find(|(open, _)| open.id() == port.id()).map(|(_, address)| *address))
}

pub async fn converge(
    agent: &Agent,
    site: &ClusterSite,
    gateway: &Gateway,
    report: &gateway::Report,
) -> Result<Vec<BoundPort>> {
    let (wanted, mut open) = (&site.spec.ports, Vec::new());
    for (port, address) in report.ports.iter().flatten() {
        let is_in_the_way = |other: &SitePort| {
            port.host_port.is_none() && other.protocol == port.protocol && other.host_port == Some(address.port())
        };
        let is_wanted = wanted.iter().any(|it| it.id() == port.id() && it.host_port == port.host_port);
        if is_wanted && (agent.is_node || !wanted.iter().any(is_in_the_way)) {
            open.push((port.clone(), *address));
        } else {
            gateway.withdraw(port.id()).await?;
        }
    }
    let clients = clients(agent, site);
    if !report.is_outdated() && wanted.iter().any(|port| port.private) && report.clients.as_ref() != Some(&clients) {
        gateway.admit(clients).await?;
    }
    let mut bound = Vec::new();
    for port in wanted {
        // An outdated gateway would drop the field, and so be sent the port again and again.
        let port = &SitePort { private: port.private && !report.is_outdated(), ..port.clone() };
        let published = match report.published() {
            Ok(_) => publish(agent, site, gateway, port, &open).await,
            Err(error) => Err(error),
        };
        let SitePort { protocol, node_port, host_port, .. } = *port;
        let problem = published.as_ref().err().map(ToString::to_string);
        bound.push(BoundPort { protocol, node_port, host_port, address: published.ok().flatten(), problem });
    }
    Ok(bound)
}
