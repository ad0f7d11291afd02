//! Telling what a plan found: in the status, in Events, in metrics, and to the cluster's pools.

use std::collections::BTreeMap;

use kube::ResourceExt;

use super::{backlog, observe::Observed, plan::Plan};
use crate::{
    api::{
        cluster::{LocalCluster, LocalClusterStatus, Phase},
        conditions::{
            self, ACCELERATED, EGRESS_HEALTHY, HIBERNATED, PORTS_PUBLISHED, READY, Reason, STAGES, STOPPED, Truth,
            Verdict,
        },
    },
    k8s::{cache, clock, controller::lock, index::Key, writes},
    nested::dns,
    operator::{Operator, Result, events::Event, expiry, node_statuses::NodeStatuses},
    telemetry::{ClusterSample, NodeSample, ProbeSample},
};

/// The `stage` label of each of [`STAGES`].
const STAGE_LABELS: [&str; 4] = ["infrastructure", "control_plane", "nodes", "dns"];

/// Returns false if the cluster has changed meanwhile, so that the plan is out of date.
pub async fn publish(operator: &Operator, observed: &Observed, plan: &Plan, is_held: bool) -> Result<bool> {
    let cluster = &*observed.cluster;
    let Some((status, node_statuses)) = &plan.report else { return Ok(true) };
    operator.metrics.set_cluster(
        &cluster.namespace().unwrap_or_default(),
        &cluster.name_any(),
        Some(sample(observed, status, node_statuses)),
    );
    let before = cluster.status.clone().unwrap_or_default();
    if before != *status && (!is_held || backlog::differ_in_records(&before, status)) {
        let updated = LocalCluster { status: Some(status.clone()), ..cluster.clone() };
        if !writes::replace_status(&writes::api_of(&operator.client, cluster), &updated).await? {
            return Ok(false);
        }
        if before.first_ready_at.is_none() && status.first_ready_at.is_some() {
            record_stages(operator, cluster, status);
        }
        let starting = status.first_ready_at.is_none() || status.has_slept;
        let is_expected = |reason: Reason| reason.is_progress() || starting && reason.is_usual_at_start();
        let kinds = [&STAGES[..], &[ACCELERATED, READY, HIBERNATED, STOPPED, PORTS_PUBLISHED]].concat();
        let mut events = Event::of_changes(&kinds, &before.conditions, &status.conditions, is_expected);
        if has_broken_egress(&before) || has_broken_egress(status) {
            let is_no_fault = |_| !has_broken_egress(status);
            events.extend(Event::of_changes(&[EGRESS_HEALTHY], &before.conditions, &status.conditions, is_no_fault));
        }
        for event in events.into_iter().chain(expiry::event(&before.conditions, &status.conditions)) {
            event.publish(&operator.client, cluster).await;
        }
    }
    let mut all = lock(&operator.node_statuses);
    if all
        .get(cache::uid(cluster))
        .is_none_or(|told| told != node_statuses && (!is_held || told.pools != node_statuses.pools))
    {
        all.insert(cache::uid(cluster).into(), node_statuses.clone());
        operator.wake_pools_of(&Key::of(cluster));
    }
    Ok(true)
}

fn egress_works(status: &LocalClusterStatus) -> Option<bool> {
    Verdict::of(conditions::find(&status.conditions, EGRESS_HEALTHY)?)?.egress_works()
}

fn has_broken_egress(status: &LocalClusterStatus) -> bool {
    egress_works(status) == Some(false)
}

fn record_stages(operator: &Operator, cluster: &LocalCluster, status: &LocalClusterStatus) {
    let (Some(accelerator), Some(created)) = (status.accelerator, cluster.creation_timestamp()) else { return };
    if cluster.spec.from.is_some() {
        // One that slept first has not been on its way all that time.
        if cluster.status.as_ref().is_some_and(|before| !before.has_slept) {
            operator.metrics.provisioned("fork", accelerator, clock::now().duration_since(created.0).as_secs_f64());
        }
        return;
    }
    let mut reached = created.0;
    for (kind, label) in STAGES.into_iter().zip(STAGE_LABELS) {
        let at = conditions::find(&status.conditions, kind)
            .map_or(reached, |condition| condition.last_transition_time.0.max(reached));
        operator.metrics.provisioned(label, accelerator, at.duration_since(reached).as_secs_f64());
        reached = at;
    }
    operator.metrics.provisioned("total", accelerator, reached.duration_since(created.0).as_secs_f64());
}

fn sample(observed: &Observed, status: &LocalClusterStatus, node_statuses: &NodeStatuses) -> ClusterSample {
    // The nodes of a cluster that is not being observed have no series, since 0 would say that they are down.
    let is_observed = node_statuses.obstacle.iter().all(|obstacle| obstacle.verdict.truth != Truth::Unknown)
        && ![Phase::Hibernated, Phase::Stopped].contains(&status.phase);
    let staying = || node_statuses.nodes.iter().filter(|node| is_observed && !node.leaving);
    let mut probes: BTreeMap<(&str, &'static str), (bool, f64)> = BTreeMap::new();
    for node in staying() {
        for result in dns::fresh_results(&observed.nested, &node.name, observed.now).unwrap_or_default() {
            let (success, seconds) = probes.entry((&node.name, result.check.label())).or_insert((true, 0.0));
            (*success, *seconds) = (*success && result.failure.is_none(), seconds.max(result.seconds));
        }
    }
    let pool_of = |node: &crate::operator::node_statuses::NodeStatus| {
        node.pool.as_ref().map(|pool| pool.name.clone()).unwrap_or_default()
    };
    let awake = || observed.vms.iter().filter(|vm| !vm.is_at_rest());
    ClusterSample {
        conditions: status.conditions.iter().map(|it| (it.type_.clone(), it.status.clone())).collect(),
        egress_healthy: egress_works(status),
        certificates_expire_at: status.certificates_expire_at.as_ref().map(|time| time.0),
        cpus: awake().map(|vm| vm.spec.machine.cpus).sum(),
        memory: awake().map(|vm| vm.spec.machine.memory).sum(),
        nodes: staying()
            .map(|node| NodeSample { pool: pool_of(node), node: node.name.clone(), ready: node.ready })
            .collect(),
        probes: (probes.into_iter())
            .map(|((node, check), (success, seconds))| ProbeSample { node: node.into(), check, success, seconds })
            .collect(),
    }
}
