//! The nftables rules that decide what leaves a cluster.

use std::net::IpAddr;

use ipnet::IpNet;

use super::{BRIDGE, WAY_OUT};
use crate::{
    api::{addressing::NEVER_REACHED, cluster::Egress, site::SiteNetwork},
    host::{Result, program, tools},
};

/// Replaces the rules at once. `published` is the host address on which all clusters' ports are.
pub fn install(network: &SiteNetwork, published: IpAddr) -> Result<()> {
    program::run(program::command(tools::NFT.path()?).args(["-f", "-"]), &rules(network, published)).map(drop)
}

/// A rule for the IPv4 ranges among `ranges`. Guests have no other addresses.
fn rule(ranges: impl IntoIterator<Item = IpNet>, verdict: &str) -> String {
    let merged = IpNet::aggregate(&ranges.into_iter().filter(|range| range.addr().is_ipv4()).collect());
    let set: Vec<String> = merged.iter().map(IpNet::to_string).collect();
    if set.is_empty() { String::new() } else { format!("    ip daddr {{ {} }} {verdict}\n", set.join(", ")) }
}

fn rules(network: &SiteNetwork, published: IpAddr) -> String {
    let own = [network.ranges.nodes, network.ranges.pods, network.ranges.services];
    let never = NEVER_REACHED.into_iter().chain(own).map(IpNet::V4).chain([published.into()]);
    let otherwise = if network.egress == Egress::Allow { "accept" } else { "goto refuse" };
    let refusals = rule(never, "goto refuse")
        + &rule(network.opened.iter().copied(), otherwise)
        + &rule(network.closed.iter().copied(), "goto refuse");
    // On a LAN, the gateway is no resolver and no router for others.
    let (nodes, pods, gateway) = (network.ranges.nodes, network.ranges.pods, network.ranges.gateway());
    let stranger = format!("ip saddr != {{ {nodes}, {pods} }}");
    let [no_routing, no_lookups] = match network.lan {
        Some(_) => [format!("    {stranger} drop\n"), format!("    {stranger} ip daddr {gateway} th dport 53 drop\n")],
        None => Default::default(),
    };
    format!(
        r#"flush ruleset
table ip nestkube {{
  chain refuse {{
    meta l4proto tcp reject with tcp reset
    reject
  }}
  chain leaving {{
{no_routing}{refusals}    {otherwise}
  }}
  chain forward {{
    type filter hook forward priority filter; policy drop;
    iifname "{BRIDGE}" oifname "{BRIDGE}" accept
    iifname "{BRIDGE}" goto leaving
    ct state established,related accept
  }}
  chain input {{
    type filter hook input priority filter;
{no_lookups}  }}
  chain postrouting {{
    type nat hook postrouting priority srcnat;
    oifname "{WAY_OUT}" masquerade
  }}
}}
"#
    )
}
