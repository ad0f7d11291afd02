//! The cluster as a whole: settling, its endpoints and its end.

use super::*;

#[test]
fn a_settled_cluster_needs_no_action_and_no_write() {
    let plan = after(|observed| {
        observed.now += SignedDuration::from_secs(20);
        observed.entropy = "other".into();
    });
    assert_says(&plan, "Ready", "True");
    assert_says(&plan, "Reconciling", "False");
    assert!(plan.actions.is_empty());
    assert_eq!(plan.report.map(|(status, _)| status), healthy().cluster.status);
}

#[test]
fn another_spelling_of_its_version_leaves_a_cluster_alone() {
    for version in ["v1.34.3", "1.34.3"] {
        let plan = after(|observed| set_spec(observed, json!({"kubernetesVersion": version})));
        assert_says(&plan, "Ready", "True");
        assert_says(&plan, "Reconciling", "False");
        assert!(plan.actions.is_empty());
    }
}

#[test]
fn a_restarted_operator_says_nothing_until_it_has_looked_but_not_for_long() {
    let restarted = |seconds| {
        after(|observed| {
            (observed.nested, observed.nested_for) = (View::default(), std::time::Duration::from_secs(seconds))
        })
    };
    assert!(restarted(0).report.is_none() && restarted(0).session.is_some() && restarted(0).actions.is_empty());
    assert_says(&restarted(31), "Ready", "Unknown APIUnreachable");
}

#[test]
fn a_lost_control_plane_is_never_replaced_by_an_empty_one() {
    let plan = after(|observed| drop(observed.vms.remove(0)));
    assert_says(&plan, "Stalled", "True ControlPlaneLost");
    assert!(plan.actions.is_empty());
}

#[test]
fn teardown_needs_no_secret_and_no_nested_api_and_creates_nothing() {
    let mut observed = healthy();
    Arc::make_mut(&mut observed.cluster).metadata.deletion_timestamp = Some(conditions::api_time(observed.now));
    (observed.keys, observed.nested) = (SecretState::Missing, View::default());
    assert_eq!(actions(&plan(&observed)), ["DeleteVm"; 3]);
    observed.vms.clear();
    assert_eq!(actions(&plan(&observed)), ["DeleteSite"]);
    observed.sites.clear();
    assert_eq!(actions(&plan(&observed)), ["Release"]);
}

#[test]
fn no_fault_of_a_vm_is_reported_before_exec_and_logs_can_be_used_on_it() {
    let plan = after(|observed| {
        observed.kubeconfig = SecretState::Missing;
        let status = vm_mut(observed, 0).status.as_mut().unwrap();
        (status.state, status.reason, status.message) =
            (VmState::Pending, Some("InsufficientMemory".into()), Some(String::new()));
    });
    assert_says(&plan, "Ready", "False WaitingForNetwork");
}

#[test]
fn a_new_node_of_the_host_cluster_changes_the_site_and_no_condition() {
    let plan = after(|observed| observed.closed.push("192.0.2.7/32".parse().unwrap()));
    assert_eq!(actions(&plan), ["UpdateSite"]);
    assert_says(&plan, "Ready", "True");
}

#[test]
fn expose_is_not_ignored_on_bare_metal() {
    let with = |expose: Value| after(|it| Arc::make_mut(&mut it.cluster).spec.expose = from_value(expose).unwrap());
    assert_says(&with(json!({"type": "NodePort"})), "Stalled", "True ExposeUnavailable");
    assert_says(&with(json!({"type": "ClusterIP"})), "Ready", "True");
}

#[test]
fn a_cluster_whose_finalizer_was_stripped_is_torn_down_all_the_same() {
    let plan = after(|observed| {
        let metadata = &mut Arc::make_mut(&mut observed.cluster).metadata;
        metadata.deletion_timestamp = Some(conditions::api_time(observed.now));
        metadata.finalizers = Some(vec!["example.com/theirs".into()]);
    });
    assert_eq!(actions(&plan), ["DeleteVm"; 3]);
}

#[test]
fn a_cluster_that_cannot_be_dialled_at_all_does_not_stay_ready() {
    let plan = after(|observed| {
        observed.nested = View::default();
        Arc::make_mut(&mut observed.sites[0]).status.as_mut().unwrap().api_address = None;
    });
    assert_says(&plan, "Ready", "Unknown APIUnreachable");
}
