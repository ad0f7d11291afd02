//! Power cuts at seeded moments. `NESTKUBE_SEED=n` picks other moments.

use std::{env, thread, time::Duration};

use serde_json::{Value, json};

use crate::{
    cluster::{Cluster, TIMEOUT, web_pod},
    support::{Installation, Kubectl, cluster, eventually, stage, when},
};

/// A timeout in seconds, for anything that boots a cluster.
const BOOT_TIMEOUT: u64 = 1800;

struct Cuts<'a> {
    installation: &'a Installation,
    random: fastrand::Rng,
}

impl<'a> Cuts<'a> {
    fn new(installation: &'a Installation) -> Self {
        let seed = env::var("NESTKUBE_SEED").map_or(1, |seed| seed.parse().expect("NESTKUBE_SEED is a number"));
        stage(&format!("NESTKUBE_SEED={seed}"));
        Self { installation, random: fastrand::Rng::with_seed(seed) }
    }

    /// Cuts the power at some moment of the next `seconds`, and starts `serve` again.
    fn cut_within(&mut self, seconds: u64, event: &str) {
        let delay = Duration::from_millis(self.random.u64(..seconds * 1000));
        stage(&format!("a power cut {delay:.1?} after {event}"));
        thread::sleep(delay);
        self.installation.cut_power();
        self.installation.serve(&[]);
    }
}

/// Waits until the VM runs another try of its task than `earlier`, or has finished it. Returns the try's id.
fn next_try(host: &Kubectl, vm: &str, earlier: &Value) -> Value {
    let task = || host.get(&format!("nodevm/{vm}"))["status"]["task"].take();
    let is_new = |task: &Value| task["state"] == "Succeeded" || task["state"] == "Running" && task["id"] != *earlier;
    eventually("a task to begin", BOOT_TIMEOUT, || when(task(), is_new))["id"].take()
}

/// Checks that the cluster comes back from a cut, that its sandboxes can be removed, and that a new pod resolves names.
fn assert_recovers(host: &Kubectl, name: &str, nested: &Kubectl) {
    host.wait(&format!("lc/{name}"), "Ready", "False", BOOT_TIMEOUT);
    host.wait(&format!("lc/{name}"), "Ready", "True", BOOT_TIMEOUT);
    nested.within("kube-system").run(&format!("delete pods -l k8s-app=kube-dns --timeout={TIMEOUT}s")).ok();
    eventually("a new pod", TIMEOUT, || nested.send("apply", &web_pod("new", "worker-1")).shows("pod/new"));
    eventually("it to resolve a name", TIMEOUT, || {
        nested.exec("new", "nslookup -type=a kubernetes.default.svc.cluster.local").shows("10.96.0.1\n")
    });
    nested.run(&format!("delete pod new --timeout={TIMEOUT}s")).ok();
    host.wait(&format!("lc/{name}"), "Ready", "True", TIMEOUT);
}

#[test]
fn a_cluster_that_loses_power_during_init_and_join_becomes_ready() {
    let installation = Installation::new();
    let (host, mut cuts) = (installation.serve(&[]), Cuts::new(&installation));
    host.apply(&cluster("a", json!({"workers": {"replicas": 1}})));

    // As many cuts as a failing init gets tries.
    let mut init = Value::Null;
    for seconds in [5, 20, 40] {
        init = next_try(&host, "a-0", &init);
        cuts.cut_within(seconds, "init began");
    }
    next_try(&host, "a-1", &Value::Null);
    cuts.cut_within(20, "the join began");
    host.wait("lc/a", "Ready", "True", BOOT_TIMEOUT);
    let nested = installation.nested("a");
    cuts.cut_within(5, "Ready");
    assert_recovers(&host, "a", &nested);
}

#[test]
fn a_cluster_that_loses_power_while_pods_start_and_again_while_it_boots_becomes_ready() {
    let fork = Cluster::fork_of_sample();
    fork.scale_to_one_worker();
    let mut cuts = Cuts::new(&fork.installation);
    fork.system().run("rollout restart deployment/coredns").ok();
    cuts.cut_within(30, "pods were created");
    fork.wait("Ready", "False");
    fork.wait("InfrastructureReady", "True");
    cuts.cut_within(90, "the nodes booted");
    assert_recovers(&fork.host, fork.name, &fork.nested);
}
