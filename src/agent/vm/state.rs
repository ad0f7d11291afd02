//! The state that a VM is in on its host, and the one that its spec asks for. The plan matches on the two.

use super::{Record, observe::Observed, record::Clock};
use crate::{
    api::node_vm::{CLEAN_REBOOT, Halt, NodeVM},
    k8s::ObjectExt,
};

/// What the host has of a VM. The NodeVM's own `VmState` is the summary of this that users see.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State<'a> {
    /// The NodeVM is being deleted.
    Deleting,
    /// The VM has never had a record on this host.
    New,
    /// The VM has had a record, as its status shows, and that is gone.
    Lost,
    /// QEMU does not run, and the VM takes none of the host's memory: it is shut down, hibernated, or a new fork.
    Asleep(&'a Record),
    /// QEMU does not run, but the VM has been admitted, and its memory is counted.
    Exited(&'a Record),
    /// QEMU has stopped the guest with `internal-error`, and this message. The guest can neither run nor be saved.
    Crashed(&'a Record, &'a str),
    /// The VM's memory is saved, and the paused QEMU that it came from still exists.
    Saved,
    /// QEMU has paused the guest, because a write to the host's disk failed.
    DiskFull(&'a Record),
    /// The agent has paused the guest, or was about to.
    Paused(&'a Record),
    Running(&'a Record),
}

impl<'a> State<'a> {
    pub fn of(vm: &NodeVM, observed: &'a Observed) -> Self {
        if vm.is_deleting() {
            return Self::Deleting;
        }
        let Some(record) = &observed.record else {
            let had_address = vm.status.as_ref().is_some_and(|status| status.address.is_some());
            return if had_address { Self::Lost } else { Self::New };
        };
        if !observed.running {
            if record.asleep { Self::Asleep(record) } else { Self::Exited(record) }
        } else if let Some(message) = &observed.internal_error {
            Self::Crashed(record, message)
        } else if observed.saved {
            Self::Saved
        } else if observed.run_state.as_deref() == Some("io-error") {
            Self::DiskFull(record)
        } else if record.clock == Clock::Stopped {
            Self::Paused(record)
        } else {
            Self::Running(record)
        }
    }
}

/// What a VM's spec asks for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Goal {
    Run,
    Hibernate,
    ShutDown,
    /// For a NodeFault.
    PowerOff,
    /// For a NodeFault.
    Pause,
}

impl Goal {
    pub fn of(vm: &NodeVM) -> Self {
        if vm.spec.hibernated {
            return Self::Hibernate;
        }
        match vm.spec.halt {
            None => Self::Run,
            Some(Halt::Shutdown) => Self::ShutDown,
            Some(Halt::PowerOff) => Self::PowerOff,
            Some(Halt::Pause) => Self::Pause,
        }
    }
}

/// A restart that a VM's spec asks for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Restart {
    /// QEMU is ended without warning.
    Reset,
    /// The guest shuts down first.
    Reboot,
}

impl Restart {
    /// The restart that the spec asks for, unless the VM has already had it.
    pub fn pending(vm: &NodeVM, record: &Record) -> Option<Self> {
        let latest = vm.spec.resets.last();
        if latest == record.reset.as_ref() {
            None
        } else if latest.is_some_and(|id| id.starts_with(CLEAN_REBOOT)) {
            Some(Self::Reboot)
        } else {
            Some(Self::Reset)
        }
    }
}
