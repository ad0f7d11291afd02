//! The `NodePool` resource.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    SignedDuration,
    machine::MachineSpec,
    names::{NAME, NODE_NAME},
    never_observed,
    node_setup::NodeSetup,
    placement::Placement,
    units::Span,
};

/// The desired state of the workers.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "nestkube.dev", version = "v1alpha1", kind = "NodePool", namespaced)]
#[kube(derive = "PartialEq")]
#[kube(status = "NodePoolStatus", category = "nestkube", doc = "A group of identical worker nodes in a LocalCluster.")]
#[serde(rename_all = "camelCase")]
pub struct NodePoolSpec {
    /// The name of the LocalCluster in this namespace that the workers join. If it does not exist yet, the pool waits for it.
    #[schemars(length(max = 50), regex(pattern = NAME))]
    pub cluster_name: String,
    /// The number of workers. `kubectl scale` sets this field.
    #[serde(default = "default_replicas")]
    #[schemars(range(max = 99))]
    pub replicas: u32,
    #[serde(flatten)]
    pub template: NodeTemplate,
}

pub const fn default_replicas() -> u32 {
    1
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct NodeTemplate {
    /// The size of each worker's VM. Changing it replaces the workers, at the pace that `rollout` sets.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub machine: Option<MachineSpec>,
    /// Labels for the workers' Nodes. Labels under node-role.kubernetes.io/ are allowed too.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// Taints of the workers' Nodes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub taints: Vec<Taint>,
    /// How long to wait for a worker to drain before removing it anyway, which overrides PodDisruptionBudgets. Give a time such as 90s or 1h30m. Unset means no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drain_timeout: Option<Span>,
    /// How fast workers are replaced after a change of `machine`, `files`, `sysctls`, `preKubeadmCommands` or the cluster's version.
    pub rollout: Rollout,
    #[serde(flatten)]
    pub repair: Repair,
    #[serde(flatten)]
    pub setup: NodeSetup,
    /// The nodes that a scale-down or a rollout removes before all others, such as worker-2.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 99), inner(length(max = 20), regex(pattern = NODE_NAME)))]
    pub remove_first: Vec<String>,
    /// On a host cluster: which Nodes may run the workers. If set, it replaces the cluster's placement entirely.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub placement: Option<Placement>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Rollout {
    /// How many VMs the pool may have above `replicas` during a rollout.
    #[schemars(range(max = 99))]
    pub max_surge: u32,
    /// How many of the `replicas` may be unavailable during a rollout.
    #[schemars(range(max = 99))]
    pub max_unavailable: u32,
}

impl Default for Rollout {
    fn default() -> Self {
        Self { max_surge: 1, max_unavailable: 0 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Repair {
    /// Whether to repair a node that hangs or stays NotReady, and to replace one whose disk or host is lost.
    pub auto_repair: bool,
    /// How long a node must hang or stay NotReady before it is repaired, such as 90s or 1h.
    pub repair_after: Span,
    /// How to repair a node that stays NotReady. Reboot keeps its disks, and Replace destroys them. Unset means Reboot.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repair_action: Option<RepairAction>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RepairAction {
    Reboot,
    Replace,
}

impl Repair {
    /// Whether the user has allowed repairs that lose a node's data.
    pub fn may_replace(self) -> bool {
        self.auto_repair && self.repair_action == Some(RepairAction::Replace)
    }
}

impl Default for Repair {
    fn default() -> Self {
        Self { auto_repair: true, repair_after: Span(SignedDuration::from_mins(5)), repair_action: None }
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

impl TaintEffect {
    /// The name in the Kubernetes API.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::NoSchedule => "NoSchedule",
            Self::PreferNoSchedule => "PreferNoSchedule",
            Self::NoExecute => "NoExecute",
        }
    }
}

/// The state that the operator last observed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodePoolStatus {
    /// The `metadata.generation` that this status describes.
    #[serde(default = "never_observed")]
    pub observed_generation: i64,
    /// The number of the pool's VMs, including those that are being removed.
    #[serde(default)]
    pub replicas: u32,
    /// The number of workers that are Ready in the cluster's own API.
    #[serde(default)]
    pub ready_replicas: u32,
    /// The number of workers that have the pool's current machine, labels and taints, and the cluster's version.
    #[serde(default)]
    pub up_to_date_replicas: u32,
    /// The label selector of the pool's NodeVMs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<String>,
    /// The conditions Ready, Reconciling and Stalled.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}
