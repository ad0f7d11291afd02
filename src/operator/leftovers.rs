//! Deletes a cluster's remaining objects: just before its finalizer is removed, and in a periodic sweep.
//!
//! The sweep is needed because whoever may edit a cluster may also remove its finalizer and orphan its children. Its
//! VMs would then keep running, outside any quota. The sweep asks the API server before it deletes anything, because a
//! cluster that the cache has not seen yet would look deleted.

use std::{collections::BTreeSet, time::Duration};

use k8s_openapi::{
    NamespaceResourceScope,
    api::{
        core::v1::{Pod, Secret, Service},
        rbac::v1::{Role, RoleBinding},
    },
};
use kube::{Api, Resource};

use super::{
    Operator, Result,
    summaries::{self, PodState, SecretRole},
};
use crate::{
    api::{
        cluster::LocalCluster,
        ids::Uid,
        names::{CLUSTER_UID_LABEL, SNAPSHOT_UID_LABEL},
        node_vm::NodeVM,
        site::ClusterSite,
        snapshot::LocalClusterSnapshot,
    },
    k8s::{
        ObjectExt,
        cache::Kind,
        index::{Index, Key},
        writes,
    },
};

const PERIOD: Duration = Duration::from_secs(10);

async fn remove<K: Kind + Resource<Scope = NamespaceResourceScope>>(
    operator: &Operator,
    namespace: &str,
    cluster_uid: &Uid,
) -> Result<()> {
    let api: Api<K> = Api::namespaced(operator.client.clone(), namespace);
    Ok(writes::delete_labelled(&api, &format!("{CLUSTER_UID_LABEL}={cluster_uid}")).await?)
}

/// Deletes the cluster's Secrets, Pods, Services and RBAC objects. The kinds that the sweep looks for go last, so that
/// it finds the rest if this is interrupted.
pub async fn remove_all(operator: &Operator, namespace: &str, cluster_uid: &Uid) -> Result<()> {
    let system = &operator.settings.namespace;
    if operator.settings.platform().uses_builtin_kinds() {
        remove::<RoleBinding>(operator, system, cluster_uid).await?;
        remove::<Role>(operator, system, cluster_uid).await?;
        remove::<Pod>(operator, system, cluster_uid).await?;
        remove::<Service>(operator, system, cluster_uid).await?;
    }
    remove::<Secret>(operator, namespace, cluster_uid).await?;
    remove::<Secret>(operator, system, cluster_uid).await
}

pub async fn sweep(operator: &Operator) {
    loop {
        tokio::time::sleep(PERIOD).await;
        for (cluster, uid) in missing_owners(operator) {
            if let Err(error) = remove_if_gone(operator, &cluster, &uid).await {
                tracing::warn!(%error, "cannot remove what a deleted cluster has left");
            }
        }
        if let Err(error) = remove_files_of_lost_snapshots(operator).await {
            tracing::warn!(%error, "cannot remove what a deleted snapshot has left");
        }
    }
}

async fn remove_files_of_lost_snapshots(operator: &Operator) -> Result<()> {
    for files in operator.caches.host_snapshots.state_filter(|files| !files.is_deleting()) {
        let (key, uid) = (Key::of(&*files), files.label(SNAPSHOT_UID_LABEL));
        let api: Api<LocalClusterSnapshot> = Api::namespaced(operator.client.clone(), key.namespace());
        if key.find_in(&operator.caches.snapshots).is_none_or(|snapshot| Some(snapshot.uid_str()) != uid)
            && api.get_opt(key.name()).await?.is_none_or(|snapshot| Some(snapshot.uid_str()) != uid)
        {
            writes::delete(&writes::api_of(&operator.client, &*files), &*files).await?;
        }
    }
    Ok(())
}

/// The key and UID of each cluster that still has objects, but is not in the cache.
fn missing_owners(operator: &Operator) -> BTreeSet<(Key, Uid)> {
    fn owners<T: PartialEq + Send + Sync + 'static>(
        index: &Index<T>,
        uid: impl Fn(&T) -> Option<Uid>,
    ) -> impl Iterator<Item = (Key, Uid)> {
        index.all().into_iter().filter_map(move |(cluster, member)| Some((cluster, uid(&member)?)))
    }
    let caches = &operator.caches;
    let is_unknown =
        |(key, uid): &(Key, Uid)| key.find_in(&caches.clusters).is_none_or(|cluster| cluster.uid_str() != *uid);
    (owners(&caches.vms, |vm| (!vm.is_deleting()).then(|| summaries::cluster_uid(vm))))
        .chain(owners(&caches.sites, |site| (!site.is_deleting()).then(|| summaries::cluster_uid(site))))
        .chain(owners(&caches.pods, |pod| (pod.state != PodState::Deleting).then(|| pod.cluster_uid.clone())))
        .chain(owners(&caches.services, |service| Some(service.cluster_uid.clone())))
        .chain(owners(&caches.secrets, |secret| {
            matches!(secret.role, SecretRole::Task(_)).then(|| secret.cluster_uid.clone())
        }))
        .filter(is_unknown)
        .collect()
}

async fn remove_if_gone(operator: &Operator, cluster: &Key, uid: &Uid) -> Result<()> {
    let (namespace, name) = cluster.parts();
    let live = Api::<LocalCluster>::namespaced(operator.client.clone(), namespace).get_opt(name).await?;
    if live.is_some_and(|live| live.uid_str() == *uid) {
        return Ok(());
    }
    tracing::info!(namespace, name, "removing what a deleted cluster has left");
    remove::<NodeVM>(operator, namespace, uid).await?;
    remove::<ClusterSite>(operator, namespace, uid).await?;
    remove_all(operator, namespace, uid).await
}
