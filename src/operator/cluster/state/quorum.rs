//! etcd's members, and every question about their quorum.
//!
//! **Safety: etcd keeps its quorum.** etcd works only while more than half of its members do. If the operator took away
//! a member that the majority needs, the cluster's API would stop, and with it the only way to add a member again: the
//! cluster would be lost. So a member is drained, given up or removed only if the *other* members are a working
//! majority among themselves, a member is added only while *all* others work, and only one such change is under way.
//!
//! **Safety: the list errs towards too many members.** `status.etcdMembers` lists a node before its join begins, and
//! until its removal has been seen to succeed. A member that etcd counts but the list lacks would make every answer
//! here too hopeful. A listed member that etcd does not count only makes the operator wait.

use std::rc::Rc;

use super::NodeState;
use crate::{
    api::{
        addressing::Slot,
        conditions::Reason,
        node_vm::{TaskKind, VmState},
        upkeep::EtcdMember,
    },
    operator::problem::Problem,
};

#[derive(Clone)]
struct Member {
    record: EtcdMember,
    /// `None` if its NodeVM is gone.
    node: Option<Rc<NodeState>>,
}

#[derive(Clone)]
pub struct Quorum {
    members: Vec<Member>,
}

impl Quorum {
    pub(super) fn derive(records: &[EtcdMember], nodes: &[Rc<NodeState>]) -> Self {
        let member = |record: &EtcdMember| Member {
            record: record.clone(),
            node: nodes.iter().find(|node| node.is_control_plane && node.uid() == record.uid).cloned(),
        };
        Self { members: records.iter().map(member).collect() }
    }

    /// The quorum after `node` has been listed.
    pub fn with(&self, node: &Rc<NodeState>) -> Self {
        let mut members = self.members.clone();
        if !self.has(node) {
            let record = EtcdMember { slot: node.slot, uid: node.uid() };
            members.push(Member { record, node: Some(node.clone()) });
        }
        Self { members }
    }

    /// The quorum after a member has been removed from etcd.
    pub fn without(&self, removed: &EtcdMember) -> Self {
        Self { members: self.members.iter().filter(|member| member.record != *removed).cloned().collect() }
    }

    /// Each member, with its node unless the NodeVM is gone.
    pub fn members(&self) -> impl Iterator<Item = (&EtcdMember, Option<&Rc<NodeState>>)> {
        self.members.iter().map(|member| (&member.record, member.node.as_ref()))
    }

    /// The value for `status.etcdMembers`.
    pub fn records(&self) -> Vec<EtcdMember> {
        self.members.iter().map(|member| member.record.clone()).collect()
    }

    pub fn has(&self, node: &NodeState) -> bool {
        self.members.iter().any(|member| member.record.uid == node.uid())
    }

    pub fn has_one_member(&self) -> bool {
        self.members.len() == 1
    }

    /// The slots of the members other than the one in `slot`.
    pub fn others(&self, slot: Slot) -> impl Iterator<Item = Slot> {
        self.members.iter().map(|member| member.record.slot).filter(move |other| *other != slot)
    }

    /// The available members other than the one in `slot`.
    pub fn available_others(&self, slot: Slot) -> impl Iterator<Item = &Rc<NodeState>> {
        let nodes = self.members.iter().filter_map(|member| member.node.as_ref());
        nodes.filter(move |node| node.slot != slot && node.is_available)
    }

    fn are_all_others_available(&self, slot: Slot) -> bool {
        self.available_others(slot).count() == self.others(slot).count()
    }

    /// Whether a member may be changing etcd right now, by a task of this kind.
    fn is_running(&self, kind: TaskKind) -> bool {
        let mut nodes = self.members.iter().filter_map(|member| member.node.as_ref());
        nodes.any(|node| !node.is_dead() && node.vm.open_task().is_some_and(|task| task.kind == kind))
    }

    /// Whether the members other than the one in `slot` are a working majority among themselves.
    pub fn survives_without(&self, slot: Slot) -> bool {
        self.available_others(slot).count() * 2 > self.others(slot).count()
    }

    /// Whether `node` may begin to join etcd. A member that is still joining is not available, and so keeps others out.
    pub fn may_add(&self, node: &NodeState) -> bool {
        self.others(node.slot).next().is_some()
            && self.are_all_others_available(node.slot)
            && !self.is_running(TaskKind::RemoveMember)
    }

    /// Whether `node` may begin to drain for a scale-down or a rollout. An available member waits until all others are
    /// available too, since its departure would otherwise use up the margin for a second failure.
    pub fn may_drain(&self, node: &NodeState) -> bool {
        self.survives_without(node.slot)
            && (self.are_all_others_available(node.slot) || !node.is_available)
            && !self.is_running(TaskKind::JoinControlPlane)
    }

    /// Whether the removal of the member in `slot` from etcd may begin.
    pub fn may_remove(&self, slot: Slot) -> bool {
        self.survives_without(slot)
            && !self.is_running(TaskKind::JoinControlPlane)
            && !self.is_running(TaskKind::RemoveMember)
    }

    /// Set if so many members are gone for good that the others can never be a majority again.
    pub fn loss(&self) -> Option<Problem> {
        let nodes = self.members.iter().filter_map(|member| member.node.as_ref());
        let (left, all) = (nodes.filter(|node| node.vm.state() != VmState::Failed).count(), self.members.len());
        let message =
            format!("only {left} of etcd's {all} members are left, which is no quorum; delete the LocalCluster");
        (all > 1 && left * 2 <= all).then(|| Problem::stall(Reason::ControlPlaneLost, message))
    }
}
