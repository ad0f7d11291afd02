//! The operator's loop, on caches that lag, and with a crash after any action.

use std::{collections::BTreeSet, sync::LazyLock};

use kube::{Resource, ResourceExt};

use super::{store::create, *};
use crate::{
    api::{
        addressing::Slot,
        names::{self, GIVEN_UP, REPLACE_ANNOTATION},
    },
    operator::{
        cluster::{manifests, objects},
        fault, node_pool,
        node_statuses::NodeStatuses,
    },
};

/// What the operator loses in a crash.
#[derive(Clone)]
pub struct Process {
    caches: Store,
    /// The slots of the VMs that it has created.
    made: BTreeSet<Slot>,
    granted: Option<Usage>,
    node_statuses: Option<NodeStatuses>,
    /// When the session was opened, and what it drains.
    session: Option<(Timestamp, BTreeSet<String>)>,
    pub wake: Option<Duration>,
    pub is_idle: bool,
}

impl Process {
    pub fn new(store: &Store) -> Self {
        let granted = store.cluster.as_ref().and_then(|cluster| cluster.status.as_ref()?.granted);
        Self {
            caches: store.clone(),
            made: BTreeSet::new(),
            granted,
            node_statuses: None,
            session: None,
            wake: None,
            is_idle: false,
        }
    }
}

pub fn image(version: &str) -> NodeImageInfo {
    NodeImageInfo { id: version.into(), kubernetes_version: version.into(), ..NodeImageInfo::example() }
}

static BLANK: LazyLock<Observed> = LazyLock::new(|| {
    let mut observed = Observed { nested: View::default(), ..trace::untraced(healthy) };
    let status = &mut observed.hosts[0].status;
    status.images = [OLD_VERSION, crate::api::version::DEFAULT_VERSION].map(image).into();
    status.accelerator = Some(crate::api::machine::Accelerator::Emulated);
    observed
});

static BLANK_ON_HOSTS: LazyLock<Observed> = LazyLock::new(|| {
    let mut observed = BLANK.clone();
    install_chart(&mut observed);
    observed.hosts[0].status.is_node = true;
    observed
});

impl World {
    /// Each kind has a watch of its own, which may be late.
    fn refresh_caches(&mut self) {
        macro_rules! refresh {
            ($($kind:ident),+) => {$(
                if !self.happens(3) {
                    self.operator.caches.$kind = self.store.$kind.clone();
                }
            )+};
        }
        refresh!(cluster, pools, vms, sites, faults, secrets, pods, service, private_service);
        self.operator.caches.vms.sort_by_key(|vm| vm.spec.slot);
    }

    fn observe(&mut self) -> Option<Observed> {
        let Process { caches, session, granted, .. } = &self.operator;
        let own_pool = names::owned_pool("demo");
        let mut blank = if self.hosts.is_empty() { BLANK.clone() } else { BLANK_ON_HOSTS.clone() };
        if !self.hosts.is_empty() {
            blank.hosts = self.hosts.iter().map(|host| host.observed(&blank.hosts[0], self.now)).collect();
        }
        let mut sites = caches.sites.clone();
        sites.sort_by_key(|site| site.name_any());
        Some(Observed {
            now: self.now,
            entropy: self.rng.u64(..).to_string(),
            cluster: caches.cluster.clone()?,
            pools: caches.pools.clone(),
            shorthand_pool: caches.pools.iter().find(|pool| pool.metadata.name.as_ref() == Some(&own_pool)).cloned(),
            vms: caches.vms.clone(),
            sites,
            pods: caches.pods.clone(),
            service: caches.service.clone(),
            private_service: caches.private_service.clone(),
            faults: caches.faults.clone(),
            keys: caches.secrets.keys.clone(),
            kubeconfig: caches.secrets.kubeconfig.clone(),
            task_secrets: caches.secrets.of_tasks.clone(),
            nested: session.as_ref().filter(|it| it.0 < self.now).map(|it| self.view(&it.1)).unwrap_or_default(),
            nested_for: session.as_ref().map(|it| self.now.duration_since(it.0).unsigned_abs()).unwrap_or_default(),
            granted: *granted,
            quotas: Vec::from_iter(self.quota.clone()),
            origin: self.snapshot.as_ref().map(|snapshot| snapshot.origin.clone()),
            ..blank
        })
    }

    pub fn reconcile(&mut self) {
        self.refresh_caches();
        self.reconcile_pools_and_faults();
        let Some(observed) = self.observe() else { return };
        let mut plan = plan(&observed);
        trace::record_a_variation(&observed);
        let opened = self.operator.session.take().map_or(self.now, |it| it.0);
        self.operator.session = plan.session.take().map(|link| (opened, link.config.draining));
        (self.operator.granted, self.operator.wake, self.operator.is_idle) =
            (plan.granted, plan.wake, plan.actions.is_empty());
        let is_fresh = |cluster: &Arc<LocalCluster>| {
            let is_known =
                |slot: Slot| self.operator.made.contains(&slot) || observed.vms.iter().any(|vm| vm.spec.slot == slot);
            let asked = Vec::from_iter(self.store.vms.iter().filter(|vm| is_known(vm.spec.slot)).map(|vm| vm.meta()));
            observed.agrees_with(cluster.meta(), asked.into_iter())
        };
        let has_unseen_vms = self.operator.made.iter().any(|slot| observed.vms.iter().all(|vm| vm.spec.slot != *slot));
        if plan.needs_live_read(has_unseen_vms) && !self.store.cluster.as_ref().is_some_and(is_fresh) {
            return;
        }
        if let Some((status, node_statuses)) = plan.report {
            if observed.cluster.status.as_ref() != Some(&status) {
                tell(|| format!("status {:?}", conditions::find(&status.conditions, "Ready").map(|it| &it.message)));
                if !self.store.write(&*observed.cluster, |cluster| cluster.status = Some(status)) {
                    return;
                }
            }
            self.operator.node_statuses = Some(node_statuses);
        }
        // They run at once, so any of them may be the last. Sorted first, a history does not depend on the planner's order.
        plan.actions.sort_by_cached_key(|step| trace::describe(&step.action));
        self.rng.shuffle(&mut plan.actions);
        for PlannedAction { action, .. } in plan.actions {
            if self.happens(15) {
                tell(|| "the operator crashes".into());
                self.operator = Process::new(&self.store);
                return;
            }
            rules::check_action(self, &observed, &action);
            self.apply(&observed, action);
            rules::check(self);
        }
    }

    fn reconcile_pools_and_faults(&mut self) {
        let (now, Process { caches, node_statuses, .. }) = (self.now, &self.operator);
        for seen in &caches.pools {
            let is_member = |vm: &&Arc<NodeVM>| vm.spec.pool.iter().any(|it| it.uid == seen.uid_str());
            let (cluster_exists, vms) = (caches.cluster.is_some(), caches.vms.iter().filter(is_member).count());
            match node_pool::plan::plan(
                seen,
                &node_pool::observe::Observed { now, cluster_exists, node_statuses: node_statuses.clone(), vms },
            ) {
                node_pool::plan::Plan::SetFinalizer(is_wanted) => self.store.set_finalizer(&**seen, is_wanted),
                node_pool::plan::Plan::Report(status) if seen.status.as_ref() != Some(&status) => {
                    self.store.write(&**seen, |pool| pool.status = Some(status));
                }
                _ => {}
            }
        }
        for seen in &caches.faults {
            let Store { cluster, vms, sites, faults, .. } = caches.clone();
            let observed = fault::plan::Observed { now, cluster, vms, sites, others: faults };
            let status = Some(fault::plan::plan(seen, &observed));
            if seen.status != status {
                self.store.write(&**seen, |fault| fault.status = status);
            }
        }
    }

    fn add_secret(&mut self, name: String, join: Option<String>) {
        if self.store.secrets.of_tasks.iter().all(|secret| secret.name != name) {
            self.store.secrets.of_tasks.push(TaskSecret { name, join });
        }
    }

    fn apply(&mut self, observed: &Observed, action: Action) {
        let (now, store, cluster) = (self.now, &mut self.store, &*observed.cluster);
        let annotate = |store: &mut Store, vm: &NodeVM, key: &str, value: String| {
            store.write(vm, |vm| drop(vm.annotations_mut().insert(key.into(), value)));
        };
        store.version += 1;
        match action {
            Action::AddFinalizer => store.set_finalizer(cluster, true),
            Action::Release if store.vms.is_empty() && store.sites.is_empty() => {
                store.secrets = Store::with(cluster.clone().into()).secrets;
                (store.pods, store.service, store.private_service) = Default::default();
                store.set_finalizer(cluster, false);
            }
            Action::Release => {}
            Action::CreateKeys | Action::CopyKeys(_) => store.secrets.keys = SecretState::Ours("hash".into()),
            Action::WriteKubeconfig { mark, .. } => store.secrets.kubeconfig = SecretState::Ours(mark),
            Action::CreateAccessSecret { name, .. } => self.add_secret(name, None),
            Action::CreateTaskSecret { task, node, .. } => {
                self.inside.payloads.entry(task.secret_name.clone()).or_insert(node.peers);
                self.add_secret(task.secret_name, (task.kind == TaskKind::Join).then_some(task.id));
            }
            Action::DeleteTaskSecret { name, .. } => {
                self.inside.payloads.remove(&name);
                store.secrets.of_tasks.retain(|secret| secret.name != name);
            }
            Action::CreateSite(spec) => create(&mut store.sites, &mut store.version, objects::site(cluster, spec)),
            Action::UpdateSite(site) => _ = store.respecify(&*site, |it| it.spec = site.spec.clone()),
            Action::DeleteSite(site) => store.delete(&*site, now),
            Action::CreatePool(spec) => create(&mut store.pools, &mut store.version, objects::pool(cluster, spec)),
            Action::CopyPool(name, spec) => {
                create(&mut store.pools, &mut store.version, objects::forked_pool(cluster, name, spec));
            }
            Action::UpdatePool(pool) => _ = store.respecify(&*pool, |it| *it = (*pool).clone()),
            Action::DeletePool(pool) => store.delete(&*pool, now),
            Action::CreateVm(spec) => {
                self.operator.made.insert(spec.slot);
                let is_forked = spec.snapshot.is_some();
                create(&mut store.vms, &mut store.version, objects::vm(cluster, spec));
                if is_forked {
                    self.copy_snapshot_files();
                }
            }
            Action::SetTask(vm, task) => _ = store.respecify(&*vm, |vm| vm.spec.task = Some(task)),
            Action::SetHibernated(vm, wanted) => _ = store.respecify(&*vm, |vm| vm.spec.hibernated = wanted),
            Action::SetHalt(vm, halt) => _ = store.respecify(&*vm, |vm| vm.spec.halt = halt),
            Action::Reset(vm, id) => _ = store.respecify(&*vm, |vm| vm.spec.resets = vm.resets_with(id)),
            Action::MarkForReplacement(vm) => annotate(store, &vm, REPLACE_ANNOTATION, "true".into()),
            Action::BeginDrain(vm, since) => annotate(store, &vm, DRAINING_SINCE, since.to_string()),
            Action::GiveUp(vm, cause, since) => {
                let draining = since.map(|since| (DRAINING_SINCE.into(), since.to_string()));
                store.write(&*vm, |vm| {
                    vm.annotations_mut().extend(draining.into_iter().chain([(GIVEN_UP.into(), cause.into())]))
                });
            }
            Action::DeleteVm(vm) => store.delete(&*vm, now),
            Action::CreateHostPod(wanted) => self.create_pod(observed, &wanted),
            Action::DeleteHostPod(pod) => store.pods.retain(|other| other.uid != pod.uid),
            Action::SetEntrance(seen, is_entrance) => {
                let named = store.pods.iter_mut().filter(|pod| pod.name == seen.name);
                named.for_each(|pod| Arc::make_mut(pod).is_entrance = is_entrance);
            }
            Action::WriteService { ports } => {
                store.service = hosts::with_address(&manifests::service(cluster, "system", &ports));
            }
            Action::WritePrivateService { ports } => {
                let service = manifests::private_service(cluster, "system", &ports);
                store.private_service = hosts::with_address(&service);
            }
            Action::DeletePrivateService => store.private_service = None,
            nested => self.inside.apply(nested),
        }
    }
}
