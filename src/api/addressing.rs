//! Every address in a cluster, as a function of its ranges and a node's slot.

use std::{fmt, net::Ipv4Addr};

use ipnet::Ipv4Net;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The most nodes that one cluster can have, control plane included.
pub const MAX_NODES: u32 = 100;
pub const API_PORT: u16 = 6443;
/// The node-access port of a gateway's Pod.
pub const ACCESS_PORT: u16 = 6444;
/// The UDP port between a cluster's gateways. Calico and others drop what Pods send to VXLAN's usual one.
pub const TUNNEL_PORT: u16 = 6445;
/// Where the control-plane node serves the cluster's own registry.
pub const REGISTRY_PORT: u16 = 10241;
/// The name by which every node reaches the node that serves volumes, loaded images and the registry.
pub const STORAGE_HOST: &str = "storage.nestkube.internal";
/// The ranges that no setting opens to guests: "this network", loopback, link-local, multicast and reserved addresses.
/// The gateway connects from the host, so they would lead to the host itself, or to its cloud's metadata service.
pub const NEVER_REACHED: [Ipv4Net; 4] = [
    Ipv4Net::new_assert(Ipv4Addr::new(0, 0, 0, 0), 8),
    Ipv4Net::new_assert(Ipv4Addr::new(127, 0, 0, 0), 8),
    Ipv4Net::new_assert(Ipv4Addr::new(169, 254, 0, 0), 16),
    Ipv4Net::new_assert(Ipv4Addr::new(224, 0, 0, 0), 3),
];
/// Names under this zone are answered by a cluster's gateway, with its own address, and by no one else.
pub const GATEWAY_ZONE: &str = "gateway.nestkube.internal";
/// The name by which guests reach their host. The gateway resolves it, so it needs no entry in a Corefile or a hosts file.
pub const HOST_NAME: &str = "host.nestkube.internal";
/// The address of [`HOST_NAME`]. Link-local, so that it overlaps no cluster's ranges. No interface has it.
pub const HOST_ADDRESS: Ipv4Addr = Ipv4Addr::new(169, 254, 213, 10);

const FIRST_NODE_OFFSET: u32 = 10;
const POD_SUBNET_PREFIX: u8 = 24;

pub const DEFAULT_RANGES: Ranges = Ranges {
    nodes: Ipv4Net::new_assert(Ipv4Addr::new(10, 213, 0, 0), 24),
    pods: Ipv4Net::new_assert(Ipv4Addr::new(10, 244, 0, 0), 16),
    services: Ipv4Net::new_assert(Ipv4Addr::new(10, 96, 0, 0), 16),
};

/// A node's number in its cluster. It determines the node's MAC address, IP address and pod subnet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Slot(pub u8);

impl Slot {
    pub const FIRST: Self = Self(0);

    pub fn mac(self) -> String {
        format!("52:54:00:6e:6b:{:02x}", self.0)
    }
}

impl fmt::Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A cluster's three address ranges.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Ranges {
    /// The range of node addresses.
    #[serde(rename = "nodeCIDR")]
    #[schemars(with = "String")]
    pub nodes: Ipv4Net,
    /// The range of pod addresses.
    #[serde(rename = "podCIDR")]
    #[schemars(with = "String")]
    pub pods: Ipv4Net,
    /// The range of Service addresses.
    #[serde(rename = "serviceCIDR")]
    #[schemars(with = "String")]
    pub services: Ipv4Net,
}

/// The MAC address for an interface on a LAN. It derives from the IP address, since several clusters there have the same slots.
pub fn mac_on_lan(address: Ipv4Addr) -> String {
    let [a, b, c, d] = address.octets();
    format!("52:6b:{a:02x}:{b:02x}:{c:02x}:{d:02x}")
}

fn nth(range: Ipv4Net, offset: u32) -> Ipv4Addr {
    Ipv4Addr::from_bits(range.network().to_bits().wrapping_add(offset))
}

impl Ranges {
    pub fn gateway(&self) -> Ipv4Addr {
        nth(self.nodes, 1)
    }

    /// The stable address of the API. The gateway listens there, and forwards to a control-plane node.
    pub fn control_plane(&self) -> Ipv4Addr {
        nth(self.nodes, 2)
    }

    pub fn node(&self, slot: Slot) -> Ipv4Addr {
        nth(self.nodes, FIRST_NODE_OFFSET + u32::from(slot.0))
    }

    /// `address` with the node range's prefix length, as it is assigned to an interface.
    pub fn on_link(&self, address: Ipv4Addr) -> Ipv4Net {
        Ipv4Net::new_assert(address, self.nodes.prefix_len())
    }

    pub fn pod_subnet(&self, slot: Slot) -> Ipv4Net {
        Ipv4Net::new_assert(nth(self.pods, u32::from(slot.0) << 8), POD_SUBNET_PREFIX)
    }

    /// The addresses for LoadBalancer Services: all of the node range that neither the gateway nor any slot has.
    pub fn balancers(&self) -> impl Iterator<Item = Ipv4Addr> + use<> {
        let (nodes, after_slots) = (self.nodes, FIRST_NODE_OFFSET + self.capacity().0);
        (3..FIRST_NODE_OFFSET).chain(after_slots..nodes.hostmask().to_bits()).map(move |offset| nth(nodes, offset))
    }

    pub fn api_service(&self) -> Ipv4Addr {
        nth(self.services, 1)
    }

    pub fn dns_service(&self) -> Ipv4Addr {
        nth(self.services, 10)
    }

    /// How many nodes fit, and the field that sets that bound.
    pub fn capacity(&self) -> (u32, &'static str) {
        let by_pods = 1u32 << POD_SUBNET_PREFIX.saturating_sub(self.pods.prefix_len());
        let by_nodes = self.nodes.hostmask().to_bits().saturating_sub(FIRST_NODE_OFFSET);
        let bounds =
            [(MAX_NODES, "the limit per cluster"), (by_pods, "network.podCIDR"), (by_nodes, "network.nodeCIDR")];
        bounds.into_iter().min_by_key(|(nodes, _)| *nodes).unwrap_or(bounds[0])
    }

    pub fn slots(&self) -> impl Iterator<Item = Slot> + use<> {
        (0..self.capacity().0 as u8).map(Slot)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn every_slot_of_every_allowed_range_has_its_own_addresses_inside_it() {
        for (node_prefix, pod_prefix) in (16..=28).flat_map(|nodes| (8..=24).map(move |pods| (nodes, pods))) {
            let ranges = Ranges {
                nodes: Ipv4Net::new_assert(Ipv4Addr::new(192, 168, 0, 0), node_prefix),
                pods: Ipv4Net::new_assert(Ipv4Addr::new(10, 0, 0, 0), pod_prefix),
                ..DEFAULT_RANGES
            };
            let mut taken = BTreeSet::from([ranges.gateway(), ranges.control_plane(), ranges.nodes.broadcast()]);
            assert!(ranges.slots().count() > 0);
            for slot in ranges.slots() {
                assert!(ranges.nodes.contains(&ranges.node(slot)) && taken.insert(ranges.node(slot)));
                assert!(ranges.pods.contains(&ranges.pod_subnet(slot)) && taken.insert(ranges.pod_subnet(slot).addr()));
            }
        }
    }

    #[test]
    fn capacity_names_the_field_that_bounds_it() {
        assert_eq!(DEFAULT_RANGES.capacity().0, MAX_NODES);
        let few_pods = Ranges { pods: "10.244.0.0/23".parse().unwrap(), ..DEFAULT_RANGES };
        assert_eq!(few_pods.capacity(), (2, "network.podCIDR"));
        let few_nodes = Ranges { nodes: "10.213.0.0/28".parse().unwrap(), ..DEFAULT_RANGES };
        assert_eq!(few_nodes.capacity(), (5, "network.nodeCIDR"));
    }
}
