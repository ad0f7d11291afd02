//! A kind config on real VMs, and the everyday commands on its cluster.

use serde_json::json;

use crate::{
    cluster::{TIMEOUT, web_pod, work::fetch},
    support::{Installation, assert_has, condition, eventually, stage},
};

const UP: &str = "up -f config/samples/kind.yaml";

#[test]
fn a_kind_config_runs_and_its_cluster_is_forked_hibernated_scaled_and_stopped() {
    let installation = Installation::new();
    let up = installation.run(UP);
    eprintln!("{}", up.stderr);
    assert_has(&up.stderr, &["control-plane-0: booting", "worker-1: setting up"]);
    assert!(!up.stderr.contains("fails"), "{}", up.stderr);
    up.ok();
    let nested = installation.nested("shop");
    assert_eq!(
        [nested.names("nodes -l ingress-ready=true"), nested.names("nodes -l tier=web")],
        [["control-plane-0"], ["worker-1"]]
    );
    assert_eq!(nested.get("node/worker-1")["status"]["capacity"]["pods"], "77");
    let api_server = nested.within("kube-system").get("pod/kube-apiserver-control-plane-0").to_string();
    assert_has(&api_server, &["ImageVolume=true", "/var/log/audit", "\"mountPath\":\"/audit\""]);

    stage("a host port of one node");
    let mut ingress = web_pod("ingress", "control-plane-0");
    ingress["spec"]["containers"][0]["ports"] = json!([{"containerPort": 8080, "hostPort": 80}]);
    nested.apply(&ingress);
    let answers = || eventually("the port", TIMEOUT, || fetch("http://127.0.0.1:8080/").shows("ingress"));
    answers();
    (0..4).for_each(|_| assert_eq!(fetch("http://127.0.0.1:8080/").ok(), "ingress\n"));

    stage("the same config, from a snapshot");
    for words in ["snapshot golden", "delete", &format!("{UP} --from golden")] {
        installation.run(words).ok();
    }
    answers();
    assert_eq!(installation.nested("shop").names("nodes"), ["control-plane-0", "worker-1"]);

    stage("a fault wakes a sleeping cluster, which an earlier fault keeps from becoming Ready");
    let host = installation.kubectl(installation.folders.host_kubeconfig());
    installation.run("fault inject Partition worker-1 --until-healed").ok();
    host.wait("lc/shop", "Ready", "False", TIMEOUT);
    host.patch("lc/shop", json!({"spec": {"sleepAfter": "10s"}})).ok();
    host.wait("lc/shop", "Ready", "False Asleep", TIMEOUT);
    let fault = installation.run("fault inject Latency control-plane-0 --delay 5ms --until-healed --timeout 10m").ok();
    host.patch("lc/shop", json!({"spec": {"sleepAfter": null}})).ok();
    assert!(condition(&host.get(&format!("nodefault/{}", fault.trim())), "Active").starts_with("True"));
    installation.run("fault heal --all").ok();
    installation.run("start").ok();

    stage("hibernate, start, scale and stop");
    assert_has(&installation.run("hibernate").ok(), &["shop is hibernated"]);
    assert_eq!(installation.host_processes().len(), 1);
    installation.run("start").ok();
    assert_eq!(installation.run("scale --nodes 1").ok(), "shop has 1 Ready node\n");
    assert_eq!(installation.run("exec -- hostname").ok(), "control-plane-0\n");
    installation.run("stop").ok();
    assert_eq!(installation.host_processes().len(), 1);
    installation.run("up shop").refused(&["nestkube start"]);

    stage("a fork starts `serve`");
    installation.run("delete").ok();
    installation.stop_serve();
    installation.run("fork golden copy").ok();
    assert_eq!(installation.nested("copy").names("nodes"), ["control-plane-0", "worker-1"]);
}
