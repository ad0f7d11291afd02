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

/// The limits. An amount that no quota of the namespace sets is the chart's `defaultQuota`, and unlimited on bare metal. Lowering an amount stops no VM.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "nestkube.dev", version = "v1alpha1", kind = "LocalClusterQuota", namespaced, shortname = "lcq")]
#[kube(derive = "PartialEq")]
#[kube(status = "LocalClusterQuotaStatus", plural = "localclusterquotas", category = "nestkube")]
#[kube(doc = "What the clusters of a namespace may use in total. A cluster must fit every quota in its namespace.")]
pub struct LocalClusterQuotaSpec {
    /// The number of clusters.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = 1_000_000))]
    pub clusters: Option<u32>,
    /// The virtual CPUs of all VMs.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = 1_000_000))]
    pub cpus: Option<u32>,
    /// The memory of all VMs, such as 64Gi.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<Size>,
    /// The disks of all VMs at their full size, saved memory, and snapshots for as long as a fork uses them, such as 500Gi.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disk: Option<Size>,
    /// The host cluster's load balancers: one for each cluster whose `expose.type` is LoadBalancer.
    #[serde(rename = "loadBalancers", skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = 1_000_000))]
    pub load_balancers: Option<u32>,
    /// The host cluster's node ports: for each cluster whose `expose.type` is not ClusterIP, two and its `network.ports`.
    #[serde(rename = "nodePorts", skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = 1_000_000))]
    pub node_ports: Option<u32>,
    /// The longest that a cluster lives from its creation, whatever its own or its claim's `ttl`, such as 72h. One that was created under a longer limit, or none, is stopped and not deleted.
    #[serde(rename = "maxTTL", skip_serializing_if = "Option::is_none")]
    pub max_ttl: Option<Span>,
    /// The `ttl` of new clusters and claims that have none.
    #[serde(rename = "defaultTTL", skip_serializing_if = "Option::is_none")]
    pub default_ttl: Option<Span>,
    /// Parts of the host's own ranges that guests may reach all the same. Loopback and link-local addresses stay closed.
    #[serde(rename = "allowedEgressCIDRs", default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<String>", length(max = 64), inner(length(max = 43)))]
    pub allowed_egress_cidrs: Vec<IpNet>,
}

/// What the operator last observed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LocalClusterQuotaStatus {
    /// The generation that this status describes.
    #[serde(default = "never_observed")]
    pub observed_generation: i64,
    /// What the namespace's clusters and snapshots have been granted. Those that wait for the quota are not counted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub used: Option<Usage>,
}

/// The lifetimes that a namespace's quotas gave at one time.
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

/// An amount of all that quotas limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Usage {
    /// Clusters.
    pub clusters: u32,
    /// Virtual CPUs.
    pub cpus: u32,
    /// Memory.
    pub memory: Size,
    /// Disks at their full size, saved memory and snapshots.
    pub disk: Size,
    /// The host cluster's load balancers.
    #[serde(rename = "loadBalancers", default, skip_serializing_if = "is_zero")]
    pub load_balancers: u32,
    /// The host cluster's node ports.
    #[serde(rename = "nodePorts", default, skip_serializing_if = "is_zero")]
    pub node_ports: u32,
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}

impl Usage {
    /// One cluster with these VMs.
    pub fn of<'a>(machines: impl IntoIterator<Item = &'a Machine>) -> Self {
        machines.into_iter().fold(Self { clusters: 1, ..Self::default() }, Self::and)
    }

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
