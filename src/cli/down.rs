//! `nestkube down`.

use k8s_openapi::NamespaceResourceScope;
use kube::{Api, Resource, ResourceExt, api::ListParams};

use super::{
    Result, Target, kubeconfig,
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
    },
    client::{
        cache::{self, Kind},
        writes,
    },
    host::files,
    serve::{self, background},
};

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// The cluster.
    #[arg(required_unless_present = "all", conflicts_with = "all")]
    name: Option<String>,
    /// Delete every cluster, pool and claim of this machine's `serve`, and stop it. Snapshots stay. With -n or another host API, only that namespace's.
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    deadline: Deadline,
}

pub async fn run(target: &Target, arguments: Arguments) -> Result {
    let (folders, progress) = (&target.folders, Progress::new());
    let is_local = target.is_local()?;
    // kubectl's current context may be anything, and is not what `up` would have used.
    if arguments.all && !is_local && target.named()?.is_none() {
        progress.step(&format!("{} has no host API, so there is nothing to delete", folders.state.display()));
        return Ok(());
    }
    if is_local && serve::is_embedded(folders)? {
        background::ensure(folders, &[]).await?;
    }
    let host = target.connect().await?;
    let everywhere = arguments.all && is_local && serve::is_embedded(folders)? && target.named_namespace().is_none();
    if arguments.all {
        // Pools would replace the clusters.
        delete_all::<LocalClusterPool>(&host, everywhere).await?;
        delete_all::<LocalClusterClaim>(&host, everywhere).await?;
    }
    let clusters = match &arguments.name {
        Some(name) => vec![host.cluster(name).await?],
        None if everywhere => Api::all(host.client.clone()).list(&ListParams::default()).await?.items,
        None => host.api().list(&ListParams::default()).await?.items,
    };
    host.warn_without_operator().await;
    let deletions = clusters.iter().map(async |cluster| {
        let (name, host) = (cluster.name_any(), host.within(cluster.metadata.namespace.as_deref()));
        arguments.deadline.bound(&name, delete(&host, cluster, &progress)).await?;
        let status = cluster.status.clone().unwrap_or_default();
        if let Err(error) =
            kubeconfig::forget(folders, &host.namespace, &name, [&status.endpoint, &status.external_endpoint])
        {
            progress.step(&format!("warning: {error}"));
        }
        Ok::<(), super::Error>(files::remove(&up::kubeconfig_path(folders, &host.namespace, &name))?)
    });
    futures::future::try_join_all(deletions).await?;
    // While it has VMs of other namespaces, `serve` is still needed.
    let is_ours = is_local
        || host.operator().await.is_ok_and(|operator| operator.is_some() && operator == folders.host_name().ok());
    let is_idle = everywhere || files::subfolders(&folders.vms())?.is_empty();
    if arguments.all && is_ours && is_idle && background::stop(folders).await? {
        progress.step("Stopped `nestkube serve`");
    }
    Ok(())
}

async fn delete_all<K: Kind + Resource<Scope = NamespaceResourceScope>>(host: &HostApi, everywhere: bool) -> Result {
    let api: Api<K> = if everywhere { Api::all(host.client.clone()) } else { host.api() };
    // A host API of an earlier release has no such kind.
    let found = match cache::list(api, &ListParams::default()).await {
        Err(kube::Error::Api(status)) if status.code == 404 => Vec::new(),
        listed => listed?,
    };
    for object in found {
        writes::delete(&writes::api_of(&host.client, &*object), &*object).await?;
    }
    Ok(())
}

/// The pools go too, since a later cluster of the same name would otherwise get their workers.
async fn delete(host: &HostApi, cluster: &LocalCluster, progress: &Progress) -> Result {
    let name = cluster.name_any();
    if let Some(claim) = cache::label(cluster, CLAIM_LABEL)
        && let Some(claim) = host.api::<LocalClusterClaim>().get_opt(claim).await?
        && cache::is_owned_by(cluster, &claim)
    {
        writes::delete(&host.api(), &claim).await?;
    }
    writes::delete(&host.api(), cluster).await?;
    wait::until(progress, async || {
        let pools = host.api::<NodePool>().list(&ListParams::default()).await?;
        let pools: Vec<&NodePool> = pools.iter().filter(|pool| pool.spec.cluster_name == name).collect();
        let left = host.api::<LocalCluster>().get_opt(&name).await?.filter(|left| left.uid() == cluster.uid());
        for pool in pools.iter().filter(|pool| !cache::is_deleting(**pool)) {
            writes::delete(&host.api(), *pool).await?;
        }
        let ready = left.as_ref().and_then(|left| conditions::find(&left.status.as_ref()?.conditions, READY));
        if let Some(ready) = ready.filter(|ready| ready.reason == conditions::Reason::Deleting.as_str()) {
            progress.step(&format!("{name}: {}", ready.message));
        }
        Ok(left.is_none() && pools.is_empty())
    })
    .await?;
    progress.step(&format!("Deleted {name}"));
    Ok(())
}
