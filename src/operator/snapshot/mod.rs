//! The `LocalClusterSnapshot` controller records a cluster's shape and keys, and has its host capture the VMs.

mod apply;
mod observe;
mod plan;

use std::{sync::Arc, time::Duration};

use super::{Operator, Result};
use crate::{
    api::{cluster::LocalCluster, snapshot::LocalClusterSnapshot},
    k8s::{
        cache,
        controller::{Wake, lock},
        index::Key,
    },
};

/// A quota that gains room, a lost Secret and a Lease that runs out send no event here.
const PERIOD: Duration = Duration::from_secs(5);

pub(super) async fn reconcile(operator: Arc<Operator>, snapshot: Arc<LocalClusterSnapshot>) -> Result<Wake> {
    operator.ready().await;
    let mut observed = observe::observe(&operator, &snapshot).await?;
    let plan = {
        let mut ledger = lock(&operator.ledger);
        observed.granted_to_others = ledger.used_in(Key::of(&*snapshot).parts().0, cache::uid(&*snapshot));
        let plan = plan::plan(&snapshot, &observed);
        if ledger.set(&*snapshot, plan.granted) {
            operator.wake_quotas_beside(&*snapshot);
        }
        plan
    };
    let applied = apply::apply(&operator, &snapshot, &observed, plan).await;
    forget_if_gone(&operator, &snapshot);
    applied.map(|()| Some(PERIOD))
}

/// Whether `cluster` is a fork of `snapshot` that has yet to get its files.
pub(super) fn is_needed_by(snapshot: &LocalClusterSnapshot, cluster: &LocalCluster) -> bool {
    cluster.spec.from.as_ref().map(|from| &from.snapshot) == snapshot.metadata.name.as_ref()
        && cluster.metadata.namespace == snapshot.metadata.namespace
        && cluster.status.as_ref().is_none_or(|status| status.initialized_at.is_none())
}

fn forget_if_gone(operator: &Operator, snapshot: &LocalClusterSnapshot) {
    let current = Key::of(snapshot).find_in(&operator.caches.snapshots);
    if current.is_none_or(|current| current.metadata.uid != snapshot.metadata.uid)
        && lock(&operator.ledger).set(snapshot, None)
    {
        operator.wake_quotas_beside(snapshot);
    }
}

pub(super) fn hear_of(operator: &Operator, snapshot: &LocalClusterSnapshot) {
    forget_if_gone(operator, snapshot);
    operator.wake_snapshot.enqueue(Key::of(snapshot));
}

pub(super) fn hear_of_cluster(operator: &Operator, cluster: &LocalCluster) {
    let waits_for_it = |snapshot: &LocalClusterSnapshot| {
        let is_its = Some(&snapshot.spec.cluster_name) == cluster.metadata.name.as_ref() && snapshot.source().is_none();
        snapshot.metadata.namespace == cluster.metadata.namespace && (is_its || cache::is_deleting(snapshot))
    };
    for snapshot in operator.caches.snapshots.state_filter(waits_for_it) {
        operator.wake_snapshot.enqueue(Key::of(&*snapshot));
    }
}
