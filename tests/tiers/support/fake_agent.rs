//! A fake agent that a test drives by hand. It writes the statuses that an agent would, with the token of an agent's
//! Pod.

use serde_json::{Value, json};

use super::{FAKE_NODE, HostCluster, Kubectl, SYSTEM, eventually, when};

pub const HOST: &str = FAKE_NODE;

pub struct FakeAgent {
    pub agent: Kubectl,
    node: String,
}

pub fn wait_for(host: &Kubectl, object: &str) -> Value {
    eventually(object, 60, || when(host.get(object), Value::is_object))
}

impl FakeAgent {
    pub fn register(site: &HostCluster, node: &str, accelerator: &str) -> Self {
        let agent = site.as_pod(&site.agent_pod(node));
        let now = nestkube::api::Timestamp::now().strftime("%FT%T.000000Z").to_string();
        let spec = json!({"holderIdentity": node, "leaseDurationSeconds": 86400, "renewTime": now});
        let metadata = json!({"name": format!("nestkube-agent-{node}")});
        let lease =
            json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec});
        agent.within(SYSTEM).send("create", &lease).ok();
        agent
            .send(
                "create",
                &json!({"apiVersion": "nestkube.dev/v1alpha1", "kind": "VMHost", "metadata": {"name": node}}),
            )
            .ok();
        let image = json!({
            "id": "0123", "architecture": "x86_64", "kubernetesVersion": "v1.34.3",
            "etcdTag": "3.5.16-0", "coreDNSTag": "v1.8.4", "probeProtocol": 1, "edition": 1,
        });
        let mut status =
            json!({"isNode": true, "architecture": "x86_64", "accelerator": accelerator, "images": [image]});
        status["acceleratorMessage"] = json!((accelerator != "KVM").then_some("/dev/kvm is missing"));
        let fake_agent = Self { agent, node: node.into() };
        fake_agent.report(&site.admin, &format!("vmhost/{node}"), status);
        fake_agent
    }

    /// Sets these fields of the status of an object in `host`'s namespace.
    pub fn report(&self, host: &Kubectl, object: &str, status: Value) {
        eventually("a status to be taken", 60, || {
            let mut found = wait_for(host, object);
            found["status"]["observedGeneration"] = found["metadata"]["generation"].clone();
            found["status"].as_object_mut().unwrap().extend(status.as_object().unwrap().clone());
            self.agent.within(&host.namespace).send("replace --subresource=status", &found).shows("replaced")
        });
    }

    /// Reports a cluster's gateway and its control plane's VM as running. Nothing answers behind its Service.
    pub fn bring_up(&self, host: &Kubectl, cluster: &str) {
        let site = format!("clustersite/{cluster}.{}", self.node);
        let network: nestkube::api::site::SiteNetwork =
            serde_json::from_value(wait_for(host, &site)["spec"]["network"].take()).unwrap();
        self.report(
            host,
            &site,
            json!({"ready": true, "accessInstalled": true, "nameService": network.name_service()}),
        );
        self.report(host, &format!("nodevm/{cluster}-0"), json!({"state": "Running", "address": "10.213.0.10"}));
    }

    /// Removes the finalizers of every NodeVM and ClusterSite that is being deleted in the namespace, until `object` is
    /// gone.
    pub fn release_until_gone(&self, host: &Kubectl, object: &str) {
        eventually(&format!("{object} to go"), 120, || {
            for held in
                host.list("nodevms,clustersites").iter().filter(|it| it["metadata"]["deletionTimestamp"].is_string())
            {
                let name = format!("{}/{}", held["kind"].as_str().unwrap(), held["metadata"]["name"].as_str().unwrap());
                self.agent.within(&host.namespace).patch(&name, json!({"metadata": {"finalizers": null}}));
            }
            when(host.get(object), Value::is_null)
        });
    }
}
