//! Keeping the names in the API servers' certificates up to date.

use crate::{
    api::{conditions::Reason, node_vm::TaskKind},
    operator::{
        cluster::{
            plan::{
                PlanBuilder,
                infrastructure::InfrastructureReport,
                tasks::{TaskRequest, ensure_task},
            },
            state::{ClusterState, task_failure},
        },
        events::Event,
        problem::Problem,
    },
};

/// Gives a new certificate to each API server whose names are not the wanted ones, and returns a problem for each.
///
/// This does not wait for the API to answer, because an earlier try that was cut short may be what keeps the API server
/// from starting.
pub fn plan(cluster: &ClusterState, infrastructure: &InfrastructureReport, plan: &mut PlanBuilder) -> Vec<Problem> {
    let mut problems = Vec::new();
    let Some(wanted) = infrastructure.endpoints.cert_sans.as_ref().filter(|_| cluster.is_awake()) else {
        return problems;
    };
    for node in cluster.joined_nodes().filter(|node| node.is_control_plane && node.is_running()) {
        let vm = &node.vm;
        if vm.cert_sans() == wanted {
            continue;
        }
        let doing = format!("setting the names in the API server's certificate on {}", node.name);
        // If both tasks kept failing, each would replace the other, and neither would ever pause or give up.
        let has_failed_configure =
            vm.spec.task.iter().any(|task| task.kind == TaskKind::Configure) && task_failure(vm).is_some();
        if plan.is_busy(node) || has_failed_configure {
            problems.push(Problem::wait(Reason::UpdatingNodes, doing));
            continue;
        }
        let event = Event::normal("UpdatingCertificate", doing);
        let request = TaskRequest::new(TaskKind::RenewCertificates, wanted.join(" "), Reason::UpdatingNodes, event);
        problems
            .extend(ensure_task(cluster, node, TaskRequest { cert_sans: Some(wanted.clone()), ..request }, plan).err());
    }
    problems
}
