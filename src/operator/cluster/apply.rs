//! Carries out a cluster's planned actions. Each is idempotent, and returns whether it changed anything.

use std::time::{Duration, Instant};

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::{
    core::v1::{Node, Pod, Secret, Service},
    rbac::v1::{Role, RoleBinding},
};
use kube::{Api, Client, Resource, ResourceExt, api::ObjectMeta};
use serde_json::json;

use super::{
    live, manifests, node_files, objects,
    plan::{Action, PlannedAction},
    sources,
};
use crate::{
    api::{
        Timestamp,
        cluster::LocalCluster,
        ids::{ApiUrl, TaskId, Uid},
        names::{
            self, ACCESS_KEYS, ACCESS_SERVER_NAME, DRAINING_SINCE, ENTRANCE_LABEL, GIVEN_UP, OPERATOR_FINALIZER,
            REPLACE_ANNOTATION, TASK_FILES_KEY, TASK_SCRIPT_KEY,
        },
        node_vm::{NodeVM, Task, TaskKind},
        sealing,
        site::ClusterSite,
    },
    k8s::{ObjectExt, cache::Kind, index::Key, writes},
    kubeadm::{ClusterSettings, NodeSettings, kubeconfig, pki::ClusterKeys, tasks, token::Token},
    nested::{self, Session, bounded},
    operator::{Error, Operator, Result, hosts, leftovers, summaries::JOIN_TASK_ANNOTATION},
};

/// How long one reconcile keeps starting actions in the nested API.
const NESTED_ACTIONS_FOR: Duration = Duration::from_secs(10);

/// Attempts every action, and returns the first error. The actions of one plan never depend on each other.
///
/// Steps in the host API run concurrently. Steps in the nested API run one by one, so that they share one connection:
/// with many clusters, connections take most of the operator's memory.
pub async fn apply_all(
    operator: &Operator,
    cluster: &LocalCluster,
    keys: Option<&ClusterKeys>,
    actions: Vec<PlannedAction>,
) -> Result<()> {
    let applier = Applier { operator, client: &operator.client, cluster, keys };
    let (nested, host): (Vec<PlannedAction>, Vec<PlannedAction>) =
        actions.into_iter().partition(|planned| planned.action.is_nested());
    let in_host = futures::future::join_all(host.into_iter().map(|planned| applier.run(planned)));
    let (in_host, in_nested) = tokio::join!(in_host, applier.run_one_by_one(nested));
    in_host.into_iter().chain(in_nested).collect()
}

fn pod_named(name: &str, uid: &Uid) -> Pod {
    Pod {
        metadata: ObjectMeta { name: Some(name.into()), uid: Some(uid.to_string()), ..ObjectMeta::default() },
        ..Pod::default()
    }
}

struct Applier<'a> {
    operator: &'a Operator,
    client: &'a Client,
    cluster: &'a LocalCluster,
    keys: Option<&'a ClusterKeys>,
}

impl Applier<'_> {
    async fn run(&self, PlannedAction { action, event }: PlannedAction) -> Result<()> {
        if Box::pin(self.apply(action)).await?
            && let Some(event) = event
        {
            event.publish(self.client, self.cluster).await;
        }
        Ok(())
    }

    /// Stops early if the nested API is slow, so that the next status is not delayed. The next plan has the remaining actions.
    async fn run_one_by_one(&self, actions: Vec<PlannedAction>) -> Vec<Result<()>> {
        let (began, mut results) = (Instant::now(), Vec::new());
        for planned in actions.into_iter().take_while(|_| began.elapsed() < NESTED_ACTIONS_FOR) {
            results.push(self.run(planned).await);
        }
        if !results.is_empty() {
            let _ = self.session(|session| session.invalidate());
        }
        results
    }

    fn keys(&self) -> Result<&ClusterKeys> {
        self.keys.ok_or(Error::Gone("the CA"))
    }

    fn session<T>(&self, with: impl FnOnce(&mut Session) -> T) -> Result<T> {
        let result = self
            .operator
            .memory
            .with(self.cluster, |memory| memory.connection.as_mut().map(|open| with(&mut open.session)));
        result.ok_or(Error::Gone("the session"))
    }

    fn nested(&self) -> Result<Client> {
        self.session(|session| session.dialer.client())
    }

    fn system_api<K: Kind + Resource<Scope = NamespaceResourceScope>>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.operator.settings.namespace)
    }

    /// Creates a Secret that an agent reads, sealed to `recipient` if the agent has a key.
    ///
    /// The Role and RoleBinding are created before the Secret, and deleted before it. The operator watches only the
    /// Secret, so in this order a crash in between always leaves an action that the next plan repeats.
    async fn create_for_agent(&self, mut secret: Secret, recipient: Option<String>) -> Result<bool> {
        if let Some(public_key) = recipient {
            secret.metadata.name = Some(sealing::sealed_name(&secret.name_any(), &public_key));
            sealing::seal(&mut secret, &public_key)?;
        }
        if let Some((role, binding)) = self.operator.settings.platform().right_to_read(&secret.metadata) {
            writes::create(&self.system_api(), &role).await?;
            writes::create(&self.system_api(), &binding).await?;
        }
        self.create_secret(secret).await
    }

    fn in_system_namespace(&self, name: String) -> ObjectMeta {
        objects::in_system_namespace(self.cluster, &self.operator.settings.namespace, name)
    }

    async fn create_secret(&self, secret: Secret) -> Result<bool> {
        Ok(writes::create(&writes::api_of(self.client, &secret), &secret).await?)
    }

    async fn apply(&self, action: Action) -> Result<bool> {
        let (client, cluster) = (self.client, self.cluster);
        let namespace = cluster.namespace().unwrap_or_default();
        let vms: Api<NodeVM> = Api::namespaced(client.clone(), &namespace);
        let sites: Api<ClusterSite> = Api::namespaced(client.clone(), &namespace);
        let pools = Api::namespaced(client.clone(), &namespace);
        Ok(match action {
            Action::AddFinalizer => {
                writes::set_finalizer(&writes::api_of(client, cluster), cluster, OPERATOR_FINALIZER, true).await?
            }
            Action::Release => self.release().await?,

            Action::Expire => writes::delete_unchanged(&writes::api_of(client, cluster), cluster).await?,

            Action::CreateSnapshot(snapshot) => writes::create(&writes::api_of(client, &*snapshot), &snapshot).await?,
            Action::PatchSpec(spec) => {
                writes::patch(&writes::api_of(client, cluster), cluster, json!({"spec": spec})).await?
            }

            Action::CopyKeys(snapshot) => {
                let secret =
                    self.operator.secret(Key::new(&namespace, &names::snapshot_secret(&snapshot.name_any()))).await?;
                let keys =
                    secret.and_then(|secret| secret.keys_of(&snapshot.id())).ok_or(Error::Gone("the snapshot's CA"))?;
                self.create_secret(objects::ca_secret(cluster, keys.entries().clone())).await?
            }
            Action::CreateKeys => {
                let keys = tokio::task::spawn_blocking(ClusterKeys::create).await.map_err(Error::MakingKeys)??;
                self.create_secret(objects::ca_secret(cluster, keys.entries().clone())).await?
            }
            Action::WriteKubeconfig { endpoints, mark } => self.write_kubeconfig(&endpoints, mark).await?,
            Action::CreateAccessSecret { name, recipient } => self.create_access_secret(name, recipient).await?,
            Action::CreateTaskSecret { task, cluster, node, recipient } => {
                self.create_task_secret(&task, &cluster, &node, recipient).await?
            }
            Action::DeleteTaskSecret { name, join } => self.delete_task_secret(&name, join).await?,

            Action::CreateSite(spec) => live::create(self.operator, cluster, &objects::site(cluster, spec)).await?,
            Action::UpdateSite(site) => writes::replace(&sites, &site).await?,
            Action::DeleteSite(site) => writes::delete(&sites, &site).await?,
            Action::CreatePool(spec) => writes::create(&pools, &objects::pool(cluster, spec)).await?,
            Action::CopyPool(name, spec) => writes::create(&pools, &objects::forked_pool(cluster, name, spec)).await?,
            Action::UpdatePool(pool) => writes::replace(&pools, &pool).await?,
            Action::DeletePool(pool) => writes::delete(&pools, &pool).await?,
            Action::CreateVm(spec) => live::create(self.operator, cluster, &objects::vm(cluster, spec)).await?,
            Action::SetTask(vm, task) => {
                let mut vm = (*vm).clone();
                vm.spec.task = Some(task);
                writes::replace(&vms, &vm).await?
            }
            Action::SetHibernated(vm, hibernated) => {
                writes::patch(&vms, &vm, json!({"spec": {"hibernated": hibernated}})).await?
            }
            Action::SetHalt(vm, halt) => writes::patch(&vms, &vm, json!({"spec": {"halt": halt}})).await?,
            Action::SetImpairments(vm, all) => writes::patch(&vms, &vm, json!({"spec": {"impairments": all}})).await?,
            Action::Reset(vm, id) => writes::patch(&vms, &vm, json!({"spec": {"resets": vm.resets_with(id)}})).await?,
            Action::MarkForReplacement(vm) => {
                writes::patch(&vms, &vm, json!({"metadata": {"annotations": {REPLACE_ANNOTATION: "true"}}})).await?
            }
            Action::BeginDrain(vm, now) => {
                writes::patch(&vms, &vm, json!({"metadata": {"annotations": {DRAINING_SINCE: now}}})).await?
            }
            Action::GiveUp(vm, cause, now) => {
                writes::patch(&vms, &vm, json!({"metadata": {"annotations": {GIVEN_UP: cause, DRAINING_SINCE: now}}}))
                    .await?
            }
            Action::DeleteVm(vm) => writes::delete(&vms, &vm).await?,
            Action::DiscardDisk(disk) => {
                hosts::discard(self.operator, &disk).await?;
                let api = writes::api_of(self.client, cluster);
                let mut current = api.get(&cluster.name_any()).await?;
                current.status.iter_mut().for_each(|status| status.kept_disks.retain(|kept| kept.uid != disk.uid));
                writes::replace_status(&api, &current).await?
            }

            Action::CreateHostPod(wanted) => {
                let (namespace, platform) = (&self.operator.settings.namespace, self.operator.settings.platform());
                let pods = platform.pod_settings().ok_or(Error::Gone("the host cluster"))?;
                writes::create(&self.system_api(), &manifests::pod(cluster, namespace, pods, &wanted)).await?
            }
            Action::DeleteHostPod(pod) => writes::delete(&self.system_api(), &pod_named(&pod.name, &pod.uid)).await?,
            Action::SetEntrance(pod, is_entrance) => {
                let change = json!({"metadata": {"labels": {ENTRANCE_LABEL: is_entrance.to_string()}}});
                writes::amend(&self.system_api::<Pod>(), &pod.name, change).await?
            }
            Action::WriteService { ports } => {
                let service = manifests::service(cluster, &self.operator.settings.namespace, &ports);
                writes::apply(&self.system_api(), &service).await.map(|_| true)?
            }
            Action::WritePrivateService { ports } => {
                let namespace = &self.operator.settings.namespace;
                let service = manifests::private_service(cluster, namespace, &ports);
                writes::apply(&self.system_api(), &service).await.map(|_| true)?
            }
            Action::DeletePrivateService => {
                let name = names::private_service(&cluster.name_any(), &cluster.id());
                writes::delete_named(&self.system_api::<Service>(), &name).await?
            }

            Action::ApplyAddon(addon) => {
                addon.apply(&self.nested()?).await?;
                self.session(|session| session.has_applied(&addon)).map(|()| true)?
            }
            Action::ForgetManifests => self.session(Session::forget_manifests).map(|()| true)?,
            Action::ApplyManifests => self.apply_manifests().await?,
            Action::GiveAddress(service, address) => {
                bounded(nested::services::give_address(self.nested()?, &service, address)).await?
            }
            Action::PatchNode(node, patch) => {
                bounded(writes::patch(&Api::<Node>::all(self.nested()?), &node, patch)).await?
            }
            Action::DeleteNode(node) => bounded(writes::delete(&Api::<Node>::all(self.nested()?), &node)).await?,
            Action::DeletePod(pod) => {
                let pods: Api<Pod> = Api::namespaced(self.nested()?, nested::NAMESPACE);
                bounded(writes::delete(&pods, &pod_named(&pod.name, &pod.uid))).await?
            }
        })
    }

    async fn apply_manifests(&self) -> Result<bool> {
        // The manifests may have changed since they were observed, so the next plan has to read them again.
        self.operator.memory.with(self.cluster, |memory| memory.sources = None);
        let Ok(texts) = sources::Texts::read(self.operator, self.cluster).await? else { return Ok(false) };
        let (digest, Ok(objects)) = (texts.digest(&sources::salt(self.keys()?)), texts.parse()) else {
            return Ok(false);
        };
        self.session(|session| session.apply_manifests(digest, objects)).map(|()| true)
    }

    /// Removes the cluster's finalizer, once the API server confirms that it has no VM and no site left. A stale cache
    /// could miss a VM that was just created, which would then run on with no cluster and outside any quota.
    async fn release(&self) -> Result<bool> {
        if !live::has_left_hosts(self.operator, self.cluster).await? {
            return Ok(false);
        }
        for disk in self.cluster.status.iter().flat_map(|status| &status.kept_disks) {
            hosts::discard(self.operator, disk).await?;
        }
        let namespace = self.cluster.namespace().unwrap_or_default();
        leftovers::remove_all(self.operator, &namespace, &self.cluster.id()).await?;
        Ok(writes::set_finalizer(&writes::api_of(self.client, self.cluster), self.cluster, OPERATOR_FINALIZER, false)
            .await?)
    }

    async fn write_kubeconfig(&self, endpoints: &[ApiUrl], mark: String) -> Result<bool> {
        let authority = self.keys()?.authority();
        let admin = authority.issue_client(&names::admin_user(&self.cluster.id()), None)?;
        let render = |at: &ApiUrl| kubeconfig::render(&self.cluster.name_any(), at, &authority.0.certificate, &admin);
        let kubeconfigs = endpoints.iter().map(render).collect::<Result<_, _>>()?;
        let secret = objects::kubeconfig_secret(self.cluster, mark, kubeconfigs);
        writes::apply(&writes::api_of(self.client, &secret), &secret).await?;
        Ok(true)
    }

    async fn create_access_secret(&self, name: String, recipient: Option<String>) -> Result<bool> {
        let authority = self.keys()?.authority();
        let server = authority.issue_server(ACCESS_SERVER_NAME)?;
        let contents = [authority.0.certificate, server.certificate, server.key, names::admin_user(&self.cluster.id())];
        let entries = ACCESS_KEYS.into_iter().zip(contents.map(String::into_bytes));
        self.create_for_agent(objects::task_secret(self.in_system_namespace(name), entries), recipient).await
    }

    async fn create_task_secret(
        &self,
        task: &Task,
        cluster: &ClusterSettings,
        node: &NodeSettings,
        recipient: Option<String>,
    ) -> Result<bool> {
        let contents = match task.kind.provisions() {
            true => node_files::read(self.operator, self.cluster, &node.setup).await?,
            false => Ok(Default::default()),
        };
        if contents.is_err() {
            // The next plan then sees the obstacle, and reports it in the node's status.
            self.operator.memory.with(self.cluster, |memory| memory.file_obstacles = None);
        }
        let contents = contents.map_err(Error::NodeFiles)?;
        let payload = tasks::render(task, cluster, node, self.keys()?, &contents)?;
        let entries = [(TASK_SCRIPT_KEY, payload.script.into()), (TASK_FILES_KEY, payload.files)];
        let mut secret = objects::task_secret(self.in_system_namespace(task.secret_name.clone()), entries);
        if task.kind == TaskKind::Join {
            let token = Token::for_task(&self.keys()?.authority(), &task.id).to_secret(Timestamp::now());
            bounded(writes::create(&Api::namespaced(self.nested()?, nested::NAMESPACE), &token)).await?;
            secret.annotations_mut().insert(JOIN_TASK_ANNOTATION.into(), task.id.clone().into());
        }
        self.create_for_agent(secret, recipient).await
    }

    async fn delete_task_secret(&self, name: &str, join: Option<TaskId>) -> Result<bool> {
        if let Some(task_id) = join {
            let token = Token::for_task(&self.keys()?.authority(), &task_id);
            let tokens: Api<Secret> = Api::namespaced(self.nested()?, nested::NAMESPACE);
            bounded(writes::delete_named(&tokens, &token.secret_name())).await?;
        }
        if self.operator.settings.platform().uses_builtin_kinds() {
            writes::delete_named(&self.system_api::<RoleBinding>(), name).await?;
            writes::delete_named(&self.system_api::<Role>(), name).await?;
        }
        Ok(writes::delete_named(&self.system_api::<Secret>(), name).await?)
    }
}
