//! Making the namespace and its bridge.

use ipnet::Ipv4Net;
use rustix::thread::UnshareFlags;

use super::BRIDGE;
use crate::{
    api::addressing::Ranges,
    host::{Context, Result, program, tools},
};

/// Fixed, so that guests' ARP entries hold as taps come and go.
const BRIDGE_MAC: &str = "52:54:00:6e:6c:01";

/// Moves the calling thread, and no other, into a new network namespace.
pub fn enter_new_namespace() -> Result<()> {
    // SAFETY: the descriptor table stays shared.
    unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWNET) }.doing("make a network namespace")
}

pub(super) fn ip(commands: &[String]) -> Result<()> {
    program::run(program::command(tools::IP.path()?).args(["-batch", "-"]), &(commands.join("\n") + "\n")).map(drop)
}

/// Gives the gateway one more address.
pub fn hold(address: Ipv4Net) -> Result<()> {
    ip(&[format!("address replace {address} dev {BRIDGE}")])
}

/// Makes the bridge, with the gateway's two addresses and a route to the pods of every slot.
pub fn create(ranges: &Ranges) -> Result<()> {
    std::fs::write("/proc/sys/net/ipv4/ip_forward", "1").doing("turn on forwarding in the cluster's namespace")?;
    let mut commands = vec![
        "link set lo up".into(),
        format!("link add {BRIDGE} address {BRIDGE_MAC} type bridge"),
        format!("address add {} dev {BRIDGE}", ranges.on_link(ranges.gateway())),
        format!("address add {} dev {BRIDGE}", ranges.on_link(ranges.control_plane())),
        format!("link set {BRIDGE} up"),
    ];
    commands
        .extend(ranges.slots().map(|slot| format!("route add {} via {}", ranges.pod_subnet(slot), ranges.node(slot))));
    ip(&commands)
}
