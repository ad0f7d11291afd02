//! What a cluster's hosts can read, and what its namespace's quotas count and end.

use super::*;
use crate::{
    api::{names::CLAIMED_AT, sealing::sealed_name, units::Size},
    operator::{cluster::manifests, summaries::ServiceSummary},
};

#[test]
fn an_open_task_follows_its_hosts_key_through_an_upgrade_a_restart_and_a_rollback() {
    let stored = |key: Option<&str>| key.map_or("task-first".into(), |key| sealed_name("task-first", key));
    let with = |secret_key: Option<&str>, host_key: Option<&str>| {
        after(|observed| {
            vm_mut(observed, 1).status.as_mut().unwrap().task = None;
            observed.nested.nodes.remove(NODES[1]);
            observed.hosts[0].status.public_key = host_key.map(String::from);
            observed.task_secrets.push(TaskSecret { name: stored(secret_key), join: Some("first".into()) });
        })
    };
    for key in [None, Some("a")] {
        assert_eq!(actions(&with(key, key)), [""; 0]);
    }
    for (before, now) in [(None, Some("a")), (Some("a"), Some("b")), (Some("b"), None)] {
        let plan = with(before, now);
        let [create, delete] = &plan.actions[..] else { panic!("{:?}", plan.actions) };
        assert!(matches!(&create.action, Action::CreateTaskSecret { recipient, .. } if recipient.as_deref() == now));
        assert!(matches!(&delete.action, Action::DeleteTaskSecret { name, join: None } if *name == stored(before)));
    }
}

#[test]
fn a_host_that_has_not_reported_gets_no_secret_in_the_clear() {
    let mut host = healthy().hosts.remove(0);
    assert_eq!(host.task_secret_name("task").as_deref(), Some("task"));
    host.status = Default::default();
    assert_eq!(host.task_secret_name("task"), None);
}

fn set_quota(observed: &mut Observed, spec: Value) {
    observed.quotas = vec![object("LocalClusterQuota", "team", spec, Value::Null)];
}

/// A healthy cluster that has just been created under this quota.
fn created_under(quota: Value) -> Observed {
    let mut observed = healthy();
    set_quota(&mut observed, quota);
    let cluster = Arc::make_mut(&mut observed.cluster);
    cluster.metadata.creation_timestamp = Some(conditions::api_time(observed.now));
    cluster.status.as_mut().unwrap().conditions.clear();
    store_status(&mut observed);
    observed
}

fn pass(observed: &mut Observed, hours: i64) -> Plan {
    observed.now += SignedDuration::from_hours(hours);
    probe(observed);
    store_status(observed);
    plan(observed)
}

#[test]
fn a_default_ttl_touches_only_new_clusters() {
    assert_eq!(actions(&pass(&mut created_under(json!({"defaultTTL": "2h"})), 2)), ["Expire"]);
    let mut older = created_under(json!({}));
    set_quota(&mut older, json!({"defaultTTL": "2h"}));
    for _ in 0..2 {
        let plan = pass(&mut older, 30);
        assert!(plan.actions.is_empty() && plan.report.unwrap().0.expires_at.is_none());
    }
}

#[test]
fn a_later_max_ttl_stops_a_cluster_after_an_hours_notice_and_keeps_its_disks() {
    let mut observed = created_under(json!({}));
    set_quota(&mut observed, json!({"maxTTL": "10h"}));
    assert_says(&pass(&mut observed, 30), "Expiring", "False NotDue: it is stopped at");
    assert_eq!(actions(&pass(&mut observed, 1)), ["SetHalt"; 2]);
}

#[test]
fn neither_the_annotation_nor_a_claim_restarts_max_ttl() {
    let mut observed = created_under(json!({"maxTTL": "10h"}));
    let own_by = |observed: &mut Observed, kind: &str| {
        let owner = from_value(json!({"apiVersion": "nestkube.dev/v1alpha1", "kind": kind, "name": "a", "uid": "a"}));
        Arc::make_mut(&mut observed.cluster).metadata.owner_references = Some(vec![owner.unwrap()]);
    };
    own_by(&mut observed, "LocalClusterPool");
    assert_eq!(actions(&pass(&mut observed.clone(), 5)), ["Expire"], "an unclaimed one goes halfway");

    pass(&mut observed, 4);
    own_by(&mut observed, "LocalClusterClaim");
    Arc::make_mut(&mut observed.cluster).metadata.annotations =
        Some([(CLAIMED_AT.into(), observed.now.to_string())].into());
    assert!(pass(&mut observed, 5).actions.is_empty());
    assert_eq!(actions(&pass(&mut observed, 1)), ["Expire"]);
}

#[test]
fn a_load_balancer_needs_room_in_the_quota_and_counts_for_as_long_as_it_exists() {
    let writes_service = |plan: &Plan| actions(plan).contains(&"WriteService".into());
    let mut observed = healthy();
    install_chart(&mut observed);
    set_spec(&mut observed, json!({"expose": {"type": "LoadBalancer"}}));
    let granted = plan(&observed);
    assert!(writes_service(&granted));
    assert_eq!(granted.granted.map(|it| (it.load_balancers, it.node_ports)), Some((1, 2)));
    for quota in [json!({"loadBalancers": 0}), json!({"nodePorts": 1})] {
        set_quota(&mut observed, quota);
        let refused = plan(&observed);
        assert!(!writes_service(&refused) && refused.granted == observed.granted);
    }

    // It is older than the quota, and than its own grant.
    set_quota(&mut observed, json!({"loadBalancers": 0}));
    observed.service = Some(ServiceSummary::of(&manifests::service(&observed.cluster, "system", &[])).into());
    assert!(!json!(plan(&observed).report.unwrap().0).to_string().contains("QuotaExceeded"));
    for spec in [json!({"paused": true}), json!({"powerState": "Hibernated"}), json!({"powerState": "Stopped"})] {
        set_spec(&mut observed, spec);
        assert_eq!(plan(&observed).granted.unwrap().load_balancers, 1);
    }
}

#[test]
fn saved_memory_counts_after_a_resume_and_until_a_stop() {
    let mut observed = healthy();
    let disks = observed.granted.unwrap().disk;
    let mut saved_after = |state: &str, halt: Value, vm_state: VmState| {
        set_spec(&mut observed, json!({"powerState": state}));
        for slot in 0..3 {
            let vm = vm_mut(&mut observed, slot);
            (vm.spec.halt, vm.status.as_mut().unwrap().state) = (from_value(halt.clone()).unwrap(), vm_state);
        }
        store_status(&mut observed);
        observed.granted.unwrap().disk.minus(disks)
    };
    assert_eq!(saved_after("Hibernated", Value::Null, VmState::Running), Size::from_gib(6));
    assert_eq!(saved_after("Running", Value::Null, VmState::Running), Size::from_gib(6));
    assert_eq!(saved_after("Stopped", json!("Shutdown"), VmState::Stopped), Size::default());
    assert_eq!(saved_after("Running", Value::Null, VmState::Running), Size::default());
}
