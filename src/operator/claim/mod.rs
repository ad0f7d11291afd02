//! The `LocalClusterClaim` controller writes a claim's status, copies its cluster's kubeconfig, and deletes it when it
//! expires. The `LocalClusterPool` controller binds a cluster to the claim.

mod apply;
mod observe;
mod plan;

use std::sync::Arc;

use kube::ResourceExt;

use super::{Operator, Result};
use crate::{
    api::{Timestamp, claim::LocalClusterClaim},
    k8s::{ObjectExt, controller::Wake},
};

/// The sort key by which claims are served.
pub(super) fn place_in_line(claim: &LocalClusterClaim) -> (Timestamp, Option<u64>, String) {
    (claim.created_at(), claim.ticket(), claim.name_any())
}

/// Whether the claim waits for a cluster of `pool`. This goes by the claim's status, which lags behind the binding.
pub(super) fn waits_for(claim: &LocalClusterClaim, namespace: &Option<String>, pool: &str) -> bool {
    claim.metadata.namespace == *namespace
        && claim.spec.pool_name == pool
        && claim.cluster_name().is_none()
        && !claim.is_deleting()
}

pub(super) async fn reconcile(operator: Arc<Operator>, claim: Arc<LocalClusterClaim>) -> Result<Wake> {
    if claim.is_deleting() {
        return Ok(None);
    }
    let observed = observe::observe(&operator, &claim).await?;
    let plan = plan::plan(&claim, &observed);
    apply::apply(&operator, &claim, &observed, &plan).await.map(|()| Some(plan.wake))
}
