//! The CEL rules with which the API server refuses mistakes, so that nestkube needs no webhook.

mod fault;
pub mod forms;
mod node_setup;
mod workloads;

pub use fault::fault;
use serde_json::{Value, json};

use super::{
    addressing::{DEFAULT_RANGES, MAX_NODES},
    cluster::DNS_NAME,
    names::{CONTROL_PLANE_ROLE, MAX_CLUSTER_NAME},
    pool::LABEL_VALUE,
    version::DEFAULT_VERSION,
};

const SAME: &str = "self == oldSelf";
const SAME_SIZE: &str = "isQuantity(string(self)) && quantity(string(self)).compareTo(quantity(string(oldSelf))) == 0";
const REPOSITORY: &str = "[^/@ ]+/[a-z0-9][-A-Za-z0-9._/:]*";
const DIGEST: &str = "sha256:[0-9a-f]{64}";
const BY_DIGEST: &str = "image must have a registry and a digest, as `nestkube snapshots push` prints it";

/// The schema of the field at a dotted `path`, where `[]` steps into a list's items.
pub fn field<'a>(schema: &'a mut Value, path: &str) -> &'a mut Value {
    path.split('.').filter(|step| !step.is_empty()).fold(schema, |schema, step| match step {
        "[]" => &mut schema["items"],
        name => &mut schema["properties"][name],
    })
}

fn push(schema: &mut Value, path: &str, rule: Value) {
    match &mut field(schema, path)["x-kubernetes-validations"] {
        Value::Array(rules) => rules.push(rule),
        none => *none = json!([rule]),
    }
}

fn require(schema: &mut Value, path: &str, rule: &str, message: &str) {
    push(schema, path, json!({"rule": rule, "message": message}));
}

/// Refuses to change, set or remove `path` below `parent`. `same` is CEL that compares the old value with the new.
///
/// It takes two rules: a field's own is not run when it appears or disappears, and comparing optional values has no
/// bound on its estimated cost.
fn immutable(schema: &mut Value, parent: &str, path: &str, same: &str) {
    let message = format!("{path} is fixed after creation");
    require(schema, &format!("{parent}.{path}"), same, &message);
    let is_set = format!(".?{}.hasValue()", path.replace('.', ".?"));
    let rule = format!("self{is_set} == oldSelf{is_set}");
    push(schema, parent, json!({"rule": rule, "message": message, "fieldPath": format!(".{path}")}));
}

fn immutable_machine(schema: &mut Value, parent: &str, machine: &str) {
    for name in ["cpus", "image", "nestedVirtualization", "performanceCounters", "cpuModel"] {
        immutable(schema, parent, &format!("{machine}.{name}"), SAME);
    }
    // Sizes are compared as quantities, because the operator's copy of a pool may write 1024Mi as 1Gi.
    let same = "self.size() == oldSelf.size() && self.all(new, oldSelf.exists(old, old.name == new.name))";
    immutable(schema, parent, &format!("{machine}.extraDisks"), same);
    require(schema, &format!("{parent}.{machine}.extraDisks.[].size"), SAME_SIZE, "size is fixed after creation");
    for size in ["memory", "disk"] {
        immutable(schema, parent, &format!("{machine}.{size}"), SAME_SIZE);
    }
}

fn size_between(schema: &mut Value, machine: &str, name: &str, least: &str, most: &str) {
    let size = "quantity(string(self))";
    let rule = format!(
        "isQuantity(string(self)) && !{size}.isLessThan(quantity('{least}')) && !{size}.isGreaterThan(quantity('{most}'))"
    );
    let message = format!("{name} must be between {least} and {most}; give a unit, as in 4Gi");
    require(schema, &format!("{machine}.{name}"), &rule, &message);
}

fn machine_limits(schema: &mut Value, machine: &str, least_memory: &str) {
    size_between(schema, machine, "memory", least_memory, "512Gi");
    size_between(schema, machine, "disk", "4Gi", "2Ti");
    size_between(schema, &format!("{machine}.extraDisks.[]"), "size", "1Mi", "2Ti");
    keyed(schema, &format!("{machine}.extraDisks"), &["name"]);
    let message = "cpuModel must name a model; leave it out for the host's own CPU";
    require(schema, &format!("{machine}.cpuModel"), "!(self in ['host', 'max', 'base', 'help'])", message);
    let rule = "!has(self.cpuModel) || !self.?nestedVirtualization.orValue(false) && !self.?performanceCounters.orValue(false)";
    require(
        schema,
        machine,
        rule,
        "nestedVirtualization and performanceCounters need the host's own CPU; remove cpuModel",
    );
}

/// Makes a list refuse two items with the same `keys`.
fn keyed(schema: &mut Value, path: &str, keys: &[&str]) {
    let list = field(schema, path);
    (list["x-kubernetes-list-type"], list["x-kubernetes-list-map-keys"]) = (json!("map"), json!(keys));
}

fn name_limit(schema: &mut Value, most: usize) {
    let rule = format!("size(self.metadata.name) <= {most} && !self.metadata.name.contains('.')");
    require(schema, "", &rule, &format!("metadata.name must have at most {most} characters, and no dot"));
}

fn repair_and_drain(schema: &mut Value, parent: &str) {
    let rule = "duration(self) <= duration('24h')";
    require(schema, &format!("{parent}.drainTimeout"), rule, "drainTimeout must be at most 24h");
    let rule = "duration(self) >= duration('10s') && duration(self) <= duration('24h')";
    let message = "repairAfter must be between 10s and 24h; set autoRepair to false for never";
    require(schema, &format!("{parent}.repairAfter"), rule, message);
}

/// Refuses a downgrade, and an upgrade that skips a minor version. A restore may name any version, as its snapshot has.
///
/// The new version is compared with the one that the operator has begun to install, not with the previous spec. So a
/// user can take back a version for which no node image exists.
///
/// A cluster gets its CA only once a host has its node image, and a VM only after that. Until then any version may follow.
fn upgrades(schema: &mut Value) {
    let (new, old, begun) =
        ("self.spec.kubernetesVersion", "oldSelf.spec.kubernetesVersion", "oldSelf.status.resolved.kubernetesVersion");
    let is_set = |path: &str| format!("{}.hasValue()", path.replace('.', ".?"));
    // CEL's semver() needs a host API of 1.34, and a string from orValue() has no bound on its cost.
    let to = |part: usize| format!("int({new}.split('.')[{part}])");
    let from = |part: usize| {
        let default = DEFAULT_VERSION.split('.').nth(part).unwrap_or_default();
        let [first, second] = [begun, old].map(|path| format!("{} ? int({path}.split('.')[{part}])", is_set(path)));
        format!("({first} : {second} : {default})")
    };
    let is_same = format!("!{} || {} && {new} == {old}", is_set(new), is_set(old));
    let restores = "has(self.spec.restore) && (!has(oldSelf.spec.restore) || self.spec.restore.id != oldSelf.spec.restore.id \
                    || self.spec.restore.snapshot != oldSelf.spec.restore.snapshot)";
    let rules = [
        (
            format!("{0} > {1} || {0} == {1} && {2} >= {3}", to(1), from(1), to(2), from(2)),
            "kubernetesVersion cannot be lowered; create a new cluster",
        ),
        (
            format!("{new}.matches('^v?1[.]') && {} <= {} + 1", to(1), from(1)),
            "kubernetesVersion cannot skip a minor version; upgrade to the next one first",
        ),
    ];
    for (rule, message) in rules {
        let rule = format!("!{} || {is_same} || {restores} || {rule}", is_set("oldSelf.status.caHash"));
        push(schema, "", json!({"rule": rule, "message": message, "fieldPath": ".spec.kubernetesVersion"}));
    }
    field(schema, "status.resolved.kubernetesVersion")["maxLength"] = json!(17);
}

fn label_map(schema: &mut Value, parent: &str, name: &str) {
    let path = format!("{parent}.{name}");
    field(schema, &path)["maxProperties"] = json!(32);
    field(schema, &path)["additionalProperties"] = json!({"type": "string", "maxLength": 63, "pattern": LABEL_VALUE});
    let well_formed = "self.all(key, !format.qualifiedName().validate(key).hasValue())";
    require(schema, &path, well_formed, &format!("{name} must have keys such as tier or example.com/tier"));
}

fn taint_key(schema: &mut Value, path: &str) {
    let well_formed = "!format.qualifiedName().validate(self).hasValue()";
    require(schema, path, well_formed, "key must look like dedicated or example.com/dedicated");
    let not_managed = "!self.startsWith('node.kubernetes.io/')";
    require(schema, path, not_managed, "key cannot be under node.kubernetes.io/, which Kubernetes manages");
}

fn placement(schema: &mut Value, parent: &str) {
    let placement = field(schema, &format!("{parent}.placement"));
    label_map(placement, "", "nodeSelector");
    taint_key(placement, "tolerations.[].key");
    let rule = "self.operator != 'Exists' || self.?value.orValue('') == ''";
    require(placement, "tolerations.[]", rule, "the operator Exists takes no value");
}

fn node_template(schema: &mut Value, parent: &str) {
    placement(schema, parent);
    node_setup::all(schema, parent);
    machine_limits(schema, &format!("{parent}.machine"), "512Mi");
    repair_and_drain(schema, parent);
    let message = "maxSurge and maxUnavailable cannot both be 0, since no worker could then be replaced";
    require(schema, &format!("{parent}.rollout"), "self.maxSurge > 0 || self.maxUnavailable > 0", message);

    node_labels(schema, parent);
    keyed(schema, &format!("{parent}.taints"), &["key", "effect"]);
    taint_key(schema, &format!("{parent}.taints.[].key"));
}

fn node_labels(schema: &mut Value, parent: &str) {
    let labels = format!("{parent}.labels");
    label_map(schema, parent, "labels");
    // The kubelet sets these labels itself, and would keep restoring its own values.
    let reserved = format!(
        "self.all(key, !key.startsWith('nestkube.dev/') && !(key in ['kubernetes.io/hostname', 'kubernetes.io/os', \
         'kubernetes.io/arch', 'beta.kubernetes.io/os', 'beta.kubernetes.io/arch', '{CONTROL_PLANE_ROLE}']))"
    );
    let message = format!("labels cannot set nestkube.dev/*, {CONTROL_PLANE_ROLE}, or a node's hostname, os or arch");
    require(schema, &labels, &reserved, &message);
}

fn ranges(schema: &mut Value) {
    let ranges = [
        ("nodeCIDR", DEFAULT_RANGES.nodes, 16, 28),
        ("podCIDR", DEFAULT_RANGES.pods, 8, 24),
        ("serviceCIDR", DEFAULT_RANGES.services, 12, 27),
    ];
    for (name, example, widest, narrowest) in ranges {
        let path = format!("spec.network.{name}");
        let rule = format!(
            "isCIDR(self) && cidr(self).ip().family() == 4 && cidr(self) == cidr(self).masked() \
             && cidr(self).prefixLength() >= {widest} && cidr(self).prefixLength() <= {narrowest}"
        );
        let message =
            format!("{name} must be an IPv4 range from /{widest} to /{narrowest} with no host bits, such as {example}");
        require(schema, &path, &rule, &message);
        let rule = "!isCIDR(self) || !['0.0.0.0/8', '127.0.0.0/8', '169.254.0.0/16', '224.0.0.0/3']\
                    .exists(special, cidr(special).containsCIDR(cidr(self)) || cidr(self).containsCIDR(cidr(special)))";
        require(
            schema,
            &path,
            rule,
            &format!("{name} cannot hold loopback, link-local, multicast or reserved addresses"),
        );
        immutable(schema, "spec", &format!("network.{name}"), SAME);
    }
    for (first, second) in [(0, 1), (0, 2), (1, 2)] {
        let [(a_name, a), (b_name, b)] = [ranges[first], ranges[second]]
            .map(|(name, default, ..)| (name, format!("(has(self.{name}) ? self.{name} : '{default}')")));
        let rule = format!(
            "!isCIDR({a}) || !isCIDR({b}) || !(cidr({a}).containsCIDR(cidr({b})) || cidr({b}).containsCIDR(cidr({a})))"
        );
        let (a_default, b_default) = (ranges[first].1, ranges[second].1);
        let message = format!("{a_name} and {b_name} must not overlap; unset, they are {a_default} and {b_default}");
        require(schema, "spec.network", &rule, &message);
    }
}

/// Refuses more nodes than the ranges have addresses for. A rule cannot see NodePools, so the operator checks the total too.
fn room_for_workers(schema: &mut Value) {
    let nodes_by_prefix = [
        ("podCIDR", "{18: 64, 19: 32, 20: 16, 21: 8, 22: 4, 23: 2, 24: 1}", "each node takes a /24"),
        ("nodeCIDR", "{26: 53, 27: 21, 28: 5}", "eleven of its addresses are not for nodes"),
    ];
    for (name, nodes, why) in nodes_by_prefix {
        let range = format!("self.network.{name}");
        let rule = format!(
            "!self.?network.?{name}.hasValue() || !isCIDR({range}) || self.?controlPlane.?replicas.orValue(1) \
             + (has(self.workers) ? self.workers.?replicas.orValue(1) : 0) <= {nodes}[?cidr({range}).prefixLength()].orValue({MAX_NODES})"
        );
        require(
            schema,
            "spec",
            &rule,
            &format!("network.{name} is too small for workers.replicas and controlPlane.replicas: {why}"),
        );
    }
}

fn expose(schema: &mut Value) {
    let path = "spec.expose.annotations";
    field(schema, path)["maxProperties"] = json!(32);
    field(schema, path)["additionalProperties"] = json!({"type": "string", "maxLength": 2048});
    let rule = "self.all(key, !format.qualifiedName().validate(key).hasValue() && !key.startsWith('nestkube.dev/'))";
    require(schema, path, rule, "annotations must have keys such as example.com/tier, and none under nestkube.dev/");
}

/// Each name must be an IP address or a DNS name. One of only digits and dots is refused as a mistyped address.
fn cert_sans(schema: &mut Value) {
    let name = DNS_NAME.replacen('^', r"^(\*\.)?", 1);
    let rule = format!("isIP(self) || self.matches(r'{name}') && !self.matches('^[0-9.]+$')");
    let message = "certSANs must be IP addresses, or lower-case DNS names such as api.example.com or *.example.com, \
                   with no scheme or port";
    require(schema, "spec.certSANs.[]", &rule, message);
}

fn origin(schema: &mut Value) {
    ["from.snapshot", "from.cluster", "from.image"].into_iter().for_each(|path| immutable(schema, "spec", path, SAME));
    require(
        schema,
        "spec.from",
        "[has(self.snapshot), has(self.cluster), has(self.image)].exists_one(it, it)",
        "from names one of a snapshot, a cluster and an image",
    );
    require(schema, "spec.from.image", &format!("self.matches('^{REPOSITORY}@{DIGEST}$')"), BY_DIGEST);
    let rule = "!self.?spec.?from.?cluster.hasValue() || self.spec.from.cluster != self.metadata.name";
    require(schema, "", rule, "a cluster cannot be a fork of itself");
}

fn lifetime(schema: &mut Value, name: &str) {
    let rule = "duration(self) > duration('0s') && duration(self) <= duration('8760h')";
    let message = format!("{name} must be between 1s and 8760h; leave it out for no limit");
    require(schema, &format!("spec.{name}"), rule, &message);
}

pub fn quota(schema: &mut Value) {
    ["maxTTL", "defaultTTL"].into_iter().for_each(|name| lifetime(schema, name));
    let rule = "!has(self.maxTTL) || !has(self.defaultTTL) || duration(self.defaultTTL) <= duration(self.maxTTL)";
    require(schema, "spec", rule, "defaultTTL must be at most maxTTL");
    for name in ["memory", "disk"] {
        // A number without a unit means bytes, which no one means.
        let size = "quantity(string(self))";
        let rule = format!(
            "isQuantity(string(self)) && (sign({size}) == 0 || !{size}.isLessThan(quantity('512Mi'))) \
             && !{size}.isGreaterThan(quantity('1000000Ti'))"
        );
        let message = format!("{name} must be 0, or between 512Mi and 1000000Ti; give a unit, as in 64Gi");
        require(schema, &format!("spec.{name}"), &rule, &message);
    }
    let message =
        "allowedEgressCIDRs must be ranges with no host bits, such as 10.1.0.0/16, or 10.1.2.3/32 for one address";
    require(schema, "spec.allowedEgressCIDRs.[]", "isCIDR(self) && cidr(self) == cidr(self).masked()", message);
}

pub fn cluster(schema: &mut Value) {
    workloads::all(schema);
    node_setup::of_cluster(schema);
    expose(schema);
    cert_sans(schema);
    lifetime(schema, "ttl");
    let rule = "duration(self) >= duration('10s') && duration(self) <= duration('8760h')";
    require(schema, "spec.sleepAfter", rule, "sleepAfter must be between 10s and 8760h; leave it out for never");
    let rule = "!has(self.sleepAfter) || size(self.?mounts.orValue([])) == 0 && !self.?network.?bridge.hasValue()";
    let message =
        "sleepAfter cannot be used with mounts, which cannot hibernate, or on a LAN, whose clients pass no gateway";
    require(schema, "spec", rule, message);
    name_limit(schema, MAX_CLUSTER_NAME);
    upgrades(schema);
    let message = format!("kubernetesVersion must be {}", forms::VERSION_FORM);
    require(schema, "spec.kubernetesVersion", "self.matches('^v?[0-9]+[.][0-9]+[.][0-9]+$')", &message);
    repair_and_drain(schema, "spec.controlPlane");
    node_labels(schema, "spec.controlPlane");
    let message = "replicas must be 1, 3 or 5, since an even number survives no more failures than the one below";
    require(schema, "spec.controlPlane.replicas", "self % 2 == 1", message);
    for path in ["acceleration", "network.mode", "network.cni", "network.loadBalancer", "dns.domain"] {
        immutable(schema, "spec", path, SAME);
    }
    origin(schema);
    immutable_machine(schema, "spec", "controlPlane.machine");
    // kubeadm's preflight wants 2 CPUs, and 1700 MB after the kernel has taken its share.
    field(schema, "spec.controlPlane.machine.cpus")["minimum"] = json!(2);
    machine_limits(schema, "spec.controlPlane.machine", "1800Mi");
    node_template(schema, "spec.workers");
    placement(schema, "spec");
    ranges(schema);
    room_for_workers(schema);
    require(schema, "spec.dns.upstreams.[]", "isIP(self)", "upstreams must be IP addresses, without a port");
    let shadows = "!['internal', 'nestkube.internal', 'gateway.nestkube.internal', 'arpa', 'in-addr.arpa', 'ip6.arpa']\
                   .exists(reserved, reserved == self)";
    require(schema, "spec.dns.domain", shadows, "domain cannot be a zone that nestkube or reverse lookups need");
}

pub fn pool(schema: &mut Value) {
    name_limit(schema, 63);
    immutable(schema, "spec", "clusterName", SAME);
    node_template(schema, "spec");
}

pub fn snapshot(schema: &mut Value) {
    name_limit(schema, 63);
    ["clusterName", "image"].into_iter().for_each(|name| immutable(schema, "spec", name, SAME));
    require(
        schema,
        "spec",
        "has(self.clusterName) != has(self.image)",
        "a snapshot has either a clusterName or an image",
    );
    require(schema, "spec.image", &format!("self.matches('^({REPOSITORY}@)?{DIGEST}$')"), BY_DIGEST);
}

pub fn claim(schema: &mut Value) {
    name_limit(schema, 63);
    immutable(schema, "spec", "poolName", SAME);
    lifetime(schema, "ttl");
}

/// Removes the rules that make fields immutable, from `schema` and all fields below it.
fn allow_changes(schema: &mut Value) {
    if let Some(Value::Array(rules)) = schema.get_mut("x-kubernetes-validations") {
        rules.retain(|rule| !rule["rule"].to_string().contains("oldSelf"));
    }
    if let Some(fields) = schema.as_object_mut() {
        fields.retain(|_, value| *value != json!([]));
    }
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        properties.values_mut().for_each(allow_changes);
    }
    if let Some(items) = schema.get_mut("items") {
        allow_changes(items);
    }
}

/// The rules of a LocalClusterPool. Its template already has those of a LocalCluster.
pub fn cluster_pool(schema: &mut Value) {
    // Leaves room for a suffix in its clusters' names.
    name_limit(schema, MAX_CLUSTER_NAME - 10);
    lifetime(schema, "claimTTL");
    allow_changes(field(schema, "spec.template.spec"));
    let rule = "!has(self.ttl) && !self.?paused.orValue(false) && self.?powerState.orValue('Running') == 'Running' \
                && self.?expiryAction.orValue('Delete') == 'Delete'";
    let message = "a template cannot set ttl, expiryAction, powerState or paused; use claimTTL and runningCount";
    require(schema, "spec.template.spec", rule, message);
    let rule = "!has(self.restore) && !self.?from.?cluster.hasValue()";
    require(schema, "spec.template.spec", rule, "a template cannot set restore or from.cluster; use from.snapshot");
    let rule = "!self.?network.?bridge.hasValue()";
    require(
        schema,
        "spec.template.spec",
        rule,
        "a template cannot be Bridged, since its clusters would share addresses",
    );
    let rule =
        "size(self.?template.?spec.?mounts.orValue([])) == 0 || self.strategy == 'Cold' && !has(self.runningCount)";
    require(schema, "spec", rule, "mounts need strategy Cold and no runningCount, since their state cannot be saved");
    let from = "self.?template.?spec.?from.hasValue()";
    let message = "template.spec.from needs strategy Fork, since forks share their keys";
    require(schema, "spec", &format!("!{from} || self.strategy == 'Fork'"), message);
    let spreads = ["", ".?workers"]
        .map(|part| format!("self.?template.?spec{part}.?placement.?policy.orValue('Pack') == 'Spread'"));
    let rule = format!("self.strategy == 'Cold' || {from} || !({})", spreads.join(" || "));
    require(
        schema,
        "spec",
        &rule,
        "Spread needs strategy Cold, since a cluster on several hosts cannot be snapshotted",
    );
    let message = "renewAfter needs strategy Fork, and no template.spec.from";
    require(schema, "spec", &format!("!has(self.renewAfter) || self.strategy == 'Fork' && !{from}"), message);
    // A fork's certificates are its snapshot's, and last a year.
    let rule = "duration(self) > duration('0s') && duration(self) <= duration('4320h')";
    require(schema, "spec.renewAfter", rule, "renewAfter must be between 1s and 4320h");
}
