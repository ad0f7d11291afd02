//! A new `serve` withdraws the last one's verdicts before it says that it is ready. Anything may have happened since.

use std::{collections::BTreeSet, time::Duration};

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::{NamespaceResourceScope, api::coordination::v1::Lease};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{ListParams, Patch, PatchParams},
};
use serde_json::{Value, json};

use crate::{
    api::{
        cluster::LocalCluster,
        conditions::{self, READY},
        names::{CLUSTER_UID_LABEL, FIELD_MANAGER, HOST_LABEL, OPERATOR_LEASE, SYSTEM_NAMESPACE},
        node_vm::NodeVM,
        pool::NodePool,
        unconfirmed,
    },
    host::{folders::Folders, process::Process},
    k8s::{
        self,
        cache::{self, Kind},
        clock, lease, writes,
    },
};

const PARALLEL_WRITES: usize = 8;
const RETRY_PERIOD: Duration = Duration::from_secs(2);
const NOT_CHECKED: &str = "`nestkube serve` has started, and has not checked it yet";
const VM_IS_GONE: &str = "a VM has ended while `nestkube serve` was not running";

/// Returns once no status that this host's last operator wrote can pass for a current one.
pub async fn withdraw(client: &Client, folders: &Folders, host: &str) {
    while let Err(error) = try_to_withdraw(client, folders, host).await {
        tracing::warn!(error = k8s::describe(&error), "cannot withdraw the last operator's conditions");
        tokio::time::sleep(RETRY_PERIOD).await;
    }
}

async fn try_to_withdraw(client: &Client, folders: &Folders, host: &str) -> kube::Result<()> {
    let (now, everything) = (clock::now(), ListParams::default());
    let leader = Api::<Lease>::namespaced(client.clone(), SYSTEM_NAMESPACE).get_opt(OPERATOR_LEASE).await?;
    if leader.is_some_and(|leader| lease::holder(&leader, Some(now)).is_some_and(|holder| holder != host)) {
        return Ok(());
    }
    let vms =
        cache::list::<NodeVM>(Api::all(client.clone()), &everything.clone().labels(&format!("{HOST_LABEL}={host}")))
            .await?;
    let is_gone = |vm: &NodeVM| !matches!(Process::find(&folders.vms().join(cache::uid(vm))), Ok(Some(_)));
    let broken = vms.iter().filter(|vm| is_gone(vm)).filter_map(|vm| cache::label(&**vm, CLUSTER_UID_LABEL));
    let broken = BTreeSet::from_iter(broken);

    let clusters = cache::list::<LocalCluster>(Api::all(client.clone()), &everything).await?;
    let of_cluster = |cluster: &LocalCluster| {
        let mut status = cluster.status.clone()?;
        // Where every VM still runs, the stages stay while the operator connects, so that a restart raises no alarm.
        if broken.contains(cache::uid(cluster)) {
            unconfirmed::withdraw_health(&mut status, VM_IS_GONE, now);
        }
        if !unconfirmed::is_withdrawn(&status.conditions) {
            unconfirmed::withdraw_summary(&mut status, NOT_CHECKED, now);
        }
        let changes = json!({"conditions": status.conditions, "phase": status.phase, "readyNodes": status.ready_nodes});
        (cluster.status != Some(status)).then_some(changes)
    };
    patch_statuses(client, clusters.iter().filter_map(|it| Some((&**it, of_cluster(it)?))).collect()).await?;

    let pools = cache::list::<NodePool>(Api::all(client.clone()), &everything).await?;
    let of_pool = |pool: &NodePool| {
        let mut said = pool.status.clone()?.conditions;
        (conditions::is_true(&said, READY) && unconfirmed::withdraw_ready(&mut said, NOT_CHECKED, now))
            .then(|| json!({"conditions": said}))
    };
    patch_statuses(client, pools.iter().filter_map(|it| Some((&**it, of_pool(it)?))).collect()).await
}

/// These are patches without a resource version, so that a user's edit at the same time does not cancel one.
async fn patch_statuses<K>(client: &Client, changes: Vec<(&K, Value)>) -> kube::Result<()>
where
    K: Kind + Resource<Scope = NamespaceResourceScope>,
{
    let parameters = &PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() };
    let patches = stream::iter(changes).map(|(object, status)| async move {
        let patch = Patch::Merge(json!({"status": status}));
        let patched = writes::api_of(client, object).patch_status(&object.name_any(), parameters, &patch).await;
        writes::unless_overtaken(patched).map(drop)
    });
    patches.buffer_unordered(PARALLEL_WRITES).try_collect().await
}
