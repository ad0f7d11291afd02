//! What `nestkube down` and `make down` delete and leave, on the embedded host API.

use std::time::Instant;

use serde_json::json;

use crate::support::{Installation, Kubectl, NESTKUBE, SAMPLE, cluster, pool, process_in, run};

#[test]
fn down_deletes_only_what_it_is_asked_to_and_spares_the_host_api() {
    let installation = Installation::without_images();
    make_down(&installation);
    let host = installation.serve(&[]);
    host.run("create namespace other").ok();
    let other = host.within("other");
    other.apply(&cluster("demo", json!({})));
    other.apply(&pool("demo-pool", json!({"clusterName": "demo"})));
    host.apply(&cluster("mine", json!({})));
    host.run(&format!("apply -f {SAMPLE}")).ok();

    let stranger = Installation::without_images();
    run(stranger.command().args(["down", "mine"]).env("KUBECONFIG", &host.kubeconfig), &[]).refused(&["--context"]);
    installation.run("-n default/../other down --all").refused(&["not a namespace's name"]);

    make_down(&installation);
    assert_eq!(host.names("lc,nodepools"), ["mine"]);

    run(installation.command().args(["-n", "", "down", "--all"]), &[]).ok();
    assert_eq!(host.names("lc,nodepools"), [""; 0]);
    assert_eq!(other.names("lc,nodepools"), ["demo", "demo-pool"]);

    assert_many_clusters_are_polled_as_one(&installation, &host);
    assert_a_new_cluster_of_the_same_name_keeps_its_pools(&installation, &host);
    installation.run("down demo -n other --stop-serve").ok();
    assert_eq!(process_in(&installation.folders.serve()), None);
}

fn assert_a_new_cluster_of_the_same_name_keeps_its_pools(installation: &Installation, host: &Kubectl) {
    let mut slow_to_go = pool("old", json!({"clusterName": "again"}));
    slow_to_go["metadata"]["finalizers"] = json!(["example.com/test"]);
    host.apply(&cluster("again", json!({"paused": true})));
    host.apply(&slow_to_go);
    std::thread::scope(|scope| {
        let down = scope.spawn(|| installation.run("down again --timeout 120s"));
        host.wait_until_gone("lc/again", 60);
        host.apply(&cluster("again", json!({"paused": true})));
        host.apply(&pool("new", json!({"clusterName": "again"})));
        host.patch("nodepool/old", json!({"metadata": {"finalizers": null}})).ok();
        down.join().unwrap().ok();
    });
    let new = host.get("nodepool/new");
    assert!(new.is_object() && new["metadata"]["deletionTimestamp"].is_null(), "{new}");
    installation.run("down again").ok();
}

fn make_down(installation: &Installation) {
    let mut make = installation.with_environment("make");
    run(make.args(["down", &format!("NESTKUBE={NESTKUBE}")]), &[]).ok();
}

/// How often the host API has been asked for a list of NodePools.
fn pool_lists(host: &Kubectl) -> u32 {
    let metrics = host.run("get --raw /metrics").ok();
    let marks = ["apiserver_request_total{", "resource=\"nodepools\"", "verb=\"LIST\""];
    let lines = metrics.lines().filter(|line| marks.iter().all(|mark| line.contains(mark)));
    lines.map(|line| line.rsplit(' ').next().unwrap().parse::<u32>().unwrap()).sum()
}

fn assert_many_clusters_are_polled_as_one(installation: &Installation, host: &Kubectl) {
    let many = (0..30).map(|index| cluster(&format!("many-{index}"), json!({"paused": true})));
    host.send("create", &json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(many)})).ok();

    // However slow the machine is, there are at most four rounds a second.
    let (began, before) = (Instant::now(), pool_lists(host));
    installation.run("down --all -n default").ok();
    let lists = pool_lists(host) - before;
    assert_eq!(host.names("lc"), [""; 0]);
    assert!(f64::from(lists) <= began.elapsed().as_secs_f64() * 4.0 + 2.0, "{lists} lists in {:?}", began.elapsed());
}
