//! A cluster's network namespace: its bridge, taps and filter. All of it acts on the calling thread's namespace.

pub mod bridge;
pub mod diversion;
pub mod filter;
pub mod host_addresses;
pub mod lan;
pub mod peers;
pub mod rate_limit;
pub mod socket_owners;
pub mod tap;

/// The bridge that joins the nodes.
pub const BRIDGE: &str = "nodes";
/// The interface by which a gateway reaches its cluster's other gateways.
pub const PEERS: &str = "peers";
/// pasta's interface, by which all traffic except TCP leaves the cluster.
pub const PASTA: &str = "out";
/// The interface on which the gateway gets the SYNs of outbound TCP connections, and gives back those that it relays.
pub const RELAY: &str = "relay";
/// The interface to which the gateway writes the SYNs of the connections that it refuses.
const REFUSED: &str = "refused";
