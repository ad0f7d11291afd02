//! Testing an accelerator by booting a kernel, since /dev/kvm can open and still not run a guest.

use std::{fs::OpenOptions, io::ErrorKind, path::Path, time::Duration};

use super::{Vm, command};
use crate::{
    api::machine::Accelerator,
    host::{
        self,
        confine::KVM_DEVICE,
        files,
        launcher::{Handover, Launcher},
        process, program, rights,
        store::NodeImage,
        tools,
    },
};

/// What a kernel with no disk prints once it has booted all the way.
const BOOTED: &str = "Unable to mount root fs";

/// Boots `image`'s kernel as a node's QEMU would, with `folder` as its temporary folder. An error says why that failed.
pub async fn try_out(
    accelerator: Accelerator,
    launcher: &Launcher,
    image: &NodeImage,
    folder: &Path,
) -> Result<(), String> {
    if accelerator.tuning().runs_on_host_cpu {
        OpenOptions::new().read(true).write(true).open(KVM_DEVICE).map_err(|error| match error.kind() {
            ErrorKind::NotFound => {
                format!("{KVM_DEVICE} is missing; turn on virtualisation in the firmware, or nesting in the hypervisor")
            }
            ErrorKind::PermissionDenied => {
                format!("cannot open {KVM_DEVICE}: {error}; {}", rights::to_open(Path::new(KVM_DEVICE)))
            }
            _ => format!("cannot open {KVM_DEVICE}: {error}"),
        })?;
    }
    let vm = Vm { folder: folder.into() };
    let timeout = accelerator.tuning().trial_timeout;
    let outcome = match start(&vm, accelerator, launcher, image).await {
        Err(error) => Err(error.to_string()),
        Ok(()) => (tokio::time::timeout(timeout, outcome(&vm)).await)
            .unwrap_or_else(|_| Err(format!("a test guest did not boot within {} s", timeout.as_secs()))),
    };
    clear(folder).await.map_err(|error| error.to_string())?;
    outcome
}

async fn clear(folder: &Path) -> host::Result<()> {
    process::stop_in(folder).await?;
    files::remove(folder)
}

async fn start(vm: &Vm, accelerator: Accelerator, launcher: &Launcher, image: &NodeImage) -> host::Result<()> {
    clear(&vm.folder).await?;
    files::create_folder(&vm.folder)?;
    let mut handover = Handover::default();
    let boot = vm.boot_files(&mut handover, image, accelerator, program::blocking(tools::qemu_version).await?)?;
    // A guest that KVM cannot run never ends by itself.
    vm.launch(&launcher.tied(), command::trial(accelerator, boot), handover, accelerator, false).await
}

async fn outcome(vm: &Vm) -> Result<(), String> {
    if let Ok(mut qmp) = vm.qmp().await {
        while let Ok(status) = qmp.status().await {
            if !["running", "prelaunch", "shutdown"].contains(&status.as_str()) {
                return Err(format!(
                    "{KVM_DEVICE} opens but cannot run a guest: QEMU stopped it with the status {status}"
                ));
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
    if files::tail(&vm.console(), 100).contains(BOOTED) {
        return Ok(());
    }
    Err(format!("a test guest did not boot: {}", vm.last_lines()))
}
