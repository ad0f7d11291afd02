//! The state of one node: its phase, and what its VM, its host and the nested API say of it.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Node;

use super::{faults, pools, sites};
use crate::{
    api::{
        Timestamp,
        addressing::Slot,
        cluster::Resolved,
        fault::NodeFault,
        ids::Uid,
        image::NodeImageInfo,
        machine::Machine,
        names::{DRAINING_SINCE, REPLACE_ANNOTATION},
        node_vm::{NodeVM, TaskState, VmState},
        placement::Placement,
        pool::{NodePool, NodeTemplate},
    },
    k8s::ObjectExt,
    nested::{ApiState, DrainState, nodes},
    operator::{cluster::observe::Observed, hosts::Presence},
};

/// How often a join, a change of settings or a DNS repair is tried. Other tasks go on, but report a stall from then on.
pub const MAX_TRIES: u32 = 3;

/// Where a node is in its life. Whether it works is another question; see [`NodeState::is_available`].
///
/// ```text
/// New -> Joining -> Joined -> Draining -> Deleting
///           `-> JoinFailed
/// ```
///
/// A node may go to `Draining` or `Deleting` from any phase, and never comes back: a pool that grows again gets a new
/// node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodePhase {
    /// kubeadm has not been asked to run, so the node has no Node object and no data.
    New,
    /// `kubeadm init` or `kubeadm join` runs, or is to be tried again.
    Joining,
    /// kubeadm has failed [`MAX_TRIES`] times.
    JoinFailed,
    Joined,
    /// Its pods are being evicted. A control-plane node also leaves etcd and hands over the volumes in this phase.
    Draining,
    /// Its NodeVM is deleted, and waits for the agent's finalizer.
    Deleting,
}

impl NodePhase {
    pub fn of(vm: &NodeVM) -> Self {
        if vm.is_deleting() {
            Self::Deleting
        } else if draining_since(vm).is_some() {
            Self::Draining
        } else if vm.is_provisioned() {
            Self::Joined
        } else if has_given_up(vm) {
            Self::JoinFailed
        } else if vm.has_begun() {
            Self::Joining
        } else {
            Self::New
        }
    }
}

pub fn draining_since(vm: &NodeVM) -> Option<Timestamp> {
    vm.annotation(DRAINING_SINCE)?.parse().ok()
}

#[cfg(test)]
pub fn is_leaving(vm: &NodeVM) -> bool {
    matches!(NodePhase::of(vm), NodePhase::Draining | NodePhase::Deleting)
}

/// Whether kubeadm has failed on the node, and is not tried again.
pub fn has_given_up(vm: &NodeVM) -> bool {
    vm.join_try().is_some_and(|join| {
        join.state() == Some(TaskState::Failed) && join.task.attempt >= MAX_TRIES && !join.was_interrupted()
    })
}

pub struct NodeState {
    pub vm: Arc<NodeVM>,
    /// The name of its Node object.
    pub name: String,
    pub slot: Slot,
    pub is_control_plane: bool,
    pub phase: NodePhase,
    /// `None` for a control-plane node, and for a worker whose pool is gone.
    pub pool: Option<Arc<NodePool>>,
    /// What its pool asks for. For a control-plane node, this has the control plane's repair settings and drain timeout.
    pub template: NodeTemplate,
    pub placement: Placement,
    /// `None` if no host reports its node image.
    pub image: Option<NodeImageInfo>,
    pub has_old_version: bool,
    /// Whether the agent on its host is heard from.
    pub host_presence: Presence,
    /// Its Node object in the nested API.
    pub object: Option<Arc<Node>>,
    /// Whether that Node object is Ready.
    pub is_ready: bool,
    /// Whether all gateways find its API server failing.
    pub has_failing_api_server: bool,
    /// Whether the node does its work, by all that is known of it. Quorum and rollouts count only such nodes.
    pub is_available: bool,
    /// Whether the node has gone with its host. Both the host API and the nested API must say so, because VMs keep
    /// working while only their agent is down.
    pub is_host_lost: bool,
    /// A NodeFault that keeps the node from working, whatever its Node object still says.
    pub disabling_fault: Option<Arc<NodeFault>>,
    /// Whether a NodeFault names the node. Repairs and rollouts leave such a node alone, so as not to spoil the test.
    pub is_named_by_fault: bool,
    /// What a drain of the node waits for. `None` once the node is drained.
    pub drain_obstacle: Option<String>,
    /// Why the files that it needs to join cannot be had.
    pub file_obstacle: Option<String>,
}

impl NodeState {
    pub(super) fn derive(observed: &Observed, resolved: &Resolved, api_is_up: bool, vm: &Arc<NodeVM>) -> Self {
        let (name, slot, phase) = (vm.spec.node_name.clone(), vm.spec.slot, NodePhase::of(vm));
        let pool = pools::of_vm(observed, vm).cloned();
        let template = match &pool {
            Some(pool) => pools::template(observed, pool),
            None if vm.is_control_plane() => {
                let wanted = &observed.cluster.spec.control_plane;
                NodeTemplate { repair: wanted.repair, drain_timeout: wanted.drain_timeout, ..NodeTemplate::default() }
            }
            None => NodeTemplate::default(),
        };
        let mut images = observed.hosts.iter().flat_map(|host| &host.status.images);
        let image = images.find(|image| image.id == vm.spec.image).cloned();
        let object = observed.nested.nodes.get(&name).cloned();
        let is_ready = object.as_ref().is_some_and(|object| nodes::readiness(object).is_ok());
        let has_failing_api_server = vm.is_control_plane() && sites::all_report_failing_api_server(observed, slot);
        let disabling_fault = faults::on_vm(observed, vm).find(|fault| faults::disables(fault)).cloned();
        let host_presence = observed.presence(&vm.spec.host);
        Self {
            is_control_plane: vm.is_control_plane(),
            placement: pools::placement(&observed.cluster.spec, resolved, &template),
            has_old_version: image.as_ref().is_some_and(|it| it.kubernetes_version != resolved.kubernetes_version),
            is_available: observed.nested.api == ApiState::Answering
                && vm.is_provisioned()
                && vm.state() == VmState::Running
                && vm.spec.halt.is_none()
                && phase != NodePhase::Deleting
                && is_ready
                && !has_failing_api_server
                && disabling_fault.is_none(),
            is_host_lost: host_presence.is_lost() && api_is_up && !is_ready,
            is_named_by_fault: faults::on_vm(observed, vm).next().is_some()
                || faults::active(observed).any(|fault| fault.spec.peers.contains(&name)),
            drain_obstacle: match observed.nested.drains.get(&name) {
                Some(DrainState::Done) => None,
                Some(DrainState::Waiting(pod)) => Some(pod.clone()),
                None => Some("waiting for the cluster's API".into()),
            },
            file_obstacle: (observed.file_obstacles.get(&vm.spec.pool.as_ref().map(|pool| pool.uid.clone())))
                .filter(|_| !vm.is_provisioned())
                .cloned(),
            vm: vm.clone(),
            name,
            slot,
            phase,
            pool,
            template,
            image,
            host_presence,
            object,
            is_ready,
            has_failing_api_server,
            disabling_fault,
        }
    }

    pub fn uid(&self) -> Uid {
        self.vm.id()
    }

    pub fn is_leaving(&self) -> bool {
        matches!(self.phase, NodePhase::Draining | NodePhase::Deleting)
    }

    /// Whether its VM runs and its guest answers.
    pub fn is_running(&self) -> bool {
        self.vm.state() == VmState::Running
    }

    /// Whether nothing more is to be expected of its VM.
    pub fn is_dead(&self) -> bool {
        self.vm.state() == VmState::Failed || self.is_host_lost
    }

    /// Whether its agent holds the VM still, for a snapshot or a restore.
    pub fn is_frozen(&self) -> bool {
        matches!(self.vm.state(), VmState::Paused | VmState::Restoring)
    }

    /// Whether it is a worker whose pool is gone or being deleted.
    pub fn has_lost_its_pool(&self) -> bool {
        !self.is_control_plane && self.pool.as_ref().is_none_or(|pool| pool.is_deleting())
    }

    pub fn is_marked_for_replacement(&self) -> bool {
        self.vm.annotation(REPLACE_ANNOTATION).is_some()
    }

    /// Why the node is to be replaced, given the machine that its group asks for.
    pub fn outdated(&self, wanted: &Machine) -> Option<&'static str> {
        if self.has_old_version {
            Some("it has an older version of Kubernetes")
        } else if self.vm.spec.machine.differs_from(wanted) {
            Some("its pool has another machine")
        } else if self.pool.is_some() && self.vm.spec.setup != self.template.setup.digest() {
            Some("its pool has other files, sysctls or commands")
        } else if self.is_marked_for_replacement() {
            Some("its Node asks for that")
        } else {
            self.vm.given_up().map(|_| "it is to leave its host")
        }
    }
}
