//! One machine without Kubernetes under it. Its agent runs the VMs and gateways as processes.

use std::{collections::BTreeSet, net::SocketAddr, sync::Arc};

use k8s_openapi::api::rbac::v1::{Role, RoleBinding};
use kube::api::ObjectMeta;

use super::{ApiAddresses, Destination, HostAccess, NewVm, Platform, PortAddress, PublishedApi};
use crate::{
    api::{
        addressing::{HOST_NAME, Slot},
        cluster::{Egress, Expose, LocalClusterSpec},
        conditions::{Reason, Verdict},
        ids::{ApiUrl, HostName},
        machine::Accelerator,
        placement::Placement,
        ports::SitePort,
        quota::Usage,
        site::{ClusterSite, NamedServer},
    },
    operator::{
        Pods,
        cluster::{observe::Host, plan::PlanBuilder, state::ClusterState},
        problem::Problem,
        settings::DefaultQuota,
        summaries::PodSummary,
    },
};

pub struct BareMetal;

impl Platform for BareMetal {
    fn uses_builtin_kinds(&self) -> bool {
        false
    }

    fn pod_settings(&self) -> Option<&Pods> {
        None
    }

    fn default_quota(&self) -> Option<&DefaultQuota> {
        None
    }

    fn right_to_read(&self, _: &ObjectMeta) -> Option<(Role, RoleBinding)> {
        None
    }

    fn has_host(&self, host: &Host) -> bool {
        !host.status.is_node
    }

    fn tolerates(&self, _: &Host, _: &Placement) -> bool {
        true
    }

    fn missing_agent_advice(&self) -> &'static str {
        "start `nestkube serve` or `nestkube agent`"
    }

    fn placement_problem(&self, cluster: &ClusterState) -> Option<Problem> {
        let is_asked = cluster.groups.iter().any(|group| group.placement != Placement::default());
        is_asked.then(|| Problem::stall(Reason::PlacementUnavailable, "placement needs a host cluster; remove it"))
    }

    fn choose_first_host(
        &self,
        _: &ClusterState,
        mut hosts: Vec<HostName>,
        _: Accelerator,
        _: &mut PlanBuilder,
    ) -> Result<HostName, Problem> {
        Ok(hosts.swap_remove(0))
    }

    /// There is no tunnel between bare-metal hosts, so a cluster stays on one.
    fn destination(&self, _: &ClusterState, home: &Host, _: &NewVm) -> Result<Destination, Problem> {
        Ok(Destination::Host(home.name.clone()))
    }

    fn choose_host(
        &self,
        _: &ClusterState,
        _: &NewVm,
        _: Slot,
        destination: &Destination,
        _: &mut PlanBuilder,
    ) -> Result<HostName, Problem> {
        Ok(match destination {
            Destination::Host(host) => host.clone(),
            Destination::AnyOf(hosts) => hosts[0].clone(),
        })
    }

    fn ensure_pods(&self, _: &ClusterState, _: &mut PlanBuilder) {}

    fn pod_problem(&self, _: Option<&Arc<PodSummary>>, _: &str) -> Option<Problem> {
        None
    }

    /// Opens `network.hostServices`, and the mirrors and proxies that the spec names.
    fn host_access(&self, spec: &LocalClusterSpec) -> HostAccess {
        let workloads = &spec.workloads;
        let mirrors = workloads.registries.iter().flat_map(|it| &it.mirrors).flat_map(|mirror| &mirror.endpoints);
        let proxies = workloads.proxy.iter().flat_map(|proxy| proxy.http_proxy.iter().chain(&proxy.https_proxy));
        let servers = BTreeSet::from_iter(mirrors.chain(proxies).filter_map(|url| NamedServer::of(url)));
        let on_host = servers.iter().filter(|server| server.host == HOST_NAME && spec.egress() == Egress::Allow);
        let services = spec.network.host_services.iter().map(|service| service.port);
        let ports = BTreeSet::from_iter(services.chain(on_host.map(|server| server.port)));
        HostAccess { servers: servers.into_iter().collect(), loopback_ports: ports.into_iter().collect() }
    }

    fn host_access_problem(&self, _: &LocalClusterSpec) -> Option<Problem> {
        None
    }

    fn is_private(&self, _: &SitePort) -> bool {
        false
    }

    fn exposure(&self, _: &LocalClusterSpec) -> Usage {
        Usage::default()
    }

    /// The gateway listens by itself, so there is only its report to read.
    fn publish(
        &self,
        cluster: &ClusterState,
        _: &Host,
        site: &ClusterSite,
        _: bool,
        _: &mut PlanBuilder,
    ) -> PublishedApi {
        let asks_to_expose = cluster.spec.expose.as_ref().is_some_and(|expose| *expose != Expose::default());
        let message =
            "spec.expose needs a host cluster; here, the admin's --publish-address decides who reaches the API";
        let problem = asks_to_expose.then(|| Problem::stall(Reason::ExposeUnavailable, message));
        let Some(report) = site.status.as_ref().filter(|status| status.ready) else {
            return PublishedApi { operator_url: cluster.status.endpoint.clone(), problem, ..PublishedApi::default() };
        };
        let internal = (report.api_address.zip(report.access_address))
            .map(|(api, node_access)| ApiAddresses { api: api.into(), node_access: node_access.into() });
        let operator_url = report.api_address.map(|address| ApiUrl::new(&address.into()));
        PublishedApi { operator_url, internal, external: None, problem }
    }

    fn port_address(
        &self,
        _: &ClusterState,
        _: &Host,
        _: &ClusterSite,
        _: &SitePort,
        bound: SocketAddr,
    ) -> Result<PortAddress, Verdict> {
        Ok(PortAddress { internal: bound.to_string(), external: None })
    }
}
