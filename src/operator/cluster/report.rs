//! Reporting a plan's findings: in the cluster's status, in Events, in metrics, and to the NodePool controller.

use std::collections::BTreeMap;

use kube::ResourceExt;

use super::{observe::Observed, plan::Plan};
use crate::{
    api::{
        cluster::{LocalCluster, LocalClusterStatus, Phase},
        conditions::{
            self, ACCELERATED, EGRESS_HEALTHY, HIBERNATED, MEMORY_RESTORED, PORTS_PUBLISHED, READY, RESTORED, Reason,
            STAGES, STOPPED, Truth, Verdict,
        },
    },
    k8s::{clock, index::Key, writes},
    nested::dns,
    operator::{
        Operator, Result,
        events::Event,
        expiry,
        node_statuses::{NodeStatus, NodeStatuses},
        triggers,
    },
    telemetry::{ClusterSample, NodeSample, ProbeSample},
};

/// The `stage` label of each of [`STAGES`].
const STAGE_LABELS: [&str; 4] = ["infrastructure", "control_plane", "nodes", "dns"];

/// Returns false if the cluster has changed since it was observed. The plan is then out of date, and must not be
/// applied.
pub async fn publish(operator: &Operator, observed: &Observed, plan: &Plan) -> Result<bool> {
    let (cluster, key) = (&*observed.cluster, Key::of(&*observed.cluster));
    let Some((status, node_statuses)) = &plan.report else { return Ok(true) };
    operator.metrics.set_cluster(key.namespace(), key.name(), Some(sample(observed, status, node_statuses)));
    let before = cluster.status.clone().unwrap_or_default();
    if before != *status {
        let updated = LocalCluster { status: Some(status.clone()), ..cluster.clone() };
        if !writes::replace_status(&writes::api_of(&operator.client, cluster), &updated).await? {
            return Ok(false);
        }
        if before.first_ready_at.is_none() && status.first_ready_at.is_some() {
            record_stages(operator, cluster, status);
        }
        for event in events(&before, status) {
            event.publish(&operator.client, cluster).await;
        }
    }
    let previous = operator.memory.with(cluster, |memory| memory.node_statuses.replace(node_statuses.clone()));
    if previous.as_ref() != Some(node_statuses) {
        triggers::enqueue_node_pools(operator, &key);
    }
    Ok(true)
}

fn events(before: &LocalClusterStatus, after: &LocalClusterStatus) -> Vec<Event> {
    let is_starting = after.first_ready_at.is_none() || after.has_slept;
    let is_expected = |reason: Reason| reason.is_progress() || (is_starting && reason.is_usual_at_start());
    let kinds =
        [&STAGES[..], &[ACCELERATED, READY, HIBERNATED, STOPPED, RESTORED, MEMORY_RESTORED, PORTS_PUBLISHED]].concat();
    let mut events = Event::of_changes(&kinds, &before.conditions, &after.conditions, is_expected);
    // Egress gets an Event only when it breaks or recovers.
    if has_broken_egress(before) || has_broken_egress(after) {
        let is_expected = |_| !has_broken_egress(after);
        events.extend(Event::of_changes(&[EGRESS_HEALTHY], &before.conditions, &after.conditions, is_expected));
    }
    events.extend(expiry::event(&before.conditions, &after.conditions));
    events
}

fn egress_works(status: &LocalClusterStatus) -> Option<bool> {
    Verdict::of(conditions::find(&status.conditions, EGRESS_HEALTHY)?)?.egress_works()
}

fn has_broken_egress(status: &LocalClusterStatus) -> bool {
    egress_works(status) == Some(false)
}

/// Records in a histogram how long each stage took, when a cluster first becomes Ready.
fn record_stages(operator: &Operator, cluster: &LocalCluster, status: &LocalClusterStatus) {
    let (Some(accelerator), Some(created)) = (status.accelerator, cluster.creation_timestamp()) else { return };
    if cluster.spec.from.is_some() {
        // A fork that was hibernated before it first ran has not spent that time provisioning.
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
    // While the nodes' state is unknown, or they are stopped on purpose, they have no series: 0 would mean an outage.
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
    let pool_of = |node: &NodeStatus| node.pool.as_ref().map(|pool| pool.name.clone()).unwrap_or_default();
    let awake = || observed.vms.iter().filter(|vm| !vm.is_at_rest());
    ClusterSample {
        conditions: status.conditions.iter().map(|found| (found.type_.clone(), found.status.clone())).collect(),
        egress_healthy: egress_works(status),
        certificates_expire_at: status.certificates_expire_at.as_ref().map(|time| time.0),
        cpus: awake().map(|vm| vm.spec.machine.cpus).sum(),
        memory: awake().map(|vm| vm.spec.machine.memory).sum(),
        used_memory: awake().filter_map(|vm| vm.used_memory()).sum(),
        nodes: staying()
            .map(|node| NodeSample { pool: pool_of(node), node: node.name.clone(), ready: node.ready })
            .collect(),
        probes: (probes.into_iter())
            .map(|((node, check), (success, seconds))| ProbeSample { node: node.into(), check, success, seconds })
            .collect(),
    }
}
