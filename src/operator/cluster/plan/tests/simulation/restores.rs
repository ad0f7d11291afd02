//! Histories that end in a restore, during which the operator and the agent crash and caches lag.

use super::*;
use crate::api::{
    cluster::PowerState,
    origin::{RestoreState, RestoreStatus},
};

const HISTORIES: u64 = 400;

pub fn stored(world: &World) -> Option<&RestoreStatus> {
    world.status()?.restore.as_ref()
}

/// Returns whether the history has come to a restore.
fn live(mut world: World, seed: u64) -> bool {
    (world.rng, world.is_rough) = (Rng::with_seed(seed), true);
    for _ in 0..world.rng.u32(..4) {
        if world.rng.bool() {
            mishaps::edit(&mut world)
        } else {
            mishaps::break_something(&mut world)
        }
        (0..world.rng.u32(..12)).for_each(|_| world.round());
    }
    if world.status().is_none() {
        return false;
    }
    mishaps::take_faults_away(&mut world);
    let power_state =
        world.pick(&[PowerState::Running, PowerState::Running, PowerState::Hibernated, PowerState::Stopped]);
    world.set(|spec| {
        spec.restore = from_value(json!({"snapshot": "saved"})).unwrap();
        (spec.kubernetes_version, spec.power_state) = (Some(OLD_VERSION.into()), power_state);
    });
    let before = BTreeSet::from_iter(world.store.vms.iter().map(|vm| vm.id()));
    (0..30).for_each(|_| world.round());
    mishaps::take_faults_away(&mut world);
    world.settle();
    // A host that was drained or lost has sent the cluster elsewhere.
    let refusal = stored(&world).unwrap().message.as_ref();
    if !world.hosts.is_empty() && refusal.is_some_and(|cause| cause.contains("is not there alone")) {
        return false;
    }
    assert_eq!(stored(&world).unwrap().state, RestoreState::Done, "{:?}", stored(&world));
    assert!(world.store.vms.iter().all(|vm| !before.contains(&vm.id())), "a VM from before the restore is left");
    true
}

#[test]
fn every_restore_ends_in_the_snapshots_state() {
    let mut in_pods = hosts::on_hosts(1, 2);
    in_pods.set(|spec| spec.placement = None);
    let starts = [World::new(1, 2), World::new(3, 1), in_pods].map(|mut world| {
        world.settle();
        forks::capture(&mut world);
        mishaps::take_faults_away(&mut world);
        world.settle();
        world
    });
    let seeds = number("NESTKUBE_SEED").map_or(0..HISTORIES, |seed| seed..seed + 1);
    IS_TOLD.set(seeds.end - seeds.start == 1);
    let mut restored = 0;
    for seed in seeds.clone() {
        let outcome = catch_unwind(AssertUnwindSafe(|| live(starts[seed as usize % starts.len()].clone(), seed)));
        assert!(outcome.is_ok(), "a history fails; to see its steps, set NESTKUBE_SEED={seed}");
        restored += u64::from(outcome.unwrap());
    }
    assert!(restored >= (seeds.end - seeds.start) * 3 / 4, "only {restored} histories have come to a restore");
}
