//! The nftables rules that decide what leaves a cluster, and which of its nodes are cut off.

use std::net::{IpAddr, SocketAddrV4};

use ipnet::IpNet;

use super::{BRIDGE, PASTA, PEERS, REFUSED, RELAY, diversion::LISTENER};
use crate::{
    api::{
        addressing::{HOST_ADDRESS, NEVER_REACHED, Slot, mac_on_lan},
        cluster::Egress,
        site::{Partition, SiteNetwork},
    },
    host::{Result, program, tools},
};

/// The facts about the host that the rules depend on.
pub struct Host<'a> {
    /// The address on which the ports of all clusters are published.
    pub published: IpAddr,
    pub addresses: &'a [IpNet],
}

/// The whole ruleset. `servers` are the addresses of the mirrors and proxies that the cluster's spec names.
pub fn render(network: &SiteNetwork, host: &Host<'_>, servers: &[SocketAddrV4]) -> String {
    rules(network, host, servers) + &partitions(network)
}

/// Replaces all rules in one transaction, so that no packet sees a partial ruleset.
pub fn install(rules: &str) -> Result<()> {
    program::run(program::command(tools::NFT.path()?).args(["-f", "-"]), rules).map(drop)
}

/// A rule for the IPv4 ranges among `ranges`. Guests have no other addresses.
fn rule(ranges: impl IntoIterator<Item = IpNet>, verdict: &str) -> String {
    let merged = IpNet::aggregate(&ranges.into_iter().filter(|range| range.addr().is_ipv4()).collect());
    let set: Vec<String> = merged.iter().map(IpNet::to_string).collect();
    if set.is_empty() { String::new() } else { format!("    ip daddr {{ {} }} {verdict}\n", set.join(", ")) }
}

/// The table that drops the frames of partitioned nodes on the bridge.
///
/// It is left out if there is no partition, so that other clusters work on a kernel without nftables' bridge family.
fn partitions(network: &SiteNetwork) -> String {
    let mac = |slot: &Slot| if network.lan.is_some() { mac_on_lan(network.ranges.node(*slot)) } else { slot.mac() };
    let mut drops = String::new();
    for Partition { slot, peers } in &network.partitions {
        let (own, others) = (mac(slot), Vec::from_iter(peers.iter().map(mac)).join(", "));
        for (near, far) in [("saddr", "daddr"), ("daddr", "saddr")] {
            let only = if peers.is_empty() { String::new() } else { format!(" ether {far} {{ {others} }}") };
            drops += &format!("ether {near} {own}{only} drop\n");
        }
    }
    let chain = |hook: &str| format!("chain {hook} {{\ntype filter hook {hook} priority -300;\n{drops}}}\n");
    if drops.is_empty() {
        drops
    } else {
        format!("table bridge nestkube {{\n{}{}}}\n", chain("prerouting"), chain("output"))
    }
}

/// Rules for the named servers and resolvers that run on the host. None leads into a range that the admin has closed.
fn named_on_host(network: &SiteNetwork, host: &Host<'_>, servers: &[SocketAddrV4], verdict: &str) -> String {
    let servers = servers.iter().map(|server| (IpAddr::V4(*server.ip()), "tcp", server.port()));
    let resolvers = network.upstreams.iter().map(|resolver| (resolver.to_canonical(), "{ tcp, udp }", 53));
    let mut rules = String::new();
    for (address, protocols, port) in servers.chain(resolvers) {
        if host.addresses.iter().any(|range| range.contains(&address)) && !network.is_closed(address) {
            rules += &format!("    ip daddr {address} meta l4proto {protocols} th dport {port} {verdict}\n");
        }
    }
    rules
}

/// The table that decides where guests may connect.
///
/// The gateway and pasta connect from the host, so any destination that these rules accept is reached as if by a local
/// process. In the chain `leaving` the first match wins, so the order is the policy:
///
/// 1. The ports in `hostServices` are open.
/// 2. Loopback, link-local and the cluster's own ranges are closed, whatever a quota says.
/// 3. The mirrors, proxies and resolvers that the spec names are open on the host, on their own ports.
/// 4. The publish address is closed, whatever a quota says, since other clusters' ports are there.
/// 5. The ranges that a quota allows are open.
/// 6. The admin's closed ranges and the host's addresses are closed.
/// 7. All else is open.
///
/// With egress denied, only the first step opens anything.
fn rules(network: &SiteNetwork, host: &Host<'_>, servers: &[SocketAddrV4]) -> String {
    let own = [network.ranges.nodes, network.ranges.pods, network.ranges.services];
    let never = NEVER_REACHED.into_iter().chain(own).map(IpNet::V4);
    let otherwise = if network.egress == Egress::Allow { "accept" } else { "goto refuse" };
    let host_service = |port: &u16| format!("    ip daddr {HOST_ADDRESS} tcp dport {port} accept\n");
    let refusals = String::from_iter(network.host_services.iter().map(host_service))
        + &rule(never, "goto refuse")
        + &named_on_host(network, host, servers, otherwise)
        + &rule([host.published.into()], "goto refuse")
        + &rule(network.opened.iter().copied(), otherwise)
        + &rule(network.closed.iter().chain(host.addresses).copied(), "goto refuse");
    // The other machines on a LAN must not use the gateway as their resolver or router.
    let (nodes, pods, gateway) = (network.ranges.nodes, network.ranges.pods, network.ranges.gateway());
    let from_lan = format!("ip saddr != {{ {nodes}, {pods} }}");
    let [no_routing, no_lookups] = match network.lan {
        Some(_) => [format!("    {from_lan} drop\n"), format!("    {from_lan} ip daddr {gateway} th dport 53 drop\n")],
        None => Default::default(),
    };
    let (syn, listener_address) = ("tcp flags & (syn | ack) == syn", LISTENER.ip());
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
  # A SYN is tracked only once the relay gives it back, since NAT looks at the first tracked packet alone.
  chain untracked_from_guests {{
    type filter hook prerouting priority raw;
    iifname "{BRIDGE}" ip daddr != {{ {nodes}, {pods} }} {syn} notrack
  }}
  chain untracked_from_egress_check {{
    type filter hook output priority raw;
    oifname "{RELAY}" {syn} notrack
  }}
  # A relayed connection still has its server's address here, so a range that closes cuts it at once.
  chain before_diversion {{
    type filter hook prerouting priority mangle;
    iifname "{REFUSED}" goto refuse
    iifname "{BRIDGE}" ct status dnat goto leaving
  }}
  chain diversion {{
    type nat hook prerouting priority dstnat;
    iifname "{RELAY}" meta l4proto tcp dnat to {LISTENER}
  }}
  chain forward {{
    type filter hook forward priority filter; policy drop;
    iifname {{ "{BRIDGE}", "{PEERS}" }} oifname {{ "{BRIDGE}", "{PEERS}" }} accept
    # A connection that this gateway does not know, as after a restore, is reset.
    oifname "{RELAY}" ct state new goto refuse
    iifname "{BRIDGE}" goto leaving
    ct state established,related accept
  }}
  chain input {{
    type filter hook input priority filter;
{no_lookups}    ct status dnat accept
    ip daddr {listener_address} goto refuse
  }}
  chain postrouting {{
    type nat hook postrouting priority srcnat;
    oifname "{PASTA}" masquerade
  }}
}}
"#
    )
}
