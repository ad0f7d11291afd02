//! Hibernating, stopping and waking a cluster's VMs. None of it needs a Secret or the nested API. The gateways stay, and
//! with them the endpoint.

use std::{rc::Rc, sync::Arc};

use serde_json::json;

use super::{Action, PlanBuilder};
use crate::{
    api::{
        cluster::{Phase, PowerState},
        conditions::{Reason, Verdict},
        node_vm::Halt,
        quota::Usage,
    },
    operator::{
        cluster::state::{ClusterState, Goal, NodePhase, NodeState, sites, usage},
        events::Event,
        hosts::Presence,
        problem::Problem,
        summaries::{PodState, PodSummary},
    },
};

pub struct PowerReport {
    /// Why the cluster is not Ready: that it is at rest, or what it waits for to get there.
    pub problem: Problem,
    pub phase: Phase,
}

pub fn put_to_rest(cluster: &ClusterState, plan: &mut PlanBuilder) -> PowerReport {
    if cluster.goal == Goal::Hibernate { hibernate(cluster, plan) } else { stop(cluster, plan) }
}

/// A VM never wakes in the Pod that it fell asleep in, which may be on its way out.
pub fn wake_up(cluster: &ClusterState, plan: &mut PlanBuilder) {
    for node in cluster.undeleted_nodes().filter(|node| node.vm.is_to_rest() && !cluster.is_to_sleep()) {
        match idle_pod(cluster, node) {
            Some(pod) => delete_pod(pod, plan),
            None if node.vm.spec.hibernated => plan.add(Action::SetHibernated(node.vm.clone(), false)),
            None => plan.add(Action::SetHalt(node.vm.clone(), None)),
        }
    }
}

/// Sets `powerState` to Hibernated if an agent asks for that. The cluster then stays so until its user decides.
pub fn yield_memory(cluster: &ClusterState, plan: &mut PlanBuilder) {
    let shortage = sites::open(cluster.observed).find_map(|site| site.status.as_ref()?.memory_shortage.as_ref());
    if let Some(cause) = shortage.filter(|_| cluster.spec.power_state == PowerState::Running) {
        let note = format!("hibernating the cluster, since {cause}; powerState: Running resumes it");
        plan.add_with_event(
            Action::PatchSpec(json!({"powerState": PowerState::Hibernated})),
            Event::warning("HostShortOfMemory", note),
        );
    }
}

fn hibernate(cluster: &ClusterState, plan: &mut PlanBuilder) -> PowerReport {
    regrant(cluster, usage::while_hibernated(cluster.observed), plan);
    plan.record(|status| {
        status.has_slept = true;
        status.saved_memory = Some(cluster.nodes.iter().map(|node| node.vm.spec.machine.memory).sum());
    });
    for node in cluster.undeleted_nodes() {
        if !node.vm.spec.hibernated {
            plan.add(Action::SetHibernated(node.vm.clone(), true));
        }
        if let Some(pod) = idle_pod(cluster, node) {
            delete_pod(pod, plan);
        }
    }
    let awake = nodes_with_a_host(cluster).filter(|node| !node.vm.is_asleep() || has_pod(cluster, node));
    let problems = Vec::from_iter(awake.map(|node| still_awake(node)).chain(silent_agent(cluster)));
    if let Some(problem) = Problem::worst(&problems) {
        return PowerReport { problem: problem.clone(), phase: Phase::Hibernating };
    }
    if cluster.status.asleep {
        let problem = Problem::wait(Reason::Asleep, "no one has used the cluster lately; the next connection wakes it");
        return PowerReport { problem, phase: Phase::Hibernated };
    }
    let how = if cluster.has_expired() {
        "it has expired; a longer ttl resumes it"
    } else {
        "`nestkube start` or powerState: Running resumes it"
    };
    let problem = Problem::wait(Reason::Hibernated, format!("the cluster is hibernated; {how}"));
    PowerReport { problem, phase: Phase::Hibernated }
}

/// The workers shut down first, while the control plane still serves their volumes. A hibernated VM is woken, so that it
/// can shut down cleanly.
fn stop(cluster: &ClusterState, plan: &mut PlanBuilder) -> PowerReport {
    regrant(cluster, usage::while_stopped(cluster.observed), plan);
    plan.record(|status| {
        status.has_slept |= !cluster.nodes.is_empty();
        if cluster.nodes.iter().all(|node| node.vm.is_shut_down()) {
            status.saved_memory = None;
        }
    });
    let awake =
        Vec::from_iter(nodes_with_a_host(cluster).filter(|node| !node.vm.is_at_rest() || has_pod(cluster, node)));
    let has_workers =
        awake.iter().any(|node| !node.is_control_plane && !node.vm.is_at_rest() && !node.host_presence.is_lost());
    for node in awake.iter().filter(|node| node.phase != NodePhase::Deleting) {
        if let Some(pod) = idle_pod(cluster, node) {
            delete_pod(pod, plan);
        } else if node.vm.spec.hibernated {
            plan.add(Action::SetHibernated(node.vm.clone(), false));
        } else if node.vm.spec.halt != Some(Halt::Shutdown) && !(node.is_control_plane && has_workers) {
            plan.add(Action::SetHalt(node.vm.clone(), Some(Halt::Shutdown)));
        }
    }
    let stopping = (!awake.is_empty()).then(|| Problem::wait(Reason::Stopping, "shutting the nodes down"));
    if let Some(problem) = silent_agent(cluster).or(stopping) {
        return PowerReport { problem, phase: Phase::Stopping };
    }
    let how = match cluster.has_expired() {
        true => "it has outlived a quota's maxTTL; a longer one starts it",
        false => "`nestkube start` or powerState: Running starts it",
    };
    PowerReport {
        problem: Problem::wait(Reason::Stopped, format!("the cluster is stopped; {how}")),
        phase: Phase::Stopped,
    }
}

/// Changes the grant of a cluster that has one.
fn regrant(cluster: &ClusterState, usage: Usage, plan: &mut PlanBuilder) {
    let observed = cluster.observed;
    plan.grant(observed.granted.map(|_| usage.greatest(observed.service_usage())));
}

/// This includes the nodes on a lost host, whose VMs may still run.
fn nodes_with_a_host<'a>(cluster: &'a ClusterState) -> impl Iterator<Item = &'a Rc<NodeState>> + use<'a> {
    cluster.nodes.iter().filter(|node| node.host_presence != Presence::Removed)
}

fn silent_agent(cluster: &ClusterState) -> Option<Problem> {
    let node =
        nodes_with_a_host(cluster).find(|node| !node.vm.is_at_rest() && node.host_presence != Presence::Alive)?;
    let message = format!("the agent on {} is not running", node.vm.spec.host);
    Some(Problem::passing(Verdict::unknown(Reason::AgentSilent, message)))
}

fn still_awake(node: &NodeState) -> Problem {
    let message = node.vm.status.as_ref().and_then(|status| status.message.as_ref());
    match node.vm.reason().zip(message) {
        Some((reason @ (Reason::InsufficientDisk | Reason::HostError), cause)) => {
            Problem::wait(reason, format!("{} cannot be hibernated: {cause}", node.name))
        }
        _ => Problem::wait(Reason::Hibernating, "saving the nodes' memory"),
    }
}

fn has_pod(cluster: &ClusterState, node: &NodeState) -> bool {
    sites::vm_pod(cluster.observed, node.slot).is_some()
}

/// The Pod of a VM that has come to rest. It is deleted, to give its share of the host back.
fn idle_pod<'a>(cluster: &'a ClusterState, node: &NodeState) -> Option<&'a Arc<PodSummary>> {
    sites::vm_pod(cluster.observed, node.slot).filter(|_| node.vm.is_at_rest())
}

fn delete_pod(pod: &Arc<PodSummary>, plan: &mut PlanBuilder) {
    if pod.state != PodState::Deleting {
        plan.add(Action::DeleteHostPod(pod.clone()));
    }
}
