//! Forks as ordinary clusters: grown, captured in their turn, and started long after their snapshot.

use std::{collections::BTreeSet, fs, path::PathBuf};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use nestkube::{api::Timestamp, host::files};
use serde_json::{Value, json};

use crate::{
    cluster::{
        TIMEOUT,
        forks::assert_snapshot_does_not_disturb,
        web_pod,
        work::{assert_story, container, write},
    },
    support::{Installation, Kubectl, cluster, eventually, fork, snapshot, stage, when},
};

const DISK: &str = "/dev/disk/by-id/virtio-raw";
const DAY: i64 = 86400;

fn write_disk(installation: &Installation, cluster: &str, block: u32) {
    let script = format!("echo {cluster} | dd of={DISK} bs=1M seek={block} conv=fsync");
    installation.exec(cluster, "control-plane-0", &script).ok();
}

/// Starts a cluster of one node, with the pod `web`.
fn boot(installation: &Installation, host: &Kubectl) {
    host.apply(&cluster(
        "parent",
        json!({"controlPlane": {"machine": {"extraDisks": [{"name": "raw", "size": "1Gi"}]}}}),
    ));
    host.wait("lc/parent", "Ready", "True", 1800);
    let nested = installation.nested("parent");
    eventually("the default service account", TIMEOUT, || nested.send("apply", &web_pod("web", "")).shows("pod/web"));
    nested.run(&format!("wait --for=condition=Ready pod/web --timeout={TIMEOUT}s")).ok();
}

#[test]
fn a_fork_gains_a_worker_is_forked_in_its_turn_and_works_30_days_later() {
    let mut installation = Installation::new();
    // Only `serve` sees this time, and it is `serve` that sets the guests' clocks.
    let offset = installation.root.path().join("offset");
    fs::write(&offset, "+0").unwrap();
    installation.environment.extend([
        ("LD_PRELOAD", "/usr/lib/x86_64-linux-gnu/faketime/libfaketimeMT.so.1".into()),
        ("FAKETIME_TIMESTAMP_FILE", offset.clone().into()),
        ("FAKETIME_CACHE_DURATION", "1".into()),
        ("FAKETIME_DONT_FAKE_MONOTONIC", "1".into()),
        ("FAKETIME_FORCE_MONOTONIC_FIX", "0".into()),
    ]);
    let host = installation.serve(&[]);
    boot(&installation, &host);

    stage("a snapshot that is cut short");
    host.apply(&snapshot("cut", "parent"));
    eventually("a helper", TIMEOUT, || when(installation.host_folders()[1].join("saving/memory").exists(), |it| *it));
    installation.kill_serve();
    installation.serve(&[]);
    host.wait("lcs/cut", "Ready", "True", TIMEOUT);
    host.wait("lc/parent", "Ready", "True", TIMEOUT);
    assert_eq!(host.get("nodevm/parent-0")["status"]["restarts"], 0);
    host.run("delete lcs/cut").ok();

    write_disk(&installation, "parent", 0);
    assert_snapshot_does_not_disturb(&installation, &host, "parent", "web");
    installation.run("down parent").ok();

    stage("a fork gains a worker");
    host.apply(&fork("child", "golden", json!({"workers": {"replicas": 1}})));
    host.wait("lc/child", "Ready", "True", 1800);
    let child = installation.nested("child");
    assert_eq!(child.names("nodes"), ["control-plane-0", "worker-1"]);
    write(&child, "web", "child");
    write_disk(&installation, "child", 1);
    let original = container(&child, "web");

    stage("a fork of a fork, after every process has ended");
    installation.run("snapshot child second").ok();
    host.run("delete lc/child lcs/golden --timeout=5m").ok();
    installation.kill_serve();
    installation.serve(&[]);
    installation.run("fork second grandchild").ok();
    let grandchild = installation.nested("grandchild");
    // From the disk, and not from the saved page cache.
    installation.exec("grandchild", "control-plane-0", "sync; echo 3 >/proc/sys/vm/drop_caches").ok();
    assert_story(&grandchild, "web", &["parent", "child"]);
    assert_eq!(container(&grandchild, "web"), original);
    let read_disk = format!("head -c 2M {DISK} | tr -d '\\0'");
    assert_eq!(installation.exec("grandchild", "control-plane-0", &read_disk).ok(), "parent\nchild\n");
    let chains =
        |vm: &PathBuf| files::entries(vm).unwrap().iter().filter(|it| files::name(it).ends_with(".qcow2")).count();
    let counts = BTreeSet::from_iter(files::entries(&installation.folders.vms()).unwrap().iter().map(chains));
    assert_eq!(counts, [2, 6].into(), "each disk has an overlay and one layer");

    stage("a second fork beside it");
    write(&grandchild, "web", "grandchild");
    installation.run("fork second twin").ok();
    assert_story(&installation.nested("twin"), "web", &["parent", "child"]);
    host.wait("lc/grandchild", "Ready", "True", TIMEOUT);
    host.run("delete lc/grandchild lc/twin --timeout=5m").ok();

    stage("30 days later");
    fs::write(&offset, "+30d").unwrap();
    let later = Timestamp::now().as_second() + 30 * DAY;
    eventually("the operator to live then", 120, || {
        let renewed = host.within("nestkube-system").get("lease/nestkube-operator")["spec"]["renewTime"].take();
        when(renewed, |it| it.as_str().unwrap().parse::<Timestamp>().unwrap().as_second() > later - DAY)
    });
    host.apply(&fork("late", "second", json!({})));
    host.wait("lc/late", "Ready", "True", TIMEOUT);
    let late = installation.nested("late");
    let seen = late.exec("web", "date +%s; cut -d. -f2 /var/run/secrets/kubernetes.io/serviceaccount/token").ok();
    let (time, claims) = seen.trim().split_once('\n').unwrap();
    let claims: Value = serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(claims).unwrap()).unwrap();
    assert!(time.parse::<i64>().unwrap() >= later && claims["iat"].as_i64().unwrap() >= later, "{time} {claims}");
    late.run("expose pod web --port 8080").ok();
    let address = late.get("service/web")["spec"]["clusterIP"].as_str().unwrap().to_owned();
    eventually("the new Service", TIMEOUT, || {
        late.exec("web", "nslookup -type=a web.default.svc.cluster.local").shows(&address)
    });
}
