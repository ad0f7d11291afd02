//! The next step for a VM, as a pure function of its [`State`] and its [`Goal`].
//!
//! Three safety rules shape the plan.
//!
//! A VM whose disk is gone never gets an empty one. It would boot under the name and address of a node that the cluster
//! knows, and the loss would go unreported. It stays Failed, and the operator decides.
//!
//! Saved memory runs only with the disk that it was saved with. The guest's page cache is part of that memory, and
//! would corrupt a disk that has changed since. So a VM that has saved memory is never booted or resumed: its old QEMU
//! is ended, and a new one is restored. The restore discards the saved memory before the guest runs.
//!
//! A VM's files are removed only when its NodeVM is deleted, and not even then if nestkube gave the VM up by itself.

#[cfg(test)]
mod tests;

use std::time::Duration;

use super::{
    Record,
    monitor::{GuestState, MonitorConfig},
    observe::{Capacity, Observed},
    record::{Clock, Crash},
    state::{Goal, Restart, State},
};
use crate::{
    agent::memory,
    api::{
        conditions::Reason,
        impairment::Impairment,
        node_vm::{NodeVM, NodeVMStatus, VmState},
        site::SiteNetwork,
        units::Size,
    },
    k8s::ObjectExt,
    vm::{Vm, health::Role},
};

const MAX_BOOTS: u32 = 3;
/// A fork's first start was its parent's.
const FIRST_BOOT_OF_A_FORK: u32 = 2;
/// How long a refresh may take before a lack of CPU is named as the cause.
const STARVED_AFTER: Duration = Duration::from_secs(20);
/// Longer than a refresh waits for tokens.
const REFRESH_TIMEOUT: Duration = Duration::from_secs(240);
/// Counted from the guest agent's last answer. Longer than systemd waits for a service, and then for a mount.
const SILENT_SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(200);
/// Counted from the request, for a guest that goes on answering and never powers off.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(600);
/// The free space that a VM needs after a full disk has paused it, so as not to be paused again at once.
const DISK_TO_RESUME: Size = Size::from_mib(256);
const UNRESPONSIVE_AFTER: Duration = Duration::from_secs(60);

#[derive(Debug, PartialEq)]
pub enum Step {
    /// Reserve the VM's share of the host, by storing its node image and writing its record.
    Admit(SiteNetwork),
    /// Make the VM a hibernated copy of this node of a snapshot.
    Fork(Vm),
    Start(Record),
    Hibernate(Record),
    Restore(Record),
    /// Have a new fork boot from its disks.
    DiscardMemory(Record),
    Pause(Record),
    /// Continue a QEMU that may be paused.
    Resume(Record),
    /// End QEMU, for this cause.
    Stop(&'static str),
    WriteRecord(Record),
    StartMonitor(Record, MonitorConfig),
    ConfigureMonitor(MonitorConfig),
}

impl Step {
    /// Whether the step changes anything outside this process.
    pub fn is_action(&self) -> bool {
        !matches!(self, Self::StartMonitor(..) | Self::ConfigureMonitor(_))
    }
}

#[derive(Debug, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "a plan is carried out at once, and never stored")]
pub enum Plan {
    Do(Step),
    Report(NodeVMStatus),
    /// End the VM, and remove its files unless there is a cause for which it was given up.
    Destroy {
        given_up: Option<String>,
    },
}

/// The reason and the message of a status.
pub type Cause = (Reason, String);

pub fn plan(vm: &NodeVM, observed: &Observed) -> Plan {
    use State::*;

    let planner = Planner { vm, observed };
    match (State::of(vm, observed), Goal::of(vm)) {
        (Deleting, _) => Plan::Destroy { given_up: vm.given_up().map(String::from) },

        // Its boots count anew, so a stop is also the way to retry a VM that has failed to boot.
        (Exited(record), Goal::ShutDown) => write(Record { asleep: true, unanswered_starts: 0, ..record.clone() }),
        (New | Lost | Asleep(_), Goal::ShutDown) if !observed.running => planner.report(VmState::Stopped, None),
        (New | Lost | Asleep(_) | Exited(_), _) if observed.forbidden_mount.is_some() => {
            let cause = observed.forbidden_mount.clone().map(|message| (Reason::MountForbidden, message));
            planner.report(VmState::Failed, cause)
        }
        (Lost, _) => planner.explain(VmState::Failed, Reason::DiskLost, "its folder is gone from the host"),
        (New, goal) => planner.create(goal),
        (Exited(record), Goal::Hibernate) => write(Record { asleep: true, ..record.clone() }),
        (Asleep(_), Goal::Hibernate) => planner.report(VmState::Hibernated, None),
        (Asleep(record) | Exited(record), goal) => planner.bring_up(record, goal),

        (Crashed(record, message), _) => end_crashed(record, message),
        // The guest has not run since it was saved, so nothing is lost.
        (Saved, _) => Plan::Do(Step::Stop("its memory is saved")),
        (DiskFull(_) | Paused(_) | Running(_), Goal::PowerOff) => Plan::Do(Step::Stop("a NodeFault powers it off")),
        (DiskFull(record) | Paused(record) | Running(record), Goal::Run | Goal::ShutDown | Goal::Pause)
            if Restart::pending(vm, record) == Some(Restart::Reset) =>
        {
            Plan::Do(Step::Stop("it is reset"))
        }
        (DiskFull(record) | Paused(record) | Running(record), Goal::Pause) => planner.pause(record),
        (DiskFull(record), _) => planner.resume_once_disk_is_free(record),
        (Paused(record), _) => Plan::Do(Step::Resume(record.clone())),
        // The saved memory would keep the file system failed after the fault has ended. The VM boots instead.
        (Running(_), Goal::Hibernate) if vm.spec.impairments.iter().any(Impairment::needs_a_boot_to_heal) => {
            Plan::Do(Step::Stop("a NodeFault has failed its file system"))
        }
        (Running(record), Goal::Hibernate) => match planner.lack_of_disk_to_save() {
            Some(lack) => planner.report(VmState::Running, Some(lack)),
            None => Plan::Do(Step::Hibernate(record.clone())),
        },
        (Running(record), goal @ (Goal::Run | Goal::ShutDown)) => planner.supervise(record, goal),
    }
}

fn write(record: Record) -> Plan {
    Plan::Do(Step::WriteRecord(record))
}

/// Records QEMU's message, and then ends QEMU, after which the VM boots again.
fn end_crashed(record: &Record, message: &str) -> Plan {
    let crash = Some(Crash { start: record.starts, message: message.into() });
    if crash == record.crash {
        Plan::Do(Step::Stop("QEMU reports an internal error"))
    } else {
        write(Record { crash, ..record.clone() })
    }
}

/// Why the VM has booted when no one expected that. It stays in the status for as long as that start lasts.
fn cause_of_boot(record: &Record) -> Option<Cause> {
    if let Some(crash) = record.crash.as_ref().filter(|crash| crash.start + 1 >= record.starts) {
        return Some((Reason::VMCrashed, format!("it was restarted, since QEMU stopped it: {}", crash.message)));
    }
    let cause = record.unfit_memory.as_ref().filter(|_| record.starts <= FIRST_BOOT_OF_A_FORK)?;
    Some((
        Reason::BootedFromDisk,
        format!("it boots from the snapshot's disks, since its memory does not fit: {cause}"),
    ))
}

/// Why a new VM cannot be admitted.
fn lack_of_capacity(vm: &NodeVM, capacity: &Capacity) -> Option<Cause> {
    let Some(image_copy) = capacity.image_copy else {
        return Some((Reason::ImageMissing, format!("the host has no node image {}", vm.spec.image)));
    };
    lack_of_memory(capacity).or_else(|| lack_of_disk(capacity.disk_free, [capacity.disk_reserve, image_copy]))
}

fn lack_of_memory(capacity: &Capacity) -> Option<Cause> {
    let memory = capacity.memory_needed;
    let (limit, free) = (capacity.memory_limit, capacity.memory_limit.minus(capacity.memory_taken));
    let message =
        format!("it needs {memory} of memory with QEMU's overhead, and {free} of the host's {limit} is not yet taken");
    (memory > free).then_some((Reason::InsufficientMemory, message))
}

/// The message rounds the free space, which keeps changing, so that waiting causes no status writes.
pub fn lack_of_disk(free: Size, needs: impl IntoIterator<Item = Size>) -> Option<Cause> {
    let needed: Size = needs.into_iter().sum();
    let rounded = Size::from_mib(free.mib() / 256 * 256);
    let message = format!("it needs {needed} of free disk in the state folder, which has about {rounded}");
    (free < needed).then_some((Reason::InsufficientDisk, message))
}

struct Planner<'a> {
    vm: &'a NodeVM,
    observed: &'a Observed,
}

impl Planner<'_> {
    /// Forks or admits a VM that has no record yet.
    fn create(&self, goal: Goal) -> Plan {
        let Self { vm, observed } = self;
        if vm.spec.snapshot.is_some() {
            return match &observed.origin {
                Some(origin) => Plan::Do(Step::Fork(origin.clone())),
                None => self.explain(VmState::Failed, Reason::SnapshotLost, "its snapshot is gone from the host"),
            };
        }
        if goal == Goal::Hibernate {
            return self.report(VmState::Hibernated, None);
        }
        if observed.lacks_pod {
            return self.wait_for_pod();
        }
        if let Some(lack) = lack_of_capacity(vm, &observed.capacity) {
            return self.report(VmState::Pending, Some(lack));
        }
        // On bare metal, the gateway starts only after the cluster's first VM has been admitted.
        match observed.gateway.as_ref().map(|(_, network)| network).or(observed.planned_network.as_ref()) {
            Some(network) => Plan::Do(Step::Admit(network.clone())),
            None => self.wait_for_network(),
        }
    }

    /// Boots or restores a VM whose QEMU does not run.
    fn bring_up(&self, record: &Record, goal: Goal) -> Plan {
        let Self { vm, observed } = self;
        // A boot that was cut short from outside is not the guest's failure, so the boots count anew.
        let was_interrupted = goal == Goal::PowerOff
            || Restart::pending(vm, record).is_some()
            || self.new_gateway(record).is_some() && record.unanswered_starts < MAX_BOOTS;
        let cleared = Record { unanswered_starts: 0, reset: vm.spec.resets.last().cloned(), ..record.clone() };
        if was_interrupted && cleared != *record {
            return write(cleared);
        }
        if goal == Goal::PowerOff {
            return self.explain(VmState::Stopped, Reason::Faulted, "a NodeFault has powered it off");
        }
        if let Some((cause, folder)) = &observed.incompatibility {
            // A new fork loses nothing, since the snapshot keeps the memory. A hibernated VM has the only copy of its own.
            if vm.spec.snapshot.is_some() && record.pauses == 0 {
                return Plan::Do(Step::DiscardMemory(Record { unfit_memory: Some(cause.clone()), ..record.clone() }));
            }
            let message = format!("{cause}. To boot from its disk instead, remove {}", folder.display());
            return self.explain(VmState::Failed, Reason::SnapshotIncompatible, &message);
        }
        if record.asleep {
            return self.readmit(record);
        }
        if record.unanswered_starts >= MAX_BOOTS {
            let crash = record.crash.as_ref().filter(|crash| crash.start == record.starts);
            let last_lines = crash.map_or(&observed.last_lines, |crash| &crash.message);
            let message = format!("it failed to boot {MAX_BOOTS} times. Its last lines:\n{last_lines}");
            return self.explain(VmState::Failed, Reason::BootFailed, &message);
        }
        if observed.lacks_pod {
            self.wait_for_pod()
        } else if observed.gateway.is_none() {
            self.wait_for_network()
        } else if observed.saved {
            Plan::Do(Step::Restore(record.clone()))
        } else {
            Plan::Do(Step::Start(record.clone()))
        }
    }

    /// Reserves the host's memory again for a VM that is asleep.
    fn readmit(&self, record: &Record) -> Plan {
        if self.observed.lacks_pod {
            return self.wait_for_pod();
        }
        match lack_of_memory(&self.observed.capacity) {
            Some(lack) => self.report(VmState::Pending, Some(lack)),
            None => write(Record { asleep: false, ..record.clone() }),
        }
    }

    fn pause(&self, record: &Record) -> Plan {
        if record.clock == Clock::Stopped && self.observed.run_state.as_deref() != Some("running") {
            self.explain(VmState::Paused, Reason::Faulted, "a NodeFault has paused it")
        } else {
            Plan::Do(Step::Pause(record.clone()))
        }
    }

    fn resume_once_disk_is_free(&self, record: &Record) -> Plan {
        match lack_of_disk(self.observed.capacity.disk_free, [DISK_TO_RESUME]) {
            Some((reason, lack)) => {
                self.explain(VmState::Paused, reason, &format!("the disk is full, so it is paused: {lack}"))
            }
            None => Plan::Do(Step::Resume(record.clone().paused())),
        }
    }

    /// Keeps a running VM on its cluster's network, and its monitor configured.
    fn supervise(&self, record: &Record, goal: Goal) -> Plan {
        let Self { vm, observed } = self;
        if let Some(instance) = self.new_gateway(record) {
            return self.move_to_gateway(record, instance);
        }
        if observed.lost_a_share {
            return Plan::Do(Step::Stop("the server of a host folder has ended"));
        }
        let config = MonitorConfig {
            refresh: (record.clock == Clock::Behind).then_some(record.pauses),
            task: vm.open_task().cloned(),
            shut_down: goal == Goal::ShutDown || Restart::pending(vm, record) == Some(Restart::Reboot),
            role: vm.is_provisioned().then_some(if vm.is_control_plane() { Role::ControlPlane } else { Role::Worker }),
            // A guest with a failing disk would never boot, and one that is to shut down needs its disks.
            impairments: match record.unanswered_starts == 0 && goal == Goal::Run {
                true => vm.spec.impairments.clone(),
                false => Vec::new(),
            },
        };
        let Some((guest, current_config)) = &observed.monitor else {
            return Plan::Do(Step::StartMonitor(record.clone(), config));
        };
        if *current_config != config {
            return Plan::Do(Step::ConfigureMonitor(config));
        }
        self.follow_guest(record, guest, &config)
    }

    /// Acts on what the monitor knows of the guest.
    fn follow_guest(&self, record: &Record, guest: &GuestState, config: &MonitorConfig) -> Plan {
        if config.shut_down && (guest.silence > SILENT_SHUTDOWN_TIMEOUT || guest.shutdown_time > SHUTDOWN_TIMEOUT) {
            return Plan::Do(Step::Stop("it did not shut down in time"));
        }
        if config.refresh.is_some() && guest.refreshed == config.refresh {
            return write(Record { clock: Clock::Right, ..record.clone() });
        }
        if record.unanswered_starts > 0 {
            return self.follow_boot(record, guest);
        }
        if config.shut_down {
            self.report(VmState::Running, None)
        } else if config.refresh.is_some() && guest.silence < REFRESH_TIMEOUT {
            let (reason, message) = match self.observed.is_short_of_cpu && guest.silence > STARVED_AFTER {
                true => (Reason::InsufficientCPU, "it is slow to resume, since its host is short of CPU"),
                false => (Reason::Restoring, "setting its clock and renewing its tokens"),
            };
            self.explain(VmState::Restoring, reason, message)
        } else if guest.silence > UNRESPONSIVE_AFTER {
            let message = format!("its guest agent has been silent for over {} s", UNRESPONSIVE_AFTER.as_secs());
            self.explain(VmState::Unresponsive, Reason::GuestUnresponsive, &message)
        } else {
            self.report(VmState::Running, cause_of_boot(record))
        }
    }

    fn follow_boot(&self, record: &Record, guest: &GuestState) -> Plan {
        if guest.answered {
            write(Record { unanswered_starts: 0, ..record.clone() })
        } else if guest.silence > self.vm.spec.accelerator.tuning().boot_timeout {
            Plan::Do(Step::Stop("it did not boot in time"))
        } else {
            self.report(VmState::Booting, cause_of_boot(record))
        }
    }

    /// The instance of the cluster's gateway, if that is not the one that the VM's tap belongs to.
    fn new_gateway(&self, record: &Record) -> Option<&String> {
        self.observed.gateway.as_ref().map(|(instance, _)| instance).filter(|instance| **instance != record.gateway)
    }

    /// QEMU cannot be given another tap, so the guest moves to a new QEMU by way of its saved memory. That is tried once
    /// for each gateway. A guest that cannot be saved is booted again.
    fn move_to_gateway(&self, record: &Record, instance: &String) -> Plan {
        let can_be_saved =
            self.lack_of_disk_to_save().is_none() && self.vm.spec.mounts.is_empty() && record.unanswered_starts == 0;
        if can_be_saved && record.moving_to.as_ref() != Some(instance) {
            Plan::Do(Step::Hibernate(Record { moving_to: Some(instance.clone()), ..record.clone() }))
        } else {
            Plan::Do(Step::Stop("its gateway was replaced"))
        }
    }

    fn lack_of_disk_to_save(&self) -> Option<Cause> {
        let capacity = &self.observed.capacity;
        lack_of_disk(capacity.disk_free, [capacity.disk_reserve, self.vm.spec.machine.memory])
    }

    fn wait_for_pod(&self) -> Plan {
        self.explain(VmState::Pending, Reason::WaitingForPod, "its Pod has not started")
    }

    fn wait_for_network(&self) -> Plan {
        self.explain(VmState::Pending, Reason::WaitingForNetwork, "the gateway is not up")
    }

    fn explain(&self, state: VmState, reason: Reason, message: &str) -> Plan {
        self.report(state, Some((reason, message.into())))
    }

    /// What this agent does not know yet, as after its own restart, is repeated from the last status.
    fn report(&self, state: VmState, cause: Option<Cause>) -> Plan {
        let (record, previous) = (self.observed.record.as_ref(), self.vm.status.as_ref());
        let guest = self.observed.monitor.as_ref().map(|(guest, _)| guest);
        let address = record.map(|record| record.hardware.address.addr().to_string());
        let findings = guest.and_then(|guest| guest.findings.clone()).or_else(|| Some(previous?.findings.clone()));
        let impairments = guest.and_then(|it| it.impairments.clone()).or_else(|| Some(previous?.impairments.clone()));
        let can_be_impaired = self.observed.running && state != VmState::Booting;
        let (reason, message) = cause.unzip();
        let task = guest.and_then(|guest| guest.task.clone()).or_else(|| previous?.task.clone());
        Plan::Report(NodeVMStatus {
            observed_generation: self.vm.generation(),
            state,
            reason: reason.map(|reason| reason.as_str().into()),
            message,
            address: address.or_else(|| previous?.address.clone()),
            restarts: record.map_or(0, |record| record.starts.saturating_sub(1)),
            memory: self.observed.used_memory.map(|measured| memory::to_report(measured, self.vm.used_memory())),
            task_outcomes: self.vm.outcomes_with(task.as_ref()),
            task,
            findings: findings.filter(|_| state == VmState::Running).unwrap_or_default(),
            impairments: impairments.filter(|_| can_be_impaired).unwrap_or_default(),
        })
    }
}
