//! What is wrong with a node whose VM runs, by the health checks in its guest and by its Node's conditions.

use crate::{
    api::{
        cluster::{Cni, KubeProxy, Resolved},
        conditions::{Reason, Verdict},
        health::{Finding, Part, Symptom},
        node_vm::NodeVM,
    },
    nested::nodes,
    operator::cluster::state::{ClusterState, NodeState},
};

/// The agent's findings about a node, causes first, without those about parts that the cluster is not meant to have.
pub fn findings(vm: &NodeVM, resolved: &Resolved) -> Vec<Finding> {
    let has_own_cni = resolved.cni == Cni::None;
    let matters = |finding: &&Finding| match (finding.part, finding.symptom) {
        (Part::KubeProxy, _) if resolved.kube_proxy == KubeProxy::None => false,
        // Some CNIs do kube-proxy's work, and have their users delete it.
        (Part::KubeProxy, Symptom::Missing) | (Part::CNIConfig, _) => !has_own_cni,
        _ => true,
    };
    vm.status.iter().flat_map(|status| &status.findings).filter(matters).copied().collect()
}

/// Names the node and all its findings, if it has any.
pub fn describe(vm: &NodeVM, resolved: &Resolved) -> Option<String> {
    let findings = Vec::from_iter(findings(vm, resolved).iter().map(Finding::to_string));
    (!findings.is_empty()).then(|| format!("{}: {}", vm.spec.node_name, findings.join(", and ")))
}

/// Why a new pod could not rely on this node, although its Node may still be Ready.
pub fn node_fault(cluster: &ClusterState, node: &NodeState) -> Option<Verdict> {
    let (vm, object) = (&node.vm, node.object.as_deref());
    let Some(cause) = findings(vm, &cluster.resolved).first().copied() else {
        let message = format!("{} has {}, so it refuses new pods", node.name, nodes::pressure(object?)?);
        return Some(Verdict::no(Reason::NodePressure, message));
    };
    let message = describe(vm, &cluster.resolved)?;
    let is_new = object.is_some_and(|object| nodes::has_just_joined(object, cluster.now));
    Some(match (cause.part, cause.symptom) {
        (Part::HealthChecks, _) => Verdict::unknown(Reason::HealthUnknown, message),
        (_, Symptom::Full) => Verdict::no(Reason::DiskFull, message),
        (_, Symptom::ReadOnly) => Verdict::no(Reason::DiskReadOnly, message),
        (Part::KubeProxy, Symptom::Missing | Symptom::NotRunning) if is_new => Verdict::no(Reason::Joining, message),
        // Some tasks restart components.
        (_, Symptom::NotRunning) if vm.open_task().is_some() => Verdict::no(Reason::UpdatingNodes, message),
        _ => Verdict::no(Reason::ComponentDown, message),
    })
}
