//! A ClusterSite on each host that has a VM of the cluster, and the tunnel between them.

use std::{collections::BTreeSet, sync::Arc};

use ipnet::IpNet;

use super::ports;
use crate::{
    api::{
        cluster::Cni,
        conditions::Reason,
        ids::{self, HostName},
        names,
        site::{ClusterSite, ClusterSiteSpec, Peer, SiteNetwork, Tunnel},
    },
    nested::dns,
    operator::{
        cluster::{
            observe::Host,
            plan::{Action, PlanBuilder},
            state::{ClusterState, certificates, faults, sites, sleep},
        },
        platform::Platform,
        problem::Problem,
        summaries::PodState,
    },
};

/// The network that every site is to have, without the tunnel, which differs from site to site.
pub fn wanted(cluster: &ClusterState, platform: &dyn Platform) -> SiteNetwork {
    let (observed, spec) = (cluster.observed, cluster.spec);
    let opened = observed.quotas.iter().flat_map(|quota| quota.spec.allowed_egress_cidrs.iter().copied());
    let access = platform.host_access(spec);
    SiteNetwork {
        egress: spec.egress(),
        upstreams: spec.dns.upstreams.clone(),
        closed: observed.closed.clone(),
        opened: IpNet::aggregate(&opened.collect()),
        servers: access.servers,
        host_services: access.loopback_ports,
        lan: spec.network.bridge.clone(),
        control_plane_slots: sites::api_server_slots(cluster),
        node_names: cluster.undeleted_nodes().map(|node| node.name.clone()).collect(),
        partitions: faults::partitions(observed),
        sleep: sleep::for_gateways(cluster),
        ..SiteNetwork::open(cluster.resolved.ranges)
    }
}

/// Creates, updates and deletes sites, and returns the home site. That is on the host `home`.
pub fn ensure_sites<'a>(
    cluster: &'a ClusterState,
    platform: &dyn Platform,
    home: &Host,
    network: &SiteNetwork,
    plan: &mut PlanBuilder,
) -> Result<&'a ClusterSite, Problem> {
    let observed = cluster.observed;
    let creating = Problem::wait(Reason::WaitingForNetwork, "creating the network");
    let Some(home_site) = observed.home_site() else {
        plan.add(Action::CreateSite(new_site(cluster, &home.name, network)));
        return Err(creating);
    };
    if home.presence.is_lost() && cluster.nodes.is_empty() {
        sites::open(observed).for_each(|site| plan.add(Action::DeleteSite(site.clone())));
        return Err(creating);
    }
    let mut common = home_site.spec.clone();
    ports::set_wanted(cluster, platform, &mut common);
    for site in sites::open(observed) {
        let host = &site.spec.host;
        if *host != home_site.spec.host && observed.vms.iter().all(|vm| vm.spec.host != *host) {
            plan.add(Action::DeleteSite(site.clone()));
            continue;
        }
        let spec = ClusterSiteSpec {
            host: host.clone(),
            network: SiteNetwork { tunnel: tunnel_of(cluster, site), ..network.clone() },
            access_secret_name: access_secret_name(cluster, host, Some(&site.spec.access_secret_name)),
            ..common.clone()
        };
        update_site(site, spec, plan);
    }
    for host in BTreeSet::from_iter(cluster.undeleted_nodes().map(|node| &node.vm.spec.host)) {
        if observed.sites.iter().all(|site| site.spec.host != *host) {
            plan.add(Action::CreateSite(new_site(cluster, host, network)));
        }
    }
    Ok(home_site)
}

/// Updates only what the guests may reach and who may reach them, for a cluster whose sites are otherwise left alone.
///
/// **Safety: a tenant cannot freeze its isolation.** A tenant can pause its cluster, put it to sleep or make it stall. If
/// that stopped all updates, the cluster would keep reaching a range that the admin has closed since.
pub fn keep_isolated(cluster: &ClusterState, platform: &dyn Platform, plan: &mut PlanBuilder) {
    for site in sites::open(cluster.observed) {
        let SiteNetwork { closed, opened, servers, host_services, partitions, sleep, .. } = wanted(cluster, platform);
        let mut spec = site.spec.clone();
        spec.network = SiteNetwork { closed, opened, servers, host_services, sleep, ..spec.network };
        ports::restrict(cluster, platform, &mut spec);
        if !cluster.spec.paused {
            (spec.network.partitions, spec.network.tunnel) = (partitions, tunnel_of(cluster, site));
        }
        update_site(site, spec, plan);
    }
}

fn new_site(cluster: &ClusterState, host: &HostName, network: &SiteNetwork) -> ClusterSiteSpec {
    ClusterSiteSpec {
        cluster_name: cluster.name.clone(),
        host: host.clone(),
        network: network.clone(),
        access_secret_name: access_secret_name(cluster, host, None),
        ports: Vec::new(),
        serving_slots: Vec::new(),
        client_addresses: Vec::new(),
    }
}

fn update_site(site: &ClusterSite, spec: ClusterSiteSpec, plan: &mut PlanBuilder) {
    if site.spec != spec {
        plan.add(Action::UpdateSite(ClusterSite { spec, ..site.clone() }.into()));
    }
}

/// The name of the Secret with the gateway's certificates. After a renewal it changes, so that the agent takes new ones.
fn access_secret_name(cluster: &ClusterState, host: &HostName, current: Option<&String>) -> String {
    let mark = certificates::renewal_mark(&cluster.status);
    let prefix = mark.map_or(names::FIRST_ACCESS.into(), |mark| format!("renewed-{mark}-"));
    match current {
        Some(name) if mark.is_none() || name.starts_with(&prefix) => name.clone(),
        _ => prefix + &cluster.new_id(&format!("access {host}")),
    }
}

/// The sites' numbers in the tunnel. Each keeps the one that it has, unless an earlier site has that too.
fn tunnel_numbers(sites: &[&Arc<ClusterSite>]) -> Vec<u8> {
    let mut taken = BTreeSet::new();
    let kept = sites.iter().map(|site| Some(site.spec.network.tunnel.as_ref()?.number).filter(|it| taken.insert(*it)));
    let kept = Vec::from_iter(kept);
    let mut free = (1..u8::MAX).filter(|number| !taken.contains(number));
    kept.into_iter().map(|number| number.or_else(|| free.next()).unwrap_or_default()).collect()
}

/// A VM that is being deleted is listed behind no peer, so it is cut off even if its host never hears of the deletion.
fn tunnel_of(cluster: &ClusterState, own: &ClusterSite) -> Option<Tunnel> {
    let open = Vec::from_iter(sites::open(cluster.observed));
    let numbered = Vec::from_iter(open.iter().map(|site| &site.spec.host).zip(tunnel_numbers(&open)));
    let peer = |(host, number): &(&HostName, u8)| {
        let pod = sites::gateway_pod(cluster.observed, host)?;
        let address = pod.address.filter(|_| !matches!(pod.state, PodState::Ended(_) | PodState::Deleting))?;
        let behind = cluster.undeleted_nodes().filter(|node| node.vm.spec.host == **host);
        Some(Peer { number: *number, address, slots: behind.map(|node| node.slot).collect() })
    };
    let (_, number) = numbered.iter().find(|(host, _)| **host == own.spec.host).filter(|_| open.len() > 1)?;
    Some(Tunnel {
        id: u32::from_str_radix(&ids::fingerprint(cluster.uid().as_str(), 6), 16).ok()?,
        number: *number,
        peers: numbered.iter().filter(|(_, other)| other != number).filter_map(peer).collect(),
    })
}

/// `name_service` is set only once all gateways forward DNS as `network` says, so that no older result counts.
pub fn dns_settings(cluster: &ClusterState, network: &SiteNetwork) -> dns::Settings {
    let (wanted, reports) = (network.name_service(), sites::gateway_reports(cluster.observed));
    let is_in_force = !reports.is_empty() && reports.iter().all(|it| it.name_service.as_ref() == Some(&wanted));
    dns::Settings {
        ranges: cluster.resolved.ranges,
        domain: cluster.resolved.domain.clone(),
        check_names: cluster.spec.dns.check_names.clone(),
        name_service: is_in_force.then_some(wanted),
        own_cni: cluster.resolved.cni == Cni::None,
        first_proof: cluster.status.first_ready_at.is_none() || cluster.status.has_slept,
    }
}

pub fn upstream_problem(network: &SiteNetwork) -> Option<Problem> {
    let server = network.upstreams.iter().find(|server| !network.may_ask(**server))?;
    let message = format!(
        "dns.upstreams has {server}, which is in the host's own ranges; remove it, or have a quota's allowedEgressCIDRs allow it"
    );
    Some(Problem::stall(Reason::UpstreamForbidden, message))
}
