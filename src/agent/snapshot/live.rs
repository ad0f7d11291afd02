//! Copying VMs that run, as they all are at one instant.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use futures::future::join_all;

use super::capture::Node;
use crate::{
    agent::{
        Agent, Result,
        vm::{
            Clock, instance_of,
            pausing::{self, finish_all},
        },
    },
    api::{SignedDuration, Timestamp},
    k8s::{ObjectExt, controller::lock, crash},
    vm::{guest_agent::GuestAgent, precopy::Precopy, refresh},
};

/// The memory that may be left to copy while a VM is paused.
const SMALL_BACKLOG_BYTES: u64 = 16 << 20;
/// A guest that changes its memory faster than it is copied never gets to a small backlog, and has a longer pause.
const MAX_PASSES: usize = 6;
/// After a longer pause, a VM's own controller refreshes the guest, and its cluster is not Ready meanwhile.
pub const SHORT_PAUSE: Duration = Duration::from_secs(5);
const SYNC_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Copied {
    pub taken_at: Timestamp,
    /// For each node, whether its clock is right again, so that it needs no refresh.
    pub has_caught_up: Vec<bool>,
}

/// Leaves each VM with mirrored disks, and a helper that has saved its memory. The VMs run on, also after a failure.
pub async fn copy(agent: &Agent, nodes: &[Node]) -> Result<Copied> {
    let copied = copy_and_resume(agent, nodes).await;
    if copied.is_err() {
        // If this fails, the VM's own controller resumes it, and reports any failure.
        join_all(nodes.iter().map(async |(vm, _)| instance_of(agent, vm).resume().await)).await;
    }
    copied
}

async fn copy_and_resume(agent: &Agent, nodes: &[Node]) -> Result<Copied> {
    let (_, prepared) =
        tokio::join!(join_all(nodes.iter().map(|node| flush(agent, node))), pausing::prepare_all(agent, nodes));
    prepared?;
    let mut copies = finish_all(nodes.iter().map(|node| begin(agent, node))).await?;
    crash::after(|| "Mirror disks".into());
    send_most(&mut copies).await?;
    crash::after(|| "Send memory".into());

    pausing::hang_up(agent, nodes).await;
    let began = Instant::now();
    nodes.iter().for_each(|(vm, _)| agent.vm_locks.of(&vm.id()).set_paused(Some(began)));
    // No guest runs again before all are paused, so none can have received what another has yet to send.
    finish_all(copies.iter_mut().map(Precopy::pause)).await?;
    let taken_at = Timestamp::now();
    crash::after(|| "Pause".into());
    let pauses = finish_all(copies.iter_mut().zip(nodes).map(async |(copy, (vm, _))| {
        copy.send_rest().await?;
        copy.resume().await?;
        agent.vm_locks.of(&vm.id()).set_paused(None);
        Result::<Duration>::Ok(began.elapsed())
    }))
    .await?;
    crash::after(|| "Transfer".into());
    let longest = pauses.iter().max().copied().unwrap_or_default();
    tracing::info!(seconds = longest.as_secs_f64(), "a cluster was paused for a snapshot");

    let has_caught_up = join_all(nodes.iter().zip(pauses).map(|(node, pause)| catch_up(agent, node, pause))).await;
    finish_all(copies.into_iter().map(Precopy::save)).await?;
    Ok(Copied { taken_at, has_caught_up })
}

fn guest_of(agent: &Agent, (vm, _): &Node) -> Option<Arc<GuestAgent>> {
    lock(&agent.monitors).get(vm.uid_str()).map(|monitor| monitor.guest.clone())
}

/// Has the guest write its cached data to its disks, for a fork that cannot use the saved memory.
async fn flush(agent: &Agent, node: &Node) {
    if let Some(guest) = guest_of(agent, node) {
        let _ = tokio::time::timeout(SYNC_TIMEOUT, guest.run(&["sync"], &[])).await;
    }
}

async fn begin(agent: &Agent, (vm, record): &Node) -> Result<Precopy> {
    let image = agent.stored_image(&record.image).await?;
    Ok(Precopy::begin(&instance_of(agent, vm), &image, &record.hardware.machine).await?)
}

/// Sends passes until little is left of each VM. All take part in the first two, since a VM that has waited for the
/// others learns only from a pass how much has changed meanwhile.
async fn send_most(copies: &mut [Precopy]) -> Result<()> {
    for pass in 0..MAX_PASSES {
        if copies.iter().any(|copy| copy.backlog.is_none()) {
            break;
        }
        let behind = copies.iter_mut().filter(|copy| pass < 2 || copy.backlog > Some(SMALL_BACKLOG_BYTES));
        finish_all(behind.map(Precopy::send_pass)).await?;
    }
    Ok(())
}

/// After a short pause, moves the guest's clock on. Returns whether that was done.
async fn catch_up(agent: &Agent, node: &Node, pause: Duration) -> bool {
    let is_short = pause < SHORT_PAUSE && node.1.clock != Clock::Stopped;
    let Some(guest) = guest_of(agent, node).filter(|_| is_short) else { return false };
    refresh::correct_drift(&guest, SignedDuration::from_secs_f64(pause.as_secs_f64())).await.is_ok()
}
