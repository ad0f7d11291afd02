//! Linking a cluster's bridge to one of the host's, by a veth pair that ends with the cluster's namespace.

use std::path::Path;

use super::{BRIDGE, bridge::ip};
use crate::{
    api::{
        addressing::{Ranges, mac_on_lan},
        cluster::Lan,
    },
    host::{Context, Error, Result, program, tools},
};

const INNER_END: &str = "lan";

/// On the host's side. `instance` is that of the gateway, whose process is `gateway`.
pub fn link(host_bridge: &str, gateway: u32, instance: &str) -> Result<()> {
    if !rustix::process::geteuid().is_root() {
        return Err(Error::Refused("only an agent that runs as root can link a cluster to a bridge".into()));
    }
    let run = |words: &[&str]| program::run(program::command(tools::IP.path()?).args(words), "");
    if !run(&["link", "show", "dev", host_bridge, "type", "bridge"]).is_ok_and(|found| !found.trim().is_empty()) {
        return Err(Error::Refused(format!("the host has no bridge {host_bridge}")));
    }
    let outer_end = format!("nk{instance:.12}");
    run(&["link", "add", &outer_end, "type", "veth", "peer", "name", INNER_END, "netns", &gateway.to_string()])?;
    run(&["link", "set", "dev", &outer_end, "master", host_bridge, "up"]).map(drop)
}

/// Inside the cluster's namespace. The nodes know only their own range, so the gateway passes their replies to the LAN.
pub fn join(ranges: &Ranges, lan: &Lan) -> Result<()> {
    for interface in ["all", BRIDGE] {
        let setting = Path::new("/proc/sys/net/ipv4/conf").join(interface).join("send_redirects");
        std::fs::write(setting, "0").doing("turn off redirects in the cluster's namespace")?;
    }
    ip(&[
        format!("link set {BRIDGE} address {}", mac_on_lan(ranges.gateway())),
        format!("link set {INNER_END} master {BRIDGE} up"),
        format!("route replace {} dev {BRIDGE} src {}", lan.range, ranges.gateway()),
    ])
}
