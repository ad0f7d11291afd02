//! The NodeFaults that apply to a cluster, and what each kind does.

use std::sync::Arc;

use crate::{
    api::{
        fault::{FaultAction, NodeFault},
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
}

impl Effect {
    /// Whether the node does not work for as long as the fault lasts.
    pub fn disables(self) -> bool {
        match self {
            Self::Halt(_) | Self::Partition => true,
            Self::Reset => false,
        }
    }
}

pub fn effect(fault: &NodeFault) -> Effect {
    match fault.spec.action {
        FaultAction::PowerOff => Effect::Halt(Halt::PowerOff),
        FaultAction::Pause => Effect::Halt(Halt::Pause),
        FaultAction::Reset => Effect::Reset,
        FaultAction::Partition => Effect::Partition,
    }
}

/// The faults that have been tied to this cluster, and are not over.
pub fn active(observed: &Observed) -> impl Iterator<Item = &Arc<NodeFault>> {
    observed.faults.iter().filter(|fault| fault.applies_to(&observed.cluster, observed.now))
}

pub fn on_vm<'a>(observed: &'a Observed, vm: &'a NodeVM) -> impl Iterator<Item = &'a Arc<NodeFault>> {
    active(observed).filter(|fault| has_reached(fault, vm))
}

pub fn partitions(observed: &Observed) -> Vec<Partition> {
    active(observed).filter_map(|fault| partition_of(fault, &observed.vms)).collect()
}
