//! The fields of Kubernetes' objects that volumes need.

use std::collections::BTreeMap;

use serde::{Deserialize, de::IgnoredAny};

use super::{Metadata, STORAGE_HOST, disks::MIB};
use crate::identity::SHARED_PROVISIONER;

/// ext4 needs about this much for its journal and its tables.
const SMALLEST_VOLUME: u64 = 16 * MIB;

#[derive(Default, Deserialize)]
pub struct Status {
    #[serde(default)]
    pub phase: String,
    /// Of a claim that is bound.
    #[serde(default)]
    capacity: BTreeMap<String, String>,
}

/// A PersistentVolumeClaim.
#[derive(Deserialize)]
pub struct Claim {
    pub metadata: Metadata,
    pub spec: ClaimSpec,
    #[serde(default)]
    status: Status,
}

impl Claim {
    /// The size of the claim's volume, in whole mebibytes.
    pub fn wanted_bytes(&self) -> u64 {
        let requested = self.spec.resources.requests.get("storage").map_or(0, |quantity| bytes(quantity));
        requested.max(SMALLEST_VOLUME).div_ceil(MIB).saturating_mul(MIB)
    }

    pub fn wants_to_grow(&self) -> bool {
        let [requested, given] = [&self.spec.resources.requests, &self.status.capacity].map(|it| it.get("storage"));
        requested.zip(given).is_some_and(|(requested, given)| bytes(requested) > bytes(given))
    }
}

/// The value of a quantity that the API server has accepted. One beyond 64 bits counts as the largest, which fits no disk.
fn bytes(quantity: &str) -> u64 {
    let number = quantity.trim_end_matches(char::is_alphabetic);
    let (base, power): (f64, i32) = match &quantity[number.len()..] {
        "" => (1.0, 0),
        "n" | "u" | "m" => (0.001, 1 + "mun".find(&quantity[number.len()..]).unwrap_or_default() as i32),
        suffix => {
            let power = 1 + "KMGTPE".find(&suffix[..1].to_uppercase()).unwrap_or_default() as i32;
            (if suffix.ends_with('i') { 1024.0 } else { 1000.0 }, power)
        }
    };
    number.parse::<f64>().map_or(u64::MAX, |number| (number * base.powi(power)).ceil() as u64)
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

impl Volume {
    /// Its path on the storage server's export, if it is a shared volume.
    pub fn shared_path(&self) -> Option<&str> {
        let by_driver = self.spec.flex_volume.as_ref().filter(|source| source.driver == SHARED_PROVISIONER);
        let by_nfs = self.spec.nfs.as_ref().filter(|source| source.server == STORAGE_HOST);
        by_driver
            .and_then(|source| source.options.get("path"))
            .or(by_nfs.map(|source| &source.path))
            .map(String::as_str)
    }

    /// Data is deleted only if Kubernetes says that the claim is gone, and the volume's policy asks for it. Any other
    /// volume may have a user, or be kept for one.
    pub fn is_to_be_deleted(&self) -> bool {
        self.status.phase == "Released" && self.spec.persistent_volume_reclaim_policy == "Delete"
    }
}

#[derive(Deserialize)]
struct FlexSource {
    driver: String,
    #[serde(default)]
    options: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct VolumeSpec {
    pub persistent_volume_reclaim_policy: String,
    pub claim_ref: Option<ClaimReference>,
    pub nfs: Option<NfsSource>,
    flex_volume: Option<FlexSource>,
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quantity_is_read_in_every_form_that_the_api_server_writes() {
        for (quantity, expected) in [
            ("1", 1),
            ("64Mi", 64 << 20),
            ("2Ti", 2 << 40),
            ("5k", 5000),
            ("3G", 3_000_000_000),
            ("1e9", 1_000_000_000),
            ("12E6", 12_000_000),
            ("1181116006400m", 1_181_116_007),
            ("1E", 10_u64.pow(18)),
            ("99Ei", u64::MAX),
        ] {
            assert_eq!(bytes(quantity), expected, "{quantity}");
        }
    }
}
