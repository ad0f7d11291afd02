//! `nestkube scale` and `nestkube upgrade`.

use kube::ResourceExt;
use serde_json::json;

use super::{
    Result, Target,
    apply::{self, Intent},
    fail,
    image::Sources,
    naming::{self, ClusterName},
    progress::Progress,
    terminal,
    up::{self, Submission, VersionWish},
    wait::{self, Deadline},
};
use crate::api::{addressing::MAX_NODES, cluster::LocalCluster, conditions::READY, names, pool::NodePool};

#[derive(Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("count").required(true).multiple(true))]
pub struct Scale {
    #[command(flatten)]
    cluster: ClusterName,
    /// The number of nodes, control plane included. Those that go are drained first, and lose their disks.
    #[arg(long, group = "count", conflicts_with = "workers", value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_NODES)))]
    nodes: Option<u32>,
    /// The number of workers in the NodePool. Those that go are drained first, and lose their disks.
    #[arg(long, alias = "replicas", group = "count", value_name = "N")]
    workers: Option<u32>,
    /// The number of control-plane nodes: 1, 3 or 5.
    #[arg(long, group = "count", value_name = "N")]
    control_planes: Option<u32>,
    /// The NodePool whose workers change [default: the only one]
    #[arg(long)]
    pool: Option<String>,
    #[command(flatten)]
    deadline: Deadline,
}

#[derive(Debug, clap::Args)]
#[command(allow_missing_positional = true)]
pub struct Upgrade {
    #[command(flatten)]
    cluster: ClusterName,
    /// The Kubernetes version, such as 1.34 or 1.34.3. Each node is replaced by one of that version.
    #[arg(id = "kubernetes_version", value_name = "VERSION")]
    version: VersionWish,
    #[command(flatten)]
    deadline: Deadline,
    #[command(flatten, next_help_heading = "Downloads")]
    sources: Sources,
}

impl Scale {
    /// The name of the NodePool to scale, and its new size.
    fn wanted_pool(&self, cluster: &LocalCluster, pools: &[NodePool]) -> Result<Option<(String, u32)>> {
        if self.nodes.is_none() && self.workers.is_none() {
            return if self.pool.is_some() { fail("--pool needs --workers or --nodes") } else { Ok(None) };
        }
        let (name, all) = (cluster.name_any(), Vec::from_iter(pools.iter().map(ResourceExt::name_any)));
        let pool = match &self.pool {
            Some(pool) if !all.contains(pool) => return fail(format!("{name} has no NodePool {pool:?}")),
            Some(pool) => pool.clone(),
            None => naming::the_only("NodePools with --pool", all)?.unwrap_or_else(|| names::owned_pool(&name)),
        };
        let in_others: u32 = pools.iter().filter(|it| it.name_any() != pool).map(|it| it.spec.replicas).sum();
        let control_planes = self.control_planes.unwrap_or_else(|| up::control_planes(cluster));
        let workers = self.nodes.map(|nodes| up::workers_among(nodes, control_planes, in_others)).transpose()?;
        Ok(workers.or(self.workers).map(|workers| (pool, workers)))
    }
}

pub async fn scale(target: &Target, arguments: Scale) -> Result {
    let (host, progress) = (target.connect_or_start().await?, Progress::new());
    let cluster = host.running_cluster(&arguments.cluster.resolve(&host).await?).await?;
    let (name, mut spec, mut objects) = (cluster.name_any(), json!({}), Vec::new());
    let pools = host.pools_of(&name).await?;
    if let Some(replicas) = arguments.control_planes {
        spec["controlPlane"]["replicas"] = json!(replicas);
    }
    match arguments.wanted_pool(&cluster, &pools)? {
        Some((pool, replicas)) if up::is_sized_by_cluster(&pool, &cluster, &pools) => {
            spec["workers"]["replicas"] = json!(replicas);
            // The control plane runs the pods that there are, and goes on doing so, as after `up --nodes`.
            if pools.iter().all(|pool| pool.spec.replicas == 0) && cluster.spec.control_plane.schedulable.is_none() {
                spec["controlPlane"]["schedulable"] = json!("Always");
            }
        }
        Some((pool, replicas)) => objects.push(apply::object::<NodePool>(&pool, json!({"replicas": replicas}))),
        None => {}
    }
    objects.insert(0, apply::object::<LocalCluster>(&name, spec));
    apply::dry_run(&host, &objects, Intent::Merge).await?;
    apply::all(&host, &objects, Intent::Merge).await?;
    arguments.deadline.limit(&name, wait::for_condition(&target.folders, &host, &name, READY, &progress)).await?;
    drop(progress);
    let nodes = host.cluster(&name).await?.status.unwrap_or_default().ready_nodes;
    terminal::result(format!("{name} has {nodes} Ready {}\n", if nodes == 1 { "node" } else { "nodes" }))
}

pub async fn upgrade(target: &Target, Upgrade { cluster, version, deadline, sources }: Upgrade) -> Result {
    let progress = Progress::new();
    let host = target.connect_or_start().await?;
    let cluster = host.running_cluster(&cluster.resolve(&host).await?).await?;
    let (host, is_served_here) = up::reach_host_api(target, &sources, &progress).await?;
    let (name, version) = (cluster.name_any(), version.resolve(Some(&cluster), &sources)?);
    let objects = [apply::object::<LocalCluster>(&name, json!({"kubernetesVersion": version}))];
    let submission =
        Submission { target, host: &host, is_served_here, sources: &sources, deadline: &deadline, progress: &progress };
    submission.prepare(&objects, Intent::Merge).await?;
    apply::all(&host, &objects, Intent::Merge).await?;
    deadline.limit(&name, wait::for_condition(&target.folders, &host, &name, READY, &progress)).await?;
    drop(progress);
    terminal::result(format!("{name} runs Kubernetes {version}\n"))
}
