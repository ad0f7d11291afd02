//! The objects of a nested cluster that nestkube looks at: by watching them, or by polling.

use std::sync::Arc;

use futures::StreamExt;
use k8s_openapi::api::{
    apps::v1::{DaemonSet, Deployment},
    core::v1::{Node, Pod, Service},
    rbac::v1::ClusterRoleBinding,
};
use kube::{Api, Client, ResourceExt};
use tokio::sync::watch;

use super::{
    ApiState, NAMESPACE, PodView, Result, View,
    addons::{self, ADDON_LABEL, APP_LABEL, COREDNS_APP, PROBE_APP},
    collection::Query,
    nodes,
    services::ServiceView,
    session::update,
};
use crate::k8s::{ObjectExt, cache::Kind};

/// An add-on's name and digest.
type Digest = (String, String);

/// What is kept of a Service: the add-on that it stands for, and what there is to publish.
type ServiceSummary = (Option<Digest>, Option<Arc<ServiceView>>);

#[derive(Clone, Debug)]
struct AppPod {
    is_probe: bool,
    pod: PodView,
}

fn all_nodes(client: &Client) -> Query<Node, Arc<Node>> {
    Query::new(Api::all(client.clone()), |node| Some(Arc::new(nodes::essentials(node))))
}

fn app_pods(client: &Client) -> Query<Pod, AppPod> {
    let keep = |pod: &Pod| Some(AppPod { is_probe: pod.label(APP_LABEL) == Some(PROBE_APP), pod: PodView::of(pod)? });
    Query::new(Api::namespaced(client.clone(), NAMESPACE), keep)
        .labels(&format!("{APP_LABEL} in ({COREDNS_APP},{PROBE_APP})"))
}

fn all_services(client: &Client) -> Query<Service, ServiceSummary> {
    let keep = |service: &Service| {
        let is_own = service.metadata.namespace.as_deref() == Some(NAMESPACE);
        let summary = (addons::installed(&service.metadata).filter(|_| is_own), ServiceView::of(service).map(Arc::new));
        (summary != (None, None)).then_some(summary)
    };
    Query::new(Api::all(client.clone()), keep)
}

fn digests<K: Kind>(api: Api<K>) -> Query<K, Digest> {
    Query::new(api, |object: &K| addons::installed(object.meta())).labels(ADDON_LABEL)
}

/// Puts the listed objects into the view. If `addons` is `None`, the view keeps those that it has.
fn publish(
    view: &watch::Sender<View>,
    nodes: &[Arc<Node>],
    pods: &[AppPod],
    services: &[ServiceSummary],
    addons: Option<Vec<Digest>>,
) {
    let pods_of = |is_probe| Vec::from_iter(pods.iter().filter(|it| it.is_probe == is_probe).map(|it| it.pod.clone()));
    update(view, |view| {
        view.api = ApiState::Answering;
        view.nodes = nodes.iter().map(|node| (node.name_any(), node.clone())).collect();
        view.probes.retain(|node, _| view.nodes.contains_key(node));
        (view.dns_pods, view.probe_pods) = (pods_of(false), pods_of(true));
        view.services = services.iter().filter_map(|(_, service)| service.clone()).collect();
        if let Some(addons) = addons {
            view.addons = addons.into_iter().chain(services.iter().filter_map(|(it, _)| it.clone())).collect();
        }
    });
}

/// Brings the view up to date once, over one connection.
pub async fn poll(client: &Client, view: &watch::Sender<View>, with_addons: bool) -> Result<()> {
    let mut addons = None;
    if with_addons {
        let bindings = digests::<ClusterRoleBinding>(Api::all(client.clone())).list().await?;
        let sets = digests::<DaemonSet>(Api::namespaced(client.clone(), NAMESPACE)).list().await?;
        let deployments = digests::<Deployment>(Api::namespaced(client.clone(), NAMESPACE)).list().await?;
        addons = Some([bindings, sets, deployments].concat());
    }
    let services = all_services(client).list().await?;
    let nodes = all_nodes(client).list().await?;
    publish(view, &nodes, &app_pods(client).list().await?, &services, addons);
    Ok(())
}

/// Keeps the view up to date, over six connections, until the cluster is beyond a limit.
pub async fn watch(client: Client, view: &watch::Sender<View>) -> Result<()> {
    let (mut nodes, mut node_watch) = (None, all_nodes(&client).watch());
    let (mut pods, mut pod_watch) = (None, app_pods(&client).watch());
    let (mut services, mut service_watch) = (None, all_services(&client).watch());
    let mut binding_watch = digests::<ClusterRoleBinding>(Api::all(client.clone())).watch();
    let mut set_watch = digests::<DaemonSet>(Api::namespaced(client.clone(), NAMESPACE)).watch();
    let mut deployment_watch = digests::<Deployment>(Api::namespaced(client.clone(), NAMESPACE)).watch();
    let mut addons = [None, None, None];
    loop {
        tokio::select! {
            Some(kept) = node_watch.next() => nodes = Some(kept?),
            Some(kept) = pod_watch.next() => pods = Some(kept?),
            Some(kept) = service_watch.next() => services = Some(kept?),
            Some(kept) = binding_watch.next() => addons[0] = Some(kept?),
            Some(kept) = set_watch.next() => addons[1] = Some(kept?),
            Some(kept) = deployment_watch.next() => addons[2] = Some(kept?),
            else => return Ok(()),
        }
        if let (Some(nodes), Some(pods), Some(services), [Some(bindings), Some(sets), Some(deployments)]) =
            (&nodes, &pods, &services, &addons)
        {
            publish(view, nodes, pods, services, Some([&bindings[..], &sets[..], &deployments[..]].concat()));
        }
    }
}
