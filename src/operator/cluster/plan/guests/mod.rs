//! The tasks that run inside the VMs: kubeadm's init and join, and later changes to a node. A node runs one task at a
//! time, and the order here is their priority.

mod cert_names;
mod dns_repair;
mod join;
mod secrets;
mod settings;

use super::{PlanBuilder, control_plane::ControlPlaneReport, infrastructure::InfrastructureReport};
use crate::{
    api::ids::Uid,
    operator::{
        cluster::state::{ClusterState, Quorum},
        problem::Problem,
    },
};

pub use dns_repair::dns_repair_obstacle;
pub use settings::settings_problem;

pub struct GuestsReport {
    /// etcd's members, with a node that has just been listed.
    pub quorum: Quorum,
    /// Whether this plan starts a worker's join, or makes the token for one.
    pub starts_a_join: bool,
    /// The UIDs of the CoreDNS pods whose repair has begun.
    pub dns_repairs: Vec<Uid>,
    /// What is under way, or cannot be done.
    pub problems: Vec<Problem>,
}

pub fn plan(
    cluster: &ClusterState,
    infrastructure: &InfrastructureReport,
    control_plane: &ControlPlaneReport,
    plan: &mut PlanBuilder,
) -> GuestsReport {
    let joins = join::plan(cluster, infrastructure, control_plane, plan);
    let secrets = secrets::plan(cluster, infrastructure, &joins.quorum, control_plane.storage_server, plan);
    settings::plan(cluster, infrastructure, plan);
    let dns_repairs = dns_repair::plan(cluster, infrastructure, plan);
    let cert_names = cert_names::plan(cluster, infrastructure, plan);
    GuestsReport {
        quorum: joins.quorum,
        starts_a_join: joins.starts_a_worker || secrets.makes_a_join_token,
        dns_repairs,
        problems: [joins.problems, cert_names].concat(),
    }
}
