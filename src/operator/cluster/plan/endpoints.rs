//! Where a cluster is reached: its Service on a host cluster, its endpoints, and the kubeconfigs that point to them.

use std::net::{IpAddr, Ipv6Addr, SocketAddr};

use super::{
    Action, Planner, host_access,
    ports::{fit_for_service, is_on_private_service},
};
use crate::{
    api::{
        addressing::{ACCESS_PORT, API_PORT},
        cluster::{Expose, ServiceType},
        conditions::Reason,
        names::{self, ProcessRole},
        ports::SitePort,
        site::ClusterSite,
    },
    k8s::cache,
    operator::{
        cluster::{manifests, observe::Host},
        problem::Problem,
        summaries::{SecretState, ServiceSummary},
    },
};

/// A part of each kubeconfig Secret's mark, so that one in another format is written anew. In v2, the key is in SEC1.
const KUBECONFIG_FORMAT: &str = "v2";

/// The API and the node-access port, each as HOST:PORT.
type Pair = [String; 2];

pub fn host_and_port(host: &str, port: u16) -> String {
    if host.parse::<Ipv6Addr>().is_ok() { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}

/// The host of a URL that [`url`] made, without an IPv6 address's brackets and zone.
pub fn host_of(url: &str) -> Option<String> {
    let address = url.strip_prefix("https://")?;
    match address.parse::<SocketAddr>() {
        Ok(address) => Some(address.ip().to_string()),
        Err(_) => address.rsplit_once(':').map(|(host, _)| host.into()),
    }
}

fn pair(host: &str, ports: [u16; 2]) -> Pair {
    ports.map(|port| host_and_port(host, port))
}

fn url(address: impl std::fmt::Display) -> String {
    format!("https://{address}")
}

fn is_current(service: &ServiceSummary, ports: &[SitePort], selects_entrances: bool) -> bool {
    let has =
        |port: &SitePort| service.published.get(&port.id()).is_some_and(|it| it.0 == manifests::service_port(port));
    service.published.len() == ports.len() && ports.iter().all(has) && service.selects_entrances == selects_entrances
}

impl Planner<'_> {
    pub(super) fn publish(&mut self, host: &Host, site: &ClusterSite) {
        let found =
            if self.observed.settings.pods.is_some() { self.by_service(host, site) } else { self.by_ports(site) };
        let problems = [self.unexposed.take(), host_access::problem(self.observed, site)];
        self.unexposed = Problem::worst(problems.iter().flatten()).cloned();
        let Some(([api, access], external)) = found else { return };
        let endpoints: Vec<String> = [&api].into_iter().chain(external.iter().map(|[api, _]| api)).map(url).collect();
        self.status.endpoint = endpoints.first().cloned();
        self.status.external_endpoint = endpoints.get(1).cloned();
        self.status.node_access_endpoint = Some(access);
        self.status.external_node_access_endpoint = external.map(|[_, access]| access);
        let renewal = self.renewal_mark().map(|mark| format!(" {mark}")).unwrap_or_default();
        let mark = format!("{}{renewal} {KUBECONFIG_FORMAT}", endpoints.join(" "));
        if self.observed.kubeconfig == SecretState::Ours(mark.clone()) {
            self.status.kubeconfig_secret = Some(names::kubeconfig_secret(&self.name()));
        } else {
            self.status.kubeconfig_secret = None;
            self.act(Action::WriteKubeconfig { endpoints, mark });
        }
    }

    /// For NodePorts. The one that users have stays for as long as it is that of a host of the cluster which is not lost.
    pub(super) fn node_address(&self, home: &Host) -> Option<IpAddr> {
        let endpoint = self.status.external_endpoint.as_deref().and_then(|url| url.strip_prefix("https://"));
        let published = endpoint.and_then(|it| it.parse::<SocketAddr>().ok()).map(|it| it.ip());
        let hosts = self.open_sites().filter_map(|site| self.observed.host(&site.spec.host));
        let mut addresses = hosts.filter(|host| !host.presence.is_lost()).filter_map(Host::address);
        addresses.find(|address| Some(*address) == published).or(home.address())
    }

    fn by_ports(&mut self, site: &ClusterSite) -> Option<(Pair, Option<Pair>)> {
        if self.observed.cluster.spec.expose.as_ref().is_some_and(|expose| *expose != Expose::default()) {
            let message =
                "spec.expose needs a host cluster; here, the admin's --publish-address decides who reaches the API";
            self.unexposed = Some(Problem::stall(Reason::ExposeUnavailable, message));
        }
        self.dial = self.status.endpoint.clone();
        let status = site.status.as_ref().filter(|status| status.ready)?;
        self.dial = status.api_address.map(url);
        Some(([status.api_address?.to_string(), status.access_address?.to_string()], None))
    }

    fn by_service(&mut self, host: &Host, site: &ClusterSite) -> Option<(Pair, Option<Pair>)> {
        let (observed, cluster) = (self.observed, &*self.observed.cluster);
        let (name, namespace) = (names::service(&self.name(), cache::uid(cluster)), &observed.settings.namespace);
        let waiting = |what: &str| {
            Some(Problem::wait(Reason::WaitingForAddress, format!("waiting for {what} the Service {namespace}/{name}")))
        };
        // By its address, so that a thousand sessions do not lean on the host cluster's DNS.
        self.dial = observed.service.as_ref().and_then(|it| Some(url(SocketAddr::new(it.address?, API_PORT))));
        let (private, ports): (Vec<SitePort>, Vec<SitePort>) =
            fit_for_service(&site.spec.ports).into_iter().partition(|port| is_on_private_service(&cluster.spec, port));
        // A gateway's Pod of an earlier release gets its label first.
        let selects_entrances =
            observed.pods.iter().all(|pod| pod.role != ProcessRole::Gateway || pod.is_entrance.is_some());
        match &observed.private_service {
            None if private.is_empty() => {}
            Some(_) if private.is_empty() => self.act(Action::DeletePrivateService),
            Some(service) if is_current(service, &private, selects_entrances) => {}
            _ => self.act(Action::WritePrivateService { ports: private, selects_entrances }),
        }
        let Some(service) = observed.service.as_ref().filter(|it| it.digest == manifests::service_digest(cluster))
        else {
            self.act(Action::WriteService { ports, selects_entrances });
            self.unexposed = waiting("a write of");
            return None;
        };
        if !is_current(service, &ports, selects_entrances) {
            self.act(Action::WriteService { ports, selects_entrances });
        }
        let external = match cluster.spec.expose.as_ref().map(|expose| expose.kind).unwrap_or_default() {
            ServiceType::ClusterIP => Ok(None),
            ServiceType::NodePort => (self.node_address(host).zip(service.node_ports))
                .map(|(address, ports)| Some(pair(&address.to_string(), ports)))
                .ok_or("a Node address and the ports of"),
            ServiceType::LoadBalancer => (service.balancer.as_ref())
                .map(|balancer| Some(pair(balancer, [API_PORT, ACCESS_PORT])))
                .ok_or("the host cluster to give a load balancer to"),
        };
        self.unexposed = external.as_ref().err().and_then(|what| waiting(what));
        Some((pair(&format!("{name}.{namespace}.svc"), [API_PORT, ACCESS_PORT]), external.unwrap_or_default()))
    }
}
