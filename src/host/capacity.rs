//! How much memory, disk and CPU the host has.

use std::{fs, path::Path};

use super::{Context, Result};
use crate::api::units::Size;

/// The memory that VMs must leave for the host itself, `serve` and the host API.
const MEMORY_RESERVE: Size = Size::from_mib(768);
const SHORT_OF_CPU_PERCENT: f64 = 70.0;

pub fn cpus() -> u32 {
    std::thread::available_parallelism().map_or(1, |cpus| cpus.get() as u32)
}

/// Whether some process has had to wait for a CPU for most of the last ten seconds. A kernel may not keep that figure.
pub fn is_short_of_cpu() -> bool {
    fs::read_to_string("/proc/pressure/cpu")
        .is_ok_and(|pressure| waiting_percent(&pressure) > Some(SHORT_OF_CPU_PERCENT))
}

fn waiting_percent(pressure: &str) -> Option<f64> {
    pressure.strip_prefix("some avg10=")?.split(' ').next()?.parse().ok()
}

pub fn physical_memory() -> Size {
    let info = rustix::system::sysinfo();
    Size::from_bytes(info.totalram * u64::from(info.mem_unit))
}

/// The memory that VMs may take in total on bare metal, unless the admin says otherwise.
/// The VMs run in this process's cgroup, so that cgroup's limit applies to them too.
pub fn memory_for_vms() -> Size {
    let membership = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    usable_memory(physical_memory(), &membership, Path::new("/sys/fs/cgroup")).minus(MEMORY_RESERVE)
}

/// The figure in a line such as `MemAvailable: 1024 kB`.
pub(super) fn kib_in(text: &str, name: &str) -> Option<u64> {
    let figure = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
    figure.split_whitespace().next()?.parse::<u32>().ok().map(u64::from)
}

/// The memory that the kernel can still give out without swapping.
pub fn available_memory() -> Size {
    let kib = kib_in(&fs::read_to_string("/proc/meminfo").unwrap_or_default(), "MemAvailable");
    kib.map_or_else(physical_memory, |kib| Size::from_mib(kib / 1024))
}

/// The smallest of `physical` and the limits of a process's cgroup and its ancestors.
/// `membership` is the text of /proc/PID/cgroup.
fn usable_memory(physical: Size, membership: &str, mount: &Path) -> Size {
    let limits = membership.lines().flat_map(|line| match line.splitn(3, ':').collect::<Vec<_>>()[..] {
        [_, "", cgroup] => cgroup_v2_limits(mount, cgroup),
        [_, "memory", cgroup] => Vec::from_iter(cgroup_v1_limit(&mount.join("memory"), cgroup)),
        _ => Vec::new(),
    });
    limits.map(Size::from_bytes).fold(physical, Size::min)
}

/// The text of `file` in a cgroup and then in each ancestor, where the file exists.
/// A container may have only its own cgroup mounted, and then only the file at the mount's root exists.
fn read_upwards(mount: &Path, cgroup: &str, file: &str) -> impl Iterator<Item = String> {
    let ancestors = Path::new(cgroup.trim_start_matches('/')).ancestors();
    ancestors.filter_map(move |ancestor| fs::read_to_string(mount.join(ancestor).join(file)).ok())
}

/// The limits in bytes. `memory.high` counts as one, because the kernel all but stops a cgroup that stays above it.
/// Where no limit is set the file says "max", which is skipped.
fn cgroup_v2_limits(mount: &Path, cgroup: &str) -> Vec<u64> {
    let texts = ["memory.max", "memory.high"].into_iter().flat_map(|file| read_upwards(mount, cgroup, file));
    texts.filter_map(|text| text.trim().parse().ok()).collect()
}

/// The limit in bytes. The kernel's figure includes all ancestors, also those that a container cannot see.
fn cgroup_v1_limit(mount: &Path, cgroup: &str) -> Option<u64> {
    let statistics = read_upwards(mount, cgroup, "memory.stat").next()?;
    statistics.lines().find_map(|line| line.strip_prefix("hierarchical_memory_limit ")?.parse().ok())
}

/// Free space on the file system that holds `path`, or will hold it.
pub fn free_disk(path: &Path) -> Result<Size> {
    let existing = path.ancestors().find(|folder| folder.exists()).unwrap_or(path);
    let stats = rustix::fs::statvfs(existing).doing(format_args!("measure the disk of {}", path.display()))?;
    Ok(Size::from_bytes(stats.f_bavail * stats.f_frsize))
}

/// The vendor, family and model of the host's CPU, as in "AuthenticAMD 25 1".
pub fn cpu_model() -> String {
    let info = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let field = |name: &str| {
        info.lines().filter_map(|line| line.split_once(':')).find(|(key, _)| key.trim() == name).map(|it| it.1.trim())
    };
    ["vendor_id", "cpu family", "model"].map(|name| field(name).unwrap_or("unknown")).join(" ")
}

/// Whether KVM has nested virtualization turned on.
pub fn kvm_nests() -> bool {
    let setting = |module: &str| fs::read_to_string(format!("/sys/module/{module}/parameters/nested"));
    ["kvm_intel", "kvm_amd"].into_iter().any(|module| setting(module).is_ok_and(|it| ["Y", "1"].contains(&it.trim())))
}

#[cfg(test)]
mod tests {
    use super::*;

    const GIB: u64 = 1 << 30;

    /// The usable GiB of a host of 16 whose cgroup mount has these files.
    fn usable(membership: &str, files: &[(&str, String)]) -> u64 {
        let mount = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = mount.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{text}\n")).unwrap();
        }
        usable_memory(Size::from_gib(16), membership, mount.path()).bytes() / GIB
    }

    #[test]
    fn under_cgroup_v2_the_lowest_limit_of_any_ancestor_counts() {
        let (unit, gib) = ("0::/a.slice/b:c.service\n", |count: u64| (count * GIB).to_string());
        let (own, parent) = ("a.slice/b:c.service/memory.max", "a.slice/memory.max");
        assert_eq!(usable(unit, &[(own, "max".into()), ("other.slice/memory.max", gib(1))]), 16);
        assert_eq!(usable(unit, &[(own, gib(64))]), 16);
        assert_eq!(usable(unit, &[(own, gib(4)), (parent, gib(8))]), 4);
        assert_eq!(usable(unit, &[(own, gib(8)), (parent, gib(6))]), 6);
        assert_eq!(usable(unit, &[(own, gib(8)), ("a.slice/memory.high", gib(5))]), 5);
        assert_eq!(usable("0::/\n", &[("memory.max", gib(3))]), 3, "in a cgroup namespace");
    }

    #[test]
    fn under_cgroup_v1_the_hierarchical_limit_counts() {
        let membership = "5:cpu,cpuacct:/elsewhere\n4:memory:/docker/a\n0::/\n";
        let stat = |bytes: u64| format!("cache 1\nhierarchical_memory_limit {bytes}\nhierarchical_memsw_limit 1");
        let (own, root, unlimited) = ("memory/docker/a/memory.stat", "memory/memory.stat", 9_223_372_036_854_771_712);
        assert_eq!(usable(membership, &[(own, stat(unlimited))]), 16);
        assert_eq!(usable(membership, &[(own, stat(4 * GIB)), (root, stat(unlimited))]), 4);
        assert_eq!(usable(membership, &[(root, stat(3 * GIB))]), 3, "in a container that has only its own cgroup");
    }

    #[test]
    fn the_pressure_on_the_cpus_is_that_of_the_last_ten_seconds() {
        assert_eq!(waiting_percent("some avg10=83.50 avg60=9.00 avg300=1.00 total=5\nfull avg10=0.00"), Some(83.5));
    }

    #[test]
    fn without_cgroups_all_memory_is_usable() {
        assert_eq!([usable("", &[]), usable("0::/a\n4:memory:/a\n", &[])], [16, 16]);
    }
}
