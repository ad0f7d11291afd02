//! What a node gets before kubeadm runs: files, sysctls and commands. The names are those of Cluster API.

use std::{borrow::Cow, collections::BTreeMap, fmt};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use super::{ids, workloads::OBJECT_NAME};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeSetup {
    /// Files to write on each node before kubeadm runs. The API server, the controller manager and the scheduler can read the cluster's files at the same paths.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub files: Vec<NodeFile>,
    /// Kernel parameters for each node, such as `vm.max_map_count: 262144`. They also apply after a reboot.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub sysctls: BTreeMap<String, SysctlValue>,
    /// Bash commands that root runs on each node, in this order, after `files` and `sysctls` and before kubeadm. If one fails, the node's next try runs them all again.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32), inner(length(max = 4096)))]
    pub pre_kubeadm_commands: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeFile {
    /// The file's absolute path. Missing folders are created.
    #[schemars(length(max = 255), pattern(r"^(/[^/\x00-\x1f]+)+$"))]
    pub path: String,
    /// The file's content. Everyone who can view this object can read it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 16384))]
    pub content: Option<String>,
    /// Where to take the content from instead. Each node gets the content that is there when it joins.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content_from: Option<ContentSource>,
    /// The file's owner, as `user` or `user:group`. Unset means root.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 65), pattern(r"^[A-Za-z0-9_][-A-Za-z0-9_]*(:[A-Za-z0-9_][-A-Za-z0-9_]*)?$"))]
    pub owner: Option<String>,
    /// The file's mode in octal, in quotes. Unset means "0600" for a file from a Secret, and otherwise "0644".
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 4), pattern(r"^[0-7]{3,4}$"))]
    pub permissions: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ContentSource {
    /// A key of a ConfigMap in this namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_map: Option<KeyReference>,
    /// A key of a Secret in this namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret: Option<KeyReference>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct KeyReference {
    /// The object's name.
    #[schemars(length(max = 253), regex(pattern = OBJECT_NAME))]
    pub name: String,
    /// The key whose value is the file's content.
    #[schemars(length(min = 1, max = 253))]
    pub key: String,
}

/// People write most values without quotes, and some, such as a range of ports, are text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum SysctlValue {
    Number(serde_json::Number),
    Text(String),
}

impl fmt::Display for SysctlValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}

impl JsonSchema for SysctlValue {
    fn schema_name() -> Cow<'static, str> {
        "SysctlValue".into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"x-kubernetes-int-or-string": true, "maxLength": 256, "pattern": r"^[^\x00\n\r]+$"})
    }
}

impl NodeFile {
    pub fn mode(&self) -> &str {
        let is_secret = self.content_from.as_ref().is_some_and(|source| source.secret.is_some());
        self.permissions.as_deref().unwrap_or(if is_secret { "0600" } else { "0644" })
    }
}

impl NodeSetup {
    /// Takes each field that is empty from `fallback`.
    pub fn or(&self, fallback: &Self) -> Self {
        let pick = |is_empty: bool| if is_empty { fallback } else { self };
        Self {
            files: pick(self.files.is_empty()).files.clone(),
            sysctls: pick(self.sysctls.is_empty()).sysctls.clone(),
            pre_kubeadm_commands: pick(self.pre_kubeadm_commands.is_empty()).pre_kubeadm_commands.clone(),
        }
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// `None` if it is empty.
    pub fn digest(&self) -> Option<String> {
        (!self.is_empty()).then(|| ids::fingerprint(serde_json::json!(self).to_string(), 16))
    }

    /// The cluster's setup with a pool's on top. The pool's file or sysctl replaces one of the same name.
    pub fn with(&self, pool: &Self) -> Self {
        let kept = self.files.iter().filter(|file| pool.files.iter().all(|other| other.path != file.path));
        Self {
            files: kept.chain(&pool.files).cloned().collect(),
            sysctls: self.sysctls.clone().into_iter().chain(pool.sysctls.clone()).collect(),
            pre_kubeadm_commands: [&self.pre_kubeadm_commands[..], &pool.pre_kubeadm_commands].concat(),
        }
    }
}
