//! What saved memory needs of the host that restores it.

use serde::{Deserialize, Serialize};

use crate::{
    api::machine::Accelerator,
    host::{Result, capacity, tools},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Platform {
    qemu: (u32, u32),
    cpu: String,
    counter_khz: Option<u64>,
}

impl Platform {
    /// Blocks for a moment.
    pub fn here() -> Result<Self> {
        let qemu = tools::qemu_version()?;
        let counter_khz = super::time_stamp_counter::kilohertz();
        Ok(Self { qemu: (qemu.0, qemu.1), cpu: capacity::cpu_model(), counter_khz })
    }

    /// Why memory that was saved on `self` cannot run on `here`.
    pub fn obstacle(&self, here: &Self, accelerator: Accelerator) -> Option<String> {
        let ((major, minor), rates) = (self.qemu, self.counter_khz.zip(here.counter_khz));
        let other_rate = rates.filter(|(then, now)| then.abs_diff(*now) > then / 100);
        let tuning = accelerator.tuning();
        match other_rate {
            _ if here.qemu < self.qemu => {
                Some(format!("it was saved by QEMU {major}.{minor}, and the host has an older one"))
            }
            _ if tuning.runs_on_host_cpu && here.cpu != self.cpu => {
                Some(format!("it was saved on the CPU {}, and the host has {}", self.cpu, here.cpu))
            }
            Some((then, _)) if tuning.uses_host_counter_rate => Some(format!(
                "its clock needs a CPU whose counter runs at {} MHz, and the host's does not",
                then / 1000
            )),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_older_qemu_and_another_cpu_are_refused_where_they_matter() {
        let on = |qemu, cpu: &str, rate| Platform { qemu, cpu: cpu.into(), counter_khz: Some(rate) };
        let saved = on((9, 2), "a", 2_500_000);
        for (here, accelerator, cause) in [
            (on((10, 0), "b", 2_500_900), Accelerator::Emulated, None),
            (on((9, 2), "a", 3_000_000), Accelerator::Kvm, None),
            (on((7, 2), "a", 2_500_000), Accelerator::Kvm, Some("QEMU 9.2")),
            (on((9, 2), "b", 2_500_000), Accelerator::Kvm, Some("CPU a, and the host has b")),
            (on((9, 2), "a", 3_000_000), Accelerator::Emulated, Some("2500 MHz")),
        ] {
            let found = saved.obstacle(&here, accelerator);
            assert!(
                found.is_some() == cause.is_some() && found.unwrap_or_default().contains(cause.unwrap_or_default())
            );
        }
    }
}
