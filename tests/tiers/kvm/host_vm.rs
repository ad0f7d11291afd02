//! The VM that stands for a user's machine, and has a working /dev/kvm.
//!
//! Where this machine's KVM works and nests, the VM runs on it. Elsewhere QEMU emulates a CPU with AMD's virtualisation,
//! on which the real kvm_amd runs. Such a host is too slow for Kubernetes' default timeouts, so all of its clocks run at
//! a tenth of their speed. Everything that compares times must therefore run inside it.

use std::{
    path::{Path, PathBuf},
    process::{Child, Command},
    sync::LazyLock,
};

use nestkube::{
    api::machine::Accelerator,
    host::{capacity, files, launcher::Launcher, program, tools},
    vm::{accelerator, command::EMULATED_NESTING_CPU, time_stamp_counter},
};

use crate::support::{NESTKUBE, Undo, eventually, node_image, scratch, stage};

const SLOWDOWN: u64 = 10;
/// The VM's router, in the tests' network namespace. The VM has another address of this /24.
pub const ROUTER: &str = "192.0.2.1";

static NESTS: LazyLock<bool> = LazyLock::new(|| {
    let (folder, launcher, image) = (scratch(), Launcher::Child(NESTKUBE.into()), node_image());
    let trial = accelerator::try_out(Accelerator::Kvm, &launcher, &image, folder.path());
    capacity::kvm_nests() && tokio::runtime::Runtime::new().unwrap().block_on(trial).is_ok()
});

pub struct Boot<'a> {
    pub kernel: &'a Path,
    pub initrd: &'a Path,
    pub kernel_arguments: &'a str,
    /// The VM writes to `disk.qcow2` in its folder, which is made on top of this file if it is missing.
    pub base_disk: &'a Path,
}

/// Runs until it is dropped.
pub struct HostVm {
    /// Has its disk, `console.log`, and `guest.sock` for a guest agent.
    pub folder: PathBuf,
    qemu: Child,
    _network: Undo,
}

impl HostVm {
    pub fn start(folder: &Path, boot: Boot<'_>) -> Self {
        if !folder.join("disk.qcow2").exists() {
            let mut create = program::command(tools::QEMU_IMG.name);
            create.args(["create", "-f", "qcow2", "-F", "qcow2", "-b"]).arg(boot.base_disk).args(["disk.qcow2", "60G"]);
            program::run(create.current_dir(folder), "").unwrap();
        }
        let network = Undo::after(
            &format!(
                "ip tuntap add host-vm mode tap; ip address add {ROUTER}/24 dev host-vm; ip link set host-vm up
                 echo 1 >/proc/sys/net/ipv4/ip_forward
                 nft 'table ip host-vm {{ chain out {{ type nat hook postrouting priority srcnat; oifname uplink masquerade; }}; }}'"
            ),
            "ip link delete host-vm; nft delete table ip host-vm",
        );
        let mut qemu = Command::new(tools::QEMU.name);
        let mut kernel_arguments = format!("console=ttyS0 quiet root=/dev/vda rw {}", boot.kernel_arguments);
        if *NESTS {
            stage("a host on this machine's KVM");
            qemu.args(["-accel", "kvm", "-cpu", "host", "-smp", &capacity::cpus().min(4).to_string()]);
        } else {
            stage("an emulated host with slowed clocks");
            // The emulated virtualisation crashes with more than one CPU.
            qemu.args(["-accel", "tcg,thread=single,tb-size=2047", "-cpu", EMULATED_NESTING_CPU, "-smp", "1"]);
            qemu.envs([
                ("LD_PRELOAD", "/usr/lib/x86_64-linux-gnu/faketime/libfaketimeMT.so.1"),
                ("FAKETIME", &format!("+0 x{}", 1.0 / SLOWDOWN as f64)),
                ("FAKETIME_CACHE_DURATION", "100000"),
                ("FAKETIME_DONT_FAKE_MONOTONIC", "0"),
            ]);
            // libfaketime cannot slow the time-stamp counter, so the kernel is told that it ticks faster.
            let rate = time_stamp_counter::kilohertz().unwrap() * SLOWDOWN;
            kernel_arguments += &format!(" mitigations=off tsc=reliable no_timer_check tsc_early_khz={rate}");
        }
        let devices = "-nodefaults -no-reboot -display none -machine q35,smm=off -m 8G -serial file:console.log \
            -drive file=disk.qcow2,if=virtio,discard=unmap -device virtio-rng-pci \
            -netdev tap,id=net,ifname=host-vm,script=no,downscript=no -device virtio-net-pci,netdev=net,romfile= \
            -device virtio-serial-pci -chardev socket,id=guest,path=guest.sock,server=on,wait=off \
            -device virtserialport,chardev=guest,name=org.qemu.guest_agent.0";
        qemu.args(devices.split(' ')).arg("-kernel").arg(boot.kernel).arg("-initrd").arg(boot.initrd);
        let qemu = qemu.args(["-append", &kernel_arguments]).current_dir(folder).spawn().unwrap();
        Self { folder: folder.into(), qemu, _network: network }
    }

    /// Waits until the VM has powered itself off.
    pub fn wait_for_exit(&mut self) {
        eventually("the host to power off", 1200, || self.qemu.try_wait().unwrap().ok_or("it runs"));
    }
}

impl Drop for HostVm {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- the host's console\n{}", files::tail(&self.folder.join("console.log"), 20));
        }
        let _ = (self.qemu.kill(), self.qemu.wait());
    }
}
