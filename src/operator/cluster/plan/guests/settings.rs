//! Giving the nodes that have joined a changed registry config: mirrors, logins and the proxy.

use crate::{
    api::{
        conditions::Reason,
        node_vm::{TaskKind, TaskState, TaskTry},
    },
    operator::{
        cluster::{
            plan::{
                PlanBuilder,
                infrastructure::InfrastructureReport,
                tasks::{Work, ensure_task},
            },
            state::{ClusterState, MAX_TRIES, NodeState},
        },
        problem::Problem,
    },
};

pub fn plan(cluster: &ClusterState, infrastructure: &InfrastructureReport, plan: &mut PlanBuilder) {
    if let Some(config) = &infrastructure.registry_config {
        let digest = config.digest();
        for node in cluster.joined_nodes() {
            let work = Work::Configure { registry_config: digest.clone() };
            if last_digest(node) != digest.as_ref() || work.last_try(node).is_some() {
                ensure_task(cluster, node, &work, None, plan);
            }
        }
    }
    // The status names the registry only once every node can pull from it.
    let is_usable = cluster.control_plane_nodes().any(|node| node.vm.is_provisioned())
        && cluster.joined_nodes().all(|node| settings_problem(infrastructure, node).is_none());
    plan.record(|status| status.registry = infrastructure.registry_name.clone().filter(|_| is_usable));
}

fn last_configure(node: &NodeState) -> Option<TaskTry<'_>> {
    node.vm.last_tries().find(|last| last.task.kind == TaskKind::Configure)
}

/// The digest of the config that the node was last asked to take, or else of the one that it joined with.
fn last_digest(node: &NodeState) -> Option<&String> {
    last_configure(node).map_or(node.vm.settings(), |last| last.task.settings.as_ref())
}

/// Why a node that has joined does not have the wanted registry config yet.
pub fn settings_problem(infrastructure: &InfrastructureReport, node: &NodeState) -> Option<Problem> {
    let name = &node.name;
    let updating = Problem::wait(Reason::UpdatingNodes, format!("setting the registries and proxy of {name}"));
    if infrastructure.registry_config.as_ref().is_some_and(|config| last_digest(node) != config.digest().as_ref()) {
        return Some(updating);
    }
    let last = last_configure(node).filter(|last| last.state() != Some(TaskState::Succeeded))?;
    let failure = last.failure().or(last.task.previous_failure.clone());
    Some(match failure.filter(|_| last.task.attempt >= MAX_TRIES) {
        Some(failure) => Problem::stall(Reason::ConfigureFailed, format!("{name} {failure}")),
        None => updating,
    })
}
