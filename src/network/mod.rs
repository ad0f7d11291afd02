//! A cluster's network namespace: its bridge, taps and filter. All of it acts on the calling thread's namespace.

pub mod bridge;
pub mod filter;
pub mod lan;
pub mod peers;
pub mod tap;

/// The bridge that joins the nodes.
pub const BRIDGE: &str = "nodes";
/// The interface by which a gateway reaches its cluster's other gateways.
pub const PEERS: &str = "peers";
/// The interface that leads out, through pasta.
pub const WAY_OUT: &str = "out";
