//! The Secrets through which an agent gets a task's files, or its gateway's certificates. Each is created after its name
//! is stored in a NodeVM or a ClusterSite, so that none is ever forgotten, and is deleted once it has been used.

use crate::{
    api::{
        ids::{HostName, TaskId},
        node_vm::{Task, TaskKind},
        upkeep::StorageServer,
    },
    kubeadm::{ClusterSettings, NodeSettings, registry_config::RegistryConfig},
    operator::cluster::{
        observe::Observed,
        plan::{Action, PlanBuilder, infrastructure::InfrastructureReport},
        state::{ClusterState, NodePhase, NodeState, Quorum, sites},
    },
};

pub struct SecretsReport {
    pub makes_a_join_token: bool,
}

/// The name that a Secret has for `host`, and the public key to seal it to.
fn addressed_to(observed: &Observed, host: &HostName, name: &str) -> Option<(String, Option<String>)> {
    let host = observed.host(host)?;
    Some((host.task_secret_name(name)?, host.status.public_key.clone()))
}

pub fn plan(
    cluster: &ClusterState,
    infrastructure: &InfrastructureReport,
    quorum: &Quorum,
    storage_server: StorageServer,
    plan: &mut PlanBuilder,
) -> SecretsReport {
    let observed = cluster.observed;
    let exists = |name: &str| observed.task_secrets.iter().any(|secret| secret.name == name);
    let (mut in_use, mut makes_a_join_token) = (Vec::new(), false);
    for site in sites::open(observed).filter(|site| !site.status.as_ref().is_some_and(|it| it.access_installed)) {
        let name = &site.spec.access_secret_name;
        let Some((stored_name, recipient)) = addressed_to(observed, &site.spec.host, name) else { continue };
        if !exists(&stored_name) {
            plan.add(Action::CreateAccessSecret { name: name.clone(), recipient });
        }
        in_use.push(stored_name);
    }
    for node in cluster.undeleted_nodes() {
        let Some(task) = node.vm.open_task() else { continue };
        // An agent that comes back late must not add the node to etcd after it has been removed from there.
        if task.kind == TaskKind::JoinControlPlane && node.phase == NodePhase::Draining {
            continue;
        }
        let Some((stored_name, recipient)) = addressed_to(observed, &node.vm.spec.host, &task.secret_name) else {
            continue;
        };
        let needs_token = task.kind == TaskKind::Join;
        if !exists(&stored_name)
            && node.file_obstacle.is_none()
            && (!needs_token || cluster.api_is_up)
            && let Some(settings) = cluster_settings(cluster, infrastructure, node, task)
        {
            let node = NodeSettings {
                name: node.name.clone(),
                slot: node.slot,
                taints: cluster.wanted_node_object(node).taints,
                mounts: node.vm.spec.mounts.clone(),
                setup: cluster.resolved.setup.with(&node.template.setup),
                peers: task.peer.map_or_else(|| quorum.others(node.slot).collect(), |peer| vec![peer]),
                serves_storage: node.slot == storage_server.slot,
                cert_sans: task.cert_sans.clone(),
            };
            plan.add(Action::CreateTaskSecret { task: task.clone(), cluster: Box::new(settings), node, recipient });
            makes_a_join_token |= needs_token;
        }
        in_use.push(stored_name);
    }
    for secret in observed.task_secrets.iter().filter(|secret| !in_use.contains(&secret.name)) {
        // A join whose Secret is only being sealed to another key still needs its token.
        let is_open =
            |id: &TaskId| cluster.undeleted_nodes().filter_map(|node| node.vm.open_task()).any(|it| it.id == *id);
        let join = secret.join.clone().filter(|id| !is_open(id));
        if join.is_none() || cluster.api_is_up {
            plan.add(Action::DeleteTaskSecret { name: secret.name.clone(), join });
        }
    }
    SecretsReport { makes_a_join_token }
}

/// `None` if the task writes the registry config, and that is not known yet.
fn cluster_settings(
    cluster: &ClusterState,
    infrastructure: &InfrastructureReport,
    node: &NodeState,
    task: &Task,
) -> Option<ClusterSettings> {
    let writes_config = task.kind.provisions() || matches!(task.kind, TaskKind::Configure | TaskKind::ServeStorage);
    Some(ClusterSettings {
        name: cluster.name.clone(),
        resolved: cluster.resolved.clone(),
        registry_config: if writes_config {
            infrastructure.registry_config.clone()?
        } else {
            RegistryConfig::default()
        },
        image: node.image.as_ref().unwrap_or(&infrastructure.image).clone(),
        accelerator: node.vm.spec.accelerator,
    })
}
