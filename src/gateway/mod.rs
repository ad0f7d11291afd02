//! The gateway: one process for each cluster and host, which holds its network namespace and outlives the agent.
//!
//! Its threads stand on both sides. Those outside are in the host's namespace, and dial upstream DNS servers and the
//! servers that guests connect to, and run pasta. Those inside make taps and dial nodes.

mod admission;
mod api_servers;
mod control;
mod egress_check;
mod firewall;
mod forwarder;
mod pasta;
mod process;
mod relay;
mod resolvers;
mod services;
mod takeover;
mod tcp_egress;
mod tunnel;
mod vxlan;

pub use admission::Clients;
pub use control::{Gateway, Listeners, Report};
pub use process::{Arguments, run};
pub use services::bind;
