//! Expiry, hibernation, stopping and waking up.

use std::sync::Arc;

use kube::ResourceExt;

use super::{Action, Planner, kept_disks, quota::usage_asleep};
use crate::{
    api::{
        Timestamp,
        cluster::{ExpiryAction, Phase, PowerState},
        conditions::{Reason, Verdict, api_time},
        names::{CLAIMED_AT, ProcessRole},
        node_vm::{Halt, NodeVM, VmState},
        quota::{QuotaTtls, Usage},
        units::{Size, Span},
    },
    k8s::cache,
    operator::{
        expiry::{self, Expiry, Lifetime},
        hosts::Presence,
        problem::Problem,
        summaries::PodState,
    },
};

fn runs(vm: &NodeVM) -> bool {
    !vm.is_at_rest() && (!vm.is_to_rest() || vm.state() != VmState::Pending)
}

impl<'a> Planner<'a> {
    pub(super) fn count_down(&mut self) {
        let (observed, cluster) = (self.observed, &*self.observed.cluster);
        let claimed = cache::annotation(cluster, CLAIMED_AT).and_then(|time| time.parse::<Timestamp>().ok());
        if let Some(claimed) = claimed {
            self.status
                .claimed_at
                .get_or_insert(api_time(claimed.clamp(cache::created(cluster).min(observed.now), observed.now)));
        }
        let is_owned_by = |kind: &str| cluster.owner_references().iter().any(|owner| owner.kind == kind);
        let (created, announced) = (cache::created(cluster), self.status.expires_at.as_ref().map(|time| time.0));
        let start = self.status.claimed_at.as_ref().map_or(created, |time| time.0);
        let is_unclaimed = is_owned_by("LocalClusterPool");
        let mut current = QuotaTtls::of(&observed.quotas);
        current.default = current.default.filter(|_| !is_unclaimed && !is_owned_by("LocalClusterClaim"));
        let known = match self.status.quota_ttls {
            _ if is_unclaimed || self.status.conditions.is_empty() => current,
            Some(known) => known,
            None => expiry::known_before_upgrade(current, created, start, announced),
        };
        self.status.quota_ttls = Some(known);
        // A pool replaces its unclaimed clusters halfway, so that a claim gets at least half of maxTTL.
        let share = |limit: Option<Span>| limit.map(|limit| if is_unclaimed { Span(limit.0 / 2) } else { limit });
        let (fate, imposed_fate) = match cluster.spec.expiry_action {
            ExpiryAction::Delete => ("deleted", "stopped"),
            ExpiryAction::Hibernate => ("hibernated", "hibernated"),
        };
        let known = QuotaTtls { max: share(known.max), ..known };
        let lifetime = Lifetime { created, start, ttl: cluster.spec.ttl, known, max_ttl: share(current.max), fate };
        self.expiry = match is_unclaimed {
            true => lifetime.expiry(observed.now),
            false => lifetime.expiry_or_imposed(announced, imposed_fate, observed.now),
        };
        self.status.expires_at = self.expiry.as_ref().map(|expiry| expiry.at.clone());
        if let Some(wake) = self.expiry.as_ref().and_then(|expiry| expiry.wake) {
            self.wake_in(wake);
        }
    }

    pub(super) fn has_expired(&self) -> bool {
        self.expiry.as_ref().is_some_and(Expiry::has_passed)
    }

    pub(super) fn expire(&mut self) {
        if self.observed.cluster.spec.expiry_action == ExpiryAction::Hibernate {
            return self.hibernate();
        }
        if self.expiry.as_ref().is_some_and(|expiry| expiry.is_imposed) {
            return self.stop();
        }
        self.act(Action::Expire);
        self.report_obstacle(Problem::wait(Reason::Deleting, "it has expired"), Some(Phase::Deleting));
    }

    /// A cluster that boots is finished first. A fork can sleep from the start, on its snapshot's memory.
    pub(super) fn is_to_sleep(&self) -> bool {
        let spec = &self.observed.cluster.spec;
        spec.power_state != PowerState::Running
            && (self.status.first_ready_at.is_some() || self.status.has_slept || spec.from.is_some())
    }

    pub(super) fn has_sleepers(&self) -> bool {
        self.observed.vms.iter().any(|vm| vm.is_to_rest())
    }

    /// Whether the nodes have come from saved memory, or are about to, and the cluster has not been Ready since.
    pub(super) fn is_restoring(&self) -> bool {
        self.status.has_slept || self.observed.cluster.spec.from.is_some() && self.status.first_ready_at.is_none()
    }

    /// Whether it is the agent that keeps the API from answering.
    pub(super) fn is_paused_by_agent(&self) -> bool {
        self.control_plane().is_some_and(|vm| [VmState::Paused, VmState::Restoring].contains(&vm.state()))
    }

    fn sleeping_usage(&self) -> Usage {
        usage_asleep(self.observed.vms.iter().map(|vm| (&vm.spec.machine, runs(vm)))) + kept_disks::usage(self.observed)
    }

    /// Why the quota has no room for the saved memory.
    pub(super) fn sleep_problem(&self) -> Option<Problem> {
        let mut problem = self
            .quota_problem(self.sleeping_usage())
            .filter(|_| !self.observed.vms.iter().any(|vm| vm.spec.hibernated))?;
        problem.verdict.message.insert_str(0, "it cannot be hibernated, since its saved memory would be ");
        Some(problem)
    }

    /// Needs no Secret and no nested API. The gateway stays, and with it the endpoint.
    pub(super) fn hibernate(&mut self) {
        let observed = self.observed;
        self.keep_ranges_closed();
        self.shrink(&self.groups(), |pool| pool.is_none_or(cache::is_deleting));
        self.grant(observed.granted.map(|_| self.sleeping_usage()));
        self.status.has_slept = true;
        self.status.saved_memory = Some(observed.vms.iter().map(|vm| vm.spec.machine.memory).sum());
        for vm in observed.vms.iter().filter(|vm| !cache::is_deleting(&***vm)) {
            if !vm.spec.hibernated {
                self.act(Action::SetHibernated(vm.clone(), true));
            }
            self.release_pod(vm);
        }
        let awake =
            self.vms_with_a_host().filter(|vm| !vm.is_asleep() || self.pod(ProcessRole::Vm(vm.spec.slot)).is_some());
        let problems: Vec<Problem> = awake.map(|vm| still_awake(vm)).chain(self.silent_agent()).collect();
        let how = if self.has_expired() {
            "it has expired; a longer ttl resumes it"
        } else {
            "powerState: Running resumes it"
        };
        match Problem::worst(&problems) {
            Some(problem) => self.report_obstacle(problem.clone(), Some(Phase::Hibernating)),
            None => self.report_obstacle(
                Problem::wait(Reason::Hibernated, format!("the cluster is hibernated; {how}")),
                Some(Phase::Hibernated),
            ),
        }
    }

    /// Like hibernation, but the nodes shut down. The workers go first, while their volumes are still served.
    pub(super) fn stop(&mut self) {
        let observed = self.observed;
        self.keep_ranges_closed();
        self.shrink(&self.groups(), |pool| pool.is_none_or(cache::is_deleting));
        let usage = observed.vms.iter().fold(Usage::of([]) + kept_disks::usage(observed), |sum, vm| {
            let (machine, saved) = (
                &vm.spec.machine,
                Usage::of_disk(if vm.spec.hibernated { vm.spec.machine.memory } else { Size::default() }),
            );
            if runs(vm) { sum.and(machine) + saved } else { sum + Usage::of_disk(machine.disks()) + saved }
        });
        if observed.vms.iter().all(|vm| vm.is_shut_down()) {
            self.status.saved_memory = None;
        }
        self.grant(observed.granted.map(|_| usage));
        self.status.has_slept |= !observed.vms.is_empty();
        let awake = Vec::from_iter(
            self.vms_with_a_host().filter(|vm| !vm.is_at_rest() || self.pod(ProcessRole::Vm(vm.spec.slot)).is_some()),
        );
        let is_lost = |vm: &NodeVM| observed.presence(&vm.spec.host).is_lost();
        let has_workers = awake.iter().any(|vm| !vm.is_control_plane() && !vm.is_at_rest() && !is_lost(vm));
        for vm in awake.iter().copied().filter(|vm| !cache::is_deleting(&***vm)) {
            if self.release_pod(vm) {
                continue;
            }
            if vm.spec.hibernated {
                self.act(Action::SetHibernated(vm.clone(), false));
            } else if vm.spec.halt != Some(Halt::Shutdown) && !(vm.is_control_plane() && has_workers) {
                self.act(Action::SetHalt(vm.clone(), Some(Halt::Shutdown)));
            }
        }
        let stopping = (!awake.is_empty()).then(|| Problem::wait(Reason::Stopping, "shutting the nodes down"));
        let how = if self.has_expired() {
            "it has outlived a quota's maxTTL; a longer one starts it"
        } else {
            "powerState: Running starts it"
        };
        match self.silent_agent().or(stopping) {
            Some(problem) => self.report_obstacle(problem, Some(Phase::Stopping)),
            None => self.report_obstacle(
                Problem::wait(Reason::Stopped, format!("the cluster is stopped; {how}")),
                Some(Phase::Stopped),
            ),
        }
    }

    /// Those on a host that is only lost may still run.
    fn vms_with_a_host(&self) -> impl Iterator<Item = &'a Arc<NodeVM>> + use<'a> {
        let observed = self.observed;
        observed.vms.iter().filter(|vm| observed.presence(&vm.spec.host) != Presence::Removed)
    }

    fn silent_agent(&self) -> Option<Problem> {
        let mut hosts = self.vms_with_a_host().filter(|vm| !vm.is_at_rest()).map(|vm| &vm.spec.host);
        let host = hosts.find(|host| self.observed.presence(host) != Presence::Alive)?;
        Some(Problem::passing(Verdict::unknown(Reason::AgentSilent, format!("the agent on {host} is not running"))))
    }

    /// Returns whether the VM has a Pod that is to go.
    fn release_pod(&mut self, vm: &NodeVM) -> bool {
        let Some(pod) = self.pod(ProcessRole::Vm(vm.spec.slot)).filter(|_| vm.is_at_rest()) else { return false };
        if pod.state != PodState::Deleting {
            self.act(Action::DeleteHostPod(pod.clone()));
        }
        true
    }

    /// A VM never wakes in the Pod that it fell asleep in, which may be on its way out.
    pub(super) fn wake_up(&mut self) {
        for vm in self.observed.vms.iter().filter(|vm| vm.is_to_rest() && !cache::is_deleting(&***vm)) {
            if !self.release_pod(vm) {
                self.act(match vm.spec.hibernated {
                    true => Action::SetHibernated(vm.clone(), false),
                    false => Action::SetHalt(vm.clone(), None),
                });
            }
        }
    }
}

fn still_awake(vm: &NodeVM) -> Problem {
    let (name, status) = (&vm.spec.node_name, vm.status.clone().unwrap_or_default());
    match status.reason.as_deref().and_then(Reason::parse).zip(status.message) {
        Some((reason @ (Reason::InsufficientDisk | Reason::HostError), cause)) => {
            Problem::wait(reason, format!("{name} cannot be hibernated: {cause}"))
        }
        _ => Problem::wait(Reason::Hibernating, "saving the nodes' memory"),
    }
}
