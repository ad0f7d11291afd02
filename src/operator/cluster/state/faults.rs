//! The NodeFaults that apply to a cluster.

use std::sync::Arc;

use crate::{
    api::{
        fault::{Effect, FaultAction, NodeFault},
        impairment::Impairment,
        node_vm::NodeVM,
        site::Partition,
    },
    operator::{
        cluster::observe::Observed,
        fault::{has_reached, partition_of},
    },
};

/// Whether the node counts as not working for as long as the fault lasts. Under any other fault, the checks decide.
pub fn disables(fault: &NodeFault) -> bool {
    match fault.spec.action.effect() {
        Effect::Halt(_) | Effect::Partition => true,
        Effect::Reset => false,
        // No check reads an extra disk, and QEMU cannot mirror a failing one for a snapshot.
        Effect::Impair => fault.spec.action == FaultAction::DiskError,
    }
}

/// The faults that have been tied to this cluster, and are not over.
pub fn active(observed: &Observed) -> impl Iterator<Item = &Arc<NodeFault>> {
    observed.faults.iter().filter(|fault| fault.applies_to(&observed.cluster, observed.now))
}

pub fn on_vm<'a>(observed: &'a Observed, vm: &'a NodeVM) -> impl Iterator<Item = &'a Arc<NodeFault>> {
    active(observed).filter(|fault| has_reached(fault, vm))
}

/// The impairments that a VM is to have. Of two that clash, the one that the VM has stays, and otherwise the older wins.
pub fn impairments(observed: &Observed, vm: &NodeVM) -> Vec<Impairment> {
    let mut faults = Vec::from_iter(on_vm(observed, vm).filter_map(|fault| Some((fault.impairment()?, fault))));
    faults.retain(|(impairment, _)| impairment.settings.disk_of(&vm.spec.machine).is_some());
    faults.sort_by_key(|(impairment, fault)| {
        let place = vm.spec.impairments.iter().position(|present| present.id == impairment.id);
        (place.unwrap_or(usize::MAX), fault.metadata.creation_timestamp.clone(), impairment.id.clone())
    });
    let mut chosen: Vec<Impairment> = Vec::new();
    for (impairment, _) in faults {
        if !chosen.iter().any(|other| other.clashes_with(&impairment)) {
            chosen.push(impairment);
        }
    }
    chosen
}

pub fn partitions(observed: &Observed) -> Vec<Partition> {
    active(observed).filter_map(|fault| partition_of(fault, &observed.vms)).collect()
}
