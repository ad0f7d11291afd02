//! Which change in the host API leads to which reconciles.

use futures::{StreamExt, stream::BoxStream};
use kube::{Resource, ResourceExt};

use super::{Operator, caches::Change, claim, cluster, cluster_pool, snapshot};
use crate::{
    api::{
        cluster::LocalCluster,
        cluster_pool::LocalClusterPool,
        conditions::Reason,
        names::{CLAIM_LABEL, CLUSTER_POOL_LABEL},
        snapshot::LocalClusterSnapshot,
    },
    k8s::{ObjectExt, controller::Trigger, index::Key},
};

/// The work queue of each controller.
pub struct Queues {
    pub clusters: Trigger,
    pub node_pools: Trigger,
    pub faults: Trigger,
    pub quotas: Trigger,
    pub snapshots: Trigger,
    pub cluster_pools: Trigger,
    pub claims: Trigger,
}

/// Enqueues the reconciles that each change calls for. Reading `changes` also keeps the caches current.
pub async fn dispatch(operator: &Operator, mut changes: BoxStream<'static, Change>) {
    while let Some(change) = changes.next().await {
        on_change(operator, change);
    }
}

fn on_change(operator: &Operator, change: Change) {
    let queues = &operator.queues;
    match change {
        Change::Cluster(changed) => {
            cluster::forget_if_gone(operator, &changed);
            queues.clusters.enqueue(Key::of(&*changed));
            enqueue_faults(operator, &Key::of(&*changed));
            enqueue_snapshots_waiting_for(operator, &changed);
            enqueue_pool_and_claim(operator, &*changed);
        }
        Change::Workers { cluster } => {
            enqueue_node_pools(operator, &cluster);
            enqueue_faults(operator, &cluster);
            queues.clusters.enqueue(cluster);
        }
        Change::Children { cluster } => {
            enqueue_faults(operator, &cluster);
            queues.clusters.enqueue(cluster);
        }
        Change::Snapshot(changed) => {
            snapshot::forget_if_gone(operator, &changed);
            queues.snapshots.enqueue(Key::of(&*changed));
            enqueue_pool_and_claim(operator, &*changed);
            enqueue_clusters(operator, |cluster| snapshot::is_needed_by(&changed, cluster));
        }
        // A HostSnapshot has the name of its LocalClusterSnapshot.
        Change::HostSnapshot(files) => queues.snapshots.enqueue(Key::of(&*files)),
        Change::ClusterPool(pool) => {
            cluster_pool::forget_if_gone(operator, &pool);
            queues.cluster_pools.enqueue(Key::of(&*pool));
            enqueue_claims_waiting_for(operator, &pool);
        }
        Change::Claim(claim) => {
            queues.claims.enqueue(Key::of(&*claim));
            queues.cluster_pools.enqueue(Key::of(&*claim).beside(&claim.spec.pool_name));
        }
        Change::Quota(quota) => {
            queues.quotas.enqueue(Key::of(&*quota));
            enqueue_clusters_over_quota(operator, &Key::of(&*quota));
        }
        Change::QuotaLimits { namespace } => {
            enqueue_quotas(operator, &namespace);
            enqueue_clusters(operator, |cluster| is_in(cluster, &namespace));
        }
        Change::PodAddresses { namespace } => {
            enqueue_clusters(operator, |cluster| is_in(cluster, &namespace) && has_private_ports(operator, cluster));
        }
        Change::Hosts => enqueue_clusters(operator, |_| true),
        Change::Nodes => {
            operator.update_closed_ranges();
            enqueue_clusters(operator, |_| true);
        }
        // Only a Lease's expiry matters, which is no change. `hosts::monitor` polls for it.
        Change::Lease => {}
    }
}

fn is_in(cluster: &LocalCluster, namespace: &Key) -> bool {
    cluster.metadata.namespace.as_deref() == Some(namespace.namespace())
}

fn has_private_ports(operator: &Operator, cluster: &LocalCluster) -> bool {
    let sites = operator.caches.sites.get(&Key::of(cluster));
    sites.iter().flat_map(|site| &site.spec.ports).any(|port| port.private)
}

pub fn enqueue_clusters(operator: &Operator, is_affected: impl Fn(&LocalCluster) -> bool) {
    for cluster in operator.caches.clusters.state_filter(is_affected) {
        operator.queues.clusters.enqueue(Key::of(&*cluster));
    }
}

pub fn enqueue_node_pools(operator: &Operator, cluster: &Key) {
    for pool in operator.caches.pools.get(cluster) {
        operator.queues.node_pools.enqueue(Key::of(&*pool));
    }
}

fn enqueue_faults(operator: &Operator, cluster: &Key) {
    for fault in operator.caches.faults.get(cluster) {
        operator.queues.faults.enqueue(Key::of(&*fault));
    }
}

/// Enqueues the quotas in the namespace of `object`, after the usage there has changed.
pub fn enqueue_quotas(operator: &Operator, object: &Key) {
    let quotas = operator.caches.quotas_by_namespace.get(&object.beside(""));
    // Clusters that wait for room are normally enqueued when a quota's status changes. The default quota has no status.
    if quotas.is_empty() && operator.settings.platform().default_quota().is_some() {
        enqueue_clusters_over_quota(operator, object);
    }
    for quota in quotas {
        operator.queues.quotas.enqueue(Key::of(&*quota));
    }
}

fn enqueue_clusters_over_quota(operator: &Operator, namespace: &Key) {
    let is_over_quota = |cluster: &LocalCluster| {
        let mut conditions = cluster.status.iter().flat_map(|status| &status.conditions);
        conditions.any(|condition| condition.reason == Reason::QuotaExceeded.as_str())
    };
    enqueue_clusters(operator, |cluster| is_in(cluster, namespace) && is_over_quota(cluster));
}

/// Enqueues the snapshots that are yet to capture `cluster`, and the deleted and temporary ones, which may wait for it.
fn enqueue_snapshots_waiting_for(operator: &Operator, cluster: &LocalCluster) {
    let is_waiting = |snapshot: &LocalClusterSnapshot| {
        let will_capture_it = snapshot.spec.cluster_name == cluster.metadata.name && snapshot.source().is_none();
        snapshot.metadata.namespace == cluster.metadata.namespace
            && (will_capture_it || snapshot.is_deleting() || snapshot.spec.temporary)
    };
    for snapshot in operator.caches.snapshots.state_filter(is_waiting) {
        operator.queues.snapshots.enqueue(Key::of(&*snapshot));
    }
}

/// Enqueues the LocalClusterPool that created a cluster or a snapshot, and the claim that it was given to.
fn enqueue_pool_and_claim(operator: &Operator, object: &impl Resource) {
    if let Some(pool) = object.label(CLUSTER_POOL_LABEL) {
        operator.queues.cluster_pools.enqueue(Key::of(object).beside(pool));
    }
    if let Some(claim) = object.label(CLAIM_LABEL) {
        operator.queues.claims.enqueue(Key::of(object).beside(claim));
    }
}

fn enqueue_claims_waiting_for(operator: &Operator, pool: &LocalClusterPool) {
    let (namespace, name) = (&pool.metadata.namespace, pool.name_any());
    for waiting in operator.caches.claims.state_filter(|candidate| claim::waits_for(candidate, namespace, &name)) {
        operator.queues.claims.enqueue(Key::of(&*waiting));
    }
}
