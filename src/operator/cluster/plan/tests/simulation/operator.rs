//! The operator's loop, on caches that lag, and with a crash after any action.

use std::{collections::BTreeSet, sync::LazyLock};

use kube::{Resource, ResourceExt};

use super::{store::create, *};
use crate::{
    api::{
        addressing::Slot,
        ids::TaskId,
        names::{self, GIVEN_UP, REPLACE_ANNOTATION},
        sealing::sealed_name,
    },
    operator::{
        cluster::{manifests, objects},
        fault, node_pool,
        node_statuses::NodeStatuses,
    },
};

const AGENT_KEY: &str = "key";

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
    let status = &mut observed.hosts[0].status;
    (status.is_node, status.public_key) = (true, Some(AGENT_KEY.into()));
    observed
});

/// Each kind has a watch of its own, which may be late.
fn refresh_caches(world: &mut World) {
    macro_rules! refresh {
        ($($kind:ident),+) => {$(
            if !world.happens(3) {
                world.operator.caches.$kind = world.store.$kind.clone();
            }
        )+};
    }
    refresh!(cluster, pools, vms, sites, faults, secrets, pods, service, private_service);
    world.operator.caches.vms.sort_by_key(|vm| vm.spec.slot);
}

fn observe(world: &mut World) -> Option<Observed> {
    let Process { caches, session, granted, .. } = &world.operator;
    let own_pool = names::owned_pool("demo");
    let mut blank = if world.hosts.is_empty() { BLANK.clone() } else { BLANK_ON_HOSTS.clone() };
    if !world.hosts.is_empty() {
        blank.hosts = world.hosts.iter().map(|host| host.observed(&blank.hosts[0], world.now)).collect();
    }
    let mut sites = caches.sites.clone();
    sites.sort_by_key(|site| site.name_any());
    Some(Observed {
        now: world.now,
        entropy: world.rng.u64(..).to_string(),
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
        nested: session.as_ref().filter(|it| it.0 < world.now).map(|it| guests::view(world, &it.1)).unwrap_or_default(),
        nested_for: session.as_ref().map(|it| world.now.duration_since(it.0).unsigned_abs()).unwrap_or_default(),
        granted: *granted,
        quotas: Vec::from_iter(world.quota.clone()),
        origin: world.snapshot.as_ref().map(|snapshot| snapshot.origin.clone()),
        ..blank
    })
}

pub fn reconcile(world: &mut World) {
    refresh_caches(world);
    reconcile_pools_and_faults(world);
    let Some(observed) = observe(world) else { return };
    let mut plan = plan(&observed);
    trace::record_a_variation(&observed);
    let opened = world.operator.session.take().map_or(world.now, |it| it.0);
    world.operator.session = plan.session.take().map(|link| (opened, link.config.draining));
    (world.operator.granted, world.operator.wake, world.operator.is_idle) =
        (plan.granted, plan.wake, plan.actions.is_empty());
    let is_fresh = |cluster: &Arc<LocalCluster>| {
        let is_known =
            |slot: Slot| world.operator.made.contains(&slot) || observed.vms.iter().any(|vm| vm.spec.slot == slot);
        let asked = Vec::from_iter(world.store.vms.iter().filter(|vm| is_known(vm.spec.slot)).map(|vm| vm.meta()));
        observed.agrees_with(cluster.meta(), asked.into_iter())
    };
    let has_unseen_vms = world.operator.made.iter().any(|slot| observed.vms.iter().all(|vm| vm.spec.slot != *slot));
    if plan.needs_live_read(has_unseen_vms) && !world.store.cluster.as_ref().is_some_and(is_fresh) {
        return;
    }
    if let Some((status, node_statuses)) = plan.report {
        if observed.cluster.status.as_ref() != Some(&status) {
            tell(|| format!("status {:?}", conditions::find(&status.conditions, "Ready").map(|it| &it.message)));
            if !world.store.write(&*observed.cluster, |cluster| cluster.status = Some(status)) {
                return;
            }
        }
        world.operator.node_statuses = Some(node_statuses);
    }
    // They run at once, so any of them may be the last. Sorted first, a history does not depend on the planner's order.
    plan.actions.sort_by_cached_key(|step| trace::describe(&step.action));
    world.rng.shuffle(&mut plan.actions);
    for PlannedAction { action, .. } in plan.actions {
        if world.happens(15) {
            tell(|| "the operator crashes".into());
            world.operator = Process::new(&world.store);
            return;
        }
        rules::check_action(world, &observed, &action);
        apply(world, &observed, action);
        rules::check(world);
    }
}

fn reconcile_pools_and_faults(world: &mut World) {
    let (now, Process { caches, node_statuses, .. }) = (world.now, &world.operator);
    for seen in &caches.pools {
        let is_member = |vm: &&Arc<NodeVM>| vm.spec.pool.iter().any(|it| it.uid == seen.uid_str());
        let (cluster_exists, vms) = (caches.cluster.is_some(), caches.vms.iter().filter(is_member).count());
        match node_pool::plan::plan(
            seen,
            &node_pool::observe::Observed { now, cluster_exists, node_statuses: node_statuses.clone(), vms },
        ) {
            node_pool::plan::Plan::SetFinalizer(is_wanted) => world.store.set_finalizer(&**seen, is_wanted),
            node_pool::plan::Plan::Report(status) if seen.status.as_ref() != Some(&status) => {
                world.store.write(&**seen, |pool| pool.status = Some(status));
            }
            _ => {}
        }
    }
    for seen in &caches.faults {
        let Store { cluster, vms, sites, faults, .. } = caches.clone();
        let observed = fault::plan::Observed { now, cluster, vms, sites, others: faults };
        let status = Some(fault::plan::plan(seen, &observed));
        if seen.status != status {
            world.store.write(&**seen, |fault| fault.status = status);
        }
    }
}

fn add_secret(world: &mut World, name: &str, recipient: Option<String>, join: Option<TaskId>) {
    let name = recipient.map_or(name.into(), |key| sealed_name(name, &key));
    if world.store.secrets.of_tasks.iter().all(|secret| secret.name != name) {
        world.store.secrets.of_tasks.push(TaskSecret { name, join });
    }
}

fn apply(world: &mut World, observed: &Observed, action: Action) {
    let (now, store, cluster) = (world.now, &mut world.store, &*observed.cluster);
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
        Action::CreateAccessSecret { name, recipient } => add_secret(world, &name, recipient, None),
        Action::CreateTaskSecret { task, node, recipient, .. } => {
            world.inside.payloads.entry(task.secret_name.clone()).or_insert(node.peers);
            add_secret(world, &task.secret_name, recipient, (task.kind == TaskKind::Join).then_some(task.id));
        }
        Action::DeleteTaskSecret { name, .. } => {
            world.inside.payloads.retain(|task, _| *task != name && sealed_name(task, AGENT_KEY) != name);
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
            world.operator.made.insert(spec.slot);
            let is_forked = spec.snapshot.is_some();
            create(&mut store.vms, &mut store.version, objects::vm(cluster, spec));
            if is_forked {
                forks::copy_snapshot_files(world);
            }
        }
        Action::SetTask(vm, task) => _ = store.respecify(&*vm, |vm| vm.spec.task = Some(task)),
        Action::SetHibernated(vm, wanted) => _ = store.respecify(&*vm, |vm| vm.spec.hibernated = wanted),
        Action::SetHalt(vm, halt) => _ = store.respecify(&*vm, |vm| vm.spec.halt = halt),
        Action::SetImpairments(vm, all) => _ = store.respecify(&*vm, |vm| vm.spec.impairments = all),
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
        Action::CreateHostPod(wanted) => hosts::create_pod(world, observed, &wanted),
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
        nested => world.inside.apply(nested),
    }
}
