//! What the agent keeps on disk about a VM. Each change is written before the step that it announces.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::{
    host::{Result, files},
    vm::command::Hardware,
};

const FILE: &str = "vm.json";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub image: String,
    pub hardware: Hardware,
    /// The gateway instance that the VM's tap belongs to.
    pub gateway: String,
    pub starts: u32,
    /// Starts since the guest last answered.
    pub unanswered_starts: u32,
    /// Whether it takes none of the host's memory.
    #[serde(default)]
    pub asleep: bool,
    #[serde(default)]
    pub clock: Clock,
    /// How often it has been paused or restored.
    #[serde(default)]
    pub pauses: u32,
    /// The id of the last reset that it has had.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reset: Option<String>,
    /// The last gateway instance that it was to be moved to while running.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub moving_to: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub crash: Option<Crash>,
}

/// The last time that QEMU stopped the guest with `internal-error`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Crash {
    /// The start that it ended.
    pub start: u32,
    /// QEMU's own message.
    pub message: String,
}

/// What a pause has left to do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Clock {
    #[default]
    Right,
    /// QEMU may be paused.
    Stopped,
    /// It runs again, and the guest has yet to be refreshed.
    Behind,
}

impl Record {
    pub fn new(image: String, hardware: Hardware) -> Self {
        let (gateway, clock) = (String::new(), Clock::Right);
        Self {
            image,
            hardware,
            gateway,
            starts: 0,
            unanswered_starts: 0,
            asleep: false,
            clock,
            pauses: 0,
            reset: None,
            moving_to: None,
            crash: None,
        }
    }

    pub fn paused(self) -> Self {
        Self { clock: Clock::Stopped, pauses: self.pauses + 1, ..self }
    }

    pub fn read(folder: &Path) -> Result<Option<Self>> {
        files::read_json(&folder.join(FILE))
    }

    /// Whether the VM of `folder` has been given room on the host.
    pub fn takes_room(folder: &Path) -> bool {
        Self::read(folder).map_or(true, |record| record.is_some_and(|record| !record.asleep))
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        files::write_json(&folder.join(FILE), self)
    }
}
