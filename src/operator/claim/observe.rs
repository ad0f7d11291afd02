//! Gathers everything that a claim's plan depends on.

use std::sync::Arc;

use kube::ResourceExt;

use super::{place_in_line, waits_for};
use crate::{
    api::{
        Timestamp, claim::LocalClusterClaim, cluster::LocalCluster, cluster_pool::LocalClusterPool, names,
        quota::LocalClusterQuota,
    },
    k8s::{ObjectExt, clock, index::Key},
    operator::{Operator, Result, summaries::SecretState},
};

pub struct Observed {
    pub now: Timestamp,
    pub pool: Option<Arc<LocalClusterPool>>,
    /// The cluster that is bound to the claim.
    pub cluster: Option<Arc<LocalCluster>>,
    /// How many waiting claims are served before this one.
    pub ahead: usize,
    /// The cluster's kubeconfig Secret.
    pub original: SecretState,
    /// The claim's copy of that Secret.
    pub copy: SecretState,
    pub quotas: Vec<Arc<LocalClusterQuota>>,
}

pub async fn observe(operator: &Operator, claim: &LocalClusterClaim) -> Result<Observed> {
    let (caches, key) = (&operator.caches, Key::of(claim));
    let is_bound =
        |cluster: &LocalCluster| cluster.is_owned_by(claim) && cluster.metadata.namespace == claim.metadata.namespace;
    let (cluster, ahead) = match claim.cluster_name() {
        Some(name) => (key.beside(name).find_in(&caches.clusters).filter(|cluster| is_bound(cluster)), 0),
        None => {
            let own = place_in_line(claim);
            let is_ahead = |other: &LocalClusterClaim| {
                waits_for(other, &claim.metadata.namespace, &claim.spec.pool_name) && place_in_line(other) < own
            };
            (caches.clusters.find(is_bound), caches.claims.state_filter(is_ahead).len())
        }
    };
    let (mut original, mut copy) = (SecretState::Missing, SecretState::Missing);
    if let Some(cluster) = cluster.as_ref().filter(|cluster| !cluster.is_deleting()) {
        for (state, name) in [(&mut original, cluster.name_any()), (&mut copy, claim.name_any())] {
            let secret = operator.secret(key.beside(&names::kubeconfig_secret(&name))).await?;
            *state = SecretState::of(secret.as_deref(), &cluster.id());
        }
    }
    let pool = key.beside(&claim.spec.pool_name).find_in(&caches.cluster_pools).filter(|pool| !pool.is_deleting());
    Ok(Observed { now: clock::now(), pool, cluster, ahead, original, copy, quotas: operator.quotas_for(claim) })
}
