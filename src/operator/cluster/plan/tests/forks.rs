//! What a fork takes from its parent, and when a cluster is restored.

use super::*;
use crate::{
    api::{
        conditions::{Reason, Verdict},
        machine::Accelerator,
        origin::RestoreState,
    },
    operator::cluster::observe::Origin,
};

/// A snapshot `golden` of the healthy cluster's control plane, with `changes` to its source.
fn snapshot(observed: &Observed, changes: Value) -> Origin {
    let first = &observed.vms[0].spec;
    let mut source = json!({
        "clusterUID": "demo", "host": "host", "image": first.image, "accelerator": "KVM", "caHash": "hash",
        "initializedAt": observed.now, "resolved": observed.cluster.status.as_ref().unwrap().resolved,
        "schedulable": "Auto", "egress": "Allow", "dns": {"repair": true}, "pools": [],
        "nodes": [{"slot": 0, "nodeName": first.node_name, "machine": first.machine}],
    });
    source.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    let ready = Verdict::yes(Reason::Captured, "").to_condition("Ready", &[], 1, observed.now);
    let status = json!({"source": source, "conditions": [ready]});
    let snapshot = object("LocalClusterSnapshot", "golden", json!({"clusterName": "demo"}), status);
    Origin { snapshot, files: Some("files".into()), taken: Vec::new(), capture_under_way: None }
}

fn new_fork(spec: Value, source: Option<Value>) -> Plan {
    after(|observed| {
        observed.origin = source.map(|source| snapshot(observed, source));
        observed.cluster = object("LocalCluster", "fork", spec, Value::Null);
        (observed.vms, observed.sites, observed.pools) = Default::default();
    })
}

#[test]
fn a_fork_inherits_each_setting_that_it_leaves_unset_and_never_a_host_port() {
    let parent = json!({
        "schedulable": "Always", "controlPlaneLabels": {"a": "b"}, "egress": "Deny", "certSANs": ["a.test"],
        "dns": {"domain": "other", "upstreams": ["192.0.2.1"], "repair": false},
        "workloads": {"registries": {"local": {"hostPort": 5001}}},
    });
    let inherited = |mut spec: Value, parent: &Value| {
        spec["from"] = json!({"snapshot": "golden"});
        new_fork(spec, Some(parent.clone())).actions.into_iter().find_map(|planned| match planned.action {
            Action::PatchSpec(patch) => Some(patch),
            _ => None,
        })
    };
    let all = json!({
        "controlPlane": {"schedulable": "Always", "labels": {"a": "b"}}, "network": {"egress": "Deny"}, "certSANs": ["a.test"],
        "dns": {"upstreams": ["192.0.2.1"], "repair": false}, "registries": {"local": {}},
    });
    assert_eq!(inherited(json!({}), &parent), Some(all.clone()));
    assert_eq!(inherited(all, &parent), None);
    let own = json!({
        "controlPlane": {"schedulable": "Auto", "labels": {"c": "d"}}, "network": {"egress": "Allow"}, "certSANs": ["b.test"],
        "dns": {"repair": true}, "registries": {},
    });
    assert_eq!(inherited(own, &parent), Some(json!({"dns": {"upstreams": ["192.0.2.1"]}})));
    assert_eq!(inherited(json!({}), &json!({})), None);
}

#[test]
fn a_fork_of_a_cluster_begins_with_a_snapshot() {
    let plan = new_fork(json!({"from": {"cluster": "demo"}}), None);
    assert_eq!(actions(&plan), ["CreateSnapshot"]);
    assert_says(&plan, "Ready", "False Snapshotting: taking a snapshot of demo");
}

fn asked_to_restore(source: Value) -> Observed {
    let mut observed = healthy();
    observed.hosts[0].status.accelerator = Some(Accelerator::Kvm);
    observed.origin = Some(snapshot(&observed, source));
    set_spec(&mut observed, json!({"restore": {"snapshot": "golden"}}));
    observed
}

fn state(observed: &Observed) -> RestoreState {
    observed.cluster.status.as_ref().unwrap().restore.as_ref().unwrap().state
}

#[test]
fn a_restore_replaces_the_vms_and_keeps_the_site_and_goes_on_when_the_request_is_withdrawn() {
    let mut observed = asked_to_restore(json!({}));
    let begun = plan(&observed);
    assert_eq!(actions(&begun), ["DeleteVm"; 3]);
    assert!(begun.needs_live_read(false));
    assert_says(&begun, "Ready", "False RollingBack");
    store_status(&mut observed);

    let mut withdrawn = observed.clone();
    set_spec(&mut withdrawn, json!({}));
    assert_eq!(actions(&plan(&withdrawn)), ["DeleteVm"; 3]);

    observed.vms.clear();
    let copying = plan(&observed).actions.into_iter().filter_map(|planned| match planned.action {
        Action::CreateVm(spec) => Some(spec),
        Action::UpdateSite(_) => None,
        other => panic!("{other:?}"),
    });
    let [spec] = &Vec::from_iter(copying)[..] else { panic!("not one VM") };
    assert_eq!(spec.snapshot.as_deref(), Some("files"));
    store_status(&mut observed);
    assert_eq!(state(&observed), RestoreState::Copying);

    observed.vms = vec![object("NodeVM", "demo-0", json!(spec), json!({"state": "Restoring", "address": "a"}))];
    assert_says(&plan(&observed), "Restored", "True RolledBack");
    store_status(&mut observed);
    assert!(!actions(&plan(&observed)).contains(&"DeleteVm".into()), "it is restored again");

    set_spec(&mut observed, json!({}));
    store_status(&mut observed);
    set_spec(&mut observed, json!({"restore": {"snapshot": "golden"}}));
    assert_eq!(actions(&plan(&observed)), ["DeleteVm"], "the same request, after it was withdrawn");
}

#[test]
fn a_restore_that_could_not_finish_is_refused_for_good_and_changes_nothing() {
    let expired = healthy().now - SignedDuration::from_hours(1);
    let with = |change: fn(&mut Observed)| {
        let mut observed = asked_to_restore(json!({}));
        change(&mut observed);
        observed
    };
    for (mut observed, cause) in [
        (with(|it| it.origin = None), "there is no snapshot golden"),
        (
            with(|it| Arc::make_mut(&mut it.origin.as_mut().unwrap().snapshot).status = None),
            "the snapshot golden is not",
        ),
        (with(|it| it.origin.as_mut().unwrap().capture_under_way = Some("s".into())), "its snapshot s is being taken"),
        (asked_to_restore(json!({"caHash": "other"})), "golden is a snapshot of an unrelated cluster"),
        (asked_to_restore(json!({"host": "other"})), "the snapshot golden is on other"),
        (asked_to_restore(json!({"certificatesExpireAt": expired})), "the certificates in the saved nodes expired"),
    ] {
        let refused = plan(&observed);
        assert_eq!(actions(&refused), [""; 0], "{cause}");
        assert_says(&refused, "Restored", &format!("False RestoreRefused: {cause}"));
        assert_says(&refused, "Ready", "True");
        store_status(&mut observed);
        observed.origin = Some(snapshot(&observed, json!({})));
        assert_eq!(actions(&plan(&observed)), [""; 0], "{cause}");
    }
}

#[test]
fn a_fork_keeps_its_snapshots_accelerator_where_it_can_and_an_imported_one_takes_the_hosts_best() {
    use Accelerator::{Emulated, Kvm};
    for (saved_with, cluster_name, of_host, expected) in
        [(Kvm, None, Emulated, Emulated), (Emulated, None, Kvm, Emulated), (Emulated, Some("far"), Kvm, Kvm)]
    {
        let mut observed = asked_to_restore(json!({"accelerator": saved_with, "clusterName": cluster_name}));
        observed.hosts[0].status.accelerator = Some(of_host);
        store_status(&mut observed);
        observed.vms.clear();
        let chosen = plan(&observed).actions.into_iter().find_map(|planned| match planned.action {
            Action::CreateVm(spec) => Some(spec.accelerator),
            _ => None,
        });
        assert_eq!(chosen, Some(expected));
    }
}
