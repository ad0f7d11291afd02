//! One virtual machine: its disk, its QEMU, and the ways to talk to both.

pub mod accelerator;
pub mod command;
pub mod disk;
mod disk_errors;
pub mod exec;
pub mod guest_agent;
pub mod guest_program;
pub mod health;
pub mod host_profile;
pub mod impair;
mod instance;
mod json_lines;
mod kvmclock;
pub mod memory_budget;
mod migration;
mod mirror;
pub mod precopy;
pub mod qmp;
pub mod refresh;
pub mod saved_memory;
pub mod setup;
pub mod shares;
pub mod task;
pub mod throttle;
pub mod time_stamp_counter;

pub use instance::{Start, Vm};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Host(#[from] crate::host::Error),
    #[error("{peer} does not answer: {cause}")]
    NoAnswer { peer: &'static str, cause: String },
    #[error("the reply of {peer} is too large: {cause}")]
    TooLarge { peer: &'static str, cause: String },
    #[error("{peer} refused {command}: {cause}")]
    Refused { peer: &'static str, command: String, cause: String },
    #[error("{0:?} is not a plain name of letters, digits and dashes")]
    NotAName(String),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;
