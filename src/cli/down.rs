//! `nestkube down`.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::NamespaceResourceScope;
use kube::{Api, Resource, ResourceExt, api::ListParams};

use super::{
    Result, Target, fail, kubeconfig,
    target::HostApi,
    terminal::Progress,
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
        vm_host::VMHost,
    },
    host::{files, folders::Folders},
    k8s::{
        cache::{self, Kind},
        connect, writes,
    },
    serve::{self, background},
};

/// The operator needs the host API too, to carry the deletions out.
const PARALLEL_DELETIONS: usize = 4;
/// A longer list costs the host API more, so it is asked for less often.
const PAUSE_PER_CLUSTER: Duration = Duration::from_millis(10);

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// The cluster.
    #[arg(required_unless_present = "all", conflicts_with = "all")]
    name: Option<String>,
    /// Delete every cluster, pool and claim of this machine's `serve`, and stop it. Snapshots stay. With -n or another host API, only that namespace's.
    #[arg(long)]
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
    let is_local = target.is_local()?;
    if is_local && serve::is_embedded(&target.folders)? {
        background::ensure(&target.folders, &[]).await?;
    }
    if is_local || target.named()?.is_some() {
        return target.connect().await.map(Some);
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
    let is_local = target.is_local()?;
    let is_embedded = is_local && serve::is_embedded(folders)?;
    let scope = Scope { host: &host, all_namespaces: arguments.all && is_embedded && !target.has_namespace_flag() };
    host.warn_without_operator().await;
    match &arguments.name {
        Some(name) if arguments.ignore_not_found && host.find_cluster(name).await?.is_none() => {
            progress.step(&format!("There is no cluster {name}"));
        }
        Some(name) => {
            let cluster = Arc::new(host.cluster(name).await?);
            delete_claim(&host, &cluster).await?;
            arguments.deadline.bound(name, delete_clusters(&scope, vec![cluster], folders, &progress)).await?;
        }
        None => {
            // Pools would replace the clusters.
            scope.delete(&scope.list::<LocalClusterPool>(None).await?).await?;
            scope.delete(&scope.list::<LocalClusterClaim>(None).await?).await?;
            let deleting = delete_clusters(&scope, scope.list(None).await?, folders, &progress);
            arguments.deadline.bound_with("the clusters", "nestkube list -A", deleting).await?;
        }
    }
    if !arguments.all && !arguments.stop_serve {
        return Ok(());
    }
    let is_ours = is_local
        || host.operator().await.is_ok_and(|operator| operator.is_some() && operator == folders.host_name().ok());
    if is_ours && is_local {
        arguments.deadline.bound_with("the kept disks", "nestkube doctor", kept_disks_are_gone(&host, folders)).await?;
    }
    if is_ours
        && (scope.all_namespaces || !needs_serve(&host, folders, is_embedded).await?)
        && background::stop(folders).await?
    {
        progress.step("Stopped `nestkube serve`");
    }
    Ok(())
}

/// A cluster is gone before the agent has destroyed its kept disks, so `serve` must not be stopped yet.
async fn kept_disks_are_gone(host: &HostApi, folders: &Folders) -> Result {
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

/// The namespace of `host`, or all of them.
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
        match cache::list(api, &which).await {
            // A host API of an earlier release has no such kind.
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(Vec::new()),
            listed => Ok(listed?),
        }
    }

    /// Deletes those of `objects` that are not being deleted yet.
    async fn delete<K: Kind + Resource<Scope = NamespaceResourceScope>>(&self, objects: &[Arc<K>]) -> Result {
        let deleting = stream::iter(objects).map(Ok).try_for_each_concurrent(PARALLEL_DELETIONS, async |object| {
            if !cache::is_deleting(&**object) {
                writes::delete(&writes::api_of(&self.host.client, &**object), &**object).await?;
            }
            Ok(())
        });
        deleting.await
    }
}

async fn delete_claim(host: &HostApi, cluster: &LocalCluster) -> Result {
    if let Some(claim) = cache::label(cluster, CLAIM_LABEL)
        && let Some(claim) = host.api::<LocalClusterClaim>().get_opt(claim).await?
        && cache::is_owned_by(cluster, &claim)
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

/// Deletes the clusters and waits, with two lists a round however many they are.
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
        for replaced in left.extract_if(.., |doomed| clusters.iter().any(|cluster| is_successor(cluster, doomed))) {
            progress.step(&format!("Deleted {}; a new cluster has its name", replaced.name_any()));
        }
        clusters.retain(|cluster| left.iter().any(|doomed| doomed.metadata.uid == cluster.metadata.uid));
        scope.delete(&clusters).await?;
        pools.retain(|pool| left.iter().any(|cluster| is_pool_of(pool, cluster)));
        scope.delete(&pools).await?;

        let is_gone = |doomed: &mut Arc<LocalCluster>| {
            clusters.iter().all(|cluster| cluster.metadata.uid != doomed.metadata.uid)
                && !pools.iter().any(|pool| is_pool_of(pool, doomed))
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
