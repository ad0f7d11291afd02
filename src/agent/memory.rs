//! The memory that VMs really take, and what the agent does about it if the admin has allowed `--overcommit-forks`.
//!
//! Forks share the pages that they have not changed, so their full sizes say little. Once they are admitted by less,
//! they can together outgrow the host. The agent then asks for the largest to be hibernated, while there is still room.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Mutex,
    time::{Duration, Instant},
};

use super::{
    Agent, cluster_uid,
    vm::{Record, instance_of},
};
use crate::{
    api::{ids::Uid, node_vm::NodeVM, overhead, units::Size},
    host::{capacity, process::Process},
    k8s::{ObjectExt, controller::lock, index::Key},
};

const PRESSURE_PERIOD: Duration = Duration::from_millis(500);
const OVERCOMMITTED_PERIOD: Duration = Duration::from_secs(2);
const MEASURE_PERIOD: Duration = Duration::from_secs(15);
/// How long a cluster gets to hibernate before another is chosen too. It may be paused, or lack the disk space.
const EVICTION_TIMEOUT: Duration = Duration::from_secs(30);
/// The least memory that is to stay available. Guests go on growing until they are paused.
const LEAST_AVAILABLE: Size = Size::from_mib(512);

#[derive(Default)]
pub struct Usage {
    /// By the NodeVM's UID, for those that run.
    measured: Mutex<HashMap<Uid, Size>>,
    /// By the cluster's UID: when the agent asked for it to be hibernated, and why.
    evictions: Mutex<HashMap<Uid, (Instant, String)>>,
}

impl Usage {
    pub fn of(&self, vm: &NodeVM) -> Option<Size> {
        lock(&self.measured).get(vm.uid_str()).copied()
    }

    pub fn shortage(&self, cluster_uid: &Uid) -> Option<String> {
        lock(&self.evictions).get(cluster_uid).map(|(_, cause)| cause.clone())
    }
}

/// The figure for a VM's status. It follows only large changes, so that a settled cluster causes no writes.
pub fn to_report(measured: Size, reported: Option<Size>) -> Size {
    reported.filter(|reported| reported.mib().abs_diff(measured.mib()) <= measured.mib() / 10).unwrap_or(measured)
}

fn is_overcommitted(agent: &Agent, vm: &NodeVM) -> bool {
    agent.settings.overcommit_forks && vm.spec.snapshot.is_some()
}

/// What admission counts for a VM. An overcommitted one counts at least with a quarter of its guest's memory, since it
/// begins with next to nothing.
pub fn charge(agent: &Agent, vm: &NodeVM) -> Size {
    let full = overhead::host_memory(&vm.spec.machine, vm.spec.accelerator);
    if !is_overcommitted(agent, vm) {
        return full;
    }
    let least = full.minus(Size::from_mib(vm.spec.machine.memory.mib() * 3 / 4));
    agent.memory.of(vm).unwrap_or_default().max(least)
}

/// What the admitted VMs are counted with. Where forks are overcommitted, all that is not to spare counts as taken.
pub fn taken(agent: &Agent) -> Size {
    let admitted = agent.vms.state_filter(|vm| Record::takes_memory(&instance_of(agent, vm).folder));
    let charged: Size = admitted.iter().map(|vm| charge(agent, vm)).sum();
    if !agent.settings.overcommit_forks {
        return charged;
    }
    // This is rounded, so that a VM's message about it seldom changes.
    let to_spare = Size::from_mib(available(agent).minus(least_available(agent)).mib() / 256 * 256);
    charged.max(agent.memory_limit().minus(to_spare))
}

fn least_available(agent: &Agent) -> Size {
    LEAST_AVAILABLE.max(Size::from_mib(agent.memory_limit().mib() / 10))
}

/// What the VMs could still take, within both the admin's limit and the host.
fn available(agent: &Agent) -> Size {
    let in_use = lock(&agent.memory.measured).values().copied().sum();
    agent.memory_limit().minus(in_use).min(capacity::available_memory())
}

pub async fn watch(agent: &Agent) {
    let mut measured_at: Option<Instant> = None;
    loop {
        let period = match agent.settings.overcommit_forks {
            true if available(agent).mib() < 2 * least_available(agent).mib() => Duration::ZERO,
            true => OVERCOMMITTED_PERIOD,
            false => MEASURE_PERIOD,
        };
        if measured_at.is_none_or(|at| at.elapsed() >= period) {
            measure(agent, |_| true).await;
            measured_at = Some(Instant::now());
        } else {
            measure(agent, |vm| agent.memory.of(vm).is_none() || vm.is_to_rest()).await;
        }
        if agent.settings.overcommit_forks {
            relieve(agent);
        }
        tokio::time::sleep(if agent.settings.overcommit_forks { PRESSURE_PERIOD } else { 10 * PRESSURE_PERIOD }).await;
    }
}

/// Measures the VMs that are `due`, and forgets those that no longer run.
async fn measure(agent: &Agent, is_due: impl Fn(&NodeVM) -> bool) {
    let mut measured = HashMap::new();
    for vm in agent.vms.state() {
        let Ok(Some(process)) = Process::find(&instance_of(agent, &vm).folder) else { continue };
        // The Pods of the first release cannot measure, and get zero.
        let size = if is_due(&vm) { Some(process.memory().await.unwrap_or_default()) } else { agent.memory.of(&vm) };
        measured.extend(size.map(|size| (vm.id(), size)));
    }
    *lock(&agent.memory.measured) = measured;
}

/// Asks for a cluster to be hibernated if the host is short, and withdraws the request once none of its VMs runs.
fn relieve(agent: &Agent) {
    let mut forks: BTreeMap<Uid, u64> = BTreeMap::new();
    for vm in agent.vms.state_filter(|vm| is_overcommitted(agent, vm)) {
        if let Some(size) = agent.memory.of(&vm) {
            *forks.entry(cluster_uid(&*vm)).or_default() += size.mib();
        }
    }
    let (left, least) = (available(agent), least_available(agent));
    let mut evictions = lock(&agent.memory.evictions);
    let before = Vec::from_iter(evictions.keys().cloned());
    let is_recent = |asked: &Instant| asked.elapsed() < EVICTION_TIMEOUT;
    evictions.retain(|cluster, (asked, _)| forks.contains_key(cluster) && (left < least || is_recent(asked)));
    if left < least
        && !evictions.values().any(|(asked, _)| is_recent(asked))
        && let Some((cluster, mib)) = forks.iter().filter(|it| !evictions.contains_key(it.0)).max_by_key(|it| it.1)
    {
        let cause = format!("its host has only {left} of memory left, and it is the largest fork there, with {mib}Mi");
        evictions.insert(cluster.clone(), (Instant::now(), cause));
    }
    let has_changed = |cluster: Uid| before.contains(&cluster) != evictions.contains_key(&cluster);
    for site in agent.sites.state_filter(|site| has_changed(cluster_uid(site))) {
        agent.wake_site.enqueue(Key::of(&*site));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_reported_figure_follows_only_a_change_of_over_a_tenth() {
        let reported =
            [1000, 1100, 1120, 910, 900].map(|mib| to_report(Size::from_mib(mib), Some(Size::from_mib(1000))));
        assert_eq!(reported.map(Size::mib), [1000, 1000, 1120, 1000, 900]);
    }
}
