//! A cluster's share of its namespace's quotas. It gets all that it asks for, or keeps what it has.

use super::{Action, Planner, kept_disks, rollout::Group};
use crate::{
    api::{
        cluster::{LocalClusterStatus, ServiceType},
        machine::Machine,
        quota::Usage,
        units::Size,
    },
    operator::{cluster::observe::Observed, problem::Problem, quota},
};

/// The ports of the API and of node access.
const OWN_PORTS: u32 = 2;

/// The size of a fork's snapshot. If that was deleted before its size was recorded, its nodes' memory stands in for it.
pub fn snapshot_size(observed: &Observed, status: &LocalClusterStatus) -> Option<Size> {
    let forked = observed.vms.iter().filter(|vm| vm.spec.snapshot.is_some());
    let estimate = forked.map(|vm| vm.spec.machine.memory).reduce(|one, other| [one, other].into_iter().sum());
    observed.snapshot_size.or(status.snapshot_size).or(estimate)
}

/// What `spec.expose` asks of the host cluster. A load balancer takes node ports too.
fn exposure(observed: &Observed) -> Usage {
    let spec = &observed.cluster.spec;
    let kind = spec.expose.as_ref().map(|expose| expose.kind).unwrap_or_default();
    if observed.settings.pods.is_none() || kind == ServiceType::ClusterIP {
        return Usage::default();
    }
    let has_public_registry = spec.workloads.local_registry().is_some_and(|registry| registry.public);
    let node_ports = OWN_PORTS + spec.network.ports.len() as u32 + u32::from(has_public_registry);
    Usage { load_balancers: (kind == ServiceType::LoadBalancer).into(), node_ports, ..Usage::default() }
}

/// Of one cluster whose VMs are to sleep, given with whether each still runs.
pub fn usage_asleep<'a>(machines: impl Iterator<Item = (&'a Machine, bool)>) -> Usage {
    machines.fold(Usage::of([]), |sum, (machine, runs)| {
        let saved = sum + Usage::of_disk(machine.memory);
        if runs { saved.and(machine) } else { saved + Usage::of_disk(machine.disks()) }
    })
}

impl Planner<'_> {
    fn wanted_usage(&self, groups: &[Group<'_>]) -> Usage {
        self.usage_of_vms(groups) + exposure(self.observed)
    }

    fn usage_of_vms(&self, groups: &[Group<'_>]) -> Usage {
        if let Some(source) = self.source {
            let machines = source.nodes.iter().map(|node| &node.machine);
            return if self.is_to_sleep() { usage_asleep(machines.map(|it| (it, false))) } else { Usage::of(machines) };
        }
        // A VM that no pool wants any more takes its share until it is gone.
        let (existing, to_come) = (self.observed.vms.iter().map(|vm| &vm.spec.machine), self.workers_to_come());
        let missing = (groups.iter().map(|group| (group.missing(), &group.machine)))
            .chain(to_come.iter().map(|(count, machine)| (*count as usize, machine)));
        let vms = Usage::of(existing.chain(missing.flat_map(|(count, machine)| std::iter::repeat_n(machine, count))));
        // Resumed VMs still map the files of their saved memory. Those that a scale-down has removed took theirs along.
        vms + Usage::of_disk(self.status.saved_memory.unwrap_or_default().min(vms.memory))
            + kept_disks::usage(self.observed)
    }

    pub(super) fn quota_problem(&self, wanted: Usage) -> Option<Problem> {
        let observed = self.observed;
        quota::refusal(&observed.quotas, wanted, observed.held().unwrap_or_default(), observed.granted_to_others)
    }

    pub(super) fn grant(&mut self, usage: Option<Usage>) {
        let usage = usage.map(|usage| usage.greatest(self.observed.service_usage()));
        (self.plan.granted, self.status.granted) = (usage, usage);
    }

    /// Leaves the Service as it is while the quota has not granted what `spec.expose` asks for.
    pub(super) fn withhold_ungranted_service(&mut self) {
        if self.over_quota.is_some() && !exposure(self.observed).fits_in(self.plan.granted.unwrap_or_default()) {
            self.plan.steps.retain(|step| !matches!(step.action, Action::WriteService { .. }));
            self.unexposed = self.over_quota.clone();
        }
    }

    /// Gives back what the cluster no longer needs, and asks for what it lacks.
    pub(super) fn claim_quota(&mut self, groups: &[Group<'_>]) -> Option<Problem> {
        let (wanted, held) = (self.wanted_usage(groups), self.observed.held());
        let problem = self.quota_problem(wanted);
        match &problem {
            None => self.grant(Some(wanted)),
            Some(_) if self.has_sleepers() => {}
            Some(_) => self.grant(held.map(|held| held.least(wanted))),
        }
        problem
    }
}
