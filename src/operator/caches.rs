//! The operator's caches of the host API, which all its controllers share.

use std::{net::IpAddr, sync::Arc};

use futures::{StreamExt, stream, stream::BoxStream};
use ipnet::IpNet;
use k8s_openapi::api::{
    coordination::v1::Lease,
    core::v1::{Node, Pod, Secret, Service},
    networking::v1::ServiceCIDR,
};
use kube::{Api, Client, ResourceExt, api::ObjectMeta, runtime::reflector::Store};

use super::{
    Settings,
    summaries::{self, NodeSummary, PodSummary, SecretSummary, ServiceSummary},
};
use crate::{
    api::{
        claim::LocalClusterClaim,
        cluster::LocalCluster,
        cluster_pool::LocalClusterPool,
        fault::NodeFault,
        host_snapshot::HostSnapshot,
        names::{CLUSTER_UID_LABEL, DRAIN_SENTINEL, PROCESS_ROLE_LABEL},
        node_vm::NodeVM,
        pool::NodePool,
        quota::LocalClusterQuota,
        site::ClusterSite,
        snapshot::LocalClusterSnapshot,
        vm_host::VMHost,
    },
    k8s::{
        ObjectExt,
        cache::{self, Kind},
        index::{Index, Key},
    },
};

pub struct Caches {
    pub clusters: Store<LocalCluster>,
    pub node_pools: Store<NodePool>,
    pub node_faults: Store<NodeFault>,
    pub snapshots: Store<LocalClusterSnapshot>,
    pub host_snapshots: Store<HostSnapshot>,
    pub cluster_pools: Store<LocalClusterPool>,
    pub claims: Store<LocalClusterClaim>,
    pub quotas: Store<LocalClusterQuota>,
    pub hosts: Store<VMHost>,
    pub leases: Store<Lease>,

    // These are indexed by cluster. Only the Secrets, Pods and Services with nestkube's label are watched.
    pub pools: Index<NodePool>,
    pub faults: Index<NodeFault>,
    pub vms: Index<NodeVM>,
    pub sites: Index<ClusterSite>,
    pub secrets: Index<SecretSummary>,
    pub pods: Index<PodSummary>,
    pub services: Index<ServiceSummary>,

    /// The quotas without their statuses, so that only a change of a limit counts as a change.
    pub quotas_by_namespace: Index<LocalClusterQuota>,
    /// The addresses of all Pods except those of VMs and gateways, by namespace.
    pub pod_addresses: Index<Vec<IpAddr>>,
    /// The host cluster's Nodes, by name.
    pub nodes: Index<NodeSummary>,
    pub service_ranges: Index<Vec<IpNet>>,
    /// The UID of each drain sentinel that is not being deleted, by the Pod's name.
    pub drain_sentinels: Index<String>,
}

/// Something that was created, updated or deleted in the host API. The caches already reflect it.
pub enum Change {
    Cluster(Arc<LocalCluster>),
    /// A NodePool or a NodeVM.
    Workers {
        cluster: Key,
    },
    /// A ClusterSite, NodeFault, Secret, Pod or Service.
    Children {
        cluster: Key,
    },
    Snapshot(Arc<LocalClusterSnapshot>),
    HostSnapshot(Arc<HostSnapshot>),
    ClusterPool(Arc<LocalClusterPool>),
    Claim(Arc<LocalClusterClaim>),
    Quota(Arc<LocalClusterQuota>),
    QuotaLimits {
        namespace: Key,
    },
    PodAddresses {
        namespace: Key,
    },
    /// One or more VMHosts.
    Hosts,
    /// One or more Nodes, drain sentinels or ServiceCIDRs.
    Nodes,
    Lease,
}

/// A change of a host or a Node reconciles every cluster, so up to this many that arrive together count as one.
const BATCH: usize = 1000;

/// Watches the objects with a cluster's label, and indexes what `keep` returns by that cluster.
fn by_cluster<K: Kind, T: PartialEq + Send + Sync + 'static>(
    api: Api<K>,
    settings: &Settings,
    keep: impl Fn(K) -> Option<T> + Send + 'static,
) -> (Index<T>, BoxStream<'static, Key>) {
    let namespace = settings.namespace.clone();
    Index::watch(api, CLUSTER_UID_LABEL, move |object| Some((summaries::owner(&object, &namespace)?, keep(object)?)))
}

impl Caches {
    /// Starts the watches. The caches are updated only while the returned stream is polled.
    pub fn open(client: &Client, settings: &Settings) -> (Self, BoxStream<'static, Change>) {
        let system = settings.namespace.clone();
        let (clusters, cluster_changes) = cache::watch(Api::all(client.clone()), "");
        let (snapshots, snapshot_changes) = cache::watch(Api::all(client.clone()), "");
        let (host_snapshots, host_snapshot_changes) = cache::watch(Api::all(client.clone()), "");
        let (cluster_pools, cluster_pool_changes) = cache::watch(Api::all(client.clone()), "");
        let (claims, claim_changes) = cache::watch(Api::all(client.clone()), "");
        let (quotas, quota_changes) = cache::watch(Api::all(client.clone()), "");
        let (hosts, host_changes) = cache::watch(Api::all(client.clone()), "");
        let (leases, lease_changes) = cache::watch(Api::namespaced(client.clone(), &system), "");

        let (pools, node_pools, pool_changes) = Index::watch_with_store(Api::all(client.clone()), |pool: &NodePool| {
            Key::of(pool).beside(&pool.spec.cluster_name)
        });
        let (faults, node_faults, fault_changes) =
            Index::watch_with_store(Api::all(client.clone()), |fault: &NodeFault| {
                Key::of(fault).beside(&fault.spec.cluster_name)
            });
        let (quotas_by_namespace, limit_changes) =
            Index::watch(Api::all(client.clone()), "", |quota: LocalClusterQuota| {
                let metadata = ObjectMeta { resource_version: None, ..quota.metadata };
                Some((
                    Key::new(metadata.namespace.as_ref()?, ""),
                    LocalClusterQuota { metadata, status: None, ..quota },
                ))
            });
        let (vms, vm_changes) = by_cluster(Api::all(client.clone()), settings, Some);
        let (sites, site_changes) = by_cluster(Api::all(client.clone()), settings, Some);

        // These kinds exist only on a host cluster.
        let (mut pods, mut services, mut pod_addresses) = (Index::empty(), Index::empty(), Index::empty());
        let (mut nodes, mut service_ranges, mut sentinels) = (Index::empty(), Index::empty(), Index::empty());
        if settings.platform().uses_builtin_kinds() {
            pod_addresses = Index::watch(Api::all(client.clone()), &format!("!{PROCESS_ROLE_LABEL}"), |pod: Pod| {
                Some((Key::new(&pod.namespace()?, ""), summaries::pod_addresses(&pod)?))
            });
            pods = by_cluster(Api::namespaced(client.clone(), &system), settings, |pod: Pod| PodSummary::of(&pod));
            services = by_cluster(Api::namespaced(client.clone(), &system), settings, |service: Service| {
                Some(ServiceSummary::of(&service))
            });
            nodes =
                Index::watch(Api::all(client.clone()), "", |node: Node| Some((Key::of(&node), NodeSummary::of(&node))));
            sentinels = Index::watch(Api::namespaced(client.clone(), &system), DRAIN_SENTINEL, |pod: Pod| {
                Some((Key::of(&pod), pod.uid().filter(|_| !pod.is_deleting())?))
            });
            service_ranges = Index::watch(Api::all(client.clone()), "", |object: ServiceCIDR| {
                Some((Key::of(&object), summaries::service_ranges(&object)))
            });
        }
        let ((pods, pod_changes), (services, service_changes)) = (pods, services);
        let ((pod_addresses, address_changes), (nodes, node_changes)) = (pod_addresses, nodes);
        let ((service_ranges, range_changes), (drain_sentinels, sentinel_changes)) = (service_ranges, sentinels);
        let (secrets, secret_changes) = by_cluster(Api::all(client.clone()), settings, move |secret: Secret| {
            Some(SecretSummary::of(&secret, &system))
        });

        let child_changes =
            stream::select_all([site_changes, fault_changes, secret_changes, pod_changes, service_changes]);
        let node_changes = stream::select_all([node_changes, sentinel_changes, range_changes]);
        let changes = stream::select_all([
            cluster_changes.map(Change::Cluster).boxed(),
            stream::select(pool_changes, vm_changes).map(|cluster| Change::Workers { cluster }).boxed(),
            child_changes.map(|cluster| Change::Children { cluster }).boxed(),
            snapshot_changes.map(Change::Snapshot).boxed(),
            host_snapshot_changes.map(Change::HostSnapshot).boxed(),
            cluster_pool_changes.map(Change::ClusterPool).boxed(),
            claim_changes.map(Change::Claim).boxed(),
            quota_changes.map(Change::Quota).boxed(),
            limit_changes.map(|namespace| Change::QuotaLimits { namespace }).boxed(),
            address_changes.map(|namespace| Change::PodAddresses { namespace }).boxed(),
            host_changes.ready_chunks(BATCH).map(|_| Change::Hosts).boxed(),
            node_changes.ready_chunks(BATCH).map(|_| Change::Nodes).boxed(),
            lease_changes.map(|_| Change::Lease).boxed(),
        ]);
        let caches = Self {
            clusters,
            node_pools,
            node_faults,
            snapshots,
            host_snapshots,
            cluster_pools,
            claims,
            quotas,
            hosts,
            leases,
            pools,
            faults,
            vms,
            sites,
            secrets,
            pods,
            services,
            quotas_by_namespace,
            pod_addresses,
            nodes,
            service_ranges,
            drain_sentinels,
        };
        (caches, changes.boxed())
    }

    /// Waits until every kind has been listed once.
    pub async fn filled(&self) {
        let _ = tokio::join!(
            self.clusters.wait_until_ready(),
            self.snapshots.wait_until_ready(),
            self.host_snapshots.wait_until_ready(),
            self.cluster_pools.wait_until_ready(),
            self.claims.wait_until_ready(),
            self.quotas.wait_until_ready(),
            self.hosts.wait_until_ready(),
            self.leases.wait_until_ready(),
            self.pools.filled(),
            self.faults.filled(),
            self.vms.filled(),
            self.sites.filled(),
            self.secrets.filled(),
            self.pods.filled(),
            self.services.filled(),
            self.quotas_by_namespace.filled(),
            self.pod_addresses.filled(),
            self.nodes.filled(),
            self.service_ranges.filled(),
            self.drain_sentinels.filled(),
        );
    }

    /// The address ranges of the host cluster's Nodes, Pods and Services, as far as its API shows them.
    pub fn host_ranges(&self) -> Vec<IpNet> {
        let of_nodes = self.nodes.all().into_iter().flat_map(|(_, node)| node.ranges.clone());
        of_nodes.chain(self.service_ranges.all().into_iter().flat_map(|(_, ranges)| ranges.to_vec())).collect()
    }
}
