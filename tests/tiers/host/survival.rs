//! VMs whose agent is killed after each action, whose gateway is killed, and whose disk fills.

use nestkube::{api::names, host::files};
use serde_json::{Value, json};

use super::lifecycle::plain_host_api;
use crate::support::{
    Installation, Kubectl, Undo, assert_has, cluster, condition, converge_despite_crashes, eventually, kill,
    process_in, processes, sh, snapshot, stage, test_accelerator, when,
};

/// Its guests boot, and wait for a Secret instead of running kubeadm.
fn idle_cluster() -> Value {
    let registries = json!({"credentials": [{"secret": "missing"}]});
    cluster("a", json!({"acceleration": test_accelerator(), "registries": registries}))
}

/// As the operator makes it for a cluster that is Ready.
fn ask_for_a_capture(host: &Kubectl) {
    host.apply(&snapshot("s", "elsewhere"));
    let (uid, vm) = (|object: &str| host.get(object)["metadata"]["uid"].take(), host.get("nodevm/a-0"));
    let labels = json!({names::SNAPSHOT_UID_LABEL: uid("lcs/s"), names::HOST_LABEL: vm["spec"]["host"]});
    host.apply(&json!({
        "apiVersion": "nestkube.dev/v1alpha1", "kind": "HostSnapshot",
        "metadata": {"name": "s", "labels": labels, "finalizers": [names::AGENT_FINALIZER]},
        "spec": {"host": vm["spec"]["host"], "clusterUID": uid("lc/a"), "slots": [0]},
    }));
}

#[test]
fn operator_and_agent_converge_although_they_are_killed_after_each_action() {
    let (owner, installation) = (Installation::without_images(), Installation::new());
    let (host, kubeconfig) = plain_host_api(&owner);
    let serve = || {
        let mut command = installation.command();
        command.args(["serve", "--kubeconfig", &kubeconfig]);
        command
    };
    let qemus = || {
        let vms = installation.folders.vms();
        let is_ours =
            |pid: &u32| std::fs::read_link(format!("/proc/{pid}/fd/2")).is_ok_and(|log| log.starts_with(&vms));
        processes().into_iter().filter(|(pid, it)| it.starts_with("qemu-system") && is_ours(pid)).count()
    };
    let runs = |count: usize| {
        let is_up = condition(&host.get("lc/a"), "InfrastructureReady").starts_with("True");
        is_up && [qemus(), host.names("nodevms").len(), installation.host_folders().len() - 1] == [count; 3]
    };

    host.apply(&idle_cluster());
    let actions = ["Start the gateway", "Admit control-plane-0", "Prepare control-plane-0", "Start control-plane-0"];
    converge_despite_crashes("a create", serve, || runs(1), &actions);
    let first = installation.host_processes();

    host.patch("lc/a", json!({"spec": {"workers": {"replicas": 1}}})).ok();
    converge_despite_crashes("a scale-up", serve, || runs(2), &["Start worker-1"]);
    host.patch("lc/a", json!({"spec": {"workers": {"replicas": 0}}})).ok();
    converge_despite_crashes("a scale-down", serve, || runs(1), &["Destroy worker-1", "Remove worker-1"]);

    ask_for_a_capture(&host);
    let is_kept = || host.get("hostsnapshot/s")["status"]["state"] == "Kept" && runs(1);
    converge_despite_crashes("a snapshot", serve, is_kept, &["Pause", "Transfer", "Copy disks", "Seal"]);
    assert_eq!(installation.host_processes(), first);

    host.run("delete lc/a hostsnapshot/s lcs/s --wait=false").ok();
    let is_gone = || host.list("lc,lcs,nodepools,nodevms,clustersites,hostsnapshots,secrets -A").is_empty();
    converge_despite_crashes("a delete", serve, is_gone, &["Destroy control-plane-0", "Destroy the gateway"]);
    installation.assert_holds_no_cluster();
    assert_eq!(qemus(), 0);
}

#[test]
fn a_guest_runs_on_with_a_new_gateway_and_after_a_full_disk() {
    // First, so that it is unmounted last.
    let _disk;
    let (owner, mut installation) = (Installation::without_images(), Installation::new());
    let (host, kubeconfig) = plain_host_api(&owner);
    installation.folders.state = installation.root.path().join("small");
    let state = installation.folders.state.display().to_string();
    files::create_folder(&installation.folders.state).unwrap();
    _disk = Undo::after(&format!("mount -t tmpfs -o size=16g tmpfs {state}"), &format!("umount --lazy {state}"));
    installation.spawn("serve.log", &["serve", "--kubeconfig", &kubeconfig]);
    host.apply(&idle_cluster());
    host.wait("lc/a", "InfrastructureReady", "True", 900);
    let on_node = |script: &str| {
        let words = ["exec", "--kubeconfig", &kubeconfig, "a", "control-plane-0", "--", "bash", "-ec", script];
        crate::support::run(installation.command().args(words), &[])
    };
    let boot = on_node("cat /proc/sys/kernel/random/boot_id").ok();
    let assert_runs_on = |script: &str| {
        eventually("the same guest", 300, || {
            on_node(&format!("{script}; cat /proc/sys/kernel/random/boot_id")).shows(&boot)
        });
        host.wait("lc/a", "InfrastructureReady", "True", 300);
    };

    stage("the gateway is killed");
    kill(process_in(&installation.host_folders()[0]).unwrap());
    assert_runs_on("busybox nslookup -type=a outside.test");

    stage("the disk fills");
    on_node(
        "systemd-run sh -c 'while head -c 8M /dev/urandom >>/root/big; do sync; [ ! -e /root/enough ] || exit; done'",
    )
    .ok();
    eventually("a smaller disk", 60, || {
        when(sh(&format!("mount -o remount,size=$(($(df --output=used {state} | tail -n 1) + 4096))k {state}")), |it| {
            it.succeeded()
        })
    });
    assert_has(&host.wait("lc/a", "InfrastructureReady", "False InsufficientDisk", 300), &["the disk is full"]);
    sh(&format!("mount -o remount,size=16g {state}")).ok();
    assert_runs_on("touch /root/enough; sync; if dmesg | grep 'I/O error'; then exit 1; fi");
    installation.run(&format!("down --all --kubeconfig {kubeconfig}")).ok();
}
