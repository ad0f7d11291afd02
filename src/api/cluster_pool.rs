//! The `LocalClusterPool` resource.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{cluster::LocalClusterSpec, ids::HostName, never_observed, units::Span};

/// How many clusters to keep ready for claims, and what they look like.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "nestkube.dev", version = "v1alpha1", kind = "LocalClusterPool", namespaced, shortname = "lcp")]
#[kube(status = "LocalClusterPoolStatus", category = "nestkube")]
#[kube(doc = "A set of LocalClusters that are created in advance, so that a LocalClusterClaim gets one at once.")]
#[serde(rename_all = "camelCase")]
pub struct LocalClusterPoolSpec {
    /// The number of unclaimed clusters to keep. With 0, a cluster is created only when a claim waits for one. `kubectl scale` sets this field.
    #[schemars(range(max = 200))]
    pub size: u32,
    /// How many of the unclaimed clusters keep running. The others are hibernated. Unset means all.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = 200))]
    pub running_count: Option<u32>,
    /// The maximum number of clusters, including claimed ones. Unset means no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = 1000))]
    pub max_size: Option<u32>,
    /// How clusters are created. Cold boots each one, and each has its own keys. Fork starts them all from one snapshot, which is faster, but they share its keys.
    #[serde(default)]
    pub strategy: Strategy,
    /// For the strategy Fork: the age at which the pool rebuilds its snapshot, such as 12h. Unset means 24h.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub renew_after: Option<Span>,
    /// The template for the pool's clusters. Changing it replaces the unclaimed ones.
    #[serde(default)]
    pub template: Template,
    /// The `ttl` of claims that set none.
    #[serde(rename = "claimTTL", skip_serializing_if = "Option::is_none")]
    pub claim_ttl: Option<Span>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Strategy {
    #[default]
    Cold,
    Fork,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Template {
    /// A LocalCluster's spec. With `from`, the pool forks that snapshot instead of building one.
    #[serde(default)]
    pub spec: LocalClusterSpec,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FullHost {
    /// The VMHost's name.
    pub name: HostName,
    /// When the operator saw a fork wait for capacity on this host.
    pub since: Time,
}

/// The state that the operator last observed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LocalClusterPoolStatus {
    /// The `metadata.generation` that this status describes.
    #[serde(default = "never_observed")]
    pub observed_generation: i64,
    /// The number of unclaimed clusters.
    #[serde(default)]
    pub size: u32,
    /// The number of unclaimed clusters that are running and Ready.
    #[serde(default)]
    pub ready: u32,
    /// The number of unclaimed clusters that are hibernated.
    #[serde(default)]
    pub hibernated: u32,
    /// The number of claimed clusters.
    #[serde(default)]
    pub claimed: u32,
    /// The number of claims that wait for a cluster.
    #[serde(default)]
    pub waiting: u32,
    /// The newest LocalClusterSnapshot that new clusters are forked from. The pool keeps one snapshot on each host that it uses.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<String>,
    /// The hosts on which a fork could not start within the last five minutes. New forks go elsewhere.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub full_hosts: Vec<FullHost>,
    /// The conditions Ready, Reconciling and Stalled. Ready is True when the pool has all the clusters that `size` and `maxSize` allow.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

impl LocalClusterPoolStatus {
    /// The number of clusters that a claim could be given now.
    pub(crate) fn prepared(&self) -> u32 {
        self.ready + self.hibernated
    }
}
