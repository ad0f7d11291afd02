//! An installation that belongs to a user without root.

use std::{fs, path::Path};

use nestkube::host::{files, store};

use super::{GUEST_PROGRAM, Installation, NESTKUBE, Undo, node_image, real_folders, sh};

pub const USER: u32 = 65534;

/// Allows user namespaces to `program` as docs/install.md tells Ubuntu's users to, for as long as the test runs.
pub fn allow_user_namespaces(program: &Path) -> Option<Undo> {
    let restricted = fs::read_to_string("/proc/sys/kernel/apparmor_restrict_unprivileged_userns").ok()?.trim() == "1";
    let profile =
        format!("abi <abi/4.0>, profile nestkube-test {} flags=(unconfined) {{ userns, }}", program.display());
    let parser = |verb: &str| format!("echo '{profile}' | apparmor_parser {verb}");
    restricted.then(|| Undo::after(&parser("--replace"), &parser("--remove")))
}

impl Installation {
    /// An installation with the host API's programs, and with the node image if `with_image`.
    /// Drop the returned `Undo`s after the installation.
    pub fn of_a_user(with_image: bool) -> (Vec<Undo>, Self) {
        // As on an ordinary host, where udev lets everyone open it.
        let tun = Undo::after(
            "mount -t tmpfs -o mode=755 tmpfs /dev/net; mknod -m 666 /dev/net/tun c 10 200",
            "umount -l /dev/net",
        );
        let mut installation = Self::without_images();
        let (folders, root) = (&installation.folders, installation.root.path());
        let programs = store::host_api_programs(&real_folders()).available().unwrap().remove(0);
        files::remove(&folders.cache.join("programs")).unwrap();
        // The bundles are copied, since they are about to get another owner.
        for (subfolder, bundle) in
            [("programs", programs.folder)].into_iter().chain(with_image.then(|| ("images", node_image().folder)))
        {
            sh(&format!("mkdir {0}; cp -r {1} {0}", folders.cache.join(subfolder).display(), bundle.display())).ok();
        }
        fs::copy(NESTKUBE, root.join("nestkube")).unwrap();
        fs::copy(GUEST_PROGRAM, root.join("nestkube-probe")).unwrap();
        sh(&format!("chown -R {USER}:{USER} {}", root.display())).ok();
        let profile = allow_user_namespaces(&root.join("nestkube"));
        let as_user = ["setpriv".into(), format!("--reuid={USER}"), format!("--regid={USER}"), "--clear-groups".into()];
        installation.program = as_user.into_iter().map(Into::into).chain([root.join("nestkube").into()]).collect();
        ([tun].into_iter().chain(profile).collect(), installation)
    }
}
