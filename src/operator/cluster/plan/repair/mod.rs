//! Deciding that a node needs a reboot or a successor: because it is unhealthy, because its host is drained or lost, or
//! because a user has annotated its Node. A VM whose QEMU ends is not repaired here; its agent restarts it.

mod hosts;
mod unhealthy;

use super::{Action, PlanBuilder, infrastructure::InfrastructureReport};
use crate::{
    api::addressing::Slot,
    nested::nodes,
    operator::{cluster::state::ClusterState, platform::Platform, problem::Problem},
};

#[derive(Default)]
pub struct RepairReport {
    /// One for each node that is about to leave its host.
    pub problems: Vec<Problem>,
    /// The nodes whose repair is due and is not made, each with the cause.
    pub withheld: Vec<(Slot, String)>,
    /// The nodes whose time until a repair is running.
    pub pending: Vec<Slot>,
    /// Whether a control-plane node is repaired or given up. No member may join etcd in the same plan.
    pub disturbs_etcd: bool,
}

pub fn plan(
    cluster: &ClusterState,
    platform: &dyn Platform,
    infrastructure: &InfrastructureReport,
    plan: &mut PlanBuilder,
) -> RepairReport {
    if !cluster.is_awake() {
        return RepairReport::default();
    }
    mark_requested_replacements(cluster, plan);
    let problems = hosts::move_displaced_nodes(cluster, platform, plan);
    let lost = hosts::replace_lost_nodes(cluster, platform, infrastructure, plan);
    let unhealthy = unhealthy::repair(cluster, plan);
    RepairReport {
        problems,
        withheld: [lost.withheld, unhealthy.withheld].concat(),
        pending: unhealthy.pending,
        disturbs_etcd: lost.disturbs_etcd || unhealthy.disturbs_etcd,
    }
}

/// Copies the annotation from the Node to the NodeVM, so that the request holds while the cluster's API is away.
fn mark_requested_replacements(cluster: &ClusterState, plan: &mut PlanBuilder) {
    for node in cluster.joined_nodes().filter(|node| !node.is_marked_for_replacement()) {
        if node.object.as_deref().is_some_and(nodes::asks_for_replacement) {
            plan.add(Action::MarkForReplacement(node.vm.clone()));
        }
    }
}
