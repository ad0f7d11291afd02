//! Many clusters on many fake hosts, under the real scheduler.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use crate::{
    api::hosts::{Fleet, TIMEOUT, text},
    support::{assert_has, cluster, condition, eventually, stage, when},
};

#[test]
fn two_hundred_clusters_over_twenty_hosts_are_all_placed_and_no_host_is_overcommitted() {
    const CPUS: u32 = 49;
    let fleet = Fleet::start(20, CPUS);
    let spec = |index: usize| json!({"workers": {}, "placement": {"policy": (["Pack", "Spread"][index % 2])}});
    let items = Vec::from_iter((0..200).map(|index| cluster(&format!("c{index}"), spec(index))));
    fleet.host.send("create", &json!({"apiVersion": "v1", "kind": "List", "items": items})).ok();
    eventually("every cluster to be Ready", 900, || {
        let all = fleet.host.run("get lc --no-headers").ok();
        when(Vec::from_iter(all.lines().filter(|line| !line.contains(" Ready ")).map(String::from)), Vec::is_empty)
    });
    let vms = fleet.host.list("nodevms");
    for index in 0..200 {
        let own = vms.iter().filter(|vm| vm["spec"]["clusterName"] == format!("c{index}"));
        assert_eq!(BTreeSet::from_iter(own.map(|vm| text(&vm["spec"]["host"]))).len(), 1 + index % 2, "c{index}");
    }

    stage("more than there is room for");
    let workers = json!({"replicas": 60, "machine": {"cpus": 4}});
    fleet.host.apply(&cluster("large", json!({"workers": workers, "placement": {"policy": "Spread"}})));
    let refusal = eventually("a refusal", TIMEOUT, || {
        when(condition(&fleet.host.get("lc/large"), "NodesReady"), |it| it.contains("20 Insufficient cpu"))
    });
    assert_has(&refusal, &["False Unschedulable", "a new worker of large-workers"]);
    let mut cpus = BTreeMap::<String, u64>::new();
    for vm in fleet.host.list("nodevms") {
        *cpus.entry(text(&vm["spec"]["host"])).or_default() += vm["spec"]["machine"]["cpus"].as_u64().unwrap();
    }
    assert!(cpus.len() == 20 && cpus.values().all(|cpus| *cpus <= CPUS.into()), "{cpus:?}");
}
