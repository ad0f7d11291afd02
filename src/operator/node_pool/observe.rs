//! Gathers what a NodePool's plan depends on.

use crate::{
    api::{Timestamp, pool::NodePool},
    k8s::{ObjectExt, clock, index::Key},
    operator::{Operator, node_statuses::NodeStatuses},
};

pub struct Observed {
    pub now: Timestamp,
    pub cluster_exists: bool,
    /// `None` until the cluster controller has reconciled the cluster.
    pub node_statuses: Option<NodeStatuses>,
    /// How many NodeVMs the pool has.
    pub vms: usize,
}

pub fn observe(operator: &Operator, pool: &NodePool) -> Observed {
    let key = Key::of(pool).beside(&pool.spec.cluster_name);
    let (cluster, vms) = (key.find_in(&operator.caches.clusters), operator.caches.vms.get(&key));
    Observed {
        now: clock::now(),
        cluster_exists: cluster.is_some(),
        node_statuses: cluster.and_then(|cluster| operator.memory.node_statuses(&cluster)),
        vms: vms.iter().filter(|vm| vm.spec.pool.as_ref().is_some_and(|owner| owner.uid == pool.uid_str())).count(),
    }
}
