//! Carrying out a VM's steps.

use std::sync::Arc;

use super::{Monitor, Record, instance_of, plan::Step};
use crate::{
    agent::{
        Agent, Result,
        orphans::{self, Owner},
        site::gateway_of,
    },
    api::{
        addressing::Ranges,
        names::{AGENT_FINALIZER, Seat},
        node_vm::NodeVM,
    },
    client::{cache, controller::lock, groups::Key, writes},
    host::{
        self, files,
        launcher::{self, Launcher},
        process::{self, Process},
        program,
        store::{self, NodeImage},
        tools,
    },
    vm::{
        Start, Vm,
        command::{Hardware, Memory},
    },
};

const MAX_CONSOLE_BYTES: u64 = 4 << 20;

pub async fn apply(agent: &Agent, vm: &NodeVM, step: Step) -> Result<()> {
    let instance = instance_of(agent, vm);
    match step {
        Step::Admit(ranges) => admit(agent, vm, ranges).await?,
        Step::Start(record) => start(agent, vm, record).await?,
        Step::Stop(why) => {
            tracing::warn!(cluster = vm.spec.cluster_name, node = vm.spec.node_name, why, "stopping a VM");
            process::stop_in(&instance.folder).await?;
        }
        Step::Listen(record) => {
            let Some(process) = Process::find(&instance.folder)? else { return Ok(()) };
            let (wake, reference) = (agent.wake_vm.clone(), Key::of(vm));
            let secrets = agent.secrets.clone();
            let wake = move || wake.pull(reference.clone());
            let monitor =
                Monitor::spawn(instance.guest_agent(), process, record.starts, vm.spec.accelerator, secrets, wake);
            lock(&agent.monitors).insert(cache::uid(vm).into(), Arc::new(monitor));
        }
        Step::MarkAnswered(record) => Record { unanswered_starts: 0, ..record }.write(&instance.folder)?,
        Step::Assign(task) => {
            if let Some(monitor) = lock(&agent.monitors).get(cache::uid(vm)) {
                monitor.want(task);
            }
        }
    }
    Ok(())
}

pub fn trim_console(agent: &Agent, vm: &NodeVM) -> host::Result<()> {
    files::trim_log(&instance_of(agent, vm).console(), MAX_CONSOLE_BYTES)
}

async fn stored_image(agent: &Agent, id: &str) -> host::Result<NodeImage> {
    let (shelf, id) = (store::images(&agent.folders), id.to_owned());
    program::blocking(move || shelf.keep(&id)).await.map_err(|error| match error {
        host::Error::Refused(cause) => {
            host::Error::Refused(format!("{cause}; run `nestkube image build`, or pull it again"))
        }
        error => error,
    })
}

async fn admit(agent: &Agent, vm: &NodeVM, ranges: Ranges) -> Result<()> {
    let qemu = program::blocking(tools::qemu_version).await?;
    let hardware = Hardware {
        uuid: cache::uid(vm).to_owned().try_into()?,
        host_name: vm.spec.node_name.clone().try_into()?,
        slot: vm.spec.slot,
        address: ranges.on_link(ranges.node(vm.spec.slot)),
        gateway: ranges.gateway(),
        machine: vm.spec.machine,
        accelerator: vm.spec.accelerator,
        machine_version: (qemu.0, qemu.1),
    };
    stored_image(agent, &vm.spec.image).await?;
    let folder = instance_of(agent, vm).folder;
    Owner::mark(&folder, vm)?;
    let record =
        Record { image: vm.spec.image.clone(), hardware, gateway: String::new(), starts: 0, unanswered_starts: 0 };
    Ok(record.write(&folder)?)
}

async fn start(agent: &Agent, vm: &NodeVM, before: Record) -> Result<()> {
    let instance = instance_of(agent, vm);
    let image = stored_image(agent, &before.image).await?;
    if before.starts == 0 {
        let (instance, image, size) = (instance.clone(), image.clone(), before.hardware.machine.disk);
        program::blocking(move || instance.create_disk(&image, size)).await?;
    }
    let (tap, gateway) = gateway_of(agent, vm).open_tap(Some(before.hardware.slot)).await?;
    let record = Record {
        gateway,
        starts: before.starts + 1,
        unanswered_starts: before.unanswered_starts + 1,
        ..before.clone()
    };
    record.write(&instance.folder)?;
    // Every worker waits for the control plane, so none should starve it.
    let yields = vm.spec.pool.is_some();
    let start = Start { hardware: &record.hardware, image: &image, tap, memory: Memory::Anonymous, yields };
    if let Err(error) = launch(&agent.launcher(vm, Seat::Vm(vm.spec.slot)), &instance, start).await {
        // The host's fault, not the guest's, so it uses up none of the guest's tries.
        if Process::find(&instance.folder)?.is_none() {
            before.write(&instance.folder)?;
        }
        return Err(error.into());
    }
    tracing::info!(cluster = vm.spec.cluster_name, node = vm.spec.node_name, starts = record.starts, "started a VM");
    Ok(())
}

/// Fails also if QEMU ends before it has set up the machine.
async fn launch(launcher: &Launcher, instance: &Vm, start: Start<'_>) -> host::Result<()> {
    instance.start(launcher, start).await?;
    if instance.qmp().await.is_ok() {
        return Ok(());
    }
    process::stop_in(&instance.folder).await?;
    Err(host::Error::Refused(format!("QEMU did not start: {}", files::tail(&instance.folder.join(launcher::LOG), 1))))
}

pub async fn destroy(agent: &Agent, vm: &NodeVM) -> Result<()> {
    let folder = instance_of(agent, vm).folder;
    lock(&agent.monitors).remove(cache::uid(vm));
    process::stop_in(&folder).await?;
    program::blocking(move || files::remove(&folder)).await?;
    orphans::collect_images(agent).await?;
    writes::set_finalizer(&writes::api_of(&agent.client, vm), vm, AGENT_FINALIZER, false).await?;
    Ok(())
}
