//! The real kubectl, against a host API or a nested one.

use std::{path::PathBuf, process::Command};

use serde_json::{Value, json};

use super::{Ran, assert_has, eventually, run, when};

#[derive(Clone)]
pub struct Kubectl {
    pub program: PathBuf,
    pub kubeconfig: PathBuf,
    pub namespace: String,
}

fn object(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "nestkube.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

pub fn cluster(name: &str, spec: Value) -> Value {
    object("LocalCluster", name, spec)
}

pub fn fork(name: &str, snapshot: &str, mut spec: Value) -> Value {
    spec["from"] = json!({"snapshot": snapshot});
    cluster(name, spec)
}

pub fn pool(name: &str, spec: Value) -> Value {
    object("NodePool", name, spec)
}

pub fn quota(name: &str, spec: Value) -> Value {
    object("LocalClusterQuota", name, spec)
}

pub fn snapshot(name: &str, cluster: &str) -> Value {
    object("LocalClusterSnapshot", name, json!({"clusterName": cluster}))
}

pub fn fault(name: &str, spec: Value) -> Value {
    object("NodeFault", name, spec)
}

pub fn cluster_pool(name: &str, spec: Value) -> Value {
    object("LocalClusterPool", name, spec)
}

pub fn claim(name: &str, spec: Value) -> Value {
    object("LocalClusterClaim", name, spec)
}

/// A condition of `object` as "Status Reason: message", or nothing if it is not for the current generation.
pub fn condition(object: &Value, kind: &str) -> String {
    let conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    let mut current = conditions.filter(|it| it["observedGeneration"] == object["metadata"]["generation"]);
    let text = |it: &Value, field: &str| it[field].as_str().unwrap().to_owned();
    let found = current.find(|it| it["type"] == kind);
    found
        .map(|it| format!("{} {}: {}", text(it, "status"), text(it, "reason"), text(it, "message")))
        .unwrap_or_default()
}

impl Kubectl {
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command
            .arg("--kubeconfig")
            .arg(&self.kubeconfig)
            .arg("--cache-dir")
            .arg(self.kubeconfig.with_extension("cache"));
        command.args(["--namespace", &self.namespace]);
        command
    }

    /// Runs kubectl. `words` are its arguments, split at spaces.
    pub fn run(&self, words: &str) -> Ran {
        run(self.command().args(words.split(' ')), &[])
    }

    pub fn send(&self, words: &str, object: &Value) -> Ran {
        run(self.command().args(words.split(' ')).args(["-f", "-"]), object.to_string().as_bytes())
    }

    #[track_caller]
    pub fn apply(&self, object: &Value) {
        self.send("apply", object).ok();
    }

    pub fn patch(&self, words: &str, patch: Value) -> Ran {
        run(self.command().arg("patch").args(words.split(' ')).args(["--type=merge", "-p", &patch.to_string()]), &[])
    }

    /// The object, or null if there is none.
    #[track_caller]
    pub fn get(&self, words: &str) -> Value {
        serde_json::from_str(&self.run(&format!("get {words} -o json --ignore-not-found")).ok()).unwrap_or_default()
    }

    pub fn pod_address(&self, pod: &str) -> String {
        self.get(&format!("pod/{pod}"))["status"]["podIP"].as_str().unwrap().into()
    }

    #[track_caller]
    pub fn list(&self, words: &str) -> Vec<Value> {
        self.get(words)["items"].as_array().cloned().unwrap_or_default()
    }

    #[track_caller]
    pub fn names(&self, words: &str) -> Vec<String> {
        self.list(words).iter().map(|object| object["metadata"]["name"].as_str().unwrap().to_owned()).collect()
    }

    pub fn within(&self, namespace: &str) -> Self {
        Self { namespace: namespace.into(), ..self.clone() }
    }

    /// Waits until the condition starts with `expected`, as "False NoEndpoints" does, and returns all of it.
    #[track_caller]
    pub fn wait(&self, object: &str, kind: &str, expected: &str, seconds: u64) -> String {
        eventually(&format!("{kind} of {object} to be {expected}"), seconds, || {
            let object = self.get(object);
            let stall = condition(&object, "Stalled");
            assert!(
                !expected.starts_with("True") || kind == "Stalled" || !stall.starts_with("True"),
                "stalled: {stall}"
            );
            when(condition(&object, kind), |found| found.starts_with(expected))
        })
    }

    /// Waits for an Event of this type and reason, with each of `words` in its note.
    #[track_caller]
    pub fn wait_for_event(&self, kind: &str, reason: &str, words: &[&str]) {
        let notes = eventually(&format!("the Event {reason}"), 60, || {
            let events = self.list(&format!("events --field-selector type={kind},reason={reason}"));
            when(events.iter().map(|event| event["message"].to_string()).collect::<String>(), |notes| !notes.is_empty())
        });
        assert_has(&notes, words);
    }

    /// The API server's count of write requests, except those for Leases. It includes writes that changed nothing.
    pub fn writes(&self) -> f64 {
        let metrics = self.run("get --raw /metrics").ok();
        let is_write = |line: &&str| {
            ["POST", "PUT", "PATCH", "APPLY", "DELETE"].iter().any(|verb| line.contains(&format!("verb=\"{verb}")))
        };
        let requests = metrics.lines().filter(|line| line.starts_with("apiserver_request_total{")).filter(is_write);
        let counted = requests.filter(|line| !line.contains("resource=\"leases\""));
        counted.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
    }

    #[track_caller]
    pub fn wait_until_gone(&self, object: &str, seconds: u64) {
        eventually(&format!("{object} to go"), seconds, || when(self.get(object), Value::is_null));
    }

    /// Runs a shell script in a pod.
    pub fn exec(&self, pod: &str, script: &str) -> Ran {
        run(self.command().args(["exec", pod, "--", "sh", "-ec", script]), &[])
    }
}
