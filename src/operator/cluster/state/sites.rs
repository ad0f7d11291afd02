//! A cluster's sites, what their gateways report, and the Pods that run gateways and VMs on a host cluster.

use std::sync::Arc;

use super::{ClusterState, NodeState};
use crate::{
    api::{
        addressing::Slot,
        ids::HostName,
        names::ProcessRole,
        site::{ClusterSite, ClusterSiteStatus},
    },
    k8s::ObjectExt,
    operator::{cluster::observe::Observed, hosts::Presence, summaries::PodSummary},
};

/// The sites that are not being deleted.
pub fn open(observed: &Observed) -> impl Iterator<Item = &Arc<ClusterSite>> {
    observed.sites.iter().filter(|site| !site.is_deleting())
}

/// The reports of the gateways that are up and whose agents are heard. If there are none, the home site's last report.
pub fn gateway_reports(observed: &Observed) -> Vec<&ClusterSiteStatus> {
    let heard = open(observed).filter(|site| observed.presence(&site.spec.host) == Presence::Alive);
    let reports = Vec::from_iter(heard.filter_map(|site| site.status.as_ref()).filter(|status| status.ready));
    if reports.is_empty() { observed.home_site().into_iter().flat_map(|site| &site.status).collect() } else { reports }
}

/// One gateway's word is not enough, since a gateway that is cut off finds all API servers failing but its own host's.
pub fn all_report_failing_api_server(observed: &Observed, slot: Slot) -> bool {
    let reports = gateway_reports(observed);
    !reports.is_empty() && reports.iter().all(|report| report.failing_api_servers.contains(&slot))
}

/// The slots of the API servers that the gateways forward to, with the newest version first.
pub fn api_server_slots(cluster: &ClusterState) -> Vec<Slot> {
    let serves = |node: &NodeState| node.vm.is_provisioned() && (cluster.quorum.has(node) || !node.is_leaving());
    let mut servers = Vec::from_iter(cluster.control_plane_nodes().filter(|node| serves(node)));
    if servers.iter().any(|node| !node.is_leaving() && node.is_running() && !node.has_failing_api_server) {
        servers.retain(|node| !node.is_leaving());
    }
    servers.sort_by_key(|node| node.has_old_version);
    if servers.is_empty() { vec![Slot::FIRST] } else { servers.iter().map(|node| node.slot).collect() }
}

pub fn vm_pod(observed: &Observed, slot: Slot) -> Option<&Arc<PodSummary>> {
    observed.pods.iter().find(|pod| pod.role == ProcessRole::Vm(slot))
}

pub fn gateway_pod<'a>(observed: &'a Observed, host: &HostName) -> Option<&'a Arc<PodSummary>> {
    observed.pods.iter().find(|pod| pod.role == ProcessRole::Gateway && pod.host.as_deref() == Some(host))
}
