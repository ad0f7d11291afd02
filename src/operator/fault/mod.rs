//! The `NodeFault` controller binds a fault to its cluster, and reports when it takes effect and when it ends.
//! The cluster controller injects the fault, because it alone writes NodeVMs and ClusterSites.

pub(super) mod plan;

use std::sync::Arc;

pub(super) use plan::{has_reached, partition_of};

use super::{Operator, Result, events};
use crate::{
    api::{fault::NodeFault, names::CLUSTER_UID_LABEL},
    k8s::{ObjectExt, clock, controller::Wake, index::Key},
};

fn observe(operator: &Operator, fault: &NodeFault) -> plan::Observed {
    let (caches, key) = (&operator.caches, Key::of(fault).beside(&fault.spec.cluster_name));
    let cluster = key.find_in(&caches.clusters);
    let uid = cluster.as_ref().map(|cluster| cluster.uid_str());
    plan::Observed {
        now: clock::now(),
        vms: caches.vms.get(&key).into_iter().filter(|vm| vm.label(CLUSTER_UID_LABEL) == uid).collect(),
        sites: caches.sites.get(&key).into_iter().filter(|it| it.label(CLUSTER_UID_LABEL) == uid).collect(),
        others: caches.faults.get(&key),
        cluster,
    }
}

pub(super) async fn reconcile(operator: Arc<Operator>, fault: Arc<NodeFault>) -> Result<Wake> {
    let observed = observe(&operator, &fault);
    let (before, status) = (fault.status.clone().unwrap_or_default(), plan::plan(&fault, &observed));
    let left = status.ends_at.as_ref().map(|end| observed.now.duration_until(end.0)).filter(|left| left.is_positive());
    if status != before {
        let updated = NodeFault { status: Some(status.clone()), ..(*fault).clone() };
        events::write_status(&operator.client, &updated, &before.conditions, &status.conditions).await?;
    }
    Ok(left.map(|left| left.unsigned_abs()))
}
