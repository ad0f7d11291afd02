//! The `LocalClusterPool` controller keeps a pool's clusters prepared, and binds them to claims.
//!
//! A cluster must never have two claims. It is bound by a single write, which makes the claim its owner and fails if the
//! cluster has changed since it was read. A claim must never get two clusters either, which a stale cache could cause by
//! hiding a binding that was just made. So whenever a plan has steps, it is made again from live reads, and only that
//! plan is applied.

mod apply;
mod hosts;
mod observe;
mod plan;
mod seed;

use std::{sync::Arc, time::Duration};

use kube::ResourceExt;

use super::{Operator, Result};
use crate::{
    api::cluster_pool::LocalClusterPool,
    k8s::{controller::Wake, index::Key},
};

/// Pools are polled, because no watch event says that a snapshot is too old, or that a cluster has been broken too long.
const PERIOD: Duration = Duration::from_secs(10);

pub(super) async fn reconcile(operator: Arc<Operator>, pool: Arc<LocalClusterPool>) -> Result<Wake> {
    let mut observed = observe::cached(&operator, pool.clone());
    let mut plan = plan::plan(&observed);
    if !plan.steps.is_empty() {
        let Some(live) = observe::live(&operator, &pool).await? else { return Ok(None) };
        (plan, observed) = (plan::plan(&live), live);
    }
    let applied = apply::apply(&operator, &observed, plan).await;
    forget_if_gone(&operator, &pool);
    applied.map(|()| Some(PERIOD))
}

/// If the pool no longer exists, drops its metrics.
pub(super) fn forget_if_gone(operator: &Operator, pool: &LocalClusterPool) {
    if Key::of(pool).find_in(&operator.caches.cluster_pools).is_none() {
        operator.metrics.set_pool(&pool.namespace().unwrap_or_default(), &pool.name_any(), None);
    }
}
