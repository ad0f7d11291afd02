//! Reaching a cluster from its host and from other machines, with and without `serve`.

use std::{
    net::{TcpListener, UdpSocket},
    time::Duration,
};

use serde_json::{Value, json};

use super::{
    Cluster, NODES, POLLING, PUBLISHED, TIMEOUT,
    work::{fetch, service_url},
};
use crate::support::{Kubectl, assert_has, eventually, sh, stage, when};

#[test]
fn services_are_published_by_themselves_and_the_cluster_outlives_serve() {
    let fork = Cluster::fork_of_sample();
    stage("published Services");
    let balancer = json!({
        "type": "LoadBalancer", "externalTrafficPolicy": "Local", "selector": {"pod": "on-worker-2"},
        "ports": [{"port": 80, "targetPort": 8080, "nodePort": 31000}],
    });
    let url = add_service(&fork, &fork.nested, "lb", balancer);
    let udp =
        json!({"type": "NodePort", "selector": {"k8s-app": "kube-dns"}, "ports": [{"port": 53, "protocol": "UDP"}]});
    let dns = add_service(&fork, &fork.system(), "dns", udp);
    eventually("the URL, from another machine", TIMEOUT, || {
        sh(&format!("ip netns exec outside timeout 20 busybox wget -qO- {url}")).shows("on-worker-2")
    });
    fork.nested.run("wait service/lb --for=jsonpath={.status.loadBalancer.ingress[0].ip}=10.213.0.3 --timeout=5m").ok();
    eventually("its address", TIMEOUT, || {
        fork.nested.exec("on-worker-1", "timeout 20 wget -qO- 10.213.0.3").shows("on-worker-2")
    });
    eventually("UDP", TIMEOUT, || when(answers_dns(&dns), |answers| *answers));
    assert_has(&fork.installation.run("service list fork").ok(), &["80/TCP", &url, "53/UDP", &dns]);

    stage("a fixed port that is taken");
    let squatter = TcpListener::bind((PUBLISHED, 80)).unwrap();
    fork.set(json!({"network": {"ports": [{"name": "web", "nodePort": 31000, "hostPort": 80}]}}));
    assert_has(&fork.wait("PortsPublished", "False PortTaken"), &["the port web", "in use"]);
    assert_has(&fork.installation.run("service list fork").ok(), &["none: cannot listen at 198.51.100.2:80"]);
    drop(squatter);
    fork.wait("PortsPublished", "True");
    assert_eq!(service_url(&fork.installation, fork.name, "lb"), format!("http://{PUBLISHED}:80"));
    eventually("the fixed port", TIMEOUT, || fetch(PUBLISHED).shows("on-worker-2"));
    fetch(&url).refused(&["refused"]);

    assert_outlives_serve(&fork);

    stage("closing the ports");
    fork.set(json!({"network": {"ports": null}}));
    fork.system().run("delete service/dns").ok();
    fork.nested.run("delete service/lb").ok();
    eventually("the ports to close", TIMEOUT, || {
        let is_free = UdpSocket::bind(&dns["udp://".len()..]).is_ok() && TcpListener::bind((PUBLISHED, 80)).is_ok();
        when(fork.object()["status"]["services"].take(), |listed| listed.is_null() && is_free)
    });
}

/// Returns its URL.
fn add_service(fork: &Cluster, nested: &Kubectl, name: &str, spec: Value) -> String {
    nested.apply(&json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec}));
    service_url(&fork.installation, fork.name, &format!("{}/{name}", nested.namespace))
}

/// Whether the DNS server at `url` knows the API's Service.
fn answers_dns(url: &str) -> bool {
    let name = b"\x0akubernetes\x07default\x03svc\x07cluster\x05local\0";
    let (socket, mut answer) = (UdpSocket::bind("0.0.0.0:0").unwrap(), [0; 512]);
    socket.connect(url.strip_prefix("udp://").unwrap()).unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(2))).unwrap();
    socket.send(&[&[0, 7, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0][..], name, &[0, 1, 0, 1]].concat()).unwrap();
    socket.recv(&mut answer).is_ok_and(|length| answer[..length].ends_with(&[10, 96, 0, 1]))
}

/// For a fork that publishes `on-worker-2` on port 80.
fn assert_outlives_serve(fork: &Cluster) {
    stage("SIGKILL for serve");
    fork.wait("Ready", "True");
    let processes = fork.installation.host_processes();
    assert_eq!(processes.len(), 4);
    fork.installation.kill_serve();

    assert_eq!(fork.nested.names("nodes"), NODES);
    let script =
        "nslookup -type=a kubernetes.default.svc.cluster.local; nslookup -type=a while-down.gateway.nestkube.internal";
    eventually("DNS without serve", 120, || fork.nested.exec("on-worker-1", script).shows("Address: 10.213.0.1\n"));
    eventually("the fixed port without serve", 120, || fetch(PUBLISHED).shows("on-worker-2"));
    fork.installation.run("list").refused(&["`nestkube serve` is not running"]);

    fork.installation.serve(&[POLLING]);
    // A new generation, so that the old status cannot pass for the new operator's.
    fork.set(json!({"dns": {"checkNames": ["outside.test"]}}));
    fork.wait("Ready", "True");
    assert_eq!(fork.installation.host_processes(), processes);
    assert_eq!(fork.on("worker-1", "hostname"), "worker-1\n");
}
