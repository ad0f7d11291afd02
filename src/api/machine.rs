//! The size and equipment of a VM, and how it is accelerated.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{names::NAME, units::Size};

const CPU_MODEL: &str = "^[A-Za-z][-A-Za-z0-9]*$";

/// The size and equipment of a VM, as a user specifies them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct MachineSpec {
    /// The number of virtual CPUs. Unset means 2.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 64))]
    pub cpus: Option<u32>,
    /// The amount of memory, such as 4Gi. Unset means 2Gi.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<Size>,
    /// The size of the root disk. It uses space on the host only as data is written. Unset means 20Gi. A control-plane node has a second disk of this size, for volumes, loaded images and the registry.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disk: Option<Size>,
    #[serde(flatten)]
    pub equipment: Equipment,
}

/// The settings of a VM other than its size.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Equipment {
    /// Additional empty disks. Each appears at /dev/disk/by-id/virtio-NAME. They are deleted with their node, and are included in snapshots.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8))]
    pub extra_disks: Vec<ExtraDisk>,
    /// The name of a custom node image, as given to `nestkube image build --name`. Unset means the standard image.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 40), regex(pattern = NAME))]
    pub image: Option<String>,
    /// Whether the node gets its own /dev/kvm, so that it can run VMs. Unset means false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nested_virtualization: Option<bool>,
    /// Whether the node gets the CPU's performance counters, for `perf` and profilers. This needs KVM, and a host that has them. Unset means false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub performance_counters: Option<bool>,
    /// One of QEMU's CPU models, such as EPYC-Rome or Haswell-noTSX. With a model that all your hosts have, a snapshot's memory can run on each of them. Unset means the host's own CPU.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 40), regex(pattern = CPU_MODEL))]
    pub cpu_model: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ExtraDisk {
    /// The disk's name, which the node sees as its serial number.
    #[schemars(length(max = 20), regex(pattern = NAME))]
    pub name: String,
    /// The disk's size. It uses space on the host only as data is written.
    pub size: Size,
}

/// A VM with all defaults filled in.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Machine {
    /// The number of virtual CPUs.
    pub cpus: u32,
    /// The amount of memory.
    pub memory: Size,
    /// The size of the root disk.
    pub disk: Size,
    /// The size of the disk for volumes, loaded images and the registry. Every new control-plane VM has such a disk.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data_disk: Option<Size>,
    #[serde(flatten)]
    pub equipment: Equipment,
}

impl Machine {
    /// The total size of the machine's disks when they are full.
    pub fn disks(&self) -> Size {
        self.equipment.extra_disks.iter().map(|disk| disk.size).chain([self.disk]).chain(self.data_disk).sum()
    }

    /// This machine as a new control-plane node gets it.
    pub fn with_data_disk(self) -> Self {
        Self { data_disk: Some(self.disk), ..self }
    }

    /// Whether the two differ in anything that a user has asked for. No VM is replaced only to give it a data disk.
    pub fn differs_from(&self, other: &Self) -> bool {
        Self { data_disk: other.data_disk, ..self.clone() } != *other
    }

    /// Whether the machine has every value that `spec` sets.
    pub fn meets(&self, spec: &Option<MachineSpec>) -> bool {
        let MachineSpec { cpus, memory, disk, .. } = spec.clone().unwrap_or_default();
        let Equipment { extra_disks, image, nested_virtualization: nested, performance_counters: counters, cpu_model } =
            Self::resolve(spec).equipment;
        cpus.is_none_or(|it| it == self.cpus)
            && memory.is_none_or(|it| it == self.memory)
            && disk.is_none_or(|it| it == self.disk)
            && (extra_disks.is_empty() || extra_disks == self.equipment.extra_disks)
            && (image.is_none() || image == self.equipment.image)
            && (nested.is_none() || nested == self.equipment.nested_virtualization)
            && (counters.is_none() || counters == self.equipment.performance_counters)
            && (cpu_model.is_none() || cpu_model == self.equipment.cpu_model)
    }

    /// This machine as a spec, in which the values that `spec` sets take precedence.
    pub fn with(self, spec: &MachineSpec) -> MachineSpec {
        let (own, wanted) = (self.equipment, spec.equipment.clone());
        MachineSpec {
            cpus: spec.cpus.or(Some(self.cpus)),
            memory: spec.memory.or(Some(self.memory)),
            disk: spec.disk.or(Some(self.disk)),
            equipment: Equipment {
                extra_disks: if wanted.extra_disks.is_empty() { own.extra_disks } else { wanted.extra_disks },
                image: wanted.image.or(own.image),
                nested_virtualization: wanted.nested_virtualization.or(own.nested_virtualization),
                performance_counters: wanted.performance_counters.or(own.performance_counters),
                cpu_model: wanted.cpu_model.or(own.cpu_model),
            },
        }
    }

    pub fn resolve(spec: &Option<MachineSpec>) -> Self {
        let mut spec = spec.clone().unwrap_or_default();
        // Reordering the disks in the spec must not count as a change of the machine, which would replace the VM.
        spec.equipment.extra_disks.sort_by(|a, b| a.name.cmp(&b.name));
        Self {
            cpus: spec.cpus.unwrap_or(2),
            memory: spec.memory.unwrap_or(Size::from_gib(2)),
            disk: spec.disk.unwrap_or(Size::from_gib(20)),
            data_disk: None,
            equipment: spec.equipment,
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

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn extra_disks_count_at_their_full_size_and_in_any_order() {
        let [a, b] = [json!({"name": "a", "size": "1Gi"}), json!({"name": "b", "size": "2Gi"})];
        let [first, second] = [[&a, &b], [&b, &a]].map(|disks| from_value(json!({"extraDisks": disks})).unwrap());
        let machine = Machine::resolve(&first);
        assert!(machine == Machine::resolve(&second) && machine.meets(&second) && machine.meets(&None));
        assert_eq!(machine.disks(), Size::from_gib(23));
    }
}
