//! What a cluster gives its workloads: manifests, volumes, host folders, registries and a proxy.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const OBJECT_NAME: &str = r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$";
const REGISTRY: &str = r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?(:[0-9]{1,5})?$";
const MIRROR: &str = r"^https?://[A-Za-z0-9][-A-Za-z0-9.]*(:[0-9]{1,5})?(/[-A-Za-z0-9._~/]*)?$";
/// It lets a login through, so that a rule can refuse that in words.
const PROXY: &str = r"^(https?|socks5)://([-A-Za-z0-9._~%:]+@)?[A-Za-z0-9][-A-Za-z0-9.]*(:[0-9]{1,5})?/?$";
const CERTIFICATES: &str = r"^\s*(-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----\s*)+$";

/// The settings that can change on a running cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Workloads {
    /// Objects to apply in the cluster, in this order, before it is Ready and whenever they change. None is ever deleted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub manifests: Vec<Manifest>,
    /// The StorageClass `nestkube`, whose volumes are on every node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage: Option<Storage>,
    /// Where nodes pull images from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub registries: Option<Registries>,
    /// The proxy through which nodes pull images. The cluster's own ranges and names bypass it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proxy: Option<Proxy>,
}

impl Workloads {
    pub fn local_registry(&self) -> Option<&LocalRegistry> {
        self.registries.as_ref()?.local.as_ref()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    /// A ConfigMap in this namespace. Each value is YAML or JSON, and they are applied in the order of their keys.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), regex(pattern = OBJECT_NAME))]
    pub config_map: Option<String>,
    /// Likewise a Secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), regex(pattern = OBJECT_NAME))]
    pub secret: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Storage {
    /// Whether claims that name no class get this one.
    pub default_class: bool,
}

impl Default for Storage {
    fn default() -> Self {
        Self { default_class: true }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Registries {
    /// Gives the cluster a registry of its own. Push to `status.registry`, and use the same name in pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub local: Option<LocalRegistry>,
    /// Servers to ask before a registry itself. An http:// endpoint also serves for a registry without TLS.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub mirrors: Vec<Mirror>,
    /// Certificates in PEM that nodes trust for registries, mirrors and the proxy, besides the usual ones.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8), inner(length(max = 16384), regex(pattern = CERTIFICATES)))]
    pub certificate_authorities: Vec<String>,
    /// Logins with which every node pulls, so that pods need no imagePullSecrets.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8))]
    pub credentials: Vec<Credential>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LocalRegistry {
    /// Fixes its port, and with that its name. Unset means a free one.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 65535))]
    pub host_port: Option<u16>,
    /// Lets everyone who reaches its port push and pull, and lets `expose` cover it. Otherwise it is for root and the user who runs `serve`, or on a host cluster for the Pods of this namespace.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub public: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Mirror {
    /// The registry as images name it, such as docker.io.
    #[schemars(length(max = 253), regex(pattern = REGISTRY))]
    pub registry: String,
    /// URLs such as https://mirror.example.com, tried in this order. One with a path includes the /v2.
    #[schemars(length(min = 1, max = 4), inner(length(max = 253), regex(pattern = MIRROR)))]
    pub endpoints: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Credential {
    /// A Secret in this namespace, as `kubectl create secret docker-registry` makes it.
    #[schemars(length(max = 253), regex(pattern = OBJECT_NAME))]
    pub secret: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Proxy {
    /// The proxy for plain HTTP, such as http://proxy.example.com:3128.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), regex(pattern = PROXY))]
    pub http_proxy: Option<String>,
    /// The proxy for HTTPS.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), regex(pattern = PROXY))]
    pub https_proxy: Option<String>,
    /// The login for `httpProxy`: a Secret in this namespace, with the keys username and password.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), regex(pattern = OBJECT_NAME))]
    pub http_proxy_secret: Option<String>,
    /// Likewise for `httpsProxy`. It may be the same Secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), regex(pattern = OBJECT_NAME))]
    pub https_proxy_secret: Option<String>,
    /// More names, domains and ranges that bypass it, with commas between them.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 2048), pattern(r"^[-A-Za-z0-9._*:/, ]*$"))]
    pub no_proxy: Option<String>,
}

impl Proxy {
    pub fn secrets(&self) -> impl Iterator<Item = &String> {
        self.http_proxy_secret.iter().chain(&self.https_proxy_secret)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Mount {
    /// A folder on the host, under one that the admin has allowed with --allow-mount.
    #[schemars(length(max = 1024), pattern(r"^/[^\x00]*$"))]
    pub host_path: String,
    /// Where every node has it, such as /mnt/src. Pods reach it as a hostPath volume.
    #[schemars(length(max = 255), pattern(r"^(/[A-Za-z0-9_][-A-Za-z0-9._]*)+$"))]
    pub node_path: String,
    /// Whether the host refuses every write.
    #[serde(default)]
    pub read_only: bool,
}

impl Mount {
    /// What a guest knows the mount in this place of the list by.
    pub fn tag(index: usize) -> String {
        format!("mount-{index}")
    }
}
