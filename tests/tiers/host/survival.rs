//! VMs whose gateway is killed, and whose disk fills.

use nestkube::host::files;
use serde_json::{Value, json};

use super::lifecycle::plain_host_api;
use crate::support::{
    Installation, Undo, assert_has, cluster, eventually, kill, process_in, sh, stage, test_accelerator, when,
};

/// Its guests boot, and wait for a Secret instead of running kubeadm.
pub fn idle_cluster() -> Value {
    let registries = json!({"credentials": [{"secret": "missing"}]});
    cluster("a", json!({"acceleration": test_accelerator(), "registries": registries}))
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
