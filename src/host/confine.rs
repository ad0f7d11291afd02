//! How a launcher gives up its privileges. The functions change only the calling thread, so the process must have
//! no other.

use std::{
    fs,
    os::{fd::OwnedFd, unix::fs::MetadataExt},
    path::Path,
};

use landlock::{
    ABI, Access, AccessFs, AccessNet, PathBeneath, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError, Scope,
    path_beneath_rules,
};
use rustix::{
    fs::{FileType, Mode, OFlags},
    mount::{MountFlags, MountPropagationFlags},
    process::{DumpableBehavior, Gid, Uid},
    thread::UnshareFlags,
};

use super::{Context, Result, files};
use crate::api::ids;

pub const KVM_DEVICE: &str = "/dev/kvm";
const TUN_DEVICE: &str = "/dev/net/tun";
/// The first user id that nestkube gives to its processes. Distributions and systemd allocate only lower ones.
const FIRST_USER: u32 = 0x7000_0000;
const NOBODY: u32 = 65534;

/// A user id for the process with this identity alone, or `nobody` if this user namespace does not map that id.
fn user_for(identity: &str) -> u32 {
    let user = FIRST_USER + u32::from_str_radix(&ids::fingerprint(identity, 6), 16).unwrap_or(0);
    let map = fs::read_to_string("/proc/self/uid_map").unwrap_or_default();
    let mapped = map.lines().any(|line| {
        let numbers: Vec<u64> = line.split_whitespace().filter_map(|number| number.parse().ok()).collect();
        matches!(numbers[..], [first, _, count] if (first..first + count).contains(&user.into()))
    });
    if mapped { user } else { NOBODY }
}

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

fn become_user(identity: &str, groups: &[Gid]) -> Result<()> {
    let id = user_for(identity);
    let (user, group) = (Uid::from_raw(id), Gid::from_raw(id));
    (rustix::thread::set_thread_groups(groups))
        .and_then(|()| rustix::thread::set_thread_res_gid(group, group, group))
        .and_then(|()| rustix::thread::set_thread_res_uid(user, user, user))
        .doing("give up root")
}

fn unshare(flags: UnshareFlags) -> rustix::io::Result<()> {
    // SAFETY: the flags that callers give never unshare the descriptor table.
    unsafe { rustix::thread::unshare_unsafe(flags) }
}

/// Confines a QEMU to its program, the system's libraries and the files in `handed`, and gives up root.
///
/// A guest that takes over its QEMU must not reach another VM's disks or the cluster's keys. Without root, all QEMUs
/// run as the same user, so file modes cannot keep them apart, and Landlock does.
pub fn to_own_files(identity: &str, program: &Path, handed: &[OwnedFd]) -> Result<()> {
    restrict_files(program, handed).map_err(std::io::Error::other).doing("restrict file access")?;
    if is_root() {
        let kvm_group = fs::metadata(KVM_DEVICE).map(|kvm| kvm.gid()).ok().filter(|group| *group != 0);
        become_user(identity, &Vec::from_iter(kvm_group.map(Gid::from_raw)))?;
    }
    Ok(())
}

/// Applies as much of Landlock as the kernel has. `nestkube doctor` reports a kernel that has none.
fn restrict_files(program: &Path, handed: &[OwnedFd]) -> Result<(), RulesetError> {
    let abi = ABI::V6;
    let real_program = fs::canonicalize(program).unwrap_or_else(|_| program.into());
    let prefix = real_program.ancestors().nth(2).unwrap_or(Path::new("/usr"));
    let installed = [Path::new("/"), Path::new("/usr"), prefix]
        .into_iter()
        .flat_map(|prefix| ["bin", "lib", "lib64", "libexec", "share"].map(|folder| prefix.join(folder)));
    let system = ["/etc/ld.so.cache", "/sys", "/dev/urandom", "/proc/self", "/proc/sys"];
    let mut rules = (Ruleset::default().handle_access(AccessFs::from_all(abi))?)
        .handle_access(AccessNet::from_all(abi))?
        .scope(Scope::from_all(abi))?
        .create()?
        .add_rules(path_beneath_rules(installed.chain([real_program.clone()]), AccessFs::from_read(abi)))?
        .add_rules(path_beneath_rules(system, AccessFs::from_read(abi)))?
        .add_rules(path_beneath_rules(["/dev/null", KVM_DEVICE], AccessFs::from_all(abi)))?;
    for file in handed {
        if rustix::fs::fstat(file).is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode).is_file()) {
            let writable = rustix::fs::fcntl_getfl(file).is_ok_and(|flags| flags.contains(OFlags::RDWR));
            let access = if writable { AccessFs::from_file(abi) } else { AccessFs::ReadFile.into() };
            rules = rules.add_rule(PathBeneath::new(file, access))?;
        }
    }
    rules.restrict_self().map(drop)
}

/// If this process is root, makes it the unprivileged user that owns the user namespace of `identity`.
pub fn become_namespace_owner(identity: &str) -> Result<()> {
    if is_root() {
        if fs::metadata(TUN_DEVICE).map_or(true, |tun| tun.mode() & 0o006 != 0o006) {
            provide_tun()?;
        }
        // Root's capabilities are kept up to the unshare, for hosts that deny user namespaces to everyone else.
        rustix::thread::set_keep_capabilities(true).doing("keep capabilities")?;
        become_user(identity, &[])?;
        let mut capabilities = rustix::thread::capabilities(None).doing("read capabilities")?;
        capabilities.effective = capabilities.permitted;
        rustix::thread::set_capabilities(None, capabilities).doing("raise capabilities")?;
    }
    Ok(())
}

/// Gives up the host's root, and becomes root of a new user namespace, where a gateway can make its network.
pub fn to_user_namespace(identity: &str) -> Result<()> {
    become_namespace_owner(identity)?;
    let (user, group) = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
    unshare(UnshareFlags::NEWUSER).doing("make a user namespace (see `nestkube doctor`)")?;
    rustix::process::set_dumpable_behavior(DumpableBehavior::Dumpable).doing("own /proc/self")?;
    let maps = [("setgroups", "deny".into()), ("uid_map", format!("0 {user} 1")), ("gid_map", format!("0 {group} 1"))];
    for (file, content) in maps {
        let path = Path::new("/proc/self").join(file);
        fs::write(path, content).doing(format_args!("write {file} (see `nestkube doctor`)"))?;
    }
    Ok(())
}

/// Gives this process a tun device that any user can open, as most hosts have, without changing the host's.
fn provide_tun() -> Result<()> {
    unshare(UnshareFlags::NEWNS)
        .and_then(|()| rustix::mount::mount_change("/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC))
        .and_then(|()| rustix::mount::mount("tmpfs", "/dev/net", "tmpfs", MountFlags::NOSUID, c"mode=755,size=4k"))
        .and_then(|()| {
            let device = rustix::fs::makedev(10, 200);
            rustix::fs::mknodat(rustix::fs::CWD, TUN_DEVICE, FileType::CharacterDevice, Mode::empty(), device)
        })
        .doing(format_args!("provide {TUN_DEVICE}"))?;
    files::set_mode(Path::new(TUN_DEVICE), 0o666)
}

/// Whether the kernel can keep QEMU to its own files.
pub fn has_landlock() -> bool {
    use landlock::{CompatLevel, Compatible};
    let rules = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    rules.handle_access(AccessFs::from_all(ABI::V1)).and_then(Ruleset::create).is_ok()
}
