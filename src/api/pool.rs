//! The `NodePool` resource.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{SignedDuration, machine::MachineSpec, names::NAME, never_observed, units::Span};

/// The wanted workers.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "nestkube.dev", version = "v1alpha1", kind = "NodePool", namespaced)]
#[kube(derive = "PartialEq")]
#[kube(status = "NodePoolStatus", category = "nestkube", doc = "A group of alike worker nodes in a LocalCluster.")]
#[serde(rename_all = "camelCase")]
pub struct NodePoolSpec {
    /// The LocalCluster in this namespace that the workers join. It need not exist yet.
    #[schemars(length(max = 50), regex(pattern = NAME))]
    pub cluster_name: String,
    /// The number of workers. `kubectl scale` sets it.
    #[serde(default = "default_replicas")]
    #[schemars(range(max = 99))]
    pub replicas: u32,
    #[serde(flatten)]
    pub template: NodeTemplate,
}

pub const fn default_replicas() -> u32 {
    1
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct NodeTemplate {
    /// The size of each worker's VM.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub machine: Option<MachineSpec>,
    /// Labels of the workers' Nodes. Role labels work too.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// Taints of the workers' Nodes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub taints: Vec<Taint>,
    /// How long a leaving worker's pods may resist eviction before it is removed anyway, such as 90s or 1h30m.
    pub drain_timeout: Span,
}

impl Default for NodeTemplate {
    fn default() -> Self {
        let drain_timeout = Span(SignedDuration::from_mins(5));
        Self { machine: None, labels: BTreeMap::new(), taints: Vec::new(), drain_timeout }
    }
}

pub(super) const LABEL_VALUE: &str = "^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$";

/// A taint, as on a Node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Taint {
    /// The taint's key, in the form of a label key.
    #[schemars(length(max = 317))]
    pub key: String,
    /// The taint's value, in the form of a label value.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), regex(pattern = LABEL_VALUE))]
    pub value: Option<String>,
    /// What happens to pods that do not tolerate the taint.
    pub effect: TaintEffect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum TaintEffect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}

/// What the operator last observed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodePoolStatus {
    /// The generation that this status describes.
    #[serde(default = "never_observed")]
    pub observed_generation: i64,
    /// The number of the pool's VMs, including those that are leaving.
    #[serde(default)]
    pub replicas: u32,
    /// The number of workers that are Ready in the cluster's own API.
    #[serde(default)]
    pub ready_replicas: u32,
    /// The number of workers whose Node has the pool's current labels and taints.
    #[serde(default)]
    pub up_to_date_replicas: u32,
    /// The label selector of the pool's NodeVMs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<String>,
    /// Ready, Reconciling and Stalled.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}
