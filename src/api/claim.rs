//! The `LocalClusterClaim` resource.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{names::NAME, never_observed, quota::QuotaTtls, units::Span};

/// Which pool to take a cluster from, and for how long.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "nestkube.dev", version = "v1alpha1", kind = "LocalClusterClaim", namespaced, shortname = "lcc")]
#[kube(derive = "PartialEq", status = "LocalClusterClaimStatus", category = "nestkube")]
#[kube(doc = "Takes one cluster from a LocalClusterPool. Deleting the claim deletes the cluster.")]
#[serde(rename_all = "camelCase")]
pub struct LocalClusterClaimSpec {
    /// The name of a LocalClusterPool in this namespace. If it does not exist yet, the claim waits for it.
    #[schemars(length(max = 40), regex(pattern = NAME))]
    pub pool_name: String,
    /// How long the claim lasts after it gets a cluster, such as 30m. The claim and its cluster are then deleted. You can change it at any time. Unset means the pool's `claimTTL`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ttl: Option<Span>,
}

/// The state that the operator last observed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LocalClusterClaimStatus {
    /// The `metadata.generation` that this status describes.
    #[serde(default = "never_observed")]
    pub observed_generation: i64,
    /// A sequence number that orders claims which were created in the same second.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ticket: Option<u64>,
    /// The LocalCluster that is bound to the claim. A claim is bound only once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_name: Option<String>,
    /// When the cluster was bound to the claim.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bound_at: Option<Time>,
    /// The pool's `claimTTL` when the cluster was bound.
    #[serde(rename = "poolTTL", skip_serializing_if = "Option::is_none")]
    pub pool_ttl: Option<Span>,
    /// The `defaultTTL` and `maxTTL` of the namespace's quotas when the cluster was bound. A later change to a quota cannot delete the claim sooner.
    #[serde(rename = "quotaTTLs", skip_serializing_if = "Option::is_none")]
    pub quota_ttls: Option<QuotaTtls>,
    /// When the claim and its cluster are deleted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Time>,
    /// The Secret with the cluster's kubeconfig. It has the same keys as a LocalCluster's kubeconfig Secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kubeconfig_secret: Option<String>,
    /// The conditions Ready, Reconciling and Stalled. Expiring appears if the claim has a lifetime.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

impl LocalClusterClaim {
    pub fn cluster_name(&self) -> Option<&str> {
        self.status.as_ref()?.cluster_name.as_deref()
    }

    /// The claim's resource version when the operator first saw it. The API server assigns those in increasing order.
    pub fn ticket(&self) -> Option<u64> {
        let stored = self.status.as_ref().and_then(|status| status.ticket);
        stored.or_else(|| self.metadata.resource_version.as_ref()?.parse().ok())
    }
}
