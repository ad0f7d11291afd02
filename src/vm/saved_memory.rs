//! Saving a paused VM's memory as a plain file, and starting VMs that map it copy-on-write.
//!
//! QEMU leaves memory out of a saved state only if it is a shared file, and a running VM's is not: it is anonymous,
//! or a private mapping of an earlier save. So the VM migrates into a helper QEMU whose memory is a new shared file,
//! and the helper saves the device state. That one route serves ordinary VMs and copies alike.

use std::{
    fs::File,
    io::{self, Read, Write},
    os::{
        fd::{AsFd, OwnedFd},
        unix::net::UnixStream,
    },
    path::{Path, PathBuf},
};

use serde_json::json;

use super::{
    Result, Start, Vm,
    command::{Hardware, Memory},
    host_profile::HostProfile,
    kvmclock,
    migration::{self, Mode},
    mirror,
    qmp::Qmp,
};
use crate::host::{self, Context, files, launcher::Launcher, process, program, store::NodeImage};

const MEMORY: &str = "memory";
const DEVICES: &str = "devices";
const HOST_PROFILE: &str = "platform.json";
/// QEMU reopens the memory's file as its own user. The folder keeps everyone else out.
const MEMORY_MODE: u32 = 0o666;

/// All that is needed to start a QEMU that waits for an incoming migration, except its memory.
pub struct Incoming<'a> {
    pub hardware: &'a Hardware,
    pub image: &'a NodeImage,
    pub launcher: &'a Launcher,
    pub tap: OwnedFd,
    pub yields: bool,
}

impl Incoming<'_> {
    pub async fn start(self, vm: &Vm, memory: Memory<&Path>) -> host::Result<()> {
        let Self { hardware, image, launcher, tap, yields } = self;
        vm.start(launcher, Start { hardware, image, tap, shares: Vec::new(), memory, yields }).await
    }
}

/// A VM's folder has `saving` while its memory is written, and `saved` from then until the VM runs on.
impl Vm {
    fn saving(&self) -> PathBuf {
        self.folder.join("saving")
    }

    pub fn saved(&self) -> PathBuf {
        self.folder.join("saved")
    }

    /// The helper QEMU. Its folder is in `saving`, and has a unique name, which identifies it to a launcher.
    pub(super) fn helper(&self) -> Self {
        Self { folder: self.saving().join(format!("helper-{}", files::name(&self.folder))) }
    }

    /// The copies of the VM's overlays that are made while it runs.
    pub fn mirrored(&self) -> Self {
        Self { folder: self.saving().join("disks") }
    }

    /// The profile of the host that saved the VM's memory, if it has any.
    pub fn saved_on(&self) -> host::Result<Option<HostProfile>> {
        files::read_json(&self.saved().join(HOST_PROFILE))
    }

    /// The files of the saved memory, and of the saved device state.
    pub fn saved_files(&self) -> [PathBuf; 2] {
        [MEMORY, DEVICES].map(|name| self.saved().join(name))
    }

    /// Completes [saved files](Self::saved_files) that have come from another host.
    pub fn adopt_memory(&self, saved_on: &HostProfile) -> host::Result<()> {
        files::set_mode(&self.saved().join(MEMORY), MEMORY_MODE)?;
        files::write_json(&self.saved().join(HOST_PROFILE), saved_on)
    }

    /// Starts the helper. Its network card needs a tap that leads nowhere.
    pub async fn prepare_to_save(&self, helper: Incoming<'_>) -> Result<()> {
        self.abandon_saving().await?;
        files::create_folder(&self.helper().folder)?;
        files::write_json(&self.saving().join(HOST_PROFILE), &program::blocking(HostProfile::here).await?)?;
        let memory = self.saving().join(MEMORY);
        let bytes = helper.hardware.machine.memory.bytes();
        File::create(&memory).and_then(|file| file.set_len(bytes)).doing("create a memory file")?;
        files::set_mode(&memory, MEMORY_MODE)?;
        Ok(helper.start(&self.helper(), Memory::Receiving(&memory)).await?)
    }

    /// Pauses the guest, and flushes its disks.
    pub async fn pause(&self) -> Result<()> {
        self.qmp().await?.call("stop", json!({})).await.map(drop)
    }

    /// Moves the memory of the paused VM into the helper. The VM may run on afterwards.
    pub async fn transfer(&self) -> Result<()> {
        let mut source = self.qmp().await?;
        let (out, into) = UnixStream::pair().doing("connect two QEMUs")?;
        migration::begin(&mut self.helper().qmp().await?, "migrate-incoming", into.as_fd(), Mode::Whole).await?;
        migration::begin(&mut source, "migrate", out.as_fd(), Mode::Whole).await?;
        drop((out, into));
        migration::finish(&mut source).await?;
        self.save_devices().await
    }

    /// Waits until the helper has received the VM, and has it save all but the memory, which is in its file already.
    pub(super) async fn save_devices(&self) -> Result<()> {
        let mut helper = self.helper().qmp().await?;
        migration::finish(&mut helper).await?;
        let devices = File::create(self.saving().join(DEVICES)).doing("create a device state file")?;
        let stream = begin_on_socket(&mut helper, "migrate").await?;
        tokio::try_join!(copy(stream, devices), migration::finish(&mut helper)).map(drop)
    }

    /// Ends the helper, and gives what it wrote to `owner`, which may be this VM. See [`Self::seal`].
    pub async fn hand_over_memory(&self, owner: &Self) -> host::Result<()> {
        process::stop_in(&self.helper().folder).await?;
        files::remove(&self.helper().folder)?;
        files::remove(&self.mirrored().folder)?;
        files::rename(&self.saving(), &owner.saving())
    }

    /// Links the saved memory of this VM into `owner`. See [`Self::seal`].
    pub fn share_memory(&self, owner: &Self) -> host::Result<()> {
        files::create_folder(&owner.saving())?;
        let link = |name: &str| files::link(&self.saved().join(name), &owner.saving().join(name));
        [MEMORY, DEVICES, HOST_PROFILE].into_iter().try_for_each(link)
    }

    /// Makes the memory that the VM was given its saved memory, once all of it is on disk. This blocks.
    pub fn seal(&self) -> host::Result<()> {
        let saving = self.saving();
        [saving.join(MEMORY), saving.join(DEVICES), saving.clone()].iter().try_for_each(|path| files::flush(path))?;
        files::rename(&saving, &self.saved())
    }

    pub async fn abandon_saving(&self) -> host::Result<()> {
        process::stop_in(&self.helper().folder).await?;
        let saving = self.saving();
        program::blocking(move || files::remove(&saving)).await
    }

    /// Starts QEMU, paused where the saved VM was.
    ///
    /// The saved memory is marked as used before the guest can write to its disk. Restoring it a second time would give
    /// the guest a page cache that is older than its disk, and corrupt its file systems.
    pub async fn load(&self, incoming: Incoming<'_>) -> Result<()> {
        self.abandon_saving().await?;
        let path = self.saved().join(DEVICES);
        let mut devices = std::fs::read(&path).doing(format_args!("read {}", path.display()))?;
        kvmclock::mark_unreliable(&mut devices);
        incoming.start(self, Memory::CopyOnWrite(&self.saved().join(MEMORY))).await?;
        let mut qmp = self.qmp().await?;
        let stream = begin_on_socket(&mut qmp, "migrate-incoming").await?;
        // If this fails, so does the migration, with a better cause.
        tokio::spawn(copy(io::Cursor::new(devices), stream));
        migration::finish(&mut qmp).await?;
        Ok(self.discard_memory()?)
    }

    /// Makes the saved memory unusable by one rename. It is removed before the VM next starts or is saved.
    pub fn discard_memory(&self) -> host::Result<()> {
        files::rename(&self.saved(), &self.saving())
    }

    /// Lets the VM run on, however far a save or a load had come.
    pub async fn resume(&self) -> Result<()> {
        let mut qmp = self.qmp().await?;
        migration::cancel_and_continue(&mut qmp).await?;
        mirror::abandon(&mut qmp).await
    }
}

/// Begins a migration of the device state over a new socket. QEMU has deprecated migrating to a plain file's descriptor.
async fn begin_on_socket(qmp: &mut Qmp, command: &str) -> Result<UnixStream> {
    let (ours, theirs) = UnixStream::pair().doing("connect to QEMU")?;
    migration::begin(qmp, command, theirs.as_fd(), Mode::Devices).await.map(|()| ours)
}

async fn copy(mut from: impl Read + Send + 'static, mut to: impl Write + Send + 'static) -> Result<()> {
    Ok(program::blocking(move || io::copy(&mut from, &mut to).map(drop)).await.doing("copy a VM's device state")?)
}
