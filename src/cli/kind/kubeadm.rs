//! The patches of kubeadm's configuration in a kind config.

use serde_json::{Value, json};

use super::{field::Field, kube_proxy_mode, nodes::Registration, push};
use crate::{api::kubeadm::Arguments, k8s::manifests::yaml_options};

/// Each component in a ClusterConfiguration, and its static pod.
const COMPONENTS: [(&str, &str); 3] = [
    ("apiServer", "kube-apiserver"),
    ("controllerManager", "kube-controller-manager"),
    ("scheduler", "kube-scheduler"),
];

/// Translates the cluster's patches and then the node's own. `first` is the node of `kubeadm init`, unless this is it.
pub fn translate(
    root: &Field<'_>,
    node: &Field<'_>,
    first: Option<&Field<'_>>,
    own: &mut Registration,
    spec: &mut Value,
) {
    let of_first = Vec::from_iter(first.into_iter().flat_map(patches).map(|(_, patch)| patch));
    let all = patches(root).into_iter().map(|patch| (patch, false));
    for ((field, patch), is_own) in all.chain(patches(node).into_iter().map(|patch| (patch, true))) {
        let document = field.holding(&patch);
        let kind = document.get("kind").text();
        // Only `kubeadm init` reads the other kinds.
        if (kind == "JoinConfiguration") != first.is_some() {
            if is_own && !of_first.contains(&patch) {
                field
                    .refuse(format!("kubeadm reads no {kind} on this node, so the patch has no effect in kind either"));
            }
            continue;
        }
        let version = document.get("apiVersion");
        if version.text().strip_prefix("kubeadm.k8s.io/").is_some_and(|it| !["v1beta3", "v1beta4"].contains(&it)) {
            version.refuse("the patch is for an older kubeadm, and so has no effect in kind either");
        }
        let mut fields = document.entries();
        fields.retain(|(key, _)| !["apiVersion", "kind", "metadata"].contains(key));
        match kind.as_str() {
            "InitConfiguration" | "JoinConfiguration" => fields.iter().for_each(|(key, field)| match *key {
                "nodeRegistration" => registration(field, own),
                _ => field.refuse_as_unknown(),
            }),
            "ClusterConfiguration" => fields.iter().for_each(|(key, field)| cluster_setting(key, field, spec)),
            "KubeletConfiguration" => {
                let patch = Value::from_iter(fields.iter().map(|(key, field)| (*key, field.value.clone())));
                let patch = json!({"target": "kubeletconfiguration", "type": "merge", "patch": patch.to_string()});
                push(&mut spec["kubeadm"]["patches"], patch);
            }
            "KubeProxyConfiguration" => fields.iter().for_each(|(key, field)| match *key {
                "mode" => kube_proxy_mode(field, spec),
                _ => field.refuse_as_unknown(),
            }),
            _ => document.get("kind").refuse("must be one of the kinds in kubeadm's configuration"),
        }
    }
}

fn parse(field: &Field<'_>) -> Vec<Value> {
    let parsed = serde_saphyr::from_multiple_with_options::<Value>(&field.text(), yaml_options());
    let refuse = |error: &serde_saphyr::Error| {
        field.refuse(format!("is not YAML: {}", error.to_string().lines().next().unwrap_or_default()));
    };
    parsed.inspect_err(refuse).unwrap_or_default()
}

/// The patches of a node or of the cluster, each as a merge patch with its `kind`.
fn patches<'a>(owner: &Field<'a>) -> Vec<(Field<'a>, Value)> {
    let mut all = Vec::new();
    for field in owner.get("kubeadmConfigPatches").items() {
        all.extend(parse(&field).into_iter().filter(|patch| !patch.is_null()).map(|patch| (field.clone(), patch)));
    }
    for item in owner.get("kubeadmConfigPatchesJSON6902").items() {
        let unknown =
            item.entries().into_iter().filter(|(key, _)| !["group", "version", "kind", "patch"].contains(key));
        unknown.for_each(|(_, field)| field.refuse_as_unknown());
        let field = item.get("patch");
        for operations in parse(&field) {
            for mut patch in field.holding(&operations).items().iter().filter_map(as_merge_patch) {
                patch["kind"] = json!(item.get("kind").text());
                patch["apiVersion"] = json!(format!("{}/{}", item.get("group").text(), item.get("version").text()));
                all.push((field.clone(), patch));
            }
        }
    }
    all
}

/// The merge patch that sets what an operation of a JSON patch sets.
fn as_merge_patch(operation: &Field<'_>) -> Option<Value> {
    let path = operation.get("path").text();
    let keys = Vec::from_iter(path.split('/').skip(1).map(|key| key.replace("~1", "/").replace("~0", "~")));
    let nest = |value: Value, key: &String| if key == "-" { json!([value]) } else { json!({key: value}) };
    let patch = keys.iter().rev().fold(operation.value["value"].clone(), nest);
    let sets = ["add", "replace"].contains(&operation.get("op").text().as_str());
    if !sets || !patch.is_object() || keys.iter().any(|key| key.parse::<usize>().is_ok()) {
        operation.refuse("only add and replace are translated, and only with a path that has no list index");
        return None;
    }
    Some(patch)
}

pub fn feature_gates(gates: &Field<'_>, spec: &mut Value) {
    gates.entries().iter().for_each(|(name, on)| spec["kubeadm"]["featureGates"][name] = json!(on.is_true()));
}

/// Reads flags from a map, as in kubeadm's v1beta3, or from a list of names and values, as in v1beta4.
fn arguments(field: &Field<'_>) -> Arguments {
    if !field.value.is_array() {
        return field.entries().iter().map(|(name, value)| (name.to_string(), value.text())).collect();
    }
    let mut all = Arguments::new();
    for item in field.items() {
        if all.insert(item.get("name").text(), item.get("value").text()).is_some() {
            item.refuse("nestkube gives a component each flag once");
        }
    }
    all
}

fn registration(registration: &Field<'_>, own: &mut Registration) {
    for (key, field) in registration.entries() {
        match key {
            "taints" => own.taints = Some(field.items().iter().map(|taint| taint.value.clone()).collect()),
            "kubeletExtraArgs" => {
                arguments(&field).into_iter().for_each(|(name, value)| kubelet_flag(name, value, own))
            }
            _ => field.refuse_as_unknown(),
        }
    }
}

/// Labels and taints are fields of a node's group, and no flags.
fn kubelet_flag(name: String, value: String, own: &mut Registration) {
    let pair = |text: &str| {
        text.split_once('=').map_or((text.into(), String::new()), |(key, value)| (key.into(), value.into()))
    };
    let items = value.split(',').map(str::trim).filter(|item| !item.is_empty());
    match name.as_str() {
        "node-labels" => own.labels.extend(items.map(pair)),
        "register-with-taints" => own.taints.get_or_insert_default().extend(items.map(|taint| {
            let (label, effect) = taint.rsplit_once(':').unwrap_or((taint, ""));
            let (key, value): (String, String) = pair(label);
            json!({"key": key, "value": value, "effect": effect})
        })),
        _ => drop(own.kubelet.insert(name, value)),
    }
}

fn extra_arguments(component: &str, field: &Field<'_>, spec: &mut Value) {
    arguments(field).into_iter().for_each(|(name, value)| spec["kubeadm"]["extraArgs"][component][name] = json!(value));
}

fn cluster_setting(section: &str, settings: &Field<'_>, spec: &mut Value) {
    let pod = COMPONENTS.iter().find(|(component, _)| *component == section).map(|(_, pod)| *pod);
    match section {
        "featureGates" => return feature_gates(settings, spec),
        "networking" | "etcd" => {}
        _ if pod.is_some() => {}
        _ => return settings.refuse_as_unknown(),
    }
    for (key, field) in settings.entries() {
        match (section, key, pod) {
            (_, "extraArgs", Some(_)) => extra_arguments(section, &field, spec),
            (_, "extraVolumes", Some(pod)) => push(&mut spec["kubeadm"]["patches"], volumes(pod, &field)),
            ("apiServer", "certSANs", _) => {
                field.items().iter().for_each(|name| push(&mut spec["certSANs"], json!(name.text().to_lowercase())));
            }
            ("networking", "dnsDomain", _) => spec["dns"]["domain"] = json!(field.text()),
            ("networking", "podSubnet", _) => spec["network"]["podCIDR"] = json!(field.text()),
            ("networking", "serviceSubnet", _) => spec["network"]["serviceCIDR"] = json!(field.text()),
            ("etcd", "local", _) => field.entries().iter().for_each(|(key, field)| match *key {
                "extraArgs" => extra_arguments("etcd", field, spec),
                _ => field.refuse_as_unknown(),
            }),
            _ => field.refuse_as_unknown(),
        }
    }
}

/// The patch that mounts a component's `extraVolumes` into its static pod.
fn volumes(pod: &str, list: &Field<'_>) -> Value {
    let (mut volumes, mut mounts) = (Vec::new(), Vec::new());
    for volume in list.items() {
        let known = ["name", "hostPath", "mountPath", "readOnly", "pathType"];
        volume
            .entries()
            .iter()
            .filter(|(key, _)| !known.contains(key))
            .for_each(|(_, field)| field.refuse_as_unknown());
        let [name, host_path, mount_path, kind] =
            ["name", "hostPath", "mountPath", "pathType"].map(|key| volume.get(key).text());
        volumes.push(json!({"name": name, "hostPath": {"path": host_path, "type": kind}}));
        mounts.push(json!({"name": name, "mountPath": mount_path, "readOnly": volume.get("readOnly").is_true()}));
    }
    let patch = json!({"spec": {"volumes": volumes, "containers": [{"name": pod, "volumeMounts": mounts}]}});
    json!({"target": pod, "patch": patch.to_string()})
}
