//! Taking nodes away. Every action of a plan that drains, gives up or deletes a node is made in this file.
//!
//! **Safety: a disk is destroyed only because a user asked.** A node's disks may hold the only copy of a user's data, and
//! the operator can be wrong about a node that looks dead. The agent destroys a VM's disks when its NodeVM is deleted,
//! unless that has the annotation which [`give_up`] sets. So a node leaves in one of two ways:
//!
//! | The node leaves because | Decided in | Its disks |
//! |---|---|---|
//! | the cluster is deleted, or reaches a `ttl` that its owner knew of | [`tear_down`], [`expire`] | destroyed |
//! | the cluster was deleted after a user removed its finalizer | `operator/leftovers.rs` | destroyed |
//! | a user lowered `replicas`, deleted its pool, changed the machine or the version, or annotated its Node | `workers.rs`, `control_plane/members.rs` | destroyed |
//! | a user set `spec.restore` | `state/rollback.rs`, [`roll_back`] | destroyed |
//! | it stays NotReady, and the user has set `repairAction: Replace` | `repair/unhealthy.rs` | destroyed |
//! | it has never started, and its node image was rebuilt | `nodes/` | none yet |
//! | its host is drained or lost, or no longer matches `placement` | `repair/hosts.rs` | kept |
//! | its disk is lost, or its volumes could not be copied | `repair/unhealthy.rs`, `control_plane/members.rs` | kept |
//!
//! Kept disks stay until the cluster is deleted, or a user names them; see `kept_disks.rs`. A NodeVM that a user deletes
//! by hand loses its disks at once.
//!
//! A node that has begun to join is drained first, and is deleted once [`drain_progress`] says that this is over. A
//! control-plane node also waits until it has left etcd and the volumes have been copied from it.

mod kept_disks;
mod workers;

use super::{Action, PlanBuilder};
use crate::{
    api::{Timestamp, conditions::Reason, names::ProcessRole, node_vm::VmState},
    k8s::ObjectExt,
    operator::{
        cluster::state::{ClusterState, NodePhase, NodeState, draining_since, sites},
        events::Event,
        hosts::Presence,
        problem::Problem,
        summaries::PodState,
    },
};

pub use kept_disks::update_kept_disks;
pub use workers::{remove_surplus_workers, remove_workers_of_deleted_pools};

/// Makes a node leave because a user asked for that. Its disks will be destroyed.
pub fn remove(cluster: &ClusterState, node: &NodeState, plan: &mut PlanBuilder) {
    let name = &node.name;
    let removing = |why: &str| Event::normal("NodeRemoved", format!("removing {name}, which {why}"));
    if !node.vm.has_begun() {
        delete(node, Some(removing("never began to join")), plan);
    } else if node.vm.is_at_rest() && node.has_lost_its_pool() {
        delete(node, Some(removing("does not run, and whose pool is deleted")), plan);
    } else {
        drain(cluster, node, Event::normal("NodeDraining", format!("draining {name}")), plan);
    }
}

/// Begins to drain a node whose disks will be destroyed.
pub fn drain(cluster: &ClusterState, node: &NodeState, event: Event, plan: &mut PlanBuilder) {
    plan.add_with_event(Action::BeginDrain(node.vm.clone(), cluster.now), event);
}

/// Marks a node that no user has asked to remove, so that its disks are kept. With `drain_since`, its drain begins too.
/// Without, it counts as outdated, and is drained once its successor works.
pub fn give_up(
    node: &NodeState,
    cause: &'static str,
    drain_since: Option<Timestamp>,
    event: Option<Event>,
    plan: &mut PlanBuilder,
) {
    plan.add_with_event(Action::GiveUp(node.vm.clone(), cause, drain_since), event);
}

/// Deletes the NodeVM, and with it the disks unless the node was given up.
pub fn delete(node: &NodeState, event: Option<Event>, plan: &mut PlanBuilder) {
    plan.add_with_event(Action::DeleteVm(node.vm.clone()), event);
}

pub enum DrainProgress {
    /// The node may go. The Event says why.
    Over(Event),
    /// Pods are still on the node. There is a deadline only if the user has set `drainTimeout`.
    Waiting { deadline: Option<Timestamp> },
}

/// `None` for a node that is not in the phase `Draining`.
pub fn drain_progress(cluster: &ClusterState, node: &NodeState) -> Option<DrainProgress> {
    let (name, since) = (&node.name, draining_since(&node.vm).filter(|_| node.phase == NodePhase::Draining)?);
    let over = |why: &str| DrainProgress::Over(Event::normal("NodeRemoved", format!("removing {name}, {why}")));
    Some(match (&node.drain_obstacle, node.template.drain_timeout) {
        (None, _) => over("which is drained"),
        _ if node.vm.state() == VmState::Failed => over("whose VM has failed"),
        _ if node.is_host_lost => over("whose host is lost"),
        (Some(obstacle), Some(timeout)) if since + timeout.0 <= cluster.now => {
            let note = format!("removing {name} although it is not drained after {timeout}: {obstacle}");
            DrainProgress::Over(Event::warning("DrainTimedOut", note))
        }
        (Some(_), timeout) => DrainProgress::Waiting { deadline: timeout.map(|timeout| since + timeout.0) },
    })
}

/// Deletes a cluster that has expired. The next plan tears it down.
pub fn expire(plan: &mut PlanBuilder) -> Problem {
    plan.add(Action::Expire);
    Problem::wait(Reason::Deleting, "it has expired")
}

/// Deletes the VMs of a cluster that is being restored, and then their Pods. Nothing is drained, since all of it goes.
pub fn roll_back(cluster: &ClusterState, plan: &mut PlanBuilder) -> Problem {
    for node in cluster.undeleted_nodes() {
        delete(node, None, plan);
    }
    for pod in cluster.observed.pods.iter().filter(|pod| pod.state != PodState::Deleting) {
        if matches!(pod.role, ProcessRole::Vm(slot) if cluster.node_in(slot).is_none()) {
            plan.add(Action::DeleteHostPod(pod.clone()));
        }
    }
    Problem::wait(Reason::RollingBack, "removing the VMs, to restore them from the snapshot")
}

/// Removes all that a deleted cluster has, and returns what it still waits for. It drains nothing, creates nothing, and
/// needs neither a Secret nor the nested API, so that a broken cluster can always be deleted.
pub fn tear_down(cluster: &ClusterState, plan: &mut PlanBuilder) -> Option<Problem> {
    let observed = cluster.observed;
    let own_pools = Vec::from_iter(observed.pools.iter().filter(|pool| pool.is_owned_by(&*observed.cluster)));
    for node in cluster.undeleted_nodes() {
        delete(node, None, plan);
    }
    for pool in own_pools.iter().copied().filter(|pool| !pool.is_deleting()) {
        plan.add(Action::DeletePool(pool.clone()));
    }
    if cluster.nodes.is_empty() {
        for site in sites::open(observed) {
            plan.add(Action::DeleteSite(site.clone()));
        }
    }
    let message = match observed.sites.iter().find(|site| observed.presence(&site.spec.host) == Presence::Silent) {
        Some(site) => format!(
            "waiting for the agent on {}, which is not running, for at most {}",
            site.spec.host, observed.settings.policy.host_lost_after
        ),
        None if !cluster.nodes.is_empty() => "removing the VMs".into(),
        None if !observed.sites.is_empty() => "removing the network".into(),
        None if !own_pools.is_empty() => "removing the NodePools".into(),
        None => {
            plan.add(Action::Release);
            return None;
        }
    };
    Some(Problem::wait(Reason::Deleting, message))
}
