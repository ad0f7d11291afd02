//! What keeps one workload from taking the CPU or the disk of the others.

use serde_json::json;

use crate::{
    cluster::{
        Cluster, TIMEOUT, VOLUME_POD,
        sample::{SNAPSHOT, installation_with_snapshot},
        web_pod,
    },
    support::{fork, image_archive, stage},
};

#[test]
fn a_cpu_limit_is_enforced() {
    let fork = Cluster::fork_of_sample();
    let mut pod = web_pod("limited", "worker-1");
    pod["spec"]["containers"][0]["resources"] = json!({"limits": {"cpu": "500m"}});
    fork.nested.apply(&pod);
    fork.nested.run(&format!("wait --for=condition=Ready pod/limited --timeout={TIMEOUT}s")).ok();
    assert_eq!(fork.nested.exec("limited", "cat /sys/fs/cgroup/cpu.max").ok(), "50000 100000\n");
}

#[test]
fn neither_a_volume_nor_a_loaded_image_takes_etcds_room() {
    let fork = Cluster::fork_of_sample();
    // Blocks that are allocated and never written take none of the host's disk.
    let fill = |folder: &str, spare_mib: u32| {
        let length = format!("$(($(stat -f -c '%a * %S' {folder}) - {spare_mib} * 1024 ** 2))");
        fork.on("control-plane-0", &format!("fallocate --length {length} {folder}/filler"));
    };

    stage("a full data disk");
    fill("/srv/nestkube/volumes", 16);
    // A volume's room is its own.
    fork.nested.exec(VOLUME_POD, "dd if=/dev/zero of=/data/large bs=1M count=64 conv=fsync").ok();
    fork.on("control-plane-0", "fallocate --length 4G /var/lib/etcd/room; rm /var/lib/etcd/room");
    fork.nested.run("create configmap written").ok();
    fork.on("control-plane-0", "rm /srv/nestkube/volumes/{filler,*/data/large}");
    fork.wait("Ready", "True");

    stage("an image that the root disk has no room for");
    let archive = image_archive(fork.installation.root.path(), "large:1", "large", 8083);
    fill("/var/tmp", 1000);
    fork.installation.run(&format!("load fork {}", archive.display())).refused(&["root disk", "1Gi for etcd"]);
}

#[test]
fn a_fork_that_waits_for_memory_starts_no_process_and_runs_once_it_has_room() {
    let installation = installation_with_snapshot();
    let host = installation.serve(&["--memory-limit", "1Gi"]);
    host.apply(&fork("late", SNAPSHOT, json!({})));
    host.wait("lc/late", "Ready", "False InsufficientMemory", TIMEOUT);
    let uid = host.get("lc/late")["metadata"]["uid"].take();
    let gateway_folder = installation.folders.sites().join(uid.as_str().unwrap());
    assert!(!gateway_folder.exists());

    installation.stop_serve();
    installation.serve(&[]).wait("lc/late", "Ready", "True", TIMEOUT);
    assert!(gateway_folder.exists());
}
