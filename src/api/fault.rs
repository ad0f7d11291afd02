//! The `NodeFault` resource.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Timestamp,
    cluster::LocalCluster,
    ids::Uid,
    impairment::{FaultSettings, Impairment},
    names::{NAME, NODE_NAME},
    never_observed,
    node_vm::Halt,
    units::Span,
};

/// The fault to inject. Only `duration` can be changed later.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "nestkube.dev", version = "v1alpha1", kind = "NodeFault", namespaced)]
#[kube(derive = "PartialEq", status = "NodeFaultStatus", category = "nestkube")]
#[kube(
    doc = "Injects a fault into one node of a LocalCluster. Automatic repair skips that node for as long as the fault lasts."
)]
#[serde(rename_all = "camelCase")]
pub struct NodeFaultSpec {
    /// The name of a LocalCluster in this namespace. If it does not exist yet, the fault waits for it.
    #[schemars(length(max = 50), regex(pattern = NAME))]
    pub cluster_name: String,
    /// The name of the node, such as worker-1. The fault begins once the node has joined the cluster.
    #[schemars(length(max = 20), regex(pattern = NODE_NAME))]
    pub node_name: String,
    /// What happens to the node. PowerOff cuts its VM's power. Reset cuts the power once and boots the VM again. Pause freezes the VM. Partition drops its packets. Latency delays the packets that it sends, and PacketLoss drops some of them. Bandwidth limits its network, and SlowDisk its disks. DiskError fails every read and write of a disk. FullDisk fills a disk. ClockSkew sets its clock wrong.
    pub action: FaultAction,
    /// For the action Partition: the nodes that the node cannot reach. If empty, it reaches nothing, not even the cluster's API.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 99), inner(length(max = 20), regex(pattern = NODE_NAME)))]
    pub peers: Vec<String>,
    #[serde(flatten)]
    pub settings: FaultSettings,
    /// How long the fault lasts once it has begun, such as 90s. Unset means until it is deleted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration: Option<Span>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[value(rename_all = "verbatim")]
pub enum FaultAction {
    PowerOff,
    Reset,
    Pause,
    Partition,
    Latency,
    PacketLoss,
    Bandwidth,
    SlowDisk,
    DiskError,
    FullDisk,
    ClockSkew,
}

/// How the operator carries out a kind of NodeFault.
#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    /// It sets the NodeVM's `spec.halt` while the fault lasts.
    Halt(Halt),
    /// It adds to the NodeVM's `spec.resets`, once.
    Reset,
    /// It lists the node in each ClusterSite's `spec.network.partitions` while the fault lasts.
    Partition,
    /// It lists the fault in the NodeVM's `spec.impairments` while the fault lasts.
    Impair,
}

impl FaultAction {
    pub fn effect(self) -> Effect {
        match self {
            Self::PowerOff => Effect::Halt(Halt::PowerOff),
            Self::Pause => Effect::Halt(Halt::Pause),
            Self::Reset => Effect::Reset,
            Self::Partition => Effect::Partition,
            Self::Latency
            | Self::PacketLoss
            | Self::Bandwidth
            | Self::SlowDisk
            | Self::DiskError
            | Self::FullDisk
            | Self::ClockSkew => Effect::Impair,
        }
    }
}

/// The state that the operator last observed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeFaultStatus {
    /// The `metadata.generation` that this status describes.
    #[serde(default = "never_observed")]
    pub observed_generation: i64,
    /// The UID of the cluster that the fault applies to. A later cluster with the same name is not affected.
    #[serde(rename = "clusterUID", skip_serializing_if = "Option::is_none")]
    pub cluster_uid: Option<Uid>,
    /// When the fault was first seen to be in effect.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Time>,
    /// When the fault ends, if it has a `duration`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ends_at: Option<Time>,
    /// The conditions Active, Ready, Reconciling and Stalled. Active is True while the fault is in effect. Ready stays True after the fault has ended.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

impl NodeFault {
    /// What the agent is told, if the fault is of a kind that leaves the VM running and connected.
    pub fn impairment(&self) -> Option<Impairment> {
        let (id, action) = (self.metadata.uid.clone()?.into(), self.spec.action);
        (action.effect() == Effect::Impair).then(|| Impairment { id, action, settings: self.spec.settings.clone() })
    }

    pub fn started_at(&self) -> Option<Timestamp> {
        Some(self.status.as_ref()?.started_at.as_ref()?.0)
    }

    pub fn ends_at(&self) -> Option<Timestamp> {
        Some(self.started_at()? + self.spec.duration?.0)
    }

    /// Whether the fault is bound to this cluster, and has neither ended nor been deleted.
    pub fn applies_to(&self, cluster: &LocalCluster, now: Timestamp) -> bool {
        let uid = self.status.as_ref().and_then(|status| status.cluster_uid.as_deref());
        uid == cluster.metadata.uid.as_deref()
            && self.metadata.deletion_timestamp.is_none()
            && self.ends_at().is_none_or(|end| now < end)
    }
}
