//! The next step for a VM.

use std::time::Duration;

use super::{
    Record,
    monitor::Work,
    observe::{Observed, Room},
    record::{Clock, Crash},
};
use crate::{
    api::{
        conditions::Reason,
        node_vm::{CLEAN_REBOOT, Halt, NodeVM, NodeVMStatus, VmState},
        overhead,
        site::SiteNetwork,
        units::Size,
    },
    k8s::cache,
    vm::{Vm, health::Role},
};

const MAX_BOOTS: u32 = 3;
/// Longer than a refresh waits for tokens.
const LONGEST_REFRESH: Duration = Duration::from_secs(240);
/// From the guest agent's end. Longer than systemd waits for a service, and then for a mount.
const LONGEST_SHUTDOWN: Duration = Duration::from_secs(200);
/// What a VM that a full disk has paused needs, so as not to be paused again at once.
const ROOM_TO_WRITE: Size = Size::from_mib(256);
const UNRESPONSIVE_AFTER: Duration = Duration::from_secs(60);

#[derive(Debug, PartialEq)]
pub enum Step {
    /// Take room on the host: the image in the store, and the record.
    Admit(SiteNetwork),
    /// Become a hibernated copy of this node of a snapshot.
    Fork(Vm),
    Start(Record),
    Hibernate(Record),
    Restore(Record),
    Freeze(Record),
    /// Let a QEMU that may be paused run on.
    Resume(Record),
    /// End QEMU.
    Stop(&'static str),
    Listen(Record),
    /// Write the record.
    Note(Record),
    Assign(Work),
}

impl Step {
    /// Whether it changes anything outside this process.
    pub fn is_action(&self) -> bool {
        !matches!(self, Self::Listen(_) | Self::Assign(_))
    }
}

#[derive(Debug, PartialEq)]
pub enum Plan {
    Do(Step),
    Report(NodeVMStatus),
    /// End the VM, and remove its files unless there is a cause for which it was given up.
    Destroy {
        given_up: Option<String>,
    },
}

/// Why the VM cannot be given room. The figures leave out what keeps changing, so that waiting causes no writes.
fn lack_of_room(vm: &NodeVM, room: &Room) -> Option<(Reason, String)> {
    let Some(image_copy) = room.image_copy else {
        return Some((Reason::ImageMissing, format!("the host has no node image {}", vm.spec.image)));
    };
    lack_of_memory(vm, room).or_else(|| lack_of_disk(room.disk_free, [room.disk_reserve, image_copy]))
}

fn lack_of_memory(vm: &NodeVM, room: &Room) -> Option<(Reason, String)> {
    let memory = overhead::host_memory(&vm.spec.machine, vm.spec.accelerator);
    let (limit, free) = (room.memory_limit, room.memory_limit.minus(room.memory_taken));
    let message =
        format!("it needs {memory} of memory with QEMU's overhead, and {free} of the host's {limit} is not yet taken");
    (memory > free).then_some((Reason::InsufficientMemory, message))
}

pub fn lack_of_disk(free: Size, needs: impl IntoIterator<Item = Size>) -> Option<(Reason, String)> {
    let (needed, about): (Size, Size) = (needs.into_iter().sum(), Size::from_mib(free.mib() / 256 * 256));
    let message = format!("it needs {needed} of free disk in the state folder, which has about {about}");
    (free < needed).then_some((Reason::InsufficientDisk, message))
}

pub fn plan(vm: &NodeVM, observed: &Observed) -> Plan {
    if cache::is_deleting(vm) {
        return Plan::Destroy { given_up: vm.given_up().map(String::from) };
    }
    let heard_task = observed.monitor.as_ref().and_then(|(heard, _)| heard.task.clone());
    let address = (observed.record.as_ref().map(|record| record.hardware.address.addr().to_string()))
        .or_else(|| vm.status.as_ref()?.address.clone());
    // A new agent repeats the last one's findings until it has its own.
    let findings = (observed.monitor.as_ref().and_then(|(heard, _)| heard.findings.as_ref()))
        .or(vm.status.as_ref().map(|status| &status.findings));
    let report = |state: VmState, why: Option<(Reason, String)>| {
        Plan::Report(NodeVMStatus {
            observed_generation: cache::generation(vm),
            state,
            reason: why.as_ref().map(|(reason, _)| reason.as_str().into()),
            message: why.map(|(_, message)| message),
            address: address.clone(),
            restarts: observed.record.as_ref().map_or(0, |record| record.starts.saturating_sub(1)),
            task: heard_task.clone().or_else(|| vm.status.as_ref()?.task.clone()),
            findings: findings.filter(|_| state == VmState::Running).cloned().unwrap_or_default(),
        })
    };
    let no_network = || report(VmState::Pending, Some((Reason::WaitingForNetwork, "the gateway is not up".into())));
    let no_pod = || report(VmState::Pending, Some((Reason::WaitingForPod, "its Pod has not started".into())));

    if vm.spec.halt == Some(Halt::Shutdown) && !vm.spec.hibernated && !observed.running {
        return match observed.record.clone().filter(|record| !record.asleep) {
            // Its boots count anew, so a stop is also the way to try one that has failed again.
            Some(record) => Plan::Do(Step::Note(Record { asleep: true, unanswered_starts: 0, ..record })),
            None => report(VmState::Stopped, None),
        };
    }
    if let Some(cause) = &observed.forbidden_mount {
        return report(VmState::Failed, Some((Reason::MountForbidden, cause.clone())));
    }
    let Some(record) = &observed.record else {
        // A new disk would pass for the node that the cluster knows.
        if address.is_some() {
            return report(VmState::Failed, Some((Reason::DiskLost, "its folder is gone from the host".into())));
        }
        if vm.spec.snapshot.is_some() {
            let lost =
                || report(VmState::Failed, Some((Reason::SnapshotLost, "its snapshot is gone from the host".into())));
            return observed.origin.clone().map_or_else(lost, |origin| Plan::Do(Step::Fork(origin)));
        }
        if vm.spec.hibernated {
            return report(VmState::Hibernated, None);
        }
        if observed.lacks_pod {
            return no_pod();
        }
        // A gateway is started only for a cluster that has room.
        let network = observed.gateway.as_ref().map(|(_, network)| network).or(observed.planned_network.as_ref());
        return match (lack_of_room(vm, &observed.room), network) {
            (Some(lack), _) => report(VmState::Pending, Some(lack)),
            (None, Some(network)) => Plan::Do(Step::Admit(network.clone())),
            (None, None) => no_network(),
        };
    };
    let note = |record: Record| Plan::Do(Step::Note(record));
    // Such a guest can neither run on nor be saved.
    if let Some(message) = &observed.internal_error {
        let crash = Some(Crash { start: record.starts, message: message.clone() });
        return match crash == record.crash {
            true => Plan::Do(Step::Stop("QEMU reports an internal error")),
            false => note(Record { crash, ..record.clone() }),
        };
    }
    // The cause stays in the status for as long as the start that followed the crash lasts.
    let crashed = (record.crash.as_ref().filter(|crash| crash.start + 1 >= record.starts))
        .map(|crash| (Reason::VMCrashed, format!("it was restarted, since QEMU stopped it: {}", crash.message)));
    let is_reset = vm.spec.resets.last() != record.reset.as_ref();
    let is_rebooting = is_reset && vm.spec.resets.last().is_some_and(|id| id.starts_with(CLEAN_REBOOT));
    match (observed.running, vm.spec.hibernated) {
        // It has not run since, so nothing is lost.
        (true, _) if observed.saved => return Plan::Do(Step::Stop("its memory is saved")),
        (true, false) if vm.spec.halt == Some(Halt::PowerOff) => {
            return Plan::Do(Step::Stop("a NodeFault powers it off"));
        }
        (true, false) if is_reset && !is_rebooting => return Plan::Do(Step::Stop("it is reset")),
        (true, false) if vm.spec.halt == Some(Halt::Pause) => {
            return match (record.clock, observed.run_state.as_deref()) {
                (Clock::Stopped, state) if state != Some("running") => {
                    report(VmState::Paused, Some((Reason::Faulted, "a NodeFault has paused it".into())))
                }
                _ => Plan::Do(Step::Freeze(record.clone())),
            };
        }
        (true, _) if observed.run_state.as_deref() == Some("io-error") => {
            return match lack_of_disk(observed.room.disk_free, [ROOM_TO_WRITE]) {
                Some((reason, lack)) => {
                    report(VmState::Paused, Some((reason, format!("the disk is full, so it is paused: {lack}"))))
                }
                None => Plan::Do(Step::Resume(record.clone().paused())),
            };
        }
        (true, _) if record.clock == Clock::Stopped => return Plan::Do(Step::Resume(record.clone())),
        (true, true) => {
            let lack = lack_of_disk(observed.room.disk_free, [observed.room.disk_reserve, vm.spec.machine.memory]);
            return lack
                .map_or_else(|| Plan::Do(Step::Hibernate(record.clone())), |it| report(VmState::Running, Some(it)));
        }
        (false, true) if record.asleep => return report(VmState::Hibernated, None),
        (false, true) => return note(Record { asleep: true, ..record.clone() }),
        (_, false) => {}
    }
    let is_ended_on_purpose = vm.spec.halt == Some(Halt::PowerOff) || is_reset;
    let is_stranded =
        observed.gateway.as_ref().map(|(instance, _)| instance).filter(|instance| **instance != record.gateway);
    // A boot that was cut short from outside is not the guest's failure.
    let is_excused = is_ended_on_purpose || is_stranded.is_some() && record.unanswered_starts < MAX_BOOTS;
    let excused = Record { unanswered_starts: 0, reset: vm.spec.resets.last().cloned(), ..record.clone() };
    if !observed.running && is_excused && excused != *record {
        return note(excused);
    }
    if vm.spec.halt == Some(Halt::PowerOff) {
        return report(VmState::Stopped, Some((Reason::Faulted, "a NodeFault has powered it off".into())));
    }
    if let Some(cause) = &observed.incompatibility {
        return report(VmState::Failed, Some((Reason::SnapshotIncompatible, cause.clone())));
    }
    if record.asleep {
        return match lack_of_memory(vm, &observed.room) {
            _ if observed.lacks_pod => no_pod(),
            Some(lack) => report(VmState::Pending, Some(lack)),
            None => note(Record { asleep: false, ..record.clone() }),
        };
    }
    if !observed.running {
        if record.unanswered_starts >= MAX_BOOTS {
            let crash = record.crash.as_ref().filter(|crash| crash.start == record.starts);
            let last_lines = crash.map_or(&observed.last_lines, |crash| &crash.message);
            let message = format!("it failed to boot {MAX_BOOTS} times. Its last lines:\n{last_lines}");
            return report(VmState::Failed, Some((Reason::BootFailed, message)));
        }
        return match (observed.lacks_pod, &observed.gateway) {
            (true, _) => no_pod(),
            (false, Some(_)) if observed.saved => Plan::Do(Step::Restore(record.clone())),
            (false, Some(_)) => Plan::Do(Step::Start(record.clone())),
            (false, None) => no_network(),
        };
    }
    if let Some(instance) = is_stranded {
        // QEMU cannot be given another tap, so the guest moves to a new QEMU by way of its saved memory. That is tried once.
        let has_room =
            lack_of_disk(observed.room.disk_free, [observed.room.disk_reserve, vm.spec.machine.memory]).is_none();
        let can_move = has_room
            && vm.spec.mounts.is_empty()
            && record.unanswered_starts == 0
            && record.moving_to.as_ref() != Some(instance);
        return Plan::Do(match can_move {
            true => Step::Hibernate(Record { moving_to: Some(instance.clone()), ..record.clone() }),
            false => Step::Stop("its gateway was replaced"),
        });
    }
    if observed.lost_a_share {
        return Plan::Do(Step::Stop("the server of a host folder has ended"));
    }
    let Some((heard, assigned)) = &observed.monitor else { return Plan::Do(Step::Listen(record.clone())) };
    let work = Work {
        refresh: (record.clock == Clock::Behind).then_some(record.pauses),
        task: vm.open_task().cloned(),
        shut_down: vm.spec.halt == Some(Halt::Shutdown) || is_rebooting,
        role: vm.is_provisioned().then_some(if vm.is_control_plane() { Role::ControlPlane } else { Role::Worker }),
    };
    if *assigned != work {
        return Plan::Do(Step::Assign(work));
    }
    if work.shut_down && heard.silence > LONGEST_SHUTDOWN {
        return Plan::Do(Step::Stop("it did not shut down in time"));
    }
    if work.refresh.is_some() && heard.refreshed == work.refresh {
        return note(Record { clock: Clock::Right, ..record.clone() });
    }
    match (record.unanswered_starts > 0, heard.answered) {
        (false, _) if work.shut_down => report(VmState::Running, None),
        (false, _) if work.refresh.is_some() && heard.silence < LONGEST_REFRESH => {
            report(VmState::Restoring, Some((Reason::Restoring, "setting its clock and renewing its tokens".into())))
        }
        (true, true) => note(Record { unanswered_starts: 0, ..record.clone() }),
        (true, false) if heard.silence > vm.spec.accelerator.tuning().boot_timeout => {
            Plan::Do(Step::Stop("it did not boot in time"))
        }
        (true, false) => report(VmState::Booting, crashed),
        (false, _) if heard.silence > UNRESPONSIVE_AFTER => {
            let message = format!("its guest agent has been silent for over {} s", UNRESPONSIVE_AFTER.as_secs());
            report(VmState::Unresponsive, Some((Reason::GuestUnresponsive, message)))
        }
        (false, _) => report(VmState::Running, crashed),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;
    use crate::{agent::vm::monitor::Heard, api::addressing::DEFAULT_RANGES};

    fn vm() -> NodeVM {
        let machine = json!({"cpus": 2, "memory": "2Gi", "disk": "20Gi"});
        let spec = json!({"clusterName": "a", "host": "h", "slot": 0, "nodeName": "n", "machine": machine, "image": "i", "accelerator": "KVM"});
        NodeVM::new("a-0", from_value(spec).unwrap())
    }

    /// A running VM whose guest has been silent for `seconds`. Its record is as the first release wrote it.
    fn running(seconds: u64, unanswered_starts: u32, gateway: Option<&str>) -> Observed {
        let hardware = json!({
            "uuid": "u", "hostName": "n", "slot": 0, "address": "10.213.0.10/24", "gateway": "10.213.0.1",
            "machine": vm().spec.machine, "accelerator": "KVM", "machineVersion": [7, 2],
        });
        let record = json!({"image": "i", "hardware": hardware, "gateway": "first", "starts": 1, "unansweredStarts": unanswered_starts});
        Observed {
            record: from_value(record).unwrap(),
            running: true,
            monitor: Some((Heard { silence: Duration::from_secs(seconds), ..Heard::default() }, Work::default())),
            gateway: gateway.map(|instance| (instance.into(), SiteNetwork::open(DEFAULT_RANGES))),
            ..Observed::default()
        }
    }

    fn silent_for(seconds: u64, unanswered_starts: u32, gateway: Option<&str>) -> Plan {
        plan(&vm(), &running(seconds, unanswered_starts, gateway))
    }

    #[test]
    fn after_a_crash_at_any_point_of_a_pause_saved_memory_meets_only_the_disk_that_it_was_saved_with() {
        // Whether it is to sleep, QEMU runs and saved memory exists; its clock; and what comes next.
        for (hibernated, is_running, saved, clock, next) in [
            (true, true, false, Clock::Right, "Do(Hibernate"),
            (true, true, false, Clock::Stopped, "Do(Resume"),
            (true, true, true, Clock::Stopped, "Do(Stop"),
            (true, false, true, Clock::Stopped, "Do(Note"),
            (false, false, true, Clock::Stopped, "Do(Restore"),
            (false, true, true, Clock::Stopped, "Do(Stop"),
            (false, true, false, Clock::Stopped, "Do(Resume"),
            (false, true, false, Clock::Behind, "Do(Assign(Work { refresh: Some"),
            (false, false, false, Clock::Stopped, "Do(Start"),
            (false, false, false, Clock::Behind, "Do(Start"),
        ] {
            let (mut vm, mut observed) =
                (vm(), Observed { running: is_running, saved, ..running(0, 0, Some("first")) });
            (vm.spec.hibernated, observed.record.as_mut().unwrap().clock) = (hibernated, clock);
            observed.room.disk_free = Size::from_gib(9);
            let planned = format!("{:?}", plan(&vm, &observed));
            assert!(planned.starts_with(next), "{hibernated} {is_running} {saved} {clock:?}: {planned}");
        }
    }

    #[test]
    fn a_joined_node_is_checked_and_its_findings_outlast_the_agent_but_not_a_reboot() {
        let (mut vm, mut observed) = (vm(), running(0, 0, Some("first")));
        vm.spec.snapshot = Some("joined".into());
        let Plan::Do(Step::Assign(work)) = plan(&vm, &observed) else { panic!("it is not checked") };
        assert_eq!(work.role, Some(Role::ControlPlane));
        vm.status = from_value(json!({"findings": [{"part": "Kubelet", "symptom": "Frozen"}]})).unwrap();
        let mut reported = |findings, unanswered_starts| {
            observed.monitor = Some((Heard { findings, ..Heard::default() }, work.clone()));
            observed.record.as_mut().unwrap().unanswered_starts = unanswered_starts;
            let Plan::Report(status) = plan(&vm, &observed) else { panic!("nothing is reported") };
            status.findings.len()
        };
        assert_eq!([reported(None, 0), reported(Some(Vec::new()), 0), reported(None, 1)], [1, 0, 0]);
    }

    #[test]
    fn a_vm_sleeps_only_if_the_disk_has_room_and_wakes_only_if_the_memory_has() {
        let (mut vm, mut observed) = (vm(), running(0, 0, Some("first")));
        let reason =
            |plan| if let Plan::Report(status) = plan { (status.state, status.reason.unwrap()) } else { panic!() };
        vm.spec.hibernated = true;
        assert_eq!(reason(plan(&vm, &observed)), (VmState::Running, "InsufficientDisk".into()));
        (vm.spec.hibernated, observed.running, observed.record.as_mut().unwrap().asleep) = (false, false, true);
        assert_eq!(reason(plan(&vm, &observed)), (VmState::Pending, "InsufficientMemory".into()));
    }

    #[test]
    fn admission_counts_the_overhead_but_a_vm_that_was_admitted_runs_and_restarts_over_the_limit() {
        let room = |mib| Room { memory_limit: Size::from_mib(mib), ..Room::default() };
        assert!(lack_of_memory(&vm(), &room(2303)).is_some() && lack_of_memory(&vm(), &room(2304)).is_none());
        let over =
            Observed { room: Room { memory_taken: Size::from_gib(9), ..room(2048) }, ..running(0, 0, Some("first")) };
        assert_eq!(state(plan(&vm(), &over)), VmState::Running);
        assert!(matches!(plan(&vm(), &Observed { running: false, ..over }), Plan::Do(Step::Start(_))));
    }

    fn state(plan: Plan) -> VmState {
        let Plan::Report(status) = plan else { panic!("{plan:?}") };
        status.state
    }

    #[test]
    fn a_vm_whose_folder_is_gone_gets_no_empty_disk_in_its_place() {
        let vm = NodeVM { status: from_value(json!({"state": "Running", "address": "10.213.0.10"})).unwrap(), ..vm() };
        let observed =
            Observed { gateway: Some(("first".into(), SiteNetwork::open(DEFAULT_RANGES))), ..Observed::default() };
        let Plan::Report(status) = plan(&vm, &observed) else { panic!("it is made anew") };
        assert_eq!((status.state, status.reason.as_deref()), (VmState::Failed, Some("DiskLost")));
        assert_eq!(plan(&NodeVM { status: Some(status.clone()), ..vm }, &observed), Plan::Report(status));
    }

    #[test]
    fn a_reboot_lets_the_guest_shut_down_first_and_a_reset_does_not() {
        let with_reset = |id: &str| {
            let mut vm = vm();
            vm.spec.resets.push(id.into());
            vm
        };
        let (rebooted, observed) = (with_reset("reboot-1"), running(0, 0, Some("first")));
        assert_eq!(plan(&with_reset("1"), &observed), Plan::Do(Step::Stop("it is reset")));
        assert_eq!(plan(&rebooted, &observed), Plan::Do(Step::Assign(Work { shut_down: true, ..Work::default() })));
        let ended = Observed { running: false, ..observed };
        let Plan::Do(Step::Note(record)) = plan(&rebooted, &ended) else { panic!("the reboot is not recorded") };
        assert!(matches!(plan(&rebooted, &Observed { record: Some(record), ..ended }), Plan::Do(Step::Start(_))));
    }

    #[test]
    fn a_boot_that_hangs_is_ended_but_a_guest_that_falls_silent_is_only_reported() {
        assert_eq!(state(silent_for(590, 1, Some("first"))), VmState::Booting);
        assert_eq!(silent_for(610, 1, Some("first")), Plan::Do(Step::Stop("it did not boot in time")));
        assert_eq!(state(silent_for(5, 0, Some("first"))), VmState::Running);
        assert_eq!(state(silent_for(9000, 0, Some("first"))), VmState::Unresponsive);
    }

    #[test]
    fn a_vm_that_qemu_stops_with_an_internal_error_is_restarted_at_once_with_qemus_message() {
        let folder = tempfile::tempdir().unwrap();
        let log =
            "KVM: entry failed\nEAX=0\nKVM internal error. Suberror: 1\nemulation failure\nEAX=0 EBX=0\nCode=0f\n";
        std::fs::write(folder.path().join(crate::host::launcher::LOG), log).unwrap();
        let internal_error = Some(Vm { folder: folder.path().into() }.internal_error());
        let mut observed = Observed { internal_error, ..running(0, 0, Some("first")) };
        let Plan::Do(Step::Note(record)) = plan(&vm(), &observed) else { panic!("the crash is not recorded") };
        observed.record = Some(record.clone());
        assert_eq!(plan(&vm(), &observed), Plan::Do(Step::Stop("QEMU reports an internal error")));
        (observed.running, observed.internal_error) = (false, None);
        assert_eq!(plan(&vm(), &observed), Plan::Do(Step::Start(record.clone())));

        let message = |starts, unanswered_starts| {
            let record = Some(Record { starts, unanswered_starts, ..record.clone() });
            let Plan::Report(status) = plan(&vm(), &Observed { record, ..running(0, 0, Some("first")) }) else {
                panic!()
            };
            status.message
        };
        let expected = Some("it was restarted, since QEMU stopped it: KVM internal error. Suberror: 1".to_owned());
        assert_eq!([message(2, 1), message(2, 0), message(3, 0)], [expected.clone(), expected, None]);
    }

    #[test]
    fn a_vm_moves_to_a_new_gateway_once_and_only_with_room_but_waits_for_one_that_is_slow_to_answer() {
        let (mut stranded, reboot) = (running(5, 0, Some("second")), Plan::Do(Step::Stop("its gateway was replaced")));
        assert_eq!(plan(&vm(), &stranded), reboot);
        stranded.room.disk_free = Size::from_gib(9);
        let Plan::Do(Step::Hibernate(record)) = plan(&vm(), &stranded) else { panic!("it does not move") };
        assert_eq!(plan(&vm(), &Observed { record: Some(record), ..stranded }), reboot);
        assert_eq!(state(silent_for(5, 0, None)), VmState::Running);
    }
}
