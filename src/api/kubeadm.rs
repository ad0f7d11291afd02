//! The settings of the Kubernetes components that a user can pass to kubeadm.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub type Arguments = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Kubeadm {
    /// Kubernetes feature gates, which are passed to every component. Feature gates of kubeadm itself are passed to kubeadm.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub feature_gates: BTreeMap<String, bool>,
    /// Extra flags for the components, named without their leading dashes. They override the flags that nestkube sets.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub extra_args: Option<ExtraArgs>,
    /// Patches of the static pods and the kubelets' configuration, applied in this order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub patches: Vec<Patch>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ExtraArgs {
    /// Flags for kube-apiserver.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub api_server: Arguments,
    /// Flags for kube-controller-manager.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub controller_manager: Arguments,
    /// Flags for kube-scheduler.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub scheduler: Arguments,
    /// Flags for etcd.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub etcd: Arguments,
    /// Flags for every kubelet. A value cannot contain a space, a quote, a backslash or a dollar sign.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub kubelet: Arguments,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Patch {
    /// The component that the patch changes.
    pub target: PatchTarget,
    /// The patch format, as in `kubectl patch --type`.
    #[serde(rename = "type", default)]
    pub kind: PatchKind,
    /// The patch, as YAML or JSON.
    #[schemars(length(min = 1, max = 8192))]
    pub patch: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum PatchTarget {
    Etcd,
    KubeApiserver,
    KubeControllerManager,
    KubeScheduler,
    Kubeletconfiguration,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum PatchKind {
    #[default]
    Strategic,
    Merge,
    Json,
}
