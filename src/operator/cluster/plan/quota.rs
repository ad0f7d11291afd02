//! A cluster's share of its namespace's quotas. It gets all that it asks for, or keeps what it has.

use super::{Planner, kept_disks, rollout::Group};
use crate::{
    api::{machine::Machine, quota::Usage},
    operator::{quota, roster::Problem},
};

/// Of one cluster whose VMs are to sleep, given with whether each still runs.
pub fn usage_asleep<'a>(machines: impl Iterator<Item = (&'a Machine, bool)>) -> Usage {
    machines.fold(Usage::of([]), |sum, (machine, runs)| {
        let saved = sum + Usage::of_disk(machine.memory);
        if runs { saved.and(machine) } else { saved + Usage::of_disk(machine.disks()) }
    })
}

impl Planner<'_> {
    pub(super) fn wanted_usage(&self, groups: &[Group<'_>]) -> Usage {
        if let Some(source) = self.source {
            let machines = source.nodes.iter().map(|node| &node.machine);
            return if self.is_to_sleep() { usage_asleep(machines.map(|it| (it, false))) } else { Usage::of(machines) };
        }
        // A VM that no pool wants any more takes its share until it is gone.
        let (existing, to_come) = (self.observed.vms.iter().map(|vm| &vm.spec.machine), self.workers_to_come());
        let missing = (groups.iter().map(|group| (group.missing(), &group.machine)))
            .chain(to_come.iter().map(|(count, machine)| (*count as usize, machine)));
        Usage::of(existing.chain(missing.flat_map(|(count, machine)| std::iter::repeat_n(machine, count))))
            + kept_disks::usage(self.observed)
    }

    pub(super) fn quota_problem(&self, wanted: Usage) -> Option<Problem> {
        let observed = self.observed;
        quota::refusal(&observed.quotas, wanted, observed.granted.unwrap_or_default(), observed.granted_to_others)
    }

    pub(super) fn grant(&mut self, usage: Option<Usage>) {
        (self.plan.granted, self.status.granted) = (usage, usage);
    }

    /// Gives back what the cluster no longer needs, and asks for what it lacks.
    pub(super) fn claim_quota(&mut self, groups: &[Group<'_>]) -> Option<Problem> {
        let (wanted, held) = (self.wanted_usage(groups), self.observed.granted);
        let problem = self.quota_problem(wanted);
        match &problem {
            None => self.grant(Some(wanted)),
            Some(_) if self.has_sleepers() => {}
            Some(_) => self.grant(held.map(|held| held.least(wanted))),
        }
        problem
    }
}
