//! `nestkube stop` and `nestkube hibernate`.

use serde_json::json;

use super::{
    Result, Target, apply, fail,
    naming::ClusterName,
    progress::Progress,
    terminal,
    wait::{self, Deadline},
};
use crate::{
    api::{
        cluster::PowerState,
        conditions::{HIBERNATED, READY, STALLED, STOPPED},
    },
    k8s::ObjectExt,
};

#[derive(Debug, clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    cluster: ClusterName,
    #[command(flatten)]
    deadline: Deadline,
}

pub async fn run(target: &Target, Arguments { cluster, deadline }: Arguments, state: PowerState) -> Result {
    let (host, progress) = (target.connect_or_start().await?, Progress::new());
    let name = cluster.resolve(&host).await?;
    let (cluster, wanted) =
        (host.cluster_to_change(&name).await?, if state == PowerState::Stopped { STOPPED } else { HIBERNATED });
    if (cluster.spec.power_state, state) == (PowerState::Stopped, PowerState::Hibernated) {
        return fail(format!("{name} is stopped, and so has no memory to save"));
    }
    host.warn_without_operator().await;
    apply::patch_spec(&host, &cluster, json!({"powerState": state})).await?;
    let resting = wait::until(&progress, async || {
        let cluster = host.cluster(&name).await?;
        if cluster.spec.power_state != state || cluster.is_deleting() {
            return fail(format!("someone else has started or deleted {name}"));
        }
        let Some(ready) = cluster.condition(READY).filter(|_| !cluster.is(wanted)) else {
            return Ok(cluster.is(wanted));
        };
        if cluster.is(STALLED) {
            return fail(format!("{name} cannot become {wanted} ({}): {}", ready.reason, ready.message));
        }
        progress.step(&ready.message);
        Ok(false)
    });
    deadline.limit(&name, resting).await?;
    drop(progress);
    terminal::result(format!("{name} is {}. To run it again: nestkube start {name}\n", wanted.to_lowercase()))
}
