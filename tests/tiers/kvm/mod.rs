//! The KVM tier: nestkube on a machine like a user's, with KVM and no emulation setting. That machine is itself a VM,
//! so the tier runs anywhere and installs nothing on the machine that runs it.

mod action;
mod branches;
mod chart;
mod clusters;
mod debian;
mod host_vm;
mod install;
mod qemus;
mod upgrade;

use std::path::PathBuf;

use crate::support::target_file;

/// For any one step. Tests wait by the real clock, which may run ten times as fast as the host's.
const TIMEOUT: u64 = 3600;

/// The commit whose stored data and running VMs must keep working. The Makefile names it too.
const RELEASE: &str = "1591576";

/// The `nestkube` of [`RELEASE`].
pub fn release() -> PathBuf {
    target_file(&format!("kvm/release-{RELEASE}/nestkube"), "make test-long")
}

/// Something that `make test-kvm` has prepared.
fn prepared(name: &str) -> PathBuf {
    target_file(&format!("kvm/{name}"), "make test-kvm")
}
