//! What only a cold boot shows. This test always boots the sample, and saves its snapshot for the others.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Cluster, NODES, TIMEOUT, clients, forks, nodes, sample, saved};
use crate::support::{Prometheus, assert_has, assert_metrics_are_clean, eventually, host_state, sh, stage, when};

#[test]
fn the_sample_boots_tells_the_truth_is_snapshotted_and_leaves_nothing() {
    let installation = sample::installation();
    let host = installation.serve(&[]);
    eventually("the trial boot", 120, || {
        when(host.list("vmhosts"), |hosts| hosts[0]["status"]["accelerator"].is_string())
    });
    let before = host_footprint();

    let demo = sample::boot(installation, host);
    demo.host.run("wait --for=condition=DNSHealthy lc/demo --timeout=5m").ok();
    assert_has_three_ready_nodes(&demo);
    assert_prometheus_has_data_for_every_panel_and_no_alert(&demo);
    clients::assert_clients_work_without_a_server_name(&demo);
    assert_causes_no_writes_while_settled(&demo);

    sample::add_workloads(&demo);
    forks::assert_snapshot_does_not_disturb(&demo.installation, &demo.host, demo.name, sample::STORY_POD);
    sample::delete(&demo);
    assert_eq!(demo.installation.host_folders().len(), 0);
    demo.assert_has_no_series();
    saved::save(&demo.installation, &demo.host);

    stage("deleting the snapshot");
    demo.installation.serve(&[]);
    demo.host.run(&format!("delete lcs/{} --timeout=2m", sample::SNAPSHOT)).ok();
    demo.assert_installation_is_empty();
    // The new `serve` makes a trial boot of its own.
    eventually("the host to be as it was", 120, || when(host_footprint(), |after| *after == before));
}

/// The host's state without process ids, since `serve` is restarted on the way.
fn host_footprint() -> String {
    host_state().lines().map(|line| line.trim_start_matches(|c: char| c == ' ' || c.is_ascii_digit())).collect()
}

fn assert_has_three_ready_nodes(demo: &Cluster) {
    stage("three Ready nodes");
    assert_eq!(demo.nested.names("nodes"), NODES);
    demo.nested.run("wait --for=condition=Ready nodes --all --timeout=0").ok();
    let nodes = demo.nested.list("nodes");
    let addresses: Vec<&Value> = nodes.iter().map(|node| &node["status"]["addresses"][0]["address"]).collect();
    assert_eq!(addresses, ["10.213.0.10", "10.213.0.11", "10.213.0.12"]);
    assert_eq!(nodes[0]["spec"]["taints"][0]["key"], "node-role.kubernetes.io/control-plane");
    assert_eq!(nodes[2]["spec"]["podCIDR"], "10.244.2.0/24");

    let ready = demo.metric("nestkube_node_ready");
    assert!(ready.len() == 3 && ready.iter().all(|series| series.ends_with(" 1")), "{ready:?}");
    assert_has(
        &ready[1],
        &["localcluster=\"demo\"", "namespace=\"default\"", "node=\"worker-1\"", "pool=\"demo-pool\""],
    );
    eventually("the stages", 60, || when(demo.metric("nestkube_provision_duration_seconds_count"), |it| it.len() == 5));
    assert!(demo.metric("nestkube_cluster_requested_cpus")[0].ends_with(" 6"));
    assert_has(&demo.installation.run("status demo").ok(), &["demo is Ready: 3 of 3", "10.213.0.12", "Resolving"]);
    assert_has(&demo.installation.run("up demo").ok(), &["export KUBECONFIG=", "kubectl get nodes"]);
    demo.host.wait_for_event("Normal", "DNSHealthy", &["3 nodes"]);

    let dns_nodes: BTreeSet<String> =
        demo.system().list("pods -l k8s-app=kube-dns").iter().map(|pod| pod["spec"]["nodeName"].to_string()).collect();
    assert_eq!(dns_nodes.len(), 2);
    eventually("tokens and task Secrets to go", TIMEOUT, || {
        when(
            [demo.system().names("secrets"), demo.host.within("nestkube-system").names("secrets")].concat(),
            Vec::is_empty,
        )
    });
    NODES.iter().for_each(|node| nodes::assert_clock_is_right(&demo.installation, "demo", node));
    assert_eq!(demo.on("worker-1", "ls /etc/kubernetes/pki"), "ca.crt\n");
    let mounts = demo.on(NODES[0], "stat --format %m /srv/nestkube/ /var/lib/docker-registry/ /var/lib/etcd/");
    assert_eq!(mounts, "/srv/nestkube\n/srv/nestkube\n/\n", "volumes and the registry share no disk with etcd");
    let rotated =
        demo.on(NODES[0], "grep -c ': /var/lib/kubelet/pki/kubelet-client-current.pem$' /etc/kubernetes/kubelet.conf");
    assert_eq!(rotated, "2\n", "the first kubelet would not find its next certificate");
    if demo.host.get("lc/demo")["status"]["accelerator"] == "Emulated" {
        assert_has(
            &demo.on("worker-1", "cat /sys/kernel/debug/sched/*{features,slice_ns}"),
            &["NO_WAKEUP_PREEMPTION", "24000000"],
        );
    }
    let exit = demo.installation.exec("demo", "worker-2", "echo out; echo err >&2; exit 7");
    assert_eq!((exit.status, exit.stdout.as_str(), exit.stderr.as_str()), (Some(7), "out\n", "err\n"));
    assert_has(&demo.installation.run("logs demo worker-2").ok(), &["This node has joined the cluster", "--- journal"]);

    let elsewhere = format!(
        "ip netns exec outside {} --kubeconfig {} auth whoami",
        demo.nested.program.display(),
        demo.nested.kubeconfig.display()
    );
    let user = sh(&elsewhere).ok();
    assert!(user.contains("nestkube:admin:") && !user.contains("system:masters"), "{user}");
}

fn assert_prometheus_has_data_for_every_panel_and_no_alert(demo: &Cluster) {
    stage("Prometheus");
    assert_metrics_are_clean(&demo.installation.http("/metrics"));
    let prometheus = Prometheus::scraping(&demo.installation.metrics_address());
    prometheus.find("sum(nestkube_node_ready{localcluster=\"demo\"}) == 3");
    prometheus.find("absent(ALERTS)");
    let dashboard: Value = serde_json::from_str(include_str!("../../../config/grafana/nestkube.json")).unwrap();
    for panel in dashboard["panels"].as_array().unwrap() {
        let query = panel["targets"][0]["expr"].as_str().unwrap();
        // With its fallback, a misspelled name would still give a result, and so would a count of faults.
        let query = query.trim_end_matches(" or vector(0)").replace("== 0", "== 1");
        let variables = [("$namespace", "default"), ("$localcluster", "demo"), ("$__rate_interval", "1m")];
        prometheus.find(&variables.iter().fold(query, |query, (name, value)| query.replace(name, value)));
    }
}

fn assert_causes_no_writes_while_settled(demo: &Cluster) {
    stage("no writes while settled");
    demo.wait("Ready", "True");
    demo.wait("EgressHealthy", "True");
    // A young VM's status follows its memory, until that has stopped growing.
    eventually("two rounds of probes without a write", TIMEOUT, || {
        let before = demo.host.writes();
        for _ in 0..2 {
            let round = demo.metric("nestkube_dns_probe_duration_seconds");
            let is_new = |now: &Vec<String>| now.iter().zip(&round).all(|(now, then)| now != then);
            eventually("a round of probes", 120, || when(demo.metric("nestkube_dns_probe_duration_seconds"), is_new));
        }
        when(demo.host.writes() - before, |writes| *writes == 0.0)
    });
    assert_eq!(demo.host.list("leases -A").iter().filter(|lease| lease["spec"]["renewTime"].is_string()).count(), 2);
}
