//! The ports of a cluster's Services that are published outside it.

use std::{
    fmt,
    net::{SocketAddr, SocketAddrV4},
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{addressing::Slot, names::NAME};

/// The maximum number of Pod addresses in one namespace that may use private ports.
pub const MAX_CLIENT_ADDRESSES: usize = 5000;
/// The maximum number of ports that one cluster publishes, besides its API and its node-access port.
pub const MAX_PORTS: usize = 100;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Protocol {
    #[default]
    Tcp,
    Udp,
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Tcp { "TCP" } else { "UDP" })
    }
}

/// The protocol and number of a node port.
pub type PortId = (Protocol, u16);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FixedPort {
    /// A name for the port, which conditions and messages use.
    #[schemars(length(max = 15), regex(pattern = NAME))]
    pub name: String,
    /// The node port to publish. The Service that uses it may be created later.
    #[schemars(range(min = 1, max = 65535))]
    pub node_port: u16,
    /// The port on the host. On a host cluster, this is the port of the cluster's Service.
    #[schemars(range(min = 1, max = 65535))]
    pub host_port: u16,
    /// The protocol of both ports.
    #[serde(default)]
    pub protocol: Protocol,
}

impl FixedPort {
    /// A port that is named after its protocol and its number on the host.
    pub fn new(protocol: Protocol, host_port: u16, node_port: u16) -> Self {
        Self { name: format!("{protocol}-{host_port}").to_lowercase(), node_port, host_port, protocol }
    }

    /// Whether `other`, an entry of `network.ports`, has the same protocol and one of the same numbers.
    pub fn clashes_with(&self, other: &serde_json::Value) -> bool {
        other["protocol"] == self.protocol.to_string()
            && (other["nodePort"] == self.node_port || other["hostPort"] == self.host_port)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HostService {
    /// A TCP port on the host's loopback.
    #[schemars(range(min = 1, max = 65535))]
    pub port: u16,
}

/// A port that a gateway is to publish.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SitePort {
    /// The port's protocol.
    pub protocol: Protocol,
    /// The port on the nodes.
    pub node_port: u16,
    /// The port on the host, if that is fixed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host_port: Option<u16>,
    /// The slots of the only nodes that serve the port. Unset means `servingSlots`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slots: Option<Vec<Slot>>,
    /// For a LoadBalancer Service: the address and port inside the cluster's network at which the gateway serves it too.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub balancer: Option<SocketAddrV4>,
    /// Whether only the cluster's owner may connect. On bare metal that is root and the user who runs the agent. On a host cluster it is the Pods in `clientAddresses`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub private: bool,
    /// Whether a client's connections all go to one node, for a Service with the session affinity ClientIP.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub sticky: bool,
}

impl SitePort {
    pub fn id(&self) -> PortId {
        (self.protocol, self.node_port)
    }
}

/// The result of publishing one port.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BoundPort {
    /// The port's protocol.
    pub protocol: Protocol,
    /// The port on the nodes.
    pub node_port: u16,
    /// The fixed host port that the spec asks for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host_port: Option<u16>,
    /// The address at which the gateway listens.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub address: Option<SocketAddr>,
    /// Why the port is not published.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}

impl BoundPort {
    pub fn is_of(&self, port: &SitePort) -> bool {
        (self.protocol, self.node_port) == port.id() && self.host_port == port.host_port
    }
}

/// One port of a NodePort or LoadBalancer Service in the cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ServiceStatus {
    /// The Service's namespace.
    pub namespace: String,
    /// The Service's name.
    pub name: String,
    /// The Service's own port.
    pub port: u16,
    /// TCP, UDP or SCTP.
    pub protocol: String,
    /// The URL of the port. On a host cluster, it works from the Pods of the cluster's namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// The URL from outside the host cluster, if `spec.expose` is set and `network.ports` lists the port.
    #[serde(rename = "externalURL", skip_serializing_if = "Option::is_none")]
    pub external_url: Option<String>,
    /// Why there is no URL.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}
