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
    ids::{ApiUrl, Endpoint, Uid},
    kubeadm::Kubeadm,
    machine::{Acceleration, Accelerator, Machine, MachineSpec},
    never_observed,
    node_setup::NodeSetup,
    origin::{Origin, Restore, RestoreStatus},
    placement::Placement,
    pool::{NodeTemplate, Repair},
    ports::{FixedPort, HostService, ServiceStatus},
    quota::{QuotaTtls, Usage},
    units::{Size, Span},
    upkeep::{EtcdMember, KeptDisk, NotReadyNode, Renewal, Repairs, StorageServer},
    version::KubernetesVersion,
    workloads::{Mount, Workloads},
};

/// The desired state of the cluster. An empty spec gives a working cluster with one node.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "nestkube.dev", version = "v1alpha1", kind = "LocalCluster", namespaced, shortname = "lc")]
#[kube(status = "LocalClusterStatus", category = "nestkube")]
#[kube(doc = "A Kubernetes cluster with one virtual machine per node.")]
#[serde(rename_all = "camelCase")]
pub struct LocalClusterSpec {
    /// The Kubernetes version, such as 1.34.3 or v1.34.3. Raising it upgrades the cluster, by at most one minor version at a time. If unset, a new cluster gets v1.34.3 and is never upgraded.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 16), pattern(r"^v?[0-9]+\.[0-9]+\.[0-9]+$"))]
    pub kubernetes_version: Option<String>,
    /// How the VMs run. Auto uses KVM if it works on the host, and otherwise software emulation, which is many times slower. Unset means Auto.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub acceleration: Option<Acceleration>,
    /// The control-plane nodes.
    #[serde(default)]
    pub control_plane: ControlPlane,
    /// The worker nodes. This is shorthand for a NodePool named CLUSTER-workers, which the cluster owns.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workers: Option<Workers>,
    /// The cluster's private network. Its address ranges may overlap those of the host and of other clusters.
    #[serde(default)]
    pub network: Network,
    /// Name resolution in the cluster, and the checks behind the condition DNSHealthy.
    #[serde(default)]
    pub dns: Dns,
    /// While true, the operator neither changes nor observes the cluster. Its VMs keep running, and deletion still works.
    #[serde(default)]
    pub paused: bool,
    /// On a host cluster: the settings of the Service that publishes the cluster's API, its node-access port and `network.ports`. The Service is in nestkube's namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expose: Option<Expose>,
    /// Extra names for the API server's certificate: IP addresses, and lower-case DNS names, which may start with `*.`. The certificate always includes localhost, 127.0.0.1, ::1 and the host of each kubeconfig. Changing the list restarts nothing.
    #[serde(rename = "certSANs", default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32), inner(length(max = 253)))]
    pub cert_sans: Vec<String>,
    /// Starts the cluster as a fork of a snapshot, of another cluster, or of a snapshot in a registry, instead of booting it. Most settings that you leave unset are taken from there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<Origin>,
    /// Puts the cluster back to a snapshot, once for each change of this field. All that has changed in the cluster since the snapshot is lost. Its kubeconfig and ports stay. The condition Restored has the result.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restore: Option<Restore>,
    /// Whether the VMs run. Hibernated saves the nodes' memory to disk and stops their VMs, but not before the cluster has been Ready once. Stopped shuts the nodes down and keeps their disks. Running resumes or boots them.
    #[serde(default)]
    pub power_state: PowerState,
    /// How long the cluster may go unused before it hibernates by itself, such as 30m. The next connection to its API or to a published port wakes it, and waits until it can be answered. If unset, the cluster stays awake.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sleep_after: Option<Span>,
    /// How long after its creation the cluster expires, such as 4h. You can change it at any time. If unset, the cluster never expires, unless a quota sets `defaultTTL` or `maxTTL`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ttl: Option<Span>,
    /// What happens when the cluster expires. Use Hibernate with GitOps tools, which would recreate a deleted cluster. Raising `ttl` then resumes it.
    #[serde(default)]
    pub expiry_action: ExpiryAction,
    #[serde(flatten)]
    pub workloads: Workloads,
    /// Host folders to mount on every node. For bare metal only. A cluster with mounts cannot be snapshotted or hibernated.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8))]
    pub mounts: Vec<Mount>,
    /// Feature gates, flags and patches for the Kubernetes components.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kubeadm: Option<Kubeadm>,
    #[serde(flatten)]
    pub setup: NodeSetup,
    /// On a host cluster: which Nodes may run the control plane, and each NodePool that has no placement of its own. Unset means Pack on any Node. A fork that leaves it unset uses the snapshot's placement.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub placement: Option<Placement>,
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
    /// The type of the Service. ClusterIP serves only the host cluster's Pods. NodePort and LoadBalancer also serve clients outside it.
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
    /// The number of control-plane nodes: 1, 3 or 5. Each runs a member of etcd. You can change it on a running cluster. Unset means 1, and in a fork the number that the snapshot has.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 5))]
    pub replicas: Option<u32>,
    /// Whether ordinary pods run on the control plane. Auto allows them while the cluster has no workers. Unset means Auto.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schedulable: Option<Schedulable>,
    /// Labels for the control-plane Nodes.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// The size of each control-plane VM.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub machine: Option<MachineSpec>,
    /// How long to wait for a control-plane node to drain before removing it anyway, which overrides PodDisruptionBudgets. Unset means no limit.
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
    /// The number of workers. If set, it overrides direct changes to the NodePool. If unset, the NodePool starts with 1 and you can scale it directly.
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
    /// For the mode Bridged: the LAN to join. `nodeCIDR` must then be a part of that LAN that no other machine uses.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bridge: Option<Lan>,
    /// The IPv4 range of node addresses. Eleven of its addresses are reserved. Unset means 10.213.0.0/24.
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
    /// Deny lets no packet leave the cluster, except to hostServices. Outside names then resolve only through dns.upstreams. Unset means Allow.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub egress: Option<Egress>,
    /// The pod network. Builtin is the standard bridge plugin with static routes, and enforces NetworkPolicies. With None, install your own CNI through `manifests`. Unset means Builtin.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cni: Option<Cni>,
    /// The mode of kube-proxy. With None, install a replacement through `manifests`. Unset means NFTables.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kube_proxy: Option<KubeProxy>,
    /// Who gives LoadBalancer Services their addresses. Builtin takes them from `nodeCIDR`. With None, install a controller such as MetalLB. Unset means Builtin.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub load_balancer: Option<LoadBalancer>,
    /// Publishes node ports at fixed host ports. Every other node port is published at a free host port. On a host cluster, only the ports listed here are open to other namespaces and covered by `expose`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub ports: Vec<FixedPort>,
    /// TCP ports on the host's loopback address that pods and nodes may reach at host.nestkube.internal. For bare metal only. You can change the list on a running cluster.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub host_services: Vec<HostService>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Lan {
    /// A bridge of the host, which the admin has allowed with --allow-bridge.
    #[schemars(length(max = 15), pattern(r"^[A-Za-z0-9][-A-Za-z0-9_.]*$"))]
    pub name: String,
    /// The whole IPv4 range of the bridge's LAN, such as 192.168.1.0/24.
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
pub enum LoadBalancer {
    #[default]
    Builtin,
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

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Dns {
    /// The cluster's DNS domain. Unset means cluster.local.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 100), regex(pattern = DNS_NAME))]
    pub domain: Option<String>,
    /// The IP addresses of the DNS servers that resolve names outside the cluster. If empty, the cluster uses the host's resolvers, and follows them when they change.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<String>", length(max = 4), inner(length(max = 45)))]
    pub upstreams: Vec<IpAddr>,
    /// Names outside the cluster that every node must be able to resolve to an IPv4 address. Otherwise DNSHealthy is False.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16), inner(length(max = 253), regex(pattern = HOST_NAME)))]
    pub check_names: Vec<String>,
    /// Whether to delete a CoreDNS pod that is unreachable and has an address outside `podCIDR`, so that a new one replaces it. This applies only to the built-in CNI, since another may have ranges of its own. Unset means true.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repair: Option<bool>,
}

impl Dns {
    pub fn repairs(&self) -> bool {
        self.repair.unwrap_or(true)
    }
}

/// A cluster's settings with all defaults filled in. They are stored, so that a later release's defaults do not change the cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Resolved {
    /// The Kubernetes version that the cluster runs, or is being upgraded to.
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
    /// Who gives LoadBalancer Services their addresses.
    #[serde(default)]
    pub load_balancer: LoadBalancer,
    #[serde(flatten)]
    pub setup: NodeSetup,
    /// The settings of Kubernetes' components.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kubeadm: Option<Kubeadm>,
    /// The DNS domain.
    pub domain: String,
    /// Which Nodes may run the VMs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub placement: Option<Placement>,
}

impl LocalClusterSpec {
    /// Why a cluster with this spec cannot be snapshotted, if that is so.
    pub fn snapshot_obstacle(&self) -> Option<&'static str> {
        if !self.mounts.is_empty() {
            return Some("it has mounts, and a host folder's state cannot be saved with the nodes' memory");
        }
        self.network.bridge.as_ref().map(|_| "it is Bridged, and its forks would have its addresses on the LAN")
    }

    pub fn egress(&self) -> Egress {
        self.network.egress.unwrap_or_default()
    }

    /// The version that the spec names. The field itself stays as the user wrote it, with or without the `v`.
    pub fn wanted_version(&self) -> Option<KubernetesVersion> {
        self.kubernetes_version.as_deref().map(KubernetesVersion::from)
    }

    /// The settings with all defaults filled in.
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
            load_balancer: self.network.load_balancer.unwrap_or_default(),
            setup: self.setup.clone(),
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

/// The state that the operator last observed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LocalClusterStatus {
    /// The `metadata.generation` that this status describes.
    #[serde(default = "never_observed")]
    pub observed_generation: i64,
    /// A one-word summary for people. Scripts should read the conditions.
    #[serde(default)]
    pub phase: Phase,
    /// The cluster's settings with all defaults filled in. Forks inherit them. Only the version, the replicas and the placement change after creation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resolved: Option<Resolved>,
    /// The resources that the namespace's quotas have granted to the cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub granted: Option<Usage>,
    /// The URL of the cluster's API. On a host cluster, only the host cluster's Pods can reach it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub endpoint: Option<ApiUrl>,
    /// The address that `nestkube exec` and `nestkube logs` connect to. It accepts only the cluster's admin certificate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_access_endpoint: Option<Endpoint>,
    /// The URL of the cluster's API from outside the host cluster, if `spec.expose` gives it one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub external_endpoint: Option<ApiUrl>,
    /// The address of `nodeAccessEndpoint` from outside the host cluster, if `spec.expose` gives it one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub external_node_access_endpoint: Option<Endpoint>,
    /// The Secret with the admin kubeconfig. Its key `value` uses `endpoint`, and its key `external` uses `externalEndpoint`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kubeconfig_secret: Option<String>,
    /// The hash of the cluster CA's public key, which joining nodes pin.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ca_hash: Option<String>,
    /// The desired number of nodes, including the control plane.
    #[serde(default)]
    pub nodes: u32,
    /// How many of those nodes are Ready in the cluster's own API.
    #[serde(default)]
    pub ready_nodes: u32,
    /// The accelerator that the VMs use.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accelerator: Option<Accelerator>,
    /// When the operator saw `kubeadm init` finish. After that, it never initializes the cluster again. A fork has the time of its parent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub initialized_at: Option<Time>,
    /// When the cluster was first Ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_ready_at: Option<Time>,
    /// The UID of the snapshot that a fork was started from, or that the cluster was last restored from.
    #[serde(rename = "snapshotUID", skip_serializing_if = "Option::is_none")]
    pub snapshot_uid: Option<Uid>,
    /// The size of that snapshot. If the snapshot is deleted, quotas keep counting this size until its last fork is gone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot_size: Option<Size>,
    /// The last `spec.restore` that the operator has begun or refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restore: Option<RestoreStatus>,
    /// The amount of memory that the last hibernation saved to disk. Resumed VMs keep using those files, so quotas count it as disk until the cluster is stopped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub saved_memory: Option<Size>,
    /// True from the start of a hibernation, a stop or a restore until the cluster is Ready again. Meanwhile DNS is checked as in a new cluster.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_slept: bool,
    /// Whether the cluster is hibernated, or about to be, because of `sleepAfter`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub asleep: bool,
    /// For a cluster of a LocalClusterPool: when it was claimed. Its `ttl` counts from that time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claimed_at: Option<Time>,
    /// The `defaultTTL` and `maxTTL` of the namespace's quotas when the cluster was created or claimed. A later change to a quota cannot delete the cluster sooner.
    #[serde(rename = "quotaTTLs", skip_serializing_if = "Option::is_none")]
    pub quota_ttls: Option<QuotaTtls>,
    /// When the cluster expires.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Time>,
    /// The ports of the cluster's NodePort and LoadBalancer Services, each with its URL or the reason why it has none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub services: Vec<ServiceStatus>,
    /// The host and port of the cluster's own registry. It is set once every node can pull from it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub registry: Option<String>,
    /// A digest of the manifests that were last applied.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub manifests_digest: Option<String>,
    /// The UIDs of the CoreDNS pods that the operator has begun to replace since DNS was last healthy.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dns_repairs: Vec<Uid>,
    /// The control-plane nodes that are, or may have become, members of etcd.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub etcd_members: Vec<EtcdMember>,
    /// The control-plane node that stores the shared volumes, loaded images and the registry. Unset means the node in slot 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage_server: Option<StorageServer>,
    /// True if the node that stored the volumes was lost, and some volumes whose data it had still exist.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_lost_volumes: bool,
    /// The disks of nodes that nestkube replaced without being asked to. They stay on their hosts until the cluster is deleted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub kept_disks: Vec<KeptDisk>,
    /// The nodes that are NotReady or unreachable, and are repaired if they stay so for `repairAfter`.
    #[serde(rename = "unwellNodes", default, skip_serializing_if = "Vec::is_empty")]
    pub not_ready_nodes: Vec<NotReadyNode>,
    /// The recent automatic repairs of nodes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repairs: Option<Repairs>,
    /// When the first of the nodes' certificates expires. The operator renews them and the kubeconfig 120 days before that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub certificates_expire_at: Option<Time>,
    /// The certificate renewal that is in progress.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub renewal: Option<Renewal>,
    /// The conditions Ready, InfrastructureReady, ControlPlaneReady, NodesReady, DNSHealthy, EgressHealthy, Accelerated, Reconciling and Stalled. PortsPublished, Hibernated, Stopped, Restored, MemoryRestored and Expiring appear where they apply.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

impl LocalCluster {
    /// The condition of this type, if it describes the current generation.
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        let found = conditions::find(&self.status.as_ref()?.conditions, kind);
        found.filter(|condition| condition.observed_generation == self.metadata.generation)
    }

    /// Whether the condition of this type is True for the current generation, and the cluster is not being deleted.
    pub fn is(&self, kind: &str) -> bool {
        self.metadata.deletion_timestamp.is_none() && self.condition(kind).is_some_and(|it| it.status == "True")
    }
}
