//! Where a cluster's nodes come from, if they do not boot: a fork's origin, and the snapshot of a restore.

use kube::ResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    cluster::{LocalCluster, LocalClusterSpec},
    ids,
    names::NAME,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Origin {
    /// The name of a LocalClusterSnapshot in this namespace. If it does not exist yet, the cluster waits for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), regex(pattern = NAME))]
    pub snapshot: Option<String>,
    /// The name of a LocalCluster in this namespace. It is copied as soon as it is Ready or hibernated, and keeps running.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 50), regex(pattern = NAME))]
    pub cluster: Option<String>,
    /// A snapshot in a registry that the admin allows, as REPOSITORY@DIGEST. It is pulled once for the namespace, and kept while a cluster or a pool there names it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 400))]
    pub image: Option<String>,
}

impl Origin {
    pub fn of_snapshot(name: String) -> Self {
        Self { snapshot: Some(name), ..Self::default() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Restore {
    /// The name of a LocalClusterSnapshot in this namespace, of this cluster or of one that it descends from.
    #[schemars(length(max = 63), regex(pattern = NAME))]
    pub snapshot: String,
    /// Any text. Change it to restore the same snapshot again.
    #[serde(default)]
    #[schemars(length(max = 63))]
    pub id: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RestoreStatus {
    #[serde(flatten)]
    pub request: Restore,
    /// How far the restore has come. From Removing on, the cluster's earlier state is lost. Refused means that nothing was changed.
    pub state: RestoreState,
    /// Why it was refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RestoreState {
    Removing,
    Copying,
    Done,
    Refused,
}

impl RestoreStatus {
    pub fn is_under_way(&self) -> bool {
        matches!(self.state, RestoreState::Removing | RestoreState::Copying)
    }
}

/// The restore that the spec asks for, unless the operator has already begun or refused it.
pub fn requested_restore(cluster: &LocalCluster) -> Option<&Restore> {
    let last = cluster.status.as_ref().and_then(|status| status.restore.as_ref());
    cluster.spec.restore.as_ref().filter(|wanted| last.is_none_or(|last| last.request != **wanted))
}

/// The name of the snapshot into which `spec.from.image` is pulled. Forks share it if they may run on the same hosts.
pub fn pulled_snapshot(spec: &LocalClusterSpec) -> Option<String> {
    let selector = spec.placement.as_ref().map(|placement| &placement.node_selector).filter(|it| !it.is_empty());
    let identity = serde_json::json!([spec.from.as_ref()?.image.as_ref()?, selector]);
    Some(format!("image-{}", ids::fingerprint(identity.to_string(), 12)))
}

/// The name of the snapshot whose files the cluster has yet to get.
///
/// A fork of a cluster has a temporary snapshot of its own, which is named after the fork.
pub fn awaited_snapshot(cluster: &LocalCluster) -> Option<String> {
    let status = cluster.status.as_ref();
    if let Some(restore) = status.and_then(|status| status.restore.as_ref()).filter(|it| it.is_under_way()) {
        return Some(restore.request.snapshot.clone());
    }
    if status.is_some_and(|status| status.initialized_at.is_some()) {
        return requested_restore(cluster).map(|restore| restore.snapshot.clone());
    }
    let own = || format!("{}-{}", cluster.name_any(), ids::fingerprint(cluster.uid().unwrap_or_default(), 8));
    cluster
        .spec
        .from
        .as_ref()
        .map(|from| from.snapshot.clone().or_else(|| pulled_snapshot(&cluster.spec)).unwrap_or_else(own))
}
