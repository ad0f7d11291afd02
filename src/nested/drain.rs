//! Draining nodes as `kubectl drain` does: by eviction, so that PodDisruptionBudgets hold.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{
    Api, Client, ResourceExt,
    api::{EvictParams, ListParams},
};
use tokio::sync::watch;

use super::{DrainState, Result, SessionConfig, View, bounded, session::update, view::has_ended};
use crate::k8s::{cache, connect::Dialer, describe, writes};

const PERIOD: Duration = Duration::from_secs(2);

pub(super) async fn drain(dialer: &Dialer, mut config: watch::Receiver<SessionConfig>, view: &watch::Sender<View>) {
    let mut drains: BTreeMap<String, Drain> = BTreeMap::new();
    loop {
        let draining = config.borrow_and_update().draining.clone();
        drains.retain(|node, _| draining.contains(node));
        let mut states = BTreeMap::new();
        for node in draining {
            let state =
                Box::pin(bounded(evict_from(&dialer.client(), &node, drains.entry(node.clone()).or_default()))).await;
            states.insert(node, state.unwrap_or_else(|error| DrainState::Waiting(error.to_string())));
        }
        let pause = if states.is_empty() { Duration::MAX } else { PERIOD };
        update(view, |view| view.drains = states);
        let _ = tokio::time::timeout(pause, config.changed()).await;
    }
}

/// A DaemonSet would only put its pod back, and a static pod cannot be evicted.
fn stays(pod: &Pod) -> bool {
    has_ended(pod) || pod.owner_references().iter().any(|owner| ["DaemonSet", "Node"].contains(&owner.kind.as_str()))
}

/// One node's drain. It evicts only the pods that it found at first, since one that tolerates the cordon comes back.
#[derive(Default)]
struct Drain {
    /// Their UIDs.
    first_pods: Option<BTreeSet<String>>,
}

impl Drain {
    /// Those of the node's `pods` that have yet to go. A kubelet that is down never says that a pod has ended.
    fn remaining<'p>(&mut self, pods: &'p [Pod], is_down: bool) -> Vec<&'p Pod> {
        let first = self.first_pods.get_or_insert_with(|| pods.iter().map(|pod| cache::uid(pod).into()).collect());
        let is_settled = |pod: &Pod| stays(pod) || is_down && cache::is_deleting(pod);
        pods.iter().filter(|pod| first.contains(cache::uid(*pod)) && !is_settled(pod)).collect()
    }
}

async fn evict_from(client: &Client, node: &str, drain: &mut Drain) -> Result<DrainState> {
    let nodes: Api<Node> = Api::all(client.clone());
    let Some(current) = nodes.get_opt(node).await? else { return Ok(DrainState::Done) };
    let is_down = super::nodes::readiness(&current).is_err();
    if current.spec.and_then(|spec| spec.unschedulable) != Some(true) {
        nodes.cordon(node).await?;
    }
    let live = format!("spec.nodeName={node},status.phase!=Succeeded,status.phase!=Failed");
    let pods = Api::<Pod>::all(client.clone()).list(&ListParams::default().fields(&live)).await?;
    let (mut blocked, mut ending) = (None, None);
    for pod in drain.remaining(&pods.items, is_down) {
        let name = format!("{}/{}", pod.namespace().unwrap_or_default(), pod.name_any());
        if !cache::is_deleting(pod)
            && let Err(error) = writes::api_of(client, pod).evict(&pod.name_any(), &EvictParams::default()).await
        {
            blocked.get_or_insert(format!("pod {name} cannot be evicted: {}", describe(&error)));
        }
        ending.get_or_insert(format!("pod {name} is ending"));
    }
    Ok(blocked.or(ending).map_or(DrainState::Done, DrainState::Waiting))
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_pod_that_comes_back_to_the_cordoned_node_is_not_evicted_again() {
        let pod = |uid: &str| from_value::<Pod>(json!({"metadata": {"name": "web-0", "uid": uid}})).unwrap();
        let mut drain = Drain::default();
        assert_eq!(drain.remaining(&[pod("first")], false).len(), 1);
        assert_eq!(drain.remaining(&[pod("first")], false).len(), 1);
        assert_eq!(drain.remaining(&[pod("second")], false).len(), 0);
    }
}
