//! Computes a claim's status and its next step. This is a pure function.

use std::time::Duration;

use kube::ResourceExt;

use super::observe::Observed;
use crate::{
    api::{
        Timestamp,
        claim::{LocalClusterClaim, LocalClusterClaimStatus},
        cluster::LocalCluster,
        conditions::{self, EXPIRING, READY, Reason, STALLED, Verdict},
        names::{self, CLAIMED_AT},
        quota::QuotaTtls,
        units::Span,
    },
    k8s::ObjectExt,
    operator::{
        expiry::{self, Expiry, Lifetime},
        problem::Problem,
        summaries::SecretState,
    },
};

const PERIOD: Duration = Duration::from_secs(10);
/// A Secret in the way is usually that of an earlier claim of the same name, and is about to be garbage-collected.
const WHILE_NAME_IS_TAKEN: Duration = Duration::from_secs(1);
/// Only this many claims report their exact place, so that binding one does not rewrite the statuses of all the others.
const PLACES_REPORTED: usize = 10;

pub struct Plan {
    /// The kubeconfig is copied before the status that names it is stored.
    pub copies_kubeconfig: bool,
    pub status: LocalClusterClaimStatus,
    pub has_expired: bool,
    pub wake: Duration,
}

fn why_it_waits(claim: &LocalClusterClaim, observed: &Observed) -> Problem {
    let name = &claim.spec.pool_name;
    let Some(pool) = &observed.pool else {
        return Problem::wait(Reason::PoolNotFound, format!("there is no LocalClusterPool {name} in this namespace"));
    };
    let place = match observed.ahead {
        0 => "it is next".into(),
        ahead @ ..PLACES_REPORTED => format!("it is number {} in line", ahead + 1),
        _ => format!("at least {PLACES_REPORTED} claims are ahead of it"),
    };
    let status = pool.status.clone().unwrap_or_default();
    if let Some(most) = pool.spec.max_size.filter(|most| status.claimed >= *most) {
        return Problem::wait(
            Reason::PoolExhausted,
            format!("all {most} clusters that maxSize allows the pool {name} are claimed; {place}"),
        );
    }
    let is_fault = |ready: &Verdict| !ready.is_true() && !ready.reason.is_progress();
    let fault = conditions::find(&status.conditions, READY).and_then(Verdict::of).filter(is_fault);
    let cause = fault.map(|fault| format!(". {}: {}", fault.reason.as_str(), fault.message)).unwrap_or_default();
    let state = match status.prepared() as usize {
        0 => "has no cluster prepared",
        prepared if prepared <= observed.ahead => "has clusters prepared only for earlier claims",
        _ => "has yet to hand over a prepared cluster",
    };
    Problem::wait(Reason::PoolEmpty, format!("the pool {name} {state}; {place}{cause}"))
}

fn cluster_problem(claim: &LocalClusterClaim, cluster: &LocalCluster, observed: &Observed) -> Option<Problem> {
    let name = cluster.name_any();
    match cluster.condition(READY).and_then(Verdict::of) {
        _ if observed.copy == SecretState::Foreign => {
            let secret = names::kubeconfig_secret(&claim.name_any());
            Some(Problem::wait(
                Reason::NameTaken,
                format!("the Secret {secret} belongs to something else; delete it, or rename the claim"),
            ))
        }
        Some(ready) if !ready.is_true() => Some(Problem {
            verdict: Verdict { message: format!("{name}: {}", ready.message), ..ready },
            stalled: cluster.is(STALLED),
        }),
        Some(_) if matches!(observed.original, SecretState::Ours(_)) => None,
        _ => Some(Problem::wait(Reason::Restoring, format!("waiting for {name}"))),
    }
}

/// The lifetime of a claim that got its cluster at `start`. `maxTTL` counts from that cluster's creation, so both end together.
fn lifetime(claim: &LocalClusterClaim, pool_ttl: Option<Span>, start: Timestamp, observed: &Observed) -> Lifetime {
    let (before, current) = (claim.status.clone().unwrap_or_default(), QuotaTtls::of(&observed.quotas));
    let created = observed.cluster.as_ref().map_or(start, |cluster| cluster.created_at());
    let known = match (before.quota_ttls, before.bound_at) {
        (Some(known), _) => known,
        (None, None) => current,
        (None, Some(_)) => expiry::known_before_upgrade(current, created, start, before.expires_at.map(|end| end.0)),
    };
    let ttl = claim.spec.ttl.or(pool_ttl);
    Lifetime { created, start, ttl, known, max_ttl: current.max, fate: "deleted with its cluster" }
}

pub fn plan(claim: &LocalClusterClaim, observed: &Observed) -> Plan {
    let (before, now) = (claim.status.clone().unwrap_or_default(), observed.now);
    let mut status = LocalClusterClaimStatus { ticket: claim.ticket(), ..before.clone() };
    if let Some(cluster) = observed.cluster.as_ref().filter(|_| status.cluster_name.is_none()) {
        let claimed = cluster.annotation(CLAIMED_AT).and_then(|time| time.parse::<Timestamp>().ok());
        status.bound_at =
            Some(conditions::api_time(claimed.map_or(now, |claimed| claimed.min(now).max(claim.created_at()))));
        status.cluster_name = Some(cluster.name_any());
        status.pool_ttl = observed.pool.as_ref().and_then(|pool| pool.spec.claim_ttl);
    }
    let problem = match (observed.cluster.as_ref().filter(|it| !it.is_deleting()), &status.cluster_name) {
        (Some(cluster), _) => cluster_problem(claim, cluster, observed),
        (None, Some(name)) => {
            Some(Problem::stall(Reason::ClusterLost, format!("its cluster {name} was deleted; make a new claim")))
        }
        (None, None) => Some(why_it_waits(claim, observed)),
    };
    if problem.is_none() {
        status.kubeconfig_secret = Some(names::kubeconfig_secret(&claim.name_any()));
    }
    let lifetime = status.bound_at.as_ref().map(|start| lifetime(claim, status.pool_ttl, start.0, observed));
    status.quota_ttls = lifetime.as_ref().map(|lifetime| lifetime.known);
    let expiry = lifetime.and_then(|lifetime| lifetime.expiry(now));

    let healthy =
        || Verdict::yes(Reason::Ready, format!("{} is Ready", status.cluster_name.as_deref().unwrap_or_default()));
    let ready = problem.as_ref().map_or_else(healthy, |problem| problem.verdict.clone());
    let (stalled, generation) = (problem.is_some_and(|it| it.stalled), claim.generation());
    let expiring = expiry.as_ref().map(|expiry| (EXPIRING, expiry.verdict.clone()));
    status.conditions = conditions::of_readiness((&ready, stalled), expiring, &before.conditions, generation, now);
    (status.observed_generation, status.expires_at) = (generation, expiry.as_ref().map(|expiry| expiry.at.clone()));
    let period = if observed.copy == SecretState::Foreign { WHILE_NAME_IS_TAKEN } else { PERIOD };
    Plan {
        copies_kubeconfig: ready.is_true() && observed.copy != observed.original,
        status,
        has_expired: expiry.as_ref().is_some_and(Expiry::has_passed),
        wake: expiry.and_then(|expiry| expiry.wake).map_or(period, |wake| wake.min(period)),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::{from_value, json};

    use super::*;
    use crate::api::quota::LocalClusterQuota;

    #[test]
    fn a_claim_ends_with_its_clusters_max_ttl_and_takes_no_later_default() {
        let at = |hour: i64| Timestamp::from_second(hour * 3600).unwrap();
        let quota = |spec| vec![Arc::new(LocalClusterQuota::new("team", from_value(spec).unwrap()))];
        let metadata = |hour: i64| json!({"name": "a", "creationTimestamp": at(hour)});
        let mut claim: LocalClusterClaim =
            from_value(json!({"metadata": metadata(4), "spec": {"poolName": "p"}})).unwrap();
        let mut observed = Observed {
            now: at(4),
            pool: None,
            cluster: Some(Arc::new(from_value(json!({"metadata": metadata(0), "spec": {}})).unwrap())),
            ahead: 0,
            original: SecretState::Missing,
            copy: SecretState::Missing,
            quotas: quota(json!({"maxTTL": "10h"})),
        };
        for _ in 0..2 {
            let status = plan(&claim, &observed).status;
            assert_eq!(status.expires_at.as_ref().unwrap().0, at(10));
            (claim.status, observed.quotas) = (Some(status), quota(json!({"maxTTL": "2h", "defaultTTL": "1h"})));
        }
    }

    #[test]
    fn a_waiting_claim_says_that_nothing_is_prepared_only_when_that_is_so() {
        let claim = from_value(json!({"metadata": {}, "spec": {"poolName": "p"}})).unwrap();
        for (ready, hibernated, ahead, expected) in [
            (0, 0, 0, "the pool p has no cluster prepared; it is next"),
            (1, 0, 0, "the pool p has yet to hand over a prepared cluster; it is next"),
            (1, 1, 1, "the pool p has yet to hand over a prepared cluster; it is number 2 in line"),
            (1, 1, 2, "the pool p has clusters prepared only for earlier claims; it is number 3 in line"),
        ] {
            let status = json!({"ready": ready, "hibernated": hibernated});
            let pool = json!({"metadata": {}, "spec": {"size": 2, "template": {"spec": {}}}, "status": status});
            let observed = Observed {
                now: Timestamp::UNIX_EPOCH,
                pool: Some(Arc::new(from_value(pool).unwrap())),
                cluster: None,
                ahead,
                original: SecretState::Missing,
                copy: SecretState::Missing,
                quotas: Vec::new(),
            };
            assert_eq!(why_it_waits(&claim, &observed).verdict.message, expected);
        }
    }
}
