//! A host cluster: hosts that are drained, lost and come back, and the Pods and the Service that the operator makes there.

use k8s_openapi::api::core::v1::Service;
use kube::ResourceExt;

use super::*;
use crate::{
    api::{ids::HostName, vm_host::Tombstone},
    operator::{
        cluster::manifests::{self, WantedPod},
        summaries::{NodeSummary, PodState, PodSummary, ServiceSummary},
    },
};

const LOST_AFTER: Duration = Duration::from_secs(340);

#[derive(Clone, Default)]
pub struct SimulatedHost {
    pub name: HostName,
    down_since: Option<Timestamp>,
    is_cordoned: bool,
    is_draining: bool,
    tombstones: Vec<Tombstone>,
}

impl SimulatedHost {
    fn presence(&self, now: Timestamp) -> Presence {
        match self.down_since {
            None => Presence::Alive,
            Some(since) if now < since + LOST_AFTER => Presence::Silent,
            Some(_) => Presence::Lost,
        }
    }

    pub fn observed(&self, model: &Host, now: Timestamp) -> Host {
        Host {
            name: self.name.clone(),
            presence: self.presence(now),
            node: Some(NodeSummary { is_cordoned: self.is_cordoned, ..NodeSummary::default() }.into()),
            is_draining: self.is_draining,
            tombstones: self.tombstones.clone(),
            status: model.status.clone(),
        }
    }
}

pub fn with_address(service: &Service) -> Option<Arc<ServiceSummary>> {
    Some(ServiceSummary { address: Some([10, 0, 0, 1].into()), ..ServiceSummary::of(service) }.into())
}

/// A spread cluster on six hosts, which five control-plane nodes need for a rolling change.
pub fn on_hosts(control_planes: u32, workers: u32) -> World {
    let mut world = World::new(control_planes, workers);
    world.hosts =
        ["a", "b", "c", "d", "e", "f"].map(|name| SimulatedHost { name: name.into(), ..Default::default() }).into();
    let cluster = Arc::make_mut(world.store.cluster.as_mut().unwrap());
    cluster.spec.placement = from_value(json!({"policy": "Spread"})).unwrap();
    world.operator = Process::new(&world.store);
    world
}

/// A packed cluster, which has one other host to move to.
pub fn on_two_hosts(control_planes: u32, workers: u32) -> World {
    let hosts = ["a", "b"].map(|name| SimulatedHost { name: name.into(), ..Default::default() }).into();
    World { hosts, ..World::new(control_planes, workers) }
}

pub fn is_up(world: &World, host: &str) -> bool {
    world.hosts.iter().all(|it| it.name != host || it.down_since.is_none())
}

/// The scheduler takes the best of the hosts that the Pod may have, and the Pod runs at once.
pub fn create_pod(world: &mut World, observed: &Observed, wanted: &WantedPod) {
    let mut pod = manifests::pod(&observed.cluster, "system", observed.settings.pods.as_ref().unwrap(), wanted);
    if world.store.pods.iter().any(|other| other.name == pod.name_any()) {
        return;
    }
    let load =
        |host: &SimulatedHost| world.store.pods.iter().filter(|pod| pod.node.as_ref() == Some(&host.name)).count();
    let allowed = world.hosts.iter().filter(|host| wanted.hosts.contains(&host.name));
    let host = allowed.min_by_key(|host| (host.down_since.is_some(), host.is_cordoned, load(host))).unwrap();
    pod.spec.as_mut().unwrap().node_name = Some(host.name.to_string());
    pod.metadata.uid = Some(world.store.version.to_string());
    pod.metadata.creation_timestamp = Some(conditions::api_time(world.now));
    world.store.pods.push(PodSummary { state: PodState::Running, ..PodSummary::of(&pod).unwrap() }.into());
}

/// What `operator::hosts` does for the deletions that wait for a lost host.
pub fn finish_deletions(world: &mut World) {
    for index in 0..world.hosts.len() {
        let (name, presence) = (world.hosts[index].name.clone(), world.hosts[index].presence(world.now));
        if !presence.is_lost() {
            continue;
        }
        for vm in world.store.vms.clone().iter().filter(|vm| vm.spec.host == name && vm.is_deleting()) {
            world.hosts[index].tombstones.push(Tombstone { cluster_uid: None, slot: Some(vm.spec.slot) });
            guests::end_vm(world, vm, vm.given_up().is_some());
        }
        for site in world.store.sites.clone().iter().filter(|it| it.spec.host == name && it.is_deleting()) {
            world.store.set_finalizer(&**site, false);
        }
    }
}

fn set_up(world: &mut World, index: usize, is_up: bool) {
    let host = &mut world.hosts[index];
    host.down_since = (!is_up).then(|| host.down_since.unwrap_or(world.now));
    if is_up {
        host.tombstones.clear();
    }
    for vm in world.store.vms.iter().filter(|vm| vm.spec.host == host.name) {
        world.inside.guests.entry(vm.uid_str().into()).or_default().is_cut_off = !is_up;
    }
    world.store.version += 1;
}

pub fn befall_a_host(world: &mut World) {
    let Some(vm) = world.rng.choice(&world.store.vms) else { return };
    let (index, choice) = (world.hosts.iter().position(|it| it.name == vm.spec.host).unwrap(), world.rng.u8(..8));
    let host = &mut world.hosts[index];
    let what = match choice {
        0 => (host.is_cordoned = true, "is cordoned").1,
        1 | 2 => ((host.is_cordoned, host.is_draining) = (true, true), "is drained").1,
        3 => (restore_hosts(world), "and all others are back in service").1,
        4 => (set_up(world, index, false), "is down").1,
        _ => {
            set_up(world, index, false);
            world.pass(LOST_AFTER);
            "is lost"
        }
    };
    tell(|| format!("== host {} {what}", world.hosts[index].name));
}

pub fn restore_hosts(world: &mut World) {
    for index in 0..world.hosts.len() {
        (world.hosts[index].is_cordoned, world.hosts[index].is_draining) = (false, false);
        set_up(world, index, true);
    }
}
