//! On a host cluster: where each further VM may go, and which nodes leave a host that is drained or lost.

use kube::ResourceExt;

use super::{Action, Planner, foundation::Ground, machines::is_leaving, placement::prefer, rollout::Group};
use crate::{
    api::{
        conditions::Reason,
        machine::{Accelerator, Machine},
        names::HOSTS_ANNOTATION,
        node_vm::{NodeVM, VmState},
        placement::Placement,
        pool::NodePool,
    },
    operator::{
        cluster::{manifests, observe::Host},
        events::Event,
        hosts::Presence,
        problem::Problem,
    },
};

pub enum Destination {
    /// Beside the nodes that it is packed with.
    Host(String),
    /// The scheduler chooses among these.
    AnyOf(Vec<String>),
}

fn can_run(host: &Host, image: &str, machine: &Machine, accelerator: Accelerator) -> bool {
    let status = &host.status;
    let has_kvm = status.accelerator == Some(Accelerator::Kvm)
        && (status.nests || machine.equipment.nested_virtualization != Some(true));
    status.missing_tools.is_empty()
        && status.images.iter().any(|it| it.id == image)
        && (has_kvm || accelerator == Accelerator::Emulated)
}

impl<'a> Planner<'a> {
    pub(super) fn cluster_placement(&self) -> Option<Placement> {
        let spec = &self.observed.cluster.spec;
        spec.placement.clone().or_else(|| spec.from.as_ref().and(self.resolved.placement.clone()))
    }

    /// Of a pool, or of the control plane.
    pub(super) fn placement_in(&self, pool: Option<&NodePool>) -> Placement {
        pool.and_then(|pool| self.template_in(pool).placement).or_else(|| self.cluster_placement()).unwrap_or_default()
    }

    pub(super) fn placement_of(&self, vm: &NodeVM) -> Placement {
        self.placement_in(self.pool_of(vm).map(|pool| &**pool))
    }

    pub(super) fn placement_problem(&self, groups: &[Group<'_>]) -> Option<Problem> {
        let is_asked =
            self.observed.settings.pods.is_none() && groups.iter().any(|it| it.placement != Placement::default());
        is_asked.then(|| Problem::stall(Reason::PlacementUnavailable, "placement needs a host cluster; remove it"))
    }

    /// The hosts that could get something new of the cluster. One that has come back first destroys what is stale there.
    pub(super) fn candidate_hosts(&self) -> impl Iterator<Item = &'a Host> + use<'a> {
        let (observed, on_nodes) = (self.observed, self.observed.settings.pods.is_some());
        observed
            .hosts
            .iter()
            .filter(move |host| host.is_alive() && host.status.is_node == on_nodes && host.tombstones.is_empty())
    }

    /// Whether a new VM would be welcome, and would not have to leave at once.
    pub(super) fn is_open(&self, host: &Host, placement: &Placement) -> bool {
        let is_tolerated = host.node.as_ref().zip(self.observed.settings.pods.as_ref()).is_none_or(|(node, pods)| {
            node.taints.is_empty() || node.admits(&Vec::from_iter(manifests::tolerations(pods, placement)))
        });
        is_tolerated && !host.is_cordoned() && host.matches(placement)
    }

    /// The hosts that could run a successor of `vm`.
    fn refuges(&self, vm: &NodeVM) -> impl Iterator<Item = &'a Host> {
        let (placement, spec) = (self.placement_of(vm), &vm.spec);
        self.candidate_hosts().filter(move |host| {
            self.is_open(host, &placement) && can_run(host, &spec.image, &spec.machine, spec.accelerator)
        })
    }

    /// Whether a pool's seed is meant for `host`. Any other cluster is.
    pub(super) fn may_begin_on(&self, host: &Host) -> bool {
        let allowed = self.observed.cluster.annotations().get(HOSTS_ANNOTATION);
        allowed.is_none_or(|hosts| hosts.split(',').any(|name| name == host.name))
    }

    pub(super) fn destination(
        &self,
        ground: &Ground<'_>,
        group: &Group<'_>,
        image: &str,
    ) -> Result<Destination, Problem> {
        let (observed, placement) = (self.observed, &group.placement);
        if observed.settings.pods.is_none() {
            return Ok(Destination::Host(ground.host.name.clone()));
        }
        let is_packed = |vm: &&NodeVM| !placement.spreads() && !is_leaving(vm) && !self.placement_of(vm).spreads();
        let packed = group.current.iter().copied().chain(&observed.vms).map(|vm| &**vm).filter(is_packed);
        let mut beside = packed.filter_map(|vm| observed.host(&vm.spec.host));
        let suits =
            |host: &Host| host.name == ground.host.name || can_run(host, image, &group.machine, ground.accelerator);
        if let Some(host) = beside.find(|host| !host.presence.is_lost() && self.is_open(host, placement) && suits(host))
        {
            return Ok(Destination::Host(host.name.clone()));
        }
        let is_solitary = placement.spreads() && group.pool.is_none();
        let mut hosts = Vec::from_iter(self.candidate_hosts().filter(|host| {
            can_run(host, image, &group.machine, ground.accelerator)
                && !(is_solitary && group.current.iter().any(|vm| vm.spec.host == host.name))
        }));
        // If none is open, it is the scheduler that says why.
        prefer(&mut hosts, |host| self.is_open(host, placement));
        if hosts.is_empty() {
            let need = if is_solitary { "a host of its own" } else { "a host" };
            let message = format!(
                "{} needs {need} with a running agent, the node image {image} and the accelerator {}",
                group.new_node(),
                ground.accelerator.as_str()
            );
            return Err(Problem::wait(Reason::Unschedulable, message));
        }
        Ok(Destination::AnyOf(hosts.into_iter().map(|host| host.name.clone()).collect()))
    }

    /// Why a node is to be replaced by one on another host. An only control-plane node stays on one that is drained.
    fn displaced(&self, vm: &NodeVM) -> Option<&'static str> {
        let host = self.observed.host(&vm.spec.host).filter(|host| host.node.is_some())?;
        let may_move = !vm.is_control_plane() || self.resolved.control_plane_replicas > 1;
        match host.matches(&self.placement_of(vm)) {
            false if vm.is_control_plane() && self.single_node_image().is_some() => None,
            false => Some("its host does not match placement.nodeSelector"),
            true => {
                (host.is_draining && may_move && self.refuges(vm).next().is_some()).then_some("its host is drained")
            }
        }
    }

    /// Gives up only as many nodes as are replaced side by side, and never takes that back. So a drain that is called
    /// off leaves the others where they are, and no surplus node whose disk would have to go.
    pub(super) fn move_displaced(&mut self, groups: &[Group<'a>]) {
        for group in groups {
            let moving = group.outdated.iter().filter(|vm| vm.given_up().is_some()).count();
            let displaced =
                Vec::from_iter(group.current.iter().rev().filter_map(|vm| Some((*vm, self.displaced(vm)?))));
            for (index, (vm, cause)) in displaced.into_iter().enumerate() {
                let note = format!("{} is to be replaced, since {cause}", vm.spec.node_name);
                self.upkeep.push(Problem::wait(Reason::RollingOut, &note));
                if moving + index < group.width() && !self.is_sent_away(vm) {
                    self.act_with_event(Action::GiveUp(vm.clone(), cause, None), Event::normal("NodeMoving", note));
                }
            }
        }
    }

    /// It takes the word of both APIs, since VMs work on while only their agent is down.
    fn is_lost(&self, vm: &NodeVM) -> bool {
        self.observed.presence(&vm.spec.host).is_lost() && self.api_is_up() && !self.is_ready(vm)
    }

    /// Whether nothing more is to be expected of a VM.
    pub(super) fn is_dead(&self, vm: &NodeVM) -> bool {
        vm.state() == VmState::Failed || self.is_lost(vm)
    }

    /// Without a successor, giving up a member gains nothing.
    fn is_worth_waiting_for(&self, member: &NodeVM) -> bool {
        let is_taken = |host: &Host| {
            self.placement_of(member).spreads() && self.control_planes().any(|vm| vm.spec.host == host.name)
        };
        self.observed.presence(&member.spec.host) != Presence::Removed && self.refuges(member).all(is_taken)
    }

    /// Unlike a repair, this has no brake and no back-off: the cause is known, and new nodes elsewhere mend it.
    pub(super) fn evacuate(&mut self, ground: &Ground<'_>) {
        for vm in self.observed.vms.iter().filter(|vm| ground.host.is_alive() && !is_leaving(vm)) {
            if !self.is_lost(vm) || self.is_spared(vm) || self.is_sent_away(vm) || !self.repair_settings(vm).auto_repair
            {
                continue;
            }
            if self.is_member(vm) && !self.can_do_without(vm.spec.slot) {
                self.unrepaired.push((vm.spec.slot, "etcd has no quorum without it".into()));
                continue;
            }
            if self.is_member(vm) && self.is_worth_waiting_for(vm) {
                self.unrepaired.push((vm.spec.slot, "no other host could take its place".into()));
                continue;
            }
            self.changes_members |= vm.is_control_plane();
            let note = format!("replacing {}, whose host {} is lost", vm.spec.node_name, vm.spec.host);
            let give_up = Action::GiveUp(vm.clone(), "its host is lost", Some(self.observed.now));
            self.act_with_event(give_up, Event::warning("HostLost", note));
        }
    }
}
