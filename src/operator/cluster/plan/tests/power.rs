//! Hibernation, waking up and expiry.

use super::*;
use crate::api::cluster::PowerState;

fn set_power(observed: &mut Observed, state: PowerState) {
    Arc::make_mut(&mut observed.cluster).spec.power_state = state;
}

fn set_vms(observed: &mut Observed, hibernated: bool, state: VmState) {
    for slot in 0..3 {
        let vm = vm_mut(observed, slot);
        let status = vm.status.as_mut().unwrap();
        (vm.spec.hibernated, status.state, status.observed_generation) = (hibernated, state, 1);
    }
}

fn hibernated() -> Observed {
    let mut observed = healthy();
    set_power(&mut observed, PowerState::Hibernated);
    let first = plan(&observed);
    assert_eq!(
        (actions(&first), first.granted.unwrap().cpus, first.session),
        (vec!["SetHibernated".into(); 3], 6, None)
    );
    set_vms(&mut observed, true, VmState::Hibernated);
    store_status(&mut observed);
    observed
}

#[test]
fn a_hibernated_cluster_is_at_rest_and_takes_only_disk() {
    let plan = plan(&hibernated());
    assert_says(&plan, "Ready", "False Hibernated");
    assert_says(&plan, "Reconciling", "False");
    assert_eq!(json!(plan.granted), json!({"clusters": 1, "cpus": 0, "memory": "0Mi", "disk": "66Gi"}));
    assert!(plan.actions.is_empty());
}

#[test]
fn no_proof_from_before_a_sleep_counts_after_it() {
    let mut observed = hibernated();
    set_power(&mut observed, PowerState::Running);
    assert_eq!(actions(&plan(&observed)), ["SetHibernated"; 3]);
    set_vms(&mut observed, false, VmState::Running);
    let plan = plan(&observed);
    assert_says(&plan, "DNSHealthy", "Unknown ProbePending");
    assert!(plan.session.unwrap().config.dns.first_proof);
}

#[test]
fn a_cluster_wakes_neither_beyond_its_quota_nor_with_expired_certificates() {
    type Change = fn(&mut Observed);
    let cases: [(Change, &str); 2] = [
        (
            |it| it.quotas.push(object("LocalClusterQuota", "team", json!({"cpus": 5}), Value::Null)),
            "False QuotaExceeded",
        ),
        (|it| it.now += SignedDuration::from_hours(365 * 24), "False CertificatesExpired"),
    ];
    for (change, said) in cases {
        let mut observed = hibernated();
        set_power(&mut observed, PowerState::Running);
        change(&mut observed);
        let plan = plan(&observed);
        assert_says(&plan, "Ready", said);
        assert!(plan.actions.is_empty() && plan.granted == observed.granted);
    }
}

#[test]
fn a_cluster_is_warned_and_then_ends_on_time_even_if_paused() {
    let aged = |minutes: i64| {
        after(|observed| {
            let cluster = Arc::make_mut(&mut observed.cluster);
            cluster.metadata.creation_timestamp =
                Some(conditions::api_time(observed.now - SignedDuration::from_mins(minutes)));
            (cluster.spec.ttl, cluster.spec.paused) = ("1h".parse().ok(), true);
        })
    };
    for (minutes, said, wake) in [(20, "False NotDue", 30), (55, "True ExpiringSoon", 5)] {
        assert_says(&aged(minutes), "Expiring", said);
        assert_eq!((aged(minutes).actions.len(), aged(minutes).wake.unwrap().as_secs()), (0, wake * 60));
    }
    assert_eq!(actions(&aged(60)), ["Expire"]);
}

#[test]
fn a_pause_for_a_snapshot_is_neither_hidden_nor_a_fault() {
    let plan = after(|observed| {
        observed.nested = View { api: ApiState::Failing("reset".into()), ..View::default() };
        let paused =
            json!({"state": "Paused", "reason": "Snapshotting", "message": "", "task": observed.vms[0].task_status()});
        vm_mut(observed, 0).status = from_value(paused).unwrap();
    });
    assert_says(&plan, "ControlPlaneReady", "False Snapshotting");
    assert_eq!(json!(plan.report.unwrap().0.phase), "Updating");
}

fn site_status(observed: &mut Observed) -> &mut crate::api::site::ClusterSiteStatus {
    Arc::make_mut(&mut observed.sites[0]).status.as_mut().unwrap()
}

/// Stores the site as the plan wants it, and returns whether the gateway is then to hold connections.
fn holds(observed: &mut Observed) -> bool {
    for planned in plan(observed).actions {
        if let Action::UpdateSite(site) = planned.action {
            Arc::make_mut(&mut observed.sites[0]).spec = site.spec.clone();
        }
    }
    observed.sites[0].spec.network.sleep.unwrap().holds
}

#[test]
fn an_idle_cluster_sleeps_and_its_gateway_holds_connections_until_every_node_runs_again() {
    let mut observed = healthy();
    set_spec(&mut observed, json!({"sleepAfter": "10s"}));
    site_status(&mut observed).idle = true;
    assert!(!holds(&mut observed), "it has only just become Ready");

    observed.now += SignedDuration::from_secs(10);
    assert!(holds(&mut observed));
    assert_eq!(actions(&plan(&observed)), ["SetHibernated"; 3]);
    store_status(&mut observed);
    set_vms(&mut observed, true, VmState::Hibernated);
    store_status(&mut observed);
    assert_says(&plan(&observed), "Ready", "False Asleep");
    assert_eq!(observed.granted.unwrap().cpus, 0);

    let mut edited = observed.clone();
    Arc::make_mut(&mut edited.cluster).metadata.generation = Some(2);
    site_status(&mut observed).idle = false;
    for woken in [&mut edited, &mut observed] {
        assert!(holds(woken));
        assert_eq!(actions(&plan(woken)), ["SetHibernated"; 3]);
    }
    store_status(&mut observed);
    set_vms(&mut observed, false, VmState::Restoring);
    assert!(holds(&mut observed));
    set_vms(&mut observed, false, VmState::Running);
    assert!(!holds(&mut observed));

    // Its DNS is never proven again.
    store_status(&mut observed);
    site_status(&mut observed).idle = true;
    assert!(!holds(&mut observed));
    observed.now += SignedDuration::from_mins(15);
    assert!(holds(&mut observed));
}

#[test]
fn a_cluster_is_hibernated_with_an_event_when_its_host_is_short_of_memory() {
    let plan = after(|observed| site_status(observed).memory_shortage = Some("its host is short".into()));
    let [PlannedAction { action: Action::PatchSpec(patch), event: Some(_), .. }] = &plan.actions[..] else {
        panic!("{:?}", plan.actions)
    };
    assert_eq!(*patch, json!({"powerState": "Hibernated"}));
}
