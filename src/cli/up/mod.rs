//! `nestkube up` and `nestkube start`: from nothing to a Ready cluster.

mod flags;
mod preparation;
mod request;
mod selection;
mod spellings;

use kube::{
    ResourceExt,
    api::{DynamicObject, ListParams},
};

use super::{
    Result, Target,
    apply::{self, Intent, is_kind},
    copies::{self, Namespaced},
    egress, fail,
    image::Sources,
    progress::Progress,
    target::HostApi,
    wait::{self, Deadline},
};
use crate::{
    api::{
        claim::LocalClusterClaim,
        cluster::PowerState,
        cluster_pool::LocalClusterPool,
        conditions::{self, ACTIVE, CONTROL_PLANE_READY, READY, STAGES},
        fault::NodeFault,
        names,
        snapshot::LocalClusterSnapshot,
    },
    vm::shares,
};
pub use flags::{control_planes, is_sized_by_cluster, workers_among};
pub use preparation::{Submission, reach_host_api};
use request::{Request, Wishes, is_of_nestkube};
pub use selection::{FIRST_COMMAND, kubeconfig_path, print_selection, save_kubeconfig};
pub use spellings::VersionWish;

#[derive(Debug, clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    wishes: Wishes,
    /// Print the manifest of a new cluster with these settings, and change nothing.
    #[arg(long)]
    pub dry_run: bool,
    /// The condition to wait for [default: Ready]
    #[arg(long, value_name = "CONDITION", ignore_case = true, value_parser = [READY, STAGES[0], STAGES[1], STAGES[2], STAGES[3]])]
    wait_for: Option<String>,
    #[command(flatten)]
    deadline: Deadline,
    #[command(flatten, next_help_heading = "Downloads")]
    sources: Sources,
}

pub async fn run(target: &Target, arguments: Arguments, power: Option<PowerState>) -> Result {
    let Arguments { wishes, dry_run, wait_for, deadline, sources } = &arguments;
    let mut request = wishes.read_files(sources)?;
    if *dry_run {
        wishes.complete(&mut request.objects, None, None, power, sources).await?;
        if wishes.from.is_some() {
            eprintln!("A fork has the nodes of its snapshot. A dry run does not check their number or size.");
        }
        return request.print(target);
    }
    let (progress, intent) = (Progress::new(), if wishes.filename.is_empty() { Intent::Merge } else { Intent::Apply });
    let (host, is_served_here) = reach_host_api(target, sources, &progress).await?;
    let snapshot: Option<LocalClusterSnapshot> = match &wishes.from {
        Some(name) => Some(copies::once_ready(&host, name, deadline, &progress).await?),
        None => None,
    };
    wishes.complete(&mut request.objects, Some(&host), snapshot.as_ref(), power, sources).await?;
    if !request.objects.iter().any(is_of_nestkube) {
        return fail("the manifests contain no LocalCluster, and no other kind of nestkube's; apply them with kubectl");
    }
    let submission = Submission { target, host: &host, is_served_here, sources, deadline, progress: &progress };
    let clusters = submission.prepare(&request.objects, intent).await?;
    if wishes.from.is_none() {
        prepare_for_kind(&submission, &request).await?;
    }
    // A fault would keep its cluster from becoming Ready, so faults come last.
    let Request { mut objects, left_to_user, .. } = request;
    let faults = Vec::from_iter(objects.extract_if(.., |object| is_kind::<NodeFault>(object)));
    apply::all(&host, &objects, intent).await?;

    let (mut lines, usual) = (String::new(), if left_to_user.is_some() { CONTROL_PLANE_READY } else { READY });
    for (namespace, name) in &clusters {
        let (host, wanted) = (host.within(Some(namespace)), wait_for.as_deref().unwrap_or(usual));
        if let Some(fault) = active_fault(&host, name, &faults).await? {
            progress.step(&format!("Not waiting for {name}, since its fault {fault} is in effect"));
        } else {
            deadline.limit(name, wait::for_condition(&target.folders, &host, name, wanted, &progress)).await?;
            egress::warn_if_broken(&host, name, &progress).await?;
        }
        lines += &(save_kubeconfig(target, &host, name).await? + FIRST_COMMAND);
    }
    if let Some(part) = left_to_user {
        progress.step(&format!("The cluster becomes Ready once you have installed {part}"));
    }
    until_ready::<LocalClusterSnapshot>(&submission, &objects).await?;
    until_ready::<LocalClusterPool>(&submission, &objects).await?;
    for (host, claim) in until_ready::<LocalClusterClaim>(&submission, &objects).await? {
        lines += &(save_kubeconfig(target, &host, claim.cluster_name().unwrap_or_default()).await? + FIRST_COMMAND);
    }
    apply::all(&host, &faults, intent).await?;
    until_ready::<NodeFault>(&submission, &faults).await?;
    drop(progress);
    if lines.is_empty() { Ok(()) } else { print_selection(target, is_served_here, &lines) }
}

/// Waits until those of `objects` that are of one kind are Ready, and returns them with their namespaces' clients.
async fn until_ready<K: Namespaced>(
    submission: &Submission<'_>,
    objects: &[DynamicObject],
) -> Result<Vec<(HostApi, K)>> {
    let mut ready = Vec::new();
    for object in objects.iter().filter(|object| is_kind::<K>(object)) {
        let (host, name) = (submission.host.within(object.metadata.namespace.as_deref()), object.name_any());
        let object = copies::once_ready(&host, &name, submission.deadline, submission.progress).await?;
        ready.push((host, object));
    }
    Ok(ready)
}

/// Allows the folders that a kind config mounts, and warns of NodePools that it had when it was last applied.
async fn prepare_for_kind(submission: &Submission<'_>, request: &Request) -> Result {
    let (Submission { target, host, progress, .. }, Some(name)) = (submission, &request.kind_cluster) else {
        return Ok(());
    };
    // Only the state folder's owner can reach the embedded host API, and may mount their own folders anyway.
    for folder in &request.folders {
        if target.uses_embedded_api()? && shares::grant(&target.folders, folder)? {
            let list = target.folders.state.join(shares::GRANTS);
            progress.step(&format!("Allowing mounts of {} from now on, in {}", folder.display(), list.display()));
        }
    }
    // Deleting such a pool would destroy its disks, and it may be one that the user has added.
    for pool in host.pools_of(name).await?.iter().map(ResourceExt::name_any) {
        if pool != names::owned_pool(name) && request.objects.iter().all(|object| object.name_any() != pool) {
            let remedy = format!("`nestkube scale {name} --pool {pool} --workers 0` removes its workers");
            progress.step(&format!("warning: the NodePool {pool} is not in the config, and stays; {remedy}"));
        }
    }
    Ok(())
}

/// One of the manifests' `faults` that an earlier `up` has already injected into the cluster.
async fn active_fault(host: &HostApi, cluster: &str, faults: &[DynamicObject]) -> Result<Option<String>> {
    if faults.is_empty() {
        return Ok(None);
    }
    let is_wanted = |fault: &NodeFault| {
        let is_active = fault.status.as_ref().is_some_and(|status| conditions::is_true(&status.conditions, ACTIVE));
        is_active
            && fault.spec.cluster_name == cluster
            && faults.iter().any(|own| own.metadata.name == fault.metadata.name)
    };
    Ok(host.api::<NodeFault>().list(&ListParams::default()).await?.into_iter().find(is_wanted).map(|it| it.name_any()))
}
