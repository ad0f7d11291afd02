//! Pods' connections: within the cluster, and to an outside host that is as far away as a user's servers.

use std::process::Command;

use serde_json::json;

use super::{Cluster, NODES, TIMEOUT};
use crate::support::{PublicRegistry, Server, Undo, assert_has, eventually, image_archive, scratch, sh, stage, when};

#[test]
fn pods_reach_each_other_pull_from_a_far_registry_and_move_20_mb_each_way() {
    let folder = scratch();
    let registry = PublicRegistry::start(folder.path());
    let image = registry.push(&image_archive(folder.path(), "far:1", "far", 8083), "far:1");
    let fork = Cluster::fork_of_sample_with(&[], json!({"registries": registry.spec()}));

    assert_pods_reach_services_each_other_and_the_outside(&fork);
    assert_a_pod_runs_from(&fork, &image);
    assert_a_pod_fetches_and_sends_20_mb(&fork);
    fork.wait("EgressHealthy", "True");
    assert_only_listed_ports_of_the_host_are_open(&fork);
}

fn assert_only_listed_ports_of_the_host_are_open(fork: &Cluster) {
    stage("the host's services");
    let _server = Server::start(Command::new("busybox").args(["httpd", "-f", "-p", "18081", "-h", "/run/outside"]));
    let from_pod = || fork.nested.exec("on-worker-1", "timeout 20 wget -qO- http://host.nestkube.internal:18081/");
    from_pod().refused(&["Connection refused"]);
    fork.set(json!({"network": {"hostServices": [{"port": 18081}]}}));
    eventually("the host's loopback", TIMEOUT, || from_pod().shows("hello from outside"));
    assert_eq!(fork.on("worker-1", "curl -sS http://host.nestkube.internal:18081/"), "hello from outside\n");
}

fn assert_pods_reach_services_each_other_and_the_outside(fork: &Cluster) {
    stage("pods, Services and the outside");
    let service = fork.nested.get("service/web")["spec"]["clusterIP"].as_str().unwrap().to_owned();
    for node in NODES {
        let script = "nslookup -type=a web.default.svc.cluster.local; nslookup -type=a outside.test; \
                      timeout 20 wget -qO- http://web/; timeout 20 wget -qO- http://outside.test/";
        let seen = eventually("the Service", TIMEOUT, || {
            when(fork.nested.exec(&format!("on-{node}"), script), |ran| ran.succeeded())
        });
        assert_has(&seen.stdout, &[&service, "203.0.113.1", "on-worker-2\n", "hello from outside"]);
    }
    assert_eq!(fork.nested.run("logs on-worker-1").ok(), "on-worker-1\n");

    let _forward = Server::start(fork.nested.command().args(["port-forward", "on-worker-1", "18080:8080"]));
    eventually("the forwarded port", 120, || sh("busybox wget -qO- http://127.0.0.1:18080/").shows("on-worker-1"));
}

fn assert_a_pod_runs_from(fork: &Cluster, far_image: &str) {
    stage("an image from the far registry");
    let spec = json!({"nodeName": "worker-2", "containers": [{"name": "far", "image": far_image}]});
    fork.nested.apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "far"}, "spec": spec}));
    // Unlike `kubectl wait`, this shows why a pull fails.
    let status = eventually("the pod to run", TIMEOUT, || {
        when(fork.nested.get("pod/far")["status"].take(), |status| status["phase"] == "Running")
    });
    let script = format!("timeout 20 wget -qO- http://{}:8083/", status["podIP"].as_str().unwrap());
    eventually("its word", TIMEOUT, || fork.nested.exec("on-worker-1", &script).shows("far\n"));
}

fn assert_a_pod_fetches_and_sends_20_mb(fork: &Cluster) {
    stage("20 MB each way");
    // Text, since busybox's wget posts a file only up to its first NUL byte.
    let _file = Undo::after("head -c 15000000 /dev/urandom | base64 -w 0 >/run/outside/large", "rm /run/outside/large");
    let digest = sh("sha256sum </run/outside/large | cut -c 1-64").ok();
    let download = "timeout 300 wget -qO /tmp/large http://outside.test/large
                    stat -c %s /tmp/large; sha256sum </tmp/large | cut -c 1-64";
    assert_eq!(fork.nested.exec("on-worker-1", download).ok(), format!("20000000\n{digest}"));
    let upload = "timeout 300 wget -qO- --post-file /tmp/large http://outside.test/cgi-bin/sha256";
    assert_eq!(fork.nested.exec("on-worker-1", upload).ok(), digest);
}
