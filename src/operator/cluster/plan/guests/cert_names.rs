//! Keeping the names in the API servers' certificates up to date.

use crate::{
    api::{
        conditions::Reason,
        node_vm::{NodeVM, TaskKind},
    },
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
        if waits_for_encryption(cluster, vm) {
            if !cluster.spec.cert_sans.is_empty() {
                let message = format!("certSANs are applied once the agent on {} is upgraded", vm.spec.host);
                problems.push(Problem::wait(Reason::UpdatingNodes, message));
            }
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

/// Whether `vm` is a node of the first release, on a Node whose agent cannot decrypt task Secrets yet.
///
/// Every such node lacks names, so the upgrade itself would start this task in every cluster. The task carries the API
/// server's new private key, and all agents can read a task Secret that is not encrypted. So the task waits for the agent.
fn waits_for_encryption(cluster: &ClusterState, vm: &NodeVM) -> bool {
    let has_begun = vm.spec.task.as_ref().is_some_and(|task| task.sets_cert_sans);
    let host = cluster.observed.host(&vm.spec.host);
    let lacks_key = host.is_some_and(|host| host.status.is_node && host.status.public_key.is_none());
    vm.cert_sans().is_empty() && !has_begun && lacks_key
}
