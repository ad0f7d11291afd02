//! What new VMs get, and how their first task is tried again.

use super::*;
use crate::operator::cluster::state::NodePhase;

#[test]
fn a_join_that_a_power_cut_interrupts_uses_up_no_try() {
    for (step, next_attempt) in [("restart", 2), ("kubeadm join", 3)] {
        let plan = after(|observed| {
            observed.nested.nodes.remove("worker-2");
            let vm = vm_mut(observed, 2);
            vm.spec.task.as_mut().unwrap().attempt = 2;
            let report = vm.status.as_mut().unwrap().task.as_mut().unwrap();
            (report.state, report.step) = (TaskState::Failed, step.into());
        });
        let Action::SetTask(_, task) = &plan.actions[0].action else { panic!("{:?}", plan.actions) };
        assert_eq!((task.kind, task.attempt), (TaskKind::Join, next_attempt), "{step}");
    }
}

#[test]
fn a_new_control_plane_node_gets_a_data_disk_within_the_quota_and_one_without_it_is_left_alone() {
    let mut observed = healthy();
    assert_eq!(observed.vms[0].spec.machine.data_disk, None);
    assert_eq!(actions(&plan(&observed)), Vec::<String>::new());

    let marks = &mut vm_mut(&mut observed, 0).metadata.annotations;
    *marks = Some([(crate::api::names::REPLACE_ANNOTATION.to_owned(), "true".to_owned())].into());
    let plan = plan(&observed);
    let created = plan.actions.iter().find_map(|step| match &step.action {
        Action::CreateVm(spec) => Some(json!(spec.machine)),
        _ => None,
    });
    assert_eq!(created, Some(json!({"cpus": 2, "memory": "2Gi", "disk": "20Gi", "dataDisk": "20Gi"})));
    assert_eq!(json!(plan.granted)["disk"], "100Gi");
}

#[test]
fn a_node_whose_join_was_overwritten_by_the_first_release_has_joined_and_keeps_its_settings() {
    let mut observed = healthy();
    set_spec(&mut observed, json!({"proxy": {"httpProxy": "http://proxy"}}));
    assert_eq!(run_tasks(&mut observed, TaskState::Succeeded), 3);
    let vm = vm_mut(&mut observed, 1);
    vm.spec.task.as_mut().unwrap().kind = TaskKind::RenewCertificates;
    vm.status.as_mut().unwrap().task_outcomes.clear();
    assert_eq!(NodePhase::of(vm), NodePhase::Joined);
    assert_eq!(run_tasks(&mut observed, TaskState::Succeeded), 0);
    assert_says(&plan(&observed), "NodesReady", "True");
}

#[test]
fn a_node_gets_one_task_in_a_plan_and_each_type_keeps_its_last_outcome() {
    let mut observed = healthy();
    set_spec(&mut observed, json!({"proxy": {"httpProxy": "http://proxy"}}));
    observed.now += SignedDuration::from_hours(300 * 24);
    store_status(&mut observed);
    let states = [TaskState::Failed, TaskState::Succeeded, TaskState::Succeeded];
    assert_eq!(states.map(|state| run_tasks(&mut observed, state)), [3, 3, 0]);
    let outcomes = observed.vms[1].status.iter().flat_map(|status| &status.task_outcomes);
    assert_eq!(
        Vec::from_iter(outcomes.map(|it| (it.task.kind, it.task.attempt, it.result.state))),
        [(TaskKind::RenewCertificates, 1, TaskState::Failed), (TaskKind::Configure, 1, TaskState::Succeeded)]
    );
    assert_says(&plan(&observed), "NodesReady", "False TaskFailed: renewing the certificates");
}

#[test]
fn a_node_does_not_join_while_a_file_of_its_pool_is_missing_and_a_changed_setup_replaces_it() {
    let mut observed = healthy();
    vm_mut(&mut observed, 2).spec.task = None;
    observed.nested.nodes.remove(NODES[2]);
    observed.file_obstacles.insert(Some("pool".into()), "waiting for the Secret a".into());
    assert!(!plan(&observed).actions.iter().any(|step| matches!(step.action, Action::SetTask(..))));
    assert_says(&plan(&observed), "Ready", "False SourceUnusable: worker-2 cannot join: waiting for the Secret a");

    let mut observed = healthy();
    let setup = &mut Arc::make_mut(&mut observed.pools[0]).spec.template.setup;
    setup.pre_kubeadm_commands.push("true".into());
    let digest = setup.digest();
    assert!(
        plan(&observed).actions.iter().any(|it| matches!(&it.action, Action::CreateVm(new) if new.setup == digest))
    );
}
