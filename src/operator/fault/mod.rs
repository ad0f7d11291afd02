//! The `NodeFault` controller ties a fault to its cluster, reports on it and keeps its time.
//! It is the cluster's controller that carries it out, since that alone writes VMs and sites.

pub(super) mod plan;

use std::sync::Arc;

pub(super) use plan::{has_reached, partition_of};

use super::{Operator, Result, events::Event};
use crate::{
    api::{fault::NodeFault, names::CLUSTER_UID_LABEL},
    k8s::{cache, clock, controller::Wake, index::Key},
};

fn observe(operator: &Operator, fault: &NodeFault) -> plan::Observed {
    let (caches, key) = (&operator.caches, Key::of(fault).beside(&fault.spec.cluster_name));
    let cluster = key.find_in(&caches.clusters);
    let uid = cluster.as_ref().map(|cluster| cache::uid(&**cluster));
    plan::Observed {
        now: clock::now(),
        vms: caches.vms.get(&key).into_iter().filter(|vm| cache::label(&**vm, CLUSTER_UID_LABEL) == uid).collect(),
        sites: caches.sites.get(&key).into_iter().filter(|it| cache::label(&**it, CLUSTER_UID_LABEL) == uid).collect(),
        others: caches.faults.get(&key),
        cluster,
    }
}

pub(super) async fn reconcile(operator: Arc<Operator>, fault: Arc<NodeFault>) -> Result<Wake> {
    operator.ready().await;
    let observed = observe(&operator, &fault);
    let (before, status) = (fault.status.clone().unwrap_or_default(), plan::plan(&fault, &observed));
    let left = status.ends_at.as_ref().map(|end| observed.now.duration_until(end.0)).filter(|left| left.is_positive());
    if status != before {
        let updated = NodeFault { status: Some(status.clone()), ..(*fault).clone() };
        Event::store_with(&operator.client, &updated, [&before.conditions, &status.conditions]).await?;
    }
    Ok(left.map(|left| left.unsigned_abs()))
}
