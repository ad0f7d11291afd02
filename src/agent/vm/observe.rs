//! Observing a VM on its host, and the host's capacity for it.

use std::path::PathBuf;

use super::{
    Clock, Record, instance_of,
    monitor::{GuestState, MonitorConfig},
};
use crate::{
    agent::{
        Agent, Result, memory,
        site::{gateway_of, site_of},
        snapshot::SnapshotFolder,
    },
    api::{names::ProcessRole, node_vm::NodeVM, site::SiteNetwork, units::Size},
    host::{self, capacity, process::Process, program, store},
    k8s::{ObjectExt, controller::lock},
    vm::{
        Vm,
        host_profile::HostProfile,
        shares::{self, Share},
    },
};

#[derive(Clone, Debug, Default)]
pub struct Observed {
    pub record: Option<Record>,
    pub running: bool,
    /// Whether the VM's Pod has yet to start. Never true on bare metal.
    pub lacks_pod: bool,
    /// The state and the config of the monitor that belongs to the VM's current start.
    pub monitor: Option<(GuestState, MonitorConfig)>,
    /// The instance and network of the cluster's gateway, if it answers.
    pub gateway: Option<(String, SiteNetwork)>,
    /// The network that the cluster's site asks for. Observed only for a new VM whose gateway waits for its admission.
    pub planned_network: Option<SiteNetwork>,
    /// Why the VM cannot have one of its host folders. Observed only for a VM that does not run.
    pub forbidden_mount: Option<String>,
    /// Whether the virtiofsd of one of the VM's host folders has ended.
    pub lost_a_share: bool,
    /// QEMU's run state. `None` if it does not run, or does not answer at once.
    pub run_state: Option<String>,
    /// QEMU's message, if its run state is `internal-error`.
    pub internal_error: Option<String>,
    /// Whether the VM has saved memory that has not been restored yet.
    pub saved: bool,
    /// Why the saved memory cannot be restored on this host, and its folder. Observed only for a VM that is to be restored.
    pub incompatibility: Option<(String, PathBuf)>,
    /// Whether the host's processes mostly wait for a CPU. Observed only for a VM that is being refreshed.
    pub is_short_of_cpu: bool,
    /// The VM's node in its snapshot, if that exists. Observed only for a VM that has no record yet.
    pub origin: Option<Vm>,
    /// Observed only for a VM that is to be admitted or saved, or that a full disk has paused.
    pub capacity: Capacity,
    /// The host's memory that the VM really takes.
    pub used_memory: Option<Size>,
    /// The end of the guest's and QEMU's logs. Observed only for a VM that does not run.
    pub last_lines: String,
}

#[derive(Clone, Debug, Default)]
pub struct Capacity {
    pub memory_limit: Size,
    /// What the admitted VMs take, with their overhead. It can be above a limit that was lowered since.
    pub memory_taken: Size,
    /// What this VM would add to that.
    pub memory_needed: Size,
    pub disk_free: Size,
    pub disk_reserve: Size,
    /// What bringing the node image into the store would take, or `None` if the host does not have it.
    pub image_copy: Option<Size>,
}

pub async fn observe(agent: &Agent, vm: &NodeVM) -> Result<Observed> {
    if vm.is_deleting() {
        return Ok(Observed::default());
    }
    let instance = instance_of(agent, vm);
    let record = Record::read(&instance.folder)?;
    let running = Process::find(&instance.folder)?.is_some();
    let monitor = lock(&agent.monitors).get(vm.uid_str()).cloned();
    let monitor = monitor.filter(|monitor| record.as_ref().is_some_and(|record| record.starts == monitor.start));
    let report = gateway_of(agent, vm).report().await.ok();
    let saved_on = instance.saved_on()?;
    let incompatibility = match saved_on.as_ref().zip(record.as_ref()) {
        Some((saved_on, record)) if !vm.spec.hibernated => incompatibility(vm, record, saved_on).await?,
        _ => None,
    };
    let run_state = if running { instance.run_state().await } else { None };
    let is_in = |state: &str| run_state.as_deref() == Some(state);
    let is_to_wake_or_sleep = record.as_ref().is_none_or(|record| record.asleep != vm.is_to_rest());
    let has_new_gateway =
        record.as_ref().zip(report.as_ref()).is_some_and(|(record, report)| record.gateway != report.instance);
    let needs_capacity = is_to_wake_or_sleep || has_new_gateway || is_in("io-error");
    let site = if record.is_none() && agent.platform.starts_gateways_on_demand() { site_of(agent, vm) } else { None };
    let forbidden_mount = if running { None } else { shares(agent, vm).err() };
    let origin = vm.spec.snapshot.as_ref().filter(|_| record.is_none());
    Ok(Observed {
        saved: saved_on.is_some(),
        incompatibility: incompatibility.map(|cause| (cause, instance.saved())),
        is_short_of_cpu: record.as_ref().is_some_and(|it| it.clock == Clock::Behind) && capacity::is_short_of_cpu(),
        origin: origin
            .map(|uid| SnapshotFolder::of(agent, uid).node(vm.spec.slot))
            .filter(|origin| origin.folder.exists()),
        capacity: if needs_capacity { host_capacity(agent, vm)? } else { Capacity::default() },
        used_memory: agent.memory.of(vm).filter(|size| running && *size != Size::default()),
        last_lines: if running { String::new() } else { instance.last_lines() },
        gateway: report.and_then(|report| Some((report.instance, report.network?))),
        planned_network: site.map(|site| site.spec.network.clone()),
        internal_error: is_in("internal-error").then(|| instance.internal_error()),
        lost_a_share: instance.has_lost_a_share()?,
        forbidden_mount: forbidden_mount.map(|error| error.to_string()),
        monitor: monitor.map(|monitor| (monitor.guest_state(), monitor.config())),
        lacks_pod: !running && !agent.launcher(vm, ProcessRole::Vm(vm.spec.slot)).is_available()?,
        record,
        running,
        run_state,
    })
}

/// Why the VM's saved memory cannot run here.
async fn incompatibility(vm: &NodeVM, record: &Record, saved_on: &HostProfile) -> Result<Option<String>> {
    let (saved_with, wanted) = (record.hardware.accelerator, vm.spec.accelerator);
    if saved_with != wanted {
        return Ok(Some(format!(
            "it is of a VM that was {}, and this one is {}",
            saved_with.as_str(),
            wanted.as_str()
        )));
    }
    let (here, has_model) =
        (program::blocking(HostProfile::here).await?, record.hardware.machine.equipment.cpu_model.is_some());
    let already_found = record.unfit_memory.clone().filter(|_| record.pauses == 0);
    Ok(already_found.or_else(|| saved_on.incompatibility(&here, wanted, has_model)))
}

pub fn shares(agent: &Agent, vm: &NodeVM) -> host::Result<Vec<Share>> {
    if vm.spec.mounts.is_empty() {
        return Ok(Vec::new());
    }
    let allowed = [agent.settings.allow_mount.clone(), shares::granted(&agent.folders)?].concat();
    vm.spec.mounts.iter().map(|mount| Share::open(mount, &allowed)).collect()
}

fn host_capacity(agent: &Agent, vm: &NodeVM) -> Result<Capacity> {
    let images = store::images(&agent.folders);
    let image = images.find(&vm.spec.image)?;
    Ok(Capacity {
        memory_limit: agent.memory_limit(),
        memory_taken: memory::taken(agent),
        memory_needed: memory::charge(agent, vm),
        disk_free: capacity::free_disk(&agent.folders.state)?,
        disk_reserve: agent.settings.disk_reserve,
        image_copy: image.map(|image| Size::from_bytes(if images.is_stored(&image) { 0 } else { image.bytes() })),
    })
}
