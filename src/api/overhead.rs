//! How much of its host's memory a VM uses. This is both the memory request of its Pod and what the agent admits it by.

use super::{
    machine::{Accelerator, Machine},
    units::Size,
};

/// QEMU's code and heap, its copy of the kernel and initrd, its disk caches, and the launcher in a Pod.
const QEMU: Size = Size::from_mib(160);
/// The second QEMU that runs while memory is saved. The memory that it receives is a file, which the host can page out.
const HELPER_QEMU: Size = Size::from_mib(64);
/// A thread in each QEMU, and the accelerator's state.
const PER_CPU_MIB: u64 = 8;
/// Each 4 KiB page takes 8 bytes in four tables: QEMU's page table, the helper's, KVM's, and KVM's reverse map.
const MEMORY_PER_PAGE_TABLE: u64 = 4096 / (4 * 8);

/// The guest's memory and an estimate of the overhead.
pub fn host_memory(machine: &Machine, accelerator: Accelerator) -> Size {
    let cpus = Size::from_mib(u64::from(machine.cpus) * PER_CPU_MIB);
    let page_tables = Size::from_mib(machine.memory.mib().div_ceil(MEMORY_PER_PAGE_TABLE));
    let translated_code = accelerator.tuning().translated_code;
    [machine.memory, QEMU, HELPER_QEMU, cpus, page_tables, translated_code].into_iter().sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_overhead_grows_with_memory_cpus_and_emulation() {
        for (cpus, gib, accelerator, overhead) in [
            (2, 2, Accelerator::Kvm, "256Mi"),
            (2, 2, Accelerator::Emulated, "1280Mi"),
            (64, 2, Accelerator::Kvm, "752Mi"),
            (2, 512, Accelerator::Kvm, "4336Mi"),
        ] {
            let machine = Machine { cpus, memory: Size::from_gib(gib), ..Machine::resolve(&None) };
            assert_eq!(host_memory(&machine, accelerator).minus(machine.memory).to_string(), overhead);
        }
    }
}
