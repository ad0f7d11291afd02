//! Why one node is not ready, or not up to date. The first cause wins: its VM, then kubeadm, then its health checks, and
//! last its Node object.

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;

use super::{Context, health};
use crate::{
    api::{
        addressing::Slot,
        cluster::Cni,
        conditions::{Reason, Verdict},
        machine::Machine,
        node_vm::{NodeVM, TaskTry, VmState},
    },
    nested::nodes,
    operator::{
        cluster::{
            plan::guests::settings_problem,
            state::{ClusterState, MAX_TRIES, NodePhase, NodeState, sites},
        },
        node_statuses::NodeStatus,
        problem::Problem,
    },
};

pub(super) fn status(context: &Context, node: &NodeState) -> NodeStatus {
    let (cluster, name) = (context.cluster, &node.name);
    let not_ready = vm_problem(context, node)
        .or_else(|| kubeadm_problem(node))
        .or_else(|| health_problem(cluster, node))
        .or_else(|| object_problem(cluster, node))
        .map(|problem| with_repair(context, node, problem));
    let wanted_machine = match node.pool {
        Some(_) => Machine::resolve(&node.template.machine),
        None => node.vm.spec.machine.clone(),
    };
    let outdated = node.outdated(&wanted_machine).map(|why| {
        let reason = if node.has_old_version { Reason::Upgrading } else { Reason::RollingOut };
        Problem::wait(reason, format!("{name} is to be replaced, since {why}"))
    });
    let is_patched = |object: &Node| nodes::patch(object, &cluster.wanted_node_object(node)).is_none();
    let up_to_date = outdated.is_none() && cluster.api_is_up && node.object.as_deref().is_some_and(is_patched);
    let patching = || Problem::wait(Reason::UpdatingNodes, format!("setting the labels and taints of {name}"));
    let problem = match (node.phase, &node.drain_obstacle) {
        (NodePhase::Draining, Some(obstacle)) => {
            Some(Problem::wait(Reason::Draining, format!("{name} is leaving: {obstacle}")))
        }
        (NodePhase::Draining | NodePhase::Deleting, _) => {
            Some(Problem::wait(Reason::Draining, format!("{name} is leaving")))
        }
        _ => (not_ready.clone())
            .or_else(|| settings_problem(&context.reports.infrastructure, node))
            .or(outdated)
            .or_else(|| (!up_to_date).then(patching)),
    };
    NodeStatus { ready: not_ready.is_none(), up_to_date, problem, ..unobserved(node) }
}

/// The status of a node that the operator cannot look at.
pub(super) fn unobserved(node: &NodeState) -> NodeStatus {
    NodeStatus {
        name: node.name.clone(),
        pool: node.vm.spec.pool.clone(),
        leaving: node.is_leaving(),
        ready: false,
        up_to_date: false,
        problem: None,
    }
}

/// Why a node's VM is not running. While it waits for its Pod, the scheduler and the host's kubelet know best.
pub(super) fn vm_problem(context: &Context, node: &NodeState) -> Option<Problem> {
    let of_pod = context.platform.pod_problem(sites::vm_pod(context.cluster.observed, node.slot), &node.name);
    of_pod.filter(|_| node.vm.state() == VmState::Pending).or_else(|| agent_problem(&node.vm))
}

/// Why a VM is not running, by its agent's report.
pub(super) fn agent_problem(vm: &NodeVM) -> Option<Problem> {
    let name = &vm.spec.node_name;
    let booting = || Problem::wait(Reason::Booting, format!("{name} is booting"));
    let restoring = || Problem::wait(Reason::Restoring, format!("{name} is being restored"));
    let message = vm.status.as_ref().and_then(|status| status.message.as_ref());
    Some(match (vm.state(), vm.reason().zip(message)) {
        _ if vm.spec.hibernated => restoring(),
        _ if vm.is_to_rest() => booting(),
        (VmState::Running, _) => return None,
        (state, Some((reason, message))) => {
            Problem { verdict: Verdict::no(reason, format!("{name}: {message}")), stalled: state == VmState::Failed }
        }
        (VmState::Booting | VmState::Stopped, None) => booting(),
        (VmState::Hibernated, None) => restoring(),
        _ => Problem::wait(Reason::WaitingForInfrastructure, format!("{name} is waiting for its disk")),
    })
}

fn waiting_for_control_plane(node: &NodeState) -> Problem {
    Problem::wait(Reason::WaitingForControlPlane, format!("{} is waiting for the control plane", node.name))
}

/// Why kubeadm has not finished on a node.
pub(super) fn kubeadm_problem(node: &NodeState) -> Option<Problem> {
    if let Some(obstacle) = &node.file_obstacle {
        return Some(Problem::wait(Reason::SourceUnusable, format!("{} cannot join: {obstacle}", node.name)));
    }
    let (vm, name) = (&node.vm, &node.name);
    if vm.is_provisioned() {
        return None;
    }
    let Some(join @ TaskTry { task, status }) = vm.join_try() else { return Some(waiting_for_control_plane(node)) };
    let (working, failed) = match node.slot {
        Slot::FIRST => (Reason::Initializing, Reason::InitFailed),
        _ => (Reason::Joining, Reason::JoinFailed),
    };
    let tries = format!("try {} of {MAX_TRIES}", task.attempt);
    if let Some(failure) = join.failure() {
        let verdict = Verdict::no(failed, format!("{name}, in {tries}, {failure}"));
        return Some(Problem { verdict, stalled: task.attempt >= MAX_TRIES && !join.was_interrupted() });
    }
    let step = status.map_or("starting", |status| &status.step);
    let retry = task.previous_failure.as_ref().map(|failure| format!(" ({tries}). The last try {failure}"));
    Some(Problem::wait(working, format!("{name}: {step}{}", retry.unwrap_or_default())))
}

/// What is wrong with a node long before its Node object says so.
fn health_problem(cluster: &ClusterState, node: &NodeState) -> Option<Problem> {
    let name = &node.name;
    if let Some(fault) = &node.disabling_fault {
        return Some(Problem::wait(Reason::Faulted, format!("{name} has the NodeFault {}", fault.name_any())));
    }
    let failing = || Problem::wait(Reason::NodeNotReady, format!("the API server on {name} is not ready"));
    health::node_fault(cluster, node).map(Problem::passing).or_else(|| node.has_failing_api_server.then(failing))
}

/// Why the nested API does not have the node as Ready.
fn object_problem(cluster: &ClusterState, node: &NodeState) -> Option<Problem> {
    let name = &node.name;
    if !cluster.api_is_up {
        if cluster.is_restoring() || cluster.leading_control_plane_node().is_some_and(|leader| leader.is_frozen()) {
            return Some(waiting_for_control_plane(node));
        }
        return Some(Problem::passing(Verdict::unknown(Reason::APIUnreachable, "the cluster's API does not answer")));
    }
    let Some(object) = &node.object else {
        let message = format!("{name} has run kubeadm, but the cluster's API has no such Node");
        return Some(Problem::wait(Reason::NodeMissing, message));
    };
    let cause = nodes::readiness(object).err()?;
    Some(if cluster.resolved.cni == Cni::None && nodes::lacks_cni(object) {
        let advice = match cluster.spec.workloads.manifests.is_empty() {
            true => "; network.cni is None, so apply one, or name it in manifests",
            false => "",
        };
        Problem::wait(Reason::WaitingForCNI, format!("{name} is waiting for a CNI config in /etc/cni/net.d{advice}"))
    } else if nodes::has_just_joined(object, cluster.now) {
        Problem::wait(Reason::Joining, format!("{name} has joined, and is not Ready yet"))
    } else {
        Problem::wait(Reason::NodeNotReady, format!("{name} is not Ready: {cause}"))
    })
}

/// Amends a node's problem: one that is about to be repaired stalls nothing, and one whose repair is withheld says why.
pub(super) fn with_repair(context: &Context, node: &NodeState, problem: Problem) -> Problem {
    let (repair, plan) = (&context.reports.repair, context.plan);
    let Some((_, why)) = repair.withheld.iter().find(|(slot, _)| *slot == node.slot) else {
        let is_being_repaired = plan.removes(node) || plan.resets(node) || repair.pending.contains(&node.slot);
        return Problem { stalled: problem.stalled && !is_being_repaired, ..problem };
    };
    let message = format!("{}. It is not repaired: {why}", problem.verdict.message);
    match problem.stalled {
        true => Problem::stall(problem.verdict.reason, message),
        false => Problem::wait(Reason::RepairHalted, message),
    }
}
