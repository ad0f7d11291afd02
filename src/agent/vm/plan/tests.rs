use serde_json::{from_value, json};

use super::*;
use crate::api::addressing::DEFAULT_RANGES;

fn vm() -> NodeVM {
    let machine = json!({"cpus": 2, "memory": "2Gi", "disk": "20Gi"});
    let spec = json!({"clusterName": "a", "host": "h", "slot": 0, "nodeName": "n", "machine": machine, "image": "i", "accelerator": "KVM"});
    NodeVM::new("a-0", from_value(spec).unwrap())
}

/// A running VM whose guest has been silent for `seconds`. Its record is as the first release wrote it.
fn running(seconds: u64, unanswered_starts: u32, gateway: Option<&str>) -> Observed {
    let hardware = json!({
        "uuid": "u", "hostName": "n", "slot": 0, "address": "10.213.0.10/24", "gateway": "10.213.0.1",
        "machine": vm().spec.machine, "accelerator": "KVM", "machineVersion": [7, 2], "onLan": false,
    });
    let record = json!({
        "image": "i", "hardware": hardware, "gateway": "first", "starts": 1, "unansweredStarts": unanswered_starts,
        "asleep": false, "clock": "Right", "pauses": 0,
    });
    Observed {
        record: from_value(record).unwrap(),
        running: true,
        monitor: Some((
            GuestState { silence: Duration::from_secs(seconds), ..GuestState::default() },
            MonitorConfig::default(),
        )),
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
        (true, false, true, Clock::Stopped, "Do(WriteRecord"),
        (false, false, true, Clock::Stopped, "Do(Restore"),
        (false, true, true, Clock::Stopped, "Do(Stop"),
        (false, true, false, Clock::Stopped, "Do(Resume"),
        (false, true, false, Clock::Behind, "Do(ConfigureMonitor(MonitorConfig { refresh: Some"),
        (false, false, false, Clock::Stopped, "Do(Start"),
        (false, false, false, Clock::Behind, "Do(Start"),
    ] {
        let (mut vm, mut observed) = (vm(), Observed { running: is_running, saved, ..running(0, 0, Some("first")) });
        (vm.spec.hibernated, observed.record.as_mut().unwrap().clock) = (hibernated, clock);
        observed.capacity.disk_free = Size::from_gib(9);
        let planned = format!("{:?}", plan(&vm, &observed));
        assert!(planned.starts_with(next), "{hibernated} {is_running} {saved} {clock:?}: {planned}");
    }
}

#[test]
fn a_joined_node_is_checked_and_its_findings_outlast_the_agent_but_not_a_reboot() {
    let (mut vm, mut observed) = (vm(), running(0, 0, Some("first")));
    vm.spec.snapshot = Some("joined".into());
    let Plan::Do(Step::ConfigureMonitor(config)) = plan(&vm, &observed) else { panic!("it is not checked") };
    assert_eq!(config.role, Some(Role::ControlPlane));
    vm.status = from_value(json!({"findings": [{"part": "Kubelet", "symptom": "Frozen"}]})).unwrap();
    let mut reported = |findings, unanswered_starts| {
        observed.monitor = Some((GuestState { findings, ..GuestState::default() }, config.clone()));
        observed.record.as_mut().unwrap().unanswered_starts = unanswered_starts;
        let Plan::Report(status) = plan(&vm, &observed) else { panic!("nothing is reported") };
        status.findings.len()
    };
    assert_eq!([reported(None, 0), reported(Some(Vec::new()), 0), reported(None, 1)], [1, 0, 0]);
}

#[test]
fn a_vm_sleeps_only_if_the_disk_has_room_and_wakes_only_if_the_memory_has() {
    let (mut vm, mut observed) = (vm(), running(0, 0, Some("first")));
    let reason = |plan| if let Plan::Report(status) = plan { (status.state, status.reason.unwrap()) } else { panic!() };
    vm.spec.hibernated = true;
    assert_eq!(reason(plan(&vm, &observed)), (VmState::Running, "InsufficientDisk".into()));
    observed.capacity.memory_needed = Size::from_gib(2);
    (vm.spec.hibernated, observed.running, observed.record.as_mut().unwrap().asleep) = (false, false, true);
    assert_eq!(reason(plan(&vm, &observed)), (VmState::Pending, "InsufficientMemory".into()));
}

#[test]
fn admission_counts_the_overhead_but_a_vm_that_was_admitted_runs_and_restarts_over_the_limit() {
    let memory_needed = crate::api::overhead::host_memory(&vm().spec.machine, vm().spec.accelerator);
    let capacity = |mib| Capacity { memory_limit: Size::from_mib(mib), memory_needed, ..Capacity::default() };
    assert!(lack_of_memory(&capacity(2303)).is_some() && lack_of_memory(&capacity(2304)).is_none());
    let over = Observed {
        capacity: Capacity { memory_taken: Size::from_gib(9), ..capacity(2048) },
        ..running(0, 0, Some("first"))
    };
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
    assert_eq!(
        plan(&rebooted, &observed),
        Plan::Do(Step::ConfigureMonitor(MonitorConfig { shut_down: true, ..MonitorConfig::default() }))
    );
    let ended = Observed { running: false, ..observed };
    let Plan::Do(Step::WriteRecord(record)) = plan(&rebooted, &ended) else { panic!("the reboot is not recorded") };
    assert!(matches!(plan(&rebooted, &Observed { record: Some(record), ..ended }), Plan::Do(Step::Start(_))));
}

#[test]
fn a_shutdown_ends_even_if_the_guest_goes_on_answering() {
    let (mut vm, mut observed) = (vm(), running(0, 0, Some("first")));
    vm.spec.halt = Some(crate::api::node_vm::Halt::Shutdown);
    let mut plan_after = |seconds| {
        let guest = GuestState { answered: true, shutdown_time: Duration::from_secs(seconds), ..GuestState::default() };
        observed.monitor = Some((guest, MonitorConfig { shut_down: true, ..MonitorConfig::default() }));
        plan(&vm, &observed)
    };
    assert_eq!(state(plan_after(590)), VmState::Running);
    assert_eq!(plan_after(610), Plan::Do(Step::Stop("it did not shut down in time")));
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
    let log = "KVM: entry failed\nEAX=0\nKVM internal error. Suberror: 1\nemulation failure\nEAX=0 EBX=0\nCode=0f\n";
    std::fs::write(folder.path().join(crate::host::launcher::LOG), log).unwrap();
    let internal_error = Some(Vm { folder: folder.path().into() }.internal_error());
    let mut observed = Observed { internal_error, ..running(0, 0, Some("first")) };
    let Plan::Do(Step::WriteRecord(record)) = plan(&vm(), &observed) else { panic!("the crash is not recorded") };
    observed.record = Some(record.clone());
    assert_eq!(plan(&vm(), &observed), Plan::Do(Step::Stop("QEMU reports an internal error")));
    (observed.running, observed.internal_error) = (false, None);
    assert_eq!(plan(&vm(), &observed), Plan::Do(Step::Start(record.clone())));

    let message = |starts, unanswered_starts| {
        let record = Some(Record { starts, unanswered_starts, ..record.clone() });
        let Plan::Report(status) = plan(&vm(), &Observed { record, ..running(0, 0, Some("first")) }) else { panic!() };
        status.message
    };
    let expected = Some("it was restarted, since QEMU stopped it: KVM internal error. Suberror: 1".to_owned());
    assert_eq!([message(2, 1), message(2, 0), message(3, 0)], [expected.clone(), expected, None]);
}

#[test]
fn a_vm_moves_to_a_new_gateway_once_and_only_with_room_but_waits_for_one_that_is_slow_to_answer() {
    let (mut stranded, reboot) = (running(5, 0, Some("second")), Plan::Do(Step::Stop("its gateway was replaced")));
    assert_eq!(plan(&vm(), &stranded), reboot);
    stranded.capacity.disk_free = Size::from_gib(9);
    let Plan::Do(Step::Hibernate(record)) = plan(&vm(), &stranded) else { panic!("it does not move") };
    assert_eq!(plan(&vm(), &Observed { record: Some(record), ..stranded }), reboot);
    assert_eq!(state(silent_for(5, 0, None)), VmState::Running);
}

#[test]
fn only_a_new_fork_gives_up_saved_memory_that_does_not_fit_its_host() {
    let (mut fork, mut observed) = (vm(), running(0, 0, Some("first")));
    fork.spec.snapshot = Some("snapshot".into());
    (observed.running, observed.saved) = (false, true);
    observed.incompatibility = Some(("another CPU".into(), "saved".into()));
    let Plan::Do(Step::DiscardMemory(record)) = plan(&fork, &observed) else { panic!("it keeps the memory") };
    let booting =
        Observed { record: Some(Record { starts: 2, unanswered_starts: 1, ..record }), ..running(0, 1, Some("first")) };
    let reason = |vm: &NodeVM, observed: &Observed| match plan(vm, observed) {
        Plan::Report(status) => status.reason,
        other => panic!("{other:?}"),
    };
    assert_eq!(reason(&vm(), &booting).as_deref(), Some("BootedFromDisk"));

    assert_eq!(reason(&vm(), &observed).as_deref(), Some("SnapshotIncompatible"));
    observed.record.as_mut().unwrap().pauses = 1;
    assert_eq!(reason(&fork, &observed).as_deref(), Some("SnapshotIncompatible"));
}

#[test]
fn a_slow_refresh_names_a_host_that_is_short_of_cpu() {
    for (seconds, is_short_of_cpu, expected) in
        [(30, true, "InsufficientCPU"), (5, true, "Restoring"), (30, false, "Restoring")]
    {
        let mut observed = Observed { is_short_of_cpu, ..running(seconds, 0, Some("first")) };
        observed.record.as_mut().unwrap().clock = Clock::Behind;
        observed.monitor.as_mut().unwrap().1.refresh = Some(0);
        let Plan::Report(status) = plan(&vm(), &observed) else { panic!("it acts") };
        assert_eq!(status.reason.as_deref(), Some(expected));
    }
}

#[test]
fn memory_with_a_failed_file_system_is_not_saved() {
    for (disk, next) in [("Root", "Do(Stop"), ("Data", "Do(Stop"), ("scratch", "Do(Hibernate")] {
        let (mut vm, mut observed) = (vm(), running(0, 0, Some("first")));
        vm.spec.impairments = from_value(json!([{"id": "a", "action": "DiskError", "disk": disk}])).unwrap();
        (vm.spec.hibernated, observed.capacity.disk_free) = (true, Size::from_gib(9));
        let planned = format!("{:?}", plan(&vm, &observed));
        assert!(planned.starts_with(next), "{disk}: {planned}");
    }
}
