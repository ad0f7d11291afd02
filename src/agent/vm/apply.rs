//! Carrying out a VM's steps.

use std::sync::Arc;

use super::{Monitor, Record, instance_of, monitor::Subject, observe, pausing, plan::Step, record::Clock};
use crate::{
    agent::{
        Agent, Result,
        orphans::{self, Owner},
        site::gateway_of,
    },
    api::{
        names::{AGENT_FINALIZER, ProcessRole},
        node_vm::NodeVM,
        site::SiteNetwork,
    },
    host::{
        self, files, launcher,
        process::{self, Process},
        program, tools,
    },
    k8s::{ObjectExt, controller::lock, crash, index::Key, writes},
    vm::{
        Start, Vm,
        command::{Hardware, KvmFeatures, Memory},
    },
};

const MAX_LOG_BYTES: u64 = 4 << 20;

pub async fn apply(agent: &Agent, vm: &Arc<NodeVM>, step: Step) -> Result<()> {
    let instance = instance_of(agent, vm);
    match step {
        Step::Admit(network) => admit(agent, vm, &network).await?,
        Step::Fork(origin) => fork(agent, vm, origin).await?,
        Step::WriteRecord(record) => record.write(&instance.folder)?,
        Step::Hibernate(record) => pausing::hibernate(agent, vm, record).await?,
        Step::Restore(record) => {
            lock(&agent.monitors).remove(vm.uid_str());
            pausing::restore(agent, vm, record).await?;
        }
        Step::DiscardMemory(mut record) => {
            let qemu = program::blocking(tools::qemu_version).await?;
            record.hardware = record.hardware.fitted_to(qemu, vm.spec.accelerator);
            // The host may lack that model.
            record.hardware.machine.equipment.cpu_model = None;
            record.write(&instance.folder)?;
            instance.discard_memory()?;
        }
        Step::Pause(record) => {
            record.paused().write(&instance.folder)?;
            instance.pause().await?;
        }
        Step::Resume(record) => {
            // A new monitor is started, so that the pause does not count as the guest not answering.
            lock(&agent.monitors).remove(vm.uid_str());
            instance.resume().await?;
            instance.abandon_saving().await?;
            Record { clock: Clock::Behind, ..record }.write(&instance.folder)?;
        }
        Step::Start(record) => start(agent, vm, record).await?,
        Step::Stop(why) => {
            tracing::info!(cluster = vm.spec.cluster_name, node = vm.spec.node_name, why, "stopping a VM");
            process::stop_in(&instance.folder).await?;
        }
        Step::StartMonitor(record, config) => {
            let Some(process) = Process::find(&instance.folder)? else { return Ok(()) };
            let (machine, accelerator) = (record.hardware.machine, vm.spec.accelerator);
            let subject =
                Subject { instance, machine, accelerator, disk_limits: agent.settings.throughput.disk_limits() };
            let (wake, reference) = (agent.wake_vm.clone(), Key::of(&**vm));
            let secrets = agent.secrets.clone();
            let wake = move || wake.enqueue(reference.clone());
            let monitor = Monitor::spawn(subject, process, record.starts, config, secrets, wake);
            lock(&agent.monitors).insert(vm.uid_str().into(), Arc::new(monitor));
        }
        Step::ConfigureMonitor(config) => {
            if let Some(monitor) = lock(&agent.monitors).get(vm.uid_str()) {
                monitor.configure(config);
            }
        }
    }
    Ok(())
}

pub fn trim_logs(agent: &Agent, vm: &NodeVM) -> host::Result<()> {
    let instance = instance_of(agent, vm);
    [instance.console(), instance.folder.join(launcher::LOG)]
        .iter()
        .try_for_each(|log| files::trim_log(log, MAX_LOG_BYTES))
}

async fn admit(agent: &Agent, vm: &NodeVM, network: &SiteNetwork) -> Result<()> {
    let ranges = network.ranges;
    let qemu = program::blocking(tools::qemu_version).await?;
    let hardware = Hardware {
        uuid: vm.uid_str().to_owned().try_into()?,
        host_name: vm.spec.node_name.clone().try_into()?,
        slot: vm.spec.slot,
        address: ranges.on_link(ranges.node(vm.spec.slot)),
        gateway: ranges.gateway(),
        machine: vm.spec.machine.clone(),
        on_lan: network.lan.is_some(),
        accelerator: vm.spec.accelerator,
        machine_version: (qemu.0, qemu.1),
        kvm_features: KvmFeatures::Requested,
        balloon: false,
        vhost_net: false,
    }
    .fitted_to(qemu, vm.spec.accelerator);
    agent.stored_image(&vm.spec.image).await?;
    let folder = instance_of(agent, vm).folder;
    Owner::mark(&folder, vm)?;
    Ok(Record::new(vm.spec.image.clone(), hardware).write(&folder)?)
}

/// Makes the VM a hibernated copy of its node in the snapshot. It shares that node's files, and no longer needs the snapshot.
async fn fork(agent: &Agent, vm: &NodeVM, origin: Vm) -> Result<()> {
    let lost = || host::Error::Refused(format!("{} is gone", origin.folder.display()));
    let (instance, record) = (instance_of(agent, vm), Record::read(&origin.folder)?.ok_or_else(lost)?);
    let image = agent.stored_image(&record.image).await?;
    Owner::mark(&instance.folder, vm)?;
    Ok(program::blocking(move || {
        origin.lend_to(&instance, &image, &record.hardware.machine)?;
        Record { starts: 1, asleep: true, ..Record::new(record.image, record.hardware) }.write(&instance.folder)
    })
    .await?)
}

async fn start(agent: &Agent, vm: &NodeVM, before: Record) -> Result<()> {
    let instance = instance_of(agent, vm);
    let image = agent.stored_image(&before.image).await?;
    if before.starts == 0 {
        let (instance, image, machine) = (instance.clone(), image.clone(), before.hardware.machine.clone());
        program::blocking(move || instance.create_disks(&image, &machine)).await?;
    }
    let (tap, gateway) = gateway_of(agent, vm).open_tap(Some(before.hardware.slot)).await?;
    let shares = instance.serve_shares(&observe::shares(agent, vm)?).await?;
    let record = Record {
        gateway,
        starts: before.starts + 1,
        unanswered_starts: before.unanswered_starts + 1,
        clock: Clock::Right,
        ..before.clone()
    };
    instance.abandon_saving().await?;
    record.write(&instance.folder)?;
    crash::after(|| format!("Prepare {}", vm.spec.node_name));
    // Workers give way when the host's CPUs are short, since they all depend on the control plane.
    let yields = vm.spec.pool.is_some();
    let start = Start { hardware: &record.hardware, image: &image, tap, shares, memory: Memory::Anonymous, yields };
    if let Err(error) = instance.start(&agent.launcher(vm, ProcessRole::Vm(vm.spec.slot)), start).await {
        // A QEMU that does not start is the host's fault, so this does not count as one of the guest's boots.
        if Process::find(&instance.folder)?.is_none() {
            before.write(&instance.folder)?;
        }
        return Err(error.into());
    }
    tracing::info!(cluster = vm.spec.cluster_name, node = vm.spec.node_name, starts = record.starts, "started a VM");
    Ok(())
}

/// Ends the VM's processes, and lets its NodeVM go.
///
/// The disks are destroyed only if a user asked for the deletion. If nestkube gave the VM up by itself, as on a drained
/// host, they may have the only copy of a user's data, and stay until the operator writes a tombstone for them.
pub async fn destroy(agent: &Agent, vm: &NodeVM, given_up: Option<&str>) -> Result<()> {
    let folder = instance_of(agent, vm).folder;
    lock(&agent.monitors).remove(vm.uid_str());
    process::stop_in(&folder).await?;
    crash::after(|| format!("Destroy {}", vm.spec.node_name));
    instance_of(agent, vm).abandon_saving().await?;
    instance_of(agent, vm).end_shares().await?;
    match given_up {
        Some(cause) => orphans::mark_given_up(&folder, cause),
        None => program::blocking(move || files::remove(&folder)).await?,
    }
    crash::after(|| format!("Remove {}", vm.spec.node_name));
    orphans::collect_images(agent).await;
    writes::set_finalizer(&writes::api_of(&agent.client, vm), vm, AGENT_FINALIZER, false).await?;
    Ok(())
}
