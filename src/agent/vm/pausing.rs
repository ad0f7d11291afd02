//! Hibernating and restoring a VM, and the first steps of saving one, which a snapshot takes too.

use std::{sync::Arc, time::Duration};

use futures::future::join_all;

use super::{Record, instance_of, record::Clock};
use crate::{
    agent::{Agent, Result, site::gateway_of},
    api::{names::ProcessRole, node_vm::NodeVM},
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

/// Starts a helper QEMU for each VM. Their records say first that they may be paused, so that their controllers resume
/// them after any failure.
pub async fn prepare_all(agent: &Agent, vms: &[(Arc<NodeVM>, Record)]) -> Result<()> {
    finish_all(vms.iter().map(|(vm, record)| prepare(agent, vm, record))).await?;
    crash::after(|| "Prepare to save".into());
    Ok(())
}

/// Closes the nodes' connections through their gateway, just before a pause. A failure only makes a restore slower.
pub async fn hang_up(agent: &Agent, vms: &[(Arc<NodeVM>, Record)]) {
    if let Some((vm, _)) = vms.first()
        && gateway_of(agent, &**vm).hang_up().await.is_ok()
    {
        tokio::time::sleep(HANG_UP_DELAY).await;
    }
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
        let vms = [(vm.clone(), record)];
        prepare_all(agent, &vms).await?;
        hang_up(agent, &vms).await;
        instance.pause().await?;
        crash::after(|| "Pause".into());
        instance.transfer().await?;
        crash::after(|| "Transfer".into());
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
    let record = Record { gateway, clock: Clock::Stopped, ..before.clone() };
    record.write(&instance.folder)?;
    let yields = vm.spec.pool.is_some();
    let Err(error) =
        instance.load(Incoming { hardware: &record.hardware, image: &image, launcher: &launcher, tap, yields }).await
    else {
        return Ok(());
    };
    process::stop_in(&instance.folder).await?;
    // The next step has a new fork boot from its disks. A hibernated VM has the only copy of its memory.
    if vm.spec.snapshot.is_some() && before.pauses == 0 {
        let unfit_memory = instance.has_rejected_saved_state().then(|| instance.qemu_log_tail(3).replace('\n', "; "));
        let is_unfit = unfit_memory.is_some();
        Record { unfit_memory, ..before }.write(&instance.folder)?;
        if is_unfit {
            return Ok(());
        }
    }
    Err(host::Error::Refused(format!("cannot restore its memory: {error}. {}", instance.qemu_log_tail(1))).into())
}
