//! What the host has of a VM, and for it.

use super::{
    Record, instance_of,
    monitor::{Heard, Work},
};
use crate::{
    agent::{
        Agent, Result,
        site::{gateway_of, site_of},
        snapshot::Kept,
    },
    api::{names::ProcessRole, node_vm::NodeVM, overhead, site::SiteNetwork, units::Size},
    host::{self, capacity, process::Process, program, store},
    k8s::{cache, controller::lock},
    vm::{Vm, platform::Platform, shares::Share},
};

#[derive(Clone, Debug, Default)]
pub struct Observed {
    pub record: Option<Record>,
    pub running: bool,
    /// On a Node: whether its Pod has yet to start.
    pub lacks_pod: bool,
    /// What the monitor of the current start has heard, and the work that it has been given.
    pub monitor: Option<(Heard, Work)>,
    /// The instance and network of the cluster's gateway, if it answers.
    pub gateway: Option<(String, SiteNetwork)>,
    /// The network that the cluster's site asks for. Looked at only on bare metal, for a VM that has no record yet.
    pub planned_network: Option<SiteNetwork>,
    /// Why it cannot have one of its host folders. Looked at only for a VM that does not run.
    pub forbidden_mount: Option<String>,
    pub lost_a_share: bool,
    /// QEMU's run state. `None` if it does not run, or does not answer at once.
    pub run_state: Option<String>,
    /// QEMU's message, if its run state is `internal-error`.
    pub internal_error: Option<String>,
    /// Whether it has saved memory that is not used yet.
    pub saved: bool,
    /// Why that cannot run here. Looked at only for a VM that is to be restored.
    pub incompatibility: Option<String>,
    /// Its node in the snapshot, if that is there. Looked at only for a VM that has no record yet.
    pub origin: Option<Vm>,
    /// Looked at only for a VM that takes no room, or whose state may have to be saved or written.
    pub room: Room,
    /// Looked at only for a VM that has ended.
    pub last_lines: String,
}

#[derive(Clone, Debug, Default)]
pub struct Room {
    pub memory_limit: Size,
    /// By the VMs that have been admitted, with their overhead. It can be above a limit that was lowered since.
    pub memory_taken: Size,
    pub disk_free: Size,
    pub disk_reserve: Size,
    /// What bringing the node image into the store would take, or `None` if the host does not have it.
    pub image_copy: Option<Size>,
}

pub async fn observe(agent: &Agent, vm: &NodeVM) -> Result<Observed> {
    if cache::is_deleting(vm) {
        return Ok(Observed::default());
    }
    let instance = instance_of(agent, vm);
    let record = Record::read(&instance.folder)?;
    let running = Process::find(&instance.folder)?.is_some();
    let monitor = lock(&agent.monitors).get(cache::uid(vm)).cloned();
    let monitor = monitor.filter(|monitor| record.as_ref().is_some_and(|record| record.starts == monitor.start));
    let report = gateway_of(agent, vm).report().await.ok();
    let (saved_on, is_changing) = (instance.saved_on()?, record.as_ref().is_none_or(|it| it.asleep != vm.is_to_rest()));
    let obstacle = match &saved_on {
        Some(then) if !vm.spec.hibernated => {
            then.obstacle(&program::blocking(Platform::here).await?, vm.spec.accelerator)
        }
        _ => None,
    };
    let run_state = if running { instance.run_state().await } else { None };
    let is_in = |state: &str| run_state.as_deref() == Some(state);
    let is_stranded =
        record.as_ref().zip(report.as_ref()).is_some_and(|(record, report)| record.gateway != report.instance);
    let origin = vm.spec.snapshot.as_ref().filter(|_| record.is_none());
    Ok(Observed {
        saved: saved_on.is_some(),
        incompatibility: obstacle
            .map(|cause| format!("{cause}. To boot from its disk instead, remove {}", instance.saved().display())),
        origin: origin.map(|uid| Kept::of(agent, uid).node(vm.spec.slot)).filter(|origin| origin.folder.exists()),
        room: if is_changing || is_stranded || is_in("io-error") { room(agent, vm)? } else { Room::default() },
        last_lines: if running { String::new() } else { instance.last_lines() },
        gateway: report.and_then(|report| Some((report.instance, report.network?))),
        planned_network: (record.is_none() && !agent.is_node)
            .then(|| Some(site_of(agent, vm)?.spec.network.clone()))
            .flatten(),
        internal_error: is_in("internal-error").then(|| instance.internal_error()),
        lost_a_share: instance.has_lost_a_share()?,
        forbidden_mount: (!running).then(|| shares(agent, vm).err()).flatten().map(|error| error.to_string()),
        monitor: monitor.map(|monitor| (monitor.heard(), monitor.wanted())),
        lacks_pod: !running && !agent.launcher(vm, ProcessRole::Vm(vm.spec.slot)).is_available()?,
        record,
        running,
        run_state,
    })
}

pub fn shares(agent: &Agent, vm: &NodeVM) -> host::Result<Vec<Share>> {
    vm.spec.mounts.iter().map(|mount| Share::open(mount, &agent.settings.allow_mount)).collect()
}

fn room(agent: &Agent, vm: &NodeVM) -> Result<Room> {
    let admitted = agent.vms.state_filter(|other| Record::takes_room(&instance_of(agent, other).folder));
    let images = store::images(&agent.folders);
    let image = images.find(&vm.spec.image)?;
    Ok(Room {
        memory_limit: agent.memory_limit(),
        memory_taken: admitted
            .iter()
            .map(|other| overhead::host_memory(&other.spec.machine, other.spec.accelerator))
            .sum(),
        disk_free: capacity::free_disk(&agent.folders.state)?,
        disk_reserve: agent.settings.disk_reserve,
        image_copy: image.map(|image| Size::from_bytes(if images.is_stored(&image) { 0 } else { image.bytes() })),
    })
}
