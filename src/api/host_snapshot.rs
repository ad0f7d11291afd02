//! The internal `HostSnapshot` resource: the files of one snapshot. The operator writes its spec, and an agent its status.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    addressing::Slot,
    ids::{HostName, Uid},
    never_observed,
    units::Size,
};

/// The cluster to capture. Only the operator writes it.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "nestkube.dev", version = "v1alpha1", kind = "HostSnapshot", namespaced)]
#[kube(derive = "PartialEq", status = "HostSnapshotStatus", category = "nestkube")]
#[kube(doc = "Internal: the files of the LocalClusterSnapshot of the same name, on one host.")]
pub struct HostSnapshotSpec {
    /// The VMHost that keeps the files.
    pub host: HostName,
    /// The UID of the LocalCluster to capture.
    #[serde(rename = "clusterUID")]
    pub cluster_uid: Uid,
    /// The slots of all nodes of that cluster.
    pub slots: Vec<Slot>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum CaptureState {
    #[default]
    Pending,
    Kept,
    Failed,
}

/// The state that the agent last observed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HostSnapshotStatus {
    /// The `metadata.generation` that this status describes.
    #[serde(default = "never_observed")]
    pub observed_generation: i64,
    /// The state of the capture. Kept means that all files are on disk. A Failed capture is not retried.
    #[serde(default)]
    pub state: CaptureState,
    /// Why the state is not Kept, as a condition reason.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Details of the reason, or the error.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// The disk space that the files use.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<Size>,
    /// When the VMs were paused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub taken_at: Option<Time>,
}
