//! Finds the components that have stopped renewing their Lease.
//!
//! The health checks in a guest show that a component's process runs. A Lease shows that it still works with the API
//! server: one that is deadlocked, is cut off or has lost its credentials stops renewing it.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::api::coordination::v1::Lease;
use kube::{Api, Client};
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep, timeout_at},
};

use super::{NAMESPACE, Result, View, collection::Query, dns, session::update};
use crate::{
    api::{
        Timestamp,
        health::{Finding, Part, Symptom},
    },
    k8s::{clock, connect::Dialer, limiter::Limiter},
};

const NODE_LEASE_NAMESPACE: &str = "kube-node-lease";
/// Twice the period at which a kubelet renews by default, and ten times that of the scheduler and the controller manager.
const MIN_GRACE: Duration = Duration::from_secs(20);
const PAUSE_WHILE_LATE: Duration = Duration::from_secs(3);
const MIN_PAUSE: Duration = Duration::from_secs(2);

/// The latest renewal of one component's Lease.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Renewal {
    node: String,
    part: Part,
    /// By the node's clock.
    time: Timestamp,
    /// How long the next renewal may take.
    grace: Duration,
}

impl Renewal {
    fn of(lease: &Lease) -> Option<Self> {
        let (spec, name) = (lease.spec.as_ref()?, lease.metadata.name.as_deref()?);
        let part = match (lease.metadata.namespace.as_deref()?, name) {
            (NODE_LEASE_NAMESPACE, _) => Part::Kubelet,
            (NAMESPACE, "kube-scheduler") => Part::Scheduler,
            (NAMESPACE, "kube-controller-manager") => Part::ControllerManager,
            _ => return None,
        };
        // A leader calls itself NODE_UUID.
        let node = spec.holder_identity.as_deref()?.split('_').next()?.into();
        let duration = Duration::from_secs(spec.lease_duration_seconds?.try_into().ok()?);
        // A kubelet renews four times in its Lease's duration, and a leader about eight times.
        let two_periods = duration / if part == Part::Kubelet { 2 } else { 4 };
        Some(Self { node, part, time: spec.renew_time.as_ref()?.0, grace: MIN_GRACE.max(two_periods) })
    }

    /// When the next renewal is late. The node's clock may be wrong, so it can move that moment by only a third of the
    /// grace period: the rest is counted from when the operator first saw this renewal.
    fn deadline(&self, first_seen: Timestamp) -> Timestamp {
        self.time.clamp(first_seen - self.grace / 3, first_seen) + self.grace
    }

    /// A Lease outlives its holder's node, whose name a later node may get. That one need not elect a leader at all.
    fn is_from_current_node(&self, view: &View) -> bool {
        let created = view.nodes.get(&self.node).and_then(|node| node.metadata.creation_timestamp.as_ref());
        created.is_some_and(|created| created.0 <= self.time)
    }
}

/// The current renewals, each with the time at which the next one is late.
#[derive(Default)]
struct Deadlines(BTreeMap<Renewal, Timestamp>);

impl Deadlines {
    fn observe(&mut self, mut renewals: Vec<Renewal>, view: &View, now: Timestamp) {
        renewals.retain(|renewal| renewal.is_from_current_node(view));
        let with_deadline = |renewal: Renewal| {
            let deadline = self.0.get(&renewal).copied().unwrap_or_else(|| renewal.deadline(now));
            (renewal, deadline)
        };
        self.0 = renewals.into_iter().map(with_deadline).collect();
    }

    fn findings(&self, now: Timestamp) -> BTreeMap<String, Vec<Finding>> {
        let mut findings = BTreeMap::<String, Vec<Finding>>::new();
        for (renewal, deadline) in &self.0 {
            if *deadline <= now {
                let finding = Finding { part: renewal.part, symptom: Symptom::LeaseNotRenewed };
                findings.entry(renewal.node.clone()).or_default().push(finding);
            }
        }
        findings
    }

    /// Until the next deadline. It is longer than the probes' period otherwise, so that their connection is used.
    fn pause(&self, now: Timestamp) -> Duration {
        let until = |deadline: &Timestamp| Duration::try_from(deadline.duration_since(now)).unwrap_or(PAUSE_WHILE_LATE);
        self.0.values().map(until).fold(dns::PERIOD + MIN_PAUSE, Duration::min).max(MIN_PAUSE)
    }
}

async fn list(client: Client) -> Result<Vec<Renewal>> {
    let query = |namespace: &str| Query::new(Api::<Lease>::namespaced(client.clone(), namespace), Renewal::of);
    Ok([query(NODE_LEASE_NAMESPACE).list().await?, query(NAMESPACE).list().await?].concat())
}

/// Keeps `View::late_leases` current. It reads the Leases after each round of probes, and when one is due.
pub(super) async fn follow(dialer: &Dialer, view: &watch::Sender<View>, probed: &Notify, one_by_one: &Limiter) {
    let mut deadlines = Deadlines::default();
    loop {
        let due = Instant::now() + deadlines.pause(clock::now());
        // A cluster that starts is probed several times a second.
        sleep(MIN_PAUSE).await;
        let _ = timeout_at(due, probed.notified()).await;
        // A renewal may come while a slow answer is on its way, so only a deadline before the request counts.
        let asked = clock::now();
        // The session itself reports an API server that does not answer.
        if let Ok(renewals) = one_by_one.run(|| list(dialer.client())).await {
            deadlines.observe(renewals, &view.borrow(), clock::now());
            update(view, |view| view.late_leases = deadlines.findings(asked));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::json;

    use super::*;

    fn at(seconds: u64) -> Timestamp {
        Timestamp::UNIX_EPOCH + Duration::from_secs(seconds)
    }

    fn renewal(name: &str, duration: u32, time: u64) -> Option<Renewal> {
        let (namespace, holder) = if name == "node" { (NODE_LEASE_NAMESPACE, name) } else { (NAMESPACE, "node_0a1b") };
        let time = at(time).strftime("%FT%T.000000Z").to_string();
        let spec = json!({"holderIdentity": holder, "leaseDurationSeconds": duration, "renewTime": time});
        let lease = json!({"metadata": {"name": name, "namespace": namespace}, "spec": spec});
        Renewal::of(&serde_json::from_value(lease).unwrap())
    }

    /// Reads a Lease from `start` on, whose `renewTime` at each moment is `renewed`. Returns the first finding, with its time.
    fn first_finding(name: &str, duration: u32, start: u64, renewed: impl Fn(u64) -> u64) -> Option<(u64, String)> {
        let node = serde_json::from_value(json!({"metadata": {"creationTimestamp": at(100)}})).unwrap();
        let view = View { nodes: [("node".into(), Arc::new(node))].into(), ..View::default() };
        let (mut deadlines, mut now) = (Deadlines::default(), start);
        while now < start + 600 {
            deadlines.observe(Vec::from_iter(renewal(name, duration, renewed(now))), &view, at(now));
            if let Some(findings) = deadlines.findings(at(now)).get("node") {
                return Some((now, findings[0].to_string()));
            }
            now += deadlines.pause(at(now)).min(dns::PERIOD).as_secs_f64().ceil() as u64;
        }
        None
    }

    #[test]
    fn a_component_that_stops_renewing_is_named_within_30_s() {
        let components = [
            ("node", 40, 10, "the kubelet"),
            ("kube-scheduler", 15, 2, "kube-scheduler"),
            ("kube-controller-manager", 15, 2, "kube-controller-manager"),
            // As under emulation.
            ("kube-scheduler", 80, 8, "kube-scheduler"),
        ];
        for (name, duration, period, subject) in components {
            for start in 900..930 {
                let (found, text) =
                    first_finding(name, duration, start, |now| now.min(1000) / period * period).unwrap();
                assert!((1001..=1030).contains(&found), "{name}, read from {start}, was found at {found}");
                assert_eq!(text, format!("{subject} has stopped renewing its Lease"));
            }
        }
    }

    #[test]
    fn a_node_that_renews_is_not_named_however_wrong_its_clock_is() {
        for (duration, period) in [(40, 10), (120, 30)] {
            for (start, skew) in (5000..5030).flat_map(|start| [-3600, 0, 3600].map(|skew| (start, skew))) {
                let renewed = |now: u64| (now / period * period).saturating_add_signed(skew);
                assert_eq!(first_finding("node", duration, start, renewed), None);
            }
        }
    }

    #[test]
    fn the_lease_of_an_earlier_node_or_of_other_software_counts_for_nothing() {
        assert_eq!(first_finding("kube-scheduler", 15, 1000, |_| 99), None);
        assert_eq!(first_finding("cert-manager", 15, 1000, |_| 500), None);
    }
}
