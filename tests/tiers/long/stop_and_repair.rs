//! A clean stop and the repair of workers, on forks of the sample. Each waits minutes for emulated nodes to boot.

use nestkube::host::files;
use serde_json::json;

use crate::{
    cluster::{Cluster, TIMEOUT, work},
    support::{assert_has, eventually, kill, process_in, stage, when},
};

#[test]
fn a_clean_stop_loses_nothing_at_all() {
    let fork = Cluster::fork_of_sample();
    fork.scale_to_one_worker();
    stage("a clean stop");
    fork.on("worker-1", "echo not flushed >/root/story");
    fork.set(json!({"powerState": "Stopped"}));
    fork.wait("Stopped", "True");
    for folder in [fork.vm_folder(0), fork.vm_folder(1)] {
        assert_eq!(process_in(&folder), None);
        let console = files::tail(&folder.join("console.log"), 40);
        assert_has(&console, &["reboot: Power down"]);
        // The sample's pods run httpd, which ignores SIGTERM.
        let is_left_over = |line: &str| line.contains("Waiting for process") && line.contains("httpd");
        assert!(!console.lines().any(is_left_over), "{console}");
    }
    fork.set(json!({"powerState": "Running"}));
    fork.wait("InfrastructureReady", "True");
    assert_eq!(fork.on("worker-1", "cat /root/story"), "not flushed\n");
}

#[test]
fn a_dead_worker_is_restarted_and_one_that_stays_not_ready_is_rebooted_and_replaced_only_on_request() {
    let fork = Cluster::fork_of_sample_with(&[], json!({"registries": {"local": {}}}));
    assert_restarts_a_dead_worker(&fork);
    assert_reboots_a_worker_without_a_kubelet(&fork);
    assert_replaces_a_worker_that_stays_not_ready(&fork);
    work::assert_both_images_run(&fork, &["worker-3"]);
}

fn assert_restarts_a_dead_worker(fork: &Cluster) {
    stage("a worker's QEMU is killed");
    let vm = format!("nodevm/{}-1", fork.name);
    let restarts = fork.host.get(&vm)["status"]["restarts"].as_u64().unwrap();
    fork.on("worker-1", "echo kept >/root/story; sync");
    kill(process_in(&fork.vm_folder(1)).unwrap());
    eventually("it to run again", TIMEOUT, || {
        when(fork.host.get(&vm)["status"].take(), |it| it["restarts"] == restarts + 1 && it["state"] == "Running")
    });
    assert_eq!(fork.on("worker-1", "cat /root/story"), "kept\n");
}

fn assert_reboots_a_worker_without_a_kubelet(fork: &Cluster) {
    stage("a worker's kubelet is stopped");
    fork.wait("Ready", "True");
    fork.on("worker-1", "systemctl stop kubelet; echo not flushed >/root/story");
    fork.set_pool(json!({"repairAfter": "10s"}));
    eventually("a repair", TIMEOUT, || when(fork.object()["status"]["repairs"]["count"].take(), |count| *count == 1));
    fork.set_pool(json!({"repairAfter": null}));
    fork.host.wait_for_event("Warning", "Repairing", &["rebooting worker-1"]);
    fork.wait("Ready", "True");
    assert_eq!(fork.on("worker-1", "cat /root/story"), "not flushed\n");
}

fn assert_replaces_a_worker_that_stays_not_ready(fork: &Cluster) {
    stage("a worker stays NotReady");
    let nested = &fork.nested;
    // In a fork of an old snapshot, the controller that signs `cluster-info` is refused. A join must not need it.
    nested.within("kube-public").run("delete rolebinding/system:controller:bootstrap-signer").ok();
    fork.on("worker-1", "mv /etc/cni/net.d/* /root");
    let taint = json!({"key": "dedicated", "value": "batch", "effect": "PreferNoSchedule"});
    let labels = json!({"node-role.kubernetes.io/batch": ""});
    fork.set_pool(json!({"labels": labels, "taints": [taint]}));
    let has_both = |node: &str| {
        let node = nested.get(&format!("node/{node}"));
        let is_tainted = node["spec"]["taints"].as_array().is_some_and(|all| all.contains(&taint));
        is_tainted && node["metadata"]["labels"]["node-role.kubernetes.io/batch"] == ""
    };

    eventually("its pool's label and taint", TIMEOUT, || when(has_both("worker-1"), |has| *has));
    fork.set_pool(json!({"repairAfter": "10s", "repairAction": "Replace"}));
    let repairs = || fork.object()["status"]["repairs"]["count"].take();
    eventually("a repair", TIMEOUT, || when(repairs(), |count| *count == 2));
    fork.set_pool(json!({"repairAfter": null}));
    fork.host.wait_for_event("Warning", "Repairing", &["replacing worker-1"]);
    fork.wait("Ready", "True");
    assert_eq!(nested.names("nodes"), ["control-plane-0", "worker-2", "worker-3"]);
    assert!(has_both("worker-3"));
}
