//! From policies, pods and namespaces to one node's nftables rules. This is a pure function.
//!
//! A node enforces only for its own pods. Each has a chain for each direction in which a policy selects it. The chain
//! returns for what some rule allows, and drops the rest. No text of a user's gets into the rules, only numbers.

#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, net::Ipv4Addr};

use ipnet::Ipv4Net;

use super::{
    Labels,
    objects::{Direction, IpBlock, Namespace, NetworkPolicy, Peer, Pod, PolicyPort, Port, Protocol, Rule},
};

pub const TABLE: &str = "inet nestkube-policies";

pub struct Cluster<'a> {
    policies: Vec<&'a NetworkPolicy>,
    namespaces: BTreeMap<&'a str, &'a Labels>,
    pods: BTreeMap<Ipv4Addr, &'a Pod>,
}

/// Some of the other ends of a pod's connections.
struct Remote<'a> {
    /// The nftables expressions that match their addresses. It is empty for everyone.
    matches: String,
    /// The pods among them.
    pods: Vec<(Ipv4Addr, &'a Pod)>,
}

impl<'a> Cluster<'a> {
    /// `assigned` has the UID of the pod that this node last gave each address to. It counts before a pod's status,
    /// which gets the address only once the pod runs, and may keep it after another pod has it.
    pub fn new(
        policies: impl IntoIterator<Item = &'a NetworkPolicy>,
        namespaces: impl IntoIterator<Item = &'a Namespace>,
        pods: impl IntoIterator<Item = &'a Pod>,
        assigned: &BTreeMap<Ipv4Addr, String>,
    ) -> Self {
        let mut pods = Vec::from_iter(pods.into_iter().filter(|pod| pod.has_own_address()));
        // Of two pods that report one address, the one that is being deleted has lost it.
        pods.sort_by_key(|pod| pod.metadata.deletion_timestamp.is_none());
        // A pod's own UID comes last, so that no other pod can take its place.
        let static_pods = pods.iter().filter_map(|pod| Some((pod.static_uid()?, *pod)));
        let by_uid = BTreeMap::from_iter(static_pods.chain(pods.iter().map(|pod| (pod.metadata.uid.as_str(), *pod))));
        let reported = pods.iter().filter_map(|pod| Some((pod.reported_address()?, *pod)));
        let reported = reported.filter(|(address, _)| !assigned.contains_key(address));
        let local = assigned.iter().filter_map(|(address, uid)| Some((*address, *by_uid.get(uid.as_str())?)));
        Self {
            policies: policies.into_iter().collect(),
            namespaces: namespaces.into_iter().map(|it| (it.metadata.name.as_str(), &it.metadata.labels)).collect(),
            pods: reported.chain(local).collect(),
        }
    }

    /// The table for `node`, or `None` if no policy selects any of its pods.
    pub fn table(&self, node: &str) -> Option<String> {
        let (mut chains, mut jumps) = (String::new(), [Vec::new(), Vec::new()]);
        for (address, pod) in self.pods.iter().filter(|(_, pod)| pod.spec.node_name == node) {
            let directions = [(Direction::Egress, "from"), (Direction::Ingress, "to")];
            for ((direction, prefix), jumps) in directions.into_iter().zip(&mut jumps) {
                let Some(allowed) = self.allowed(*address, pod, direction) else { continue };
                let name = format!("{prefix}-{address}");
                let returns = String::from_iter(allowed.iter().map(|matches| format!("    {matches}return\n")));
                chains += &format!("  chain {name} {{\n{returns}    drop\n  }}\n");
                jumps.push(format!("{address} : jump {name}"));
            }
        }
        let dispatch = |field: &str, jumps: &[String]| match jumps {
            [] => String::new(),
            _ => format!("    ip {field} vmap {{ {} }}\n", jumps.join(", ")),
        };
        let (egress, ingress) = (dispatch("saddr", &jumps[0]), dispatch("daddr", &jumps[1]));
        // The hooks come after kube-proxy has turned a Service's address into a pod's, and before it masquerades. Pods
        // have link-local IPv6 addresses, by which they could get past the rules.
        let hook = |name: &str, dispatch: &str| {
            format!(
                "  chain {name} {{\n    type filter hook {name} priority filter - 5\n    \
                 ct state established,related accept\n    meta nfproto ipv6 iifname \"pods\" drop\n{dispatch}  }}\n"
            )
        };
        let hooks = hook("forward", &format!("{egress}{ingress}")) + &hook("input", &egress);
        (!chains.is_empty()).then(|| format!("table {TABLE} {{\n{chains}{hooks}}}\n"))
    }

    /// The expressions that match each kind of allowed connection, or `None` if the pod is not isolated.
    fn allowed(&self, address: Ipv4Addr, pod: &Pod, direction: Direction) -> Option<Vec<String>> {
        let selects = |policy: &&&NetworkPolicy| {
            policy.metadata.namespace == pod.metadata.namespace
                && policy.spec.policy_types.contains(&direction)
                && policy.spec.pod_selector.selects(&pod.metadata.labels)
        };
        let mut policies = self.policies.iter().filter(selects).peekable();
        policies.peek()?;
        let field = if direction == Direction::Ingress { "ip saddr" } else { "ip daddr" };
        // A pod may always reach itself, also through a Service.
        let mut allowed = vec![format!("{field} {address} ")];
        for policy in policies {
            let rules = if direction == Direction::Ingress { &policy.spec.ingress } else { &policy.spec.egress };
            for rule in rules {
                for remote in self.remotes(rule, &policy.metadata.namespace, field) {
                    allowed.extend(with_ports(&remote, &rule.ports, (direction == Direction::Ingress).then_some(pod)));
                }
            }
        }
        Some(allowed)
    }

    fn remotes(&self, rule: &Rule, namespace: &str, field: &str) -> Vec<Remote<'a>> {
        let pods_where = |test: &dyn Fn(&Ipv4Addr, &Pod) -> bool| {
            Vec::from_iter(self.pods.iter().filter(|(address, pod)| test(address, pod)).map(|(it, pod)| (*it, *pod)))
        };
        if rule.peers.is_empty() {
            return vec![Remote { matches: String::new(), pods: pods_where(&|_, _| true) }];
        }
        let remote = |peer: &Peer| match &peer.ip_block {
            Some(block) => {
                let (range, except) = ranges(block)?;
                let exceptions = String::from_iter(except.iter().map(|range| format!("{field} != {range} ")));
                let pods = pods_where(&|it, _| range.contains(it) && !except.iter().any(|range| range.contains(it)));
                Some(Remote { matches: format!("{field} {range} {exceptions}"), pods })
            }
            None => {
                let pods = pods_where(&|_, pod| self.is_peer(peer, namespace, pod));
                let addresses = Vec::from_iter(pods.iter().map(|(address, _)| address.to_string())).join(", ");
                (!pods.is_empty()).then(|| Remote { matches: format!("{field} {{ {addresses} }} "), pods })
            }
        };
        rule.peers.iter().filter_map(remote).collect()
    }

    fn is_peer(&self, peer: &Peer, policy_namespace: &str, pod: &Pod) -> bool {
        let namespace = pod.metadata.namespace.as_str();
        let is_in_namespace = match &peer.namespace_selector {
            Some(selector) => self.namespaces.get(namespace).is_some_and(|labels| selector.selects(labels)),
            None => namespace == policy_namespace,
        };
        is_in_namespace && peer.pod_selector.iter().all(|selector| selector.selects(&pod.metadata.labels))
    }
}

/// A block's range and its exceptions. `None` unless all are IPv4 ranges, so that the block then allows nothing.
fn ranges(block: &IpBlock) -> Option<(Ipv4Net, Vec<Ipv4Net>)> {
    let parse = |text: &String| text.parse::<Ipv4Net>().ok().map(|range| range.trunc());
    Some((parse(&block.cidr)?, block.except.iter().map(parse).collect::<Option<_>>()?))
}

/// A port's name means what the connection's destination makes of it. That is `own` for ingress, and else the remote pod.
fn with_ports(remote: &Remote<'_>, ports: &[PolicyPort], own: Option<&Pod>) -> Vec<String> {
    if ports.is_empty() {
        return vec![remote.matches.clone()];
    }
    let mut allowed = Vec::new();
    for PolicyPort { protocol, port, end_port } in ports {
        let name = match protocol {
            Protocol::Tcp => "tcp",
            Protocol::Udp => "udp",
            Protocol::Sctp => "sctp",
        };
        let on_port = |addresses: &str, port: &dyn std::fmt::Display| format!("{addresses}{name} dport {port} ");
        match (port, own) {
            (None, _) => allowed.push(format!("{}meta l4proto {name} ", remote.matches)),
            (Some(Port::Number(first)), _) => allowed.push(match end_port.filter(|last| last > first) {
                Some(last) => on_port(&remote.matches, &format_args!("{first}-{last}")),
                None => on_port(&remote.matches, first),
            }),
            (Some(Port::Name(name)), Some(pod)) => {
                allowed.extend(pod.ports_named(name, *protocol).map(|port| on_port(&remote.matches, &port)));
            }
            (Some(Port::Name(name)), None) => {
                for (address, pod) in &remote.pods {
                    let destination = format!("ip daddr {address} ");
                    allowed.extend(pod.ports_named(name, *protocol).map(|port| on_port(&destination, &port)));
                }
            }
        }
    }
    allowed
}
