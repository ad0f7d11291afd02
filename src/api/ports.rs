//! The ports of a cluster's Services that are published outside it.

use std::{
    fmt,
    net::{SocketAddr, SocketAddrV4},
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{addressing::Slot, names::NAME};

/// The most Pod addresses of one namespace that private ports admit.
pub const MAX_CLIENT_ADDRESSES: usize = 5000;
/// The most ports that one cluster publishes, besides its own two.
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

/// A port that is the same on every node.
pub type PortId = (Protocol, u16);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FixedPort {
    /// What the port is called in messages.
    #[schemars(length(max = 15), regex(pattern = NAME))]
    pub name: String,
    /// The port on the nodes. No Service need have it yet.
    #[schemars(range(min = 1, max = 65535))]
    pub node_port: u16,
    /// The port on the host. On a host cluster, that of the cluster's Service.
    #[schemars(range(min = 1, max = 65535))]
    pub host_port: u16,
    /// The protocol of both.
    #[serde(default)]
    pub protocol: Protocol,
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
    /// Its protocol.
    pub protocol: Protocol,
    /// The port on the nodes.
    pub node_port: u16,
    /// The port on the host, if that is fixed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host_port: Option<u16>,
    /// The only nodes that serve it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slots: Option<Vec<Slot>>,
    /// A LoadBalancer Service's address and port, at which the gateway serves it too.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub balancer: Option<SocketAddrV4>,
    /// Whether it is only for the cluster's owner: the user who runs the agent, or on a host cluster `clientAddresses`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub private: bool,
}

impl SitePort {
    pub fn id(&self) -> PortId {
        (self.protocol, self.node_port)
    }
}

/// What has come of a [`SitePort`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BoundPort {
    /// Its protocol.
    pub protocol: Protocol,
    /// The port on the nodes.
    pub node_port: u16,
    /// The fixed port that was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host_port: Option<u16>,
    /// Where the gateway listens.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub address: Option<SocketAddr>,
    /// Why it does not.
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
    /// Where it is reached. On a host cluster, that is from the Pods of the cluster's namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// Where it is reached from outside the host cluster, if `spec.expose` is set and `network.ports` lists it.
    #[serde(rename = "externalURL", skip_serializing_if = "Option::is_none")]
    pub external_url: Option<String>,
    /// Why there is no URL.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}
