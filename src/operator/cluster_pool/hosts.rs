//! Which of a pool's snapshots each fork comes from, and so which host it gets.
//!
//! A pool begins on one host. It builds a snapshot on another once its forks cannot start on any that it has.

use std::sync::Arc;

use kube::ResourceExt;

use super::plan::{PATIENCE, Planner, Step, said};
use crate::api::{
    cluster::LocalCluster,
    cluster_pool::FullHost,
    conditions::{self, READY, Reason, api_time},
    snapshot::LocalClusterSnapshot,
};

pub(super) type Snapshots<'a> = [&'a Arc<LocalClusterSnapshot>];

pub(super) fn host_of(snapshot: &LocalClusterSnapshot) -> &str {
    snapshot.source().map_or("", |source| &source.host)
}

pub(super) fn is_fork_of(cluster: &LocalCluster, snapshot: &LocalClusterSnapshot) -> bool {
    cluster.spec.from.as_ref().map(|from| &from.snapshot) == snapshot.metadata.name.as_ref()
}

impl Planner<'_> {
    fn waits_for_its_host(&self, cluster: &LocalCluster) -> bool {
        match conditions::find(said(cluster), READY).and_then(|ready| Reason::parse(&ready.reason)) {
            _ if self.observed.is_stranded(cluster) => true,
            Some(Reason::Unschedulable) => true,
            Some(Reason::AgentSilent) => self.has_lasted(said(cluster), READY, "Unknown"),
            _ => false,
        }
    }

    fn is_full(&self, snapshot: &LocalClusterSnapshot) -> bool {
        let (host, open) = (host_of(snapshot), &self.observed.hosts);
        !open.is_empty() && open.iter().all(|it| it != host)
            || self.plan.status.full_hosts.iter().any(|it| it.name == host)
    }

    /// They are remembered, since the fork that showed it is made anew elsewhere.
    pub(super) fn note_full_hosts(&mut self, members: &[&Arc<LocalCluster>], offered: &Snapshots<'_>) {
        let (now, before) = (self.observed.now, self.observed.pool.status.iter().flat_map(|it| &it.full_hosts));
        self.plan.status.full_hosts = before.filter(|host| now < host.since.0 + PATIENCE).cloned().collect();
        for snapshot in offered {
            let is_stuck = members.iter().any(|it| is_fork_of(it, snapshot) && self.waits_for_its_host(it));
            if is_stuck && !self.is_full(snapshot) {
                self.plan.status.full_hosts.push(FullHost { name: host_of(snapshot).into(), since: api_time(now) });
            }
        }
    }

    /// The hosts for a further snapshot, or none if the pool needs none.
    pub(super) fn further_hosts(&self, members: &[&Arc<LocalCluster>], offered: &Snapshots<'_>) -> Vec<String> {
        let is_waiting = |cluster: &&Arc<LocalCluster>| {
            let reason = conditions::find(said(cluster), READY).and_then(|ready| Reason::parse(&ready.reason));
            self.waits_for_its_host(cluster)
                || [Some(Reason::WaitingForSnapshot), Some(Reason::NoHost)].contains(&reason)
        };
        let needs_one = members.iter().any(is_waiting) && offered.iter().all(|snapshot| self.is_full(snapshot));
        let is_new = |host: &&String| needs_one && offered.iter().all(|snapshot| host_of(snapshot) != *host);
        self.observed.hosts.iter().filter(is_new).cloned().collect()
    }

    pub(super) fn move_stuck_forks(&mut self, members: &[&Arc<LocalCluster>], offered: &Snapshots<'_>) {
        if offered.iter().all(|snapshot| self.is_full(snapshot)) {
            return;
        }
        for member in members {
            let origin = self.observed.snapshots.iter().find(|snapshot| is_fork_of(member, snapshot));
            let has_begun = member.status.as_ref().is_some_and(|status| status.initialized_at.is_some());
            if origin.is_some_and(|it| self.is_full(it)) && (self.waits_for_its_host(member) || !has_begun) {
                self.plan.steps.push(Step::Delete((*member).clone(), "it cannot start on its host"));
            }
        }
    }

    /// The one with the fewest forks, among those whose hosts have room.
    pub(super) fn next_origin(&self, offered: &Snapshots<'_>) -> Option<String> {
        let planned = self.plan.steps.iter().filter_map(|step| match step {
            Step::Create { spec, .. } => spec.from.as_ref(),
            _ => None,
        });
        let origins = Vec::from_iter(self.observed.clusters.iter().flat_map(|it| &it.spec.from).chain(planned));
        let forks = |name: String| origins.iter().filter(|from| from.snapshot == name).count();
        offered.iter().min_by_key(|it| (self.is_full(it), forks(it.name_any()))).map(|it| it.name_any())
    }
}
