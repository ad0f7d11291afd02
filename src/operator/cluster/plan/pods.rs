//! On a host cluster: a Pod for the gateway and for each VM. One that runs a process is never replaced.

use std::{sync::Arc, time::Duration};

use super::{Action, Planner, foundation::Ground};
use crate::{
    api::{addressing::Slot, conditions::Reason, names::Seat, node_vm::VmState},
    client::cache,
    operator::{
        cluster::manifests::WantedPod,
        facts::{PodFacts, PodState},
        notice::Notice,
        roster::Problem,
    },
};

const SHORTEST_LIFE: Duration = Duration::from_secs(10);

impl<'a> Planner<'a> {
    pub(super) fn pod(&self, seat: Seat) -> Option<&'a Arc<PodFacts>> {
        self.observed.pods.iter().find(|pod| pod.seat == seat)
    }

    /// Why the Pod of `subject` does not run. On bare metal, there is no such reason.
    pub(super) fn pod_problem(&self, seat: Seat, subject: &str) -> Option<Problem> {
        self.observed.settings.pods.as_ref()?;
        let (reason, message) = match self.pod(seat).map(|pod| &pod.state) {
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
    fn want_pod(&mut self, wanted: WantedPod, is_idle: bool) -> Option<&'a Arc<PodFacts>> {
        let settings = self.observed.settings.pods.as_ref()?;
        let Some(pod) = self.pod(wanted.seat()) else {
            self.act(Action::CreateHostPod(wanted));
            return None;
        };
        let is_misplaced = match &pod.node {
            Some(node) => !wanted.hosts.contains(node),
            None => pod.hosts_digest != wanted.hosts_digest(),
        };
        match &pod.state {
            PodState::Deleting => {}
            // A kubelet that rejects one Pod rejects the next as fast.
            PodState::Ended(_) if self.observed.now < pod.created + SHORTEST_LIFE => self.wake_in(SHORTEST_LIFE),
            PodState::Ended(cause) => {
                let notice =
                    Notice::warning("PodReplaced", format!("replacing the Pod {}, which ended. {cause}", pod.name));
                self.announce(Action::DeleteHostPod(pod.clone()), notice);
            }
            _ if is_misplaced || is_idle && pod.digest != wanted.digest(settings) => {
                self.act(Action::DeleteHostPod(pod.clone()));
            }
            _ => return Some(pod),
        }
        None
    }

    /// The Node that the scheduler has chosen for the control plane's Pod.
    pub(super) fn schedule(&mut self, wanted: WantedPod) -> Result<String, Problem> {
        let seat = wanted.seat();
        self.want_pod(wanted, true).and_then(|pod| pod.node.clone()).ok_or_else(|| {
            let replaced = || Problem::wait(Reason::WaitingForPod, "the Pod of the control plane is being replaced");
            self.pod_problem(seat, "the control plane").unwrap_or_else(replaced)
        })
    }

    pub(super) fn pods(&mut self, ground: &Ground<'_>) {
        let hosts = vec![ground.host.name.clone()];
        let gateway_is_idle = self.pod(Seat::Gateway).is_some_and(|pod| pod.state != PodState::Running)
            && !ground.site.status.as_ref().is_some_and(|status| status.ready);
        self.want_pod(WantedPod { vm: None, hosts: hosts.clone() }, gateway_is_idle);
        for vm in self.observed.vms.iter().filter(|vm| !cache::is_deleting(&***vm) && !vm.is_to_rest()) {
            let wanted = WantedPod {
                vm: Some((vm.spec.slot, vm.spec.machine.clone(), vm.spec.accelerator)),
                hosts: hosts.clone(),
            };
            self.want_pod(wanted, vm.state() == VmState::Pending && !self.is_restoring());
        }
    }

    /// A Pod outlasts its VM, since it is through the Pod that the agent stops QEMU.
    pub(super) fn remove_spare_pods(&mut self) {
        let observed = self.observed;
        for pod in observed.pods.iter().filter(|pod| pod.state != PodState::Deleting) {
            let is_awaited = |slot: Slot| slot == Slot::FIRST && self.status.initialized_at.is_none();
            let is_spare = |slot: Slot| !is_awaited(slot) && observed.vms.iter().all(|vm| vm.spec.slot != slot);
            if matches!(pod.seat, Seat::Vm(slot) if is_spare(slot)) {
                self.act(Action::DeleteHostPod(pod.clone()));
            }
        }
    }
}
