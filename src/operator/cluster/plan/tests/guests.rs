//! What new VMs get, and how their first task is tried again.

use super::*;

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
        let Action::SetTask(_, task) = &plan.steps[0].action else { panic!("{:?}", plan.steps) };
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
    let created = plan.steps.iter().find_map(|step| match &step.action {
        Action::CreateVm(spec) => Some(json!(spec.machine)),
        _ => None,
    });
    assert_eq!(created, Some(json!({"cpus": 2, "memory": "2Gi", "disk": "20Gi", "dataDisk": "20Gi"})));
    assert_eq!(json!(plan.granted)["disk"], "100Gi");
}
