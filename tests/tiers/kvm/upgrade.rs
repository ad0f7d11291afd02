//! Upgrading from the release while a VM runs. It is in this tier for the release's program, and needs no KVM.

use serde_json::json;

use super::release;
use crate::support::{Installation, NESTKUBE, cluster, eventually, stage};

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
    assert_eq!(host.get("nodevm/a-0")["status"]["restarts"], 0);
}
