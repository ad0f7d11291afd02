//! The `LocalCluster` resource.

use std::{collections::BTreeMap, net::IpAddr};

use ipnet::Ipv4Net;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    addressing::{DEFAULT_RANGES, Ranges},
    conditions,
    kubeadm::Kubeadm,
    machine::{Acceleration, Accelerator, Machine, MachineSpec},
    names::NAME,
    never_observed,
    placement::Placement,
    pool::{NodeTemplate, Repair},
    ports::{FixedPort, HostService, ServiceStatus},
    quota::{QuotaTtls, Usage},
    units::{Size, Span},
    upkeep::{EtcdMember, KeptDisk, NotReadyNode, Renewal, Repairs, StorageServer},
    version::KubernetesVersion,
    workloads::{Mount, Workloads},
};

/// The wanted cluster. An empty spec is a working cluster of one node.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "nestkube.dev", version = "v1alpha1", kind = "LocalCluster", namespaced, shortname = "lc")]
#[kube(status = "LocalClusterStatus", category = "nestkube")]
#[kube(doc = "A Kubernetes cluster with one virtual machine per node.")]
#[serde(rename_all = "camelCase")]
pub struct LocalClusterSpec {
    /// The Kubernetes version, with or without the v. Raising it upgrades the cluster, by at most one minor version. Unset means v1.34.3 at creation, and no change later.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 16), pattern(r"^v?[0-9]+\.[0-9]+\.[0-9]+$"))]
    pub kubernetes_version: Option<String>,
    /// Auto uses KVM where it can run a guest, and emulates elsewhere. Unset means Auto.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub acceleration: Option<Acceleration>,
    /// The control-plane nodes.
    #[serde(default)]
    pub control_plane: ControlPlane,
    /// Shorthand for a NodePool named after the cluster, with the suffix -workers, which the cluster owns.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workers: Option<Workers>,
    /// The cluster's own network. Its ranges may overlap the host's and other clusters'.
    #[serde(default)]
    pub network: Network,
    /// Name resolution in the cluster, and how it is proved.
    #[serde(default)]
    pub dns: Dns,
    /// While true, the operator neither changes nor observes the cluster. Its VMs keep running, and deletion still works.
    #[serde(default)]
    pub paused: bool,
    /// The Service in front of the cluster's API, its node access and `network.ports`. It exists only on a host cluster, in nestkube's namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expose: Option<Expose>,
    /// Up to 32 more names for the API server's certificate: lower-case DNS names, which may start with `*.`, and IP addresses. It always has localhost, 127.0.0.1, ::1 and the host of each kubeconfig. A change restarts nothing.
    #[serde(rename = "certSANs", default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32), inner(length(max = 253)))]
    pub cert_sans: Vec<String>,
    /// Makes the cluster a fork. The fixed settings that are unset are then the snapshot's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<Origin>,
    /// Hibernated saves the nodes' memory to disk and ends their VMs, once the cluster has been Ready. Stopped shuts the nodes down and keeps their disks. Running brings them back.
    #[serde(default)]
    pub power_state: PowerState,
    /// How long after its creation the cluster expires, such as 4h. It can be changed. Unset means never, unless a quota says otherwise.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ttl: Option<Span>,
    /// What happens at expiry. Hibernate suits GitOps, which recreates what is deleted; a longer `ttl` then resumes the cluster.
    #[serde(default)]
    pub expiry_action: ExpiryAction,
    #[serde(flatten)]
    pub workloads: Workloads,
    /// Host folders that every node shares. A cluster that has any cannot be snapshotted or hibernated.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8))]
    pub mounts: Vec<Mount>,
    /// Settings of Kubernetes' own components.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kubeadm: Option<Kubeadm>,
    /// On a host cluster: the hosts of the control plane, and of each pool that has no placement of its own. Unset means Pack on any host, and in a fork the snapshot's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub placement: Option<Placement>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Origin {
    /// A LocalClusterSnapshot in this namespace. It need not exist yet.
    #[schemars(length(max = 63), regex(pattern = NAME))]
    pub snapshot: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum PowerState {
    #[default]
    Running,
    Hibernated,
    Stopped,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ExpiryAction {
    #[default]
    Delete,
    Hibernate,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Expose {
    /// ClusterIP serves the host cluster's Pods. The other two also serve clients outside it.
    #[serde(rename = "type", default)]
    pub kind: ServiceType,
    /// Annotations of the Service, such as those that a load balancer reads.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ServiceType {
    #[default]
    ClusterIP,
    NodePort,
    LoadBalancer,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ControlPlane {
    /// The number of control-plane nodes, each with a member of etcd: 1, 3 or 5. It can be changed. Unset means 1, and in a fork no change.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 5))]
    pub replicas: Option<u32>,
    /// Whether ordinary pods run on the control plane. Auto allows them while the cluster has no workers.
    #[serde(default)]
    pub schedulable: Schedulable,
    /// The size of each control-plane VM.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub machine: Option<MachineSpec>,
    /// How long a leaving control-plane node's pods may resist eviction before it is removed anyway. Unset means no limit.
    #[serde(rename = "drainTimeout", skip_serializing_if = "Option::is_none")]
    pub drain_timeout: Option<Span>,
    #[serde(flatten)]
    pub repair: Repair,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Schedulable {
    #[default]
    Auto,
    Always,
    Never,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Workers {
    /// The number of workers. When set, it overrides direct changes to the pool. When unset, the pool starts with 1 and owns its count.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = 99))]
    pub replicas: Option<u32>,
    #[serde(flatten)]
    pub template: NodeTemplate,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Network {
    /// Isolated gives the cluster a network namespace of its own, reached through published ports. Bridged also puts its nodes on a LAN.
    #[serde(default)]
    pub mode: NetworkMode,
    /// For Bridged: the LAN. `nodeCIDR` is then a part of it that nothing else uses.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bridge: Option<Lan>,
    /// The IPv4 range of node addresses. Eleven of them are not for nodes. Unset means 10.213.0.0/24.
    #[serde(rename = "nodeCIDR", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", length(max = 18))]
    pub node_cidr: Option<Ipv4Net>,
    /// The IPv4 range of pod addresses. Each node takes one /24. Unset means 10.244.0.0/16.
    #[serde(rename = "podCIDR", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", length(max = 18))]
    pub pod_cidr: Option<Ipv4Net>,
    /// The IPv4 range of Service addresses. Unset means 10.96.0.0/16.
    #[serde(rename = "serviceCIDR", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", length(max = 18))]
    pub service_cidr: Option<Ipv4Net>,
    /// Deny lets no packet leave the cluster, except to hostServices. Outside names then resolve only through dns.upstreams.
    #[serde(default)]
    pub egress: Egress,
    /// Builtin is the standard bridge plugin with static routes. With None, bring your own in `manifests`. Unset means Builtin.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cni: Option<Cni>,
    /// How kube-proxy implements Services. With None, bring a replacement in `manifests`. Unset means NFTables.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kube_proxy: Option<KubeProxy>,
    /// Fixes the host ports of node ports. All others get a free one. On a host cluster, only these are open to other namespaces and to `expose`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub ports: Vec<FixedPort>,
    /// Up to 64 ports of the host's loopback that pods and nodes reach at host.nestkube.internal. For bare metal only. It can be changed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub host_services: Vec<HostService>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Lan {
    /// A bridge of the host, which the admin has allowed with --allow-bridge.
    #[schemars(length(max = 15), pattern(r"^[A-Za-z0-9][-A-Za-z0-9_.]*$"))]
    pub name: String,
    /// The whole IPv4 range of its LAN, such as 192.168.1.0/24.
    #[serde(rename = "lanCIDR")]
    #[schemars(with = "String", length(max = 18))]
    pub range: Ipv4Net,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum KubeProxy {
    #[default]
    NFTables,
    IPTables,
    None,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum NetworkMode {
    #[default]
    Isolated,
    Bridged,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Egress {
    #[default]
    Allow,
    Deny,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Cni {
    Builtin,
    None,
}

pub(super) const DNS_NAME: &str = r"^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$";
const HOST_NAME: &str = r"^[A-Za-z0-9_][-A-Za-z0-9_]{0,62}(\.[A-Za-z0-9_][-A-Za-z0-9_]{0,62})*\.?$";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Dns {
    /// The cluster's DNS domain. Unset means cluster.local.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 100), regex(pattern = DNS_NAME))]
    pub domain: Option<String>,
    /// Addresses of the DNS servers that answer for outside names. Empty follows the host's resolvers as they change.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<String>", length(max = 4), inner(length(max = 45)))]
    pub upstreams: Vec<IpAddr>,
    /// Outside names that must resolve to an IPv4 address, from every node, for DNSHealthy to be True.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16), inner(length(max = 253), regex(pattern = HOST_NAME)))]
    pub check_names: Vec<String>,
    /// Whether to replace a CoreDNS pod that is unreachable at an address outside the pod range.
    pub repair: bool,
}

impl Default for Dns {
    fn default() -> Self {
        Self { domain: None, upstreams: Vec::new(), check_names: Vec::new(), repair: true }
    }
}

/// The settings of a cluster, with the defaults of the release that created it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Resolved {
    /// The Kubernetes version that the cluster has, or has begun to be upgraded to.
    pub kubernetes_version: KubernetesVersion,
    /// The accelerator that was asked for.
    pub acceleration: Acceleration,
    /// The number of control-plane nodes.
    pub control_plane_replicas: u32,
    /// The size of the control-plane VM.
    pub control_plane_machine: Machine,
    #[serde(flatten)]
    pub ranges: Ranges,
    /// The pod network.
    pub cni: Cni,
    /// The mode of kube-proxy.
    #[serde(default)]
    pub kube_proxy: KubeProxy,
    /// The settings of Kubernetes' components.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kubeadm: Option<Kubeadm>,
    /// The DNS domain.
    pub domain: String,
    /// Which hosts the VMs may get.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub placement: Option<Placement>,
}

impl LocalClusterSpec {
    /// Why such a cluster cannot be captured.
    pub fn snapshot_obstacle(&self) -> Option<&'static str> {
        if !self.mounts.is_empty() {
            return Some("it has mounts, and a host folder's state cannot be saved with the nodes' memory");
        }
        self.network.bridge.as_ref().map(|_| "it is Bridged, and its forks would have its addresses on the LAN")
    }

    /// The version that the spec names. The field itself stays as the user wrote it, with or without the `v`.
    pub fn wanted_version(&self) -> Option<KubernetesVersion> {
        self.kubernetes_version.as_deref().map(KubernetesVersion::from)
    }

    pub fn resolve(&self) -> Resolved {
        Resolved {
            kubernetes_version: self.wanted_version().unwrap_or_default(),
            acceleration: self.acceleration.unwrap_or(Acceleration::Auto),
            control_plane_replicas: self.control_plane.replicas.unwrap_or(1),
            control_plane_machine: Machine::resolve(&self.control_plane.machine),
            ranges: Ranges {
                nodes: self.network.node_cidr.unwrap_or(DEFAULT_RANGES.nodes),
                pods: self.network.pod_cidr.unwrap_or(DEFAULT_RANGES.pods),
                services: self.network.service_cidr.unwrap_or(DEFAULT_RANGES.services),
            },
            cni: self.network.cni.unwrap_or(Cni::Builtin),
            kube_proxy: self.network.kube_proxy.unwrap_or_default(),
            kubeadm: self.kubeadm.clone(),
            domain: self.dns.domain.clone().unwrap_or_else(|| "cluster.local".into()),
            placement: self.placement.clone(),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    #[default]
    Pending,
    Provisioning,
    Ready,
    Updating,
    Degraded,
    Stalled,
    Paused,
    Hibernating,
    Hibernated,
    Stopping,
    Stopped,
    Resuming,
    Deleting,
}

/// What the operator last observed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LocalClusterStatus {
    /// The generation that this status describes.
    #[serde(default = "never_observed")]
    pub observed_generation: i64,
    /// A summary for people. Programs read the conditions.
    #[serde(default)]
    pub phase: Phase,
    /// The settings that a fork inherits, with their defaults filled in. Only the version, the replicas and the placement ever change.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resolved: Option<Resolved>,
    /// What the cluster may use, as quotas count it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub granted: Option<Usage>,
    /// The URL of the cluster's API. On a host cluster, it works from that cluster's Pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub endpoint: Option<String>,
    /// The address behind `nestkube exec` and `nestkube logs`. It accepts only the cluster's admin certificate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_access_endpoint: Option<String>,
    /// The URL of the cluster's API from outside the host cluster, if `spec.expose` gives it one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub external_endpoint: Option<String>,
    /// Likewise for `nodeAccessEndpoint`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub external_node_access_endpoint: Option<String>,
    /// The Secret with the admin kubeconfig: for `endpoint` under the key `value`, and for `externalEndpoint` under `external`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kubeconfig_secret: Option<String>,
    /// The hash of the cluster CA's public key, which joining nodes pin.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ca_hash: Option<String>,
    /// The number of wanted nodes, control plane included.
    #[serde(default)]
    pub nodes: u32,
    /// The number of wanted nodes that are Ready, as the cluster's own API server sees them.
    #[serde(default)]
    pub ready_nodes: u32,
    /// What the VMs run on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accelerator: Option<Accelerator>,
    /// When `kubeadm init` was seen to have finished. From then on the control plane's disk is the cluster. A fork has its parent's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub initialized_at: Option<Time>,
    /// When the cluster was first Ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_ready_at: Option<Time>,
    /// The UID of the snapshot that a fork was started from.
    #[serde(rename = "snapshotUID", skip_serializing_if = "Option::is_none")]
    pub snapshot_uid: Option<String>,
    /// The size of that snapshot. If it is deleted, quotas count this for as long as any of its forks exists.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot_size: Option<Size>,
    /// The memory that the last hibernation saved. Resumed VMs keep its files, so quotas count it until the cluster is stopped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub saved_memory: Option<Size>,
    /// True from the start of a hibernation or a stop until the cluster is Ready again, for which DNS is proved as in a new one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_slept: bool,
    /// When a pool's cluster was claimed. Its `ttl` counts from then.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claimed_at: Option<Time>,
    /// The quotas' lifetimes when the cluster was created or claimed. No later change of a quota deletes it sooner.
    #[serde(rename = "quotaTTLs", skip_serializing_if = "Option::is_none")]
    pub quota_ttls: Option<QuotaTtls>,
    /// When the cluster expires.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Time>,
    /// The ports of the cluster's NodePort and LoadBalancer Services, each with its URL or the reason why it has none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub services: Vec<ServiceStatus>,
    /// The name of the cluster's own registry, once every node pulls from it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub registry: Option<String>,
    /// A digest of the manifests that were last applied.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub manifests_digest: Option<String>,
    /// The UIDs of the CoreDNS pods whose repair was begun since DNS was last healthy.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dns_repairs: Vec<String>,
    /// The control-plane nodes that are, or may have become, members of etcd.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub etcd_members: Vec<EtcdMember>,
    /// The control-plane node that has the shared volumes, loaded images and the registry. Unset means slot 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage_server: Option<StorageServer>,
    /// True from the loss of the volumes' server until no volume is left whose data went with it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_lost_volumes: bool,
    /// The disks of the nodes that nestkube has given up by itself. They stay on their hosts until the cluster is deleted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub kept_disks: Vec<KeptDisk>,
    /// The nodes whose time until a repair is running.
    #[serde(rename = "unwellNodes", default, skip_serializing_if = "Vec::is_empty")]
    pub not_ready_nodes: Vec<NotReadyNode>,
    /// The latest repairs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repairs: Option<Repairs>,
    /// When the first of the nodes' certificates expires. They and the kubeconfig are renewed 120 days before.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub certificates_expire_at: Option<Time>,
    /// The renewal of certificates that is under way.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub renewal: Option<Renewal>,
    /// Ready, InfrastructureReady, ControlPlaneReady, NodesReady, DNSHealthy, EgressHealthy, Accelerated, Reconciling and Stalled. Where they apply, PortsPublished, Hibernated, Stopped and Expiring.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

impl LocalCluster {
    /// The condition, if it describes the current generation.
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        let found = conditions::find(&self.status.as_ref()?.conditions, kind);
        found.filter(|condition| condition.observed_generation == self.metadata.generation)
    }

    pub fn is(&self, kind: &str) -> bool {
        self.metadata.deletion_timestamp.is_none() && self.condition(kind).is_some_and(|it| it.status == "True")
    }
}
