//! A nested API that sends more than the operator reads.

use serde_json::json;

use crate::support::{FakeAgent, FakeClusters, HostCluster, assert_has, cluster, fake_agent};

#[test]
fn a_cluster_whose_api_sends_too_much_is_unknown_and_others_are_still_served() {
    let site = HostCluster::start();
    site.add_node(fake_agent::HOST, 1000, "4Ti");
    site.install("helm4", "--set operator.replicas=1");
    FakeAgent::register(&site, fake_agent::HOST, "KVM");
    let (fakes, host) = (FakeClusters::start(&site), &site.admin);
    host.apply(&cluster("large", json!({})));
    host.wait("lc/large", "Ready", "True", 300);

    // Only a megabyte of text, but far more once it is decoded.
    let service = json!({"apiVersion": "v1", "kind": "Service", "spec": {"ports": vec![json!({"port": 1}); 100_000]}});
    fakes.nested.lock().unwrap()["large"].put("services", "large", &service);
    assert_has(&host.wait("lc/large", "Ready", "Unknown APITooLarge", 120), &["services", "50000 JSON objects"]);
    host.apply(&cluster("small", json!({})));
    host.wait("lc/small", "Ready", "True", 300);
}
