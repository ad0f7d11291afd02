//! While many clusters wait for their first turn, a new cluster's steps are told less often.
//!
//! Status writes are the host API's largest cost, and those of a new cluster and its pools mostly name one step after another.

use std::time::{Duration, Instant};

use crate::{
    api::{
        cluster::{LocalCluster, LocalClusterStatus, Phase},
        conditions::{self, READY, Reason, STAGES},
    },
    k8s::{cache, controller::lock},
    operator::Operator,
};

const MANY: usize = 100;
const LONGEST_HOLD: Duration = Duration::from_secs(10);

fn is_starting(status: &LocalClusterStatus) -> bool {
    let reason = conditions::find(&status.conditions, READY).and_then(|ready| Reason::parse(&ready.reason));
    [Phase::Pending, Phase::Provisioning].contains(&status.phase)
        && status.first_ready_at.is_none()
        && reason.is_some_and(|reason| reason.is_progress() || reason.is_usual_at_start())
}

/// Whether `stored` would say nothing worse than that the cluster is a few steps back.
pub(super) fn is_only_further(stored: &LocalClusterStatus, new: &LocalClusterStatus) -> bool {
    let holds =
        |stage: &&str| conditions::is_true(&stored.conditions, stage) <= conditions::is_true(&new.conditions, stage);
    is_starting(stored)
        && is_starting(new)
        && STAGES.iter().all(holds)
        && stored.ready_nodes <= new.ready_nodes
        && stored.observed_generation == new.observed_generation
}

/// Whether they differ in more than what each plan works out anew.
pub(super) fn differ_in_records(stored: &LocalClusterStatus, new: &LocalClusterStatus) -> bool {
    let LocalClusterStatus {
        phase, ready_nodes, conditions, endpoint, node_access_endpoint, kubeconfig_secret, ..
    } = stored.clone();
    *stored
        != LocalClusterStatus {
            phase,
            ready_nodes,
            conditions,
            endpoint,
            node_access_endpoint,
            kubeconfig_secret,
            ..new.clone()
        }
}

/// How much longer the cluster's steps may go untold.
pub(super) fn hold(operator: &Operator, cluster: &LocalCluster, new: &LocalClusterStatus) -> Option<Duration> {
    let waiting = operator.caches.clusters.len().saturating_sub(lock(&operator.node_statuses).len());
    let (mut held, uid) = (lock(&operator.held_since), cache::uid(cluster));
    let since = held.remove(uid).unwrap_or_else(Instant::now);
    let may_hold = waiting > MANY && cluster.status.as_ref().is_some_and(|stored| is_only_further(stored, new));
    let left = LONGEST_HOLD.checked_sub(since.elapsed()).filter(|_| may_hold)?;
    held.insert(uid.into(), since);
    Some(left)
}
