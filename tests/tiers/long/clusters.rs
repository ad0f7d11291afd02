//! Clusters unlike the sample.

use serde_json::json;

use crate::{
    cluster::{TIMEOUT, web_pod},
    support::{Installation, Undo, assert_has, cluster, eventually, kill, process_in, set_resolver, stage, when},
};

#[test]
fn the_older_version_becomes_ready_offline_in_the_hosts_own_range_and_outlives_its_qemu() {
    let _offline = (set_resolver(""), Undo::after("ip route delete default", "ip route add default via 198.51.100.1"));
    let installation = Installation::new();
    let host = installation.serve(&[]);
    let network = json!({"nodeCIDR": "198.51.100.0/24", "podCIDR": "172.20.0.0/22", "serviceCIDR": "172.21.0.0/24"});
    host.apply(&cluster(
        "old",
        json!({"kubernetesVersion": "1.33.4", "network": network, "dns": {"domain": "k8s.test"}}),
    ));
    host.wait("lc/old", "Ready", "True", 1800);

    stage("one schedulable node");
    let nested = installation.nested("old");
    let node = nested.get("node/control-plane-0");
    assert_eq!(node["status"]["nodeInfo"]["kubeletVersion"], "v1.33.4");
    assert!(node["spec"]["taints"].is_null());
    eventually("the default service account", TIMEOUT, || nested.send("apply", &web_pod("web", "")).shows("pod/web"));
    nested.run(&format!("wait --for=condition=Ready pod/web --timeout={TIMEOUT}s")).ok();
    assert_has(&nested.exec("web", "nslookup -type=a kubernetes.default.svc.k8s.test").ok(), &["172.21.0.1\n"]);

    stage("CoreDNS scaled to nothing");
    nested.within("kube-system").run("scale deployment/coredns --replicas=0").ok();
    host.wait("lc/old", "DNSHealthy", "False NoEndpoints", TIMEOUT);
    nested.within("kube-system").run("scale deployment/coredns --replicas=1").ok();
    host.wait("lc/old", "Ready", "True", TIMEOUT);

    stage("QEMU killed");
    kill(process_in(installation.host_folders().last().unwrap()).unwrap());
    host.wait("lc/old", "InfrastructureReady", "False Booting", TIMEOUT);
    host.wait("lc/old", "ControlPlaneReady", "False APIUnreachable", TIMEOUT);
    host.wait("lc/old", "Ready", "True", 1800);
    assert_eq!(nested.names("pods"), ["web"]);
}

#[test]
fn a_join_that_fails_is_quoted_counted_as_not_ready_and_tried_again() {
    let installation = Installation::new();
    let host = installation.serve(&[]);
    host.apply(&cluster("a", json!({"workers": {"replicas": 1}})));
    host.wait("lc/a", "InfrastructureReady", "True", 900);
    // kubeadm's preflight refuses a node whose kubelet port is taken.
    installation.exec("a", "worker-1", "systemd-run --unit squatter busybox httpd -f -p 10250").ok();

    stage("the join fails");
    eventually("a second try", 1800, || {
        when(host.get("nodevm/a-1"), |vm| vm["spec"]["task"]["attempt"].as_u64() >= Some(2))
    });
    host.wait_for_event("Warning", "TaskRetried", &["worker-1", "kubeadm join", "Port 10250 is in use"]);
    assert_has(
        &host.wait("lc/a", "Stalled", "True JoinFailed", TIMEOUT),
        &["worker-1", "try 3 of 3", "Port 10250 is in use"],
    );
    assert_eq!(installation.nested("a").names("nodes"), ["control-plane-0"]);
    assert_eq!(host.get("lc/a")["status"]["readyNodes"], 1);

    stage("deleting the NodeVM starts afresh");
    host.run("delete nodevm/a-1").ok();
    host.wait("lc/a", "Stalled", "False", TIMEOUT);
    host.wait("lc/a", "Ready", "True", 1800);
}

#[test]
fn an_init_that_is_cut_short_is_done_again_with_the_same_ca() {
    let installation = Installation::new();
    let host = installation.serve(&[]);
    host.apply(&cluster("a", json!({})));
    eventually("the API server to be starting", 900, || {
        when(host.get("nodevm/a-0"), |vm| vm["status"]["task"]["step"] == "waiting for the API server")
    });
    installation.exec("a", "control-plane-0", "sync").ok();
    kill(process_in(installation.host_folders().last().unwrap()).unwrap());

    host.wait("lc/a", "Ready", "True", 1800);
    host.wait_for_event("Warning", "TaskRetried", &["The node restarted"]);
    assert_eq!(installation.nested("a").names("nodes"), ["control-plane-0"]);
}

#[test]
fn without_kube_proxy_dns_says_that_services_wait_for_a_replacement() {
    let installation = Installation::new();
    let host = installation.serve(&[]);
    host.apply(&cluster("a", json!({"network": {"kubeProxy": "None"}})));
    assert_has(&host.wait("lc/a", "DNSHealthy", "False ServiceUnreachable", 1800), &["network.kubeProxy is None"]);
    assert_eq!(installation.nested("a").within("kube-system").names("daemonsets"), ["nestkube-dns-probe"]);
}
