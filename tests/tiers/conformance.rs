//! Kubernetes' own e2e suite, which scripts/build-conformance builds, run from the host against a fork of the sample.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader, Write, pipe},
    path::{Path, PathBuf},
    process::Command,
};

use regex::Regex;
use serde_json::Value;

use crate::{
    cluster::Cluster,
    support::{Kubectl, run, stage, target_file},
};

/// The specs that cannot pass, each by a part of its name, and why. The suite is that of Kubernetes 1.20.
const SKIPPED: &[(&str, &str)] = &[
    ("1.17 Sample API Server", "its images, sample-apiserver and etcd, are not assembled"),
    ("ServiceAccounts should mount an API token", "it waits for a token Secret, which 1.24 stopped making"),
    ("ServiceAccounts should allow opting out", "it waits for a token Secret, which 1.24 stopped making"),
    ("Kubectl version should check", "it expects the output that `kubectl version` had before 1.28"),
    ("works for CRD with validation schema", "it expects kubectl's own validation errors, which 1.25 replaced"),
    ("Events API should ensure that an event can be fetched", "it patches an Event's note, which is immutable"),
    ("update strategy is RollingUpdate", "it expects `creationTimestamp: null` in a revision, which 1.34 leaves out"),
];

/// How many specs run at once. With six, emulated nodes on two cores take too long to start pods.
const PROCESSES: u32 = 3;

#[test]
fn the_specs_that_the_focus_selects_pass_on_a_fork() {
    let focus = std::env::var("NESTKUBE_TEST_FOCUS").unwrap_or_default();
    let (serial, parallel): (Vec<_>, Vec<_>) = select_specs(&focus).into_iter().partition(|spec| runs_alone(spec));
    let images = built("images/images.tar");
    let fork = Cluster::fork_of_sample();
    stage("loading the test images");
    run(fork.installation.command().args(["load", fork.name]).arg(images), &[]).ok();

    let report = new_report_folder();
    let results = [("parallel", parallel, PROCESSES), ("serial", serial, 1)]
        .into_iter()
        .filter(|(_, specs, _)| !specs.is_empty())
        .map(|(name, specs, processes)| run_specs(&fork.nested, &specs, processes, &report.join(name)));
    let failures: Vec<String> = results.filter_map(Result::err).collect();
    // Tests run as root, and the target folder is the user's.
    run(Command::new("chown").arg("--recursive").arg("--reference").arg(built("programs")).arg(&report), &[]).ok();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    eprintln!("The report is in {}", report.display());
}

fn built(name: &str) -> PathBuf {
    target_file(&format!("conformance/{name}"), "make conformance")
}

fn new_report_folder() -> PathBuf {
    let report = built("programs").with_file_name("report");
    if report.exists() {
        fs::remove_dir_all(&report).unwrap();
    }
    fs::create_dir(&report).unwrap();
    report
}

/// The names of all [Conformance] specs, and of those for NetworkPolicy. A dry run reports each as passed, in a line of JSON.
fn conformance_specs() -> Vec<String> {
    let mut dry_run = Command::new(built("programs/e2e.test"));
    dry_run.args(["--ginkgo.dryRun", r"--ginkgo.focus=\[Conformance\]|NetworkPolicy", "--kubeconfig=/dev/null"]);
    let name = |line: &str| {
        let progress: Value = serde_json::from_str(&line[line.find(r#"{"msg""#)?..]).ok()?;
        Some(progress["msg"].as_str()?.strip_prefix("PASSED ")?.to_owned())
    };
    run(&mut dry_run, &[]).ok().lines().filter_map(name).collect()
}

/// The conformance specs that match the regular expression `focus`, without the skipped ones, which it prints.
fn select_specs(focus: &str) -> Vec<String> {
    let pattern = Regex::new(focus).unwrap_or_else(|error| panic!("FOCUS is not a regular expression: {error}"));
    let all = conformance_specs();
    for (part, _) in SKIPPED {
        assert!(all.iter().any(|spec| spec.contains(part)), "no spec is named {part:?}");
    }
    let mut selected = Vec::new();
    for spec in all.into_iter().filter(|spec| pattern.is_match(spec)) {
        match SKIPPED.iter().find(|(part, _)| spec.contains(part)) {
            Some((_, reason)) => eprintln!("Skipping {spec}: {reason}"),
            None => selected.push(spec),
        }
    }
    assert!(!selected.is_empty(), "FOCUS={focus} selects no conformance spec that can run");
    selected
}

/// [Serial] specs change the whole cluster. The latency spec makes 200 Services, which would slow the others down.
fn runs_alone(spec: &str) -> bool {
    spec.contains("[Serial]") || spec.contains("Service endpoints latency")
}

/// Streams the suite's output, and keeps it in `report` beside the JUnit files. Succeeds only if every spec passed.
fn run_specs(cluster: &Kubectl, specs: &[String], processes: u32, report: &Path) -> Result<(), String> {
    stage(&format!("running {} specs, {processes} at a time", specs.len()));
    fs::create_dir(report).unwrap();
    let mut log = File::create(report.join("e2e.log")).unwrap();
    let focus = specs.iter().map(|spec| regex::escape(spec)).collect::<Vec<_>>().join("|");
    let home = tempfile::tempdir().unwrap();
    let (output, writer) = pipe().unwrap();
    let mut ginkgo = Command::new(built("programs/ginkgo"))
        .args(["--noColor", "--noisySkippings=false", &format!("--nodes={processes}"), &format!("--focus={focus}")])
        .arg(built("programs/e2e.test"))
        .args(["--", "--provider=skeleton", "--non-blocking-taints=node-role.kubernetes.io/control-plane"])
        .args(["--disable-log-dump", "--report-dir"])
        .arg(report)
        .arg("--kubeconfig")
        .arg(&cluster.kubeconfig)
        .arg("--kubectl-path")
        .arg(&cluster.program)
        // kubectl keeps its cache there.
        .env("HOME", home.path())
        .stdout(writer.try_clone().unwrap())
        .stderr(writer)
        .spawn()
        .unwrap();

    let summary = Regex::new(r"^(?:SUCCESS|FAIL)! -- (\d+) Passed").unwrap();
    let mut passed = 0;
    for line in BufReader::new(output).split(b'\n') {
        let line = String::from_utf8_lossy(&line.unwrap()).into_owned();
        writeln!(log, "{line}").unwrap();
        // ginkgo prints an S for each of the thousands of specs that are not selected.
        eprintln!("{}", if line.starts_with("SS") { line.trim_start_matches('S') } else { &line });
        if let Some(counts) = summary.captures(&line) {
            passed = counts[1].parse().unwrap();
        }
    }
    // A spec that skips itself does not fail the suite, so the count is checked too.
    if ginkgo.wait().unwrap().success() && passed == specs.len() {
        Ok(())
    } else {
        Err(format!("{passed} of {} specs passed; see {}", specs.len(), report.display()))
    }
}
