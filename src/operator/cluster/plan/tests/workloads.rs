//! Manifests, the nodes' settings, and what a host or a node image lacks.

use super::*;
use crate::{api::machine::Accelerator, nested::Applying};

#[test]
fn changed_settings_reach_every_node_once_and_a_failure_is_retried_until_it_ends() {
    let mut observed = healthy();
    set_spec(&mut observed, json!({"proxy": {"httpProxy": "http://proxy"}}));
    assert_says(&plan(&observed), "Ready", "False UpdatingNodes");
    fail_three_times(&mut observed);
    assert_eq!(run_tasks(&mut observed, TaskState::Failed), 0);
    assert_says(&plan(&observed), "Stalled", "True ConfigureFailed");
    observed.now += SignedDuration::from_mins(2);
    probe(&mut observed);
    assert_eq!([TaskState::Succeeded; 2].map(|state| run_tasks(&mut observed, state)), [3, 0]);
    assert_says(&plan(&observed), "Ready", "True");
    set_spec(&mut observed, json!({}));
    assert_eq!([TaskState::Succeeded; 2].map(|state| run_tasks(&mut observed, state)), [3, 0]);
    assert_says(&plan(&observed), "Ready", "True");
}

#[test]
fn a_lost_login_takes_nothing_off_the_nodes() {
    let plan = after(|observed| {
        vm_mut(observed, 1).spec.task.as_mut().unwrap().settings = Some("with the login".into());
        observed.sources.logins = Err("waiting for the Secret login".into());
    });
    assert_says(&plan, "Ready", "False SourceUnusable: waiting for the Secret login");
    assert!(plan.actions.is_empty() && plan.wake.is_some());
}

#[test]
fn manifests_hold_ready_back_until_they_are_applied_and_are_applied_once() {
    let mut observed = healthy();
    observed.sources.manifests = Ok(Some("first".into()));
    assert_eq!(actions(&plan(&observed)), ["ApplyManifests"]);
    for (outcome, ready) in
        [(None, "False ApplyingManifests"), (Some(Err("no".into())), "False ManifestFailed"), (Some(Ok(())), "True")]
    {
        observed.nested.manifests = Some(Applying { digest: "first".into(), outcome });
        assert_says(&plan(&observed), "Ready", ready);
        assert!(plan(&observed).actions.is_empty());
    }
    store_status(&mut observed);
    observed.nested.manifests = None;
    assert!(plan(&observed).actions.is_empty());
    observed.sources.manifests = Ok(Some("second".into()));
    assert_eq!(actions(&plan(&observed)), ["ApplyManifests"]);
    observed.nested.manifests = Some(Applying { digest: "second".into(), outcome: Some(Err("no".into())) });
    observed.sources.manifests = Ok(None);
    assert_eq!(actions(&plan(&observed)), ["ForgetManifests"]);
}

#[test]
fn an_emulated_worker_that_asks_for_performance_counters_is_refused() {
    let mut observed = healthy();
    (0..3).for_each(|slot| vm_mut(&mut observed, slot).spec.accelerator = Accelerator::Emulated);
    let pool = Arc::make_mut(&mut observed.pools[0]);
    pool.spec.replicas = 3;
    pool.spec.template.machine = from_value(json!({"performanceCounters": true})).unwrap();
    assert_says(&plan(&observed), "Stalled", "True KVMUnavailable: performanceCounters needs KVM");
}

#[test]
fn a_worker_waits_for_its_own_image_and_for_a_host_that_nests() {
    let mut observed = healthy();
    let pool = Arc::make_mut(&mut observed.pools[0]);
    pool.spec.replicas = 3;
    pool.spec.template.machine = from_value(json!({"image": "drivers", "nestedVirtualization": true})).unwrap();
    assert_says(&plan(&observed), "Stalled", "True NestingUnavailable");
    observed.hosts[0].status.nests = true;
    assert_says(
        &plan(&observed),
        "NodesReady",
        "False ImageMissing: host has no node image drivers for v1.34.3; run `nestkube",
    );
    let image = NodeImageInfo { id: "other".into(), name: Some("drivers".into()), ..NodeImageInfo::example() };
    observed.hosts[0].status.images.insert(0, image);
    // The third worker, and the first successor of the two whose machine has changed.
    let steps = plan(&observed).actions;
    let is_of_other = |step: &PlannedAction| matches!(&step.action, Action::CreateVm(vm) if vm.image == "other");
    assert_eq!(Vec::from_iter(steps.iter().map(is_of_other)), [true, true]);
}

#[test]
fn a_bridge_needs_the_admins_word() {
    let mut observed = healthy();
    (observed.vms, observed.sites, Arc::make_mut(&mut observed.cluster).status) = (Vec::new(), Vec::new(), None);
    observed.hosts[0].status.accelerator = Some(Accelerator::Kvm);
    set_spec(
        &mut observed,
        json!({"network": {"mode": "Bridged", "bridge": {"name": "br0", "lanCIDR": "10.0.0.0/8"}}}),
    );
    assert_says(&plan(&observed), "Stalled", "True BridgeForbidden");
    assert!(observed.cluster.spec.snapshot_obstacle().unwrap().contains("Bridged"));
    observed.hosts[0].status.bridges.push("br0".into());
    assert_eq!(actions(&plan(&observed)), ["CreateSite"]);
}
