//! When a node that is not Ready is rebooted or replaced, and when it is not.

use super::*;
use crate::api::{node_vm::CLEAN_REBOOT, pool::RepairAction, upkeep::Repairs};

fn wait(observed: &mut Observed, seconds: i64) {
    store_status(observed);
    observed.now += SignedDuration::from_secs(seconds);
    probe(observed);
}

fn set_action(observed: &mut Observed, action: Option<RepairAction>) {
    Arc::make_mut(&mut observed.pools[0]).spec.template.repair.repair_action = action;
    Arc::make_mut(&mut observed.cluster).spec.control_plane.repair.repair_action = action;
}

fn set_failed(observed: &mut Observed, slot: usize, reason: &str) {
    let status = vm_mut(observed, slot).status.as_mut().unwrap();
    (status.state, status.reason, status.message) = (VmState::Failed, Some(reason.into()), Some("gone".into()));
}

/// These nodes have not been Ready for `seconds`, in a cluster that allows replacements.
fn not_ready(slots: &[usize], seconds: i64, change: impl FnOnce(&mut Observed)) -> Observed {
    let mut observed = healthy();
    set_action(&mut observed, Some(RepairAction::Replace));
    for slot in slots {
        let node = Arc::make_mut(observed.nested.nodes.get_mut(NODES[*slot]).unwrap());
        node.status = from_value(json!({"conditions": [{"type": "Ready", "status": "Unknown"}]})).unwrap();
    }
    change(&mut observed);
    wait(&mut observed, seconds);
    observed
}

fn replaces(observed: &Observed) -> bool {
    actions(&plan(observed)).contains(&"BeginDrain".into())
}

#[track_caller]
fn assert_halted(observed: &Observed, cause: &str) {
    let plan = plan(observed);
    assert_says(&plan, "NodesReady", "False RepairHalted");
    assert!(format!("{:?}", plan.report).contains(cause) && !replaces(observed), "{plan:?}");
}

#[test]
fn by_default_a_node_is_rebooted_and_no_repair_destroys_a_disk() {
    let by_default = |slot, failure: Option<&str>| {
        plan(&not_ready(&[slot], 300, |observed| {
            set_action(observed, None);
            failure.into_iter().for_each(|reason| set_failed(observed, slot, reason));
        }))
    };
    for slot in [0, 1] {
        let is_clean = |action: &Action| matches!(action, Action::Reset(_, id) if id.starts_with(CLEAN_REBOOT));
        assert!(matches!(&by_default(slot, None).actions[..], [step] if is_clean(&step.action)));
        assert_eq!(actions(&by_default(slot, Some("BootFailed"))), ["Reset"]);
    }
    assert_eq!(actions(&by_default(1, Some("DiskLost"))), ["GiveUp"]);
}

#[test]
fn a_worker_is_replaced_after_five_minutes_unless_its_pool_says_no() {
    assert!(!replaces(&not_ready(&[1], 299, |_| ())) && replaces(&not_ready(&[1], 300, |_| ())));
    assert!(!replaces(
        &not_ready(&[1], 9000, |it| Arc::make_mut(&mut it.pools[0]).spec.template.repair.auto_repair = false)
    ));
}

#[test]
fn the_only_control_plane_and_many_workers_at_once_are_rebooted_instead_of_replaced() {
    for slots in [&[0][..], &[1, 2]] {
        assert_eq!(actions(&plan(&not_ready(slots, 9000, |_| ()))), ["Reset"]);
    }
    assert_eq!(actions(&plan(&not_ready(&[0], 9000, |it| set_failed(it, 0, "BootFailed")))), ["Reset"]);
}

#[test]
fn a_control_plane_node_that_keeps_the_api_down_is_rebooted() {
    let is_rebooted = |slot, part: &str, symptom: &str| {
        let mut observed = healthy();
        let findings = from_value(json!([{"part": part, "symptom": symptom}])).unwrap();
        vm_mut(&mut observed, slot).status.as_mut().unwrap().findings = findings;
        observed.nested = View { api: ApiState::Failing("refused".into()), ..View::default() };
        store_status(&mut observed);
        observed.now += SignedDuration::from_mins(5);
        actions(&plan(&observed)) == ["Reset"]
    };
    assert!(is_rebooted(0, "RootDisk", "ReadOnly") && is_rebooted(0, "Kubelet", "NotRunning"));
    assert!(is_rebooted(0, "Etcd", "Frozen"));
    assert!(!is_rebooted(0, "Etcd", "NotRunning") && !is_rebooted(1, "Kubelet", "NotRunning"));
}

#[test]
fn repairs_back_off_and_end_after_five() {
    let after_repairs = |count, seconds| {
        not_ready(&[1], seconds, |it| {
            let repairs = Repairs { count, last: conditions::api_time(it.now) };
            Arc::make_mut(&mut it.cluster).status.as_mut().unwrap().repairs = Some(repairs);
        })
    };
    assert!(!replaces(&after_repairs(4, 479)) && replaces(&after_repairs(4, 480)));
    assert_halted(&after_repairs(5, 9000), "5 repairs in a row");
    assert!(replaces(&after_repairs(5, 24 * 3600)));
}

#[test]
fn repair_waits_for_a_snapshot_and_its_time_then_starts_anew() {
    let mut observed = not_ready(&[1], 9000, |_| ());
    vm_mut(&mut observed, 2).status.as_mut().unwrap().state = VmState::Paused;
    assert!(!replaces(&observed));
    wait(&mut observed, 10);
    vm_mut(&mut observed, 2).status.as_mut().unwrap().state = VmState::Running;
    assert!(!replaces(&observed));
    wait(&mut observed, 300);
    assert!(replaces(&observed));
}

#[test]
fn a_guest_that_hangs_is_reset_even_if_it_is_the_only_control_plane() {
    let observed = not_ready(&[0], 300, |it| vm_mut(it, 0).status.as_mut().unwrap().state = VmState::Unresponsive);
    assert!(actions(&plan(&observed)).contains(&"Reset".into()) && !replaces(&observed));
}

#[test]
fn a_lost_disk_stalls_the_cluster_only_if_no_repair_is_coming() {
    let lose_disks = |slots: &[usize], seconds| {
        plan(&not_ready(slots, seconds, |it| {
            slots.iter().for_each(|slot| set_failed(it, *slot, "DiskLost"));
        }))
    };
    [10, 300].into_iter().for_each(|seconds| assert_says(&lose_disks(&[1], seconds), "Stalled", "False"));
    assert_says(&lose_disks(&[1, 2], 300), "Stalled", "True DiskLost: worker-1: gone. It is not repaired: 2 of 2");
}
