//! What a cluster gives its workloads: manifests, volumes, host folders, registries and a proxy.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(super) const OBJECT_NAME: &str = r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$";
/// The paths at which a node can have no mount. kubeadm empties some of them when it tries again.
pub const SYSTEM_PATHS: &str = "^/((bin|boot|dev|etc|lib|lib64|proc|run|sbin|sys|usr|opt/cni|srv/nestkube|var/run\
|var/log/(pods|containers)|var/lib/(cni|containerd|docker-registry|etcd|kubelet|nestkube|nfs))(/.*)?|opt|srv|var|var/lib|var/log)$";
const REGISTRY: &str = r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?(:[0-9]{1,5})?$";
const MIRROR: &str = r"^https?://[A-Za-z0-9][-A-Za-z0-9.]*(:[0-9]{1,5})?(/[-A-Za-z0-9._~/]*)?$";
/// This pattern accepts a login in the URL, so that a CEL rule can refuse it with a clear message.
const PROXY: &str = r"^(https?|socks5)://([-A-Za-z0-9._~%:]+@)?[A-Za-z0-9][-A-Za-z0-9.]*(:[0-9]{1,5})?/?$";
const CERTIFICATES: &str = r"^\s*(-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----\s*)+$";

/// The settings that can change on a running cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Workloads {
    /// Manifests to apply in the cluster, in this order. They are applied before the cluster is Ready, and again whenever they change. nestkube never deletes an object that it has applied.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub manifests: Vec<Manifest>,
    /// Settings of the StorageClass `nestkube`, whose volumes every node can mount.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage: Option<Storage>,
    /// Where nodes pull images from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub registries: Option<Registries>,
    /// The proxy through which nodes pull images. The cluster's own address ranges and names bypass it.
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
    /// The name of a ConfigMap in this namespace. Each value is a manifest in YAML or JSON, which may be gzipped. They are applied in the order of their keys.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), regex(pattern = OBJECT_NAME))]
    pub config_map: Option<String>,
    /// The name of a Secret in this namespace, whose values are applied like those of `configMap`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), regex(pattern = OBJECT_NAME))]
    pub secret: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Storage {
    /// Whether this is the cluster's default StorageClass.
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
    /// Mirrors that nodes try before the registry itself. To pull from a registry without TLS, list its http:// URL as its own mirror.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub mirrors: Vec<Mirror>,
    /// CA certificates in PEM that nodes trust for registries, mirrors and the proxy, in addition to the system's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8), inner(length(max = 16384), regex(pattern = CERTIFICATES)))]
    pub certificate_authorities: Vec<String>,
    /// Registry credentials that every node uses, so that pods need no imagePullSecrets.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8))]
    pub credentials: Vec<Credential>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LocalRegistry {
    /// A fixed host port for the registry, which also keeps its name stable. Unset means a free port.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 65535))]
    pub host_port: Option<u16>,
    /// Whether everyone who can reach the registry's port may push and pull. `expose` then covers it too. Otherwise, on bare metal only root and the user who runs `nestkube serve` may use it, and on a host cluster only the Pods of this namespace.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub public: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Mirror {
    /// The registry to mirror, as it appears in image names, such as docker.io.
    #[schemars(length(max = 253), regex(pattern = REGISTRY))]
    pub registry: String,
    /// The mirrors' URLs, such as https://mirror.example.com, which are tried in this order. A URL with a path must include the /v2.
    #[schemars(length(min = 1, max = 4), inner(length(max = 253), regex(pattern = MIRROR)))]
    pub endpoints: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Credential {
    /// The name of a Secret in this namespace, as `kubectl create secret docker-registry` creates it.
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
    /// The name of a Secret in this namespace with the login for `httpProxy`, under the keys `username` and `password`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), regex(pattern = OBJECT_NAME))]
    pub http_proxy_secret: Option<String>,
    /// The name of a Secret with the login for `httpsProxy`. It may be the same as `httpProxySecret`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), regex(pattern = OBJECT_NAME))]
    pub https_proxy_secret: Option<String>,
    /// Additional names, domains and address ranges that bypass the proxy, separated by commas.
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
    /// A folder on the host. It must be inside a folder that the admin has allowed with --allow-mount.
    #[schemars(length(max = 1024), pattern(r"^/[^\x00]*$"))]
    pub host_path: String,
    /// Where every node mounts the folder, such as /mnt/src. Pods use it through a hostPath volume.
    #[schemars(length(max = 255), pattern(r"^(/[A-Za-z0-9_][-A-Za-z0-9._]*)+$"))]
    pub node_path: String,
    /// Whether the mount is read-only. The host enforces this.
    #[serde(default)]
    pub read_only: bool,
}

impl Mount {
    /// The virtio-fs tag of the mount at this index of the list.
    pub fn tag(index: usize) -> String {
        format!("mount-{index}")
    }
}
