//! What a node does to the cluster when it has taken over as the storage server.
//!
//! This needs more rights than the provisioner has, so it goes through kubectl with the node's admin kubeconfig.

use std::process::Command;

use serde::de::DeserializeOwned;

use super::{
    Context, List, Node, Result, STORAGE_FOLDER, node,
    objects::{Pod, Volume},
};
use crate::identity::VOLUME_DATA_LABEL;

fn kubectl(node: &Node, arguments: &[&str]) -> Result<String> {
    let mut command = Command::new(node.path("/usr/bin/kubectl"));
    command.arg("--kubeconfig").arg(node.path("/etc/kubernetes/admin.conf")).arg("--request-timeout=60s");
    node::run(command.args(arguments))
}

fn list<T: DeserializeOwned>(node: &Node, resource: &str) -> Result<Vec<T>> {
    let text = kubectl(node, &["get", "--raw", &format!("/api/v1/{resource}")])?;
    Ok(serde_json::from_str::<List<T>>(&text).doing(format_args!("read the {resource}"))?.items)
}

/// Labels the volumes whose data is not on this node, so that the operator reports them.
pub fn label_lost(node: &Node) -> Result {
    for volume in list::<Volume>(node, "persistentvolumes")? {
        let folder = volume.shared_path().map(|path| node.path(&format!("{STORAGE_FOLDER}/{path}")));
        if folder.is_some_and(|folder| !folder.is_dir()) {
            let (name, label) = (&volume.metadata.name, format!("{VOLUME_DATA_LABEL}=lost"));
            print!("{}", kubectl(node, &["label", "persistentvolume", "--overwrite", name, &label])?);
        }
    }
    Ok(())
}

/// Deletes the pods that have a volume mounted, since their mounts are of the earlier server.
/// A pod without a controller would not come back, so it stays.
pub fn replace_pods(node: &Node) -> Result {
    let mut volumes = list::<Volume>(node, "persistentvolumes")?;
    volumes.retain(|volume| volume.shared_path().is_some());
    let claims = Vec::from_iter(volumes.into_iter().filter_map(|volume| volume.spec.claim_ref));
    for pod in list::<Pod>(node, "pods")? {
        let is_on_a_node = pod.spec.node_name.is_some() && ["Pending", "Running"].contains(&pod.status.phase.as_str());
        let has_controller = !pod.metadata.owner_references.is_empty();
        if is_on_a_node && has_controller && pod.claims().any(|claim| claims.contains(&claim)) {
            let (namespace, name) = (&pod.metadata.namespace, &pod.metadata.name);
            let delete = ["delete", "pod", "--namespace", namespace, "--wait=false", "--ignore-not-found", "--", name];
            print!("{}", kubectl(node, &delete)?);
        }
    }
    Ok(())
}
