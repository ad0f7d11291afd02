//! The machine that nestkube runs on: its programs, processes, folders and limits.

pub mod bundle;
pub mod capacity;
pub mod confine;
mod error;
pub mod files;
pub mod folders;
pub mod kvm_access;
pub mod launcher;
pub mod logout;
pub mod process;
pub mod program;
pub mod rights;
mod scheduling;
pub mod socket_dir;
pub mod sockets;
pub mod store;
pub mod tools;
pub mod wrapper;

pub use error::{Context, Error, Result};
