//! The `LocalClusterSnapshot` controller records a cluster's shape and keys, and has its host capture the VMs. For
//! a snapshot with an `image`, it has a host import that, and learns the shape and the keys from there.

mod apply;
mod import;
mod observe;
mod plan;

use std::{sync::Arc, time::Duration};

use super::{Operator, Result, triggers};
use crate::{
    api::{
        cluster::LocalCluster,
        conditions::{self, RECONCILING},
        ids::Uid,
        origin::awaited_snapshot,
        snapshot::{LocalClusterSnapshot, LocalClusterSnapshotStatus},
    },
    k8s::{
        ObjectExt,
        controller::{Wake, lock},
        index::Key,
    },
};

/// Snapshots are polled, because nothing enqueues one when its quota gains room, its Secret is deleted or a Lease
/// expires.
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

/// Whether `cluster` has yet to get the files of `snapshot`, as its fork or for a restore.
pub(super) fn is_needed_by(snapshot: &LocalClusterSnapshot, cluster: &LocalCluster) -> bool {
    cluster.metadata.namespace == snapshot.metadata.namespace && awaited_snapshot(cluster) == snapshot.metadata.name
}

/// The name of a snapshot that has recorded the cluster's nodes, and has yet to capture them.
pub(super) fn capture_under_way(operator: &Operator, cluster_uid: &Uid) -> Option<String> {
    let is_open = |status: &LocalClusterSnapshotStatus| {
        let is_of_cluster = status.source.as_ref().is_some_and(|source| source.cluster_uid == *cluster_uid);
        is_of_cluster && status.size.is_none() && conditions::is_true(&status.conditions, RECONCILING)
    };
    operator
        .caches
        .snapshots
        .find(|snapshot| snapshot.spec.image.is_none() && snapshot.status.iter().any(is_open))?
        .metadata
        .name
        .clone()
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
