//! The `LocalClusterSnapshot` controller records a cluster's shape and keys, and has its host capture the VMs.

mod apply;
mod observe;
mod plan;

use std::{sync::Arc, time::Duration};

use super::{Operator, Result, triggers};
use crate::{
    api::{cluster::LocalCluster, snapshot::LocalClusterSnapshot},
    k8s::{
        ObjectExt,
        controller::{Wake, lock},
        index::Key,
    },
};

/// Snapshots are polled, because nothing enqueues one when its quota gains room, its Secret is deleted or a Lease expires.
const PERIOD: Duration = Duration::from_secs(5);

pub(super) async fn reconcile(operator: Arc<Operator>, snapshot: Arc<LocalClusterSnapshot>) -> Result<Wake> {
    let mut observed = observe::observe(&operator, &snapshot).await?;
    let plan = {
        let mut ledger = lock(&operator.ledger);
        observed.granted_to_others = ledger.used_in(Key::of(&*snapshot).namespace(), snapshot.uid_str());
        let plan = plan::plan(&snapshot, &observed);
        if ledger.set(&*snapshot, plan.granted) {
            triggers::enqueue_quotas(&operator, &Key::of(&*snapshot));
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

/// If the snapshot no longer exists, drops its quota grant.
pub(super) fn forget_if_gone(operator: &Operator, snapshot: &LocalClusterSnapshot) {
    let current = Key::of(snapshot).find_in(&operator.caches.snapshots);
    if current.is_none_or(|current| current.metadata.uid != snapshot.metadata.uid)
        && lock(&operator.ledger).set(snapshot, None)
    {
        triggers::enqueue_quotas(operator, &Key::of(snapshot));
    }
}
