//! The `LocalClusterSnapshot` resource.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    addressing::Slot,
    cluster::{Dns, Egress, Resolved, Schedulable},
    machine::{Accelerator, Machine},
    names::{self, NAME},
    never_observed,
    pool::NodeTemplate,
    units::Size,
    upkeep::StorageServer,
    workloads::Workloads,
};

/// What to capture. It is captured once.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "nestkube.dev", version = "v1alpha1", kind = "LocalClusterSnapshot", namespaced, shortname = "lcs")]
#[kube(derive = "PartialEq", status = "LocalClusterSnapshotStatus", category = "nestkube")]
#[kube(doc = "The memory and disks of all nodes of a LocalCluster at one instant, from which forks start.")]
#[serde(rename_all = "camelCase")]
pub struct LocalClusterSnapshotSpec {
    /// The LocalCluster in this namespace. It is captured as soon as it is Ready or hibernated.
    #[schemars(length(max = 50), regex(pattern = NAME))]
    pub cluster_name: String,
}

/// What the operator last observed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LocalClusterSnapshotStatus {
    /// The generation that this status describes.
    #[serde(default = "never_observed")]
    pub observed_generation: i64,
    /// The space that the memory and the disks take on the host, without the node image.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<Size>,
    /// When the nodes were paused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub taken_at: Option<Time>,
    /// The cluster as it was, recorded once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Source>,
    /// Ready, Reconciling and Stalled.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Source {
    /// The cluster's UID.
    #[serde(rename = "clusterUID")]
    pub cluster_uid: String,
    /// The VMHost that has the snapshot, and on which forks run.
    pub host: String,
    /// The id of the control plane's node image.
    pub image: String,
    /// What the VMs ran on.
    pub accelerator: Accelerator,
    /// The hash of the cluster's CA.
    pub ca_hash: String,
    /// When kubeadm made the cluster.
    pub initialized_at: Time,
    /// When its certificates expire. Unset means a year after `initializedAt`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub certificates_expire_at: Option<Time>,
    /// The node that has its shared volumes. Unset means slot 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage_server: Option<StorageServer>,
    /// The fixed settings, which a fork inherits.
    pub resolved: Resolved,
    /// The cluster's `controlPlane.schedulable`, which `nestkube fork` copies.
    pub schedulable: Schedulable,
    /// Likewise its `network.egress`.
    pub egress: Egress,
    /// Likewise its `dns`.
    pub dns: Dns,
    /// Likewise its `certSANs`.
    #[serde(rename = "certSANs", default, skip_serializing_if = "Vec::is_empty")]
    pub cert_sans: Vec<String>,
    /// Likewise its `manifests`, `storage`, `registries` and `proxy`.
    #[serde(default)]
    pub workloads: Workloads,
    /// Its NodePools.
    pub pools: Vec<SourcePool>,
    /// Its nodes.
    pub nodes: Vec<SourceNode>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SourcePool {
    /// The NodePool's name.
    pub name: String,
    #[serde(flatten)]
    pub template: NodeTemplate,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SourceNode {
    /// The node's slot.
    pub slot: Slot,
    /// The name of its Node.
    pub node_name: String,
    /// The name of a worker's NodePool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pool: Option<String>,
    /// The size of its VM.
    pub machine: Machine,
    /// The id of its node image, if that is not the control plane's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// A digest of its registry and proxy settings.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub settings: Option<String>,
    /// The names that nestkube had added to its API server's certificate. Empty means unknown.
    #[serde(rename = "certSANs", default, skip_serializing_if = "Vec::is_empty")]
    pub cert_sans: Vec<String>,
}

impl Source {
    pub fn memory(&self) -> Size {
        self.nodes.iter().map(|node| node.machine.memory).sum()
    }
}

impl LocalClusterSnapshot {
    pub fn source(&self) -> Option<&Source> {
        self.status.as_ref()?.source.as_ref()
    }

    /// Each pool, with the name that its copy has in this fork.
    pub fn pools_for(&self, fork: &str) -> Vec<(String, &SourcePool)> {
        let pools = self.source().map_or(&[][..], |source| &source.pools);
        let all = Vec::from_iter(pools.iter().map(|pool| pool.name.as_str()));
        pools.iter().map(|pool| (names::forked_pool(fork, &self.spec.cluster_name, &pool.name, &all), pool)).collect()
    }

    /// What quotas count: its size, and until that is known, its nodes' memory.
    pub fn disk(&self) -> Option<Size> {
        self.status.as_ref()?.size.or(self.source().map(Source::memory))
    }
}
