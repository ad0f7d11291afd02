//! How many VMs a group of alike nodes lacks, and which workers it gives up, while it is scaled or replaced.

use std::sync::Arc;

use kube::ResourceExt;

use super::{Action, Planner, machines::is_leaving};
use crate::{
    api::{
        addressing::Slot,
        machine::{Accelerator, Machine},
        names::REPLACE_ANNOTATION,
        node_vm::{NodeVM, VmState},
        placement::Placement,
        pool::{NodePool, Rollout},
    },
    k8s::cache,
    nested::nodes,
    operator::cluster::manifests::Occupant,
};

const CONTROL_PLANE: &str = "control-plane";

/// The control plane, or a pool.
pub struct Group<'a> {
    pub pool: Option<&'a Arc<NodePool>>,
    pub replicas: usize,
    pub machine: Machine,
    pub placement: Placement,
    rollout: Rollout,
    /// Its VMs that are not leaving, with the one to keep longest first: those that are as wanted, and the others.
    pub current: Vec<&'a Arc<NodeVM>>,
    pub outdated: Vec<&'a Arc<NodeVM>>,
    leaving: usize,
    is_rolling: bool,
}

impl Group<'_> {
    pub fn id(&self) -> &str {
        self.pool.map_or(CONTROL_PLANE, |pool| cache::uid(&**pool))
    }

    pub fn id_of(vm: &NodeVM) -> &str {
        vm.spec.pool.as_ref().map_or(CONTROL_PLANE, |pool| &pool.uid)
    }

    /// What messages call a node that has no name yet.
    pub fn new_node(&self) -> String {
        self.pool.map_or("a new control-plane node".into(), |pool| format!("a new worker of {}", pool.name_any()))
    }

    pub fn occupant(&self, slot: Slot, accelerator: Accelerator) -> Occupant {
        Occupant::Vm { slot, group: self.id().into(), machine: self.machine.clone(), accelerator }
    }

    /// How many of its nodes a rolling change replaces side by side.
    pub fn width(&self) -> usize {
        (self.rollout.max_surge + self.rollout.max_unavailable) as usize
    }

    pub fn staying(&self) -> usize {
        self.current.len() + self.outdated.len()
    }

    /// How many VMs to create now.
    pub fn missing(&self) -> usize {
        let lacking = self.replicas.saturating_sub(self.current.len());
        let room = (self.replicas + self.rollout.max_surge as usize).saturating_sub(self.staying() + self.leaving);
        // A control-plane node cannot finish leaving without another to hand over to.
        let least = usize::from(self.pool.is_none() && self.staying() == 0);
        if self.is_rolling { lacking.min(room.max(least)) } else { lacking }
    }
}

fn is_marked(vm: &NodeVM) -> bool {
    vm.annotations().contains_key(REPLACE_ANNOTATION)
}

impl<'a> Planner<'a> {
    /// Why a node is to be replaced, given the machine that its group asks for.
    pub(super) fn outdated(&self, vm: &NodeVM, machine: &Machine) -> Option<&'static str> {
        match self.has_old_version(vm) {
            true => Some("it has an older version of Kubernetes"),
            false if vm.spec.machine.differs_from(machine) => Some("its pool has another machine"),
            false => {
                is_marked(vm).then_some("its Node asks for that").or(vm.given_up().map(|_| "it is to leave its host"))
            }
        }
    }

    fn group(&self, pool: Option<&'a Arc<NodePool>>) -> Group<'a> {
        let template = pool.map(|pool| self.template_in(pool)).unwrap_or_default();
        let (replicas, machine) = match pool {
            Some(pool) => (self.replicas_of(pool), Machine::resolve(&template.machine)),
            None => {
                (self.resolved.control_plane_replicas, self.resolved.control_plane_machine.clone().with_data_disk())
            }
        };
        let is_member =
            |vm: &&Arc<NodeVM>| vm.spec.pool.as_ref().map(|it| &*it.uid) == pool.map(|it| cache::uid(&**it));
        let (leaving, mut staying): (Vec<_>, Vec<_>) =
            self.observed.vms.iter().filter(is_member).partition(|vm| is_leaving(vm));
        staying.sort_by_cached_key(|vm| {
            let health =
                (!vm.has_begun(), !vm.is_provisioned(), vm.state() != VmState::Running, !self.is_available(vm));
            (
                template.remove_first.contains(&vm.spec.node_name),
                health,
                vm.spec.slot != self.storage().slot,
                vm.spec.slot,
            )
        });
        let is_outdated = |vm: &&Arc<NodeVM>| self.outdated(vm, &machine).is_some();
        let (outdated, current): (Vec<_>, Vec<_>) = staying.into_iter().partition(is_outdated);
        let is_rolling = !outdated.is_empty() || leaving.iter().any(is_outdated);
        let (replicas, rollout, leaving) = (replicas as usize, template.rollout, leaving.len());
        let placement = self.placement_in(pool.map(|pool| &**pool));
        Group { pool, replicas, machine, placement, rollout, current, outdated, leaving, is_rolling }
    }

    /// The control plane's comes first.
    pub(super) fn groups(&self) -> Vec<Group<'a>> {
        [None].into_iter().chain(self.observed.pools.iter().map(Some)).map(|pool| self.group(pool)).collect()
    }

    pub(super) fn surplus_workers<'g>(&self, group: &Group<'g>) -> Vec<&'g Arc<NodeVM>> {
        let (kept, extra) = group.current.split_at(group.replicas.min(group.current.len()));
        let mut surplus = extra.to_vec();
        if group.replicas == 0 {
            surplus.extend(&group.outdated);
        } else if self.api_is_up() && !self.is_upgrading_control_plane() {
            let available = |vms: &[&Arc<NodeVM>]| vms.iter().filter(|vm| self.is_available(vm)).count();
            let floor = group.replicas.saturating_sub(group.rollout.max_unavailable as usize);
            // An old worker that is down may come back, so it too is given up only for a new one that works.
            let budget = (group.outdated.len() + available(kept)).saturating_sub(floor);
            let mut spare = (available(&group.outdated) + available(kept)).saturating_sub(floor);
            let can_be_spared =
                |vm: &&Arc<NodeVM>| !self.is_available(vm) || spare.checked_sub(1).map(|it| spare = it).is_some();
            let candidates = group.outdated.iter().rev().copied().filter(|vm| !self.is_spared(vm));
            surplus.extend(candidates.filter(can_be_spared).take(budget));
        }
        surplus
    }

    /// The wish is copied to the NodeVM, so that it holds while the cluster's API is away.
    pub(super) fn note_replacements(&mut self) {
        let observed = self.observed;
        for vm in observed.vms.iter().filter(|vm| vm.is_provisioned() && !is_marked(vm) && !is_leaving(vm)) {
            let is_asked =
                observed.nested.nodes.get(&vm.spec.node_name).is_some_and(|it| nodes::asks_for_replacement(it));
            if is_asked && (!vm.is_control_plane() || self.single_node_image().is_none()) {
                self.act(Action::MarkForReplacement(vm.clone()));
            }
        }
    }
}
