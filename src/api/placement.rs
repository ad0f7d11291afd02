//! Which Nodes of a host cluster may run a cluster's VMs.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::pool::{LABEL_VALUE, TaintEffect};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Placement {
    /// How VMs are distributed. Pack keeps them on one host. Spread puts each control-plane node on a different host, and distributes the workers evenly. A change applies only to new nodes.
    pub policy: PlacementPolicy,
    /// The labels that a Node of the host cluster must have to run the VMs. A VM on a Node that lacks them is replaced.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub node_selector: BTreeMap<String, String>,
    /// Tolerations for the VMs' Pods, in addition to those that the admin sets for all VMs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub tolerations: Vec<Toleration>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum PlacementPolicy {
    #[default]
    Pack,
    Spread,
}

/// A toleration, as on a Pod.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Toleration {
    /// The taint's key.
    #[schemars(length(max = 317))]
    pub key: String,
    /// Equal tolerates the taint only with `value`. Exists tolerates it with any value.
    #[serde(default)]
    pub operator: TolerationOperator,
    /// For the operator Equal: the taint's value.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), regex(pattern = LABEL_VALUE))]
    pub value: Option<String>,
    /// The taint's effect. Unset means every effect.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effect: Option<TaintEffect>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum TolerationOperator {
    #[default]
    Equal,
    Exists,
}

impl TolerationOperator {
    /// The name in the Kubernetes API.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Equal => "Equal",
            Self::Exists => "Exists",
        }
    }
}

impl From<&Toleration> for k8s_openapi::api::core::v1::Toleration {
    fn from(toleration: &Toleration) -> Self {
        Self {
            key: Some(toleration.key.clone()),
            operator: Some(toleration.operator.as_str().into()),
            value: toleration.value.clone(),
            effect: toleration.effect.map(|effect| effect.as_str().into()),
            toleration_seconds: None,
        }
    }
}

impl Placement {
    pub fn spreads(&self) -> bool {
        self.policy == PlacementPolicy::Spread
    }

    pub fn selects(&self, labels: &BTreeMap<String, String>) -> bool {
        self.node_selector.iter().all(|(key, value)| labels.get(key) == Some(value))
    }
}
