//! `nestkube up`: from nothing to a Ready cluster.

use std::{collections::BTreeSet, io::IsTerminal, path::PathBuf};

use kube::{
    Api, ResourceExt,
    api::{DynamicObject, ListParams},
    discovery,
};
use serde_json::json;

use super::{
    Result, Target,
    apply::{self, Intent, is_kind},
    fail,
    image::Sources,
    manifests, preflight,
    target::HostApi,
    terminal::{self, Progress, shell_word},
    wait::{self, Deadline},
};
use crate::{
    api::{
        addressing::MAX_NODES,
        cluster::LocalCluster,
        conditions::{READY, STAGES},
        image::ImageChoice,
        names,
        pool::NodePool,
        version::KubernetesVersion,
        vm_host::VMHost,
    },
    host::{files, folders::Folders, store, tools},
    image::Variant,
    k8s::{ObjectExt, install},
    serve::{self, background},
};

pub const FIRST_COMMAND: &str = "kubectl get nodes\n";
const DEFAULT_NAME: &str = "nestkube";

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// The cluster's name [default: nestkube]
    #[arg(conflicts_with = "filename")]
    name: Option<String>,
    /// The number of nodes, control plane included. All of them run pods [default: 1, or as the cluster has]
    #[arg(long, conflicts_with = "filename", value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_NODES)))]
    nodes: Option<u32>,
    /// Apply a manifest, a folder of them, or - for standard input. May be repeated.
    #[arg(short, long, value_name = "FILE")]
    filename: Vec<PathBuf>,
    /// The condition to wait for.
    #[arg(long, value_name = "CONDITION", default_value = READY, ignore_case = true, value_parser = [READY, STAGES[0], STAGES[1], STAGES[2], STAGES[3]])]
    wait_for: String,
    #[command(flatten)]
    deadline: Deadline,
    #[command(flatten)]
    sources: Sources,
}

/// Where `up` leaves a cluster's kubeconfig.
pub fn kubeconfig_path(folders: &Folders, namespace: &str, name: &str) -> PathBuf {
    folders.state.join("kubeconfigs").join(format!("{namespace}.{name}"))
}

pub async fn run(target: &Target, arguments: Arguments) -> Result {
    let mut objects = arguments.filename.iter().map(|file| manifests::read(file)).collect::<Result<Vec<_>>>()?.concat();
    if !arguments.filename.is_empty() && objects.is_empty() {
        return fail("the manifests contain no object");
    }
    let progress = Progress::new();
    let (host, is_served_here) = reach_host_api(target, &arguments.sources, &progress).await?;

    let name = arguments.name.as_deref().unwrap_or(DEFAULT_NAME);
    let mut clusters: BTreeSet<(String, String)> = BTreeSet::new();
    if arguments.filename.is_empty() {
        objects.extend(from_flags(&host, name, arguments.nodes).await?);
        clusters.insert((host.namespace.clone(), name.into()));
    }
    for object in &objects {
        let namespace = apply::namespace_of(target, &host, object)?;
        if let Some(cluster) = cluster_name_of(object) {
            clusters.insert((namespace, cluster));
        }
    }
    if clusters.is_empty() {
        return fail("the manifests contain no LocalCluster and no NodePool; apply them with kubectl");
    }
    let intent = if arguments.filename.is_empty() { Intent::Merge } else { Intent::Apply };
    let accepted = apply::dry_run(&host, &objects, intent).await?;
    let mut standard_images = Vec::new();
    for (namespace, name) in &clusters {
        let version = preflight::check(&host.within(Some(namespace)), name, &accepted).await?;
        standard_images.extend(version.map(|version| (name, version)));
    }
    if is_served_here {
        for (name, version) in &standard_images {
            ensure_image(target, &host, name, version, &arguments, &progress).await?;
        }
    }
    apply::all(&host, &objects, intent).await?;

    let mut lines = String::new();
    for (namespace, name) in &clusters {
        let host = host.within(Some(namespace));
        let waiting = wait::for_condition(&target.folders, &host, name, &arguments.wait_for, &progress);
        arguments.deadline.limit(name, waiting).await?;
        super::egress::warn_if_broken(&host, name, &progress).await?;
        lines += &(save_kubeconfig(target, &host, name).await? + FIRST_COMMAND);
    }
    drop(progress);
    print_selection(target, is_served_here, &lines)
}

/// The name of the cluster that `object` is or belongs to, if it is a LocalCluster or a NodePool.
fn cluster_name_of(object: &DynamicObject) -> Option<String> {
    if is_kind::<NodePool>(object) {
        return object.data["spec"]["clusterName"].as_str().map(String::from);
    }
    is_kind::<LocalCluster>(object).then(|| object.name_any())
}

/// Saves the cluster's kubeconfig in the state folder, and returns the shell command that makes kubectl use it.
pub async fn save_kubeconfig(target: &Target, host: &HostApi, name: &str) -> Result<String> {
    let path = kubeconfig_path(&target.folders, &host.namespace, name);
    files::create_folder(path.parent().unwrap_or(&path))?;
    serve::write_if_changed(&path, &host.kubeconfig(name).await?)?;
    Ok(format!("export KUBECONFIG={}\n", shell_word(&path.to_string_lossy())))
}

/// Prints `lines`, the shell commands that select a cluster, with advice on standard error.
pub fn print_selection(target: &Target, is_served_here: bool, lines: &str) -> Result {
    let folders = &target.folders;
    let mut path_line = String::new();
    if which::which("kubectl").is_err()
        && let Some(folder) = folders.kubectl().parent().filter(|folder| folder.exists())
    {
        path_line = format!("export PATH={}:\"$PATH\"\n", shell_word(&folder.to_string_lossy()));
    }
    if is_served_here {
        let kubeconfig = shell_word(&folders.host_kubeconfig().to_string_lossy());
        eprintln!("\nTo manage clusters: kubectl --kubeconfig {kubeconfig} get nestkube");
    }
    if std::io::stdout().is_terminal() {
        eprintln!("To use this one, paste:\n");
    }
    terminal::verbatim(path_line + lines)
}

/// Connects to the host API, and starts this machine's `serve` unless another operator runs there.
///
/// Also returns whether this machine's `serve` runs the clusters.
pub async fn reach_host_api(target: &Target, sources: &Sources, progress: &Progress) -> Result<(HostApi, bool)> {
    let (folders, is_named) = (&target.folders, target.named()?.is_some());
    if is_named {
        let host = target.connect().await?;
        if install::chart_namespace(&host.client).await.is_ok_and(|chart| chart.is_some()) {
            host.warn_without_operator().await;
            return Ok((host, false));
        }
        match host.operator().await {
            Ok(Some(operator)) if folders.host_name().is_ok_and(|own| own == operator.as_str()) => {}
            Ok(None) if background::is_running(folders)? => {
                let state = folders.state.display();
                return fail(format!(
                    "that cluster has no operator, and the `serve` of {state} already uses another host API; choose another --state-dir"
                ));
            }
            Ok(None) => {}
            // Another operator runs there, or this user may not read the Lease, and so could not install one either.
            Ok(Some(_)) | Err(_) => return Ok((host, false)),
        }
    }
    if !background::is_running(folders)? {
        tools::require(&tools::TO_RUN)?;
        folders.open_state()?;
        if !is_named {
            folders.state_folder().require_executable()?;
        }
        if !is_named && store::host_api_programs(folders).current()?.is_none() {
            sources.builder(target).host_api_programs(&|step| progress.step(step))?;
        }
        progress.step(&format!("Starting `nestkube serve`; its log is {}", background::log(folders).display()));
    }
    background::ensure(folders, &if is_named { target.naming_flags()? } else { Vec::new() }).await?;
    for warning in background::warnings(folders)? {
        progress.step(&format!("warning: {warning}"));
    }
    Ok((target.connect().await?, true))
}

/// Builds the standard node image that the cluster `name` needs, unless the host has one or its agent pulls one.
async fn ensure_image(
    target: &Target,
    host: &HostApi,
    name: &str,
    version: &KubernetesVersion,
    arguments: &Arguments,
    progress: &Progress,
) -> Result {
    let is_missing =
        || store::images(&target.folders).newest(ImageChoice::standard(version)).map(|image| image.is_none());
    let (hosts, own) = (Api::<VMHost>::all(host.client.clone()), target.folders.host_name()?);
    let pulls_have_ended = wait::until(progress, async || {
        if !is_missing()? {
            return Ok(true);
        }
        let status = hosts.get_opt(&own).await?.and_then(|host| host.status).unwrap_or_default();
        if let Some(pull) = status.image_pulls.first() {
            progress.step(pull);
        }
        Ok(status.architecture.is_some() && status.image_pulls.is_empty())
    });
    arguments.deadline.limit(name, pulls_have_ended).await?;
    if is_missing()? {
        progress.step(&format!("Building the node image for Kubernetes {version}"));
        arguments.sources.builder(target).node_image(version, &Variant::default(), &|step| progress.step(step))?;
    }
    Ok(())
}

/// The LocalCluster that the flags describe. `None` if it exists already and the flags change nothing.
async fn from_flags(host: &HostApi, name: &str, nodes: Option<u32>) -> Result<Option<DynamicObject>> {
    if !names::is_name(name) {
        return fail(format!("{name:?} is not a cluster name: use lower-case letters, digits and dashes"));
    }
    let existing = host.api::<LocalCluster>().get_opt(name).await?;
    if existing.as_ref().is_some_and(ObjectExt::is_deleting) {
        return fail(format!("{name} is being deleted; `nestkube down {name}` waits until it is gone"));
    }
    let mut spec = json!({});
    if let Some(nodes) = nodes {
        let pools = host.api::<NodePool>().list(&ListParams::default()).await?;
        let others =
            pools.iter().filter(|pool| pool.spec.cluster_name == name && pool.name_any() != names::owned_pool(name));
        let in_others: u32 = others.map(|pool| pool.spec.replicas).sum();
        let resolved = existing.as_ref().and_then(|cluster| cluster.status.as_ref()?.resolved.as_ref());
        let control_planes = resolved.map_or(1, |resolved| resolved.control_plane_replicas);
        let Some(workers) = nodes.checked_sub(control_planes + in_others) else {
            return fail(match in_others {
                0 => format!(
                    "{name} has {control_planes} control-plane nodes; change controlPlane.replicas with kubectl"
                ),
                _ => format!(
                    "{name} already has {in_others} workers in NodePools of their own; scale those with kubectl"
                ),
            });
        };
        spec["controlPlane"] = json!({"schedulable": "Always"});
        if workers > 0 || existing.as_ref().is_some_and(|cluster| cluster.spec.workers.is_some()) {
            spec["workers"] = json!({"replicas": workers});
        }
    }
    let object =
        DynamicObject::new(name, &discovery::ApiResource::erase::<LocalCluster>(&())).data(json!({"spec": spec}));
    Ok((existing.is_none() || nodes.is_some()).then_some(object))
}
