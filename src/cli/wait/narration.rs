//! Telling the user how far a cluster has come.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use crate::{
    api::{
        cluster::{LocalCluster, LocalClusterStatus, Phase},
        conditions::{self, ACCELERATED, MEMORY_RESTORED, NODES_READY, Reason, STAGES},
        node_vm::{NodeVM, TaskState, VmState},
    },
    cli::{Result, progress::Progress, target::HostApi},
    k8s::ObjectExt,
};

const NODE_POLL: Duration = Duration::from_secs(1);
/// How long after a stage a check may fail before that is shown as what it is.
const GRACE_PERIOD: Duration = Duration::from_secs(90);
const EMULATED_GRACE_PERIOD: Duration = Duration::from_secs(300);

pub struct Narration<'a> {
    progress: &'a Progress,
    shown: BTreeSet<&'static str>,
    last_stage: Instant,
    last_poll: Instant,
}

impl<'a> Narration<'a> {
    pub fn new(progress: &'a Progress) -> Self {
        Self { progress, shown: BTreeSet::new(), last_stage: Instant::now(), last_poll: Instant::now() }
    }

    /// Shows each stage that has been reached, and each warning, once.
    pub fn milestones(&mut self, all: &[Condition]) {
        let found = |kind: &str, status: &str| conditions::find(all, kind).filter(|it| it.status == status);
        for kind in [ACCELERATED, MEMORY_RESTORED] {
            if let Some(unmet) = found(kind, "False").filter(|_| !self.shown.contains(kind)) {
                self.shown.insert(kind);
                self.progress.step(&format!("warning: {}", unmet.message));
            }
        }
        for stage in STAGES {
            if let Some(reached) = found(stage, "True").filter(|_| !self.shown.contains(stage)) {
                self.shown.insert(stage);
                self.last_stage = Instant::now();
                self.progress.step(&format!("{stage}: {}", reached.message));
            }
        }
    }

    pub async fn nodes(&mut self, host: &HostApi, cluster: &LocalCluster) -> Result {
        if self.last_poll.elapsed() >= NODE_POLL {
            self.last_poll = Instant::now();
            let vms = host.vms_of(cluster).await?;
            // A node's checks begin when it has joined, however long that took.
            if vms.iter().any(|vm| vm.join_try().is_some_and(|join| join.state() == Some(TaskState::Running))) {
                self.last_stage = Instant::now();
            }
            let line = |vm: &NodeVM| format!("{}: {}", vm.spec.node_name, activity(vm, cluster.is(NODES_READY)));
            self.progress.nodes(&Vec::from_iter(vms.iter().map(line)));
        }
        Ok(())
    }

    /// Shows why the cluster is not Ready.
    pub fn obstacle(&self, status: &LocalClusterStatus, ready: &Condition) {
        let is_slow = status.accelerator.is_some_and(|accelerator| accelerator.tuning().is_slow);
        let grace_period = if is_slow { EMULATED_GRACE_PERIOD } else { GRACE_PERIOD };
        let is_early = status.phase != Phase::Degraded && self.last_stage.elapsed() < grace_period;
        if let Some(text) = obstacle(ready, is_early) {
            self.progress.step(&format!("  {text}"));
        }
    }
}

impl Drop for Narration<'_> {
    fn drop(&mut self) {
        self.progress.nodes(&[]);
    }
}

/// `None` if the nodes' lines say it. Early on, a check that fails in every start is shown as a wait.
fn obstacle(ready: &Condition, is_early: bool) -> Option<&str> {
    use Reason::*;
    Some(match Reason::parse(&ready.reason) {
        Some(Booting | Initializing | Joining | WaitingForControlPlane) => return None,
        Some(WaitingForNetwork) if is_early => "setting up the network",
        Some(APIUnreachable | ComponentDown | HealthUnknown) if is_early => "waiting for Kubernetes to start",
        Some(NodeMissing | NodeNotReady) if is_early => "waiting for the nodes to report Ready",
        Some(ProbePending | ProbeStale | NoEndpoints | ServiceUnreachable | WrongAnswer) if is_early => {
            "waiting for DNS to answer on every node"
        }
        _ => &ready.message,
    })
}

fn activity(vm: &NodeVM, all_are_ready: bool) -> String {
    let join = vm.join_try().filter(|_| !vm.is_provisioned());
    match (vm.state(), join) {
        _ if vm.is_deleting() => "leaving".into(),
        (VmState::Pending, _) => "waiting for its VM".into(),
        (VmState::Running, Some(join)) => {
            let step = join.status.map_or("starting", |status| &status.step);
            let again = join.task.previous_failure.as_ref().map(|it| format!(", after a try that {it}"));
            let text = join.failure().unwrap_or_else(|| format!("setting up: {step}{}", again.unwrap_or_default()));
            text.replace('\n', " ")
        }
        (VmState::Running, None) if !vm.is_provisioned() => "waiting for its turn to join".into(),
        (VmState::Running, None) => if all_are_ready { "Ready" } else { "joined" }.into(),
        (state, _) => format!("{state:?}").to_lowercase(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::{Timestamp, conditions::Verdict};

    #[test]
    fn only_a_check_that_fails_in_every_start_is_shown_as_a_wait_and_only_early_on() {
        let ready = |reason| Verdict::no(reason, "DNS fails on worker-1").to_condition("", &[], 1, Timestamp::now());
        for &reason in Reason::ALL.iter().filter(|reason| reason.is_usual_at_start()) {
            assert!(obstacle(&ready(reason), true).unwrap().starts_with("waiting for"));
            assert_eq!(obstacle(&ready(reason), false), Some("DNS fails on worker-1"));
        }
        assert_eq!(obstacle(&ready(Reason::UpstreamFailed), true), Some("DNS fails on worker-1"));
    }
}
