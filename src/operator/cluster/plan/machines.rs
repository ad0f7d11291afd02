//! Creating and removing VMs: giving out slots, and draining what is to go.

use std::sync::Arc;

use kube::ResourceExt;

use super::{Action, Planner, foundation::Ground, hosts::Destination, rollout::Group};
use crate::{
    api::{
        Timestamp,
        addressing::Slot,
        conditions::{Reason, Verdict},
        machine::Machine,
        names::{self, DRAINING_SINCE, ProcessRole},
        node_vm::{NodeVM, NodeVMSpec, PoolRef, VmState},
        pool::NodePool,
    },
    k8s::cache,
    nested::{DrainState, nodes},
    operator::{cluster::manifests::WantedPod, events::Event, hosts::Presence, problem::Problem},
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

impl<'a> Planner<'a> {
    pub(super) fn wanted_nodes(&self) -> u32 {
        self.resolved.control_plane_replicas + self.wanted_workers()
    }

    pub(super) fn size_problem(&self) -> Option<Problem> {
        let (wanted, (room, bound)) = (self.wanted_nodes(), self.resolved.ranges.capacity());
        let message =
            format!("the control plane and the pools' replicas make {wanted} nodes, and {bound} allows {room}");
        (wanted > room).then(|| Problem::lasting(Verdict::no(Reason::TooManyNodes, message)))
    }

    /// Takes the VM's share of what the quota has granted, if there is room.
    fn reserve(&mut self, machine: &Machine) -> bool {
        let fits = self.plan.granted.is_some_and(|granted| self.in_use.and(machine).fits_in(granted));
        if fits {
            self.in_use = self.in_use.and(machine);
        }
        fits
    }

    fn create_vm(&mut self, ground: &Ground<'_>, group: &Group<'_>, slot: Slot, host: String, image: String) {
        let mut spec = NodeVMSpec { image, host, ..self.vm_spec(ground, slot, group.machine.clone()) };
        if let Some(pool) = group.pool {
            spec.node_name = format!("worker-{slot}");
            spec.pool = Some(PoolRef { name: pool.name_any(), uid: cache::uid(&**pool).into() });
        }
        let event = Event::normal("NodeCreated", format!("creating the VM of {}", spec.node_name));
        self.act_with_event(Action::CreateVm(spec), event);
    }

    fn create_first_vm(&mut self, ground: &Ground<'_>, group: &Group<'_>) -> Result<(), Problem> {
        let image = self.image_for(ground, group)?;
        if self.reserve(&group.machine) {
            self.create_vm(ground, group, Slot::FIRST, ground.host.name.clone(), image);
        }
        Ok(())
    }

    /// Where the host is for the scheduler to choose, a VM's Pod comes before the VM.
    fn create_vms(&mut self, ground: &Ground<'_>, group: &Group<'_>, slots: &[Slot]) -> Result<(), Problem> {
        let image = self.image_for(ground, group)?;
        let destination = self.destination(ground, group, &image);
        let destination = destination.inspect_err(|problem| self.unplaced = Some(problem.clone()))?;
        // The next one's place depends on this one's.
        let is_serial =
            matches!(destination, Destination::AnyOf(_)) && (group.pool.is_none() || !group.placement.spreads());
        for slot in slots.iter().copied().take(if is_serial { 1 } else { slots.len() }) {
            if !self.reserve(&group.machine) {
                break;
            }
            let (occupant, placement) = (group.occupant(slot, ground.accelerator), group.placement.clone());
            let host = match &destination {
                Destination::Host(host) if self.pod(ProcessRole::Vm(slot)).is_none() => Ok(host.clone()),
                Destination::Host(host) => {
                    self.schedule(WantedPod::on(host, occupant, placement.tolerations), &group.new_node())
                }
                Destination::AnyOf(hosts) => {
                    self.schedule(WantedPod { occupant, hosts: hosts.clone(), placement }, &group.new_node())
                }
            };
            match host {
                Ok(host) => self.create_vm(ground, group, slot, host, image.clone()),
                Err(problem) => self.unplaced = Problem::worst(self.unplaced.iter().chain([&problem])).cloned(),
            }
        }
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
            halt: None,
            resets: Vec::new(),
            mounts: self.observed.cluster.spec.mounts.clone(),
            settings: None,
            cert_sans: Vec::new(),
            task: None,
        }
    }

    /// The first slot is only ever the first node's, since its address is also that of the volumes' server.
    pub(super) fn is_vacant(&self, slot: Slot) -> bool {
        let (observed, status) = (self.observed, &self.status);
        let mut tombstones =
            observed.hosts.iter().filter(|host| host.presence != Presence::Removed).flat_map(|host| &host.tombstones);
        let is_named_for_it = |name: &String| names::slot_of(name) == Some(slot);
        let mut namesakes = observed.nested.nodes.iter().filter(|(name, _)| is_named_for_it(name));
        slot != Slot::FIRST
            && namesakes.all(|(_, node)| nodes::is_ours(node, &self.resolved.ranges))
            && observed.vms.iter().all(|vm| vm.spec.slot != slot)
            && status.etcd_members.iter().all(|member| member.slot != slot)
            && status.storage_server.is_none_or(|server| server.slot != slot)
            && tombstones.all(|tombstone| tombstone.slot != Some(slot))
    }

    pub(super) fn free_slots(&self) -> impl Iterator<Item = Slot> {
        self.resolved.ranges.slots().filter(|slot| self.is_vacant(*slot) && self.pod(ProcessRole::Vm(*slot)).is_none())
    }

    pub(super) fn lack_of_slots(&self) -> Problem {
        let (room, bound) = self.resolved.ranges.capacity();
        let message = format!(
            "a new node needs a slot, and all {room} that {bound} allows are used, were the first node's, or wait for a lost host; \
             lower replicas, or set rollout.maxSurge to 0"
        );
        Problem::stall(Reason::TooManyNodes, message)
    }

    /// Creates the VMs that are missing, and returns what keeps it from creating any.
    pub(super) fn grow(&mut self, ground: &Ground<'_>, groups: &[Group<'_>]) -> Option<Problem> {
        let observed = self.observed;
        for vm in observed.vms.iter().filter(|vm| !is_leaving(vm) && !vm.has_begun()) {
            let host = observed.host(&vm.spec.host).filter(|_| never_started(vm));
            if host
                .is_some_and(|host| self.image_on(host, ground, &vm.spec.machine).is_ok_and(|it| it != vm.spec.image))
            {
                // Its image was rebuilt while it waited, so it is made anew from the one that there is.
                self.act(Action::DeleteVm(vm.clone()));
            }
        }
        if let Some(problem) = self.size_problem() {
            return Some(problem);
        }
        if self.status.initialized_at.is_none() {
            match observed.vms.first().filter(|vm| vm.spec.slot == Slot::FIRST) {
                None => return self.create_first_vm(ground, groups.first()?).err(),
                // No other node takes memory from the first, which they all wait for.
                Some(first) if first.state() == VmState::Pending => return None,
                Some(_) => {}
            }
        }
        let may_grow = |group: &&Group<'_>| group.pool.is_none() || !self.is_upgrading_control_plane();
        let growing = Vec::from_iter(groups.iter().filter(may_grow).filter(|group| group.missing() > 0));
        let wanted: usize = growing.iter().map(|group| group.missing()).sum();
        let (mut free, mut unmet) = (Vec::from_iter(self.free_slots().take(wanted)).into_iter(), None);
        let mut has_slots = false;
        for group in growing {
            let slots = Vec::from_iter(self.scouts(group).into_iter().chain(&mut free).take(group.missing()));
            if !slots.is_empty() {
                has_slots = true;
                unmet = unmet.or(self.create_vms(ground, group, &slots).err());
            }
        }
        let is_stuck = wanted > 0 && !has_slots && observed.vms.iter().all(|vm| !is_leaving(vm) && vm.is_provisioned());
        unmet.or(self.unplaced.clone()).or_else(|| is_stuck.then(|| self.lack_of_slots()))
    }

    /// Removes the workers that no pool wants. This works in a stalled cluster too, so that a pool can always be deleted.
    pub(super) fn shrink(&mut self, groups: &[Group<'_>], may_shrink: impl Fn(Option<&NodePool>) -> bool) {
        let pools = groups.iter().filter(|group| group.pool.is_some());
        let surplus = Vec::from_iter(pools.flat_map(|group| self.surplus_workers(group)).map(|vm| vm.spec.slot));
        for vm in self.observed.vms.iter().filter(|vm| !vm.is_control_plane() && !cache::is_deleting(&***vm)) {
            let pool = self.pool_of(vm).map(|pool| &**pool);
            if !may_shrink(pool) {
                continue;
            }
            if is_leaving(vm) {
                if let Some(event) = self.drained(vm) {
                    self.act_with_event(Action::DeleteVm(vm.clone()), event);
                }
            } else if pool.is_none() || surplus.contains(&vm.spec.slot) {
                self.remove(vm);
            }
        }
        self.remove_spare_pods(groups);
    }

    pub(super) fn remove(&mut self, vm: &Arc<NodeVM>) {
        let name = &vm.spec.node_name;
        if !vm.has_begun()
            || vm.is_at_rest()
                && !vm.is_control_plane()
                && self.pool_of(vm).is_none_or(|pool| cache::is_deleting(&**pool))
        {
            let why = if vm.has_begun() { "does not run, and whose pool is deleted" } else { "never began to join" };
            self.act_with_event(
                Action::DeleteVm(vm.clone()),
                Event::normal("NodeRemoved", format!("removing {name}, which {why}")),
            );
        } else {
            self.act_with_event(
                Action::BeginDrain(vm.clone(), self.observed.now),
                Event::normal("NodeDraining", format!("draining {name}")),
            );
        }
    }

    /// Whether this very plan makes the node leave.
    pub(super) fn is_sent_away(&self, vm: &NodeVM) -> bool {
        self.plan.steps.iter().any(|step| match &step.action {
            Action::DeleteVm(leaving) | Action::BeginDrain(leaving, _) | Action::GiveUp(leaving, _, Some(_)) => {
                leaving.spec.slot == vm.spec.slot
            }
            _ => false,
        })
    }

    /// What a drain is waiting for, or `None` if it is done.
    pub(super) fn drain_obstacle(&self, vm: &NodeVM) -> Option<&'a str> {
        match self.observed.nested.drains.get(&vm.spec.node_name) {
            Some(DrainState::Done) => None,
            Some(DrainState::Waiting(pod)) => Some(pod),
            None => Some("waiting for the cluster's API"),
        }
    }

    /// What to say of a leaving node's removal, once its drain is over.
    pub(super) fn drained(&mut self, vm: &NodeVM) -> Option<Event> {
        let (name, since) = (&vm.spec.node_name, draining_since(vm)?);
        let timeout = match vm.is_control_plane() {
            true => self.observed.cluster.spec.control_plane.drain_timeout,
            false => self.template_of(vm).drain_timeout,
        };
        match self.drain_obstacle(vm) {
            None => Some(Event::normal("NodeRemoved", format!("removing {name}, which is drained"))),
            _ if vm.state() == VmState::Failed => {
                Some(Event::normal("NodeRemoved", format!("removing {name}, whose VM has failed")))
            }
            _ if self.is_dead(vm) => Some(Event::normal("NodeRemoved", format!("removing {name}, whose host is lost"))),
            Some(obstacle) => timeout.filter(|timeout| self.has_come(since + timeout.0)).map(|timeout| {
                let note = format!("removing {name} although it is not drained after {timeout}: {obstacle}");
                Event::warning("DrainTimedOut", note)
            }),
        }
    }
}
