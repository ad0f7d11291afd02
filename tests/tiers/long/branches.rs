//! A cluster that is snapshotted, forked live, restored and sent to another host while its workloads write.

use std::{collections::BTreeSet, fs, rc::Rc};

use nestkube::host::files;
use serde_json::{Value, json};

use super::recipes::{apply, fork_with_image};
use crate::{
    cluster::{Cluster, TIMEOUT, work::service_url},
    support::{Installation, Postgres, PublicRegistry, assert_has, condition, eventually, scratch, sh, stage},
};

fn postgres(cluster: &Cluster) -> Postgres<'static> {
    let nested = cluster.nested.clone();
    Postgres(Box::new(move |script| nested.exec("postgres-0", script)))
}

#[test]
fn postgres_keeps_every_row_through_a_live_fork_a_restore_and_a_registry() {
    let parent = fork_with_image("postgres");
    let (installation, host, database) = (&parent.installation, &parent.host, postgres(&parent));
    parent.nested.run("create secret generic postgres --from-literal=password=swordfish").ok();
    apply(&parent, "postgres", &[]);
    parent.nested.run("expose pod on-worker-1 --name page --type NodePort --port 8080").ok();
    database.start_writing();
    let (url, started) = (service_url(installation, parent.name, "page"), database.started_at());
    parent.wait("Ready", "True");

    stage("a snapshot, during which the cluster stays Ready");
    let ready_since = || {
        let conditions = parent.object()["status"]["conditions"].take();
        conditions.as_array().unwrap().iter().find(|it| it["type"] == "Ready").unwrap().clone()
    };
    let (before_snapshot, ready) = (database.acknowledged_after(0), ready_since());
    installation.run("snapshot fork before").ok();
    assert_eq!(ready_since(), ready);

    stage("a live fork");
    let before_fork = database.acknowledged_after(before_snapshot);
    installation.run("fork fork child").ok();
    let child = Cluster::once_ready(installation.clone(), host.clone(), "child", TIMEOUT);
    database.assert_is_continued_by(&postgres(&child), before_fork);
    installation.run("down child").ok();
    assert_eq!(BTreeSet::from_iter(host.names("lcs")), ["before".into(), "golden".into()].into());

    stage("a restore");
    let kubeconfig = installation.run("kubeconfig fork").ok();
    database.sql("drop table precious");
    installation.run("restore fork before").ok();
    assert_eq!((database.sql("table precious"), database.started_at()), ("42".into(), started.clone()));
    database.assert_has_rows_up_to(before_snapshot);
    assert_eq!(installation.run("kubeconfig fork").ok(), kubeconfig);
    eventually("the same URL", TIMEOUT, || sh(&format!("curl -sS --max-time 20 {url}")).shows("on-worker-1"));

    stage("a restore of its ancestor's snapshot, which has another node");
    installation.run("restore fork golden").ok();
    assert!(parent.nested.get("statefulset/postgres").is_null());
    assert_eq!(installation.run("kubeconfig fork").ok(), kubeconfig);
    installation.run("down fork").ok();

    stage("a push");
    let folder = scratch();
    let _registry = PublicRegistry::start(folder.path());
    let push = format!("snapshots push before {}/team/snapshots --insecure-registry", PublicRegistry::HOST);
    installation.run(&push).refused(&["CA keys", "--yes"]);
    let reference = installation.run(&format!("{push} --yes")).ok();
    drop((parent, child));

    stage("a pull, by a host that has no state and no node image");
    let elsewhere = Rc::new(Installation::without_images());
    let host = elsewhere.serve(&[]);
    elsewhere.run(&format!("snapshots pull {} pulled --insecure-registry", reference.trim())).ok();
    stage("a fork of that");
    elsewhere.run("fork pulled far").ok();
    let far = postgres(&Cluster::once_ready(elsewhere.clone(), host.clone(), "far", TIMEOUT));
    assert_eq!(far.started_at(), started);
    far.assert_has_rows_up_to(far.acknowledged_after(far.acknowledged_after(before_snapshot)));
    elsewhere.run("down far").ok();

    stage("a fork whose memory does not fit boots from the disks");
    claim_a_newer_qemu(&elsewhere);
    let forked = elsewhere.run("fork pulled booted");
    assert_has(&forked.stderr, &["warning: ", "boots from the snapshot's disks", "QEMU 99.0"]);
    let booted = Cluster::once_ready(elsewhere, host, "booted", TIMEOUT);
    assert!(condition(&booted.object(), "MemoryRestored").starts_with("False BootedFromDisk"));
    postgres(&booted).assert_has_rows_up_to(before_snapshot);
    assert_ne!(postgres(&booted).started_at(), started);
}

#[test]
fn a_guest_that_keeps_rewriting_its_memory_gets_its_snapshot() {
    let parent = Cluster::fork_of_sample();
    let rewrite = "while :; do dd if=/dev/shm/source of=/dev/shm/copy bs=1M conv=notrunc status=none; done";
    parent.on("worker-1", "head -c 256M /dev/urandom | tee /dev/shm/source >/dev/shm/copy");
    let digest = parent
        .on("worker-1", &format!("systemd-run --quiet --unit rewrite sh -c '{rewrite}'; md5sum </dev/shm/source"));

    stage("the snapshot");
    parent.installation.run("snapshot fork busy").ok();
    parent.installation.run("down fork").ok();

    stage("its fork");
    parent.installation.run("fork busy child").ok();
    let found = parent.installation.exec("child", "worker-1", "systemctl is-active rewrite; md5sum </dev/shm/copy");
    assert_eq!(found.ok(), format!("active\n{digest}"));
}

/// Edits every snapshot of `installation`.
fn claim_a_newer_qemu(installation: &Installation) {
    let snapshots = files::subfolders(&installation.folders.snapshots()).unwrap();
    for node in snapshots.iter().flat_map(|snapshot| files::subfolders(snapshot).unwrap()) {
        let path = node.join("saved/platform.json");
        let mut profile: Value = files::read_json(&path).unwrap().unwrap();
        profile["qemu"] = json!([99, 0]);
        fs::write(path, profile.to_string()).unwrap();
    }
}
