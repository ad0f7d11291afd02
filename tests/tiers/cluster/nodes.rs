//! What the agent does in a running node: shells, logs and the clock.

use std::{
    io::{BufRead, BufReader, Write},
    process::Stdio,
    time::Instant,
};

use nestkube::api::Timestamp;

use super::Cluster;
use crate::support::{Installation, NESTKUBE, assert_has, eventually, run, sh, stage};

#[test]
fn a_node_gives_a_shell_and_logs_without_secrets_and_corrects_its_clock() {
    let fork = Cluster::fork_of_sample();
    assert_a_shell_has_a_terminal(&fork);
    assert_exec_streams(&fork);
    assert_files_travel_both_ways(&fork);
    assert_a_bundle_has_no_secret(&fork);
    assert_wrong_clocks_are_corrected(&fork);
}

fn assert_a_shell_has_a_terminal(fork: &Cluster) {
    stage("a shell");
    let piped = run(fork.installation.command().args(["shell", fork.name, "worker-1"]), b"echo $HOSTNAME $PWD; exit 3");
    assert_eq!((piped.status, piped.stdout.as_str()), (Some(3), "worker-1 /root\n"));
    let script = format!("stty rows 33 cols 99; {NESTKUBE} shell fork worker-1");
    let typed = fork.installation.in_terminal(&script, b"echo size $(stty size); exit 4\n");
    assert!(typed.status == Some(4) && typed.stdout.contains("size 33 99"), "{typed:?}");
}

fn assert_exec_streams(fork: &Cluster) {
    stage("exec");
    let mut command = fork.installation.command();
    command.args(["exec", "worker-1", "--", "sh", "-c", "read word; echo got $word; wc -c >&2; exit 5"]);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let (mut input, mut answer) = (child.stdin.take().unwrap(), String::new());
    input.write_all(b"this\n").unwrap();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut answer).unwrap();
    assert_eq!(answer, "got this\n");
    input.write_all(&vec![0xff; 300_000]).unwrap();
    drop(input);
    let ended = child.wait_with_output().unwrap();
    assert_eq!((ended.status.code(), &ended.stderr[..]), (Some(5), &b"300000\n"[..]));
    assert_eq!(fork.installation.run("ssh worker-1 -- echo $HOME | wc -c").ok(), "6\n");
    fork.installation.run("exec -- true").refused(&["control-plane-0, worker-1, worker-2"]);
}

fn assert_files_travel_both_ways(fork: &Cluster) {
    stage("cp");
    let root = fork.installation.root.path();
    let inside = |script: &str| sh(&format!("cd {}; {script}", root.display())).ok();
    let cp = |from: &str, to: &str| run(fork.installation.command().current_dir(root).args(["cp", from, to]), &[]);
    inside(
        "mkdir -p tree/deep; head -c 1M /dev/urandom >\"tree/deep/it's -x\"; ln -s nowhere tree/link; chmod +x tree/deep/*",
    );
    cp("tree", "worker-1:/opt/new/").ok();
    cp("fork/worker-1:/opt/new/tree", "back").ok();
    inside("diff -r --no-dereference tree back; test -x back/deep/*");
    cp("worker-1:/etc/hosts", "-").refused(&["neither a file nor a folder"]);
    cp("tree/deep/it's -x", "worker-1:/dev/full").refused(&["neither a file nor a folder"]);
    cp("worker-1:/etc/missing", "back/link").refused(&["No such file"]);
    inside("diff -r --no-dereference tree back");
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
