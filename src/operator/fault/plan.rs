//! Computes a NodeFault's status. A fault counts as in effect only once the agent has reported that.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;

use crate::{
    api::{
        Timestamp,
        cluster::LocalCluster,
        conditions::{self, ACTIVE, Reason, Verdict},
        fault::{Effect, FaultAction, NodeFault, NodeFaultStatus},
        node_vm::{Halt, NodeVM, VmState},
        site::{ClusterSite, Partition},
    },
    k8s::ObjectExt,
};

pub struct Observed {
    pub now: Timestamp,
    pub cluster: Option<Arc<LocalCluster>>,
    pub vms: Vec<Arc<NodeVM>>,
    pub sites: Vec<Arc<ClusterSite>>,
    /// All faults of the cluster.
    pub others: Vec<Arc<NodeFault>>,
}

/// Whether `vm` is the node that the fault names, and has joined its cluster.
pub fn has_reached(fault: &NodeFault, vm: &NodeVM) -> bool {
    fault.spec.node_name == vm.spec.node_name && vm.is_provisioned()
}

/// The partition that the fault asks for. If it names peers and none of them exists, there is no partition: an empty
/// list of peers would cut the node off from everything.
pub fn partition_of(fault: &NodeFault, vms: &[Arc<NodeVM>]) -> Option<Partition> {
    let vm = vms.iter().find(|vm| fault.spec.action == FaultAction::Partition && has_reached(fault, vm))?;
    let peers =
        Vec::from_iter(vms.iter().filter(|vm| fault.spec.peers.contains(&vm.spec.node_name)).map(|vm| vm.spec.slot));
    (peers.is_empty() == fault.spec.peers.is_empty()).then_some(Partition { slot: vm.spec.slot, peers })
}

/// Whether the host has the fault, or `None` while the agent has yet to act.
fn is_in_effect(fault: &NodeFault, observed: &Observed) -> Option<bool> {
    let Some(vm) = observed.vms.iter().find(|vm| has_reached(fault, vm)) else { return Some(false) };
    let halted = |halt: Halt, state: VmState| {
        let is_asked = vm.spec.halt == Some(halt);
        (vm.is_current() && (!is_asked || vm.state() == state)).then_some(is_asked)
    };
    match fault.spec.action.effect() {
        Effect::Halt(halt @ (Halt::PowerOff | Halt::Shutdown)) => halted(halt, VmState::Stopped),
        Effect::Halt(Halt::Pause) => halted(Halt::Pause, VmState::Paused),
        Effect::Reset if fault.started_at().is_some() => Some(fault.ends_at().is_none_or(|end| observed.now < end)),
        Effect::Reset => vm.is_current().then(|| vm.spec.resets.iter().any(|id| id == fault.uid_str())),
        Effect::Partition => {
            // All the VM's frames pass the bridge on its own host, so only that site matters.
            let site = observed.sites.iter().find(|site| site.spec.host == vm.spec.host)?;
            site.status.as_ref().filter(|status| status.ready && status.observed_generation == site.generation())?;
            Some(
                partition_of(fault, &observed.vms)
                    .is_some_and(|partition| site.spec.network.partitions.contains(&partition)),
            )
        }
        Effect::Impair => Some(vm.is_impaired_by(fault.uid_str())),
    }
}

/// What keeps the agent from applying or removing an impairment, if anything is known to.
fn obstacle(fault: &NodeFault, vm: &NodeVM, observed: &Observed) -> Option<String> {
    let own = fault.impairment()?;
    let holder = vm.spec.impairments.iter().find(|other| other.id != own.id && other.clashes_with(&own));
    match holder.and_then(|holder| observed.others.iter().find(|other| holder.id == other.uid_str())) {
        Some(other) => Some(format!("waiting for the end of {}, which does the same to the node", other.name_any())),
        None => vm.status.as_ref()?.impairments.error.clone(),
    }
}

/// Returns the condition `Ready`, and whether the fault is stalled.
fn readiness(fault: &NodeFault, observed: &Observed, effect: Option<bool>) -> (Verdict, bool) {
    let (spec, name) = (&fault.spec, &fault.spec.cluster_name);
    let bound_to = fault.status.as_ref().and_then(|status| status.cluster_uid.as_ref());
    let cluster = match (&observed.cluster, bound_to) {
        (Some(cluster), _) if bound_to.is_none_or(|uid| uid == cluster.uid_str()) => cluster,
        (_, Some(_)) => {
            return (
                Verdict::no(Reason::ClusterLost, format!("its cluster {name} was deleted; delete the fault")),
                true,
            );
        }
        (_, None) => {
            return (
                Verdict::no(Reason::ClusterNotFound, format!("there is no LocalCluster {name} in this namespace")),
                false,
            );
        }
    };
    let has_joined = |node: &&String| observed.vms.iter().any(|vm| vm.spec.node_name == **node && vm.is_provisioned());
    let missing = [&spec.node_name].into_iter().chain(&spec.peers).find(|node| !has_joined(node));
    let is_duplicate = |other: &Arc<NodeFault>| {
        let of = |fault: &NodeFault| (fault.spec.action, fault.spec.node_name.clone(), fault.spec.peers.clone());
        of(other) == of(fault) && fault.impairment().is_none() && other.applies_to(cluster, observed.now)
    };
    let vm = observed.vms.iter().find(|vm| has_reached(fault, vm));
    if vm.is_some_and(|vm| spec.settings.disk_of(&vm.spec.machine).is_none()) {
        let message = format!("{} has no disk {}", spec.node_name, spec.settings.disk_name());
        return (Verdict::no(Reason::DiskNotFound, message), true);
    }
    let obstacle = vm.and_then(|vm| obstacle(fault, vm, observed));
    let verdict = match (fault.ends_at().is_some_and(|end| end <= observed.now), effect, missing) {
        (true, ..) if effect == Some(false) || observed.others.iter().any(is_duplicate) => {
            Verdict::yes(Reason::Healed, "its duration is over")
        }
        (true, ..) => {
            let cause = obstacle.map(|cause| format!(": {cause}")).unwrap_or_default();
            Verdict::no(Reason::Healing, format!("its duration is over, and it is being taken away{cause}"))
        }
        (_, _, Some(node)) => Verdict::no(Reason::NodeNotFound, format!("{name} has no node {node} that has joined")),
        (_, Some(true), _) => {
            let action = serde_json::json!(spec.action);
            let message = format!("{} is in effect on {}", action.as_str().unwrap_or_default(), spec.node_name);
            Verdict::yes(Reason::Injected, message)
        }
        _ => {
            let waiting = || format!("waiting for {} to run, and for the agent", spec.node_name);
            Verdict::no(Reason::Injecting, obstacle.unwrap_or_else(waiting))
        }
    };
    (verdict, false)
}

pub fn plan(fault: &NodeFault, observed: &Observed) -> NodeFaultStatus {
    let (mut status, generation) = (fault.status.clone().unwrap_or_default(), fault.generation());
    let effect = is_in_effect(fault, observed);
    let (ready, stalled) = readiness(fault, observed, effect);
    if ready.reason == Reason::Injected {
        status.started_at.get_or_insert(conditions::api_time(observed.now));
    }
    status.cluster_uid = status.cluster_uid.or_else(|| Some(observed.cluster.as_ref()?.id()));
    status.ends_at = status.started_at.as_ref().zip(fault.spec.duration).map(|(start, span)| Time(start.0 + span.0));
    let is_active = effect == Some(true) && ![Reason::Healed, Reason::ClusterLost].contains(&ready.reason);
    let active = if is_active { Verdict::yes(ready.reason, "") } else { Verdict::no(ready.reason, "") };
    status.conditions =
        conditions::of_readiness((&ready, stalled), [(ACTIVE, active)], &status.conditions, generation, observed.now);
    status.observed_generation = generation;
    status
}
