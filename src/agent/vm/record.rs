//! What the agent keeps on disk about a VM.
//!
//! Each change is written before the step that it describes. The agent may be killed at any moment, and the next one
//! must know what may have happened: a VM that was paused without its record saying so would stay paused for ever.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::{
    api::ids::ImageId,
    host::{Result, files},
    vm::command::Hardware,
};

const FILE: &str = "vm.json";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub image: ImageId,
    pub hardware: Hardware,
    /// The gateway instance that the VM's tap belongs to.
    pub gateway: String,
    pub starts: u32,
    /// The number of starts since the guest last answered.
    pub unanswered_starts: u32,
    /// Whether the VM takes none of the host's memory.
    pub asleep: bool,
    pub clock: Clock,
    /// How often the VM has been paused. While that is 0, any saved memory of a fork is still its snapshot's.
    pub pauses: u32,
    /// The id of the last reset that the VM has had.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reset: Option<String>,
    /// The last gateway instance that the running VM was to be moved to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub moving_to: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub crash: Option<Crash>,
    /// Why the VM of a fork has booted from its snapshot's disks, instead of continuing from the saved memory.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unfit_memory: Option<String>,
}

/// The last time that QEMU stopped the guest with `internal-error`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Crash {
    /// The number of the start that ended so.
    pub start: u32,
    /// QEMU's own message.
    pub message: String,
}

/// The state of the guest's clock, which shows what is left to do after a pause.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Clock {
    Right,
    /// QEMU may be paused.
    Stopped,
    /// The guest runs again, and has yet to be refreshed.
    Behind,
}

impl Record {
    pub fn new(image: ImageId, hardware: Hardware) -> Self {
        Self {
            image,
            hardware,
            gateway: String::new(),
            starts: 0,
            unanswered_starts: 0,
            asleep: false,
            clock: Clock::Right,
            pauses: 0,
            reset: None,
            moving_to: None,
            crash: None,
            unfit_memory: None,
        }
    }

    /// The record to write before the guest is paused.
    pub fn paused(self) -> Self {
        Self { clock: Clock::Stopped, pauses: self.pauses + 1, ..self }
    }

    pub fn read(folder: &Path) -> Result<Option<Self>> {
        files::read_json(&folder.join(FILE))
    }

    /// Whether the VM of `folder` counts against the host's memory. One whose record cannot be read may be running.
    pub fn takes_memory(folder: &Path) -> bool {
        match Self::read(folder) {
            Ok(Some(record)) => !record.asleep,
            Ok(None) => false,
            Err(_) => true,
        }
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        files::write_json(&folder.join(FILE), self)
    }
}
