//! Fakes the agents of all hosts. A VM runs once its Pod is scheduled and hibernates at once, a task succeeds as soon
//! as its Secret exists, and every snapshot is kept.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::{StreamExt, channel::oneshot};
use k8s_openapi::api::core::v1::{Pod, Secret, Service};
use kube::{Api, Client, ResourceExt, runtime::reflector::ObjectRef};
use nestkube::{
    api::{
        Timestamp,
        conditions::api_time,
        host_snapshot::HostSnapshot,
        names::{self, CLUSTER_UID_LABEL, ProcessRole},
        node_vm::{NodeVM, NodeVMStatus, TaskState, TaskStatus, VmState},
        site::{ClusterSite, ClusterSiteStatus},
    },
    k8s::{ObjectExt, cache, connect, writes},
    kubeadm::pki::ClusterKeys,
};
use tokio::runtime::Runtime;

use super::{
    HostCluster, SYSTEM, Undo,
    kubelet::Site,
    nested::{ByAddress, Nested},
};

/// Runs the fake agents and the nested clusters of `default`, until it is dropped.
#[allow(dead_code, reason = "only the benchmark looks at all of it")]
pub struct FakeClusters {
    _stop: oneshot::Sender<()>,
    pub nested: ByName,
    pub client: Client,
    pub runtime: Runtime,
    _services: Undo,
}

impl FakeClusters {
    pub fn start(site: &HostCluster) -> Self {
        // This route makes every Service address local, so that the fake API servers can answer on it.
        let route = format!("local 10.{}.0.0/16 dev lo", site.address().octets()[1] - 100);
        let services = Undo::after(&format!("ip route add {route}"), &format!("ip route delete {route}"));
        let (runtime, nested, by_address) = (Runtime::new().unwrap(), ByName::default(), ByAddress::default());
        let client =
            runtime.block_on(connect::client(connect::load(Some(&site.admin.kubeconfig), None).unwrap())).unwrap();
        runtime.spawn(super::nested::serve(by_address.clone()));
        let ((stop, stopped), handle, shared) =
            (oneshot::channel(), runtime.handle().clone(), (client.clone(), nested.clone(), site.kubelet.site.clone()));
        std::thread::spawn(move || {
            handle.block_on(async {
                tokio::select! { biased; _ = stopped => {}, () = run(shared.0, shared.1, by_address, shared.2) => {} }
            });
        });
        Self { _stop: stop, nested, client, runtime, _services: services }
    }
}

/// The fake API server of each nested cluster, by the cluster's name.
pub type ByName = Arc<Mutex<HashMap<String, Arc<Nested>>>>;

async fn until<T>(look: impl Fn() -> Option<T>) -> T {
    loop {
        match look() {
            Some(found) => return found,
            None => tokio::time::sleep(Duration::from_millis(500)).await,
        }
    }
}

/// Patches an object's status. It needs no resource version, because only an agent writes these statuses.
async fn report<K>(client: &Client, object: &K, status: impl serde::Serialize)
where
    K: cache::Kind + kube::Resource<Scope = k8s_openapi::NamespaceResourceScope>,
{
    let patch = kube::api::Patch::Merge(serde_json::json!({"status": status}));
    let patched = writes::api_of(client, object).patch_status(&object.name_any(), &Default::default(), &patch).await;
    assert!(!matches!(&patched, Err(kube::Error::Api(status)) if status.code != 404), "{:?}", patched.err());
}

/// Removes the agent's finalizer if the object is being deleted, and returns whether it is.
async fn release<K>(client: &Client, object: &K) -> bool
where
    K: cache::Kind + kube::Resource<Scope = k8s_openapi::NamespaceResourceScope>,
{
    if object.is_deleting() {
        let _ = writes::set_finalizer(&writes::api_of(client, object), object, names::AGENT_FINALIZER, false).await;
    }
    object.is_deleting()
}

async fn run(client: Client, by_name: ByName, by_address: ByAddress, nodes: Site) {
    let (secrets, secret_changes) = cache::watch::<Secret>(Api::all(client.clone()), CLUSTER_UID_LABEL);
    let (services, service_changes) = cache::watch::<Service>(Api::all(client.clone()), CLUSTER_UID_LABEL);
    let (pods, pod_changes) = cache::watch::<Pod>(Api::all(client.clone()), CLUSTER_UID_LABEL);
    let (latest, vms) = cache::watch::<NodeVM>(Api::all(client.clone()), "");
    let (_, sites) = cache::watch::<ClusterSite>(Api::all(client.clone()), "");
    let secret =
        async |namespace: &str, name: &str| until(|| secrets.get(&ObjectRef::new(name).within(namespace))).await;
    let (writers, begun) = (tokio::sync::Semaphore::new(8), Mutex::new(HashSet::new()));

    let gateways = sites.for_each_concurrent(None, async |site| {
        if nodes.is_deaf(&site.spec.host)
            || release(&client, &*site).await
            || site.status.as_ref().is_some_and(|status| status.ready)
        {
            return;
        }
        let cluster = &site.spec.cluster_name;
        let keys = ClusterKeys::from_entries(cache::secret_text(&*secret("default", &names::ca_secret(cluster)).await));
        let name = names::service(cluster, &site.label(CLUSTER_UID_LABEL).unwrap().into());
        let address = until(|| services.get(&ObjectRef::new(&name).within(SYSTEM))?.spec.clone()?.cluster_ip).await;
        secret(SYSTEM, &site.spec.access_secret_name).await;
        if begun.lock().unwrap().insert(name) {
            let nested = Arc::new(Nested::new(&keys.unwrap().authority()));
            by_address.lock().unwrap().insert(address.parse().unwrap(), nested.clone());
            by_name.lock().unwrap().insert(cluster.clone(), nested);
        }
        let status = ClusterSiteStatus {
            observed_generation: site.generation(),
            ready: true,
            access_installed: true,
            name_service: Some(site.spec.network.name_service()),
            ..ClusterSiteStatus::default()
        };
        let _permit = writers.acquire().await;
        report(&client, &*site, status).await;
    });
    let machines = vms.for_each_concurrent(None, async |vm| {
        let state = if vm.spec.hibernated { VmState::Hibernated } else { VmState::Running };
        let is_current = vm.state() == state && vm.is_current() && vm.open_task().is_none();
        if nodes.is_deaf(&vm.spec.host) || release(&client, &*vm).await || is_current {
            return;
        }
        let nested = until(|| by_name.lock().unwrap().get(&vm.spec.cluster_name).cloned()).await;
        let (uid, role) = (vm.label(CLUSTER_UID_LABEL).unwrap(), ProcessRole::Vm(vm.spec.slot));
        let pod = ObjectRef::new(&names::pod(&vm.spec.cluster_name, &uid.into(), role, None)).within(SYSTEM);
        let can_run = || vm.spec.hibernated || pods.get(&pod).and_then(|it| it.spec.clone()?.node_name).is_some();
        let is_outdated =
            || latest.get(&ObjectRef::from_obj(&*vm)).is_none_or(|it| it.spec != vm.spec || it.uid() != vm.uid());
        until(|| (can_run() || is_outdated()).then_some(())).await;
        if is_outdated() {
            return;
        }
        let mut status = NodeVMStatus { state, address: Some("10.213.0.10".into()), ..Default::default() };
        status.observed_generation = vm.generation();
        if vm.spec.snapshot.is_some() {
            nested.join(&vm.spec.node_name);
        }
        if let Some(task) = vm.open_task().filter(|_| vm.state() == VmState::Running) {
            secret(SYSTEM, &task.secret_name).await;
            nested.join(&vm.spec.node_name);
            let (id, step) = (task.id.clone(), "kubeadm".into());
            status.task =
                Some(TaskStatus { id, state: TaskState::Succeeded, step, last_lines: None, milliseconds: Some(1) });
        }
        let _permit = writers.acquire().await;
        report(&client, &*vm, status).await;
    });
    let snapshots = cache::watch::<HostSnapshot>(Api::all(client.clone()), "").1.for_each(async |files| {
        if !nodes.is_deaf(&files.spec.host)
            && !release(&client, &*files).await
            && files.status.iter().all(|status| status.size.is_none())
        {
            let status = serde_json::json!({"state": "Kept", "size": "1Gi", "takenAt": api_time(Timestamp::now())});
            report(&client, &*files, status).await;
        }
    });
    tokio::join!(snapshots, gateways, machines, secret_changes.count(), service_changes.count(), pod_changes.count());
}
