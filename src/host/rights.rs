//! What keeps a user without root from running clusters, and how to lift it.

use std::{fs, os::unix::fs::MetadataExt, path::Path};

/// Of /etc/passwd or /etc/group: the fields of the entry with this id.
fn entry(table: &str, id: u32) -> Option<Vec<&str>> {
    table
        .lines()
        .map(|line| Vec::from_iter(line.split(':')))
        .find(|fields| fields.get(2) == Some(&id.to_string().as_str()))
}

fn user_name() -> String {
    let (users, id) = (fs::read_to_string("/etc/passwd").unwrap_or_default(), rustix::process::geteuid().as_raw());
    entry(&users, id).map_or(id.to_string(), |fields| fields[0].into())
}

fn group_advice(groups: &str, owner: u32, user: &str) -> String {
    match entry(groups, owner).filter(|_| owner != 0) {
        None => "it belongs to no group but root's; install udev, or have it give the device to the group kvm".into(),
        Some(group) if group.get(3).is_some_and(|members| members.split(',').any(|member| member == user)) => {
            format!("{user} has been added to its group {} since this login; log in again", group[0])
        }
        Some(group) => format!("run `sudo usermod --append --groups {} {user}`, and log in again", group[0]),
    }
}

/// For a device that this user may not open.
pub fn to_open(device: &Path) -> String {
    let owner = device.metadata().map_or(0, |device| device.gid());
    group_advice(&fs::read_to_string("/etc/group").unwrap_or_default(), owner, &user_name())
}

/// For a gateway that did not start, on the system at `root`. `program` is nestkube itself.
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

/// Debian's files have many owners, so a build needs ids for them.
pub fn to_build_images() -> Option<String> {
    let (user, id) = (user_name(), rustix::process::geteuid());
    let has_range = |file: &str| {
        let ranges = fs::read_to_string(file).unwrap_or_default();
        ranges
            .lines()
            .any(|line| [&user, &id.as_raw().to_string()].iter().any(|it| line.starts_with(&format!("{it}:"))))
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
        let groups = "root:x:0:\nkvm:x:104:ann,bo\n";
        assert!(group_advice(groups, 104, "an").contains("--groups kvm an`"));
        assert!(group_advice(groups, 104, "bo").contains("since this login"));
        assert!(group_advice(groups, 0, "bo").contains("udev"));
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
