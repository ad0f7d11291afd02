//! The `LocalCluster` controller.

mod apply;
mod manifests;
mod objects;
mod observe;
mod plan;
mod report;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::{Error, Operator, Result};
use crate::{
    api::cluster::LocalCluster,
    client::{
        cache, connect,
        controller::{Wake, lock},
        groups::Key,
    },
    kubeadm::{kubeconfig, pki::ClusterKeys},
    nested::{Session, dns},
};
use plan::Link;

/// The operator's session with a nested cluster.
pub(super) struct Connection {
    endpoint: String,
    opened: Instant,
    session: Session,
}

pub(super) async fn reconcile(operator: Arc<Operator>, cluster: Arc<LocalCluster>) -> Result<Wake> {
    operator.ready().await;
    let outcome = converge(&operator, &cluster).await;
    let refusal = match &outcome {
        Err(Error::Api(kube::Error::Api(status))) if [400, 403, 422].contains(&status.code) => Some(&status.message),
        _ => None,
    };
    let before = match refusal {
        Some(refusal) => lock(&operator.refusals).insert(cache::uid(&*cluster).into(), refusal.clone()),
        None => lock(&operator.refusals).remove(cache::uid(&*cluster)),
    };
    operator.forget_if_gone(&cluster);
    // Results grow stale, and Leases and drains run out, without any event.
    let period = if before.is_some() { Duration::ZERO } else { dns::PERIOD };
    outcome.map(|wake| Some(wake.map_or(period, |wake| wake.min(period))))
}

async fn converge(operator: &Operator, cluster: &Arc<LocalCluster>) -> Result<Wake> {
    let (mut observed, keys) = observe::observe(operator, cluster.clone()).await?;
    let mut plan = {
        let mut ledger = lock(&operator.ledger);
        observe::grants(&mut observed, &ledger);
        let plan = plan::plan(&observed);
        if ledger.set(cluster, plan.granted) {
            operator.wake_quotas_beside(cluster);
        }
        plan
    };
    link(operator, cluster, plan.link.take(), keys.as_deref()).await?;
    // The status comes first: what it records must be stored before anything is built on it.
    if report::publish(operator, &observed, &plan).await? {
        apply::apply_all(operator, cluster, keys.as_deref(), plan.steps).await?;
    }
    Ok(plan.wake)
}

/// Opens, updates or closes the session, as the plan wants.
async fn link(
    operator: &Operator,
    cluster: &LocalCluster,
    link: Option<Link>,
    keys: Option<&ClusterKeys>,
) -> Result<()> {
    let (Some(Link { endpoint, wishes }), Some(keys)) = (link, keys) else {
        lock(&operator.connections).remove(cache::uid(cluster));
        return Ok(());
    };
    if let Some(open) = lock(&operator.connections).get(cache::uid(cluster)).filter(|open| open.endpoint == endpoint) {
        open.session.wish(wishes);
        return Ok(());
    }
    // The operator's own credential, which exists only in its memory.
    let authority = keys.authority();
    let identity = authority.issue_client("nestkube:operator", Some("system:masters"))?;
    let dialer =
        connect::direct(kubeconfig::document("nested", &endpoint, &authority.0.certificate, &identity)).await?;
    let (wake, reference) = (operator.wake_cluster.clone(), Key::of(cluster));
    let session = Session::open(dialer, wishes, operator.watches.clone(), move || wake.pull(reference.clone()));
    lock(&operator.connections)
        .insert(cache::uid(cluster).into(), Connection { endpoint, opened: Instant::now(), session });
    Ok(())
}
