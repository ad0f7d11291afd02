//! Leases: one elects the operator, and one for each agent shows that it is alive.
//!
//! A Lease's `renewTime` is by its holder's clock, and is never compared with another clock. A process that keeps running
//! times each change on its own monotonic clock, as client-go does. A command, which has no history, goes by the API
//! server's record of the last renewal.

use std::{
    collections::HashMap,
    sync::Mutex,
    time::{Duration, Instant},
};

use backon::{ConstantBuilder, Retryable};
use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use kube::{Api, api::ObjectMeta};

use super::{Error, controller::lock, writes};
use crate::api::Timestamp;

const DURATION_SECONDS: i32 = 40;
const RENEW_PERIOD: Duration = Duration::from_secs(10);
const RETRY_PERIOD: Duration = Duration::from_secs(2);
/// A holder that could not renew for this long stops acting. This must be well below the duration: otherwise a standby
/// could take over while the old leader still writes, and both would assign the same slots and the same quota.
const GIVE_UP_AFTER: Duration = Duration::from_secs(30);

/// Who has last taken the Lease, whether or not it has expired since.
fn last_holder(lease: &Lease) -> Option<&str> {
    lease.spec.as_ref()?.holder_identity.as_deref()
}

/// How long a renewal lasts. Zero for a Lease that has been released.
fn duration(lease: &Lease) -> Duration {
    let seconds = last_holder(lease).and(lease.spec.as_ref()).and_then(|spec| spec.lease_duration_seconds);
    Duration::from_secs(seconds.unwrap_or(0).try_into().unwrap_or(0))
}

/// When the API server stored the last renewal, by its own clock.
fn renewal_stored_at(lease: &Lease) -> Option<Timestamp> {
    let writes = lease.metadata.managed_fields.iter().flatten();
    let renewals = writes.filter(|write| write.fields_v1.iter().any(|it| it.0["f:spec"]["f:renewTime"].is_object()));
    renewals.filter_map(|write| Some(write.time.as_ref()?.0)).max()
}

/// Who holds the Lease at the API server's [time](super::clock::server_time). A Lease of unknown age counts as held.
pub fn holder(lease: &Lease, server_time: Option<Timestamp>) -> Option<&str> {
    let times = renewal_stored_at(lease).zip(server_time);
    last_holder(lease).filter(|_| times.is_none_or(|(stored, now)| now < stored + duration(lease)))
}

/// Remembers when this process saw each Lease change. Seeing one for the first time counts as a change, so after a restart
/// a live holder is never considered dead, and a dead one's Lease expires one duration later.
#[derive(Default)]
pub struct Observer {
    by_name: Mutex<HashMap<String, Observation>>,
}

struct Observation {
    spec: Option<LeaseSpec>,
    since: Instant,
    is_first_sight: bool,
}

impl Observer {
    /// Notes the Lease's state, and returns for how long it has been expired, released or missing. `None` while it is held.
    pub fn expired_for(&self, name: &str, lease: Option<&Lease>, now: Instant) -> Option<Duration> {
        let (mut by_name, spec) = (lock(&self.by_name), lease.and_then(|lease| lease.spec.as_ref()));
        let observe = || Observation { spec: spec.cloned(), since: now, is_first_sight: true };
        let observation = by_name.entry(name.into()).or_insert_with(observe);
        if observation.spec.as_ref() != spec {
            *observation = Observation { is_first_sight: false, ..observe() };
        }
        now.saturating_duration_since(observation.since).checked_sub(lease.map_or(Duration::ZERO, duration))
    }

    /// Whether the Lease had already expired when this process first saw it, by the API server's own times, and has not
    /// been renewed since. That is reason to distrust its holder's reports, but not to take anything from it.
    pub fn was_found_expired(&self, name: &str, lease: &Lease, server_time: Timestamp) -> bool {
        let is_unchanged = lock(&self.by_name).get(name).is_some_and(|observation| observation.is_first_sight);
        is_unchanged && holder(lease, Some(server_time)).is_none()
    }

    /// Forgets the Leases whose names fail `test`.
    pub fn retain(&self, test: impl Fn(&str) -> bool) {
        lock(&self.by_name).retain(|name, _| test(name));
    }
}

/// A process that competes for one Lease.
pub struct Candidate {
    api: Api<Lease>,
    name: String,
    pub identity: String,
    observer: Observer,
}

impl Candidate {
    pub fn new(api: Api<Lease>, name: String, identity: String) -> Self {
        Self { api, name, identity, observer: Observer::default() }
    }

    /// A Lease that already has this candidate's identity can be taken at once, even after a restart.
    fn is_held_by_another(&self, lease: &Lease) -> bool {
        let is_held = self.observer.expired_for(&self.name, Some(lease), Instant::now()).is_none();
        is_held && last_holder(lease) != Some(&self.identity)
    }

    /// Takes or renews the Lease, unless another holds it. The resource version settles a race.
    async fn try_hold(&self) -> kube::Result<bool> {
        let spec = Some(LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(DURATION_SECONDS),
            renew_time: Some(MicroTime(Timestamp::now())),
            ..LeaseSpec::default()
        });
        match self.api.get_opt(&self.name).await? {
            None => {
                let metadata = ObjectMeta { name: Some(self.name.clone()), ..ObjectMeta::default() };
                writes::create(&self.api, &Lease { metadata, spec }).await
            }
            Some(lease) if self.is_held_by_another(&lease) => Ok(false),
            Some(lease) => writes::replace(&self.api, &Lease { spec, ..lease }).await,
        }
    }

    /// Takes or renews the Lease, however long that takes.
    pub async fn acquire(&self) {
        let attempt = || async {
            match tokio::time::timeout(RENEW_PERIOD, self.try_hold()).await {
                Ok(Ok(true)) => return Ok(()),
                Ok(Ok(false)) => tracing::debug!(lease = self.name, "another process holds the Lease"),
                Ok(Err(error)) => {
                    tracing::warn!(lease = self.name, error = super::describe(&error), "cannot renew the Lease")
                }
                Err(_) => tracing::warn!(lease = self.name, "the host API does not answer"),
            }
            Err(())
        };
        // The delay does not grow, because it adds to the time that a standby needs to take over.
        let _ = attempt.retry(ConstantBuilder::new().with_delay(RETRY_PERIOD).without_max_times()).await;
    }

    /// Lets a standby take over at once. If this fails, the Lease runs out by itself.
    pub async fn release(&self) {
        let releasing = async {
            let lease = self.api.get(&self.name).await?;
            let is_ours = last_holder(&lease) == Some(&self.identity);
            Ok::<bool, kube::Error>(is_ours && writes::replace(&self.api, &Lease { spec: None, ..lease }).await?)
        };
        let _ = tokio::time::timeout(RETRY_PERIOD, releasing).await;
    }

    /// Keeps renewing, and returns when that has failed for too long.
    pub async fn keep(&self) -> Error {
        loop {
            let renewed = Instant::now();
            tokio::time::sleep(RENEW_PERIOD).await;
            if tokio::time::timeout_at((renewed + GIVE_UP_AFTER).into(), self.acquire()).await.is_err() {
                return Error::LeaseLost(self.name.clone());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;
    use crate::api::SignedDuration;

    /// How far the holder's clock is ahead, in seconds.
    const SKEWS: [i64; 3] = [-360, 0, 360];

    fn seconds(count: u64) -> Duration {
        Duration::from_secs(count)
    }

    /// The Lease as the API server stored it at `stored`.
    fn renewed(stored: Timestamp, skew: i64) -> Lease {
        let renewal = json!({"time": stored, "fieldsV1": {"f:spec": {"f:renewTime": {}}}});
        let labelling = json!({"time": stored + seconds(30), "fieldsV1": {"f:metadata": {"f:labels": {}}}});
        let renew_time = MicroTime(stored + SignedDuration::from_secs(skew));
        let spec = json!({"holderIdentity": "a", "leaseDurationSeconds": 40, "renewTime": renew_time});
        from_value(json!({"metadata": {"managedFields": [renewal, labelling]}, "spec": spec})).unwrap()
    }

    #[test]
    fn a_lease_is_held_while_it_is_renewed_and_expires_afterwards_whatever_its_holders_clock_says() {
        for skew in SKEWS {
            let (observer, start, wall) = (Observer::default(), Instant::now(), Timestamp::now());
            let look = |renewed_at: u64, now: u64| {
                observer.expired_for("a", Some(&renewed(wall + seconds(renewed_at), skew)), start + seconds(now))
            };
            for now in 0..=600 {
                assert_eq!(look(now / 10 * 10, now), None, "{skew} s of skew, after {now} s");
            }
            assert_eq!([look(600, 639), look(600, 640), look(600, 940)], [None, Some(seconds(0)), Some(seconds(300))]);
            assert_eq!(look(950, 950), None, "its holder is back");
        }
    }

    #[test]
    fn a_new_observer_gives_an_old_lease_one_duration_and_a_label_does_not_renew_it() {
        let (observer, start) = (Observer::default(), Instant::now());
        let mut lease = renewed(Timestamp::UNIX_EPOCH, 0);
        assert_eq!(observer.expired_for("a", Some(&lease), start), None);
        (lease.metadata.resource_version, lease.metadata.labels) = (Some("2".into()), Some(Default::default()));
        assert_eq!(observer.expired_for("a", Some(&lease), start + seconds(41)), Some(seconds(1)));
    }

    #[test]
    fn a_lease_that_is_found_expired_counts_so_only_until_it_changes() {
        for skew in SKEWS {
            let (observer, stored) = (Observer::default(), Timestamp::UNIX_EPOCH);
            let was_expired = |lease: Lease, server_seconds| {
                observer.expired_for("a", Some(&lease), Instant::now());
                observer.was_found_expired("a", &lease, stored + seconds(server_seconds))
            };
            assert_eq!([39, 41].map(|now| was_expired(renewed(stored, skew), now)), [false, true]);
            assert!(!was_expired(renewed(stored + seconds(50), skew), 900), "from here on the observer times it");
        }
    }

    #[test]
    fn a_released_or_deleted_lease_has_expired_since_that_was_seen() {
        for gone in [Some(Lease::default()), None] {
            let (observer, start) = (Observer::default(), Instant::now());
            assert_eq!(observer.expired_for("a", Some(&renewed(Timestamp::now(), 0)), start), None);
            let look = |now| observer.expired_for("a", gone.as_ref(), start + seconds(now));
            assert_eq!([look(5), look(12)], [Some(seconds(0)), Some(seconds(7))]);
        }
    }

    #[test]
    fn without_history_only_the_api_servers_clock_counts() {
        let stored = Timestamp::from_second(1_000_000).unwrap();
        for skew in SKEWS {
            let lease = renewed(stored, skew);
            let after = |age| holder(&lease, Some(stored + seconds(age)));
            assert_eq!([after(0), after(39), after(40), holder(&lease, None)], [Some("a"), Some("a"), None, Some("a")]);
        }
        assert_eq!(holder(&Lease::default(), None), None);
    }
}
