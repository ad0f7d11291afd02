//! The `LocalClusterClaim` controller reports on a claim, copies its kubeconfig and ends it on time.
//! It is the pool's controller that gives it a cluster.

mod apply;
mod observe;
mod plan;

use std::sync::Arc;

use kube::ResourceExt;

use super::{Operator, Result};
use crate::{
    api::{Timestamp, claim::LocalClusterClaim},
    k8s::{cache, controller::Wake},
};

/// Claims are served in the order of this.
pub(super) fn place_in_line(claim: &LocalClusterClaim) -> (Timestamp, Option<u64>, String) {
    (cache::created(claim), claim.ticket(), claim.name_any())
}

/// By its status, which may be a moment behind its cluster.
pub(super) fn waits_for(claim: &LocalClusterClaim, namespace: &Option<String>, pool: &str) -> bool {
    claim.metadata.namespace == *namespace
        && claim.spec.pool_name == pool
        && claim.cluster_name().is_none()
        && !cache::is_deleting(claim)
}

pub(super) async fn reconcile(operator: Arc<Operator>, claim: Arc<LocalClusterClaim>) -> Result<Wake> {
    operator.ready().await;
    if cache::is_deleting(&*claim) {
        return Ok(None);
    }
    let observed = observe::observe(&operator, &claim).await?;
    let plan = plan::plan(&claim, &observed);
    apply::apply(&operator, &claim, &observed, &plan).await.map(|()| Some(plan.wake))
}
