//! Linking a cluster's bridge to one of the host's, by a veth pair.

use std::path::Path;

use super::{BRIDGE, bridge::ip};
use crate::{
    api::{
        addressing::{Ranges, mac_on_lan},
        cluster::Lan,
        ids::{self, Uid},
    },
    host::{Context, Error, Result, program, tools},
};

const INNER_END: &str = "lan";

fn outer_end(cluster_uid: &Uid) -> String {
    format!("nk{}", ids::fingerprint(cluster_uid.as_str(), 12))
}

fn run(words: &[&str]) -> Result<String> {
    program::run(program::command(tools::IP.path()?).args(words), "")
}

/// Removes the link. A namespace outlives its gateway while the kernel closes its connections, and would otherwise keep
/// its addresses on the LAN.
pub fn unlink(cluster_uid: &Uid) -> Result<()> {
    let outer_end = outer_end(cluster_uid);
    let is_there = || run(&["link", "show", "dev", &outer_end]).is_ok();
    match is_there().then(|| run(&["link", "delete", "dev", &outer_end])) {
        Some(Err(error)) if is_there() => Err(error),
        _ => Ok(()),
    }
}

/// Creates the link, from the host's namespace. `gateway` is the id of the cluster's gateway process.
pub fn link(host_bridge: &str, gateway: u32, cluster_uid: &Uid) -> Result<()> {
    if !rustix::process::geteuid().is_root() {
        return Err(Error::Refused("only an agent that runs as root can link a cluster to a bridge".into()));
    }

    if !run(&["link", "show", "dev", host_bridge, "type", "bridge"]).is_ok_and(|found| !found.trim().is_empty()) {
        return Err(Error::Refused(format!("the host has no bridge {host_bridge}")));
    }
    unlink(cluster_uid)?;
    let outer_end = outer_end(cluster_uid);
    run(&["link", "add", &outer_end, "type", "veth", "peer", "name", INNER_END, "netns", &gateway.to_string()])?;
    run(&["link", "set", "dev", &outer_end, "master", host_bridge, "up"]).map(drop)
}

/// Attaches the link to the cluster's bridge, from inside its namespace.
///
/// The nodes have a route only for their own range, so the gateway forwards their replies to the rest of the LAN.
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
