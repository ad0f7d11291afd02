//! All that a snapshot's plan depends on.

use std::sync::Arc;

use kube::ResourceExt;

use super::is_needed_by;
use crate::{
    api::{
        Timestamp,
        cluster::LocalCluster,
        conditions::{self, RECONCILING},
        host_snapshot::HostSnapshot,
        names,
        node_vm::NodeVM,
        pool::NodePool,
        quota::{LocalClusterQuota, Usage},
        snapshot::{LocalClusterSnapshot, LocalClusterSnapshotStatus},
    },
    k8s::{cache, clock, index::Key},
    kubeadm::pki::ClusterKeys,
    operator::{
        Operator, Result,
        hosts::Presence,
        summaries::{self, SecretState},
    },
};

pub struct Observed {
    pub now: Timestamp,
    pub cluster: Option<Arc<LocalCluster>>,
    pub cluster_keys: Option<Arc<ClusterKeys>>,
    pub pools: Vec<Arc<NodePool>>,
    /// Sorted by slot.
    pub vms: Vec<Arc<NodeVM>>,
    /// The HostSnapshot of the same name, whoever's it is.
    pub files: Option<Arc<HostSnapshot>>,
    pub agent_is_alive: bool,
    /// The snapshot's copy of the keys.
    pub keys: SecretState,
    /// A fork that has been promised the files.
    pub needed_by: Option<String>,
    /// Another snapshot of the cluster whose size is not known yet.
    pub under_way: Option<String>,
    pub quotas: Vec<Arc<LocalClusterQuota>>,
    pub granted_to_others: Usage,
}

pub async fn observe(operator: &Operator, snapshot: &LocalClusterSnapshot) -> Result<Observed> {
    let (caches, key, now) = (&operator.caches, Key::of(snapshot), clock::now());
    let of_cluster = key.beside(&snapshot.spec.cluster_name);
    let cluster = of_cluster.find_in(&caches.clusters);
    let cluster_uid = cluster.as_ref().and_then(|cluster| cluster.uid()).unwrap_or_default();
    let mut vms = caches.vms.get(&of_cluster);
    vms.retain(|vm| summaries::cluster_uid(&**vm) == cluster_uid);
    vms.sort_by_key(|vm| vm.spec.slot);
    let secret = match snapshot.source() {
        Some(_) => operator.secret(key.beside(&names::snapshot_secret(&snapshot.name_any()))).await?,
        None => None,
    };
    let has_begun = |fork: &LocalCluster| {
        is_needed_by(snapshot, fork) && !cache::is_deleting(fork) && !caches.sites.get(&Key::of(fork)).is_empty()
    };
    let is_under_way = |other: &LocalClusterSnapshot| {
        let is_open = |status: &LocalClusterSnapshotStatus| {
            status.size.is_none() && conditions::is_true(&status.conditions, RECONCILING)
        };
        other.source().is_some_and(|source| source.cluster_uid == cluster_uid) && other.status.iter().any(is_open)
    };
    Ok(Observed {
        now,
        cluster_keys: caches.secrets.get(&of_cluster).iter().find_map(|secret| secret.keys_of(&cluster_uid)),
        pools: caches.pools.get(&of_cluster),
        vms,
        files: key.find_in(&caches.host_snapshots),
        agent_is_alive: snapshot.source().is_some_and(|source| operator.presence(&source.host) == Presence::Alive),
        keys: SecretState::of(secret.as_deref(), cache::uid(snapshot)),
        needed_by: cache::is_deleting(snapshot)
            .then(|| caches.clusters.find(has_begun))
            .flatten()
            .map(|it| it.name_any()),
        under_way: snapshot
            .source()
            .is_none()
            .then(|| caches.snapshots.find(is_under_way))
            .flatten()
            .map(|it| it.name_any()),
        quotas: operator.quotas_beside(snapshot),
        granted_to_others: Usage::default(),
        cluster,
    })
}
