//! Removing a worker.

use std::fs;

use serde_json::json;

use crate::{
    cluster::{Cluster, NODES, POLLING, TIMEOUT, VOLUME_POD, work},
    support::{condition, eventually, image_archive, run, stage, when},
};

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

fn assert_half_an_archive_is_not_loaded(fork: &Cluster) {
    let whole = fs::read(image_archive(fork.installation.root.path(), "loaded:1", "loaded", 8081)).unwrap();
    run(fork.installation.command().args(["load", fork.name, "-"]), &whole[..whole.len() / 2])
        .refused(&["cannot import the image"]);
}

fn assert_shrinks_despite_a_disruption_budget(fork: &Cluster) {
    stage("scaling down");
    fork.nested.run("create poddisruptionbudget keep --selector pod=on-worker-2 --min-available 1").ok();
    fork.host.run(&format!("scale {} --replicas=1", fork.pool())).ok();
    eventually("worker-2 to be held", TIMEOUT, || {
        let (ready, nodes) = (condition(&fork.host.get(&fork.pool()), "Ready"), fork.nested.names("nodes"));
        when((ready, nodes), |(ready, nodes)| {
            ready.contains("pod default/on-worker-2 cannot be evicted") && *nodes == NODES
        })
    });
    assert_eq!(fork.nested.get("node/worker-2")["spec"]["unschedulable"], true);
    // The budget holds back no other pod.
    fork.nested.wait_until_gone("pod/writer", TIMEOUT);

    fork.set_pool(json!({"drainTimeout": "1s"}));
    fork.host.wait(&fork.pool(), "Ready", "True", TIMEOUT);
    fork.host.wait_for_event("Warning", "DrainTimedOut", &["worker-2", "default/on-worker-2"]);
    eventually("the Node to go", TIMEOUT, || when(fork.nested.names("nodes"), |nodes| *nodes == NODES[..2]));
    fork.wait("Ready", "True");
    assert_eq!((fork.installation.host_processes().len(), fork.metric("nestkube_node_ready").len()), (3, 2));
}
