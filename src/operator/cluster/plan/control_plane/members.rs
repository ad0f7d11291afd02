//! Taking control-plane nodes away, one at a time: drain it, remove it from etcd, and delete it.

use std::rc::Rc;

use crate::{
    api::{
        conditions::Reason,
        node_vm::{TaskKind, TaskState},
        upkeep::EtcdMember,
    },
    operator::{
        cluster::{
            plan::{
                PlanBuilder,
                removal::{self, DrainProgress},
                tasks::{Work, await_task},
            },
            state::{ClusterState, NodePhase, NodeState, Quorum, draining_since},
        },
        events::Event,
        hosts::Presence,
        problem::Problem,
    },
};

pub struct MembersReport {
    pub quorum: Quorum,
    pub is_changing: bool,
    pub problem: Option<Problem>,
}

pub fn shrink(cluster: &ClusterState, plan: &mut PlanBuilder) -> MembersReport {
    let surplus = surplus_node(cluster);
    if let Some(node) = surplus {
        removal::remove(cluster, node, plan);
    }
    if !cluster.is_initialized() {
        return MembersReport { quorum: cluster.quorum.clone(), is_changing: surplus.is_some(), problem: None };
    }
    let report = remove_a_member(cluster, plan);
    delete_former_members(cluster, &report.quorum, plan);
    MembersReport { is_changing: report.is_changing || surplus.is_some(), ..report }
}

/// The node that is to leave now, because there are too many or because its successor works.
fn surplus_node<'a>(cluster: &'a ClusterState) -> Option<&'a Rc<NodeState>> {
    let group = cluster.control_plane_group();
    let node = if group.current.len() > group.replicas {
        group.current.last()?
    } else if group.staying() > group.replicas && group.current.iter().all(|node| node.is_available) {
        group.outdated.last()?
    } else {
        return None;
    };
    let is_only_one = cluster.control_plane_nodes().all(|node| !node.is_leaving());
    let may_drain = is_only_one && cluster.quorum.may_drain(node) && !node.is_named_by_fault;
    (node.phase == NodePhase::New || may_drain).then_some(node)
}

fn removal_of(member: &EtcdMember) -> Work {
    Work::Once { kind: TaskKind::RemoveMember, subject: member.uid.as_str().into(), peer: Some(member.slot) }
}

/// A removal that has begun and has not failed, with the node that runs it. That node sees it through.
fn begun_removal<'a>(cluster: &'a ClusterState) -> Option<(&'a EtcdMember, &'a Rc<NodeState>)> {
    cluster.quorum.members().find_map(|(member, _)| {
        let work = removal_of(member);
        let runner = cluster.control_plane_nodes().find(|node| {
            let is_on_it = work.last_try(node).is_some_and(|last| last.state() != Some(TaskState::Failed));
            is_on_it && cluster.quorum.has(node) && !node.is_dead()
        });
        Some((member, runner?))
    })
}

/// Takes the next member out of etcd whose node is drained or gone. Another member runs that task.
fn remove_a_member(cluster: &ClusterState, plan: &mut PlanBuilder) -> MembersReport {
    let quorum = &cluster.quorum;
    let mut due = Vec::new();
    for (member, node) in quorum.members() {
        match node.map(|node| removal::drain_progress(cluster, node)) {
            None | Some(Some(DrainProgress::Over(_))) => due.push(member),
            Some(Some(DrainProgress::Waiting { deadline: Some(deadline) })) => plan.wake_at(deadline),
            Some(_) => {}
        }
    }
    let next = || {
        let member = *due.iter().find(|member| quorum.may_remove(member.slot))?;
        let (work, others) = (removal_of(member), quorum.available_others(member.slot));
        Some((member, others.min_by_key(|node| (work.last_try(node).is_none(), node.is_leaving()))?))
    };
    let Some((member, runner)) = begun_removal(cluster).or_else(next) else {
        let problem = due.first().map(|member| {
            let message =
                format!("control-plane-{} leaves etcd once the other members have a quorum without it", member.slot);
            Problem::wait(Reason::ScalingControlPlane, message)
        });
        return MembersReport { quorum: quorum.clone(), is_changing: false, problem };
    };
    let event = Event::normal("MemberRemoved", format!("removing control-plane-{} from etcd", member.slot));
    match await_task(cluster, runner, &removal_of(member), Reason::ScalingControlPlane, event, plan) {
        Ok(()) => {
            let quorum = quorum.without(member);
            plan.record(|status| status.etcd_members = quorum.records());
            MembersReport { quorum, is_changing: true, problem: None }
        }
        Err(problem) => MembersReport { quorum: quorum.clone(), is_changing: true, problem: Some(problem) },
    }
}

/// Deletes the draining nodes that have left etcd.
///
/// **Safety: the volumes' server keeps its disk until its data is copied.** It has the only copy of the shared volumes. So
/// it is deleted only after another node has become the server, or if [`can_go_without_copy`]; and then it is given up
/// first, so that whatever is left of its disk is kept.
fn delete_former_members(cluster: &ClusterState, quorum: &Quorum, plan: &mut PlanBuilder) {
    for node in cluster.control_plane_nodes().filter(|node| node.phase == NodePhase::Draining && !quorum.has(node)) {
        let has_volumes = node.slot == cluster.storage_server().slot;
        if has_volumes && !can_go_without_copy(node) {
            continue;
        }
        if has_volumes && node.vm.given_up().is_none() {
            removal::give_up(node, "its volumes could not be copied", draining_since(&node.vm), None, plan);
        } else {
            let event = Event::normal("NodeRemoved", format!("removing {}, which has left etcd", node.name));
            removal::delete(node, Some(event), plan);
        }
    }
}

/// Whether the volumes' server is dead for good. While its disk may still come back, that is the user's choice.
fn can_go_without_copy(server: &NodeState) -> bool {
    let is_gone = server.vm.reason() == Some(Reason::DiskLost) || server.host_presence == Presence::Removed;
    server.is_dead() && (is_gone || server.template.repair.may_replace())
}
