//! The cluster tier: the sample, on real VMs, from `kubectl apply` to `kubectl delete`. One cluster is booted, once, and
//! then forked.

pub mod forks;
mod survival;
pub mod work;

use std::{collections::BTreeSet, process::Stdio};

use serde_json::{Value, json};

use crate::support::{
    Installation, Kubectl, Prometheus, SAMPLE, assert_has, assert_metrics_are_clean, condition, eventually, host_state,
    sh, stage, when,
};

const NODES: [&str; 3] = ["control-plane-0", "worker-1", "worker-2"];
/// Makes the operator ask instead of watch, as it does for most of a thousand clusters.
const ASKING: &str = "--watched-clusters=0";
/// For anything that starts a pod on an emulated node.
pub const PATIENCE: u64 = 600;

/// A busybox pod that serves its own name on port 8080.
pub fn web_pod(name: &str, node: &str) -> Value {
    let container = json!({
        "name": "web", "image": "nestkube.local/busybox:latest",
        "command": ["sh", "-c", "hostname | tee /tmp/index.html; exec httpd -f -p 8080 -h /tmp"],
    });
    json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": {"pod": name}},
        "spec": {"nodeName": node, "terminationGracePeriodSeconds": 1, "containers": [container]},
    })
}

struct Demo {
    installation: Installation,
    host: Kubectl,
    nested: Kubectl,
}

#[test]
fn the_sample_becomes_a_cluster_that_works_tells_the_truth_and_leaves_nothing() {
    let memory = nestkube::host::capacity::memory_for_vms();
    assert!(memory.mib() >= 8 << 10, "this test needs 8Gi, and the host has {memory} for VMs");
    let installation = Installation::new();
    // Not loopback, so that the kubeconfig can be tried from another machine.
    let flags = ["--publish-address", "198.51.100.2", "--metrics-address", "127.0.0.1:19213"];
    let host = installation.serve(&flags);
    eventually("the trial boot", 120, || {
        when(host.list("vmhosts"), |hosts| hosts[0]["status"]["accelerator"].is_string())
    });
    let before = host_footprint();

    stage("creating");
    host.run(&format!("apply -f {SAMPLE}")).ok();
    host.wait("lc/demo", "Ready", "True", 1800);
    host.run("wait --for=condition=DNSHealthy lc/demo --timeout=5m").ok();
    let demo = Demo { nested: installation.nested("demo"), installation, host };

    demo.has_three_ready_nodes();
    demo.prometheus_has_data_for_every_panel_and_no_alert();
    demo.pods_reach_services_each_other_and_the_outside();
    demo.services_are_published_by_themselves();
    demo.images_are_loaded_and_pushed();
    demo.a_shell_has_a_terminal_and_a_bundle_no_secret();
    demo.a_pod_writes_to_a_volume();
    demo.settled_it_causes_no_writes();
    demo.a_name_that_does_not_resolve_is_named();
    demo.dns_blocked_on_a_worker_is_named();
    demo.a_stray_cni_config_is_named_and_repaired();
    demo.survives_the_death_of_serve(&flags);
    demo.shrinks_despite_a_disruption_budget();
    work::assert_both_images_run(&demo.installation, &demo.host, "demo", &NODES[..2]);
    demo.a_pod_on_another_node_reads_it();

    let parent = forks::Parent::capture(&demo.installation, &demo.host, "demo", "on-worker-1");

    stage("deleting");
    demo.host.run(&format!("delete -f {SAMPLE} --timeout=5m")).ok();
    assert_eq!(demo.installation.host_folders().len(), 0);
    parent.lives_on_in_two_forks(&flags);
    demo.installation.assert_holds_no_cluster();
    assert!(demo.host.list("lc,nodepools,nodevms,clustersites,hostsnapshots,secrets -A").is_empty());
    eventually("its series to go", 60, || {
        when(demo.installation.http("/metrics"), |it| !it.contains("localcluster=\"demo\""))
    });
    eventually("the host to be as it was", 30, || when(host_footprint(), |after| *after == before));
}

/// The host's state without process ids and [`ASKING`], since `serve` is restarted with that on the way.
fn host_footprint() -> String {
    let state = host_state().replace(&format!(" {ASKING}"), "");
    state.lines().map(|line| line.trim_start_matches(|c: char| c == ' ' || c.is_ascii_digit())).collect()
}

impl Demo {
    fn dns(&self, expected: &str) -> String {
        self.host.wait("lc/demo", "DNSHealthy", expected, PATIENCE)
    }

    fn set_dns(&self, dns: Value) {
        self.host.patch("lc/demo", json!({"spec": {"dns": dns}})).ok();
    }

    fn on(&self, node: &str, script: &str) -> String {
        self.installation.exec("demo", node, script).ok()
    }

    fn system(&self) -> Kubectl {
        self.nested.within("kube-system")
    }

    fn metric(&self, name: &str) -> Vec<String> {
        self.installation
            .http("/metrics")
            .lines()
            .filter(|line| line.starts_with(&format!("{name}{{")))
            .map(String::from)
            .collect()
    }

    fn has_three_ready_nodes(&self) {
        stage("three Ready nodes");
        assert_eq!(self.nested.names("nodes"), NODES);
        self.nested.run("wait --for=condition=Ready nodes --all --timeout=0").ok();
        let nodes = self.nested.list("nodes");
        let addresses: Vec<&Value> = nodes.iter().map(|node| &node["status"]["addresses"][0]["address"]).collect();
        assert_eq!(addresses, ["10.213.0.10", "10.213.0.11", "10.213.0.12"]);
        assert_eq!(nodes[0]["spec"]["taints"][0]["key"], "node-role.kubernetes.io/control-plane");
        assert_eq!(nodes[2]["spec"]["podCIDR"], "10.244.2.0/24");

        let ready = self.metric("nestkube_node_ready");
        assert!(ready.len() == 3 && ready.iter().all(|series| series.ends_with(" 1")), "{ready:?}");
        assert_has(
            &ready[1],
            &["localcluster=\"demo\"", "namespace=\"default\"", "node=\"worker-1\"", "pool=\"demo-pool\""],
        );
        eventually("the stages", 60, || {
            when(self.metric("nestkube_provision_duration_seconds_count"), |it| it.len() == 5)
        });
        assert!(self.metric("nestkube_cluster_requested_cpus")[0].ends_with(" 6"));
        assert_has(&self.installation.run("status demo").ok(), &["demo is Ready: 3 of 3", "10.213.0.12", "Resolving"]);
        assert_has(&self.installation.run("up demo").ok(), &["export KUBECONFIG=", "kubectl get nodes"]);
        self.host.wait_for_event("Normal", "DNSHealthy", &["3 nodes"]);

        let dns_nodes: BTreeSet<String> = self
            .system()
            .list("pods -l k8s-app=kube-dns")
            .iter()
            .map(|pod| pod["spec"]["nodeName"].to_string())
            .collect();
        assert_eq!(dns_nodes.len(), 2);
        eventually("tokens and task Secrets to go", PATIENCE, || {
            when(
                [self.system().names("secrets"), self.host.within("nestkube-system").names("secrets")].concat(),
                Vec::is_empty,
            )
        });
        NODES.iter().for_each(|node| forks::assert_clock_is_right(&self.installation, "demo", node));
        assert_eq!(self.on("worker-1", "ls /etc/kubernetes/pki"), "ca.crt\n");
        let rotated = self
            .on(NODES[0], "grep -c ': /var/lib/kubelet/pki/kubelet-client-current.pem$' /etc/kubernetes/kubelet.conf");
        assert_eq!(rotated, "2\n", "the first kubelet would not find its next certificate");
        if self.host.get("lc/demo")["status"]["accelerator"] == "Emulated" {
            assert_has(
                &self.on("worker-1", "cat /sys/kernel/debug/sched/*{features,slice_ns}"),
                &["NO_WAKEUP_PREEMPTION", "24000000"],
            );
        }
        let exit = self.installation.exec("demo", "worker-2", "echo out; echo err >&2; exit 7");
        assert_eq!((exit.status, exit.stdout.as_str(), exit.stderr.as_str()), (Some(7), "out\n", "err\n"));
        assert_has(
            &self.installation.run("logs demo worker-2").ok(),
            &["This node has joined the cluster", "--- journal"],
        );

        let elsewhere = format!(
            "ip netns exec outside {} --kubeconfig {} auth whoami",
            self.nested.program.display(),
            self.nested.kubeconfig.display()
        );
        let user = sh(&elsewhere).ok();
        assert!(user.contains("nestkube:admin:") && !user.contains("system:masters"), "{user}");
    }

    fn prometheus_has_data_for_every_panel_and_no_alert(&self) {
        stage("Prometheus");
        assert_metrics_are_clean(&self.installation.http("/metrics"));
        let prometheus = Prometheus::scraping(&self.installation.metrics_address());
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

    fn pods_reach_services_each_other_and_the_outside(&self) {
        stage("pods, Services and the outside");
        for node in NODES {
            self.nested.apply(&web_pod(&format!("on-{node}"), node));
        }
        self.nested.run("expose pod on-worker-2 --name web --port 80 --target-port 8080").ok();
        self.nested.run(&format!("wait --for=condition=Ready pods --all --timeout={PATIENCE}s")).ok();
        let service = self.nested.get("service/web")["spec"]["clusterIP"].as_str().unwrap().to_owned();
        for node in NODES {
            let script = "nslookup -type=a web.default.svc.cluster.local; nslookup -type=a outside.test; \
                          timeout 20 wget -qO- http://web/; timeout 20 wget -qO- http://outside.test/";
            let seen = eventually("the Service", PATIENCE, || {
                when(self.nested.exec(&format!("on-{node}"), script), |ran| ran.succeeded())
            });
            assert_has(&seen.stdout, &[&service, "203.0.113.1", "on-worker-2\n", "hello from outside"]);
        }
        assert_eq!(self.nested.run("logs on-worker-1").ok(), "on-worker-1\n");

        let mut forward = self
            .nested
            .command()
            .args(["port-forward", "on-worker-1", "18080:8080"])
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        eventually("the forwarded port", 120, || sh("busybox wget -qO- http://127.0.0.1:18080/").shows("on-worker-1"));
        forward.kill().unwrap();
        forward.wait().unwrap();
    }

    fn settled_it_causes_no_writes(&self) {
        stage("no writes while settled");
        self.host.wait("lc/demo", "Ready", "True", PATIENCE);
        let before = self.host.writes();
        for _ in 0..2 {
            let round = self.metric("nestkube_dns_probe_duration_seconds");
            let is_new = |now: &Vec<String>| now.iter().zip(&round).all(|(now, then)| now != then);
            eventually("a round of probes", 120, || when(self.metric("nestkube_dns_probe_duration_seconds"), is_new));
        }
        assert_eq!(self.host.writes(), before);
        assert_eq!(self.host.names("leases -A").len(), 2);
    }

    fn a_name_that_does_not_resolve_is_named(&self) {
        stage("dns.checkNames");
        self.set_dns(json!({"checkNames": ["outside.test", "vpn.test"]}));
        assert_has(&self.dns("False UpstreamFailed"), &["vpn.test: NXDOMAIN"]);
        self.set_dns(json!({"checkNames": ["outside.test"]}));
        self.dns("True Resolving");
    }

    fn dns_blocked_on_a_worker_is_named(&self) {
        stage("DNS blocked on one worker");
        // Only what this node's pods ask, so that a CoreDNS pod here still serves the others.
        self.on("worker-2", "nft add table ip block
            nft add chain ip block early '{ type filter hook prerouting priority -300; }'
            nft add rule ip block early ip saddr 10.244.2.0/24 ip daddr != 10.213.0.1 meta l4proto '{ tcp, udp }' th dport 53 drop");
        assert_has(&self.dns("False"), &["DNS fails on worker-2. ", "timed out"]);
        assert!(condition(&self.host.get("lc/demo"), "Ready").starts_with("False"));
        let failing: Vec<String> =
            self.metric("nestkube_dns_probe_success").into_iter().filter(|series| series.ends_with(" 0")).collect();
        assert!(
            !failing.is_empty() && failing.iter().all(|series| series.contains("node=\"worker-2\"")),
            "{failing:?}"
        );
        self.on("worker-2", "nft delete table ip block");
        self.dns("True Resolving");
    }

    fn a_stray_cni_config_is_named_and_repaired(&self) {
        stage("a stray CNI config");
        self.set_dns(json!({"repair": false}));
        let ipam =
            json!({"type": "host-local", "ranges": [[{"subnet": "10.88.0.0/16"}]], "routes": [{"dst": "0.0.0.0/0"}]});
        let bridge = json!({"type": "bridge", "bridge": "cni0", "isGateway": true, "ipMasq": true, "ipam": ipam});
        let stray = json!({"cniVersion": "1.0.0", "name": "stray", "plugins": [bridge]});
        for node in NODES {
            self.on(node, &format!("echo '{stray}' >/etc/cni/net.d/00-stray.conflist"));
        }
        self.system().run("delete pods -l k8s-app=kube-dns --wait=false").ok();
        assert_has(&self.dns("False CoreDNSOutsidePodCIDR"), &["10.88.0.", "10.244.0.0/16", "dns.repair is false"]);

        // The replacements may land on a node whose stray config no repair has reached yet.
        self.set_dns(json!({"repair": true}));
        let addresses = || {
            self.system()
                .list("pods -l k8s-app=kube-dns")
                .iter()
                .map(|pod| pod["status"]["podIP"].to_string())
                .collect::<Vec<_>>()
        };
        eventually("CoreDNS to be in the pod range", PATIENCE, || {
            when(addresses(), |all| all.len() == 2 && all.iter().all(|it| it.contains("10.244.")))
        });
        self.dns("True Resolving");
        self.host.wait_for_event("Warning", "RepairingDNS", &["/etc/cni/net.d.stray"]);
        let moved: String = NODES
            .map(|node| self.on(node, "ls /etc/cni/net.d.stray || true; rm -f /etc/cni/net.d/00-stray.conflist"))
            .concat();
        assert_has(&moved, &["00-stray.conflist"]);
    }

    fn survives_the_death_of_serve(&self, flags: &[&str]) {
        stage("SIGKILL for serve");
        self.host.wait("lc/demo", "Ready", "True", PATIENCE);
        let processes = self.installation.host_processes();
        assert_eq!(processes.len(), 4);
        self.installation.kill_serve();

        assert_eq!(self.nested.names("nodes"), NODES);
        let script = "nslookup -type=a kubernetes.default.svc.cluster.local; nslookup -type=a while-down.gateway.nestkube.internal";
        eventually("DNS without serve", 120, || self.nested.exec("on-worker-1", script).shows("Address: 10.213.0.1\n"));
        self.installation.run("list").refused(&["`nestkube serve` is not running"]);

        self.installation.serve(&[flags, &[ASKING]].concat());
        // A new generation, so that the old status cannot pass for the new operator's.
        self.set_dns(json!({"checkNames": null}));
        self.host.wait("lc/demo", "Ready", "True", PATIENCE);
        assert_eq!(self.installation.host_processes(), processes);
        assert_eq!(self.on("worker-1", "hostname"), "worker-1\n");
    }

    fn shrinks_despite_a_disruption_budget(&self) {
        stage("scaling down");
        self.nested.run("create poddisruptionbudget keep --selector pod=on-worker-2 --min-available 1").ok();
        self.host.patch("nodepool/demo-pool", json!({"spec": {"drainTimeout": "1h"}})).ok();
        self.host.run("scale nodepool/demo-pool --replicas=1").ok();
        eventually("worker-2 to be held", PATIENCE, || {
            let (ready, nodes) = (condition(&self.host.get("nodepool/demo-pool"), "Ready"), self.nested.names("nodes"));
            when((ready, nodes), |(ready, nodes)| {
                ready.contains("pod default/on-worker-2 cannot be evicted") && *nodes == NODES
            })
        });
        assert_eq!(self.nested.get("node/worker-2")["spec"]["unschedulable"], true);

        self.host.patch("nodepool/demo-pool", json!({"spec": {"drainTimeout": "1s"}})).ok();
        self.host.wait("nodepool/demo-pool", "Ready", "True", PATIENCE);
        self.host.wait_for_event("Warning", "DrainTimedOut", &["worker-2", "default/on-worker-2"]);
        eventually("the Node to go", PATIENCE, || when(self.nested.names("nodes"), |nodes| *nodes == NODES[..2]));
        self.host.wait("lc/demo", "Ready", "True", PATIENCE);
        assert_eq!((self.installation.host_processes().len(), self.metric("nestkube_node_ready").len()), (3, 2));
    }
}
