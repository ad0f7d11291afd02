//! Capturing a cluster. Its own files are only read, so after any failure it only has to be resumed.

use std::sync::Arc;

use super::{
    Manifest, Obstacle, SnapshotFolder,
    live::{self, Copied},
};
use crate::{
    agent::{
        Agent, Result,
        orphans::Owner,
        vm::{self, Record, instance_of, lack_of_disk, pausing::finish_all},
    },
    api::{Timestamp, conditions::Reason, host_snapshot::HostSnapshot, node_vm::NodeVM, units::Size},
    host::{self, capacity, files, process::Process, program},
    k8s::{ObjectExt, crash},
    vm::Vm,
};

pub type Node = (Arc<NodeVM>, Record);

pub(super) async fn attempt(
    agent: &Agent,
    snapshot: &HostSnapshot,
    target: &SnapshotFolder,
) -> Result<Result<Manifest, Obstacle>> {
    let _ = agent.vms.wait_until_ready().await;
    target.remove().await?;
    let mut vms = agent.vms.state_filter(|vm| {
        Some(crate::agent::cluster_uid(vm)) == snapshot.spec.cluster_uid
            && vm.metadata.namespace == snapshot.metadata.namespace
    });
    vms.sort_by_key(|vm| vm.spec.slot);
    let sizes = |vm: &Arc<NodeVM>| {
        let disks = instance_of(agent, vm).disks(&vm.spec.machine);
        // An overlay is there twice for a while: as its mirror, and as the snapshot's copy of that.
        let disks: u64 =
            disks.iter().map(|disk| 2 * files::space_of(&disk.overlay()) + files::space_of(&disk.layer())).sum();
        [vm.spec.machine.memory, Size::from_gib(disks.div_ceil(1 << 30))]
    };
    let needs = vms.iter().flat_map(sizes).chain([agent.settings.disk_reserve]);
    if let Some((reason, message)) = lack_of_disk(capacity::free_disk(&agent.folders.state)?, needs) {
        return Ok(Err(Obstacle::passing(reason, message)));
    }
    match capture(agent, snapshot, &vms, target).await {
        Ok(manifest) => Ok(Ok(manifest)),
        Err(error) => {
            target.remove().await?;
            Ok(Err(Obstacle::lasting(Reason::SnapshotFailed, error)))
        }
    }
}

async fn capture(
    agent: &Agent,
    snapshot: &HostSnapshot,
    vms: &[Arc<NodeVM>],
    target: &SnapshotFolder,
) -> Result<Manifest> {
    let refused = |cause: &str| host::Error::Refused(cause.into());
    let mut vm_locks = Vec::new();
    for vm in vms {
        vm_locks.push(agent.vm_locks.of(&vm.id()).acquire().await);
    }
    let record = |vm: &Arc<NodeVM>| Some((vm.clone(), Record::read(&instance_of(agent, vm).folder).ok()??));
    let nodes: Vec<Node> = vms.iter().filter(|vm| !vm.is_deleting()).filter_map(record).collect();
    let has_all_nodes = nodes.iter().map(|(vm, _)| &vm.spec.slot).eq(&snapshot.spec.slots);
    let Some((first, _)) = nodes.first().filter(|_| has_all_nodes) else {
        return Err(refused("the cluster's nodes changed before it could be captured").into());
    };
    Owner::mark(&target.folder, snapshot)?;
    for (vm, record) in &nodes {
        files::create_folder(&target.node(vm.spec.slot).folder)?;
        record.write(&target.node(vm.spec.slot).folder)?;
    }
    vm::wake_cluster(agent, &**first);

    let instances = Vec::from_iter(vms.iter().map(|vm| instance_of(agent, vm)));
    let runs = |instance: &Vm| !instance.saved().exists() && matches!(Process::find(&instance.folder), Ok(Some(_)));
    let taken = if instances.iter().all(|instance| instance.saved().exists()) {
        copy_hibernated(agent, &nodes, target).await
    } else if instances.iter().all(runs) {
        copy_running(agent, &nodes, target).await
    } else {
        Err(refused("its VMs are neither all running nor all hibernated with their memory").into())
    };
    drop(vm_locks);
    vm::wake_cluster(agent, &**first);

    seal(agent, &nodes, target.clone(), taken?).await
}

/// Freezes the copied disks, flushes the saved memory, and then writes the manifest. The cluster already runs again.
async fn seal(agent: &Agent, nodes: &[Node], target: SnapshotFolder, taken_at: Timestamp) -> Result<Manifest> {
    let mut copies = Vec::new();
    for (vm, record) in nodes {
        copies.push((
            target.node(vm.spec.slot),
            agent.stored_image(&record.image).await?,
            record.hardware.machine.clone(),
        ));
    }
    program::blocking(move || {
        for (node, image, machine) in copies {
            node.freeze(&image, &machine)?;
            node.seal()?;
        }
        let manifest = Manifest { taken_at, size: Size::from_bytes(files::space_of(&target.folder)) };
        files::write_json(&target.manifest_path(), &manifest)?;
        crash::after(|| "Seal".into());
        Ok(manifest)
    })
    .await
}

/// `overlays` says where a VM's overlays are to be read.
async fn copy_disks(
    agent: &Agent,
    nodes: &[Node],
    overlays: fn(&Vm) -> Vm,
    target: &SnapshotFolder,
) -> host::Result<()> {
    let copy = |(vm, record): &Node| {
        let (instance, copy) = (instance_of(agent, vm), target.node(vm.spec.slot));
        // A VM that an agent of the first release has made lacks the data disk that its spec may have.
        let machine = record.hardware.machine.clone();
        program::blocking(move || instance.copy_disks(&overlays(&instance), &copy, &machine))
    };
    finish_all(nodes.iter().map(copy)).await.map(drop)
}

async fn copy_hibernated(agent: &Agent, nodes: &[Node], target: &SnapshotFolder) -> Result<Timestamp> {
    copy_disks(agent, nodes, Vm::clone, target).await?;
    nodes.iter().try_for_each(|(vm, _)| instance_of(agent, vm).share_memory(&target.node(vm.spec.slot)))?;
    Ok(Timestamp::now())
}

async fn copy_running(agent: &Agent, nodes: &[Node], target: &SnapshotFolder) -> Result<Timestamp> {
    let copied: Result<Timestamp> = async {
        let Copied { taken_at, has_caught_up } = live::copy(agent, nodes).await?;
        copy_disks(agent, nodes, Vm::mirrored, target).await?;
        crash::after(|| "Copy disks".into());
        for (vm, _) in nodes {
            instance_of(agent, vm).hand_over_memory(&target.node(vm.spec.slot)).await?;
            crash::after(|| format!("Keep the memory of {}", vm.spec.node_name));
        }
        for ((vm, before), _) in nodes.iter().zip(has_caught_up).filter(|(_, has_caught_up)| *has_caught_up) {
            before.write(&instance_of(agent, vm).folder)?;
        }
        Ok(taken_at)
    }
    .await;
    if copied.is_err() {
        finish_all(nodes.iter().map(async |(vm, _)| instance_of(agent, vm).abandon_saving().await)).await?;
    }
    copied
}
