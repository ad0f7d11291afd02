//! What is true of a cluster, derived once from what was observed. Nothing here changes afterwards, plans an action,
//! or knows of a planning step.
//!
//! [`ClusterState`] is the whole, [`NodeState`] one node, and [`Quorum`] etcd's members. The other files answer
//! questions that several steps ask.

pub mod addons;
pub mod certificates;
mod cluster;
pub mod faults;
mod fork;
mod group;
pub mod images;
mod inheritance;
mod lifetime;
mod node;
pub mod pools;
mod quorum;
mod rollback;
pub mod sites;
pub mod sleep;
pub mod slots;
mod upgrade;
pub mod usage;

pub use cluster::{ClusterState, Goal};
pub use fork::{Fork, Prerequisite};
pub use group::Group;
pub use node::{MAX_TRIES, NodePhase, NodeState, draining_since};
#[cfg(test)]
pub use node::{has_given_up, is_leaving};
pub use quorum::Quorum;
