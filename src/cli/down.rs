//! `nestkube down`.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::NamespaceResourceScope;
use kube::{Api, Resource, ResourceExt, api::ListParams};

use super::{
    Result, Target, fail, kubeconfig,
    naming::ClusterName,
    progress::Progress,
    target::HostApi,
    up,
    wait::{self, Deadline},
};
use crate::{
    api::{
        claim::LocalClusterClaim,
        cluster::LocalCluster,
        cluster_pool::LocalClusterPool,
        conditions::{self, READY},
        names::CLAIM_LABEL,
        pool::NodePool,
        snapshot::LocalClusterSnapshot,
        units::Size,
        vm_host::VMHost,
    },
    host::{files, folders::Folders},
    k8s::{
        ObjectExt,
        cache::{self, Kind},
        connect, writes,
    },
    serve::background,
};

/// Few enough to leave the host API free for the operator, which carries the deletions out.
const PARALLEL_DELETIONS: usize = 4;
/// Added to the time between two polls for each remaining cluster, since a longer list costs the host API more.
const PAUSE_PER_CLUSTER: Duration = Duration::from_millis(10);

#[derive(Debug, clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    cluster: ClusterName,
    /// Delete every cluster, pool and claim of this machine's `serve`, and stop it. Snapshots stay. With -n or another host API, only that namespace's.
    #[arg(long, conflicts_with = "name")]
    all: bool,
    /// Succeed if there is no such cluster.
    #[arg(long, conflicts_with = "all")]
    ignore_not_found: bool,
    /// Also stop this machine's `serve`, unless it has another cluster or a LocalClusterPool.
    #[arg(long, conflicts_with = "all")]
    stop_serve: bool,
    #[command(flatten)]
    deadline: Deadline,
}

/// The host API that `up` would use, or else that of the Pod that this runs in, which no flag can name.
///
/// It is never kubectl's current context: that may be anything, and have a cluster of the same name.
async fn host_api(target: &Target, all: bool) -> Result<Option<HostApi>> {
    if target.is_local()? || target.named()?.is_some() {
        return target.connect_or_start().await.map(Some);
    }
    match connect::in_cluster().filter(|_| !all) {
        Some(client) => target.connect_with(client?).await.map(Some),
        None => Ok(None),
    }
}

pub async fn run(target: &Target, arguments: Arguments) -> Result {
    let (folders, progress) = (&target.folders, Progress::new());
    let Some(host) = host_api(target, arguments.all).await? else {
        let missing = format!("{} has no host API, so there is nothing to delete", folders.state.display());
        if !arguments.all && !arguments.ignore_not_found {
            return fail(format!("{missing}; name another with --kubeconfig or --context"));
        }
        progress.step(&missing);
        return Ok(());
    };
    let all_namespaces = arguments.all && target.uses_embedded_api()? && !target.has_namespace_flag();
    let scope = Scope { host: &host, all_namespaces };
    host.warn_without_operator().await;
    let name = match (arguments.all, arguments.ignore_not_found) {
        (true, _) => None,
        (false, true) => arguments.cluster.find(&host).await?,
        (false, false) => Some(arguments.cluster.resolve(&host).await?),
    };
    match &name {
        None if !arguments.all => progress.step("There is no cluster"),
        Some(name) if arguments.ignore_not_found && host.find_cluster(name).await?.is_none() => {
            progress.step(&format!("There is no cluster {name}"));
        }
        Some(name) => {
            let cluster = Arc::new(host.cluster(name).await?);
            delete_claim(&host, &cluster).await?;
            arguments.deadline.limit(name, delete_clusters(&scope, vec![cluster], folders, &progress)).await?;
        }
        None => {
            // LocalClusterPools go first, since they would replace the deleted clusters.
            scope.delete(&scope.list::<LocalClusterPool>(None).await?).await?;
            scope.delete(&scope.list::<LocalClusterClaim>(None).await?).await?;
            let deleting = delete_clusters(&scope, scope.list(None).await?, folders, &progress);
            arguments.deadline.limit_with_hint("the clusters", "nestkube list -A", deleting).await?;
            mention_snapshots(&scope, &progress).await?;
        }
    }
    if arguments.all || arguments.stop_serve {
        stop_unneeded_serve(target, &scope, &arguments.deadline, &progress).await?;
    }
    Ok(())
}

async fn mention_snapshots(scope: &Scope<'_>, progress: &Progress) -> Result {
    let mut snapshots = scope.list::<LocalClusterSnapshot>(None).await?;
    snapshots.retain(|snapshot| !snapshot.is_deleting() && !snapshot.spec.temporary);
    if !snapshots.is_empty() {
        let size: Size = snapshots.iter().filter_map(|snapshot| snapshot.disk()).sum();
        progress.step(&format!(
            "Snapshots stay, and take {size}. See `nestkube snapshots list -A`, and `snapshots delete`"
        ));
    }
    Ok(())
}

/// Stops this machine's `serve` if it runs the host API's clusters, and has nothing left to do.
async fn stop_unneeded_serve(target: &Target, scope: &Scope<'_>, deadline: &Deadline, progress: &Progress) -> Result {
    let (folders, host) = (&target.folders, scope.host);
    if target.is_local()? {
        deadline.limit_with_hint("the kept disks", "nestkube doctor", wait_for_kept_disks(host, folders)).await?;
    } else if !matches!(host.operator().await, Ok(Some(operator)) if folders.host_name().is_ok_and(|own| own == operator.as_str()))
    {
        return Ok(());
    }
    let is_needed = !scope.all_namespaces && needs_serve(host, folders, target.uses_embedded_api()?).await?;
    if !is_needed && background::stop(folders).await? {
        progress.step("Stopped `nestkube serve`");
    }
    Ok(())
}

/// Waits until the agent has destroyed the deleted clusters' kept disks. That happens after the LocalClusters are
/// gone, and `serve` must not be stopped before it.
async fn wait_for_kept_disks(host: &HostApi, folders: &Folders) -> Result {
    let (hosts, name) = (Api::<VMHost>::all(host.client.clone()), folders.host_name()?);
    while background::is_running(folders)?
        && hosts.get_opt(&name).await?.is_some_and(|it| !it.spec.tombstones.is_empty())
    {
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
    Ok(())
}

/// Whether `serve` has VMs, or on the embedded host API a cluster or pool that may get some.
async fn needs_serve(host: &HostApi, folders: &Folders, is_embedded: bool) -> Result<bool> {
    let has_vms = !files::subfolders(&folders.vms())?.is_empty();
    if has_vms || !is_embedded {
        return Ok(has_vms);
    }
    let all = Scope { host, all_namespaces: true };
    Ok(!all.list::<LocalCluster>(None).await?.is_empty() || !all.list::<LocalClusterPool>(None).await?.is_empty())
}

/// Where `down` looks for objects: in the namespace of `host`, or in all namespaces.
struct Scope<'a> {
    host: &'a HostApi,
    all_namespaces: bool,
}

impl Scope<'_> {
    async fn list<K: Kind + Resource<Scope = NamespaceResourceScope>>(
        &self,
        name: Option<&str>,
    ) -> Result<Vec<Arc<K>>> {
        let api: Api<K> = if self.all_namespaces { Api::all(self.host.client.clone()) } else { self.host.api() };
        let which =
            ListParams { field_selector: name.map(|name| format!("metadata.name={name}")), ..ListParams::default() };
        Ok(cache::list(api, &which).await?)
    }

    /// Deletes those of `objects` that are not being deleted yet.
    async fn delete<K: Kind + Resource<Scope = NamespaceResourceScope>>(&self, objects: &[Arc<K>]) -> Result {
        let deleting = stream::iter(objects).map(Ok).try_for_each_concurrent(PARALLEL_DELETIONS, async |object| {
            if !object.is_deleting() {
                writes::delete(&writes::api_of(&self.host.client, &**object), &**object).await?;
            }
            Ok(())
        });
        deleting.await
    }
}

/// Deletes the LocalClusterClaim that owns `cluster`, if one does.
async fn delete_claim(host: &HostApi, cluster: &LocalCluster) -> Result {
    if let Some(claim) = cluster.label(CLAIM_LABEL)
        && let Some(claim) = host.api::<LocalClusterClaim>().get_opt(claim).await?
        && cluster.is_owned_by(&claim)
    {
        writes::delete(&host.api(), &claim).await?;
    }
    Ok(())
}

fn is_pool_of(pool: &NodePool, cluster: &LocalCluster) -> bool {
    pool.metadata.namespace == cluster.metadata.namespace && pool.spec.cluster_name == cluster.name_any()
}

/// Whether `cluster` is another cluster under the name of `earlier`.
fn is_successor(cluster: &LocalCluster, earlier: &LocalCluster) -> bool {
    let (new, old) = (&cluster.metadata, &earlier.metadata);
    new.namespace == old.namespace && new.name == old.name && new.uid != old.uid
}

/// Deletes the clusters and waits, with two list requests for each poll, however many clusters there are.
///
/// Their NodePools go too, since a later cluster of the same name would otherwise get their workers. A NodePool names
/// its cluster only by name. So once someone has created a new cluster of that name, the pools are that cluster's,
/// and deleting them would destroy disks that no one asked to destroy. Pools are listed before clusters, so that a
/// pool which was created after such a cluster is never seen without it.
async fn delete_clusters(
    scope: &Scope<'_>,
    mut left: Vec<Arc<LocalCluster>>,
    folders: &Folders,
    progress: &Progress,
) -> Result {
    wait::until(progress, async || {
        let only = if let [cluster] = &left[..] { Some(cluster.name_any()) } else { None };
        let mut pools = scope.list::<NodePool>(None).await?;
        let mut clusters = scope.list::<LocalCluster>(only.as_deref()).await?;
        for replaced in left.extract_if(.., |deleted| clusters.iter().any(|cluster| is_successor(cluster, deleted))) {
            progress.step(&format!("Deleted {}; a new cluster has its name", replaced.name_any()));
        }
        clusters.retain(|cluster| left.iter().any(|deleted| deleted.metadata.uid == cluster.metadata.uid));
        scope.delete(&clusters).await?;
        pools.retain(|pool| left.iter().any(|cluster| is_pool_of(pool, cluster)));
        scope.delete(&pools).await?;

        let is_gone = |deleted: &mut Arc<LocalCluster>| {
            clusters.iter().all(|cluster| cluster.metadata.uid != deleted.metadata.uid)
                && !pools.iter().any(|pool| is_pool_of(pool, deleted))
        };
        for gone in left.extract_if(.., is_gone) {
            remove_kubeconfigs(folders, &gone, progress)?;
            progress.step(&format!("Deleted {}", gone.name_any()));
        }
        if let Some(first) = clusters.first()
            && let Some(ready) = first.status.as_ref().and_then(|status| conditions::find(&status.conditions, READY))
            && ready.reason == conditions::Reason::Deleting.as_str()
        {
            progress.step(&format!("{}: {}", first.name_any(), ready.message));
        }
        tokio::time::sleep(PAUSE_PER_CLUSTER * left.len() as u32).await;
        Ok(left.is_empty())
    })
    .await
}

fn remove_kubeconfigs(folders: &Folders, cluster: &LocalCluster, progress: &Progress) -> Result {
    let (namespace, name) = (cluster.namespace().unwrap_or_default(), cluster.name_any());
    let status = cluster.status.clone().unwrap_or_default();
    if let Err(error) = kubeconfig::forget(folders, &namespace, &name, [&status.endpoint, &status.external_endpoint]) {
        progress.step(&format!("warning: {error}"));
    }
    Ok(files::remove(&up::kubeconfig_path(folders, &namespace, &name))?)
}
