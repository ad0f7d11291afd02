//! How much of its namespace's quotas a cluster uses while it runs, sleeps or is stopped.

use std::sync::Arc;

use super::{ClusterState, pools};
use crate::{
    api::{
        cluster::LocalClusterStatus,
        machine::Machine,
        node_vm::{NodeVM, VmState},
        quota::Usage,
        units::Size,
    },
    k8s::ObjectExt,
    operator::{cluster::observe::Observed, problem::Problem},
};

/// The size of a fork's snapshot. If that was deleted before its size was recorded, the nodes' memory is the estimate.
pub fn snapshot_size(observed: &Observed, status: &LocalClusterStatus) -> Option<Size> {
    let forked = observed.vms.iter().filter(|vm| vm.spec.snapshot.is_some());
    let estimate = forked.map(|vm| vm.spec.machine.memory).reduce(|one, other| [one, other].into_iter().sum());
    observed.snapshot_size.or(status.snapshot_size).or(estimate)
}

/// Whether the VM takes its host's memory and CPUs, or is about to.
fn is_running(vm: &NodeVM) -> bool {
    !vm.is_at_rest() && (!vm.is_to_rest() || vm.state() != VmState::Pending)
}

/// A kept disk whose VM still exists is counted with that VM instead.
fn of_kept_disks(observed: &Observed) -> Usage {
    let kept = observed.cluster.status.iter().flat_map(|status| &status.kept_disks);
    let alone = kept.filter(|disk| observed.vms.iter().all(|vm| vm.uid_str() != disk.uid));
    Usage::of_disk(alone.map(|disk| disk.size).sum())
}

/// Adds one VM to `sum`: its disks, its memory and CPUs if it runs, and the file of its memory if that is saved.
fn add(sum: Usage, machine: &Machine, is_running: bool, is_saved: bool) -> Usage {
    let sum = if is_running { sum.and(machine) } else { sum + Usage::of_disk(machine.disks()) };
    if is_saved { sum + Usage::of_disk(machine.memory) } else { sum }
}

pub fn while_hibernated(observed: &Observed) -> Usage {
    let vms = observed.vms.iter().fold(Usage::of([]), |sum, vm| add(sum, &vm.spec.machine, is_running(vm), true));
    vms + of_kept_disks(observed)
}

pub fn while_stopped(observed: &Observed) -> Usage {
    let add_vm = |sum, vm: &Arc<NodeVM>| add(sum, &vm.spec.machine, is_running(vm), vm.spec.hibernated);
    observed.vms.iter().fold(Usage::of([]), add_vm) + of_kept_disks(observed)
}

/// Of the VMs that exist and those that are missing. A VM that no pool wants any more counts until it is gone.
pub fn while_running(cluster: &ClusterState) -> Usage {
    let observed = cluster.observed;
    if let Some(fork) = &cluster.fork {
        let machines = fork.source.nodes.iter().map(|node| &node.machine);
        return match cluster.is_to_sleep() {
            true => machines.fold(Usage::of([]), |sum, machine| add(sum, machine, false, true)),
            false => Usage::of(machines),
        };
    }
    let without_a_pool = pools::workers_without_a_pool(observed);
    let missing = (cluster.groups.iter().map(|group| (group.missing(), &group.machine)))
        .chain(without_a_pool.iter().map(|(count, machine)| (*count as usize, machine)))
        .flat_map(|(count, machine)| std::iter::repeat_n(machine, count));
    let vms = Usage::of(observed.vms.iter().map(|vm| &vm.spec.machine).chain(missing));
    // Resumed VMs still map the files of their saved memory. A VM that a scale-down has removed took its file along.
    let saved_memory = cluster.status.saved_memory.unwrap_or_default().min(vms.memory);
    vms + Usage::of_disk(saved_memory) + of_kept_disks(observed)
}

/// Why the quotas do not allow the cluster to use `wanted`.
pub fn refusal(observed: &Observed, wanted: Usage) -> Option<Problem> {
    crate::operator::quota::refusal(
        &observed.quotas,
        wanted,
        observed.grant().unwrap_or_default(),
        observed.granted_to_others,
    )
}

/// Set if the quotas have no room for the saved memory. A hibernation that has begun is always finished.
pub fn hibernation_problem(observed: &Observed) -> Option<Problem> {
    if observed.vms.iter().any(|vm| vm.spec.hibernated) {
        return None;
    }
    let mut problem = refusal(observed, while_hibernated(observed))?;
    problem.verdict.message.insert_str(0, "it cannot be hibernated, since its saved memory would be ");
    Some(problem)
}
