//! All that the operator watches in the host API.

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
        cache::{self, Kind},
        index::{Index, Key},
    },
};

pub struct Caches {
    pub clusters: Store<LocalCluster>,

    pub snapshots: Store<LocalClusterSnapshot>,
    pub host_snapshots: Store<HostSnapshot>,
    pub cluster_pools: Store<LocalClusterPool>,
    pub claims: Store<LocalClusterClaim>,
    pub quotas: Store<LocalClusterQuota>,
    pub hosts: Store<VMHost>,
    pub leases: Store<Lease>,

    // Each of these is grouped by cluster. Of Secrets, Pods and Services, only nestkube's own are asked for.
    pub pools: Index<NodePool>,
    pub faults: Index<NodeFault>,
    pub vms: Index<NodeVM>,
    pub sites: Index<ClusterSite>,
    pub secrets: Index<SecretSummary>,
    pub pods: Index<PodSummary>,
    pub services: Index<ServiceSummary>,

    pub quotas_by_namespace: Index<LocalClusterQuota>,
    /// By namespace: those of all Pods, except the VMs' and the gateways'.
    pub pod_addresses: Index<Vec<IpAddr>>,
    /// By name.
    pub nodes: Index<NodeSummary>,
    pub service_ranges: Index<Vec<IpNet>>,
    /// By the Pod's name: the UID of each drain sentinel that is not being deleted.
    pub drain_sentinels: Index<String>,
}

/// Polling all of these keeps the caches current.
pub struct Changes {
    pub clusters: BoxStream<'static, Arc<LocalCluster>>,
    pub snapshots: BoxStream<'static, Arc<LocalClusterSnapshot>>,
    pub host_snapshots: BoxStream<'static, Arc<HostSnapshot>>,
    pub cluster_pools: BoxStream<'static, Arc<LocalClusterPool>>,
    pub claims: BoxStream<'static, Arc<LocalClusterClaim>>,
    pub quotas: BoxStream<'static, Arc<LocalClusterQuota>>,
    pub hosts: BoxStream<'static, Arc<VMHost>>,
    pub leases: BoxStream<'static, Arc<Lease>>,
    /// The clusters whose pools or VMs have changed.
    pub workers: BoxStream<'static, Key>,
    /// The clusters whose other objects have changed.
    pub children: BoxStream<'static, Key>,
    /// The namespaces whose quotas' limits have changed.
    pub limits: BoxStream<'static, Key>,
    /// The namespaces whose Pods' addresses have changed.
    pub pod_addresses: BoxStream<'static, Key>,
    /// Of Nodes, their drain sentinels and the Service ranges.
    pub nodes: BoxStream<'static, Key>,
}

fn by_cluster<K: Kind, T: PartialEq + Send + Sync + 'static>(
    api: Api<K>,
    settings: &Settings,
    keep: impl Fn(K) -> Option<T> + Send + 'static,
) -> (Index<T>, BoxStream<'static, Key>) {
    let namespace = settings.namespace.clone();
    Index::watch(api, CLUSTER_UID_LABEL, move |object| Some((summaries::owner(&object, &namespace)?, keep(object)?)))
}

impl Caches {
    pub fn open(client: &Client, settings: &Settings) -> (Self, Changes) {
        let system = settings.namespace.clone();
        let (clusters, cluster_changes) = cache::watch(Api::all(client.clone()), "");

        let (snapshots, snapshot_changes) = cache::watch(Api::all(client.clone()), "");
        let (host_snapshots, host_snapshot_changes) = cache::watch(Api::all(client.clone()), "");
        let (cluster_pools, cluster_pool_changes) = cache::watch(Api::all(client.clone()), "");
        let (claims, claim_changes) = cache::watch(Api::all(client.clone()), "");
        let (quotas, quota_changes) = cache::watch(Api::all(client.clone()), "");
        let (hosts, host_changes) = cache::watch(Api::all(client.clone()), "");
        let (leases, lease_changes) = cache::watch(Api::namespaced(client.clone(), &system), "");
        let (pools, pools_changed) = Index::watch(Api::all(client.clone()), "", |pool: NodePool| {
            Some((Key::new(&pool.namespace()?, &pool.spec.cluster_name), pool))
        });
        let (faults, faults_changed) = Index::watch(Api::all(client.clone()), "", |fault: NodeFault| {
            Some((Key::new(&fault.namespace()?, &fault.spec.cluster_name), fault))
        });
        let (quotas_by_namespace, limits) = Index::watch(Api::all(client.clone()), "", |quota: LocalClusterQuota| {
            // Without what changes with its status.
            let metadata = ObjectMeta { resource_version: None, ..quota.metadata };
            Some((Key::new(metadata.namespace.as_ref()?, ""), LocalClusterQuota { metadata, status: None, ..quota }))
        });
        let (vms, vms_changed) = by_cluster(Api::all(client.clone()), settings, Some);
        let (sites, sites_changed) = by_cluster(Api::all(client.clone()), settings, Some);

        let (mut pods, mut services) = (Index::empty(), Index::empty());
        let (mut nodes, mut service_ranges, mut sentinels) = (Index::empty(), Index::empty(), Index::empty());
        let mut pod_addresses = Index::empty();
        if settings.pods.is_some() {
            pod_addresses = Index::watch(Api::all(client.clone()), &format!("!{PROCESS_ROLE_LABEL}"), |pod: Pod| {
                Some((Key::new(&pod.namespace()?, ""), summaries::pod_addresses(&pod)?))
            });
            pods = by_cluster(Api::namespaced(client.clone(), &system), settings, |pod: Pod| PodSummary::of(&pod));
            services = by_cluster(Api::namespaced(client.clone(), &system), settings, |service: Service| {
                Some(ServiceSummary::of(&service))
            });
            nodes = Index::watch(Api::all(client.clone()), "", |it: Node| Some((Key::of(&it), NodeSummary::of(&it))));
            sentinels = Index::watch(Api::namespaced(client.clone(), &system), DRAIN_SENTINEL, |pod: Pod| {
                Some((Key::of(&pod), pod.uid().filter(|_| !cache::is_deleting(&pod))?))
            });
            service_ranges = Index::watch(Api::all(client.clone()), "", |object: ServiceCIDR| {
                Some((Key::of(&object), summaries::service_ranges(&object)))
            });
        }
        let (secrets, secrets_changed) = by_cluster(Api::all(client.clone()), settings, move |secret: Secret| {
            Some(SecretSummary::of(&secret, &system))
        });

        let changes = Changes {
            clusters: cluster_changes,

            snapshots: snapshot_changes,
            host_snapshots: host_snapshot_changes,
            cluster_pools: cluster_pool_changes,
            claims: claim_changes,
            quotas: quota_changes,
            hosts: host_changes,
            leases: lease_changes,
            workers: stream::select(pools_changed, vms_changed).boxed(),
            children: stream::select_all([sites_changed, faults_changed, secrets_changed, pods.1, services.1]).boxed(),
            limits,
            pod_addresses: pod_addresses.1,
            nodes: stream::select_all([nodes.1, sentinels.1, service_ranges.1]).boxed(),
        };
        let (pods, services, nodes, service_ranges) = (pods.0, services.0, nodes.0, service_ranges.0);
        let caches = Self {
            clusters,
            snapshots,
            host_snapshots,
            cluster_pools,
            claims,
            pools,
            faults,
            quotas,
            hosts,
            leases,
            vms,
            sites,
            secrets,
            pods,
            services,
            quotas_by_namespace,
            pod_addresses: pod_addresses.0,
            nodes,
            service_ranges,
            drain_sentinels: sentinels.0,
        };
        (caches, changes)
    }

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

    /// The host cluster's ranges, as far as its API shows them.
    pub fn host_ranges(&self) -> Vec<IpNet> {
        let of_nodes = self.nodes.all().into_iter().flat_map(|(_, node)| node.ranges.clone());
        of_nodes.chain(self.service_ranges.all().into_iter().flat_map(|(_, ranges)| ranges.to_vec())).collect()
    }
}
