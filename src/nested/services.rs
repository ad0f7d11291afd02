//! A cluster's NodePort and LoadBalancer Services, and the nodes that serve those whose traffic stays on its node.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use k8s_openapi::api::{
    core::v1::{Service, ServicePort},
    discovery::v1::EndpointSlice,
};
use kube::{
    Api, Client, ResourceExt,
    api::{Patch, PatchParams},
};
use serde_json::json;
use tokio::sync::watch;

use super::{Result, View, collection::Query, session::update};
use crate::{
    api::ports::Protocol,
    k8s::{ObjectExt, connect::Dialer, index::Key, writes},
};

const PERIOD: Duration = Duration::from_secs(3);
const SERVICE_LABEL: &str = "kubernetes.io/service-name";

#[derive(Clone, Debug, PartialEq)]
pub struct ServiceView {
    pub key: Key,
    /// Whether it is a LoadBalancer that no other controller is named for.
    pub wants_address: bool,
    /// The address or name that it has as one.
    pub address: Option<String>,
    /// Its `loadBalancerIP`.
    pub requested_address: Option<String>,
    /// Whether it has the session affinity ClientIP.
    pub is_sticky: bool,
    /// Whether only the nodes that have one of its pods serve it.
    pub is_local: bool,
    pub ports: Vec<PortView>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PortView {
    pub port: u16,
    pub node_port: Option<u16>,
    /// `None` for SCTP.
    pub protocol: Option<Protocol>,
    pub scheme: &'static str,
}

impl PortView {
    fn of(port: &ServicePort) -> Self {
        let protocol = match port.protocol.as_deref() {
            None | Some("TCP") => Some(Protocol::Tcp),
            Some("UDP") => Some(Protocol::Udp),
            Some(_) => None,
        };
        let scheme = match port.app_protocol.as_deref().map(str::to_lowercase).as_deref() {
            _ if protocol == Some(Protocol::Udp) => "udp",
            Some("https" | "kubernetes.io/wss") => "https",
            None if [443, 8443].contains(&port.port) || port.name.as_deref() == Some("https") => "https",
            None | Some("http" | "kubernetes.io/h2c" | "kubernetes.io/ws") => "http",
            Some(_) => "tcp",
        };
        let node_port = port.node_port.and_then(|number| number.try_into().ok()).filter(|number| *number > 0);
        Self { port: port.port.try_into().unwrap_or_default(), node_port, protocol, scheme }
    }
}

impl ServiceView {
    pub fn of(service: &Service) -> Option<Self> {
        let spec = service.spec.as_ref()?;
        let kind = spec.type_.as_deref().filter(|kind| ["NodePort", "LoadBalancer"].contains(kind))?;
        let ingress = service.status.as_ref().and_then(|it| it.load_balancer.as_ref()?.ingress.as_ref()?.first());
        Some(Self {
            key: Key::of(service),
            wants_address: kind == "LoadBalancer" && spec.load_balancer_class.is_none(),
            address: ingress.and_then(|ingress| ingress.ip.clone().or(ingress.hostname.clone())),
            requested_address: spec.load_balancer_ip.clone().filter(|address| !address.is_empty()),
            is_sticky: spec.session_affinity.as_deref() == Some("ClientIP"),
            is_local: spec.external_traffic_policy.as_deref() == Some("Local"),
            ports: spec.ports.iter().flatten().map(PortView::of).collect(),
        })
    }
}

pub async fn give_address(client: Client, service: &Key, address: std::net::Ipv4Addr) -> kube::Result<bool> {
    let (namespace, name) = service.parts();
    let patch = Patch::Merge(json!({"status": {"loadBalancer": {"ingress": [{"ip": address}]}}}));
    let api: Api<Service> = Api::namespaced(client, namespace);
    writes::unless_overtaken(api.patch_status(name, &PatchParams::default(), &patch).await)
}

fn local_services(view: &View) -> BTreeSet<Key> {
    view.services.iter().filter(|service| service.is_local).map(|service| service.key.clone()).collect()
}

/// The Service of an EndpointSlice, and the nodes of its ready endpoints.
fn ready_nodes(slice: &EndpointSlice) -> Option<(Key, BTreeSet<String>)> {
    let service = Key::new(&slice.namespace().unwrap_or_default(), slice.label(SERVICE_LABEL)?);
    let ready = slice.endpoints.iter().filter(|it| it.conditions.as_ref().and_then(|it| it.ready) != Some(false));
    Some((service, ready.filter_map(|endpoint| endpoint.node_name.clone()).collect()))
}

async fn serving_nodes(client: Client, services: &BTreeSet<Key>) -> Result<BTreeMap<Key, BTreeSet<String>>> {
    let names = Vec::from_iter(services.iter().map(|service| service.parts().1)).join(",");
    let slices = Query::new(Api::all(client), ready_nodes).labels(&format!("{SERVICE_LABEL} in ({names})"));
    let mut nodes = BTreeMap::from_iter(services.iter().map(|service| (service.clone(), BTreeSet::new())));
    for (service, ready) in slices.list().await? {
        nodes.entry(service).or_default().extend(ready);
    }
    Ok(nodes)
}

/// Polls for the nodes that serve each Service with `externalTrafficPolicy: Local`. Few clusters have such a Service,
/// so this keeps no watch open.
pub(super) async fn follow_local_pods(dialer: &Dialer, view: &watch::Sender<View>) {
    let mut views = view.subscribe();
    while views.wait_for(|view| view.services.iter().any(|service| service.is_local)).await.is_ok() {
        let services = local_services(&view.borrow());
        if let Ok(nodes) = Box::pin(serving_nodes(dialer.client(), &services)).await {
            update(view, |view| view.serving_nodes = nodes);
        }
        tokio::time::sleep(PERIOD).await;
    }
}
