//! Removing, restarting and replacing workers.

use std::fs;

use serde_json::json;

use super::{Cluster, NODES, PATIENCE, POLLING, sample::VOLUME_POD, work};
use crate::support::{condition, eventually, image_archive, kill, process_in, run, stage, when};

#[test]
fn a_pool_shrinks_despite_a_disruption_budget_and_volumes_and_images_stay() {
    let fork = Cluster::fork_of_sample_with(&[POLLING], json!({"registries": {"local": {}}}));
    stage("a volume, on the worker that is to go");
    work::start_with_volume(&fork.nested, "writer", "worker-2");
    fork.nested.exec("writer", "echo from worker-2 >/data/farewell").ok();
    assert_half_an_archive_is_not_loaded(&fork);

    assert_shrinks_despite_a_disruption_budget(&fork);
    work::assert_both_images_run(&fork, &NODES[..2]);
    assert_eq!(fork.nested.exec(VOLUME_POD, "cat /data/farewell").ok(), "from worker-2\n");
}

#[test]
fn a_dead_worker_is_restarted_and_one_that_stays_not_ready_is_replaced() {
    let fork = Cluster::fork_of_sample_with(&[], json!({"registries": {"local": {}}}));
    assert_restarts_a_dead_worker(&fork);
    assert_replaces_a_worker_that_stays_not_ready(&fork);
    work::assert_both_images_run(&fork, &["worker-3"]);
}

fn assert_half_an_archive_is_not_loaded(fork: &Cluster) {
    let whole = fs::read(image_archive(fork.installation.root.path(), "loaded:1", "loaded", 8081)).unwrap();
    run(fork.installation.command().args(["load", fork.name, "-"]), &whole[..whole.len() / 2])
        .refused(&["cannot import the image"]);
}

fn assert_shrinks_despite_a_disruption_budget(fork: &Cluster) {
    stage("scaling down");
    fork.nested.run("create poddisruptionbudget keep --selector pod=on-worker-2 --min-available 1").ok();
    fork.set_pool(json!({"drainTimeout": "1h"}));
    fork.host.run(&format!("scale {} --replicas=1", fork.pool())).ok();
    eventually("worker-2 to be held", PATIENCE, || {
        let (ready, nodes) = (condition(&fork.host.get(&fork.pool()), "Ready"), fork.nested.names("nodes"));
        when((ready, nodes), |(ready, nodes)| {
            ready.contains("pod default/on-worker-2 cannot be evicted") && *nodes == NODES
        })
    });
    assert_eq!(fork.nested.get("node/worker-2")["spec"]["unschedulable"], true);
    // The budget holds back no other pod.
    fork.nested.wait_until_gone("pod/writer", PATIENCE);

    fork.set_pool(json!({"drainTimeout": "1s"}));
    fork.host.wait(&fork.pool(), "Ready", "True", PATIENCE);
    fork.host.wait_for_event("Warning", "DrainTimedOut", &["worker-2", "default/on-worker-2"]);
    eventually("the Node to go", PATIENCE, || when(fork.nested.names("nodes"), |nodes| *nodes == NODES[..2]));
    fork.wait("Ready", "True");
    assert_eq!((fork.installation.host_processes().len(), fork.metric("nestkube_node_ready").len()), (3, 2));
}

fn assert_restarts_a_dead_worker(fork: &Cluster) {
    stage("a worker's QEMU is killed");
    let vm = format!("nodevm/{}-1", fork.name);
    let restarts = fork.host.get(&vm)["status"]["restarts"].as_u64().unwrap();
    fork.on("worker-1", "echo kept >/root/story; sync");
    kill(process_in(&fork.vm_folder(1)).unwrap());
    eventually("it to run again", PATIENCE, || {
        when(fork.host.get(&vm)["status"].take(), |it| it["restarts"] == restarts + 1 && it["state"] == "Running")
    });
    assert_eq!(fork.on("worker-1", "cat /root/story"), "kept\n");
}

fn assert_replaces_a_worker_that_stays_not_ready(fork: &Cluster) {
    stage("a worker stays NotReady");
    let nested = &fork.nested;
    fork.on("worker-1", "mv /etc/cni/net.d/* /root");
    let taint = json!({"key": "dedicated", "value": "batch", "effect": "PreferNoSchedule"});
    let labels = json!({"node-role.kubernetes.io/batch": ""});
    fork.set_pool(json!({"labels": labels, "taints": [taint]}));
    let has_both = |node: &str| {
        let node = nested.get(&format!("node/{node}"));
        let is_tainted = node["spec"]["taints"].as_array().is_some_and(|all| all.contains(&taint));
        is_tainted && node["metadata"]["labels"]["node-role.kubernetes.io/batch"] == ""
    };

    eventually("its pool's label and taint", PATIENCE, || when(has_both("worker-1"), |has| *has));
    fork.set_pool(json!({"repairAfter": "10s"}));
    let repairs = || fork.object()["status"]["repairs"]["count"].take();
    eventually("a repair", PATIENCE, || when(repairs(), |count| *count == 1));
    fork.set_pool(json!({"repairAfter": null}));
    fork.host.wait_for_event("Warning", "Repairing", &["replacing worker-1"]);
    fork.wait("Ready", "True");
    assert_eq!(nested.names("nodes"), ["control-plane-0", "worker-2", "worker-3"]);
    assert!(has_both("worker-3"));
}
