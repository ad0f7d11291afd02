//! A nested API that sends more than the operator reads.

use serde_json::json;

use crate::support::{HostCluster, Pretence, StandIn, assert_has, cluster, stand_in};

#[test]
fn a_cluster_whose_api_sends_too_much_is_unknown_and_others_are_still_served() {
    let site = HostCluster::start();
    site.add_node(stand_in::HOST, 1000, "4Ti");
    site.install("helm4", "--set operator.replicas=1");
    StandIn::register(&site, stand_in::HOST, "KVM");
    let (pretence, host) = (Pretence::start(&site), &site.admin);
    host.apply(&cluster("large", json!({})));
    host.wait("lc/large", "Ready", "True", 300);

    // Only a megabyte of text, but far more once it is decoded.
    let service = json!({"apiVersion": "v1", "kind": "Service", "spec": {"ports": vec![json!({"port": 1}); 100_000]}});
    pretence.nested.lock().unwrap()["large"].put("services", "large", &service);
    assert_has(&host.wait("lc/large", "Ready", "Unknown APITooLarge", 120), &["services", "50000 JSON objects"]);
    host.apply(&cluster("small", json!({})));
    host.wait("lc/small", "Ready", "True", 300);
}
