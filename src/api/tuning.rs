//! Everything that differs between a VM on KVM and an emulated one.
//!
//! Code that runs or configures a VM reads a field of [`Tuning`], and does not ask which accelerator it has. Only the
//! code that chooses an accelerator, reports it, or names it to QEMU matches on [`Accelerator`] itself.

use std::time::Duration;

use super::{machine::Accelerator, units::Size};

/// How VMs, and Kubernetes inside them, are set up for one accelerator.
#[derive(Debug)]
pub struct Tuning {
    /// Whether the guest's code runs directly on the host's CPU. QEMU then needs /dev/kvm, and the guest depends on
    /// that CPU: for performance counters, for nested virtualization, and for restoring its saved memory.
    pub runs_on_host_cpu: bool,
    /// Whether the guest's clock is the host's time-stamp counter, unscaled. The guest's kernel is then told the
    /// counter's rate, and its saved memory can be restored only on a host whose counter has the same rate.
    pub uses_host_counter_rate: bool,
    /// Whether QEMU asks the host's scheduler for long time slices. An emulator has to refill the CPU's caches after
    /// every interruption.
    pub long_time_slices: bool,
    /// The host memory that a typical node fills with translated code. QEMU's cache holds at most twice as much.
    pub translated_code: Size,
    /// Whether the guest is so slow that its kernel and Kubernetes need longer timeouts and less background work.
    /// `kubeadm::emulation` has the settings for Kubernetes.
    pub is_slow: bool,
    /// How long the test kernel that proves the accelerator may take to boot.
    pub trial_timeout: Duration,
    /// How long a node may take from its start until its guest agent answers.
    pub boot_timeout: Duration,
    /// How long a task, such as `kubeadm init`, may run in a node.
    pub task_timeout: Duration,
}

const KVM: Tuning = Tuning {
    runs_on_host_cpu: true,
    uses_host_counter_rate: false,
    long_time_slices: false,
    translated_code: Size::from_mib(0),
    is_slow: false,
    trial_timeout: Duration::from_mins(1),
    boot_timeout: Duration::from_mins(10),
    task_timeout: Duration::from_mins(10),
};

const EMULATED: Tuning = Tuning {
    runs_on_host_cpu: false,
    uses_host_counter_rate: true,
    long_time_slices: true,
    translated_code: Size::from_gib(1),
    is_slow: true,
    trial_timeout: Duration::from_mins(2),
    boot_timeout: Duration::from_mins(15),
    task_timeout: Duration::from_mins(20),
};

impl Accelerator {
    pub const fn tuning(self) -> &'static Tuning {
        match self {
            Self::Kvm => &KVM,
            Self::Emulated => &EMULATED,
        }
    }
}
