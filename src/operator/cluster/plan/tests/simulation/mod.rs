//! Random histories of one cluster, through the real planners of clusters, pools, faults and VMs.
//!
//! A history has edits and mishaps between the steps of operator, agent and guests. Then it is left in peace, and must
//! converge. `NESTKUBE_SEED=n` tells one history step by step, and `NESTKUBE_HISTORIES=n` runs another number of them.
//! `NESTKUBE_TRACE=FOLDER` records their plans; see [`super::trace`].

mod forks;
mod guests;
mod hosts;
mod mishaps;
mod operator;
mod restores;
mod rules;
mod store;

use std::{
    cell::Cell,
    collections::BTreeSet,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use fastrand::Rng;
use guests::Inside;
use hosts::SimulatedHost;
use operator::Process;
use store::Store;

use super::*;
use crate::{
    api::{
        cluster::{LocalCluster, LocalClusterSpec, LocalClusterStatus},
        quota::LocalClusterQuota,
    },
    k8s::ObjectExt,
};

const HISTORIES: u64 = 10_000;
const OLD_VERSION: &str = "v1.33.4";
const MOST_ROUNDS: u32 = 600;

thread_local!(static IS_TOLD: Cell<bool> = const { Cell::new(false) });

fn tell(what: impl FnOnce() -> String) {
    if IS_TOLD.get() {
        println!("{}", what());
    }
}

#[derive(Clone)]
struct World {
    rng: Rng,
    now: Timestamp,
    /// While false, caches are current, nothing crashes and tasks succeed.
    is_rough: bool,
    store: Store,
    operator: Process,
    inside: Inside,
    /// Empty on bare metal.
    hosts: Vec<SimulatedHost>,
    quota: Option<Arc<LocalClusterQuota>>,
    /// What the cluster is a fork of, or can be restored from.
    snapshot: Option<forks::Snapshot>,
    /// The UIDs of the VMs whose disks a user has asked to destroy, in one way or another.
    doomed: BTreeSet<String>,
    /// For how many calm rounds in a row Ready has been True with a node that does not work.
    broken_rounds: u32,
    has_aged: bool,
}

impl World {
    fn new(control_planes: u32, workers: u32) -> Self {
        let spec = json!({
            "kubernetesVersion": OLD_VERSION, "controlPlane": {"replicas": control_planes}, "workers": {"replicas": workers},
        });
        let mut cluster: Arc<LocalCluster> = object("LocalCluster", "demo", spec, Value::Null);
        let metadata = &mut Arc::make_mut(&mut cluster).metadata;
        (metadata.finalizers, metadata.resource_version) = (None, Some("0".into()));
        let (store, now) = (Store::with(cluster), healthy().now);
        let (operator, inside) = (Process::new(&store), Inside::default());
        let (hosts, doomed, broken_rounds, has_aged) = Default::default();
        Self {
            rng: Rng::with_seed(0),
            now,
            is_rough: false,
            store,
            operator,
            inside,
            hosts,
            quota: None,
            snapshot: None,
            doomed,
            broken_rounds,
            has_aged,
        }
    }

    fn happens(&mut self, one_in: u32) -> bool {
        self.is_rough && self.rng.u32(..one_in) == 0
    }

    fn pick<T: Clone>(&mut self, among: &[T]) -> T {
        among[self.rng.usize(..among.len())].clone()
    }

    fn any_vm(&mut self) -> Option<Arc<NodeVM>> {
        self.rng.choice(&self.store.vms).cloned()
    }

    fn set(&mut self, change: impl FnOnce(&mut LocalClusterSpec)) {
        if let Some(cluster) = self.store.cluster.clone() {
            self.store.respecify(&*cluster, |cluster| change(&mut cluster.spec));
            tell(|| format!("== the spec is {}", json!(self.store.cluster.as_ref().unwrap().spec)));
        }
    }

    fn is_whole(&self, uid: &str) -> bool {
        let is_wanted = self.store.vms.iter().any(|vm| vm.uid_str() == uid && !vm.is_deleting());
        is_wanted && self.inside.guests.get(uid).is_some_and(|guest| guest.machine.has_disk())
    }

    fn status(&self) -> Option<&LocalClusterStatus> {
        self.store.cluster.as_ref().filter(|cluster| !cluster.is_deleting())?.status.as_ref()
    }

    fn group(&self, pool: Option<&str>) -> impl Iterator<Item = &NodeVM> {
        self.store.vms.iter().map(|vm| &**vm).filter(move |vm| rules::pool_uid(vm) == pool)
    }

    fn pass(&mut self, time: Duration) {
        self.now += time;
        self.inside.wait(time);
    }

    /// Each part gets a turn, unless it is late.
    fn round(&mut self) {
        self.pass(Duration::from_secs(5));
        if !self.happens(5) {
            operator::reconcile(self);
            rules::check(self);
        }
        if !self.happens(4) {
            self.store.sites.clone().iter().for_each(|site| guests::run_gateway(self, site));
            hosts::finish_deletions(self);
        }
        for vm in self.store.vms.clone() {
            if !self.happens(3) && hosts::is_up(self, &vm.spec.host) {
                guests::run_guest(self, &vm);
                guests::run_agent(self, &vm);
                rules::check(self);
            }
        }
        if !self.happens(2) {
            guests::run_node_controller(self);
            self.store.delete_orphans(self.now);
        }
        rules::check_ready_is_true(self);
    }

    fn settle(&mut self) {
        self.is_rough = false;
        for _ in 0..MOST_ROUNDS {
            let before = self.store.version;
            self.round();
            if self.store.version != before {
                continue;
            }
            if rules::has_converged(self) {
                return rules::check_the_end(self);
            }
            mishaps::follow_advice(self);
            self.pass(self.operator.wake.unwrap_or_default().clamp(Duration::from_secs(30), Duration::from_secs(600)));
        }
        panic!("it does not converge: {}", json!(self.store.cluster.as_ref().map(|cluster| &cluster.status)));
    }

    fn live(mut self, seed: u64) {
        trace::begin(&format!("history-{seed}"));
        (self.rng, self.is_rough) = (Rng::with_seed(seed), true);
        forks::wait_for_the_fork(&mut self);
        for _ in 0..self.rng.u32(1..=5) {
            match self.rng.u8(..if self.hosts.is_empty() { 2 } else { 4 }) {
                0 => mishaps::edit(&mut self),
                1 => mishaps::break_something(&mut self),
                _ => hosts::befall_a_host(&mut self),
            }
            self.is_rough = self.rng.u8(..4) > 0;
            (0..self.rng.u32(..12)).for_each(|_| self.round());
        }
        hosts::restore_hosts(&mut self);
        mishaps::take_faults_away(&mut self);
        self.settle();
    }
}

fn number(variable: &str) -> Option<u64> {
    std::env::var(variable).ok().map(|text| text.parse().unwrap())
}

#[test]
fn every_history_keeps_the_rules_and_converges() {
    let settled = [(1, 0), (1, 2), (1, 3), (3, 0), (3, 1), (3, 2), (5, 0)]
        .map(|(control_planes, workers)| World::new(control_planes, workers));
    let mut starts =
        [&settled[..], &[hosts::on_hosts(1, 2), hosts::on_hosts(3, 2), hosts::on_two_hosts(3, 2)]].concat();
    starts.iter_mut().for_each(World::settle);
    starts.extend([World::new(1, 2), World::new(3, 1), forks::fork(starts[1].clone()), forks::fork(starts[4].clone())]);
    let live = |seed: u64| starts[seed as usize % starts.len()].clone().live(seed);
    if let Some(seed) = number("NESTKUBE_SEED") {
        IS_TOLD.set(true);
        return live(seed);
    }
    let (next, end) = (AtomicU64::new(0), number("NESTKUBE_HISTORIES").unwrap_or(HISTORIES));
    let first_failure = || {
        let mut seeds = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|seed| *seed < end);
        let failed = seeds.find(|seed| catch_unwind(AssertUnwindSafe(|| live(*seed))).is_err());
        failed.inspect(|_| next.store(end, Ordering::Relaxed))
    };
    let failed = std::thread::scope(|scope| {
        let cores = std::thread::available_parallelism().unwrap().get();
        let threads = Vec::from_iter((0..cores).map(|_| scope.spawn(first_failure)));
        threads.into_iter().filter_map(|thread| thread.join().unwrap()).min()
    });
    assert!(failed.is_none(), "a history fails; to see its steps, set NESTKUBE_SEED={}", failed.unwrap());
}
