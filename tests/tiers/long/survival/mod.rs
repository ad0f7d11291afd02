//! Clusters that are broken and changed while a client writes to them.

mod control_plane;
mod workers;

use serde_json::{Value, json};

use crate::{
    cluster::{TIMEOUT, work::pod_with_volume},
    support::{Installation, Kubectl, Writer, cluster, eventually, stage, when},
};

/// For a change that boots nodes one after the other.
const LONG: u64 = 2400;

/// The cluster `a`.
struct Subject {
    installation: Installation,
    host: Kubectl,
    nested: Kubectl,
    writer: Writer,
}

impl Subject {
    fn boot(spec: Value) -> Self {
        stage("creating");
        let installation = Installation::new();
        let host = installation.serve(&[]);
        host.apply(&cluster("a", spec));
        host.wait("lc/a", "Ready", "True", LONG);
        let nested = installation.nested("a");
        Self { writer: Writer::start(&nested), installation, host, nested }
    }

    fn set(&self, spec: Value) {
        self.host.patch("lc/a", json!({"spec": spec})).ok();
    }

    fn wait_until_ready(&self) {
        self.host.wait("lc/a", "Ready", "True", LONG);
    }

    fn on(&self, node: &str, script: &str) -> String {
        self.installation.exec("a", node, script).ok()
    }

    fn status(&self) -> Value {
        self.host.get("lc/a")["status"].take()
    }

    /// Starts the Deployment `keeper`, whose pod has a volume, and writes there.
    fn keep_a_story(&self) {
        let pod = pod_with_volume(&self.nested, "keeper", "");
        let template = json!({"metadata": {"labels": {"pod": "keeper"}}, "spec": pod["spec"]});
        let spec = json!({"selector": {"matchLabels": {"pod": "keeper"}}, "template": template});
        self.nested.apply(
            &json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "keeper"}, "spec": spec}),
        );
        self.in_keeper("echo story >/data/story; sync");
    }

    fn in_keeper(&self, script: &str) -> String {
        let script = format!("timeout 30 sh -ec '{script}'");
        let run = || self.nested.exec("deployment/keeper", &script);
        eventually("the keeper's pod", TIMEOUT, || when(run(), |ran| ran.succeeded())).stdout
    }

    fn end(self) {
        self.writer.assert_nothing_is_lost();
        self.installation.run("down a").ok();
        self.installation.assert_holds_no_cluster();
    }
}
