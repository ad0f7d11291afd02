//! Gathers everything that a snapshot's plan depends on.

use std::sync::Arc;

use kube::ResourceExt;

use super::{capture_under_way, is_needed_by};
use crate::{
    api::{
        Timestamp,
        cluster::{LocalCluster, LocalClusterSpec},
        host_snapshot::HostSnapshot,
        ids::HostName,
        machine::Accelerator,
        names,
        node_vm::NodeVM,
        origin::pulled_snapshot,
        pool::NodePool,
        quota::{LocalClusterQuota, Usage},
        snapshot::LocalClusterSnapshot,
        vm_host::VMHost,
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
    /// That of the host which has the files, or is to have them.
    pub presence: Option<Presence>,
    /// The snapshot's copy of the keys.
    pub keys: SecretState,
    /// A fork that is already being created from this snapshot, and still needs its files.
    pub needed_by: Option<String>,
    /// For a temporary snapshot: whether any cluster has yet to get its files, or any cluster or pool names its image.
    pub is_awaited: bool,
    /// Another snapshot of the cluster whose size is not known yet.
    pub under_way: Option<String>,
    pub quotas: Vec<Arc<LocalClusterQuota>>,
    pub granted_to_others: Usage,
    /// Whether the admin allows the registry of the snapshot's `image`.
    pub is_allowed: bool,
    /// For a snapshot with an `image` that has no host yet: the best one.
    pub free_host: Option<HostName>,
    /// The operator's public key.
    pub recipient: String,
}

fn is_awaited(operator: &Operator, snapshot: &LocalClusterSnapshot) -> bool {
    let (caches, metadata) = (&operator.caches, &snapshot.metadata);
    let names_it = |namespace: &Option<String>, spec: &LocalClusterSpec| {
        *namespace == metadata.namespace && snapshot.spec.image.is_some() && pulled_snapshot(spec) == metadata.name
    };
    caches.clusters.find(|it| is_needed_by(snapshot, it) || names_it(&it.metadata.namespace, &it.spec)).is_some()
        || caches.cluster_pools.find(|it| names_it(&it.metadata.namespace, &it.spec.template.spec)).is_some()
}

/// Of the hosts that the snapshot may get, one that is not cordoned and has KVM, and then the one with the fewest clusters.
fn host_for_import(operator: &Operator, snapshot: &LocalClusterSnapshot) -> Option<HostName> {
    let (caches, allowed) = (&operator.caches, snapshot.annotation(names::HOSTS_ANNOTATION));
    let sites = caches.sites.all();
    let ranked = |host: &Arc<VMHost>| {
        let (name, status) = (HostName::from(host.name_any()), host.status.as_ref()?);
        let is_usable = status.architecture.is_some()
            && status.is_node == operator.settings.pods.is_some()
            && allowed.is_none_or(|hosts| hosts.split(',').any(|it| it == name))
            && hosts::presence(operator, &name) == Presence::Alive;
        let is_cordoned = caches.nodes.find(&Key::new("", &name)).is_some_and(|node| node.is_cordoned);
        let clusters = sites.iter().filter(|(_, site)| site.spec.host == name).count();
        is_usable.then_some((is_cordoned, status.accelerator != Some(Accelerator::Kvm), clusters, name))
    };
    caches.hosts.state().iter().filter_map(ranked).min().map(|(.., name)| name)
}

pub async fn observe(operator: &Operator, snapshot: &LocalClusterSnapshot) -> Result<Observed> {
    let (caches, key, now) = (&operator.caches, Key::of(snapshot), clock::now());
    let of_cluster = key.beside(snapshot.spec.cluster_name.as_deref().unwrap_or_default());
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
    let needed_by = if snapshot.is_deleting() { caches.clusters.find(has_begun) } else { None };
    let under_way = if snapshot.source().is_none() { capture_under_way(operator, &cluster_uid) } else { None };
    let (files, image) = (key.find_in(&caches.host_snapshots), snapshot.spec.image.as_ref());
    let host = files.as_ref().map(|files| &files.spec.host).or(snapshot.source().map(|source| &source.host));
    Ok(Observed {
        presence: host.map(|host| hosts::presence(operator, host)),
        is_allowed: image.is_none_or(|image| operator.settings.policy.allows_snapshot(image)),
        free_host: (image.is_some() && files.is_none()).then(|| host_for_import(operator, snapshot)).flatten(),
        recipient: operator.key.public().into(),
        now,
        cluster_keys: caches.secrets.get(&of_cluster).iter().find_map(|secret| secret.keys_of(&cluster_uid)),
        pools: caches.pools.get(&of_cluster),
        vms,
        files,
        keys: SecretState::of(secret.as_deref(), &snapshot.id()),
        needed_by: needed_by.map(|fork| fork.name_any()),
        under_way,
        is_awaited: snapshot.spec.temporary && is_awaited(operator, snapshot),
        quotas: operator.quotas_for(snapshot),
        granted_to_others: Usage::default(),
        cluster,
    })
}
