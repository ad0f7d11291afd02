//! A node's health checks: starting `health.sh` in the guest, and reading what it finds.
//!
//! The script comes from the agent, so nodes of every image have it. Reading its report starts no process in the guest.

use std::{
    collections::{BTreeMap, VecDeque},
    time::{Duration, Instant},
};

use serde_json::json;

use super::{
    Result,
    guest_agent::{GuestAgent, GuestFile},
};
use crate::api::health::{Finding, Part, Symptom};

const SCRIPT: &str = include_str!("health.sh");
const REPORT: &str = "/run/nestkube-health";
/// The script checks every 10 s, and every 2 s after a change. A check takes up to 2 s, so a fault is known within
/// 10 + 2 * 2 + 3 * 2 + 5 s.
const READ_PERIOD: Duration = Duration::from_secs(5);
const FAST_READ_PERIOD: Duration = Duration::from_secs(1);
const FAST_READS_FOR: Duration = Duration::from_secs(60);
/// A component that is restarted once fails two checks at most.
const CHECKS_TO_CONFIRM: usize = 3;
const RESTART_AFTER_SILENCE: Duration = Duration::from_secs(25);
const REPORT_AFTER_SILENCE: Duration = Duration::from_secs(60);
/// The report is in the guest's memory, so the script is started anew with an empty one.
const MAX_REPORT_BYTES: usize = 1 << 20;

/// Decides which components a node must run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    ControlPlane,
    Worker,
}

/// One finding for each part, in the parts' order. The line is the guest's, so unknown words are dropped.
fn parse(line: &str) -> Vec<Finding> {
    let findings = line.split(' ').filter_map(|word| {
        let (part, symptom) = word.split_once('=')?;
        serde_json::from_value::<Finding>(json!({"part": part, "symptom": symptom})).ok()
    });
    BTreeMap::from_iter(findings.map(|finding| (finding.part, finding))).into_values().collect()
}

/// The latest checks, newest first.
#[derive(Default)]
struct History(VecDeque<Vec<Finding>>);

impl History {
    /// Adds a check. Returns its findings about the parts that have failed every recent check, or `None` if it is too
    /// early to say.
    fn confirm(&mut self, mut findings: Vec<Finding>) -> Option<Vec<Finding>> {
        self.0.push_front(findings.clone());
        self.0.truncate(CHECKS_TO_CONFIRM);
        let is_conclusive = findings.is_empty() || self.0.len() == CHECKS_TO_CONFIRM;
        findings.retain(|finding| self.0.iter().all(|check| check.iter().any(|it| it.part == finding.part)));
        is_conclusive.then_some(findings)
    }
}

/// Checks the node for ever, and gives `publish` the confirmed findings after each check.
pub async fn monitor(guest: &GuestAgent, role: Role, publish: impl Fn(Vec<Finding>)) {
    let mut last_check = Instant::now();
    loop {
        let attempt = async {
            let report = guest.create(REPORT).await?;
            let followed = async {
                start(guest, role, &report).await?;
                follow(&report, &mut last_check, &publish).await
            };
            followed.await.and(report.close().await)
        };
        if let Err(error) = attempt.await {
            tracing::debug!(%error, "cannot check a node's health");
            tokio::time::sleep(READ_PERIOD).await;
        }
        if last_check.elapsed() > REPORT_AFTER_SILENCE {
            publish(vec![Finding { part: Part::HealthChecks, symptom: Symptom::NotRunning }]);
        }
    }
}

async fn start(guest: &GuestAgent, role: Role, report: &GuestFile<'_>) -> Result<()> {
    let handle = report.handle().to_string();
    let role = if role == Role::ControlPlane { "control-plane" } else { "worker" };
    // The script is not an argument, since `pkill -f kubelet` would then match it.
    let command = ["bash", "-c", "source /dev/stdin", "nestkube-health", &handle, role];
    let output = guest.run(&command, SCRIPT.as_bytes()).await?;
    // An agent that has ended, or the parent of a fork, has left its report open. It may also have closed it.
    if let Ok(earlier) = String::from_utf8_lossy(&output.stdout).trim().parse::<i64>()
        && earlier != report.handle()
    {
        let _ = guest.file(earlier).close().await;
    }
    Ok(())
}

/// Returns when the script should be started anew.
async fn follow(report: &GuestFile<'_>, last_check: &mut Instant, publish: &impl Fn(Vec<Finding>)) -> Result<()> {
    let (mut history, mut unparsed, mut bytes) = (History::default(), String::new(), 0);
    let started = Instant::now();
    let mut changed = started;
    while started.max(*last_check).elapsed() < RESTART_AFTER_SILENCE && bytes < MAX_REPORT_BYTES {
        let is_changing = changed.elapsed() < FAST_READS_FOR && history.0.front().is_none_or(|it| !it.is_empty());
        tokio::time::sleep(if is_changing { FAST_READ_PERIOD } else { READ_PERIOD }).await;
        let text = report.read().await?;
        bytes += text.len();
        unparsed += &text;
        let Some((lines, rest)) = unparsed.rsplit_once('\n') else { continue };
        *last_check = Instant::now();
        let mut confirmed = None;
        for findings in lines.split('\n').map(parse) {
            if history.0.front() != Some(&findings) {
                changed = Instant::now();
            }
            confirmed = history.confirm(findings).or(confirmed);
        }
        confirmed.into_iter().for_each(publish);
        unparsed = rest.to_owned();
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn confirmed(lines: &[&str]) -> Option<String> {
        let mut history = History::default();
        let findings = Vec::from_iter(lines.iter().map(|line| history.confirm(parse(line)))).pop()??;
        Some(Vec::from_iter(findings.iter().map(Finding::to_string)).join(", "))
    }

    #[test]
    fn a_finding_counts_after_three_checks_and_ends_with_the_first_that_passes() {
        let (down, frozen) = (" Kubelet=NotRunning", " Kubelet=Frozen");
        assert_eq!(confirmed(&[down, down]), None);
        assert_eq!(confirmed(&[down, ""]).unwrap(), "");
        assert_eq!(confirmed(&["", down, down]).unwrap(), "");
        assert_eq!(confirmed(&["", down, frozen, frozen]).unwrap(), "the kubelet is frozen");
        assert_eq!(confirmed(&[down, down, down, ""]).unwrap(), "");
        assert_eq!(confirmed(&[down, down, " Etcd=Frozen Kubelet=NotRunning"]).unwrap(), "the kubelet is not running");
    }

    #[test]
    fn findings_come_causes_first_and_carry_none_of_the_guests_text() {
        let line = "Etcd=NotRunning \x1b[2J=Full Kubelet=Odd RootDisk=Full RootDisk=Full =";
        assert_eq!(confirmed(&[line; 3]).unwrap(), "the root disk is full, etcd is not running");
    }
}
