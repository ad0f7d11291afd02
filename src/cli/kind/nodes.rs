//! The nodes of a kind config.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{field::Field, host_access, kubeadm};
use crate::api::{kubeadm::Arguments, version::KubernetesVersion};

/// The settings with which a node joins.
#[derive(Default, PartialEq)]
pub struct Registration {
    pub labels: BTreeMap<String, String>,
    /// `None` leaves a control-plane node with kubeadm's taint.
    pub taints: Option<Vec<Value>>,
    pub kubelet: Arguments,
}

/// Adds the nodes to `spec`. Returns a NodePool's replicas and template for each group of workers that are alike.
pub fn translate(root: &Field<'_>, spec: &mut Value) -> Vec<Value> {
    let mut nodes = root.get("nodes").items();
    if nodes.is_empty() {
        nodes.push(root.get("nodes").holding(&Value::Null));
    }
    // kind runs `kubeadm init` on the first control-plane node.
    nodes.sort_by_key(is_worker);
    let control_planes = nodes.iter().filter(|node| !is_worker(node)).count();
    match control_planes {
        1 => {}
        3 | 5 => spec["controlPlane"]["replicas"] = json!(control_planes),
        count => root.get("nodes").refuse(format!("nestkube runs 1, 3 or 5 control-plane nodes, and not {count}")),
    }
    let registrations = Vec::from_iter((0..nodes.len()).map(|index| read(root, &nodes, index, spec)));
    let (first, mut groups) = (&registrations[0], Vec::<(&Registration, u32)>::new());
    for (node, own) in nodes.iter().zip(&registrations) {
        if own.kubelet != first.kubelet {
            node.refuse("its kubeletExtraArgs are not those of the first control-plane node, and all of nestkube's kubelets have the same flags");
        }
        match groups.iter_mut().find(|(alike, _)| *alike == own) {
            _ if !is_worker(node) => check_control_plane(node, own, first),
            Some((_, count)) => *count += 1,
            None => groups.push((own, 1)),
        }
    }
    if !first.kubelet.is_empty() {
        spec["kubeadm"]["extraArgs"]["kubelet"] = json!(first.kubelet);
    }
    if !first.labels.is_empty() {
        spec["controlPlane"]["labels"] = json!(first.labels);
    }
    if first.taints.is_some() {
        spec["controlPlane"]["schedulable"] = json!("Always");
    }
    groups.into_iter().map(|(group, replicas)| pool(group, replicas)).collect()
}

fn is_worker(node: &Field<'_>) -> bool {
    node.value["role"] == "worker"
}

fn check_control_plane(node: &Field<'_>, own: &Registration, first: &Registration) {
    if own.taints.as_ref().is_some_and(|taints| !taints.is_empty()) {
        node.refuse("a control-plane node can have kubeadm's taint or none, and no other taints");
    } else if (&own.labels, &own.taints) != (&first.labels, &first.taints) {
        node.refuse(
            "its labels or taints are not those of the first control-plane node, and all of nestkube's are alike",
        );
    }
}

fn pool(group: &Registration, replicas: u32) -> Value {
    let mut pool = json!({"replicas": replicas});
    if !group.labels.is_empty() {
        pool["labels"] = json!(group.labels);
    }
    if let Some(taints) = group.taints.as_ref().filter(|taints| !taints.is_empty()) {
        pool["taints"] = json!(taints);
    }
    pool
}

/// Adds what a node says about the whole cluster to `spec`, and returns the rest.
fn read(root: &Field<'_>, nodes: &[Field<'_>], index: usize, spec: &mut Value) -> Registration {
    let (node, mut own) = (&nodes[index], Registration::default());
    for (key, field) in node.entries() {
        match key {
            "role" if field.value == "worker" || field.value == "control-plane" => {}
            "role" => field.refuse("must be control-plane or worker"),
            "image" => image(&field, spec),
            "labels" => {
                field.entries();
                let keys = field.value.as_object().into_iter().flatten().map(|(key, _)| key);
                own.labels.extend(keys.map(|key| (key.clone(), field.get(key).text())));
            }
            "extraMounts" => field.items().iter().for_each(|mount| host_access::mount(mount, spec)),
            "extraPortMappings" => field.items().iter().for_each(|port| host_access::port(port, nodes.len(), spec)),
            "kubeadmConfigPatches" | "kubeadmConfigPatchesJSON6902" => {}
            _ => field.refuse_as_unknown(),
        }
    }
    kubeadm::translate(root, node, (index > 0).then(|| &nodes[0]), &mut own, spec);
    own
}

fn image(field: &Field<'_>, spec: &mut Value) {
    let image = field.text();
    let without_digest = image.split('@').next().unwrap_or_default();
    let tag = without_digest.rsplit_once(':').filter(|(name, _)| format!("/{name}").ends_with("/kindest/node"));
    let Some(version) = tag.map(|(_, tag)| KubernetesVersion::from(tag)) else {
        return field.refuse("only the version in kindest/node:VERSION carries over; `nestkube image build --name` builds other node images");
    };
    if let Some(cause) = version.why_unsupported() {
        field.refuse(cause);
    } else if spec["kubernetesVersion"].as_str().is_some_and(|other| other != version.as_str()) {
        field.refuse("all nodes of a cluster run the same version");
    } else {
        spec["kubernetesVersion"] = json!(version);
    }
}
