//! What operator and agent both know about node images.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ids::ImageId, version::KubernetesVersion};

/// The repository of the container images inside a node image. No registry serves it.
pub const REPOSITORY: &str = "nestkube.local";

/// The value of [`NodeImageInfo::edition`]. This release decides nothing by it, but still writes it: it is part of an
/// exported image's digest, and the first release, as operator or importer, refuses volumes to an image without it.
pub const EDITION: u32 = 1;

/// A node image on a host.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeImageInfo {
    /// A digest of the image's files.
    pub id: ImageId,
    /// The CPU architecture of the guest.
    pub architecture: String,
    /// The version of Kubernetes in the image.
    pub kubernetes_version: KubernetesVersion,
    /// The tag of its etcd container image.
    pub etcd_tag: String,
    /// The tag of its CoreDNS container image.
    #[serde(rename = "coreDNSTag")]
    pub coredns_tag: String,
    /// The version of the protocol that its DNS probe speaks.
    pub probe_protocol: u32,
    /// The name by which `machine.image` chooses it. The standard image has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Always 1. It is part of the image format.
    #[serde(default)]
    pub edition: u32,
    /// For an image that came with an imported snapshot: its id on the host that built it. Only forks use such an image.
    #[serde(rename = "originalID", skip_serializing_if = "Option::is_none")]
    pub original_id: Option<ImageId>,
}

/// What a cluster asks of a node image.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ImageChoice<'a> {
    pub version: &'a KubernetesVersion,
    pub name: Option<&'a str>,
}

impl<'a> ImageChoice<'a> {
    pub fn standard(version: &'a KubernetesVersion) -> Self {
        Self { version, name: None }
    }

    /// The version, followed by the name if there is one, as in `v1.34.3-drivers`.
    pub fn tag(self) -> String {
        format!("{}{}", self.version, self.name.map(|name| format!("-{name}")).unwrap_or_default())
    }

    pub fn build_command(self) -> String {
        let name = self.name.map(|name| format!(" --name {name}")).unwrap_or_default();
        format!("nestkube image build --kubernetes-version {}{name}", self.version)
    }
}

impl std::fmt::Display for ImageChoice<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "node image {}for {}", self.name.map(|name| format!("{name} ")).unwrap_or_default(), self.version)
    }
}

impl NodeImageInfo {
    pub fn choice(&self) -> ImageChoice<'_> {
        ImageChoice { version: &self.kubernetes_version, name: self.name.as_deref() }
    }

    /// Whether new clusters that make this choice may get the image. Anyone may have made one that came with a snapshot.
    pub fn serves(&self, choice: ImageChoice<'_>) -> bool {
        self.original_id.is_none() && self.choice() == choice
    }

    /// The minor and the patch version of its etcd 3, from a tag such as `3.6.4-0`.
    pub fn etcd_version(&self) -> Option<(u64, u64)> {
        semver::Version::parse(self.etcd_tag.trim_start_matches('v')).ok().map(|it| (it.minor, it.patch))
    }

    /// Why members with the etcd of `target` cannot replace those with this image's, if that is so.
    pub fn etcd_obstacle(&self, target: &Self) -> Option<String> {
        let ((minor, patch), (new_minor, _)) = self.etcd_version().zip(target.etcd_version())?;
        let why = match new_minor.checked_sub(minor) {
            None => "etcd cannot go back to an earlier minor version",
            Some(2..) => "etcd cannot skip a minor version",
            // It would take each member that was once a learner for one again.
            Some(1) if minor == 5 && patch < 20 => {
                "etcd 3.6 cannot follow a version before 3.5.20; build the image with --built-in-images"
            }
            Some(_) => return None,
        };
        Some(format!(
            "the cluster has etcd {}, and the {} has {}: {why}",
            self.etcd_tag,
            target.choice(),
            target.etcd_tag
        ))
    }
}

#[cfg(test)]
impl NodeImageInfo {
    pub fn example() -> Self {
        Self {
            id: "0123456789abcdef".into(),
            architecture: "x86_64".into(),
            kubernetes_version: KubernetesVersion::default(),
            etcd_tag: "3.5.16-0".into(),
            coredns_tag: "v1.8.4".into(),
            probe_protocol: 1,
            name: None,
            edition: EDITION,
            original_id: None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn etcd_goes_up_by_one_minor_version_and_to_3_6_only_from_3_5_20() {
        let with = |tag: &str| NodeImageInfo { etcd_tag: tag.into(), ..NodeImageInfo::example() };
        for (from, to, is_allowed) in [
            ("3.5.16-0", "3.5.30-0", true),
            ("3.5.30-0", "3.5.21-0", true),
            ("3.5.30-0", "3.6.4-0", true),
            ("3.5.16-0", "3.6.4-0", false),
            ("3.6.4-0", "3.5.30-0", false),
            ("3.5.30-0", "3.7.0-0", false),
        ] {
            assert_eq!(with(from).etcd_obstacle(&with(to)).is_none(), is_allowed, "{from} to {to}");
        }
    }
}
