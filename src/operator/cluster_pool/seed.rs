//! A pool's own snapshot: a seed cluster is booted, captured and deleted, at first and whenever the snapshot is old.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::ResourceExt;

use super::plan::{Planner, Step, problem_of, said};
use crate::{
    api::{
        SignedDuration, Timestamp,
        cluster::{LocalCluster, LocalClusterSpec},
        cluster_pool::Strategy,
        conditions::{self, READY, Reason, STALLED},
        snapshot::LocalClusterSnapshot,
    },
    operator::roster::Problem,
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

impl Planner<'_> {
    /// The name of the snapshot to fork, if the pool has one of its own. An error says why that is not there yet.
    pub(super) fn tend_snapshot(&mut self, members: &[&Arc<LocalCluster>]) -> Result<Option<String>, Problem> {
        let (observed, spec) = (self.observed, &self.observed.pool.spec);
        let own = Vec::from_iter(observed.snapshots.iter().filter(|it| self.has(&***it)));
        let seed = self.weed(true).first().copied();
        let newest = own
            .iter()
            .filter(|it| self.is_current(&****it))
            .filter_map(|it| Some((taken_at(it)?, it.name_any())))
            .max();
        let mut unfinished = None;
        for snapshot in own.into_iter().filter(|it| newest.as_ref().is_none_or(|(_, name)| *name != it.name_any())) {
            let is_of_seed = seed.is_some_and(|seed| seed.name_any() == snapshot.spec.cluster_name);
            let has_forks =
                members.iter().flat_map(|it| &it.spec.from).any(|from| from.snapshot == snapshot.name_any());
            if is_of_seed && taken_at(snapshot).is_none() && !self.has_lasted(said_of(snapshot), STALLED, "True") {
                unfinished = Some(snapshot);
            } else if !has_forks {
                self.plan.steps.push(Step::DeleteSnapshot(snapshot.clone()));
            }
        }
        if spec.strategy == Strategy::Cold || spec.template.spec.from.is_some() {
            return Ok(None);
        }

        let age = spec.renew_after.map_or(RENEW_AFTER, |age| age.0);
        let is_used = |seed: &LocalCluster| {
            observed.snapshots.iter().any(|it| it.spec.cluster_name == seed.name_any() && taken_at(it).is_some())
        };
        let building = Problem::wait(Reason::Filling, BUILDING);
        let problem = match (seed, unfinished) {
            (Some(seed), _) if is_used(seed) => {
                self.plan.steps.push(Step::Delete(seed.clone(), "it has been captured"));
                building
            }
            (_, Some(snapshot)) => problem_of(&snapshot.name_any(), said_of(snapshot), BUILDING),
            (Some(seed), None) if seed.is(READY) => {
                self.plan.steps.push(Step::Snapshot { name: self.new_name(""), cluster: seed.name_any() });
                building
            }
            (Some(seed), None) => problem_of(&seed.name_any(), said(seed), BUILDING),
            (None, None) if newest.as_ref().is_some_and(|(taken, _)| observed.now < *taken + age) => building,
            (None, None) => {
                let spec = Box::new(LocalClusterSpec { expose: None, ..spec.template.spec.clone() });
                self.plan.steps.push(Step::Create { name: self.new_name("seed"), spec, is_seed: true });
                building
            }
        };
        // A renewal that is under way is no problem, and one that fails is.
        self.plan.problem = Some(problem.clone()).filter(|problem| !problem.verdict.reason.is_progress());
        newest.map(|(_, name)| Some(name)).ok_or(problem)
    }
}
