//! What each NodePool asks for. For the pool behind `spec.workers`, the cluster's spec counts and not the pool's.

use std::sync::Arc;

use crate::{
    api::{
        cluster::{LocalClusterSpec, Resolved},
        machine::Machine,
        node_vm::NodeVM,
        placement::Placement,
        pool::{NodePool, NodeTemplate, default_replicas},
    },
    k8s::ObjectExt,
    operator::cluster::{objects::SOURCE_ANNOTATION, observe::Observed},
};

/// The pool behind `spec.workers`. A pool of the same name that the cluster did not create is never adopted, and a
/// fork's copy of its parent's pool only once `spec.workers` is set.
pub fn owned(observed: &Observed) -> Option<&Arc<NodePool>> {
    let cluster = &*observed.cluster;
    observed.shorthand_pool.as_ref().filter(|pool| {
        pool.is_owned_by(cluster) && (cluster.spec.workers.is_some() || pool.annotation(SOURCE_ANNOTATION).is_some())
    })
}

fn is_owned(observed: &Observed, pool: &NodePool) -> bool {
    owned(observed).is_some_and(|owned| owned.uid_str() == pool.uid_str())
}

pub fn of_vm<'a>(observed: &'a Observed, vm: &NodeVM) -> Option<&'a Arc<NodePool>> {
    let owner = vm.spec.pool.as_ref()?;
    observed.pools.iter().find(|pool| pool.uid_str() == owner.uid)
}

/// `spec.workers.replicas` wins over a direct change to the pool, even before that has been reverted.
pub fn replicas(observed: &Observed, pool: &NodePool) -> u32 {
    match &observed.cluster.spec.workers {
        _ if pool.is_deleting() => 0,
        _ if !is_owned(observed, pool) => pool.spec.replicas,
        Some(workers) => workers.replicas.unwrap_or(pool.spec.replicas),
        None => 0,
    }
}

/// A change to `spec.workers` counts before it has been written to the pool.
pub fn template(observed: &Observed, pool: &NodePool) -> NodeTemplate {
    let spec = &observed.cluster.spec;
    let Some(workers) = spec.workers.as_ref().filter(|_| is_owned(observed, pool)) else {
        return pool.spec.template.clone();
    };
    // In a fork, a size that `spec.workers` leaves unset is the snapshot's.
    let inherited = Machine::resolve(&pool.spec.template.machine);
    let machine = match &workers.template.machine {
        wanted if spec.from.is_none() => wanted.clone(),
        Some(wanted) if !inherited.meets(&workers.template.machine) => Some(inherited.with(wanted)),
        _ => pool.spec.template.machine.clone(),
    };
    // So is each of `files`, `sysctls` and `preKubeadmCommands`.
    let setup = match spec.from {
        Some(_) => workers.template.setup.or(&pool.spec.template.setup),
        None => workers.template.setup.clone(),
    };
    NodeTemplate { machine, setup, ..workers.template.clone() }
}

/// The count and the size of the workers in `spec.workers`, while their pool has yet to be created.
pub fn workers_without_a_pool(observed: &Observed) -> Option<(u32, Machine)> {
    let has_pool = owned(observed).is_some_and(|pool| !pool.is_deleting());
    let workers = observed.cluster.spec.workers.as_ref().filter(|_| !has_pool)?;
    Some((workers.replicas.unwrap_or(default_replicas()), Machine::resolve(&workers.template.machine)))
}

/// `spec.placement`, or the one that a fork has inherited.
pub fn cluster_placement(spec: &LocalClusterSpec, resolved: &Resolved) -> Option<Placement> {
    spec.placement.clone().or_else(|| spec.from.as_ref().and(resolved.placement.clone()))
}

/// A pool's own placement, or else the cluster's.
pub fn placement(spec: &LocalClusterSpec, resolved: &Resolved, template: &NodeTemplate) -> Placement {
    template.placement.clone().or_else(|| cluster_placement(spec, resolved)).unwrap_or_default()
}
