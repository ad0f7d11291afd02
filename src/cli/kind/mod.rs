//! Translating a config of kind (<https://kind.sigs.k8s.io>) into a LocalCluster and its NodePools.
//!
//! kind's settings are per node, and most of nestkube's are per cluster. So all nodes are read first, and then compared.

mod containerd;
mod field;
mod host_access;
mod kubeadm;
mod nodes;
#[cfg(test)]
mod tests;

use std::{cell::RefCell, path::PathBuf};

use kube::api::DynamicObject;
use serde_json::{Value, json};

use super::apply;
use crate::api::{cluster::LocalCluster, names, pool::NodePool};
use field::Field;

const API_VERSION: &str = "kind.x-k8s.io/v1alpha4";

pub struct Translation {
    /// The LocalCluster, and then any NodePools.
    pub objects: Vec<DynamicObject>,
    /// The host folders that the nodes mount.
    pub folders: Vec<PathBuf>,
    /// What the user has to install before the cluster can be Ready.
    pub left_to_user: Option<&'static str>,
}

pub fn is_config(document: &Value) -> bool {
    document["apiVersion"]
        .as_str()
        .is_some_and(|it| it.starts_with("kind.x-k8s.io/") || it.starts_with("kind.sigs.k8s.io/"))
}

/// Adds `item` to `list`, which may be null, unless it is there.
fn push(list: &mut Value, item: Value) {
    match list {
        Value::Array(items) if items.contains(&item) => {}
        Value::Array(items) => items.push(item),
        _ => *list = json!([item]),
    }
}

/// `name` takes the place of the config's own. The error has a line for each field that is refused.
pub fn translate(config: &Value, name: Option<&str>) -> Result<Translation, String> {
    let (refusals, mut spec) = (RefCell::default(), json!({}));
    let root = Field::root(config, &refusals);
    root.get("apiVersion").allow_only(&[API_VERSION], &format!("only {API_VERSION} is translated"));
    root.get("kind").allow_only(&["Cluster"], "must be Cluster");
    for (key, field) in root.entries() {
        match key {
            "apiVersion" | "kind" | "name" | "nodes" | "kubeadmConfigPatches" | "kubeadmConfigPatchesJSON6902" => {}
            "networking" => networking(&field, &mut spec),
            "featureGates" => kubeadm::feature_gates(&field, &mut spec),
            "runtimeConfig" => {
                let pairs = Vec::from_iter(field.entries().iter().map(|(api, on)| format!("{api}={}", on.text())));
                if !pairs.is_empty() {
                    spec["kubeadm"]["extraArgs"]["apiServer"]["runtime-config"] = json!(pairs.join(","));
                }
            }
            "containerdConfigPatches" => field.items().iter().for_each(|patch| containerd::translate(patch, &mut spec)),
            _ => field.refuse_as_unknown(),
        }
    }
    let own_name = Some(root.get("name").text()).filter(|name| !name.is_empty());
    let name = name.or(own_name.as_deref()).unwrap_or("kind");
    if !names::is_name(name) {
        root.get("name").refuse(format!("{name:?} is not a cluster name: use lower-case letters, digits and dashes"));
    }
    let mut groups = nodes::translate(&root, &mut spec).into_iter();
    if let Some(first) = groups.next() {
        spec["workers"] = first;
    }
    let refusals = refusals.take();
    if !refusals.is_empty() {
        return Err(format!("this kind config cannot be translated:\n  {}", refusals.join("\n  ")));
    }

    let mounts = spec["mounts"].as_array().into_iter().flatten();
    let folders = mounts.filter_map(|mount| mount["hostPath"].as_str()).map(PathBuf::from).collect();
    let replaceable = [("cni", "a CNI"), ("kubeProxy", "a replacement for kube-proxy")];
    let left_to_user =
        replaceable.into_iter().find(|(field, _)| spec["network"][field] == "None").map(|(_, part)| part);
    let mut objects = vec![apply::object::<LocalCluster>(name, spec)];
    for (number, mut pool) in (2..).zip(groups) {
        pool["clusterName"] = json!(name);
        objects.push(apply::object::<NodePool>(&format!("{}-{number}", names::owned_pool(name)), pool));
    }
    Ok(Translation { objects, folders, left_to_user })
}

fn networking(networking: &Field<'_>, spec: &mut Value) {
    for (key, field) in networking.entries() {
        match key {
            "podSubnet" => spec["network"]["podCIDR"] = json!(field.text()),
            "serviceSubnet" => spec["network"]["serviceCIDR"] = json!(field.text()),
            "disableDefaultCNI" if field.is_true() => spec["network"]["cni"] = json!("None"),
            "disableDefaultCNI" => {}
            "kubeProxyMode" => kube_proxy_mode(&field, spec),
            "ipFamily" => field.allow_only(&["ipv4"], "nestkube's clusters have only IPv4"),
            "apiServerAddress" => field.allow_only(&["127.0.0.1"], host_access::ONE_ADDRESS),
            "apiServerPort" => {
                field.allow_only(&["0", "-1"], "nestkube chooses a free port, which the cluster then keeps")
            }
            _ => field.refuse_as_unknown(),
        }
    }
}

fn kube_proxy_mode(field: &Field<'_>, spec: &mut Value) {
    spec["network"]["kubeProxy"] = json!(match field.text().as_str() {
        "iptables" => "IPTables",
        "nftables" => "NFTables",
        "none" => "None",
        _ => return field.refuse("nestkube has the modes iptables, nftables and none"),
    });
}
