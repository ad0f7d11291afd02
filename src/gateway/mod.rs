//! The gateway: one process for each cluster and host, which holds its network namespace and outlives the agent.
//!
//! Its threads stand on both sides. Those outside are in the host's namespace, and dial upstream DNS servers and run
//! pasta. Those inside make taps and dial nodes.

mod api_servers;
mod control;
mod forwarder;
mod process;
mod relay;
mod services;
mod tunnel;
mod vxlan;
mod way_out;

pub use control::{Gateway, Listeners, Report};
pub use process::{Arguments, run};
pub use services::bind;
