//! Running an operator so that commands can tell whether its conditions are current.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use k8s_openapi::api::coordination::v1::Lease;
use kube::{Api, Client, ResourceExt};

use super::withdrawal::Withdrawal;
use crate::{
    api::{SignedDuration, Timestamp, names::OPERATOR_LEASE},
    k8s::{clock, lease::Candidate, writes},
    operator,
    telemetry::Metrics,
};

/// The annotation of the operator's Lease that says when the last leader was stopped.
const STOPPED_AT: &str = "nestkube.dev/leader-stopped-at";
/// A leader that follows a stopped one within this time keeps its conditions, so that a rollout raises no alarm.
const MAX_HANDOVER: SignedDuration = SignedDuration::from_secs(30);
/// How long a command waits for a sign of life. It differs from the period at which a renewal that met a conflict is
/// tried again, so that the two do not keep colliding.
const HEARTBEAT_PERIOD: Duration = Duration::from_millis(1500);
const HANDOVER_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Leadership {
    client: Client,
    namespace: String,
    candidate: Candidate,
    /// Whether the operator has been started, so that no outdated condition is left to hand over.
    has_started: AtomicBool,
}

impl Leadership {
    pub fn new(client: &Client, settings: &operator::Settings, identity: String) -> Self {
        let candidate = operator::candidate(client, settings, identity);
        Self { client: client.clone(), namespace: settings.namespace.clone(), candidate, has_started: false.into() }
    }

    fn leases(&self) -> Api<Lease> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    /// Waits for the Lease, withdraws the conditions that no one has kept up to date, and then runs the operator.
    ///
    /// With `heartbeat`, the Lease is renewed far more often than the election needs, because commands on other
    /// machines wait for a renewal. Only the embedded host API has no such commands.
    pub async fn run(&self, settings: operator::Settings, metrics: Metrics, heartbeat: bool) {
        self.candidate.acquire().await;
        if !self.follows_a_handover().await {
            Withdrawal::new(&self.client, &self.namespace, &self.candidate.identity).run().await;
        }
        self.has_started.store(true, Ordering::Relaxed);
        let renewing = async {
            if heartbeat {
                self.send_heartbeats().await;
            }
        };
        tokio::join!(operator::run(self.client.clone(), settings, &self.candidate, metrics), renewing);
    }

    async fn send_heartbeats(&self) {
        loop {
            tokio::time::sleep(HEARTBEAT_PERIOD).await;
            self.candidate.acquire().await;
        }
    }

    async fn follows_a_handover(&self) -> bool {
        let Ok(lease) = self.leases().get(OPERATOR_LEASE).await else { return false };
        let stopped_at = lease.annotations().get(STOPPED_AT).and_then(|time| time.parse::<Timestamp>().ok());
        stopped_at.is_some_and(|time| clock::now().duration_since(time).abs() < MAX_HANDOVER)
    }

    /// Lets a standby take over at once. If this fails, the Lease runs out, and the standby withdraws the conditions.
    pub async fn hand_over(&self) {
        if self.has_started.load(Ordering::Relaxed) {
            let _ = tokio::time::timeout(HANDOVER_TIMEOUT, self.record_stop()).await;
        }
        self.candidate.release().await;
    }

    async fn record_stop(&self) -> kube::Result<()> {
        let mut lease = self.leases().get(OPERATOR_LEASE).await?;
        let holder = lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_ref());
        if holder == Some(&self.candidate.identity) {
            lease.annotations_mut().insert(STOPPED_AT.into(), clock::now().to_string());
            writes::replace(&self.leases(), &lease).await?;
        }
        Ok(())
    }
}
