//! Computes a NodePool's finalizer and status. This is a pure function.

use std::cmp::Ordering;

use kube::ResourceExt;

use super::observe::Observed;
use crate::{
    api::{
        conditions::{self, Reason, Verdict},
        names::{OPERATOR_FINALIZER, POOL_LABEL},
        pool::{NodePool, NodePoolStatus},
    },
    k8s::ObjectExt,
    operator::{
        node_statuses::{NodeStatus, NodeStatuses},
        problem::Problem,
    },
};

#[derive(Debug, PartialEq)]
pub enum Plan {
    SetFinalizer(bool),
    Report(NodePoolStatus),
    /// The cluster controller has yet to see this generation, and enqueues the pool when it has.
    Wait,
}

pub fn plan(pool: &NodePool, observed: &Observed) -> Plan {
    let deleting = pool.is_deleting();
    match (pool.has_finalizer(OPERATOR_FINALIZER), deleting) {
        (false, false) => return Plan::SetFinalizer(true),
        (true, true) if observed.vms == 0 => return Plan::SetFinalizer(false),
        _ => {}
    }
    let generation = pool.generation();
    let no_cluster = NodeStatuses {
        obstacle: Some(Problem::passing(Verdict::no(
            Reason::ClusterNotFound,
            format!("waiting for the LocalCluster {} to be created in this namespace", pool.spec.cluster_name),
        ))),
        ..NodeStatuses::default()
    };
    let node_statuses = match &observed.node_statuses {
        _ if !observed.cluster_exists => &no_cluster,
        Some(node_statuses) if node_statuses.pools.get(pool.uid_str()) == Some(&generation) => node_statuses,
        _ => return Plan::Wait,
    };

    let is_member = |node: &&NodeStatus| node.pool.as_ref().is_some_and(|owner| owner.uid == pool.uid_str());
    let nodes: Vec<&NodeStatus> = node_statuses.nodes.iter().filter(is_member).collect();
    let count = |test: fn(&NodeStatus) -> bool| nodes.iter().filter(|node| !node.leaving && test(node)).count() as u32;
    let (staying, wanted) = (count(|_| true), if deleting { 0 } else { pool.spec.replicas });
    let scaling = match staying.cmp(&wanted) {
        Ordering::Less => {
            Some(Problem::wait(Reason::WaitingForInfrastructure, format!("{staying} of {wanted} workers have a VM")))
        }
        Ordering::Greater => {
            Some(Problem::wait(Reason::Draining, format!("{staying} workers are more than the {wanted} wanted")))
        }
        Ordering::Equal => None,
    };
    let problem = Problem::worst(
        node_statuses.obstacle.iter().chain(nodes.iter().filter_map(|node| node.problem.as_ref())).chain(&scaling),
    );
    let ready = problem.map_or_else(
        || Verdict::yes(Reason::AllNodesReady, format!("{wanted} of {wanted} workers are Ready")),
        |problem| problem.verdict.clone(),
    );
    let stalled = problem.is_some_and(|problem| problem.stalled);

    let previous = pool.status.as_ref().map_or(&[][..], |status| &status.conditions);
    Plan::Report(NodePoolStatus {
        observed_generation: generation,
        replicas: nodes.len() as u32,
        ready_replicas: count(|node| node.ready),
        up_to_date_replicas: count(|node| node.up_to_date),
        selector: Some(format!("{POOL_LABEL}={}", pool.name_any())),
        conditions: conditions::of_readiness((&ready, stalled), [], previous, generation, observed.now),
    })
}
