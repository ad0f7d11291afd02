//! Whether each host is there, and finishing the deletions that wait for one which is lost.
//!
//! ```text
//! deleted  -> a tombstone on the VMHost -> its finalizer removed -> ... the agent destroys its files -> no tombstone
//! given up -> listed there as abandoned -> its finalizer removed -> ... the agent stops the VM       -> no longer listed
//! ```

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use k8s_openapi::{NamespaceResourceScope, api::core::v1::Pod};
use kube::{Api, Resource, ResourceExt};
use serde_json::{Value, json};

use super::{Operator, Result, summaries::PodState};
use crate::{
    api::{
        addressing::Slot,
        names::{self, AGENT_FINALIZER, CLUSTER_UID_LABEL, GIVEN_UP},
        upkeep::KeptDisk,
        vm_host::{Tombstone, VMHost},
    },
    k8s::{
        cache::{self, Kind},
        clock,
        index::Key,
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
            caches.clusters.state().iter().for_each(|cluster| operator.wake_cluster.enqueue(Key::of(&**cluster)));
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

/// Merges `entries` into one of the maps in a VMHost's spec. A null removes an entry.
async fn amend(operator: &Operator, host: &str, map: &str, entries: Value) -> Result<()> {
    let hosts: Api<VMHost> = Api::all(operator.client.clone());
    Ok(writes::amend(&hosts, host, json!({"spec": {map: entries}})).await.map(drop)?)
}

/// Has the agent destroy a kept disk, now or when its host returns.
pub(super) async fn discard(operator: &Operator, disk: &KeptDisk) -> Result<()> {
    let tombstone = Tombstone { cluster_uid: None, slot: None };
    amend(operator, &disk.host, "tombstones", json!({&disk.uid: tombstone})).await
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
    let (uid, is_kept) = (cache::uid(object), cache::annotation(object, GIVEN_UP).is_some());
    let is_listed =
        |host: &VMHost| if is_kept { &host.spec.abandoned } else { &host.spec.tombstones }.contains_key(uid);
    if Key::new("", host).find_in(&operator.caches.hosts).is_some_and(|it| !is_listed(&it)) {
        tracing::warn!(host, name = object.name_any(), is_kept, "its host is lost: finishing its deletion");
        let tombstone = Tombstone { cluster_uid: cache::label(object, CLUSTER_UID_LABEL).map(String::from), slot };
        return amend(operator, host, if is_kept { "abandoned" } else { "tombstones" }, json!({uid: tombstone})).await;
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
        let Some(status) = &host.status else { continue };
        for (map, asked, done) in [
            ("tombstones", &host.spec.tombstones, &status.buried),
            ("abandoned", &host.spec.abandoned, &status.stopped),
        ] {
            let finished = done.iter().filter(|uid| asked.contains_key(*uid));
            let nulls = serde_json::Map::from_iter(finished.map(|uid| (uid.clone(), Value::Null)));
            if !nulls.is_empty() {
                amend(operator, &host.name_any(), map, nulls.into()).await?;
            }
        }
    }
    Ok(())
}
