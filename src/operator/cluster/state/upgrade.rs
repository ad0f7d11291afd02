//! Following the spec's version, placement and count of control-plane nodes. Once `status.resolved` has them, the
//! steps replace nodes to match.

use std::rc::Rc;

use super::{ClusterState, NodeState, images, pools, sites, slots};
use crate::{
    api::{
        cluster::{LocalClusterSpec, LocalClusterStatus, Resolved},
        conditions::Reason,
        version::KubernetesVersion,
    },
    operator::problem::Problem,
};

/// Takes over the count of control-plane nodes and the placement, which need no check.
pub fn follow_spec(spec: &LocalClusterSpec, status: &mut LocalClusterStatus) {
    let resolved = status.resolved.get_or_insert_with(|| spec.resolve());
    let default = if spec.from.is_some() { resolved.control_plane_replicas } else { 1 };
    resolved.control_plane_replicas = spec.control_plane.replicas.unwrap_or(default);
    resolved.placement = pools::cluster_placement(spec, resolved);
}

/// The settings with the spec's version, if that is another one and the cluster may go to it now.
pub fn begin(cluster: &ClusterState) -> Result<Option<Resolved>, Problem> {
    // Until the cluster has begun, a mistyped version can also be corrected by leaving it out.
    let has_begun = cluster.status.ca_hash.is_some() || cluster.spec.from.is_some() || !cluster.nodes.is_empty();
    let default = (!has_begun).then(KubernetesVersion::default);
    let wanted = cluster.spec.wanted_version().or(default);
    let Some(wanted) = wanted.filter(|wanted| *wanted != cluster.resolved.kubernetes_version) else { return Ok(None) };
    if !cluster.nodes.is_empty() {
        check(cluster, &wanted)?;
    }
    Ok(Some(Resolved { kubernetes_version: wanted, ..cluster.resolved.clone() }))
}

/// An upgrade cannot be taken back, so it begins only in a healthy cluster that has all it needs to finish.
fn check(cluster: &ClusterState, wanted: &KubernetesVersion) -> Result<(), Problem> {
    let (observed, current) = (cluster.observed, &cluster.resolved.kubernetes_version);
    if !current.can_upgrade_to(wanted) {
        let message = format!("kubernetesVersion can go from {current} only up, and by one minor version at most");
        return Err(Problem::stall(Reason::UpgradeRefused, message));
    }
    for host in sites::open(observed).filter_map(|site| observed.host(&site.spec.host)) {
        for group in cluster.groups.iter().filter(|group| group.replicas > 0) {
            let image = images::newest(host, wanted, &group.machine)?;
            let mut members = cluster.control_plane_nodes().filter(|_| group.is_control_plane());
            if let Some(obstacle) = members.find_map(|node| node.image.as_ref()?.etcd_obstacle(image)) {
                return Err(Problem::stall(Reason::UpgradeRefused, obstacle));
            }
        }
    }
    let is_settled = |node: &Rc<NodeState>| node.is_available && !node.is_leaving() && node.image.is_some();
    if cluster.is_upgrading() || !cluster.nodes.iter().all(is_settled) {
        let message = format!("the upgrade to {wanted} begins once every node is Ready on {current}");
        return Err(Problem::wait(Reason::Upgrading, message));
    }
    slots::free(cluster).next().map(drop).ok_or_else(|| slots::none_free(cluster))
}
