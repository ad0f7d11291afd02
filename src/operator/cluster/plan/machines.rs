//! Which VMs there should be: the pool behind `spec.workers`, giving out slots, and draining what is to go.

use std::sync::Arc;

use kube::ResourceExt;

use super::{Action, Planner, foundation::Ground};
use crate::{
    api::{
        Timestamp,
        addressing::Slot,
        conditions::{Reason, Verdict},
        machine::{Machine, MachineSpec},
        names::{self, DRAINING_SINCE, Seat},
        node_vm::{NodeVM, NodeVMSpec, PoolRef, VmState},
        pool::{NodePool, NodePoolSpec, NodeTemplate, default_replicas},
    },
    client::cache,
    nested::DrainState,
    operator::{
        cluster::objects::{self, SOURCE_ANNOTATION},
        notice::Notice,
        roster::Problem,
    },
};

pub fn draining_since(vm: &NodeVM) -> Option<Timestamp> {
    vm.annotations().get(DRAINING_SINCE)?.parse().ok()
}

/// A node that has begun to leave never comes back: a pool that grows again gets a new one.
pub fn is_leaving(vm: &NodeVM) -> bool {
    cache::is_deleting(vm) || draining_since(vm).is_some()
}

fn never_started(vm: &NodeVM) -> bool {
    vm.status.as_ref().is_none_or(|status| status.address.is_none() && status.task.is_none())
}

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

    fn pool_of(&self, vm: &NodeVM) -> Option<&'a Arc<NodePool>> {
        self.observed
            .pools
            .iter()
            .find(|pool| vm.spec.pool.as_ref().is_some_and(|owner| owner.uid == cache::uid(&***pool)))
    }

    fn is_owned(&self, pool: &NodePool) -> bool {
        self.owned_pool().is_some_and(|owned| owned.uid() == pool.uid())
    }

    /// `spec.workers.replicas` wins over a direct change even before that has been reverted.
    fn replicas_of(&self, pool: &NodePool) -> u32 {
        match &self.observed.cluster.spec.workers {
            Some(workers) if self.is_owned(pool) && !cache::is_deleting(pool) => {
                workers.replicas.unwrap_or(pool.spec.replicas)
            }
            None if self.is_owned(pool) => 0,
            _ => wanted_replicas(pool),
        }
    }

    /// Likewise, a change to `spec.workers` counts before it has reached the pool.
    pub(super) fn template_of(&self, vm: &NodeVM) -> NodeTemplate {
        match (self.pool_of(vm), &self.observed.cluster.spec.workers) {
            (Some(pool), Some(workers)) if self.is_owned(pool) => workers.template.clone(),
            (pool, _) => pool.map(|pool| pool.spec.template.clone()).unwrap_or_default(),
        }
    }

    /// The count and size of the workers of each pool, and of the one that `spec.workers` has yet to make.
    fn wanted_groups(&self) -> impl Iterator<Item = (u32, Machine)> {
        let has_pool = self.owned_pool().is_some_and(|pool| !cache::is_deleting(&**pool));
        let to_come = self.observed.cluster.spec.workers.as_ref().filter(|_| !has_pool);
        (self.observed.pools.iter().map(|pool| (self.replicas_of(pool), &pool.spec.template.machine)))
            .chain(to_come.map(|workers| (workers.replicas.unwrap_or(default_replicas()), &workers.template.machine)))
            .map(|(replicas, machine)| (replicas, Machine::resolve(machine)))
    }

    pub(super) fn wanted_workers(&self) -> u32 {
        self.wanted_groups().map(|(replicas, _)| replicas).sum()
    }

    pub(super) fn wanted_machines(&self) -> impl Iterator<Item = Machine> {
        let control_plane = (self.resolved.control_plane_replicas, self.resolved.control_plane_machine.clone());
        let groups = [control_plane].into_iter().chain(self.wanted_groups());
        groups.flat_map(|(replicas, machine)| std::iter::repeat_n(machine, replicas as usize))
    }

    pub(super) fn wanted_nodes(&self) -> u32 {
        self.resolved.control_plane_replicas + self.wanted_workers()
    }

    pub(super) fn size_problem(&self) -> Option<Problem> {
        let (wanted, (room, bound)) = (self.wanted_nodes(), self.resolved.ranges.capacity());
        let message =
            format!("the control plane and the pools' replicas make {wanted} nodes, and {bound} allows {room}");
        (wanted > room).then(|| Problem::lasting(Verdict::no(Reason::TooManyNodes, message)))
    }

    /// Keeps the pool behind `spec.workers` as that says.
    pub(super) fn shorthand_pool(&mut self) -> Option<Problem> {
        let (cluster, name) = (&self.observed.cluster, names::owned_pool(&self.name()));
        let wanted = |replicas: u32, template: &NodeTemplate| NodePoolSpec {
            cluster_name: cluster.name_any(),
            replicas,
            template: template.clone(),
        };
        // In a fork, a size that is unset is the snapshot's.
        let suits = |found: Machine, wanted: &Option<MachineSpec>| {
            if cluster.spec.from.is_some() { found.meets(wanted) } else { found == Machine::resolve(wanted) }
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
            // `workers` was removed and added again with another machine, which a pool cannot change to.
            (Some(workers), Some(pool))
                if !suits(Machine::resolve(&pool.spec.template.machine), &workers.template.machine) =>
            {
                self.act(Action::DeletePool(pool.clone()));
            }
            (Some(workers), Some(pool)) => {
                let template = NodeTemplate { machine: pool.spec.template.machine.clone(), ..workers.template.clone() };
                let spec = wanted(self.replicas_of(pool), &template);
                let mut updated = NodePool { spec, ..(**pool).clone() };
                let source = objects::workers_digest(cluster);
                // If the pool was last written from these very `workers`, then it is the pool that has changed.
                if updated.annotations_mut().insert(SOURCE_ANNOTATION.into(), source.clone()) != Some(source) {
                    self.act(Action::UpdatePool(updated.into()));
                } else if updated.spec != pool.spec {
                    let note =
                        format!("a direct change to the NodePool {name} was reverted; change spec.workers instead");
                    self.announce(Action::UpdatePool(updated.into()), Notice::warning("PoolChangeReverted", note));
                }
            }
        }
        None
    }

    fn create_vm(&mut self, ground: &Ground<'_>, slot: Slot, pool: Option<&NodePool>) -> Result<(), Problem> {
        let machine = pool
            .map_or(self.resolved.control_plane_machine.clone(), |pool| Machine::resolve(&pool.spec.template.machine));
        let image = self.image_for(ground, &machine)?;
        if !self.plan.granted.is_some_and(|granted| self.in_use.and(&machine).fits_in(granted)) {
            return Ok(());
        }
        self.in_use = self.in_use.and(&machine);
        let mut spec = NodeVMSpec { image, ..self.vm_spec(ground, slot, machine) };
        if let Some(pool) = pool {
            spec.node_name = format!("worker-{slot}");
            spec.pool = Some(PoolRef { name: pool.name_any(), uid: cache::uid(pool).into() });
        }
        let notice = Notice::normal("NodeCreated", format!("creating the VM of {}", spec.node_name));
        self.announce(Action::CreateVm(spec), notice);
        Ok(())
    }

    /// Of a control-plane node that boots.
    pub(super) fn vm_spec(&self, ground: &Ground<'_>, slot: Slot, machine: Machine) -> NodeVMSpec {
        NodeVMSpec {
            cluster_name: self.name(),
            host: ground.host.name.clone(),
            slot,
            node_name: format!("control-plane-{slot}"),
            pool: None,
            machine,
            image: ground.image.id.clone(),
            accelerator: ground.accelerator,
            snapshot: None,
            hibernated: false,
            mounts: self.observed.cluster.spec.mounts.clone(),
            settings: None,
            task: None,
        }
    }

    /// The pool's VMs that are not leaving. Those that work come first, and of those the oldest slots.
    fn members(&self, pool: &NodePool) -> Vec<&'a Arc<NodeVM>> {
        let is_member =
            |vm: &&Arc<NodeVM>| !is_leaving(vm) && self.pool_of(vm).is_some_and(|owner| owner.uid() == pool.uid());
        let mut members: Vec<&Arc<NodeVM>> = self.observed.vms.iter().filter(is_member).collect();
        members
            .sort_by_key(|vm| (!vm.is_provisioned(), vm.state() != VmState::Running, !self.is_ready(vm), vm.spec.slot));
        members
    }

    /// Creates the VMs that are missing, and returns what keeps it from creating any.
    pub(super) fn grow(&mut self, ground: &Ground<'_>) -> Option<Problem> {
        let observed = self.observed;
        let (size_problem, mut unmet) = (self.size_problem(), None);
        if self.control_plane().is_none() && size_problem.is_none() {
            unmet = self.create_vm(ground, Slot::FIRST, None).err();
        }
        for vm in observed.vms.iter().filter(|vm| !is_leaving(vm)) {
            if never_started(vm) && self.image_for(ground, &vm.spec.machine).is_ok_and(|image| image != vm.spec.image) {
                // Its image was rebuilt while it waited, so it is made anew from the one that there is.
                self.act(Action::DeleteVm(vm.clone()));
            }
        }

        // Workers take no memory from a control plane that is still waiting for its own.
        let may_grow = size_problem.is_none() && self.control_plane().is_some_and(|vm| vm.state() != VmState::Pending);
        let is_free = |slot: &Slot| {
            *slot != Slot::FIRST
                && observed.vms.iter().all(|vm| vm.spec.slot != *slot)
                && observed.pods.iter().all(|pod| pod.seat != Seat::Vm(*slot))
        };
        let mut free_slots = self.resolved.ranges.slots().filter(is_free).filter(|_| may_grow);
        for pool in &observed.pools {
            let missing = (self.replicas_of(pool) as usize).saturating_sub(self.members(pool).len());
            for slot in free_slots.by_ref().take(missing) {
                unmet = unmet.or(self.create_vm(ground, slot, Some(pool)).err());
            }
        }
        size_problem.or(unmet)
    }

    /// Removes the workers that no pool wants. This works in a stalled cluster too, so that a pool can always be deleted.
    pub(super) fn shrink(&mut self, may_shrink: impl Fn(Option<&NodePool>) -> bool) {
        let observed = self.observed;
        for vm in observed.vms.iter().filter(|vm| !cache::is_deleting(&***vm)) {
            if !may_shrink(self.pool_of(vm).map(|pool| &**pool)) {
                continue;
            }
            if let Some(since) = draining_since(vm) {
                self.finish_drain(vm, since);
            } else if self.is_surplus(vm) {
                self.remove(vm);
            }
        }
        self.remove_spare_pods();
    }

    /// Whether a worker that has not begun to leave should.
    pub(super) fn is_surplus(&self, vm: &NodeVM) -> bool {
        let Some(pool) = self.pool_of(vm) else { return vm.spec.pool.is_some() };
        self.members(pool).iter().skip(self.replicas_of(pool) as usize).any(|member| member.spec.slot == vm.spec.slot)
    }

    fn remove(&mut self, vm: &Arc<NodeVM>) {
        let name = &vm.spec.node_name;
        if !vm.has_begun() || vm.is_asleep() && self.pool_of(vm).is_none_or(|pool| cache::is_deleting(&**pool)) {
            let why = if vm.has_begun() { "is hibernated, and whose pool is deleted" } else { "never began to join" };
            self.announce(
                Action::DeleteVm(vm.clone()),
                Notice::normal("NodeRemoved", format!("removing {name}, which {why}")),
            );
        } else {
            self.announce(
                Action::BeginDrain(vm.clone(), self.observed.now),
                Notice::normal("NodeDraining", format!("draining {name}")),
            );
        }
    }

    /// What a drain is waiting for, or `None` if it is done.
    pub(super) fn drain_obstacle(&self, vm: &NodeVM) -> Option<&'a str> {
        match self.observed.nested.drains.get(&vm.spec.node_name) {
            Some(DrainState::Done) => None,
            Some(DrainState::Waiting(pod)) => Some(pod),
            None => Some("waiting for the cluster's API"),
        }
    }

    fn finish_drain(&mut self, vm: &Arc<NodeVM>, since: Timestamp) {
        let name = &vm.spec.node_name;
        let timeout = self.template_of(vm).drain_timeout;
        let left = self.observed.now.duration_until(since + timeout.0);
        let notice = match self.drain_obstacle(vm) {
            None => Notice::normal("NodeRemoved", format!("removing {name}, which is drained")),
            Some(obstacle) if !left.is_positive() => Notice::warning(
                "DrainTimedOut",
                format!("removing {name} although it is not drained after {timeout}: {obstacle}"),
            ),
            Some(_) => return self.wake_in(left.unsigned_abs()),
        };
        self.announce(Action::DeleteVm(vm.clone()), notice);
    }
}
