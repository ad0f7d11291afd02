//! Clients that verify the API server by the address or name that they dial, and ignore `tls-server-name`.

use std::fs;

use serde_json::{Value, json};

use super::Cluster;
use crate::support::{Kubectl, Undo, assert_has, assert_python_clients_work, stage};

/// Not the address at which the sample was published.
const ADDRESS: &str = "198.51.100.3";
const NAME: &str = "api.example.test";

#[test]
fn a_forks_certificate_names_its_own_address_and_added_names() {
    let _address =
        Undo::after(&format!("ip address add {ADDRESS}/32 dev lo"), &format!("ip address delete {ADDRESS}/32 dev lo"));
    let fork = Cluster::fork_of_sample_with(&["--publish-address", ADDRESS], json!({}));
    assert_has(fork.object()["status"]["endpoint"].as_str().unwrap(), &[ADDRESS]);
    assert_clients_work_without_a_server_name(&fork);

    stage("certSANs");
    let by_name = format!("get nodes --tls-server-name {NAME}");
    fork.nested.run(&by_name).refused(&["certificate is valid for", NAME]);
    fork.set(json!({"certSANs": [NAME]}));
    fork.wait("Ready", "True");
    assert_has(&fork.nested.run(&by_name).ok(), &["control-plane-0"]);
    assert_has(&without_server_name(&fork).run("get nodes").ok(), &["control-plane-0"]);
}

pub fn assert_clients_work_without_a_server_name(cluster: &Cluster) {
    stage("clients that ignore tls-server-name");
    assert_has(&without_server_name(cluster).run("get nodes").ok(), &["control-plane-0"]);
    assert_python_clients_work(&cluster.nested.kubeconfig);
}

fn without_server_name(cluster: &Cluster) -> Kubectl {
    let mut config: Value = serde_json::from_str(&cluster.nested.run("config view --raw -o json").ok()).unwrap();
    config["clusters"][0]["cluster"].as_object_mut().unwrap().remove("tls-server-name");
    let path = cluster.installation.root.path().join("without-server-name.kubeconfig");
    fs::write(&path, config.to_string()).unwrap();
    cluster.installation.kubectl(path)
}
