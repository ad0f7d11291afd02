//! The specs of new NodeVMs.

use kube::ResourceExt;

use crate::{
    api::{
        addressing::Slot,
        ids::HostName,
        node_vm::{NodeVMSpec, PoolRef},
        pool::NodePool,
        snapshot::SourceNode,
    },
    k8s::ObjectExt,
    operator::{
        cluster::{
            plan::infrastructure::InfrastructureReport,
            state::{ClusterState, Fork},
        },
        platform::NewVm,
    },
};

fn pool_ref(pool: &NodePool) -> PoolRef {
    PoolRef { name: pool.name_any(), uid: pool.id() }
}

/// A VM that boots from its node image.
pub fn for_group(cluster: &ClusterState, vm: &NewVm, slot: Slot, host: HostName) -> NodeVMSpec {
    NodeVMSpec {
        cluster_name: cluster.name.clone(),
        host,
        slot,
        node_name: if vm.group.is_control_plane() { format!("control-plane-{slot}") } else { format!("worker-{slot}") },
        pool: vm.group.pool.as_deref().map(pool_ref),
        machine: vm.group.machine.clone(),
        setup: vm.group.setup.clone(),
        image: vm.image.clone(),
        accelerator: vm.accelerator,
        snapshot: None,
        hibernated: false,
        halt: None,
        resets: Vec::new(),
        impairments: Vec::new(),
        mounts: cluster.spec.mounts.clone(),
        settings: None,
        cert_sans: Vec::new(),
        task: None,
    }
}

/// The VMs that a fork still lacks. They are created all at once, since each must find the others where it left them.
/// A worker waits only for the copy of its pool.
pub fn for_fork(cluster: &ClusterState, infrastructure: &InfrastructureReport, fork: &Fork) -> Vec<NodeVMSpec> {
    let copies = fork.origin.snapshot.pools_for(&cluster.observed.cluster);
    let copy_of = |original: &String| {
        let (name, _) = copies.iter().find(|(_, pool)| pool.name == *original)?;
        cluster
            .observed
            .pools
            .iter()
            .find(|pool| pool.name_any() == *name && !pool.is_deleting())
            .map(|pool| pool_ref(pool))
    };
    let spec = |node: &SourceNode| {
        let pool = match &node.pool {
            Some(original) => Some(copy_of(original)?),
            None => None,
        };
        let image = node.image.as_ref().unwrap_or(&fork.source.image);
        let vm = NewVm { group: cluster.control_plane_group(), image, accelerator: infrastructure.accelerator };
        Some(NodeVMSpec {
            node_name: node.node_name.clone(),
            pool,
            machine: node.machine.clone(),
            setup: node.setup.clone(),
            snapshot: fork.origin.files.clone(),
            settings: node.settings.clone(),
            cert_sans: node.cert_sans.clone(),
            hibernated: cluster.is_to_sleep(),
            ..for_group(cluster, &vm, node.slot, infrastructure.home.name.clone())
        })
    };
    fork.source.nodes.iter().filter(|node| cluster.node_in(node.slot).is_none()).filter_map(spec).collect()
}
