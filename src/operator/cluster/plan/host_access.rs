//! What a cluster's spec opens of its host. On a host cluster it opens nothing, since the host is not the tenant's.

use std::collections::BTreeSet;

use crate::{
    api::{
        addressing::HOST_NAME,
        cluster::Egress,
        conditions::Reason,
        site::{ClusterSite, NamedServer},
    },
    k8s::cache,
    operator::{cluster::observe::Observed, problem::Problem},
};

/// The cluster's mirrors and proxies, sorted.
pub(super) fn named_servers(observed: &Observed) -> Vec<NamedServer> {
    if observed.settings.pods.is_some() {
        return Vec::new();
    }
    let workloads = &observed.cluster.spec.workloads;
    let mirrors = workloads.registries.iter().flat_map(|it| &it.mirrors).flat_map(|mirror| &mirror.endpoints);
    let proxies = workloads.proxy.iter().flat_map(|proxy| proxy.http_proxy.iter().chain(&proxy.https_proxy));
    BTreeSet::from_iter(mirrors.chain(proxies).filter_map(|url| NamedServer::of(url))).into_iter().collect()
}

/// The ports of `network.hostServices`, and those of the mirrors and proxies that are named by the host's alias. Sorted.
pub(super) fn loopback_ports(observed: &Observed) -> Vec<u16> {
    if observed.settings.pods.is_some() {
        return Vec::new();
    }
    let network = &observed.cluster.spec.network;
    let named =
        named_servers(observed).into_iter().filter(|it| it.host == HOST_NAME && network.egress == Egress::Allow);
    let ports = network.host_services.iter().map(|service| service.port).chain(named.map(|server| server.port));
    BTreeSet::from_iter(ports).into_iter().collect()
}

/// Why the host's loopback is not open as the spec asks.
pub(super) fn problem(observed: &Observed, site: &ClusterSite) -> Option<Problem> {
    if observed.settings.pods.is_some() && !observed.cluster.spec.network.host_services.is_empty() {
        let message = "network.hostServices is for bare metal only; on a host cluster, remove it, and have a quota's \
                       allowedEgressCIDRs open the server's address";
        return Some(Problem::stall(Reason::HostServicesUnavailable, message));
    }
    let wanted = loopback_ports(observed);
    let status = site.status.as_ref().filter(|status| status.ready && status.host_services != wanted)?;
    if site.spec.network.host_services == wanted && status.observed_generation == cache::generation(site) {
        let message = "network.hostServices needs a newer gateway. The old one is replaced once every VM can move without \
                       a reboot, or when the cluster is stopped and started";
        return Some(Problem::wait(Reason::GatewayOutdated, message));
    }
    Some(Problem::wait(Reason::WaitingForNetwork, "applying network.hostServices"))
}
