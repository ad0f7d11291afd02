//! What a cluster keeps through a power cut.

use std::{fs, process::Command};

use super::{
    Cluster, NODES, TIMEOUT,
    sample::{SNAPSHOT, VOLUME_POD},
};
use crate::support::{Server, Writer, eventually, host_state, process_in, stage, when};

#[test]
fn a_power_cut_loses_nothing_that_was_flushed() {
    let host_before = host_state();
    let fork = Cluster::fork_of_sample();
    // The fork is to boot from its disks without it.
    fork.host.run(&format!("delete lcs/{SNAPSHOT} --timeout=2m")).ok();
    fork.scale_to_one_worker();

    assert_a_guests_flush_reaches_the_hosts_disk(&fork);
    assert_outlives_a_power_cut(&fork);
    fork.delete_and_assert_nothing_is_left(&host_before);
}

fn assert_a_guests_flush_reaches_the_hosts_disk(fork: &Cluster) {
    stage("a flush");
    let (log, qemu) = (fork.installation.root.path().join("flushes"), process_in(&fork.vm_folder(1)).unwrap());
    let words = ["--follow-forks", "--decode-fds=path", "--trace=fdatasync", "--successful-only", "--output"];
    let _tracer = Server::start(Command::new("strace").args(words).arg(&log).arg(format!("--attach={qemu}")));
    let flushes = || fs::read_to_string(&log).unwrap_or_default().matches("/disk.qcow2>)").count();
    let write = "for _ in {1..20}; do dd if=/dev/urandom of=/root/flushed bs=4k count=1 conv=fsync; done";
    // More than the guest makes by itself meanwhile. The first round may begin before strace does.
    eventually("a flush on the host for each in the guest", 120, || {
        let before = flushes();
        fork.on("worker-1", write);
        when(flushes() - before, |seen| *seen >= 20)
    });
}

fn assert_outlives_a_power_cut(fork: &Cluster) {
    stage("a power cut");
    let (installation, nested) = (&fork.installation, &fork.nested);
    nested.exec(VOLUME_POD, "echo from the fork >>/data/story; sync").ok();
    // A cut soon after a pod's start can leave its CNI result empty. Here that happens to every pod.
    let empty_results = "cd /var/lib/cni/results; truncate --no-create --size 0 *; sync *";
    NODES[..2].iter().for_each(|node| _ = fork.on(node, empty_results));
    let identity = || {
        let addresses = nested.run("get nodes -o jsonpath={.items[*].status.addresses}").ok();
        (installation.run(&format!("kubeconfig {}", fork.name)).ok(), addresses)
    };
    let (before, writer) = (identity(), Writer::start(nested));
    writer.wait_for_writes(3);
    installation.cut_power();

    installation.serve(&[]);
    fork.wait("Ready", "False");
    fork.wait("Ready", "True");
    writer.assert_nothing_is_lost();
    assert_eq!(identity(), before);
    eventually("the volume", TIMEOUT, || {
        nested.exec(VOLUME_POD, "cat /data/story").shows("from the parent\nfrom the fork\n")
    });
}
