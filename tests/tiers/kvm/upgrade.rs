//! Upgrading from the release while a VM runs. It is in this tier for the release's program, and needs no KVM.

use nestkube::host::launcher::Launcher;
use serde_json::json;

use super::release;
use crate::{
    host::takeover::assert_takes_over,
    support::{Installation, NESTKUBE, cluster, eventually, stage},
};

#[tokio::test]
async fn a_gateway_of_the_release_is_replaced_in_place_and_the_host_is_then_closed() {
    assert_takes_over(&Launcher::Child(release()), &Launcher::Child(NESTKUBE.into())).await;
}

#[test]
fn a_guest_of_the_release_runs_on_behind_a_new_gateway() {
    let mut installation = Installation::new();
    installation.program = vec![release().into()];
    let host = installation.serve(&[]);
    // Its guest boots, and waits for a Secret instead of running kubeadm.
    host.apply(&cluster("a", json!({"registries": {"credentials": [{"secret": "missing"}]}})));
    host.wait("lc/a", "InfrastructureReady", "True", 900);
    let read_boot_id = "cat /proc/sys/kernel/random/boot_id";
    let boot_id = installation.exec("a", "control-plane-0", read_boot_id).ok();
    let processes = installation.host_processes();
    let endpoint = host.get("lc/a")["status"]["endpoint"].take();

    stage("the upgrade");
    installation.kill_serve();
    installation.program = vec![NESTKUBE.into()];
    installation.serve(&[]);
    host.wait("lc/a", "EgressHealthy", "True", 300);
    let script =
        format!("getent hosts host.nestkube.internal && curl -sS --max-time 20 http://outside.test/ && {read_boot_id}");
    eventually("the same guest to reach the outside", 300, || {
        installation.exec("a", "control-plane-0", &script).shows(&format!("hello from outside\n{boot_id}"))
    });
    host.wait("lc/a", "InfrastructureReady", "True", 300);
    assert_eq!(host.get("lc/a")["status"]["endpoint"], endpoint);
    // A VM with host folders cannot be moved to another QEMU, so this one must not have been either.
    let kept = installation.host_processes().into_iter().filter(|pid| processes.contains(pid)).count();
    assert_eq!((processes.len(), kept), (2, 1), "the gateway is to be new, and QEMU the same");
    assert_eq!(host.get("nodevm/a-0")["status"]["restarts"], 0);
}
