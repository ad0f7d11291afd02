//! A group of nodes that are meant to be alike, and how many it lacks while it is scaled or rolled out.

use std::{rc::Rc, sync::Arc};

use kube::ResourceExt;

use super::{NodeState, pools};
use crate::{
    api::{
        addressing::Slot,
        cluster::Resolved,
        machine::Machine,
        placement::Placement,
        pool::{NodePool, Rollout},
    },
    k8s::ObjectExt,
    operator::cluster::observe::Observed,
};

const CONTROL_PLANE: &str = "control-plane";

/// The control plane, or a pool.
pub struct Group {
    pub pool: Option<Arc<NodePool>>,
    pub replicas: usize,
    pub machine: Machine,
    /// A digest of the files, sysctls and commands of its pool.
    pub setup: Option<String>,
    pub placement: Placement,
    pub rollout: Rollout,
    /// Its staying nodes that are as the group wants them. The one to keep longest comes first.
    pub current: Vec<Rc<NodeState>>,
    /// Its staying nodes that are to be replaced, in the same order.
    pub outdated: Vec<Rc<NodeState>>,
    leaving: usize,
    is_rolling_out: bool,
}

impl Group {
    pub(super) fn derive(
        observed: &Observed,
        resolved: &Resolved,
        nodes: &[Rc<NodeState>],
        storage_slot: Slot,
        pool: Option<&Arc<NodePool>>,
    ) -> Self {
        let template = pool.map(|pool| pools::template(observed, pool)).unwrap_or_default();
        let (replicas, machine) = match pool {
            Some(pool) => (pools::replicas(observed, pool), Machine::resolve(&template.machine)),
            None => (resolved.control_plane_replicas, resolved.control_plane_machine.clone().with_data_disk()),
        };
        let id = pool.map_or(CONTROL_PLANE, |pool| pool.uid_str());
        let (leaving, mut staying): (Vec<_>, Vec<_>) =
            nodes.iter().filter(|node| Self::id_of(node) == id).cloned().partition(|node| node.is_leaving());
        staying.sort_by_key(|node| {
            let ill_health = (!node.vm.has_begun(), !node.vm.is_provisioned(), !node.is_running(), !node.is_available);
            (template.remove_first.contains(&node.name), ill_health, node.slot != storage_slot, node.slot)
        });
        let is_outdated = |node: &Rc<NodeState>| node.outdated(&machine).is_some();
        let (outdated, current): (Vec<_>, Vec<_>) = staying.into_iter().partition(is_outdated);
        Self {
            pool: pool.cloned(),
            replicas: replicas as usize,
            placement: pools::placement(&observed.cluster.spec, resolved, &template),
            setup: template.setup.digest(),
            rollout: template.rollout,
            is_rolling_out: !outdated.is_empty() || leaving.iter().any(is_outdated),
            leaving: leaving.len(),
            machine,
            current,
            outdated,
        }
    }

    /// The pool's UID, or `control-plane`. The group's Pods are labelled with it.
    pub fn id(&self) -> &str {
        self.pool.as_ref().map_or(CONTROL_PLANE, |pool| pool.uid_str())
    }

    /// The id of the group that `node` was created for.
    pub fn id_of(node: &NodeState) -> &str {
        node.vm.spec.pool.as_ref().map_or(CONTROL_PLANE, |pool| &pool.uid)
    }

    pub fn is_control_plane(&self) -> bool {
        self.pool.is_none()
    }

    /// What messages call a node of the group that has no name yet.
    pub fn describe_new_node(&self) -> String {
        match &self.pool {
            Some(pool) => format!("a new worker of {}", pool.name_any()),
            None => "a new control-plane node".into(),
        }
    }

    pub fn staying(&self) -> usize {
        self.current.len() + self.outdated.len()
    }

    /// How many VMs to create now. During a rollout, `maxSurge` limits that.
    pub fn missing(&self) -> usize {
        let lacking = self.replicas.saturating_sub(self.current.len());
        let room = (self.replicas + self.rollout.max_surge as usize).saturating_sub(self.staying() + self.leaving);
        // A control-plane node cannot finish leaving without another to hand over to.
        let least = usize::from(self.is_control_plane() && self.staying() == 0);
        if self.is_rolling_out { lacking.min(room.max(least)) } else { lacking }
    }
}
