//! Repairing a CoreDNS pod that a stray CNI config has given an address outside the pod range. First the config is moved
//! away, and then the pod is deleted: its replacement would otherwise get a stray address too.

use crate::{
    api::{ids::Uid, node_vm::TaskKind},
    nested::{PodView, dns},
    operator::{
        cluster::{
            plan::{
                Action, PlanBuilder,
                infrastructure::InfrastructureReport,
                tasks::{Progress, Work, ensure_task, progress},
            },
            state::{ClusterState, NodeState},
        },
        events::Event,
    },
};

/// Enough for both CoreDNS pods to go astray twice.
const MAX_REPAIRS: usize = 4;

/// Returns the UIDs of the pods whose repair has begun since DNS was last healthy.
pub fn plan(cluster: &ClusterState, infrastructure: &InfrastructureReport, plan: &mut PlanBuilder) -> Vec<Uid> {
    let mut begun = cluster.status.dns_repairs.clone();
    if !cluster.api_is_up || !cluster.spec.dns.repairs() {
        return begun;
    }
    let strays = dns::stray_pods(&infrastructure.dns, &cluster.observed.nested, cluster.now);
    for node in cluster.joined_nodes() {
        let Some(pod) = strays.iter().find(|pod| pod.node == node.name) else { continue };
        if !begun.contains(&pod.uid) {
            if begun.len() >= MAX_REPAIRS {
                continue;
            }
            begun.push(pod.uid.clone());
        }
        repair(cluster, &infrastructure.dns, node, pod, plan);
    }
    plan.record(|status| status.dns_repairs = begun.clone());
    begun
}

fn repair_of(pod: &PodView) -> Work {
    Work::once(TaskKind::RepairNetwork, pod.uid.as_str())
}

fn repair(cluster: &ClusterState, settings: &dns::Settings, node: &NodeState, pod: &PodView, plan: &mut PlanBuilder) {
    let note = format!(
        "moving stray CNI configs on {} to /etc/cni/net.d.stray, to replace CoreDNS pod {}",
        pod.node, pod.name
    );
    let event = Event::warning("RepairingDNS", note);
    if ensure_task(cluster, node, &repair_of(pod), Some(event), plan) == Progress::Succeeded {
        let event = Event::normal("CoreDNSReplaced", format!("replacing CoreDNS pod {}", pod.name));
        plan.add_with_event(Action::DeletePod(pod.clone()), event);
        for probe in cluster.observed.nested.probe_pods.iter().filter(|probe| probe.node == pod.node) {
            if probe.address.is_some_and(|address| !settings.ranges.pods.contains(&address)) {
                plan.add(Action::DeletePod(probe.clone()));
            }
        }
    }
}

/// Why the stray pods will stay until someone acts. `begun` is what [`plan`] returned.
pub fn dns_repair_obstacle(cluster: &ClusterState, settings: &dns::Settings, begun: &[Uid]) -> Option<String> {
    if !cluster.spec.dns.repairs() {
        return Some("dns.repair is false, so remove the stray config from /etc/cni/net.d and delete the pod".into());
    }
    let strays = dns::stray_pods(settings, &cluster.observed.nested, cluster.now);
    for pod in &strays {
        let work = repair_of(pod);
        if let Some(node) = cluster.staying_nodes().find(|node| node.name == pod.node)
            && progress(cluster, node, &work) == Progress::Exhausted
        {
            return Some(format!("the repair {}", work.last_try(node)?.failure()?));
        }
    }
    let is_spent = begun.len() >= MAX_REPAIRS && !strays.iter().any(|pod| begun.contains(&pod.uid));
    is_spent.then(|| format!("{MAX_REPAIRS} repairs did not last, so something keeps writing to /etc/cni/net.d"))
}
