//! The NodePools that a cluster makes itself: the one behind `spec.workers`, and a fork's copies of its parent's.

use kube::ResourceExt;

use super::{Action, PlanBuilder};
use crate::{
    api::{
        conditions::Reason,
        names,
        pool::{NodePool, NodePoolSpec, NodeTemplate, default_replicas},
    },
    k8s::ObjectExt,
    operator::{
        cluster::{
            objects::{self, SOURCE_ANNOTATION},
            state::{ClusterState, Fork, pools},
        },
        events::Event,
        problem::Problem,
    },
};

#[derive(Default)]
pub struct PoolsReport {
    /// Why `spec.workers` has no pool.
    pub problem: Option<Problem>,
}

pub fn plan(cluster: &ClusterState, plan: &mut PlanBuilder) -> PoolsReport {
    match &cluster.fork {
        Some(fork) => {
            copy_pools(cluster, fork, plan);
            PoolsReport::default()
        }
        None => PoolsReport { problem: follow_workers(cluster, plan).err() },
    }
}

fn pool_spec(cluster: &ClusterState, replicas: u32, template: NodeTemplate) -> NodePoolSpec {
    NodePoolSpec { cluster_name: cluster.name.clone(), replicas, template }
}

fn copy_pools(cluster: &ClusterState, fork: &Fork, plan: &mut PlanBuilder) {
    for (name, original) in fork.origin.snapshot.pools_for(&cluster.observed.cluster) {
        if cluster.observed.pools.iter().all(|pool| pool.name_any() != name) {
            let replicas = fork.source.nodes.iter().filter(|node| node.pool.as_ref() == Some(&original.name)).count();
            plan.add(Action::CopyPool(name, pool_spec(cluster, replicas as u32, original.template.clone())));
        }
    }
}

fn follow_workers(cluster: &ClusterState, plan: &mut PlanBuilder) -> Result<(), Problem> {
    let (observed, name) = (cluster.observed, names::owned_pool(&cluster.name));
    match (&cluster.spec.workers, pools::owned(observed)) {
        (_, Some(pool)) if pool.is_deleting() => {}
        (None, None) => {}
        (None, Some(pool)) => plan.add(Action::DeletePool(pool.clone())),
        (Some(_), None) if observed.shorthand_pool.is_some() => {
            let message = format!(
                "spec.workers needs the name of the NodePool {name}, which this cluster did not make; delete one of the two"
            );
            return Err(Problem::stall(Reason::NameTaken, message));
        }
        (Some(workers), None) => {
            let replicas = workers.replicas.unwrap_or(default_replicas());
            plan.add(Action::CreatePool(pool_spec(cluster, replicas, workers.template.clone())));
        }
        (Some(_), Some(pool)) => {
            let spec = pool_spec(cluster, pools::replicas(observed, pool), pools::template(observed, pool));
            let mut updated = NodePool { spec, ..(**pool).clone() };
            let digest = objects::workers_digest(&observed.cluster);
            let written_from = updated.annotations_mut().insert(SOURCE_ANNOTATION.into(), digest.clone());
            if written_from != Some(digest) {
                plan.add(Action::UpdatePool(updated.into()));
            } else if updated.spec != pool.spec {
                // The pool was last written from these very `workers`, so someone has changed the pool itself.
                let note = format!("a direct change to the NodePool {name} was reverted; change spec.workers instead");
                plan.add_with_event(Action::UpdatePool(updated.into()), Event::warning("PoolChangeReverted", note));
            }
        }
    }
    Ok(())
}
