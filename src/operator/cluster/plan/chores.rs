//! Tasks on a node that has joined, each done once for its subject and tried until it succeeds.

use std::sync::Arc;

use super::{
    Action, Planner, Step,
    guests::{MAX_TRIES, task_failure},
};
use crate::{
    api::{
        SignedDuration,
        addressing::Slot,
        conditions::{Reason, shorten},
        ids,
        node_vm::{NodeVM, Task, TaskKind, TaskState, VmState},
    },
    operator::{events::Event, problem::Problem},
};

const FIRST_PAUSE: SignedDuration = SignedDuration::from_secs(15);
const LONGEST_PAUSE: SignedDuration = SignedDuration::from_mins(10);

pub struct Chore {
    pub kind: TaskKind,
    /// With the kind, it fixes the task's id. So a guest that is asked again answers from its record.
    pub subject: String,
    pub peer: Option<Slot>,
    /// Its note says what is being done, in the Event and in the condition.
    pub event: Event,
    pub reason: Reason,
}

impl Chore {
    fn prefix(&self) -> String {
        format!("{}-{}", format!("{:?}", self.kind).to_lowercase(), ids::fingerprint(&self.subject, 12))
    }

    /// The task, if it is the VM's latest.
    pub fn on<'v>(&self, vm: &'v NodeVM) -> Option<&'v Task> {
        vm.spec.task.as_ref().filter(|task| task.kind == self.kind && task.id.starts_with(&self.prefix()))
    }
}

impl Planner<'_> {
    /// Returns whether it is done. If not, the conditions say what it waits for.
    pub(super) fn see_to(&mut self, vm: &Arc<NodeVM>, chore: Chore) -> bool {
        self.see_to_with(vm, chore, |task| task)
    }

    /// Like [`Self::see_to`], but `amend` may change the task of each try, and lengthen its id.
    pub(super) fn see_to_with(&mut self, vm: &Arc<NodeVM>, chore: Chore, amend: impl FnOnce(Task) -> Task) -> bool {
        let last = chore.on(vm);
        if last.is_some() && vm.task_state() == Some(TaskState::Succeeded) {
            return true;
        }
        self.busy_nodes.push(vm.spec.slot);
        let (tries, doing) = (last.map_or(0, |task| task.attempt), &chore.event.note);
        let failure = last.and_then(|task| task_failure(vm).or(task.previous_failure.clone()));
        self.upkeep.push(match &failure {
            Some(failure) => Problem {
                stalled: tries >= MAX_TRIES,
                ..Problem::wait(Reason::TaskFailed, format!("{doing}: {} {failure}", vm.spec.node_name))
            },
            None => Problem::wait(chore.reason, doing),
        });
        if vm.open_task().is_some() || vm.state() != VmState::Running {
            return false;
        }
        let pause = (FIRST_PAUSE * (1 << tries.min(8))).min(LONGEST_PAUSE);
        let due = last.and_then(|task| task.created_at.as_ref()).map(|began| began.0 + pause);
        if due.is_none_or(|due| self.has_come(due)) {
            let task = Task {
                id: format!("{}-{}", chore.prefix(), tries + 1),
                attempt: tries + 1,
                previous_failure: failure.map(|text| shorten(&text, 1500)),
                peer: chore.peer,
                ..self.new_task(vm, chore.kind)
            };
            let event = (tries == 0).then_some(chore.event);
            self.plan.steps.push(Step { action: Action::SetTask(vm.clone(), amend(task)), event });
        }
        false
    }
}
