//! The real operator, with a fake agent.

use serde_json::{Value, json};

use super::{SHARED, fake_agent, in_system, namespace};
use crate::support::{Kubectl, assert_has, cluster, condition, eventually, pool, when};

fn task_secrets(host: &Kubectl) -> Vec<String> {
    in_system(host, "secrets").iter().map(|secret| secret["metadata"]["name"].as_str().unwrap().into()).collect()
}

fn expect_vms(host: &Kubectl, names: &[&str]) {
    eventually("these VMs", 60, || when(host.names("nodevms"), |found| found == names));
}

#[test]
fn a_pool_may_come_before_its_cluster_and_outlives_it() {
    let host = namespace("pool-first");
    host.apply(&pool("early", json!({"clusterName": "late", "replicas": 2})));
    assert_has(&host.wait("nodepool/early", "Ready", "False ClusterNotFound", 60), &["late"]);

    host.apply(&cluster("late", json!({})));
    SHARED.1.bring_up(&host, "late");
    expect_vms(&host, &["late-0", "late-1", "late-2"]);
    eventually("the scale subresource", 60, || {
        when(host.get("nodepool/early --subresource=scale"), |scale| scale["status"]["replicas"] == 2)
    });

    host.run("delete lc/late --wait=false").ok();
    SHARED.1.release_until_gone(&host, "lc/late");
    host.wait("nodepool/early", "Ready", "False ClusterNotFound", 60);
    host.run("delete nodepool/early --timeout=60s").ok();
}

#[test]
fn workers_replicas_wins_when_set_and_the_pool_owns_its_count_when_not() {
    let host = namespace("one-writer");
    let replicas = |expected: u32| {
        eventually("the pool's count", 60, || {
            when(host.get("nodepool/a-workers"), |pool| pool["spec"]["replicas"] == expected)
        })
    };
    host.apply(&cluster("a", json!({"workers": {"replicas": 2}})));
    replicas(2);
    host.apply(&cluster("a", json!({"workers": {"replicas": 3}})));
    replicas(3);
    assert!(host.list("events --field-selector reason=PoolChangeReverted").is_empty());

    host.run("scale nodepool/a-workers --replicas=5").ok();
    host.wait_for_event("Warning", "PoolChangeReverted", &["a-workers"]);
    replicas(3);

    host.apply(&cluster("a", json!({"workers": {"labels": {"tier": "b"}}})));
    eventually("the labels", 60, || when(host.get("nodepool/a-workers"), |pool| pool["spec"]["labels"]["tier"] == "b"));
    host.run("scale nodepool/a-workers --replicas=1").ok();
    host.run("wait lc/a --for=jsonpath={.status.nodes}=2").ok();
    replicas(1);

    host.apply(&cluster("a", json!({})));
    SHARED.1.release_until_gone(&host, "nodepool/a-workers");
}

#[test]
fn what_belongs_to_someone_else_is_neither_adopted_nor_deleted() {
    let host = namespace("foreign");
    host.apply(&pool("a-workers", json!({"clusterName": "other"})));
    host.run("create secret generic b-kubeconfig --from-literal=value=theirs").ok();
    let theirs = || {
        ["nodepool/a-workers", "secret/b-kubeconfig"]
            .map(|name| host.get(name))
            .map(|it| (it["spec"].clone(), it["data"].clone()))
    };
    let before = theirs();

    host.apply(&cluster("a", json!({"workers": {"replicas": 3}})));
    host.apply(&cluster("b", json!({})));
    assert_has(&host.wait("lc/a", "Stalled", "True NameTaken", 60), &["a-workers"]);
    assert_has(&host.wait("lc/b", "Stalled", "True NameTaken", 60), &["b-kubeconfig"]);
    host.run("delete lc/a lc/b --wait=false").ok();
    ["lc/a", "lc/b"].iter().for_each(|name| SHARED.1.release_until_gone(&host, name));
    assert_eq!(theirs(), before);
}

#[test]
fn clusters_of_one_name_share_and_inherit_nothing() {
    let [first, second] = ["same-name-1", "same-name-2"].map(namespace);
    let identity = |host: &Kubectl| {
        host.apply(&cluster("demo", json!({})));
        SHARED.1.bring_up(host, "demo");
        let kubeconfig = fake_agent::wait_for(host, "secret/demo-kubeconfig");
        assert_eq!(kubeconfig["type"], "cluster.x-k8s.io/secret");
        assert_eq!(kubeconfig["metadata"]["labels"]["cluster.x-k8s.io/cluster-name"], "demo");
        assert_eq!(kubeconfig["metadata"]["labels"]["nestkube.dev/cluster"], "demo");
        [
            &host.get("lc/demo")["status"]["caHash"],
            &kubeconfig["data"]["value"],
            &host.get("nodevm/demo-0")["metadata"]["uid"],
        ]
        .map(Value::to_string)
    };
    let (original, namesake) = (identity(&first), identity(&second));
    first.run("delete lc/demo --wait=false").ok();
    SHARED.1.release_until_gone(&first, "lc/demo");
    assert!(first.list("secrets,nodevms,clustersites").is_empty() && task_secrets(&first).is_empty());
    eventually("its series to go", 60, || when(SHARED.0.metrics(), |metrics| !metrics.contains("same-name-1")));

    let successor = identity(&first);
    for index in 0..3 {
        assert!(original[index] != namesake[index] && original[index] != successor[index]);
    }
    assert_eq!(identity(&second), namesake);
}

#[test]
fn pools_that_outgrow_the_pod_range_stall_the_cluster_until_they_shrink() {
    let host = namespace("too-many");
    host.apply(&pool("big", json!({"clusterName": "a", "replicas": 2})));
    host.apply(&cluster("a", json!({"network": {"podCIDR": "10.244.0.0/23"}})));
    for object in ["lc/a", "nodepool/big"] {
        assert_has(&host.wait(object, "Stalled", "True TooManyNodes", 60), &["3 nodes", "network.podCIDR allows 2"]);
    }
    assert!(host.list("nodevms,clustersites,secrets").is_empty());
    host.run("scale nodepool/big --replicas=1").ok();
    SHARED.1.bring_up(&host, "a");
    expect_vms(&host, &["a-0", "a-1"]);
}

#[test]
fn a_failing_kubeadm_is_tried_three_times_and_then_quoted() {
    let host = namespace("failing");
    host.apply(&cluster("a", json!({})));
    SHARED.1.bring_up(&host, "a");
    let mut ids = Vec::new();
    for attempt in 1..=3 {
        let vm = eventually("the next try", 60, || {
            when(host.get("nodevm/a-0"), |vm| vm["spec"]["task"]["attempt"] == attempt)
        });
        let task = &vm["spec"]["task"];
        assert!(!ids.contains(&task["id"]));
        ids.push(task["id"].clone());
        eventually("only its Secret", 60, || {
            when(task_secrets(&host), |names| *names == [task["secretName"].as_str().unwrap()])
        });
        let failed = json!({"id": task["id"], "state": "Failed", "step": "kubeadm init", "lastLines": format!("[ERROR] try {attempt}")});
        SHARED.1.report(&host, "nodevm/a-0", json!({"task": failed}));
    }
    assert_has(
        &host.wait("lc/a", "Stalled", "True InitFailed", 60),
        &["control-plane-0", "kubeadm init", "[ERROR] try 3"],
    );
    host.wait_for_event("Warning", "TaskRetried", &["[ERROR] try 1"]);
    eventually("no Secret", 60, || when(task_secrets(&host), Vec::is_empty));
    assert!(condition(&host.get("lc/a"), "Reconciling").starts_with("False"));
    assert_eq!(host.get("nodevm/a-0")["spec"]["task"]["attempt"], 3);
}

#[test]
fn a_cluster_that_lost_its_ca_gets_no_new_one_and_can_still_be_deleted() {
    let host = namespace("lost-ca");
    host.apply(&cluster("a", json!({"workers": {"replicas": 1}})));
    SHARED.1.bring_up(&host, "a");
    expect_vms(&host, &["a-0", "a-1"]);
    host.run("delete secret/a-ca").ok();
    assert_has(&host.wait("lc/a", "Stalled", "True CALost", 60), &["a-ca"]);
    assert!(host.get("secret/a-ca").is_null());

    host.run("delete lc/a --wait=false").ok();
    SHARED.1.release_until_gone(&host, "lc/a");
    assert!(
        host.list("nestkube,secrets").iter().all(|left| left["kind"] == "VMHost") && task_secrets(&host).is_empty()
    );
}

#[test]
fn a_paused_cluster_is_unknown_and_left_alone() {
    let host = namespace("paused");
    host.apply(&cluster("a", json!({"paused": true, "workers": {}})));
    host.wait("lc/a", "Ready", "Unknown Paused", 60);
    assert!(host.list("nodepools,clustersites,secrets").is_empty());
    host.apply(&cluster("a", json!({"workers": {}})));
    fake_agent::wait_for(&host, "nodevm/a-0");
}

#[test]
fn a_missing_image_is_awaited_with_the_value_that_brings_it() {
    let host = namespace("no-image");
    host.apply(&cluster("old", json!({"kubernetesVersion": "1.33.4"})));
    host.apply(&cluster("unknown", json!({"kubernetesVersion": "1.2.3"})));
    assert_has(&host.wait("lc/old", "Ready", "False ImageMissing", 60), &["no node image for v1.33.4", "nodeImages"]);
    assert_has(&host.wait("lc/unknown", "Stalled", "True UnsupportedVersion", 60), &["v1.2.3", "from v1.32.0 on"]);
}

#[test]
fn deleting_the_namespace_leaves_no_finalizer_stuck_and_nothing_in_nestkubes() {
    let host = namespace("doomed");
    host.apply(&pool("orphan", json!({"clusterName": "never"})));
    host.apply(&cluster("a", json!({"workers": {"replicas": 2}})));
    SHARED.1.bring_up(&host, "a");
    eventually("four Pods", 60, || when(in_system(&host, "pods").len(), |pods| *pods == 4));
    host.run("delete namespace/doomed --wait=false").ok();
    SHARED.1.release_until_gone(&host, "namespace/doomed");
    eventually("nothing", 60, || when(in_system(&host, "pods,services,secrets,roles,rolebindings"), Vec::is_empty));
}
