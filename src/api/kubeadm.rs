//! What a user can tell kubeadm.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub type Arguments = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Kubeadm {
    /// Feature gates of Kubernetes, for every component. Those of kubeadm itself go to kubeadm.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub feature_gates: BTreeMap<String, bool>,
    /// Flags of the components, without their dashes. They win over nestkube's own.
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
    /// Of kube-apiserver.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub api_server: Arguments,
    /// Of kube-controller-manager.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub controller_manager: Arguments,
    /// Of kube-scheduler.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub scheduler: Arguments,
    /// Of etcd.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub etcd: Arguments,
    /// Of every kubelet. A value has no space, quote, backslash or dollar sign.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub kubelet: Arguments,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Patch {
    /// What it changes.
    pub target: PatchTarget,
    /// How it is read.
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
