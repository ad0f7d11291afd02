//! Gathers everything that a cluster's plan depends on, as plain data.

use std::{collections::BTreeSet, net::IpAddr, sync::Arc, time::Duration};

use ipnet::IpNet;

use kube::{ResourceExt, api::ObjectMeta};

use super::{
    node_files,
    sources::{self, Sources},
};
use crate::{
    api::{
        Timestamp,
        cluster::LocalCluster,
        fault::NodeFault,
        ids::{self, HostName, TaskId, Uid},
        names::{self, CLUSTER_UID_LABEL, SNAPSHOT_UID_LABEL},
        node_vm::NodeVM,
        origin::awaited_snapshot,
        placement::Placement,
        pool::NodePool,
        quota::{LocalClusterQuota, Usage},
        sealing,
        site::ClusterSite,
        snapshot::LocalClusterSnapshot,
        units::Size,
        vm_host::{Tombstone, VMHostStatus},
    },
    k8s::{ObjectExt, clock, controller::lock, index::Key},
    kubeadm::pki::ClusterKeys,
    nested::View,
    operator::{
        Operator, Result, Settings, drain_sentinel,
        hosts::{self, Presence},
        quota::Ledger,
        snapshot,
        summaries::{NodeSummary, PodSummary, SecretRole, SecretState, ServiceSummary},
    },
};

#[derive(Clone, Debug)]
pub struct Observed {
    pub now: Timestamp,
    /// Fresh randomness, from which the plan derives the ids that it needs.
    pub entropy: String,
    pub cluster: Arc<LocalCluster>,
    /// The NodePools that name the cluster, sorted by name.
    pub pools: Vec<Arc<NodePool>>,
    /// The NodePool with the name that is reserved for `spec.workers`. Someone else may have created it.
    pub shorthand_pool: Option<Arc<NodePool>>,
    pub origin: Option<Origin>,
    /// Sorted by slot.
    pub vms: Vec<Arc<NodeVM>>,
    /// Sorted by name.
    pub sites: Vec<Arc<ClusterSite>>,
    /// The NodeFaults that name the cluster.
    pub faults: Vec<Arc<NodeFault>>,
    /// Every VMHost, and also any removed host that still has one of the cluster's sites or VMs. Sorted by name.
    pub hosts: Vec<Host>,
    /// The CA Secret. If it is the cluster's own, this has the CA's hash.
    pub keys: SecretState,
    /// The kubeconfig Secret. If it is the cluster's own, this has the endpoints that it points to.
    pub kubeconfig: SecretState,
    pub task_secrets: Vec<TaskSecret>,
    pub sources: Sources,
    pub file_obstacles: node_files::Obstacles,
    pub nested: View,
    /// How long the session with the nested cluster has been open.
    pub nested_for: Duration,

    pub settings: Arc<Settings>,
    pub pods: Vec<Arc<PodSummary>>,
    pub service: Option<Arc<ServiceSummary>>,
    pub private_service: Option<Arc<ServiceSummary>>,
    /// The addresses of the Pods in the cluster's namespace, which may reach its private ports.
    pub pod_addresses: BTreeSet<IpAddr>,
    /// The host's own address ranges, which guests must not reach.
    pub closed: Vec<IpNet>,
    /// The host API's message, if it refused an action of the last plan.
    pub refusal: Option<String>,
    /// The quotas that apply to the cluster, sorted by name. A default quota comes last.
    pub quotas: Vec<Arc<LocalClusterQuota>>,
    pub granted: Option<Usage>,
    /// What the rest of the namespace has been granted. It is zero if no quota applies.
    pub granted_to_others: Usage,
    /// The size of a fork's snapshot, while that exists.
    pub snapshot_size: Option<Size>,
}

#[derive(Clone, Debug)]
pub struct Host {
    pub name: HostName,
    pub status: VMHostStatus,
    pub presence: Presence,
    pub node: Option<Arc<NodeSummary>>,
    /// Whether the host's Node is cordoned, and its Pods are being evicted.
    pub is_draining: bool,
    /// The tombstones of this cluster's deleted and abandoned VMs and sites on the host.
    pub tombstones: Vec<Tombstone>,
}

impl Host {
    pub fn is_alive(&self) -> bool {
        self.presence == Presence::Alive
    }

    pub fn is_cordoned(&self) -> bool {
        self.node.as_ref().is_some_and(|node| node.is_cordoned)
    }

    pub fn matches(&self, placement: &Placement) -> bool {
        self.node.as_ref().is_none_or(|node| placement.selects(&node.labels))
    }

    /// The name under which the task Secret `name` is stored for this host. That depends on whether its agent has a key
    /// to seal Secrets to, so it is `None` until the agent has reported.
    pub fn task_secret_name(&self, name: &str) -> Option<String> {
        self.status.architecture.as_ref()?;
        Some(self.status.public_key.as_ref().map_or(name.into(), |key| sealing::sealed_name(name, key)))
    }

    /// The address at which the host's Node is reached from outside.
    pub fn address(&self) -> Option<IpAddr> {
        self.node.as_ref()?.address
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct TaskSecret {
    pub name: String,
    /// For a join task, its id. Its bootstrap token is deleted together with the Secret.
    pub join: Option<TaskId>,
}

/// What a fork or a restore needs until its VMs exist.
#[derive(Clone, Debug)]
pub struct Origin {
    pub snapshot: Arc<LocalClusterSnapshot>,
    /// The UID of the snapshot's HostSnapshot.
    pub files: Option<Uid>,
    /// The names that the fork's NodePools need, but which other NodePools already have.
    pub taken: Vec<String>,
    /// A snapshot that is being taken of the cluster itself, whose VMs a restore must not replace meanwhile.
    pub capture_under_way: Option<String>,
}

fn origin(operator: &Operator, cluster: &LocalCluster) -> Option<Origin> {
    let (caches, key) = (&operator.caches, Key::of(cluster));
    let at = key.beside(&awaited_snapshot(cluster)?);
    let snapshot = at.find_in(&caches.snapshots)?;
    // A cluster that is restored keeps its pools, whoever made them.
    let is_restored = cluster.spec.restore.is_some() || cluster.status.iter().any(|status| status.restore.is_some());
    let is_own = |pool: &NodePool| pool.is_owned_by(cluster) || is_restored && pool.spec.cluster_name == key.name();
    let is_taken = |name: &String| caches.pools.find(&key.beside(name)).is_some_and(|pool| !is_own(&pool));
    let taken = snapshot.pools_for(cluster).into_iter().map(|(name, _)| name).filter(is_taken).collect();
    let files = at
        .find_in(&caches.host_snapshots)
        .filter(|files| files.label(SNAPSHOT_UID_LABEL) == snapshot.metadata.uid.as_deref());
    let capture_under_way = is_restored.then(|| snapshot::capture_under_way(operator, &cluster.id())).flatten();
    Some(Origin { files: files.map(|files| files.id()), snapshot, taken, capture_under_way })
}

fn observe_hosts(operator: &Operator, cluster_uid: &Uid, in_use: BTreeSet<HostName>) -> Vec<Host> {
    let (caches, mut names) = (&operator.caches, in_use);
    names.extend(caches.hosts.state().iter().map(|host| HostName::from(host.name_any())));
    let observed = names.into_iter().map(|name| {
        let key = Key::new("", &name);
        let host = key.find_in(&caches.hosts);
        let tombstones = host.iter().flat_map(|host| host.spec.tombstones.values().chain(host.spec.abandoned.values()));
        Host {
            status: host.as_ref().and_then(|host| host.status.clone()).unwrap_or_default(),
            presence: hosts::presence(operator, &name),
            node: caches.nodes.find(&key),
            is_draining: host.as_ref().is_some_and(|host| drain_sentinel::is_draining(operator, host)),
            tombstones: tombstones
                .filter(|tombstone| tombstone.cluster_uid.as_deref() == Some(cluster_uid))
                .cloned()
                .collect(),
            name,
        }
    });
    observed.collect()
}

/// Also returns the cluster's keys. They are kept out of [`Observed`], because a plan never needs them.
pub async fn observe(operator: &Operator, cluster: Arc<LocalCluster>) -> Result<(Observed, Option<Arc<ClusterKeys>>)> {
    let (caches, key, name) = (&operator.caches, Key::of(&*cluster), cluster.name_any());
    let uid = cluster.id();
    let secrets = caches.secrets.get(&key);
    let ca = operator.secret(key.beside(&names::ca_secret(&name))).await?;
    let kubeconfig = operator.secret(key.beside(&names::kubeconfig_secret(&name))).await?;
    let keys = ca.as_ref().and_then(|ca| ca.keys_of(&uid));
    let sources = sources::observe(operator, &cluster, keys.as_deref()).await?;
    let task_secrets = secrets.iter().filter_map(|secret| match &secret.role {
        SecretRole::Task(join) if secret.cluster_uid == uid => {
            Some(TaskSecret { name: secret.name.clone(), join: join.clone() })
        }
        _ => None,
    });

    let now = clock::now();
    let mut vms = caches.vms.get(&key);
    vms.retain(|vm| vm.label(CLUSTER_UID_LABEL) == Some(uid.as_str()));
    vms.sort_by_key(|vm| vm.spec.slot);
    let mut sites = caches.sites.get(&key);
    sites.retain(|site| site.label(CLUSTER_UID_LABEL) == Some(uid.as_str()));
    // The hosts are read after the VMs. A lost VM's tombstone is cached before the VM disappears, so in this order one
    // of the two is always seen, and the VM's slot never looks free.
    let in_use = vms.iter().map(|vm| &vm.spec.host).chain(sites.iter().map(|site| &site.spec.host));
    let hosts = observe_hosts(operator, &uid, in_use.cloned().collect());
    let (session, refusal) = operator.memory.with(&cluster, |memory| {
        let session = memory.connection.as_ref().map(|open| (open.session.view(), open.opened.elapsed()));
        (session, memory.refusal.clone())
    });
    let (nested, nested_for) = session.unwrap_or_default();
    let mut pools = caches.pools.get(&key);
    // A pool that an earlier cluster of this name made is not inherited.
    pools.retain(|pool| pool.label(CLUSTER_UID_LABEL).is_none_or(|owner| owner == uid));
    let shorthand_pool = caches.pools.find(&key.beside(&names::owned_pool(&name)));
    let file_obstacles = Box::pin(node_files::observe(operator, &cluster, &pools, &vms)).await?;
    let observed = Observed {
        now,
        entropy: ids::random(16),
        pools,
        shorthand_pool,
        origin: origin(operator, &cluster),
        vms,
        hosts,
        sites,
        faults: caches.faults.get(&key),
        keys: SecretState::of(ca.as_deref(), &uid),
        kubeconfig: SecretState::of(kubeconfig.as_deref(), &uid),
        task_secrets: task_secrets.collect(),
        sources,
        file_obstacles,
        nested,
        nested_for,
        settings: operator.settings.clone(),
        pods: caches.pods.get(&key).into_iter().filter(|pod| pod.cluster_uid == uid).collect(),
        service: caches
            .services
            .get(&key)
            .into_iter()
            .find(|service| service.cluster_uid == uid && !service.is_private),
        private_service: caches
            .services
            .get(&key)
            .into_iter()
            .find(|service| service.cluster_uid == uid && service.is_private),
        pod_addresses: caches
            .pod_addresses
            .get(&key.beside(""))
            .iter()
            .flat_map(|addresses| addresses.iter().copied())
            .collect(),
        closed: lock(&operator.closed_ranges).clone(),
        refusal,
        quotas: operator.quotas_for(&*cluster),
        granted: None,
        granted_to_others: Usage::default(),
        snapshot_size: None,
        cluster,
    };
    Ok((observed, keys))
}

impl Observed {
    pub fn host(&self, name: &str) -> Option<&Host> {
        self.hosts.iter().find(|host| host.name == name)
    }

    pub fn presence(&self, host: &HostName) -> Presence {
        self.host(host).map_or(Presence::Removed, |host| host.presence)
    }

    /// The load balancer and node ports that the cluster's Service has now, whatever the spec asks for.
    pub fn service_usage(&self) -> Usage {
        self.service.iter().fold(Usage::default(), |sum, service| sum + service.usage)
    }

    /// The cluster's grant, raised to cover its Service. Grants that the first release stored do not include the
    /// Service.
    pub fn grant(&self) -> Option<Usage> {
        self.granted.map(|granted| granted.greatest(self.service_usage()))
    }

    /// The site that publishes the ports, and whose status represents the cluster. The choice prefers one that is not being deleted, then one with a
    /// control-plane node, then one whose agent is alive, and then the oldest.
    pub fn home_site(&self) -> Option<&Arc<ClusterSite>> {
        self.sites.iter().min_by_key(|site| {
            let has_control_plane = self.vms.iter().any(|vm| vm.is_control_plane() && vm.spec.host == site.spec.host);
            (site.is_deleting(), !has_control_plane, self.presence(&site.spec.host), site.created_at())
        })
    }

    /// Whether the given live metadata matches what was observed. Of a VM, only what the operator writes is compared:
    /// its spec and annotations. Its status changes too often.
    pub fn agrees_with<'a>(
        &self,
        cluster: &ObjectMeta,
        mut vms: impl ExactSizeIterator<Item = &'a ObjectMeta>,
    ) -> bool {
        let is_same = |a: &ObjectMeta, b: &ObjectMeta| {
            (&a.uid, a.generation, &a.annotations) == (&b.uid, b.generation, &b.annotations)
        };

        cluster.resource_version == self.cluster.metadata.resource_version
            && vms.len() == self.vms.len()
            && vms.all(|live| self.vms.iter().any(|seen| is_same(&seen.metadata, live)))
    }
}

/// Adds the quota grants to `observed`. The caller keeps the ledger locked until it has recorded the plan's grant.
pub fn read_grants(observed: &mut Observed, ledger: &Ledger) {
    let cluster = &*observed.cluster;
    observed.granted = ledger.of(cluster);
    let snapshot = cluster.status.as_ref().and_then(|status| status.snapshot_uid.as_ref());
    observed.snapshot_size = snapshot.and_then(|uid| Some(ledger.by_uid(&cluster.namespace()?, uid)?.disk));
    if !observed.quotas.is_empty() {
        observed.granted_to_others = ledger.used_in(&cluster.namespace().unwrap_or_default(), cluster.uid_str());
    }
}
