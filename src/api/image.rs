//! What operator and agent both know about node images.

use std::ops::RangeInclusive;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const DEFAULT_VERSION: &str = "v1.34.3";
/// The minor versions of Kubernetes 1 that `image build` can build.
pub const SUPPORTED_MINORS: RangeInclusive<u32> = 32..=35;
/// The repository of the container images inside a node image. No registry serves it.
pub const REPOSITORY: &str = "nestkube.local";

/// Grows when node images gain something that the operator relies on. 1 has NFS, a registry and iptables.
pub const EDITION: u32 = 1;

/// A version with its leading `v`, however it was typed.
pub fn canonical_version(typed: &str) -> String {
    format!("v{}", typed.trim_start_matches('v'))
}

/// The major, minor and patch number.
fn numbers(version: &str) -> Option<[u32; 3]> {
    let parts = version.trim_start_matches('v').split('.');
    parts
        .map(|part| part.parse().ok().filter(|number: &u32| number.to_string() == part))
        .collect::<Option<Vec<u32>>>()?
        .try_into()
        .ok()
}

/// Why this release has no node image for `version`.
pub fn unsupported(version: &str) -> Option<String> {
    let (first, last) = (SUPPORTED_MINORS.start(), SUPPORTED_MINORS.end());
    let is_supported = matches!(numbers(version), Some([1, minor, _]) if SUPPORTED_MINORS.contains(&minor));
    (!is_supported).then(|| format!("this release runs Kubernetes v1.{first}.0 to v1.{last}.x, and not {version}"))
}

/// Whether kubeadm's rules allow going from one version to the other.
pub fn is_upgrade(from: &str, to: &str) -> bool {
    numbers(from).zip(numbers(to)).is_some_and(|(from, to)| to > from && to[0] == from[0] && to[1] - from[1] <= 1)
}

/// A node image on a host.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeImageInfo {
    /// A digest of the image's files.
    pub id: String,
    /// The CPU architecture of the guest.
    pub architecture: String,
    /// The version of Kubernetes in the image.
    pub kubernetes_version: String,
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
    /// From 1, it has shared volumes, `nestkube load`, a registry and kube-proxy's IPTables mode.
    #[serde(default)]
    pub edition: u32,
}

/// What a cluster asks of a node image.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ImageChoice<'a> {
    pub version: &'a str,
    pub name: Option<&'a str>,
}

impl<'a> ImageChoice<'a> {
    pub fn standard(version: &'a str) -> Self {
        Self { version, name: None }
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

    pub fn has_storage(&self) -> bool {
        self.edition >= 1
    }
}

#[cfg(test)]
impl NodeImageInfo {
    pub fn example() -> Self {
        Self {
            id: "0123456789abcdef".into(),
            architecture: "x86_64".into(),
            kubernetes_version: DEFAULT_VERSION.into(),
            etcd_tag: "3.5.16-0".into(),
            coredns_tag: "v1.8.4".into(),
            probe_protocol: 1,
            name: None,
            edition: EDITION,
        }
    }
}

#[test]
fn an_upgrade_goes_up_by_at_most_one_minor_version() {
    for (to, is_allowed) in [
        ("v1.33.10", true),
        ("v1.34.0", true),
        ("v1.35.0", false),
        ("v1.33.3", false),
        ("v1.33.4", false),
        ("v2.0.0", false),
    ] {
        assert_eq!(is_upgrade("v1.33.4", to), is_allowed, "{to}");
    }
    for version in ["v1.31.9", "v2.34.0", "v1.34", "v1.34.03", "v1.34.+3", "v1.34.0/../x"] {
        assert!(unsupported(version).is_some(), "{version}");
    }
}
