//! What the cluster controller found out about each node. The NodePool controller writes its statuses from this.

use std::collections::BTreeMap;

use super::problem::Problem;
use crate::api::{ids::Uid, node_vm::PoolRef};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeStatuses {
    /// The generation of each pool, by its UID, that these statuses were computed for.
    pub pools: BTreeMap<Uid, i64>,
    /// What keeps the whole cluster from getting its nodes.
    pub obstacle: Option<Problem>,
    pub nodes: Vec<NodeStatus>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct NodeStatus {
    pub name: String,
    pub pool: Option<PoolRef>,
    pub leaving: bool,
    /// Whether the node's VM runs, and the nested API says that the node has joined and is Ready.
    pub ready: bool,
    /// Whether the Node has the wanted labels and taints.
    pub up_to_date: bool,
    pub problem: Option<Problem>,
}
