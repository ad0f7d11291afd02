//! Saving the memory of VMs at one instant: for a snapshot, or for hibernation.

use std::{sync::Arc, time::Duration};

use futures::future::join_all;

use super::{Record, instance_of, record::Clock};
use crate::{
    agent::{Agent, Result, site::gateway_of},
    api::{Timestamp, names::ProcessRole, node_vm::NodeVM},
    host::{self, process, program},
    k8s::crash,
    vm::saved_memory::Incoming,
};

/// The time for the gateway's last packets to reach the guests.
const HANG_UP_DELAY: Duration = Duration::from_millis(100);

/// Awaits all futures, and returns the first error. Unlike `try_join_all`, it cancels none halfway.
pub async fn finish_all<T, E>(each: impl IntoIterator<Item = impl Future<Output = Result<T, E>>>) -> Result<Vec<T>, E> {
    join_all(each).await.into_iter().collect()
}

/// Pauses the VMs, and migrates the memory of each into its helper QEMU. Returns the time of the pause. Their records
/// are written first, so that their controllers resume them after any failure.
pub async fn pause_and_transfer(agent: &Agent, vms: &[(Arc<NodeVM>, Record)]) -> Result<Timestamp> {
    finish_all(vms.iter().map(|(vm, record)| prepare(agent, vm, record))).await?;
    crash::after(|| "Prepare to save".into());
    // A failure to close the nodes' connections only makes a restore slower.
    if let Some((vm, _)) = vms.first()
        && gateway_of(agent, &**vm).hang_up().await.is_ok()
    {
        tokio::time::sleep(HANG_UP_DELAY).await;
    }
    let instances = Vec::from_iter(vms.iter().map(|(vm, _)| instance_of(agent, vm)));
    finish_all(instances.iter().map(|instance| instance.pause())).await?;
    let paused = Timestamp::now();
    crash::after(|| "Pause".into());
    finish_all(instances.iter().map(|instance| instance.transfer())).await?;
    crash::after(|| "Transfer".into());
    Ok(paused)
}

async fn prepare(agent: &Agent, vm: &NodeVM, record: &Record) -> Result<()> {
    let instance = instance_of(agent, vm);
    // QEMU migrates again only after it has run, and an agent that was killed may have left it paused.
    if record.clock == Clock::Stopped {
        instance.resume().await?;
    }
    record.clone().paused().write(&instance.folder)?;
    let (image, launcher) =
        (agent.stored_image(&record.image).await?, agent.launcher(vm, ProcessRole::Vm(vm.spec.slot)));
    let tap = gateway_of(agent, vm).open_tap(None).await?.0;
    let helper = Incoming { hardware: &record.hardware, image: &image, launcher: &launcher, tap, yields: false };
    Ok(instance.prepare_to_save(helper).await?)
}

/// Saves a VM's memory in its own folder. After a failure, the VM is resumed.
pub async fn hibernate(agent: &Agent, vm: &Arc<NodeVM>, record: Record) -> Result<()> {
    let instance = instance_of(agent, vm);
    let saved: Result<()> = async {
        pause_and_transfer(agent, &[(vm.clone(), record)]).await?;
        instance.hand_over_memory(&instance).await?;
        let instance = instance.clone();
        Ok(program::blocking(move || instance.seal()).await?)
    }
    .await;
    if saved.is_err() && !instance.saved().exists() {
        let _ = instance.resume().await;
        instance.abandon_saving().await?;
    }
    saved
}

/// Starts QEMU from the saved memory, and leaves it paused.
pub async fn restore(agent: &Agent, vm: &NodeVM, before: Record) -> Result<()> {
    let instance = instance_of(agent, vm);
    let (image, launcher) =
        (agent.stored_image(&before.image).await?, agent.launcher(vm, ProcessRole::Vm(vm.spec.slot)));
    let (tap, gateway) = gateway_of(agent, vm).open_tap(Some(before.hardware.slot)).await?;
    let record = Record { gateway, ..before.paused() };
    record.write(&instance.folder)?;
    let yields = vm.spec.pool.is_some();
    let Err(error) =
        instance.load(Incoming { hardware: &record.hardware, image: &image, launcher: &launcher, tap, yields }).await
    else {
        return Ok(());
    };
    process::stop_in(&instance.folder).await?;
    Err(host::Error::Refused(format!("cannot restore its memory: {error}. {}", instance.qemu_log_tail(1))).into())
}
