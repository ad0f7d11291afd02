//! Carries a cluster's NodeFaults over to its NodeVMs, and takes them away again. A partition goes into the sites'
//! network instead, by [`faults::partitions`].
//!
//! A new kind of NodeFault needs three things, and the compiler asks for the last two:
//!
//! 1. A variant of `FaultAction`, in `api/fault.rs`.
//! 2. Its [`Effect`], in `api/fault.rs`. If that is a new effect, this step writes it to the NodeVM's spec, and
//!    the agent carries it out.
//! 3. How to tell that it is in effect, in `operator/fault/plan.rs`, which writes the NodeFault's status.

use super::{Action, PlanBuilder};
use crate::{
    api::{
        fault::Effect,
        fault::NodeFault,
        node_vm::{Halt, NodeVM},
    },
    k8s::ObjectExt,
    operator::cluster::state::{ClusterState, faults},
};

pub fn plan(cluster: &ClusterState, plan: &mut PlanBuilder) {
    if cluster.fork.is_some() {
        return;
    }
    for end in faults::active(cluster.observed).filter_map(|fault| fault.ends_at()) {
        plan.wake_at(end);
    }
    for vm in cluster.undeleted_nodes().map(|node| &node.vm).filter(|vm| !vm.is_to_rest()) {
        let (mut halt, mut reset) = (None, None);
        for fault in faults::on_vm(cluster.observed, vm) {
            match fault.spec.action.effect() {
                // A VM without power cannot be paused.
                Effect::Halt(_) if halt == Some(Halt::PowerOff) => {}
                Effect::Halt(wanted) => halt = Some(wanted),
                Effect::Reset => reset = reset.or(is_new_reset(fault, vm).then(|| fault.uid_str().to_owned())),
                Effect::Partition | Effect::Impair => {}
            }
        }
        let impairments = faults::impairments(cluster.observed, vm);
        if halt != vm.spec.halt {
            plan.add(Action::SetHalt(vm.clone(), halt));
        } else if let Some(id) = reset {
            plan.add(Action::Reset(vm.clone(), id));
        } else if impairments != vm.spec.impairments {
            plan.add(Action::SetImpairments(vm.clone(), impairments));
        }
    }
}

/// A fault's UID is the id of its reset, so that the reset happens once.
fn is_new_reset(fault: &NodeFault, vm: &NodeVM) -> bool {
    fault.started_at().is_none() && vm.spec.resets.iter().all(|id| id != fault.uid_str())
}
