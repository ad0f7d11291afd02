//! The size of a VM, and how it is accelerated.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::units::Size;

/// A VM's size as a user asks for it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct MachineSpec {
    /// Virtual CPUs. Unset means 2.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 64))]
    pub cpus: Option<u32>,
    /// Memory, such as 2Gi. Unset means 2Gi.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<Size>,
    /// Size of the root disk, which takes host space only as it is written. Unset means 20Gi.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disk: Option<Size>,
}

/// A VM's size with all defaults filled in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Machine {
    /// Virtual CPUs.
    pub cpus: u32,
    /// Memory.
    pub memory: Size,
    /// Size of the root disk.
    pub disk: Size,
}

impl Machine {
    /// Whether it has every size that `spec` sets.
    pub fn meets(self, spec: Option<MachineSpec>) -> bool {
        let MachineSpec { cpus, memory, disk } = spec.unwrap_or_default();
        cpus.is_none_or(|it| it == self.cpus)
            && memory.is_none_or(|it| it == self.memory)
            && disk.is_none_or(|it| it == self.disk)
    }

    pub fn resolve(spec: Option<MachineSpec>) -> Self {
        let spec = spec.unwrap_or_default();
        Self {
            cpus: spec.cpus.unwrap_or(2),
            memory: spec.memory.unwrap_or(Size::from_gib(2)),
            disk: spec.disk.unwrap_or(Size::from_gib(20)),
        }
    }
}

/// The accelerator that a user asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Acceleration {
    Auto,
    #[serde(rename = "KVM")]
    Kvm,
    Emulated,
}

/// The accelerator that a VM runs on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Accelerator {
    #[serde(rename = "KVM")]
    Kvm,
    Emulated,
}

impl Accelerator {
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Kvm => "KVM",
            Self::Emulated => "Emulated",
        }
    }
}
