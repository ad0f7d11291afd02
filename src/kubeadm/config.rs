//! kubeadm's and the CNI's configuration. It is all written as JSON, so a user's text cannot add fields to it.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Taint;
use serde_json::{Value, json};

use super::{emulation, kubeconfig, node_setup, overrides, registry_config::RegistryConfig, token::Token};
use crate::api::{
    addressing::{API_PORT, Ranges, Slot},
    cluster::{KubeProxy, Resolved},
    image::{NodeImageInfo, REPOSITORY},
    machine::Accelerator,
    node_setup::NodeSetup,
    workloads::Mount,
};
use crate::guest::identity::POLICY_PLUGIN;

/// The folder in the guest from which kubeadm reads patches.
pub const PATCHES: &str = "/etc/nestkube/patches";
const DISCOVERY: &str = "/etc/nestkube/discovery.conf";
const KUBEADM: &str = "kubeadm.k8s.io/v1beta4";

#[derive(Clone, Debug, PartialEq)]
pub struct ClusterSettings {
    pub name: String,
    pub resolved: Resolved,
    pub registry_config: RegistryConfig,
    pub image: NodeImageInfo,
    pub accelerator: Accelerator,
}

#[derive(Clone, Debug, PartialEq)]
pub struct NodeSettings {
    pub name: String,
    pub slot: Slot,
    /// The taints that the node registers with, so that no pod lands on it before they apply.
    pub taints: Vec<Taint>,
    pub mounts: Vec<Mount>,
    /// The cluster's and its pool's together.
    pub setup: NodeSetup,
    /// The other nodes that this node's task concerns, such as the etcd member to remove.
    pub peers: Vec<Slot>,
    pub serves_storage: bool,
    /// The names for this node's API server certificate, besides those that kubeadm always adds.
    pub cert_sans: Vec<String>,
}

/// Flags or environment variables, as kubeadm's list of names and values.
pub fn pairs(pairs: &[(&str, &str)]) -> Vec<Value> {
    pairs.iter().map(|(name, value)| json!({"name": name, "value": value})).collect()
}

fn endpoint(ranges: &Ranges) -> String {
    format!("{}:{API_PORT}", ranges.control_plane())
}

fn registration(cluster: &ClusterSettings, node: &NodeSettings) -> Value {
    json!({
        "name": node.name,
        "criSocket": "unix:///run/containerd/containerd.sock",
        "taints": node.taints,
        "kubeletExtraArgs": pairs(&[("node-ip", &cluster.resolved.ranges.node(node.slot).to_string())]),
    })
}

/// Applies the accelerator's tuning and then the user's settings, and joins the documents into one YAML stream.
fn yaml_stream(cluster: &ClusterSettings, mut documents: Vec<Value>) -> String {
    if cluster.accelerator.tuning().is_slow {
        documents.iter_mut().for_each(|document| emulation::tune(document, cluster));
    }
    if let Some(settings) = &cluster.resolved.kubeadm {
        documents.iter_mut().for_each(|document| overrides::apply(settings, document));
    }
    documents.iter().map(|document| format!("---\n{document:#}\n")).collect()
}

/// The configuration for `kubeadm init`. Later control-plane nodes get it too.
pub fn init(cluster: &ClusterSettings, node: &NodeSettings) -> String {
    let ClusterSettings { name, resolved: Resolved { ranges, domain, kube_proxy, .. }, image, .. } = cluster;
    let init = json!({
        "apiVersion": KUBEADM, "kind": "InitConfiguration",
        // kubeadm always creates a token. This one expires at once, since each join gets its own.
        "bootstrapTokens": [{"ttl": "1s"}],
        "localAPIEndpoint": {"advertiseAddress": ranges.node(node.slot), "bindPort": API_PORT},
        "nodeRegistration": registration(cluster, node),
    });
    let mut shared = json!({
        "apiVersion": KUBEADM, "kind": "ClusterConfiguration",
        "clusterName": name,
        "kubernetesVersion": image.kubernetes_version,
        "controlPlaneEndpoint": endpoint(ranges),
        "encryptionAlgorithm": "ECDSA-P256",
        "imageRepository": REPOSITORY,
        "networking": {"podSubnet": ranges.pods, "serviceSubnet": ranges.services, "dnsDomain": domain},
        "apiServer": {"certSANs": node.cert_sans},
        "etcd": {"local": {"imageTag": image.etcd_tag}},
        "dns": {"imageTag": image.coredns_tag},
        "proxy": {"disabled": *kube_proxy == KubeProxy::None},
        "controllerManager": {"extraArgs": pairs(&[
            // nestkube assigns each node's pod subnet, by the node's slot.
            ("allocate-node-cidrs", "false"),
            // The controller manager's image cannot run the kubelet's volume driver, and logs errors if it finds one.
            ("flex-volume-plugin-dir", "/var/lib/nestkube/no-volume-drivers"),
        ])},
    });
    node_setup::mount_into_components(&cluster.resolved, &mut shared);
    let kubelet = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
        "cgroupDriver": "systemd",
    });
    let mode = if *kube_proxy == KubeProxy::IPTables { "iptables" } else { "nftables" };
    let proxy =
        json!({"apiVersion": "kubeproxy.config.k8s.io/v1alpha1", "kind": "KubeProxyConfiguration", "mode": mode});
    yaml_stream(cluster, vec![init, shared, kubelet, proxy])
}

/// All the names that kubeadm puts into an API server's certificate, given the configuration of [`init`].
pub fn api_server_names(cluster: &ClusterSettings, node: &NodeSettings) -> BTreeSet<String> {
    let Resolved { ranges, domain, .. } = &cluster.resolved;
    let in_cluster = format!("kubernetes.default.svc.{domain}");
    let names = [&node.name, "kubernetes", "kubernetes.default", "kubernetes.default.svc", &in_cluster];
    let addresses = [ranges.api_service(), ranges.node(node.slot), ranges.control_plane()];
    let own = names.into_iter().map(String::from).chain(addresses.map(|address| address.to_string()));
    own.chain(node.cert_sans.clone()).collect()
}

/// The configuration with which a worker joins.
pub fn join(cluster: &ClusterSettings, node: &NodeSettings) -> String {
    let join = json!({
        "apiVersion": KUBEADM, "kind": "JoinConfiguration",
        "discovery": {"file": {"kubeConfigPath": DISCOVERY}},
        "nodeRegistration": registration(cluster, node),
    });
    yaml_stream(cluster, vec![join])
}

/// The kubeconfig that gives a joining worker the cluster's address, its CA and a token.
///
/// Discovery by token would wait for the controller manager to sign `cluster-info`. That controller never retries, and
/// its first call is refused in a fork or a resumed cluster whose saved service account tokens have expired.
pub fn discovery(ranges: &Ranges, ca_certificate: &str, token: &Token) -> (String, String) {
    let server = format!("https://{}", endpoint(ranges));
    let kubeconfig =
        kubeconfig::with_credentials("kubernetes", &server, ca_certificate, json!({"token": token.text()}));
    (DISCOVERY[1..].into(), kubeconfig.to_string())
}

/// A patch that gives the kubelet of an emulated node Kubernetes' defaults for CPU limits and for its Lease.
///
/// A worker takes its kubelet's settings from the cluster, and the first release stored other values in emulated
/// clusters. A user's own patches are applied after this one.
pub fn kubelet_defaults_patch() -> (String, String) {
    let defaults = json!({"cpuCFSQuota": true, "nodeLeaseDurationSeconds": 40});
    (format!("{}/kubeletconfiguration+merge.json", &PATCHES[1..]), defaults.to_string())
}

/// The built-in CNI's configuration. It does not masquerade: pods keep their addresses as far as the gateway.
pub fn cni(ranges: &Ranges, slot: Slot) -> String {
    let bridge = json!({
        "type": "bridge", "bridge": "pods", "isDefaultGateway": true, "hairpinMode": true,
        "ipam": {"type": "host-local", "ranges": [[{"subnet": ranges.pod_subnet(slot)}]], "dataDir": "/run/cni/networks"},
    });
    let host_ports = json!({"type": "portmap", "capabilities": {"portMappings": true}});
    let bandwidth = json!({"type": "bandwidth", "capabilities": {"bandwidth": true}});
    let plugins = [bridge, host_ports, bandwidth, json!({"type": POLICY_PLUGIN})];
    format!("{:#}\n", json!({"cniVersion": "1.0.0", "name": "nestkube", "plugins": plugins}))
}

/// The fstab lines for the host's folders. With `nofail`, a node whose mount fails still boots, and can be examined.
pub fn fstab(mounts: &[Mount]) -> String {
    let line = |(index, mount): (usize, &Mount)| {
        let access = if mount.read_only { "ro" } else { "rw" };
        let options = format!("{access},nofail,X-mount.mkdir,x-systemd.before=kubelet.service");
        format!("{} {} virtiofs {options} 0 0\n", Mount::tag(index), mount.node_path)
    };
    mounts.iter().enumerate().map(line).collect()
}

/// `ip -batch` commands that route every other slot's pod subnet, whether or not it has a node yet.
pub fn routes(ranges: &Ranges, own: Slot) -> String {
    let others = ranges.slots().filter(|slot| *slot != own);
    others.map(|slot| format!("route replace {} via {}\n", ranges.pod_subnet(slot), ranges.node(slot))).collect()
}
