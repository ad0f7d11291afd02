//! What holds after every step, of every action, and at the end.

use kube::ResourceExt;

use super::*;
use crate::{
    api::{
        machine::Machine,
        names::{self, REPLACE_ANNOTATION},
        origin::{RestoreState, RestoreStatus},
        pool::{NodePool, NodeTemplate},
    },
    nested::nodes,
    operator::cluster::{
        objects::SOURCE_ANNOTATION,
        state::{draining_since, is_leaving},
    },
};

/// Of 5 s each.
const ROUNDS_TO_NOTICE: u32 = 6;

#[track_caller]
fn assert_distinct<T: Ord + std::fmt::Debug>(what: &str, all: impl Iterator<Item = T>) {
    let mut seen = BTreeSet::new();
    all.for_each(|item| assert!(seen.replace(item).is_none(), "{what} is used twice: {seen:?}"));
}

pub fn pool_uid(vm: &NodeVM) -> Option<&str> {
    vm.spec.pool.as_ref().map(|pool| &*pool.uid)
}

/// What the user had asked for a pool, or for the control plane, as far as the operator could know.
struct Wanted {
    replicas: usize,
    template: NodeTemplate,
    version: String,
}

impl Wanted {
    fn of(pool: Option<&str>, cluster: &LocalCluster, pools: &[Arc<NodePool>]) -> Self {
        let found = pools.iter().find(|it| Some(it.uid_str()) == pool && !it.is_deleting());
        let (replicas, template) = match (found, &cluster.spec.workers) {
            _ if pool.is_none() => {
                let control_plane = &cluster.spec.control_plane;
                (
                    control_plane.replicas.unwrap(),
                    NodeTemplate { repair: control_plane.repair, ..NodeTemplate::default() },
                )
            }
            (Some(it), _) if it.name_any() != names::owned_pool("demo") => (it.spec.replicas, it.spec.template.clone()),
            (Some(it), Some(workers)) => (workers.replicas.unwrap_or(it.spec.replicas), workers.template.clone()),
            // A fork's copy of its parent's pool, which `spec.workers` has never taken over.
            (Some(it), None) if it.annotation(SOURCE_ANNOTATION).is_none() => {
                (it.spec.replicas, it.spec.template.clone())
            }
            _ => (0, NodeTemplate::default()),
        };
        Self { replicas: replicas as usize, template, version: cluster.spec.kubernetes_version.clone().unwrap() }
    }

    fn has_machine_of(&self, vm: &NodeVM) -> bool {
        vm.is_control_plane() || vm.spec.machine == Machine::resolve(&self.template.machine)
    }

    fn is_met_by(&self, vm: &NodeVM) -> bool {
        self.has_machine_of(vm) && vm.spec.image == *self.version && !vm.annotations().contains_key(REPLACE_ANNOTATION)
    }
}

fn seems_well(observed: &Observed, vm: &NodeVM) -> bool {
    let Some(seen) = observed.vms.iter().find(|it| it.uid() == vm.uid()) else { return false };
    let heard = observed.sites.iter().filter(|site| observed.presence(&site.spec.host) == Presence::Alive);
    let says_it_fails =
        heard.filter_map(|site| site.status.as_ref()).map(|it| it.failing_api_servers.contains(&vm.spec.slot));
    seen.is_provisioned()
        && seen.state() == VmState::Running
        && seen.spec.halt.is_none()
        && observed.nested.nodes.get(&vm.spec.node_name).is_some_and(|node| nodes::readiness(node).is_ok())
        && says_it_fails.min() != Some(true)
        && observed.faults.iter().all(|fault| fault.spec.node_name != vm.spec.node_name)
}

/// A fault may be over, or not have begun.
fn may_work(observed: &Observed, vm: &NodeVM) -> bool {
    seems_well(observed, vm) || observed.faults.iter().any(|fault| fault.spec.node_name == vm.spec.node_name)
}

pub fn check(world: &World) {
    assert_distinct("a slot", world.store.vms.iter().map(|vm| vm.spec.slot));
    let ports = || world.store.sites.iter().take(1).flat_map(|site| &site.spec.ports);
    assert_distinct("a node port", ports().map(|port| port.id()));
    assert_distinct("a host port", ports().filter_map(|port| port.host_port));
    assert_distinct("an address", world.inside.services.iter().filter_map(|service| service.address.as_ref()));
    let is_being_restored = restores::stored(world).is_some_and(RestoreStatus::is_under_way);
    if world.status().is_none_or(|status| status.initialized_at.is_none()) || is_being_restored {
        return;
    }
    assert!(world.inside.is_majority(None, |_, uid| world.is_whole(uid)), "etcd has lost its quorum for good");
    for vm in &world.store.vms {
        let guest = world.inside.guests.get(vm.uid_str()).filter(|_| vm.is_provisioned());
        let is_recorded = |guest: &guests::Guest| vm.cert_sans().is_empty() || vm.cert_sans() == guest.cert_sans;
        assert!(guest.is_none_or(is_recorded), "{} has other names than its record says", vm.spec.node_name);
        let member = world.inside.etcd.get(&vm.spec.slot);
        assert!(member.is_none_or(|it| it.uid == vm.uid_str()), "{} has a member's slot", vm.spec.node_name);
    }
    let guests = || world.inside.guests.iter().filter(|(_, guest)| guest.machine.has_disk());
    assert!(guests().filter(|(_, guest)| guest.is_serving).count() <= 1, "the volumes have two servers");
    let has_volumes = guests().any(|(uid, guest)| guest.has_volumes && world.is_whole(uid));
    assert!(has_volumes || world.inside.may_lose_volumes, "the volumes are deleted");
}

fn check_creation(world: &World, observed: &Observed, new: &NodeVM) {
    let wanted = Wanted::of(pool_uid(new), &observed.cluster, &observed.pools);
    let is_alike = |vm: &&NodeVM| {
        let is_marked = vm.annotations().contains_key(REPLACE_ANNOTATION) || vm.given_up().is_some();
        !is_leaving(vm) && !is_marked && (&vm.spec.machine, &vm.spec.image) == (&new.spec.machine, &new.spec.image)
    };
    assert!(world.group(pool_uid(new)).filter(is_alike).count() < wanted.replicas, "a VM is doubled");
    if world.group(pool_uid(new)).any(|vm| !wanted.has_machine_of(vm)) {
        let most = wanted.replicas + wanted.template.rollout.max_surge as usize;
        assert!(world.group(pool_uid(new)).count() < most, "maxSurge is exceeded");
    }
}

fn check_departure(world: &World, observed: &Observed, vm: &NodeVM) {
    let (wanted, name) = (Wanted::of(pool_uid(vm), &observed.cluster, &observed.pools), &vm.spec.node_name);
    let staying = || world.group(pool_uid(vm)).filter(|vm| !is_leaving(vm));
    if !seems_well(observed, vm) {
        return;
    }
    let is_wanted = wanted.is_met_by(vm) && vm.given_up().is_none();
    assert!(!is_wanted || staying().count() > wanted.replicas, "{name} is still wanted");
    let floor = wanted.replicas.saturating_sub(wanted.template.rollout.max_unavailable as usize);
    let available = staying().filter(|vm| may_work(observed, vm)).count();
    assert!(available > floor || wanted.template.remove_first.contains(name), "{name} exceeds maxUnavailable");
}

/// Whether the user has asked for the node to go: by a scale-down, a rollout, an upgrade, its annotation or `repairAction`.
fn is_asked_to_go(observed: &Observed, vm: &NodeVM) -> bool {
    let wanted = Wanted::of(pool_uid(vm), &observed.cluster, &observed.pools);
    let staying =
        observed.vms.iter().filter(|it| pool_uid(it) == pool_uid(vm) && !is_leaving(it) && it.given_up().is_none());
    staying.count() > wanted.replicas
        || !wanted.is_met_by(vm)
        || wanted.template.repair.may_replace() && !seems_well(observed, vm)
}

/// A disk is destroyed only because a user asked.
pub fn check_destruction(world: &World, vm: &NodeVM) {
    let is_asked = world.doomed.contains(vm.uid_str()) || world.status().is_none();
    assert!(is_asked, "the disk of {} is destroyed, and no user has asked for that", vm.spec.node_name);
}

/// Ready turns False or Unknown within 30 s of a node's fault, while the operator runs and its caches are current.
pub fn check_ready_is_true(world: &mut World) {
    let works = |vm: &Arc<NodeVM>| {
        let uid = vm.uid_str();
        world.inside.is_reached(vm.spec.slot, uid) && world.inside.guests[uid].kubelet_works()
    };
    let is_broken = !world.is_rough && !world.store.vms.iter().all(works);
    let is_ready = world.store.cluster.as_ref().is_some_and(|cluster| cluster.is("Ready"));
    world.broken_rounds = if is_broken && is_ready { world.broken_rounds + 1 } else { 0 };
    assert!(world.broken_rounds < ROUNDS_TO_NOTICE, "Ready is True with a node that does not work");
}

pub fn check_action(world: &mut World, observed: &Observed, action: &Action) {
    tell(|| match action {
        Action::CreateVm(spec) => format!("CreateVm {}", spec.node_name),
        Action::SetTask(vm, task) => format!("SetTask {} {:?} {:?}", vm.spec.node_name, task.kind, task.peer),
        Action::BeginDrain(vm, _) => format!("BeginDrain {}", vm.spec.node_name),
        Action::DeleteVm(vm) => format!("DeleteVm {}", vm.spec.node_name),
        Action::GiveUp(vm, cause, _) => format!("GiveUp {}: {cause}", vm.spec.node_name),
        other => crate::k8s::crash::variant(other),
    });
    if let Action::BeginDrain(vm, _) | Action::DeleteVm(vm) = action
        && !is_leaving(vm)
        && is_asked_to_go(observed, vm)
    {
        world.doomed.insert(vm.uid_str().into());
    }
    if observed.cluster.is_deleting() {
        return;
    }
    match action {
        // A restore deletes no VM before the API has stored that it has begun.
        Action::DeleteVm(vm) if restores::stored(world).is_some_and(|it| it.state == RestoreState::Removing) => {
            world.doomed.insert(vm.uid_str().into());
        }
        // The snapshot may have more nodes than the spec asks for by now.
        Action::CreateVm(spec) if spec.snapshot.is_some() && restores::stored(world).is_some() => {}
        // The API refuses a second VM of a slot by its name, which is all that a stale cache can be held to.
        Action::CreateVm(spec) => {
            let is_free = |vms: &[Arc<NodeVM>]| vms.iter().all(|vm| vm.spec.slot != spec.slot);
            assert!(is_free(&observed.vms), "{} is given a slot that is in use", spec.node_name);
            if is_free(&world.store.vms) {
                check_creation(world, observed, &NodeVM::new("new", spec.clone()));
            }
        }
        Action::BeginDrain(vm, _) if world.store.current(&**vm).is_some_and(|it| it.metadata == vm.metadata) => {
            check_departure(world, observed, vm);
        }
        Action::DeleteVm(seen) => {
            let Some(vm) = world.store.current(&**seen).filter(|vm| !vm.is_deleting()) else { return };
            let is_undrained = vm.has_begun() && draining_since(&vm).is_none() && !seen.is_at_rest();
            assert!(!is_undrained, "{} is deleted without a drain", vm.spec.node_name);
            let is_held = matches!(observed.nested.drains.get(&vm.spec.node_name), Some(DrainState::Waiting(_)));
            let is_dead = seen.state() == VmState::Failed || observed.presence(&vm.spec.host).is_lost();
            let overrides = is_held && !is_dead && !vm.is_control_plane();
            assert!(!overrides, "{} is deleted despite a disruption budget", vm.spec.node_name);
            let has_volumes = world.inside.guests.get(vm.uid_str()).is_some_and(|guest| guest.has_volumes);
            let may_replace = observed.cluster.spec.control_plane.repair.may_replace();
            world.inside.may_lose_volumes |= has_volumes && is_dead && may_replace;
            assert!(!world.inside.etcd.contains_key(&vm.spec.slot), "{} is deleted as a member", vm.spec.node_name);
        }
        Action::SetTask(_, task) if task.kind == TaskKind::RemoveMember => {
            let works = |_, uid: &str| world.group(None).any(|vm| vm.uid_str() == uid && may_work(observed, vm));
            assert!(world.inside.is_majority(task.peer, works), "etcd has no quorum without {:?}", task.peer);
        }
        Action::SetTask(vm, task) if task.kind == TaskKind::Join => {
            let is_older = |other: &NodeVM| other.spec.image < vm.spec.image;
            let mut serving = world.group(None).filter(|it| world.inside.etcd.contains_key(&it.spec.slot));
            assert!(!serving.any(is_older), "{} is newer than an API server", vm.spec.node_name);
        }
        _ => {}
    }
}

pub fn has_converged(world: &World) -> bool {
    let is_ready = |pool: &Arc<NodePool>| pool.status.iter().any(|it| conditions::is_true(&it.conditions, "Ready"));
    let is_settled = world.operator.is_idle && world.store.pools.iter().all(is_ready);
    world.store.cluster.as_ref().is_none_or(|cluster| cluster.is("Ready") && is_settled)
        && world.inside.guests.values().all(|guest| guest.machine.works())
}

pub fn check_the_end(world: &World) {
    let (store, inside) = (&world.store, &world.inside);
    assert_eq!((store.secrets.of_tasks.len(), inside.guests.len()), (0, store.vms.len()), "something has leaked");
    let (Some(cluster), Some(status)) = (&store.cluster, world.status()) else {
        let pools = store.pools.iter().filter(|pool| pool.name_any() != "second" || pool.is_deleting());
        assert_eq!((store.vms.len(), store.sites.len(), pools.count()), (0, 0, 0), "something has leaked");
        return assert_eq!([&store.secrets.keys, &store.secrets.kubeconfig], [&SecretState::Missing; 2]);
    };
    let mut count = 0;
    for pool in store.pools.iter().map(|pool| Some(pool.uid_str())).chain([None]) {
        let wanted = Wanted::of(pool, cluster, &store.pools);
        assert_eq!(world.group(pool).filter(|vm| wanted.is_met_by(vm)).count(), wanted.replicas);
        count += wanted.replicas;
    }
    assert_eq!([store.vms.len(), inside.nodes.len()], [count; 2], "something has leaked");

    let slots = BTreeSet::from_iter(world.group(None).map(|vm| vm.spec.slot));
    assert_eq!(slots, inside.etcd.iter().filter(|it| it.1.votes).map(|it| *it.0).collect());
    assert_eq!(slots, status.etcd_members.iter().map(|member| member.slot).collect());
    assert_eq!(slots.len(), inside.etcd.len());
    let endpoint = status.endpoint.as_deref().and_then(|url| url.strip_prefix("https://")?.split(':').next());
    let names =
        BTreeSet::from_iter(cluster.spec.cert_sans.iter().map(String::as_str).chain(LOOPBACK_NAMES).chain(endpoint));
    for vm in world.group(None) {
        let served = inside.guests[vm.uid_str()].cert_sans.iter().map(String::as_str).collect();
        assert_eq!(names, served, "Ready is True with other names on {}", vm.spec.node_name);
    }
    let server = inside.guests.values().find(|guest| guest.is_serving).expect("the volumes have no server");
    assert!(server.has_volumes || inside.may_lose_volumes, "the volumes are lost");
    assert!(inside.guests.values().all(guests::Guest::kubelet_works), "Ready is True with a broken node");
    assert!(status.certificates_expire_at.as_ref().unwrap().0 > world.now + SignedDuration::from_hours(119 * 24));
}
