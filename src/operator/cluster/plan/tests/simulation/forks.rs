//! A fork: a new cluster whose VMs start as copies of a hibernated cluster's.

use kube::ResourceExt;

use super::*;
use crate::{
    api::{addressing::Slot, cluster::PowerState},
    operator::cluster::observe::Origin,
};

/// Enough for a fork to become Ready in a rough world.
const MOST_ROUNDS: u32 = 200;

#[derive(Clone)]
pub struct Snapshot {
    pub origin: Origin,
    guests: BTreeMap<Slot, guests::Guest>,
    inside: Inside,
}

/// Hibernates a settled cluster, and takes its snapshot.
pub fn capture(world: &mut World) {
    world.set(|spec| spec.power_state = PowerState::Hibernated);
    (0..20).for_each(|_| world.round());
    assert!(world.store.vms.iter().all(|vm| vm.is_asleep()));
    let guest = |vm: &Arc<NodeVM>| (vm.spec.slot, world.inside.guests[vm.uid_str()].clone());
    let guests = world.store.vms.iter().map(guest).collect();
    world.snapshot = Some(Snapshot { origin: take_snapshot(world), guests, inside: world.inside.clone() });
}

/// The world in which a fork of this settled cluster has just been created, and the parent is gone.
pub fn fork(mut world: World) -> World {
    let mut spec = world.store.cluster.as_ref().unwrap().spec.clone();
    capture(&mut world);
    spec.from = from_value(json!({"snapshot": "saved"})).unwrap();
    let mut fork = World::new(1, 0).store;
    Arc::make_mut(fork.cluster.as_mut().unwrap()).spec = spec;
    world.store = Store { version: world.store.version, ..fork };
    world.operator = Process::new(&world.store);
    (world.inside.guests, world.inside.gateway) = Default::default();
    world
}

fn take_snapshot(world: &World) -> Origin {
    let (cluster, first) = (world.store.cluster.as_ref().unwrap(), &world.store.vms[0].spec);
    let status = cluster.status.as_ref().unwrap();
    let node = |vm: &Arc<NodeVM>| {
        json!({
            "slot": vm.spec.slot, "nodeName": vm.spec.node_name, "pool": vm.spec.pool.as_ref().map(|it| &it.name),
            "machine": vm.spec.machine, "certSANs": vm.cert_sans(),
        })
    };
    let source = json!({
        "clusterUID": "parent", "host": first.host, "image": first.image, "accelerator": first.accelerator,
        "caHash": status.ca_hash, "initializedAt": status.initialized_at, "resolved": status.resolved,
        "schedulable": "Auto", "egress": "Allow", "dns": cluster.spec.dns,
        "pools": Vec::from_iter(world.store.pools.iter().map(|pool| json!({"name": pool.name_any()}))),
        "nodes": Vec::from_iter(world.store.vms.iter().map(node)),
    });
    let ready = conditions::Verdict::yes(conditions::Reason::Ready, "").to_condition("Ready", &[], 1, world.now);
    let status = json!({"source": source, "conditions": [ready]});
    let snapshot = object("LocalClusterSnapshot", "saved", json!({"clusterName": "demo"}), status);
    Origin { snapshot, files: Some("files".into()), taken: Vec::new(), capture_under_way: None }
}

/// Gives each new VM of a fork the disk and the memory of the snapshot's node in its slot.
pub fn copy_snapshot_files(world: &mut World) {
    let Some(snapshot) = &world.snapshot else { return };
    if world.inside.guests.is_empty() {
        world.inside.take_api_state_of(&snapshot.inside);
    }
    for vm in world.store.vms.iter().filter(|vm| vm.spec.snapshot.is_some()) {
        let (slot, uid) = (vm.spec.slot, vm.uid_str());
        world.inside.guests.entry(uid.into()).or_insert_with(|| snapshot.guests[&slot].clone());
        world.inside.etcd.entry(slot).and_modify(|member| member.uid = uid.into());
    }
}

/// A fork's spec must agree with its snapshot until it has its VMs, so users edit it only once it is Ready.
pub fn wait_for_the_fork(world: &mut World) {
    for _ in 0..MOST_ROUNDS {
        if world.snapshot.is_none() || world.store.cluster.as_ref().unwrap().is("Ready") {
            return;
        }
        world.round();
    }
    panic!("the fork does not become Ready");
}
