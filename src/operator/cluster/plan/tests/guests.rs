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
