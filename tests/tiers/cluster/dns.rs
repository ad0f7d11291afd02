//! What `DNSHealthy` says about real faults.

use serde_json::json;

use super::{Cluster, NODES, TIMEOUT};
use crate::support::{assert_has, condition, eventually, stage, when};

#[test]
fn dns_faults_are_named_and_a_stray_cni_config_is_repaired() {
    let fork = Cluster::fork_of_sample();
    assert_a_name_that_does_not_resolve_is_named(&fork);
    assert_dns_blocked_on_a_worker_is_named(&fork);
    assert_a_stray_cni_config_is_named_and_repaired(&fork);
}

fn assert_a_name_that_does_not_resolve_is_named(fork: &Cluster) {
    stage("dns.checkNames");
    fork.set(json!({"dns": {"checkNames": ["outside.test", "vpn.test"]}}));
    assert_has(&fork.wait("DNSHealthy", "False UpstreamFailed"), &["vpn.test: NXDOMAIN"]);
    fork.set(json!({"dns": {"checkNames": ["outside.test"]}}));
    fork.wait("DNSHealthy", "True Resolving");
}

fn assert_dns_blocked_on_a_worker_is_named(fork: &Cluster) {
    stage("DNS blocked on one worker");
    // Only what this node's pods ask, so that a CoreDNS pod here still serves the others.
    fork.on("worker-2", "nft add table ip block
        nft add chain ip block early '{ type filter hook prerouting priority -300; }'
        nft add rule ip block early ip saddr 10.244.2.0/24 ip daddr != 10.213.0.1 meta l4proto '{ tcp, udp }' th dport 53 drop");
    assert_has(&fork.wait("DNSHealthy", "False"), &["DNS fails on worker-2. ", "timed out"]);
    assert!(condition(&fork.object(), "Ready").starts_with("False"));
    let failing: Vec<String> =
        fork.metric("nestkube_dns_probe_success").into_iter().filter(|series| series.ends_with(" 0")).collect();
    assert!(!failing.is_empty() && failing.iter().all(|series| series.contains("node=\"worker-2\"")), "{failing:?}");
    fork.on("worker-2", "nft delete table ip block");
    fork.wait("DNSHealthy", "True Resolving");
}

fn assert_a_stray_cni_config_is_named_and_repaired(fork: &Cluster) {
    stage("a stray CNI config");
    fork.set(json!({"dns": {"repair": false}}));
    let ipam =
        json!({"type": "host-local", "ranges": [[{"subnet": "10.88.0.0/16"}]], "routes": [{"dst": "0.0.0.0/0"}]});
    let bridge = json!({"type": "bridge", "bridge": "cni0", "isGateway": true, "ipMasq": true, "ipam": ipam});
    let stray = json!({"cniVersion": "1.0.0", "name": "stray", "plugins": [bridge]});
    for node in NODES {
        fork.on(node, &format!("echo '{stray}' >/etc/cni/net.d/00-stray.conflist"));
    }
    fork.system().run("delete pods -l k8s-app=kube-dns --wait=false").ok();
    assert_has(
        &fork.wait("DNSHealthy", "False CoreDNSOutsidePodCIDR"),
        &["10.88.0.", "10.244.0.0/16", "dns.repair is false"],
    );

    // The replacements may land on a node whose stray config no repair has reached yet.
    fork.set(json!({"dns": {"repair": true}}));
    let addresses = || {
        fork.system()
            .list("pods -l k8s-app=kube-dns")
            .iter()
            .map(|pod| pod["status"]["podIP"].to_string())
            .collect::<Vec<_>>()
    };
    eventually("CoreDNS to be in the pod range", TIMEOUT, || {
        when(addresses(), |all| all.len() == 2 && all.iter().all(|it| it.contains("10.244.")))
    });
    fork.wait("DNSHealthy", "True Resolving");
    fork.host.wait_for_event("Warning", "RepairingDNS", &["/etc/cni/net.d.stray"]);
    let moved: String = NODES
        .map(|node| fork.on(node, "ls /etc/cni/net.d.stray || true; rm -f /etc/cni/net.d/00-stray.conflist"))
        .concat();
    assert_has(&moved, &["00-stray.conflist"]);
}
