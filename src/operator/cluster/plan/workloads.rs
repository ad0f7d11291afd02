//! What a cluster gives its workloads: the user's manifests, the storage class, and the nodes' ways to pull images.

use super::{
    Action, Planner,
    foundation::Ground,
    guests::{MAX_TRIES, task_failure},
    machines::is_leaving,
};
use crate::{
    api::{
        cluster::KubeProxy,
        conditions::Reason,
        image::NodeImageInfo,
        node_vm::{NodeVM, Task, TaskKind, TaskState, VmState},
    },
    kubeadm::registry_config::RegistryConfig,
    nested::{Applying, addons::Addon},
    operator::{cluster::sources, problem::Problem},
};

impl Planner<'_> {
    /// An image of an earlier release runs all that it ran then.
    pub(super) fn image_problem(&self, image: &NodeImageInfo) -> Option<Problem> {
        let wanted = &self.observed.cluster.spec.workloads;
        let needs = [
            (wanted.storage.as_ref().is_some_and(|storage| storage.default_class), "storage.defaultClass"),
            (wanted.local_registry().is_some(), "registries.local"),
            (self.resolved.kube_proxy == KubeProxy::IPTables, "kubeProxy IPTables"),
        ];
        let (_, field) = needs.into_iter().find(|(is_set, _)| *is_set && !image.has_storage())?;
        let command = image.choice().build_command();
        let message = format!("{field} needs a newer node image; run `{command}`, and create the cluster anew");
        Some(Problem::stall(Reason::ImageTooOld, message))
    }

    /// Sets `self.registry_config`, unless the registry's name or a login is not known yet.
    pub(super) fn choose_registry_config(&mut self, ground: &Ground<'_>) {
        let wanted = &self.observed.cluster.spec.workloads;
        // A registry without a port holds back neither the nodes nor their other settings.
        let names =
            self.registry_names(ground).map_or_else(|why| (why.reason == Reason::PortTaken).then(Vec::new), Some);
        self.registry_config = (self.observed.sources.logins.as_ref().ok().zip(names)).map(|(logins, names)| {
            RegistryConfig::new(wanted, logins, &names, &self.resolved.ranges, &self.resolved.domain)
        });
    }

    pub(super) fn settings_digest(&self) -> Option<String> {
        self.registry_config.as_ref()?.digest()
    }

    /// Why a node that has joined does not have the wanted settings yet.
    pub(super) fn settings_problem(&self, vm: &NodeVM) -> Option<Problem> {
        let (name, task) = (&vm.spec.node_name, vm.spec.task.as_ref().filter(|task| task.kind == TaskKind::Configure));
        let updating = Problem::wait(Reason::UpdatingNodes, format!("setting the registries and proxy of {name}"));
        match (task, task_failure(vm)) {
            _ if self.registry_config.is_some() && vm.settings() != self.settings_digest().as_ref() => Some(updating),
            (Some(task), Some(failure)) if task.attempt >= MAX_TRIES => {
                Some(Problem::stall(Reason::ConfigureFailed, format!("{name} {failure}")))
            }
            (Some(_), _) if vm.task_state() != Some(TaskState::Succeeded) => Some(updating),
            _ => None,
        }
    }

    fn configure_nodes(&mut self) {
        let settings = self.settings_digest();
        let is_idle = |vm: &NodeVM| vm.is_provisioned() && vm.open_task().is_none() && vm.state() == VmState::Running;
        for vm in self.observed.vms.iter().filter(|vm| !is_leaving(vm) && is_idle(vm)) {
            if self.busy_nodes.contains(&vm.spec.slot) {
                continue;
            }
            let failed =
                vm.spec.task.as_ref().filter(|it| it.kind == TaskKind::Configure && task_failure(vm).is_some());
            let attempt = match failed {
                _ if vm.settings() != settings.as_ref() => 1,
                Some(task) if vm.task_was_interrupted() => task.attempt,
                Some(task) if task.attempt < MAX_TRIES => task.attempt + 1,
                _ => continue,
            };
            let task = Task { attempt, settings: settings.clone(), ..self.new_task(vm, TaskKind::Configure) };
            self.act(Action::SetTask(vm.clone(), task));
        }
    }

    fn manifests(&mut self) -> Option<Problem> {
        let wanted = match &self.observed.sources.manifests {
            Err(cause) => return Some(Problem::wait(Reason::SourceUnusable, cause)),
            Ok(wanted) => wanted,
        };
        let applying = self.observed.nested.manifests.as_ref();
        if wanted.is_none() {
            self.status.manifests_digest = None;
            if applying.is_some() {
                self.act(Action::ForgetManifests);
            }
            return None;
        }
        let progress = Some(Problem::wait(Reason::ApplyingManifests, "applying the manifests"));
        match applying.filter(|applying| Some(&applying.digest) == wanted.as_ref()) {
            Some(Applying { outcome: Some(Ok(())), .. }) => self.status.manifests_digest = wanted.clone(),
            Some(Applying { outcome: Some(Err(cause)), .. }) => {
                return Some(Problem::wait(Reason::ManifestFailed, format!("cannot apply {cause}")));
            }
            Some(_) => return progress,
            None if self.status.manifests_digest == *wanted => {}
            None if self.api_is_up() => {
                // What was applied before is about to be overwritten, in part at least.
                self.status.manifests_digest = None;
                self.act(Action::ApplyManifests);
                return progress;
            }
            None => return None,
        }
        None
    }

    /// Returns what keeps the nodes from counting as ready for work.
    pub(super) fn workloads(&mut self, ground: &Ground<'_>) -> Option<Problem> {
        let (observed, wanted) = (self.observed, &self.observed.cluster.spec.workloads);
        if self.registry_config.is_some() && self.image_problem(&ground.image).is_none() {
            self.configure_nodes();
        }
        let mut joined = observed.vms.iter().filter(|vm| !is_leaving(vm) && vm.is_provisioned());
        let is_served = self.control_plane().is_some_and(|vm| vm.is_provisioned())
            && joined.all(|vm| self.settings_problem(vm).is_none());
        self.status.registry =
            self.registry_names(ground).ok().filter(|_| is_served).and_then(|it| it.into_iter().next());

        let storage = Addon::storage(wanted.storage.clone().unwrap_or_default().default_class);
        let lacks_storage = self.api_is_up() && ground.image.has_storage() && !self.has_addon(&storage);
        if lacks_storage {
            self.want_addon(storage);
        }
        // Nothing tells when such an object is made.
        if observed.sources.logins.is_err() || observed.sources.manifests.is_err() {
            self.wake_in(sources::FRESH_FOR);
        }
        let of_logins =
            observed.sources.logins.as_ref().err().map(|cause| Problem::wait(Reason::SourceUnusable, cause));
        let unnamed =
            self.registry_config.is_none().then(|| Problem::wait(Reason::Publishing, "publishing the registry"));
        let of_storage = lacks_storage.then(|| Problem::wait(Reason::UpdatingNodes, "creating the storage class"));
        let problems = [self.image_problem(&ground.image), of_logins, self.manifests(), unnamed, of_storage];
        Problem::worst(problems.iter().flatten()).cloned()
    }
}
