//! What the API server itself has of a cluster, for the steps that must not rest on a cache that is behind.
//!
//! Objects are asked for by name, since a list by label costs the API server as much as the whole namespace. The cache
//! began with all that there was, and only the leader makes more. So the names are those in the cache, and those made since.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::NamespaceResourceScope;
use kube::{Api, Resource, ResourceExt, api::ObjectMeta};

use super::observe::Observed;
use crate::{
    api::{cluster::LocalCluster, names::CLUSTER_UID_LABEL, node_vm::NodeVM},
    k8s::{
        cache::{self, Kind},
        controller::lock,
        index::{Index, Key},
        writes,
    },
    operator::{Operator, Result},
};

const AT_ONCE: usize = 8;

/// The kinds and names of what the operator has tried to create for a cluster, and has not found missing since.
pub type Made = Vec<(String, String)>;

/// The name is noted first, since a request that fails may still have been carried out.
pub async fn create<K: Kind + Resource<Scope = NamespaceResourceScope>>(
    operator: &Operator,
    cluster: &LocalCluster,
    object: &K,
) -> Result<bool> {
    {
        let (mut all, entry) = (lock(&operator.made), (K::kind(&()).into(), object.name_any()));
        let made = all.entry(cache::uid(cluster).into()).or_default();
        if !made.contains(&entry) {
            made.push(entry);
        }
    }
    Ok(writes::create(&writes::api_of(&operator.client, object), object).await?)
}

/// The cluster's objects of a kind that is cached in `cached`, and made by [`create`].
async fn own<K: Kind + PartialEq + Resource<Scope = NamespaceResourceScope>>(
    operator: &Operator,
    cluster: &LocalCluster,
    cached: &Index<K>,
) -> Result<Vec<ObjectMeta>> {
    let (uid, kind) = (cache::uid(cluster), K::kind(&()));
    let mut names = BTreeSet::from_iter(cached.get(&Key::of(cluster)).iter().map(|object| object.name_any()));
    names.extend(lock(&operator.made).get(uid).into_iter().flatten().filter(|it| it.0 == kind).map(|it| it.1.clone()));
    let api = &Api::<K>::namespaced(operator.client.clone(), &cluster.namespace().unwrap_or_default());
    let asked = stream::iter(names).map(|name| async move { api.get_metadata_opt(&name).await });
    let found: Vec<_> = asked.buffer_unordered(AT_ONCE).try_collect().await?;
    let found = found.into_iter().flatten().filter(|object| cache::label(object, CLUSTER_UID_LABEL) == Some(uid));
    let found = Vec::from_iter(found.map(|object| object.metadata));
    if let Some(made) = lock(&operator.made).get_mut(uid) {
        made.retain(|it| it.0 != kind || found.iter().any(|object| object.name.as_ref() == Some(&it.1)));
    }
    Ok(found)
}

/// Whether the operator has tried to create a VM that was not observed. This makes no request.
pub(super) fn has_unseen_vms(operator: &Operator, observed: &Observed) -> bool {
    let is_unseen = |(kind, name): &(String, String)| {
        *kind == NodeVM::kind(&()) && observed.vms.iter().all(|vm| vm.name_any() != *name)
    };
    lock(&operator.made).get(cache::uid(&*observed.cluster)).is_some_and(|made| made.iter().any(is_unseen))
}

/// If the cache is behind, its catching up brings the next reconcile.
pub(super) async fn is_fresh(operator: &Operator, observed: &Observed) -> Result<bool> {
    let cluster = &*observed.cluster;
    let vms = own(operator, cluster, &operator.caches.vms).await?;
    let live = writes::api_of(&operator.client, cluster).get_metadata_opt(&cluster.name_any()).await?;
    Ok(live.is_some_and(|live| observed.agrees_with(&live.metadata, vms.iter())))
}

/// Whether nothing of the cluster is on a host.
pub async fn has_left_hosts(operator: &Operator, cluster: &LocalCluster) -> Result<bool> {
    Ok(own(operator, cluster, &operator.caches.vms).await?.is_empty()
        && own(operator, cluster, &operator.caches.sites).await?.is_empty())
}
