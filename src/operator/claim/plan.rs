//! A claim's status, and what it needs. This is a pure function.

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
    },
    client::cache,
    operator::{
        expiry::{Expiry, Lifetime},
        facts::Held,
        roster::Problem,
    },
};

const PERIOD: Duration = Duration::from_secs(10);
/// The Secret of an earlier claim of the same name is about to be collected.
const WHILE_NAME_IS_TAKEN: Duration = Duration::from_secs(1);
/// Further back, a claim's status does not change each time that the line moves.
const PLACES_TOLD: usize = 10;

pub struct Plan {
    /// Before the status is stored.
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
        ahead @ ..PLACES_TOLD => format!("it is number {} in line", ahead + 1),
        _ => format!("at least {PLACES_TOLD} claims are ahead of it"),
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
        _ if observed.copy == Held::Foreign => {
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
        Some(_) if matches!(observed.original, Held::Ours(_)) => None,
        _ => Some(Problem::wait(Reason::Restoring, format!("waiting for {name}"))),
    }
}

pub fn plan(claim: &LocalClusterClaim, observed: &Observed) -> Plan {
    let (before, now) = (claim.status.clone().unwrap_or_default(), observed.now);
    let mut status = LocalClusterClaimStatus { ticket: claim.ticket(), ..before.clone() };
    if let Some(cluster) = observed.cluster.as_ref().filter(|_| status.cluster_name.is_none()) {
        let claimed = cache::annotation(&**cluster, CLAIMED_AT).and_then(|time| time.parse::<Timestamp>().ok());
        status.bound_at =
            Some(conditions::api_time(claimed.map_or(now, |claimed| claimed.min(now).max(cache::created(claim)))));
        status.cluster_name = Some(cluster.name_any());
        status.pool_ttl = observed.pool.as_ref().and_then(|pool| pool.spec.claim_ttl);
    }
    let problem = match (observed.cluster.as_ref().filter(|it| !cache::is_deleting(&***it)), &status.cluster_name) {
        (Some(cluster), _) => cluster_problem(claim, cluster, observed),
        (None, Some(name)) => {
            Some(Problem::stall(Reason::ClusterLost, format!("its cluster {name} was deleted; make a new claim")))
        }
        (None, None) => Some(why_it_waits(claim, observed)),
    };
    if problem.is_none() {
        status.kubeconfig_secret = Some(names::kubeconfig_secret(&claim.name_any()));
    }
    let expiry = status.bound_at.as_ref().and_then(|start| {
        let announced = before.bound_at.as_ref().map(|_| before.expires_at.as_ref().map(|end| end.0));
        let (ttl, quotas) = (claim.spec.ttl.or(status.pool_ttl), &observed.quotas);
        Lifetime { start: start.0, ttl, quotas, takes_default: true, announced, fate: "deleted with its cluster" }
            .expiry(now)
    });

    let well =
        || Verdict::yes(Reason::Ready, format!("{} is Ready", status.cluster_name.as_deref().unwrap_or_default()));
    let ready = problem.as_ref().map_or_else(well, |problem| problem.verdict.clone());
    let (stalled, generation) = (problem.is_some_and(|it| it.stalled), cache::generation(claim));
    let expiring = expiry.as_ref().map(|expiry| (EXPIRING, expiry.verdict.clone()));
    status.conditions = conditions::of_readiness((&ready, stalled), expiring, &before.conditions, generation, now);
    (status.observed_generation, status.expires_at) = (generation, expiry.as_ref().map(|expiry| expiry.at.clone()));
    let period = if observed.copy == Held::Foreign { WHILE_NAME_IS_TAKEN } else { PERIOD };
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
                original: Held::Missing,
                copy: Held::Missing,
                quotas: Vec::new(),
            };
            assert_eq!(why_it_waits(&claim, &observed).verdict.message, expected);
        }
    }
}
