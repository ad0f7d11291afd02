//! Alerts and logs.

use std::{fs, process::Command};

use serde_json::{Value, json};

use super::{FakeAgent, fake_agent};
use crate::support::{HostCluster, Prometheus, assert_metrics_are_clean, cluster, run, server_program};

#[test]
fn every_alert_has_a_test_that_passes_and_an_entry_in_the_docs() {
    let read = |path: &str| fs::read_to_string(path).unwrap();
    let (rules, tests) = (read("config/prometheus/rules.yaml"), "config/prometheus/rules.test.yaml");
    let alerts: Vec<&str> = rules.lines().filter_map(|line| line.trim().strip_prefix("- alert: ")).collect();
    assert!(alerts.len() >= 5);
    for alert in alerts {
        assert!(read(tests).contains(&format!("- alertname: {alert}\n")), "no test sees {alert} fire");
        assert!(read("docs/monitoring.md").contains(&format!("`{alert}`")), "{alert} is not in the docs");
    }
    run(Command::new(server_program("promtool")).args(["test", "rules", tests]), &[]).ok();
}

#[test]
fn a_real_prometheus_raises_the_alerts_from_real_metrics_and_logs_are_json_on_request() {
    let site = HostCluster::start();
    site.add_node(fake_agent::HOST, 100, "1Ti");
    site.install("helm4", "--set log.format=json,operator.replicas=1");
    let (host, (operator, metrics)) = (&site.admin, site.leader());
    let prometheus = Prometheus::scraping(&metrics);
    let alert = |name: &str| prometheus.find(&format!("ALERTS{{alertname=\"{name}\"}}"));
    host.apply(&cluster("booting", json!({})));
    FakeAgent::register(&site, fake_agent::HOST, "KVM").bring_up(host, "booting");
    prometheus.find("nestkube_node_ready{localcluster=\"booting\"}");
    let node = &alert("NestkubeNodeNotReady")[0]["metric"];
    assert_eq!([&node["namespace"], &node["localcluster"], &node["node"]], ["default", "booting", "control-plane-0"]);

    host.apply(&cluster("stalled", json!({"kubernetesVersion": "1.2.3"})));
    assert_eq!(alert("NestkubeClusterStalled")[0]["metric"]["localcluster"], "stalled");
    site.system().run(&format!("delete lease/nestkube-agent-{}", fake_agent::HOST)).ok();
    let silent = alert("NestkubeAgentSilent");
    assert_eq!(Vec::from_iter(silent.iter().map(|series| &series["metric"]["host"])), [fake_agent::HOST]);
    assert_metrics_are_clean(&site.metrics());

    prometheus.find("absent(ALERTS{alertname=\"NestkubeOperatorSilent\"})");
    site.system().run("scale deployment/nestkube-operator --replicas=0").ok();
    alert("NestkubeOperatorSilent");

    let log = site.kubelet.log(&operator);
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).expect(line)).collect();
    let stall = lines.iter().find(|line| line["reason"] == "UnsupportedVersion").expect(&log);
    assert_eq!([&stall["level"], &stall["namespace"], &stall["name"]], ["INFO", "default", "stalled"]);
}
