//! The internal `ClusterSite` resource: one cluster's network on one host.

use std::net::{IpAddr, SocketAddr};

use ipnet::IpNet;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

use super::{
    addressing::{NEVER_REACHED, Ranges, Slot},
    cluster::{Egress, Lan},
    conditions::{Reason, Verdict},
    ids::{self, HostName},
    never_observed,
    ports::{BoundPort, SitePort},
    units::Span,
};

const SOCKS_PORT: u16 = 1080;

/// The desired state of the cluster's network on this host. Only the operator writes it.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "nestkube.dev", version = "v1alpha1", kind = "ClusterSite", namespaced)]
#[kube(derive = "PartialEq")]
#[kube(status = "ClusterSiteStatus", category = "nestkube")]
#[kube(doc = "Internal: the network and published ports of one cluster on one host.")]
#[serde(rename_all = "camelCase")]
pub struct ClusterSiteSpec {
    /// The LocalCluster that the site belongs to.
    pub cluster_name: String,
    /// The VMHost that runs the gateway.
    pub host: HostName,
    /// The network that the gateway provides.
    pub network: SiteNetwork,
    /// The Secret in nestkube's namespace with the certificates of the node-access port. It is deleted after use.
    pub access_secret_name: String,
    /// The node ports to publish.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ports: Vec<SitePort>,
    /// The slots of the nodes to which the gateway forwards the published ports.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub serving_slots: Vec<Slot>,
    /// On a host cluster: the addresses that may use private ports, which are those of the Pods in the cluster's namespace.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<String>")]
    pub client_addresses: Vec<IpAddr>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SiteNetwork {
    #[serde(flatten)]
    pub ranges: Ranges,
    /// Whether packets may leave the cluster.
    pub egress: Egress,
    /// The DNS servers for names outside the cluster. If empty, the gateway uses the host's resolvers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<String>")]
    pub upstreams: Vec<IpAddr>,
    /// The slots of the nodes to whose API servers the gateway forwards the stable control-plane address.
    pub control_plane_slots: Vec<Slot>,
    /// The names of the cluster's nodes, which the gateway resolves.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub node_names: Vec<String>,
    /// The address ranges of the host or the host cluster, which guests cannot reach.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<String>")]
    pub closed: Vec<IpNet>,
    /// The parts of the closed ranges that a quota's `allowedEgressCIDRs` opens.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<String>")]
    pub opened: Vec<IpNet>,
    /// The registry mirrors and proxies in the cluster's spec. Guests may reach them even if they run on the host.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub servers: Vec<NamedServer>,
    /// The TCP ports of the host's loopback that guests reach at host.nestkube.internal.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub host_services: Vec<u16>,
    /// The LAN that the nodes are linked to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lan: Option<Lan>,
    /// The nodes whose packets a NodeFault drops.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub partitions: Vec<Partition>,
    /// The link to the cluster's other hosts, if it has any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tunnel: Option<Tunnel>,
    /// Set for a cluster that has `sleepAfter`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sleep: Option<Sleep>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Sleep {
    /// How long after its last user's connection the gateway reports the cluster as idle.
    pub after: Span,
    /// Whether the nodes are asleep, so that the gateway makes users' connections wait.
    pub holds: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct NamedServer {
    /// An IPv4 address, or a DNS name in lower case and without a final dot.
    pub host: String,
    /// The server's TCP port.
    pub port: u16,
}

impl NamedServer {
    /// The server in the URL of a mirror or a proxy, or `None` if the URL is not valid.
    pub fn of(url: &str) -> Option<Self> {
        let url = Url::parse(url).ok()?;
        let port = url.port_or_known_default().or((url.scheme() == "socks5").then_some(SOCKS_PORT))?;
        Some(Self { host: url.host_str()?.trim_end_matches('.').to_ascii_lowercase(), port })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Tunnel {
    /// The cluster's VXLAN network identifier.
    pub id: u32,
    /// The number of this gateway among the cluster's gateways, starting at 1.
    pub number: u8,
    /// The other gateways. Packets from anywhere else are dropped.
    pub peers: Vec<Peer>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Peer {
    /// The gateway's number.
    pub number: u8,
    /// The address of the gateway's Pod.
    #[schemars(with = "String")]
    pub address: IpAddr,
    /// The slots of the nodes on that gateway's host. Frames from that gateway are dropped unless they come from these nodes.
    pub slots: Vec<Slot>,
}

impl Tunnel {
    pub fn peer_with(&self, slot: Slot) -> Option<&Peer> {
        self.peers.iter().find(|peer| peer.slots.contains(&slot))
    }

    pub fn peer_at(&self, address: IpAddr) -> Option<&Peer> {
        self.peers.iter().find(|peer| peer.address == address.to_canonical())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Partition {
    /// The slot of the node that is cut off.
    pub slot: Slot,
    /// The slots of the nodes that it cannot reach. If empty, it reaches nothing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub peers: Vec<Slot>,
}

impl SiteNetwork {
    /// A network with egress to everywhere, and one control-plane node.
    pub fn open(ranges: Ranges) -> Self {
        let (egress, control_plane_slots) = (Egress::Allow, vec![Slot::FIRST]);
        Self {
            ranges,
            egress,
            upstreams: Vec::new(),
            control_plane_slots,
            node_names: Vec::new(),
            closed: Vec::new(),
            opened: Vec::new(),
            servers: Vec::new(),
            host_services: Vec::new(),
            lan: None,
            partitions: Vec::new(),
            tunnel: None,
            sleep: None,
        }
    }

    /// Whether the cluster may use `server` as an upstream DNS server.
    ///
    /// The gateway sends its queries from the host's network namespace, where the cluster's firewall does not apply. Without
    /// this check, `dns.upstreams` would let a tenant reach port 53 in the ranges that the admin has closed.
    pub fn may_ask(&self, server: IpAddr) -> bool {
        let server = server.to_canonical();
        let is_the_host = match server {
            IpAddr::V4(server) => NEVER_REACHED.iter().any(|range| range.contains(&server)),
            IpAddr::V6(server) => server.is_loopback() || server.is_unspecified() || server.is_unicast_link_local(),
        };
        self.closed.is_empty() || !is_the_host && !self.is_closed(server)
    }

    /// Whether `address` is in a range that the admin has closed, and that no quota opens.
    pub fn is_closed(&self, address: IpAddr) -> bool {
        let within = |ranges: &[IpNet]| ranges.iter().any(|range| range.contains(&address));
        within(&self.closed) && !within(&self.opened)
    }

    /// A digest of the settings that a DNS lookup depends on.
    ///
    /// The operator compares it with the one that an agent has stored, and that agent may be of the first release. So the
    /// text that is hashed must keep its form, as in `Allow [192.0.2.1, 192.0.2.2]`.
    pub fn name_service(&self) -> String {
        let egress = match self.egress {
            Egress::Allow => "Allow",
            Egress::Deny => "Deny",
        };
        let upstreams: Vec<String> = self.upstreams.iter().map(IpAddr::to_string).collect();
        ids::fingerprint(format!("{egress} [{}]", upstreams.join(", ")), 12)
    }
}

/// The state that the agent last observed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterSiteStatus {
    /// The `metadata.generation` that this status describes.
    #[serde(default = "never_observed")]
    pub observed_generation: i64,
    /// Whether the gateway runs with the network in the spec.
    #[serde(default)]
    pub ready: bool,
    /// A digest of the gateway's current `egress` and `upstreams`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name_service: Option<String>,
    /// The ports of the host's loopback that the gateway has opened to guests.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub host_services: Vec<u16>,
    /// Why the gateway is not ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// Whether the gateway is of an earlier release, and the operator should replace its Pod now.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub outdated: bool,
    /// The result of the gateway's egress check. A gateway of the first release has no such check.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub egress: Option<EgressReport>,
    /// Why pasta does not run, although egress is allowed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub egress_problem: Option<String>,
    /// Where the cluster's API is published. A gateway's Pod is reached through a Service instead.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub api_address: Option<SocketAddr>,
    /// Where the node-access port is published.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub access_address: Option<SocketAddr>,
    /// Whether the agent has installed the certificates of the node-access port.
    #[serde(default)]
    pub access_installed: bool,
    /// The slots of the nodes whose API servers fail the gateway's health checks. The gateway checks only if there are several.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failing_api_servers: Vec<Slot>,
    /// Whether no user has been connected for the time in `network.sleep`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub idle: bool,
    /// Set if the agent asks for the cluster to be hibernated, because the host is running out of memory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory_shortage: Option<String>,
    /// The result of publishing each port.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ports: Vec<BoundPort>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct EgressReport {
    /// A reason of the condition EgressHealthy.
    pub reason: String,
    /// What the check has verified, or the cause of the fault.
    pub message: String,
}

impl EgressReport {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason: reason.as_str().into(), message: message.into() }
    }

    pub fn pending() -> Self {
        Self::new(Reason::EgressPending, "the gateway's first check is under way")
    }

    pub fn healthy() -> Self {
        let proved = "TCP, and UDP through pasta, reach the host, which has a default route, and a DNS server answers. \
                      No other server was tried";
        Self::new(Reason::Forwarding, proved)
    }

    pub fn is(&self, reason: Reason) -> bool {
        self.reason == reason.as_str()
    }

    pub fn verdict(&self) -> Verdict {
        match Reason::parse(&self.reason) {
            Some(reason @ Reason::Forwarding) => Verdict::yes(reason, &self.message),
            Some(reason @ Reason::EgressPending) => Verdict::unknown(reason, &self.message),
            // A gateway may be of a later release than the operator, and know more faults.
            fault => Verdict::no(fault.unwrap_or(Reason::EgressBlocked), &self.message),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::addressing::DEFAULT_RANGES;

    #[test]
    fn the_digest_of_the_dns_settings_is_the_one_that_the_first_release_stored() {
        let open = SiteNetwork::open(DEFAULT_RANGES);
        assert_eq!(open.name_service(), "33cc4f17cdea");
        let upstreams = ["192.0.2.1", "2001:db8::1"].map(|server| server.parse().unwrap()).into();
        assert_eq!(SiteNetwork { egress: Egress::Deny, upstreams, ..open }.name_service(), "c2f46c1312ed");
    }

    #[test]
    fn a_url_names_one_host_and_port() {
        let cases = [
            ("http://192.0.2.7:5000/v2/a:b", Some(("192.0.2.7", 5000))),
            ("https://Mirror.Test./v2", Some(("mirror.test", 443))),
            ("http://user:1234@proxy.test/", Some(("proxy.test", 80))),
            ("socks5://proxy.test", Some(("proxy.test", 1080))),
            ("http://proxy.test:99999", None),
        ];
        for (url, server) in cases {
            assert_eq!(
                NamedServer::of(url),
                server.map(|(host, port)| NamedServer { host: host.into(), port }),
                "{url}"
            );
        }
    }

    #[test]
    fn an_upstream_is_no_way_into_a_closed_range_however_it_is_spelled() {
        let ranges = |texts: &[&str]| texts.iter().map(|text| text.parse().unwrap()).collect();
        let (closed, opened) = (ranges(&["10.0.0.0/8", "fc00::/7"]), ranges(&["10.1.0.0/16", "169.254.0.0/16"]));
        let network = SiteNetwork { closed, opened, ..SiteNetwork::open(DEFAULT_RANGES) };
        for server in ["10.0.0.10", "::ffff:10.0.0.10", "fd00::a", "127.0.0.53", "0.0.0.0", "::1", "::", "169.254.7.7"]
        {
            assert!(!network.may_ask(server.parse().unwrap()), "{server}");
            assert!(SiteNetwork::open(DEFAULT_RANGES).may_ask(server.parse().unwrap()), "{server}");
        }
        for server in ["10.1.0.10", "198.51.100.1", "2001:db8::1"] {
            assert!(network.may_ask(server.parse().unwrap()), "{server}");
        }
    }
}
