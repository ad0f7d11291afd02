//! The properties of a host that saved memory depends on. They are stored with it, and checked before a restore.

use serde::{Deserialize, Serialize};

use crate::{
    api::machine::Accelerator,
    host::{Result, capacity, tools},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HostProfile {
    pub qemu: (u32, u32),
    cpu: String,
    counter_khz: Option<u64>,
}

impl HostProfile {
    /// This host's profile. It blocks for a moment.
    pub fn here() -> Result<Self> {
        let qemu = tools::qemu_version()?;
        let counter_khz = super::time_stamp_counter::kilohertz();
        Ok(Self { qemu: (qemu.0, qemu.1), cpu: capacity::cpu_model(), counter_khz })
    }

    /// Why memory that was saved on `self` cannot run on `here`. A VM with a named CPU model needs only the same vendor.
    pub fn incompatibility(&self, here: &Self, accelerator: Accelerator, has_cpu_model: bool) -> Option<String> {
        if here.qemu < self.qemu {
            let (major, minor) = self.qemu;
            return Some(format!("it was saved by QEMU {major}.{minor}, and the host has an older one"));
        }
        let tuning = accelerator.tuning();
        let has_same_vendor = here.cpu.split(' ').next() == self.cpu.split(' ').next();
        if tuning.runs_on_host_cpu && here.cpu != self.cpu && !(has_cpu_model && has_same_vendor) {
            return Some(format!("it was saved on the CPU {}, and the host has {}", self.cpu, here.cpu));
        }
        if tuning.uses_host_counter_rate
            && let Some((saved_khz, here_khz)) = self.counter_khz.zip(here.counter_khz)
            && saved_khz.abs_diff(here_khz) > saved_khz / 100
        {
            let mhz = saved_khz / 1000;
            return Some(format!("its clock needs a CPU whose counter runs at {mhz} MHz, and the host's does not"));
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_older_qemu_and_another_cpu_are_refused_where_they_matter() {
        let on = |qemu, cpu: &str, rate| HostProfile { qemu, cpu: cpu.into(), counter_khz: Some(rate) };
        let saved = on((9, 2), "a", 2_500_000);
        for (here, accelerator, cause) in [
            (on((10, 0), "b", 2_500_900), Accelerator::Emulated, None),
            (on((9, 2), "a", 3_000_000), Accelerator::Kvm, None),
            (on((7, 2), "a", 2_500_000), Accelerator::Kvm, Some("QEMU 9.2")),
            (on((9, 2), "b", 2_500_000), Accelerator::Kvm, Some("CPU a, and the host has b")),
            (on((9, 2), "a", 3_000_000), Accelerator::Emulated, Some("2500 MHz")),
        ] {
            let found = saved.incompatibility(&here, accelerator, false);
            assert!(
                found.is_some() == cause.is_some() && found.unwrap_or_default().contains(cause.unwrap_or_default())
            );
        }
        let fits = |cpu, has_model| {
            on((9, 2), "AMD 25 1", 1).incompatibility(&on((9, 2), cpu, 2), Accelerator::Kvm, has_model).is_none()
        };
        assert_eq!([fits("AMD 23 49", true), fits("AMD 23 49", false), fits("Intel 6 85", true)], [true, false, false]);
    }
}
