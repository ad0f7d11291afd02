//! The disks of the nodes that were given up. They are destroyed only with their cluster, or when a user names them in
//! the cluster's annotation for that.

use crate::{
    api::{names::DISCARD_DISKS, upkeep::KeptDisk},
    k8s::ObjectExt,
    operator::{
        cluster::{
            plan::{Action, PlanBuilder},
            state::ClusterState,
        },
        events::Event,
    },
};

/// Lists the disks of the nodes that have been given up, and destroys those that the user names.
pub fn update_kept_disks(cluster: &ClusterState, plan: &mut PlanBuilder) {
    let mut kept = cluster.status.kept_disks.clone();
    for node in &cluster.nodes {
        if let Some(cause) = node.vm.given_up().filter(|_| kept.iter().all(|disk| disk.uid != node.uid())) {
            let (node_name, host, size) = (node.name.clone(), node.vm.spec.host.clone(), node.vm.spec.machine.disks());
            kept.push(KeptDisk { uid: node.uid(), node_name, host, size, cause: cause.into() });
        }
    }
    let named = cluster.observed.cluster.annotation(DISCARD_DISKS).unwrap_or_default();
    let is_discarded = |disk: &&KeptDisk| {
        named.split(',').any(|uid| uid.trim() == disk.uid) && cluster.nodes.iter().all(|node| node.uid() != disk.uid)
    };
    // The action takes the disk off the list, once its host has been told. Before that, a crash would leak the disk.
    for disk in kept.iter().filter(is_discarded) {
        let event = Event::normal("DiskDiscarded", format!("destroying the kept disk of {}", disk.node_name));
        plan.add_with_event(Action::DiscardDisk(disk.clone()), event);
    }
    plan.record(|status| status.kept_disks = kept);
}
