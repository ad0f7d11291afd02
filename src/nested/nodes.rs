//! Nested Nodes: their readiness, and the labels, taints and pod subnet that nestkube keeps on them.

use std::collections::{BTreeMap, BTreeSet};

use ipnet::Ipv4Net;
use k8s_openapi::api::core::v1::{Node, NodeStatus, Taint};
use kube::{ResourceExt, api::ObjectMeta};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::api::{
    SignedDuration, Timestamp,
    addressing::Ranges,
    names::{self, CONTROL_PLANE_ROLE, REPLACE_ANNOTATION},
};

/// Lists what nestkube has set, so that it can take that away again and leave all else alone.
const MANAGED: &str = "nestkube.dev/managed";

/// While one of these conditions is True, the kubelet refuses new pods.
const PRESSURES: [&str; 3] = ["DiskPressure", "MemoryPressure", "PIDPressure"];

#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Managed {
    labels: BTreeSet<String>,
    taints: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Wanted {
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
    pub pod_subnet: Ipv4Net,
}

pub fn control_plane_taint() -> Taint {
    Taint { key: CONTROL_PLANE_ROLE.into(), effect: "NoSchedule".into(), ..Taint::default() }
}

/// A copy of the Node with only what the functions here read, to save memory.
pub fn essentials(node: &Node) -> Node {
    let kept = [MANAGED, REPLACE_ANNOTATION]
        .into_iter()
        .filter_map(|key| Some((key.into(), node.annotations().get(key)?.clone())));
    let conditions = node.status.iter().flat_map(|status| status.conditions.iter().flatten());
    let pressure = pressure(node);
    let is_read = |kind: &str| kind == "Ready" || Some(kind) == pressure;
    let conditions = conditions.filter(|condition| is_read(&condition.type_)).cloned().collect();
    Node {
        metadata: ObjectMeta { annotations: Some(kept.collect()), managed_fields: None, ..node.metadata.clone() },
        spec: node.spec.clone(),
        status: Some(NodeStatus {
            conditions: Some(conditions),
            addresses: node.status.as_ref().and_then(|it| it.addresses.clone()),
            ..NodeStatus::default()
        }),
    }
}

/// `Err` with the kubelet's message if the Node is not Ready.
pub fn readiness(node: &Node) -> Result<(), String> {
    let mut conditions = node.status.iter().flat_map(|status| status.conditions.iter().flatten());
    match conditions.find(|condition| condition.type_ == "Ready") {
        Some(ready) if ready.status == "True" => Ok(()),
        ready => Err(ready.and_then(|ready| ready.message.clone()).unwrap_or_else(|| "it has posted no status".into())),
    }
}

/// Whether one of nestkube's VMs registered this Node.
///
/// nestkube deletes its own Nodes once their VM is gone, and must never delete one that a user has joined. Such a Node
/// may have any name, so it must also have nestkube's annotation, or else the address that belongs to its name.
pub fn is_ours(node: &Node, ranges: &Ranges) -> bool {
    let Some(slot) = names::slot_of(&node.name_any()) else { return false };
    let mut addresses = node.status.iter().flat_map(|status| status.addresses.iter().flatten());
    node.annotations().contains_key(MANAGED)
        || ranges.slots().any(|known| known == slot) && addresses.any(|it| it.address == ranges.node(slot).to_string())
}

/// The type of a pressure condition that the Node has.
pub fn pressure(node: &Node) -> Option<&'static str> {
    let conditions = node.status.as_ref()?.conditions.as_ref()?;
    PRESSURES.into_iter().find(|kind| conditions.iter().any(|it| it.type_ == *kind && it.status == "True"))
}

pub fn is_cordoned(node: &Node) -> bool {
    node.spec.as_ref().is_some_and(|spec| spec.unschedulable == Some(true))
}

pub fn asks_for_replacement(node: &Node) -> bool {
    node.annotations().get(REPLACE_ANNOTATION).is_some_and(|value| value != "false")
}

/// Whether the Node's kubelet says that it has no pod network.
pub fn lacks_cni(node: &Node) -> bool {
    readiness(node).is_err_and(|cause| cause.contains("NetworkPluginNotReady"))
}

/// A new Node is not Ready at once, and its first pods take longer still, neither of which is a fault.
pub fn has_just_joined(node: &Node, now: Timestamp) -> bool {
    node.creation_timestamp().is_some_and(|created| now < created.0 + SignedDuration::from_mins(3))
}

fn identity(taint: &Taint) -> String {
    format!("{}:{}", taint.key, taint.effect)
}

/// The merge patch that makes `node` as wanted, if it is not.
pub fn patch(node: &Node, wanted: &Wanted) -> Option<Value> {
    let before: Managed =
        node.annotations().get(MANAGED).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
    let managed = Managed {
        labels: wanted.labels.keys().cloned().collect(),
        taints: wanted.taints.iter().map(identity).collect(),
    };

    let mut labels: BTreeMap<&String, Option<&String>> =
        before.labels.difference(&managed.labels).map(|key| (key, None)).collect();
    labels.extend(
        wanted
            .labels
            .iter()
            .filter(|(key, value)| node.labels().get(*key) != Some(value))
            .map(|(key, value)| (key, Some(value))),
    );

    let spec = node.spec.clone().unwrap_or_default();
    let present = spec.taints.unwrap_or_default();
    let same = |a: &Taint, b: &Taint| {
        identity(a) == identity(b) && a.value.as_deref().unwrap_or("") == b.value.as_deref().unwrap_or("")
    };
    let is_managed = |taint: &Taint| {
        before.taints.contains(&identity(taint))
            || managed.taints.contains(&identity(taint))
            || same(taint, &control_plane_taint())
    };
    let kept =
        present.iter().filter(|taint| !is_managed(taint) || wanted.taints.iter().any(|wanted| same(wanted, taint)));
    let added = wanted.taints.iter().filter(|wanted| !present.iter().any(|taint| same(wanted, taint)));
    let taints: Vec<Taint> = kept.chain(added).cloned().collect();

    if labels.is_empty() && taints == present && managed == before && spec.pod_cidr.is_some() {
        return None;
    }
    let mut patch = json!({
        "metadata": {"labels": labels, "annotations": {MANAGED: json!(managed).to_string()}},
        "spec": {"taints": taints},
    });
    if spec.pod_cidr.is_none() {
        patch["spec"]["podCIDR"] = json!(wanted.pod_subnet);
        patch["spec"]["podCIDRs"] = json!([wanted.pod_subnet]);
    }
    Some(patch)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_nestkube_set_is_taken_away() {
        let node: Node = serde_json::from_value(json!({
            "metadata": {
                "labels": {"old": "1", "kept": "1", "theirs": "1"},
                "annotations": {MANAGED: r#"{"labels": ["old", "kept"], "taints": ["old:NoSchedule", "kept:NoSchedule"]}"#},
            },
            "spec": {"podCIDR": "10.244.1.0/24", "taints": [
                {"key": "old", "effect": "NoSchedule"},
                {"key": "kept", "effect": "NoSchedule", "value": "before"},
                {"key": "theirs", "effect": "NoSchedule"},
            ]},
        }))
        .unwrap();
        let wanted = Wanted {
            labels: BTreeMap::from([
                ("kept".into(), "1".into()),
                ("node-role.kubernetes.io/batch".into(), String::new()),
            ]),
            taints: serde_json::from_value(json!([{"key": "kept", "effect": "NoSchedule", "value": "after"}])).unwrap(),
            pod_subnet: "10.244.1.0/24".parse().unwrap(),
        };
        let patch = patch(&node, &wanted).unwrap();
        assert_eq!(patch["metadata"]["labels"], json!({"old": null, "node-role.kubernetes.io/batch": ""}));
        let taints = json!([{"key": "theirs", "effect": "NoSchedule"}, {"key": "kept", "effect": "NoSchedule", "value": "after"}]);
        assert_eq!(patch["spec"], json!({"taints": taints}));
    }
}
