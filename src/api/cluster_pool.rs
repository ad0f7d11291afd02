//! The `LocalClusterPool` resource.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{cluster::LocalClusterSpec, never_observed, units::Span};

/// The clusters to keep prepared.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "nestkube.dev", version = "v1alpha1", kind = "LocalClusterPool", namespaced, shortname = "lcp")]
#[kube(status = "LocalClusterPoolStatus", category = "nestkube")]
#[kube(doc = "LocalClusters that are kept prepared for LocalClusterClaims.")]
#[serde(rename_all = "camelCase")]
pub struct LocalClusterPoolSpec {
    /// How many unclaimed clusters to keep. With 0, one is made whenever a claim waits. `kubectl scale` sets it.
    #[schemars(range(max = 200))]
    pub size: u32,
    /// How many of them to keep awake. The others are hibernated. Unset means all.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = 200))]
    pub running_count: Option<u32>,
    /// The most clusters that may exist, claimed ones included. Unset means no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = 1000))]
    pub max_size: Option<u32>,
    /// Cold boots each cluster, with keys of its own. Fork starts all from one snapshot, so they share its keys.
    #[serde(default)]
    pub strategy: Strategy,
    /// With Fork: the age at which the pool's own snapshot is built anew, such as 12h. Unset means 24h.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub renew_after: Option<Span>,
    /// What each cluster is. Changing it replaces the unclaimed ones.
    #[serde(default)]
    pub template: Template,
    /// The `ttl` of claims that give none.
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
    pub name: String,
    /// When a fork was seen to wait for it.
    pub since: Time,
}

/// What the operator last observed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LocalClusterPoolStatus {
    /// The generation that this status describes.
    #[serde(default = "never_observed")]
    pub observed_generation: i64,
    /// The number of unclaimed clusters.
    #[serde(default)]
    pub size: u32,
    /// How many of them are awake and Ready.
    #[serde(default)]
    pub ready: u32,
    /// How many of them are hibernated.
    #[serde(default)]
    pub hibernated: u32,
    /// The number of claimed clusters.
    #[serde(default)]
    pub claimed: u32,
    /// The number of claims that wait for a cluster.
    #[serde(default)]
    pub waiting: u32,
    /// The newest of the LocalClusterSnapshots that new clusters are forked from. The pool has one on each host that it uses.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<String>,
    /// The hosts on which a fork could not start within the last five minutes. New forks go elsewhere.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub full_hosts: Vec<FullHost>,
    /// Ready, Reconciling and Stalled. Ready is True when the pool is as full as it may be.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

impl LocalClusterPoolStatus {
    /// The number of clusters that a claim could be given now.
    pub(crate) fn prepared(&self) -> u32 {
        self.ready + self.hibernated
    }
}
