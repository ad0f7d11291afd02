//! Which clusters a pool gives out, makes, wakes and deletes. This is a pure function.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{Resource, ResourceExt};
use serde_json::{Value, json};

use super::{hosts::is_fork_of, observe::Observed};
use crate::{
    api::{
        SignedDuration,
        claim::LocalClusterClaim,
        cluster::{LocalCluster, LocalClusterSpec, Origin, Phase, PowerState},
        cluster_pool::{LocalClusterPoolSpec, LocalClusterPoolStatus, Strategy},
        conditions::{self, HIBERNATED, READY, Reason, STALLED, Verdict},
        ids,
        names::{CLAIM_LABEL, CLUSTER_POOL_UID_LABEL, DIGEST_ANNOTATION},
        pool::NodeTemplate,
        snapshot::LocalClusterSnapshot,
    },
    k8s::cache,
    operator::problem::Problem,
};

/// On the cluster that is built only to be snapshotted.
pub const SEED_LABEL: &str = "nestkube.dev/seed";
/// How long something stays broken before it is replaced, so that a bad template does not keep the host busy.
pub(super) const PATIENCE: SignedDuration = SignedDuration::from_mins(5);
/// Counted from its creation, so one that has long waited for room may be replaced once.
const LONGEST_CREATION: SignedDuration = SignedDuration::from_hours(2);
/// More would keep claims waiting for the next plan.
const CREATIONS_AT_ONCE: usize = 10;

#[derive(Debug)]
pub enum Step {
    Give(Arc<LocalCluster>, Arc<LocalClusterClaim>),
    Create {
        name: String,
        spec: Box<LocalClusterSpec>,
        /// For a seed: the hosts that it may get. Empty means any.
        seed: Option<Vec<String>>,
    },
    Power(Arc<LocalCluster>, PowerState),
    Delete(Arc<LocalCluster>, &'static str),
    Snapshot {
        name: String,
        cluster: String,
    },
    DeleteSnapshot(Arc<LocalClusterSnapshot>),
}

pub struct Plan {
    /// In order.
    pub steps: Vec<Step>,
    /// Of what the pool's clusters and snapshot are made from.
    pub digest: String,
    /// Without its conditions.
    pub status: LocalClusterPoolStatus,
    pub problem: Option<Problem>,
}

/// How far an unclaimed cluster is. The first is given out first and deleted last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum State {
    Awake,
    Waking,
    Asleep,
    FallingAsleep,
    Unprepared,
}

fn state(observed: &Observed, cluster: &LocalCluster) -> State {
    let has_slept = cluster.status.as_ref().is_some_and(|status| status.has_slept && status.phase != Phase::Stalled);
    match cluster.spec.power_state {
        _ if observed.is_stranded(cluster) => State::Unprepared,
        PowerState::Running if cluster.is(READY) => State::Awake,
        PowerState::Running if has_slept => State::Waking,
        PowerState::Hibernated if cluster.is(HIBERNATED) => State::Asleep,
        PowerState::Hibernated if has_slept => State::FallingAsleep,
        _ => State::Unprepared,
    }
}

/// What holds an object back, by its conditions. Of a step on the way, only that is said, so that the pool's status rests.
pub(super) fn problem_of(name: &str, said: &[Condition], step: &str) -> Problem {
    match conditions::find(said, READY).and_then(Verdict::of).filter(|it| !it.is_true() && !it.reason.is_progress()) {
        Some(fault) if !fault.reason.is_usual_at_start() => Problem {
            verdict: Verdict::no(fault.reason, format!("{name}: {}", fault.message)),
            stalled: conditions::is_true(said, STALLED),
        },
        _ => Problem::wait(Reason::Filling, step),
    }
}

pub(super) fn said(cluster: &LocalCluster) -> &[Condition] {
    cluster.status.as_ref().map_or(&[], |status| &status.conditions)
}

pub(super) struct Planner<'a> {
    pub observed: &'a Observed,
    pub plan: Plan,
}

impl<'a> Planner<'a> {
    /// Whether the pool made it and still has it.
    pub fn has(&self, object: &impl Resource) -> bool {
        cache::is_owned_by(object, &*self.observed.pool)
            && !cache::is_deleting(object)
            && cache::label(object, CLAIM_LABEL).is_none()
    }

    pub fn is_current(&self, object: &impl Resource) -> bool {
        cache::annotation(object, DIGEST_ANNOTATION) == Some(&self.plan.digest)
    }

    pub fn has_lasted(&self, said: &[Condition], kind: &str, status: &str) -> bool {
        conditions::find(said, kind)
            .is_some_and(|it| it.status == status && self.observed.now > it.last_transition_time.0 + PATIENCE)
    }

    pub fn new_name(&self, infix: &str) -> String {
        let id = ids::fingerprint(format!("{}{}", self.observed.entropy, self.plan.steps.len()), 9 - infix.len());
        format!("{}-{infix}{id}", self.observed.pool.name_any())
    }

    /// The pool's unclaimed clusters or its seeds, after those that are of no more use have been deleted.
    pub fn weed(&mut self, seeds: bool) -> Vec<&'a Arc<LocalCluster>> {
        let mut kept = Vec::new();
        for cluster in &self.observed.clusters {
            if !self.has(&**cluster) || cluster.labels().contains_key(SEED_LABEL) != seeds {
                continue;
            }
            let is_broken = match cluster.status.as_ref().map(|status| status.phase) {
                Some(Phase::Stalled) => self.has_lasted(said(cluster), STALLED, "True"),
                // With its agent silent it is Unknown, and a new one would do no better.
                Some(Phase::Degraded) => self.has_lasted(said(cluster), READY, "False"),
                Some(Phase::Provisioning) => self.observed.now > cache::created(&**cluster) + LONGEST_CREATION,
                _ => false,
            };
            match (self.is_current(&**cluster), is_broken) {
                (false, _) => self.plan.steps.push(Step::Delete(cluster.clone(), "the template has changed")),
                (true, true) => self.plan.steps.push(Step::Delete(cluster.clone(), "it is broken")),
                // A fork first needs a snapshot on another host.
                (true, false)
                    if self.observed.is_stranded(cluster)
                        && cluster.spec.from.is_none()
                        && !self.observed.hosts.is_empty() =>
                {
                    self.plan.steps.push(Step::Delete(cluster.clone(), "it cannot start on its host"));
                }
                (true, false) => kept.push(cluster),
            }
        }
        kept
    }

    /// Those that are awake already stay so.
    fn set_power(&mut self, members: &[&Arc<LocalCluster>], awake: usize) {
        let mut members = members.to_vec();
        members.sort_by_key(|cluster| cluster.spec.power_state != PowerState::Running);
        for (index, cluster) in members.into_iter().enumerate() {
            let wanted = if index < awake { PowerState::Running } else { PowerState::Hibernated };
            if cluster.spec.power_state != wanted {
                self.plan.steps.push(Step::Power(cluster.clone(), wanted));
            }
        }
    }

    fn fill(&mut self) -> Result<(), Problem> {
        let (observed, spec) = (self.observed, &self.observed.pool.spec);
        let (mut members, state) = (self.weed(false), |cluster: &LocalCluster| state(observed, cluster));
        members.sort_by_key(|cluster| (state(cluster), cache::created(&***cluster), cluster.name_any()));
        let given = members.iter().take_while(|it| state(it) != State::Unprepared).count().min(observed.waiting.len());
        let gifts =
            members.drain(..given).zip(&observed.waiting).map(|(it, claim)| Step::Give(it.clone(), claim.clone()));
        self.plan.steps.splice(0..0, gifts);

        let is_ours = |it: &&Arc<LocalCluster>| {
            cache::label(&***it, CLUSTER_POOL_UID_LABEL) == Some(cache::uid(&*observed.pool))
                && !it.labels().contains_key(SEED_LABEL)
        };
        let existing = || observed.clusters.iter().filter(is_ours);
        let claimed = given
            + existing().filter(|it| it.labels().contains_key(CLAIM_LABEL) && !cache::is_deleting(&***it)).count();
        let (waiting, most) = (observed.waiting.len() - given, spec.max_size.map_or(usize::MAX, |most| most as usize));
        let wanted = (spec.size as usize).max(waiting.min(1)).min(most.saturating_sub(claimed));
        for surplus in members.split_off(wanted.min(members.len())) {
            self.plan.steps.push(Step::Delete(surplus.clone(), "the pool has too many"));
        }
        let count = |wanted: State| members.iter().filter(|cluster| state(cluster) == wanted).count() as u32;
        let status = &mut self.plan.status;
        (status.size, status.ready, status.hibernated) =
            (members.len() as u32, count(State::Awake), count(State::Asleep));
        (status.claimed, status.waiting) = (claimed as u32, waiting as u32);
        let prepared = status.prepared() as usize;
        let awake = (spec.running_count.unwrap_or(u32::MAX) as usize).max(waiting);
        self.set_power(&members, awake);

        let (offered, given) = (self.tend_snapshots(&members)?, &spec.template.spec.from);
        let newest = offered.first().map(|snapshot| snapshot.name_any());
        self.plan.status.snapshot = newest.or(given.as_ref().map(|from| from.snapshot.clone()));
        self.move_stuck_forks(&members, &offered);
        let missing = (wanted - members.len()).min(most.saturating_sub(existing().count()));
        for index in (members.len()..).take(missing.min(CREATIONS_AT_ONCE)) {
            let power_state = if index < awake { PowerState::Running } else { PowerState::Hibernated };
            let from = self.next_origin(&offered).map(|snapshot| Origin { snapshot }).or(given.clone());
            let spec = Box::new(LocalClusterSpec { from, power_state, ..spec.template.spec.clone() });
            self.plan.steps.push(Step::Create { name: self.new_name(""), spec, seed: None });
        }
        // After a renewal they are replaced one by one, so that the pool is not empty meanwhile.
        let is_old = |it: &LocalCluster| it.spec.from != *given && !offered.iter().any(|from| is_fork_of(it, from));
        if let Some(old) = members.iter().rfind(|it| is_old(it) && prepared == wanted && self.plan.steps.is_empty()) {
            self.plan.steps.push(Step::Delete((*old).clone(), "the snapshot has been renewed"));
        }

        let step = format!("{prepared} of {wanted} clusters are prepared");
        let unprepared = members.iter().filter(|cluster| ![State::Awake, State::Asleep].contains(&state(cluster)));
        let problems = Vec::from_iter(unprepared.map(|cluster| problem_of(&cluster.name_any(), said(cluster), &step)));
        match Problem::worst(&problems) {
            Some(problem) => Err(problem.clone()),
            None if prepared < wanted || !self.plan.steps.is_empty() => Err(Problem::wait(Reason::Filling, step)),
            None => Ok(()),
        }
    }
}

/// Upkeep settings count only where they differ from their defaults, so that a pool which is older than they are keeps its clusters.
fn digest(spec: &LocalClusterPoolSpec) -> String {
    let (mut template, defaults) = (json!(spec.template), json!(NodeTemplate::default()));
    for part in ["/spec/controlPlane", "/spec/workers"] {
        let is_default = |key: &str, value: &Value| {
            ["rollout", "autoRepair", "repairAfter"].contains(&key) && defaults[key] == *value
        };
        if let Some(fields) = template.pointer_mut(part).and_then(Value::as_object_mut) {
            fields.retain(|key, value| !is_default(key, value));
        }
    }
    ids::fingerprint(json!([template, spec.strategy == Strategy::Fork]).to_string(), 16)
}

pub fn plan(observed: &Observed) -> Plan {
    let (pool, spec) = (&*observed.pool, &observed.pool.spec);
    let digest = digest(spec);
    let status = LocalClusterPoolStatus { observed_generation: cache::generation(pool), ..Default::default() };
    let mut planner = Planner { observed, plan: Plan { steps: Vec::new(), digest, status, problem: None } };
    let problem = match cache::is_deleting(pool) {
        true => Some(Problem::wait(Reason::Deleting, "its unclaimed clusters are being deleted")),
        false => planner.fill().err(),
    };
    Plan { problem: problem.or(planner.plan.problem), ..planner.plan }
}
