//! What the operator keeps about each cluster between reconciles. None of it has to survive a restart.

use std::{collections::HashMap, sync::Mutex};

use super::{connection::Connection, live::CreatedObject, node_files::CachedObstacles, sources::CachedSources};
use crate::{
    api::{cluster::LocalCluster, ids::Uid},
    k8s::{ObjectExt, controller::lock},
    operator::node_statuses::NodeStatuses,
};

#[derive(Default)]
pub(super) struct ClusterMemory {
    pub connection: Option<Connection>,
    /// The result of the last plan, for the NodePool controller.
    pub node_statuses: Option<NodeStatuses>,
    /// The host API's message, if it refused an action of the last plan.
    pub refusal: Option<String>,
    /// The NodeVMs and ClusterSites that the operator has tried to create, and has not found missing since.
    pub created: Vec<CreatedObject>,
    pub sources: Option<CachedSources>,
    pub file_obstacles: Option<CachedObstacles>,
}

/// Keyed by UID, so that a cluster inherits nothing from an earlier one of the same name.
#[derive(Default)]
pub struct Memory(Mutex<HashMap<Uid, ClusterMemory>>);

impl Memory {
    /// Gives access to a cluster's entry, and creates it if necessary. Only a cluster's own reconcile may call this,
    /// because that removes the entry again if the cluster has gone meanwhile.
    pub(super) fn with<T>(&self, cluster: &LocalCluster, access: impl FnOnce(&mut ClusterMemory) -> T) -> T {
        access(lock(&self.0).entry(cluster.id()).or_default())
    }

    /// `None` until the cluster has been reconciled.
    pub fn node_statuses(&self, cluster: &LocalCluster) -> Option<NodeStatuses> {
        lock(&self.0).get(cluster.uid_str())?.node_statuses.clone()
    }

    pub(super) fn remove(&self, cluster: &LocalCluster) {
        lock(&self.0).remove(cluster.uid_str());
    }
}
