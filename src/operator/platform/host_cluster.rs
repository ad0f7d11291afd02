//! A Kubernetes cluster in which the chart is installed. Each VM and gateway runs in a Pod, behind a Service.

mod pods;
mod services;

use std::{net::SocketAddr, sync::Arc};

use k8s_openapi::api::rbac::v1::{Role, RoleBinding};
use kube::api::ObjectMeta;

use super::{Destination, HostAccess, NewVm, Platform, PortAddress, PublishedApi, prefer};
use crate::{
    api::{
        addressing::Slot,
        cluster::{LocalClusterSpec, ServiceType},
        conditions::{Reason, Verdict},
        ids::HostName,
        machine::Accelerator,
        placement::Placement,
        ports::SitePort,
        quota::Usage,
        site::ClusterSite,
    },
    operator::{
        Pods,
        cluster::{
            manifests::{self, WantedPod},
            observe::Host,
            plan::PlanBuilder,
            state::{ClusterState, images, sites},
        },
        problem::Problem,
        settings::DefaultQuota,
        summaries::PodSummary,
    },
};

/// The node ports of the API and of node access.
const OWN_PORTS: u32 = 2;

pub struct HostCluster<'a> {
    pub pods: &'a Pods,
}

impl Platform for HostCluster<'_> {
    fn uses_builtin_kinds(&self) -> bool {
        true
    }

    fn pod_settings(&self) -> Option<&Pods> {
        Some(self.pods)
    }

    fn default_quota(&self) -> Option<&DefaultQuota> {
        Some(&self.pods.default_quota)
    }

    fn right_to_read(&self, secret: &ObjectMeta) -> Option<(Role, RoleBinding)> {
        Some(manifests::right_to_read(secret, self.pods))
    }

    fn has_host(&self, host: &Host) -> bool {
        host.status.is_node
    }

    fn tolerates(&self, host: &Host, placement: &Placement) -> bool {
        host.node.as_ref().is_none_or(|node| {
            node.taints.is_empty() || node.admits(&Vec::from_iter(manifests::tolerations(self.pods, placement)))
        })
    }

    fn missing_agent_advice(&self) -> &'static str {
        "look at the agents' DaemonSet"
    }

    fn placement_problem(&self, _: &ClusterState) -> Option<Problem> {
        None
    }

    /// The scheduler places the Pod of the first control-plane node, and the first site follows that Pod.
    fn choose_first_host(
        &self,
        cluster: &ClusterState,
        hosts: Vec<HostName>,
        accelerator: Accelerator,
        plan: &mut PlanBuilder,
    ) -> Result<HostName, Problem> {
        let group = cluster.control_plane_group();
        let occupant = pods::occupant(group, Slot::FIRST, accelerator);
        let wanted = WantedPod { occupant, hosts, placement: group.placement.clone() };
        pods::schedule(cluster, self.pods, wanted, "the control plane", plan)
    }

    fn destination(&self, cluster: &ClusterState, home: &Host, vm: &NewVm) -> Result<Destination, Problem> {
        let (observed, group, placement) = (cluster.observed, vm.group, &vm.group.placement);
        let can_run = |host: &Host| images::can_run(host, vm.image, &group.machine, vm.accelerator);
        if !placement.spreads() {
            let neighbours = group.current.iter().chain(&cluster.nodes);
            let packed = neighbours.filter(|node| !node.is_leaving() && !node.placement.spreads());
            let suits = |host: &&Host| {
                !host.presence.is_lost() && self.admits(host, placement) && (host.name == home.name || can_run(host))
            };
            if let Some(host) = packed.filter_map(|node| observed.host(&node.vm.spec.host)).find(suits) {
                return Ok(Destination::Host(host.name.clone()));
            }
        }
        // Two etcd members on one host would fail together.
        let needs_own_host = placement.spreads() && group.is_control_plane();
        let is_taken = |host: &Host| needs_own_host && group.current.iter().any(|node| node.vm.spec.host == host.name);
        let mut hosts = self.candidate_hosts(observed);
        hosts.retain(|host| can_run(host) && !is_taken(host));
        // If no host admits the VM, the Pod is created all the same, so that the scheduler says why.
        prefer(&mut hosts, |host| self.admits(host, placement));
        if hosts.is_empty() {
            let message = format!(
                "{} needs {} with a running agent, the node image {} and the accelerator {}",
                group.describe_new_node(),
                if needs_own_host { "a host of its own" } else { "a host" },
                vm.image,
                vm.accelerator.as_str()
            );
            return Err(Problem::wait(Reason::Unschedulable, message));
        }
        Ok(Destination::AnyOf(hosts.into_iter().map(|host| host.name.clone()).collect()))
    }

    /// Where the scheduler is to choose, the Pod is created before the VM.
    fn choose_host(
        &self,
        cluster: &ClusterState,
        vm: &NewVm,
        slot: Slot,
        destination: &Destination,
        plan: &mut PlanBuilder,
    ) -> Result<HostName, Problem> {
        let (occupant, placement) = (pods::occupant(vm.group, slot, vm.accelerator), vm.group.placement.clone());
        let wanted = match destination {
            Destination::Host(host) if sites::vm_pod(cluster.observed, slot).is_none() => return Ok(host.clone()),
            Destination::Host(host) => WantedPod::on(host, occupant, placement.tolerations),
            Destination::AnyOf(hosts) => WantedPod { occupant, hosts: hosts.clone(), placement },
        };
        pods::schedule(cluster, self.pods, wanted, &vm.group.describe_new_node(), plan)
    }

    fn ensure_pods(&self, cluster: &ClusterState, plan: &mut PlanBuilder) {
        pods::ensure_for_gateways(cluster, self.pods, plan);
        pods::ensure_for_vms(cluster, self.pods, plan);
    }

    fn pod_problem(&self, pod: Option<&Arc<PodSummary>>, subject: &str) -> Option<Problem> {
        pods::problem(pod, subject)
    }

    /// A spec opens nothing of the host, which is not the tenant's.
    fn host_access(&self, _: &LocalClusterSpec) -> HostAccess {
        HostAccess::default()
    }

    fn host_access_problem(&self, spec: &LocalClusterSpec) -> Option<Problem> {
        let message = "network.hostServices is for bare metal only; on a host cluster, remove it, and have a quota's \
                       allowedEgressCIDRs open the server's address";
        (!spec.network.host_services.is_empty()).then(|| Problem::stall(Reason::HostServicesUnavailable, message))
    }

    /// Only the ports in `network.ports`, which have a fixed number, are for everyone.
    fn is_private(&self, port: &SitePort) -> bool {
        port.host_port.is_none()
    }

    /// A load balancer takes node ports too.
    fn exposure(&self, spec: &LocalClusterSpec) -> Usage {
        let kind = services::exposed_type(spec);
        if kind == ServiceType::ClusterIP {
            return Usage::default();
        }
        let has_public_registry = spec.workloads.local_registry().is_some_and(|registry| registry.public);
        let node_ports = OWN_PORTS + spec.network.ports.len() as u32 + u32::from(has_public_registry);
        Usage { load_balancers: (kind == ServiceType::LoadBalancer).into(), node_ports, ..Usage::default() }
    }

    fn publish(
        &self,
        cluster: &ClusterState,
        home: &Host,
        site: &ClusterSite,
        is_granted: bool,
        plan: &mut PlanBuilder,
    ) -> PublishedApi {
        services::publish(cluster, home, site, is_granted, plan)
    }

    fn port_address(
        &self,
        cluster: &ClusterState,
        home: &Host,
        site: &ClusterSite,
        port: &SitePort,
        _: SocketAddr,
    ) -> Result<PortAddress, Verdict> {
        services::port_address(cluster, home, site, port)
    }
}
