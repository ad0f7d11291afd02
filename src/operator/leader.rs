//! Leader election, and everything that runs while this process is the leader.

use std::sync::Arc;

use futures::StreamExt;
use kube::{Api, Client, runtime::reflector::Store};
use tokio::task::JoinSet;

use super::{
    Operator, Result, Settings,
    caches::Caches,
    claim, cluster, cluster_pool, drain_sentinel, fault, hosts, leftovers, migration, node_pool, proxy_logins, quota,
    snapshot,
    triggers::{self, Queues},
};
use crate::{
    api::names,
    k8s::{
        cache::Kind,
        controller::{self, Requests, Trigger, Wake},
        lease::Candidate,
    },
    telemetry::Metrics,
};

pub fn candidate(client: &Client, settings: &Settings, identity: String) -> Candidate {
    Candidate::new(Api::namespaced(client.clone(), &settings.namespace), names::OPERATOR_LEASE.into(), identity)
}

/// Runs the operator whenever this process holds the Lease, and never returns. Losing the Lease cancels all reconciles
/// and drops all state in memory, because another leader may change anything from then on.
pub async fn run(client: Client, settings: Settings, lease: &Candidate, metrics: Metrics) {
    let settings = Arc::new(settings);
    loop {
        metrics.set_leading(false);
        lease.acquire().await;
        metrics.set_leading(true);
        tracing::info!(identity = lease.identity, "leading");
        tokio::select! {
            error = lease.keep() => tracing::warn!(%error, "no longer leading"),
            () = lead(client.clone(), settings.clone(), metrics.clone()) => {}
        }
    }
}

async fn lead(client: Client, settings: Arc<Settings>, metrics: Metrics) {
    migration::run(&client, &settings.namespace).await;

    // No controller may start before every cache is filled, or it would take an object that has not been listed yet
    // for missing. The changes until then are discarded, because each controller starts by reconciling all its objects.
    let (caches, mut changes) = Caches::open(&client, &settings);
    changes.by_ref().take_until(caches.filled()).count().await;

    let (clusters, cluster_requests) = Trigger::new();
    let (node_pools, node_pool_requests) = Trigger::new();
    let (faults, fault_requests) = Trigger::new();
    let (quotas, quota_requests) = Trigger::new();
    let (snapshots, snapshot_requests) = Trigger::new();
    let (cluster_pools, cluster_pool_requests) = Trigger::new();
    let (claims, claim_requests) = Trigger::new();
    let queues = Queues { clusters, node_pools, faults, quotas, snapshots, cluster_pools, claims };
    let operator = Arc::new(Operator::new(client, settings, metrics, caches, queues));

    let caches = &operator.caches;
    let mut controllers = Controllers { operator: operator.clone(), tasks: JoinSet::new() };
    controllers.spawn("localcluster", &caches.clusters, cluster_requests, cluster::reconcile);
    controllers.spawn("nodepool", &caches.node_pools, node_pool_requests, node_pool::reconcile);
    controllers.spawn("nodefault", &caches.node_faults, fault_requests, fault::reconcile);
    controllers.spawn("localclusterquota", &caches.quotas, quota_requests, quota::reconcile);
    controllers.spawn("localclustersnapshot", &caches.snapshots, snapshot_requests, snapshot::reconcile);
    controllers.spawn("localclusterpool", &caches.cluster_pools, cluster_pool_requests, cluster_pool::reconcile);
    controllers.spawn("localclusterclaim", &caches.claims, claim_requests, claim::reconcile);

    tokio::join!(
        triggers::dispatch(&operator, changes),
        hosts::monitor(&operator),
        hosts::manage_tombstones(&operator),
        drain_sentinel::maintain(&operator),
        leftovers::sweep(&operator),
        proxy_logins::sweep(&operator),
    );
}

/// The running controllers. Dropping this stops them.
struct Controllers {
    operator: Arc<Operator>,
    tasks: JoinSet<()>,
}

impl Controllers {
    fn spawn<K: Kind, Work: Future<Output = Result<Wake>> + Send + 'static>(
        &mut self,
        name: &'static str,
        store: &Store<K>,
        requests: Requests,
        reconcile: fn(Arc<Operator>, Arc<K>) -> Work,
    ) {
        let metrics = self.operator.metrics.clone();
        self.tasks.spawn(controller::run(name, store.clone(), requests, metrics, self.operator.clone(), reconcile));
    }
}
