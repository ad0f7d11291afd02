//! Running `kubeadm init` on the first node, and `kubeadm join` on the others.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Node;

use crate::{
    api::{
        addressing::Slot,
        conditions::Reason,
        node_vm::{TaskKind, TaskTry},
    },
    nested::nodes,
    operator::{
        cluster::{
            plan::{
                Action, PlanBuilder,
                control_plane::ControlPlaneReport,
                infrastructure::InfrastructureReport,
                tasks::{Progress, Work, await_task, ensure_task, progress},
            },
            sources::FRESH_FOR,
            state::{ClusterState, NodePhase, NodeState, Quorum, addons},
        },
        events::Event,
        problem::Problem,
    },
};

pub struct JoinReport {
    pub quorum: Quorum,
    pub starts_a_worker: bool,
    pub problems: Vec<Problem>,
}

pub fn plan(
    cluster: &ClusterState,
    infrastructure: &InfrastructureReport,
    control_plane: &ControlPlaneReport,
    plan: &mut PlanBuilder,
) -> JoinReport {
    let mut report = JoinReport { quorum: control_plane.quorum.clone(), starts_a_worker: false, problems: Vec::new() };
    let mut changes_etcd = control_plane.changes_etcd;
    for node in cluster
        .nodes
        .iter()
        .filter(|node| matches!(node.phase, NodePhase::New | NodePhase::Joining | NodePhase::JoinFailed))
    {
        if node.file_obstacle.is_some() {
            // No watch tells when a missing Secret or ConfigMap is created.
            plan.wake_in(FRESH_FOR);
            continue;
        }
        let Some(work) = join_of(cluster, infrastructure, node) else { continue };
        if progress(cluster, node, &work) != Progress::Due || plan.removes(node) {
            continue;
        }
        if let Some(object) = namesake(node, work.kind()) {
            if nodes::is_ours(object, &cluster.resolved.ranges) {
                plan.add(Action::DeleteNode(object.clone()));
            } else {
                let message =
                    format!("the cluster has a Node {} that nestkube did not make; delete or rename it", node.name);
                report.problems.push(Problem::stall(Reason::NameTaken, message));
            }
            continue;
        }
        if work.kind() == TaskKind::JoinControlPlane {
            // The DaemonSets' pods that it gets must be of the version whose container images it has.
            let versioned = addons::versioned(cluster, &infrastructure.image);
            let has_addons = versioned.iter().all(|addon| addons::is_installed(cluster, addon));
            if !has_addons || changes_etcd || !report.quorum.may_add(node) {
                continue;
            }
            changes_etcd = true;
            if let Err(problem) = enable_leader_election(cluster, &report.quorum, node, plan) {
                report.problems.push(problem);
                continue;
            }
            report.quorum = report.quorum.with(node);
            plan.record(|status| status.etcd_members = report.quorum.records());
        }
        report.starts_a_worker |= work.kind() == TaskKind::Join;
        let failure = work.last_try(node).and_then(TaskTry::failure);
        let event = failure.map(|failure| Event::warning("TaskRetried", format!("{} {failure}", node.name)));
        ensure_task(cluster, node, &work, event, plan);
    }
    report
}

/// The node's init or join, if all that it needs is there.
fn join_of(cluster: &ClusterState, infrastructure: &InfrastructureReport, node: &NodeState) -> Option<Work> {
    let kind = match node.slot {
        Slot::FIRST => TaskKind::Init,
        _ if node.is_control_plane => TaskKind::JoinControlPlane,
        _ => TaskKind::Join,
    };
    // A join token's lifetime starts now, so both sides must be able to use it.
    if kind != TaskKind::Init && !(cluster.api_is_up && node.is_running()) {
        return None;
    }
    let cert_sans = match node.vm.join_try() {
        _ if !node.is_control_plane => Vec::new(),
        // kubeadm keeps the certificate of an earlier try, and fails if that lacks a name.
        Some(earlier) => earlier.task.cert_sans.clone(),
        None => infrastructure.endpoints.cert_sans.clone()?,
    };
    Some(Work::Join { kind, registry_config: infrastructure.registry_config.as_ref()?.digest(), cert_sans })
}

/// A Node object that is in the way of a join. kubeadm will not take the name of a Node that an earlier try, or an
/// earlier VM in this slot, has left. Only a control-plane node's further tries go on with the Node of the first.
fn namesake(node: &NodeState, kind: TaskKind) -> Option<&Arc<Node>> {
    let is_own = kind == TaskKind::Init || kind == TaskKind::JoinControlPlane && node.phase != NodePhase::New;
    node.object.as_ref().filter(|_| !is_own)
}

/// The first release ran an emulated control plane of one node without leader election. The agent's setup turns it on,
/// but misses a node whose init was still running. Two schedulers must never work at once, so a join makes sure.
fn enable_leader_election(
    cluster: &ClusterState,
    quorum: &Quorum,
    joining: &NodeState,
    plan: &mut PlanBuilder,
) -> Result<(), Problem> {
    let mut members = quorum.available_others(joining.slot);
    let first = members.find(|node| node.slot == Slot::FIRST && node.vm.spec.accelerator.tuning().is_slow);
    let Some(first) = first else { return Ok(()) };
    let note = format!("preparing the control plane for control-plane-{}", joining.slot);
    let event = Event::normal("ScalingControlPlane", note);
    await_task(cluster, first, &Work::once(TaskKind::ElectLeaders, ""), Reason::ScalingControlPlane, event, plan)
}
