//! What the clusters and snapshots of each namespace have been granted, and the controller that reports it in the quotas there.

use std::{collections::HashMap, sync::Arc};

use kube::{Resource, ResourceExt};

use super::{Operator, Result, problem::Problem, settings::DefaultQuota};
use crate::{
    api::{
        cluster::LocalClusterStatus,
        conditions::Reason,
        quota::{LocalClusterQuota, LocalClusterQuotaSpec, LocalClusterQuotaStatus, Usage},
        units::Size,
    },
    k8s::{
        cache,
        controller::{Wake, lock},
        writes,
    },
};

/// A grant is made here first, and is in the cluster's status before any VM relies on it. So two clusters cannot both
/// get the last of a quota, however far the cache is behind, and the next operator starts from the statuses.
#[derive(Default)]
pub struct Ledger(HashMap<String, Account>);

/// Of one namespace. Both maps are by the holder's UID.
#[derive(Default)]
struct Account {
    grants: HashMap<String, Usage>,
    /// The UID and the size of each fork's snapshot, whose files last until the last fork goes.
    origins: HashMap<String, (String, Size)>,
}

impl Ledger {
    pub fn of(&self, holder: &impl Resource) -> Option<Usage> {
        self.by_uid(holder.meta().namespace.as_ref()?, cache::uid(holder))
    }

    pub fn by_uid(&self, namespace: &str, uid: &str) -> Option<Usage> {
        self.0.get(namespace)?.grants.get(uid).copied()
    }

    /// Each deleted snapshot that still has forks counts once.
    pub fn used_in(&self, namespace: &str, except: &str) -> Usage {
        let Some(Account { grants, origins }) = self.0.get(namespace) else { return Usage::default() };
        let deleted: HashMap<&String, Size> =
            origins.values().filter(|(uid, _)| !grants.contains_key(uid)).map(|(uid, size)| (uid, *size)).collect();
        let others = grants.iter().filter(|(uid, _)| *uid != except);
        others.fold(Usage::of_disk(deleted.into_values().sum()), |sum, (_, grant)| sum + *grant)
    }

    /// Returns whether that is a change.
    pub fn set(&mut self, holder: &impl Resource, grant: Option<Usage>) -> bool {
        let (namespace, uid) = (holder.namespace().unwrap_or_default(), cache::uid(holder));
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

    /// Records the snapshot that a fork's `status` names. A fork that has no grant has no files, and is passed over.
    pub fn set_origin(&mut self, fork: &impl Resource, status: &LocalClusterStatus) {
        if let Some(origin) = status.snapshot_uid.clone().zip(status.snapshot_size)
            && let Some(account) = self.0.get_mut(&fork.namespace().unwrap_or_default())
            && account.grants.contains_key(cache::uid(fork))
        {
            account.origins.insert(cache::uid(fork).into(), origin);
        }
    }
}

/// A quota without a name, with each amount of `default` that none of `quotas` sets.
///
/// It goes by amount, so that a quota which only opens an egress range or sets a lifetime does not lift every limit.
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

/// The figures of each limit that `wanted` would break. One that is broken already only keeps it from growing.
fn excess(quota: &LocalClusterQuota, wanted: Usage, held: Usage, others: Usage) -> Vec<String> {
    let amounts = |it: Usage| {
        [
            it.clusters.into(),
            it.cpus.into(),
            it.memory.mib(),
            it.disk.mib(),
            it.load_balancers.into(),
            it.node_ports.into(),
        ]
    };
    let spec = &quota.spec;
    let name = quota.metadata.name.as_ref().map_or("the default quota".into(), |name| format!("the quota {name}"));
    let count: fn(u64) -> String = |count| count.to_string();
    let size: fn(u64) -> String = |mib| Size::from_mib(mib).to_string();
    let limits = [
        ("clusters", spec.clusters.map(u64::from), count),
        ("cpus", spec.cpus.map(u64::from), count),
        ("memory", spec.memory.map(Size::mib), size),
        ("disk", spec.disk.map(Size::mib), size),
        ("loadBalancers", spec.load_balancers.map(u64::from), count),
        ("nodePorts", spec.node_ports.map(u64::from), count),
    ];
    let broken = limits.into_iter().enumerate().filter_map(|(index, (field, limit, show))| {
        let [wanted, held, others] = [wanted, held, others].map(|usage| amounts(usage)[index]);
        let limit = limit.filter(|limit| wanted > held && wanted + others > *limit)?;
        let [wanted, others, limit] = [wanted, others, limit].map(show);
        Some(format!("{field}: it needs {wanted}, other clusters have {others}, and {name} allows {limit}"))
    });
    broken.collect()
}

/// Why an object that holds `held` cannot have `wanted`.
pub fn refusal(quotas: &[Arc<LocalClusterQuota>], wanted: Usage, held: Usage, others: Usage) -> Option<Problem> {
    let broken: Vec<String> = quotas.iter().flat_map(|quota| excess(quota, wanted, held, others)).collect();
    (!broken.is_empty()).then(|| Problem::wait(Reason::QuotaExceeded, format!("over quota. {}", broken.join("; "))))
}

pub async fn reconcile(operator: Arc<Operator>, quota: Arc<LocalClusterQuota>) -> Result<Wake> {
    operator.ready().await;
    let used = Some(lock(&operator.ledger).used_in(&quota.namespace().unwrap_or_default(), ""));
    let status = Some(LocalClusterQuotaStatus { observed_generation: cache::generation(&*quota), used });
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
    use crate::api::cluster::LocalCluster;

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
