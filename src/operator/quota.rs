//! Quotas: the ledger of grants, the check of a request against the limits, and the `LocalClusterQuota` controller,
//! which reports a namespace's usage.

use std::{collections::HashMap, sync::Arc};

use kube::{Resource, ResourceExt};

use super::{Operator, Result, problem::Problem, settings::DefaultQuota};
use crate::{
    api::{
        cluster::{LocalCluster, LocalClusterStatus},
        conditions::Reason,
        ids::Uid,
        quota::{LocalClusterQuota, LocalClusterQuotaSpec, LocalClusterQuotaStatus, Usage},
        snapshot::LocalClusterSnapshot,
        units::Size,
    },
    k8s::{
        ObjectExt,
        controller::{Wake, lock},
        writes,
    },
};

/// The resources that each cluster and snapshot has been granted, by namespace.
///
/// A namespace must never be granted more than its quotas allow. Adding up the statuses in the cache cannot ensure
/// that: the cache may lag, and two clusters would both get the last of a quota. So a grant is made in this ledger
/// first. It is then written to the holder's status before any VM relies on it, and the next leader restores the ledger
/// from there.
#[derive(Default)]
pub struct Ledger(HashMap<String, Account>);

/// The grants in one namespace. Both maps are keyed by the holder's UID.
#[derive(Default)]
struct Account {
    grants: HashMap<Uid, Usage>,
    /// The UID and the size of each fork's snapshot, whose files last until the last fork goes.
    origins: HashMap<Uid, (Uid, Size)>,
}

impl Ledger {
    pub fn restore(clusters: &[Arc<LocalCluster>], snapshots: &[Arc<LocalClusterSnapshot>]) -> Self {
        let mut ledger = Self::default();
        for cluster in clusters {
            if let Some(status) = &cluster.status {
                ledger.set(&**cluster, status.granted);
                ledger.set_origin(&**cluster, status);
            }
        }
        for snapshot in snapshots {
            ledger.set(&**snapshot, snapshot.disk().map(Usage::of_disk));
        }
        ledger
    }

    /// The grant of a cluster or a snapshot.
    pub fn of(&self, holder: &impl Resource) -> Option<Usage> {
        self.by_uid(holder.meta().namespace.as_ref()?, &holder.id())
    }

    pub fn by_uid(&self, namespace: &str, uid: &Uid) -> Option<Usage> {
        self.0.get(namespace)?.grants.get(uid).copied()
    }

    /// The total of the grants in a namespace, without that of the holder with the UID `except`. A deleted snapshot
    /// still counts, once, while any of its forks exists.
    pub fn used_in(&self, namespace: &str, except: &str) -> Usage {
        let Some(Account { grants, origins }) = self.0.get(namespace) else { return Usage::default() };
        let deleted: HashMap<&Uid, Size> =
            origins.values().filter(|(uid, _)| !grants.contains_key(uid)).map(|(uid, size)| (uid, *size)).collect();
        let others = grants.iter().filter(|(uid, _)| *uid != except);
        others.fold(Usage::of_disk(deleted.into_values().sum()), |sum, (_, grant)| sum + *grant)
    }

    /// Sets or removes a grant, and returns whether it has changed.
    pub fn set(&mut self, holder: &impl Resource, grant: Option<Usage>) -> bool {
        let (namespace, uid) = (holder.namespace().unwrap_or_default(), holder.uid_str());
        let account = self.0.entry(namespace.clone()).or_default();
        let before = match grant {
            Some(grant) => account.grants.insert(uid.into(), grant),
            None => {
                account.origins.remove(uid);
                account.grants.remove(uid)
            }
        };
        if account.grants.is_empty() {
            self.0.remove(&namespace);
        }
        before != grant
    }

    /// Records the snapshot that a fork's `status` names. A fork that has no grant has no files, and is ignored.
    pub fn set_origin(&mut self, fork: &impl Resource, status: &LocalClusterStatus) {
        if let Some(origin) = status.snapshot_uid.clone().zip(status.snapshot_size)
            && let Some(account) = self.0.get_mut(&fork.namespace().unwrap_or_default())
            && account.grants.contains_key(fork.uid_str())
        {
            account.origins.insert(fork.id(), origin);
        }
    }
}

/// A quota without a name, with each amount of `default` that none of `quotas` sets.
///
/// The default applies to each amount separately, so that a quota which only opens an egress range or sets a
/// lifetime does not lift every limit.
pub fn default_for(quotas: &[Arc<LocalClusterQuota>], default: &DefaultQuota) -> LocalClusterQuota {
    let is_unset = |is_set: fn(&LocalClusterQuotaSpec) -> bool| !quotas.iter().any(|quota| is_set(&quota.spec));
    let spec = LocalClusterQuotaSpec {
        clusters: default.clusters.filter(|_| is_unset(|spec| spec.clusters.is_some())),
        cpus: default.cpus.filter(|_| is_unset(|spec| spec.cpus.is_some())),
        memory: default.memory.filter(|_| is_unset(|spec| spec.memory.is_some())),
        disk: default.disk.filter(|_| is_unset(|spec| spec.disk.is_some())),
        load_balancers: default.load_balancers.filter(|_| is_unset(|spec| spec.load_balancers.is_some())),
        node_ports: default.node_ports.filter(|_| is_unset(|spec| spec.node_ports.is_some())),
        ..LocalClusterQuotaSpec::default()
    };
    LocalClusterQuota { metadata: Default::default(), spec, status: None }
}

/// Describes each limit of `quota` that `wanted` would exceed. An amount that does not grow is never refused, so that
/// lowering a quota takes nothing away.
fn excess(quota: &LocalClusterQuota, wanted: Usage, held: Usage, others: Usage) -> Vec<String> {
    let name = quota.metadata.name.as_ref().map_or("the default quota".into(), |name| format!("the quota {name}"));
    let check = |field: &str, limit: Option<u64>, amount_in: fn(Usage) -> u64, show: fn(u64) -> String| {
        let [wanted, held, others] = [wanted, held, others].map(amount_in);
        let limit = limit.filter(|limit| wanted > held && wanted + others > *limit)?;
        let [wanted, others, limit] = [wanted, others, limit].map(show);
        Some(format!("{field}: it needs {wanted}, other clusters have {others}, and {name} allows {limit}"))
    };
    let count: fn(u64) -> String = |count| count.to_string();
    let size: fn(u64) -> String = |mib| Size::from_mib(mib).to_string();
    let spec = &quota.spec;
    let exceeded = [
        check("clusters", spec.clusters.map(u64::from), |usage| usage.clusters.into(), count),
        check("cpus", spec.cpus.map(u64::from), |usage| usage.cpus.into(), count),
        check("memory", spec.memory.map(Size::mib), |usage| usage.memory.mib(), size),
        check("disk", spec.disk.map(Size::mib), |usage| usage.disk.mib(), size),
        check("loadBalancers", spec.load_balancers.map(u64::from), |usage| usage.load_balancers.into(), count),
        check("nodePorts", spec.node_ports.map(u64::from), |usage| usage.node_ports.into(), count),
    ];
    exceeded.into_iter().flatten().collect()
}

/// Why the quotas do not let an object grow from `held` to `wanted`, when the rest of its namespace has `others`.
pub fn refusal(quotas: &[Arc<LocalClusterQuota>], wanted: Usage, held: Usage, others: Usage) -> Option<Problem> {
    let broken: Vec<String> = quotas.iter().flat_map(|quota| excess(quota, wanted, held, others)).collect();
    (!broken.is_empty()).then(|| Problem::wait(Reason::QuotaExceeded, format!("over quota. {}", broken.join("; "))))
}

pub async fn reconcile(operator: Arc<Operator>, quota: Arc<LocalClusterQuota>) -> Result<Wake> {
    let used = Some(lock(&operator.ledger).used_in(&quota.namespace().unwrap_or_default(), ""));
    let status = Some(LocalClusterQuotaStatus { observed_generation: quota.generation(), used });
    if status != quota.status {
        let api = writes::api_of(&operator.client, &*quota);
        writes::replace_status(&api, &LocalClusterQuota { status, ..(*quota).clone() }).await?;
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_deleted_snapshot_counts_once_until_its_last_fork_goes() {
        let [snapshot, first, second] = ["snapshot", "first", "second"].map(|uid| {
            from_value::<LocalCluster>(json!({"metadata": {"namespace": "team", "uid": uid}, "spec": {}})).unwrap()
        });
        let (mut ledger, gib) = (Ledger::default(), Size::from_gib);
        ledger.set(&snapshot, Some(Usage::of_disk(gib(5))));
        for fork in [&first, &second] {
            ledger.set(fork, Some(Usage::of_disk(gib(20))));
            ledger.set_origin(fork, &from_value(json!({"snapshotUID": "snapshot", "snapshotSize": "5Gi"})).unwrap());
        }
        assert_eq!(ledger.used_in("team", "").disk, gib(45));
        for (deleted, left) in [(&snapshot, 45), (&first, 25), (&second, 0)] {
            ledger.set(deleted, None);
            assert_eq!(ledger.used_in("team", "").disk, gib(left));
        }
    }
}
