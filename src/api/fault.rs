//! The `NodeFault` resource.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Timestamp,
    cluster::LocalCluster,
    names::{NAME, NODE_NAME},
    never_observed,
    units::Span,
};

/// The wanted fault. Only `duration` can be changed.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "nestkube.dev", version = "v1alpha1", kind = "NodeFault", namespaced)]
#[kube(derive = "PartialEq", status = "NodeFaultStatus", category = "nestkube")]
#[kube(
    doc = "Breaks one node of a LocalCluster, until it is deleted or its time is up. Repair leaves that node alone."
)]
#[serde(rename_all = "camelCase")]
pub struct NodeFaultSpec {
    /// The LocalCluster in this namespace. It need not exist yet.
    #[schemars(length(max = 50), regex(pattern = NAME))]
    pub cluster_name: String,
    /// The node, such as worker-1. The fault begins once that has joined.
    #[schemars(length(max = 20), regex(pattern = NODE_NAME))]
    pub node_name: String,
    /// PowerOff ends the VM without warning. Reset does so once, and boots it again. Pause freezes it. Partition drops its packets.
    pub action: FaultAction,
    /// For Partition: the nodes that it is cut off from. Empty cuts it off from everything, the cluster's API included.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 99), inner(length(max = 20), regex(pattern = NODE_NAME)))]
    pub peers: Vec<String>,
    /// How long the fault lasts once it has begun, such as 90s. Unset means until it is deleted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration: Option<Span>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum FaultAction {
    PowerOff,
    Reset,
    Pause,
    Partition,
}

/// What the operator last observed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeFaultStatus {
    /// The generation that this status describes.
    #[serde(default = "never_observed")]
    pub observed_generation: i64,
    /// The UID of its cluster. A later cluster of the same name is spared.
    #[serde(rename = "clusterUID", skip_serializing_if = "Option::is_none")]
    pub cluster_uid: Option<String>,
    /// When the fault was first seen to be in effect.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Time>,
    /// When its `duration` is over.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ends_at: Option<Time>,
    /// Active, which is True while the fault is in effect; and Ready, Reconciling and Stalled. Ready stays True once it has healed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

impl NodeFault {
    pub fn started_at(&self) -> Option<Timestamp> {
        Some(self.status.as_ref()?.started_at.as_ref()?.0)
    }

    pub fn ends_at(&self) -> Option<Timestamp> {
        Some(self.started_at()? + self.spec.duration?.0)
    }

    /// Whether it has been tied to this cluster, and is not over.
    pub fn applies_to(&self, cluster: &LocalCluster, now: Timestamp) -> bool {
        let uid = self.status.as_ref().and_then(|status| status.cluster_uid.as_ref());
        uid == cluster.metadata.uid.as_ref()
            && self.metadata.deletion_timestamp.is_none()
            && self.ends_at().is_none_or(|end| now < end)
    }
}
