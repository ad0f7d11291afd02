//! Giving the nodes that have joined a changed registry config: mirrors, logins and the proxy.

use crate::{
    api::{
        conditions::Reason,
        node_vm::{Task, TaskKind, TaskState},
    },
    operator::{
        cluster::{
            plan::{Action, PlanBuilder, infrastructure::InfrastructureReport, tasks::new_task},
            state::{ClusterState, MAX_TRIES, NodeState, task_failure},
        },
        problem::Problem,
    },
};

pub fn plan(cluster: &ClusterState, infrastructure: &InfrastructureReport, plan: &mut PlanBuilder) {
    if let Some(config) = &infrastructure.registry_config {
        let digest = config.digest();
        for node in cluster.joined_nodes() {
            configure(cluster, node, &digest, plan);
        }
    }
    // The status names the registry only once every node can pull from it.
    let is_usable = cluster.control_plane_nodes().any(|node| node.vm.is_provisioned())
        && cluster.joined_nodes().all(|node| settings_problem(infrastructure, node).is_none());
    plan.record(|status| status.registry = infrastructure.registry_name.clone().filter(|_| is_usable));
}

fn configure(cluster: &ClusterState, node: &NodeState, digest: &Option<String>, plan: &mut PlanBuilder) {
    let vm = &node.vm;
    if vm.open_task().is_some() || !node.is_running() || plan.is_busy(node) {
        return;
    }
    let failed = vm.spec.task.as_ref().filter(|task| task.kind == TaskKind::Configure && task_failure(vm).is_some());
    let attempt = match failed {
        _ if vm.settings() != digest.as_ref() => 1,
        Some(task) if vm.task_was_interrupted() => task.attempt,
        Some(task) if task.attempt < MAX_TRIES => task.attempt + 1,
        _ => return,
    };
    let task = Task { attempt, settings: digest.clone(), ..new_task(cluster, node, TaskKind::Configure) };
    plan.add(Action::SetTask(vm.clone(), task));
    plan.mark_busy(node);
}

/// Why a node that has joined does not have the wanted registry config yet.
pub fn settings_problem(infrastructure: &InfrastructureReport, node: &NodeState) -> Option<Problem> {
    let (vm, name) = (&node.vm, &node.name);
    let updating = Problem::wait(Reason::UpdatingNodes, format!("setting the registries and proxy of {name}"));
    if infrastructure.registry_config.as_ref().is_some_and(|config| vm.settings() != config.digest().as_ref()) {
        return Some(updating);
    }
    let task = vm.spec.task.as_ref().filter(|task| task.kind == TaskKind::Configure)?;
    match task_failure(vm) {
        Some(failure) if task.attempt >= MAX_TRIES => {
            Some(Problem::stall(Reason::ConfigureFailed, format!("{name} {failure}")))
        }
        _ => (vm.task_state() != Some(TaskState::Succeeded)).then_some(updating),
    }
}
