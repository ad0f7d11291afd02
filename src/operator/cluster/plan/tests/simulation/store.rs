//! The host API, with its versions, generations, finalizers and conflicts.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::{Resource, ResourceExt};

use super::*;
use crate::{
    api::{fault::NodeFault, pool::NodePool, site::ClusterSite},
    operator::summaries::{PodSummary, ServiceSummary},
};

#[derive(Clone)]
pub struct Store {
    pub version: u64,
    pub cluster: Option<Arc<LocalCluster>>,
    pub pools: Vec<Arc<NodePool>>,
    pub vms: Vec<Arc<NodeVM>>,
    pub sites: Vec<Arc<ClusterSite>>,
    pub faults: Vec<Arc<NodeFault>>,
    pub secrets: Secrets,
    pub pods: Vec<Arc<PodSummary>>,
    pub service: Option<Arc<ServiceSummary>>,
    pub private_service: Option<Arc<ServiceSummary>>,
}

#[derive(Clone)]
pub struct Secrets {
    pub keys: SecretState,
    pub kubeconfig: SecretState,
    pub of_tasks: Vec<TaskSecret>,
}

pub trait Stored: Resource + Clone {
    fn all(store: &mut Store) -> &mut [Arc<Self>];
}

macro_rules! stored {
    ($($kind:ty: $field:ident),+) => {$(
        impl Stored for $kind {
            fn all(store: &mut Store) -> &mut [Arc<Self>] {
                store.$field.as_mut_slice()
            }
        }
    )+};
}
stored!(LocalCluster: cluster, NodePool: pools, NodeVM: vms, ClusterSite: sites, NodeFault: faults);

/// Does nothing if the name is taken.
pub fn create<K: Resource>(all: &mut Vec<Arc<K>>, version: &mut u64, mut object: K) {
    if all.iter().all(|other| other.meta().name != object.meta().name) {
        *version += 1;
        let metadata = object.meta_mut();
        (metadata.uid, metadata.generation) = (Some(format!("uid-{version}")), Some(1));
        metadata.resource_version = Some(version.to_string());
        all.push(object.into());
    }
}

impl Store {
    pub fn with(cluster: Arc<LocalCluster>) -> Self {
        let secrets = Secrets { keys: SecretState::Missing, kubeconfig: SecretState::Missing, of_tasks: Vec::new() };
        let (pools, vms, sites, faults, pods, service, private_service) = Default::default();
        Self { version: 0, cluster: Some(cluster), pools, vms, sites, faults, secrets, pods, service, private_service }
    }

    pub fn current<K: Stored>(&mut self, seen: &K) -> Option<Arc<K>> {
        K::all(self).iter().find(|it| it.meta().uid == seen.meta().uid).cloned()
    }

    /// Changes the metadata or the status, unless the object has changed since it was seen.
    pub fn write<K: Stored>(&mut self, seen: &K, change: impl FnOnce(&mut K)) -> bool {
        let version = (self.version + 1).to_string();
        let is_same = |it: &&mut Arc<K>| it.meta().resource_version == seen.meta().resource_version;
        let Some(object) = K::all(self).iter_mut().find(is_same).map(Arc::make_mut) else { return false };
        change(object);
        object.meta_mut().resource_version = Some(version);
        self.version += 1;
        true
    }

    /// Likewise, the spec.
    pub fn respecify<K: Stored>(&mut self, seen: &K, change: impl FnOnce(&mut K)) -> bool {
        self.write(seen, |object| {
            change(object);
            *object.meta_mut().generation.as_mut().unwrap() += 1;
        })
    }

    pub fn delete<K: Stored>(&mut self, seen: &K, now: Timestamp) {
        if let Some(current) = self.current(seen).filter(|it| !it.is_deleting()) {
            self.respecify(&*current, |it| it.meta_mut().deletion_timestamp = Some(Time(now)));
        }
        self.collect();
    }

    pub fn set_finalizer<K: Stored>(&mut self, seen: &K, is_wanted: bool) {
        self.write(seen, |it| *it.finalizers_mut() = Vec::from_iter(is_wanted.then(|| OPERATOR_FINALIZER.into())));
        self.collect();
    }

    /// As the host API's garbage collector does.
    pub fn delete_orphans(&mut self, now: Timestamp) {
        let orphans = self.pools.iter().filter(|pool| self.cluster.is_none() && !pool.owner_references().is_empty());
        Vec::from_iter(orphans.cloned()).into_iter().for_each(|pool| self.delete(&*pool, now));
    }

    fn collect(&mut self) {
        fn stays(object: &Arc<impl Resource>) -> bool {
            !object.is_deleting() || !object.finalizers().is_empty()
        }
        self.cluster.take_if(|cluster| !stays(cluster));
        self.pools.retain(stays);
        self.vms.retain(stays);
        self.sites.retain(stays);
        self.faults.retain(stays);
    }
}
