//! What nestkube puts into a cluster: the admin's role binding, the DNS probe, CoreDNS, the storage classes,
//! the rights of the nodes' service, and a new version of kube-proxy.
//!
//! An add-on is applied when it is missing or when nestkube would now render it differently. Between those times,
//! a user's edits stand.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, GroupVersionKind, ObjectMeta, Patch, PatchParams},
};
use serde_json::{Value, json};

use super::{NAMESPACE, Result, bounded};
use crate::{
    api::{
        addressing::{API_PORT, Ranges},
        ids::{self, Uid},
        image::{NodeImageInfo, REPOSITORY},
        names::{self, CONTROL_PLANE_ROLE, DIGEST_ANNOTATION, FIELD_MANAGER, VOLUMES_USER},
    },
    guest::{
        identity::{LOCAL_PROVISIONER, NODE_SERVICE_USER, SHARED_PROVISIONER},
        probe::protocol,
    },
    k8s::{controller::lock, crash},
};

pub const ADDON_LABEL: &str = "nestkube.dev/addon";

pub const APP_LABEL: &str = "k8s-app";
pub const COREDNS_APP: &str = "kube-dns";
pub const KUBE_PROXY: &str = "kube-proxy";
pub const PROBE_APP: &str = "nestkube-dns-probe";
const DNS_PORTS: [(&str, u16, &str); 3] = [("dns", 53, "UDP"), ("dns-tcp", 53, "TCP"), ("metrics", 9153, "TCP")];

#[derive(Clone, Debug, PartialEq)]
pub struct Addon {
    pub name: &'static str,
    /// In the order of applying. The last one is marked with the name and digest, and so stands for all.
    objects: Arc<[Value]>,
    digest: String,
}

/// The name and digest of the add-on that this object stands for.
pub(super) fn installed(object: &ObjectMeta) -> Option<(String, String)> {
    Some((
        object.labels.as_ref()?.get(ADDON_LABEL)?.clone(),
        object.annotations.as_ref()?.get(DIGEST_ANNOTATION)?.clone(),
    ))
}

fn object(api_version: &str, kind: &str, name: &str, mut body: Value) -> Value {
    body["apiVersion"] = json!(api_version);
    body["kind"] = json!(kind);
    body["metadata"]["name"] = json!(name);
    if !kind.starts_with("Cluster") && kind != "StorageClass" {
        body["metadata"]["namespace"] = json!(NAMESPACE);
    }
    body
}

fn binding(name: &str, role: &str, subject: Value) -> Value {
    let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role});
    object("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", name, json!({"roleRef": role, "subjects": [subject]}))
}

fn user(name: &str) -> Value {
    json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "User", "name": name})
}

fn unprivileged(capabilities: &[&str]) -> Value {
    json!({
        "allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true,
        "capabilities": {"drop": ["ALL"], "add": capabilities},
    })
}

/// One server block, as in kubeadm's Corefile, so that a `rewrite` of an outside name can lead to a Service.
///
/// The cluster's own names must not be cached, or a new Service would not resolve at once. CoreDNS can make that
/// exception only from 1.10 on, so an older one gets no cache.
fn corefile(domain: &str, tag: &str) -> String {
    let version = semver::Version::parse(tag.trim_start_matches('v'));
    let cache = match version.is_ok_and(|version| (version.major, version.minor) >= (1, 10)) {
        true => format!("    cache 30 {{\n       disable success {domain}\n       disable denial {domain}\n    }}\n"),
        false => String::new(),
    };
    format!(
        ".:53 {{\n    errors\n    health {{\n       lameduck 5s\n    }}\n    ready\n    \
         kubernetes {domain} in-addr.arpa ip6.arpa {{\n       pods insecure\n       \
         fallthrough in-addr.arpa ip6.arpa\n       ttl 30\n    }}\n    prometheus :9153\n    \
         forward . /etc/resolv.conf\n{cache}    reload\n    loadbalance\n}}\n"
    )
}

/// The rights that both provisioners need.
fn volume_rules() -> [Value; 5] {
    [
        json!({"apiGroups": [""], "resources": ["persistentvolumeclaims"], "verbs": ["list", "watch"]}),
        json!({"apiGroups": [""], "resources": ["persistentvolumeclaims/status"], "verbs": ["patch"]}),
        json!({"apiGroups": [""], "resources": ["persistentvolumes"], "verbs": ["list", "watch", "create", "patch", "delete"]}),
        json!({"apiGroups": [""], "resources": ["events"], "verbs": ["create"]}),
        json!({"apiGroups": ["storage.k8s.io"], "resources": ["storageclasses"], "verbs": ["get"]}),
    ]
}

fn role(name: &str, rules: &[Value]) -> Value {
    object("rbac.authorization.k8s.io/v1", "ClusterRole", name, json!({"rules": rules}))
}

impl Addon {
    fn new(name: &'static str, objects: Vec<Value>) -> Self {
        Self {
            name,
            digest: ids::fingerprint(serde_json::to_vec(&objects).unwrap_or_default(), 16),
            objects: objects.into(),
        }
    }

    /// Renders an add-on only once, since every plan of every cluster asks for the same few. `inputs` must have all that
    /// `render` depends on.
    fn cached(inputs: String, render: impl FnOnce() -> Self) -> Self {
        static KNOWN: Mutex<BTreeMap<String, Addon>> = Mutex::new(BTreeMap::new());
        let mut known = lock(&KNOWN);
        if known.len() >= 64 {
            known.clear();
        }
        known.entry(inputs).or_insert_with(render).clone()
    }

    pub fn admin_access(cluster_uid: &Uid) -> Self {
        let user = user(&names::admin_user(cluster_uid));
        Self::new("admin-access", vec![binding("nestkube:admin", "cluster-admin", user)])
    }

    /// The classes, and the rights of the shared one's provisioner, which is in the guest program.
    pub fn storage(is_default: bool) -> Self {
        Self::cached(format!("storage {is_default}"), || Self::render_storage(is_default))
    }

    fn render_storage(is_default: bool) -> Self {
        let class = json!({
            "metadata": {"annotations": {"storageclass.kubernetes.io/is-default-class": is_default.to_string()}},
            "provisioner": SHARED_PROVISIONER,
            "mountOptions": ["nfsvers=4.2"],
            "allowVolumeExpansion": true,
        });
        let local = json!({
            "provisioner": LOCAL_PROVISIONER, "volumeBindingMode": "WaitForFirstConsumer", "allowVolumeExpansion": true,
        });
        let objects = vec![
            object("storage.k8s.io/v1", "StorageClass", "nestkube", class),
            object("storage.k8s.io/v1", "StorageClass", "nestkube-local", local),
            role(VOLUMES_USER, &volume_rules()),
            binding(VOLUMES_USER, VOLUMES_USER, user(VOLUMES_USER)),
        ];
        Self::new("storage", objects)
    }

    /// The rights of the service on every node, and the nodes' right to act as its user. No pod with the built-in CNI
    /// starts without them.
    pub fn node_service() -> Self {
        Self::cached("node-service".into(), || {
            let own_rules = [
                json!({"apiGroups": [""], "resources": ["persistentvolumeclaims"], "verbs": ["patch"]}),
                json!({"apiGroups": [""], "resources": ["pods", "namespaces"], "verbs": ["list", "watch"]}),
                json!({"apiGroups": ["networking.k8s.io"], "resources": ["networkpolicies"], "verbs": ["list", "watch"]}),
            ];
            let impersonate = json!({
                "apiGroups": [""], "resources": ["users"], "resourceNames": [NODE_SERVICE_USER], "verbs": ["impersonate"],
            });
            let nodes = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "Group", "name": "system:nodes"});
            let impersonator = format!("{NODE_SERVICE_USER}:impersonator");
            let objects = vec![
                role(NODE_SERVICE_USER, &[&own_rules[..], &volume_rules()].concat()),
                binding(NODE_SERVICE_USER, NODE_SERVICE_USER, user(NODE_SERVICE_USER)),
                role(&impersonator, &[impersonate]),
                binding(&impersonator, &impersonator, nodes),
            ];
            Self::new("node-service", objects)
        })
    }

    /// kubeadm has made the DaemonSet. This only gives it a new version.
    pub fn kube_proxy(image: &NodeImageInfo, is_upgrading: bool) -> Self {
        let container =
            json!({"name": KUBE_PROXY, "image": format!("{REPOSITORY}/{KUBE_PROXY}:{}", image.kubernetes_version)});
        let strategy = if is_upgrading { "OnDelete" } else { "RollingUpdate" };
        let spec = json!({"template": {"spec": {"containers": [container]}}, "updateStrategy": {"type": strategy}});
        Self::new(KUBE_PROXY, vec![object("apps/v1", "DaemonSet", KUBE_PROXY, json!({"spec": spec}))])
    }

    /// A node has only the images of its own version. So during an upgrade, the old nodes keep the pods that they have.
    pub fn dns_probe(image: &NodeImageInfo, is_upgrading: bool) -> Self {
        Self::cached(format!("dns-probe {} {is_upgrading}", image.kubernetes_version), || {
            Self::render_dns_probe(&image.kubernetes_version, is_upgrading)
        })
    }

    fn render_dns_probe(tag: &str, is_upgrading: bool) -> Self {
        let labels = json!({APP_LABEL: PROBE_APP});
        let pod = json!({
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "priorityClassName": "system-node-critical",
            "tolerations": [{"operator": "Exists"}],
            "securityContext": {"runAsNonRoot": true, "runAsUser": 65534},
            "containers": [{
                "name": "probe",
                "image": format!("{REPOSITORY}/dns-probe:{tag}"),
                "ports": [{"containerPort": protocol::PORT}],
                "resources": {"requests": {"cpu": "10m", "memory": "8Mi"}},
                "securityContext": unprivileged(&[]),
            }],
        });
        let mut spec =
            json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
        if is_upgrading {
            spec["updateStrategy"] = json!({"type": "OnDelete"});
        }
        Self::new("dns-probe", vec![object("apps/v1", "DaemonSet", PROBE_APP, json!({"spec": spec}))])
    }

    pub fn dns_service(ranges: &Ranges) -> Self {
        let labels = json!({APP_LABEL: COREDNS_APP});
        let service = json!({"metadata": {"labels": labels}, "spec": {
            "clusterIP": ranges.dns_service(),
            "selector": labels,
            "ports": DNS_PORTS.map(|(name, port, protocol)| json!({"name": name, "port": port, "protocol": protocol})),
        }});
        Self::new("dns-service", vec![object("v1", "Service", COREDNS_APP, service)])
    }

    /// `domain` must be a DNS name, as the schema makes sure, since a Corefile has no way to quote.
    pub fn coredns(image: &NodeImageInfo, ranges: &Ranges, domain: &str, replicas: usize) -> Self {
        Self::cached(format!("coredns {} {} {domain} {replicas}", image.coredns_tag, ranges.control_plane()), || {
            Self::render_coredns(&image.coredns_tag, ranges, domain, replicas)
        })
    }

    fn render_coredns(tag: &str, ranges: &Ranges, domain: &str, replicas: usize) -> Self {
        let labels = json!({APP_LABEL: COREDNS_APP});
        let ready = json!({"path": "/ready", "port": 8181});
        let container = json!({
            "name": "coredns",
            "image": format!("{REPOSITORY}/coredns:{tag}"),
            "args": ["-conf", "/etc/coredns/Corefile"],
            // Straight to the API, so that CoreDNS does not back off while its node's kube-proxy starts.
            "env": [
                {"name": "KUBERNETES_SERVICE_HOST", "value": ranges.control_plane()},
                {"name": "KUBERNETES_SERVICE_PORT", "value": API_PORT.to_string()},
            ],
            "ports": DNS_PORTS.map(|(name, port, protocol)| json!({"name": name, "containerPort": port, "protocol": protocol})),
            "resources": {"requests": {"cpu": "100m", "memory": "70Mi"}, "limits": {"memory": "170Mi"}},
            "volumeMounts": [{"name": "config", "mountPath": "/etc/coredns", "readOnly": true}],
            "startupProbe": {"httpGet": ready, "periodSeconds": 1, "timeoutSeconds": 5, "failureThreshold": 600},
            "readinessProbe": {"httpGet": ready, "timeoutSeconds": 5},
            "livenessProbe": {"httpGet": {"path": "/health", "port": 8080}, "timeoutSeconds": 5, "failureThreshold": 6},
            "securityContext": unprivileged(&["NET_BIND_SERVICE"]),
        });
        let pod = json!({
            "serviceAccountName": "coredns",
            "priorityClassName": "system-cluster-critical",
            "dnsPolicy": "Default",
            "tolerations": [{"key": CONTROL_PLANE_ROLE, "effect": "NoSchedule"}, {"key": "CriticalAddonsOnly", "operator": "Exists"}],
            "topologySpreadConstraints": [{
                "maxSkew": 1, "topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": "DoNotSchedule",
                "nodeTaintsPolicy": "Honor", "labelSelector": {"matchLabels": labels}, "matchLabelKeys": ["pod-template-hash"],
            }],
            "containers": [container],
            "volumes": [{"name": "config", "configMap": {"name": "coredns"}}],
        });
        let rules = json!([
            {"apiGroups": [""], "resources": ["endpoints", "services", "pods", "namespaces"], "verbs": ["list", "watch"]},
            {"apiGroups": ["discovery.k8s.io"], "resources": ["endpointslices"], "verbs": ["list", "watch"]},
        ]);
        let deployment = json!({"metadata": {"labels": labels}, "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        }});
        let account = json!({"kind": "ServiceAccount", "name": "coredns", "namespace": NAMESPACE});
        let objects = vec![
            object("v1", "ServiceAccount", "coredns", json!({})),
            object("rbac.authorization.k8s.io/v1", "ClusterRole", "system:coredns", json!({"rules": rules})),
            binding("system:coredns", "system:coredns", account),
            object("v1", "ConfigMap", "coredns", json!({"data": {"Corefile": corefile(domain, tag)}})),
            object("apps/v1", "Deployment", "coredns", deployment),
        ];
        Self::new("coredns", objects)
    }

    /// In the order of applying.
    pub fn objects(&self) -> &[Value] {
        &self.objects
    }

    pub fn digest(&self) -> String {
        self.digest.clone()
    }

    pub async fn apply(&self, client: &Client) -> Result<()> {
        let mut objects = self.objects.to_vec();
        let Some(mut last) = objects.pop() else { return Ok(()) };
        last["metadata"]["labels"][ADDON_LABEL] = json!(self.name);
        last["metadata"]["annotations"][DIGEST_ANNOTATION] = json!(self.digest());
        for object in objects {
            apply_object(client, object).await?;
        }
        apply_object(client, last).await
    }
}

/// Applies one object, with two exceptions. An existing Corefile is never overwritten, since the user may have added to
/// it. A missing kube-proxy is not created, since the user has replaced it with something else.
async fn apply_object(client: &Client, object: Value) -> Result<()> {
    let object: DynamicObject = serde_json::from_value(object)?;
    let kind = object.types.as_ref().and_then(|types| GroupVersionKind::try_from(types).ok());
    let resource = ApiResource::from_gvk(&kind.unwrap_or_else(|| GroupVersionKind::gvk("", "", "")));
    let api: Api<DynamicObject> = match &object.metadata.namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource),
        None => Api::all_with(client.clone(), &resource),
    };
    let name = object.metadata.name.as_deref().unwrap_or_default();
    let exists = async || bounded(api.get_opt(name)).await.map(|found| found.is_some());
    if resource.kind == "ConfigMap" && exists().await? || name == KUBE_PROXY && !exists().await? {
        return Ok(());
    }
    let _exclusive = crash::exclusive().await;
    bounded(api.patch(name, &PatchParams::apply(FIELD_MANAGER).force(), &Patch::Apply(&object))).await?;
    crash::after(|| format!("apply {} {name}", resource.kind));
    Ok(())
}
