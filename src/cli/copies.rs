//! `nestkube snapshot` and `fork`: each creates its resource, and waits until that is Ready.

use k8s_openapi::{NamespaceResourceScope, apimachinery::pkg::apis::meta::v1::Condition};
use kube::{Resource, ResourceExt, api::PostParams};
use serde_json::json;

use super::{
    Result, Target, fail,
    naming::ClusterName,
    progress::Progress,
    target::HostApi,
    terminal, up,
    wait::{self, Deadline},
};
use crate::{
    api::{
        cluster::{LocalCluster, LocalClusterSpec},
        conditions::{self, READY, Reason, STALLED},
        ids, names,
        node_vm::{NodeVM, VmState},
        origin::Origin,
        snapshot::{LocalClusterSnapshot, LocalClusterSnapshotSpec},
        units::Span,
    },
    k8s::{ObjectExt, cache::Kind, describe, writes},
};

#[derive(Debug, clap::Args)]
#[command(allow_missing_positional = true)]
pub struct Snapshot {
    #[command(flatten)]
    cluster: ClusterName,
    /// The name of the new snapshot.
    snapshot: String,
    #[command(flatten)]
    deadline: Deadline,
}

#[derive(Debug, clap::Args)]
pub struct Fork {
    /// A snapshot, or a cluster if no snapshot has that name.
    source: String,
    /// The name of the new cluster.
    name: String,
    /// Make this many forks of one instant, named NAME-1, NAME-2 and so on.
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=100))]
    count: Option<u32>,
    /// Delete the cluster after this long, such as 4h.
    #[arg(long, value_name = "DURATION")]
    ttl: Option<Span>,
    #[command(flatten)]
    deadline: Deadline,
}

pub trait Namespaced: Kind + Resource<Scope = NamespaceResourceScope> {}
impl<K: Kind + Resource<Scope = NamespaceResourceScope>> Namespaced for K {}

pub async fn find<K: Namespaced>(host: &HostApi, name: &str) -> Result<K> {
    let missing = || fail(format!("there is no {} {name:?} in the namespace {}", K::kind(&()), host.namespace));
    if names::is_name(name) { host.api::<K>().get_opt(name).await?.map_or_else(missing, Ok) } else { missing() }
}

/// Creates `object`. An existing one of that name is an error, since it may be outdated or belong to someone else.
pub async fn create<K: Namespaced>(host: &HostApi, object: &K) -> Result<K> {
    host.warn_without_operator().await;
    let refused = |error| fail(format!("{} {} was refused: {}", K::kind(&()), object.name_any(), describe(&error)));
    host.api().create(&PostParams::default(), object).await.or_else(refused)
}

pub async fn until_ready<K: Namespaced>(host: &HostApi, name: &str, progress: &Progress) -> Result {
    wait::until(progress, async || {
        let object: K = find(host, name).await?;
        let reported: Vec<Condition> =
            serde_json::from_value(json!(object)["status"]["conditions"].take()).unwrap_or_default();
        let is_current =
            |ready: &&Condition| ready.observed_generation == object.meta().generation || object.is_deleting();
        let Some(ready) = conditions::find(&reported, READY).filter(is_current) else { return Ok(false) };
        if conditions::is_true(&reported, STALLED) || object.is_deleting() {
            return fail(format!("{name} cannot become Ready ({}): {}", ready.reason, ready.message));
        }
        progress.step(&format!("{name}: {}", ready.message));
        Ok(conditions::is_true(&reported, READY))
    })
    .await
}

/// Waits until an object is Ready, and returns it.
pub async fn once_ready<K: Namespaced>(
    host: &HostApi,
    name: &str,
    deadline: &Deadline,
    progress: &Progress,
) -> Result<K> {
    let hint = describe_command(&K::plural(&()), name);
    deadline.limit_with_hint(name, &hint, until_ready::<K>(host, name, progress)).await?;
    find(host, name).await
}

pub fn describe_command(kind: &str, name: &str) -> String {
    format!("kubectl describe {kind} {name}")
}

pub async fn snapshot(target: &Target, Snapshot { cluster, snapshot, deadline }: Snapshot) -> Result {
    let (host, progress) = (target.connect_or_start().await?, Progress::new());
    let name = cluster.resolve(&host).await?;
    find::<LocalCluster>(&host, &name).await?;
    let spec = LocalClusterSnapshotSpec::of_cluster(name.clone());
    create(&host, &LocalClusterSnapshot::new(&snapshot, spec)).await?;
    let size =
        once_ready::<LocalClusterSnapshot>(&host, &snapshot, &deadline, &progress).await?.disk().unwrap_or_default();
    deadline.limit(&name, wait::until(&progress, async || has_recovered(&host, &name).await)).await?;
    drop(progress);
    terminal::result(format!("The snapshot {snapshot} takes {size}. To start a copy: nestkube fork {snapshot} NAME\n"))
}

/// Whether a cluster can be used again after a snapshot, which a long pause keeps it from for a while.
async fn has_recovered(host: &HostApi, name: &str) -> Result<bool> {
    let Some(cluster) = host.find_cluster(name).await?.filter(|cluster| !cluster.is_deleting()) else {
        return Ok(true);
    };
    let is_paused = |vm: &NodeVM| [VmState::Paused, VmState::Restoring].contains(&vm.state());
    let is_at_rest = cluster.condition(READY).and_then(|it| Reason::parse(&it.reason)).is_some_and(Reason::is_at_rest);
    Ok(is_at_rest || cluster.is(STALLED) || cluster.is(READY) && !host.vms_of(&cluster).await?.iter().any(is_paused))
}

pub async fn fork(target: &Target, Fork { source, name, count, ttl, deadline }: Fork) -> Result {
    let (host, progress) = (target.connect_or_start().await?, Progress::new());
    let names = match count {
        Some(count) => Vec::from_iter((1..=count).map(|number| format!("{name}-{number}"))),
        None => vec![name.clone()],
    };
    let (mut from, mut shared_snapshot) = (Origin::of_snapshot(source.clone()), None);
    if names::is_name(&source) && host.api::<LocalClusterSnapshot>().get_opt(&source).await?.is_some() {
        once_ready::<LocalClusterSnapshot>(&host, &source, &deadline, &progress).await?;
    } else if !names::is_name(&source) || host.find_cluster(&source).await?.is_none() {
        return fail(format!("there is no snapshot or cluster {source:?} in the namespace {}", host.namespace));
    } else if names.len() == 1 {
        from = Origin { cluster: Some(source), ..Origin::default() };
    } else {
        let snapshot = format!("{source}-{}", ids::random(4));
        let spec = LocalClusterSnapshotSpec::of_cluster(source).temporary();
        shared_snapshot = Some(LocalClusterSnapshot::new(&snapshot, spec));
        from = Origin::of_snapshot(snapshot);
    }
    let spec = LocalClusterSpec { from: Some(from), ttl, ..LocalClusterSpec::default() };
    create_forks(&host, &names, &spec, shared_snapshot).await?;

    let mut selections = Vec::new();
    for name in &names {
        deadline.limit(name, wait::for_condition(&target.folders, &host, name, READY, &progress)).await?;
        selections.push(up::save_kubeconfig(target, &host, name).await?);
    }
    drop(progress);
    // The first fork is selected, and the lines for the others are comments.
    let others = String::from_iter(selections[1..].iter().map(|line| format!("# {line}")));
    up::print_selection(target, false, &format!("{others}{}{}", selections[0], up::FIRST_COMMAND))
}

/// Creates all forks or none. Their temporary snapshot comes last, since it goes once no fork waits for it.
async fn create_forks(
    host: &HostApi,
    names: &[String],
    spec: &LocalClusterSpec,
    snapshot: Option<LocalClusterSnapshot>,
) -> Result {
    let mut created = Vec::new();
    let creating = async {
        for name in names {
            created.push(create(host, &LocalCluster::new(name, spec.clone())).await?);
        }
        if let Some(snapshot) = &snapshot {
            create(host, snapshot).await?;
        }
        Ok(())
    };
    let outcome: Result = creating.await;
    for fork in created.iter().filter(|_| outcome.is_err()) {
        writes::delete(&host.api(), fork).await?;
    }
    outcome
}
