//! Hosts and images that cannot run a cluster say so, and why.

use std::{fs, os::unix::fs::symlink, path::Path};

use nestkube::{
    api::image::NodeImageInfo,
    host::{
        bundle::Bundle,
        files, program,
        store::{self, IMAGE_DISK, IMAGE_INITRD, IMAGE_KERNEL, NodeImage},
    },
};
use serde_json::json;

use super::node_image;
use crate::support::{Installation, Undo, assert_has, cluster, condition, sh};

#[test]
fn kvm_that_opens_but_cannot_run_a_guest_stalls_kvm_and_makes_auto_emulate() {
    let _broken =
        Path::new("/dev/kvm").exists().then(|| Undo::after("mount --bind /dev/null /dev/kvm", "umount /dev/kvm"));
    let installation = Installation::new();
    let host = installation.serve(&["--memory-limit", "1Gi"]);
    host.apply(&cluster("strict", json!({"acceleration": "KVM"})));
    host.apply(&cluster("auto", json!({})));

    assert_has(&host.wait("lc/strict", "Stalled", "True KVMUnavailable", 120), &["kvm"]);
    installation.run("up strict").refused(&["KVMUnavailable"]);
    assert_has(&host.wait("lc/auto", "Accelerated", "False KVMUnavailable", 120), &["emulated", "kvm"]);
    host.wait_for_event("Warning", "KVMUnavailable", &["kvm"]);
    assert_eq!(host.get("lc/auto")["status"]["accelerator"], "Emulated");
    assert_has(&installation.run("doctor").ok(), &["Clusters will be emulated"]);
}

#[test]
fn a_missing_or_old_tool_is_named_with_its_package_until_it_is_there() {
    let mut installation = Installation::new();
    let bin = installation.root.path().join("bin");
    let old_qemu = bin.join("qemu-system-x86_64");
    files::create_folder(&bin).unwrap();
    fs::write(&old_qemu, "#!/bin/sh\necho 'QEMU emulator version 6.2.0'\n").unwrap();
    files::set_mode(&old_qemu, 0o755).unwrap();
    installation.environment.push(("PATH", bin.clone().into()));
    let named = ["6.2.0", "package qemu-system-x86", "pasta is missing", "package passt"];
    installation.run("doctor").refused(&named);
    installation.run("up").refused(&named);

    let host = installation.serve(&["--memory-limit", "1Gi"]);
    host.apply(&cluster("a", json!({"acceleration": "Emulated"})));
    assert_has(&host.wait("lc/a", "Ready", "False ToolMissing", 120), &named);

    fs::remove_file(old_qemu).unwrap();
    for tool in ["qemu-system-x86_64", "qemu-img", "pasta", "unshare"] {
        symlink(program::find(tool).unwrap(), bin.join(tool)).unwrap();
    }
    host.wait("lc/a", "Ready", "False InsufficientMemory", 120);
}

#[test]
fn a_qemu_that_ends_at_once_is_the_hosts_fault_and_uses_up_no_boot() {
    let mut installation = Installation::new();
    let (bin, real) = (installation.root.path().join("bin"), program::find("qemu-system-x86_64").unwrap());
    let broken = bin.join("qemu-system-x86_64");
    files::create_folder(&bin).unwrap();
    fs::write(&broken, "#!/bin/sh\necho 'version 7.2.0'; [ $# = 1 ] || { echo 'no room' >&2; exit 1; }\n").unwrap();
    installation.environment.push(("PATH", format!("{}:/usr/bin:/bin", bin.display()).into()));
    sh(&format!("chmod a+rx {} {} {}", installation.root.path().display(), bin.display(), broken.display())).ok();
    let host = installation.serve(&[]);
    host.apply(&cluster("a", json!({"acceleration": "Emulated"})));
    assert_has(&host.wait("lc/a", "Ready", "False HostError", 120), &["QEMU did not start", "no room"]);

    fs::remove_file(&broken).unwrap();
    symlink(real, broken).unwrap();
    host.wait("lc/a", "Ready", "False Booting", 120);
    assert_eq!(host.get("nodevm/a-0")["status"]["restarts"], 0);
}

/// An image with a real kernel and initrd, and an empty disk.
fn image_that_panics(installation: &Installation) -> NodeImage {
    let (real, draft) = (node_image(), installation.root.path().join("draft"));
    files::create_folder(&draft).unwrap();
    for name in [IMAGE_KERNEL, IMAGE_INITRD] {
        fs::copy(real.file(name), draft.join(name)).unwrap();
    }
    sh(&format!("qemu-img create -f qcow2 {} 1G", draft.join(IMAGE_DISK).display())).ok();
    let subfolder = store::images(&installation.folders).cached;
    Bundle::seal(&draft, &subfolder, "panics", |id| NodeImageInfo { id: id.into(), ..real.manifest.contents }).unwrap()
}

#[test]
fn a_damaged_image_is_never_booted_and_a_guest_that_panics_is_tried_three_times() {
    let installation = Installation::without_images();
    let initrd = image_that_panics(&installation).file(IMAGE_INITRD);
    let whole = fs::read(&initrd).unwrap();
    files::write(&initrd, &whole[..1000]).unwrap();
    let host = installation.serve(&[]);
    host.apply(&cluster("a", json!({"acceleration": "Emulated"})));
    assert_has(&host.wait("lc/a", "Ready", "False HostError", 120), &["initrd is damaged", "nestkube image build"]);
    assert!(files::entries(&installation.folders.vms()).unwrap().is_empty());

    files::write(&initrd, whole).unwrap();
    assert_has(&host.wait("lc/a", "Stalled", "True BootFailed", 600), &["control-plane-0", "3 times", "Kernel panic"]);
    assert_eq!(host.get("nodevm/a-0")["status"]["restarts"], 2);
    assert!(condition(&host.get("lc/a"), "InfrastructureReady").starts_with("False BootFailed"));
    assert_has(&installation.run("logs a control-plane-0").ok(), &["Kernel panic"]);

    installation.run("down a").ok();
    installation.assert_holds_no_cluster();
}

#[test]
fn a_host_without_disk_says_so_and_makes_nothing() {
    let installation = Installation::new();
    let host = installation.serve(&["--disk-reserve", "1000Ti"]);
    host.apply(&cluster("a", json!({"acceleration": "Emulated", "workers": {}})));
    assert_has(
        &host.wait("lc/a", "Ready", "False InsufficientDisk", 120),
        &["it needs 10", "of free disk", "which has about"],
    );
    assert_eq!(host.get("lc/a")["status"]["phase"], "Pending");
    assert_eq!(host.names("nodevms"), ["a-0"]);
    assert!(files::entries(&installation.folders.vms()).unwrap().is_empty());
}
