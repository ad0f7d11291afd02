//! When a cluster or a claim ends, and how that is announced. This is a pure function.

use std::{sync::Arc, time::Duration};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use super::notice::Notice;
use crate::api::{
    SignedDuration, Timestamp,
    conditions::{self, EXPIRING, Reason, Verdict},
    quota::LocalClusterQuota,
    units::Span,
};

const WARNING: SignedDuration = SignedDuration::from_mins(10);
/// What a new or lowered limit leaves to something that is already past it.
const GRACE: SignedDuration = SignedDuration::from_hours(1);

pub struct Lifetime<'a> {
    pub start: Timestamp,
    pub ttl: Option<Span>,
    pub quotas: &'a [Arc<LocalClusterQuota>],
    pub takes_default: bool,
    /// The end that the status has, or `None` if there is no status for this lifetime yet.
    pub announced: Option<Option<Timestamp>>,
    /// Completes "it is ...".
    pub fate: &'static str,
}

#[derive(Clone, Debug)]
pub struct Expiry {
    pub at: Time,
    /// The condition `Expiring`.
    pub verdict: Verdict,
    /// Until that changes.
    pub wake: Option<Duration>,
}

impl Expiry {
    pub fn has_passed(&self) -> bool {
        self.verdict.reason == Reason::Expired
    }
}

impl Lifetime<'_> {
    fn by_quota(&self, now: Timestamp) -> Option<Timestamp> {
        let takes_default = self.takes_default && self.ttl.is_none();
        let limits = self.quotas.iter().flat_map(|it| [it.spec.max_ttl, it.spec.default_ttl.filter(|_| takes_default)]);
        let limit = limits.flatten().min()?.0;
        let fair = self.announced.map(|end| end.unwrap_or(Timestamp::MAX).min(now + GRACE.min(limit)));
        Some(fair.unwrap_or(Timestamp::MIN).max(self.start + limit))
    }

    pub fn expiry(&self, now: Timestamp) -> Option<Expiry> {
        let own = self.ttl.map(|ttl| self.start + ttl.0);
        let at = conditions::api_time(own.into_iter().chain(self.by_quota(now)).min()?);
        let bound = if own.is_some_and(|own| own == at.0) { "" } else { ", as a quota demands" };
        let message = format!("it is {} at {}{bound}", self.fate, at.0);
        let warns = at.0 - WARNING.min(at.0.duration_since(self.start) / 4);
        let (verdict, until) = match now {
            _ if now >= at.0 => (Verdict::yes(Reason::Expired, message), None),
            _ if now >= warns => (Verdict::yes(Reason::ExpiringSoon, message), Some(at.0)),
            _ => (Verdict::no(Reason::NotDue, message), Some(warns)),
        };
        Some(Expiry { at, verdict, wake: until.map(|until| now.duration_until(until).unsigned_abs()) })
    }
}

/// For an end that is new, has moved, is near or has come.
pub fn notice(before: &[Condition], after: &[Condition]) -> Option<Notice> {
    let new = conditions::find(after, EXPIRING)?;
    let is_known =
        conditions::find(before, EXPIRING).is_some_and(|old| old.reason == new.reason && old.message == new.message);
    match conditions::is_true(after, EXPIRING) {
        _ if is_known => None,
        true => Some(Notice::warning(&new.reason, &new.message)),
        false => Some(Notice::normal("ExpiryScheduled", &new.message)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_quota_bounds_a_life_but_ends_none_without_warning() {
        let hour = |hours: i64| Timestamp::from_second(hours * 3600).unwrap();
        let spec = from_value(json!({"maxTTL": "10h", "defaultTTL": "2h"})).unwrap();
        let quotas = [Arc::new(LocalClusterQuota::new("team", spec))];
        // Its own ttl, what its status said, the time, and its end.
        for (ttl, announced, now, end) in [
            (None, None, 0, 2),
            (Some(5), None, 0, 5),
            (Some(50), Some(Some(5)), 4, 10),
            // The operator was down.
            (Some(50), Some(Some(10)), 30, 10),
            (None, None, 30, 2),
            // The quota is new.
            (None, Some(None), 30, 31),
            (Some(50), Some(Some(50)), 30, 31),
            (Some(50), Some(Some(31)), 31, 31),
        ] {
            let ttl = ttl.map(|hours| Span(SignedDuration::from_hours(hours)));
            let announced = announced.map(|end: Option<i64>| end.map(hour));
            let lifetime = Lifetime { start: hour(0), ttl, quotas: &quotas, takes_default: true, announced, fate: "" };
            let expiry = lifetime.expiry(hour(now)).unwrap();
            assert_eq!((expiry.at.0, expiry.has_passed()), (hour(end), end <= now), "{ttl:?} {announced:?} {now}");
        }
    }
}
