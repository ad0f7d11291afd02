//! Handing the shared volumes, the loaded images and the registry from one control-plane node to the next.

use std::rc::Rc;

use crate::{
    api::{
        conditions::Reason,
        node_vm::TaskKind,
        upkeep::{StorageServer, StorageState},
    },
    operator::{
        cluster::{
            plan::{
                PlanBuilder,
                infrastructure::InfrastructureReport,
                tasks::{Work, await_task},
            },
            state::{ClusterState, NodePhase, NodeState, Quorum},
        },
        events::Event,
        problem::Problem,
    },
};

pub struct StorageReport {
    pub server: StorageServer,
    pub looks_for_lost_volumes: bool,
    pub problems: Vec<Problem>,
}

pub fn plan(
    cluster: &ClusterState,
    infrastructure: &InfrastructureReport,
    quorum: &Quorum,
    plan: &mut PlanBuilder,
) -> StorageReport {
    let (mut server, mut has_lost_volumes) = (cluster.storage_server(), cluster.status.has_lost_volumes);
    let mut problems = Vec::new();
    if !cluster.is_initialized() {
        return StorageReport { server, looks_for_lost_volumes: false, problems };
    }
    let node_of = |server: StorageServer| cluster.control_plane_nodes().find(|node| node.slot == server.slot);
    let old = node_of(server);
    if old.is_none_or(|old| old.phase == NodePhase::Draining && !quorum.has(old)) {
        match hand_over(cluster, old, plan) {
            Ok(successor) => server = successor,
            Err(problem) => problems.push(problem),
        }
        has_lost_volumes |= old.is_none() && problems.is_empty();
    }
    if let Some(node) = node_of(server).filter(|node| !node.is_leaving() && server.state != StorageState::Serving) {
        match serve(cluster, infrastructure, quorum, node, server.state, plan) {
            Ok(()) => server.state = StorageState::Serving,
            Err(problem) => problems.push(problem),
        }
    }
    // The new server labels the volumes whose data it lacks, so they can be listed only once it serves.
    if has_lost_volumes && server.state == StorageState::Serving {
        let lost = cluster.observed.nested.lost_volumes.as_deref();
        has_lost_volumes = lost != Some(&[]);
        problems.extend(lost_volumes_problem(lost));
    }
    plan.record(|status| {
        status.has_lost_volumes = has_lost_volumes;
        if server != cluster.storage_server() {
            status.storage_server = Some(server);
        }
    });
    StorageReport {
        server,
        looks_for_lost_volumes: has_lost_volumes && server.state == StorageState::Serving,
        problems,
    }
}

fn about(server: &NodeState, kind: TaskKind) -> Work {
    Work::Once { kind, subject: server.uid().into(), peer: Some(server.slot) }
}

/// Prefers a node that is to stay, so that the data moves only once, and then one that has begun to copy it.
///
/// A node with a copy from an earlier server comes last. If the current server is lost, that copy would pass for its data.
fn successor<'a>(cluster: &'a ClusterState) -> Option<&'a Rc<NodeState>> {
    let candidates = cluster.control_plane_nodes().filter(|node| !node.is_leaving() && node.is_available);
    candidates.min_by_key(|node| {
        let fetch = node.vm.last_tries().find(|last| last.task.kind == TaskKind::FetchStorage);
        let is_fetching = fetch.is_some_and(|last| last.task.peer == Some(cluster.storage_server().slot));
        (fetch.is_some() && !is_fetching, node.outdated(&node.vm.spec.machine).is_some(), !is_fetching)
    })
}

/// Copies the data from the `old` server, unless its NodeVM is gone, and returns the new server once that is done.
fn hand_over(
    cluster: &ClusterState,
    old: Option<&Rc<NodeState>>,
    plan: &mut PlanBuilder,
) -> Result<StorageServer, Problem> {
    let waiting =
        || Problem::wait(Reason::MovingStorage, "the volumes are waiting for a control-plane node to move to");
    let new = successor(cluster).ok_or_else(waiting)?;
    let Some(old) = old else { return Ok(StorageServer { slot: new.slot, state: StorageState::Lost }) };
    if old.is_dead() {
        let message = format!(
            "the volumes, loaded images and registry are only on {}, on {}, and are copied once it runs again. \
             To go on without them, set controlPlane.repairAction to Replace",
            old.name, old.vm.spec.host
        );
        return Err(Problem::wait(Reason::VolumesUnavailable, message));
    }
    let event =
        |doing: &str| Event::normal("MovingStorage", format!("{doing} the volumes of {} for {}", old.name, new.name));
    await_task(cluster, old, &about(old, TaskKind::ExportStorage), Reason::MovingStorage, event("freezing"), plan)?;
    await_task(cluster, new, &about(old, TaskKind::FetchStorage), Reason::MovingStorage, event("copying"), plan)?;
    Ok(StorageServer { slot: new.slot, state: StorageState::Moved })
}

fn serve(
    cluster: &ClusterState,
    infrastructure: &InfrastructureReport,
    quorum: &Quorum,
    server: &NodeState,
    state: StorageState,
    plan: &mut PlanBuilder,
) -> Result<(), Problem> {
    let name = &server.name;
    let event = match state {
        StorageState::Lost => Event::warning(
            "VolumesLost",
            format!("the volumes, loaded images and registry were lost with their server; {name} serves new ones"),
        ),
        _ => Event::normal("MovingStorage", format!("serving the volumes from {name}")),
    };
    // The old server has the volumes' address until its VM is gone.
    let has_old_server = cluster.control_plane_nodes().any(|node| node.is_leaving() && !quorum.has(node));
    if has_old_server || infrastructure.registry_config.is_none() {
        return Err(Problem::wait(Reason::MovingStorage, event.note));
    }
    await_task(cluster, server, &about(server, TaskKind::ServeStorage), Reason::MovingStorage, event, plan)
}

/// `lost` has the claims of the volumes without data, once those are known.
fn lost_volumes_problem(lost: Option<&[String]>) -> Option<Problem> {
    match lost {
        None => Some(Problem::wait(Reason::MovingStorage, "looking for volumes that have lost their data")),
        Some([]) => None,
        Some(claims) => Some(Problem::stall(
            Reason::VolumesLost,
            format!(
                "these volumes lost their data with their server, and do not mount until you delete and recreate them: {}",
                claims.join(", ")
            ),
        )),
    }
}
