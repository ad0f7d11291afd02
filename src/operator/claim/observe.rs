//! All that a claim's plan depends on.

use std::sync::Arc;

use kube::ResourceExt;

use super::{place_in_line, waits_for};
use crate::{
    api::{
        Timestamp, claim::LocalClusterClaim, cluster::LocalCluster, cluster_pool::LocalClusterPool, names,
        quota::LocalClusterQuota,
    },
    k8s::{cache, clock, index::Key},
    operator::{Operator, Result, summaries::SecretState},
};

pub struct Observed {
    pub now: Timestamp,
    pub pool: Option<Arc<LocalClusterPool>>,
    /// The cluster that it has been given.
    pub cluster: Option<Arc<LocalCluster>>,
    /// The claims that wait before it.
    pub ahead: usize,
    pub original: SecretState,
    pub copy: SecretState,
    pub quotas: Vec<Arc<LocalClusterQuota>>,
}

pub async fn observe(operator: &Operator, claim: &LocalClusterClaim) -> Result<Observed> {
    let (caches, key) = (&operator.caches, Key::of(claim));
    let is_its = |cluster: &LocalCluster| {
        cache::is_owned_by(cluster, claim) && cluster.metadata.namespace == claim.metadata.namespace
    };
    let (cluster, ahead) = match claim.cluster_name() {
        Some(name) => (key.beside(name).find_in(&caches.clusters).filter(|it| is_its(it)), 0),
        None => {
            let own = place_in_line(claim);
            let is_ahead = |it: &LocalClusterClaim| {
                waits_for(it, &claim.metadata.namespace, &claim.spec.pool_name) && place_in_line(it) < own
            };
            (caches.clusters.find(is_its), caches.claims.state_filter(is_ahead).len())
        }
    };
    let (mut original, mut copy) = (SecretState::Missing, SecretState::Missing);
    if let Some(cluster) = cluster.as_ref().filter(|cluster| !cache::is_deleting(&***cluster)) {
        for (held, name) in [(&mut original, cluster.name_any()), (&mut copy, claim.name_any())] {
            let secret = operator.secret(key.beside(&names::kubeconfig_secret(&name))).await?;
            *held = SecretState::of(secret.as_deref(), cache::uid(&**cluster));
        }
    }
    let pool = key.beside(&claim.spec.pool_name).find_in(&caches.cluster_pools).filter(|it| !cache::is_deleting(&**it));
    Ok(Observed { now: clock::now(), pool, cluster, ahead, original, copy, quotas: operator.quotas_beside(claim) })
}
