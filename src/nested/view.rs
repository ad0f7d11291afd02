//! What is known of a nested cluster, as plain data.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::Ipv4Addr,
    sync::Arc,
};

use k8s_openapi::api::core::v1::{Node, Pod};
use kube::ResourceExt;

use super::{Applying, dns::NodeProbe, services::ServiceView};
use crate::{
    api::{health::Finding, ids::Uid},
    k8s::{ObjectExt, index::Key},
};

#[derive(Clone, Debug, Default, PartialEq)]
pub enum ApiState {
    /// Nothing is known yet.
    #[default]
    Connecting,
    /// The API answers, and the rest of the view is current.
    Answering,
    Failing(String),
    /// The cluster has more than nestkube reads. The text names the limit.
    TooLarge(String),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct View {
    pub api: ApiState,
    pub nodes: BTreeMap<String, Arc<Node>>,
    /// Sorted by name. Pods that are being deleted or have ended are left out.
    pub dns_pods: Vec<PodView>,
    pub probe_pods: Vec<PodView>,
    /// The digest of each add-on that is in the cluster, by its name.
    pub addons: BTreeMap<String, String>,
    /// The results of the DNS probe, by node.
    pub probes: BTreeMap<String, NodeProbe>,
    /// By node: the components that have stopped renewing their Lease.
    pub late_leases: BTreeMap<String, Vec<Finding>>,
    /// Whether this session has asked every probe that there is at least once.
    pub probed: bool,
    /// Why the Service that a first proof of DNS needs cannot be created.
    pub proof_refusal: Option<String>,
    /// The state of each drain, by node.
    pub drains: BTreeMap<String, DrainState>,
    /// The claims whose volumes have lost their data, if they were asked for and are known.
    pub lost_volumes: Option<Vec<String>>,
    /// The Services of the types NodePort and LoadBalancer, sorted.
    pub services: Vec<Arc<ServiceView>>,
    /// For each Service with `externalTrafficPolicy: Local`: the nodes that have a ready pod of it, once they are known.
    pub serving_nodes: BTreeMap<Key, BTreeSet<String>>,
    pub manifests: Option<Applying>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum DrainState {
    Done,
    /// Names a pod that is still there, and why.
    Waiting(String),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodView {
    pub name: String,
    pub uid: Uid,
    pub node: String,
    pub address: Option<Ipv4Addr>,
    pub ready: bool,
    /// What the pod is waiting for, if its status has that.
    pub waiting: Option<String>,
}

fn has_ended(pod: &Pod) -> bool {
    matches!(pod.status.as_ref().and_then(|status| status.phase.as_deref()), Some("Succeeded" | "Failed"))
}

impl PodView {
    pub(super) fn of(pod: &Pod) -> Option<Self> {
        let status = pod.status.as_ref().filter(|_| !pod.is_deleting() && !has_ended(pod))?;
        let condition = |kind: &str| status.conditions.iter().flatten().find(|condition| condition.type_ == kind);
        let containers = status.container_statuses.iter().flatten();
        let waiting =
            containers.filter_map(|container| container.state.as_ref()?.waiting.as_ref()?.reason.clone()).next();
        Some(Self {
            name: pod.name_any(),
            uid: pod.id(),
            node: pod.spec.as_ref().and_then(|spec| spec.node_name.clone()).unwrap_or_default(),
            address: status.pod_ip.as_ref().and_then(|address| address.parse().ok()),
            ready: condition("Ready").is_some_and(|ready| ready.status == "True"),
            waiting: waiting.or_else(|| condition("PodScheduled")?.message.clone()),
        })
    }
}
