//! Reads of a cluster's objects from the API server itself, for the actions that are unsafe on a stale cache.
//!
//! A cache can lag behind the operator's own writes. A plan that does not see a NodeVM which was just created would
//! give its slot to another, or let the cluster go while that VM still runs. So before such an action, the operator checks
//! that it has seen every NodeVM that exists.
//!
//! It asks for the objects by name, because a list by label costs the API server as much as listing the whole
//! namespace. That is complete: the cache started with all objects that existed, and only the leader creates more.
//! Every object is therefore either in the cache, or was recorded by [`create`].

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::NamespaceResourceScope;
use kube::{Api, Resource, ResourceExt, api::ObjectMeta};

use super::observe::Observed;
use crate::{
    api::{cluster::LocalCluster, names::CLUSTER_UID_LABEL, node_vm::NodeVM},
    k8s::{
        ObjectExt,
        cache::Kind,
        index::{Index, Key},
        writes,
    },
    operator::{Operator, Result},
};

const CONCURRENT_READS: usize = 8;

#[derive(PartialEq)]
pub struct CreatedObject {
    kind: String,
    name: String,
}

/// Creates a NodeVM or a ClusterSite. Its name is recorded first, because a request that fails may still take effect.
pub async fn create<K: Kind + Resource<Scope = NamespaceResourceScope>>(
    operator: &Operator,
    cluster: &LocalCluster,
    object: &K,
) -> Result<bool> {
    let record = CreatedObject { kind: K::kind(&()).into(), name: object.name_any() };
    operator.memory.with(cluster, |memory| {
        if !memory.created.contains(&record) {
            memory.created.push(record);
        }
    });
    Ok(writes::create(&writes::api_of(&operator.client, object), object).await?)
}

fn created_names<K: Kind>(operator: &Operator, cluster: &LocalCluster) -> Vec<String> {
    operator.memory.with(cluster, |memory| {
        let of_kind = memory.created.iter().filter(|created| created.kind == K::kind(&()));
        of_kind.map(|created| created.name.clone()).collect()
    })
}

/// Reads the metadata of all the cluster's objects of one kind from the API server.
async fn read_all<K: Kind + PartialEq + Resource<Scope = NamespaceResourceScope>>(
    operator: &Operator,
    cluster: &LocalCluster,
    cached: &Index<K>,
) -> Result<Vec<ObjectMeta>> {
    let mut names = BTreeSet::from_iter(cached.get(&Key::of(cluster)).iter().map(|object| object.name_any()));
    names.extend(created_names::<K>(operator, cluster));
    let api = &Api::<K>::namespaced(operator.client.clone(), &cluster.namespace().unwrap_or_default());
    let reads = stream::iter(names).map(|name| async move { api.get_metadata_opt(&name).await });
    let found: Vec<_> = reads.buffer_unordered(CONCURRENT_READS).try_collect().await?;
    let own = found.into_iter().flatten().filter(|object| object.label(CLUSTER_UID_LABEL) == Some(cluster.uid_str()));
    let own = Vec::from_iter(own.map(|object| object.metadata));
    let exists = |name: &String| own.iter().any(|object| object.name.as_ref() == Some(name));
    operator.memory.with(cluster, |memory| {
        memory.created.retain(|created| created.kind != K::kind(&()) || exists(&created.name));
    });
    Ok(own)
}

/// Whether the operator has tried to create a VM that `observed` lacks. This sends no request.
pub fn has_unseen_vms(operator: &Operator, observed: &Observed) -> bool {
    let is_observed = |name: &String| observed.vms.iter().any(|vm| vm.name_any() == *name);
    !created_names::<NodeVM>(operator, &observed.cluster).iter().all(is_observed)
}

/// Whether the cluster and its VMs are still as they were observed.
pub async fn is_fresh(operator: &Operator, observed: &Observed) -> Result<bool> {
    let cluster = &*observed.cluster;
    let vms = read_all(operator, cluster, &operator.caches.vms).await?;
    let live = writes::api_of(&operator.client, cluster).get_metadata_opt(&cluster.name_any()).await?;
    Ok(live.is_some_and(|live| observed.agrees_with(&live.metadata, vms.iter())))
}

/// Whether the cluster has no NodeVM and no ClusterSite left.
pub async fn has_left_hosts(operator: &Operator, cluster: &LocalCluster) -> Result<bool> {
    Ok(read_all(operator, cluster, &operator.caches.vms).await?.is_empty()
        && read_all(operator, cluster, &operator.caches.sites).await?.is_empty())
}
