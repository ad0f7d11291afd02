//! The disks of nodes that were given up, and the volumes that were lost with one.

use kube::ResourceExt;

use super::*;
use crate::api::names::DISCARD_DISKS;

/// worker-2 was given up, and is gone.
fn with_a_kept_disk() -> Observed {
    let mut observed = healthy();
    give_up(&mut observed, 2);
    store_status(&mut observed);
    observed.vms.pop();
    observed
}

fn kept(plan: &Plan) -> Vec<&str> {
    plan.report.as_ref().unwrap().0.kept_disks.iter().map(|disk| disk.node_name.as_str()).collect()
}

#[test]
fn a_kept_disk_is_listed_and_counted_until_the_user_names_it() {
    let mut observed = with_a_kept_disk();
    let (listed, without) = (plan(&observed), after(|observed| drop(observed.vms.pop())));
    assert_eq!(kept(&listed), ["worker-2"]);
    assert_eq!(listed.granted.unwrap(), without.granted.unwrap() + Usage::of_disk(vm(2).spec.machine.disks()));
    assert!(!actions(&listed).contains(&"DiscardDisk".into()));

    Arc::make_mut(&mut observed.cluster).annotations_mut().insert(DISCARD_DISKS.into(), "other, demo-2".into());
    let discarded = plan(&observed);
    assert_eq!(kept(&discarded), ["worker-2"], "it stays listed until its host has been told");
    assert!(actions(&discarded).contains(&"DiscardDisk".into()));
}

#[test]
fn a_cluster_is_not_ready_while_it_has_a_volume_without_its_data() {
    let with_lost = |claims: Option<&[&str]>| {
        after(|observed| {
            Arc::make_mut(&mut observed.cluster).status.as_mut().unwrap().has_lost_volumes = true;
            observed.nested.lost_volumes = claims.map(|claims| claims.iter().map(|it| it.to_string()).collect());
        })
    };
    assert_says(&with_lost(None), "Ready", "False MovingStorage");
    assert_says(&with_lost(Some(&["shop/db"])), "Ready", "False VolumesLost");
    let mended = with_lost(Some(&[]));
    assert_says(&mended, "Ready", "True");
    assert!(!mended.report.unwrap().0.has_lost_volumes);
}
