//! Real VMs on several hosts, each a network namespace with an agent and a state folder of its own.

use std::{collections::BTreeMap, fs};

use nestkube::{api::addressing::TUNNEL_PORT, host::files};
use serde_json::{Value, json};

use crate::{
    cluster::{TIMEOUT, web_pod},
    support::{
        HostCluster, Installation, Kubectl, Ran, Writer, assert_has, cluster, condition, eventually, kill, process_in,
        run, sh, snapshot, stage, when,
    },
};

const LONG: u64 = 2400;

/// The spread cluster `a`.
struct Spread {
    site: HostCluster,
    user: Installation,
    nested: Kubectl,
    hosts: BTreeMap<String, String>,
}

impl Spread {
    fn boot(hosts: &[&str], mut spec: Value) -> Self {
        stage("creating");
        let mut site = HostCluster::start();
        site.add_node("operator", 8, "16Gi");
        hosts.iter().for_each(|host| site.add_host(host));
        site.admin.run("label node operator role=operator").ok();
        let operator = "operator.replicas=1,operator.nodeSelector.role=operator,operator.hostLostAfter=20s";
        site.install("helm4", &format!("--set allowEmulation=true,agent.kvm=None,{operator}"));
        (spec["placement"], spec["expose"]) = (json!({"policy": "Spread"}), json!({"type": "NodePort"}));
        site.admin.apply(&cluster("a", spec));
        site.admin.wait("lc/a", "Ready", "True", LONG);
        let (user, secret) = (Installation::without_images(), site.admin.get("secret/a-kubeconfig"));
        let kubeconfig = user.root.path().join("external");
        let texts = nestkube::k8s::cache::secret_text(&serde_json::from_value(secret).unwrap());
        fs::write(&kubeconfig, &texts["external"]).unwrap();
        Self { nested: user.kubectl(kubeconfig), hosts: site.hosts_of("a"), site, user }
    }

    fn on(&self, node: &str, script: &str) -> Ran {
        let mut command = self.user.command();
        command.arg("--kubeconfig").arg(&self.site.admin.kubeconfig);
        run(command.args(["exec", "a", node, "--", "sh", "-ec", script]), &[])
    }

    /// Takes each pod's name and its node.
    fn start_pods(&self, pods: &[(&str, &str)]) {
        for (pod, node) in pods {
            eventually("the default service account", TIMEOUT, || {
                self.nested.send("apply", &web_pod(pod, node)).shows(pod)
            });
        }
        self.nested.run(&format!("wait pods --all --for=condition=Ready --timeout={TIMEOUT}s")).ok();
    }

    fn folders(&self, host: &str, kind: &str) -> Vec<std::path::PathBuf> {
        files::entries(&self.site.state_on(host).join(kind)).unwrap()
    }

    /// Its processes run on, and hear nothing.
    fn unplug(&self, host: &str) {
        self.site.set_deaf(host, true);
        sh(&format!("ip -n {host} route add blackhole 0.0.0.0/1")).ok();
    }
}

#[test]
fn a_cluster_over_two_hosts_moves_a_file_reports_a_partition_and_outlives_a_host() {
    let a = Spread::boot(&["one", "two"], json!({"workers": {"replicas": 1}}));
    let (host, nested, [home, away]) =
        (&a.site.admin, &a.nested, ["control-plane-0", "worker-1"].map(|it| &a.hosts[it]));
    assert_ne!(home, away);
    assert_has(&a.on("worker-1", "hostname; curl -sS http://outside.test/").ok(), &["worker-1", "hello from outside"]);
    host.apply(&snapshot("s", "a"));
    assert_has(&host.wait("lcs/s", "Stalled", "True SnapshotRefused", 60), &["spread over the hosts one, two"]);
    host.run("delete lcs/s").ok();

    stage("10 MB from pod to pod");
    a.start_pods(&[("near", "control-plane-0"), ("far", "worker-1")]);
    let digest = nested.exec("far", "head -c 10000000 /dev/urandom | tee /tmp/file | sha256sum").ok();
    let fetch = format!("timeout 300 wget -qO- http://{}:8080/file | sha256sum", nested.pod_address("far"));
    assert_eq!(nested.exec("near", &fetch).ok(), digest);
    nested.run("expose pod far --type NodePort --port 8080").ok();
    let node_port = nested.get("service/far")["spec"]["ports"][0]["nodePort"].take();
    let ports = json!([{"name": "far", "nodePort": node_port, "hostPort": 8080}]);
    host.patch("lc/a", json!({"spec": {"network": {"ports": ports}}})).ok();
    let url = a.user.run(&format!("service url a far --timeout 5m --kubeconfig {}", host.kubeconfig.display())).ok();
    eventually("the URL", TIMEOUT, || sh(&format!("timeout 20 busybox wget -qO- {url}")).shows("far"));

    stage("a partition");
    let drop = format!(
        "table ip cut {{ chain it {{ type filter hook forward priority 0; udp dport {TUNNEL_PORT} drop; }}; }}"
    );
    sh(&format!("ip netns exec {away} nft '{drop}'")).ok();
    let said = eventually("DNSHealthy to name the worker", TIMEOUT, || {
        when(condition(&host.get("lc/a"), "DNSHealthy"), |it| !it.starts_with("True") && it.contains("worker-1"))
    });
    stage(&said);
    sh(&format!("ip netns exec {away} nft delete table ip cut")).ok();
    host.wait("lc/a", "Ready", "True", TIMEOUT);

    stage("the worker's host is lost");
    let (writer, stale) = (Writer::start(nested), a.folders(away, "vms").remove(0));
    a.unplug(away);
    host.wait_until_gone("nodevm/a-1", LONG);
    host.wait_for_event("Warning", "HostLost", &["replacing worker-1", away]);
    host.wait("lc/a", "Ready", "True", LONG);
    assert_eq!(a.site.hosts_of("a"), ["control-plane-0", "worker-2"].map(|it| (it.to_owned(), home.clone())).into());

    stage("it returns, at first without its agent");
    let agent = a.site.kubelet.process(a.site.agent_pod(away)["metadata"]["name"].as_str().unwrap());
    sh(&format!("kill -STOP {agent}; ip -n {away} route delete blackhole 0.0.0.0/1")).ok();
    let gateway = process_in(&a.folders(away, "sites")[0]).unwrap();
    let ping = |address: &str| sh(&format!("nsenter -t {gateway} -n busybox ping -c 1 -W 5 {address}")).succeeded();
    assert!(ping("10.213.0.11") && !ping("10.213.0.10"));
    assert_eq!(nested.names("nodes"), ["control-plane-0", "worker-2"]);
    sh(&format!("kill -CONT {agent}")).ok();
    eventually("the tombstones to go", TIMEOUT, || {
        when(host.get(&format!("vmhost/{away}")), |it| {
            ["tombstones", "abandoned"].iter().all(|map| it["spec"][map].as_object().is_none_or(|it| it.is_empty()))
        })
    });
    assert!(stale.exists() && process_in(&stale).is_none() && a.folders(away, "sites").is_empty());
    writer.assert_nothing_is_lost();
    host.run("delete lc/a --timeout=120s").ok();
    eventually("the kept disk to go", TIMEOUT, || when(stale.exists(), |exists| !exists));
}

#[test]
fn policies_hold_across_two_hosts() {
    let a = Spread::boot(&["one", "two"], json!({"workers": {"replicas": 1}}));
    assert_ne!(a.hosts["control-plane-0"], a.hosts["worker-1"]);
    a.start_pods(&[("friend", "control-plane-0"), ("stranger", "control-plane-0"), ("server", "worker-1")]);
    let fetch = format!("wget -T 5 -qO- {}:8080 2>/dev/null || true", a.nested.pod_address("server"));
    let assert_served = |expected: [bool; 2]| {
        let served = || ["friend", "stranger"].map(|pod| a.nested.exec(pod, &fetch).ok() == "server\n");
        eventually("the policies to apply", TIMEOUT, || when(served(), |served| *served == expected));
    };
    let only = |pod: &str| json!({"matchLabels": {"pod": pod}});
    let set_policy = |spec: Value| {
        a.nested.apply(&json!({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "it"}, "spec": spec}));
    };
    assert_served([true, true]);
    set_policy(
        json!({"podSelector": only("server"), "policyTypes": ["Ingress"], "ingress": [{"from": [{"podSelector": only("friend")}]}]}),
    );
    assert_served([true, false]);
    set_policy(
        json!({"podSelector": only("friend"), "policyTypes": ["Egress"], "egress": [{"to": [{"podSelector": only("stranger")}]}]}),
    );
    assert_served([false, true]);
    a.site.admin.run("delete lc/a --timeout=120s").ok();
}

#[test]
fn a_spread_control_plane_keeps_answering_on_the_same_kubeconfig_without_its_first_host() {
    let a = Spread::boot(&["one", "two", "three"], json!({"controlPlane": {"replicas": 3}}));
    assert_eq!(a.site.admin.names("clustersites").len(), 3);
    let (writer, first) = (Writer::start(&a.nested), &a.hosts["control-plane-0"]);

    stage("the first host is lost");
    a.unplug(first);
    kill(process_in(&a.folders(first, "vms")[0]).unwrap());
    writer.wait_for_writes(10);
    a.site.admin.wait("lc/a", "InfrastructureReady", "Unknown AgentSilent", TIMEOUT);
    a.site.admin.wait("lc/a", "ControlPlaneReady", "True", TIMEOUT);
    eventually("node access", TIMEOUT, || a.on("control-plane-2", "hostname").shows("control-plane-2"));
    writer.assert_nothing_is_lost();
    a.site.admin.run("delete lc/a --timeout=180s").ok();
}
