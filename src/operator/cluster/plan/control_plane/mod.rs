//! What only the control plane needs: taking nodes out of etcd, moving the shared volumes, and renewing certificates.
//!
//! ```text
//! boots -> listed in status.etcdMembers -> joins as a learner -> votes -> ...
//!   ... -> drained -> removed from etcd -> no longer listed -> hands the volumes over -> deleted
//! ```
//!
//! The first line is the work of `guests/join.rs`. Whether a change is safe, [`Quorum`] says.

mod members;
mod renewal;
mod storage;

use super::{PlanBuilder, infrastructure::InfrastructureReport, repair::RepairReport};
use crate::{
    api::upkeep::{StorageServer, StorageState},
    operator::{
        cluster::state::{ClusterState, Quorum},
        problem::Problem,
    },
};

pub struct ControlPlaneReport {
    /// etcd's members, without one whose removal has just been seen to succeed.
    pub quorum: Quorum,
    /// Whether this plan already changes or disturbs etcd's members, so that no node may join it.
    pub changes_etcd: bool,
    /// The node that has the shared volumes from now on.
    pub storage_server: StorageServer,
    /// Whether the session is to list the volumes that have lost their data.
    pub looks_for_lost_volumes: bool,
    /// What is under way, or cannot be done.
    pub problems: Vec<Problem>,
}

pub fn plan(
    cluster: &ClusterState,
    infrastructure: &InfrastructureReport,
    repair: &RepairReport,
    plan: &mut PlanBuilder,
) -> ControlPlaneReport {
    if !cluster.is_awake() {
        let storage_server = cluster.storage_server();
        return ControlPlaneReport {
            quorum: cluster.quorum.clone(),
            changes_etcd: false,
            storage_server,
            looks_for_lost_volumes: cluster.status.has_lost_volumes && storage_server.state == StorageState::Serving,
            problems: Vec::new(),
        };
    }
    let members = members::shrink(cluster, plan);
    let storage = storage::plan(cluster, infrastructure, &members.quorum, plan);
    let renewing = renewal::plan(cluster, plan);
    ControlPlaneReport {
        quorum: members.quorum,
        changes_etcd: repair.disturbs_etcd || members.is_changing,
        storage_server: storage.server,
        looks_for_lost_volumes: storage.looks_for_lost_volumes,
        problems: members.problem.into_iter().chain(storage.problems).chain(renewing).collect(),
    }
}
