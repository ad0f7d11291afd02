//! What operator and agent both know about node images.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::version::KubernetesVersion;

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
    pub id: String,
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
        }
    }
}
