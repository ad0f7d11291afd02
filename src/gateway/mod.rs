//! The gateway: one process for each cluster and host. It owns the cluster's network namespace, and outlives the agent.
//!
//! It has a Tokio runtime in each of two network namespaces. The `outside` runtime is in the host's namespace. It connects
//! to upstream DNS servers and to the servers that guests dial, and runs pasta. The `inside` runtime and the main thread are
//! in the cluster's namespace, where they create taps and connect to nodes. A socket stays in the namespace in which it was
//! created, so either runtime can use the other's sockets.

mod activity;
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
mod splice;
mod takeover;
mod tcp_egress;
mod tunnel;
mod vxlan;

pub use admission::Clients;
pub use control::{Gateway, Listeners, Report};
pub use process::{Arguments, run};
pub use services::bind;
