//! The operator makes all decisions, and never touches a host. It writes objects that tell the agents what to run, and
//! checks the result through each nested cluster's API.
//!
//! [`leader`] starts the controllers, [`caches`] watches the host API for them, and [`triggers`] says which change
//! leads to which reconcile. Each controller has a module, and works in three steps: observe, plan and apply.

mod caches;
mod claim;
mod cluster;
mod cluster_pool;
mod drain_sentinel;
mod events;
mod expiry;
mod fault;
mod hosts;
mod leader;
mod leftovers;
mod migration;
mod node_pool;
mod node_statuses;
mod platform;
mod problem;
mod proxy_logins;
mod quota;
mod settings;
mod snapshot;
mod summaries;
mod triggers;

use std::sync::{Arc, Mutex};

use ipnet::IpNet;
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client, Resource};
pub use leader::{candidate, run_one_term};
pub use settings::{Pods, Policy, Settings};
use summaries::SecretSummary;

use crate::{
    api::{quota::LocalClusterQuota, sealing::HostKey},
    k8s::{self, controller::lock, index::Key},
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
    #[error("{0}")]
    NodeFiles(String),
    #[error("could not make the cluster's keys: {0}")]
    MakingKeys(#[source] tokio::task::JoinError),
}

impl Error {
    /// The host API's message, if it rejected a request as invalid or forbidden. A retry alone will not help then.
    fn refusal(&self) -> Option<&String> {
        match self {
            Self::Api(kube::Error::Api(status)) if [400, 403, 422].contains(&status.code) => Some(&status.message),
            _ => None,
        }
    }
}

type Result<T, E = Error> = std::result::Result<T, E>;

/// The context that the operator's controllers share. It lasts for one term as leader.
struct Operator {
    client: Client,
    settings: Arc<Settings>,
    metrics: Metrics,
    caches: caches::Caches,
    queues: triggers::Queues,
    /// What is kept about each cluster between its reconciles.
    memory: cluster::Memory,
    ledger: Mutex<quota::Ledger>,
    /// Times the agents' renewals. It starts anew in each term, because an outage of the host API that ended the last
    /// term has also kept the agents from renewing.
    agent_leases: k8s::lease::Observer,
    /// Limits how many nested clusters are watched, as opposed to polled.
    watches: Arc<Watches>,
    /// The address ranges that guests must not reach.
    closed_ranges: Mutex<Vec<IpNet>>,
    /// The key to which agents seal the keys of imported snapshots.
    key: HostKey,
}

impl Operator {
    /// `caches` must be filled, because the quota ledger is restored from them.
    fn new(
        client: Client,
        settings: Arc<Settings>,
        metrics: Metrics,
        caches: caches::Caches,
        queues: triggers::Queues,
    ) -> Self {
        let operator = Self {
            memory: cluster::Memory::default(),
            ledger: Mutex::new(quota::Ledger::restore(&caches.clusters.state(), &caches.snapshots.state())),
            agent_leases: k8s::lease::Observer::default(),
            watches: Arc::new(Watches::new(settings.policy.watched_clusters)),
            closed_ranges: Mutex::default(),
            key: HostKey::generate(),
            client,
            settings,
            metrics,
            caches,
            queues,
        };
        operator.update_closed_ranges();
        operator
    }

    fn update_closed_ranges(&self) {
        let ranges = [self.settings.policy.host_range.clone(), self.caches.host_ranges()].concat();
        *lock(&self.closed_ranges) = IpNet::aggregate(&ranges);
    }

    /// Reads a Secret from the cache, or else from the API server. The cache may be behind, and it has only the Secrets
    /// with nestkube's label, so a miss does not prove that the name is free.
    async fn secret(&self, key: Key) -> Result<Option<Arc<SecretSummary>>> {
        if let Some(cached) = self.caches.secrets.find(&key) {
            return Ok(Some(cached));
        }
        let secret = Api::<Secret>::namespaced(self.client.clone(), key.namespace()).get_opt(key.name()).await?;
        Ok(secret.map(|secret| SecretSummary::of(&secret, &self.settings.namespace).into()))
    }

    /// The quotas that apply to `object`: those of its namespace, and on a host cluster also the default quota.
    fn quotas_for(&self, object: &impl Resource) -> Vec<Arc<LocalClusterQuota>> {
        let mut quotas = self.caches.quotas_by_namespace.get(&Key::of(object).beside(""));
        if let Some(default) = self.settings.platform().default_quota() {
            quotas.push(Arc::new(quota::default_for(&quotas, default)));
        }
        quotas
    }
}
