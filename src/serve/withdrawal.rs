//! Withdrawing the conditions that an earlier operator left. Anything may have happened while none was running.

use std::{collections::BTreeSet, time::Duration};

use backon::{ConstantBuilder, Retryable};
use futures::{StreamExt, stream};
use k8s_openapi::{NamespaceResourceScope, api::coordination::v1::Lease};
use kube::{Api, Client, Resource, api::ListParams};

use crate::{
    api::{
        cluster::LocalCluster,
        conditions::{self, READY},
        ids::Uid,
        names::{CLUSTER_UID_LABEL, HOST_LABEL, OPERATOR_LEASE},
        node_vm::NodeVM,
        pool::NodePool,
        unconfirmed,
    },
    host::{folders::Folders, process::Process},
    k8s::{
        self, ObjectExt,
        cache::{self, Kind},
        clock, lease, writes,
    },
};

const PARALLEL_WRITES: usize = 8;
const RETRY_PERIOD: Duration = Duration::from_millis(500);
const MAX_RETRIES: usize = 10;
/// Shorter than the Lease, which is not renewed meanwhile.
const TIMEOUT: Duration = Duration::from_secs(30);
const NOT_CHECKED: &str = "the operator has just started, and has not checked it yet";
const VM_IS_GONE: &str = "a VM has ended while `nestkube serve` was not running";

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("{}", k8s::describe(.0))]
    Api(#[from] kube::Error),
    #[error("an object has changed meanwhile")]
    Conflict,
}

pub struct Withdrawal<'a> {
    client: &'a Client,
    /// The namespace of the operator's Lease.
    namespace: &'a str,
    /// This operator's identity in that Lease. In `serve` it is also the host's name.
    identity: &'a str,
    /// The folders of this host's VMs, if this process runs its agent too.
    folders: Option<&'a Folders>,
}

impl<'a> Withdrawal<'a> {
    pub fn new(client: &'a Client, namespace: &'a str, identity: &'a str) -> Self {
        Self { client, namespace, identity, folders: None }
    }

    /// Also looks which of the VMs in `folders` have ended.
    pub fn with_vms_in(self, folders: &'a Folders) -> Self {
        Self { folders: Some(folders), ..self }
    }

    /// Sets `Ready` to Unknown in every cluster and NodePool, unless another operator leads.
    ///
    /// This gives up in the end. If the host API keeps refusing one status, it refuses the operator's own writes to it
    /// as well, and waiting longer would only keep the operator from all the other clusters.
    pub async fn run(&self) {
        let pauses = ConstantBuilder::new().with_delay(RETRY_PERIOD).with_max_times(MAX_RETRIES);
        match tokio::time::timeout(TIMEOUT, (|| self.attempt()).retry(pauses)).await {
            Ok(Ok(())) => {}
            Ok(Err(error)) => tracing::warn!(%error, "cannot withdraw all of the last operator's conditions"),
            Err(_) => tracing::warn!("withdrawing the last operator's conditions has timed out"),
        }
    }

    async fn attempt(&self) -> Result<(), Error> {
        if self.another_leads().await? {
            return Ok(());
        }
        let with_ended_vm = self.clusters_with_ended_vm().await?;
        let clusters = self.update_each(|cluster: &LocalCluster| {
            withdraw_from_cluster(cluster, with_ended_vm.contains(cluster.uid_str()))
        });
        let clusters = clusters.await;
        let pools = self.update_each(withdraw_from_pool).await;
        clusters.and(pools)
    }

    async fn another_leads(&self) -> kube::Result<bool> {
        let lease = Api::<Lease>::namespaced(self.client.clone(), self.namespace).get_opt(OPERATOR_LEASE).await?;
        let leader = lease.as_ref().and_then(|lease| lease::holder(lease, Some(clock::now())));
        Ok(leader.is_some_and(|leader| leader != self.identity))
    }

    /// The UIDs of the clusters that have a VM on this host whose QEMU does not run.
    async fn clusters_with_ended_vm(&self) -> kube::Result<BTreeSet<Uid>> {
        let Some(folders) = self.folders else { return Ok(BTreeSet::new()) };
        let on_this_host = ListParams::default().labels(&format!("{HOST_LABEL}={}", self.identity));
        let vms = cache::list::<NodeVM>(Api::all(self.client.clone()), &on_this_host).await?;
        let is_running = |vm: &NodeVM| matches!(Process::find(&folders.vms().join(vm.uid_str())), Ok(Some(_)));
        let ended = vms.iter().filter(|vm| !is_running(vm));
        Ok(ended.filter_map(|vm| vm.label(CLUSTER_UID_LABEL)).map(Uid::from).collect())
    }

    /// Stores the status of each object that `change` returns. One failure does not keep the others from being stored.
    async fn update_each<K>(&self, change: impl Fn(&K) -> Option<K>) -> Result<(), Error>
    where
        K: Kind + Resource<Scope = NamespaceResourceScope>,
    {
        let objects = cache::list::<K>(Api::all(self.client.clone()), &ListParams::default()).await?;
        let updates = stream::iter(objects.iter().filter_map(|object| change(object))).map(|changed| async move {
            let is_stored = writes::replace_status(&writes::api_of(self.client, &changed), &changed).await?;
            if is_stored { Ok(()) } else { Err(Error::Conflict) }
        });
        let outcomes: Vec<Result<(), Error>> = updates.buffer_unordered(PARALLEL_WRITES).collect().await;
        outcomes.into_iter().collect()
    }
}

/// The cluster with its new status, if that differs. Unless a VM has ended, the stages stay as they are while the
/// operator connects, so that a restart raises no alarm about them.
fn withdraw_from_cluster(cluster: &LocalCluster, has_ended_vm: bool) -> Option<LocalCluster> {
    let mut status = cluster.status.clone()?;
    if has_ended_vm {
        unconfirmed::withdraw_health(&mut status, VM_IS_GONE, clock::now());
    }
    if !unconfirmed::is_withdrawn(&status.conditions) {
        unconfirmed::withdraw_summary(&mut status, NOT_CHECKED, clock::now());
    }
    let status = Some(status);
    (status != cluster.status).then(|| LocalCluster { status, ..cluster.clone() })
}

/// The NodePool with its new status, if it was Ready.
fn withdraw_from_pool(pool: &NodePool) -> Option<NodePool> {
    let mut status = pool.status.clone().filter(|status| conditions::is_true(&status.conditions, READY))?;
    unconfirmed::withdraw_ready(&mut status.conditions, NOT_CHECKED, clock::now());
    Some(NodePool { status: Some(status), ..pool.clone() })
}
