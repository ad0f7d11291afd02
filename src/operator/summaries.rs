//! The few fields that the operator caches of the host API's Secrets, Pods, Services and Nodes. The whole objects would
//! take most of its memory.

use std::{collections::BTreeMap, net::IpAddr, sync::Arc};

use ipnet::IpNet;
use k8s_openapi::api::{
    core::v1::{Node, Pod, Secret, Service, ServicePort, Taint, Toleration},
    networking::v1::ServiceCIDR,
};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::{Resource, ResourceExt};

use crate::{
    api::{
        Timestamp,
        addressing::{ACCESS_PORT, API_PORT},
        ids::{HostName, TaskId, Uid},
        names::{
            CLUSTER_LABEL, CLUSTER_NAMESPACE_LABEL, CLUSTER_UID_LABEL, DIGEST_ANNOTATION, ENTRANCE_LABEL, GROUP_LABEL,
            HOST_LABEL, PROCESS_ROLE_LABEL, ProcessRole,
        },
        ports::{PortId, Protocol},
        quota::Usage,
    },
    k8s::{ObjectExt, cache, index::Key},
    kubeadm::pki::ClusterKeys,
};

/// On the kubeconfig Secret: the servers that it points to.
pub const ENDPOINT_ANNOTATION: &str = "nestkube.dev/endpoint";
/// On a join's task Secret: the task's id, from which its token derives.
pub const JOIN_TASK_ANNOTATION: &str = "nestkube.dev/join-task";

/// On a Pod: a digest of the hosts that it may run on.
pub const HOSTS_DIGEST_ANNOTATION: &str = "nestkube.dev/hosts-digest";

/// On the Service with an exposed cluster's private ports.
pub const PRIVATE_PORTS_LABEL: &str = "nestkube.dev/private-ports";

/// The cluster that an object belongs to, according to its labels.
///
/// The namespace label is trusted only in nestkube's own namespace. Elsewhere, a tenant could label an object of their
/// own so that it is taken for part of another tenant's cluster.
pub fn owner(object: &impl Resource, system_namespace: &str) -> Option<Key> {
    let own = object.meta().namespace.as_deref()?;
    let namespace = object.label(CLUSTER_NAMESPACE_LABEL).filter(|_| own == system_namespace);
    // A snapshot's Secret has no cluster label, and gets an empty name.
    Some(Key::new(namespace.unwrap_or(own), object.label(CLUSTER_LABEL).unwrap_or_default()))
}

pub fn cluster_uid(object: &impl Resource) -> Uid {
    object.label(CLUSTER_UID_LABEL).unwrap_or_default().into()
}

fn annotation(object: &impl Resource, key: &str) -> String {
    object.annotation(key).unwrap_or_default().into()
}

#[derive(PartialEq)]
pub struct SecretSummary {
    pub name: String,
    pub cluster_uid: Uid,
    pub role: SecretRole,
}

#[derive(PartialEq)]
pub enum SecretRole {
    /// A cluster's keys, and the hash of its CA.
    Keys(Arc<ClusterKeys>, String),
    /// A Secret for an agent. For a join, this has the id of the task, from which its bootstrap token derives.
    Task(Option<TaskId>),
    /// Any other Secret. For a kubeconfig, this has the endpoints that it points to.
    Other(String),
}

/// The state of a Secret whose name is needed.
#[derive(Clone, Debug, PartialEq)]
pub enum SecretState {
    Missing,
    /// The Secret belongs to something else, and is never used, changed or deleted.
    Foreign,
    /// The Secret is the cluster's own. This has the hash of a CA, or the endpoints of a kubeconfig.
    Ours(String),
}

impl SecretState {
    pub fn of(secret: Option<&SecretSummary>, uid: &Uid) -> Self {
        match secret.map(|secret| (secret.cluster_uid == *uid, &secret.role)) {
            None => Self::Missing,
            Some((true, SecretRole::Keys(_, fact) | SecretRole::Other(fact))) => Self::Ours(fact.clone()),
            Some(_) => Self::Foreign,
        }
    }
}

impl SecretSummary {
    pub fn keys_of(&self, uid: &Uid) -> Option<Arc<ClusterKeys>> {
        match &self.role {
            SecretRole::Keys(keys, _) if self.cluster_uid == *uid => Some(keys.clone()),
            _ => None,
        }
    }

    pub fn of(secret: &Secret, system_namespace: &str) -> Self {
        let is_task = secret.metadata.namespace.as_deref() == Some(system_namespace)
            && secret.label(CLUSTER_NAMESPACE_LABEL).is_some();
        let keys = ClusterKeys::from_entries(cache::secret_text(secret)).ok();
        let role = match keys.and_then(|keys| Some((keys.authority().hash().ok()?, keys))) {
            _ if is_task => SecretRole::Task(secret.annotation(JOIN_TASK_ANNOTATION).map(TaskId::from)),
            Some((hash, keys)) => SecretRole::Keys(keys.into(), hash),
            None => SecretRole::Other(annotation(secret, ENDPOINT_ANNOTATION)),
        };
        Self { name: secret.name_any(), cluster_uid: cluster_uid(secret), role }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct PodSummary {
    pub name: String,
    pub uid: Uid,
    pub cluster_uid: Uid,
    pub created: Timestamp,
    pub role: ProcessRole,
    pub digest: String,
    pub hosts_digest: String,
    /// The control plane or NodePool that a VM's Pod is for. Unset on a gateway's Pod.
    pub group: Option<String>,
    /// Whether a gateway receives the traffic of the cluster's Service.
    pub is_entrance: bool,
    /// The host that a gateway's Pod is for, even before it is scheduled.
    pub host: Option<HostName>,
    pub address: Option<IpAddr>,
    pub node: Option<HostName>,
    pub state: PodState,
}

#[derive(Clone, Debug, PartialEq)]
pub enum PodState {
    /// The scheduler has found no Node, and this is its message.
    Unschedulable(String),
    Starting,
    /// The container cannot start, and this is the kubelet's reason and message.
    Failing(String),
    Running,
    /// The Pod will not run again, as after an eviction.
    Ended(String),
    Deleting,
}

impl PodSummary {
    pub fn of(pod: &Pod) -> Option<Self> {
        let status = pod.status.clone().unwrap_or_default();
        let words = |parts: [&Option<String>; 2]| parts.into_iter().flatten().cloned().collect::<Vec<_>>().join(": ");
        let unscheduled = status
            .conditions
            .iter()
            .flatten()
            .find(|condition| condition.type_ == "PodScheduled" && condition.status == "False");
        let container = status.container_statuses.iter().flatten().find_map(|container| container.state.as_ref());
        let waiting = container.and_then(|state| state.waiting.as_ref());
        let state = match (status.phase.as_deref(), unscheduled, waiting) {
            _ if pod.is_deleting() => PodState::Deleting,
            (Some("Succeeded" | "Failed"), ..) => PodState::Ended(words([&status.reason, &status.message])),
            (_, Some(condition), _) => PodState::Unschedulable(condition.message.clone().unwrap_or_default()),
            (.., Some(waiting)) if waiting.reason.as_deref() != Some("ContainerCreating") => {
                PodState::Failing(words([&waiting.reason, &waiting.message]))
            }
            (Some("Running"), _, None) => PodState::Running,
            _ => PodState::Starting,
        };
        Some(Self {
            name: pod.name_any(),
            uid: pod.id(),
            cluster_uid: cluster_uid(pod),
            created: pod.creation_timestamp()?.0,
            role: ProcessRole::parse(pod.label(PROCESS_ROLE_LABEL)?)?,
            digest: annotation(pod, DIGEST_ANNOTATION),
            hosts_digest: annotation(pod, HOSTS_DIGEST_ANNOTATION),
            group: pod.label(GROUP_LABEL).map(String::from),
            host: pod.label(HOST_LABEL).map(HostName::from),
            is_entrance: pod.label(ENTRANCE_LABEL) == Some("true"),
            address: status.pod_ip.as_ref().and_then(|address| address.parse().ok()),
            node: pod.spec.as_ref()?.node_name.clone().map(HostName::from),
            state,
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ServiceSummary {
    pub cluster_uid: Uid,
    pub digest: String,
    pub address: Option<IpAddr>,
    /// The host cluster's node ports for the nested API and for the node-access port.
    pub node_ports: Option<[u16; 2]>,
    /// For each of the cluster's node ports: the Service's port, and the host cluster's node port.
    pub published: BTreeMap<PortId, (u16, Option<u16>)>,
    /// The load balancer's name or address.
    pub balancer: Option<String>,
    /// Whether this is the cluster's second Service, with the ports that are not exposed.
    pub is_private: bool,
    /// The load balancer and the node ports that the Service uses, for quotas.
    pub usage: Usage,
}

impl ServiceSummary {
    pub fn of(service: &Service) -> Self {
        let spec = service.spec.clone().unwrap_or_default();
        let node_port = |port: u16| {
            spec.ports.iter().flatten().find(|entry| entry.port == i32::from(port))?.node_port?.try_into().ok()
        };
        let published = |port: &ServicePort| {
            let protocol = match port.name.as_deref()?.split_once('-')?.0 {
                "tcp" => Protocol::Tcp,
                "udp" => Protocol::Udp,
                _ => return None,
            };
            let IntOrString::Int(target) = port.target_port.clone()? else { return None };
            Some(((protocol, target as u16), (port.port as u16, port.node_port.map(|number| number as u16))))
        };
        let ingress =
            service.status.as_ref().and_then(|status| status.load_balancer.as_ref()?.ingress.as_ref()?.first());
        Self {
            cluster_uid: cluster_uid(service),
            digest: annotation(service, DIGEST_ANNOTATION),
            address: spec.cluster_ip.as_ref().and_then(|address| address.parse().ok()),
            node_ports: node_port(API_PORT).zip(node_port(ACCESS_PORT)).map(Into::into),
            published: spec.ports.iter().flatten().filter_map(published).collect(),
            is_private: service.label(PRIVATE_PORTS_LABEL).is_some(),
            balancer: ingress.and_then(|ingress| ingress.hostname.clone().or_else(|| ingress.ip.clone())),
            usage: Usage {
                load_balancers: (spec.type_.as_deref() == Some("LoadBalancer")).into(),
                node_ports: spec.ports.iter().flatten().filter(|port| port.node_port.is_some()).count() as u32,
                ..Usage::default()
            },
        }
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct NodeSummary {
    /// The address at which the Node's node ports are reached from outside.
    pub address: Option<IpAddr>,
    /// The Node's addresses and Pod CIDRs.
    pub ranges: Vec<IpNet>,
    pub labels: BTreeMap<String, String>,
    pub is_cordoned: bool,
    /// The taints that keep Pods away, except the temporary ones that Kubernetes sets itself.
    pub taints: Vec<Taint>,
}

impl NodeSummary {
    pub fn of(node: &Node) -> Self {
        let addresses = |kind: &str| -> Vec<IpAddr> {
            let all = node.status.iter().flat_map(|status| status.addresses.iter().flatten());
            all.filter(|entry| entry.type_ == kind).filter_map(|entry| entry.address.parse().ok()).collect()
        };
        let addresses = [addresses("ExternalIP"), addresses("InternalIP")].concat();
        let pods =
            node.spec.iter().flat_map(|spec| spec.pod_cidrs.iter().flatten()).filter_map(|range| range.parse().ok());
        let taints = node.spec.iter().flat_map(|spec| spec.taints.iter().flatten());
        let repels =
            |taint: &&Taint| taint.effect != "PreferNoSchedule" && !taint.key.starts_with("node.kubernetes.io/");
        Self {
            taints: taints.filter(repels).cloned().collect(),
            address: addresses.first().copied(),
            ranges: addresses.into_iter().map(IpNet::from).chain(pods).collect(),
            labels: node.labels().clone(),
            is_cordoned: node.spec.as_ref().is_some_and(|spec| spec.unschedulable == Some(true)),
        }
    }

    pub fn admits(&self, tolerations: &[Toleration]) -> bool {
        let covers = |wanted: &Option<String>, found: &str| {
            wanted.as_ref().is_none_or(|wanted| wanted.is_empty() || wanted == found)
        };
        let tolerates = |toleration: &Toleration, taint: &Taint| {
            let has_value =
                toleration.value.as_deref().unwrap_or_default() == taint.value.as_deref().unwrap_or_default();
            covers(&toleration.key, &taint.key)
                && covers(&toleration.effect, &taint.effect)
                && (has_value || toleration.operator.as_deref() == Some("Exists"))
        };
        self.taints.iter().all(|taint| tolerations.iter().any(|toleration| tolerates(toleration, taint)))
    }
}

/// The addresses that only this Pod has. A Pod on the host's network shares its Node's address, and the address of a
/// Pod that has ended may have been given to another.
pub fn pod_addresses(pod: &Pod) -> Option<Vec<IpAddr>> {
    let (spec, status) = (pod.spec.as_ref()?, pod.status.as_ref()?);
    if spec.host_network == Some(true) || matches!(status.phase.as_deref(), Some("Succeeded" | "Failed")) {
        return None;
    }
    Some(status.pod_ips.as_ref()?.iter().filter_map(|entry| entry.ip.parse().ok()).collect())
}

pub fn service_ranges(object: &ServiceCIDR) -> Vec<IpNet> {
    object.spec.iter().flat_map(|spec| spec.cidrs.iter().flatten()).filter_map(|range| range.parse().ok()).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn only_a_running_pod_with_a_network_of_its_own_has_addresses() {
        for (host_network, phase, count) in [(false, "Running", 2), (true, "Running", 0), (false, "Succeeded", 0)] {
            let status = json!({"phase": phase, "podIPs": [{"ip": "10.0.0.7"}, {"ip": "fd00::7"}]});
            let pod = json!({"spec": {"containers": [], "hostNetwork": host_network}, "status": status});
            assert_eq!(pod_addresses(&from_value(pod).unwrap()).unwrap_or_default().len(), count, "{phase}");
        }
    }

    #[test]
    fn a_tenants_secret_can_pass_neither_for_a_task_secret_nor_for_another_namespaces() {
        let labels = json!({CLUSTER_LABEL: "demo", CLUSTER_UID_LABEL: "uid", CLUSTER_NAMESPACE_LABEL: "victim"});
        for (namespace, belongs_in, is_task) in [("tenant", "tenant", false), ("system", "victim", true)] {
            let secret: Secret = from_value(json!({"metadata": {"namespace": namespace, "labels": labels}})).unwrap();
            assert_eq!(owner(&secret, "system"), Some(Key::new(belongs_in, "demo")));
            assert_eq!(matches!(SecretSummary::of(&secret, "system").role, SecretRole::Task(_)), is_task);
        }
    }
}
