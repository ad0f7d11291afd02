//! The faults that leave a VM running: a bad network, bad disks and a wrong clock.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{SignedDuration, fault::FaultAction, ids::Uid, machine::Machine, units::Size};

pub(super) const DELAY: &str = "^[1-9][0-9]{0,4}(ms|s)$";
pub(super) const RATE: &str = "^[1-9][0-9]{0,5}[kMG]bit$";
pub(super) const OFFSET: &str = "^[-+]?([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$";
pub(super) const DISK: &str = "^(Root|Data|[a-z0-9]([-a-z0-9]*[a-z0-9])?)$";

/// The settings of a NodeFault that belong to one action.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, clap::Args)]
#[serde(rename_all = "camelCase")]
#[command(about = None, long_about = None)]
pub struct FaultSettings {
    /// For the action Latency: how long each packet that the node sends is held back, such as 100ms or 2s.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 7), regex(pattern = DELAY))]
    #[arg(long, value_name = "DURATION")]
    pub delay: Option<String>,
    /// For the action Latency: how far each packet's delay may be from `delay`, such as 20ms. Packets then overtake each other.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 7), regex(pattern = DELAY))]
    #[arg(long, value_name = "DURATION")]
    pub jitter: Option<String>,
    /// For the action PacketLoss: the percentage of the node's outgoing packets that are dropped, such as 10 or 0.5.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0.001, max = 100))]
    #[arg(long)]
    pub percent: Option<f64>,
    /// For the action Bandwidth: the most that the node sends, and the most that it receives, per second, such as 500kbit, 10Mbit or 1Gbit.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 10), regex(pattern = RATE))]
    #[arg(long)]
    pub rate: Option<String>,
    /// For the action SlowDisk: the bytes per second that the node may read and write on all its disks together, such as 2Mi.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[arg(long, value_name = "SIZE")]
    pub throughput: Option<Size>,
    /// For the action SlowDisk: the reads and writes per second that the node may make on all its disks together.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 1000000))]
    #[arg(long)]
    pub iops: Option<u32>,
    /// For the actions DiskError and FullDisk: Root, or Data for a control-plane node's data disk. DiskError also takes the name of one of `extraDisks`. Unset means Root.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 20), regex(pattern = DISK))]
    #[arg(long)]
    pub disk: Option<String>,
    /// For the action ClockSkew: how far the node's clock is ahead, such as 10m, or behind, such as -1h30m. A control-plane node's can be at most 1m ahead.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 2, max = 21), regex(pattern = OFFSET))]
    #[arg(long, value_name = "DURATION", allow_hyphen_values = true)]
    pub offset: Option<String>,
}

/// A NodeFault as the agent gets it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Impairment {
    /// The NodeFault's UID.
    pub id: Uid,
    /// The NodeFault's action.
    pub action: FaultAction,
    #[serde(flatten)]
    pub settings: FaultSettings,
}

/// What the agent has done about a VM's impairments.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ImpairmentReport {
    /// The ids of the impairments that are in effect.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub active: Vec<Uid>,
    /// Why the last change of them has failed. The agent tries again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FaultDisk {
    Root,
    Data,
    /// With its place among the machine's extra disks.
    Extra(usize),
}

fn duration(text: &Option<String>) -> SignedDuration {
    text.as_deref().and_then(|text| text.parse().ok()).unwrap_or_default()
}

impl FaultSettings {
    pub fn delay(&self) -> SignedDuration {
        duration(&self.delay)
    }

    pub fn jitter(&self) -> SignedDuration {
        duration(&self.jitter)
    }

    pub fn offset(&self) -> SignedDuration {
        duration(&self.offset)
    }

    pub fn bits_per_second(&self) -> Option<u64> {
        let rate = self.rate.as_deref()?;
        let in_unit = |(unit, bits): (&str, u64)| Some(u64::from(rate.strip_suffix(unit)?.parse::<u32>().ok()?) * bits);
        [("kbit", 1_000), ("Mbit", 1_000_000), ("Gbit", 1_000_000_000)].into_iter().find_map(in_unit)
    }

    pub fn disk_name(&self) -> &str {
        self.disk.as_deref().unwrap_or("Root")
    }

    /// The disk that is meant, unless the machine has no such disk.
    pub fn disk_of(&self, machine: &Machine) -> Option<FaultDisk> {
        match self.disk_name() {
            "Root" => Some(FaultDisk::Root),
            "Data" => machine.data_disk.map(|_| FaultDisk::Data),
            name => machine.equipment.extra_disks.iter().position(|disk| disk.name == name).map(FaultDisk::Extra),
        }
    }
}

impl Impairment {
    /// Whether it fails a disk with one of the node's own file systems, which gives up at the first error.
    pub fn needs_a_boot_to_heal(&self) -> bool {
        self.action == FaultAction::DiskError && ["Root", "Data"].contains(&self.settings.disk_name())
    }

    /// Whether both change the same thing, so that a VM can have only one of them at a time.
    pub fn clashes_with(&self, other: &Self) -> bool {
        (self.action, self.settings.disk_name()) == (other.action, other.settings.disk_name())
    }
}

impl ImpairmentReport {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn every_form_that_the_schema_accepts_has_its_value() {
        for (offset, seconds) in [("10m", 600), ("+10m", 600), ("-1h30m", -5400), ("-90s", -90)] {
            let settings: FaultSettings = from_value(json!({"offset": offset})).unwrap();
            assert_eq!(settings.offset().as_secs(), seconds);
        }
        for (rate, bits) in [("500kbit", 500_000), ("10Mbit", 10_000_000), ("999999Gbit", 999_999_000_000_000)] {
            assert_eq!(from_value::<FaultSettings>(json!({"rate": rate})).unwrap().bits_per_second(), Some(bits));
        }
        let latency: FaultSettings = from_value(json!({"delay": "2s", "jitter": "150ms"})).unwrap();
        assert_eq!((latency.delay().as_millis(), latency.jitter().as_millis()), (2000, 150));
    }
}
