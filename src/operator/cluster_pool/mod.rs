//! The `LocalClusterPool` controller keeps a pool's clusters prepared, and gives them to claims.
//!
//! A cluster is given by one write, which makes the claim its owner and fails if the cluster has changed. So no cluster has
//! two claims. Nothing is done on the word of a cache, so no claim gets two clusters either.

mod apply;
mod hosts;
mod observe;
mod plan;
mod seed;

use std::{sync::Arc, time::Duration};

use kube::{Resource, ResourceExt};

use super::{Operator, Result, claim};
use crate::{
    api::{
        cluster_pool::LocalClusterPool,
        names::{CLAIM_LABEL, CLUSTER_POOL_LABEL},
    },
    k8s::{cache, controller::Wake, index::Key},
};

/// Snapshots age, and broken clusters are given up, without any event.
const PERIOD: Duration = Duration::from_secs(10);

pub(super) async fn reconcile(operator: Arc<Operator>, pool: Arc<LocalClusterPool>) -> Result<Wake> {
    operator.ready().await;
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

fn forget_if_gone(operator: &Operator, pool: &LocalClusterPool) {
    if Key::of(pool).find_in(&operator.caches.cluster_pools).is_none() {
        operator.metrics.set_pool(&pool.namespace().unwrap_or_default(), &pool.name_any(), None);
    }
}

/// Of a cluster or a snapshot.
pub(super) fn hear_of(operator: &Operator, object: &impl Resource) {
    for (label, trigger) in [(CLUSTER_POOL_LABEL, &operator.wake_cluster_pool), (CLAIM_LABEL, &operator.wake_claim)] {
        if let Some(name) = cache::label(object, label) {
            trigger.enqueue(Key::of(object).beside(name));
        }
    }
}

pub(super) fn hear_of_pool(operator: &Operator, pool: &LocalClusterPool) {
    forget_if_gone(operator, pool);
    operator.wake_cluster_pool.enqueue(Key::of(pool));
    let name = pool.name_any();
    for claim in operator.caches.claims.state_filter(|it| claim::waits_for(it, &pool.metadata.namespace, &name)) {
        operator.wake_claim.enqueue(Key::of(&*claim));
    }
}
