//! What keeps a user without root from running clusters, and advice on how to fix each cause.

use std::{fs, os::unix::fs::MetadataExt, path::Path};

use super::program;

/// The effective user and all the groups of a process.
#[derive(Debug, PartialEq, Eq)]
pub struct Credentials {
    pub user: u32,
    pub groups: Vec<u32>,
}

impl Credentials {
    pub fn of(pid: u32) -> Option<Self> {
        Self::parse(&fs::read_to_string(format!("/proc/{pid}/status")).ok()?)
    }

    pub fn own() -> Option<Self> {
        Self::of(std::process::id())
    }

    fn parse(status: &str) -> Option<Self> {
        let ids = |field: &str| {
            let values = status.lines().find_map(|line| line.strip_prefix(field))?;
            Some(values.split_whitespace().filter_map(|id| id.parse::<u32>().ok()))
        };
        // The effective id follows the real one.
        let (user, group) = (ids("Uid:")?.nth(1)?, ids("Gid:")?.nth(1)?);
        Some(Self { user, groups: [group].into_iter().chain(ids("Groups:")?).collect() })
    }
}

/// The fields of an entry in the `passwd` or `group` database. getent also finds those of a directory such as LDAP.
fn entry(database: &str, id: u32) -> Option<Vec<String>> {
    let line = program::run(program::command("getent").arg(database).arg(id.to_string()), "").ok()?;
    Some(line.trim_end().split(':').map(String::from).collect())
}

/// The user's name, or the id if it has none.
pub(super) fn user_name(id: u32) -> String {
    entry("passwd", id).and_then(|fields| fields.into_iter().next()).unwrap_or_else(|| id.to_string())
}

fn own_name() -> String {
    user_name(rustix::process::geteuid().as_raw())
}

/// A group as the database has it, which may be ahead of the groups of a running process.
pub(super) struct Group {
    pub name: String,
    /// The members' names, separated by commas.
    members: String,
}

impl Group {
    pub fn find(id: u32) -> Option<Self> {
        let [name, _password, _id, members] = entry("group", id)?.try_into().ok()?;
        Some(Self { name, members })
    }

    pub fn lists(&self, user: &str) -> bool {
        self.members.split(',').any(|member| member == user)
    }
}

fn group_advice(group: Option<&Group>, user: &str) -> String {
    match group {
        None => "it belongs to no group but root's; install udev, or have it give the device to the group kvm".into(),
        Some(group) if group.lists(user) => format!(
            "{user} joined its group {} after this process started; stop `nestkube serve` and run `nestkube up`, \
             or log in again",
            group.name
        ),
        Some(group) => format!("run `sudo usermod --append --groups {} {user}`", group.name),
    }
}

/// Advice for a user who may not open `device`.
pub fn to_open(device: &Path) -> String {
    let group = device.metadata().ok().map(|device| device.gid()).filter(|id| *id != 0).and_then(Group::find);
    group_advice(group.as_ref(), &own_name())
}

/// Advice for when a gateway does not start. `root` is the root of the file system, and `program` is nestkube's path.
pub fn to_make_networks(root: &Path, is_root: bool, program: &Path) -> String {
    let is = |setting: &str, value: &str| {
        fs::read_to_string(root.join("proc/sys").join(setting.replace('.', "/"))).is_ok_and(|it| it.trim() == value)
    };
    let raise = |setting: &str, value: u32| {
        format!("User namespaces are off. Run `sudo sysctl {setting}={value}`, and keep that in /etc/sysctl.d")
    };
    if is("user.max_user_namespaces", "0") {
        return raise("user.max_user_namespaces", 10000);
    }
    if !is_root && is("kernel.unprivileged_userns_clone", "0") {
        return raise("kernel.unprivileged_userns_clone", 1);
    }
    if !is_root && is("kernel.apparmor_restrict_unprivileged_userns", "1") {
        return format!(
            "Ubuntu gives user namespaces only to programs with an AppArmor profile. Put this in /etc/apparmor.d/nestkube, and \
             load it with `sudo apparmor_parser --replace /etc/apparmor.d/nestkube`:\n\
             abi <abi/4.0>,\nprofile nestkube {program:?} flags=(unconfined) {{ userns, }}"
        );
    }
    match root.join("dev/net/tun").metadata() {
        Err(_) => "/dev/net/tun is missing. Run `sudo modprobe tun`".into(),
        Ok(tun) if !is_root && tun.mode() & 0o006 != 0o006 => {
            "Only root may make taps. Run `sudo chmod 666 /dev/net/tun`, as udev does".into()
        }
        Ok(_) => "Clusters need user namespaces, and the kernel's modules tun, bridge and nf_tables".into(),
    }
}

/// Advice if this user has no subordinate ids. An image build needs them, because Debian's files have many owners.
pub fn to_build_images() -> Option<String> {
    let (user, id) = (own_name(), rustix::process::geteuid());
    let has_range = |file: &str| {
        let ranges = fs::read_to_string(file).unwrap_or_default();
        let mut owners = ranges.lines().filter_map(|line| line.split_once(':')).map(|(owner, _)| owner);
        owners.any(|owner| owner == user || owner == id.as_raw().to_string())
    };
    (!id.is_root() && !["/etc/subuid", "/etc/subgid"].into_iter().all(has_range)).then(|| {
        format!(
            "{user} has no range in /etc/subuid; run `sudo usermod --add-subuids 524288-589823 --add-subgids 524288-589823 {user}`, \
             or use `nestkube image pull` or `import`"
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_closed_device_is_explained_by_its_group() {
        let kvm = Group { name: "kvm".into(), members: "ann,bo".into() };
        assert!(group_advice(Some(&kvm), "an").contains("--groups kvm an`"));
        assert!(group_advice(Some(&kvm), "bo").contains("after this process started"));
        assert!(group_advice(None, "bo").contains("udev"));
    }

    #[test]
    fn the_groups_of_a_process_include_its_primary_group() {
        let status = "Name:\tnestkube\nUid:\t1\t1000\t1\t1\nGid:\t2\t104\t2\t2\nGroups:\t27 1000 \n";
        assert_eq!(Credentials::parse(status), Some(Credentials { user: 1000, groups: vec![104, 27, 1000] }));
    }

    #[test]
    fn each_limit_on_user_namespaces_is_named_to_those_whom_it_binds() {
        let root = tempfile::tempdir().unwrap();
        let advice = |is_root| to_make_networks(root.path(), is_root, Path::new("/my bin/nestkube"));
        assert!(advice(false).contains("modprobe tun"));
        for (setting, value, words, binds_root) in [
            ("kernel/apparmor_restrict_unprivileged_userns", "1", "profile nestkube \"/my bin/nestkube\" flags", false),
            ("kernel/unprivileged_userns_clone", "0", "unprivileged_userns_clone=1", false),
            ("user/max_user_namespaces", "0", "max_user_namespaces=10000", true),
        ] {
            let path = root.path().join("proc/sys").join(setting);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{value}\n")).unwrap();
            assert_eq!([false, true].map(|is_root| advice(is_root).contains(words)), [true, binds_root]);
        }
    }
}
