//! Which add-ons the nested cluster has, and which of them depend on its version.

use super::ClusterState;
use crate::{
    api::{
        cluster::{Cni, KubeProxy},
        image::NodeImageInfo,
    },
    nested::{
        addons::{Addon, KUBE_PROXY},
        nodes,
    },
};

pub fn is_installed(cluster: &ClusterState, addon: &Addon) -> bool {
    cluster.observed.nested.addons.get(addon.name) == Some(&addon.digest())
}

/// The add-ons whose container images differ from one node image to the next. kubeadm installs kube-proxy, and the
/// operator takes it over at the first upgrade.
pub fn versioned(cluster: &ClusterState, image: &NodeImageInfo) -> Vec<Addon> {
    let is_upgrading = cluster.is_upgrading();
    let was_upgraded = is_upgrading || cluster.observed.nested.addons.contains_key(KUBE_PROXY);
    let has_proxy = was_upgraded && cluster.resolved.kube_proxy != KubeProxy::None;
    let proxy = has_proxy.then(|| Addon::kube_proxy(image, is_upgrading));
    proxy.into_iter().chain([Addon::dns_probe(image, is_upgrading)]).collect()
}

/// Whether the user brings their own CNI and no node has it yet, so that there is nowhere to run CoreDNS.
pub fn awaits_cni(cluster: &ClusterState) -> bool {
    cluster.resolved.cni == Cni::None && cluster.observed.nested.nodes.values().all(|object| nodes::lacks_cni(object))
}
