//! What the clusters and snapshots of each namespace have been granted, and the controller that reports it in the quotas there.

use std::{collections::HashMap, sync::Arc};

use kube::{Resource, ResourceExt};

use super::{Operator, Result, roster::Problem};
use crate::{
    api::{
        conditions::Reason,
        quota::{LocalClusterQuota, LocalClusterQuotaStatus, Usage},
        units::Size,
    },
    client::{
        cache,
        controller::{Wake, lock},
        writes,
    },
};

/// A grant is made here first, and is in the cluster's status before any VM relies on it. So two clusters cannot both
/// get the last of a quota, however far the cache is behind, and the next operator starts from the statuses.
#[derive(Default)]
pub struct Ledger(HashMap<String, HashMap<String, Usage>>);

impl Ledger {
    pub fn of(&self, holder: &impl Resource) -> Option<Usage> {
        self.0.get(holder.meta().namespace.as_ref()?)?.get(cache::uid(holder)).copied()
    }

    pub fn used_in(&self, namespace: &str, except: &str) -> Usage {
        let grants = self.0.get(namespace).into_iter().flatten().filter(|(uid, _)| *uid != except);
        grants.fold(Usage::default(), |sum, (_, grant)| sum + *grant)
    }

    /// Returns whether that is a change.
    pub fn set(&mut self, holder: &impl Resource, grant: Option<Usage>) -> bool {
        let namespace = holder.namespace().unwrap_or_default();
        let grants = self.0.entry(namespace.clone()).or_default();
        let before = match grant {
            Some(grant) => grants.insert(cache::uid(holder).into(), grant),
            None => grants.remove(cache::uid(holder)),
        };
        if grants.is_empty() {
            self.0.remove(&namespace);
        }
        before != grant
    }
}

/// The figures of each limit that `wanted` would break. One that is broken already only keeps it from growing.
fn excess(quota: &LocalClusterQuota, wanted: Usage, held: Usage, others: Usage) -> Vec<String> {
    let amounts = |it: Usage| [it.clusters.into(), it.cpus.into(), it.memory.mib(), it.disk.mib()];
    let (spec, name) = (&quota.spec, quota.name_any());
    let count: fn(u64) -> String = |count| count.to_string();
    let size: fn(u64) -> String = |mib| Size::from_mib(mib).to_string();
    let limits = [
        ("clusters", spec.clusters.map(u64::from), count),
        ("cpus", spec.cpus.map(u64::from), count),
        ("memory", spec.memory.map(Size::mib), size),
        ("disk", spec.disk.map(Size::mib), size),
    ];
    let broken = limits.into_iter().enumerate().filter_map(|(index, (field, limit, show))| {
        let [wanted, held, others] = [wanted, held, others].map(|usage| amounts(usage)[index]);
        let limit = limit.filter(|limit| wanted > held && wanted + others > *limit)?;
        let [wanted, others, limit] = [wanted, others, limit].map(show);
        Some(format!("{field}: it needs {wanted}, other clusters have {others}, and the quota {name} allows {limit}"))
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
