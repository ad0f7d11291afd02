//! Nodes that join and leave, and their share of the quota.

use super::*;

#[test]
fn a_join_goes_before_add_ons() {
    let without_add_ons = |observed: &mut Observed| observed.nested.addons.clear();
    assert!(actions(&after(without_add_ons)).contains(&"ApplyAddon".into()));
    let plan = after(|observed| {
        without_add_ons(observed);
        observed.nested.nodes.remove("worker-2");
        vm_mut(observed, 2).spec.task = None;
    });
    assert_eq!(actions(&plan), ["SetTask"]);
}

#[test]
fn only_the_nested_api_says_that_a_node_has_joined() {
    let plan = after(|observed| drop(observed.nested.nodes.remove("worker-2")));
    assert_says(&plan, "NodesReady", "False NodeMissing: worker-2");
    assert_eq!(plan.report.unwrap().0.ready_nodes, 2);

    let plan = after(|observed| vm_mut(observed, 1).status.as_mut().unwrap().state = VmState::Booting);
    assert_says(&plan, "NodesReady", "False Booting: worker-1");
    assert_says(&after(|observed| observed.hosts[0].presence = Presence::Silent), "Ready", "Unknown AgentSilent");
}

#[test]
fn a_join_waits_for_a_stale_node_to_go_and_its_token_goes_after_use() {
    let unjoined = |observed: &mut Observed| vm_mut(observed, 2).spec.task = None;
    assert_eq!(actions(&after(unjoined)), ["DeleteNode"]);
    let plan = after(|observed| {
        unjoined(observed);
        observed.nested.nodes.remove("worker-2");
    });
    assert!(
        matches!(&plan.actions[..], [step] if matches!(&step.action, Action::SetTask(_, task) if task.kind == TaskKind::Join))
    );

    let plan = after(|observed| {
        observed.task_secrets.push(TaskSecret { name: "task-first".into(), join: Some("first".into()) })
    });
    assert!(
        matches!(&plan.actions[..], [step] if matches!(&step.action, Action::DeleteTaskSecret { join: Some(_), .. }))
    );
}

#[test]
fn a_node_that_a_user_has_joined_is_never_deleted_whatever_its_name() {
    let join = |observed: &mut Observed, name: &str, address: &str| {
        let status = json!({"addresses": [{"type": "InternalIP", "address": address}]});
        observed.nested.nodes.insert(name.into(), object("Node", name, json!({}), status));
    };
    for (name, address) in [("worker-01", "10.213.0.11"), ("worker-3", "192.0.2.7"), ("worker-250", "192.0.2.7")] {
        assert_eq!(actions(&after(|observed| join(observed, name, address))), [""; 0], "{name}");
    }
    assert_eq!(actions(&after(|observed| join(observed, "worker-3", "10.213.0.13"))), ["DeleteNode"]);

    let grown = after(|observed| {
        join(observed, "worker-3", "192.0.2.7");
        Arc::make_mut(&mut observed.pools[0]).spec.replicas = 3;
    });
    assert!(
        matches!(&grown.actions[..], [PlannedAction { action: Action::CreateVm(spec), .. }] if spec.node_name == "worker-4")
    );
    let overtaken = after(|observed| {
        join(observed, "worker-2", "192.0.2.7");
        vm_mut(observed, 2).spec.task = None;
    });
    assert_says(&overtaken, "Stalled", "True NameTaken");
    assert_eq!(actions(&overtaken), [""; 0]);
    let joining = after(|observed| {
        join(observed, "worker-2", "192.0.2.7");
        vm_mut(observed, 2).status.as_mut().unwrap().task.as_mut().unwrap().state = TaskState::Running;
    });
    assert!(!actions(&joining).contains(&"PatchNode".into()));
}

#[test]
fn a_node_whose_settings_failed_stays_a_problem_after_another_task() {
    let mut observed = healthy();
    set_spec(&mut observed, json!({"proxy": {"httpProxy": "http://proxy.test:3128"}}));
    fail_three_times(&mut observed);
    assert_says(&plan(&observed), "Stalled", "True ConfigureFailed");
    observed.now += SignedDuration::from_hours(300 * 24);
    store_status(&mut observed);
    assert_eq!(run_tasks(&mut observed, TaskState::Succeeded), 3, "the certificates are renewed");
    assert_says(&plan(&observed), "Stalled", "True ConfigureFailed");

    // An agent of the first release records no outcomes, so the tries begin anew.
    (0..3).for_each(|slot| vm_mut(&mut observed, slot).status.as_mut().unwrap().task_outcomes.clear());
    let configures =
        |step: &&PlannedAction| matches!(&step.action, Action::SetTask(_, task) if task.kind == TaskKind::Configure);
    assert_eq!(plan(&observed).actions.iter().filter(configures).count(), 3);
}

#[test]
fn a_change_to_workers_is_not_ready_before_it_has_reached_the_nodes() {
    let plan = after(|observed| {
        let owner = kube::Resource::controller_owner_ref(&*observed.cluster, &());
        Arc::make_mut(&mut observed.pools[0]).metadata.owner_references = Some(Vec::from_iter(owner));
        observed.shorthand_pool = Some(observed.pools[0].clone());
        Arc::make_mut(&mut observed.cluster).spec.workers = from_value(json!({"labels": {"tier": "a"}})).unwrap();
    });
    assert_says(&plan, "Ready", "False UpdatingNodes");
}

#[test]
fn a_pool_gives_up_its_broken_worker_first_and_shrinks_in_a_stalled_cluster_too() {
    type Change = fn(&mut Observed);
    let cases: [(Change, u8); 3] = [
        (|observed| vm_mut(observed, 1).status.as_mut().unwrap().state = VmState::Unresponsive, 1),
        (|observed| Arc::make_mut(observed.nested.nodes.get_mut("worker-1").unwrap()).status = None, 1),
        (|observed| observed.keys = SecretState::Missing, 2),
    ];
    for (change, slot) in cases {
        let plan = after(|observed| {
            change(observed);
            Arc::make_mut(&mut observed.pools[0]).spec.replicas = 1;
        });
        assert!(
            matches!(&plan.actions[..], [PlannedAction { action: Action::BeginDrain(vm, _), .. }] if vm.spec.slot.0 == slot)
        );
    }
}

#[test]
fn a_drain_has_no_limit_unless_its_pool_sets_one() {
    let shrunk = |observed: &mut Observed| Arc::make_mut(&mut observed.pools[0]).spec.replicas = 1;
    assert!(
        matches!(&after(shrunk).actions[..], [step] if matches!(&step.action, Action::BeginDrain(vm, _) if vm.spec.slot.0 == 2))
    );

    let with_timeout = |timeout: Option<&str>, seconds, state: DrainState| {
        after(|observed| {
            shrunk(observed);
            Arc::make_mut(&mut observed.pools[0]).spec.template.drain_timeout = timeout.map(|it| it.parse().unwrap());
            let since = observed.now - SignedDuration::from_secs(seconds);
            vm_mut(observed, 2).metadata.annotations =
                Some(BTreeMap::from([(DRAINING_SINCE.into(), since.to_string())]));
            observed.nested.drains.insert("worker-2".into(), state);
        })
    };
    let blocked = || DrainState::Waiting("pod a/b cannot be evicted".into());
    assert_eq!(actions(&with_timeout(None, 900_000, blocked())), [""; 0]);
    let draining = |seconds, state| with_timeout(Some("5m"), seconds, state);
    let waiting = draining(290, blocked());
    assert_says(&waiting, "NodesReady", "False Draining: worker-2 is leaving: pod a/b");
    assert_eq!((waiting.actions.len(), waiting.wake.unwrap().as_secs()), (0, 10));
    for (plan, warns) in [(draining(300, blocked()), true), (draining(1, DrainState::Done), false)] {
        assert_eq!((actions(&plan), plan.actions[0].event.as_ref().unwrap().warning), (vec!["DeleteVm".into()], warns));
    }
}

#[test]
fn a_lowered_quota_stops_no_vm_and_no_replacement_but_all_growth() {
    let lowered = |observed: &mut Observed| {
        observed.quotas.push(object("LocalClusterQuota", "team", json!({"cpus": 1, "clusters": 0}), Value::Null));
    };
    assert_says(&after(lowered), "Ready", "True");
    let replacing = after(|observed| {
        lowered(observed);
        observed.vms.pop();
        observed.nested.nodes.remove("worker-2");
        Arc::make_mut(&mut observed.pools[0]).spec.replicas = 5;
    });
    assert_says(&replacing, "Ready", "False QuotaExceeded: over quota. cpus: it needs 12, other clusters have 0");
    assert_eq!(actions(&replacing), ["UpdateSite", "CreateVm"]);
    assert_eq!(replacing.granted.unwrap().cpus, 6);
}

#[test]
fn a_worker_that_is_to_go_keeps_its_share_of_the_quota_until_it_has() {
    let shrunk = |observed: &mut Observed| Arc::make_mut(&mut observed.pools[0]).spec.replicas = 1;
    assert_eq!(after(shrunk).granted.unwrap().cpus, 6);
    let gone = after(|observed| {
        shrunk(observed);
        observed.vms.pop();
    });
    assert_eq!(gone.granted.unwrap().cpus, 4);
}
