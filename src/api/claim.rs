//! The `LocalClusterClaim` resource.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{names::NAME, never_observed, quota::QuotaTtls, units::Span};

/// The wanted cluster.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "nestkube.dev", version = "v1alpha1", kind = "LocalClusterClaim", namespaced, shortname = "lcc")]
#[kube(derive = "PartialEq", status = "LocalClusterClaimStatus", category = "nestkube")]
#[kube(doc = "Takes one cluster from a LocalClusterPool. Deleting the claim deletes the cluster.")]
#[serde(rename_all = "camelCase")]
pub struct LocalClusterClaimSpec {
    /// The LocalClusterPool in this namespace. It need not exist yet.
    #[schemars(length(max = 40), regex(pattern = NAME))]
    pub pool_name: String,
    /// How long after it got its cluster the claim is deleted, such as 30m. It can be changed. Unset means the pool's `claimTTL`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ttl: Option<Span>,
}

/// What the operator last observed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LocalClusterClaimStatus {
    /// The generation that this status describes.
    #[serde(default = "never_observed")]
    pub observed_generation: i64,
    /// Orders the claims that were created in the same second.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ticket: Option<u64>,
    /// The LocalCluster that the claim has got. It never gets another.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_name: Option<String>,
    /// When it got that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bound_at: Option<Time>,
    /// The pool's `claimTTL` at that time.
    #[serde(rename = "poolTTL", skip_serializing_if = "Option::is_none")]
    pub pool_ttl: Option<Span>,
    /// The quotas' lifetimes at that time. No later change of a quota deletes it sooner.
    #[serde(rename = "quotaTTLs", skip_serializing_if = "Option::is_none")]
    pub quota_ttls: Option<QuotaTtls>,
    /// When the claim and its cluster are deleted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Time>,
    /// The Secret with the cluster's kubeconfig, under the same keys as the cluster's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kubeconfig_secret: Option<String>,
    /// Ready, Reconciling and Stalled, and Expiring if it has an end.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

impl LocalClusterClaim {
    pub fn cluster_name(&self) -> Option<&str> {
        self.status.as_ref()?.cluster_name.as_deref()
    }

    /// The resource version that it had when the operator first saw it. The API server gives those out in order.
    pub fn ticket(&self) -> Option<u64> {
        let stored = self.status.as_ref().and_then(|status| status.ticket);
        stored.or_else(|| self.metadata.resource_version.as_ref()?.parse().ok())
    }
}
