//! The operator decides, and never touches a host: it writes what agents are to make, and proves what they have made.

mod caches;
mod claim;
mod cluster;
mod cluster_pool;
mod drain_sentinel;
mod events;
mod expiry;
mod fault;
mod hosts;
mod lead;
mod leftovers;
mod migration;
mod node_pool;
mod node_statuses;
mod problem;
mod proxy_logins;
mod quota;
mod settings;
mod snapshot;
mod summaries;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Instant,
};

use ipnet::IpNet;
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client, Resource, ResourceExt, runtime::reflector::ObjectRef};
pub use lead::{candidate, run};
pub use settings::{Pods, Policy, Settings};
use summaries::SecretSummary;
use tokio::sync::OnceCell;

use crate::{
    api::{
        cluster::LocalCluster,
        conditions::Reason,
        quota::{LocalClusterQuota, Usage},
    },
    k8s::{
        self, cache,
        controller::{Trigger, lock},
        index::Key,
    },
    nested::Watches,
    telemetry::Metrics,
};

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("{}", k8s::describe(.0))]
    Api(#[from] kube::Error),
    #[error(transparent)]
    Client(#[from] k8s::Error),
    #[error("in the nested cluster: {0}")]
    Nested(#[from] crate::nested::Error),
    #[error(transparent)]
    Kubeadm(#[from] crate::kubeadm::Error),
    #[error(transparent)]
    Sealing(#[from] crate::api::sealing::Error),
    #[error("{0} is gone since it was observed")]
    Gone(&'static str),
}

impl Error {
    /// What the host API said, if it refused a step.
    fn refusal(&self) -> Option<&String> {
        match self {
            Self::Api(kube::Error::Api(status)) if [400, 403, 422].contains(&status.code) => Some(&status.message),
            _ => None,
        }
    }
}

type Result<T, E = Error> = std::result::Result<T, E>;

/// What the operator's controllers share.
struct Operator {
    client: Client,
    settings: Arc<Settings>,
    metrics: Metrics,
    caches: caches::Caches,
    started: OnceCell<()>,
    /// New with each term as leader: while no operator led, the host API may have been away for the agents too.
    agent_leases: k8s::lease::Observer,
    wake_cluster: Trigger,
    wake_pool: Trigger,
    wake_quota: Trigger,
    wake_snapshot: Trigger,
    wake_cluster_pool: Trigger,
    wake_claim: Trigger,
    wake_fault: Trigger,
    watches: Arc<Watches>,
    ledger: Mutex<quota::Ledger>,
    /// The ranges that guests cannot reach.
    closed: Mutex<Vec<IpNet>>,
    /// By the cluster's UID.
    connections: Mutex<HashMap<String, cluster::Connection>>,
    /// By the cluster's UID.
    node_statuses: Mutex<HashMap<String, node_statuses::NodeStatuses>>,
    /// By the cluster's UID: what the host API said when it refused a step of the last plan.
    refusals: Mutex<HashMap<String, String>>,
    /// By the cluster's UID: since when its steps go untold.
    held_since: Mutex<HashMap<String, Instant>>,
    /// By the cluster's UID.
    made: Mutex<HashMap<String, cluster::live::Made>>,
    /// By the cluster's UID.
    sources: Mutex<HashMap<String, cluster::sources::Reading>>,
}

impl Operator {
    /// Waits until the caches are filled, and all that derives from them.
    async fn ready(&self) {
        let starting = || {
            Box::pin(async {
                self.caches.filled().await;
                self.close_host_ranges();
                let mut ledger = lock(&self.ledger);
                for cluster in self.caches.clusters.state() {
                    ledger.set(&*cluster, cluster.status.as_ref().and_then(|status| status.granted));
                    cluster.status.iter().for_each(|status| ledger.set_origin(&*cluster, status));
                }
                for snapshot in self.caches.snapshots.state() {
                    ledger.set(&*snapshot, snapshot.disk().map(Usage::of_disk));
                }
            })
        };
        self.started.get_or_init(starting).await;
    }

    fn close_host_ranges(&self) {
        let ranges = [self.settings.policy.host_range.clone(), self.caches.host_ranges()].concat();
        *lock(&self.closed) = IpNet::aggregate(&ranges);
    }

    /// Drops all that is held in memory for a cluster that no longer exists.
    fn forget_if_gone(&self, cluster: &LocalCluster) {
        let current = self.caches.clusters.get(&ObjectRef::from_obj(cluster));
        if current.as_ref().is_none_or(|current| current.uid() != cluster.uid()) {
            lock(&self.connections).remove(cache::uid(cluster));
            lock(&self.node_statuses).remove(cache::uid(cluster));
            lock(&self.refusals).remove(cache::uid(cluster));
            lock(&self.held_since).remove(cache::uid(cluster));
            lock(&self.made).remove(cache::uid(cluster));
            lock(&self.sources).remove(cache::uid(cluster));
            self.metrics.set_cluster(&cluster.namespace().unwrap_or_default(), &cluster.name_any(), None);
            lock(&self.ledger).set(cluster, None);
            self.wake_quotas_beside(cluster);
            self.wake_pools_of(&Key::of(cluster));
        }
    }

    /// A Secret that the cache lacks is asked for, since the cache may be behind, and holds only nestkube's own.
    async fn secret(&self, key: Key) -> Result<Option<Arc<SecretSummary>>> {
        if let Some(cached) = self.caches.secrets.find(&key) {
            return Ok(Some(cached));
        }
        let (namespace, name) = key.parts();
        let secret = Api::<Secret>::namespaced(self.client.clone(), namespace).get_opt(name).await?;
        Ok(secret.map(|secret| SecretSummary::of(&secret, &self.settings.namespace).into()))
    }

    /// Those of the object's namespace, and on a host cluster the default.
    fn quotas_beside(&self, object: &impl Resource) -> Vec<Arc<LocalClusterQuota>> {
        let mut quotas = self.caches.quotas_by_namespace.get(&Key::of(object).beside(""));
        let default = self.settings.pods.as_ref().map(|pods| quota::default_for(&quotas, &pods.default_quota));
        quotas.extend(default.map(Arc::new));
        quotas
    }

    fn wake_quotas_beside(&self, object: &impl Resource) {
        self.wake_quotas_in(&Key::of(object).beside(""));
    }

    fn wake_quotas_in(&self, namespace: &Key) {
        let quotas = self.caches.quotas_by_namespace.get(namespace);
        // Otherwise the change of a quota's status wakes them.
        if quotas.is_empty() && self.settings.pods.is_some() {
            self.wake_clusters_over_quota(namespace);
        }
        for quota in quotas {
            self.wake_quota.enqueue(Key::of(&*quota));
        }
    }

    fn wake_clusters_over_quota(&self, namespace: &Key) {
        let is_over = |cluster: &LocalCluster| {
            let mut conditions = cluster.status.iter().flat_map(|status| &status.conditions);
            cluster.metadata.namespace.as_deref() == Some(namespace.parts().0)
                && conditions.any(|condition| condition.reason == Reason::QuotaExceeded.as_str())
        };
        for cluster in self.caches.clusters.state_filter(is_over) {
            self.wake_cluster.enqueue(Key::of(&*cluster));
        }
    }

    fn wake_faults_of(&self, cluster: &Key) {
        for fault in self.caches.faults.get(cluster) {
            self.wake_fault.enqueue(Key::of(&*fault));
        }
    }

    fn wake_pools_of(&self, cluster: &Key) {
        for pool in self.caches.pools.get(cluster) {
            self.wake_pool.enqueue(Key::of(&*pool));
        }
    }
}
