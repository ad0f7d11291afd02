//! The fields of Kubernetes' objects that NetworkPolicy needs.

use std::net::{IpAddr, Ipv4Addr};

use serde::Deserialize;

use super::{Labels, Metadata};

#[derive(Clone, PartialEq, Deserialize)]
pub struct Namespace {
    pub metadata: Metadata,
}

#[derive(Clone, PartialEq, Deserialize)]
pub struct Pod {
    pub metadata: Metadata,
    pub spec: PodSpec,
    #[serde(default)]
    status: PodStatus,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PodSpec {
    pub node_name: String,
    host_network: bool,
    containers: Vec<Container>,
    init_containers: Vec<Container>,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Container {
    ports: Vec<ContainerPort>,
    /// Only a sidecar has one.
    restart_policy: Option<String>,
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ContainerPort {
    name: Option<String>,
    container_port: u16,
    #[serde(default)]
    protocol: Protocol,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
struct PodStatus {
    phase: String,
    #[serde(rename = "podIP")]
    pod_ip: Option<IpAddr>,
}

impl Pod {
    /// The UID by which the kubelet knows a static pod, which has another one in the API. Any pod can claim to have one.
    pub fn static_uid(&self) -> Option<&str> {
        self.metadata.annotation("kubernetes.io/config.mirror")
    }

    /// False for a pod on its node's network, and for one that has ended, whose address another may have by now.
    pub fn has_own_address(&self) -> bool {
        !self.spec.host_network && !["Succeeded", "Failed"].contains(&self.status.phase.as_str())
    }

    pub fn reported_address(&self) -> Option<Ipv4Addr> {
        if let Some(IpAddr::V4(address)) = self.status.pod_ip { Some(address) } else { None }
    }

    pub fn ports_named(&self, name: &str, protocol: Protocol) -> impl Iterator<Item = u16> {
        let sidecars = self.spec.init_containers.iter().filter(|container| container.restart_policy.is_some());
        let ports = self.spec.containers.iter().chain(sidecars).flat_map(|container| &container.ports);
        ports.filter(move |it| it.name.as_deref() == Some(name) && it.protocol == protocol).map(|it| it.container_port)
    }
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Protocol {
    #[default]
    Tcp,
    Udp,
    Sctp,
}

#[derive(Clone, PartialEq, Deserialize)]
pub struct NetworkPolicy {
    pub metadata: Metadata,
    pub spec: PolicySpec,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PolicySpec {
    pub pod_selector: Selector,
    /// The API server fills this in.
    pub policy_types: Vec<Direction>,
    pub ingress: Vec<Rule>,
    pub egress: Vec<Rule>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
pub enum Direction {
    Ingress,
    Egress,
}

/// An empty list of peers or of ports stands for all of them.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Rule {
    #[serde(rename = "from", alias = "to")]
    pub peers: Vec<Peer>,
    pub ports: Vec<PolicyPort>,
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Peer {
    pub pod_selector: Option<Selector>,
    pub namespace_selector: Option<Selector>,
    pub ip_block: Option<IpBlock>,
}

#[derive(Clone, PartialEq, Deserialize)]
pub struct IpBlock {
    pub cidr: String,
    #[serde(default)]
    pub except: Vec<String>,
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PolicyPort {
    #[serde(default)]
    pub protocol: Protocol,
    pub port: Option<Port>,
    pub end_port: Option<u16>,
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(untagged)]
pub enum Port {
    Number(u16),
    Name(String),
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Selector {
    match_labels: Labels,
    match_expressions: Vec<Requirement>,
}

#[derive(Clone, PartialEq, Deserialize)]
struct Requirement {
    key: String,
    operator: Operator,
    #[serde(default)]
    values: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl Selector {
    pub fn selects(&self, labels: &Labels) -> bool {
        let is_met = |Requirement { key, operator, values }: &Requirement| {
            let value = labels.get(key);
            match operator {
                Operator::In => value.is_some_and(|value| values.contains(value)),
                Operator::NotIn => value.is_none_or(|value| !values.contains(value)),
                Operator::Exists => value.is_some(),
                Operator::DoesNotExist => value.is_none(),
            }
        };
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(is_met)
    }
}
