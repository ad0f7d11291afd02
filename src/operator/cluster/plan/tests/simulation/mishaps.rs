//! What users do to a cluster, and what befalls it.

use kube::ResourceExt;

use super::{store::create, *};
use crate::{
    api::{
        cluster::{LocalClusterSpec, PowerState},
        conditions::Reason,
        fault::NodeFault,
        names::REPLACE_ANNOTATION,
        pool::{NodePool, RepairAction, Rollout},
        version::DEFAULT_VERSION,
    },
    nested::services::ServiceView,
    operator::cluster::state::{has_given_up, is_leaving},
};

impl World {
    fn pick<T: Clone>(&mut self, among: &[T]) -> T {
        among[self.rng.usize(..among.len())].clone()
    }

    fn any_vm(&mut self) -> Option<Arc<NodeVM>> {
        self.rng.choice(&self.store.vms).cloned()
    }

    pub fn set(&mut self, change: impl FnOnce(&mut LocalClusterSpec)) {
        if let Some(cluster) = self.store.cluster.clone() {
            self.store.respecify(&*cluster, |cluster| change(&mut cluster.spec));
            tell(|| format!("== the spec is {}", json!(self.store.cluster.as_ref().unwrap().spec)));
        }
    }

    fn edit_workers(&mut self) {
        let (choice, replicas, cpus) = (self.rng.u8(..7), self.rng.u32(..4), self.rng.u32(3..5));
        let (max_surge, max_unavailable) = self.pick(&[(1, 0), (0, 1), (1, 1), (2, 0), (0, 2)]);
        let node = self.any_vm().map(|vm| vm.spec.node_name.clone());
        self.set(|spec| {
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

    fn add_or_delete_a_pool(&mut self) {
        tell(|| "== the second pool comes or goes".into());
        let new: Arc<NodePool> = object("NodePool", "second", json!({"clusterName": "demo"}), Value::Null);
        match self.store.pools.iter().find(|pool| pool.name_any() == "second").cloned() {
            Some(pool) => self.store.delete(&*pool, self.now),
            None => create(&mut self.store.pools, &mut self.store.version, (*new).clone()),
        }
    }

    fn add_a_fault(&mut self) {
        let Some(vm) = self.any_vm() else { return };
        let (action, duration) =
            (self.pick(&["PowerOff", "Reset", "Pause", "Partition"]), self.pick(&[None, Some("20s")]));
        let spec =
            json!({"clusterName": "demo", "nodeName": vm.spec.node_name, "action": action, "duration": duration});
        tell(|| format!("== the fault {spec}"));
        let mut fault =
            Arc::unwrap_or_clone(object::<NodeFault>("NodeFault", &self.now.to_string(), spec, Value::Null));
        fault.metadata.finalizers = None;
        create(&mut self.store.faults, &mut self.store.version, fault);
    }

    fn publish_something(&mut self) {
        let (count, fixed) = (self.inside.services.len(), 30000 + self.rng.u16(..3));
        let spec = json!({"type": "LoadBalancer", "ports": [{"port": 80, "nodePort": 30000 + count}]});
        let service = json!({"metadata": {"name": format!("s{count}"), "namespace": "default"}, "spec": spec});
        self.inside.services.extend(ServiceView::of(&from_value(service).unwrap()).map(Arc::new));
        self.set(|spec| {
            spec.network.ports = from_value(json!([{"name": "a", "nodePort": fixed, "hostPort": 80}])).unwrap()
        });
    }

    fn set_a_quota(&mut self) {
        let spec =
            self.pick(&[json!({"cpus": 4}), json!({"cpus": 8}), json!({"memory": "8Gi"}), json!({"disk": "99Gi"})]);
        tell(|| format!("== the quota {spec}"));
        self.quota = Some(object("LocalClusterQuota", "quota", spec, Value::Null));
    }

    pub fn edit(&mut self) {
        let (replicas, power) = (self.pick(&[1, 1, 3, 3, 5]), self.rng.usize(..3));
        let power = [PowerState::Running, PowerState::Hibernated, PowerState::Stopped][power];
        match self.rng.u8(..30) {
            0..6 => self.edit_workers(),
            6..10 => self.set(|spec| spec.control_plane.replicas = Some(replicas)),
            10 | 11 => self.set(|spec| spec.kubernetes_version = Some(DEFAULT_VERSION.into())),
            12 | 13 => self.set(|spec| spec.power_state = power),
            14 => self.set(|spec| spec.paused ^= true),
            15 => self.add_or_delete_a_pool(),
            16 | 17 => self.add_a_fault(),
            18 => self.publish_something(),
            19 | 20 => {
                let Some((name, node)) = self.rng.choice(self.inside.nodes.iter_mut()) else { return };
                tell(|| format!("== {name} asks to be replaced"));
                Arc::make_mut(node).annotations_mut().insert(REPLACE_ANNOTATION.into(), "true".into());
            }
            21..24 => {
                let names = self.pick(&[&[][..], &["a.test"], &["a.test", "192.0.2.7"]]);
                self.set(|spec| spec.cert_sans = names.iter().map(|name| name.to_string()).collect());
            }
            24 | 25 => self.set(|spec| {
                spec.control_plane.repair.repair_action = Some(RepairAction::Replace);
                spec.workers.iter_mut().for_each(|it| it.template.repair = spec.control_plane.repair);
            }),
            26..29 => self.set_a_quota(),
            _ => {
                tell(|| "== the cluster is deleted".into());
                self.store.cluster.clone().into_iter().for_each(|cluster| self.store.delete(&*cluster, self.now));
            }
        }
    }

    /// No product survives the loss of etcd's majority, so that is not among the mishaps.
    fn can_spare(&self, vm: &NodeVM) -> bool {
        let is_given_up = |uid: &str| {
            self.store.vms.iter().any(|vm| cache::uid(&**vm) == uid && vm.given_up().is_some() && is_leaving(vm))
        };
        let is_well = |guest: &guests::Guest| guest.kubelet_works() && !guest.is_cut_off;
        let is_left = |slot, uid: &str| {
            slot != vm.spec.slot && self.is_whole(uid) && is_well(&self.inside.guests[uid]) && !is_given_up(uid)
        };
        // A member whose removal has been asked for may be gone at any moment.
        let tasks = self.store.vms.iter().filter_map(|vm| vm.open_task());
        let leaving = tasks.filter(|task| task.kind == TaskKind::RemoveMember).map(|task| task.peer);
        !vm.is_control_plane() || leaving.chain([None]).all(|without| self.inside.is_majority(without, is_left))
    }

    pub fn break_something(&mut self) {
        let (choice, Some(vm)) = (self.rng.u8(..12), self.any_vm()) else { return };
        let (can_spare, inside) = (self.can_spare(&vm), &mut self.inside);
        let Some(guest) = inside.guests.get_mut(cache::uid(&*vm)) else { return };
        let has_joined = vm.is_provisioned();
        let what = match choice {
            0 | 1 => (guest.machine.kill(), "is killed").1,
            2 => (guest.machine.is_hung = true, "hangs").1,
            3 | 4 if can_spare && has_joined => (guest.is_broken = true, "stays NotReady").1,
            5 | 6 if can_spare && vm.status.as_ref().is_some_and(|status| status.address.is_some()) => {
                inside.may_lose_volumes |= guest.has_volumes;
                (guest.machine.lose_disk(), "loses its disk").1
            }
            7 if can_spare => {
                inside.may_lose_volumes |= guest.has_volumes;
                self.doomed.insert(cache::uid(&*vm).into());
                (self.store.delete(&*vm, self.now), "is deleted by hand").1
            }
            8 => {
                (inside.gateways, inside.gateway) = (inside.gateways + 1, None);
                if self.rng.bool() {
                    inside.guests.values_mut().for_each(|guest| guest.machine.kill());
                    inside.guests.values_mut().for_each(|guest| guest.machine.restart_agent());
                    self.operator = Process::new(&self.store);
                }
                "and all others lose their gateway, and maybe their power"
            }
            9 if !std::mem::replace(&mut self.has_aged, true) => {
                (self.pass(Duration::from_hours(250 * 24)), "and all others are 250 days older").1
            }
            10 if can_spare && has_joined => {
                ((guest.machine.has_stopped_kubelet, guest.grace) = (true, 10), "has its kubelet stopped").1
            }
            _ => (inside.blocks_drains = true, "and all others resist a drain").1,
        };
        tell(|| format!("== {} {what}", vm.spec.node_name));
    }

    pub fn take_faults_away(&mut self) {
        self.store.faults.clear();
        self.quota = None;
        self.set(|spec| (spec.paused, spec.power_state) = (false, PowerState::Running));
    }

    /// The user lifts a disruption budget that holds a drain up. Where the status says that nestkube has given up on a
    /// node, the user deletes its NodeVM, as the manual says.
    pub fn follow_advice(&mut self) {
        self.inside.blocks_drains = false;
        let status = self.store.cluster.as_ref().and_then(|cluster| cluster.status.as_ref());
        let Some(nodes) = status.and_then(|status| conditions::find(&status.conditions, "NodesReady")) else { return };
        let is_hopeless = |vm: &&Arc<NodeVM>| {
            let guest = &self.inside.guests[cache::uid(&***vm)];
            let is_down = !guest.kubelet_works() || !guest.machine.has_disk() || guest.machine.is_hung;
            match Reason::parse(&nodes.reason).unwrap() {
                Reason::InitFailed | Reason::JoinFailed => has_given_up(vm) && !vm.is_provisioned(),
                Reason::RepairHalted => is_down && self.can_spare(vm),
                Reason::DiskLost => is_down && (!vm.is_provisioned() || nodes.message.contains("not repaired")),
                _ => false,
            }
        };
        let is_named = |vm: &&Arc<NodeVM>| nodes.message.starts_with(&vm.spec.node_name);
        if let Some(vm) = self.store.vms.iter().filter(is_named).find(is_hopeless).cloned() {
            tell(|| format!("== the user deletes {}", vm.spec.node_name));
            self.inside.may_lose_volumes |= self.inside.guests[cache::uid(&*vm)].has_volumes;
            self.doomed.insert(cache::uid(&*vm).into());
            self.store.delete(&*vm, self.now);
        }
    }
}
