//! Builds the objects that a cluster has only on a host cluster: its Pods, its Services, and the Roles that let agents
//! read its task Secrets.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::{
        core::v1::{
            Affinity, AppArmorProfile, Capabilities, Container, ContainerPort, HostPathVolumeSource,
            LocalObjectReference, NodeAffinity, NodeSelector, NodeSelectorRequirement, NodeSelectorTerm, Pod, PodSpec,
            ResourceRequirements, SeccompProfile, SecurityContext, Service, ServicePort, ServiceSpec, Toleration,
            TopologySpreadConstraint, Volume, VolumeMount,
        },
        rbac::v1::{PolicyRule, Role, RoleBinding, RoleRef, Subject},
    },
    apimachinery::pkg::{
        api::resource::Quantity,
        apis::meta::v1::{LabelSelector, LabelSelectorRequirement},
        util::intstr::IntOrString,
    },
};
use kube::{ResourceExt, api::ObjectMeta};

use super::{objects, pod_digest};
use crate::{
    api::{
        addressing::{ACCESS_PORT, API_PORT, Slot},
        cluster::{LocalCluster, ServiceType},
        ids::{self, HostName, Uid},
        machine::{Accelerator, Machine},
        names::{
            self, CLUSTER_UID_LABEL, DIGEST_ANNOTATION, ENTRANCE_LABEL, GROUP_LABEL, HOST_LABEL, PROCESS_ROLE_LABEL,
            ProcessRole,
        },
        overhead,
        placement::{self, Placement},
        ports::SitePort,
        units::Size,
    },
    k8s::ObjectExt,
    operator::{
        Pods,
        summaries::{HOSTS_DIGEST_ANNOTATION, PRIVATE_PORTS_LABEL},
    },
};

const SOCKET_DIR: &str = "/run/nestkube";
const PORTS: [(&str, u16); 2] = [("api", API_PORT), ("node-access", ACCESS_PORT)];
/// The user of nestkube's container image.
const USER: i64 = 65532;

/// What a Pod is for, and where it may run.
#[derive(Clone, Debug, PartialEq)]
pub struct WantedPod {
    pub occupant: Occupant,
    pub hosts: Vec<HostName>,
    pub placement: Placement,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Occupant {
    Gateway { is_entrance: bool },
    Vm { slot: Slot, group: String, machine: Machine, accelerator: Accelerator },
}

impl WantedPod {
    /// A Pod for a VM or a gateway whose host is already chosen.
    pub fn on(host: &HostName, occupant: Occupant, tolerations: Vec<placement::Toleration>) -> Self {
        Self { occupant, hosts: vec![host.clone()], placement: Placement { tolerations, ..Placement::default() } }
    }

    pub fn role(&self) -> ProcessRole {
        match self.occupant {
            Occupant::Gateway { .. } => ProcessRole::Gateway,
            Occupant::Vm { slot, .. } => ProcessRole::Vm(slot),
        }
    }

    /// The host, if this is a gateway's Pod.
    pub fn site(&self) -> Option<&HostName> {
        self.hosts.first().filter(|_| self.role() == ProcessRole::Gateway)
    }

    /// A digest of what the Pod's spec is made from. A Pod with another digest is replaced once nothing runs in it.
    pub fn digest(&self, settings: &Pods) -> String {
        pod_digest::of_spec(self, settings)
    }

    /// A digest of where the Pod may be scheduled. It matters only until the Pod has a Node.
    pub fn hosts_digest(&self) -> String {
        pod_digest::of_hosts(self)
    }

    /// Spreading is only a preference, so that one full host does not keep a VM from being scheduled.
    fn spread(&self, cluster_uid: &Uid) -> Option<Vec<TopologySpreadConstraint>> {
        let is_a_vm = LabelSelectorRequirement { key: GROUP_LABEL.into(), operator: "Exists".into(), values: None };
        let own_vms = LabelSelector {
            match_labels: Some(texts([(CLUSTER_UID_LABEL, cluster_uid)])),
            match_expressions: Some(vec![is_a_vm]),
        };
        self.placement.spreads().then(|| {
            vec![TopologySpreadConstraint {
                max_skew: 1,
                topology_key: "kubernetes.io/hostname".into(),
                when_unsatisfiable: "ScheduleAnyway".into(),
                label_selector: Some(own_vms),
                ..TopologySpreadConstraint::default()
            }]
        })
    }

    fn requests(&self, settings: &Pods) -> BTreeMap<String, Quantity> {
        let (millicores, memory) = match &self.occupant {
            Occupant::Gateway { .. } => (10, Size::from_mib(64)),
            Occupant::Vm { machine, accelerator, .. } => (
                (machine.cpus * 1000).div_ceil(settings.pod_cpu_overcommit),
                overhead::host_memory(machine, *accelerator),
            ),
        };
        let cpu = format!("{millicores}m");
        BTreeMap::from([("cpu".into(), Quantity(cpu)), ("memory".into(), Quantity(memory.to_string()))])
    }

    /// A field selector takes one value, so each host gets a term.
    fn affinity(&self) -> Affinity {
        let term = |host: &HostName| {
            let (key, operator) = ("metadata.name".into(), "In".into());
            let requirement = NodeSelectorRequirement { key, operator, values: Some(vec![host.to_string()]) };
            NodeSelectorTerm { match_fields: Some(vec![requirement]), match_expressions: None }
        };
        let required = Some(NodeSelector { node_selector_terms: self.hosts.iter().map(term).collect() });
        let nodes =
            NodeAffinity { required_during_scheduling_ignored_during_execution: required, ..Default::default() };
        Affinity { node_affinity: Some(nodes), ..Affinity::default() }
    }

    /// docs/security.md explains why a gateway is privileged.
    fn security(&self) -> SecurityContext {
        match self.occupant {
            Occupant::Vm { .. } => unprivileged(),
            Occupant::Gateway { .. } => SecurityContext {
                privileged: Some(true),
                run_as_user: Some(0),
                app_armor_profile: Some(AppArmorProfile { type_: "Unconfined".into(), localhost_profile: None }),
                read_only_root_filesystem: Some(true),
                ..SecurityContext::default()
            },
        }
    }
}

/// The security context of every container that needs no privilege.
pub fn unprivileged() -> SecurityContext {
    SecurityContext {
        run_as_non_root: Some(true),
        run_as_user: Some(USER),
        run_as_group: Some(USER),
        allow_privilege_escalation: Some(false),
        capabilities: Some(Capabilities { drop: Some(vec!["ALL".into()]), add: None }),
        seccomp_profile: Some(SeccompProfile { type_: "RuntimeDefault".into(), localhost_profile: None }),
        read_only_root_filesystem: Some(true),
        ..SecurityContext::default()
    }
}

fn texts<const N: usize>(pairs: [(&str, &str); N]) -> BTreeMap<String, String> {
    pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect()
}

/// The tolerations of a cluster's Pod: those that the admin sets for all Pods, and the cluster's own.
pub fn tolerations(settings: &Pods, placement: &Placement) -> impl Iterator<Item = Toleration> {
    settings.pod_toleration.iter().cloned().chain(placement.tolerations.iter().map(Toleration::from))
}

pub fn pod(cluster: &LocalCluster, namespace: &str, settings: &Pods, wanted: &WantedPod) -> Pod {
    let (role, uid) = (wanted.role(), &cluster.id());
    let port = |(name, port): (&str, u16)| ContainerPort {
        name: Some(name.into()),
        container_port: port.into(),
        ..ContainerPort::default()
    };
    let mount =
        VolumeMount { name: "seat".into(), mount_path: SOCKET_DIR.into(), read_only: Some(true), ..Default::default() };
    let container = Container {
        name: if role == ProcessRole::Gateway { "gateway" } else { "qemu" }.into(),
        image: Some(settings.pod_image.clone()),
        image_pull_policy: settings.pod_image_pull_policy.clone(),
        args: Some(vec!["attend".into(), SOCKET_DIR.into()]),
        ports: (role == ProcessRole::Gateway).then(|| PORTS.map(port).into()),
        resources: Some(ResourceRequirements { requests: Some(wanted.requests(settings)), ..Default::default() }),
        security_context: Some(wanted.security()),
        volume_mounts: Some(vec![mount]),
        ..Container::default()
    };
    let path = settings.pod_state_dir.join(role.socket_dir(uid)).to_string_lossy().into_owned();
    let host_path = Some(HostPathVolumeSource { path, type_: Some("DirectoryOrCreate".into()) });
    let secrets = settings.pod_image_pull_secret.iter().map(|name| LocalObjectReference { name: name.clone() });
    // Evicting the Pod from a Node that is out of touch would gain nothing, and reboot the VM.
    let outages = ["not-ready", "unreachable"].map(|taint| Toleration {
        key: Some(format!("node.kubernetes.io/{taint}")),
        operator: Some("Exists".into()),
        effect: Some("NoExecute".into()),
        ..Toleration::default()
    });
    let spec = PodSpec {
        containers: vec![container],
        volumes: Some(vec![Volume { name: "seat".into(), host_path, ..Volume::default() }]),
        affinity: Some(wanted.affinity()),
        tolerations: Some(tolerations(settings, &wanted.placement).chain(outages).collect()),
        node_selector: Some(wanted.placement.node_selector.clone()),
        topology_spread_constraints: wanted.spread(uid),
        priority_class_name: settings.pod_priority_class.clone(),
        image_pull_secrets: Some(secrets.collect()),
        automount_service_account_token: Some(false),
        enable_service_links: Some(false),
        // The Node's resolvers, so that guests do not learn the host cluster's names.
        dns_policy: Some("Default".into()),
        termination_grace_period_seconds: Some(10),
        ..PodSpec::default()
    };
    let metadata =
        objects::in_system_namespace(cluster, namespace, names::pod(&cluster.name_any(), uid, role, wanted.site()));
    let mut pod = Pod { metadata, spec: Some(spec), status: None };
    pod.labels_mut().insert(PROCESS_ROLE_LABEL.into(), role.name());
    pod.labels_mut().extend(match &wanted.occupant {
        Occupant::Vm { group, .. } => texts([(GROUP_LABEL, group)]),
        Occupant::Gateway { is_entrance } => texts([
            (ENTRANCE_LABEL, &is_entrance.to_string()),
            (HOST_LABEL, wanted.site().map_or("", HostName::as_str)),
        ]),
    });
    *pod.annotations_mut() = texts([
        (DIGEST_ANNOTATION, &wanted.digest(settings)),
        (HOSTS_DIGEST_ANNOTATION, &wanted.hosts_digest()),
        // A VM's disk is on its Node, so it cannot be moved to pack Nodes better.
        ("cluster-autoscaler.kubernetes.io/safe-to-evict", "false"),
        ("karpenter.sh/do-not-disrupt", "true"),
    ]);
    pod
}

pub fn service_digest(cluster: &LocalCluster) -> String {
    ids::fingerprint(serde_json::json!(cluster.spec.expose.clone().unwrap_or_default()).to_string(), 12)
}

/// The port of the cluster's Service that forwards to `port`.
pub fn service_port(port: &SitePort) -> u16 {
    port.host_port.unwrap_or(port.node_port)
}

/// A ClusterIP Service that forwards the `published` ports to the cluster's gateways.
fn gateway_service(cluster: &LocalCluster, published: &[SitePort]) -> ServiceSpec {
    let ports = published.iter().map(|port| ServicePort {
        name: Some(format!("{}-{}", port.protocol, port.node_port).to_lowercase()),
        protocol: Some(port.protocol.to_string()),
        port: service_port(port).into(),
        target_port: Some(IntOrString::Int(port.node_port.into())),
        ..ServicePort::default()
    });
    let mut selector =
        texts([(CLUSTER_UID_LABEL, cluster.uid_str()), (PROCESS_ROLE_LABEL, &ProcessRole::Gateway.name())]);
    selector.insert(ENTRANCE_LABEL.into(), true.to_string());
    ServiceSpec { selector: Some(selector), ports: Some(ports.collect()), ..ServiceSpec::default() }
}

pub fn service(cluster: &LocalCluster, namespace: &str, published: &[SitePort]) -> Service {
    let expose = cluster.spec.expose.clone().unwrap_or_default();
    let port =
        |(name, port): (&str, u16)| ServicePort { name: Some(name.into()), port: port.into(), ..Default::default() };
    let mut spec = gateway_service(cluster, published);
    let service_type = match expose.kind {
        ServiceType::ClusterIP => "ClusterIP",
        ServiceType::NodePort => "NodePort",
        ServiceType::LoadBalancer => "LoadBalancer",
    };
    spec.type_ = Some(service_type.into());
    spec.ports = spec.ports.map(|published| PORTS.map(port).into_iter().chain(published).collect());
    let metadata = objects::in_system_namespace(cluster, namespace, names::service(&cluster.name_any(), &cluster.id()));
    let mut service = Service { metadata, spec: Some(spec), status: None };
    *service.annotations_mut() = expose.annotations;
    service.annotations_mut().insert(DIGEST_ANNOTATION.into(), service_digest(cluster));
    service
}

/// A Service's type applies to all of its ports, so those that `spec.expose` does not cover need one of their own.
pub fn private_service(cluster: &LocalCluster, namespace: &str, ports: &[SitePort]) -> Service {
    let name = names::private_service(&cluster.name_any(), &cluster.id());
    let spec = Some(gateway_service(cluster, ports));
    let mut service = Service { metadata: objects::in_system_namespace(cluster, namespace, name), spec, status: None };
    service.labels_mut().insert(PRIVATE_PORTS_LABEL.into(), true.to_string());
    service
}

/// Lets agents read the one Secret that has this `metadata`. A Role for all Secrets in the namespace would
/// also expose Helm's release Secrets.
pub fn right_to_read(metadata: &ObjectMeta, settings: &Pods) -> (Role, RoleBinding) {
    let name = metadata.name.clone().unwrap_or_default();
    let rule = PolicyRule {
        api_groups: Some(vec![String::new()]),
        resources: Some(vec!["secrets".into()]),
        resource_names: Some(vec![name.clone()]),
        verbs: vec!["get".into()],
        non_resource_urls: None,
    };
    let agents = Subject {
        kind: "ServiceAccount".into(),
        name: settings.agent_service_account.clone(),
        namespace: metadata.namespace.clone(),
        api_group: None,
    };
    let role_ref = RoleRef { api_group: "rbac.authorization.k8s.io".into(), kind: "Role".into(), name };
    (
        Role { metadata: metadata.clone(), rules: Some(vec![rule]) },
        RoleBinding { metadata: metadata.clone(), role_ref, subjects: Some(vec![agents]) },
    )
}
