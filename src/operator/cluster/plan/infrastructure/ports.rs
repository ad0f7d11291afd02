//! Publishing a cluster's Services and its registry: which ports the gateways are to have, and the URL of each.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::{Ipv4Addr, SocketAddrV4},
};

use crate::{
    api::{
        addressing::REGISTRY_PORT,
        cluster::LoadBalancer,
        conditions::{self, PORTS_PUBLISHED, Reason, Verdict},
        node_vm::VmState,
        ports::{MAX_CLIENT_ADDRESSES, MAX_PORTS, PortId, Protocol, ServiceStatus, SitePort},
        site::{ClusterSite, ClusterSiteSpec},
    },
    k8s::index::Key,
    nested::services::{PortView, ServiceView},
    operator::{
        cluster::{
            observe::Host,
            plan::{Action, PlanBuilder},
            state::ClusterState,
        },
        platform::{Platform, PortAddress, being_published},
    },
};

const REGISTRY: PortId = (Protocol::Tcp, REGISTRY_PORT);
/// With more Services' ports than this, the status would grow too large to store.
const MAX_LISTED: usize = 2 * MAX_PORTS;

/// Marks the ports that the spec has not opened to others, and lists the Pods that may use them.
pub fn restrict(cluster: &ClusterState, platform: &dyn Platform, site: &mut ClusterSiteSpec) {
    let is_registry_public = cluster.spec.workloads.local_registry().is_some_and(|registry| registry.public);
    for port in &mut site.ports {
        port.private = if port.id() == REGISTRY { !is_registry_public } else { platform.is_private(port) };
    }
    site.client_addresses.clear();
    if site.ports.iter().any(|port| port.private) {
        site.client_addresses.extend(cluster.observed.pod_addresses.iter().take(MAX_CLIENT_ADDRESSES));
    }
}

fn wants_address(cluster: &ClusterState, service: &ServiceView) -> bool {
    service.wants_address && cluster.resolved.load_balancer == LoadBalancer::Builtin
}

/// The address of each LoadBalancer Service that nestkube serves. One that another controller gave is left alone.
///
/// A Service with a `loadBalancerIP` gets that address or none, except that it keeps the one that it has meanwhile.
fn balancer_addresses(cluster: &ClusterState) -> BTreeMap<Key, Ipv4Addr> {
    let wanting = || cluster.observed.nested.services.iter().filter(|service| wants_address(cluster, service));
    let mut addresses = BTreeMap::new();
    if wanting().next().is_none() {
        return addresses;
    }
    let mut free: BTreeSet<Ipv4Addr> = cluster.resolved.ranges.balancers().collect();
    let (all, mut served) = (free.clone(), Vec::new());
    for service in wanting() {
        match service.address.as_deref().map(str::parse::<Ipv4Addr>) {
            Some(Ok(address)) if free.remove(&address) => drop(addresses.insert(service.key.clone(), address)),
            // A plan made from a stale view has given this address out twice.
            Some(Ok(address)) if all.contains(&address) => {}
            None => {}
            Some(_) => continue,
        }
        served.push(service);
    }
    for service in &served {
        let requested = service.requested_address.as_ref().and_then(|address| address.parse().ok());
        addresses
            .extend(requested.filter(|address| free.remove(address)).map(|address| (service.key.clone(), address)));
    }
    served.retain(|service| service.requested_address.is_none() && !addresses.contains_key(&service.key));
    addresses.extend(served.into_iter().map(|service| service.key.clone()).zip(free));
    addresses
}

/// Why a Service that nestkube serves does not get the address that it wants.
fn address_problem(cluster: &ClusterState, service: &ServiceView, given: Option<&Ipv4Addr>) -> Option<Verdict> {
    if !wants_address(cluster, service) || given.is_none() && service.address.is_some() {
        return None;
    }
    let (reason, cause) = match &service.requested_address {
        Some(requested) if given.is_none_or(|given| given.to_string() != *requested) => {
            let ranges = &cluster.resolved.ranges;
            let cause = match ranges.balancers().any(|address| address.to_string() == *requested) {
                true => "another Service has it".into(),
                false => format!("it is not among the addresses of {} that no node can have", ranges.nodes),
            };
            (Reason::PortTaken, format!("it cannot get its loadBalancerIP, since {cause}"))
        }
        None if given.is_none() => (Reason::TooManyPorts, "network.nodeCIDR has no address left for it".into()),
        _ => return None,
    };
    let (namespace, name) = service.key.parts();
    Some(Verdict::no(reason, format!("{namespace}/{name}: {cause}")))
}

fn ports_of_services(cluster: &ClusterState, before: &[SitePort]) -> Vec<SitePort> {
    let (nested, balancers) = (&cluster.observed.nested, balancer_addresses(cluster));
    let site_port = |service: &ServiceView, port: &PortView| {
        let (protocol, node_port) = (port.protocol?, port.node_port?);
        let slots = match nested.serving_nodes.get(&service.key) {
            Some(names) => Some(
                cluster.undeleted_nodes().filter(|node| names.contains(&node.name)).map(|node| node.slot).collect(),
            ),
            None => before.iter().find(|old| old.id() == (protocol, node_port)).and_then(|old| old.slots.clone()),
        };
        Some(SitePort {
            protocol,
            node_port,
            slots: slots.filter(|_| service.is_local),
            balancer: balancers.get(&service.key).map(|address| SocketAddrV4::new(*address, port.port)),
            sticky: service.is_sticky,
            ..SitePort::default()
        })
    };
    nested.services.iter().flat_map(|it| it.ports.iter().filter_map(|port| site_port(it, port))).collect()
}

/// Sets a site's ports, and the nodes that they lead to. While the cluster's API is away, its Services may well still
/// work, so they keep their ports.
pub fn set_wanted(cluster: &ClusterState, platform: &dyn Platform, site: &mut ClusterSiteSpec) {
    let before = std::mem::take(&mut site.ports);
    let mut of_services = match cluster.api_is_up {
        true => ports_of_services(cluster, &before),
        false => before.iter().map(|port| SitePort { host_port: None, ..port.clone() }).collect(),
    };
    of_services.retain(|port| port.id() != REGISTRY);
    for fixed in &cluster.spec.network.ports {
        let found = of_services.iter().position(|port| port.id() == (fixed.protocol, fixed.node_port));
        let port = found.map(|index| of_services.remove(index)).unwrap_or_default();
        let (protocol, node_port, host_port) = (fixed.protocol, fixed.node_port, Some(fixed.host_port));
        site.ports.push(SitePort { protocol, node_port, host_port, ..port });
    }
    site.ports.extend(cluster.spec.workloads.local_registry().map(|registry| SitePort {
        node_port: REGISTRY_PORT,
        host_port: registry.host_port,
        slots: Some(vec![cluster.storage_server().slot]),
        ..SitePort::default()
    }));
    // At the limit, a new Service does not take the port of an older one.
    of_services.sort_by_key(|port| (!before.iter().any(|old| old.id() == port.id()), port.id()));
    of_services.truncate(MAX_PORTS - site.ports.len());
    of_services.sort_by_key(SitePort::id);
    site.ports.extend(of_services);
    if site.ports.is_empty() {
        site.serving_slots.clear();
    } else if cluster.api_is_up {
        let serving = cluster.staying_nodes().filter(|node| {
            let is_down =
                matches!(node.vm.state(), VmState::Pending | VmState::Booting | VmState::Stopped | VmState::Failed);
            let is_cut_off = node.disabling_fault.as_ref().is_some_and(|fault| fault.impairment().is_none());
            node.is_ready && !is_down && !is_cut_off
        });
        site.serving_slots = serving.map(|node| node.slot).collect();
    }
    restrict(cluster, platform, site);
}

/// The ports that the home site has published so far.
pub struct PublishedPorts<'a> {
    pub cluster: &'a ClusterState<'a>,
    pub platform: &'a dyn Platform,
    pub home: &'a Host,
    pub site: &'a ClusterSite,
}

impl PublishedPorts<'_> {
    fn address(&self, id: PortId) -> Result<PortAddress, Verdict> {
        let (spec, site) = (self.cluster.spec, self.site);
        let port = site.spec.ports.iter().find(|port| port.id() == id).ok_or_else(|| match site.spec.ports.len() {
            MAX_PORTS.. => Verdict::no(Reason::TooManyPorts, format!("a cluster publishes at most {MAX_PORTS} ports")),
            _ => being_published(),
        })?;
        let fixed = spec.network.ports.iter().find(|it| (it.protocol, it.node_port) == id);
        let registry = spec.workloads.local_registry().filter(|_| id == REGISTRY);
        if port.host_port != fixed.map(|it| it.host_port).or(registry.and_then(|it| it.host_port)) {
            return Err(being_published());
        }
        let mut reports = site.status.iter().filter(|status| status.ready).flat_map(|status| &status.ports);
        let bound = reports.find(|bound| bound.is_of(port)).ok_or_else(being_published)?;
        let taken = || Verdict::no(Reason::PortTaken, bound.problem.clone().unwrap_or_default());
        self.platform.port_address(self.cluster, self.home, site, port, bound.address.ok_or_else(taken)?)
    }

    /// The names of the cluster's registry, with the one for users first. Docker pushes to `localhost` without TLS.
    pub fn registry_names(&self) -> Result<Vec<String>, Verdict> {
        if self.cluster.spec.workloads.local_registry().is_none() {
            return Ok(Vec::new());
        }
        let PortAddress { internal, external } = self.address(REGISTRY)?;
        Ok(external.into_iter().chain([internal.replace("127.0.0.1:", "localhost:")]).collect())
    }

    /// A port's entry in `status.services`, and what keeps it from being published.
    fn entry(&self, service: &ServiceView, port: &PortView) -> (ServiceStatus, Option<Verdict>) {
        let (namespace, name) = service.key.parts();
        let mut entry = ServiceStatus {
            namespace: namespace.into(),
            name: name.into(),
            port: port.port,
            protocol: port.protocol.map_or("SCTP".into(), |protocol| protocol.to_string()),
            ..Default::default()
        };
        let mut problem = None;
        match port.protocol.zip(port.node_port).map(|id| self.address(id)) {
            None if port.protocol.is_none() => entry.reason = Some("only TCP and UDP are published".into()),
            None => entry.reason = Some("it has no node port; set allocateLoadBalancerNodePorts to true".into()),
            Some(Ok(PortAddress { internal, external })) => {
                let url = |address: String| format!("{}://{address}", port.scheme);
                (entry.url, entry.external_url) = (Some(url(internal)), external.map(url));
            }
            Some(Err(verdict)) => {
                entry.reason = Some(verdict.message.clone());
                problem = Some(Verdict { message: format!("{namespace}/{name}: {}", verdict.message), ..verdict });
            }
        }
        (entry, problem)
    }
}

/// Gives LoadBalancer Services their addresses, lists the Services in the status, and returns `PortsPublished`.
pub fn list_services(published: &PublishedPorts, plan: &mut PlanBuilder) -> Option<Verdict> {
    let (cluster, spec) = (published.cluster, published.cluster.spec);
    let fixed = spec.network.ports.iter().map(|it| (format!("the port {}", it.name), (it.protocol, it.node_port)));
    let asked = Vec::from_iter(fixed.chain(spec.workloads.local_registry().map(|_| ("the registry".into(), REGISTRY))));
    let mut problems = Vec::from_iter(asked.iter().filter_map(|(name, id)| {
        published.address(*id).err().map(|it| Verdict { message: format!("{name}: {}", it.message), ..it })
    }));
    let has_private_ports = published.site.spec.ports.iter().any(|port| port.private);
    if cluster.observed.pod_addresses.len() > MAX_CLIENT_ADDRESSES && has_private_ports {
        let message = format!("only {MAX_CLIENT_ADDRESSES} of the namespace's Pod addresses can use private ports");
        problems.push(Verdict::no(Reason::TooManyPorts, message));
    }
    let mut listed = cluster.status.services.clone();
    if cluster.api_is_up {
        let balancers = balancer_addresses(cluster);
        listed.clear();
        for service in &cluster.observed.nested.services {
            let given = balancers.get(&service.key);
            if let Some(address) = given.filter(|address| service.address != Some(address.to_string())) {
                plan.add(Action::GiveAddress(service.key.clone(), *address));
            }
            problems.extend(address_problem(cluster, service, given));
            for (entry, problem) in service.ports.iter().map(|port| published.entry(service, port)) {
                listed.push(entry);
                problems.extend(problem);
            }
        }
        listed.truncate(MAX_LISTED);
    } else if listed.iter().any(|service| service.url.is_none()) {
        let before = conditions::find(&cluster.status.conditions, PORTS_PUBLISHED).and_then(Verdict::of);
        problems.push(before.unwrap_or_else(|| Verdict::no(Reason::Publishing, "waiting for the cluster's API")));
    }
    let has_any = !asked.is_empty() || !listed.is_empty();
    plan.record(|status| status.services = listed);
    let worst = problems.into_iter().min_by_key(|problem| (problem.is_true(), problem.reason.is_progress()));
    has_any.then(|| worst.unwrap_or_else(|| Verdict::yes(Reason::Published, "every port is published")))
}
