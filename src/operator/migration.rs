//! Removes the `drainTimeout: 5m` that the first release's CRDs wrote into every object, once for each host API.
//!
//! A stored default cannot be told from a value that a user chose, so both are removed, and an Event says so. An
//! empty Lease records that the migration is done. The leader's Lease cannot do that, because admins delete it to force
//! an election.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use k8s_openapi::{NamespaceResourceScope, api::coordination::v1::Lease};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{ListParams, ObjectMeta, PostParams},
};
use serde_json::{Value, json};

use super::{Error, Result, events::Event};
use crate::{
    api::{cluster::LocalCluster, cluster_pool::LocalClusterPool, pool::NodePool, snapshot::LocalClusterSnapshot},
    k8s::{
        cache::{self, Kind},
        writes,
    },
};

const DONE: &str = "nestkube-migrated-drain-timeouts";
const FORMER_DEFAULT: &str = "5m";
const LONGEST_RETRY: Duration = Duration::from_secs(8);

/// Retries until the migration is done. No controller may run before that, or a drain could still time out after the
/// former default, and delete a node whose Pods have not left.
pub async fn run(client: &Client, namespace: &str) {
    let attempts = (|| migrate(client, namespace))
        .retry(ExponentialBuilder::new().with_max_delay(LONGEST_RETRY).without_max_times())
        .notify(|error, _| tracing::warn!(%error, "cannot migrate the stored drainTimeouts yet"));
    // There is no limit on the attempts, so this ends only in success.
    let _ = attempts.await;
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

/// Removes the field at `path` from every object of a kind in which it has the former default.
async fn unset<K: Kind + Resource<Scope = NamespaceResourceScope>>(client: &Client, path: &[&str]) -> Result<()> {
    let pointer = format!("/{}", path.join("/"));
    let removal = path.iter().rev().fold(Value::Null, |inner, field| json!({*field: inner}));
    for object in cache::list(Api::<K>::all(client.clone()), &ListParams::default()).await? {
        let object = &*object;
        if json!(object).pointer(&pointer).is_none_or(|value| value != FORMER_DEFAULT) {
            continue;
        }
        let outcome = writes::amend(&writes::api_of(client, object), &object.name_any(), removal.clone()).await;
        let event = match outcome.map_err(Error::from) {
            Ok(_) => {
                Event::normal("DrainTimeoutRemoved", "drainTimeout was the former default of 5m, and is now unset")
            }
            // One object that an admission policy protects must not block all clusters.
            Err(error) if error.refusal().is_some() => {
                Event::warning("DrainTimeoutKept", format!("drainTimeout is still the former default of 5m: {error}"))
            }
            Err(error) => return Err(error),
        };
        event.publish(client, object).await;
    }
    Ok(())
}

/// Forks copy their pools from a snapshot's status.
async fn unset_in_snapshots(client: &Client) -> Result<()> {
    for stored in cache::list(Api::<LocalClusterSnapshot>::all(client.clone()), &ListParams::default()).await? {
        let mut snapshot = (*stored).clone();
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
