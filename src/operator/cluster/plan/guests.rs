//! What happens inside the VMs: kubeadm's tasks and their Secrets, and the Nodes that they make.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::api::core::v1::Taint;

use super::{Action, Planner, certificates::wanted_cert_sans, foundation::Ground, machines::is_leaving};
use crate::{
    api::{
        addressing::Slot,
        cluster::Schedulable,
        conditions::{Reason, api_time, shorten},
        names::POOL_LABEL,
        node_vm::{NodeVM, Task, TaskKind, TaskState, VmState},
    },
    k8s::cache,
    kubeadm::{ClusterSettings, NodeSettings, registry_config::RegistryConfig},
    nested::{ApiState, addons::Addon, nodes},
    operator::{events::Event, problem::Problem},
};

pub const MAX_TRIES: u32 = 3;

/// Names the step at which a node's task failed, and quotes its last lines.
pub fn task_failure(vm: &NodeVM) -> Option<String> {
    let task = vm.task_status().filter(|task| task.state == TaskState::Failed)?;
    Some(format!("failed at \"{}\":\n{}", task.step, task.last_lines.as_deref().unwrap_or_default()))
}

pub fn has_given_up(vm: &NodeVM) -> bool {
    vm.task_state() == Some(TaskState::Failed) && vm.spec.task.iter().any(|task| task.attempt >= MAX_TRIES)
}

impl Planner<'_> {
    pub(super) fn wanted_node(&self, vm: &NodeVM) -> nodes::Wanted {
        let pod_subnet = self.resolved.ranges.pod_subnet(vm.spec.slot);
        let Some(owner) = &vm.spec.pool else {
            let tainted = match self.observed.cluster.spec.control_plane.schedulable {
                Schedulable::Auto => self.wanted_workers() > 0,
                Schedulable::Always => false,
                Schedulable::Never => true,
            };
            return nodes::Wanted {
                labels: BTreeMap::new(),
                taints: Vec::from_iter(tainted.then(nodes::control_plane_taint)),
                pod_subnet,
            };
        };
        let mut template = self.template_of(vm);
        template.labels.insert(POOL_LABEL.into(), owner.name.clone());
        let taints = template.taints.into_iter().map(|taint| Taint {
            key: taint.key,
            value: taint.value,
            effect: format!("{:?}", taint.effect),
            time_added: None,
        });
        nodes::Wanted { labels: template.labels, taints: taints.collect(), pod_subnet }
    }

    pub(super) fn new_task(&self, vm: &NodeVM, kind: TaskKind) -> Task {
        let slot = vm.spec.slot;
        Task {
            id: format!("{}-{}", format!("{kind:?}").to_lowercase(), &self.new_id(&format!("task {slot}"))[..12]),
            kind,
            secret_name: format!("task-{}", self.new_id(&format!("secret {slot}"))),
            attempt: 1,
            peer: None,
            created_at: Some(api_time(self.observed.now)),
            previous_failure: None,
            settings: vm.confirmed_settings(),
            cert_sans: vm.cert_sans().to_vec(),
            sets_cert_sans: false,
        }
    }

    pub(super) fn has_addon(&self, addon: &Addon) -> bool {
        self.observed.nested.addons.get(addon.name) == Some(&addon.digest())
    }

    pub(super) fn want_addon(&mut self, addon: Addon) {
        if !self.has_addon(&addon) {
            self.act(Action::ApplyAddon(addon));
        }
    }

    pub(super) fn guests(&mut self, ground: &Ground<'_>) {
        let observed = self.observed;

        for vm in observed.vms.iter().filter(|vm| !is_leaving(vm) && !vm.is_provisioned()) {
            if !self.is_sent_away(vm) {
                self.provision(ground, vm);
            }
        }
        self.task_secrets(ground);
        if observed.nested.api == ApiState::Answering {
            self.want_addon(Addon::admin_access(cache::uid(&*observed.cluster)));
        }
        if !self.api_is_up() {
            return;
        }
        for (name, node) in &observed.nested.nodes {
            match observed.vms.iter().find(|vm| vm.spec.node_name == *name && !cache::is_deleting(&***vm)) {
                Some(vm) if is_leaving(vm) || !vm.has_begun() => {}
                Some(vm) => {
                    if let Some(patch) = nodes::patch(node, &self.wanted_node(vm)) {
                        self.act(Action::PatchNode(node.clone(), patch));
                    }
                }
                // Others were joined by someone else, and are left alone.
                None if nodes::is_ours(node, &self.resolved.ranges) => self.act(Action::DeleteNode(node.clone())),
                None => {}
            }
        }
    }

    /// Gives a node its init or join, or the next try of it.
    fn provision(&mut self, ground: &Ground<'_>, vm: &Arc<NodeVM>) {
        let failure = task_failure(vm);
        let attempt = vm.spec.task.as_ref().map_or(1, |task| task.attempt + u32::from(!vm.task_was_interrupted()));
        if vm.spec.task.is_some() && failure.is_none() || attempt > MAX_TRIES || self.registry_config.is_none() {
            return;
        }
        let cert_sans = match (&vm.spec.task, wanted_cert_sans(&self.observed.cluster.spec, &self.status)) {
            _ if !vm.is_control_plane() => Vec::new(),
            // kubeadm keeps the certificate of an earlier try, and fails if that lacks a name.
            (Some(earlier), _) => earlier.cert_sans.clone(),
            (None, Some(wanted)) => wanted,
            (None, None) => return,
        };
        let kind = match vm.spec.slot {
            Slot::FIRST => TaskKind::Init,
            _ if vm.is_control_plane() => TaskKind::JoinControlPlane,
            _ => TaskKind::Join,
        };
        if kind != TaskKind::Init {
            // The token's time starts now, so both sides must be able to use it.
            if !self.api_is_up() || vm.state() != VmState::Running {
                return;
            }
            // kubeadm will not take the name of a Node that an earlier try, or an earlier VM in this slot, left.
            let is_own = kind == TaskKind::JoinControlPlane && vm.has_begun();
            if let Some(stale) = self.observed.nested.nodes.get(&vm.spec.node_name).filter(|_| !is_own) {
                if nodes::is_ours(stale, &self.resolved.ranges) {
                    return self.act(Action::DeleteNode(stale.clone()));
                }
                let message = format!(
                    "the cluster has a Node {} that nestkube did not make; delete or rename it",
                    vm.spec.node_name
                );
                return self.upkeep.push(Problem::stall(Reason::NameTaken, message));
            }
        }
        if kind == TaskKind::JoinControlPlane {
            // Its DaemonSets' pods must be of the version whose images it has.
            let has_addons = self.versioned_addons(ground).iter().all(|addon| self.has_addon(addon));
            if !has_addons || !self.admit_member(vm) {
                return;
            }
        }
        let task = Task {
            attempt,
            previous_failure: failure.as_ref().map(|text| shorten(text, 1500)),
            settings: self.settings_digest(),
            cert_sans,
            ..self.new_task(vm, kind)
        };
        let set = Action::SetTask(vm.clone(), task);
        match failure {
            Some(failure) => {
                self.act_with_event(set, Event::warning("TaskRetried", format!("{} {failure}", vm.spec.node_name)))
            }
            None => self.act(set),
        }
    }

    /// A task's Secret is made after its name is stored, and deleted once the task has ended.
    fn task_secrets(&mut self, ground: &Ground<'_>) {
        let observed = self.observed;
        let exists = |name: &str| observed.task_secrets.iter().any(|secret| secret.name == name);
        let address = |host: &str, name: &str| {
            let host = observed.host(host)?;
            Some((host.task_secret_name(name)?, host.status.public_key.clone()))
        };
        let mut in_use: Vec<String> = Vec::new();

        for site in self.open_sites().filter(|site| !site.status.as_ref().is_some_and(|it| it.access_installed)) {
            let name = &site.spec.access_secret_name;
            let Some((stored_name, recipient)) = address(&site.spec.host, name) else { continue };
            if !exists(&stored_name) {
                self.act(Action::CreateAccessSecret { name: name.clone(), recipient });
            }
            in_use.push(stored_name);
        }
        for vm in observed.vms.iter().filter(|vm| !cache::is_deleting(&***vm)) {
            let Some(task) = vm.open_task() else { continue };
            let Some((stored_name, recipient)) = address(&vm.spec.host, &task.secret_name) else { continue };
            let is_due = !exists(&stored_name) && (task.kind != TaskKind::Join || self.api_is_up());
            in_use.push(stored_name);
            let sets_registry_config =
                task.kind.provisions() || [TaskKind::Configure, TaskKind::ServeStorage].contains(&task.kind);
            let registry_config =
                if sets_registry_config { self.registry_config.clone() } else { Some(RegistryConfig::default()) };
            if let Some(registry_config) = registry_config.filter(|_| is_due) {
                let cluster = Box::new(ClusterSettings {
                    name: self.name(),
                    resolved: self.resolved.clone(),
                    registry_config,
                    image: self.image_of(vm).unwrap_or(&ground.image).clone(),
                    accelerator: vm.spec.accelerator,
                    is_alone: task.kind == TaskKind::Init && self.resolved.control_plane_replicas == 1,
                });
                let node = NodeSettings {
                    name: vm.spec.node_name.clone(),
                    slot: vm.spec.slot,
                    taints: self.wanted_node(vm).taints,
                    mounts: vm.spec.mounts.clone(),
                    peers: task.peer.map_or_else(
                        || self.status.etcd_members.iter().map(|it| it.slot).filter(|it| *it != vm.spec.slot).collect(),
                        |peer| vec![peer],
                    ),
                    serves_storage: vm.spec.slot == self.storage().slot,
                    cert_sans: task.cert_sans.clone(),
                };
                self.act(Action::CreateTaskSecret { task: task.clone(), cluster, node, recipient });
            }
        }
        for secret in observed.task_secrets.iter().filter(|secret| !in_use.contains(&secret.name)) {
            // A join whose Secret is only being sealed to another key still needs its token.
            let staying = || observed.vms.iter().filter(|vm| !cache::is_deleting(&***vm));
            let join =
                secret.join.clone().filter(|id| !staying().filter_map(|vm| vm.open_task()).any(|it| it.id == *id));
            if join.is_none() || self.api_is_up() {
                self.act(Action::DeleteTaskSecret { name: secret.name.clone(), join });
            }
        }
    }
}
