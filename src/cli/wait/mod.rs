//! Waiting for a cluster, and showing meanwhile what it is doing.

mod narration;

use std::time::{Duration, Instant};

use kube::ResourceExt;

use super::{Error, Result, confirmed, fail, node::Nodes, progress::Progress, target::HostApi};
use crate::{
    api::{
        SignedDuration,
        cluster::LocalCluster,
        conditions::{self, PORTS_PUBLISHED, READY, Reason, STAGES, STALLED},
        unconfirmed,
    },
    host::folders::Folders,
    k8s::{ObjectExt, access::Operation},
    serve::background,
};

use narration::Narration;

const POLL: Duration = Duration::from_millis(250);
const WAKING_CALL: Duration = Duration::from_secs(2);
/// How long a `serve` that has just started may take to lead, before the user is told that no operator runs.
const OPERATOR_START: Duration = Duration::from_secs(5);
const LEASE_POLL: Duration = Duration::from_secs(2);

#[derive(Debug, clap::Args)]
pub struct Deadline {
    /// How long to wait, such as 90s or 10m. The operator continues after a timeout.
    #[arg(long, alias = "wait", default_value = "30m", value_name = "DURATION")]
    timeout: SignedDuration,
}

impl Deadline {
    /// Runs `wait`, which is about the cluster `name`, and fails if it takes longer than the timeout.
    pub async fn limit(&self, name: &str, wait: impl Future<Output = Result>) -> Result {
        self.limit_with_hint(name, &format!("nestkube status {name}"), wait).await
    }

    /// Like [`Self::limit`]. The error tells the user to run `command` for details.
    pub async fn limit_with_hint(&self, name: &str, command: &str, wait: impl Future<Output = Result>) -> Result {
        let late =
            |_| fail(format!("gave up on {name} after {:#}; `{command}` shows what it is waiting for", self.timeout));
        tokio::time::timeout(self.timeout.unsigned_abs(), wait).await.unwrap_or_else(late)
    }
}

/// Polls `is_done` until it returns true. Errors of a host API that is unreachable or restarting are shown, and retried.
pub async fn until(progress: &Progress, mut is_done: impl AsyncFnMut() -> Result<bool>) -> Result {
    loop {
        match is_done().await {
            Ok(true) => return Ok(()),
            Ok(false) => {}
            Err(Error::Api(error)) if !matches!(&error, kube::Error::Api(status) if status.code < 500) => {
                progress.step(&crate::k8s::describe(&error));
            }
            Err(error) => return Err(error),
        }
        tokio::time::sleep(POLL).await;
    }
}

/// Whether the operator has seen every pool of the cluster as it is now. Until then the cluster's status is outdated.
async fn pools_are_observed(host: &HostApi, name: &str, must_be_ready: bool) -> Result<bool> {
    Ok(host.pools_of(name).await?.iter().all(|pool| {
        pool.status.as_ref().is_some_and(|status| {
            let waits_for_cluster = conditions::find(&status.conditions, READY)
                .is_some_and(|it| it.reason == Reason::ClusterNotFound.as_str());
            status.observed_generation == pool.generation()
                && !waits_for_cluster
                && (!must_be_ready || conditions::is_true(&status.conditions, READY))
        })
    }))
}

/// Wakes the cluster if it sleeps. It need not become Ready, which a fault may prevent.
pub async fn until_awake(host: &HostApi, name: &str, progress: &Progress) -> Result {
    until(progress, async || {
        let is_asleep = host.cluster(name).await?.status.is_some_and(|status| status.asleep);
        if is_asleep { wake(host, name, progress).await.map(|()| false) } else { Ok(true) }
    })
    .await
}

/// Calls a sleeping cluster, which wakes it. The call's outcome does not matter.
async fn wake(host: &HostApi, name: &str, progress: &Progress) -> Result {
    progress.step("  waking it");
    let nodes = Nodes::of(host, name).await?;
    let _ = tokio::time::timeout(WAKING_CALL, nodes.call("", Operation::Logs { lines: 0 })).await;
    Ok(())
}

/// Waits until the cluster's condition `wanted` is True, and fails as soon as it cannot become so.
pub async fn for_condition(folders: &Folders, host: &HostApi, name: &str, wanted: &str, progress: &Progress) -> Result {
    let wanted = STAGES.into_iter().find(|stage| stage.eq_ignore_ascii_case(wanted)).unwrap_or(READY);
    let mut narration = Narration::new(progress);
    let (mut operator_is_live, mut lease_read, began) = (false, Instant::now(), Instant::now());
    until(progress, async || {
        // One sign of life is enough, since every later change of the status is a running operator's. The Lease is
        // read again only to tell the user why nothing changes.
        if operator_is_live && lease_read.elapsed() > LEASE_POLL {
            operator_is_live = !matches!(host.operator().await, Ok(None));
            lease_read = Instant::now();
        }
        if !operator_is_live {
            operator_is_live = confirmed::operator_is_live(folders, host).await?;
        }
        if !operator_is_live {
            if began.elapsed() > OPERATOR_START || !background::is_running(folders)? {
                progress.step(&format!("  waiting, since {}", confirmed::NO_OPERATOR));
            }
            return Ok(false);
        }
        let pools_are_observed = pools_are_observed(host, name, wanted == READY).await?;
        let cluster: LocalCluster = host.cluster(name).await?;
        let Some(status) = cluster.status.as_ref().filter(|status| status.observed_generation == cluster.generation())
        else {
            return Ok(false);
        };
        if unconfirmed::is_withdrawn(&status.conditions) {
            return Ok(false);
        }
        let found = |kind: &str| conditions::find(&status.conditions, kind);
        narration.milestones(&status.conditions);
        if conditions::is_true(&status.conditions, wanted) {
            if let Some(taken) = found(PORTS_PUBLISHED).filter(|it| it.reason == Reason::PortTaken.as_str()) {
                progress.step(&format!("warning: {}", taken.message));
            }
            return Ok(pools_are_observed && status.kubeconfig_secret.is_some());
        }
        let Some(ready) = found(READY) else { return Ok(false) };
        if status.asleep {
            return wake(host, name, progress).await.map(|()| false);
        }
        let is_stuck =
            Reason::parse(&ready.reason).is_some_and(|reason| reason.is_at_rest() || reason == Reason::Deleting);
        if is_stuck || conditions::is_true(&status.conditions, STALLED) {
            return fail(format!(
                "{} cannot become {wanted} ({}): {}",
                cluster.name_any(),
                ready.reason,
                ready.message
            ));
        }
        narration.nodes(host, &cluster).await?;
        narration.obstacle(status, ready);
        Ok(false)
    })
    .await
}
