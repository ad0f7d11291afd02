//! A pool's own snapshots. For each, a seed cluster is booted, captured and deleted.

use std::{cmp::Reverse, collections::BTreeSet, sync::Arc};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::ResourceExt;

use super::{
    hosts::{Snapshots, host_of, is_fork_of},
    plan::{Planner, Step, problem_of, said},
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
    k8s::cache,
    operator::problem::Problem,
};

const RENEW_AFTER: SignedDuration = SignedDuration::from_hours(24);
const BUILDING: &str = "building the pool's snapshot";

fn said_of(snapshot: &LocalClusterSnapshot) -> &[Condition] {
    snapshot.status.as_ref().map_or(&[], |status| &status.conditions)
}

/// `None` unless forks can start from it.
fn taken_at(snapshot: &LocalClusterSnapshot) -> Option<Timestamp> {
    let taken = snapshot.status.as_ref()?.taken_at.as_ref();
    taken.filter(|_| !conditions::is_true(said_of(snapshot), STALLED)).map(|time| time.0)
}

impl<'a> Planner<'a> {
    fn is_old(&self, snapshot: &LocalClusterSnapshot) -> bool {
        let age = self.observed.pool.spec.renew_after.map_or(RENEW_AFTER, |age| age.0);
        // Counted from its creation, since `takenAt` is by its host's clock.
        taken_at(snapshot).is_none() || self.observed.now >= cache::created(snapshot) + age
    }

    /// The newest of each host, with the newest first. An old one serves only until there is a newer.
    fn offered(&self, own: &Snapshots<'a>) -> Vec<&'a Arc<LocalClusterSnapshot>> {
        let mut usable =
            Vec::from_iter(own.iter().copied().filter(|it| self.is_current(&***it) && taken_at(it).is_some()));
        usable.sort_by_key(|it| Reverse((cache::created(&***it), taken_at(it), it.name_any())));
        let mut hosts = BTreeSet::new();
        usable.retain(|it| (hosts.is_empty() || !self.is_old(it)) && hosts.insert(host_of(it)));
        usable
    }

    /// The snapshots to fork, if the pool has its own. An error says why none is there yet.
    pub(super) fn tend_snapshots(
        &mut self,
        members: &[&Arc<LocalCluster>],
    ) -> Result<Vec<&'a Arc<LocalClusterSnapshot>>, Problem> {
        let (observed, spec) = (self.observed, &self.observed.pool.spec);
        let own = Vec::from_iter(observed.snapshots.iter().filter(|it| self.has(&***it)));
        let (seed, offered) = (self.weed(true).first().copied(), self.offered(&own));
        let mut unfinished = None;
        for snapshot in own.into_iter().filter(|it| !offered.contains(it)) {
            let is_of_seed = seed.is_some_and(|seed| seed.name_any() == snapshot.spec.cluster_name);
            let has_forks = members.iter().any(|it| is_fork_of(it, snapshot));
            if is_of_seed && taken_at(snapshot).is_none() && !self.has_lasted(said_of(snapshot), STALLED, "True") {
                unfinished = Some(snapshot);
            } else if !has_forks {
                self.plan.steps.push(Step::DeleteSnapshot(snapshot.clone()));
            }
        }
        if spec.strategy == Strategy::Cold || spec.template.spec.from.is_some() {
            return Ok(Vec::new());
        }

        self.note_full_hosts(members, &offered);
        let is_fresh = offered.first().is_some_and(|newest| !self.is_old(newest));
        let hosts = if is_fresh { self.further_hosts(members, &offered) } else { Vec::new() };
        let is_needless = |seed: &LocalCluster| {
            let has_begun = seed.status.as_ref().is_some_and(|status| status.phase != Phase::Pending);
            seed.annotations().contains_key(HOSTS_ANNOTATION) && hosts.is_empty() && !has_begun
        };
        let is_used = |seed: &LocalCluster| {
            observed.snapshots.iter().any(|it| it.spec.cluster_name == seed.name_any() && taken_at(it).is_some())
        };
        let building = Problem::wait(Reason::Filling, BUILDING);
        let problem = match (seed, unfinished) {
            (Some(seed), _) if is_used(seed) => {
                self.plan.steps.push(Step::Delete(seed.clone(), "it has been captured"));
                building
            }
            (Some(seed), None) if is_needless(seed) => {
                self.plan.steps.push(Step::Delete(seed.clone(), "the pool needs no further host"));
                building
            }
            (_, Some(snapshot)) => problem_of(&snapshot.name_any(), said_of(snapshot), BUILDING),
            (Some(seed), None) if seed.is(READY) => {
                self.plan.steps.push(Step::Snapshot { name: self.new_name(""), cluster: seed.name_any() });
                building
            }
            (Some(seed), None) => problem_of(&seed.name_any(), said(seed), BUILDING),
            (None, None) if is_fresh && hosts.is_empty() => building,
            (None, None) => {
                let spec = Box::new(LocalClusterSpec { expose: None, ..spec.template.spec.clone() });
                self.plan.steps.push(Step::Create { name: self.new_name("seed"), spec, seed: Some(hosts.clone()) });
                building
            }
        };
        // A renewal that is under way is no problem, and one that fails is.
        self.plan.problem = Some(problem.clone()).filter(|problem| !problem.verdict.reason.is_progress());
        if offered.is_empty() { Err(problem) } else { Ok(offered) }
    }
}
