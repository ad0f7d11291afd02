//! Keeps each pod to its own addresses, since policies know pods only by those.
//!
//! Containers have the capability NET_RAW by default, and can send any frame. With another pod's IP address, a frame
//! would get that pod's rights. With its MAC address, or in an ARP reply, it would divert that pod's traffic. With a
//! VLAN tag, it would cross the bridge unseen by the policies' rules.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::Ipv4Addr,
    process::Command,
};

use serde::{Deserialize, Serialize};

use super::{Result, node};

pub const TABLE: &str = "bridge nestkube-policies";

/// Where a pod is attached to the node's bridge, as the bridge plugin reports it.
#[derive(Serialize, Deserialize)]
pub struct BridgePort {
    pub bridge: String,
    /// The node's end of the pod's veth pair.
    pub interface: String,
    /// The MAC address of the pod's end.
    pub mac: String,
}

/// A frame for a link-local group, such as LLDP's, passes no hook of the table. Linux would still learn its source.
pub fn ignore_link_local_sources(ports: &BTreeMap<Ipv4Addr, BridgePort>) -> Result {
    for bridge in BTreeSet::from_iter(ports.values().map(|port| &port.bridge)) {
        node::run(Command::new("ip").args([
            "link",
            "set",
            "dev",
            bridge,
            "type",
            "bridge",
            "no_linklocal_learn",
            "1",
        ]))?;
    }
    Ok(())
}

/// The table for a node's pods, by their addresses. `None` if there are none.
pub fn table(ports: &BTreeMap<Ipv4Addr, BridgePort>) -> Option<String> {
    let interfaces = Vec::from_iter(ports.values().map(|port| format!("\"{}\"", port.interface))).join(", ");
    let senders = ports.iter().map(|(address, port)| format!("\"{}\" . {} . {address}", port.interface, port.mac));
    let senders = Vec::from_iter(senders).join(", ");
    (!ports.is_empty()).then(|| {
        format!(
            "table {TABLE} {{
  chain prerouting {{
    type filter hook prerouting priority filter
    iifname != {{ {interfaces} }} accept
    ether type != {{ ip, arp }} drop
    iifname . ether saddr . ip saddr {{ {senders} }} accept
    iifname . ether saddr . arp saddr ip {{ {senders} }} accept
    drop
  }}
}}
"
        )
    })
}
