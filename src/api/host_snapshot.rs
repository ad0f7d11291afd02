//! The internal `HostSnapshot` resource: the files of one snapshot, asked for by the operator and kept by an agent.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{addressing::Slot, never_observed, units::Size};

/// What to capture. Only the operator writes it.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "nestkube.dev", version = "v1alpha1", kind = "HostSnapshot", namespaced)]
#[kube(derive = "PartialEq", status = "HostSnapshotStatus", category = "nestkube")]
#[kube(doc = "Internal: the files of the LocalClusterSnapshot of the same name, on one host.")]
pub struct HostSnapshotSpec {
    /// The VMHost that keeps the files.
    pub host: String,
    /// The UID of the LocalCluster to capture.
    #[serde(rename = "clusterUID")]
    pub cluster_uid: String,
    /// The slots of all its nodes.
    pub slots: Vec<Slot>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum CaptureState {
    #[default]
    Pending,
    Kept,
    Failed,
}

/// What the agent last observed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HostSnapshotStatus {
    /// The generation that this status describes.
    #[serde(default = "never_observed")]
    pub observed_generation: i64,
    /// Kept means that all files are on disk. Failed is final.
    #[serde(default)]
    pub state: CaptureState,
    /// Why the files are not kept, as a condition reason.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The figures behind the reason, or the error.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// The space that the files take.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<Size>,
    /// When the VMs were paused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub taken_at: Option<Time>,
}
