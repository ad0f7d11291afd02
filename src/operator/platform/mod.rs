//! All that differs between bare metal and a host cluster. [`Settings::platform`] is the one place that asks which of the two it is.
//!
//! On bare metal, an agent starts VMs and gateways as processes, and a gateway listens on ports of its host. On a host
//! cluster, each VM and gateway has a Pod, the scheduler chooses hosts, and Services lead to the gateways.

mod bare_metal;
mod host_cluster;

use std::{net::SocketAddr, sync::Arc};

use k8s_openapi::api::rbac::v1::{Role, RoleBinding};
use kube::api::ObjectMeta;

use crate::{
    api::{
        addressing::Slot,
        cluster::LocalClusterSpec,
        conditions::{Reason, Verdict},
        ids::{ApiUrl, Endpoint, HostName, ImageId},
        machine::Accelerator,
        placement::Placement,
        ports::SitePort,
        quota::Usage,
        site::{ClusterSite, NamedServer},
    },
    operator::{
        Pods, Settings,
        cluster::{
            observe::{Host, Observed},
            plan::PlanBuilder,
            state::{ClusterState, Group},
        },
        problem::Problem,
        settings::DefaultQuota,
        summaries::PodSummary,
    },
};

impl Settings {
    pub fn platform(&self) -> Box<dyn Platform + '_> {
        match &self.pods {
            Some(pods) => Box::new(host_cluster::HostCluster { pods }),
            None => Box::new(bare_metal::BareMetal),
        }
    }
}

/// Where a group's new VMs may go.
pub enum Destination {
    /// Beside the nodes that the group is packed with.
    Host(HostName),
    /// The scheduler chooses among these.
    AnyOf(Vec<HostName>),
}

/// The addresses of the API and of the node-access port.
pub struct ApiAddresses {
    pub api: Endpoint,
    pub node_access: Endpoint,
}

#[derive(Default)]
pub struct PublishedApi {
    /// The URL at which the operator reaches the nested API.
    pub operator_url: Option<ApiUrl>,
    /// `None` while the addresses are not known. The status then keeps those that it has.
    pub internal: Option<ApiAddresses>,
    pub external: Option<ApiAddresses>,
    /// Why the API is not published as `spec.expose` asks.
    pub problem: Option<Problem>,
}

/// Where users reach a published port, as HOST:PORT.
pub struct PortAddress {
    pub internal: String,
    pub external: Option<String>,
}

/// What the guests may reach on their own host.
#[derive(Default)]
pub struct HostAccess {
    /// The cluster's mirrors and proxies, sorted.
    pub servers: Vec<NamedServer>,
    /// Ports on the host's loopback, sorted.
    pub loopback_ports: Vec<u16>,
}

pub trait Platform: Send + Sync {
    /// Whether the operator uses Pods, Services, Nodes and RBAC objects in the host API.
    fn uses_builtin_kinds(&self) -> bool;

    /// How to make Pods, on a platform that has them.
    fn pod_settings(&self) -> Option<&Pods>;

    /// The amounts that a namespace gets where none of its quotas sets them.
    fn default_quota(&self) -> Option<&DefaultQuota>;

    /// What agents need to be allowed to read the Secret with this metadata.
    fn right_to_read(&self, secret: &ObjectMeta) -> Option<(Role, RoleBinding)>;

    /// Whether the agent of `host` runs on this kind of platform.
    fn has_host(&self, host: &Host) -> bool;

    /// Whether a VM with this placement tolerates the taints of `host`.
    fn tolerates(&self, host: &Host, placement: &Placement) -> bool;

    /// What to tell the user when no agent runs.
    fn missing_agent_advice(&self) -> &'static str;

    /// Set if the spec asks for a placement that this platform cannot give.
    fn placement_problem(&self, cluster: &ClusterState) -> Option<Problem>;

    /// Chooses the host of a new cluster. `hosts` all suit it, and are not empty.
    fn choose_first_host(
        &self,
        cluster: &ClusterState,
        hosts: Vec<HostName>,
        accelerator: Accelerator,
        plan: &mut PlanBuilder,
    ) -> Result<HostName, Problem>;

    /// Where the further VMs of a group may go. `home` is the host of the cluster's home site.
    fn destination(&self, cluster: &ClusterState, home: &Host, vm: &NewVm) -> Result<Destination, Problem>;

    /// Chooses the host of the VM in `slot`, or says what that waits for.
    fn choose_host(
        &self,
        cluster: &ClusterState,
        vm: &NewVm,
        slot: Slot,
        destination: &Destination,
        plan: &mut PlanBuilder,
    ) -> Result<HostName, Problem>;

    /// Gives each gateway and each VM that is awake the Pod that it needs, if any.
    fn ensure_pods(&self, cluster: &ClusterState, plan: &mut PlanBuilder);

    /// Why the Pod that `subject` needs does not run.
    fn pod_problem(&self, pod: Option<&Arc<PodSummary>>, subject: &str) -> Option<Problem>;

    fn host_access(&self, spec: &LocalClusterSpec) -> HostAccess;

    /// Set if the spec asks for access to the host that this platform does not give.
    fn host_access_problem(&self, spec: &LocalClusterSpec) -> Option<Problem>;

    /// Whether a Service's port is only for the Pods in the cluster's namespace.
    fn is_private(&self, port: &SitePort) -> bool;

    /// What `spec.expose` takes of the quotas.
    fn exposure(&self, spec: &LocalClusterSpec) -> Usage;

    /// Makes the API and the ports of the home `site` reachable. Unless `is_granted`, the quota does not allow what
    /// `spec.expose` asks for, and what is exposed stays as it is.
    fn publish(
        &self,
        cluster: &ClusterState,
        home: &Host,
        site: &ClusterSite,
        is_granted: bool,
        plan: &mut PlanBuilder,
    ) -> PublishedApi;

    /// Where users reach a `port` that the gateway of the home `site` has `bound`.
    fn port_address(
        &self,
        cluster: &ClusterState,
        home: &Host,
        site: &ClusterSite,
        port: &SitePort,
        bound: SocketAddr,
    ) -> Result<PortAddress, Verdict>;

    /// The hosts that could get something new of the cluster. A host that has come back must first destroy what is left
    /// there of VMs that were deleted meanwhile.
    fn candidate_hosts<'a>(&self, observed: &'a Observed) -> Vec<&'a Host> {
        let is_candidate = |host: &&Host| host.is_alive() && self.has_host(host) && host.tombstones.is_empty();
        observed.hosts.iter().filter(is_candidate).collect()
    }

    /// Whether a new VM would be admitted to `host`, and would not have to leave at once.
    fn admits(&self, host: &Host, placement: &Placement) -> bool {
        self.tolerates(host, placement) && !host.is_cordoned() && host.matches(placement)
    }
}

/// A VM that a group is about to get.
pub struct NewVm<'a> {
    pub group: &'a Group,
    /// The id of its node image.
    pub image: &'a ImageId,
    pub accelerator: Accelerator,
}

/// The verdict on a port that has no address yet.
pub fn being_published() -> Verdict {
    Verdict::no(Reason::Publishing, "it is being published")
}

/// Keeps those that pass `test`, if any does.
pub fn prefer<T>(all: &mut Vec<T>, test: impl Fn(&T) -> bool) {
    if all.iter().any(&test) {
        all.retain(test);
    }
}
