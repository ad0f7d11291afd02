//! Running a task in a node's guest, and trying it again until it succeeds.

use super::{Action, PlanBuilder};
use crate::{
    api::{
        SignedDuration,
        addressing::Slot,
        conditions::{Reason, api_time, shorten},
        ids,
        node_vm::{Task, TaskKind, TaskState},
    },
    operator::{
        cluster::state::{ClusterState, MAX_TRIES, NodeState, task_failure},
        events::Event,
        problem::Problem,
    },
};

const FIRST_PAUSE: SignedDuration = SignedDuration::from_secs(15);
const LONGEST_PAUSE: SignedDuration = SignedDuration::from_mins(10);

pub struct TaskRequest {
    pub kind: TaskKind,
    /// With the kind, this fixes the task's id. A guest that is asked again then answers from its record.
    pub subject: String,
    pub peer: Option<Slot>,
    /// The names to put in the API server's certificate, for a task that only does that.
    pub cert_sans: Option<Vec<String>>,
    /// Published with the first try. Its note also says in the conditions what is being done.
    pub event: Event,
    pub reason: Reason,
}

impl TaskRequest {
    pub fn new(kind: TaskKind, subject: impl Into<String>, reason: Reason, event: Event) -> Self {
        Self { kind, subject: subject.into(), peer: None, cert_sans: None, event, reason }
    }

    fn id_prefix(&self) -> String {
        format!("{}-{}", format!("{:?}", self.kind).to_lowercase(), ids::fingerprint(&self.subject, 12))
    }

    /// The latest try of this request on `node`.
    pub fn last_try<'a>(&self, node: &'a NodeState) -> Option<&'a Task> {
        node.vm.spec.task.as_ref().filter(|task| task.kind == self.kind && task.id.starts_with(&self.id_prefix()))
    }
}

/// The first try of a task, with a random id. It carries over what the node's last task has recorded.
pub fn new_task(cluster: &ClusterState, node: &NodeState, kind: TaskKind) -> Task {
    let slot = node.slot;
    Task {
        id: format!("{}-{}", format!("{kind:?}").to_lowercase(), &cluster.new_id(&format!("task {slot}"))[..12]),
        kind,
        secret_name: format!("task-{}", cluster.new_id(&format!("secret {slot}"))),
        attempt: 1,
        peer: None,
        created_at: Some(api_time(cluster.now)),
        previous_failure: None,
        settings: node.vm.confirmed_settings(),
        cert_sans: node.vm.cert_sans().to_vec(),
        sets_cert_sans: false,
    }
}

/// Starts the task or its next try, if that is due. Until it has succeeded, the error says what it waits for.
pub fn ensure_task(
    cluster: &ClusterState,
    node: &NodeState,
    request: TaskRequest,
    plan: &mut PlanBuilder,
) -> Result<(), Problem> {
    let (vm, last) = (&node.vm, request.last_try(node));
    if last.is_some() && vm.task_state() == Some(TaskState::Succeeded) {
        return Ok(());
    }
    plan.mark_busy(node);
    let (tries, doing) = (last.map_or(0, |task| task.attempt), &request.event.note);
    let failure = last.and_then(|task| task_failure(vm).or(task.previous_failure.clone()));
    let problem = match &failure {
        Some(failure) => Problem {
            stalled: tries >= MAX_TRIES,
            ..Problem::wait(Reason::TaskFailed, format!("{doing}: {} {failure}", node.name))
        },
        None => Problem::wait(request.reason, doing),
    };
    if vm.open_task().is_some() || !node.is_running() {
        return Err(problem);
    }
    let pause = (FIRST_PAUSE * (1 << tries.min(8))).min(LONGEST_PAUSE);
    let due = last.and_then(|task| task.created_at.as_ref()).map(|began| began.0 + pause);
    if let Some(due) = due.filter(|due| *due > cluster.now) {
        plan.wake_at(due);
        return Err(problem);
    }
    let mut task = Task {
        id: format!("{}-{}", request.id_prefix(), tries + 1),
        attempt: tries + 1,
        previous_failure: failure.map(|text| shorten(&text, 1500)),
        peer: request.peer,
        ..new_task(cluster, node, request.kind)
    };
    if let Some(names) = request.cert_sans {
        // A guest runs each id once, and may have had these very names before.
        task.id = format!("{}-{}", task.id, &cluster.new_id(&format!("certificate {}", node.slot))[..12]);
        (task.cert_sans, task.sets_cert_sans) = (names, true);
    }
    plan.add_with_event(Action::SetTask(vm.clone(), task), (tries == 0).then_some(request.event));
    Err(problem)
}
