//! What users do to a cluster, and what befalls it.

use kube::ResourceExt;

use super::{store::create, *};
use crate::{
    api::{
        cluster::PowerState,
        conditions::Reason,
        fault::NodeFault,
        names::REPLACE_ANNOTATION,
        pool::{NodePool, RepairAction, Rollout},
        version::DEFAULT_VERSION,
    },
    nested::services::ServiceView,
    operator::cluster::state::{has_given_up, is_leaving},
};

fn edit_workers(world: &mut World) {
    let (choice, replicas, cpus) = (world.rng.u8(..7), world.rng.u32(..4), world.rng.u32(3..5));
    let (max_surge, max_unavailable) = world.pick(&[(1, 0), (0, 1), (1, 1), (2, 0), (0, 2)]);
    let node = world.any_vm().map(|vm| vm.spec.node_name.clone());
    world.set(|spec| {
        let workers = spec.workers.get_or_insert_with(|| from_value(json!({})).unwrap());
        match choice {
            0 | 1 => workers.replicas = Some(replicas),
            2 => (workers.replicas, workers.template.remove_first) = (Some(replicas), Vec::from_iter(node)),
            3 => spec.workers = None,
            _ => {
                workers.template.machine = from_value(json!({"cpus": cpus})).unwrap();
                workers.template.rollout = Rollout { max_surge, max_unavailable };
            }
        }
    });
}

fn add_or_delete_a_pool(world: &mut World) {
    tell(|| "== the second pool comes or goes".into());
    let new: Arc<NodePool> = object("NodePool", "second", json!({"clusterName": "demo"}), Value::Null);
    match world.store.pools.iter().find(|pool| pool.name_any() == "second").cloned() {
        Some(pool) => world.store.delete(&*pool, world.now),
        None => create(&mut world.store.pools, &mut world.store.version, (*new).clone()),
    }
}

fn add_a_fault(world: &mut World) {
    let Some(vm) = world.any_vm() else { return };
    let (action, duration) =
        (world.pick(&["PowerOff", "Reset", "Pause", "Partition", "FullDisk"]), world.pick(&[None, Some("20s")]));
    let spec = json!({"clusterName": "demo", "nodeName": vm.spec.node_name, "action": action, "duration": duration});
    tell(|| format!("== the fault {spec}"));
    let mut fault = Arc::unwrap_or_clone(object::<NodeFault>("NodeFault", &world.now.to_string(), spec, Value::Null));
    fault.metadata.finalizers = None;
    create(&mut world.store.faults, &mut world.store.version, fault);
}

fn publish_something(world: &mut World) {
    let (count, fixed) = (world.inside.services.len(), 30000 + world.rng.u16(..3));
    let spec = json!({"type": "LoadBalancer", "ports": [{"port": 80, "nodePort": 30000 + count}]});
    let service = json!({"metadata": {"name": format!("s{count}"), "namespace": "default"}, "spec": spec});
    world.inside.services.extend(ServiceView::of(&from_value(service).unwrap()).map(Arc::new));
    world.set(|spec| {
        spec.network.ports = from_value(json!([{"name": "a", "nodePort": fixed, "hostPort": 80}])).unwrap()
    });
}

fn set_a_quota(world: &mut World) {
    let spec = world.pick(&[json!({"cpus": 4}), json!({"cpus": 8}), json!({"memory": "8Gi"}), json!({"disk": "99Gi"})]);
    tell(|| format!("== the quota {spec}"));
    world.quota = Some(object("LocalClusterQuota", "quota", spec, Value::Null));
}

pub fn edit(world: &mut World) {
    let (replicas, power) = (world.pick(&[1, 1, 3, 3, 5]), world.rng.usize(..3));
    let power = [PowerState::Running, PowerState::Hibernated, PowerState::Stopped][power];
    match world.rng.u8(..30) {
        0..6 => edit_workers(world),
        6..10 => world.set(|spec| spec.control_plane.replicas = Some(replicas)),
        10 | 11 => world.set(|spec| spec.kubernetes_version = Some(DEFAULT_VERSION.into())),
        12 | 13 => world.set(|spec| spec.power_state = power),
        14 => world.set(|spec| spec.paused ^= true),
        15 => add_or_delete_a_pool(world),
        16 | 17 => add_a_fault(world),
        18 => publish_something(world),
        19 | 20 => {
            let Some((name, node)) = world.rng.choice(world.inside.nodes.iter_mut()) else { return };
            tell(|| format!("== {name} asks to be replaced"));
            Arc::make_mut(node).annotations_mut().insert(REPLACE_ANNOTATION.into(), "true".into());
        }
        21..24 => {
            let names = world.pick(&[&[][..], &["a.test"], &["a.test", "192.0.2.7"]]);
            world.set(|spec| spec.cert_sans = names.iter().map(|name| name.to_string()).collect());
        }
        24 | 25 => world.set(|spec| {
            spec.control_plane.repair.repair_action = Some(RepairAction::Replace);
            spec.workers.iter_mut().for_each(|it| it.template.repair = spec.control_plane.repair);
        }),
        26..29 => set_a_quota(world),
        _ => {
            tell(|| "== the cluster is deleted".into());
            world.store.cluster.clone().into_iter().for_each(|cluster| world.store.delete(&*cluster, world.now));
        }
    }
}

/// No product survives the loss of etcd's majority, so that is not among the mishaps.
fn can_spare(world: &World, vm: &NodeVM) -> bool {
    let is_given_up =
        |uid: &str| world.store.vms.iter().any(|vm| vm.uid_str() == uid && vm.given_up().is_some() && is_leaving(vm));
    let is_well = |guest: &guests::Guest| guest.kubelet_works() && !guest.is_cut_off;
    let is_left = |slot, uid: &str| {
        slot != vm.spec.slot && world.is_whole(uid) && is_well(&world.inside.guests[uid]) && !is_given_up(uid)
    };
    // A member whose removal has been asked for may be gone at any moment.
    let tasks = world.store.vms.iter().filter_map(|vm| vm.open_task());
    let leaving = tasks.filter(|task| task.kind == TaskKind::RemoveMember).map(|task| task.peer);
    !vm.is_control_plane() || leaving.chain([None]).all(|without| world.inside.is_majority(without, is_left))
}

pub fn break_something(world: &mut World) {
    let (choice, Some(vm)) = (world.rng.u8(..12), world.any_vm()) else { return };
    let (can_spare, inside) = (can_spare(world, &vm), &mut world.inside);
    let Some(guest) = inside.guests.get_mut(vm.uid_str()) else { return };
    let has_joined = vm.is_provisioned();
    // Its join may still end, and etcd cannot spare one of two members.
    let may_become_second =
        vm.open_task().is_some_and(|task| task.kind == TaskKind::JoinControlPlane) && inside.etcd.len() <= 2;
    let what = match choice {
        0 | 1 => (guest.machine.kill(), "is killed").1,
        2 => (guest.machine.is_hung = true, "hangs").1,
        3 | 4 if can_spare && has_joined => (guest.is_broken = true, "stays NotReady").1,
        5 | 6 if can_spare && vm.status.as_ref().is_some_and(|status| status.address.is_some()) => {
            inside.may_lose_volumes |= guest.has_volumes;
            (guest.machine.lose_disk(), "loses its disk").1
        }
        7 if can_spare && !may_become_second => {
            inside.may_lose_volumes |= guest.has_volumes;
            world.doomed.insert(vm.uid_str().into());
            (world.store.delete(&*vm, world.now), "is deleted by hand").1
        }
        8 => {
            (inside.gateways, inside.gateway) = (inside.gateways + 1, None);
            if world.rng.bool() {
                inside.guests.values_mut().for_each(|guest| guest.machine.kill());
                inside.guests.values_mut().for_each(|guest| guest.machine.restart_agent());
                world.operator = Process::new(&world.store);
            }
            "and all others lose their gateway, and maybe their power"
        }
        9 if !std::mem::replace(&mut world.has_aged, true) => {
            (world.pass(Duration::from_hours(250 * 24)), "and all others are 250 days older").1
        }
        10 if can_spare && has_joined => {
            ((guest.machine.has_stopped_kubelet, guest.grace) = (true, 10), "has its kubelet stopped").1
        }
        _ => (inside.blocks_drains = true, "and all others resist a drain").1,
    };
    tell(|| format!("== {} {what}", vm.spec.node_name));
}

pub fn take_faults_away(world: &mut World) {
    world.store.faults.clear();
    world.quota = None;
    world.set(|spec| (spec.paused, spec.power_state) = (false, PowerState::Running));
}

/// The user lifts a disruption budget that holds a drain up. Where the status says that nestkube has given up on a
/// node, the user deletes its NodeVM, as the manual says.
pub fn follow_advice(world: &mut World) {
    world.inside.blocks_drains = false;
    let status = world.store.cluster.as_ref().and_then(|cluster| cluster.status.as_ref());
    let Some(nodes) = status.and_then(|status| conditions::find(&status.conditions, "NodesReady")) else { return };
    let is_hopeless = |vm: &&Arc<NodeVM>| {
        let guest = &world.inside.guests[vm.uid_str()];
        let is_down = !guest.kubelet_works() || !guest.machine.has_disk() || guest.machine.is_hung;
        match Reason::parse(&nodes.reason).unwrap() {
            Reason::InitFailed | Reason::JoinFailed => has_given_up(vm) && !vm.is_provisioned(),
            Reason::RepairHalted => is_down && can_spare(world, vm),
            Reason::DiskLost => is_down && (!vm.is_provisioned() || nodes.message.contains("not repaired")),
            _ => false,
        }
    };
    let is_named = |vm: &&Arc<NodeVM>| nodes.message.starts_with(&vm.spec.node_name);
    if let Some(vm) = world.store.vms.iter().filter(is_named).find(is_hopeless).cloned() {
        tell(|| format!("== the user deletes {}", vm.spec.node_name));
        world.inside.may_lose_volumes |= world.inside.guests[vm.uid_str()].has_volumes;
        world.doomed.insert(vm.uid_str().into());
        world.store.delete(&*vm, world.now);
    }
}
