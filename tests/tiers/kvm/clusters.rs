//! Clusters on KVM, as an ordinary user makes them: their images come from afar, and their clocks survive restores.

use serde_json::{Value, json};

use super::{
    RELEASE, TIMEOUT,
    debian::{Debian, STATE},
    release,
};
use crate::support::{
    PublicRegistry, READ_CLOCKS, assert_clocks_run, assert_has, cluster, eventually, fork, image_archive, scratch,
    stage,
};

/// A cluster on the host.
pub struct Cluster<'a> {
    pub host: &'a Debian,
    pub name: String,
}

impl<'a> Cluster<'a> {
    /// `nestkube` is the program that makes it.
    pub fn up(host: &'a Debian, nestkube: &str, manifest: &Value) -> Self {
        let cluster = Self { host, name: manifest["metadata"]["name"].as_str().unwrap().into() };
        stage(&format!("creating {}", cluster.name));
        host.timed(&format!("{nestkube} up -f -"), &manifest.to_string());
        assert_eq!(cluster.manage(&format!("get lc/{} -o jsonpath={{.status.accelerator}}", cluster.name)), "KVM");
        cluster
    }

    /// Runs kubectl against the host API.
    fn manage(&self, words: &str) -> String {
        self.host.sh(&format!("kubectl --kubeconfig {STATE}/host.kubeconfig {words}")).ok()
    }

    /// The command line of a kubectl for the inside of the cluster.
    pub fn kubectl(&self) -> String {
        format!("kubectl --kubeconfig {STATE}/kubeconfigs/default.{}", self.name)
    }

    fn run_pod(&self, node: &str, image: &str) {
        stage(&format!("a pod from {image}"));
        let container = json!({"name": "main", "image": image, "command": ["/bin/busybox", "sleep", "1d"]});
        let spec = json!({"nodeName": node, "containers": [container]});
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "busy"}, "spec": spec});
        let apply = format!("{} apply -f -", self.kubectl());
        eventually("the service account", TIMEOUT, || self.host.sh_with_input(&apply, &pod.to_string()).shows("busy"));
        self.host.sh(&format!("{} wait --for=condition=Ready pod/busy --timeout=5m", self.kubectl())).ok();
    }

    fn set_power_state(&self, state: &str, condition: &str) {
        stage(&format!("powerState: {state}"));
        self.manage(&format!("patch lc/{} --type=merge -p '{}'", self.name, json!({"spec": {"powerState": state}})));
        self.manage(&format!("wait lc/{} --for=condition={condition} --timeout=10m", self.name));
    }

    fn assert_time_passes(&self, nodes: &[&str]) {
        stage(&format!("the clocks of {}", self.name));
        for node in nodes {
            let exec = format!("nestkube exec {} {node} --", self.name);
            assert_clocks_run(&self.host.sh_with_input(&format!("{exec} bash -ec \"$(cat)\""), READ_CLOCKS).ok());
            // The guest's own clocks could agree and yet all be wrong, so the host times a sleep too.
            let script = format!("date +%s.%N; {exec} bash -c 'sleep 1; date +%s.%N'; date +%s.%N");
            let times = Vec::from_iter(self.host.sh(&script).ok().lines().map(|time| time.parse::<f64>().unwrap()));
            let [before, guest, after] = times[..] else { panic!("{times:?}") };
            assert!((1.0..10.0).contains(&(after - before)), "`sleep 1` on {node}: {times:?}");
            assert!((before - 3.0..after + 3.0).contains(&guest), "the date on {node}: {times:?}");
        }
        let work = "usage() { read -r _ microseconds </sys/fs/cgroup/cpu.stat; echo $microseconds; }
                    before=$(usage); i=0; while [ $i -lt 50000 ]; do i=$((i + 1)); done; echo $(($(usage) - before))";
        let used =
            self.host.sh_with_input(&format!("{} exec busy -- /bin/busybox sh -c \"$(cat)\"", self.kubectl()), work);
        let microseconds: u64 = used.ok().trim().parse().unwrap();
        assert!(microseconds > 10_000, "a busy pod has used {microseconds} µs of CPU");
    }
}

#[test]
fn two_nodes_pull_from_a_far_registry_and_keep_time_through_a_snapshot_a_fork_and_hibernation() {
    let nodes = ["control-plane-0", "worker-1"];
    let (folder, host) = (scratch(), Debian::start());
    let registry = PublicRegistry::start(folder.path());
    host.use_state("two-nodes", || {
        let image = registry.push(&image_archive(folder.path(), "far:1", "far", 8080), "far:1");
        let spec = json!({"workers": {"replicas": 1}, "registries": registry.spec()});
        let parent = Cluster::up(&host, "nestkube", &cluster("parent", spec));
        let kernel_arguments = host.sh("nestkube exec parent worker-1 -- cat /proc/cmdline").ok();
        assert!(!kernel_arguments.contains("mitigations=off"), "{kernel_arguments}");
        parent.run_pod("worker-1", &image);
        parent.manage("wait lc/parent --for=condition=EgressHealthy --timeout=2m");
        stage("a snapshot");
        host.sh("nestkube snapshot parent golden").ok();
        parent.manage("wait lc/parent --for=condition=Ready --timeout=5m");
        parent.assert_time_passes(&nodes);
        host.sh("nestkube down --all").ok();
    });

    let copy = Cluster::up(&host, "nestkube", &fork("copy", "golden", json!({"registries": registry.spec()})));
    copy.assert_time_passes(&nodes);
    let has_kvm = "nestkube exec copy worker-1 -- grep -cwE 'svm|vmx' /proc/cpuinfo || true";
    assert_eq!(host.sh(has_kvm).ok(), "0\n", "the node can run guests, and did not ask to");
    copy.set_power_state("Hibernated", "Hibernated");
    copy.set_power_state("Running", "Ready");
    copy.assert_time_passes(&nodes);
    assert_eq!(copy.manage("get nodevms -o jsonpath={.items[*].status.restarts}"), "0 0");
}

#[test]
fn a_snapshot_that_the_release_made_forks_with_right_clocks() {
    let host = Debian::start();
    host.use_state(RELEASE, || {
        host.send_file(&release(), "~/release");
        let parent = Cluster::up(&host, "~/release/nestkube", &cluster("parent", json!({})));
        parent.run_pod("control-plane-0", "nestkube.local/busybox:latest");
        stage("a snapshot");
        host.sh("~/release/nestkube snapshot parent golden; ~/release/nestkube down --all").ok();
    });

    let copy = Cluster::up(&host, "nestkube", &fork("copy", "golden", json!({})));
    copy.assert_time_passes(&["control-plane-0"]);
    // The release's certificate did not name the address that the kubeconfig has.
    let plain_client = format!(
        "grep -v tls-server-name {STATE}/kubeconfigs/default.copy >plain.kubeconfig
         kubectl --kubeconfig plain.kubeconfig get nodes"
    );
    assert_has(&host.sh(&plain_client).ok(), &["control-plane-0"]);
}
