//! Decides which clusters a pool binds, creates, resumes and deletes. This is a pure function.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{Resource, ResourceExt};
use serde_json::{Value, json};

use super::{hosts::is_fork_of, observe::Observed, seed};
use crate::{
    api::{
        SignedDuration,
        claim::LocalClusterClaim,
        cluster::{LocalCluster, LocalClusterSpec, Phase, PowerState},
        cluster_pool::{LocalClusterPoolSpec, LocalClusterPoolStatus, Strategy},
        conditions::{self, HIBERNATED, READY, Reason, STALLED, Verdict},
        ids::{self, HostName},
        names::{CLAIM_LABEL, CLUSTER_POOL_UID_LABEL, DIGEST_ANNOTATION},
        origin::{Origin, pulled_snapshot},
        pool::NodeTemplate,
        snapshot::LocalClusterSnapshot,
    },
    k8s::ObjectExt,
    operator::problem::Problem,
};

/// The label of a seed: a cluster that is built only to be snapshotted.
pub const SEED_LABEL: &str = "nestkube.dev/seed";
/// How long something stays broken before it is replaced, so that a bad template does not keep the host busy.
pub(super) const BROKEN_TIMEOUT: SignedDuration = SignedDuration::from_mins(5);
/// How long a cluster may be provisioning. This counts from its creation, so it includes any wait for room.
const CREATION_TIMEOUT: SignedDuration = SignedDuration::from_hours(2);
/// Creating more clusters in one reconcile would delay the next one, and with it the binding of new claims.
const CREATIONS_PER_PLAN: usize = 10;

#[derive(Debug)]
pub enum Step {
    Bind(Arc<LocalCluster>, Arc<LocalClusterClaim>),
    Create {
        name: String,
        spec: Box<LocalClusterSpec>,
        /// For a seed: the hosts that it may get. Empty means any.
        seed: Option<Vec<HostName>>,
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
    /// The steps are taken in this order.
    pub steps: Vec<Step>,
    /// A digest of the template that the pool's clusters and snapshots are made from.
    pub digest: String,
    /// The status, without its conditions.
    pub status: LocalClusterPoolStatus,
    pub problem: Option<Problem>,
}

/// How ready for use an unclaimed cluster is. Clusters in an earlier state are bound first and deleted last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum State {
    Running,
    Resuming,
    Hibernated,
    Hibernating,
    Unprepared,
}

fn state(observed: &Observed, cluster: &LocalCluster) -> State {
    let has_slept = cluster.status.as_ref().is_some_and(|status| status.has_slept && status.phase != Phase::Stalled);
    match cluster.spec.power_state {
        _ if observed.is_stranded(cluster) => State::Unprepared,
        PowerState::Running if cluster.is(READY) => State::Running,
        PowerState::Running if has_slept => State::Resuming,
        PowerState::Hibernated if cluster.is(HIBERNATED) => State::Hibernated,
        PowerState::Hibernated if has_slept => State::Hibernating,
        _ => State::Unprepared,
    }
}

/// Why a cluster or a snapshot is not ready, according to its conditions. Ordinary progress is reported only as `step`,
/// so that the pool's status does not change with each step of each cluster.
pub(super) fn problem_of(name: &str, conditions: &[Condition], step: &str) -> Problem {
    match conditions::find(conditions, READY)
        .and_then(Verdict::of)
        .filter(|ready| !ready.is_true() && !ready.reason.is_progress())
    {
        Some(fault) if !fault.reason.is_usual_at_start() => Problem {
            verdict: Verdict::no(fault.reason, format!("{name}: {}", fault.message)),
            stalled: conditions::is_true(conditions, STALLED),
        },
        _ => Problem::wait(Reason::Filling, step),
    }
}

pub(super) fn conditions_of(cluster: &LocalCluster) -> &[Condition] {
    cluster.status.as_ref().map_or(&[], |status| &status.conditions)
}

impl Plan {
    pub(super) fn delete(&mut self, cluster: &Arc<LocalCluster>, why: &'static str) {
        self.steps.push(Step::Delete(cluster.clone(), why));
    }

    /// Whether a cluster or a snapshot was made from the pool's current template.
    pub(super) fn is_current<K: Resource>(&self, object: &K) -> bool {
        object.annotation(DIGEST_ANNOTATION) == Some(&self.digest)
    }

    /// A name for the object that the next step creates.
    pub(super) fn new_name(&self, observed: &Observed, infix: &str) -> String {
        let id = ids::fingerprint(format!("{}{}", observed.entropy, self.steps.len()), 9 - infix.len());
        format!("{}-{infix}{id}", observed.pool.name_any())
    }
}

/// Whether the pool owns the object, and it is neither claimed nor being deleted.
pub(super) fn is_available<K: Resource>(observed: &Observed, object: &K) -> bool {
    object.is_owned_by(&*observed.pool) && !object.is_deleting() && object.label(CLAIM_LABEL).is_none()
}

pub(super) fn is_seed(cluster: &LocalCluster) -> bool {
    cluster.label(SEED_LABEL).is_some()
}

/// Whether the condition `kind` has had `status` for longer than [`BROKEN_TIMEOUT`].
pub(super) fn has_timed_out(observed: &Observed, conditions: &[Condition], kind: &str, status: &str) -> bool {
    conditions::find(conditions, kind)
        .is_some_and(|found| found.status == status && observed.now > found.last_transition_time.0 + BROKEN_TIMEOUT)
}

fn is_broken(observed: &Observed, cluster: &LocalCluster) -> bool {
    match cluster.status.as_ref().map(|status| status.phase) {
        Some(Phase::Stalled) => has_timed_out(observed, conditions_of(cluster), STALLED, "True"),
        // Unknown does not count. It means that the agent is silent, and a new cluster would do no better.
        Some(Phase::Degraded) => has_timed_out(observed, conditions_of(cluster), READY, "False"),
        Some(Phase::Provisioning) => observed.now > cluster.created_at() + CREATION_TIMEOUT,
        _ => false,
    }
}

/// Of the pool's available clusters that `select` picks, deletes those that are of no more use, and returns the rest.
pub(super) fn prune<'a>(
    observed: &'a Observed,
    select: fn(&LocalCluster) -> bool,
    plan: &mut Plan,
) -> Vec<&'a Arc<LocalCluster>> {
    let mut kept = Vec::new();
    for cluster in &observed.clusters {
        if !is_available(observed, &**cluster) || !select(cluster) {
            continue;
        }
        // A stranded fork is not replaced here, because it first needs a snapshot on another host.
        let can_boot_elsewhere = cluster.spec.from.is_none() && !observed.hosts.is_empty();
        if !plan.is_current(&**cluster) {
            plan.delete(cluster, "the template has changed");
        } else if is_broken(observed, cluster) {
            plan.delete(cluster, "it is broken");
        } else if observed.is_stranded(cluster) && can_boot_elsewhere {
            plan.delete(cluster, "it cannot start on its host");
        } else {
            kept.push(cluster);
        }
    }
    kept
}

/// Binds the best prepared members to the waiting claims, and removes them from `members`. Returns how many it bound.
fn bind(observed: &Observed, members: &mut Vec<&Arc<LocalCluster>>, plan: &mut Plan) -> usize {
    members.sort_by_key(|cluster| (state(observed, cluster), cluster.created_at(), cluster.name_any()));
    let usable = members.iter().take_while(|cluster| state(observed, cluster) != State::Unprepared).count();
    let count = usable.min(observed.waiting.len());
    let pairs = members.drain(..count).zip(&observed.waiting);
    // Bindings go first, so that a claim waits for no other step.
    plan.steps.splice(0..0, pairs.map(|(cluster, claim)| Step::Bind(cluster.clone(), claim.clone())));
    count
}

/// Keeps `running` of the members running, preferring those that already are, and hibernates the rest.
fn set_power(members: &[&Arc<LocalCluster>], running: usize, plan: &mut Plan) {
    let mut members = members.to_vec();
    members.sort_by_key(|cluster| cluster.spec.power_state != PowerState::Running);
    for (index, cluster) in members.into_iter().enumerate() {
        let wanted = if index < running { PowerState::Running } else { PowerState::Hibernated };
        // A host that is short of memory hibernates a cluster, and gets none back if that is cut short.
        let is_hibernating =
            cluster.status.iter().any(|it| matches!(it.phase, Phase::Ready | Phase::Degraded | Phase::Hibernating));
        if cluster.spec.power_state != wanted && !(wanted == PowerState::Running && is_hibernating) {
            plan.steps.push(Step::Power(cluster.clone(), wanted));
        }
    }
}

/// Plans all steps and fills in the status. An error says why the pool is not full.
fn fill(observed: &Observed, plan: &mut Plan) -> Result<(), Problem> {
    let spec = &observed.pool.spec;
    let mut members = prune(observed, |cluster| !is_seed(cluster), plan);
    let newly_bound = bind(observed, &mut members, plan);
    let waiting = observed.waiting.len() - newly_bound;

    // `maxSize` also counts the clusters that are claimed or are still being deleted.
    let is_counted = |cluster: &&Arc<LocalCluster>| {
        cluster.label(CLUSTER_POOL_UID_LABEL) == Some(observed.pool.uid_str()) && !is_seed(cluster)
    };
    let existing = Vec::from_iter(observed.clusters.iter().filter(is_counted));
    let already_bound =
        existing.iter().filter(|cluster| cluster.label(CLAIM_LABEL).is_some() && !cluster.is_deleting());
    let claimed = newly_bound + already_bound.count();
    let max_size = spec.max_size.map_or(usize::MAX, |max_size| max_size as usize);
    // A pool of size 0 still prepares one cluster at a time while claims wait.
    let wanted = (spec.size as usize).max(waiting.min(1)).min(max_size.saturating_sub(claimed));
    for surplus in members.split_off(wanted.min(members.len())) {
        plan.delete(surplus, "the pool has too many");
    }

    let count = |wanted: State| members.iter().filter(|cluster| state(observed, cluster) == wanted).count() as u32;
    plan.status.size = members.len() as u32;
    plan.status.ready = count(State::Running);
    plan.status.hibernated = count(State::Hibernated);
    plan.status.claimed = claimed as u32;
    plan.status.waiting = waiting as u32;
    let prepared = plan.status.prepared() as usize;
    let running = (spec.running_count.unwrap_or(u32::MAX) as usize).max(waiting);
    set_power(&members, running, plan);

    let origins = seed::plan_snapshots(observed, &members, plan)?;
    let template_origin = &spec.template.spec.from;
    let newest = origins.snapshots.first().map(|snapshot| snapshot.name_any());
    plan.status.snapshot = newest
        .or(template_origin.as_ref().and_then(|from| from.snapshot.clone()))
        .or_else(|| pulled_snapshot(&spec.template.spec));
    origins.delete_stuck_forks(&members, plan);

    let missing = (wanted - members.len()).min(max_size.saturating_sub(existing.len()));
    for index in (members.len()..).take(missing.min(CREATIONS_PER_PLAN)) {
        let power_state = if index < running { PowerState::Running } else { PowerState::Hibernated };
        let from = origins.choose(plan).map(Origin::of_snapshot).or(template_origin.clone());
        let spec = Box::new(LocalClusterSpec { from, power_state, ..spec.template.spec.clone() });
        plan.steps.push(Step::Create { name: plan.new_name(observed, ""), spec, seed: None });
    }

    // Forks of an old snapshot are replaced one at a time, and only while the pool is full, so that it never runs
    // empty.
    let is_outdated = |cluster: &LocalCluster| {
        cluster.spec.from != *template_origin && !origins.snapshots.iter().any(|snapshot| is_fork_of(cluster, snapshot))
    };
    if prepared == wanted
        && plan.steps.is_empty()
        && let Some(outdated) = members.iter().rfind(|cluster| is_outdated(cluster))
    {
        plan.delete(outdated, "the snapshot has been renewed");
    }

    let progress = format!("{prepared} of {wanted} clusters are prepared");
    let unprepared =
        members.iter().filter(|cluster| ![State::Running, State::Hibernated].contains(&state(observed, cluster)));
    let problems =
        Vec::from_iter(unprepared.map(|cluster| problem_of(&cluster.name_any(), conditions_of(cluster), &progress)));
    match Problem::worst(&problems) {
        Some(problem) => Err(problem.clone()),
        None if prepared < wanted || !plan.steps.is_empty() => Err(Problem::wait(Reason::Filling, progress)),
        None => Ok(()),
    }
}

/// The digest that is stored on each of the pool's clusters, which are replaced when it changes. It leaves out the
/// rollout and repair settings that have their defaults. Stored digests were computed that way, and must still match.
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
    let status = LocalClusterPoolStatus { observed_generation: pool.generation(), ..Default::default() };
    let mut plan = Plan { steps: Vec::new(), digest: digest(spec), status, problem: None };
    if pool.is_deleting() {
        plan.problem = Some(Problem::wait(Reason::Deleting, "its unclaimed clusters are being deleted"));
    } else if let Err(problem) = fill(observed, &mut plan) {
        plan.problem = Some(problem);
    }
    plan
}
