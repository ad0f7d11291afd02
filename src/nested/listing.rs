//! The objects of a nested cluster that nestkube looks at: by watching them, or by asking for them.

use std::sync::Arc;

use futures::{StreamExt, stream};
use k8s_openapi::api::{
    apps::v1::{DaemonSet, Deployment},
    core::v1::{Node, Pod, Service},
    rbac::v1::ClusterRoleBinding,
};
use kube::{Api, Client, ResourceExt, api::ListParams, runtime::reflector::Store};
use tokio::sync::watch;

use super::{
    ApiState, NAMESPACE, PodView, Result, View,
    addons::{self, ADDON_LABEL, APP_LABEL, COREDNS_APP, PROBE_APP},
    bounded, nodes,
    services::ServiceView,
    session::update,
};
use crate::client::{
    cache::{self, Kind},
    groups::{Groups, Key},
};

type Digests = Vec<(String, String)>;

fn apps() -> String {
    format!("{APP_LABEL} in ({COREDNS_APP},{PROBE_APP})")
}

/// What is kept of a Service: the add-on that it stands for, and what there is to publish.
type ServiceFacts = (Option<(String, String)>, Option<Arc<ServiceView>>);

fn service_facts(service: &Service) -> ServiceFacts {
    let is_own = service.metadata.namespace.as_deref() == Some(NAMESPACE);
    (addons::installed(&service.metadata).filter(|_| is_own), ServiceView::of(service).map(Arc::new))
}

/// Without `addons`, those that are known stay.
fn publish(
    view: &watch::Sender<View>,
    nodes: &[Arc<Node>],
    pods: &[Arc<Pod>],
    services: &[ServiceFacts],
    addons: Option<[Digests; 3]>,
) {
    let pods_of = |app: &str| {
        let of_app = pods.iter().filter(|pod| cache::label(&***pod, APP_LABEL) == Some(app));
        let mut views: Vec<PodView> = of_app.filter_map(|pod| PodView::of(pod)).collect();
        views.sort_by(|a, b| a.name.cmp(&b.name));
        views
    };
    update(view, |view| {
        view.api = ApiState::Answering;
        view.nodes = nodes.iter().map(|node| (node.name_any(), Arc::new(nodes::essentials(node)))).collect();
        view.probes.retain(|node, _| view.nodes.contains_key(node));
        (view.dns_pods, view.probe_pods) = (pods_of(COREDNS_APP), pods_of(PROBE_APP));
        view.services = services.iter().filter_map(|(_, service)| service.clone()).collect();
        view.services.sort_by(|a, b| a.key.cmp(&b.key));
        if let Some(addons) = addons {
            view.addons =
                addons.into_iter().flatten().chain(services.iter().filter_map(|(it, _)| it.clone())).collect();
        }
    });
}

async fn list<K: Kind>(api: Api<K>, labels: &str) -> Result<Vec<Arc<K>>> {
    bounded(cache::list(api, &ListParams::default().labels(labels))).await
}

async fn listed_digests<K: Kind>(api: Api<K>) -> Result<Digests> {
    let objects = bounded(api.list_metadata(&ListParams::default().labels(ADDON_LABEL))).await?;
    Ok(objects.iter().filter_map(|object| addons::installed(&object.metadata)).collect())
}

/// Brings the view up to date once, over one connection.
pub async fn ask(client: &Client, view: &watch::Sender<View>, with_addons: bool) -> Result<()> {
    let mut addons = None;
    if with_addons {
        addons = Some([
            listed_digests::<ClusterRoleBinding>(Api::all(client.clone())).await?,
            listed_digests::<DaemonSet>(Api::namespaced(client.clone(), NAMESPACE)).await?,
            listed_digests::<Deployment>(Api::namespaced(client.clone(), NAMESPACE)).await?,
        ]);
    }
    let services = list::<Service>(Api::all(client.clone()), "").await?;
    let services = Vec::from_iter(services.iter().map(|service| service_facts(service)));
    let nodes = list(Api::all(client.clone()), "").await?;
    publish(view, &nodes, &list(Api::namespaced(client.clone(), NAMESPACE), &apps()).await?, &services, addons);
    Ok(())
}

fn digests<K: Kind>(store: &Store<K>) -> Digests {
    store.state().iter().filter_map(|object| addons::installed(object.meta())).collect()
}

/// Keeps the view up to date, over six connections.
pub async fn follow(client: Client, view: &watch::Sender<View>) {
    let (nodes, node_changes) = cache::watch::<Node>(Api::all(client.clone()), "");
    let (pods, pod_changes) = cache::watch::<Pod>(Api::namespaced(client.clone(), NAMESPACE), &apps());
    let (bindings, binding_changes) = cache::watch::<ClusterRoleBinding>(Api::all(client.clone()), ADDON_LABEL);
    let (sets, set_changes) = cache::watch::<DaemonSet>(Api::namespaced(client.clone(), NAMESPACE), ADDON_LABEL);
    let (deployments, deployment_changes) =
        cache::watch::<Deployment>(Api::namespaced(client.clone(), NAMESPACE), ADDON_LABEL);
    let (services, service_changes) = Groups::watch(Api::all(client.clone()), "", |service: Service| {
        Some((Key::new("", ""), service_facts(&service)))
    });
    let mut changes = stream::select_all([
        service_changes.map(drop).boxed(),
        node_changes.map(drop).boxed(),
        pod_changes.map(drop).boxed(),
        binding_changes.map(drop).boxed(),
        set_changes.map(drop).boxed(),
        deployment_changes.map(drop).boxed(),
    ]);
    let listed = async {
        services.filled().await;
        tokio::try_join!(
            nodes.wait_until_ready(),
            pods.wait_until_ready(),
            bindings.wait_until_ready(),
            sets.wait_until_ready(),
            deployments.wait_until_ready()
        )
    };
    tokio::select! { _ = listed => {}, _ = changes.by_ref().count() => {} }
    loop {
        let addons = [digests(&bindings), digests(&sets), digests(&deployments)];
        let services = Vec::from_iter(services.all().iter().map(|(_, facts)| (**facts).clone()));
        publish(view, &nodes.state(), &pods.state(), &services, Some(addons));
        if changes.next().await.is_none() {
            return;
        }
    }
}
