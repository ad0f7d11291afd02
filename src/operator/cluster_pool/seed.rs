//! Plans a pool's own snapshots. For each one, a seed cluster is booted, captured and deleted.

use std::{cmp::Reverse, collections::BTreeSet, sync::Arc};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::ResourceExt;

use super::{
    hosts::{Origins, host_of, is_fork_of},
    observe::Observed,
    plan::{Plan, Step, conditions_of, has_timed_out, is_available, is_seed, problem_of, prune},
};
use crate::{
    api::{
        SignedDuration, Timestamp,
        cluster::{LocalCluster, LocalClusterSpec, Phase},
        cluster_pool::Strategy,
        conditions::{self, READY, Reason, STALLED},
        names::HOSTS_ANNOTATION,
        snapshot::LocalClusterSnapshot,
    },
    k8s::ObjectExt,
    operator::problem::Problem,
};

const RENEW_AFTER: SignedDuration = SignedDuration::from_hours(24);
const BUILDING: &str = "building the pool's snapshot";

fn snapshot_conditions(snapshot: &LocalClusterSnapshot) -> &[Condition] {
    snapshot.status.as_ref().map_or(&[], |status| &status.conditions)
}

/// When the snapshot was taken. `None` unless forks can start from it.
fn taken_at(snapshot: &LocalClusterSnapshot) -> Option<Timestamp> {
    let taken = snapshot.status.as_ref()?.taken_at.as_ref();
    taken.filter(|_| !conditions::is_true(snapshot_conditions(snapshot), STALLED)).map(|time| time.0)
}

fn needs_renewal(observed: &Observed, snapshot: &LocalClusterSnapshot) -> bool {
    let max_age = observed.pool.spec.renew_after.map_or(RENEW_AFTER, |age| age.0);
    // The age counts from the snapshot's creation, because `takenAt` is by its host's clock.
    taken_at(snapshot).is_none() || observed.now >= snapshot.created_at() + max_age
}

/// The newest usable snapshot of each host, with the newest first. One that needs renewal is used only if it is the
/// newest of all.
fn usable<'a>(
    observed: &Observed,
    own: &[&'a Arc<LocalClusterSnapshot>],
    plan: &Plan,
) -> Vec<&'a Arc<LocalClusterSnapshot>> {
    let mut usable = own.to_vec();
    usable.retain(|snapshot| plan.is_current::<LocalClusterSnapshot>(snapshot) && taken_at(snapshot).is_some());
    usable.sort_by_key(|snapshot| Reverse((snapshot.created_at(), taken_at(snapshot), snapshot.name_any())));
    let mut hosts = BTreeSet::new();
    usable
        .retain(|snapshot| (hosts.is_empty() || !needs_renewal(observed, snapshot)) && hosts.insert(host_of(snapshot)));
    usable
}

/// Builds, renews and deletes the pool's snapshots, and returns those that new forks can start from. An error says why
/// a pool that needs a snapshot has none yet.
pub(super) fn plan_snapshots<'a>(
    observed: &'a Observed,
    members: &[&Arc<LocalCluster>],
    plan: &mut Plan,
) -> Result<Origins<'a>, Problem> {
    let spec = &observed.pool.spec;
    let seed = prune(observed, is_seed, plan).first().copied();
    let own = Vec::from_iter(
        observed.snapshots.iter().filter(|snapshot| is_available::<LocalClusterSnapshot>(observed, snapshot)),
    );
    let usable = usable(observed, &own, plan);
    let mut unfinished = None;
    for snapshot in own.into_iter().filter(|snapshot| !usable.contains(snapshot)) {
        let is_of_seed = seed.is_some_and(|seed| seed.name_any() == snapshot.parent());
        let has_failed = has_timed_out(observed, snapshot_conditions(snapshot), STALLED, "True");
        if is_of_seed && taken_at(snapshot).is_none() && !has_failed {
            unfinished = Some(snapshot);
        } else if !members.iter().any(|member| is_fork_of(member, snapshot)) {
            plan.steps.push(Step::DeleteSnapshot(snapshot.clone()));
        }
    }
    if spec.strategy == Strategy::Cold || spec.template.spec.from.is_some() {
        return Ok(Origins::none(observed));
    }

    let origins = Origins::new(observed, &usable, members);
    plan.status.full_hosts = origins.full_hosts.clone();
    let is_fresh = usable.first().is_some_and(|newest| !needs_renewal(observed, newest));
    let further_hosts = if is_fresh { origins.further_hosts(members) } else { Vec::new() };
    let is_needless = |seed: &LocalCluster| {
        let has_started = seed.status.as_ref().is_some_and(|status| status.phase != Phase::Pending);
        seed.annotation(HOSTS_ANNOTATION).is_some() && further_hosts.is_empty() && !has_started
    };
    let is_captured = |seed: &LocalCluster| {
        let mut its_snapshots = observed.snapshots.iter().filter(|snapshot| snapshot.parent() == seed.name_any());
        its_snapshots.any(|snapshot| taken_at(snapshot).is_some())
    };
    let mut problem = Problem::wait(Reason::Filling, BUILDING);
    match (seed, unfinished) {
        (Some(seed), _) if is_captured(seed) => plan.delete(seed, "it has been captured"),
        (Some(seed), None) if is_needless(seed) => plan.delete(seed, "the pool needs no further host"),
        (_, Some(snapshot)) => problem = problem_of(&snapshot.name_any(), snapshot_conditions(snapshot), BUILDING),
        (Some(seed), None) if seed.is(READY) => {
            plan.steps.push(Step::Snapshot { name: plan.new_name(observed, ""), cluster: seed.name_any() });
        }
        (Some(seed), None) => problem = problem_of(&seed.name_any(), conditions_of(seed), BUILDING),
        (None, None) if is_fresh && further_hosts.is_empty() => {}
        (None, None) => {
            let spec = Box::new(LocalClusterSpec { expose: None, sleep_after: None, ..spec.template.spec.clone() });
            let name = plan.new_name(observed, "seed");
            plan.steps.push(Step::Create { name, spec, seed: Some(further_hosts.clone()) });
        }
    }
    // A renewal that is in progress leaves the pool Ready, but one that fails does not.
    if !problem.verdict.reason.is_progress() {
        plan.problem = Some(problem.clone());
    }
    if usable.is_empty() { Err(problem) } else { Ok(origins) }
}
