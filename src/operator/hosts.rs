//! Whether each host is there, and finishing the deletions that wait for one which is lost.
//!
//! ```text
//! deleted -> a tombstone on the VMHost -> its finalizer removed -> ... the agent destroys its files -> no tombstone
//! ```

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use k8s_openapi::{NamespaceResourceScope, api::core::v1::Pod};
use kube::{Api, Resource, ResourceExt};
use serde_json::{Value, json};

use super::{Operator, Result, facts::PodState};
use crate::{
    api::{
        addressing::Slot,
        names::{self, AGENT_FINALIZER, CLUSTER_UID_LABEL},
        vm_host::{Tombstone, VMHost},
    },
    client::{
        cache::{self, Kind},
        clock,
        groups::Key,
        writes,
    },
};

const PERIOD: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Presence {
    /// Its agent holds its Lease.
    Alive,
    Silent,
    /// It has been silent for too long. It may still come back.
    Lost,
    /// It is silent, and its VMHost or its Node has been deleted.
    Removed,
}

impl Presence {
    pub fn is_lost(self) -> bool {
        self >= Self::Lost
    }
}

impl Operator {
    pub(super) fn presence(&self, host: &str) -> Presence {
        let (caches, key, lease_name) = (&self.caches, Key::new("", host), names::agent_lease(host));
        let lease = Key::new(&self.settings.namespace, &lease_name).find_in(&caches.leases);
        let Some(silence) = self.agent_leases.expired_for(&lease_name, lease.as_deref(), Instant::now()) else {
            let is_stale = lease.is_some_and(|it| self.agent_leases.was_found_expired(&lease_name, &it, clock::now()));
            return if is_stale { Presence::Silent } else { Presence::Alive };
        };
        let lacks_node = |host: &VMHost| host.status.iter().any(|it| it.is_node) && caches.nodes.find(&key).is_none();
        match key.find_in(&caches.hosts).is_none_or(|host| lacks_node(&host)) {
            true => Presence::Removed,
            false if silence >= self.settings.policy.host_lost_after.0.unsigned_abs() => Presence::Lost,
            false => Presence::Silent,
        }
    }

    /// Of every host that has a VMHost, or something of a cluster.
    fn presences(&self) -> BTreeMap<String, Presence> {
        let caches = &self.caches;
        let mut names = BTreeSet::from_iter(caches.hosts.state().iter().map(|host| host.name_any()));
        names.extend(caches.sites.all().iter().map(|(_, site)| site.spec.host.clone()));
        names.into_iter().map(|name| (name.clone(), self.presence(&name))).collect()
    }
}

/// Forgets the Leases that are gone and belong to none of `hosts`.
fn forget_leases(operator: &Operator, hosts: &BTreeMap<String, Presence>) {
    let mut wanted = BTreeSet::from_iter(operator.caches.leases.state().iter().map(|lease| lease.name_any()));
    wanted.extend(hosts.keys().map(|host| names::agent_lease(host)));
    operator.agent_leases.retain(|name| wanted.contains(name));
}

/// Looks at each host's Lease in every period, which times its renewals. A Lease that runs out sends no event.
pub(super) async fn follow(operator: &Operator) {
    operator.ready().await;
    let (caches, mut before) = (&operator.caches, BTreeMap::new());
    loop {
        let mut hosts = operator.presences();
        forget_leases(operator, &hosts);
        if std::mem::replace(&mut before, hosts.clone()) != hosts {
            caches.clusters.state().iter().for_each(|cluster| operator.wake_cluster.pull(Key::of(&**cluster)));
        }
        // A Node that was removed with no cluster on it, as by an autoscaler, is not missed.
        hosts.retain(|name, presence| {
            *presence != Presence::Removed || caches.sites.all().iter().any(|(_, site)| site.spec.host == *name)
        });
        operator.metrics.set_agents(hosts.into_iter().map(|(name, it)| (name, it == Presence::Alive)).collect());
        tokio::time::sleep(PERIOD).await;
    }
}

pub(super) async fn tend_tombstones(operator: &Operator) {
    operator.ready().await;
    loop {
        if let Err(error) = finish_deletions(operator).await.and(clear_tombstones(operator).await) {
            tracing::warn!(%error, "cannot finish what waits for a lost host");
        }
        tokio::time::sleep(PERIOD).await;
    }
}

/// A null removes one.
async fn set_tombstones(operator: &Operator, host: &str, tombstones: Value) -> Result<()> {
    let hosts: Api<VMHost> = Api::all(operator.client.clone());
    Ok(writes::amend(&hosts, host, json!({"spec": {"tombstones": tombstones}})).await.map(drop)?)
}

/// The finalizer goes only once the cache has the tombstone, so no plan sees the slot free.
async fn let_go<K>(operator: &Operator, object: &K, host: &str, slot: Option<Slot>) -> Result<()>
where
    K: Kind + Resource<Scope = NamespaceResourceScope>,
{
    let is_waiting = cache::is_deleting(object) && cache::has_finalizer(object, AGENT_FINALIZER);
    if !is_waiting || !operator.presence(host).is_lost() {
        return Ok(());
    }
    let uid = cache::uid(object);
    if Key::new("", host).find_in(&operator.caches.hosts).is_some_and(|it| !it.spec.tombstones.contains_key(uid)) {
        tracing::warn!(host, name = object.name_any(), "its host is lost: leaving a tombstone");
        let tombstone = Tombstone { cluster_uid: cache::label(object, CLUSTER_UID_LABEL).map(String::from), slot };
        return set_tombstones(operator, host, json!({uid: tombstone})).await;
    }
    Ok(writes::set_finalizer(&writes::api_of(&operator.client, object), object, AGENT_FINALIZER, false)
        .await
        .map(drop)?)
}

async fn finish_deletions(operator: &Operator) -> Result<()> {
    let caches = &operator.caches;
    for (_, vm) in caches.vms.all() {
        let_go(operator, &*vm, &vm.spec.host, Some(vm.spec.slot)).await?;
    }
    for (_, site) in caches.sites.all() {
        let_go(operator, &*site, &site.spec.host, None).await?;
    }
    for files in caches.host_snapshots.state() {
        let_go(operator, &*files, &files.spec.host, None).await?;
    }
    let pods: Api<Pod> = Api::namespaced(operator.client.clone(), &operator.settings.namespace);
    for (_, pod) in caches.pods.all().into_iter().filter(|(_, pod)| pod.state == PodState::Deleting) {
        if pod.node.as_ref().is_some_and(|node| operator.presence(node).is_lost()) {
            writes::delete_at_once(&pods, &pod.name, &pod.uid).await?;
        }
    }
    Ok(())
}

async fn clear_tombstones(operator: &Operator) -> Result<()> {
    for host in operator.caches.hosts.state() {
        let buried = host.status.iter().flat_map(|it| &it.buried).filter(|uid| host.spec.tombstones.contains_key(*uid));
        let nulls = serde_json::Map::from_iter(buried.map(|uid| (uid.clone(), Value::Null)));
        if !nulls.is_empty() {
            set_tombstones(operator, &host.name_any(), nulls.into()).await?;
        }
    }
    Ok(())
}
