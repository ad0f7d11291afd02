//! The faults that leave a VM running, each measured from a pod while it lasts and after it has healed.

use std::time::{Duration, Instant};

use nestkube::api::Timestamp;
use serde_json::json;

use crate::{
    cluster::{Cluster, TIMEOUT, web_pod},
    support::{eventually, stage, when},
};

#[test]
fn each_impairment_shows_in_a_pod_and_heals() {
    let fork = Cluster::fork_of_sample();
    network_faults(&fork);
    a_wrong_clock(&fork);
    disk_faults(&fork);
    fork.wait("Ready", "True");
    assert!(fork.object()["status"]["repairs"].is_null());
}

/// Injects `fault`, and waits until `measure` gives a value that is `impaired`. Then heals it, and waits until it does not.
fn with_fault<T: std::fmt::Debug>(
    fork: &Cluster,
    fault: &str,
    measure: impl Fn() -> T,
    impaired: impl Fn(&T) -> bool,
    healed: impl Fn(&T) -> bool,
) {
    stage(fault);
    let name = fork.installation.run(&format!("fault inject {fault} --until-healed --timeout 3m")).ok();
    let during = eventually("the fault's effect", 120, || when(measure(), &impaired));
    fork.installation.run(&format!("fault heal {} --timeout 10m", name.trim())).ok();
    let after = eventually("the healing", TIMEOUT, || when(measure(), &healed));
    eprintln!("    {during:?}, and healed: {after:?}");
}

fn seconds_of(fork: &Cluster, pod: &str, script: &str) -> f64 {
    let began = Instant::now();
    fork.nested.exec(pod, script).ok();
    began.elapsed().as_secs_f64()
}

fn network_faults(fork: &Cluster) {
    let [first, second] = ["on-worker-1", "on-worker-2"].map(|pod| fork.nested.pod_address(pod));
    let round_trips = |count: u32| {
        let printed = fork.nested.exec("on-worker-2", &format!("ping -c {count} -i 0.1 -W 3 {first}")).stdout;
        let times = printed.lines().filter_map(|line| line.split_once("time=")?.1.strip_suffix(" ms")?.parse().ok());
        let mut times: Vec<f64> = times.collect();
        times.sort_by(f64::total_cmp);
        times
    };
    let fastest_and_slowest =
        || Some(round_trips(30)).and_then(|times| Some((*times.first()?, *times.last()?))).unwrap_or_default();
    let is_delayed = |(least, most): &(f64, f64)| (300.0..380.0).contains(least) && *most > 420.0;
    with_fault(fork, "Latency worker-1 --delay 400ms --jitter 100ms", fastest_and_slowest, is_delayed, |it| {
        it.0 > 0.0 && it.0 < 100.0
    });
    let lost = || 100 - round_trips(100).len();
    with_fault(fork, "packetloss worker-1 --percent 30", lost, |lost| (15..=45).contains(lost), |lost| *lost == 0);

    ["on-worker-1", "on-worker-2"]
        .iter()
        .for_each(|pod| _ = fork.nested.exec(pod, "head -c 2000000 /dev/zero >/tmp/big").ok());
    let both_ways = || {
        [("on-worker-2", &first), ("on-worker-1", &second)]
            .map(|(pod, from)| seconds_of(fork, pod, &format!("wget -qO /dev/null http://{from}:8080/big")))
    };
    // 16 Mbit at 2 Mbit a second.
    with_fault(
        fork,
        "Bandwidth worker-1 --rate 2Mbit",
        both_ways,
        |it| it.iter().all(|s| *s > 7.5),
        |it| it.iter().all(|s| *s < 7.5),
    );
}

fn a_wrong_clock(fork: &Cluster) {
    stage("ClockSkew, which outlasts the clock's correction, and heals by itself");
    let ahead = || {
        fork.nested
            .exec("on-worker-1", "date +%s")
            .stdout
            .trim()
            .parse::<i64>()
            .ok()
            .map(|time| time - Timestamp::now().as_second())
    };
    fork.installation.run("fault inject ClockSkew worker-1 --offset 10m --duration 60s").ok();
    let first = ahead();
    std::thread::sleep(Duration::from_secs(35));
    let during = [first, ahead()];
    assert!(during.iter().all(|it| it.is_some_and(|seconds| (seconds - 600).abs() < 30)), "{during:?}");
    let after = eventually("the right time", 120, || when(ahead(), |it| it.is_some_and(|seconds| seconds.abs() < 15)));
    eventually("the fault's end", 60, || fork.installation.run("fault list").shows("Healed"));
    eprintln!("    {during:?}, and healed: {after:?}");
}

fn disk_faults(fork: &Cluster) {
    let write = || seconds_of(fork, "on-worker-1", "dd if=/dev/urandom of=/slow bs=1M count=20 conv=fsync");
    with_fault(fork, "SlowDisk worker-1 --throughput 2Mi", write, |it| *it > 9.0, |it| *it < 9.0);

    // `kubectl exec` needs the node's disk, so this pod serves the result of its last write from memory. The kubelet
    // evicts no critical pod.
    let mut writer = web_pod("writer", "worker-2");
    let script = "cd /dev/shm; httpd -p 8080; while sleep 1; do \
                  dd if=/dev/urandom bs=64k count=1 conv=fsync 2>new >>/written && echo written >new; mv new index.html; done";
    writer["spec"]["containers"][0]["command"] = json!(["sh", "-c", script]);
    writer["spec"]["priorityClassName"] = json!("system-node-critical");
    fork.nested.apply(&writer);
    fork.nested.run(&format!("wait --for=condition=Ready pod/writer --timeout={TIMEOUT}s")).ok();
    let last_write = || {
        let address = fork.nested.run("get pod/writer -o jsonpath={.status.podIP}").stdout;
        fork.nested.exec("on-worker-1", &format!("timeout 5 wget -qO- http://{address}:8080/")).stdout
    };
    let has_written = |it: &String| it == "written\n";
    eventually("a write", TIMEOUT, || when(last_write(), has_written));
    with_fault(fork, "FullDisk worker-2", last_write, |it| it.contains("No space left"), has_written);

    let is_left_alone = || {
        fork.set_pool(json!({"repairAfter": "10s"}));
        std::thread::sleep(Duration::from_secs(40));
        fork.set_pool(json!({"repairAfter": null}));
        fork.object()["status"]["repairs"].is_null()
    };
    let has_failed =
        |it: &String| (it.contains("Input/output error") || it.contains("Read-only file system")) && is_left_alone();
    with_fault(fork, "DiskError worker-2", last_write, has_failed, has_written);
}
