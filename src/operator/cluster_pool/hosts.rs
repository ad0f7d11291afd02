//! Chooses the snapshot that each of a pool's forks starts from, and thereby its host.
//!
//! A fork can run only on the host that has its snapshot. A pool starts with a snapshot on one host, and builds one on
//! another host when its forks cannot start on any that it has.

use std::sync::Arc;

use kube::ResourceExt;

use super::{
    observe::Observed,
    plan::{BROKEN_TIMEOUT, Plan, Step, conditions_of, has_timed_out},
};
use crate::api::{
    cluster::LocalCluster,
    cluster_pool::FullHost,
    conditions::{self, READY, Reason, api_time},
    ids::HostName,
    snapshot::LocalClusterSnapshot,
};

pub(super) fn host_of(snapshot: &LocalClusterSnapshot) -> &str {
    snapshot.source().map_or("", |source| &source.host)
}

pub(super) fn is_fork_of(cluster: &LocalCluster, snapshot: &LocalClusterSnapshot) -> bool {
    cluster.spec.from.as_ref().and_then(|from| from.snapshot.as_ref()) == snapshot.metadata.name.as_ref()
}

fn ready_reason(cluster: &LocalCluster) -> Option<Reason> {
    conditions::find(conditions_of(cluster), READY).and_then(|ready| Reason::parse(&ready.reason))
}

/// The snapshots that a pool's new forks can start from, and which of their hosts have no room.
pub(super) struct Origins<'a> {
    observed: &'a Observed,
    /// At most one for each host, with the newest first.
    pub snapshots: Vec<&'a Arc<LocalClusterSnapshot>>,
    /// These are stored in the pool's status, because the fork that showed a host to be full is then deleted.
    pub full_hosts: Vec<FullHost>,
}

impl<'a> Origins<'a> {
    /// For a pool that builds no snapshots.
    pub fn none(observed: &'a Observed) -> Self {
        Self { observed, snapshots: Vec::new(), full_hosts: Vec::new() }
    }

    pub fn new(
        observed: &'a Observed,
        snapshots: &[&'a Arc<LocalClusterSnapshot>],
        members: &[&Arc<LocalCluster>],
    ) -> Self {
        let recorded = observed.pool.status.iter().flat_map(|status| &status.full_hosts);
        let full_hosts = recorded.filter(|host| observed.now < host.since.0 + BROKEN_TIMEOUT).cloned().collect();
        let mut origins = Self { observed, snapshots: snapshots.to_vec(), full_hosts };
        for snapshot in snapshots {
            let has_stuck_fork = members.iter().any(|member| is_fork_of(member, snapshot) && origins.is_stuck(member));
            if has_stuck_fork && !origins.is_full(snapshot) {
                origins.full_hosts.push(FullHost { name: host_of(snapshot).into(), since: api_time(observed.now) });
            }
        }
        origins
    }

    /// Whether the cluster cannot start because of its host.
    fn is_stuck(&self, cluster: &LocalCluster) -> bool {
        match ready_reason(cluster) {
            _ if self.observed.is_stranded(cluster) => true,
            Some(Reason::Unschedulable) => true,
            Some(Reason::AgentSilent) => has_timed_out(self.observed, conditions_of(cluster), READY, "Unknown"),
            _ => false,
        }
    }

    /// Whether the snapshot's host takes no more forks.
    fn is_full(&self, snapshot: &LocalClusterSnapshot) -> bool {
        let (host, open_hosts) = (host_of(snapshot), &self.observed.hosts);
        let is_closed = !open_hosts.is_empty() && !open_hosts.iter().any(|open| open == host);
        is_closed || self.full_hosts.iter().any(|full| full.name == host)
    }

    fn are_all_full(&self) -> bool {
        self.snapshots.iter().all(|snapshot| self.is_full(snapshot))
    }

    /// The hosts on which another snapshot may be built. Empty if the pool does not need one.
    pub fn further_hosts(&self, members: &[&Arc<LocalCluster>]) -> Vec<HostName> {
        let needs_a_host = |cluster: &LocalCluster| {
            self.is_stuck(cluster) || matches!(ready_reason(cluster), Some(Reason::WaitingForSnapshot | Reason::NoHost))
        };
        if !self.are_all_full() || !members.iter().any(|member| needs_a_host(member)) {
            return Vec::new();
        }
        let has_snapshot = |host: &HostName| self.snapshots.iter().any(|snapshot| host_of(snapshot) == *host);
        self.observed.hosts.iter().filter(|host| !has_snapshot(host)).cloned().collect()
    }

    /// Deletes the forks that wait for a full host, if another host has room for their replacements.
    pub fn delete_stuck_forks(&self, members: &[&Arc<LocalCluster>], plan: &mut Plan) {
        if self.are_all_full() {
            return;
        }
        for member in members {
            let origin = self.observed.snapshots.iter().find(|snapshot| is_fork_of(member, snapshot));
            let has_started = member.status.as_ref().is_some_and(|status| status.initialized_at.is_some());
            if origin.is_some_and(|origin| self.is_full(origin)) && (self.is_stuck(member) || !has_started) {
                plan.delete(member, "it cannot start on its host");
            }
        }
    }

    /// The snapshot for the next fork: the one with the fewest forks, preferably on a host that has room.
    pub fn choose(&self, plan: &Plan) -> Option<String> {
        let planned = plan.steps.iter().filter_map(|step| match step {
            Step::Create { spec, .. } => spec.from.as_ref(),
            _ => None,
        });
        let existing = self.observed.clusters.iter().flat_map(|cluster| &cluster.spec.from);
        let forks = Vec::from_iter(existing.chain(planned));
        let count_forks = |name: String| forks.iter().filter(|from| from.snapshot.as_ref() == Some(&name)).count();
        let best =
            self.snapshots.iter().min_by_key(|snapshot| (self.is_full(snapshot), count_forks(snapshot.name_any())));
        best.map(|snapshot| snapshot.name_any())
    }
}
