//! Creating a cluster's network namespace and its bridge.

use ipnet::Ipv4Net;
use rustix::thread::UnshareFlags;

use super::BRIDGE;
use crate::{
    api::addressing::Ranges,
    host::{Context, Result, program, tools},
};

/// The bridge's MAC address is fixed, so that guests' ARP entries stay valid as taps come and go.
const BRIDGE_MAC: &str = "52:54:00:6e:6c:01";

/// Moves the calling thread, and no other, into a new network namespace.
pub fn enter_new_namespace() -> Result<()> {
    // SAFETY: the descriptor table stays shared.
    unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWNET) }.doing("make a network namespace")
}

/// Runs `ip` commands in one batch, which stops at the first that fails.
pub(super) fn ip(commands: &[String]) -> Result<()> {
    ip_output(commands).map(drop)
}

/// Like [`ip`], and returns what the commands print.
pub(super) fn ip_output(commands: &[String]) -> Result<String> {
    program::run(program::command(tools::IP.path()?).args(["-batch", "-"]), &(commands.join("\n") + "\n"))
}

/// Gives the gateway one more address on the bridge.
pub fn add_address(address: Ipv4Net) -> Result<()> {
    ip(&[format!("address replace {address} dev {BRIDGE}")])
}

/// Sets up the bridge, with the gateway's two addresses and a route to the pods of every slot.
///
/// A bridge that an earlier gateway has left in the namespace is kept, since the taps of running VMs are on it.
pub fn create(ranges: &Ranges) -> Result<()> {
    std::fs::write("/proc/sys/net/ipv4/ip_forward", "1").doing("turn on forwarding in the cluster's namespace")?;
    if ip_output(&["link show type bridge".into()])?.trim().is_empty() {
        ip(&[format!("link add {BRIDGE} address {BRIDGE_MAC} type bridge")])?;
    }
    let mut commands = vec![
        "link set lo up".into(),
        format!("address replace {} dev {BRIDGE}", ranges.on_link(ranges.gateway())),
        format!("address replace {} dev {BRIDGE}", ranges.on_link(ranges.control_plane())),
        format!("link set {BRIDGE} up"),
    ];
    for slot in ranges.slots() {
        commands.push(format!("route replace {} via {}", ranges.pod_subnet(slot), ranges.node(slot)));
    }
    ip(&commands)
}
