//! Reads the files for nodes that come from ConfigMaps and Secrets. Only a node that has yet to join needs them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Instant,
};

use super::sources::{FRESH_FOR, Source};
use crate::{
    api::{
        cluster::LocalCluster,
        ids::Uid,
        node_setup::{ContentSource, NodeSetup},
        node_vm::NodeVM,
        pool::NodePool,
    },
    k8s::ObjectExt,
    kubeadm::Contents,
    operator::{Operator, Result},
};

/// A node's files travel in one Secret, which holds 1 MiB, together with its keys and configuration.
const MAX_BYTES: usize = 512 << 10;

/// Why the files of a pool's nodes cannot be had, by the pool's UID. The control plane has none.
pub type Obstacles = BTreeMap<Option<Uid>, String>;

/// The inner error tells the user what is wrong.
pub async fn read(operator: &Operator, cluster: &LocalCluster, setup: &NodeSetup) -> Result<Result<Contents, String>> {
    let mut contents = Contents::new();
    for file in &setup.files {
        let (name, key) = match &file.content_from {
            Some(ContentSource { secret: Some(it), .. }) => (Source::Secret(&it.name), &it.key),
            Some(ContentSource { config_map: Some(it), .. }) => (Source::ConfigMap(&it.name), &it.key),
            _ => continue,
        };
        let path = &file.path;
        match name.entries(operator, cluster).await?.map(|mut entries| entries.remove(key)) {
            None => return Ok(Err(format!("waiting for {name}, which the file {path} comes from"))),
            Some(None) => return Ok(Err(format!("{name} has no key {key:?}, which the file {path} comes from"))),
            Some(Some(content)) => contents.insert(path.clone(), content),
        };
    }
    let inline = setup.files.iter().filter_map(|file| file.content.as_ref()).chain(&setup.pre_kubeadm_commands);
    if inline.map(String::len).chain(contents.values().map(Vec::len)).sum::<usize>() > MAX_BYTES {
        return Ok(Err(format!("a node's files and commands are together larger than {} KiB", MAX_BYTES >> 10)));
    }
    Ok(Ok(contents))
}

/// What was last found for a cluster.
pub struct CachedObstacles {
    setups: Vec<(Option<Uid>, NodeSetup)>,
    read_at: Instant,
    obstacles: Obstacles,
}

/// The setup of the control plane and of each pool, as far as they have a node that has yet to join.
fn setups_in_use(
    cluster: &LocalCluster,
    pools: &[Arc<NodePool>],
    vms: &[Arc<NodeVM>],
) -> Vec<(Option<Uid>, NodeSetup)> {
    let resolved = cluster.status.as_ref().and_then(|status| status.resolved.as_ref());
    let Some(resolved) = resolved.filter(|_| !cluster.is_deleting()) else { return Vec::new() };
    let joining = vms.iter().filter(|vm| !vm.is_provisioned());
    let groups: BTreeSet<Option<&str>> =
        joining.map(|vm| vm.spec.pool.as_ref().map(|pool| pool.uid.as_str())).collect();
    let pools = pools.iter().filter(|pool| groups.contains(&Some(pool.uid_str())));
    let of_pools = pools.map(|pool| (Some(pool.id()), resolved.setup.with(&pool.spec.template.setup)));
    of_pools.chain(groups.contains(&None).then(|| (None, resolved.setup.clone()))).collect()
}

pub async fn observe(
    operator: &Operator,
    cluster: &LocalCluster,
    pools: &[Arc<NodePool>],
    vms: &[Arc<NodeVM>],
) -> Result<Obstacles> {
    let setups = setups_in_use(cluster, pools, vms);
    let cached = operator.memory.with(cluster, |memory| memory.file_obstacles.take());
    let found = match cached.filter(|cached| cached.setups == setups && cached.read_at.elapsed() < FRESH_FOR) {
        Some(cached) => cached,
        None => {
            let mut obstacles = Obstacles::new();
            for (pool, setup) in &setups {
                obstacles.extend(read(operator, cluster, setup).await?.err().map(|obstacle| (pool.clone(), obstacle)));
            }
            CachedObstacles { setups, read_at: Instant::now(), obstacles }
        }
    };
    let obstacles = found.obstacles.clone();
    operator.memory.with(cluster, |memory| memory.file_obstacles = Some(found));
    Ok(obstacles)
}
