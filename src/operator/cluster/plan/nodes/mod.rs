//! Creating the VMs that a cluster lacks, each with a slot, a host and a node image.

mod image;
mod specs;

use super::{Action, PlanBuilder, infrastructure::InfrastructureReport, removal};
use crate::{
    api::{
        addressing::Slot,
        conditions::Reason,
        node_vm::{NodeVMSpec, VmState},
        quota::Usage,
    },
    operator::{
        cluster::state::{ClusterState, Group, NodePhase, Prerequisite, slots},
        events::Event,
        platform::{Destination, NewVm, Platform},
        problem::Problem,
    },
};

#[derive(Default)]
pub struct NodesReport {
    /// What keeps a missing VM from being created.
    pub problem: Option<Problem>,
    /// The part of that which is about finding a host.
    pub scheduling_problem: Option<Problem>,
}

pub fn plan(
    cluster: &ClusterState,
    platform: &dyn Platform,
    infrastructure: &InfrastructureReport,
    plan: &mut PlanBuilder,
) -> NodesReport {
    let report = match &cluster.fork {
        Some(fork) => {
            specs::for_fork(cluster, infrastructure, fork)
                .into_iter()
                .for_each(|spec| plan.add(Action::CreateVm(spec)));
            NodesReport::default()
        }
        None => {
            delete_unstarted_vms_of_old_images(cluster, infrastructure, plan);
            create_missing_vms(cluster, platform, infrastructure, plan)
        }
    };
    platform.ensure_pods(cluster, plan);
    report
}

/// Gets a fork what it lacks before it can have VMs, and returns what it waits for.
pub fn prepare_fork(prerequisite: &Prerequisite, plan: &mut PlanBuilder) -> Problem {
    let (action, message) = match prerequisite.clone() {
        Prerequisite::Snapshot(snapshot) => {
            let message = match &snapshot.spec.cluster_name {
                Some(parent) => format!("taking a snapshot of {parent}"),
                None => "pulling its snapshot".into(),
            };
            (Action::CreateSnapshot(snapshot), message)
        }
        Prerequisite::Settings(patch) => (Action::PatchSpec(patch), "taking over its parent's settings".into()),
        Prerequisite::Other(problem) => return problem,
    };
    plan.add(action);
    Problem::wait(Reason::Snapshotting, message)
}

/// A VM whose node image was rebuilt while it waited to start is made anew, from the image that there is now.
fn delete_unstarted_vms_of_old_images(
    cluster: &ClusterState,
    infrastructure: &InfrastructureReport,
    plan: &mut PlanBuilder,
) {
    for node in cluster.nodes.iter().filter(|node| node.phase == NodePhase::New) {
        let spec = &node.vm.spec;
        if node.vm.status.as_ref().is_none_or(|status| status.address.is_none() && status.task.is_none())
            && let Some(host) = cluster.observed.host(&spec.host)
            && image::on_host(cluster, infrastructure, host, &spec.machine).is_ok_and(|image| image != spec.image)
        {
            removal::delete(node, None, plan);
        }
    }
}

fn create_missing_vms(
    cluster: &ClusterState,
    platform: &dyn Platform,
    infrastructure: &InfrastructureReport,
    plan: &mut PlanBuilder,
) -> NodesReport {
    let failed = |problem| NodesReport { problem, scheduling_problem: None };
    if let Some(problem) = slots::too_many_nodes(cluster) {
        return failed(Some(problem));
    }
    match cluster.node_in(Slot::FIRST) {
        _ if cluster.is_initialized() => {}
        None => return failed(create_first_vm(cluster, platform, infrastructure, plan).err()),
        // All nodes wait for the first, so none may take the host's memory before that has its share.
        Some(first) if first.vm.state() == VmState::Pending => return NodesReport::default(),
        Some(_) => {}
    }
    create_further_vms(cluster, platform, infrastructure, plan)
}

fn usage_of_vms(cluster: &ClusterState) -> Usage {
    Usage::of(cluster.nodes.iter().map(|node| &node.vm.spec.machine))
}

fn is_granted(infrastructure: &InfrastructureReport, usage: Usage) -> bool {
    infrastructure.granted.is_some_and(|granted| usage.fits_in(granted))
}

fn create(spec: NodeVMSpec, plan: &mut PlanBuilder) {
    let event = Event::normal("NodeCreated", format!("creating the VM of {}", spec.node_name));
    plan.add_with_event(Action::CreateVm(spec), event);
}

fn create_first_vm(
    cluster: &ClusterState,
    platform: &dyn Platform,
    infrastructure: &InfrastructureReport,
    plan: &mut PlanBuilder,
) -> Result<(), Problem> {
    let group = cluster.control_plane_group();
    let image = image::for_group(cluster, platform, infrastructure, group)?;
    if is_granted(infrastructure, usage_of_vms(cluster).and(&group.machine)) {
        let vm = NewVm { group, image: &image, accelerator: infrastructure.accelerator };
        create(specs::for_group(cluster, &vm, Slot::FIRST, infrastructure.home.name.clone()), plan);
    }
    Ok(())
}

fn create_further_vms(
    cluster: &ClusterState,
    platform: &dyn Platform,
    infrastructure: &InfrastructureReport,
    plan: &mut PlanBuilder,
) -> NodesReport {
    let may_grow = |group: &&Group| group.is_control_plane() || !cluster.is_upgrading_control_plane();
    let growing = Vec::from_iter(cluster.groups.iter().filter(may_grow).filter(|group| group.missing() > 0));
    let (mut free_slots, mut in_use) = (slots::free(cluster), usage_of_vms(cluster));
    let (mut problem, mut scheduling_problem, mut has_slots) = (None, None, false);
    for &group in &growing {
        let pending = slots::of_pending_pods(cluster, group);
        let mut slots = Vec::from_iter(pending.into_iter().chain(&mut free_slots).take(group.missing()));
        if slots.is_empty() {
            continue;
        }
        has_slots = true;
        let image = image::for_group(cluster, platform, infrastructure, group);
        let Ok(image) = image.inspect_err(|it| _ = problem.get_or_insert(it.clone())) else { continue };
        let vm = NewVm { group, image: &image, accelerator: infrastructure.accelerator };
        let destination = match platform.destination(cluster, infrastructure.home, &vm) {
            Ok(destination) => destination,
            Err(no_host) => {
                problem.get_or_insert(no_host.clone());
                scheduling_problem = Some(no_host);
                continue;
            }
        };
        // A packed node follows the one before it, and a spread control-plane node avoids it. So the scheduler must
        // place one before the next is created.
        if matches!(destination, Destination::AnyOf(_)) && (group.is_control_plane() || !group.placement.spreads()) {
            slots.truncate(1);
        }
        for slot in slots {
            if !is_granted(infrastructure, in_use.and(&group.machine)) {
                break;
            }
            in_use = in_use.and(&group.machine);
            match platform.choose_host(cluster, &vm, slot, &destination, plan) {
                Ok(host) => create(specs::for_group(cluster, &vm, slot, host), plan),
                Err(waiting) => {
                    scheduling_problem = Problem::worst(scheduling_problem.iter().chain([&waiting])).cloned()
                }
            }
        }
    }
    // While a node is still joining or leaving, a slot may yet become free.
    let is_stuck =
        !growing.is_empty() && !has_slots && cluster.nodes.iter().all(|node| node.phase == NodePhase::Joined);
    let problem = problem.or(scheduling_problem.clone()).or_else(|| is_stuck.then(|| slots::none_free(cluster)));
    NodesReport { problem, scheduling_problem }
}
