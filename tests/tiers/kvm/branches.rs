//! A cluster on KVM that is forked live, restored, and sent to a host that emulates, while Postgres takes writes.

use std::{fs, rc::Rc};

use serde_json::json;

use super::{
    TIMEOUT,
    clusters::Cluster,
    debian::{Debian, STATE},
};
use crate::support::{Installation, Postgres, assert_has, cluster, condition, fork, server_program, stage};

fn postgres<'a>(cluster: &Cluster<'a>) -> Postgres<'a> {
    let (host, exec) = (cluster.host, format!("{} exec postgres-0 -- sh -ec \"$(cat)\"", cluster.kubectl()));
    Postgres(Box::new(move |script| host.sh_with_input(&exec, script)))
}

/// Starts `serve` and waits for its trial boot, so that the times which the test prints are the clusters' alone.
fn start_serve(host: &Debian) {
    let is_tried = "wait vmhosts --all --for=jsonpath={.status.accelerator}=KVM";
    host.sh(&format!(
        "nestkube serve >serve.log 2>&1 </dev/null & echo $! >serve.pid
         until grep -qs pid {STATE}/serve/ready.json && kubectl --kubeconfig {STATE}/host.kubeconfig {is_tried}; do
             sleep 2
         done; sleep 3"
    ))
    .ok();
}

#[test]
fn postgres_keeps_every_row_through_a_live_fork_and_a_restore_on_kvm_and_boots_under_emulation() {
    let host = Debian::start();
    host.use_state("postgres", || {
        host.send_file(&server_program("recipes/postgres.tar"), "~/images");
        start_serve(&host);
        let first = Cluster::up(&host, "nestkube", &cluster("first", json!({})));
        let kubectl = first.kubectl();
        let install = format!(
            "nestkube load first images/postgres.tar </dev/null
             {kubectl} create secret generic postgres --from-literal=password=swordfish; {kubectl} apply -f -"
        );
        host.sh_with_input(&install, &fs::read_to_string("config/recipes/postgres.yaml").unwrap()).ok();
        postgres(&first).start_writing();
        postgres(&first).acknowledged_after(0);
        host.timed("nestkube snapshot first golden", "");
        host.sh(&format!(
            "nestkube down first; pid=$(<serve.pid); kill $pid; tail --pid=$pid -f /dev/null; rm -r {STATE}/serve"
        ))
        .ok();
    });

    start_serve(&host);
    let parent = Cluster::up(&host, "nestkube", &fork("parent", "golden", json!({})));
    let database = postgres(&parent);
    let (before_fork, started) = (database.acknowledged_after(0), database.started_at());
    host.timed("nestkube fork parent child", "");
    database.assert_is_continued_by(&postgres(&Cluster { host: &host, name: "child".into() }), before_fork);
    host.sh("nestkube down child").ok();

    let before_snapshot = database.acknowledged_after(before_fork);
    host.timed("nestkube snapshot parent before", "");
    let kubeconfig = host.sh("nestkube kubeconfig parent").ok();
    database.sql("drop table precious");
    host.timed("nestkube restore parent before", "");
    assert_eq!((database.sql("table precious"), database.started_at()), ("42".into(), started));
    database.assert_has_rows_up_to(before_snapshot);
    assert_eq!(host.sh("nestkube kubeconfig parent").ok(), kubeconfig);
    host.sh("nestkube down parent").ok();

    stage("an export, and an import by this machine");
    let here = Rc::new(Installation::new());
    let api = here.serve(&[]);
    host.pipe_to("nestkube snapshots export before -", here.command().args(["snapshots", "import", "-", "travelled"]));
    drop(database);
    drop(host);

    stage("a fork on the other accelerator");
    api.apply(&fork("emulated", "travelled", json!({"acceleration": "Emulated"})));
    let booted = crate::cluster::Cluster::once_ready(here, api, "emulated", TIMEOUT);
    assert_has(&condition(&booted.object(), "MemoryRestored"), &["False BootedFromDisk", "KVM"]);
    Postgres(Box::new(|script| booted.nested.exec("postgres-0", script))).assert_has_rows_up_to(before_snapshot);
}
