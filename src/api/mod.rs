//! The resource types, with their defaults, validation and conditions. Nothing here does I/O.

pub mod addressing;
pub mod claim;
pub mod cluster;
pub mod cluster_pool;
pub mod conditions;
pub mod crd;
pub mod fault;
pub mod health;
pub mod host_snapshot;
pub mod ids;
pub mod image;
pub mod impairment;
pub mod kubeadm;
pub mod machine;
pub mod names;
pub mod node_setup;
pub mod node_vm;
pub mod origin;
pub mod overhead;
pub mod placement;
pub mod pool;
pub mod ports;
pub mod quota;
pub mod reference;
pub(crate) mod rules;
pub mod sealing;
pub mod site;
pub mod snapshot;
pub mod text;
pub mod tuning;
pub mod unconfirmed;
pub mod units;
pub mod upkeep;
pub mod version;
pub mod vm_host;
pub mod workloads;

pub use k8s_openapi::jiff::{SignedDuration, Timestamp};

/// `status.observedGeneration` of an object that no controller has seen.
const fn never_observed() -> i64 {
    -1
}
