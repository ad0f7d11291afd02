//! A VM's folder: starting its QEMU with every file already open.

use std::{
    os::fd::OwnedFd,
    path::{Path, PathBuf},
    time::Duration,
};

use super::{
    Result,
    command::{self, BootDescriptors, Descriptors, Hardware, Memory},
    guest_agent::GuestAgent,
    qmp::Qmp,
    time_stamp_counter,
};
use crate::{
    api::machine::Accelerator,
    host::{
        self,
        confine::KVM_DEVICE,
        files::{self, open_to_write},
        launcher::{self, Confinement, Handover, Launcher, ProcessSpec},
        process, program, sockets,
        store::{IMAGE_INITRD, IMAGE_KERNEL, NodeImage},
        tools::{self, QemuVersion},
    },
};

/// What QEMU logs whenever a guest that runs from saved memory offers it free pages.
const KEPT_PAGES: &str = "Discarding RAM with readonly files";

#[derive(Clone, Debug, PartialEq)]
pub struct Vm {
    pub folder: PathBuf,
}

/// What a VM needs from outside its folder, to start.
pub struct Start<'a> {
    pub hardware: &'a Hardware,
    pub image: &'a NodeImage,
    pub tap: OwnedFd,
    /// From [`Vm::serve_shares`].
    pub shares: Vec<OwnedFd>,
    pub memory: Memory<&'a Path>,
    /// Whether the VM gives way to others when the host's CPUs are short.
    pub yields: bool,
}

impl Vm {
    pub fn console(&self) -> PathBuf {
        self.folder.join("console.log")
    }

    pub fn guest_agent(&self) -> GuestAgent {
        GuestAgent::new(self.folder.join("guest.sock"))
    }

    pub async fn qmp(&self) -> Result<Qmp> {
        Qmp::connect(&self.folder.join("qmp.sock")).await
    }

    /// QEMU's run state, or `None` if it does not answer at once.
    pub async fn run_state(&self) -> Option<String> {
        let query = async { self.qmp().await?.status().await };
        tokio::time::timeout(Duration::from_secs(3), query).await.ok()?.ok()
    }

    pub fn qemu_log_tail(&self, lines: usize) -> String {
        let log = files::tail(&self.folder.join(launcher::LOG), usize::MAX);
        let notable = Vec::from_iter(log.lines().filter(|line| !line.contains(KEPT_PAGES)));
        files::last_lines(&notable.join("\n"), lines)
    }

    /// Whether QEMU has ended because the saved state does not fit the machine.
    pub fn has_rejected_saved_state(&self) -> bool {
        let log = self.qemu_log_tail(1);
        let about_cpus = ["support requested features", "unable to find CPU model"];
        ["load of migration failed", "error while loading state"]
            .iter()
            .chain(&about_cpus)
            .any(|words| log.contains(words))
    }

    /// Why QEMU has stopped the guest with `internal-error`: the last such message in its log, without the register dump.
    pub fn internal_error(&self) -> String {
        let log = self.qemu_log_tail(100);
        let is_message =
            |line: &&str| ["KVM internal error", "KVM: ", "error: kvm"].iter().any(|it| line.starts_with(it));
        log.lines().rfind(is_message).unwrap_or("QEMU reports internal-error").into()
    }

    /// The end of the guest's console and of QEMU's log. Of a panic, that is its cause rather than the stack trace after it.
    pub fn last_lines(&self) -> String {
        let console = files::tail(&self.console(), 100);
        let until_panic =
            console.rfind("Kernel panic").map(|at| console[at..].find('\n').map_or(console.len(), |end| at + end));
        let guest = files::last_lines(&console[..until_panic.unwrap_or(console.len())], 6);
        format!("{guest}\n{}", self.qemu_log_tail(3)).trim().into()
    }

    pub(super) fn boot_files(
        &self,
        handover: &mut Handover,
        image: &NodeImage,
        accelerator: Accelerator,
        qemu: QemuVersion,
    ) -> host::Result<BootDescriptors> {
        let by_descriptor = accelerator.tuning().runs_on_host_cpu && command::takes_kvm_descriptor(qemu);
        let kvm = by_descriptor.then(|| open_to_write(Path::new(KVM_DEVICE))).transpose()?;
        Ok(BootDescriptors {
            kernel: handover.add(files::open(&image.file(IMAGE_KERNEL))?),
            console: handover.add(files::append(&self.console())?),
            qmp: handover.add(sockets::listen(&self.folder.join("qmp.sock"))?),
            kvm: kvm.map(|kvm| handover.add(kvm)),
        })
    }

    pub(super) async fn launch(
        &self,
        launcher: &Launcher,
        arguments: Vec<String>,
        handover: Handover,
        accelerator: Accelerator,
        yields: bool,
    ) -> host::Result<()> {
        let arguments = [vec![tools::QEMU.name.into()], arguments].concat();
        let spec = ProcessSpec {
            program: tools::QEMU.path()?,
            arguments,
            confinement: Confinement::OwnFiles,
            yields,
            long_time_slices: accelerator.tuning().long_time_slices,
        };
        launcher.launch(&self.folder, spec, handover).await
    }

    /// Starts QEMU. This also fails if QEMU ends before it has set up the machine.
    pub async fn start(&self, launcher: &Launcher, start: Start<'_>) -> host::Result<()> {
        let Start { hardware, image, tap, shares, memory, yields } = start;
        let qemu = program::blocking(tools::qemu_version).await?;
        let counter_khz = program::blocking(time_stamp_counter::kilohertz).await;
        let mut handover = Handover::default();
        let mut chains = Vec::new();
        for disk in self.disks(&hardware.machine) {
            let mut chain = Vec::new();
            if !matches!(memory, Memory::Receiving(_)) {
                chain.push(handover.add(open_to_write(&disk.overlay())?));
                for below in disk.below(image) {
                    chain.push(handover.add(files::open(&below)?));
                }
            }
            chains.push(chain);
        }
        // Without it, QEMU serves the card itself, with every feature that the guest may be using.
        let wants_vhost = hardware.vhost_net && !matches!(memory, Memory::Receiving(_));
        let vhost_net = wants_vhost.then(|| command::open_vhost_net(hardware.accelerator)).flatten();
        let memory = match memory {
            Memory::Anonymous => Memory::Anonymous,
            Memory::Receiving(path) => Memory::Receiving(handover.add(open_to_write(path)?)),
            Memory::CopyOnWrite(path) if command::maps_read_only(qemu) => {
                Memory::CopyOnWrite(handover.add(files::open(path)?))
            }
            Memory::CopyOnWrite(path) => Memory::CopyOnWrite(handover.add(open_to_write(path)?)),
        };
        let descriptors = Descriptors {
            boot: self.boot_files(&mut handover, image, hardware.accelerator, qemu)?,
            initrd: handover.add(files::open(&image.file(IMAGE_INITRD))?),
            guest_agent: handover.add(sockets::listen(&self.folder.join("guest.sock"))?),
            tap: handover.add(tap),
            vhost_net: vhost_net.map(|device| handover.add(device)),
            shares: shares.into_iter().map(|share| handover.add(share)).collect(),
            disks: chains.remove(0),
            extra_disks: chains,
            memory,
        };
        let arguments = command::node(hardware, &descriptors, qemu, counter_khz);
        self.launch(launcher, arguments, handover, hardware.accelerator, yields).await?;
        if self.qmp().await.is_ok() {
            return Ok(());
        }
        process::stop_in(&self.folder).await?;
        Err(host::Error::Refused(format!("QEMU did not start: {}", self.qemu_log_tail(1))))
    }
}
