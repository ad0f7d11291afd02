//! What each NodePool asks for, and the one behind `spec.workers`.

use std::sync::Arc;

use kube::ResourceExt;

use super::{Action, Planner};
use crate::{
    api::{
        conditions::{Reason, Verdict},
        machine::{Machine, MachineSpec},
        names,
        node_vm::NodeVM,
        pool::{NodePool, NodePoolSpec, NodeTemplate, default_replicas},
    },
    k8s::cache,
    operator::{
        cluster::objects::{self, SOURCE_ANNOTATION},
        events::Event,
        problem::Problem,
    },
};

fn wanted_replicas(pool: &NodePool) -> u32 {
    if cache::is_deleting(pool) { 0 } else { pool.spec.replicas }
}

impl<'a> Planner<'a> {
    /// The pool behind `spec.workers`. Another of the same name is never adopted, and a fork's copy only once that is set.
    fn owned_pool(&self) -> Option<&'a Arc<NodePool>> {
        let cluster = &*self.observed.cluster;
        let is_spoken_for =
            |pool: &NodePool| cluster.spec.workers.is_some() || pool.annotations().contains_key(SOURCE_ANNOTATION);
        self.observed
            .shorthand_pool
            .as_ref()
            .filter(|pool| cache::is_owned_by(&***pool, cluster) && is_spoken_for(pool))
    }

    pub(super) fn pool_of(&self, vm: &NodeVM) -> Option<&'a Arc<NodePool>> {
        self.observed
            .pools
            .iter()
            .find(|pool| vm.spec.pool.as_ref().is_some_and(|owner| owner.uid == cache::uid(&***pool)))
    }

    fn is_owned(&self, pool: &NodePool) -> bool {
        self.owned_pool().is_some_and(|owned| owned.uid() == pool.uid())
    }

    /// `spec.workers.replicas` wins over a direct change even before that has been reverted.
    pub(super) fn replicas_of(&self, pool: &NodePool) -> u32 {
        match &self.observed.cluster.spec.workers {
            Some(workers) if self.is_owned(pool) && !cache::is_deleting(pool) => {
                workers.replicas.unwrap_or(pool.spec.replicas)
            }
            None if self.is_owned(pool) => 0,
            _ => wanted_replicas(pool),
        }
    }

    /// Likewise, a change to `spec.workers` counts before it has reached the pool.
    pub(super) fn template_in(&self, pool: &NodePool) -> NodeTemplate {
        let workers = self.observed.cluster.spec.workers.as_ref().filter(|_| self.is_owned(pool));
        let Some(NodeTemplate { machine, .. }) = workers.map(|workers| &workers.template) else {
            return pool.spec.template.clone();
        };
        // In a fork, a size that is unset is the snapshot's.
        let found = Machine::resolve(&pool.spec.template.machine);
        let machine: Option<MachineSpec> = match (&self.observed.cluster.spec.from, machine) {
            (None, _) => machine.clone(),
            (Some(_), Some(wanted)) if !found.meets(machine) => Some(found.with(wanted)),
            (Some(_), _) => pool.spec.template.machine.clone(),
        };
        NodeTemplate { machine, ..workers.map(|workers| workers.template.clone()).unwrap_or_default() }
    }

    pub(super) fn template_of(&self, vm: &NodeVM) -> NodeTemplate {
        self.pool_of(vm).map(|pool| self.template_in(pool)).unwrap_or_default()
    }

    /// The count and size of the workers whose pool `spec.workers` has yet to make.
    pub(super) fn workers_to_come(&self) -> Option<(u32, Machine)> {
        let has_pool = self.owned_pool().is_some_and(|pool| !cache::is_deleting(&**pool));
        let workers = self.observed.cluster.spec.workers.as_ref().filter(|_| !has_pool)?;
        Some((workers.replicas.unwrap_or(default_replicas()), Machine::resolve(&workers.template.machine)))
    }

    pub(super) fn wanted_workers(&self) -> u32 {
        let in_pools: u32 = self.observed.pools.iter().map(|pool| self.replicas_of(pool)).sum();
        in_pools + self.workers_to_come().map_or(0, |(replicas, _)| replicas)
    }

    /// Keeps the pool behind `spec.workers` as that says.
    pub(super) fn shorthand_pool(&mut self) -> Option<Problem> {
        let (cluster, name) = (&self.observed.cluster, names::owned_pool(&self.name()));
        let wanted = |replicas: u32, template: &NodeTemplate| NodePoolSpec {
            cluster_name: cluster.name_any(),
            replicas,
            template: template.clone(),
        };
        match (&cluster.spec.workers, self.owned_pool()) {
            (_, Some(pool)) if cache::is_deleting(&**pool) => {}
            (None, None) => {}
            (None, Some(pool)) => self.act(Action::DeletePool(pool.clone())),
            (Some(_), None) if self.observed.shorthand_pool.is_some() => {
                let message = format!(
                    "spec.workers needs the name of the NodePool {name}, which this cluster did not make; delete one of the two"
                );
                return Some(Problem::lasting(Verdict::no(Reason::NameTaken, message)));
            }
            (Some(workers), None) => {
                self.act(Action::CreatePool(wanted(workers.replicas.unwrap_or(default_replicas()), &workers.template)))
            }
            (Some(_), Some(pool)) => {
                let spec = wanted(self.replicas_of(pool), &self.template_in(pool));
                let mut updated = NodePool { spec, ..(**pool).clone() };
                let source = objects::workers_digest(cluster);
                // If the pool was last written from these very `workers`, then it is the pool that has changed.
                if updated.annotations_mut().insert(SOURCE_ANNOTATION.into(), source.clone()) != Some(source) {
                    self.act(Action::UpdatePool(updated.into()));
                } else if updated.spec != pool.spec {
                    let note =
                        format!("a direct change to the NodePool {name} was reverted; change spec.workers instead");
                    self.act_with_event(Action::UpdatePool(updated.into()), Event::warning("PoolChangeReverted", note));
                }
            }
        }
        None
    }
}
