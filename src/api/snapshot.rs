//! The `LocalClusterSnapshot` resource.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    addressing::Slot,
    cluster::{Dns, Egress, LocalCluster, Resolved, Schedulable},
    ids::{HostName, ImageId, Uid},
    machine::{Accelerator, Machine},
    names::{self, NAME},
    never_observed,
    pool::NodeTemplate,
    units::Size,
    upkeep::StorageServer,
    workloads::Workloads,
};

/// The cluster to capture, or the artifact to import. That happens only once.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "nestkube.dev", version = "v1alpha1", kind = "LocalClusterSnapshot", namespaced, shortname = "lcs")]
#[kube(derive = "PartialEq", status = "LocalClusterSnapshotStatus", category = "nestkube")]
#[kube(doc = "The memory and disks of all nodes of a LocalCluster at one instant, from which forks start.")]
#[serde(rename_all = "camelCase")]
pub struct LocalClusterSnapshotSpec {
    /// The name of a LocalCluster in this namespace. It is captured as soon as it is Ready or hibernated.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 50), regex(pattern = NAME))]
    pub cluster_name: Option<String>,
    /// A snapshot in a registry that the admin allows, as REPOSITORY@DIGEST. `nestkube snapshots import` sets only the digest, since it has put the artifact on the host itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 400))]
    pub image: Option<String>,
    /// Whether the operator deletes the snapshot once it has been taken, and no new fork waits for it. One with an `image` stays while a cluster or a pool names that.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub temporary: bool,
}

/// The state that the operator last observed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LocalClusterSnapshotStatus {
    /// The `metadata.generation` that this status describes.
    #[serde(default = "never_observed")]
    pub observed_generation: i64,
    /// The disk space that the saved memory and the disks use on the host. A node image counts only if an import has brought it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<Size>,
    /// When the nodes were paused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub taken_at: Option<Time>,
    /// The cluster's settings and nodes at the time of the snapshot.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Source>,
    /// The conditions Ready, Reconciling and Stalled.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Source {
    /// The cluster's UID.
    #[serde(rename = "clusterUID")]
    pub cluster_uid: Uid,
    /// For an imported snapshot: the cluster's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_name: Option<String>,
    /// The VMHost that has the snapshot, and on which forks run.
    pub host: HostName,
    /// The id of the control plane's node image.
    pub image: ImageId,
    /// The accelerator that the VMs used.
    pub accelerator: Accelerator,
    /// The hash of the cluster's CA.
    pub ca_hash: String,
    /// When `kubeadm init` finished in the cluster.
    pub initialized_at: Time,
    /// When the cluster's certificates expire. Unset means a year after `initializedAt`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub certificates_expire_at: Option<Time>,
    /// The node that stores the cluster's shared volumes. Unset means the node in slot 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage_server: Option<StorageServer>,
    /// The cluster's immutable settings, which a fork inherits.
    pub resolved: Resolved,
    /// The cluster's `controlPlane.schedulable`, which a fork inherits.
    pub schedulable: Schedulable,
    /// The cluster's `controlPlane.labels`, which a fork inherits.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub control_plane_labels: BTreeMap<String, String>,
    /// The cluster's `network.egress`, which a fork inherits.
    pub egress: Egress,
    /// The cluster's `dns`, which a fork inherits.
    pub dns: Dns,
    /// The cluster's `certSANs`, which a fork inherits.
    #[serde(rename = "certSANs", default, skip_serializing_if = "Vec::is_empty")]
    pub cert_sans: Vec<String>,
    /// The cluster's `manifests`, `storage`, `registries` and `proxy`, which a fork inherits.
    #[serde(default)]
    pub workloads: Workloads,
    /// The cluster's NodePools.
    pub pools: Vec<SourcePool>,
    /// The cluster's nodes.
    pub nodes: Vec<SourceNode>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SourcePool {
    /// The NodePool's name.
    pub name: String,
    #[serde(flatten)]
    pub template: NodeTemplate,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SourceNode {
    /// The node's slot.
    pub slot: Slot,
    /// The name of the Node in the cluster.
    pub node_name: String,
    /// The name of a worker's NodePool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pool: Option<String>,
    /// The size of the node's VM.
    pub machine: Machine,
    /// A digest of the `files`, `sysctls` and `preKubeadmCommands` that the node got from its pool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub setup: Option<String>,
    /// The id of the node's image, if it differs from the control plane's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<ImageId>,
    /// A digest of the node's registry and proxy settings.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub settings: Option<String>,
    /// The extra names in the certificate of the node's API server. Empty means unknown.
    #[serde(rename = "certSANs", default, skip_serializing_if = "Vec::is_empty")]
    pub cert_sans: Vec<String>,
}

impl LocalClusterSnapshotSpec {
    pub fn of_cluster(name: String) -> Self {
        Self { cluster_name: Some(name), ..Self::default() }
    }

    pub fn of_image(image: String) -> Self {
        Self { image: Some(image), ..Self::default() }
    }

    pub fn temporary(self) -> Self {
        Self { temporary: true, ..self }
    }
}

impl Source {
    pub fn is_imported(&self) -> bool {
        self.cluster_name.is_some()
    }

    pub fn memory(&self) -> Size {
        self.nodes.iter().map(|node| node.machine.memory).sum()
    }
}

impl LocalClusterSnapshot {
    pub fn source(&self) -> Option<&Source> {
        self.status.as_ref()?.source.as_ref()
    }

    /// The name of the cluster that was captured. It is empty until an imported snapshot has been unpacked.
    pub fn parent(&self) -> &str {
        self.spec.cluster_name.as_deref().or_else(|| self.source()?.cluster_name.as_deref()).unwrap_or_default()
    }

    /// Each pool, with the name that it has in a fork, or in the cluster that is restored.
    pub fn pools_for(&self, cluster: &LocalCluster) -> Vec<(String, &SourcePool)> {
        let Some(source) = self.source() else { return Vec::new() };
        let all = Vec::from_iter(source.pools.iter().map(|pool| pool.name.as_str()));
        let name_of = |pool: &SourcePool| match cluster.metadata.uid.as_deref() == Some(source.cluster_uid.as_str()) {
            true => pool.name.clone(),
            false => names::forked_pool(&cluster.name_any(), self.parent(), &pool.name, &all),
        };
        source.pools.iter().map(|pool| (name_of(pool), pool)).collect()
    }

    /// The disk space that quotas count: the snapshot's size, or its nodes' memory until the size is known.
    pub fn disk(&self) -> Option<Size> {
        self.status.as_ref()?.size.or(self.source().map(Source::memory))
    }
}
