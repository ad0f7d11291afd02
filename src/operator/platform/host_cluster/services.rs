//! The Services that lead to a cluster's gateways: one of the type that `spec.expose` asks for, and if that type
//! reaches outside, a second one for the private ports.

use std::{
    collections::BTreeSet,
    net::{IpAddr, SocketAddr},
};

use crate::{
    api::{
        addressing::{ACCESS_PORT, API_PORT},
        cluster::{LocalClusterSpec, ServiceType},
        conditions::{Reason, Verdict},
        ids::{ApiUrl, Endpoint},
        names,
        ports::{Protocol, SitePort},
        site::ClusterSite,
    },
    k8s::ObjectExt,
    operator::{
        cluster::{
            manifests,
            observe::Host,
            plan::{Action, PlanBuilder},
            state::{ClusterState, sites},
        },
        platform::{ApiAddresses, PortAddress, PublishedApi, being_published},
        problem::Problem,
        summaries::ServiceSummary,
    },
};

pub fn exposed_type(spec: &LocalClusterSpec) -> ServiceType {
    spec.expose.as_ref().map(|expose| expose.kind).unwrap_or_default()
}

fn addresses(host: &str, [api, node_access]: [u16; 2]) -> ApiAddresses {
    ApiAddresses { api: Endpoint::new(host, api), node_access: Endpoint::new(host, node_access) }
}

/// The ports whose numbers do not clash on a Service. Fixed ports come first in `ports`, and so win.
fn without_clashes(ports: &[SitePort]) -> Vec<SitePort> {
    let mut taken = BTreeSet::from([(Protocol::Tcp, API_PORT), (Protocol::Tcp, ACCESS_PORT)]);
    ports.iter().filter(|port| taken.insert((port.protocol, manifests::service_port(port)))).cloned().collect()
}

fn is_on_private_service(spec: &LocalClusterSpec, port: &SitePort) -> bool {
    port.private && exposed_type(spec) != ServiceType::ClusterIP
}

fn is_current(service: &ServiceSummary, ports: &[SitePort]) -> bool {
    let has =
        |port: &SitePort| service.published.get(&port.id()).is_some_and(|it| it.0 == manifests::service_port(port));
    service.published.len() == ports.len() && ports.iter().all(has)
}

/// The address for node ports. The one that users already have stays, for as long as it is that of one of the cluster's
/// hosts and that host is not lost.
fn node_address(cluster: &ClusterState, home: &Host) -> Option<IpAddr> {
    let published = cluster.status.external_endpoint.as_ref().and_then(|url| url.endpoint()?.ip());
    let hosts = sites::open(cluster.observed).filter_map(|site| cluster.observed.host(&site.spec.host));
    let mut addresses = hosts.filter(|host| !host.presence.is_lost()).filter_map(Host::address);
    addresses.find(|address| Some(*address) == published).or(home.address())
}

pub fn publish(
    cluster: &ClusterState,
    home: &Host,
    site: &ClusterSite,
    is_granted: bool,
    plan: &mut PlanBuilder,
) -> PublishedApi {
    let observed = cluster.observed;
    let (private, ports): (Vec<SitePort>, Vec<SitePort>) =
        without_clashes(&site.spec.ports).into_iter().partition(|port| is_on_private_service(cluster.spec, port));
    match &observed.private_service {
        None if private.is_empty() => {}
        Some(_) if private.is_empty() => plan.add(Action::DeletePrivateService),
        Some(service) if is_current(service, &private) => {}
        _ => plan.add(Action::WritePrivateService { ports: private }),
    }
    let service = observed.service.as_ref().filter(|it| it.digest == manifests::service_digest(&observed.cluster));
    if is_granted && service.is_none_or(|service| !is_current(service, &ports)) {
        plan.add(Action::WriteService { ports });
    }

    let (name, namespace) = (names::service(&cluster.name, &observed.cluster.id()), &observed.settings.namespace);
    let waiting_for = |what: &str| {
        Problem::wait(Reason::WaitingForAddress, format!("waiting for {what} the Service {namespace}/{name}"))
    };
    // The operator dials the Service's address, so that a thousand sessions do not load the host cluster's DNS.
    let address = observed.service.as_ref().and_then(|service| service.address);
    let operator_url = address.map(|address| ApiUrl::new(&SocketAddr::new(address, API_PORT).into()));
    let Some(service) = service else {
        return PublishedApi { operator_url, problem: Some(waiting_for("a write of")), ..PublishedApi::default() };
    };
    let external = match exposed_type(cluster.spec) {
        ServiceType::ClusterIP => Ok(None),
        ServiceType::NodePort => (node_address(cluster, home).zip(service.node_ports))
            .map(|(address, ports)| Some(addresses(&address.to_string(), ports)))
            .ok_or("a Node address and the ports of"),
        ServiceType::LoadBalancer => (service.balancer.as_ref())
            .map(|balancer| Some(addresses(balancer, [API_PORT, ACCESS_PORT])))
            .ok_or("the host cluster to give a load balancer to"),
    };
    PublishedApi {
        operator_url,
        internal: Some(addresses(&format!("{name}.{namespace}.svc"), [API_PORT, ACCESS_PORT])),
        problem: external.as_ref().err().map(|what| waiting_for(what)),
        external: external.unwrap_or_default(),
    }
}

pub fn port_address(
    cluster: &ClusterState,
    home: &Host,
    site: &ClusterSite,
    port: &SitePort,
) -> Result<PortAddress, Verdict> {
    let (observed, number) = (cluster.observed, manifests::service_port(port));
    if !without_clashes(&site.spec.ports).contains(port) {
        return Err(Verdict::no(Reason::PortTaken, format!("the cluster's Service has another port {number}")));
    }
    let (service, name) = match is_on_private_service(cluster.spec, port) {
        true => (&observed.private_service, names::private_service(&cluster.name, &observed.cluster.id())),
        false => (&observed.service, names::service(&cluster.name, &observed.cluster.id())),
    };
    let service = service.as_ref().ok_or_else(being_published)?;
    let (_, node_port) = service.published.get(&port.id()).filter(|it| it.0 == number).ok_or_else(being_published)?;
    let external = match exposed_type(cluster.spec) {
        _ if port.private => None,
        ServiceType::ClusterIP => None,
        ServiceType::NodePort => {
            let (address, node_port) = node_address(cluster, home).zip(*node_port).ok_or_else(being_published)?;
            Some(Endpoint::new(&address.to_string(), node_port).to_string())
        }
        ServiceType::LoadBalancer => {
            Some(Endpoint::new(service.balancer.as_ref().ok_or_else(being_published)?, number).to_string())
        }
    };
    Ok(PortAddress { internal: format!("{name}.{}.svc:{number}", observed.settings.namespace), external })
}
