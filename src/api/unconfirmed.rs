//! Withdrawing what a status says when no running operator has confirmed it.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use super::{
    Timestamp,
    cluster::{LocalClusterStatus, Phase},
    conditions::{self, EGRESS_HEALTHY, PORTS_PUBLISHED, READY, RECONCILING, Reason, STAGES, Verdict},
};

fn ready_reason(conditions: &[Condition]) -> Option<Reason> {
    Reason::parse(&conditions::find(conditions, READY)?.reason)
}

/// Whether a new operator has yet to report. Until it has, the other conditions are the previous operator's too.
pub fn is_withdrawn(conditions: &[Condition]) -> bool {
    ready_reason(conditions) == Some(Reason::Unconfirmed)
}

fn replace(conditions: &mut [Condition], kind: &str, verdict: &Verdict, now: Timestamp) {
    if let Some(old) = conditions.iter_mut().find(|condition| condition.type_ == kind) {
        *old = verdict.to_condition(kind, std::slice::from_ref(old), old.observed_generation.unwrap_or_default(), now);
    }
}

/// Makes `Ready` Unknown. Returns false, and changes nothing, if the object is at rest or being deleted.
pub fn withdraw_ready(conditions: &mut [Condition], why: &str, now: Timestamp) -> bool {
    if ready_reason(conditions).is_some_and(|reason| reason.is_at_rest() || reason == Reason::Deleting) {
        return false;
    }
    replace(conditions, READY, &Verdict::unknown(Reason::Unconfirmed, why), now);
    replace(conditions, RECONCILING, &Verdict::yes(Reason::Unconfirmed, why), now);
    true
}

/// Makes `Ready` Unknown, and leaves the conditions of the stages as they are.
pub fn withdraw_summary(status: &mut LocalClusterStatus, why: &str, now: Timestamp) {
    if withdraw_ready(&mut status.conditions, why, now) && status.phase == Phase::Ready {
        status.phase = Phase::Degraded;
    }
}

/// Makes each health condition that is True Unknown. Those that are False stay, since they are the best hint of what is wrong.
pub fn withdraw_health(status: &mut LocalClusterStatus, why: &str, now: Timestamp) {
    if conditions::is_true(&status.conditions, READY) {
        withdraw_summary(status, why, now);
    }
    for kind in STAGES.into_iter().chain([EGRESS_HEALTHY, PORTS_PUBLISHED]) {
        if conditions::is_true(&status.conditions, kind) {
            replace(&mut status.conditions, kind, &Verdict::unknown(Reason::Unconfirmed, why), now);
        }
    }
    status.ready_nodes = 0;
}

#[cfg(test)]
mod tests {
    use super::*;

    fn status(ready: &Verdict, phase: Phase) -> LocalClusterStatus {
        let kinds = [READY].into_iter().chain(STAGES);
        let conditions = kinds.map(|kind| ready.to_condition(kind, &[], 3, Timestamp::UNIX_EPOCH)).collect();
        LocalClusterStatus { conditions, phase, ready_nodes: 1, ..LocalClusterStatus::default() }
    }

    #[test]
    fn nothing_stays_true_and_a_cluster_at_rest_stays_as_it_is() {
        let mut ready = status(&Verdict::yes(Reason::Ready, ""), Phase::Ready);
        withdraw_health(&mut ready, "why", Timestamp::now());
        assert_eq!((ready.conditions.len(), ready.phase, ready.ready_nodes), (5, Phase::Degraded, 0));
        assert!(ready.conditions.iter().all(|it| it.status == "Unknown" && it.observed_generation == Some(3)));
        assert!(is_withdrawn(&ready.conditions));

        let hibernated = status(&Verdict::no(Reason::Hibernated, ""), Phase::Hibernated);
        let mut after = hibernated.clone();
        withdraw_summary(&mut after, "why", Timestamp::now());
        assert_eq!(after, hibernated);
    }
}
