//! Keeps the node images that the host's admin has pinned in the cache.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};

use super::Agent;
use crate::{
    api::ids::ImageId,
    host::program,
    image::{self, PinnedImage, Reference, Transfer},
    k8s::controller::lock,
};

const PERIOD: Duration = Duration::from_secs(2);
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_secs(4))
    .with_max_delay(Duration::from_secs(300))
    .without_max_times();

pub async fn maintain(agent: &Agent) {
    futures::future::join_all(agent.settings.node_image.iter().map(|reference| keep(agent, reference))).await;
    std::future::pending().await
}

/// Pulls one image until that succeeds, and again whenever it disappears from the cache.
async fn keep(agent: &Agent, reference: &Reference) {
    let report = |state: Result<ImageId, String>| {
        lock(&agent.pulls).insert(reference.to_string(), state);
    };
    let report_failure = |error: &image::Error, _pause: Duration| {
        let cause = match error {
            image::Error::Registry { cause, .. } => cause.clone(),
            error => error.to_string(),
        };
        tracing::warn!(image = %reference, cause, "cannot pull a node image");
        report(Err(format!("cannot pull {reference}: {cause}")));
    };
    loop {
        report(Err(format!("pulling {reference}")));
        if let Ok(image) = (|| pull(agent, reference.clone())).retry(BACKOFF).notify(report_failure).await {
            report(Ok(image.id.clone()));
            while !image.is_lost() {
                tokio::time::sleep(PERIOD).await;
            }
        }
    }
}

async fn pull(agent: &Agent, reference: Reference) -> Result<PinnedImage, image::Error> {
    let (folders, registries) = (agent.folders.clone(), agent.settings.registries);
    program::blocking(move || {
        let transfer =
            Transfer { folders: &folders, progress: &|step: &str| tracing::info!(image = %reference, "{step}") };
        transfer.pull(&reference, registries)
    })
    .await
}
