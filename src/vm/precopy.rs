//! Copying a VM's memory and disks while its guest runs, so that it is paused only for what changes last.
//!
//! QEMU sends the memory in passes, each with the pages that changed during the one before, and pauses the guest by
//! itself once few are left. The nodes of a cluster must be paused together, though, and a node that is done early must
//! not wait paused for the others. So the stream to the helper QEMU leads through this process, which lets each VM send
//! one pass at a time.

use std::{
    os::fd::AsFd,
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, BufReader},
    net::UnixStream,
    time::timeout,
};

use super::{
    Result, Vm,
    migration::{self, Mode, STALL_TIMEOUT},
    mirror,
    qmp::Qmp,
};
use crate::{
    api::machine::Machine,
    host::{Context, files, program, store::NodeImage},
};

/// How much of the stream passes between two looks at the migration. A whole pass of a node's memory is larger.
const QUANTUM_BYTES: usize = 2 << 20;
const IDLE_POLL: Duration = Duration::from_millis(2);
/// QEMU's status when it has paused the guest, and waits for leave to finish.
const PRE_SWITCHOVER: &str = "pre-switchover";

pub struct Precopy {
    vm: Vm,
    source: Qmp,
    from_source: UnixStream,
    to_helper: UnixStream,
    buffer: Vec<u8>,
    /// The bytes that had changed when the last pass ended. `None` once QEMU has paused the guest.
    pub backlog: Option<u64>,
}

impl Precopy {
    /// Copies the disks into [`Vm::mirrored`], and begins to migrate to the helper of [`Vm::prepare_to_save`].
    pub async fn begin(vm: &Vm, image: &NodeImage, machine: &Machine) -> Result<Self> {
        let (copy, its_image, its_machine) = (vm.mirrored(), image.clone(), machine.clone());
        files::create_folder(&copy.folder)?;
        program::blocking(move || copy.create_disks(&its_image, &its_machine)).await?;
        let mut source = vm.qmp().await?;
        for (disk, copy) in vm.disks(machine).iter().zip(vm.mirrored().disks(machine)) {
            mirror::start(&mut source, disk, &copy, image).await?;
        }
        mirror::until_in_step(&mut source).await?;

        let (from_source, out) = migration::socket_pair()?;
        let (to_helper, into) = migration::socket_pair()?;
        migration::begin(&mut vm.helper().qmp().await?, "migrate-incoming", into.as_fd(), Mode::Whole).await?;
        migration::begin(&mut source, "migrate", out.as_fd(), Mode::Live).await?;
        let buffer = vec![0; QUANTUM_BYTES];
        Ok(Self { vm: vm.clone(), source, from_source, to_helper, buffer, backlog: Some(u64::MAX) })
    }

    /// Passes on up to one quantum of the stream, and returns how much that was.
    async fn forward(&mut self) -> Result<usize> {
        let mut sent = 0;
        while sent < QUANTUM_BYTES {
            let Ok(read) = timeout(IDLE_POLL, self.from_source.read(&mut self.buffer)).await else { break };
            let length = read.doing("read a VM's memory")?;
            if length == 0 {
                break;
            }
            let written = timeout(STALL_TIMEOUT, self.to_helper.write_all(&self.buffer[..length])).await;
            written.unwrap_or_else(|late| Err(late.into())).doing("write a VM's memory")?;
            sent += length;
        }
        Ok(sent)
    }

    /// Forwards the stream until QEMU's report of the migration satisfies `is_done`, and returns that report.
    async fn forward_until(&mut self, mut is_done: impl FnMut(&Value) -> bool) -> Result<Value> {
        let mut last_progress = Instant::now();
        loop {
            if self.forward().await? > 0 {
                last_progress = Instant::now();
            }
            let report = migration::query(&mut self.source, last_progress).await?;
            if is_done(&report) {
                return Ok(report);
            }
        }
    }

    /// Sends the memory that is known to have changed, which at first is all of it.
    pub async fn send_pass(&mut self) -> Result<()> {
        let mut this_pass = None;
        let has_ended = |report: &Value| {
            let pass = report["ram"]["dirty-sync-count"].as_u64().filter(|_| report["status"] == "active");
            report["status"] == PRE_SWITCHOVER || pass.is_some_and(|pass| pass != *this_pass.get_or_insert(pass))
        };
        let report = self.forward_until(has_ended).await?;
        self.backlog = report["ram"]["remaining"].as_u64().filter(|_| report["status"] != PRE_SWITCHOVER);
        Ok(())
    }

    pub async fn pause(&mut self) -> Result<()> {
        self.source.call("stop", json!({})).await.map(drop)
    }

    /// Copies the rest of a paused VM.
    pub async fn send_rest(&mut self) -> Result<()> {
        // A migration takes the disks away from QEMU as it ends, which no job must be using then.
        mirror::finish(&mut self.source).await?;
        self.forward_until(|report| report["status"] == PRE_SWITCHOVER).await?;
        // QEMU answers no command while it writes the end of the stream, so that must be read meanwhile.
        let finishing = async {
            self.source.call("migrate-continue", json!({"state": PRE_SWITCHOVER})).await?;
            migration::finish(&mut self.source).await
        };
        let forwarding = async {
            let mut rest = BufReader::with_capacity(QUANTUM_BYTES, &mut self.from_source);
            let copied = timeout(STALL_TIMEOUT, tokio::io::copy_buf(&mut rest, &mut self.to_helper)).await;
            Ok(copied.unwrap_or_else(|late| Err(late.into())).doing("write a VM's memory")?)
        };
        tokio::try_join!(finishing, forwarding).map(drop)
    }

    pub async fn resume(&mut self) -> Result<()> {
        migration::cancel_and_continue(&mut self.source).await
    }

    /// Has the helper save what it has received. The guest may run meanwhile.
    pub async fn save(self) -> Result<()> {
        self.vm.save_devices().await
    }
}
