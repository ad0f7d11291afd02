//! The control plane's nodes, and with them etcd's members. These change one at a time, and never below a quorum.
//!
//! ```text
//! boots -> listed in status.etcdMembers -> joins as a learner -> votes -> ...
//!   ... -> drained -> removed from etcd -> no longer listed -> hands its storage over -> deleted
//! ```

use std::sync::Arc;

use super::{
    Action, Planner,
    chores::Chore,
    machines::{draining_since, is_leaving},
    rollout::Group,
};
use crate::{
    api::{
        addressing::Slot,
        conditions::{Reason, api_time},
        machine::Accelerator,
        node_vm::{NodeVM, TaskKind, TaskState, VmState},
        site::ClusterSiteStatus,
        upkeep::EtcdMember,
    },
    k8s::cache,
    operator::{events::Event, problem::Problem},
};

fn member_of(vm: &NodeVM) -> EtcdMember {
    EtcdMember { slot: vm.spec.slot, uid: cache::uid(vm).into() }
}

impl<'a> Planner<'a> {
    pub(super) fn control_planes(&self) -> impl Iterator<Item = &'a Arc<NodeVM>> + use<'a> {
        self.observed.vms.iter().filter(|vm| vm.is_control_plane())
    }

    /// The node that speaks for all: the one that is furthest along.
    pub(super) fn control_plane(&self) -> Option<&'a Arc<NodeVM>> {
        self.control_planes()
            .min_by_key(|vm| (!vm.is_provisioned(), is_leaving(vm), vm.has_begun() && vm.state() != VmState::Running))
    }

    pub(super) fn is_member(&self, vm: &NodeVM) -> bool {
        self.status.etcd_members.iter().any(|member| member.uid == cache::uid(vm))
    }

    fn vm_of(&self, member: &EtcdMember) -> Option<&'a Arc<NodeVM>> {
        self.control_planes().find(|vm| cache::uid(&***vm) == member.uid)
    }

    /// Of the members in other slots: those that work, and how many there are in all.
    pub(super) fn members_beside(&self, slot: Slot) -> (Vec<&'a Arc<NodeVM>>, usize) {
        let others = || self.status.etcd_members.iter().filter(|member| member.slot != slot);
        (
            others().filter_map(|member| self.vm_of(member)).filter(|vm| self.is_available(vm)).collect(),
            others().count(),
        )
    }

    /// Whether the other members have a quorum among themselves.
    pub(super) fn can_do_without(&self, slot: Slot) -> bool {
        let (working, all) = self.members_beside(slot);
        working.len() * 2 > all
    }

    /// Whether a member may be changing etcd by a task of this kind.
    fn is_busy_with(&self, kind: TaskKind) -> bool {
        let mut busy = self.control_planes().filter(|vm| vm.open_task().is_some_and(|task| task.kind == kind));
        busy.any(|vm| self.is_member(vm) && !self.is_dead(vm))
    }

    pub(super) fn has_failing_api_server(&self, vm: &NodeVM) -> bool {
        // A gateway that is cut off says that of all but its own.
        let fails = |site: &ClusterSiteStatus| site.failing_api_servers.contains(&vm.spec.slot);
        vm.is_control_plane() && self.site_reports().into_iter().map(fails).min() == Some(true)
    }

    /// The API servers behind the stable address, with the newest version first.
    pub(super) fn serving_slots(&self) -> Vec<Slot> {
        let serves = |vm: &&Arc<NodeVM>| vm.is_provisioned() && (self.is_member(vm) || !is_leaving(vm));
        let mut all = Vec::from_iter(self.control_planes().filter(serves));
        if all.iter().any(|vm| !is_leaving(vm) && vm.state() == VmState::Running && !self.has_failing_api_server(vm)) {
            all.retain(|vm| !is_leaving(vm));
        }
        all.sort_by_key(|vm| self.has_old_version(vm));
        if all.is_empty() { vec![Slot::FIRST] } else { all.iter().map(|vm| vm.spec.slot).collect() }
    }

    /// A new cluster, a fork and a cluster of an earlier release have the members that they began with.
    pub(super) fn note_initialization(&mut self) {
        if self.control_planes().any(|vm| vm.is_provisioned()) {
            self.status.initialized_at.get_or_insert(api_time(self.observed.now));
        }
        if self.status.initialized_at.is_some() && self.status.etcd_members.is_empty() {
            self.status.etcd_members =
                self.control_planes().filter(|vm| vm.is_provisioned()).map(|vm| member_of(vm)).collect();
        }
    }

    /// Lists the node as a member, if it is its turn to join.
    pub(super) fn admit_member(&mut self, vm: &NodeVM) -> bool {
        let (slot, (working, all)) = (vm.spec.slot, self.members_beside(vm.spec.slot));
        let is_changing = self.is_busy_with(TaskKind::RemoveMember) || self.changes_members;
        if is_changing || all == 0 || working.len() < all {
            return false;
        }
        let first =
            working.iter().find(|it| it.spec.slot == Slot::FIRST && it.spec.accelerator == Accelerator::Emulated);
        let elect = Chore {
            kind: TaskKind::ElectLeaders,
            subject: String::new(),
            peer: None,
            event: Event::normal(
                "ScalingControlPlane",
                format!("preparing the control plane for control-plane-{slot}"),
            ),
            reason: Reason::ScalingControlPlane,
        };
        self.changes_members = true;
        if first.is_some_and(|first| !self.see_to(first, elect)) {
            return false;
        }
        if !self.is_member(vm) {
            self.status.etcd_members.push(member_of(vm));
        }
        true
    }

    /// Takes the next member out of etcd whose node is drained or gone.
    fn remove_a_member(&mut self) {
        let members = self.status.etcd_members.clone();
        let is_due = |member: &EtcdMember| match self.vm_of(member) {
            Some(vm) => !cache::is_deleting(&**vm) && self.drained(vm).is_some(),
            None => true,
        };
        let due = Vec::from_iter(members.into_iter().filter(is_due));
        let chore = |member: &EtcdMember| Chore {
            kind: TaskKind::RemoveMember,
            subject: member.uid.clone(),
            peer: Some(member.slot),
            event: Event::normal("MemberRemoved", format!("removing control-plane-{} from etcd", member.slot)),
            reason: Reason::ScalingControlPlane,
        };
        // One that has begun is seen through, by the node that began it.
        let begun = self.status.etcd_members.iter().find_map(|member| {
            let is_on_it = |vm: &&Arc<NodeVM>| {
                chore(member).on(vm).is_some()
                    && self.is_member(vm)
                    && !self.is_dead(vm)
                    && vm.task_state() != Some(TaskState::Failed)
            };
            Some((member.clone(), self.control_planes().find(is_on_it)?))
        });
        let next = || {
            let is_quiet = !self.is_busy_with(TaskKind::JoinControlPlane) && !self.is_busy_with(TaskKind::RemoveMember);
            let member = due.iter().find(|member| is_quiet && self.can_do_without(member.slot))?;
            let (working, _) = self.members_beside(member.slot);
            let doer = working.into_iter().min_by_key(|vm| (chore(member).on(vm).is_none(), is_leaving(vm)))?;
            Some((member.clone(), doer))
        };
        match (begun.or_else(next), due.first()) {
            (Some((member, doer)), _) => {
                self.changes_members = true;
                if self.see_to(doer, chore(&member)) {
                    self.status.etcd_members.retain(|other| *other != member);
                }
            }
            (None, Some(member)) => self.upkeep.push(Problem::wait(
                Reason::ScalingControlPlane,
                format!("control-plane-{} leaves etcd once the other members have a quorum without it", member.slot),
            )),
            (None, None) => {}
        }
    }

    /// The node that is to leave next, because there are too many or because its successor has joined.
    fn surplus_control_plane(&self, group: &Group<'a>) -> Option<&'a Arc<NodeVM>> {
        let vm = match group.current.len() > group.replicas {
            true => group.current.last(),
            false if group.staying() > group.replicas && group.current.iter().all(|vm| self.is_available(vm)) => {
                group.outdated.last()
            }
            false => None,
        }?;
        let (working, all) = self.members_beside(vm.spec.slot);
        let is_safe = self.can_do_without(vm.spec.slot) && (working.len() == all || !self.is_available(vm));
        let is_quiet =
            !self.control_planes().any(|vm| is_leaving(vm)) && !self.is_busy_with(TaskKind::JoinControlPlane);
        (!vm.has_begun() || is_safe && is_quiet && !self.is_spared(vm)).then_some(*vm)
    }

    pub(super) fn shrink_control_plane(&mut self, group: &Group<'a>) {
        if let Some(vm) = self.surplus_control_plane(group) {
            self.changes_members = true;
            self.remove(vm);
        }
        if self.status.initialized_at.is_none() {
            return;
        }
        self.remove_a_member();
        for vm in self.control_planes().filter(|vm| is_leaving(vm) && !cache::is_deleting(&***vm)) {
            let has_volumes = vm.spec.slot == self.storage().slot;
            if self.is_member(vm) || has_volumes && !self.gives_up_volumes(vm) {
                continue;
            }
            if has_volumes && vm.given_up().is_none() {
                self.act(Action::GiveUp(vm.clone(), "its volumes could not be copied", draining_since(vm)));
            } else {
                let note = format!("removing {}, which has left etcd", vm.spec.node_name);
                self.act_with_event(Action::DeleteVm(vm.clone()), Event::normal("NodeRemoved", note));
            }
        }
    }

    /// Whether so many members are gone for good that the others can never have a quorum.
    pub(super) fn lost_quorum(&self) -> Option<Problem> {
        let members = &self.status.etcd_members;
        let left =
            members.iter().filter_map(|member| self.vm_of(member)).filter(|vm| vm.state() != VmState::Failed).count();
        let message = format!(
            "only {left} of etcd's {} members are left, which is no quorum; delete the LocalCluster",
            members.len()
        );
        (members.len() > 1 && left * 2 <= members.len()).then(|| Problem::stall(Reason::ControlPlaneLost, message))
    }
}
