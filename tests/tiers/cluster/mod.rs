//! The cluster tier, on real VMs. The sample is booted and snapshotted once, and every other test gets a fork of it.
//!
//! A new test begins with `let fork = Cluster::fork_of_sample();`. [`sample`] says what the fork has, and [`saved`]
//! when the snapshot of an earlier run is reused.
//!
//! Tests run in the order of their names. `boot` has to come first, or a whole run boots the sample twice.

mod boot;
mod clients;
mod dns;
mod fixture;
pub mod forks;
mod network;
pub mod nodes;
mod power;
pub mod sample;
mod saved;
mod services;
mod sleep;
pub mod work;

pub use fixture::Cluster;
pub use sample::VOLUME_POD;
pub use work::web_pod;

pub const NODES: [&str; 3] = ["control-plane-0", "worker-1", "worker-2"];
/// Where clusters are published. It is not loopback, so that they can be tried from another machine.
const PUBLISHED: &str = "198.51.100.2";
/// The flag that makes the operator poll a cluster instead of watching it, as it does for most of a thousand clusters.
pub const POLLING: &str = "--watched-clusters=0";
/// A timeout in seconds, for anything that starts a pod on an emulated node.
pub const TIMEOUT: u64 = 600;
