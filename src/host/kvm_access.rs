//! Access to /dev/kvm for a user without root.
//!
//! Only the device's group gives lasting access. udev resets the device's ACL whenever a VM is created, and logind
//! takes a desktop user off it when the session ends. A process gets its groups at login, so a user who has joined the
//! group since then enters it through `sg`.

use std::{
    fs::{self, OpenOptions},
    os::unix::fs::MetadataExt,
    path::Path,
};

use super::{
    confine::KVM_DEVICE,
    rights::{self, Credentials},
    wrapper::Wrapper,
};

#[derive(Clone, Copy)]
struct Device {
    owner: u32,
    group: u32,
    mode: u32,
}

impl Device {
    fn kvm() -> Option<Self> {
        let file = fs::metadata(KVM_DEVICE).ok()?;
        Some(Self { owner: file.uid(), group: file.gid(), mode: file.mode() })
    }

    /// Whether the device's mode lets a process read and write it. An ACL does not count.
    fn admits(self, process: &Credentials) -> bool {
        let wanted = match process.user {
            0 => return true,
            user if user == self.owner => 0o600,
            _ if process.groups.contains(&self.group) => 0o060,
            _ => 0o006,
        };
        self.mode & wanted == wanted
    }

    fn needs_group(self, process: &Credentials) -> bool {
        !self.admits(process) && self.admits(&Credentials { user: process.user, groups: vec![self.group] })
    }
}

/// The group of /dev/kvm, when the group database lists a process's user in it but the process does not have it.
pub struct MissingGroup {
    pub name: String,
    id: u32,
}

impl MissingGroup {
    pub fn of(process: &Credentials) -> Option<Self> {
        let id = Device::kvm().filter(|device| device.needs_group(process))?.group;
        let group = rights::Group::find(id).filter(|group| group.lists(&rights::user_name(process.user)))?;
        Some(Self { name: group.name, id })
    }

    /// A wrapper that enters the group, unless `sg` is missing or refuses.
    ///
    /// `sg` changes the primary group, after which newuidmap refuses to work. So an image build must not run in it.
    pub fn wrapper(&self) -> Option<Wrapper> {
        let wrapper = Wrapper::with_group(&self.name);
        // The login shell's start-up files may print something first.
        let entered = wrapper.run(&["id", "-g"]).ok()?.lines().last()?.parse() == Ok(self.id);
        entered.then_some(wrapper)
    }
}

/// The wrapper that this process's children need for lasting access, if there is one.
pub fn wrapper() -> Option<Wrapper> {
    MissingGroup::of(&Credentials::own()?)?.wrapper()
}

fn open() -> std::io::Result<()> {
    OpenOptions::new().read(true).write(true).open(KVM_DEVICE).map(drop)
}

/// A warning if `process`, which belongs to this user, can open /dev/kvm only through an ACL.
pub fn acl_warning(process: &Credentials) -> Option<String> {
    (!Device::kvm()?.admits(process) && open().is_ok()).then(|| {
        format!(
            "only an ACL lets this user open {KVM_DEVICE}, so VMs cannot start once the desktop session has ended; {}",
            rights::to_open(Path::new(KVM_DEVICE))
        )
    })
}

/// Why this process has no lasting access to /dev/kvm, and how to get it.
pub fn problem() -> Option<String> {
    match open() {
        Ok(()) => acl_warning(&Credentials::own()?),
        Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => {
            Some(format!("cannot open {KVM_DEVICE}; {}", rights::to_open(Path::new(KVM_DEVICE))))
        }
        Err(error) => Some(format!("cannot open {KVM_DEVICE}: {error}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_group_is_needed_only_where_it_would_open_the_device() {
        const KVM: u32 = 104;
        for (mode, owner, user, groups, is_admitted, needs_group) in [
            (0o660, 0, 1000, vec![1000], false, true),
            (0o660, 0, 1000, vec![1000, KVM], true, false),
            (0o666, 0, 1000, vec![1000], true, false),
            (0o600, 0, 1000, vec![1000], false, false),
            (0o600, 1000, 1000, vec![1000], true, false),
            (0o660, 0, 0, vec![0], true, false),
        ] {
            let (device, process) = (Device { owner, group: KVM, mode }, Credentials { user, groups });
            let found = (device.admits(&process), device.needs_group(&process));
            assert_eq!(found, (is_admitted, needs_group), "{mode:o} {process:?}");
        }
    }
}
