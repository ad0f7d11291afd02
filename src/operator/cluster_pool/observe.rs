//! Gathers a pool's clusters, snapshots and claims, from the caches, or from the API server itself.

use std::sync::Arc;

use k8s_openapi::NamespaceResourceScope;
use kube::{Api, Resource, ResourceExt, api::ListParams, runtime::reflector::Store};

use crate::{
    api::{
        Timestamp,
        claim::LocalClusterClaim,
        cluster::LocalCluster,
        cluster_pool::LocalClusterPool,
        ids::{self, HostName},
        names::CLUSTER_POOL_LABEL,
        snapshot::LocalClusterSnapshot,
    },
    k8s::{
        ObjectExt,
        cache::{self, Kind},
        clock,
        index::Key,
        writes,
    },
    operator::{
        Operator, Result, claim,
        hosts::{self, Presence},
    },
};

pub struct Observed {
    pub now: Timestamp,
    pub entropy: String,
    pub pool: Arc<LocalClusterPool>,
    /// The clusters that a pool of this name has created, whether they are claimed or not.
    pub clusters: Vec<Arc<LocalCluster>>,
    pub snapshots: Vec<Arc<LocalClusterSnapshot>>,
    /// The claims that have no cluster yet, in the order in which they are served.
    pub waiting: Vec<Arc<LocalClusterClaim>>,
    /// The Nodes that take new VMs.
    pub hosts: Vec<HostName>,
    /// The names of the clusters that have been hibernated, and cannot resume because one of their hosts is cordoned or
    /// lost.
    pub stranded: Vec<String>,
}

impl Observed {
    pub fn is_stranded(&self, cluster: &LocalCluster) -> bool {
        self.stranded.contains(&cluster.name_any())
    }

    fn of(
        operator: &Operator,
        pool: Arc<LocalClusterPool>,
        clusters: Vec<Arc<LocalCluster>>,
        snapshots: Vec<Arc<LocalClusterSnapshot>>,
        mut waiting: Vec<Arc<LocalClusterClaim>>,
    ) -> Self {
        let name = pool.name_any();
        waiting.retain(|claim| {
            claim::waits_for(claim, &pool.metadata.namespace, &name)
                && !clusters.iter().any(|cluster| cluster.is_owned_by(&**claim))
        });
        waiting.sort_by_cached_key(|claim| claim::place_in_line(claim));
        let (now, nodes) = (clock::now(), operator.caches.nodes.all());
        let open = nodes.iter().filter(|(_, node)| !node.is_cordoned).map(|(key, _)| key.name());
        let hosts =
            open.map(HostName::from).filter(|host| hosts::presence(operator, host) == Presence::Alive).collect();
        let is_closed = |host: &HostName| {
            let node = operator.caches.nodes.find(&Key::new("", host));
            node.is_some_and(|node| node.is_cordoned) || hosts::presence(operator, host).is_lost()
        };
        let is_stranded = |cluster: &&Arc<LocalCluster>| {
            cluster.status.as_ref().is_some_and(|status| status.has_slept)
                && operator.caches.sites.get(&Key::of(&***cluster)).iter().any(|site| is_closed(&site.spec.host))
        };
        let stranded = clusters.iter().filter(is_stranded).map(|cluster| cluster.name_any()).collect();
        Self { now, entropy: ids::random(16), pool, clusters, snapshots, waiting, hosts, stranded }
    }
}

pub fn cached(operator: &Operator, pool: Arc<LocalClusterPool>) -> Observed {
    fn made_by<K: Kind>(store: &Store<K>, pool: &LocalClusterPool) -> Vec<Arc<K>> {
        store.state_filter(|object| {
            object.label(CLUSTER_POOL_LABEL) == pool.metadata.name.as_deref()
                && object.meta().namespace == pool.metadata.namespace
        })
    }
    let caches = &operator.caches;
    Observed::of(
        operator,
        pool.clone(),
        made_by(&caches.clusters, &pool),
        made_by(&caches.snapshots, &pool),
        caches.claims.state(),
    )
}

/// `None` if the pool is gone.
pub async fn live(operator: &Operator, pool: &LocalClusterPool) -> Result<Option<Observed>> {
    async fn list<K: Kind + Resource<Scope = NamespaceResourceScope>>(
        operator: &Operator,
        pool: &LocalClusterPool,
        which: &ListParams,
    ) -> kube::Result<Vec<Arc<K>>> {
        cache::list(Api::namespaced(operator.client.clone(), &pool.namespace().unwrap_or_default()), which).await
    }
    let (api, name) = (writes::api_of(&operator.client, pool), pool.name_any());
    let own = ListParams::default().labels(&format!("{CLUSTER_POOL_LABEL}={name}"));
    let (current, clusters, snapshots) =
        tokio::try_join!(api.get_opt(&name), list(operator, pool, &own), list(operator, pool, &own))?;
    // The claims are listed after the clusters. A claim whose cluster was missing from that list then already has the
    // binding in its status, and does not look as if it were still waiting.
    let claims = list(operator, pool, &ListParams::default()).await?;
    Ok(current.map(|pool| Observed::of(operator, pool.into(), clusters, snapshots, claims)))
}
