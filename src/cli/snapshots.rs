//! `nestkube snapshots`, and `nestkube restore`.

use clap::Subcommand;
use kube::{ResourceExt, api::ListParams};
use serde_json::json;

use super::{
    Result, Target, apply, artifacts, copies, fail,
    listing::{self, List},
    naming::ClusterName,
    progress::Progress,
    target::HostApi,
    terminal,
    wait::{self, Deadline},
};
use crate::{
    api::{
        cluster::{LocalCluster, PowerState},
        conditions::{self, READY},
        ids,
        origin::{self, RestoreState},
        snapshot::LocalClusterSnapshot,
    },
    k8s::writes,
};

#[derive(Debug, Subcommand)]
pub enum Command {
    /// List the snapshots.
    List(List),
    /// Delete snapshots, and wait until they are gone. Their forks are not affected.
    Delete {
        /// The snapshots.
        #[arg(required_unless_present = "all", conflicts_with = "all")]
        names: Vec<String>,
        /// Delete every snapshot of the namespace.
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        deadline: Deadline,
    },
    /// Write a snapshot to an OCI archive that only you can read. It holds the cluster's keys and Secrets.
    Export(artifacts::Export),
    /// Make a snapshot from such an archive.
    Import(artifacts::Import),
    /// Send a snapshot to a registry, with the cluster's keys and Secrets, and print its reference by digest.
    Push(artifacts::Push),
    /// Make a snapshot from one in a registry.
    Pull(artifacts::Pull),
}

#[derive(Debug, clap::Args)]
#[command(allow_missing_positional = true)]
pub struct Restore {
    #[command(flatten)]
    cluster: ClusterName,
    /// A snapshot of that cluster, or of one that it descends from. The cluster loses all that has changed since.
    snapshot: String,
    #[command(flatten)]
    deadline: Deadline,
}

pub async fn run(target: &Target, command: Command) -> Result {
    // `down --all` stops this machine's `serve`, and leaves the snapshots.
    let host = target.connect_or_start();
    match command {
        Command::List(arguments) => list(&host.await?, arguments).await,
        Command::Delete { names, all, deadline } => delete(&host.await?, &names, all, &deadline).await,
        Command::Export(arguments) => artifacts::export(target, arguments).await,
        Command::Import(arguments) => artifacts::import(target, arguments).await,
        Command::Push(arguments) => artifacts::push(target, arguments).await,
        Command::Pull(arguments) => artifacts::pull(target, arguments).await,
    }
}

async fn list(host: &HostApi, arguments: List) -> Result {
    let (snapshots, if_empty) =
        (arguments.fetch(host).await?, "No snapshots. `nestkube snapshot CLUSTER NAME` takes one.");
    arguments.show(snapshots, if_empty, "CLUSTER NODES VERSION SIZE TAKEN STATE", |snapshot: &LocalClusterSnapshot| {
        let status = snapshot.status.clone().unwrap_or_default();
        vec![
            snapshot.parent().into(),
            snapshot.source().map(|source| source.nodes.len().to_string()).unwrap_or_default(),
            snapshot.source().map(|source| source.resolved.kubernetes_version.to_string()).unwrap_or_default(),
            status.size.map(|size| size.to_string()).unwrap_or_default(),
            listing::time(status.taken_at),
            listing::ready_reason(&status.conditions),
        ]
    })
}

async fn delete(host: &HostApi, names: &[String], all: bool, deadline: &Deadline) -> Result {
    let (api, progress) = (host.api::<LocalClusterSnapshot>(), Progress::new());
    // A mistyped name deletes nothing.
    let mut snapshots = if all { api.list(&ListParams::default()).await?.items } else { Vec::new() };
    for name in names {
        snapshots.push(copies::find(host, name).await?);
    }
    host.warn_without_operator().await;
    for snapshot in &snapshots {
        writes::delete(&api, snapshot).await?;
    }
    for snapshot in &snapshots {
        let name = snapshot.name_any();
        let is_gone = async || Ok(api.get_opt(&name).await?.is_none_or(|found| found.uid() != snapshot.uid()));
        deadline
            .limit_with_hint(&name, &format!("kubectl describe lcs {name}"), wait::until(&progress, is_gone))
            .await?;
        progress.step(&format!("Deleted {name}"));
    }
    Ok(())
}

pub async fn restore(target: &Target, Restore { cluster, snapshot, deadline }: Restore) -> Result {
    let (host, progress) = (target.connect_or_start().await?, Progress::new());
    let name = cluster.resolve(&host).await?;
    let (cluster, found) =
        (host.cluster_to_change(&name).await?, copies::find::<LocalClusterSnapshot>(&host, &snapshot).await?);
    let request = origin::Restore { snapshot: snapshot.clone(), id: ids::random(6) };
    let mut spec = json!({"restore": request});
    // Otherwise a cluster that was upgraded since would be upgraded again at once.
    let ca_hash = cluster.status.as_ref().and_then(|status| status.ca_hash.as_ref());
    if let Some(source) = found.source().filter(|source| ca_hash == Some(&source.ca_hash))
        && cluster.spec.wanted_version().is_some_and(|wanted| wanted != source.resolved.kubernetes_version)
    {
        spec["kubernetesVersion"] = json!(source.resolved.kubernetes_version);
    }
    host.warn_without_operator().await;
    let patch = async |spec: serde_json::Value| apply::patch_spec(&host, &cluster, spec).await;
    patch(spec).await?;

    let restoring = async {
        let outcome =
            wait::until(&progress, async || is_restored(&host.cluster(&name).await?, &request, &progress)).await;
        let last = host.cluster(&name).await?.status.and_then(|status| status.restore);
        if last.is_some_and(|last| last.request == request && last.state == RestoreState::Refused) {
            // A version that was lowered for the restore would stall the cluster.
            patch(json!({"kubernetesVersion": cluster.spec.kubernetes_version})).await?;
        }
        outcome?;
        match cluster.spec.power_state {
            PowerState::Running => wait::for_condition(&target.folders, &host, &name, READY, &progress).await,
            PowerState::Hibernated | PowerState::Stopped => Ok(()),
        }
    };
    deadline.limit(&name, restoring).await?;
    drop(progress);
    terminal::result(format!("{name} is back at {snapshot}\n"))
}

fn is_restored(cluster: &LocalCluster, request: &origin::Restore, progress: &Progress) -> Result<bool> {
    let name = cluster.name_any();
    let last = cluster.status.as_ref().and_then(|status| status.restore.as_ref());
    match last.filter(|last| last.request == *request) {
        Some(last) if last.state == RestoreState::Done => return Ok(true),
        Some(last) if last.state == RestoreState::Refused => {
            return fail(format!("{name} was not restored: {}", last.message.as_deref().unwrap_or_default()));
        }
        None if cluster.spec.restore.as_ref() != Some(request) => {
            return fail(format!("someone else has changed spec.restore of {name}"));
        }
        _ => {}
    }
    if let Some(restored) = cluster.condition(conditions::RESTORED) {
        if cluster.is(conditions::STALLED) {
            return fail(format!("{name} cannot be restored: {}", restored.message));
        }
        progress.step(&restored.message);
    }
    Ok(false)
}
