//! Snapshots, forks and hibernation of a cluster that runs a pod.

use serde_json::{Value, json};

use super::{PATIENCE, survival::Fork, work};
use crate::support::{Installation, Kubectl, assert_has, condition, eventually, fork, processes, stage, when};

pub fn assert_clock_is_right(installation: &Installation, cluster: &str, node: &str) {
    let now = || nestkube::api::Timestamp::now().as_second();
    let (before, time) = (now(), installation.exec(cluster, node, "date +%s").ok().trim().parse().unwrap());
    assert!((before - 15..=now() + 15).contains(&time), "{node}'s clock shows {time} at {before}");
}

/// The id and the restarts of a pod's container.
pub fn container(nested: &Kubectl, pod: &str) -> [Value; 2] {
    let status = &nested.get(&format!("pod/{pod}"))["status"]["containerStatuses"][0];
    assert!(status["containerID"].is_string(), "{status}");
    [status["containerID"].clone(), status["restartCount"].clone()]
}

/// Adds a word to a ConfigMap, and to a file in a pod.
pub fn write(nested: &Kubectl, pod: &str, word: &str) {
    nested.run(&format!("create configmap story-{word}")).ok();
    nested.exec(pod, &format!("echo {word} >>/story")).ok();
}

#[track_caller]
pub fn assert_story(nested: &Kubectl, pod: &str, words: &[&str]) {
    assert_eq!(Vec::from_iter(nested.exec(pod, "cat /story").ok().lines()), words);
    let mut maps = nested.names("configmaps");
    maps.retain(|name| name.starts_with("story-"));
    assert!(maps.len() == words.len() && words.iter().all(|word| maps.contains(&format!("story-{word}"))), "{maps:?}");
}

/// A cluster that has been captured as the snapshot `golden`.
pub struct Parent<'a> {
    installation: &'a Installation,
    host: &'a Kubectl,
    nested: Kubectl,
    pod: &'a str,
    container: [Value; 2],
}

impl<'a> Parent<'a> {
    pub fn capture(installation: &'a Installation, host: &'a Kubectl, name: &str, pod: &'a str) -> Self {
        stage("a snapshot");
        let (nested, processes) = (installation.nested(name), installation.host_processes());
        write(&nested, pod, "parent");
        let before = container(&nested, pod);
        assert_has(&installation.run(&format!("snapshot {name} golden")).ok(), &["nestkube fork golden"]);
        installation.run(&format!("snapshot {name} golden")).refused(&["already exists"]);

        host.wait(&format!("lc/{name}"), "Ready", "True", PATIENCE);
        assert_eq!((installation.host_processes(), container(&nested, pod)), (processes, before.clone()));
        assert_clock_is_right(installation, name, "control-plane-0");
        write(&nested, pod, "later");
        Self { installation, host, nested, pod, container: before }
    }

    /// With `user`'s kubeconfig, at the address of the cluster `name`.
    fn knock(&self, user: &Kubectl, name: &str) {
        let endpoint = self.host.get(&format!("lc/{name}"))["status"]["endpoint"].take();
        user.run(&format!("get pods --tls-server-name kubernetes --server {}", endpoint.as_str().unwrap()))
            .refused(&["Forbidden"]);
    }

    /// `flags` are those of `serve`. The forks take turns, since two emulated control planes can starve each other.
    pub fn lives_on_in_two_forks(&self, flags: &[&str]) {
        let (installation, host, pod) = (self.installation, self.host, self.pod);
        stage("a fork");
        host.apply(&fork("left", "golden", json!({"registries": {"local": {}}})));
        host.wait("lc/left", "Ready", "True", PATIENCE);
        let (left, random) = self.is_continued_by("left");
        write(&left, pod, "left");
        left.exec("reader", "echo left >>/data/story; sync").ok();
        self.knock(&self.nested, "left");

        stage("hibernation");
        let kubeconfig = installation.run("kubeconfig left").ok();
        host.patch("lc/left", json!({"spec": {"powerState": "Hibernated"}})).ok();
        host.wait("lc/left", "Ready", "False Hibernated", PATIENCE);
        assert!(condition(&host.get("lc/left"), "Reconciling").starts_with("False"));
        eventually("no QEMU", 30, || when(processes(), |all| !all.values().any(|it| it.starts_with("qemu-system"))));

        stage("another fork");
        assert_has(&installation.run("fork golden right").ok(), &["export KUBECONFIG="]);
        // Its forks no longer need it.
        host.run("delete lcs/golden --timeout=2m").ok();
        let (right, other_random) = self.is_continued_by("right");
        assert_ne!(random, other_random);
        self.knock(&left, "right");
        assert_eq!(host.names("nodepools"), ["left-pool", "right-pool"]);
        installation.run("down right").ok();

        stage("resuming");
        host.patch("lc/left", json!({"spec": {"powerState": "Running"}})).ok();
        host.wait("lc/left", "Ready", "True", PATIENCE);
        assert_story(&left, pod, &["parent", "left"]);
        assert_eq!(container(&left, pod), self.container);
        assert_eq!(installation.run("kubeconfig left").ok(), kubeconfig);
        assert_clock_is_right(installation, "left", "worker-1");
        self.knock(&right, "left");

        let left = Fork { installation, host, name: "left" };
        left.a_guests_flush_reaches_the_hosts_disk();
        left.outlives_a_power_cut(flags);
        left.restarts_a_dead_worker();
        left.replaces_a_worker_that_stays_not_ready();
        work::assert_both_images_run(installation, host, "left", &["worker-2"]);
        left.stops_cleanly_and_keeps_its_disks();
        installation.run("down left").ok();
    }

    /// Checks that a new fork has what was captured and no more. Returns its kubectl, and random bytes from it.
    fn is_continued_by(&self, name: &str) -> (Kubectl, String) {
        let nested = self.installation.nested(name);
        ["control-plane-0", "worker-1"].iter().for_each(|node| assert_clock_is_right(self.installation, name, node));
        assert_story(&nested, self.pod, &["parent"]);
        assert_eq!(nested.exec("reader", "cat /data/story").ok(), "from worker-2\n");
        assert_eq!(container(&nested, self.pod), self.container);
        let script = "dmesg | grep -q 'reseeded due to virtual machine fork'; head -c 16 /dev/urandom | base64";
        (nested, self.installation.exec(name, "worker-1", script).ok())
    }
}
