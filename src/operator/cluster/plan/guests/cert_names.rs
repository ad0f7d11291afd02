//! Keeping the names in the API servers' certificates up to date.

use crate::{
    api::{conditions::Reason, node_vm::NodeVM},
    operator::{
        cluster::{
            plan::{
                PlanBuilder,
                infrastructure::InfrastructureReport,
                tasks::{Work, await_task},
            },
            state::ClusterState,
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
        if node.vm.cert_sans() == wanted {
            continue;
        }
        if !waits_for_encryption(cluster, &node.vm) {
            let note = format!("setting the names in the API server's certificate on {}", node.name);
            let (work, event) = (Work::SetCertNames(wanted.clone()), Event::normal("UpdatingCertificate", note));
            problems.extend(await_task(cluster, node, &work, Reason::UpdatingNodes, event, plan).err());
        } else if !cluster.spec.cert_sans.is_empty() {
            let message = format!("certSANs are applied once the agent on {} is upgraded", node.vm.spec.host);
            problems.push(Problem::wait(Reason::UpdatingNodes, message));
        }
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
