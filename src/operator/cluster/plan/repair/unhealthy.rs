//! Resetting a node that hangs, and rebooting or replacing one that stays NotReady.

use super::RepairReport;
use crate::{
    api::{
        SignedDuration,
        cluster::Cni,
        conditions::{Reason, api_time},
        health::{Finding, Part, Symptom},
        node_vm::{CLEAN_REBOOT, VmState},
        upkeep::{NotReadyNode, Repairs},
    },
    nested::nodes,
    operator::{
        cluster::{
            plan::{Action, PlanBuilder, removal},
            state::{ClusterState, NodePhase, NodeState},
        },
        events::Event,
        hosts::Presence,
    },
};

const MAX_REPAIRS: u32 = 5;
/// The pause between two repairs. It doubles with each repair in a row.
const FIRST_PAUSE: SignedDuration = SignedDuration::from_secs(30);
/// How long after the last repair the count starts anew: if all nodes are available, and otherwise.
const FORGOTTEN_IF_HEALTHY: SignedDuration = SignedDuration::from_hours(1);
const FORGOTTEN: SignedDuration = SignedDuration::from_hours(24);

#[derive(Clone, Copy, PartialEq)]
enum Remedy {
    /// For a guest that cannot shut down.
    Reset,
    Reboot,
    /// Destroys the node's disks, so it is chosen only under `repairAction: Replace`.
    Replace,
    /// Replaces a node whose disk is lost, and keeps whatever is left of that.
    GiveUp,
}

/// A node's time until a repair runs only while the operator can see it failing. Anything else starts that time anew.
pub fn repair(cluster: &ClusterState, plan: &mut PlanBuilder) -> RepairReport {
    let (now, mut report) = (cluster.now, RepairReport::default());
    let heard = || cluster.nodes.iter().filter(|node| node.host_presence == Presence::Alive);
    if heard().next().is_none() || heard().any(|node| node.is_frozen() && node.vm.spec.halt.is_none()) {
        return report;
    }
    let memory = if cluster.nodes.iter().all(|node| node.is_available) { FORGOTTEN_IF_HEALTHY } else { FORGOTTEN };
    let mut repairs = cluster.status.repairs.clone().filter(|repairs| now.duration_since(repairs.last.0) < memory);
    for node in heard().filter(|node| node.phase != NodePhase::Deleting && node.template.repair.auto_repair) {
        let Some(remedy) = remedy(cluster, node) else { continue };
        let earlier = cluster.status.not_ready_nodes.iter().find(|it| it.uid == node.uid());
        let since = earlier.map_or(api_time(now), |it| it.since.clone());
        let due = since.0 + node.template.repair.repair_after.0;
        let count = repairs.as_ref().map_or(0, |repairs| repairs.count);
        let pause_ends = repairs.as_ref().map_or(now, |it| it.last.0 + FIRST_PAUSE * (1 << count.min(MAX_REPAIRS)));
        if now < due {
            plan.wake_at(due);
        } else if let Some(why) = objection(cluster, node, remedy, count) {
            report.withheld.push((node.slot, why));
        } else if now < pause_ends {
            plan.wake_at(pause_ends);
        } else {
            begin(cluster, node, remedy, plan);
            repairs = Some(Repairs { count: count + 1, last: api_time(now) });
            report.disturbs_etcd |= node.is_control_plane;
            continue;
        }
        report.pending.push(node.slot);
        plan.record(|status| status.not_ready_nodes.push(NotReadyNode { uid: node.uid(), since }));
    }
    plan.record(|status| status.repairs = repairs);
    report
}

/// What would help a node whose trouble is its own. Nothing helps one that waits for its host or for the control plane.
fn remedy(cluster: &ClusterState, node: &NodeState) -> Option<Remedy> {
    let vm = &node.vm;
    if node.is_named_by_fault || vm.spec.halt.is_some() || !vm.is_current() {
        return None;
    }
    let awaits_cni = cluster.resolved.cni == Cni::None && node.object.as_deref().is_some_and(nodes::lacks_cni);
    let works = cluster.api_is_up && (node.is_ready || awaits_cni) && !node.has_failing_api_server;
    // A node that must not be replaced is repaired as by default.
    let may_replace = node.template.repair.may_replace() && objection_to_replacing(cluster, node).is_none();
    let is_member = cluster.quorum.has(node);
    let is_part_of_cluster = vm.is_provisioned() || is_member;
    match (vm.state(), node.phase) {
        (VmState::Unresponsive, _) if !works && (cluster.api_is_up || node.is_control_plane) => Some(Remedy::Reset),
        (VmState::Failed, _) if vm.reason() == Some(Reason::BootFailed) && !may_replace => {
            // The volumes' server must run once more even if it is leaving, for the volumes to be copied.
            let is_needed = !node.is_leaving() || node.is_control_plane && node.slot == cluster.storage_server().slot;
            (is_needed && is_part_of_cluster).then_some(Remedy::Reset)
        }
        (VmState::Running, NodePhase::Joined) if !cluster.api_is_up && keeps_api_down(node) => Some(Remedy::Reboot),
        _ if !cluster.api_is_up => None,
        // A disruption budget may keep a worker's pods from being evicted for as long as they are not ready.
        (VmState::Running, NodePhase::Draining) if !node.is_control_plane && vm.is_provisioned() => {
            (!works && node.drain_obstacle.is_some()).then_some(Remedy::Reboot)
        }
        (_, NodePhase::Draining | NodePhase::Deleting) => None,
        (VmState::Failed, _) if matches!(vm.reason(), Some(Reason::BootFailed | Reason::DiskLost)) => {
            is_part_of_cluster.then_some(if may_replace { Remedy::Replace } else { Remedy::GiveUp })
        }
        (VmState::Running, NodePhase::Joined) if !works => {
            Some(if may_replace { Remedy::Replace } else { Remedy::Reboot })
        }
        (VmState::Running, NodePhase::JoinFailed) if may_replace && is_member => Some(Remedy::Replace),
        _ => None,
    }
}

/// Whether a control-plane node has a fault that stops its API server, and that a reboot mends. A component that only
/// keeps crashing does not count, since that is also what a lost quorum or a full disk looks like.
fn keeps_api_down(node: &NodeState) -> bool {
    let is_cause = |finding: &Finding| match finding.part {
        Part::RootDisk => finding.symptom == Symptom::ReadOnly,
        Part::Containerd | Part::Kubelet => true,
        Part::Etcd | Part::APIServer => finding.symptom == Symptom::Frozen,
        _ => false,
    };
    node.is_control_plane && node.vm.status.iter().flat_map(|status| &status.findings).any(is_cause)
}

/// Why a repair that is due is not made. `count` is the number of repairs in a row so far.
fn objection(cluster: &ClusterState, node: &NodeState, remedy: Remedy, count: u32) -> Option<String> {
    if count >= MAX_REPAIRS {
        Some(format!("{MAX_REPAIRS} repairs in a row have not helped, so the next is a day after the last"))
    } else if matches!(remedy, Remedy::Reset | Remedy::Reboot) {
        None
    } else {
        objection_to_replacing(cluster, node)
    }
}

fn objection_to_replacing(cluster: &ClusterState, node: &NodeState) -> Option<String> {
    if !node.is_control_plane {
        let workers = || cluster.joined_nodes().filter(|node| !node.is_control_plane && !node.is_named_by_fault);
        let (down, all) = (workers().filter(|node| !node.is_available).count(), workers().count());
        (down > 1 && down * 2 >= all)
            .then(|| format!("{down} of {all} workers are down at once, which new ones would hardly mend"))
    } else if cluster.quorum.has_one_member() {
        Some("it is the only control-plane node, and its disk is the cluster".into())
    } else {
        (!cluster.quorum.survives_without(node.slot)).then(|| "etcd has no quorum without it".into())
    }
}

fn begin(cluster: &ClusterState, node: &NodeState, remedy: Remedy, plan: &mut PlanBuilder) {
    let event = |doing: &str, trouble: &str| {
        let note = format!("{doing} {}, which {trouble} for {}", node.name, node.template.repair.repair_after);
        Event::warning("Repairing", note)
    };
    let reset = |prefix: &str| Action::Reset(node.vm.clone(), format!("{prefix}{}", cluster.new_id("reset")));
    match remedy {
        Remedy::Reset => plan.add_with_event(reset(""), event("resetting", "has not answered")),
        Remedy::Reboot => plan.add_with_event(reset(CLEAN_REBOOT), event("rebooting", "has not been Ready")),
        Remedy::Replace => removal::drain(cluster, node, event("replacing", "has not been Ready"), plan),
        Remedy::GiveUp => {
            let event = event("replacing", "has had no disk");
            removal::give_up(node, "its disk is lost", Some(cluster.now), Some(event), plan);
        }
    }
}
