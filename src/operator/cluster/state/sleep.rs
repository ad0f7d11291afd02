//! When a cluster with `sleepAfter` falls asleep, and when it wakes. Its gateways say whether it is idle.

use kube::ResourceExt;

use super::{ClusterState, sites};
use crate::{
    api::{
        SignedDuration,
        cluster::{LocalClusterStatus, Phase, PowerState},
        conditions::{self, READY, RECONCILING},
        node_vm::VmState,
        site::Sleep,
    },
    k8s::ObjectExt,
    operator::cluster::observe::Observed,
};

const TIME_TO_RESUME: SignedDuration = SignedDuration::from_mins(15);

/// Whether the cluster is to be asleep from now on. Any change of its spec wakes it.
pub fn is_due(observed: &Observed, status: &LocalClusterStatus) -> bool {
    let cluster = &*observed.cluster;
    let Some(after) = cluster.spec.sleep_after.filter(|_| cluster.spec.power_state == PowerState::Running) else {
        return false;
    };
    if status.observed_generation != cluster.generation() {
        return false;
    }
    let reports = || sites::open(observed).map(|site| site.status.clone().unwrap_or_default());
    if status.asleep {
        // A gateway that is being restarted has no report, which must not wake the cluster.
        return !reports().any(|report| report.ready && !report.idle);
    }
    // The time counts only from when the cluster could first be used. A pool decides on its own unclaimed clusters.
    let is_unclaimed = cluster.owner_references().iter().any(|owner| owner.kind == "LocalClusterPool");
    let settled_at = conditions::find(&status.conditions, READY).map(|ready| &ready.last_transition_time);
    let has_settled = settled_at.into_iter().chain(&status.claimed_at).all(|time| time.0 + after.0 <= observed.now);
    // A cluster that wakes with a fault stays Resuming. It has been so since it began to reconcile again.
    let woke_at = conditions::find(&status.conditions, RECONCILING).map(|it| it.last_transition_time.0);
    let has_failed_to_resume = status.phase == Phase::Resuming
        && woke_at.is_some_and(|time| time + after.0.max(TIME_TO_RESUME) <= observed.now);
    ([Phase::Ready, Phase::Degraded].contains(&status.phase) || has_failed_to_resume)
        && has_settled
        && !is_unclaimed
        && reports().next().is_some()
        && reports().all(|report| report.idle)
}

/// What the gateways need to know. They hold connections from the decision to sleep until every node runs again.
pub fn for_gateways(cluster: &ClusterState) -> Option<Sleep> {
    let is_waking = cluster.spec.power_state == PowerState::Running
        && !cluster.has_expired()
        && cluster.status.has_slept
        && cluster.undeleted_nodes().any(|node| {
            let is_on_its_way = [VmState::Hibernated, VmState::Pending, VmState::Restoring].contains(&node.vm.state());
            node.vm.is_provisioned() && (node.vm.spec.hibernated || is_on_its_way || !node.vm.is_current())
        });
    Some(Sleep { after: cluster.spec.sleep_after?, holds: cluster.status.asleep || is_waking })
}
