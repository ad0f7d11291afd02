//! The CustomResourceDefinitions: derived schemas, plus rules, defaults and columns.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;
use serde_json::{Value, json};

use super::{
    claim::LocalClusterClaim,
    cluster::LocalCluster,
    cluster_pool::LocalClusterPool,
    fault::NodeFault,
    host_snapshot::HostSnapshot,
    node_vm::NodeVM,
    pool::NodePool,
    quota::LocalClusterQuota,
    rules::{self, field},
    site::ClusterSite,
    snapshot::LocalClusterSnapshot,
    vm_host::VMHost,
};

pub const SCHEMA_POINTER: &str = "/spec/versions/0/schema/openAPIV3Schema";

/// Name, type and JSON path of a column of `kubectl get`, and whether only `-o wide` shows it.
type Column = (&'static str, &'static str, &'static str, bool);

const READY: Column = ("Ready", "string", ".status.conditions[?(@.type=='Ready')].status", false);
const REASON: Column = ("Reason", "string", ".status.conditions[?(@.type=='Ready')].reason", false);
/// A string, because kubectl shows a `date` column as invalid if the time is in the future.
const EXPIRES: Column = ("Expires", "string", ".status.expiresAt", false);
const CLUSTER: Column = ("Cluster", "string", ".spec.clusterName", false);

/// Every CRD, as JSON.
pub fn all() -> Vec<Value> {
    vec![
        cluster(),
        pool(),
        snapshot(),
        cluster_pool(),
        claim(),
        fault(),
        quota(),
        node_vm(),
        site(),
        host_snapshot(),
        vm_host(),
    ]
}

fn cluster() -> Value {
    let columns = [
        ("Phase", "string", ".status.phase", false),
        ("Nodes", "integer", ".status.nodes", false),
        ("Ready-Nodes", "integer", ".status.readyNodes", false),
        ("DNS", "string", ".status.conditions[?(@.type=='DNSHealthy')].status", false),
        READY,
        REASON,
        ("Version", "string", ".status.resolved.kubernetesVersion", false),
        ("Accelerator", "string", ".status.accelerator", false),
        EXPIRES,
        ("Endpoint", "string", ".status.endpoint", true),
    ];
    finish(LocalCluster::crd(), &columns, |schema| {
        spec_is_optional(schema);
        for section in ["spec.controlPlane", "spec.network", "spec.dns"] {
            field(schema, section)["default"] = json!({});
        }
        rules::cluster(schema);
    })
}

fn pool() -> Value {
    let columns = [
        CLUSTER,
        ("Wanted", "integer", ".spec.replicas", false),
        ("Ready-Nodes", "integer", ".status.readyReplicas", false),
        ("Up-To-Date", "integer", ".status.upToDateReplicas", true),
        READY,
        REASON,
    ];
    let mut crd = finish(NodePool::crd(), &columns, rules::pool);
    crd["spec"]["versions"][0]["subresources"]["scale"] = json!({
        "specReplicasPath": ".spec.replicas",
        "statusReplicasPath": ".status.replicas",
        "labelSelectorPath": ".status.selector",
    });
    crd
}

fn snapshot() -> Value {
    let columns = [CLUSTER, READY, REASON, ("Size", "string", ".status.size", false)];
    finish(LocalClusterSnapshot::crd(), &columns, rules::snapshot)
}

fn cluster_pool() -> Value {
    let columns = [
        ("Size", "integer", ".spec.size", false),
        ("Awake", "integer", ".status.ready", false),
        ("Hibernated", "integer", ".status.hibernated", false),
        ("Claimed", "integer", ".status.claimed", false),
        ("Waiting", "integer", ".status.waiting", false),
        READY,
        REASON,
    ];
    let mut crd = finish(LocalClusterPool::crd(), &columns, |schema| {
        let mut of_cluster =
            cluster().pointer_mut(SCHEMA_POINTER).map(|it| field(it, "spec").take()).unwrap_or_default();
        let template = field(schema, "spec.template.spec");
        of_cluster["description"] = template["description"].take();
        *template = of_cluster;
        field(schema, "spec.template")["default"] = json!({});
        rules::cluster_pool(schema);
    });
    crd["spec"]["versions"][0]["subresources"]["scale"] =
        json!({"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.size"});
    crd
}

fn claim() -> Value {
    let columns = [
        ("Pool", "string", ".spec.poolName", false),
        ("Cluster", "string", ".status.clusterName", false),
        READY,
        REASON,
        EXPIRES,
    ];
    finish(LocalClusterClaim::crd(), &columns, rules::claim)
}

fn fault() -> Value {
    let columns = [
        CLUSTER,
        ("Node", "string", ".spec.nodeName", false),
        ("Action", "string", ".spec.action", false),
        ("Active", "string", ".status.conditions[?(@.type=='Active')].status", false),
        REASON,
        ("Ends", "string", ".status.endsAt", false),
    ];
    finish(NodeFault::crd(), &columns, rules::fault)
}

fn host_snapshot() -> Value {
    let columns = [
        ("Host", "string", ".spec.host", false),
        ("State", "string", ".status.state", false),
        ("Size", "string", ".status.size", false),
    ];
    finish(HostSnapshot::crd(), &columns, |_| {})
}

fn quota() -> Value {
    let columns = [
        ("Clusters", "integer", ".status.used.clusters", false),
        ("Max-Clusters", "integer", ".spec.clusters", false),
        ("CPUs", "integer", ".status.used.cpus", false),
        ("Max-CPUs", "integer", ".spec.cpus", false),
        ("Memory", "string", ".status.used.memory", false),
        ("Max-Memory", "string", ".spec.memory", false),
        ("Disk", "string", ".status.used.disk", false),
        ("Max-Disk", "string", ".spec.disk", false),
    ];
    finish(LocalClusterQuota::crd(), &columns, rules::quota)
}

fn node_vm() -> Value {
    let columns = [
        CLUSTER,
        ("Node", "string", ".spec.nodeName", false),
        ("State", "string", ".status.state", false),
        ("Address", "string", ".status.address", false),
        ("Task", "string", ".spec.task.type", false),
        ("Task-State", "string", ".status.task.state", false),
        ("Host", "string", ".spec.host", false),
    ];
    finish(NodeVM::crd(), &columns, |_| {})
}

fn site() -> Value {
    let columns = [
        CLUSTER,
        ("Host", "string", ".spec.host", false),
        ("Ready", "boolean", ".status.ready", false),
        ("API", "string", ".status.apiAddress", false),
    ];
    finish(ClusterSite::crd(), &columns, |_| {})
}

fn vm_host() -> Value {
    let columns = [
        ("Accelerator", "string", ".status.accelerator", false),
        ("CPUs", "integer", ".status.cpus", false),
        ("Memory", "string", ".status.memory", false),
        ("Images", "string", ".status.imageSummary", false),
    ];
    finish(VMHost::crd(), &columns, spec_is_optional)
}

fn spec_is_optional(schema: &mut Value) {
    if let Some(schema) = schema.as_object_mut() {
        schema.remove("required");
    }
    field(schema, "spec")["default"] = json!({});
}

fn finish(derived: CustomResourceDefinition, columns: &[Column], refine: impl FnOnce(&mut Value)) -> Value {
    let mut crd = json!(derived);
    let version = &mut crd["spec"]["versions"][0];
    let age: Column = ("Age", "date", ".metadata.creationTimestamp", false);
    version["additionalPrinterColumns"] = (columns.iter().chain([&age]))
        .map(|(name, kind, path, wide)| json!({"name": name, "type": kind, "jsonPath": path, "priority": i32::from(*wide)}))
        .collect();
    let schema = &mut version["schema"]["openAPIV3Schema"];
    adapt_to_kubernetes(schema);
    let status = field(schema, "status");
    status["default"] = json!({"observedGeneration": super::never_observed()});
    if let Some(conditions) = status["properties"].get_mut("conditions") {
        conditions["x-kubernetes-list-type"] = json!("map");
        conditions["x-kubernetes-list-map-keys"] = json!(["type"]);
    }
    rules::forms::explain_durations(field(schema, "spec"));
    refine(schema);
    crd
}

/// Removes Rust's unsigned integer formats, which Kubernetes does not know, and `nullable`, so that a null counts as unset.
fn adapt_to_kubernetes(schema: &mut Value) {
    let Some(schema) = schema.as_object_mut() else { return };
    schema.remove("nullable");
    if schema.get("format").and_then(Value::as_str).is_some_and(|format| format.starts_with("uint")) {
        schema.insert("format".into(), json!("int64"));
    }
    if let Some(Value::Array(choices)) = schema.get_mut("enum") {
        choices.retain(|choice| !choice.is_null());
    }
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        properties.values_mut().for_each(adapt_to_kubernetes);
    }
    if let Some(items) = schema.get_mut("items") {
        adapt_to_kubernetes(items);
    }
    if let Some(values) = schema.get_mut("additionalProperties") {
        adapt_to_kubernetes(values);
    }
}

/// Every CRD, as a stream of YAML documents.
pub fn yaml() -> Result<String, serde_saphyr::SerializeError> {
    all().iter().map(|crd| Ok(format!("---\n{}", serde_saphyr::to_string(crd)?))).collect()
}
