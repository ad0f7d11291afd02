//! What the operator keeps inside the nested cluster: its session, the add-ons, the Node objects and the user's manifests.

mod manifests;
mod session;

use super::{
    Action, PlanBuilder, control_plane::ControlPlaneReport, guests::GuestsReport, infrastructure::InfrastructureReport,
};
use crate::{
    api::{conditions::Reason, node_vm::VmState},
    nested::{ApiState, addons::Addon, nodes},
    operator::{
        cluster::{
            sources::FRESH_FOR,
            state::{ClusterState, NodePhase, NodeState, addons},
        },
        problem::Problem,
    },
};

pub struct AddonsReport {
    /// Whether the operator is to have a session with the nested API.
    pub has_session: bool,
    /// What keeps the cluster from being ready for workloads, though its nodes may be Ready.
    pub problem: Option<Problem>,
}

pub fn plan(
    cluster: &ClusterState,
    infrastructure: &InfrastructureReport,
    control_plane: &ControlPlaneReport,
    guests: &GuestsReport,
    plan: &mut PlanBuilder,
) -> AddonsReport {
    let has_session = session::plan(cluster, infrastructure, control_plane, plan);
    // A new API server takes seconds for each write, and a join's token should not queue behind others. The join's own
    // writes bring the next plan, which makes these.
    if !guests.starts_a_join {
        for addon in wanted_addons(cluster, infrastructure) {
            if !addons::is_installed(cluster, &addon) {
                plan.add(Action::ApplyAddon(addon));
            }
        }
        patch_node_objects(cluster, plan);
    }
    delete_orphaned_node_objects(cluster, plan);

    let sources = &cluster.observed.sources;
    // No watch tells when a missing Secret or ConfigMap is created.
    if sources.logins.is_err() || sources.manifests.is_err() {
        plan.wake_in(FRESH_FOR);
    }
    let lacks_storage = cluster.api_is_up
        && ![Addon::node_service(), storage_addon(cluster)].iter().all(|addon| addons::is_installed(cluster, addon));
    let problems = [
        sources.logins.as_ref().err().map(|cause| Problem::wait(Reason::SourceUnusable, cause)),
        manifests::plan(cluster, plan).err(),
        infrastructure.registry_config.is_none().then(|| Problem::wait(Reason::Publishing, "publishing the registry")),
        lacks_storage
            .then(|| Problem::wait(Reason::UpdatingNodes, "creating the storage classes and the nodes' rights")),
    ];
    AddonsReport { has_session, problem: Problem::worst(problems.iter().flatten()).cloned() }
}

fn storage_addon(cluster: &ClusterState) -> Addon {
    Addon::storage(cluster.spec.workloads.storage.clone().unwrap_or_default().default_class)
}

/// The add-ons that the cluster can take by now, in the order of applying.
fn wanted_addons(cluster: &ClusterState, infrastructure: &InfrastructureReport) -> Vec<Addon> {
    let (resolved, mut wanted) = (&cluster.resolved, Vec::new());
    if cluster.observed.nested.api == ApiState::Answering {
        wanted.push(Addon::admin_access(&cluster.uid()));
    }
    if !cluster.api_is_up {
        return wanted;
    }
    wanted.extend([Addon::node_service(), storage_addon(cluster)]);
    wanted.extend(addons::versioned(cluster, &infrastructure.image));
    wanted.push(Addon::dns_service(&resolved.ranges));
    // CoreDNS waits for all nodes, so that its pods spread over them instead of both landing on the first.
    if !cluster.nodes.iter().any(|node| will_be_ready_soon(cluster, node)) && !addons::awaits_cni(cluster) {
        let replicas = cluster.staying_nodes().filter(|node| node.object.is_some()).count().clamp(1, 2);
        wanted.push(Addon::coredns(&infrastructure.image, &resolved.ranges, &resolved.domain, replicas));
    }
    wanted
}

/// Whether a node that is not Ready will become so without anyone's help.
fn will_be_ready_soon(cluster: &ClusterState, node: &NodeState) -> bool {
    let is_on_its_way = match node.phase {
        NodePhase::New | NodePhase::Joining => true,
        NodePhase::Joined => node.object.as_ref().is_some_and(|object| nodes::has_just_joined(object, cluster.now)),
        NodePhase::JoinFailed | NodePhase::Draining | NodePhase::Deleting => false,
    };
    is_on_its_way && !node.is_ready && matches!(node.vm.state(), VmState::Booting | VmState::Running)
}

/// Gives each Node object its labels, taints and pod subnet.
fn patch_node_objects(cluster: &ClusterState, plan: &mut PlanBuilder) {
    for node in cluster.staying_nodes().filter(|node| cluster.api_is_up && node.phase != NodePhase::New) {
        // A join may fail because a user's own Node has the name. The patch would mark that Node as nestkube's.
        if let Some(object) = &node.object
            && (node.vm.is_provisioned() || nodes::is_ours(object, &cluster.resolved.ranges))
            && let Some(patch) = nodes::patch(object, &cluster.wanted_node_object(node))
        {
            plan.add(Action::PatchNode(object.clone(), patch));
        }
    }
}

/// Deletes the Node objects whose VMs are gone. Nodes that someone else has joined are left alone.
fn delete_orphaned_node_objects(cluster: &ClusterState, plan: &mut PlanBuilder) {
    for (name, object) in cluster.observed.nested.nodes.iter().filter(|_| cluster.api_is_up) {
        if cluster.undeleted_nodes().all(|node| node.name != *name) && nodes::is_ours(object, &cluster.resolved.ranges)
        {
            plan.add(Action::DeleteNode(object.clone()));
        }
    }
}
