//! The operator's session with the nested API, which watches the cluster, checks its DNS and drains its nodes.

use crate::{
    nested::SessionConfig,
    operator::cluster::{
        plan::{PlanBuilder, WantedSession, control_plane::ControlPlaneReport, infrastructure::InfrastructureReport},
        state::{ClusterState, draining_since},
    },
};

/// Returns whether there is to be a session.
pub fn plan(
    cluster: &ClusterState,
    infrastructure: &InfrastructureReport,
    control_plane: &ControlPlaneReport,
    plan: &mut PlanBuilder,
) -> bool {
    let Some(endpoint) = infrastructure.endpoints.operator_url.clone().filter(|_| may_answer(cluster)) else {
        return false;
    };
    let draining = cluster.nodes.iter().filter(|node| draining_since(&node.vm).is_some());
    let config = SessionConfig {
        dns: infrastructure.dns.clone(),
        draining: draining.map(|node| node.name.clone()).collect(),
        lost_volumes: control_plane.looks_for_lost_volumes,
        // The builder corrects this once it has the conditions.
        changing: true,
    };
    plan.keep_session(WantedSession { endpoint, config });
    true
}

fn may_answer(cluster: &ClusterState) -> bool {
    let Some(node) = cluster.leading_control_plane_node() else { return false };
    if cluster.is_restoring() {
        // Until its clock is set, a restored API server takes the operator's certificate for one of the future.
        cluster.is_awake() && node.is_running()
    } else {
        node.vm.task_status().is_some() || node.vm.is_provisioned()
    }
}
