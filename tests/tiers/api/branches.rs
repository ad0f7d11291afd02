//! Live forks, restores and the commands for snapshots, with fake agents and nested clusters.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::copies::Site;
use crate::support::{Installation, assert_has, cluster, cluster_pool, condition, eventually, pool, stage, when};

const TIMEOUT: u64 = 300;

#[test]
fn a_running_cluster_is_forked_and_restored_by_command_and_by_kubectl() {
    let (site, cli) = (Site::start(), Installation::without_images());
    let host = &site.host;
    let nestkube = |words: &str| cli.run_against(host, words);
    let vms_of = |name: &str| {
        let vms = host.list(&format!("nodevms -l nestkube.dev/cluster={name}"));
        BTreeSet::from_iter(vms.iter().map(|vm| vm["metadata"]["uid"].to_string()))
    };
    let settings = json!({"controlPlane": {"schedulable": "Always"}, "certSANs": ["a.test"]});
    host.apply(&cluster("a", settings));
    host.apply(&pool("gpu", json!({"clusterName": "a"})));
    host.apply(&cluster("stranger", json!({})));
    nestkube("snapshot a golden").ok();

    stage("live forks");
    nestkube("fork nothing b").refused(&["no snapshot or cluster \"nothing\""]);
    nestkube("fork a b").ok();
    assert_eq!(host.get("lc/b")["spec"]["from"], json!({"cluster": "a"}));
    host.apply(&cluster("c-2", json!({"paused": true})));
    nestkube("fork a c --count 2").refused(&["c-2", "already exists"]);
    host.run("delete lc/c-2").ok();
    host.wait_until_gone("lc/c-1", TIMEOUT);
    assert_has(&nestkube("fork a c --count 2").ok(), &["# export KUBECONFIG=", "c-1", "c-2"]);
    let [b, first, second] = ["b", "c-1", "c-2"].map(|name| host.get(&format!("lc/{name}")));
    assert!(
        first["status"]["snapshotUID"].is_string() && first["status"]["snapshotUID"] == second["status"]["snapshotUID"]
    );
    eventually("the temporary snapshots to go", TIMEOUT, || when(host.names("lcs"), |left| *left == ["golden"]));

    stage("a pool's fork is like any other");
    let template = json!({"spec": {"from": {"snapshot": "golden"}}});
    host.apply(&cluster_pool("p", json!({"size": 1, "strategy": "Fork", "template": template})));
    host.wait("lcp/p", "Ready", "True", TIMEOUT);
    let inherited = |fork: &Value| json!([fork["spec"]["controlPlane"]["schedulable"], fork["spec"]["certSANs"]]);
    for fork in [&b, &first, &host.list("lc -l nestkube.dev/cluster-pool=p")[0]] {
        assert_eq!(inherited(fork), json!(["Always", ["a.test"]]));
    }
    host.run("delete lcp/p lc/c-1 lc/c-2").ok();

    stage("restores");
    for name in ["a", "b"] {
        let kept = || [host.get(&format!("secret/{name}-kubeconfig"))["data"].take(), json!(host.names("nodepools"))];
        eventually("the pool's fork to go", TIMEOUT, || when(host.names("nodepools"), |it| *it == ["b-gpu", "gpu"]));
        let (before, vms) = (kept(), vms_of(name));
        assert_has(&nestkube(&format!("restore {name} golden")).ok(), &["is back at golden"]);
        assert!(kept() == before && vms_of(name).len() == 2 && vms_of(name).is_disjoint(&vms));
    }
    let vms = vms_of("stranger");
    nestkube("restore stranger golden").refused(&["was not restored", "unrelated cluster"]);
    assert!(condition(&host.get("lc/stranger"), "Ready").starts_with("True") && vms_of("stranger") == vms);

    stage("a restore with kubectl brings a deleted pool back");
    host.run("delete nodepool/gpu").ok();
    site.set("lc/a", json!({"restore": {"snapshot": "golden", "id": "again"}}));
    host.run(&format!("wait lc/a --for=condition=Restored --timeout={TIMEOUT}s")).ok();
    host.wait("lc/a", "Ready", "True", TIMEOUT);
    assert_eq!((host.names("nodepools"), vms_of("a").len()), (vec!["b-gpu".into(), "gpu".into()], 2));

    stage("a registry that the admin has not allowed");
    let image = format!("registry.test/snapshots@sha256:{}", "0".repeat(64));
    host.apply(&cluster("far", json!({"from": {"image": image}})));
    assert_has(&host.wait("lc/far", "Stalled", "True", TIMEOUT), &["does not allow", "snapshotRegistries"]);
    assert_eq!(host.names("hostsnapshots"), ["golden"]);
    host.run("delete lc/far").ok();
    eventually("its snapshot to go", TIMEOUT, || when(host.names("lcs"), |left| *left == ["golden"]));

    stage("listing and deleting");
    assert_has(&nestkube("snapshots list").ok(), &["golden", "1Gi", "Captured"]);
    nestkube("snapshots delete golden silver").refused(&["no LocalClusterSnapshot \"silver\""]);
    assert_eq!(host.names("lcs"), ["golden"]);
    nestkube("snapshots delete golden").ok();
    assert_eq!(host.names("lcs,hostsnapshots"), [""; 0]);
}

#[test]
fn the_flags_of_up_keep_a_forks_workers_and_their_labels() {
    let (site, cli) = (Site::start(), Installation::without_images());
    let host = &site.host;
    let nestkube = |words: &str| cli.run_against(host, words);
    host.apply(&cluster("a", json!({"workers": {"replicas": 1, "labels": {"tier": "web"}}})));
    nestkube("snapshot a golden").ok();
    nestkube("up b --from golden --nodes 1").refused(&["needs --nodes 2"]);
    nestkube("up b --from golden --memory 3g").refused(&["2Gi of memory"]);
    assert_eq!(host.names("lc"), ["a"]);

    for (words, replicas) in [("up b --from golden --memory 2g", 1), ("up b --nodes 1", 0)] {
        nestkube(words).ok();
        let pool = host.get("nodepool/b-workers")["spec"].take();
        assert_eq!(json!([pool["replicas"], pool["labels"]]), json!([replicas, {"tier": "web"}]), "{words}");
    }
}
