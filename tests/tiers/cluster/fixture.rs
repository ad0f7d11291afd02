//! What a test of this tier works on: one Ready cluster, in an installation of its own.

use std::{path::PathBuf, rc::Rc};

use serde_json::{Value, json};

use super::{TIMEOUT, sample};
use crate::support::{Installation, Kubectl, eventually, fork, host_state, stage, when};

/// Dropping the last cluster of an installation ends its processes and removes its files, also after a panic.
pub struct Cluster {
    pub installation: Rc<Installation>,
    /// For the host API.
    pub host: Kubectl,
    /// For the cluster's own API.
    pub nested: Kubectl,
    pub name: &'static str,
}

impl Cluster {
    /// The cluster `fork`, with the NodePool `fork-pool` and all that [`sample`] lists. It boots the sample first if
    /// there is no snapshot to reuse.
    pub fn fork_of_sample() -> Self {
        Self::fork_of_sample_with(&[], json!({}))
    }

    /// Likewise, with these flags for `serve`, and this spec for the LocalCluster.
    pub fn fork_of_sample_with(flags: &[&str], spec: Value) -> Self {
        let installation = sample::installation_with_snapshot();
        stage("forking");
        let host = installation.serve(flags);
        host.apply(&fork("fork", sample::SNAPSHOT, spec));
        Self::once_ready(Rc::new(installation), host, "fork", TIMEOUT)
    }

    /// Waits for a LocalCluster that has been created.
    pub fn once_ready(installation: Rc<Installation>, host: Kubectl, name: &'static str, seconds: u64) -> Self {
        host.wait(&format!("lc/{name}"), "Ready", "True", seconds);
        Self { nested: installation.nested(name), installation, host, name }
    }

    /// The LocalCluster.
    #[track_caller]
    pub fn object(&self) -> Value {
        self.host.get(&format!("lc/{}", self.name))
    }

    /// Merges `spec` into the LocalCluster's.
    #[track_caller]
    pub fn set(&self, spec: Value) {
        self.host.patch(&format!("lc/{}", self.name), json!({"spec": spec})).ok();
    }

    /// The NodePool, as kubectl names it.
    pub fn pool(&self) -> String {
        format!("nodepool/{}-pool", self.name)
    }

    /// Merges `spec` into the NodePool's.
    #[track_caller]
    pub fn set_pool(&self, spec: Value) {
        self.host.patch(&self.pool(), json!({"spec": spec})).ok();
    }

    /// Waits until a condition of the LocalCluster starts with `expected`, and returns all of it. Nodes may boot meanwhile.
    #[track_caller]
    pub fn wait(&self, kind: &str, expected: &str) -> String {
        self.host.wait(&format!("lc/{}", self.name), kind, expected, 2 * TIMEOUT)
    }

    /// Runs a shell script on a node, and returns its output.
    #[track_caller]
    pub fn on(&self, node: &str, script: &str) -> String {
        self.installation.exec(self.name, node, script).ok()
    }

    /// For the cluster's own `kube-system`.
    pub fn system(&self) -> Kubectl {
        self.nested.within("kube-system")
    }

    /// The series of one of `serve`'s metrics.
    pub fn metric(&self, name: &str) -> Vec<String> {
        let (metrics, prefix) = (self.installation.http("/metrics"), format!("{name}{{"));
        metrics.lines().filter(|line| line.starts_with(&prefix)).map(String::from).collect()
    }

    /// The host's folder of the VM in this slot.
    pub fn vm_folder(&self, slot: u8) -> PathBuf {
        self.installation.folder_of(&self.host, &format!("{}-{slot}", self.name))
    }

    /// Removes worker-2. That pays off before a test reboots the whole cluster.
    pub fn scale_to_one_worker(&self) {
        stage("scaling down to one worker");
        self.set_pool(json!({"replicas": 1}));
        self.host.wait(&self.pool(), "Ready", "True", TIMEOUT);
        self.nested.wait_until_gone("node/worker-2", TIMEOUT);
        self.system().run(&format!("rollout status deployment/coredns --timeout={TIMEOUT}s")).ok();
        self.wait("Ready", "True");
    }

    /// For a cluster that has been deleted.
    #[track_caller]
    pub fn assert_has_no_series(&self) {
        let label = format!("localcluster=\"{}\"", self.name);
        eventually("its series to go", 60, || when(self.installation.http("/metrics"), |it| !it.contains(&label)));
    }

    /// For an installation whose clusters and snapshots have all been deleted.
    #[track_caller]
    pub fn assert_installation_is_empty(&self) {
        self.installation.assert_holds_no_cluster();
        let left = self.host.names("lc,nodepools,nodevms,clustersites,hostsnapshots,secrets -A");
        assert_eq!(left, Vec::<String>::new());
    }

    /// Deletes the last cluster of an installation that has no snapshot, and stops `serve`. `host_before` is
    /// [`host_state`] from before the fork was made.
    pub fn delete_and_assert_nothing_is_left(self, host_before: &str) {
        stage("deleting");
        self.installation.run(&format!("down {}", self.name)).ok();
        self.assert_installation_is_empty();
        self.assert_has_no_series();
        self.installation.stop_serve();
        eventually("the host to be as it was", 30, || when(host_state(), |after| after == host_before));
    }
}
