//! Removing the workers that no pool wants, because of a scale-down, a rollout or a deleted pool.

use std::rc::Rc;

use super::{DrainProgress, delete, drain_progress, remove};
use crate::{
    api::{addressing::Slot, cluster::PowerState, names::ProcessRole},
    operator::{
        cluster::{
            plan::{Action, PlanBuilder},
            state::{ClusterState, Group, NodeState, slots},
        },
        summaries::PodState,
    },
};

pub fn remove_surplus_workers(cluster: &ClusterState, plan: &mut PlanBuilder) {
    if cluster.fork.is_none() {
        remove_workers(cluster, |_| true, plan);
    }
}

/// For a cluster at rest, which cannot drain. Its other pools shrink once it runs again.
pub fn remove_workers_of_deleted_pools(cluster: &ClusterState, plan: &mut PlanBuilder) {
    remove_workers(cluster, NodeState::has_lost_its_pool, plan);
}

fn remove_workers(cluster: &ClusterState, may_remove: impl Fn(&NodeState) -> bool, plan: &mut PlanBuilder) {
    let pools = cluster.groups.iter().filter(|group| !group.is_control_plane());
    let surplus = Vec::from_iter(pools.flat_map(|group| surplus_of(cluster, group)));
    for node in cluster.undeleted_nodes().filter(|node| !node.is_control_plane && may_remove(node)) {
        match drain_progress(cluster, node) {
            Some(DrainProgress::Over(event)) => delete(node, Some(event), plan),
            Some(DrainProgress::Waiting { deadline: Some(deadline) }) => plan.wake_at(deadline),
            Some(DrainProgress::Waiting { deadline: None }) => {}
            None if node.pool.is_none() || surplus.contains(&node.slot) => remove(cluster, node, plan),
            None => {}
        }
    }
    remove_unused_pods(cluster, plan);
}

/// The workers beyond a pool's `replicas`, and as many outdated ones as `maxUnavailable` allows to go now.
fn surplus_of(cluster: &ClusterState, group: &Group) -> Vec<Slot> {
    let (kept, extra) = group.current.split_at(group.replicas.min(group.current.len()));
    let mut surplus = Vec::from_iter(extra.iter().map(|node| node.slot));
    if group.replicas == 0 {
        surplus.extend(group.outdated.iter().map(|node| node.slot));
    } else if cluster.api_is_up && !cluster.is_upgrading_control_plane() {
        let available = |nodes: &[Rc<NodeState>]| nodes.iter().filter(|node| node.is_available).count();
        let least_available = group.replicas.saturating_sub(group.rollout.max_unavailable as usize);
        // An outdated worker that is down may come back, so it too goes only in exchange for a new one that works.
        let may_go = (group.outdated.len() + available(kept)).saturating_sub(least_available);
        let mut spare = (available(&group.outdated) + available(kept)).saturating_sub(least_available);
        let candidates = group.outdated.iter().rev().filter(|node| !node.is_named_by_fault);
        let affordable = candidates.filter(|node| {
            let can_go = !node.is_available || spare > 0;
            spare = spare.saturating_sub(node.is_available.into());
            can_go
        });
        surplus.extend(affordable.take(may_go).map(|node| node.slot));
    }
    surplus
}

/// A Pod is deleted only after its VM or site, since the agent stops the process through the Pod.
fn remove_unused_pods(cluster: &ClusterState, plan: &mut PlanBuilder) {
    let observed = cluster.observed;
    let may_grow = cluster.spec.power_state != PowerState::Stopped && !cluster.is_to_sleep() && !cluster.has_expired();
    let growing = cluster.groups.iter().filter(|_| may_grow);
    let mut awaited = Vec::from_iter(growing.flat_map(|group| slots::of_pending_pods(cluster, group)));
    awaited.extend((!cluster.is_initialized()).then_some(Slot::FIRST));
    for pod in observed.pods.iter().filter(|pod| pod.state != PodState::Deleting) {
        let is_unused = match pod.role {
            ProcessRole::Vm(slot) => !awaited.contains(&slot) && cluster.node_in(slot).is_none(),
            ProcessRole::Gateway => observed.sites.iter().all(|site| pod.host.as_ref() != Some(&site.spec.host)),
        };
        if is_unused {
            plan.add(Action::DeleteHostPod(pod.clone()));
        }
    }
}
