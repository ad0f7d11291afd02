//! What keeps one workload from taking the CPU or the disk of the others.

use serde_json::json;

use crate::{
    cluster::{Cluster, TIMEOUT, VOLUME_POD, web_pod},
    support::{image_archive, stage},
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

    stage("a full volume");
    fill("/srv/nestkube/volumes", 16);
    fork.nested
        .exec(VOLUME_POD, "dd if=/dev/zero of=/data/large bs=1M count=64 conv=fsync")
        .refused(&["No space left"]);
    fork.on("control-plane-0", "fallocate --length 4G /var/lib/etcd/room; rm /var/lib/etcd/room");
    fork.nested.run("create configmap written").ok();
    fork.on("control-plane-0", "rm /srv/nestkube/volumes/{filler,*/large}");
    fork.wait("Ready", "True");

    stage("an image that the root disk has no room for");
    let archive = image_archive(fork.installation.root.path(), "large:1", "large", 8083);
    fill("/var/tmp", 1000);
    fork.installation.run(&format!("load fork {}", archive.display())).refused(&["root disk", "1Gi for etcd"]);
}
