//! The one way to run a task in a node's guest, and to try it again.
//!
//! A NodeVM's spec has one task at a time. Its status keeps the outcome of the last task of each type, so the count of
//! tries, a failure and a success all outlast other tasks on the same node.

use super::{Action, PlanBuilder};
use crate::{
    api::{
        SignedDuration, Timestamp,
        addressing::Slot,
        conditions::{Reason, api_time, shorten},
        ids,
        node_vm::{Task, TaskKind, TaskState, TaskTry},
    },
    operator::{
        cluster::state::{ClusterState, MAX_TRIES, NodeState},
        events::Event,
        problem::Problem,
    },
};

const FIRST_PAUSE: SignedDuration = SignedDuration::from_secs(15);
const LONGEST_PAUSE: SignedDuration = SignedDuration::from_mins(10);
const MAX_FAILURE_BYTES: usize = 1500;

/// What a node is to have done.
pub enum Work {
    /// `kubeadm init` or `kubeadm join`, with the digest of the registry config and the names for the API server.
    Join { kind: TaskKind, registry_config: Option<String>, cert_sans: Vec<String> },
    /// Writing the registry config that has this digest.
    Configure { registry_config: Option<String> },
    /// Giving the API server a certificate with these names.
    SetCertNames(Vec<String>),
    /// A task that is done once for its subject. Its ids follow from that, so a guest that is asked again answers from
    /// its record.
    Once { kind: TaskKind, subject: String, peer: Option<Slot> },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Progress {
    /// The first or a further try can begin, once the node has no other task.
    Due,
    Running,
    /// A try has failed, and the next begins at this time.
    PausedUntil(Timestamp),
    /// [`MAX_TRIES`] tries have failed, and there will be no other.
    Exhausted,
    Succeeded,
}

/// How a task's id begins. Running VMs have ids with these words, so they must not change.
fn id_word(kind: TaskKind) -> &'static str {
    match kind {
        TaskKind::Init => "init",
        TaskKind::Join => "join",
        TaskKind::JoinControlPlane => "joincontrolplane",
        TaskKind::Configure => "configure",
        TaskKind::RepairNetwork => "repair",
        TaskKind::ElectLeaders => "electleaders",
        TaskKind::RemoveMember => "removemember",
        TaskKind::ExportStorage => "exportstorage",
        TaskKind::FetchStorage => "fetchstorage",
        TaskKind::ServeStorage => "servestorage",
        TaskKind::RenewCertificates => "renewcertificates",
    }
}

impl Work {
    pub fn once(kind: TaskKind, subject: impl Into<String>) -> Self {
        Self::Once { kind, subject: subject.into(), peer: None }
    }

    pub fn kind(&self) -> TaskKind {
        match self {
            Self::Join { kind, .. } | Self::Once { kind, .. } => *kind,
            Self::Configure { .. } => TaskKind::Configure,
            Self::SetCertNames(_) => TaskKind::RenewCertificates,
        }
    }

    /// How the ids of all its tries begin. `None` if they are random.
    fn id_prefix(&self) -> Option<String> {
        let subject = match self {
            Self::Join { .. } | Self::Configure { .. } => return None,
            Self::SetCertNames(names) => ids::fingerprint(names.join(" "), 12),
            Self::Once { subject, .. } => ids::fingerprint(subject, 12),
        };
        Some(format!("{}-{subject}", id_word(self.kind())))
    }

    /// Whether it gets [`MAX_TRIES`] tries in quick succession. The cluster cannot go on without any other work, so that
    /// is tried for ever, with growing pauses.
    fn has_limited_tries(&self) -> bool {
        self.kind().provisions() || self.kind() == TaskKind::RepairNetwork
    }

    pub fn last_try<'a>(&self, node: &'a NodeState) -> Option<TaskTry<'a>> {
        let prefix = self.id_prefix().unwrap_or_default();
        node.vm.last_tries().find(|last| {
            let has_subject = match self {
                Self::Configure { registry_config } => last.task.settings == *registry_config,
                _ => last.task.id.starts_with(&prefix),
            };
            last.task.kind == self.kind() && has_subject
        })
    }

    /// A try that a restart of the node cut short does not count, unless the count is what makes the next id new.
    fn next_attempt(&self, last: Option<TaskTry>) -> u32 {
        let is_free = |last: TaskTry| last.was_interrupted() && self.id_prefix().is_none();
        last.map_or(1, |last| last.task.attempt + u32::from(!is_free(last)))
    }

    fn next_task(&self, cluster: &ClusterState, node: &NodeState) -> Task {
        let (slot, last) = (node.slot, self.last_try(node));
        let attempt = self.next_attempt(last);
        let random = |purpose: &str| cluster.new_id(&format!("{purpose} {slot}"));
        let mut task = Task {
            id: match self.id_prefix() {
                Some(prefix) => format!("{prefix}-{attempt}").into(),
                None => format!("{}-{}", id_word(self.kind()), &random("task")[..12]).into(),
            },
            kind: self.kind(),
            secret_name: format!("task-{}", random("secret")),
            attempt,
            peer: None,
            created_at: Some(api_time(cluster.now)),
            previous_failure: last.and_then(TaskTry::failure).map(|text| shorten(&text, MAX_FAILURE_BYTES)),
            // Each task repeats these two, for snapshots, and for an agent that has yet to be upgraded and records no outcomes.
            settings: node.vm.confirmed_settings(),
            cert_sans: node.vm.cert_sans().to_vec(),
            sets_cert_sans: false,
        };
        match self {
            Self::Join { registry_config, cert_sans, .. } => {
                (task.settings, task.cert_sans) = (registry_config.clone(), cert_sans.clone());
            }
            Self::Configure { registry_config } => task.settings = registry_config.clone(),
            Self::SetCertNames(names) => {
                // A guest runs each id once, and may have had these very names before.
                task.id = format!("{}-{}", task.id, &random("certificate")[..12]).into();
                (task.cert_sans, task.sets_cert_sans) = (names.clone(), true);
            }
            Self::Once { peer, .. } => task.peer = *peer,
        }
        task
    }
}

pub fn progress(cluster: &ClusterState, node: &NodeState, work: &Work) -> Progress {
    let Some(last) = work.last_try(node) else { return Progress::Due };
    match last.state() {
        None | Some(TaskState::Running) => Progress::Running,
        Some(TaskState::Succeeded) => Progress::Succeeded,
        Some(TaskState::Failed) if !work.has_limited_tries() => {
            let pause = (FIRST_PAUSE * (1 << last.task.attempt.min(8))).min(LONGEST_PAUSE);
            let end = last.task.created_at.as_ref().map(|began| began.0 + pause);
            end.filter(|end| *end > cluster.now).map_or(Progress::Due, Progress::PausedUntil)
        }
        Some(TaskState::Failed) if work.next_attempt(Some(last)) > MAX_TRIES => Progress::Exhausted,
        Some(TaskState::Failed) => Progress::Due,
    }
}

/// Starts the next try of `work` if that is due and the node is free, and returns how far the work was before.
///
/// `event` is published with each try of work that has limited tries, and with the first try of any other.
pub fn ensure_task(
    cluster: &ClusterState,
    node: &NodeState,
    work: &Work,
    event: Option<Event>,
    plan: &mut PlanBuilder,
) -> Progress {
    // The first node gets its task while it boots, so that its Secret is there when the guest first answers.
    let can_run = node.is_running() || work.kind() == TaskKind::Init;
    let is_free = can_run && node.vm.open_task().is_none() && !plan.has_task_for(node);
    let progress = progress(cluster, node, work);
    match progress {
        Progress::PausedUntil(end) if is_free => plan.wake_at(end),
        Progress::Due if is_free => {
            let task = work.next_task(cluster, node);
            let event = event.filter(|_| task.attempt == 1 || work.has_limited_tries());
            plan.add_with_event(Action::SetTask(node.vm.clone(), task), event);
        }
        _ => {}
    }
    progress
}

/// [`ensure_task`] for work that the cluster waits for. Until it has succeeded, the error is the problem to report: the
/// Event's note with `reason`, or how the last try failed.
pub fn await_task(
    cluster: &ClusterState,
    node: &NodeState,
    work: &Work,
    reason: Reason,
    event: Event,
    plan: &mut PlanBuilder,
) -> Result<(), Problem> {
    let doing = event.note.clone();
    if ensure_task(cluster, node, work, Some(event), plan) == Progress::Succeeded {
        return Ok(());
    }
    let last = work.last_try(node);
    Err(match last.and_then(|last| last.failure().or(last.task.previous_failure.clone())) {
        Some(failure) => Problem {
            stalled: last.is_some_and(|last| last.task.attempt >= MAX_TRIES),
            ..Problem::wait(Reason::TaskFailed, format!("{doing}: {} {failure}", node.name))
        },
        None => Problem::wait(reason, doing),
    })
}
