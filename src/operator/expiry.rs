//! When a cluster or a claim expires, and how that is reported. These are pure functions.
//!
//! An object is deleted only at the end of a lifetime that its owner knew of: its own `ttl`, or what the quotas said when
//! it started. Otherwise one edit of a quota would destroy every older cluster in its namespace. A `maxTTL` that is
//! added or lowered later only stops the cluster.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use super::events::Event;
use crate::api::{
    SignedDuration, Timestamp,
    conditions::{self, EXPIRING, Reason, Verdict},
    quota::QuotaTtls,
    units::Span,
};

/// How long before its end an object is reported as expiring, unless its whole lifetime is short.
const WARNING: SignedDuration = SignedDuration::from_mins(10);
/// If `maxTTL` is added or lowered, clusters that are already older expire this much later.
const GRACE: SignedDuration = SignedDuration::from_hours(1);

pub struct Lifetime {
    /// When the cluster was created. `maxTTL` counts from here, since no tenant can change it.
    pub created: Timestamp,
    /// `ttl` and `defaultTTL` count from here.
    pub start: Timestamp,
    pub ttl: Option<Span>,
    /// What the quotas said at the start.
    pub known: QuotaTtls,
    /// The quotas' current `maxTTL`.
    pub max_ttl: Option<Span>,
    /// What happens at the end, as words that complete "it is ...".
    pub fate: &'static str,
}

#[derive(Clone, Debug)]
pub struct Expiry {
    pub at: Time,
    /// The condition `Expiring`.
    pub verdict: Verdict,
    /// How long until the condition changes.
    pub wake: Option<Duration>,
    /// Whether the end comes from a `maxTTL` that the owner did not know of, and so must destroy nothing.
    pub is_imposed: bool,
}

impl Expiry {
    pub fn has_passed(&self) -> bool {
        self.verdict.reason == Reason::Expired
    }
}

/// Reconstructs the lifetimes that the owner of an object from the first release knew of. That release did not record
/// the quotas' values, only the end that it `announced` in the status.
pub fn known_before_upgrade(
    current: QuotaTtls,
    created: Timestamp,
    start: Timestamp,
    announced: Option<Timestamp>,
) -> QuotaTtls {
    let Some(end) = announced else { return QuotaTtls::default() };
    QuotaTtls {
        default: current.default.filter(|default| start + default.0 == end),
        max: current.max.map(|max| max.max(Span(end.duration_since(created)))),
    }
}

impl Lifetime {
    /// Raising or removing `maxTTL` moves this end, and lowering it does not.
    fn known_end(&self) -> Option<Timestamp> {
        let by_ttl = self.ttl.or(self.known.default).map(|ttl| self.start + ttl.0);
        let by_max = self.known.max.zip(self.max_ttl).map(|(known, current)| self.created + known.max(current).0);
        by_ttl.into_iter().chain(by_max).min()
    }

    /// The end that the owner knew of.
    pub fn expiry(&self, now: Timestamp) -> Option<Expiry> {
        let end = self.known_end()?;
        let is_own = self.ttl.is_some_and(|ttl| self.start + ttl.0 == end);
        Some(self.expiry_at(end, self.fate, if is_own { "" } else { ", as a quota demands" }, now))
    }

    /// Like [`Self::expiry`], unless a new or lowered `maxTTL` comes first. `announced` is the end in the status.
    pub fn expiry_or_imposed(&self, announced: Option<Timestamp>, fate: &str, now: Timestamp) -> Option<Expiry> {
        let known = self.expiry(now);
        let Some(Span(limit)) = self.max_ttl else { return known };
        let fair = announced.unwrap_or(Timestamp::MAX).min(now + GRACE.min(limit));
        let end = fair.max(self.created + limit);
        if known.as_ref().is_some_and(|known| known.at.0 <= end || known.has_passed()) {
            return known;
        }
        let later =
            known.as_ref().map(|known| format!(", and {} at {}", self.fate, known.at.0)).filter(|_| fate != self.fate);
        let mut imposed = self.expiry_at(end, fate, &format!(", as a quota demands{}", later.unwrap_or_default()), now);
        imposed.wake = imposed.wake.or(known.and_then(|known| known.wake));
        Some(Expiry { is_imposed: true, ..imposed })
    }

    fn expiry_at(&self, end: Timestamp, fate: &str, cause: &str, now: Timestamp) -> Expiry {
        let at = conditions::api_time(end);
        let message = format!("it is {fate} at {}{cause}", at.0);
        let warns = at.0 - WARNING.min(at.0.duration_since(self.start).abs() / 4);
        let (verdict, until) = match now {
            _ if now >= at.0 => (Verdict::yes(Reason::Expired, message), None),
            _ if now >= warns => (Verdict::yes(Reason::ExpiringSoon, message), Some(at.0)),
            _ => (Verdict::no(Reason::NotDue, message), Some(warns)),
        };
        Expiry { at, verdict, wake: until.map(|until| now.duration_until(until).unsigned_abs()), is_imposed: false }
    }
}

/// The Event for an expiry that is new, has moved, is near or has come.
pub fn event(before: &[Condition], after: &[Condition]) -> Option<Event> {
    let new = conditions::find(after, EXPIRING)?;
    let is_known =
        conditions::find(before, EXPIRING).is_some_and(|old| old.reason == new.reason && old.message == new.message);
    match conditions::is_true(after, EXPIRING) {
        _ if is_known => None,
        true => Some(Event::warning(&new.reason, &new.message)),
        false => Some(Event::normal("ExpiryScheduled", &new.message)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hour(hours: i64) -> Timestamp {
        Timestamp::from_second(hours * 3600).unwrap()
    }

    fn hours(hours: Option<i64>) -> Option<Span> {
        hours.map(|hours| Span(SignedDuration::from_hours(hours)))
    }

    #[test]
    fn only_a_lifetime_that_was_known_at_the_start_deletes() {
        // Its ttl, the defaultTTL and maxTTL at its creation, the end in its status, the time, and its end under a maxTTL of 10.
        for (ttl, (default, max), announced, now, end, is_imposed) in [
            (None, (Some(2), Some(10)), None, 0, 2, false),
            (Some(5), (Some(2), Some(10)), None, 0, 5, false),
            (Some(50), (Some(2), Some(10)), Some(5), 4, 10, false),
            // The operator was down.
            (Some(50), (None, Some(10)), Some(10), 30, 10, false),
            // The limit was raised, lowered, or is new.
            (None, (None, Some(5)), Some(5), 4, 10, false),
            (None, (None, Some(20)), Some(20), 4, 10, true),
            (None, (None, Some(20)), Some(10), 20, 20, false),
            (None, (None, None), None, 30, 31, true),
            (Some(50), (None, None), Some(50), 30, 31, true),
            (Some(50), (None, None), Some(31), 40, 31, true),
            (Some(50), (None, None), Some(31), 50, 50, false),
        ] {
            let known = QuotaTtls { default: hours(default), max: hours(max) };
            let lifetime = Lifetime {
                created: hour(0),
                start: hour(0),
                ttl: hours(ttl),
                known,
                max_ttl: hours(Some(10)),
                fate: "",
            };
            let expiry = lifetime.expiry_or_imposed(announced.map(hour), "", hour(now)).unwrap();
            let found = (expiry.at.0, expiry.has_passed(), expiry.is_imposed);
            assert_eq!(found, (hour(end), end <= now, is_imposed), "{ttl:?} {known:?} {announced:?} {now}");
        }
    }

    #[test]
    fn an_upgrade_deletes_nothing_before_the_time_that_was_announced() {
        let current = QuotaTtls { default: hours(Some(2)), max: hours(Some(10)) };
        // It was created at 0 and claimed at 4.
        for (announced, default, max) in [(None, None, None), (Some(6), Some(2), Some(10)), (Some(14), None, Some(14))]
        {
            let known = known_before_upgrade(current, hour(0), hour(4), announced.map(hour));
            assert_eq!(known, QuotaTtls { default: hours(default), max: hours(max) });
        }
    }
}
