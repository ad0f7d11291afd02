//! On a host cluster: a Pod for each gateway and for each VM. One that runs a process is never replaced.

use std::{sync::Arc, time::Duration};

use super::{Action, Planner, rollout::Group};
use crate::{
    api::{
        addressing::Slot,
        cluster::PowerState,
        conditions::Reason,
        names::ProcessRole,
        node_vm::VmState,
        placement::{Toleration, TolerationOperator},
    },
    k8s::cache,
    operator::{
        cluster::manifests::{Occupant, WantedPod},
        events::Event,
        problem::Problem,
        summaries::{PodState, PodSummary},
    },
};

const SHORTEST_LIFE: Duration = Duration::from_secs(10);

impl<'a> Planner<'a> {
    pub(super) fn pod(&self, role: ProcessRole) -> Option<&'a Arc<PodSummary>> {
        self.observed.pods.iter().find(|pod| pod.role == role)
    }

    pub(super) fn gateway_pod(&self, host: &str) -> Option<&'a Arc<PodSummary>> {
        self.observed.pods.iter().find(|pod| pod.role == ProcessRole::Gateway && pod.host.as_deref() == Some(host))
    }

    /// Why the Pod of `subject` does not run. On bare metal, there is no such reason.
    pub(super) fn pod_problem(&self, pod: Option<&Arc<PodSummary>>, subject: &str) -> Option<Problem> {
        self.observed.settings.pods.as_ref()?;
        let (reason, message) = match pod.map(|pod| &pod.state) {
            Some(PodState::Running) => return None,
            Some(PodState::Unschedulable(message)) => {
                (Reason::Unschedulable, format!("cannot be scheduled: {message}"))
            }
            Some(PodState::Failing(cause) | PodState::Ended(cause)) => {
                (Reason::PodNotRunning, format!("does not run: {cause}"))
            }
            Some(PodState::Deleting) => (Reason::WaitingForPod, "is being replaced".into()),
            Some(PodState::Starting) | None => (Reason::WaitingForPod, "is starting".into()),
        };
        Some(Problem::wait(reason, format!("the Pod of {subject} {message}")))
    }

    /// Creates or replaces a Pod, and returns it if it is to stay. `is_idle` says that nothing runs in it.
    fn want_pod(&mut self, wanted: WantedPod, is_idle: bool) -> Option<&'a Arc<PodSummary>> {
        let settings = self.observed.settings.pods.as_ref()?;
        let Some(pod) = wanted.site().map_or(self.pod(wanted.role()), |host| self.gateway_pod(host)) else {
            self.act(Action::CreateHostPod(wanted));
            return None;
        };
        let is_misplaced = match &pod.node {
            Some(node) => {
                !wanted.hosts.contains(node)
                    || self.observed.host(node).is_some_and(|it| !it.matches(&wanted.placement))
            }
            None => pod.hosts_digest != wanted.hosts_digest(),
        };
        match &pod.state {
            PodState::Deleting => {}
            // A kubelet that rejects one Pod rejects the next as fast.
            PodState::Ended(_) if self.observed.now < pod.created + SHORTEST_LIFE => self.wake_in(SHORTEST_LIFE),
            PodState::Ended(cause) => {
                let event =
                    Event::warning("PodReplaced", format!("replacing the Pod {}, which ended. {cause}", pod.name));
                self.act_with_event(Action::DeleteHostPod(pod.clone()), event);
            }
            _ if is_misplaced || is_idle && pod.digest != wanted.digest(settings) => {
                self.act(Action::DeleteHostPod(pod.clone()));
            }
            _ => return Some(pod),
        }
        None
    }

    /// The Node that the scheduler has chosen for the Pod of a VM that is yet to be created.
    pub(super) fn schedule(&mut self, wanted: WantedPod, subject: &str) -> Result<String, Problem> {
        let role = wanted.role();
        self.want_pod(wanted, true).and_then(|pod| pod.node.clone()).ok_or_else(|| {
            let replaced = || Problem::wait(Reason::WaitingForPod, format!("the Pod of {subject} is being replaced"));
            self.pod_problem(self.pod(role), subject).unwrap_or_else(replaced)
        })
    }

    /// The slots of a group's Pods that have gone ahead of their VMs, with those first that have a host.
    pub(super) fn scouts(&self, group: &Group<'_>) -> Vec<Slot> {
        let own = |pod: &&Arc<PodSummary>| pod.group.as_deref() == Some(group.id()) && pod.state != PodState::Deleting;
        let slot = |pod: &Arc<PodSummary>| match pod.role {
            ProcessRole::Vm(slot) if self.is_vacant(slot) => Some((pod.node.is_none(), slot)),
            _ => None,
        };
        let mut found = Vec::from_iter(self.observed.pods.iter().filter(own).filter_map(slot));
        found.sort();
        found.into_iter().map(|(_, slot)| slot).take(group.missing()).collect()
    }

    /// A cordon keeps new and sleeping nodes away. Those in service need their Pods until they have moved.
    fn despite_cordon(&self, is_in_service: bool) -> Option<Toleration> {
        (is_in_service && self.status.first_ready_at.is_some() && !self.status.has_slept).then(|| Toleration {
            key: "node.kubernetes.io/unschedulable".into(),
            operator: TolerationOperator::Exists,
            value: None,
            effect: None,
        })
    }

    pub(super) fn pods(&mut self, groups: &[Group<'_>]) {
        let observed = self.observed;
        if observed.settings.pods.is_none() {
            return;
        }
        let mut tolerations = Vec::from_iter(groups.iter().flat_map(|group| group.placement.tolerations.clone()));
        tolerations.dedup();
        tolerations.extend(self.despite_cordon(true));
        for site in self.open_sites() {
            let (host, is_entrance) = (&site.spec.host, self.is_entrance(site));
            let (pod, report) = (self.gateway_pod(host), site.status.clone().unwrap_or_default());
            if let Some(pod) = pod.filter(|pod| pod.is_entrance != Some(is_entrance)) {
                self.act(Action::SetEntrance(pod.clone(), is_entrance));
            }
            let is_idle = report.outdated || pod.is_some_and(|pod| pod.state != PodState::Running) && !report.ready;
            if !observed.presence(host).is_lost() {
                self.want_pod(WantedPod::on(host, Occupant::Gateway { is_entrance }, tolerations.clone()), is_idle);
            }
        }
        for vm in observed.vms.iter().filter(|vm| !cache::is_deleting(&***vm) && !vm.is_to_rest()) {
            let (spec, group) = (&vm.spec, Group::id_of(vm).into());
            let occupant =
                Occupant::Vm { slot: spec.slot, group, machine: spec.machine.clone(), accelerator: spec.accelerator };
            if !observed.presence(&spec.host).is_lost() {
                let mut tolerations = self.placement_of(vm).tolerations;
                tolerations.extend(self.despite_cordon(vm.is_provisioned()));
                let wanted = WantedPod::on(&spec.host, occupant, tolerations);
                self.want_pod(wanted, vm.state() == VmState::Pending && !self.is_restoring());
            }
        }
    }

    /// A Pod outlasts its VM or site, since it is through the Pod that the agent stops the process.
    pub(super) fn remove_spare_pods(&mut self, groups: &[Group<'_>]) {
        let observed = self.observed;
        let is_growing =
            observed.cluster.spec.power_state != PowerState::Stopped && !self.is_to_sleep() && !self.has_expired();
        let mut awaited = Vec::from_iter(groups.iter().filter(|_| is_growing).flat_map(|group| self.scouts(group)));
        awaited.extend(self.status.initialized_at.is_none().then_some(Slot::FIRST));
        for pod in observed.pods.iter().filter(|pod| pod.state != PodState::Deleting) {
            let is_spare = match pod.role {
                ProcessRole::Vm(slot) => !awaited.contains(&slot) && observed.vms.iter().all(|vm| vm.spec.slot != slot),
                ProcessRole::Gateway => observed.sites.iter().all(|site| pod.host.as_ref() != Some(&site.spec.host)),
            };
            if is_spare {
                self.act(Action::DeleteHostPod(pod.clone()));
            }
        }
    }
}
