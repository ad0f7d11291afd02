//! What the agent does in a running node: shells, logs and the clock.

use std::{process::Command, time::Instant};

use nestkube::api::Timestamp;

use super::Cluster;
use crate::support::{Installation, NESTKUBE, assert_has, eventually, run, sh, stage};

#[test]
fn a_node_gives_a_shell_and_logs_without_secrets_and_corrects_its_clock() {
    let fork = Cluster::fork_of_sample();
    assert_a_shell_has_a_terminal(&fork);
    assert_a_bundle_has_no_secret(&fork);
    assert_wrong_clocks_are_corrected(&fork);
}

fn assert_a_shell_has_a_terminal(fork: &Cluster) {
    stage("a shell");
    let piped = run(fork.installation.command().args(["shell", fork.name, "worker-1"]), b"echo $HOSTNAME $PWD; exit 3");
    assert_eq!((piped.status, piped.stdout.as_str()), (Some(3), "worker-1 /root\n"));
    let mut terminal = Command::new("script");
    terminal.args(["-qec", &format!("stty rows 33 cols 99; {NESTKUBE} shell fork worker-1"), "/dev/null"]);
    let typed =
        run(terminal.env("NESTKUBE_STATE_DIR", &fork.installation.folders.state), b"echo size $(stty size); exit 4\n");
    assert!(typed.status == Some(4) && typed.stdout.contains("size 33 99"), "{typed:?}");
}

fn assert_a_bundle_has_no_secret(fork: &Cluster) {
    stage("a bundle");
    let identity = "/var/lib/kubelet/pki/kubelet-client-current.pem";
    let leak = format!("systemd-cat cat {identity}; journalctl --sync; grep -A 1 'BEGIN.*KEY' {identity} | tail -n 1");
    fork.on("worker-1", ": typed-into-exec\n\n: typed-into-exec");
    let (key, file) = (fork.on("worker-1", &leak), fork.installation.root.path().join("bundle.tar.gz"));
    fork.installation.run(&format!("logs fork --bundle {}", file.display())).ok();
    let all = sh(&format!("tar -xzOf {}", file.display())).ok();
    assert_has(&all, &["\"DNSHealthy\"", "This node has joined the cluster", "kube-system_etcd", "[redacted]"]);
    assert!(key.len() > 60 && !all.contains(key.trim()));
    assert_eq!(all.lines().find(|line| line.contains("typed-into-exec")), None);
}

fn assert_wrong_clocks_are_corrected(fork: &Cluster) {
    stage("wrong clocks");
    let shifted = [("worker-1", -90), ("worker-2", 90)].map(|(node, seconds): (_, i64)| {
        let script = format!("date +%s; date --set '{seconds:+} seconds' +%s");
        let times: Vec<i64> = fork.on(node, &script).lines().map(|time| time.parse().unwrap()).collect();
        assert!((times[1] - times[0] - seconds).abs() < 30, "{node}'s clock was not set: {times:?}");
        (node, Instant::now())
    });
    for (node, since) in shifted {
        // Twice the 30 s that are promised.
        let seconds = 60_u64.saturating_sub(since.elapsed().as_secs());
        eventually("the clock to be corrected", seconds, || check_clock(&fork.installation, fork.name, node));
    }
}

fn check_clock(installation: &Installation, cluster: &str, node: &str) -> Result<(), String> {
    let now = || Timestamp::now().as_second();
    let (before, ran) = (now(), installation.exec(cluster, node, "date +%s"));
    match ran.stdout.trim().parse() {
        Ok(time) if (before - 15..=now() + 15).contains(&time) => Ok(()),
        Ok(time) => Err(format!("{node}'s clock shows {time} at {before}")),
        Err(_) => Err(format!("{node} does not tell the time: {ran:?}")),
    }
}

#[track_caller]
pub fn assert_clock_is_right(installation: &Installation, cluster: &str, node: &str) {
    check_clock(installation, cluster, node).unwrap();
}
