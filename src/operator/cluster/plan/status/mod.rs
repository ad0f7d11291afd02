//! The one place where a cluster's conditions and phase are worked out. It changes nothing and plans nothing.
//!
//! # Why a cluster is not Ready
//!
//! `Ready` is True when four conditions are: `InfrastructureReady`, `ControlPlaneReady`, `NodesReady` and `DNSHealthy`.
//! Otherwise it repeats the reason and the message of one of them: the first that is stalled, or else the first that is
//! False, or else the first that is Unknown.
//!
//! - [`summarize`] asks `stages.rs` for the four. That asks `node.rs` about each node.
//! - [`summarize_obstacle`] gives all four the same cause. That is for a cluster which is paused, at rest or being
//!   deleted, or for which the `infrastructure` step has failed, as for want of quota, a host or a node image.

mod egress;
mod health;
mod node;
mod restore;
mod stages;

use std::time::Duration;

use super::{
    PlanBuilder, addons::AddonsReport, control_plane::ControlPlaneReport, guests::GuestsReport,
    infrastructure::InfrastructureReport, nodes::NodesReport, pools::PoolsReport, repair::RepairReport,
};
use crate::{
    api::{
        cluster::{LocalClusterStatus, Phase},
        conditions::{
            self, ACCELERATED, CONTROL_PLANE_READY, EGRESS_HEALTHY, EXPIRING, HIBERNATED, MEMORY_RESTORED,
            PORTS_PUBLISHED, READY, RESTORED, Reason, STAGES, STOPPED, Truth, Verdict, api_time,
        },
        machine::{Acceleration, Accelerator},
        node_vm::VmState,
    },
    k8s::ObjectExt,
    nested::ApiState,
    operator::{
        cluster::state::{ClusterState, Goal},
        node_statuses::{NodeStatus, NodeStatuses},
        platform::Platform,
        problem::Problem,
    },
};

#[cfg(test)]
pub use {egress::verdict as egress_verdict, health::findings};

/// How long a new session may take to look at the cluster, before the stored conditions are given up.
const WARM_UP: Duration = Duration::from_secs(30);

/// What the steps have found.
pub struct Reports<'a> {
    pub pools: PoolsReport,
    pub infrastructure: InfrastructureReport<'a>,
    pub nodes: NodesReport,
    pub repair: RepairReport,
    pub control_plane: ControlPlaneReport,
    pub guests: GuestsReport,
    pub addons: AddonsReport,
}

/// What goes into the conditions.
struct Findings {
    /// `InfrastructureReady`, `ControlPlaneReady`, `NodesReady` and `DNSHealthy`.
    stages: [Verdict; 4],
    /// The first problem that will stay until someone acts.
    stall: Option<Verdict>,
    /// Set where the goal fixes the phase. Otherwise the phase follows from the conditions.
    phase: Option<Phase>,
    ports_published: Option<Verdict>,
    /// What keeps the whole cluster from getting its nodes.
    obstacle: Option<Problem>,
    nodes: Vec<NodeStatus>,
}

/// The status of a cluster that is to run. `None` while a restarted operator has yet to look at a cluster that was
/// healthy, which would otherwise turn Unknown for that moment.
pub fn summarize(
    cluster: &ClusterState,
    platform: &dyn Platform,
    reports: &Reports,
    plan: &PlanBuilder,
) -> Option<(LocalClusterStatus, NodeStatuses)> {
    let nested = &cluster.observed.nested;
    let is_looking = nested.api == ApiState::Connecting || nested.api == ApiState::Answering && !nested.probed;
    let was_up = conditions::is_true(&cluster.status.conditions, CONTROL_PLANE_READY);
    if is_looking && was_up && reports.addons.has_session && cluster.observed.nested_for < WARM_UP {
        return None;
    }
    let context = Context { cluster, platform, reports, plan };
    let nodes = Vec::from_iter(cluster.nodes.iter().map(|it| node::status(&context, it)));
    let obstacles = [
        &reports.pools.problem,
        &cluster.hibernation_problem,
        &reports.nodes.problem,
        &reports.infrastructure.quota_problem,
    ];
    let obstacle = obstacles.into_iter().flatten().next().cloned();
    let stages = [
        stages::infrastructure(&context),
        stages::control_plane(&context),
        stages::nodes(&context, &obstacle, &nodes),
        stages::dns(&context),
    ];
    let mut status = plan.recorded_status().clone();
    if stages[3].verdict.is_true() && nested.dns_pods.iter().all(|pod| pod.ready) {
        status.dns_repairs.clear();
    }
    let findings = Findings {
        stall: stages.iter().find(|stage| stage.stalled).map(|stage| stage.verdict.clone()),
        stages: stages.map(|stage| stage.verdict),
        phase: None,
        ports_published: reports.infrastructure.ports_published.clone(),
        obstacle,
        nodes,
    };
    Some(conclude(cluster, status, findings))
}

/// All that the conditions of a running cluster are worked out from.
struct Context<'a> {
    cluster: &'a ClusterState<'a>,
    platform: &'a dyn Platform,
    reports: &'a Reports<'a>,
    plan: &'a PlanBuilder,
}

/// The status of a cluster that one thing keeps from being built or observed.
pub fn summarize_obstacle(
    cluster: &ClusterState,
    obstacle: Problem,
    phase: Option<Phase>,
    plan: &PlanBuilder,
) -> (LocalClusterStatus, NodeStatuses) {
    let mut status = plan.recorded_status().clone();
    // Where no node runs, no URL works, unless its use wakes the cluster.
    if matches!(cluster.goal, Goal::Hibernate | Goal::Stop | Goal::RollBack | Goal::Expire | Goal::TearDown)
        && !status.asleep
    {
        status.registry = None;
        for service in &mut status.services {
            (service.url, service.external_url) = (None, None);
            service.reason = Some(obstacle.verdict.message.clone());
        }
    }
    let findings = Findings {
        stages: std::array::from_fn(|_| obstacle.verdict.clone()),
        stall: obstacle.stalled.then(|| obstacle.verdict.clone()),
        phase,
        ports_published: None,
        obstacle: Some(obstacle),
        nodes: cluster.nodes.iter().map(|it| node::unobserved(it)).collect(),
    };
    conclude(cluster, status, findings)
}

fn ready(stages: &[Verdict], stall: Option<&Verdict>) -> Verdict {
    let unmet = stages.iter().filter(|verdict| !verdict.is_true());
    match (stall, unmet.min_by_key(|verdict| verdict.truth == Truth::Unknown)) {
        (Some(stall), _) => Verdict::no(stall.reason, &stall.message),
        (None, Some(unmet)) => unmet.clone(),
        (None, None) => Verdict::yes(Reason::Ready, "every node is Ready, and DNS works on each"),
    }
}

/// The phase of a cluster that is to run and is not stalled.
fn running_phase(cluster: &ClusterState, ready: &Verdict, stages: &[Verdict]) -> Phase {
    let lacks_room = matches!(
        ready.reason,
        Reason::InsufficientMemory | Reason::InsufficientDisk | Reason::Unschedulable | Reason::QuotaExceeded
    );
    match cluster.status.first_ready_at {
        _ if ready.is_true() => Phase::Ready,
        _ if cluster.status.has_slept => Phase::Resuming,
        Some(_) if stages.iter().all(|verdict| verdict.is_true() || verdict.reason.is_progress()) => Phase::Updating,
        Some(_) => Phase::Degraded,
        None if lacks_room || cluster.nodes.iter().all(|node| node.vm.state() == VmState::Pending) => Phase::Pending,
        None => Phase::Provisioning,
    }
}

fn accelerated(cluster: &ClusterState, accelerator: Option<Accelerator>) -> Verdict {
    let observed = cluster.observed;
    match (accelerator, cluster.resolved.acceleration) {
        (Some(Accelerator::Kvm), _) => Verdict::yes(Reason::KVM, "every VM runs on KVM"),
        (Some(Accelerator::Emulated), Acceleration::Emulated) => {
            Verdict::no(Reason::EmulationRequested, "acceleration is Emulated")
        }
        (Some(Accelerator::Emulated), _) => {
            let host = observed.home_site().map_or(observed.hosts.first(), |site| observed.host(&site.spec.host));
            let cause = host.and_then(|host| host.status.accelerator_message.as_deref());
            let cause = cause.unwrap_or("KVM did not work when the cluster was created");
            Verdict::no(Reason::KVMUnavailable, format!("the VMs are emulated, which is many times slower: {cause}"))
        }
        (None, _) => Verdict::unknown(Reason::WaitingForInfrastructure, "the cluster has no host yet"),
    }
}

fn conclude(
    cluster: &ClusterState,
    mut status: LocalClusterStatus,
    findings: Findings,
) -> (LocalClusterStatus, NodeStatuses) {
    let Findings { mut stages, stall, phase, ports_published, obstacle, nodes } = findings;
    let (observed, generation) = (cluster.observed, cluster.observed.cluster.generation());
    if let Some(refusal) = &observed.refusal {
        stages[0] = Verdict::no(Reason::HostAPIRefused, format!("the host API refuses a step: {refusal}"));
    }
    let ready = ready(&stages, stall.as_ref());
    if ready.is_true() {
        status.has_slept = false;
        status.first_ready_at.get_or_insert_with(|| api_time(cluster.now));
    }
    status.phase = match phase {
        Some(phase) => phase,
        None if stall.is_some() => Phase::Stalled,
        None => running_phase(cluster, &ready, &stages),
    };
    let at_rest = match status.phase {
        Phase::Hibernated => Some((HIBERNATED, Verdict::yes(Reason::Hibernated, "no VM runs"))),
        Phase::Hibernating => Some((HIBERNATED, ready.clone())),
        Phase::Stopped => Some((STOPPED, Verdict::yes(Reason::Stopped, "no VM runs"))),
        Phase::Stopping => Some((STOPPED, ready.clone())),
        _ => None,
    };
    let verdicts = ([(READY, ready.clone())].into_iter().chain(STAGES.into_iter().zip(stages)))
        .chain([(ACCELERATED, accelerated(cluster, status.accelerator))])
        .chain([(EGRESS_HEALTHY, egress::verdict(observed, status.phase))])
        .chain(conditions::kstatus(&ready, stall.as_ref()))
        .chain(ports_published.map(|verdict| (PORTS_PUBLISHED, verdict)))
        .chain(at_rest)
        .chain(restore::restored(cluster, &ready).map(|verdict| (RESTORED, verdict)))
        .chain(restore::memory_restored(cluster).map(|verdict| (MEMORY_RESTORED, verdict)))
        .chain(cluster.expiry.clone().map(|expiry| (EXPIRING, expiry.verdict)));
    let before = &cluster.status.conditions;
    status.conditions = verdicts.map(|(kind, it)| it.to_condition(kind, before, generation, cluster.now)).collect();
    status.observed_generation = generation;
    status.nodes = cluster.wanted_nodes();
    status.ready_nodes = nodes.iter().filter(|node| node.ready && !node.leaving).count() as u32;
    let pools = observed.pools.iter().map(|pool| (pool.uid_str().into(), pool.generation())).collect();
    (status, NodeStatuses { pools, obstacle, nodes })
}
