//! Draining nodes as `kubectl drain` does.
//!
//! A node's disks are destroyed once its drain is done. So a drain must not be done while a PodDisruptionBudget still
//! protects one of the node's pods. Pods are therefore only evicted, never deleted, and any error leaves the drain
//! waiting. Nor is it done, or a pod evicted, while the node has a local volume.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use k8s_openapi::api::core::v1::{Node, PersistentVolume, Pod};
use kube::{Api, Client, ResourceExt, api::EvictParams};
use tokio::sync::watch;

use super::{
    DrainState, Error, Result, SessionConfig, View, bounded, collection::Query, lost_volumes::claim_of, nodes,
    session::update,
};
use crate::{
    api::ids::Uid,
    guest::identity::{VOLUME_DATA_LABEL, VOLUME_NODE_LABEL},
    k8s::{ObjectExt, connect::Dialer},
};

const PERIOD: Duration = Duration::from_secs(2);
/// A pod with a few sidecars has about a thousand JSON objects, so a full node's pods do not fit in one response.
const PODS_PER_PAGE: u32 = 10;
/// The kubelet puts this on the API's copy of a static pod.
const MIRROR_ANNOTATION: &str = "kubernetes.io/config.mirror";

/// Drains the nodes that the session's config names, and keeps their states in the view.
pub(super) async fn drain(dialer: &Dialer, mut config: watch::Receiver<SessionConfig>, view: &watch::Sender<View>) {
    let mut drains: BTreeMap<String, Drain> = BTreeMap::new();
    loop {
        let draining = config.borrow_and_update().draining.clone();
        drains.retain(|node, _| draining.contains(node));
        let mut states = BTreeMap::new();
        for node in draining {
            let drain = drains.entry(node.clone()).or_default();
            let state = Box::pin(bounded(drain.evict_from(&dialer.client(), &node))).await;
            states.extend(drain.report(state).map(|state| (node, state)));
        }
        let pause = if drains.is_empty() { Duration::MAX } else { PERIOD };
        update(view, |view| view.drains = states);
        let _ = tokio::time::timeout(pause, config.changed()).await;
    }
}

/// A pod that has to leave its node.
#[derive(Clone, Debug)]
struct EvictablePod {
    namespace: String,
    name: String,
    uid: Uid,
    is_terminating: bool,
}

impl EvictablePod {
    /// `None` for a DaemonSet's pod, which would only be put back, and for a static pod, which cannot be evicted.
    fn of(pod: &Pod) -> Option<Self> {
        let controller = pod.owner_references().iter().find(|owner| owner.controller == Some(true));
        if controller.is_some_and(|owner| owner.kind == "DaemonSet")
            || pod.annotations().contains_key(MIRROR_ANNOTATION)
        {
            return None;
        }
        Some(Self {
            namespace: pod.namespace().unwrap_or_default(),
            name: pod.name_any(),
            uid: pod.id(),
            is_terminating: pod.is_deleting(),
        })
    }
}

/// One node's drain.
#[derive(Default)]
struct Drain {
    /// The UIDs of the pods that the node had once it was cordoned. Only these are evicted, since a pod that tolerates
    /// the cordon comes back under a new UID, and would be evicted for ever.
    first_pods: Option<BTreeSet<Uid>>,
    last_try_failed: bool,
}

impl Drain {
    /// The state to report after a try. A failure is reported only if it repeats: a leaving control-plane node's
    /// connections are cut, and so its drain usually begins with one.
    fn report(&mut self, outcome: Result<DrainState>) -> Option<DrainState> {
        let failed_before = std::mem::replace(&mut self.last_try_failed, outcome.is_err());
        outcome.map_or_else(|error| failed_before.then(|| DrainState::Waiting(error.to_string())), Some)
    }

    /// Cordons the node, and tries once to evict each pod that is left.
    async fn evict_from(&mut self, client: &Client, name: &str) -> Result<DrainState> {
        let node_api: Api<Node> = Api::all(client.clone());
        let node = node_api.get_opt(name).await?;
        if node.as_ref().is_some_and(|node| node.spec.as_ref().and_then(|spec| spec.unschedulable) != Some(true)) {
            node_api.cordon(name).await?;
        }
        let volumes =
            Query::<PersistentVolume, _>::new(Api::all(client.clone()), |it| Some((it.name_any(), claim_of(it))));
        let with_data_here = format!("{VOLUME_NODE_LABEL}={name},!{VOLUME_DATA_LABEL}");
        if let Some((volume, claim)) = volumes.labels(&with_data_here).list().await?.first() {
            let owner = claim.as_ref().map(|claim| format!(" of the claim {claim}")).unwrap_or_default();
            return Ok(DrainState::Waiting(format!(
                "the local volume {volume}{owner} would be lost with it; save its data, and delete the claim and the volume"
            )));
        }
        let Some(node) = node else { return Ok(DrainState::Done) };
        let is_ready = nodes::readiness(&node).is_ok();
        let running_here = format!("spec.nodeName={name},status.phase!=Succeeded,status.phase!=Failed");
        let query = Query::new(Api::all(client.clone()), EvictablePod::of);
        let pods = query.fields(&running_here).page_size(PODS_PER_PAGE).list().await?;
        let remaining = self.remaining(pods, is_ready);

        let mut first_refusal = None;
        for EvictablePod { namespace, name, .. } in remaining.iter().filter(|pod| !pod.is_terminating) {
            let pod_api: Api<Pod> = Api::namespaced(client.clone(), namespace);
            if let Err(error) = pod_api.evict(name, &EvictParams::default()).await {
                first_refusal
                    .get_or_insert(format!("pod {namespace}/{name} cannot be evicted: {}", Error::from(error)));
            }
        }
        Ok(match (first_refusal, remaining.first()) {
            (Some(refusal), _) => DrainState::Waiting(refusal),
            (None, Some(pod)) => DrainState::Waiting(format!("pod {}/{} is ending", pod.namespace, pod.name)),
            (None, None) => DrainState::Done,
        })
    }

    /// Those of the node's `pods` that the drain waits for. On a node that is not Ready, a terminating pod counts as
    /// gone, because its kubelet would never confirm that.
    fn remaining(&mut self, mut pods: Vec<EvictablePod>, is_node_ready: bool) -> Vec<EvictablePod> {
        let first_pods = self.first_pods.get_or_insert_with(|| pods.iter().map(|pod| pod.uid.clone()).collect());
        pods.retain(|pod| first_pods.contains(&pod.uid) && (is_node_ready || !pod.is_terminating));
        pods
    }
}

#[cfg(test)]
mod tests {
    use std::{
        convert::Infallible,
        sync::{Arc, Mutex},
    };

    use axum::body::Body;
    use serde_json::{Value, from_value, json};

    use super::*;
    use crate::k8s::limits::Budget;

    fn pod(name: &str) -> Value {
        json!({"metadata": {"namespace": "default", "name": name, "uid": name}})
    }

    /// Drains a node with `pods` once, through a fake API server that refuses to evict the pod `protected`. The pod
    /// `database` has a local volume. Also returns the names of the evicted pods.
    async fn drain_once(pods: Vec<Value>) -> (DrainState, Vec<String>) {
        drain_node("worker-1", pods).await
    }

    /// The same for any node. The one named `deleted` has no Node.
    async fn drain_node(name: &str, pods: Vec<Value>) -> (DrainState, Vec<String>) {
        let evicted = Arc::new(Mutex::new(Vec::new()));
        let log = evicted.clone();
        let server = tower::service_fn(move |request: http::Request<kube::client::Body>| {
            let query = request.uri().query().unwrap_or_default();
            let number = |key: &str| query.split('&').find_map(|pair| pair.strip_prefix(key)?.parse::<usize>().ok());
            let (code, reply) = match Vec::from_iter(request.uri().path().split('/'))[..] {
                [.., "protected", "eviction"] => (429, json!({"status": "Failure", "code": 429, "message": "budget"})),
                [.., name, "eviction"] => {
                    log.lock().unwrap().push(name.to_owned());
                    (201, json!({"status": "Success", "code": 201}))
                }
                [.., "deleted"] => (404, json!({"status": "Failure", "code": 404, "reason": "NotFound"})),
                [.., "persistentvolumes"] => {
                    let of_pods = pods.iter().filter(|pod| pod["metadata"]["name"] == "database");
                    let volume =
                        |pod: &Value| json!({"metadata": {"name": "pv"}, "spec": {"claimRef": pod["metadata"]}});
                    (200, json!({"metadata": {}, "items": Vec::from_iter(of_pods.map(volume))}))
                }
                [.., "pods"] => {
                    let first = number("continue=").unwrap_or(0);
                    let end = pods.len().min(first + number("limit=").unwrap_or(pods.len()));
                    let metadata = json!({"continue": (end < pods.len()).then(|| end.to_string())});
                    (200, json!({"metadata": metadata, "items": pods[first..end]}))
                }
                _ => (200, json!({"metadata": {"name": "worker-1"}, "spec": {"unschedulable": true}})),
            };
            let response = http::Response::builder().status(code).body(Body::from(reply.to_string())).unwrap();
            std::future::ready(Ok::<_, Infallible>(Budget::of(&request).enforce(response)))
        });
        let state = Drain::default().evict_from(&Client::new(server, "default"), name).await.unwrap();
        let evicted = evicted.lock().unwrap().clone();
        (state, evicted)
    }

    #[test]
    fn a_pod_that_comes_back_to_the_cordoned_node_is_not_evicted_again() {
        let pods = |uid: &str| Vec::from_iter(EvictablePod::of(&from_value(pod(uid)).unwrap()));
        let mut drain = Drain::default();
        assert_eq!(drain.remaining(pods("first"), true).len(), 1);
        assert_eq!(drain.remaining(pods("first"), true).len(), 1);
        assert_eq!(drain.remaining(pods("second"), true).len(), 0);
    }

    #[test]
    fn a_failure_is_reported_only_if_it_repeats() {
        let (mut drain, failure) = (Drain::default(), || Err(Error::Probe("cut".into())));
        let reported = [failure(), failure(), Ok(DrainState::Done), failure()].map(|outcome| drain.report(outcome));
        assert_eq!(reported, [None, Some(DrainState::Waiting("cut".into())), Some(DrainState::Done), None]);
    }

    #[tokio::test]
    async fn a_drain_that_fails_is_tried_again() {
        let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let cluster =
            json!({"server": format!("https://{closed}"), "tls-server-name": "a", "insecure-skip-tls-verify": true});
        let kubeconfig = json!({
            "clusters": [{"name": "a", "cluster": cluster}],
            "contexts": [{"name": "a", "context": {"cluster": "a"}}],
            "current-context": "a",
        });
        let dialer = crate::k8s::connect::direct(kubeconfig).await.unwrap();
        let dns = crate::nested::dns::Settings {
            ranges: crate::api::cluster::LocalClusterSpec::default().resolve().ranges,
            domain: String::new(),
            check_names: Vec::new(),
            name_service: None,
            first_proof: false,
            own_cni: false,
        };
        let config = SessionConfig { dns, draining: ["worker-1".into()].into(), lost_volumes: false, changing: true };
        let ((_configure, config), (view, mut seen)) = (watch::channel(config), watch::channel(View::default()));
        let reported = tokio::time::timeout(Duration::from_secs(120), seen.wait_for(|view| !view.drains.is_empty()));
        let drains = tokio::select! {
            () = drain(&dialer, config, &view) => panic!("the drain has ended"),
            reported = reported => reported.unwrap().unwrap().drains.clone(),
        };
        assert!(matches!(&drains["worker-1"], DrainState::Waiting(cause) if cause.contains("refused")), "{drains:?}");
    }

    #[tokio::test]
    async fn a_disruption_budget_keeps_the_drain_waiting_and_the_other_pods_are_evicted() {
        let (state, evicted) = drain_once(vec![pod("protected"), pod("web")]).await;
        assert_eq!(state, DrainState::Waiting("pod default/protected cannot be evicted: budget".into()));
        assert_eq!(evicted, ["web"]);
    }

    #[tokio::test]
    async fn a_local_volume_keeps_the_drain_waiting_and_all_pods_running() {
        for node in ["worker-1", "deleted"] {
            let (state, evicted) = drain_node(node, vec![pod("database"), pod("web")]).await;
            let DrainState::Waiting(cause) = state else { panic!("{node} is drained") };
            assert!(cause.starts_with("the local volume pv of the claim default/database"), "{cause}");
            assert_eq!(evicted, [""; 0]);
        }
        assert_eq!(drain_node("deleted", Vec::new()).await.0, DrainState::Done);
    }

    #[tokio::test]
    async fn only_static_pods_and_those_that_a_daemon_set_controls_stay() {
        let owned = |name: &str, kind: &str, controller: bool| {
            let mut pod = pod(name);
            pod["metadata"]["ownerReferences"] =
                json!([{"apiVersion": "v1", "kind": kind, "name": "a", "uid": "a", "controller": controller}]);
            pod
        };
        let mut mirror = owned("static", "Node", true);
        mirror["metadata"]["annotations"] = json!({MIRROR_ANNOTATION: "1"});
        let staying = vec![mirror, owned("daemon", "DaemonSet", true)];
        assert_eq!(drain_once(staying).await, (DrainState::Done, Vec::new()));
        let leaving = vec![owned("of-a-node", "Node", true), owned("uncontrolled", "DaemonSet", false)];
        assert_eq!(drain_once(leaving).await.1, ["of-a-node", "uncontrolled"]);
    }

    #[tokio::test]
    async fn a_full_node_of_large_pods_is_drained_although_they_do_not_fit_in_one_response() {
        let large = |index: usize| {
            let mut pod = pod(&index.to_string());
            pod["spec"] = json!({"containers": [{"name": "a", "env": vec![json!({"name": "A"}); 500]}]});
            pod
        };
        assert_eq!(drain_once((0..110).map(large).collect()).await.1.len(), 110);
    }
}
