//! Reads the files for nodes that come from ConfigMaps and Secrets. Only a node that has yet to join needs them.

use std::{collections::BTreeMap, sync::Arc};

use super::sources;
use crate::{
    api::{
        cluster::LocalCluster,
        ids::Uid,
        node_setup::{ContentSource, NodeSetup},
        node_vm::NodeVM,
        pool::NodePool,
        workloads::Manifest,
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
        let Some(ContentSource { config_map, secret }) = &file.content_from else { continue };
        let Some(key) = config_map.as_ref().or(secret.as_ref()).map(|reference| &reference.key) else { continue };
        let [config_map, secret] = [config_map, secret].map(|it| it.as_ref().map(|reference| reference.name.clone()));
        let (name, entries) = sources::entries(operator, cluster, &Manifest { config_map, secret }).await?;
        let path = &file.path;
        match entries.map(|mut entries| entries.remove(key)) {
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

pub async fn observe(
    operator: &Operator,
    cluster: &LocalCluster,
    pools: &[Arc<NodePool>],
    vms: &[Arc<NodeVM>],
) -> Result<Obstacles> {
    let mut obstacles = Obstacles::new();
    let resolved = cluster.status.as_ref().and_then(|status| status.resolved.as_ref());
    let Some(resolved) = resolved.filter(|_| !cluster.is_deleting()) else { return Ok(obstacles) };
    let of_pools = pools.iter().map(|pool| (Some(pool.id()), resolved.setup.with(&pool.spec.template.setup)));
    for (pool, setup) in of_pools.chain([(None, resolved.setup.clone())]).collect::<Vec<_>>() {
        let is_joining =
            |vm: &Arc<NodeVM>| vm.spec.pool.as_ref().map(|it| &it.uid) == pool.as_ref() && !vm.is_provisioned();
        if vms.iter().any(is_joining)
            && let Err(obstacle) = read(operator, cluster, &setup).await?
        {
            obstacles.insert(pool, obstacle);
        }
    }
    Ok(obstacles)
}
