//! The nodes that leave a host which is drained or lost. No user has asked to destroy their disks, so those are kept.

use super::RepairReport;
use crate::{
    api::conditions::Reason,
    operator::{
        cluster::{
            observe::Host,
            plan::{PlanBuilder, infrastructure::InfrastructureReport, removal},
            state::{ClusterState, NodeState, images},
        },
        events::Event,
        hosts::Presence,
        platform::Platform,
        problem::Problem,
    },
};

/// The hosts that could run a successor of `node`.
fn eligible_hosts<'a>(cluster: &'a ClusterState, platform: &dyn Platform, node: &NodeState) -> Vec<&'a Host> {
    let (spec, mut hosts) = (&node.vm.spec, platform.candidate_hosts(cluster.observed));
    hosts.retain(|host| {
        platform.admits(host, &node.placement) && images::can_run(host, &spec.image, &spec.machine, spec.accelerator)
    });
    hosts
}

/// Why `node` is to be replaced by one on another host. A control plane of one node stays on a host that is drained.
fn displacement(cluster: &ClusterState, platform: &dyn Platform, node: &NodeState) -> Option<&'static str> {
    let host = cluster.observed.host(&node.vm.spec.host).filter(|host| host.node.is_some())?;
    if !host.matches(&node.placement) {
        return Some("its host does not match placement.nodeSelector");
    }
    let may_move = !node.is_control_plane || cluster.resolved.control_plane_replicas > 1;
    let moves = host.is_draining && may_move && !eligible_hosts(cluster, platform, node).is_empty();
    moves.then_some("its host is drained")
}

/// Gives up only as many nodes as a rollout replaces side by side, and never takes that back. So a host's drain that is
/// called off leaves the other nodes where they are, and leaves no surplus node whose disk would have to go.
pub fn move_displaced_nodes(cluster: &ClusterState, platform: &dyn Platform, plan: &mut PlanBuilder) -> Vec<Problem> {
    let mut problems = Vec::new();
    for group in &cluster.groups {
        let at_once = (group.rollout.max_surge + group.rollout.max_unavailable) as usize;
        let moving = group.outdated.iter().filter(|node| node.vm.given_up().is_some()).count();
        let displaced =
            group.current.iter().rev().filter_map(|node| Some((node, displacement(cluster, platform, node)?)));
        for (index, (node, cause)) in displaced.enumerate() {
            let note = format!("{} is to be replaced, since {cause}", node.name);
            problems.push(Problem::wait(Reason::RollingOut, &note));
            if moving + index < at_once && !plan.removes(node) {
                removal::give_up(node, cause, None, Some(Event::normal("NodeMoving", note)), plan);
            }
        }
    }
    problems
}

/// Giving up an etcd member gains nothing if no successor can be placed, and its host may still come back.
fn is_worth_waiting_for(cluster: &ClusterState, platform: &dyn Platform, member: &NodeState) -> bool {
    let is_taken = |host: &Host| {
        member.placement.spreads() && cluster.control_plane_nodes().any(|it| it.vm.spec.host == host.name)
    };
    member.host_presence != Presence::Removed && eligible_hosts(cluster, platform, member).into_iter().all(is_taken)
}

/// Unlike the repair of an unhealthy node, this has no limit and no back-off: the cause is known, and new nodes on other
/// hosts mend it.
pub fn replace_lost_nodes(
    cluster: &ClusterState,
    platform: &dyn Platform,
    infrastructure: &InfrastructureReport,
    plan: &mut PlanBuilder,
) -> RepairReport {
    let mut report = RepairReport::default();
    for node in cluster.staying_nodes().filter(|node| node.is_host_lost && infrastructure.home.is_alive()) {
        if node.is_named_by_fault || !node.template.repair.auto_repair || plan.removes(node) {
            continue;
        }
        let is_member = cluster.quorum.has(node);
        if is_member && !cluster.quorum.survives_without(node.slot) {
            report.withheld.push((node.slot, "etcd has no quorum without it".into()));
        } else if is_member && is_worth_waiting_for(cluster, platform, node) {
            report.withheld.push((node.slot, "no other host could take its place".into()));
        } else {
            report.disturbs_etcd |= node.is_control_plane;
            let note = format!("replacing {}, whose host {} is lost", node.name, node.vm.spec.host);
            removal::give_up(node, "its host is lost", Some(cluster.now), Some(Event::warning("HostLost", note)), plan);
        }
    }
    report
}
