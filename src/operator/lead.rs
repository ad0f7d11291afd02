//! Becoming the leader, and turning each change in the host API into the reconciles that it calls for.

use std::sync::{Arc, Mutex};

use futures::{
    Stream, StreamExt,
    stream::{self, BoxStream},
};
use kube::{Api, Client};

use super::{
    Operator, Settings, caches::Caches, claim, cluster, cluster_pool, drain_sentinel, fault, hosts, leftovers,
    migration, node_pool, proxy_logins, quota, snapshot,
};
use crate::{
    api::{cluster::LocalCluster, names},
    k8s::{
        controller::{self, Trigger},
        index::Key,
        lease::{Candidate, Observer},
    },
    nested::Watches,
    telemetry::Metrics,
};

pub fn candidate(client: &Client, settings: &Settings, identity: String) -> Candidate {
    Candidate::new(Api::namespaced(client.clone(), &settings.namespace), names::OPERATOR_LEASE.into(), identity)
}

/// Leads whenever it holds the Lease, for ever. Losing the Lease drops all that it knew.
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

/// The clusters that `affected` names for each change.
fn on<T>(
    operator: &Arc<Operator>,
    changes: impl Stream<Item = T> + Send + 'static,
    affected: impl Fn(&Operator, T) -> Vec<Key> + Send + 'static,
) -> BoxStream<'static, Key> {
    let operator = operator.clone();
    changes.flat_map(move |change| stream::iter(affected(&operator, change))).boxed()
}

fn those(operator: &Operator, test: impl Fn(&LocalCluster) -> bool) -> Vec<Key> {
    operator.caches.clusters.state_filter(test).iter().map(|cluster| Key::of(&**cluster)).collect()
}

async fn lead(client: Client, settings: Arc<Settings>, metrics: Metrics) {
    migration::run(&client, &settings.namespace).await;
    let (caches, changes) = Caches::open(&client, &settings);
    let (wake_cluster, woken_clusters) = Trigger::new();
    let ((wake_pool, woken_pools), (wake_quota, woken_quotas)) = (Trigger::new(), Trigger::new());
    let ((wake_snapshot, woken_snapshots), (wake_claim, woken_claims)) = (Trigger::new(), Trigger::new());
    let ((wake_cluster_pool, woken_cluster_pools), (wake_fault, woken_faults)) = (Trigger::new(), Trigger::new());
    let operator = Arc::new(Operator {
        client,
        watches: Arc::new(Watches::new(settings.policy.watched_clusters)),
        settings,
        metrics: metrics.clone(),
        caches,
        started: tokio::sync::OnceCell::new(),
        agent_leases: Observer::default(),
        wake_cluster,
        wake_pool,
        wake_quota,
        wake_snapshot,
        wake_cluster_pool,
        wake_claim,
        wake_fault,
        ledger: Mutex::default(),
        closed: Mutex::default(),
        connections: Mutex::default(),
        node_statuses: Mutex::default(),
        refusals: Mutex::default(),
        held_since: Mutex::default(),
        made: Mutex::default(),
        sources: Mutex::default(),
    });

    let triggers = stream::select_all([
        on(&operator, changes.clusters, |operator, cluster| {
            operator.forget_if_gone(&cluster);
            operator.wake_faults_of(&Key::of(&*cluster));
            snapshot::hear_of_cluster(operator, &cluster);
            cluster_pool::hear_of(operator, &*cluster);
            vec![Key::of(&*cluster)]
        }),
        on(&operator, changes.snapshots, |operator, changed| {
            snapshot::hear_of(operator, &changed);
            cluster_pool::hear_of(operator, &*changed);
            those(operator, |cluster| snapshot::is_needed_by(&changed, cluster))
        }),
        on(&operator, changes.host_snapshots, |operator, files| {
            operator.wake_snapshot.enqueue(Key::of(&*files));
            Vec::new()
        }),
        on(&operator, changes.cluster_pools, |operator, pool| {
            cluster_pool::hear_of_pool(operator, &pool);
            Vec::new()
        }),
        on(&operator, changes.claims, |operator, claim| {
            operator.wake_claim.enqueue(Key::of(&*claim));
            operator.wake_cluster_pool.enqueue(Key::of(&*claim).beside(&claim.spec.pool_name));
            Vec::new()
        }),
        on(&operator, changes.workers, |operator, cluster| {
            operator.wake_pools_of(&cluster);
            operator.wake_faults_of(&cluster);
            vec![cluster]
        }),
        on(&operator, changes.children, |operator, cluster| {
            operator.wake_faults_of(&cluster);
            vec![cluster]
        }),
        on(&operator, changes.limits, |operator, namespace| {
            operator.wake_quotas_in(&namespace);
            those(operator, |cluster| cluster.metadata.namespace.as_deref() == Some(namespace.parts().0))
        }),
        on(&operator, changes.pod_addresses, |operator, namespace| {
            let has_private_ports = |cluster: &LocalCluster| {
                let sites = operator.caches.sites.get(&Key::of(cluster));
                sites.iter().flat_map(|site| &site.spec.ports).any(|port| port.private)
            };
            those(operator, |it| it.metadata.namespace.as_deref() == Some(namespace.parts().0) && has_private_ports(it))
        }),
        on(&operator, changes.quotas, |operator, quota| {
            operator.wake_quota.enqueue(Key::of(&*quota));
            operator.wake_clusters_over_quota(&Key::of(&*quota));
            Vec::new()
        }),
        on(&operator, changes.hosts.ready_chunks(1000), |operator, _| those(operator, |_| true)),
        on(&operator, changes.nodes.ready_chunks(1000), |operator, _| {
            operator.close_host_ranges();
            those(operator, |_| true)
        }),
        on(&operator, changes.leases, |_, _| Vec::new()),
        woken_clusters.boxed(),
    ]);
    let caches = &operator.caches;
    let for_cluster = |key: &Key| Some(cluster::reconcile(operator.clone(), key.find_in(&caches.clusters)?));
    let for_pool = |key: &Key| Some(node_pool::reconcile(operator.clone(), caches.pools.find(key)?));
    let for_quota = |key: &Key| Some(quota::reconcile(operator.clone(), key.find_in(&caches.quotas)?));
    let for_snapshot = |key: &Key| Some(snapshot::reconcile(operator.clone(), key.find_in(&caches.snapshots)?));
    let for_cluster_pool =
        |key: &Key| Some(cluster_pool::reconcile(operator.clone(), key.find_in(&caches.cluster_pools)?));
    let for_claim = |key: &Key| Some(claim::reconcile(operator.clone(), key.find_in(&caches.claims)?));
    let for_fault = |key: &Key| Some(fault::reconcile(operator.clone(), caches.faults.find(key)?));
    tokio::join!(
        hosts::follow(&operator),
        hosts::tend_tombstones(&operator),
        drain_sentinel::maintain(&operator),
        leftovers::sweep(&operator),
        proxy_logins::sweep(&operator),
        controller::run("localcluster", triggers, &metrics, for_cluster),
        controller::run("nodefault", woken_faults, &metrics, for_fault),
        controller::run("nodepool", woken_pools, &metrics, for_pool),
        controller::run("localclusterquota", woken_quotas, &metrics, for_quota),
        controller::run("localclustersnapshot", woken_snapshots, &metrics, for_snapshot),
        controller::run("localclusterpool", woken_cluster_pools, &metrics, for_cluster_pool),
        controller::run("localclusterclaim", woken_claims, &metrics, for_claim),
    );
}
