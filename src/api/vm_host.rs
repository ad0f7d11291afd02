//! The internal `VMHost` resource: what one host can do.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    addressing::Slot,
    ids::{ImageId, Uid},
    image::NodeImageInfo,
    machine::Accelerator,
    never_observed,
    units::Size,
};

/// Cleanup work that the operator has for the host's agent.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "nestkube.dev", version = "v1alpha1", kind = "VMHost", status = "VMHostStatus")]
#[kube(category = "nestkube", doc = "Internal: a machine on which an agent runs VMs.")]
pub struct VMHostSpec {
    /// The NodeVMs, ClusterSites and HostSnapshots, by UID, that are gone from the API but may still have files on the host. The agent destroys those files.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub tombstones: BTreeMap<Uid, Tombstone>,
    /// The NodeVMs, by UID, that nestkube replaced by itself while the host was lost. The agent stops them and keeps their files.
    // This is not a field of `Tombstone`, because an agent that has yet to be upgraded would ignore it and destroy the files.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub abandoned: BTreeMap<Uid, Tombstone>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Tombstone {
    /// For a NodeVM or a ClusterSite: the UID of its cluster.
    #[serde(rename = "clusterUID", skip_serializing_if = "Option::is_none")]
    pub cluster_uid: Option<Uid>,
    /// For a NodeVM: its slot, which its cluster does not reuse while this entry exists.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slot: Option<Slot>,
}

/// The state that the agent last observed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct VMHostStatus {
    /// The `metadata.generation` that this status describes.
    #[serde(default = "never_observed")]
    pub observed_generation: i64,
    /// Whether the host is the Node of the same name, whose VMs and gateways run in Pods.
    #[serde(default)]
    pub is_node: bool,
    /// On a Node: the X25519 public key, in hexadecimal, to which the operator encrypts this host's task Secrets. The agent generates a new one at each start.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(r"^[0-9a-f]{64}$"))]
    pub public_key: Option<String>,
    /// The host's CPU architecture.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub architecture: Option<String>,
    /// The number of CPUs of the host. VMs may overcommit them.
    #[serde(default)]
    pub cpus: u32,
    /// The total memory that VMs may use, including QEMU's overhead.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<Size>,
    /// The best accelerator that has booted a kernel here. Unset until the host has QEMU and a node image.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accelerator: Option<Accelerator>,
    /// Why KVM is not usable.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accelerator_message: Option<String>,
    /// Whether the host's KVM supports nested virtualization.
    #[serde(default)]
    pub nests: bool,
    /// The bridges that the admin allows clusters to join.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub bridges: Vec<String>,
    /// The node images on the host, newest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<NodeImageInfo>,
    /// The version and name of each of `images`, in one line for `kubectl get`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image_summary: Option<String>,
    /// The ids of the node images that the agent's --node-image flag names. New clusters prefer these images.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pinned_images: Vec<ImageId>,
    /// For each pinned image that the host does not have yet: the progress of its pull, or why that failed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub image_pulls: Vec<String>,
    /// Programs that are missing or too old, each with its package.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub missing_tools: Vec<String>,
    /// The UIDs in `spec.tombstones` whose files the agent has destroyed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub buried: Vec<Uid>,
    /// The UIDs in `spec.abandoned` whose VMs the agent has stopped.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stopped: Vec<Uid>,
}
