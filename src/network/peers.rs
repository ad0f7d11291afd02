//! How a gateway connects to the nodes on other hosts.
//!
//! All gateways of a cluster have the same addresses and MAC, so that each node uses the one on its own host. A node's reply
//! to those would never leave its host. So each gateway also has an address of its own, and dials by way of the node's gateway.

use std::net::Ipv4Addr;

use super::{BRIDGE, PEERS, bridge::ip};
use crate::{
    api::{addressing::Ranges, site::Tunnel},
    host::{Context, Result},
};

/// Link-local, so that it overlaps no cluster's ranges.
fn address(number: u8) -> Ipv4Addr {
    Ipv4Addr::new(169, 254, 214, number)
}

pub fn create() -> Result<()> {
    // Otherwise both interfaces would answer for the addresses of either.
    std::fs::write("/proc/sys/net/ipv4/conf/all/arp_ignore", "1").doing("set up ARP in the cluster's namespace")?;
    ip(&[
        format!("link add {PEERS}-port master {BRIDGE} up type veth peer name {PEERS}"),
        format!("link set {PEERS} up"),
    ])
}

pub fn take_number(number: u8) -> Result<()> {
    ip(&[
        format!("address flush dev {PEERS}"),
        format!("link set {PEERS} address 52:54:00:6e:6d:{number:02x}"),
        format!("address add {}/24 dev {PEERS}", address(number)),
    ])
}

/// Replaces the route to every node.
pub fn route(ranges: &Ranges, tunnel: Option<&Tunnel>) -> Result<()> {
    let routes = ranges.slots().map(|slot| match tunnel.and_then(|tunnel| tunnel.peer_with(slot)) {
        Some(peer) => format!("route replace {} via {} dev {PEERS}", ranges.node(slot), address(peer.number)),
        None => format!("route replace {} dev {BRIDGE} src {}", ranges.node(slot), ranges.gateway()),
    });
    ip(&Vec::from_iter(routes))
}
