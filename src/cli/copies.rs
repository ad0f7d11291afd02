//! `nestkube snapshot`, `fork` and `claim`: each creates its resource, and waits until that is Ready.

use k8s_openapi::{NamespaceResourceScope, apimachinery::pkg::apis::meta::v1::Condition};
use kube::{Resource, ResourceExt, api::PostParams};
use serde_json::json;

use super::{
    Result, Target, fail,
    target::HostApi,
    terminal::{self, Progress},
    up,
    wait::{self, Deadline},
};
use crate::{
    api::{
        claim::{LocalClusterClaim, LocalClusterClaimSpec},
        cluster::{Dns, LocalCluster, LocalClusterSpec, Origin},
        cluster_pool::LocalClusterPool,
        conditions::{self, READY, STALLED},
        ids, names,
        snapshot::{LocalClusterSnapshot, LocalClusterSnapshotSpec},
        units::Span,
    },
    k8s::{
        cache::{self, Kind},
        describe, writes,
    },
};

#[derive(Debug, clap::Args)]
pub struct Snapshot {
    /// The cluster.
    name: String,
    /// The name of the new snapshot.
    snapshot: String,
    #[command(flatten)]
    deadline: Deadline,
}

#[derive(Debug, clap::Args)]
pub struct Fork {
    /// The snapshot.
    snapshot: String,
    /// The name of the new cluster.
    name: String,
    /// Delete the cluster after this long, such as 4h.
    #[arg(long, value_name = "DURATION")]
    ttl: Option<Span>,
    #[command(flatten)]
    deadline: Deadline,
}

#[derive(Debug, clap::Args)]
pub struct Claim {
    /// The LocalClusterPool.
    pool: String,
    /// The name of the new claim [default: the pool's, with a random suffix]
    #[arg(long)]
    name: Option<String>,
    /// Delete the claim and its cluster this long after the claim got the cluster, such as 30m.
    #[arg(long, value_name = "DURATION")]
    ttl: Option<Span>,
    #[command(flatten)]
    deadline: Deadline,
}

trait Namespaced: Kind + Resource<Scope = NamespaceResourceScope> {}
impl<K: Kind + Resource<Scope = NamespaceResourceScope>> Namespaced for K {}

async fn find<K: Namespaced>(host: &HostApi, name: &str) -> Result<K> {
    let missing = || fail(format!("there is no {} {name:?} in the namespace {}", K::kind(&()), host.namespace));
    if names::is_name(name) { host.api::<K>().get_opt(name).await?.map_or_else(missing, Ok) } else { missing() }
}

/// Creates `object`. An existing one of that name is an error, since it may be outdated or belong to someone else.
async fn create<K: Namespaced>(host: &HostApi, object: &K) -> Result<K> {
    host.warn_without_operator().await;
    let refused = |error| fail(format!("{} {} was refused: {}", K::kind(&()), object.name_any(), describe(&error)));
    host.api().create(&PostParams::default(), object).await.or_else(refused)
}

async fn until_ready<K: Namespaced>(host: &HostApi, name: &str, progress: &Progress) -> Result {
    wait::until(progress, async || {
        let object: K = find(host, name).await?;
        let reported: Vec<Condition> =
            serde_json::from_value(json!(object)["status"]["conditions"].take()).unwrap_or_default();
        let Some(ready) = conditions::find(&reported, READY) else { return Ok(false) };
        if conditions::is_true(&reported, STALLED) || cache::is_deleting(&object) {
            return fail(format!("{name} cannot become Ready ({}): {}", ready.reason, ready.message));
        }
        progress.step(&format!("{name}: {}", ready.message));
        Ok(conditions::is_true(&reported, READY))
    })
    .await
}

fn describe_command(kind: &str, name: &str) -> String {
    format!("kubectl describe {kind} {name}")
}

pub async fn snapshot(target: &Target, Snapshot { name, snapshot, deadline }: Snapshot) -> Result {
    let (host, progress) = (target.connect().await?, Progress::new());
    find::<LocalCluster>(&host, &name).await?;
    create(&host, &LocalClusterSnapshot::new(&snapshot, LocalClusterSnapshotSpec { cluster_name: name })).await?;
    let waiting = until_ready::<LocalClusterSnapshot>(&host, &snapshot, &progress);
    deadline.limit_with_hint(&snapshot, &describe_command("lcs", &snapshot), waiting).await?;
    let size = find::<LocalClusterSnapshot>(&host, &snapshot).await?.disk().unwrap_or_default();
    drop(progress);
    terminal::result(format!("The snapshot {snapshot} takes {size}. To start a copy: nestkube fork {snapshot} NAME\n"))
}

pub async fn fork(target: &Target, Fork { snapshot, name, ttl, deadline }: Fork) -> Result {
    let (host, progress) = (target.connect().await?, Progress::new());
    let waiting = until_ready::<LocalClusterSnapshot>(&host, &snapshot, &progress);
    deadline.limit_with_hint(&snapshot, &describe_command("lcs", &snapshot), waiting).await?;
    let mut spec =
        LocalClusterSpec { from: Some(Origin { snapshot: snapshot.clone() }), ttl, ..LocalClusterSpec::default() };
    if let Some(source) = find::<LocalClusterSnapshot>(&host, &snapshot).await?.source() {
        spec.control_plane.schedulable = source.schedulable;
        spec.network.egress = source.egress;
        spec.dns = Dns { domain: None, ..source.dns.clone() };
        spec.cert_sans = source.cert_sans.clone();
        spec.workloads = source.workloads.clone();
        if let Some(local) = spec.workloads.registries.as_mut().and_then(|registries| registries.local.as_mut()) {
            // The original cluster may still be using that port.
            local.host_port = None;
        }
    }
    create(&host, &LocalCluster::new(&name, spec)).await?;
    deadline.limit(&name, wait::for_condition(&target.folders, &host, &name, READY, &progress)).await?;
    let lines = up::save_kubeconfig(target, &host, &name).await?;
    drop(progress);
    up::print_selection(target, false, &(lines + up::FIRST_COMMAND))
}

/// Takes a cluster from a pool, and prints shell commands for `eval`.
pub async fn claim(target: &Target, Claim { pool, name, ttl, deadline }: Claim) -> Result {
    let (host, progress) = (target.connect().await?, Progress::new());
    find::<LocalClusterPool>(&host, &pool).await?;
    let name = name.unwrap_or_else(|| format!("{pool}-{}", ids::random(3)));
    let claim =
        create(&host, &LocalClusterClaim::new(&name, LocalClusterClaimSpec { pool_name: pool.clone(), ttl })).await?;
    let selecting = async {
        let waiting = until_ready::<LocalClusterClaim>(&host, &name, &progress);
        deadline.limit_with_hint(&name, &describe_command("lcp", &pool), waiting).await?;
        let cluster = find::<LocalClusterClaim>(&host, &name).await?.cluster_name().unwrap_or_default().to_owned();
        let export = up::save_kubeconfig(target, &host, &cluster).await?;
        Result::Ok((cluster, export))
    };
    let selected: Result<(String, String)> = tokio::select! {
        selected = selecting => selected,
        () = crate::serve::stopped() => fail("interrupted"),
    };
    let (cluster, export) = match selected {
        Ok(selected) => selected,
        Err(error) => {
            // The claim would otherwise keep a cluster that no one uses.
            writes::delete(&host.api(), &claim).await?;
            return fail(format!("{error}. The claim has been deleted"));
        }
    };
    drop(progress);
    let flag = if target.is_local()? { "" } else { " --kubeconfig HOST_KUBECONFIG" };
    eprintln!("To release it: nestkube down {cluster}{flag}");
    terminal::verbatim(format!("{export}export NESTKUBE_CLAIM={name} NESTKUBE_CLUSTER={cluster}\n"))
}
