//! The fields of Kubernetes' objects that volumes need.

use std::collections::BTreeMap;

use serde::{Deserialize, de::IgnoredAny};

#[derive(Deserialize)]
pub struct List<T> {
    pub items: Vec<T>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    #[serde(default)]
    pub namespace: String,
    pub uid: String,
    #[serde(default)]
    annotations: BTreeMap<String, String>,
    pub deletion_timestamp: Option<IgnoredAny>,
    #[serde(default)]
    pub owner_references: Vec<IgnoredAny>,
}

impl Metadata {
    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(String::as_str)
    }
}

#[derive(Default, Deserialize)]
pub struct Status {
    #[serde(default)]
    pub phase: String,
}

/// A PersistentVolumeClaim.
#[derive(Deserialize)]
pub struct Claim {
    pub metadata: Metadata,
    pub spec: ClaimSpec,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClaimSpec {
    pub access_modes: Vec<String>,
    pub resources: Resources,
    pub storage_class_name: Option<String>,
    pub volume_name: Option<String>,
    pub volume_mode: Option<String>,
    pub data_source_ref: Option<IgnoredAny>,
    pub selector: Option<IgnoredAny>,
}

#[derive(Deserialize)]
pub struct Resources {
    pub requests: BTreeMap<String, String>,
}

/// A PersistentVolume.
#[derive(Deserialize)]
pub struct Volume {
    pub metadata: Metadata,
    pub spec: VolumeSpec,
    #[serde(default)]
    pub status: Status,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct VolumeSpec {
    pub persistent_volume_reclaim_policy: String,
    pub claim_ref: Option<ClaimReference>,
    pub nfs: Option<NfsSource>,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct ClaimReference {
    pub namespace: String,
    pub name: String,
}

#[derive(Deserialize)]
pub struct NfsSource {
    pub server: String,
    pub path: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StorageClass {
    pub reclaim_policy: String,
    #[serde(default)]
    pub mount_options: Vec<String>,
}

#[derive(Deserialize)]
pub struct Pod {
    pub metadata: Metadata,
    pub spec: PodSpec,
    #[serde(default)]
    pub status: Status,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PodSpec {
    pub node_name: Option<String>,
    #[serde(default)]
    volumes: Vec<PodVolume>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PodVolume {
    name: String,
    persistent_volume_claim: Option<ClaimSource>,
    ephemeral: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClaimSource {
    claim_name: String,
}

impl Pod {
    /// The claims that the pod names, and those that Kubernetes makes for its ephemeral volumes.
    pub fn claims(&self) -> impl Iterator<Item = ClaimReference> {
        let names = self.spec.volumes.iter().filter_map(|volume| match &volume.persistent_volume_claim {
            Some(source) => Some(source.claim_name.clone()),
            None => volume.ephemeral.map(|_| format!("{}-{}", self.metadata.name, volume.name)),
        });
        names.map(|name| ClaimReference { namespace: self.metadata.namespace.clone(), name })
    }
}
