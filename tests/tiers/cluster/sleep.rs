//! A cluster that hibernates by itself: when no one uses it, and when its host runs short of memory.

use std::fs;

use nestkube::api::units::Size;
use serde_json::json;

use super::{
    Cluster, NODES, TIMEOUT,
    sample::STORY_POD,
    work::{assert_story, service_url},
};
use crate::support::{Undo, assert_has, eventually, processes, sh, stage, when};

#[test]
fn an_unused_cluster_sleeps_until_its_next_connection_and_a_host_that_is_short_hibernates_a_fork() {
    // At their full size, the three nodes would need almost 10 GiB.
    let fork = Cluster::fork_of_sample_with(&["--overcommit-forks", "--memory-limit=7Gi"], json!({}));
    assert_memory_is_measured(&fork);
    fork.nested.run("expose pod on-worker-1 --name page --type NodePort --port 8080").ok();
    let url = service_url(&fork.installation, fork.name, "page");
    let fetch = || sh(&format!("curl -sS --max-time 300 {url}"));
    eventually("the Service", TIMEOUT, || fetch().shows("on-worker-1"));

    let fall_asleep = || {
        stage("falling asleep");
        fork.wait("Ready", "False Asleep");
        eventually("no QEMU", 30, || when(processes(), |all| !all.values().any(|it| it.starts_with("qemu-system"))));
    };
    fork.set(json!({"sleepAfter": "10s"}));
    fall_asleep();
    stage("kubectl");
    assert_has(&fork.nested.run("get nodes").ok(), &NODES);
    fall_asleep();
    stage("a published port");
    assert_has(&fetch().ok(), &["on-worker-1"]);
    fork.set(json!({"sleepAfter": null}));
    fork.wait("Ready", "True");

    stage("a host that is short of memory");
    let meminfo = fork.installation.root.path().join("meminfo");
    let real = fs::read_to_string("/proc/meminfo").unwrap();
    fs::write(&meminfo, real.replace("MemAvailable:", "MemAvailable: 300000 kB\nUnused:")).unwrap();
    let shortage = Undo::after(&format!("mount --bind {meminfo:?} /proc/meminfo"), "umount --lazy /proc/meminfo");
    fork.wait("Ready", "False Hibernated");
    fork.host.wait_for_event("Warning", "HostShortOfMemory", &["only 292Mi of memory left", "powerState: Running"]);
    drop(shortage);
    fork.set(json!({"powerState": "Running"}));
    fork.wait("Ready", "True");
    assert_story(&fork.nested, STORY_POD, &["parent"]);
}

fn assert_memory_is_measured(fork: &Cluster) {
    let bytes = |name: &str| fork.metric(name)[0].rsplit(' ').next().unwrap().parse::<u64>().unwrap();
    let plausible = Size::from_mib(512).bytes()..bytes("nestkube_cluster_requested_memory_bytes");
    eventually("a measurement", 120, || when(bytes("nestkube_cluster_used_memory_bytes"), |it| plausible.contains(it)));
    let listing = fork.installation.run("list").ok();
    let [heading, row] = [0, 1].map(|line| listing.lines().nth(line).unwrap());
    let listed: Size = row[heading.find("MEMORY").unwrap()..].split(' ').next().unwrap().parse().unwrap();
    assert!(plausible.contains(&listed.bytes()), "{listing}");
}
