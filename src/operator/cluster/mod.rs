//! The `LocalCluster` controller.

mod apply;
mod backlog;
pub(super) mod live;
mod manifests;
pub(super) mod objects;
mod observe;
mod plan;
mod report;
pub(super) mod sources;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use super::{Error, Operator, Result};
use crate::{
    api::{
        cluster::LocalCluster,
        conditions::{self, READY, Reason},
    },
    k8s::{
        cache, connect,
        controller::{Wake, lock},
        index::Key,
    },
    kubeadm::{kubeconfig, pki::ClusterKeys},
    nested::{Session, dns},
};
use plan::Link;

/// A little longer than the probes' period, since each round of those brings a reconcile anyway.
const PERIOD: Duration = dns::PERIOD.saturating_add(Duration::from_secs(1));
const AT_REST: Duration = Duration::from_secs(300);

/// Far within the life of its certificate.
const LONGEST_SESSION: Duration = Duration::from_hours(30 * 24);

/// The operator's session with a nested cluster.
pub(super) struct Connection {
    endpoint: String,
    opened: Instant,
    session: Session,
}

pub(super) async fn reconcile(operator: Arc<Operator>, cluster: Arc<LocalCluster>) -> Result<Wake> {
    operator.ready().await;
    let outcome = converge(&operator, &cluster).await;
    let before = match outcome.as_ref().err().and_then(Error::refusal) {
        Some(refusal) => lock(&operator.refusals).insert(cache::uid(&*cluster).into(), refusal.clone()),
        None => lock(&operator.refusals).remove(cache::uid(&*cluster)),
    };
    operator.forget_if_gone(&cluster);
    outcome.map(|wake| if before.is_some() { Some(Duration::ZERO) } else { wake })
}

async fn converge(operator: &Operator, cluster: &Arc<LocalCluster>) -> Result<Wake> {
    let (mut observed, keys) = observe::observe(operator, cluster.clone()).await?;
    let mut plan = {
        let mut ledger = lock(&operator.ledger);
        observe::grants(&mut observed, &ledger);
        let plan = plan::plan(&observed);
        if ledger.set(&**cluster, plan.granted) {
            operator.wake_quotas_beside(&**cluster);
        }
        plan.report.iter().for_each(|(status, _)| ledger.set_origin(&**cluster, status));
        plan
    };
    // Results grow stale, and what is in the way may go, without any event. A step on the way ends with one.
    let is_waiting = |ready: &Condition| Reason::parse(&ready.reason).is_some_and(Reason::is_progress);
    let ready = plan.report.as_ref().and_then(|(status, _)| conditions::find(&status.conditions, READY));
    let period = if plan.link.is_none() && ready.is_none_or(is_waiting) { AT_REST } else { PERIOD };
    link(operator, cluster, plan.link.take(), keys.as_deref()).await?;
    if plan.needs_fresh_view(live::has_unseen_vms(operator, &observed)) && !live::is_fresh(operator, &observed).await? {
        return Ok(Some(Duration::from_secs(1)));
    }
    // The status comes first: what it records must be stored before anything is built on it.
    let hold = plan.report.as_ref().and_then(|(status, _)| backlog::hold(operator, cluster, status));
    if report::publish(operator, &observed, &plan, hold.is_some()).await? {
        apply::apply_all(operator, cluster, keys.as_deref(), plan.steps).await?;
    }
    Ok([plan.wake, hold, Some(period)].into_iter().flatten().min())
}

/// Opens, updates or closes the session, as the plan wants.
async fn link(
    operator: &Operator,
    cluster: &LocalCluster,
    link: Option<Link>,
    keys: Option<&ClusterKeys>,
) -> Result<()> {
    let (Some(Link { endpoint, config }), Some(keys)) = (link, keys) else {
        lock(&operator.connections).remove(cache::uid(cluster));
        return Ok(());
    };
    if let Some(open) = lock(&operator.connections)
        .get(cache::uid(cluster))
        .filter(|open| open.endpoint == endpoint && open.opened.elapsed() < LONGEST_SESSION)
    {
        open.session.configure(config);
        return Ok(());
    }
    // The operator's own credential, which exists only in its memory.
    let authority = keys.authority();
    let identity = authority.issue_client("nestkube:operator", Some("system:masters"))?;
    let dialer =
        connect::direct(kubeconfig::document("nested", &endpoint, &authority.0.certificate, &identity)).await?;
    let (wake, reference) = (operator.wake_cluster.clone(), Key::of(cluster));
    let session = Session::open(dialer, config, operator.watches.clone(), move || wake.enqueue(reference.clone()));
    lock(&operator.connections)
        .insert(cache::uid(cluster).into(), Connection { endpoint, opened: Instant::now(), session });
    Ok(())
}
