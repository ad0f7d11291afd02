//! The internal `VMHost` resource: what one host can do.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{addressing::Slot, image::NodeImageInfo, machine::Accelerator, never_observed, units::Size};

/// What the operator has for the agent.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "nestkube.dev", version = "v1alpha1", kind = "VMHost", status = "VMHostStatus")]
#[kube(category = "nestkube", doc = "Internal: a machine on which an agent runs VMs.")]
pub struct VMHostSpec {
    /// By UID: the NodeVMs, ClusterSites and HostSnapshots that are gone, and whose files the agent is to destroy.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub tombstones: BTreeMap<String, Tombstone>,
    /// By UID: the NodeVMs that were given up while the host was lost. The agent stops them, and keeps their files.
    // Not a field of a tombstone, because an agent that has yet to be upgraded would ignore that, and destroy the files.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub abandoned: BTreeMap<String, Tombstone>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Tombstone {
    /// The UID of the cluster of a VM or a site.
    #[serde(rename = "clusterUID", skip_serializing_if = "Option::is_none")]
    pub cluster_uid: Option<String>,
    /// A VM's slot, which its cluster does not give out meanwhile.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slot: Option<Slot>,
}

/// What the agent last observed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct VMHostStatus {
    /// The generation that this status describes.
    #[serde(default = "never_observed")]
    pub observed_generation: i64,
    /// Whether the host is the Node of the same name, whose VMs and gateways run in Pods.
    #[serde(default)]
    pub is_node: bool,
    /// On a Node: the X25519 key, in hexadecimal, to which its task Secrets are encrypted. It is new at each start of the agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(r"^[0-9a-f]{64}$"))]
    pub public_key: Option<String>,
    /// The host's CPU architecture.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub architecture: Option<String>,
    /// The host's CPUs. VMs may overcommit them.
    #[serde(default)]
    pub cpus: u32,
    /// The memory that VMs may take in total, with QEMU's overhead.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<Size>,
    /// The best accelerator that has booted a kernel here. Unset until the host has QEMU and a node image.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accelerator: Option<Accelerator>,
    /// Why KVM is not usable.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accelerator_message: Option<String>,
    /// Whether its KVM lets guests run guests of their own.
    #[serde(default)]
    pub nests: bool,
    /// The bridges that the admin allows clusters to join.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub bridges: Vec<String>,
    /// The node images on the host, newest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<NodeImageInfo>,
    /// The ids of the images that the agent's --node-image names. New clusters get these before any other.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pinned_images: Vec<String>,
    /// For each such image that the host does not have yet: that it is being pulled, or why not.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub image_pulls: Vec<String>,
    /// Programs that are missing or too old, each with its package.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub missing_tools: Vec<String>,
    /// The UIDs of the tombstones of which nothing is left on the host.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub buried: Vec<String>,
    /// The UIDs of the abandoned VMs that no longer run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stopped: Vec<String>,
}
