//! Pods, volumes and images for tests to run, and ways to look at them. A change here makes the next run boot the sample.

use serde_json::{Value, json};

use super::{Cluster, TIMEOUT};
use crate::support::{Installation, Kubectl, Ran, eventually, sh, stage, when};

/// A busybox pod that serves its own name on port 8080.
pub fn web_pod(name: &str, node: &str) -> Value {
    let container = json!({
        "name": "web", "image": "nestkube.local/busybox:latest",
        "command": ["sh", "-c", "hostname | tee /tmp/index.html; exec httpd -f -p 8080 -h /tmp"],
    });
    json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": {"pod": name}},
        "spec": {"nodeName": node, "terminationGracePeriodSeconds": 1, "containers": [container]},
    })
}

/// The id and the restarts of a pod's container.
pub fn container(nested: &Kubectl, pod: &str) -> [Value; 2] {
    let status = &nested.get(&format!("pod/{pod}"))["status"]["containerStatuses"][0];
    assert!(status["containerID"].is_string(), "{status}");
    [status["containerID"].clone(), status["restartCount"].clone()]
}

/// Adds a word to a ConfigMap, and to a file in a pod.
pub fn write(nested: &Kubectl, pod: &str, word: &str) {
    nested.run(&format!("create configmap story-{word}")).ok();
    nested.exec(pod, &format!("echo {word} >>/story")).ok();
}

#[track_caller]
pub fn assert_story(nested: &Kubectl, pod: &str, words: &[&str]) {
    assert_eq!(Vec::from_iter(nested.exec(pod, "cat /story").ok().lines()), words);
    let mut maps = nested.names("configmaps");
    maps.retain(|name| name.starts_with("story-"));
    assert!(maps.len() == words.len() && words.iter().all(|word| maps.contains(&format!("story-{word}"))), "{maps:?}");
}

pub fn fetch(url: &str) -> Ran {
    sh(&format!("timeout 20 busybox wget -qO- {url}"))
}

pub fn service_url(installation: &Installation, cluster: &str, service: &str) -> String {
    installation.run(&format!("service url {cluster} {service} --timeout {TIMEOUT}s")).ok().trim().into()
}

pub fn volume_claim(name: &str, mode: &str) -> Value {
    let spec =
        json!({"volumeMode": mode, "accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Gi"}}});
    json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": spec})
}

/// A pod that has the claim `shared` at /data, once that is bound.
pub fn pod_with_volume(nested: &Kubectl, name: &str, node: &str) -> Value {
    nested.apply(&volume_claim("shared", "Filesystem"));
    let mut pod = web_pod(name, node);
    pod["spec"]["volumes"] = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "shared"}}]);
    pod["spec"]["containers"][0]["volumeMounts"] = json!([{"name": "data", "mountPath": "/data"}]);
    pod["spec"]["securityContext"] = json!({"runAsUser": 1000});
    nested.run(&format!("wait pvc/shared --for=jsonpath={{.status.phase}}=Bound --timeout={TIMEOUT}s")).ok();
    pod
}

pub fn start_with_volume(nested: &Kubectl, name: &str, node: &str) {
    nested.apply(&pod_with_volume(nested, name, node));
    nested.run(&format!("wait --for=condition=Ready pod/{name} --timeout={TIMEOUT}s")).ok();
}

/// The name of the sample's pushed image in the cluster's own registry, once that serves.
pub(super) fn pushed_image(cluster: &Cluster) -> String {
    let registry =
        eventually("the registry", TIMEOUT, || when(cluster.object()["status"]["registry"].take(), Value::is_string));
    format!("{}/pushed:1", registry.as_str().unwrap())
}

/// Runs the image that the sample loaded and the one that it pushed, in a fork with `registries.local`.
pub fn assert_both_images_run(fork: &Cluster, nodes: &[&str]) {
    stage("both images");
    let (nested, pushed) = (&fork.nested, pushed_image(fork));
    let containers = json!([{"name": "loaded", "image": "loaded:1"}, {"name": "pushed", "image": pushed}]);
    let names = Vec::from_iter(nodes.iter().map(|node| format!("images-on-{node}")));
    for (name, node) in names.iter().zip(nodes) {
        let spec = json!({"nodeName": node, "containers": containers, "terminationGracePeriodSeconds": 0});
        nested.apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}));
    }
    for name in &names {
        nested.run(&format!("wait --for=condition=Ready pod/{name} --timeout={TIMEOUT}s")).ok();
        let address = nested.get(&format!("pod/{name}"))["status"]["podIP"].take();
        let script = format!("busybox wget -qO- {0}:8081; busybox wget -qO- {0}:8082", address.as_str().unwrap());
        eventually("both words", TIMEOUT, || {
            fork.installation.exec(fork.name, nodes[0], &script).shows("loaded\npushed\n")
        });
    }
    nested.run(&format!("delete pods {}", names.join(" "))).ok();
}
