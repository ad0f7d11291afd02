//! The NodeFaults that apply to a cluster, and what each kind does.

use std::sync::Arc;

use crate::{
    api::{
        fault::{FaultAction, NodeFault},
        impairment::Impairment,
        node_vm::{Halt, NodeVM},
        site::Partition,
    },
    operator::{
        cluster::observe::Observed,
        fault::{has_reached, partition_of},
    },
};

/// How the operator carries out a kind of NodeFault.
#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    /// It sets the NodeVM's `spec.halt` while the fault lasts.
    Halt(Halt),
    /// It adds to the NodeVM's `spec.resets`, once.
    Reset,
    /// It lists the node in each ClusterSite's `spec.network.partitions` while the fault lasts.
    Partition,
    /// It lists the fault in the NodeVM's `spec.impairments` while the fault lasts.
    Impair,
}

/// Whether the node counts as not working for as long as the fault lasts. Under any other fault, the checks decide.
pub fn disables(fault: &NodeFault) -> bool {
    match effect(fault) {
        Effect::Halt(_) | Effect::Partition => true,
        Effect::Reset => false,
        // No check reads an extra disk, and QEMU cannot mirror a failing one for a snapshot.
        Effect::Impair => fault.spec.action == FaultAction::DiskError,
    }
}

pub fn effect(fault: &NodeFault) -> Effect {
    match fault.spec.action {
        FaultAction::PowerOff => Effect::Halt(Halt::PowerOff),
        FaultAction::Pause => Effect::Halt(Halt::Pause),
        FaultAction::Reset => Effect::Reset,
        FaultAction::Partition => Effect::Partition,
        FaultAction::Latency
        | FaultAction::PacketLoss
        | FaultAction::Bandwidth
        | FaultAction::SlowDisk
        | FaultAction::DiskError
        | FaultAction::FullDisk
        | FaultAction::ClockSkew => Effect::Impair,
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
