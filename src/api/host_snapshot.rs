//! The internal `HostSnapshot` resource: the files of one snapshot. The operator writes its spec, and an agent its status.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    addressing::Slot,
    ids::{HostName, Uid},
    never_observed,
    snapshot::Source,
    units::Size,
};

/// The cluster to capture, or the artifact to import. Only the operator writes it.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "nestkube.dev", version = "v1alpha1", kind = "HostSnapshot", namespaced)]
#[kube(derive = "PartialEq", status = "HostSnapshotStatus", category = "nestkube")]
#[kube(doc = "Internal: the files of the LocalClusterSnapshot of the same name, on one host.")]
pub struct HostSnapshotSpec {
    /// The VMHost that keeps the files.
    pub host: HostName,
    /// The UID of the LocalCluster to capture.
    #[serde(rename = "clusterUID", skip_serializing_if = "Option::is_none")]
    pub cluster_uid: Option<Uid>,
    /// The slots of all nodes of that cluster.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub slots: Vec<Slot>,
    /// The artifact to import instead.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub import: Option<Import>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Import {
    /// The LocalClusterSnapshot's `image`.
    pub image: String,
    /// The disk space that quotas have granted. The agent reports the artifact's size, and waits until this covers it.
    pub granted: Size,
    /// The operator's X25519 public key, in hexadecimal, to which the agent encrypts the cluster's keys.
    pub recipient: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Imported {
    /// The cluster's settings and nodes, according to the artifact.
    pub source: Source,
    /// The public key to which `sealedKeys` is encrypted.
    pub recipient: String,
    /// The cluster's keys, encrypted, in hexadecimal. An agent may write no Secret.
    pub sealed_keys: String,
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
    /// What an imported artifact holds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub imported: Option<Imported>,
}
