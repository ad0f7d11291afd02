//! The rules for ports, bridges, mounts, registries and kubeadm's settings.

use serde_json::{Value, json};

use super::{SAME, field, immutable, keyed, require};
use crate::api::{addressing::REGISTRY_PORT, image::REPOSITORY, workloads::SYSTEM_PATHS};

pub fn all(schema: &mut Value) {
    ports(schema);
    bridge(schema);
    mounts(schema);
    sources(schema);
    kubeadm(schema);
}

fn ports(schema: &mut Value) {
    keyed(schema, "spec.network.hostServices", &["port"]);
    let path = "spec.network.ports";
    keyed(schema, path, &["name"]);
    for port in ["nodePort", "hostPort"] {
        let rule = format!("self.all(a, self.exists_one(b, a.{port} == b.{port} && a.protocol == b.protocol))");
        require(schema, path, &rule, &format!("ports cannot have the same {port} and protocol twice"));
    }
    let message = format!("nodePort cannot be {REGISTRY_PORT}, which is the registry's; use registries.local.hostPort");
    require(schema, &format!("{path}.[].nodePort"), &format!("self != {REGISTRY_PORT}"), &message);
}

fn bridge(schema: &mut Value) {
    ["network.bridge.name", "network.bridge.lanCIDR"]
        .into_iter()
        .for_each(|path| immutable(schema, "spec", path, SAME));
    let rules = [
        ("(self.?mode.orValue('') == 'Bridged') == has(self.bridge)", "mode Bridged and bridge go together"),
        (
            "!has(self.bridge) || has(self.nodeCIDR) && (!isCIDR(self.nodeCIDR) || !isCIDR(self.bridge.lanCIDR) \
             || cidr(self.bridge.lanCIDR).containsCIDR(cidr(self.nodeCIDR)))",
            "mode Bridged needs a nodeCIDR inside bridge.lanCIDR",
        ),
        (
            "!has(self.bridge) || self.?egress.orValue('Allow') == 'Allow'",
            "mode Bridged cannot have egress Deny, since the nodes reach the LAN without the gateway",
        ),
    ];
    rules.into_iter().for_each(|(rule, message)| require(schema, "spec.network", rule, message));
    let rule = "isCIDR(self) && cidr(self).ip().family() == 4 && cidr(self) == cidr(self).masked() \
                && cidr(self).prefixLength() >= 8";
    let message = "lanCIDR must be an IPv4 range of /8 or less with no host bits, such as 192.168.1.0/24";
    require(schema, "spec.network.bridge.lanCIDR", rule, message);
    let rule = "!has(self.from) || !self.?network.?bridge.hasValue()";
    require(schema, "spec", rule, "a fork cannot be Bridged, since it has its parent's addresses");
}

fn mounts(schema: &mut Value) {
    immutable(schema, "spec", "mounts", SAME);
    keyed(schema, "spec.mounts", &["nodePath"]);
    let rule = &format!("!self.matches('{SYSTEM_PATHS}')");
    require(schema, "spec.mounts.[].nodePath", rule, "nodePath would hide a part of the node's system; try /mnt/NAME");
    let rule = "size(self.?mounts.orValue([])) == 0 || !has(self.from) \
                && self.?powerState.orValue('') != 'Hibernated' && self.?expiryAction.orValue('') != 'Hibernate'";
    let message = "a cluster with mounts cannot be a fork or hibernate, since a host folder's state cannot be saved";
    require(schema, "spec", rule, message);
}

fn sources(schema: &mut Value) {
    let message = "each of manifests names either a configMap or a secret";
    require(schema, "spec.manifests.[]", "has(self.configMap) != has(self.secret)", message);
    keyed(schema, "spec.registries.mirrors", &["registry"]);
    let message = format!("{REPOSITORY} is the nodes' own, and has no mirror");
    require(schema, "spec.registries.mirrors.[].registry", &format!("self != '{REPOSITORY}'"), &message);
    for path in ["spec.proxy.httpProxy", "spec.proxy.httpsProxy", "spec.registries.mirrors.[].endpoints.[]"] {
        let rule = "!self.matches('(://|@)(localhost|127[.][0-9.]+)(:[0-9]+)?(/|$)')";
        require(schema, path, rule, "to a node, loopback is itself; the host's is host.nestkube.internal");
    }
    for url in ["httpProxy", "httpsProxy"] {
        let message = format!(
            "all who may view this object could read a login in {url}; put it in a Secret, and name that in {url}Secret"
        );
        require(schema, &format!("spec.proxy.{url}"), "!self.contains('@')", &message);
        let rule = format!("!has(self.{url}Secret) || has(self.{url})");
        require(schema, "spec.proxy", &rule, &format!("{url}Secret needs {url}"));
    }
}

fn kubeadm(schema: &mut Value) {
    immutable(schema, "spec", "network.kubeProxy", SAME);
    immutable(schema, "spec", "kubeadm", SAME);
    let gates = "spec.kubeadm.featureGates";
    field(schema, gates)["maxProperties"] = json!(64);
    let rule = "self.all(key, key.matches('^[A-Z][A-Za-z0-9]{0,99}$'))";
    require(schema, gates, rule, "featureGates must have names such as InPlacePodVerticalScaling");
    for component in ["apiServer", "controllerManager", "scheduler", "etcd", "kubelet"] {
        let path = format!("spec.kubeadm.extraArgs.{component}");
        // kubeadm writes the kubelet's into a file that systemd splits into words.
        let pattern = if component == "kubelet" { r#"^[^\s"'\\$]*$"# } else { r"^[^\x00]*$" };
        field(schema, &path)["maxProperties"] = json!(32);
        field(schema, &path)["additionalProperties"] = json!({"type": "string", "maxLength": 1024, "pattern": pattern});
        let rule = "self.all(key, key.matches('^[a-z][-a-z0-9]{0,99}$'))";
        require(schema, &path, rule, "a flag is named without its leading dashes, as in audit-log-maxage");
    }
}
