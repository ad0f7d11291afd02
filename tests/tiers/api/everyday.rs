//! The commands and files that users bring from minikube and kind, as far as the host API decides them.

use serde_json::{Value, json};

use super::{SHARED, commands::as_tenant, namespace};
use crate::support::{Installation, NESTKUBE, assert_has, cluster, cluster_pool, fault, pool, quota, sh};

#[test]
fn flags_and_their_manifest_give_the_same_cluster_which_then_needs_no_name() {
    let (host, tenant) = (namespace("everyday"), Installation::without_images());
    let nestkube = |words: &str| as_tenant(&tenant, "everyday", words, &[]);
    // The clusters then get no VMs, whose deletion would wait for an agent.
    host.apply(&quota("none", json!({"clusters": 0})));
    assert_has(&sh(NESTKUBE).ok(), &["Run clusters:", "down, delete", "shell, ssh", "--state-dir"]);
    nestkube("status").refused(&["no cluster in the namespace"]);

    let flags = "--nodes 2 --cpus 3 --memory 3072 --disk 30g --kubernetes-version 1.34 --port 8080:30080 --ttl 2h";
    let manifest = nestkube(&format!("up b --dry-run {flags}")).ok();
    assert!(host.names("lc").is_empty() && !manifest.contains("KUBECONFIG"), "{manifest}");
    nestkube(&format!("up a {flags} --timeout 1ms")).refused(&["gave up on a"]);
    assert_has(&nestkube("status").ok(), &["a is "]);
    nestkube(&format!("start {flags} --timeout 1ms")).refused(&["gave up on a"]);
    nestkube("start --memory 4g").refused(&["memory is fixed after creation"]);
    as_tenant(&tenant, "everyday", "up -f - --timeout 1ms", manifest.as_bytes()).refused(&["gave up on b"]);
    assert_eq!(host.get("lc/a")["spec"], host.get("lc/b")["spec"]);
    as_tenant(&tenant, "everyday", "up -f - --cpus 4", manifest.as_bytes()).refused(&["a manifest has"]);

    for words in ["delete", "stop", "ssh", "scale --nodes 1", "snapshot golden", "cp a b"] {
        nestkube(words).refused(&["name one of the 2 clusters: a, b"]);
    }
    nestkube("delete b --timeout 2m").ok();
    nestkube("stop --timeout 1ms").refused(&["gave up on a"]);
    nestkube("hibernate").refused(&["no memory to save"]);
    nestkube("upgrade 1.34").refused(&["nestkube start a"]);
    nestkube("fault inject Pause a control-plane-0").refused(&["nestkube start a"]);
    nestkube("start --timeout 1ms").refused(&["gave up on a"]);
    assert_eq!(host.get("lc/a")["spec"]["powerState"], "Running");
    nestkube("delete --timeout 2m").ok();
    assert!(host.names("lc,nodepools").is_empty());
}

#[test]
fn scale_changes_the_pool_that_a_cluster_has() {
    let (host, tenant) = (namespace("scale"), Installation::without_images());
    let scale = |flags: &str| as_tenant(&tenant, "scale", &format!("scale {flags} --timeout 1ms"), &[]);
    host.apply(&cluster("a", json!({})));
    host.apply(&pool("first", json!({"clusterName": "a"})));
    scale("--nodes 5 --control-planes 3").refused(&["gave up"]);
    assert_eq!(host.get("nodepool/first")["spec"]["replicas"], 2);
    assert_eq!(host.get("lc/a")["spec"]["controlPlane"]["replicas"], 3);

    host.apply(&pool("second", json!({"clusterName": "a"})));
    scale("--workers 0").refused(&["--pool: first, second"]);
    scale("--nodes 4 --pool second").refused(&["already has 2 workers"]);
    scale("--workers 4 --pool second --control-planes 2").refused(&["1, 3 or 5"]);
    assert_eq!(host.get("nodepool/second")["spec"]["replicas"], 1);
}

#[test]
fn up_takes_every_kind_and_each_has_a_listing() {
    let (host, tenant) = (namespace("kinds"), Installation::without_images());
    let nestkube = |words: &str| as_tenant(&tenant, "kinds", words, &[]);
    let up = |flags: &str, object: Value| {
        as_tenant(&tenant, "kinds", &format!("up -f -{flags}"), object.to_string().as_bytes())
    };
    up("", quota("none", json!({"clusters": 0}))).ok();
    up("", cluster_pool("empty", json!({"size": 0}))).ok();
    up(" --timeout 1s", crate::support::claim("mine", json!({"poolName": "other"}))).refused(&["gave up on mine"]);
    let slow = json!({"clusterName": "a", "nodeName": "worker-1", "action": "Latency", "delay": "100ms"});
    up(" --timeout 1s", fault("slow", slow)).refused(&["gave up on slow"]);
    for (listing, name, word) in
        [("pool", "empty", "Filled"), ("claim", "mine", "other"), ("fault", "slow", "delay=100ms")]
    {
        assert_has(&nestkube(&format!("{listing} list")).ok(), &[name, word]);
        let listed: Value = serde_json::from_str(&nestkube(&format!("{listing} list -o json")).ok()).unwrap();
        assert_eq!(listed["items"][0]["metadata"]["name"], name);
    }
    nestkube("fault heal slow other").refused(&["no NodeFault \"other\""]);
    nestkube("fault heal slow").ok();
    assert!(host.names("nodefaults").is_empty());
    let images: Value = serde_json::from_str(&Installation::new().run("image list -o json").ok()).unwrap();
    assert!(
        images.as_array().unwrap().iter().any(|it| it["kubernetesVersion"] == "v1.34.3" && it["for"] == "new clusters")
    );
}

#[test]
fn a_fault_has_the_settings_of_its_action_and_no_others() {
    let host = SHARED.0.admin.within("default");
    for (mut spec, refusal) in [
        (json!({"action": "Latency", "delay": "2s", "jitter": "150ms"}), None),
        (json!({"action": "PacketLoss", "percent": 0.5}), None),
        (json!({"action": "Bandwidth", "rate": "10Mbit"}), None),
        (json!({"action": "SlowDisk", "iops": 10}), None),
        (json!({"action": "DiskError", "disk": "scratch"}), None),
        (json!({"action": "FullDisk"}), None),
        (json!({"action": "ClockSkew", "offset": "-1h30m"}), None),
        (json!({"action": "Latency"}), Some("needs delay")),
        (json!({"action": "Latency", "delay": "1ms", "jitter": "2ms"}), Some("at most delay")),
        (json!({"action": "Pause", "percent": 10}), Some("needs the action PacketLoss")),
        (json!({"action": "SlowDisk"}), Some("throughput or iops")),
        (json!({"action": "FullDisk", "disk": "scratch"}), Some("Root and Data")),
        (json!({"action": "ClockSkew", "offset": "1s"}), Some("between 5s")),
    ] {
        (spec["clusterName"], spec["nodeName"]) = (json!("a"), json!("worker-1"));
        let tried = host.send("create --dry-run=server", &fault("a", spec));
        match refusal {
            None => drop(tried.ok()),
            Some(words) => tried.refused(&[words]),
        }
    }
}

#[test]
fn a_kind_config_is_applied_whole_or_refused_by_its_fields() {
    let (host, tenant) = (namespace("kind"), Installation::without_images());
    let up = |config: &str| as_tenant(&tenant, "kind", "up -f - --memory 3g --timeout 1ms", config.as_bytes());
    let config = include_str!("../../../config/samples/kind.yaml");
    up(&format!("{config}networking: {{ipFamily: ipv6}}\n")).refused(&["networking.ipFamily"]);
    assert!(host.names("lc").is_empty());
    up(&format!("{config}- {{role: worker, labels: {{tier: db}}}}\n")).refused(&["gave up on shop"]);
    assert_eq!(host.get("lc/shop")["spec"]["controlPlane"]["labels"], json!({"ingress-ready": "true"}));
    assert_eq!(host.get("nodepool/shop-workers-2")["spec"]["machine"]["memory"], "3Gi");
}
