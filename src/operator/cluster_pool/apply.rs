//! Carries out a pool's steps, and writes its status and metrics.

use std::collections::BTreeMap;

use kube::{Api, Resource, ResourceExt, api::ObjectMeta};
use serde_json::json;

use super::{
    observe::Observed,
    plan::{Plan, SEED_LABEL, Step},
};
use crate::{
    api::{
        Timestamp,
        cluster::{LocalCluster, PowerState},
        cluster_pool::{LocalClusterPool, LocalClusterPoolStatus},
        conditions::{self, Reason, Verdict},
        names::{
            CLAIM_LABEL, CLAIMED_AT, CLUSTER_POOL_LABEL, CLUSTER_POOL_UID_LABEL, DIGEST_ANNOTATION, HOSTS_ANNOTATION,
        },
        snapshot::{LocalClusterSnapshot, LocalClusterSnapshotSpec},
    },
    k8s::{ObjectExt, index::Key, writes},
    operator::{
        Operator, Result,
        cluster::objects,
        events::{self, Event},
        problem::Problem,
    },
    telemetry::PoolSample,
};

fn child(pool: &LocalClusterPool, name: &str, digest: &str) -> ObjectMeta {
    let labels = [(CLUSTER_POOL_LABEL, &*pool.name_any()), (CLUSTER_POOL_UID_LABEL, pool.uid_str())];
    let annotations = Some(BTreeMap::from([(DIGEST_ANNOTATION.into(), digest.into())]));
    ObjectMeta { annotations, ..objects::owned_by(pool, name.into(), &labels) }
}

/// Returns false if the object has changed since it was read.
async fn run(operator: &Operator, observed: &Observed, digest: &str, step: &Step) -> Result<bool> {
    let (client, pool) = (&operator.client, &*observed.pool);
    let namespace = pool.namespace().unwrap_or_default();
    let clusters: Api<LocalCluster> = Api::namespaced(client.clone(), &namespace);
    let snapshots: Api<LocalClusterSnapshot> = Api::namespaced(client.clone(), &namespace);
    Ok(match step {
        Step::Bind(cluster, claim) => {
            let metadata = json!({
                "ownerReferences": [claim.controller_owner_ref(&())],
                "labels": {CLAIM_LABEL: claim.name_any()},
                "annotations": {CLAIMED_AT: observed.now},
            });
            writes::patch(
                &clusters,
                cluster,
                json!({"metadata": metadata, "spec": {"powerState": PowerState::Running}}),
            )
            .await?
        }
        Step::Create { name, spec, seed } => {
            let mut cluster =
                LocalCluster { metadata: child(pool, name, digest), spec: (**spec).clone(), status: None };
            cluster.labels_mut().extend(seed.as_ref().map(|_| (SEED_LABEL.into(), String::new())));
            let hosts = seed.as_ref().filter(|hosts| !hosts.is_empty());
            cluster.annotations_mut().extend(hosts.map(|hosts| (HOSTS_ANNOTATION.into(), hosts.join(","))));
            writes::create(&clusters, &cluster).await?
        }
        Step::Power(cluster, state) => {
            writes::patch(&clusters, cluster, json!({"spec": {"powerState": state}})).await?
        }
        Step::Delete(cluster, why) => {
            let deleted = writes::delete_unchanged(&clusters, cluster).await?;
            if deleted {
                Event::normal("ClusterDeleted", format!("deleting {}, since {why}", cluster.name_any()))
                    .publish(client, pool)
                    .await;
            }
            deleted
        }
        Step::Snapshot { name, cluster } => {
            let spec = LocalClusterSnapshotSpec::of_cluster(cluster.clone());
            writes::create(
                &snapshots,
                &LocalClusterSnapshot { metadata: child(pool, name, digest), spec, status: None },
            )
            .await?
        }
        Step::DeleteSnapshot(snapshot) => writes::delete(&snapshots, snapshot).await?,
    })
}

pub async fn apply(operator: &Operator, observed: &Observed, mut plan: Plan) -> Result<()> {
    for step in &plan.steps {
        match run(operator, observed, &plan.digest, step).await {
            Ok(true) => {}
            // The remaining steps are dropped, so that no later claim is served before this one.
            Ok(false) => {
                operator.queues.cluster_pools.enqueue(Key::of(&*observed.pool));
                return Ok(());
            }
            Err(error) => {
                let Some(refusal) = error.refusal() else { return Err(error) };
                plan.problem =
                    Some(Problem::wait(Reason::HostAPIRefused, format!("the host API refuses a step: {refusal}")));
                break;
            }
        }
    }
    report(operator, observed, plan).await
}

async fn report(operator: &Operator, observed: &Observed, Plan { status, problem, .. }: Plan) -> Result<()> {
    let (pool, before) = (&*observed.pool, observed.pool.status.clone().unwrap_or_default());
    let first_waiting = observed.waiting.get(observed.waiting.len().saturating_sub(status.waiting as usize));
    let sample = PoolSample {
        size: pool.spec.size,
        clusters: [status.ready, status.hibernated, status.size - status.prepared(), status.claimed],
        waiting: status.waiting,
        // The metric compares it with this machine's clock, which may not be the host API's.
        waiting_since: first_waiting.map(|claim| Timestamp::now() - observed.now.duration_since(claim.created_at())),
    };
    operator.metrics.set_pool(&pool.namespace().unwrap_or_default(), &pool.name_any(), Some(sample));

    let full = || Verdict::yes(Reason::Filled, format!("{} clusters are prepared", status.size));
    let ready = problem.as_ref().map_or_else(full, |problem| problem.verdict.clone());
    let readiness = (&ready, problem.is_some_and(|problem| problem.stalled));
    let conditions = conditions::of_readiness(readiness, [], &before.conditions, pool.generation(), observed.now);
    let status = LocalClusterPoolStatus { conditions, ..status };
    if status != before {
        let updated = LocalClusterPool { status: Some(status.clone()), ..pool.clone() };
        events::write_status(&operator.client, &updated, &before.conditions, &status.conditions).await?;
    }
    Ok(())
}
