//! The `LocalCluster` controller.
//!
//! A reconcile gathers its inputs in [`observe`], and passes them to the pure function in [`plan`]. Then [`report`]
//! writes the planned status, and [`apply`] carries out the planned actions.

mod apply;
mod connection;
mod live;
pub(super) mod manifests;
mod memory;
mod node_files;
pub(super) mod objects;
pub(super) mod observe;
pub(super) mod plan;
mod pod_digest;
mod report;
pub(super) mod sources;
pub(super) mod state;

use std::{sync::Arc, time::Duration};

use kube::ResourceExt;
pub(super) use memory::Memory;

use super::{Error, Operator, Result, triggers};
use crate::{
    api::{
        cluster::LocalCluster,
        conditions::{self, READY, Reason},
    },
    k8s::{
        controller::{Wake, lock},
        index::Key,
    },
    nested::dns,
};
use observe::Observed;
use plan::Plan;

/// A little longer than the period of the DNS probes, because each round of probes triggers a reconcile anyway.
const RESYNC: Duration = dns::PERIOD.saturating_add(Duration::from_secs(1));
/// For a cluster that only waits for a change which a watch will report.
const SLOW_RESYNC: Duration = Duration::from_secs(300);
const STALE_CACHE_RETRY: Duration = Duration::from_secs(1);

pub(super) async fn reconcile(operator: Arc<Operator>, cluster: Arc<LocalCluster>) -> Result<Wake> {
    let outcome = converge(&operator, &cluster).await;
    // The next plan reports a refusal in the cluster's status.
    let refusal = outcome.as_ref().err().and_then(Error::refusal).cloned();
    let earlier_refusal = operator.memory.with(&cluster, |memory| std::mem::replace(&mut memory.refusal, refusal));
    forget_if_gone(&operator, &cluster);
    match outcome {
        // The status still shows the refusal, so another reconcile has to clear it.
        Ok(_) if earlier_refusal.is_some() => Ok(Some(Duration::ZERO)),
        outcome => outcome,
    }
}

async fn converge(operator: &Operator, cluster: &Arc<LocalCluster>) -> Result<Wake> {
    let (mut observed, keys) = observe::observe(operator, cluster.clone()).await?;
    let mut plan = plan_within_quota(operator, &mut observed);
    let resync = resync_period(&plan);
    connection::ensure(operator, cluster, plan.session.take(), keys.as_deref()).await?;
    if plan.needs_live_read(live::has_unseen_vms(operator, &observed)) && !live::is_fresh(operator, &observed).await? {
        return Ok(Some(STALE_CACHE_RETRY));
    }
    // The status is written before any action is taken. It records the ids and the quota grant that the actions rely
    // on, and an action that outlived a crash without its record could be repeated with other values.
    if report::publish(operator, &observed, &plan).await? {
        apply::apply_all(operator, cluster, keys.as_deref(), plan.actions).await?;
    }
    Ok(Some(plan.wake.map_or(resync, |wake| wake.min(resync))))
}

/// Plans with the quota ledger locked. Reading the namespace's usage and recording this cluster's grant must be one
/// atomic step, or two clusters that are reconciled at once could both get the last of a quota.
fn plan_within_quota(operator: &Operator, observed: &mut Observed) -> Plan {
    let mut ledger = lock(&operator.ledger);
    observe::read_grants(observed, &ledger);
    let plan = plan::plan(observed);
    let cluster = &*observed.cluster;
    if ledger.set(cluster, plan.granted) {
        triggers::enqueue_quotas(operator, &Key::of(cluster));
    }
    if let Some((status, _)) = &plan.report {
        ledger.set_origin(cluster, status);
    }
    plan
}

/// A cluster with a session is reconciled often, because its probe results grow stale. So is one with a fault, because
/// the cause may go away without a watch event. Ordinary progress always ends with such an event.
fn resync_period(plan: &Plan) -> Duration {
    let ready = plan.report.as_ref().and_then(|(status, _)| conditions::find(&status.conditions, READY));
    let is_progressing = ready.is_none_or(|ready| Reason::parse(&ready.reason).is_some_and(Reason::is_progress));
    if plan.session.is_none() && is_progressing { SLOW_RESYNC } else { RESYNC }
}

/// If the cluster no longer exists, drops its memory, its metrics and its quota grant.
pub(super) fn forget_if_gone(operator: &Operator, cluster: &LocalCluster) {
    let key = Key::of(cluster);
    if key.find_in(&operator.caches.clusters).is_some_and(|current| current.uid() == cluster.uid()) {
        return;
    }
    operator.memory.remove(cluster);
    operator.metrics.set_cluster(key.namespace(), key.name(), None);
    lock(&operator.ledger).set(cluster, None);
    triggers::enqueue_quotas(operator, &key);
    triggers::enqueue_node_pools(operator, &key);
}
