//! The agent's care for the disks of VMs that nestkube has given up. The folders are made by hand, and no VM boots.

use std::{fs, path::PathBuf};

use serde_json::json;

use crate::support::{Installation, Kubectl, Undo, assert_has, eventually, sh, when};

/// Makes the folder of a stopped VM, and returns the path of its disk.
fn make_vm_folder(installation: &Installation, name: &str, uid: &str) -> PathBuf {
    let folder = installation.folders.vms().join(uid);
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("owner.json"), json!({"namespace": "default", "name": name, "uid": uid}).to_string())
        .unwrap();
    fs::write(folder.join("disk.qcow2"), "data").unwrap();
    folder.join("disk.qcow2")
}

/// Lists `uid` in one of the VMHost's maps, and waits until the operator has removed it on the agent's report.
fn list_on_host(host: &Kubectl, host_name: &str, map: &str, uid: &str) {
    let object = format!("vmhost/{host_name}");
    host.patch(&object, json!({"spec": {map: {uid: {}}}})).ok();
    eventually("the agent's report", 60, || when(host.get(&object), |it| it["spec"][map][uid].is_null()));
}

#[test]
fn a_given_up_disk_stays_on_a_full_disk_and_with_damaged_markers_until_it_has_a_tombstone() {
    // First, so that it is unmounted last.
    let _disk;
    let mut installation = Installation::without_images();
    installation.folders.state = installation.root.path().join("state");
    let host = installation.serve(&[]);
    let vms = installation.folders.vms().display().to_string();
    _disk =
        Undo::after(&format!("mkdir -p {vms}; mount -t tmpfs -o size=1m tmpfs {vms}"), &format!("umount --lazy {vms}"));
    let host_name = installation.folders.host_name().unwrap();

    // This VM has no node image, so it stays Pending.
    let machine = json!({"cpus": 2, "memory": "2Gi", "disk": "20Gi"});
    host.apply(&json!({
        "apiVersion": "nestkube.dev/v1alpha1", "kind": "NodeVM",
        "metadata": {
            "name": "drained", "labels": {"nestkube.dev/host": host_name}, "finalizers": ["nestkube.dev/agent"],
            "annotations": {"nestkube.dev/given-up": "its host is drained"},
        },
        "spec": {"clusterName": "a", "host": host_name, "slot": 1, "nodeName": "worker-1", "machine": machine,
                 "image": "missing", "accelerator": "Emulated"},
    }));
    let uid = host.get("nodevm/drained")["metadata"]["uid"].as_str().unwrap().to_owned();
    let drained = make_vm_folder(&installation, "drained", &uid);
    let lost = make_vm_folder(&installation, "lost", "lost-uid");
    let damaged = make_vm_folder(&installation, "damaged", "damaged-uid");
    fs::write(damaged.with_file_name("given-up.json"), "not JSON").unwrap();
    sh(&format!("cat /dev/zero >{vms}/.filler")).refused(&["No space left"]);

    host.run("delete nodevm/drained --timeout=60s").ok();
    list_on_host(&host, &host_name, "abandoned", "lost-uid");
    assert!(drained.exists() && lost.exists() && damaged.exists());
    let kept = ["default/drained was given up", "default/lost was given up", "default/damaged was given up"];
    assert_has(&installation.run("doctor").stdout, &kept);

    fs::write(damaged.with_file_name("owner.json"), "").unwrap();
    list_on_host(&host, &host_name, "tombstones", "damaged-uid");
    assert!(drained.exists() && lost.exists() && !damaged.exists());
}
