//! Gathers everything that a snapshot's plan depends on.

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
    k8s::{ObjectExt, clock, index::Key},
    kubeadm::pki::ClusterKeys,
    operator::{
        Operator, Result,
        hosts::{self, Presence},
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
    /// The HostSnapshot of the same name. It may belong to an earlier snapshot.
    pub files: Option<Arc<HostSnapshot>>,
    pub agent_is_alive: bool,
    /// The snapshot's copy of the keys.
    pub keys: SecretState,
    /// A fork that is already being created from this snapshot, and still needs its files.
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
    let cluster_uid = cluster.as_ref().map(|cluster| cluster.id()).unwrap_or_default();
    let mut vms = caches.vms.get(&of_cluster);
    vms.retain(|vm| summaries::cluster_uid(&**vm) == cluster_uid);
    vms.sort_by_key(|vm| vm.spec.slot);
    let secret = match snapshot.source() {
        Some(_) => operator.secret(key.beside(&names::snapshot_secret(&snapshot.name_any()))).await?,
        None => None,
    };
    let has_begun = |fork: &LocalCluster| {
        is_needed_by(snapshot, fork) && !fork.is_deleting() && !caches.sites.get(&Key::of(fork)).is_empty()
    };
    let is_under_way = |other: &LocalClusterSnapshot| {
        let is_open = |status: &LocalClusterSnapshotStatus| {
            status.size.is_none() && conditions::is_true(&status.conditions, RECONCILING)
        };
        other.source().is_some_and(|source| source.cluster_uid == cluster_uid) && other.status.iter().any(is_open)
    };
    let needed_by = if snapshot.is_deleting() { caches.clusters.find(has_begun) } else { None };
    let under_way = if snapshot.source().is_none() { caches.snapshots.find(is_under_way) } else { None };
    Ok(Observed {
        now,
        cluster_keys: caches.secrets.get(&of_cluster).iter().find_map(|secret| secret.keys_of(&cluster_uid)),
        pools: caches.pools.get(&of_cluster),
        vms,
        files: key.find_in(&caches.host_snapshots),
        agent_is_alive: snapshot
            .source()
            .is_some_and(|source| hosts::presence(operator, &source.host) == Presence::Alive),
        keys: SecretState::of(secret.as_deref(), &snapshot.id()),
        needed_by: needed_by.map(|fork| fork.name_any()),
        under_way: under_way.map(|other| other.name_any()),
        quotas: operator.quotas_for(snapshot),
        granted_to_others: Usage::default(),
        cluster,
    })
}
