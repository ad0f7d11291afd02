//! Publishing a cluster's Services and its registry: which ports the gateway is to have, and the URL of each.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::{Ipv4Addr, SocketAddrV4},
};

use super::{Action, Planner, endpoints::host_and_port, foundation::Ground, machines::is_leaving};
use crate::{
    api::{
        addressing::{ACCESS_PORT, API_PORT, REGISTRY_PORT, Slot},
        cluster::{LocalClusterSpec, ServiceType},
        conditions::{self, PORTS_PUBLISHED, Reason, Verdict},
        names,
        node_vm::VmState,
        ports::{MAX_CLIENT_ADDRESSES, MAX_PORTS, PortId, Protocol, ServiceStatus, SitePort},
        site::{ClusterSite, ClusterSiteSpec},
    },
    k8s::{cache, index::Key},
    nested::services::{PortView, ServiceView},
    operator::cluster::{manifests::service_port, observe::Observed},
};

const REGISTRY: PortId = (Protocol::Tcp, REGISTRY_PORT);
/// Beyond this, the status would grow too large to store.
const MAX_LISTED: usize = 2 * MAX_PORTS;

/// Those that can be ports of the cluster's Service on a host cluster. Fixed ones come first, and so win.
pub fn fit_for_service(ports: &[SitePort]) -> Vec<SitePort> {
    let mut taken = BTreeSet::from([(Protocol::Tcp, API_PORT), (Protocol::Tcp, ACCESS_PORT)]);
    ports.iter().filter(|port| taken.insert((port.protocol, service_port(port)))).cloned().collect()
}

/// Marks the ports that the spec has not opened to others, and says whom they are for.
pub(super) fn restrict(observed: &Observed, site: &mut ClusterSiteSpec) {
    let is_registry_public = observed.cluster.spec.workloads.local_registry().is_some_and(|registry| registry.public);
    for port in &mut site.ports {
        port.private = match port.id() {
            REGISTRY => !is_registry_public,
            _ => observed.settings.pods.is_some() && port.host_port.is_none(),
        };
    }
    site.client_addresses.clear();
    if site.ports.iter().any(|port| port.private) {
        site.client_addresses.extend(observed.pod_addresses.iter().take(MAX_CLIENT_ADDRESSES));
    }
}

/// A cluster that is not exposed has all of its ports on one Service.
pub(super) fn is_on_private_service(spec: &LocalClusterSpec, port: &SitePort) -> bool {
    port.private && spec.expose.as_ref().is_some_and(|expose| expose.kind != ServiceType::ClusterIP)
}

/// As HOST:PORT.
struct Place {
    address: String,
    external: Option<String>,
}

impl Planner<'_> {
    /// The address of each LoadBalancer Service that nestkube serves. One that another controller gave is left alone.
    fn balancers(&self) -> BTreeMap<Key, Ipv4Addr> {
        let wanting = || self.observed.nested.services.iter().filter(|service| service.wants_address);
        let mut addresses = BTreeMap::new();
        if wanting().next().is_none() {
            return addresses;
        }
        let mut free: BTreeSet<Ipv4Addr> = self.resolved.ranges.balancers().collect();
        let (all, mut without) = (free.clone(), Vec::new());
        for service in wanting() {
            match service.address.as_deref().map(str::parse::<Ipv4Addr>) {
                Some(Ok(address)) if free.remove(&address) => drop(addresses.insert(service.key.clone(), address)),
                // Given out twice, on the word of a stale view.
                Some(Ok(address)) if all.contains(&address) => without.push(service.key.clone()),
                None => without.push(service.key.clone()),
                Some(_) => {}
            }
        }
        addresses.extend(without.into_iter().zip(free));
        addresses
    }

    fn slots_of(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<Slot> {
        let vms = self.observed.vms.iter().filter(|vm| !cache::is_deleting(&***vm) && is_wanted(&vm.spec.node_name));
        vms.map(|vm| vm.spec.slot).collect()
    }

    fn service_ports(&self, before: &[SitePort]) -> Vec<SitePort> {
        let (nested, balancers) = (&self.observed.nested, self.balancers());
        let of_service = |service: &ServiceView, port: &PortView| {
            let (protocol, node_port) = (port.protocol?, port.node_port?);
            let slots = match nested.serving_nodes.get(&service.key) {
                Some(nodes) => Some(self.slots_of(|node| nodes.contains(node))),
                None => before.iter().find(|old| old.id() == (protocol, node_port)).and_then(|old| old.slots.clone()),
            };
            Some(SitePort {
                protocol,
                node_port,
                slots: slots.filter(|_| service.is_local),
                balancer: balancers.get(&service.key).map(|address| SocketAddrV4::new(*address, port.port)),
                ..SitePort::default()
            })
        };
        nested.services.iter().flat_map(|it| it.ports.iter().filter_map(|port| of_service(it, port))).collect()
    }

    /// While the cluster's API is away, its Services may well work, and keep their ports.
    pub(super) fn want_ports(&self, site: &mut ClusterSite) {
        let (spec, before) = (&self.observed.cluster.spec, std::mem::take(&mut site.spec.ports));
        let mut of_services = match self.api_is_up() {
            true => self.service_ports(&before),
            false => before.iter().map(|port| SitePort { host_port: None, ..port.clone() }).collect(),
        };
        of_services.retain(|port| port.id() != REGISTRY);
        let mut ports = Vec::new();
        for fixed in &spec.network.ports {
            let found = of_services.iter().position(|port| port.id() == (fixed.protocol, fixed.node_port));
            let port = found.map(|index| of_services.remove(index)).unwrap_or_default();
            let (protocol, node_port, host_port) = (fixed.protocol, fixed.node_port, Some(fixed.host_port));
            ports.push(SitePort { protocol, node_port, host_port, ..port });
        }
        ports.extend(spec.workloads.local_registry().map(|registry| SitePort {
            node_port: REGISTRY_PORT,
            host_port: registry.host_port,
            slots: Some(vec![self.storage().slot]),
            ..SitePort::default()
        }));
        // At the limit, a new Service does not take the port of an older one.
        of_services.sort_by_key(|port| (!before.iter().any(|old| old.id() == port.id()), port.id()));
        of_services.truncate(MAX_PORTS - ports.len());
        of_services.sort_by_key(SitePort::id);
        ports.extend(of_services);
        if ports.is_empty() {
            site.spec.serving_slots.clear();
        } else if self.api_is_up() {
            let serving = self.observed.vms.iter().filter(|vm| {
                !is_leaving(vm)
                    && self.is_ready(vm)
                    && ![VmState::Pending, VmState::Booting, VmState::Stopped, VmState::Failed].contains(&vm.state())
                    && self.lasting_fault(vm).is_none()
            });
            site.spec.serving_slots = serving.map(|vm| vm.spec.slot).collect();
        }
        site.spec.ports = ports;
        restrict(self.observed, &mut site.spec);
    }

    fn place(&self, ground: &Ground<'_>, id: PortId) -> Result<Place, Verdict> {
        let (observed, site) = (self.observed, &**ground.site);
        let waiting = || Verdict::no(Reason::Publishing, "it is being published");
        let is_fixed = observed.cluster.spec.network.ports.iter().find(|it| (it.protocol, it.node_port) == id);
        let port = site.spec.ports.iter().find(|port| port.id() == id).ok_or_else(|| match site.spec.ports.len() {
            MAX_PORTS.. => Verdict::no(Reason::TooManyPorts, format!("a cluster publishes at most {MAX_PORTS} ports")),
            _ => waiting(),
        })?;
        let registry = observed.cluster.spec.workloads.local_registry().filter(|_| id == REGISTRY);
        if port.host_port != is_fixed.map(|it| it.host_port).or(registry.and_then(|it| it.host_port)) {
            return Err(waiting());
        }
        let mut reports = site.status.iter().filter(|status| status.ready).flat_map(|status| &status.ports);
        let bound = reports.find(|bound| bound.is_of(port)).ok_or_else(waiting)?;
        let taken = |cause: String| Verdict::no(Reason::PortTaken, cause);
        let address = bound.address.ok_or_else(|| taken(bound.problem.clone().unwrap_or_default()))?;
        if observed.settings.pods.is_none() {
            return Ok(Place { address: address.to_string(), external: None });
        }
        let number = service_port(port);
        if !fit_for_service(&site.spec.ports).contains(port) {
            return Err(taken(format!("the cluster's Service has another port {number}")));
        }
        let (cluster, uid) = (self.name(), cache::uid(&*observed.cluster));
        let (service, name) = match is_on_private_service(&observed.cluster.spec, port) {
            true => (&observed.private_service, names::private_service(&cluster, uid)),
            false => (&observed.service, names::service(&cluster, uid)),
        };
        let service = service.as_ref().ok_or_else(waiting)?;
        let (_, node_port) = service.published.get(&id).filter(|it| it.0 == number).ok_or_else(waiting)?;
        let outside = match observed.cluster.spec.expose.as_ref().map(|expose| expose.kind).unwrap_or_default() {
            _ if port.private => None,
            ServiceType::ClusterIP => None,
            ServiceType::NodePort => {
                Some(self.node_address(ground.host).map(|it| it.to_string()).zip(*node_port).ok_or_else(waiting)?)
            }
            ServiceType::LoadBalancer => Some((service.balancer.clone().ok_or_else(waiting)?, number)),
        };
        let address = format!("{name}.{}.svc:{number}", observed.settings.namespace);
        Ok(Place { address, external: outside.map(|(host, port)| host_and_port(&host, port)) })
    }

    /// The names of the cluster's registry, the one for users first. Docker pushes to `localhost` without TLS.
    pub(super) fn registry_names(&self, ground: &Ground<'_>) -> Result<Vec<String>, Verdict> {
        if self.observed.cluster.spec.workloads.local_registry().is_none() {
            return Ok(Vec::new());
        }
        let Place { address, external } = self.place(ground, REGISTRY)?;
        Ok(external.into_iter().chain([address.replace("127.0.0.1:", "localhost:")]).collect())
    }

    fn listed(&self, ground: &Ground<'_>, service: &ServiceView, port: &PortView) -> (ServiceStatus, Option<Verdict>) {
        let (namespace, name) = service.key.parts();
        let protocol = port.protocol.map_or("SCTP".into(), |protocol| protocol.to_string());
        let mut entry = ServiceStatus {
            namespace: namespace.into(),
            name: name.into(),
            port: port.port,
            protocol,
            ..Default::default()
        };
        let mut problem = None;
        match port.protocol.zip(port.node_port).map(|id| self.place(ground, id)) {
            None if port.protocol.is_none() => entry.reason = Some("only TCP and UDP are published".into()),
            None => entry.reason = Some("it has no node port; set allocateLoadBalancerNodePorts to true".into()),
            Some(Ok(Place { address, external })) => {
                let url = |address: String| format!("{}://{address}", port.scheme);
                (entry.url, entry.external_url) = (Some(url(address)), external.map(url));
            }
            Some(Err(verdict)) => {
                entry.reason = Some(verdict.message.clone());
                problem = Some(Verdict { message: format!("{namespace}/{name}: {}", verdict.message), ..verdict });
            }
        }
        (entry, problem)
    }

    /// Gives out addresses, lists the Services, and works out `PortsPublished`.
    pub(super) fn publish_services(&mut self, ground: &Ground<'_>) {
        let (observed, spec) = (self.observed, &self.observed.cluster.spec);
        let fixed = spec.network.ports.iter().map(|it| (format!("the port {}", it.name), (it.protocol, it.node_port)));
        let asked =
            Vec::from_iter(fixed.chain(spec.workloads.local_registry().map(|_| ("the registry".into(), REGISTRY))));
        let mut problems = Vec::from_iter(asked.iter().filter_map(|(name, id)| {
            self.place(ground, *id).err().map(|it| Verdict { message: format!("{name}: {}", it.message), ..it })
        }));
        if observed.pod_addresses.len() > MAX_CLIENT_ADDRESSES && ground.site.spec.ports.iter().any(|it| it.private) {
            let message = format!("only {MAX_CLIENT_ADDRESSES} of the namespace's Pod addresses can use private ports");
            problems.push(Verdict::no(Reason::TooManyPorts, message));
        }
        if self.api_is_up() {
            let balancers = self.balancers();
            self.status.services.clear();
            for service in &observed.nested.services {
                match balancers.get(&service.key) {
                    Some(address) if service.address != Some(address.to_string()) => {
                        self.act(Action::GiveAddress(service.key.clone(), *address));
                    }
                    None if service.wants_address && service.address.is_none() => {
                        let (namespace, name) = service.key.parts();
                        let message = format!("{namespace}/{name}: network.nodeCIDR has no address left for it");
                        problems.push(Verdict::no(Reason::TooManyPorts, message));
                    }
                    _ => {}
                }
                for port in &service.ports {
                    let (entry, problem) = self.listed(ground, service, port);
                    self.status.services.push(entry);
                    problems.extend(problem);
                }
            }
            self.status.services.truncate(MAX_LISTED);
        } else if self.status.services.iter().any(|service| service.url.is_none()) {
            let before = conditions::find(&self.status.conditions, PORTS_PUBLISHED).and_then(Verdict::of);
            problems.push(before.unwrap_or_else(|| Verdict::no(Reason::Publishing, "waiting for the cluster's API")));
        }
        let worst = problems.into_iter().min_by_key(|problem| (problem.is_true(), problem.reason.is_progress()));
        let has_any = !asked.is_empty() || !self.status.services.is_empty();
        self.ports_verdict =
            has_any.then(|| worst.unwrap_or_else(|| Verdict::yes(Reason::Published, "every port is published")));
    }

    /// For a cluster whose nodes do not run.
    pub(super) fn withdraw_urls(&mut self, reason: &str) {
        self.status.registry = None;
        for service in &mut self.status.services {
            (service.url, service.external_url, service.reason) = (None, None, Some(reason.into()));
        }
    }
}
