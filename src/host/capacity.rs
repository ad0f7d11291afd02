//! How much memory, disk and CPU the host has.

use std::path::Path;

use super::{Context, Result};
use crate::api::units::Size;

/// Left for the host itself, its API, and QEMU's own needs.
const MEMORY_RESERVE: Size = Size::from_gib(1);

pub fn cpus() -> u32 {
    std::thread::available_parallelism().map_or(1, |cpus| cpus.get() as u32)
}

/// The memory that VMs may request in total, unless the admin says otherwise.
pub fn memory_for_vms() -> Size {
    let info = rustix::system::sysinfo();
    Size::from_bytes(info.totalram * u64::from(info.mem_unit)).minus(MEMORY_RESERVE)
}

/// Free space on the file system that holds `path`, or will hold it.
pub fn free_disk(path: &Path) -> Result<Size> {
    let existing = path.ancestors().find(|folder| folder.exists()).unwrap_or(path);
    let stats = rustix::fs::statvfs(existing).doing(format_args!("measure the disk of {}", path.display()))?;
    Ok(Size::from_bytes(stats.f_bavail * stats.f_frsize))
}

/// The vendor, family and model of the host's CPU, as in "AuthenticAMD 25 1".
pub fn cpu_model() -> String {
    let info = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let field = |name: &str| {
        info.lines().filter_map(|line| line.split_once(':')).find(|(key, _)| key.trim() == name).map(|it| it.1.trim())
    };
    ["vendor_id", "cpu family", "model"].map(|name| field(name).unwrap_or("unknown")).join(" ")
}

/// Whether KVM lets its guests run guests.
pub fn kvm_nests() -> bool {
    let setting = |module: &str| std::fs::read_to_string(format!("/sys/module/{module}/parameters/nested"));
    ["kvm_intel", "kvm_amd"].into_iter().any(|module| setting(module).is_ok_and(|it| ["Y", "1"].contains(&it.trim())))
}
