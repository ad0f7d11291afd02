//! nestkube works on a freshly set up machine, or names what is wrong with it. No test here boots a VM.

use std::fs;

use nestkube::host::{files, program, rights::Credentials};

use crate::support::{Installation, Ran, USER, Undo, assert_has, process_in, run, scratch, sh};

const KVM_GROUP: u32 = 4242;

/// Runs `up` as far as starting `serve`: it then finds that the manifest has no cluster.
fn start_serve(installation: &Installation) -> Ran {
    let manifest = br#"{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}"#;
    let ran = run(installation.command().args(["up", "-f", "-"]), manifest);
    assert_has(&ran.stderr, &["contain no LocalCluster"]);
    ran
}

fn doctor_row(installation: &Installation, subject: &str) -> String {
    let table = installation.run("doctor").stdout;
    let row = table.lines().find(|row| row.contains(&format!("  {subject}  ")));
    row.unwrap_or_else(|| panic!("no row for {subject} in {table}")).into()
}

#[test]
fn a_user_who_joins_the_group_kvm_gets_it_without_a_new_login() {
    let folder = scratch();
    let root = folder.path().display();
    // The test's own user database, and a /dev whose kvm is a null device with the owner and mode that udev gives it.
    let _machine = Undo::after(
        &format!(
            "cd {root}; mkdir dev; mount -t tmpfs -o mode=755 tmpfs dev; cp -ax /dev/. dev
             rm -f dev/kvm; mknod -m 660 dev/kvm c 1 3; chgrp {KVM_GROUP} dev/kvm
             printf '%s\\n' root:x:0:0::/root:/bin/sh ann:locked:{USER}:{USER}::/:/bin/sh >passwd
             printf '%s\\n' root:x:0: ann:x:{USER}: kvm:x:{KVM_GROUP}: >group; : >gshadow; chmod 644 passwd group
             for name in passwd group gshadow; do mount --bind $name /etc/$name; done; mount --bind dev /dev"
        ),
        &format!("umount -l /dev /etc/passwd /etc/group /etc/gshadow {root}/dev"),
    );
    let (_rights, installation) = Installation::of_a_user(false);
    let serve = || process_in(&installation.folders.serve()).unwrap();
    assert_has(&doctor_row(&installation, "KVM access"), &["warning", "usermod --append --groups kvm ann"]);
    start_serve(&installation);

    sh(&format!("echo kvm:x:{KVM_GROUP}:ann >/etc/group")).ok();
    assert!(doctor_row(&installation, "KVM access").starts_with("ok"));
    assert_has(&start_serve(&installation).stderr, &["without the group kvm", &format!("run `kill {}`", serve())]);

    installation.kill_serve();
    let started = start_serve(&installation);
    assert!(!started.stderr.contains("without the group"), "{started:?}");
    assert!(Credentials::of(serve()).unwrap().groups.contains(&KVM_GROUP));
    installation.run("down --all").ok();
    assert_eq!(process_in(&installation.folders.serve()), None);
}

#[test]
fn a_read_only_or_noexec_folder_is_named_by_every_command_that_needs_it() {
    for (option, cause) in [("ro", "read-only file system"), ("noexec", "mounted noexec")] {
        let mut installation = Installation::without_images();
        let mount = installation.root.path().join("mount");
        let _mount = Undo::after(
            &format!("mkdir {0}; mount -t tmpfs -o {option} tmpfs {0}", mount.display()),
            &format!("umount {}", mount.display()),
        );
        let usable = std::mem::replace(&mut installation.folders.state, mount.join("state"));
        for command in ["doctor", "up", "serve"] {
            installation.run(command).refused(&["the state folder", cause, "--state-dir"]);
        }

        (installation.folders.state, installation.folders.cache) = (usable, mount.join("cache"));
        assert_has(&doctor_row(&installation, "cache folder"), &["warning", cause, "--cache-dir"]);
    }
}

#[test]
fn doctor_names_a_virtiofsd_that_is_too_old() {
    let mut installation = Installation::without_images();
    let bin = installation.root.path().join("bin");
    files::create_folder(&bin).unwrap();
    fs::write(bin.join("virtiofsd"), "#!/bin/sh\necho --fd --shared-dir --sandbox --modcaps\n").unwrap();
    files::set_mode(&bin.join("virtiofsd"), 0o755).unwrap();
    installation.environment.push(("PATH", format!("{}:{}", bin.display(), program::search_path()).into()));
    assert_has(&doctor_row(&installation, "mounts"), &["warning", "too old for readOnly mounts", "1.13"]);
}
