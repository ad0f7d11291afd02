//! What happens on the host and inside the cluster: the gateway, the guests' tasks, etcd, the volumes and the Nodes.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;

use super::*;
use crate::{
    agent::simulated::{Machine, Outcome},
    api::{
        addressing::Slot,
        names::slot_of,
        node_vm::{Task, TaskStatus},
        ports::BoundPort,
        site::{ClusterSite, ClusterSiteStatus},
    },
    nested::{nodes, services::ServiceView},
};

#[derive(Clone, Default)]
pub struct Guest {
    pub machine: Machine,
    /// With the boot in which it began, and its peers.
    task: Option<(TaskStatus, u32, Vec<Slot>)>,
    pub has_kubelet: bool,
    pub has_api_server: bool,
    /// Its kubelet never becomes Ready again.
    pub is_broken: bool,
    /// For how many more looks its Node stays Ready without a kubelet.
    pub grace: u32,
    /// Its host is down.
    pub is_cut_off: bool,
    pub has_volumes: bool,
    pub is_exporting: bool,
    pub is_serving: bool,
    /// The names in its API server's certificate, besides kubeadm's own.
    pub cert_sans: Vec<String>,
}

impl Guest {
    pub fn kubelet_works(&self) -> bool {
        !self.is_broken && !self.machine.has_stopped_kubelet
    }
}

#[derive(Clone)]
pub struct Member {
    pub uid: String,
    pub votes: bool,
}

#[derive(Clone, Default)]
pub struct Inside {
    /// By the NodeVM's UID.
    pub guests: BTreeMap<String, Guest>,
    pub etcd: BTreeMap<Slot, Member>,
    pub gateway: Option<(String, SiteNetwork)>,
    pub gateways: u32,
    /// The peers in each task Secret.
    pub payloads: BTreeMap<String, Vec<Slot>>,
    pub nodes: BTreeMap<String, Arc<Node>>,
    pub services: Vec<Arc<ServiceView>>,
    pub blocks_drains: bool,
    /// Whether a mishap has taken the volumes' server.
    pub may_lose_volumes: bool,
    addons: BTreeMap<String, String>,
}

impl Inside {
    pub fn wait(&mut self, time: Duration) {
        self.guests.values_mut().for_each(|guest| guest.machine.wait(time));
    }

    /// Takes over etcd's members and all that the cluster's API stores.
    pub fn take_api_state_of(&mut self, other: &Self) {
        let Self { etcd, nodes, services, addons, .. } = other.clone();
        (self.etcd, self.nodes, self.services, self.addons) = (etcd, nodes, services, addons);
    }

    pub fn is_reached(&self, slot: Slot, uid: &str) -> bool {
        let is_linked = self.gateway.as_ref().is_some_and(|it| it.1.partitions.iter().all(|it| it.slot != slot));
        is_linked && self.guests.get(uid).is_some_and(|guest| guest.machine.works() && !guest.is_cut_off)
    }

    /// Whether the voters that pass `test` are a majority, once `without` is none.
    pub fn is_majority(&self, without: Option<Slot>, test: impl Fn(Slot, &str) -> bool) -> bool {
        let voters = || self.etcd.iter().filter(|(slot, member)| member.votes && Some(**slot) != without);
        voters().filter(|(slot, member)| test(**slot, &member.uid)).count() * 2 > voters().count()
    }

    fn has_quorum(&self, without: Option<Slot>) -> bool {
        self.is_majority(without, |slot, uid| self.is_reached(slot, uid))
    }

    fn serves(&self, slot: Slot) -> bool {
        let works = |it: &Member| self.is_reached(slot, &it.uid) && self.guests[&it.uid].has_api_server;
        self.etcd.get(&slot).is_some_and(works) && self.has_quorum(None)
    }

    fn api_is_up(&self) -> bool {
        self.gateway.as_ref().is_some_and(|it| it.1.control_plane_slots.iter().any(|slot| self.serves(*slot)))
    }

    pub fn apply(&mut self, action: Action) {
        match action {
            Action::ApplyAddon(addon) => drop(self.addons.insert(addon.name.into(), addon.digest())),
            Action::DeleteNode(node) => drop(self.nodes.remove(&node.name_any())),
            Action::PatchNode(seen, patch) => {
                let Some(node) = self.nodes.get_mut(&seen.name_any()).map(Arc::make_mut) else { return };
                let patch: Node = from_value(patch).unwrap();
                node.spec.get_or_insert_default().taints = None;
                k8s_openapi::DeepMerge::merge_from(node, patch);
            }
            Action::GiveAddress(key, address) => {
                for service in self.services.iter_mut().filter(|service| service.key == key) {
                    Arc::make_mut(service).address = Some(address.to_string());
                }
            }
            other => panic!("no history calls for {other:?}"),
        }
    }

    /// The part of a task that others see before it has ended.
    fn begin(&mut self, vm: &NodeVM, kind: TaskKind) {
        let (slot, uid) = (vm.spec.slot, vm.uid_str());
        if kind == TaskKind::JoinControlPlane && self.has_quorum(None) {
            let has_no_learner = self.etcd.values().all(|member| member.votes);
            if has_no_learner && !self.etcd.contains_key(&slot) {
                self.etcd.insert(slot, Member { uid: uid.into(), votes: false });
            }
        }
    }

    /// Whether the task succeeds, or `None` while it waits.
    fn finish(&mut self, vm: &NodeVM, task: &Task, peer: Option<Slot>, server: Option<&Guest>) -> Option<bool> {
        let (slot, uid) = (vm.spec.slot, vm.uid_str());
        let needs_api = [TaskKind::Join, TaskKind::JoinControlPlane, TaskKind::RemoveMember, TaskKind::ServeStorage];
        if needs_api.contains(&task.kind) && !(self.api_is_up() && self.is_reached(slot, uid)) {
            return None;
        }
        self.begin(vm, task.kind);
        let mut guest = self.guests[uid].clone();
        match task.kind {
            TaskKind::Init => {
                assert!(self.etcd.values().all(|member| member.uid == uid), "a second cluster is initialized");
                self.etcd.insert(slot, Member { uid: uid.into(), votes: true });
                (guest.has_api_server, guest.has_volumes, guest.is_serving) = (true, true, true);
            }
            TaskKind::Join if self.nodes.contains_key(&vm.spec.node_name) && !guest.has_kubelet => return Some(false),
            TaskKind::JoinControlPlane => match self.etcd.get_mut(&slot).filter(|member| member.uid == uid) {
                Some(member) => (member.votes, guest.has_api_server) = (true, true),
                None => return Some(false),
            },
            // As etcd does by itself.
            TaskKind::RemoveMember if !self.etcd.contains_key(&slot) || !self.has_quorum(peer) => return Some(false),
            TaskKind::RemoveMember => drop(self.etcd.remove(&peer.unwrap())),
            TaskKind::ExportStorage => (guest.is_exporting, guest.is_serving) = (true, false),
            TaskKind::FetchStorage => match server.filter(|it| it.is_exporting && it.machine.works() && !it.is_cut_off)
            {
                Some(server) => guest.has_volumes = server.has_volumes,
                None => return Some(false),
            },
            TaskKind::ServeStorage => guest.is_serving = true,
            _ => {}
        }
        guest.has_kubelet |= task.kind.provisions();
        self.guests.insert(uid.into(), guest);
        Some(true)
    }
}

/// The gateways of all hosts count as one.
pub fn run_gateway(world: &mut World, site: &ClusterSite) {
    if !hosts::is_up(world, &site.spec.host) {
        return;
    }
    if site.is_deleting() {
        world.inside.gateway.take_if(|_| world.store.sites.len() == 1);
        return world.store.set_finalizer(site, false);
    }
    world.inside.gateway = Some((world.inside.gateways.to_string(), site.spec.network.clone()));
    let (slots, before) = (&site.spec.network.control_plane_slots, site.status.clone().unwrap_or_default());
    let bind = |port: &crate::api::ports::SitePort| BoundPort {
        protocol: port.protocol,
        node_port: port.node_port,
        host_port: port.host_port,
        address: Some(([127, 0, 0, 1], port.host_port.unwrap_or(port.node_port)).into()),
        problem: None,
    };
    let secret = &site.spec.access_secret_name;
    let status = ClusterSiteStatus {
        observed_generation: site.generation(),
        ready: true,
        name_service: Some(site.spec.network.name_service()),
        api_address: Some(([127, 0, 0, 1], 1).into()),
        access_address: Some(([127, 0, 0, 1], 2).into()),
        access_installed: before.access_installed
            || world.store.secrets.of_tasks.iter().any(|it| it.name.starts_with(secret)),
        failing_api_servers: slots.iter().copied().filter(|it| slots.len() > 1 && !world.inside.serves(*it)).collect(),
        ports: site.spec.ports.iter().map(bind).collect(),
        ..ClusterSiteStatus::default()
    };
    if status != before {
        world.store.write(site, |site| site.status = Some(status));
    }
}

pub fn run_agent(world: &mut World, vm: &NodeVM) {
    while !world.happens(12) {
        let guest = world.inside.guests.entry(vm.uid_str().into()).or_default();
        match guest.machine.step(vm, world.inside.gateway.clone()) {
            Outcome::Acted => world.store.version += 1,
            Outcome::Report(status) if vm.status.as_ref() == Some(&*status) => return,
            Outcome::Report(status) => {
                tell(|| format!("  {} is {:?} {:?}", vm.spec.node_name, status.state, status.reason));
                world.store.write(vm, |vm| vm.status = Some(*status));
                return;
            }
            Outcome::Ended { keeps_disk } => return end_vm(world, vm, keeps_disk),
        }
    }
    tell(|| "the agent crashes".into());
    world.inside.guests.values_mut().for_each(|guest| guest.machine.restart_agent());
}

pub fn end_vm(world: &mut World, vm: &NodeVM, keeps_disk: bool) {
    if !keeps_disk {
        rules::check_destruction(world, vm);
    }
    world.inside.guests.remove(vm.uid_str());
    world.store.set_finalizer(vm, false);
}

pub fn run_guest(world: &mut World, vm: &NodeVM) {
    let (uid, is_unlucky) = (vm.uid_str(), world.happens(15));
    let Some(guest) = world.inside.guests.get_mut(uid) else { return };
    let Some(task) = guest.machine.run() else { return };
    let (boot, known) = (guest.machine.boots, guest.task.clone().filter(|it| it.0.id == task.id));
    let (state, peers) = match known {
        None => {
            let Some(peers) = world.inside.payloads.get(&task.secret_name).cloned() else { return };
            // The files are in place long before the task ends, and stay if it fails. kubeadm keeps those that it finds.
            if task.sets_cert_sans || task.kind.provisions() && guest.cert_sans.is_empty() {
                guest.cert_sans = task.cert_sans.clone();
            }
            world.inside.begin(vm, task.kind);
            (TaskState::Running, peers)
        }
        Some((status, _, peers)) if status.state != TaskState::Running => (status.state, peers),
        Some((_, began, peers)) if began != boot || is_unlucky && task.attempt == 1 => (TaskState::Failed, peers),
        Some((.., peers)) => {
            let peer = peers.first().copied();
            let server = world.store.vms.iter().find(|vm| Some(vm.spec.slot) == peer);
            let server = server.and_then(|vm| world.inside.guests.get(vm.uid_str())).cloned();
            let ended = world.inside.finish(vm, &task, peer, server.as_ref());
            tell(|| format!("  {} ends {:?}: {ended:?}", vm.spec.node_name, task.kind));
            (ended.map_or(TaskState::Running, |ok| if ok { TaskState::Succeeded } else { TaskState::Failed }), peers)
        }
    };
    let status = TaskStatus { id: task.id, state, step: String::new(), last_lines: None, milliseconds: None };
    let guest = world.inside.guests.get_mut(uid).unwrap();
    guest.machine.tell(status.clone());
    guest.task = Some((status, boot, peers));
}

/// Kubelets register and report, and a Node without one stops being Ready.
pub fn run_node_controller(world: &mut World) {
    if !world.inside.api_is_up() {
        return;
    }
    let mut readiness = BTreeMap::from_iter(world.inside.nodes.keys().map(|name| (name.clone(), false)));
    for vm in world.store.vms.iter().filter(|vm| world.inside.is_reached(vm.spec.slot, vm.uid_str())) {
        let guest = &world.inside.guests[vm.uid_str()];
        let seems_ready = guest.kubelet_works() || guest.grace > 0 && !guest.is_broken;
        readiness.extend(guest.has_kubelet.then(|| (vm.spec.node_name.clone(), seems_ready)));
    }
    world.inside.guests.values_mut().for_each(|guest| guest.grace = guest.grace.saturating_sub(1));
    for (name, is_ready) in readiness {
        let new = || object("Node", &name, json!({}), json!({}));
        let node = world.inside.nodes.entry(name.clone()).or_insert_with(new);
        if nodes::readiness(node).is_ok() != is_ready || node.status == Some(Default::default()) {
            let ready = json!({"type": "Ready", "status": if is_ready { "True" } else { "Unknown" }});
            let addresses = json!([{"type": "InternalIP", "address": DEFAULT_RANGES.node(slot_of(&name).unwrap())}]);
            Arc::make_mut(node).status = from_value(json!({"conditions": [ready], "addresses": addresses})).unwrap();
            world.store.version += 1;
        }
    }
}

pub fn view(world: &World, draining: &BTreeSet<String>) -> View {
    let (inside, name_service) = (&world.inside, world.store.sites.iter().find_map(|it| it.status.as_ref()));
    if !inside.api_is_up() {
        return View { api: ApiState::Failing("no answer".into()), ..View::default() };
    }
    let new_service = Check::NewService { name: String::new(), address: DEFAULT_RANGES.api_service() };
    let checks = [Check::Service { tcp: false }, Check::Service { tcp: true }, Check::Gateway, new_service];
    let probe = NodeProbe {
        at: Some(world.now),
        results: checks.map(|check| CheckResult { check, failure: None, seconds: 0.0 }).into(),
        name_service: name_service.and_then(|status| status.name_service.clone()),
        silence: None,
    };
    let drain = if inside.blocks_drains { DrainState::Waiting("a budget".into()) } else { DrainState::Done };
    View {
        api: ApiState::Answering,
        nodes: inside.nodes.clone(),
        dns_pods: Vec::from_iter(inside.addons.get("coredns").map(|_| PodView { ready: true, ..PodView::default() })),
        addons: inside.addons.clone(),
        probes: inside.nodes.keys().map(|name| (name.clone(), probe.clone())).collect(),
        probed: true,
        drains: draining.iter().map(|name| (name.clone(), drain.clone())).collect(),
        services: inside.services.clone(),
        lost_volumes: Some(Vec::new()),
        ..View::default()
    }
}
