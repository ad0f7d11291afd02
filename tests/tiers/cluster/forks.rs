//! Snapshots, forks and hibernation of a cluster that runs pods.

use std::fs;

use serde_json::json;

use super::{
    Cluster, NODES, POLLING, TIMEOUT,
    nodes::assert_clock_is_right,
    sample::{self, Parent, SNAPSHOT, STORY_POD, VOLUME_POD},
    work::{assert_story, container, write},
};
use crate::support::{Installation, Kubectl, assert_has, condition, eventually, host_state, processes, stage, when};

/// The forks never run at the same time, since two emulated control planes can starve each other.
#[test]
fn forks_continue_their_parent_apart_from_each_other_and_outlive_their_snapshot() {
    let host_before = host_state();
    let left = Cluster::fork_of_sample_with(&[POLLING], json!({}));
    let (installation, host, parent) = (&left.installation, &left.host, Parent::of(&left));
    let random = assert_continues(&parent, &left);
    write(&left.nested, STORY_POD, "left");
    left.nested.exec(VOLUME_POD, "echo left >>/data/story; sync").ok();
    let parents_kubeconfig = installation.root.path().join("parent.kubeconfig");
    fs::write(&parents_kubeconfig, &parent.kubeconfig).unwrap();
    assert_refuses(&left, &installation.kubectl(parents_kubeconfig));

    stage("hibernation");
    let kubeconfig = installation.run("kubeconfig fork").ok();
    left.set(json!({"powerState": "Hibernated"}));
    left.wait("Ready", "False Hibernated");
    assert!(condition(&left.object(), "Reconciling").starts_with("False"));
    eventually("no QEMU", 30, || when(processes(), |all| !all.values().any(|it| it.starts_with("qemu-system"))));

    stage("another fork");
    assert_has(&installation.run(&format!("fork {SNAPSHOT} right")).ok(), &["export KUBECONFIG="]);
    // Its forks no longer need it.
    host.run(&format!("delete lcs/{SNAPSHOT} --timeout=2m")).ok();
    let right = Cluster::once_ready(installation.clone(), host.clone(), "right", TIMEOUT);
    assert_ne!(assert_continues(&parent, &right), random);
    assert_refuses(&right, &left.nested);
    assert_eq!(host.names("nodepools"), ["fork-pool", "right-pool"]);
    installation.run("down right").ok();

    stage("resuming");
    left.set(json!({"powerState": "Running"}));
    left.wait("Ready", "True");
    assert_story(&left.nested, STORY_POD, &["parent", "left"]);
    assert_eq!(left.nested.exec(VOLUME_POD, "cat /data/story").ok(), "from the parent\nleft\n");
    assert_eq!(container(&left.nested, STORY_POD), parent.container);
    assert_eq!(installation.run("kubeconfig fork").ok(), kubeconfig);
    assert_clock_is_right(installation, left.name, "worker-1");
    assert_refuses(&left, &right.nested);

    left.delete_and_assert_nothing_is_left(&host_before);
}

/// Checks that a new fork has what was captured and no more. Returns random bytes from it.
fn assert_continues(parent: &Parent, fork: &Cluster) -> String {
    NODES.iter().for_each(|node| assert_clock_is_right(&fork.installation, fork.name, node));
    assert_story(&fork.nested, STORY_POD, &["parent"]);
    assert_eq!(fork.nested.exec(VOLUME_POD, "cat /data/story").ok(), "from the parent\n");
    assert_eq!(container(&fork.nested, STORY_POD), parent.container);
    fork.on("worker-1", "dmesg | grep -q 'reseeded due to virtual machine fork'; head -c 16 /dev/urandom | base64")
}

/// Checks that the kubeconfig of another cluster from the same snapshot has no rights in `fork`.
#[track_caller]
fn assert_refuses(fork: &Cluster, other: &Kubectl) {
    let endpoint = fork.object()["status"]["endpoint"].take();
    other
        .run(&format!("get pods --tls-server-name kubernetes --server {}", endpoint.as_str().unwrap()))
        .refused(&["Forbidden"]);
}

/// Takes the snapshot as [`sample::take_snapshot`] does, and checks that the cluster carries on as it was.
pub fn assert_snapshot_does_not_disturb(installation: &Installation, host: &Kubectl, cluster: &str, pod: &str) {
    let nested = installation.nested(cluster);
    let running = || (installation.host_processes(), container(&nested, pod));
    let before = running();
    sample::take_snapshot(installation, host, cluster, pod);
    installation.run(&format!("snapshot {cluster} {SNAPSHOT}")).refused(&["already exists"]);
    assert_eq!(running(), before);
    assert_clock_is_right(installation, cluster, "control-plane-0");
}
