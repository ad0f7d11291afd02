//! How a new gateway takes over the namespaces of the one that it replaces.
//!
//! QEMU cannot be given another tap, and a VM with host folders cannot be moved to another QEMU. So the taps must stay
//! where they are, or an upgrade would reboot VMs. They are in the old gateway's network namespace, which lasts for as long
//! as a descriptor refers to it. The agent opens that namespace before it stops the old gateway, and the new one enters it.
//! Only a member of the user namespace that owns a network namespace may configure it, so the gateway enters both.

use std::{
    fs::File,
    os::fd::{AsFd, RawFd},
    path::Path,
};

use rustix::{
    process::DumpableBehavior,
    thread::{LinkNameSpaceType, move_into_link_name_space},
};

use crate::host::{
    Context, Result, confine, files,
    launcher::{self, Handover},
};

/// The namespaces of a running gateway, as the agent keeps them open while it replaces the process.
pub(super) struct Namespaces {
    user: File,
    network: File,
    /// The old gateway's [`instance`](super::Report::instance). The new one reports the same, since the taps still work.
    instance: String,
}

impl Namespaces {
    pub fn open(process_id: u32, instance: String) -> Result<Self> {
        let open = |kind: &str| files::open(Path::new(&format!("/proc/{process_id}/ns/{kind}")));
        Ok(Self { user: open("user")?, network: open("net")?, instance })
    }

    /// Hands the namespaces over, and returns the command-line words that [`Takeover`] parses.
    pub fn into_arguments(self, identity: &str, handover: &mut Handover) -> [String; 4] {
        [
            format!("--user-namespace={}", handover.add(self.user)),
            format!("--network-namespace={}", handover.add(self.network)),
            format!("--instance={}", self.instance),
            format!("--identity={identity}"),
        ]
    }
}

/// What the new gateway is told about the old one.
#[derive(Debug, clap::Args)]
#[group(requires_all = ["user_namespace", "network_namespace", "instance", "identity"])]
pub(super) struct Takeover {
    #[arg(long, required = false)]
    user_namespace: RawFd,
    #[arg(long, required = false)]
    network_namespace: RawFd,
    #[arg(long, required = false)]
    pub instance: String,
    /// The name from which the launcher derives a gateway's user id.
    #[arg(long, required = false)]
    identity: String,
}

impl Takeover {
    /// Drops the privileges that the launcher would have dropped. No other thread may have started yet.
    pub fn enter_user_namespace(&self) -> Result<()> {
        confine::become_namespace_owner(&self.identity)?;
        enter(self.user_namespace, LinkNameSpaceType::User).doing("enter the previous gateway's user namespace")?;
        rustix::process::set_dumpable_behavior(DumpableBehavior::Dumpable).doing("own /proc/self")
    }

    /// Moves the calling thread, and no other, into the cluster's network namespace.
    pub fn enter_network_namespace(&self) -> Result<()> {
        enter(self.network_namespace, LinkNameSpaceType::Network)
            .doing("enter the previous gateway's network namespace")
    }
}

fn enter(descriptor: RawFd, kind: LinkNameSpaceType) -> std::io::Result<()> {
    let namespace = launcher::inherit(descriptor).map_err(std::io::Error::other)?;
    Ok(move_into_link_name_space(namespace.as_fd(), Some(kind))?)
}
