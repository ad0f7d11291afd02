//! nestkube is a program, not a library: its interface is its resources, commands and metrics.
//!
//! The modules are public only for its own binary, tests and benchmarks, and may change in any release.
//! Imports point down this list, as `tests/project.rs` checks.

/// Replaces the standard macro in all modules below. That one panics if standard error is a closed pipe or on a full disk.
macro_rules! eprintln {
    ($($argument:tt)*) => {{
        let line = format!($($argument)*) + "\n";
        let _ = std::io::Write::write_all(&mut std::io::stderr(), line.as_bytes());
    }};
}

#[doc(hidden)]
pub mod cli;

mod serve;

mod operator;

mod agent;

mod artifact;

mod nested;
#[doc(hidden)]
pub use nested::addons::Addon;

#[doc(hidden)]
pub mod kubeadm;

#[doc(hidden)]
pub mod gateway;

#[doc(hidden)]
pub mod image;

#[doc(hidden)]
pub mod vm;

mod network;

#[doc(hidden)]
pub mod host;

#[doc(hidden)]
pub mod k8s;

mod telemetry;

mod guest;

#[doc(hidden)]
pub mod api;
