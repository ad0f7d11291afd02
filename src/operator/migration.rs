//! Removing the `drainTimeout: 5m` that the first release's CRDs wrote into every object, once for each host API.
//!
//! A stored default cannot be told from a value that a user chose, so both go, and an Event says so. An empty Lease
//! records that this is done. It is not the leader's, which admins delete to force an election.

use std::time::Duration;

use k8s_openapi::{NamespaceResourceScope, api::coordination::v1::Lease};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{ListParams, ObjectMeta, PostParams},
};
use serde_json::{Value, json};

use super::{Error, Result, events::Event};
use crate::{
    api::{cluster::LocalCluster, cluster_pool::LocalClusterPool, pool::NodePool, snapshot::LocalClusterSnapshot},
    k8s::{cache::Kind, tolerant::Tolerant, writes},
};

const DONE: &str = "nestkube-migrated-drain-timeouts";
const FORMER_DEFAULT: &str = "5m";
const RETRY_PERIOD: Duration = Duration::from_secs(2);

/// Returns once it is done. No controller may run before that, since a drain would still end at the former default.
pub async fn run(client: &Client, namespace: &str) {
    while let Err(error) = migrate(client, namespace).await {
        tracing::warn!(%error, "cannot migrate the stored drainTimeouts yet");
        tokio::time::sleep(RETRY_PERIOD).await;
    }
}

async fn migrate(client: &Client, namespace: &str) -> Result<()> {
    let leases: Api<Lease> = Api::namespaced(client.clone(), namespace);
    if leases.get_opt(DONE).await?.is_some() {
        return Ok(());
    }
    unset::<LocalCluster>(client, &["spec", "workers", "drainTimeout"]).await?;
    unset::<NodePool>(client, &["spec", "drainTimeout"]).await?;
    unset::<LocalClusterPool>(client, &["spec", "template", "spec", "workers", "drainTimeout"]).await?;
    unset_in_snapshots(client).await?;
    let metadata = ObjectMeta { name: Some(DONE.into()), ..ObjectMeta::default() };
    Ok(writes::create(&leases, &Lease { metadata, spec: None }).await.map(drop)?)
}

async fn all<K: Kind>(client: &Client) -> Result<impl Iterator<Item = K>> {
    let listed = Tolerant::api(Api::<K>::all(client.clone())).list(&ListParams::default()).await?;
    Ok(listed.into_iter().filter_map(|object| object.0.ok()))
}

async fn unset<K: Kind + Resource<Scope = NamespaceResourceScope>>(client: &Client, path: &[&str]) -> Result<()> {
    let pointer = format!("/{}", path.join("/"));
    let removal = path.iter().rev().fold(Value::Null, |inner, field| json!({*field: inner}));
    for object in
        all::<K>(client).await?.filter(|it| json!(it).pointer(&pointer).is_some_and(|it| it == FORMER_DEFAULT))
    {
        let outcome = writes::amend(&writes::api_of(client, &object), &object.name_any(), removal.clone()).await;
        let event = match outcome.map_err(Error::from) {
            Ok(_) => {
                Event::normal("DrainTimeoutRemoved", "drainTimeout was the former default of 5m, and is now unset")
            }
            // One object that an admission policy protects must not hold up all clusters.
            Err(error) if error.refusal().is_some() => {
                Event::warning("DrainTimeoutKept", format!("drainTimeout is still the former default of 5m: {error}"))
            }
            Err(error) => return Err(error),
        };
        event.publish(client, &object).await;
    }
    Ok(())
}

/// Forks copy their pools from a snapshot's status.
async fn unset_in_snapshots(client: &Client) -> Result<()> {
    for stored in all::<LocalClusterSnapshot>(client).await? {
        let mut snapshot = stored.clone();
        let sources = snapshot.status.iter_mut().flat_map(|status| &mut status.source);
        for pool in sources.flat_map(|source| &mut source.pools) {
            pool.template.drain_timeout.take_if(|timeout| timeout.to_string() == FORMER_DEFAULT);
        }
        if snapshot.status != stored.status {
            writes::api_of(client, &snapshot)
                .replace_status(&snapshot.name_any(), &PostParams::default(), &snapshot)
                .await?;
        }
    }
    Ok(())
}
