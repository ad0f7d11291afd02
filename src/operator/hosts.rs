//! Tracks whether each host is alive, and finishes the deletions that wait for a lost one.
//!
//! A lost host may come back. So before the operator removes an agent's finalizer, it records on the VMHost what that
//! agent has left to do. A deleted VM's disk is then destroyed. The disk of a VM that the operator gave up is kept.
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

use super::{Operator, Result, summaries::PodState, triggers};
use crate::{
    api::{
        addressing::Slot,
        ids::{HostName, Uid},
        names::{self, AGENT_FINALIZER, CLUSTER_UID_LABEL, GIVEN_UP},
        upkeep::KeptDisk,
        vm_host::{Tombstone, VMHost},
    },
    k8s::{ObjectExt, cache::Kind, clock, index::Key, writes},
};

const PERIOD: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Presence {
    /// The host's agent holds its Lease.
    Alive,
    /// The agent's Lease has expired.
    Silent,
    /// The host has been silent for longer than `--host-lost-after`. It may still come back.
    Lost,
    /// The host is silent, and its VMHost or its Node has been deleted.
    Removed,
}

impl Presence {
    pub fn is_lost(self) -> bool {
        self >= Self::Lost
    }
}

pub(super) fn presence(operator: &Operator, host: &HostName) -> Presence {
    let (caches, observer) = (&operator.caches, &operator.agent_leases);
    let lease_name = names::agent_lease(host);
    let lease = Key::new(&operator.settings.namespace, &lease_name).find_in(&caches.leases);
    let Some(silence) = observer.expired_for(&lease_name, lease.as_deref(), Instant::now()) else {
        let was_expired = lease.is_some_and(|lease| observer.was_found_expired(&lease_name, &lease, clock::now()));
        return if was_expired { Presence::Silent } else { Presence::Alive };
    };
    let key = Key::new("", host);
    let is_removed = key.find_in(&caches.hosts).is_none_or(|host| {
        host.status.as_ref().is_some_and(|status| status.is_node) && caches.nodes.find(&key).is_none()
    });
    if is_removed {
        Presence::Removed
    } else if silence >= operator.settings.policy.host_lost_after.0.unsigned_abs() {
        Presence::Lost
    } else {
        Presence::Silent
    }
}

/// The hosts that have a site of any cluster.
pub(super) fn in_use(operator: &Operator) -> BTreeSet<HostName> {
    operator.caches.sites.all().iter().map(|(_, site)| site.spec.host.clone()).collect()
}

/// Stops tracking the Leases that are gone and belong to none of `hosts`.
fn forget_leases(operator: &Operator, hosts: &BTreeMap<HostName, Presence>) {
    let mut wanted = BTreeSet::from_iter(operator.caches.leases.state().iter().map(|lease| lease.name_any()));
    wanted.extend(hosts.keys().map(names::agent_lease));
    operator.agent_leases.retain(|name| wanted.contains(name));
}

/// Polls every host's presence, and reconciles all clusters when one changes. This has to poll, because a Lease that
/// expires causes no watch event. Polling is also what times the Leases' renewals.
pub(super) async fn monitor(operator: &Operator) {
    let mut previous = BTreeMap::new();
    loop {
        let in_use = in_use(operator);
        let mut names = in_use.clone();
        names.extend(operator.caches.hosts.state().iter().map(|host| HostName::from(host.name_any())));
        let hosts = BTreeMap::from_iter(names.iter().map(|name| (name.clone(), presence(operator, name))));
        forget_leases(operator, &hosts);
        if hosts != previous {
            triggers::enqueue_clusters(operator, |_| true);
        }
        // A Node that was removed while it had no cluster, as an autoscaler does, must not raise an alert.
        let expected =
            hosts.iter().filter(|(name, presence)| **presence != Presence::Removed || in_use.contains(*name));
        operator
            .metrics
            .set_agents(expected.map(|(name, presence)| (name.to_string(), *presence == Presence::Alive)).collect());
        previous = hosts;
        tokio::time::sleep(PERIOD).await;
    }
}

/// Leaves tombstones for what was deleted on a lost host, and removes those that an agent has dealt with.
pub(super) async fn manage_tombstones(operator: &Operator) {
    loop {
        if let Err(error) = finish_deletions(operator).await.and(clear_tombstones(operator).await) {
            tracing::warn!(%error, "cannot finish what waits for a lost host");
        }
        tokio::time::sleep(PERIOD).await;
    }
}

/// Merges `entries` into one of the maps in a VMHost's spec. A null removes an entry.
async fn amend(operator: &Operator, host: &HostName, map: &str, entries: Value) -> Result<()> {
    let hosts: Api<VMHost> = Api::all(operator.client.clone());
    Ok(writes::amend(&hosts, host, json!({"spec": {map: entries}})).await.map(drop)?)
}

/// Tells the agent to destroy a kept disk, now or when its host returns.
pub(super) async fn discard(operator: &Operator, disk: &KeptDisk) -> Result<()> {
    let tombstone = Tombstone { cluster_uid: None, slot: None };
    amend(operator, &disk.host, "tombstones", json!({disk.uid.as_str(): tombstone})).await
}

/// Takes the next step in deleting an object whose agent cannot remove its finalizer, because its host is lost.
///
/// The finalizer is removed only once the cache has the object's tombstone. The VM may still be running on the lost
/// host. A plan that saw neither the object nor its tombstone would reuse its slot, and two VMs would have one address.
async fn finish_deletion<K>(operator: &Operator, object: &K, host: &HostName, slot: Option<Slot>) -> Result<()>
where
    K: Kind + Resource<Scope = NamespaceResourceScope>,
{
    let waits_for_agent = object.is_deleting() && object.has_finalizer(AGENT_FINALIZER);
    if !waits_for_agent || !presence(operator, host).is_lost() {
        return Ok(());
    }
    let (uid, is_kept) = (object.uid_str(), object.annotation(GIVEN_UP).is_some());
    if let Some(vm_host) = Key::new("", host).find_in(&operator.caches.hosts) {
        let (field, listed) = match is_kept {
            true => ("abandoned", &vm_host.spec.abandoned),
            false => ("tombstones", &vm_host.spec.tombstones),
        };
        if !listed.contains_key(uid) {
            tracing::warn!(%host, name = object.name_any(), is_kept, "its host is lost: finishing its deletion");
            let tombstone = Tombstone { cluster_uid: object.label(CLUSTER_UID_LABEL).map(Uid::from), slot };
            return amend(operator, host, field, json!({uid: tombstone})).await;
        }
    }
    writes::set_finalizer(&writes::api_of(&operator.client, object), object, AGENT_FINALIZER, false).await?;
    Ok(())
}

async fn finish_deletions(operator: &Operator) -> Result<()> {
    let caches = &operator.caches;
    for (_, vm) in caches.vms.all() {
        finish_deletion(operator, &*vm, &vm.spec.host, Some(vm.spec.slot)).await?;
    }
    for (_, site) in caches.sites.all() {
        finish_deletion(operator, &*site, &site.spec.host, None).await?;
    }
    for files in caches.host_snapshots.state() {
        finish_deletion(operator, &*files, &files.spec.host, None).await?;
    }
    let pods: Api<Pod> = Api::namespaced(operator.client.clone(), &operator.settings.namespace);
    for (_, pod) in caches.pods.all().into_iter().filter(|(_, pod)| pod.state == PodState::Deleting) {
        if pod.node.as_ref().is_some_and(|node| presence(operator, node).is_lost()) {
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
            let nulls = serde_json::Map::from_iter(finished.map(|uid| (uid.to_string(), Value::Null)));
            if !nulls.is_empty() {
                amend(operator, &host.name_any().into(), map, nulls.into()).await?;
            }
        }
    }
    Ok(())
}
