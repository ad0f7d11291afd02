//! Carrying a cluster's NodeFaults over to its VMs and its network, and taking them away again.

use super::{Action, Planner};
use crate::{
    api::{
        fault::{FaultAction, NodeFault},
        node_vm::{Halt, NodeVM},
        site::Partition,
    },
    k8s::cache,
    operator::fault::{has_reached, partition_of},
};

impl<'a> Planner<'a> {
    fn faults(&self) -> impl Iterator<Item = &'a NodeFault> + use<'a> {
        let observed = self.observed;
        observed.faults.iter().map(|fault| &**fault).filter(|fault| fault.applies_to(&observed.cluster, observed.now))
    }

    fn faults_on(&self, vm: &NodeVM) -> impl Iterator<Item = &'a NodeFault> {
        self.faults().filter(|fault| has_reached(fault, vm))
    }

    /// Whether repairs and rollouts leave the node alone.
    pub(super) fn is_spared(&self, vm: &NodeVM) -> bool {
        self.faults_on(vm).next().is_some() || self.faults().any(|fault| fault.spec.peers.contains(&vm.spec.node_name))
    }

    /// A fault that keeps the node from working, whatever its Node still says.
    pub(super) fn lasting_fault(&self, vm: &NodeVM) -> Option<&'a NodeFault> {
        self.faults_on(vm).find(|fault| fault.spec.action != FaultAction::Reset)
    }

    pub(super) fn partitions(&self) -> Vec<Partition> {
        self.faults().filter_map(|fault| partition_of(fault, &self.observed.vms)).collect()
    }

    /// This works in a stalled cluster too, so that a fault always heals.
    pub(super) fn inject_faults(&mut self) {
        for end in Vec::from_iter(self.faults().filter_map(NodeFault::ends_at)) {
            self.has_come(end);
        }
        let is_awake = |vm: &NodeVM| !vm.spec.hibernated && vm.spec.halt != Some(Halt::Shutdown);
        for vm in self.observed.vms.iter().filter(|vm| is_awake(vm) && !cache::is_deleting(&***vm)) {
            let has = |action: FaultAction| self.faults_on(vm).any(|fault| fault.spec.action == action);
            let halt =
                has(FaultAction::PowerOff).then_some(Halt::PowerOff).or(has(FaultAction::Pause).then_some(Halt::Pause));
            let is_new_reset = |fault: &&NodeFault| {
                fault.spec.action == FaultAction::Reset
                    && fault.started_at().is_none()
                    && vm.spec.resets.iter().all(|id| id != cache::uid(*fault))
            };
            let reset = self.faults_on(vm).find(is_new_reset);
            if halt != vm.spec.halt {
                self.act(Action::SetHalt(vm.clone(), halt));
            } else if let Some(fault) = reset {
                self.act(Action::Reset(vm.clone(), cache::uid(fault).into()));
            }
        }
    }
}
