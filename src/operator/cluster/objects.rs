//! Builds the objects that belong to a cluster, with its labels and owner reference.

use std::collections::BTreeMap;

use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{Resource, ResourceExt, api::ObjectMeta};

use crate::{
    api::{
        cluster::LocalCluster,
        ids,
        names::{
            self, AGENT_FINALIZER, CLUSTER_LABEL, CLUSTER_NAMESPACE_LABEL, CLUSTER_UID_LABEL, EXTERNAL_KUBECONFIG_KEY,
            HOST_LABEL, KUBECONFIG_KEY, POOL_LABEL,
        },
        node_vm::{NodeVM, NodeVMSpec},
        pool::{NodePool, NodePoolSpec},
        site::{ClusterSite, ClusterSiteSpec},
    },
    k8s::ObjectExt,
    operator::summaries::ENDPOINT_ANNOTATION,
};

/// An annotation on the NodePool of `spec.workers`: a digest of the `spec.workers` that it was last written from.
pub const SOURCE_ANNOTATION: &str = "nestkube.dev/workers-digest";

const CLUSTER_API_TYPE: &str = "cluster.x-k8s.io/secret";

pub fn owned_by(owner: &impl Resource<DynamicType = ()>, name: String, labels: &[(&str, &str)]) -> ObjectMeta {
    ObjectMeta {
        name: Some(name),
        namespace: owner.meta().namespace.clone(),
        labels: Some(labels.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()),
        owner_references: owner.controller_owner_ref(&()).map(|owner| vec![owner]),
        ..ObjectMeta::default()
    }
}

fn child(cluster: &LocalCluster, name: String, labels: &[(&str, &str)]) -> ObjectMeta {
    let cluster_name = cluster.name_any();
    let own = [(CLUSTER_LABEL, cluster_name.as_str()), (CLUSTER_UID_LABEL, cluster.uid_str())];
    owned_by(cluster, name, &[&own, labels].concat())
}

/// Adds the agent's finalizer at creation. If the agent added it later, an object deleted in between would vanish
/// without the agent cleaning up its files.
fn on_host(metadata: ObjectMeta) -> ObjectMeta {
    ObjectMeta { finalizers: Some(vec![AGENT_FINALIZER.into()]), ..metadata }
}

pub fn site(cluster: &LocalCluster, spec: ClusterSiteSpec) -> ClusterSite {
    let metadata = child(cluster, names::site(&spec.cluster_name, &spec.host), &[(HOST_LABEL, &spec.host)]);
    ClusterSite { metadata: on_host(metadata), spec, status: None }
}

pub fn vm(cluster: &LocalCluster, spec: NodeVMSpec) -> NodeVM {
    let mut labels = vec![(HOST_LABEL, spec.host.as_str())];
    labels.extend(spec.pool.as_ref().map(|pool| (POOL_LABEL, pool.name.as_str())));
    NodeVM {
        metadata: on_host(child(cluster, names::node_vm(&spec.cluster_name, spec.slot), &labels)),
        spec,
        status: None,
    }
}

pub fn pool(cluster: &LocalCluster, spec: NodePoolSpec) -> NodePool {
    let mut pool =
        NodePool { metadata: child(cluster, names::owned_pool(&spec.cluster_name), &[]), spec, status: None };
    pool.annotations_mut().insert(SOURCE_ANNOTATION.into(), workers_digest(cluster));
    pool
}

pub fn forked_pool(cluster: &LocalCluster, name: String, spec: NodePoolSpec) -> NodePool {
    NodePool { metadata: child(cluster, name, &[]), spec, status: None }
}

pub fn workers_digest(cluster: &LocalCluster) -> String {
    ids::fingerprint(serde_json::json!(cluster.spec.workers).to_string(), 16)
}

fn data<Key: Into<String>, Value: Into<Vec<u8>>>(
    entries: impl IntoIterator<Item = (Key, Value)>,
) -> Option<BTreeMap<String, ByteString>> {
    Some(entries.into_iter().map(|(key, value)| (key.into(), ByteString(value.into()))).collect())
}

/// An empty Secret with Cluster API's type and label, so that tools written for Cluster API find it.
pub fn cluster_api_secret(cluster: &LocalCluster, name: String) -> Secret {
    let metadata = child(cluster, name, &[("cluster.x-k8s.io/cluster-name", &cluster.name_any())]);
    Secret { metadata, type_: Some(CLUSTER_API_TYPE.into()), ..Secret::default() }
}

pub fn keys_secret(metadata: ObjectMeta, entries: BTreeMap<String, String>) -> Secret {
    Secret {
        metadata,
        type_: Some(CLUSTER_API_TYPE.into()),
        data: data(entries),
        immutable: Some(true),
        ..Secret::default()
    }
}

pub fn ca_secret(cluster: &LocalCluster, entries: BTreeMap<String, String>) -> Secret {
    keys_secret(cluster_api_secret(cluster, names::ca_secret(&cluster.name_any())).metadata, entries)
}

/// `kubeconfigs` has the kubeconfig for the cluster's endpoint, and then the one for its external endpoint, if any.
pub fn kubeconfig_secret(cluster: &LocalCluster, mark: String, kubeconfigs: Vec<String>) -> Secret {
    let mut secret = cluster_api_secret(cluster, names::kubeconfig_secret(&cluster.name_any()));
    secret.annotations_mut().insert(ENDPOINT_ANNOTATION.into(), mark);
    Secret { data: data([KUBECONFIG_KEY, EXTERNAL_KUBECONFIG_KEY].into_iter().zip(kubeconfigs)), ..secret }
}

/// The metadata of a cluster's object in nestkube's own namespace. An owner reference cannot cross namespaces, so only
/// labels tie it to the cluster.
pub fn in_system_namespace(cluster: &LocalCluster, system_namespace: &str, name: String) -> ObjectMeta {
    let metadata = child(cluster, name, &[(CLUSTER_NAMESPACE_LABEL, &cluster.namespace().unwrap_or_default())]);
    ObjectMeta { namespace: Some(system_namespace.into()), owner_references: None, ..metadata }
}

pub fn task_secret(metadata: ObjectMeta, entries: impl IntoIterator<Item = (&'static str, Vec<u8>)>) -> Secret {
    Secret { metadata, data: data(entries), immutable: Some(true), ..Secret::default() }
}
