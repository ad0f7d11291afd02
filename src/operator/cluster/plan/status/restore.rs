//! The conditions `Restored` and `MemoryRestored`, which a cluster has only where they apply.

use crate::{
    api::{
        conditions::{Reason, Verdict},
        origin::RestoreState,
    },
    operator::cluster::state::ClusterState,
};

/// What has become of `spec.restore`. A refusal does not touch `Ready`, since the cluster works as before.
pub fn restored(cluster: &ClusterState, ready: &Verdict) -> Option<Verdict> {
    let wanted = cluster.spec.restore.as_ref()?;
    let last = cluster.status.restore.as_ref().filter(|last| last.request == *wanted);
    Some(match last.map(|last| (last.state, &last.message)) {
        Some((RestoreState::Done, _)) => {
            Verdict::yes(Reason::RolledBack, format!("its nodes are from the snapshot {}", wanted.snapshot))
        }
        Some((RestoreState::Refused, cause)) => Verdict::no(Reason::RestoreRefused, cause.clone().unwrap_or_default()),
        _ => Verdict::no(Reason::RollingBack, &ready.message),
    })
}

/// Set if a node of a fork has booted, instead of continuing where its parent was.
pub fn memory_restored(cluster: &ClusterState) -> Option<Verdict> {
    let node = cluster.nodes.iter().find(|node| node.vm.reason() == Some(Reason::BootedFromDisk))?;
    let cause = node.vm.status.as_ref()?.message.as_ref()?;
    Some(Verdict::no(Reason::BootedFromDisk, format!("{}: {cause}", node.name)))
}
