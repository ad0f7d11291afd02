//! The `LocalClusterQuota` resource.

use std::{ops::Add, sync::Arc};

use ipnet::IpNet;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    machine::Machine,
    never_observed,
    units::{Size, Span},
};

/// The limits for the namespace. If no quota in the namespace sets a limit, the chart's `defaultQuota` applies, and on bare metal there is none. Lowering a limit does not stop running VMs.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "nestkube.dev", version = "v1alpha1", kind = "LocalClusterQuota", namespaced, shortname = "lcq")]
#[kube(derive = "PartialEq")]
#[kube(status = "LocalClusterQuotaStatus", plural = "localclusterquotas", category = "nestkube")]
#[kube(
    doc = "Limits what the clusters of a namespace may use in total. A cluster must fit every quota in its namespace."
)]
pub struct LocalClusterQuotaSpec {
    /// The maximum number of clusters.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = 1_000_000))]
    pub clusters: Option<u32>,
    /// The maximum total of virtual CPUs.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = 1_000_000))]
    pub cpus: Option<u32>,
    /// The maximum total memory of VMs, such as 64Gi.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<Size>,
    /// The maximum total disk space, such as 500Gi. This counts each disk at its full size, the saved memory of hibernated VMs, and snapshots. A deleted snapshot counts until its last fork is gone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disk: Option<Size>,
    /// The maximum number of load balancers in the host cluster. Each cluster whose `expose.type` is LoadBalancer uses one.
    #[serde(rename = "loadBalancers", skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = 1_000_000))]
    pub load_balancers: Option<u32>,
    /// The maximum number of node ports in the host cluster. Each cluster whose `expose.type` is not ClusterIP uses two, plus one for each entry in `network.ports`, and one for a public registry.
    #[serde(rename = "nodePorts", skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = 1_000_000))]
    pub node_ports: Option<u32>,
    /// The maximum lifetime of a cluster from its creation, such as 72h. It overrides a longer `ttl` of the cluster or its claim. A cluster that was created before this limit was set or lowered is stopped instead of deleted.
    #[serde(rename = "maxTTL", skip_serializing_if = "Option::is_none")]
    pub max_ttl: Option<Span>,
    /// The `ttl` of new clusters and claims that set none. It does not affect existing ones.
    #[serde(rename = "defaultTTL", skip_serializing_if = "Option::is_none")]
    pub default_ttl: Option<Span>,
    /// Address ranges that the namespace's clusters may reach although they belong to the host or the host cluster. Loopback and link-local addresses stay closed.
    #[serde(rename = "allowedEgressCIDRs", default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<String>", length(max = 64), inner(length(max = 43)))]
    pub allowed_egress_cidrs: Vec<IpNet>,
}

/// The state that the operator last observed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LocalClusterQuotaStatus {
    /// The `metadata.generation` that this status describes.
    #[serde(default = "never_observed")]
    pub observed_generation: i64,
    /// The resources that the namespace's clusters and snapshots have been granted. Those that are waiting for quota are not counted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub used: Option<Usage>,
}

/// The lifetimes that a namespace's quotas set at one point in time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct QuotaTtls {
    /// The shortest `defaultTTL`.
    #[serde(rename = "defaultTTL", skip_serializing_if = "Option::is_none")]
    pub default: Option<Span>,
    /// The shortest `maxTTL`.
    #[serde(rename = "maxTTL", skip_serializing_if = "Option::is_none")]
    pub max: Option<Span>,
}

impl QuotaTtls {
    pub fn of(quotas: &[Arc<LocalClusterQuota>]) -> Self {
        Self {
            default: quotas.iter().filter_map(|quota| quota.spec.default_ttl).min(),
            max: quotas.iter().filter_map(|quota| quota.spec.max_ttl).min(),
        }
    }
}

/// An amount of each resource that quotas limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Usage {
    /// The number of clusters.
    pub clusters: u32,
    /// The number of virtual CPUs.
    pub cpus: u32,
    /// The memory of VMs.
    pub memory: Size,
    /// The disk space of disks at their full size, saved memory and snapshots.
    pub disk: Size,
    /// The number of load balancers in the host cluster.
    #[serde(rename = "loadBalancers", default, skip_serializing_if = "is_zero")]
    pub load_balancers: u32,
    /// The number of node ports in the host cluster.
    #[serde(rename = "nodePorts", default, skip_serializing_if = "is_zero")]
    pub node_ports: u32,
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}

impl Usage {
    /// The usage of one cluster with these VMs.
    pub fn of<'a>(machines: impl IntoIterator<Item = &'a Machine>) -> Self {
        machines.into_iter().fold(Self { clusters: 1, ..Self::default() }, Self::and)
    }

    /// This usage plus that of one more running VM.
    pub fn and(self, machine: &Machine) -> Self {
        self + Self { cpus: machine.cpus, memory: machine.memory, disk: machine.disks(), ..Self::default() }
    }

    pub fn of_disk(disk: Size) -> Self {
        Self { disk, ..Self::default() }
    }

    fn combine(self, other: Self, count: fn(u32, u32) -> u32, size: fn(Size, Size) -> Size) -> Self {
        Self {
            clusters: count(self.clusters, other.clusters),
            cpus: count(self.cpus, other.cpus),
            memory: size(self.memory, other.memory),
            disk: size(self.disk, other.disk),
            load_balancers: count(self.load_balancers, other.load_balancers),
            node_ports: count(self.node_ports, other.node_ports),
        }
    }

    /// The smaller of each amount.
    pub fn least(self, other: Self) -> Self {
        self.combine(other, Ord::min, Ord::min)
    }

    /// The larger of each amount.
    pub fn greatest(self, other: Self) -> Self {
        self.combine(other, Ord::max, Ord::max)
    }

    pub fn fits_in(self, other: Self) -> bool {
        self.least(other) == self
    }
}

impl Add for Usage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.combine(other, u32::saturating_add, |one, other| [one, other].into_iter().sum())
    }
}
