//! Which slots a new node may take. A slot fixes a node's name, MAC, address and pod subnet.
//!
//! **Safety: a slot has one holder.** Two VMs in one slot would share an address, and a new node in an etcd member's
//! slot would be taken for that member. So a slot stays taken while anything remembers its last holder: a NodeVM, etcd's
//! member list, the volumes' server, or the tombstone of a VM that may still run on a lost host.

use super::{ClusterState, Group, sites};
use crate::{
    api::{
        addressing::Slot,
        conditions::Reason,
        names::{self, ProcessRole},
    },
    nested::nodes,
    operator::{hosts::Presence, problem::Problem, summaries::PodState},
};

/// The first slot is never given out again, because its address is also that of the volumes' server.
pub fn is_vacant(cluster: &ClusterState, slot: Slot) -> bool {
    let observed = cluster.observed;
    let hosts = observed.hosts.iter().filter(|host| host.presence != Presence::Removed);
    let mut namesakes = observed.nested.nodes.iter().filter(|(name, _)| names::slot_of(name) == Some(slot));
    slot != Slot::FIRST
        && namesakes.all(|(_, object)| nodes::is_ours(object, &cluster.resolved.ranges))
        && cluster.node_in(slot).is_none()
        && cluster.quorum.members().all(|(member, _)| member.slot != slot)
        && cluster.storage_server().slot != slot
        && hosts.flat_map(|host| &host.tombstones).all(|tombstone| tombstone.slot != Some(slot))
}

/// The vacant slots that no Pod has been created for.
pub fn free(cluster: &ClusterState) -> impl Iterator<Item = Slot> {
    let is_free = move |slot: &Slot| is_vacant(cluster, *slot) && sites::vm_pod(cluster.observed, *slot).is_none();
    cluster.resolved.ranges.slots().filter(is_free)
}

/// The slots of a group's Pods that wait for their VMs, as far as the group still needs them. On a host cluster, a Pod
/// is created first, so that the scheduler chooses the host. Those that have a host come first.
pub fn of_pending_pods(cluster: &ClusterState, group: &Group) -> Vec<Slot> {
    let pods = cluster.observed.pods.iter();
    let own = pods.filter(|pod| pod.group.as_deref() == Some(group.id()) && pod.state != PodState::Deleting);
    let mut pending = Vec::from_iter(own.filter_map(|pod| match pod.role {
        ProcessRole::Vm(slot) if is_vacant(cluster, slot) => Some((pod.node.is_none(), slot)),
        _ => None,
    }));
    pending.sort();
    pending.into_iter().map(|(_, slot)| slot).take(group.missing()).collect()
}

/// Set if the spec asks for more nodes than the cluster's ranges have slots.
pub fn too_many_nodes(cluster: &ClusterState) -> Option<Problem> {
    let (wanted, (room, bound)) = (cluster.wanted_nodes(), cluster.resolved.ranges.capacity());
    let message = format!("the control plane and the pools' replicas make {wanted} nodes, and {bound} allows {room}");
    (wanted > room).then(|| Problem::stall(Reason::TooManyNodes, message))
}

/// The problem of a cluster that needs a slot and has no free one.
pub fn none_free(cluster: &ClusterState) -> Problem {
    let (room, bound) = cluster.resolved.ranges.capacity();
    let message = format!(
        "a new node needs a slot, and all {room} that {bound} allows are used, were the first node's, or wait for a lost host; \
         lower replicas, or set rollout.maxSurge to 0"
    );
    Problem::stall(Reason::TooManyNodes, message)
}
