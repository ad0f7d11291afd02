//! Keeps the node images that the host's admin has pinned in the cache.

use std::time::Duration;

use super::Agent;
use crate::{
    host::program,
    image::{self, PinnedImage, Reference, Transfer},
    k8s::controller::lock,
};

const PERIOD: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

pub async fn maintain(agent: &Agent) {
    futures::future::join_all(agent.settings.node_image.iter().map(|reference| keep(agent, reference))).await;
    std::future::pending().await
}

async fn keep(agent: &Agent, reference: &Reference) {
    let report = |state: Result<String, String>| drop(lock(&agent.pulls).insert(reference.to_string(), state));
    loop {
        report(Err(format!("pulling {reference}")));
        let mut pause = PERIOD;
        let held = loop {
            let cause = match pull(agent, reference.clone()).await {
                Ok(held) => break held,
                Err(image::Error::Registry { cause, .. }) => cause,
                Err(error) => error.to_string(),
            };
            tracing::warn!(image = %reference, cause, "cannot pull a node image");
            report(Err(format!("cannot pull {reference}: {cause}")));
            pause = LONGEST_PAUSE.min(pause * 2);
            tokio::time::sleep(pause).await;
        };
        report(Ok(held.id.clone()));
        while !held.is_lost() {
            tokio::time::sleep(PERIOD).await;
        }
    }
}

async fn pull(agent: &Agent, reference: Reference) -> Result<PinnedImage, image::Error> {
    let (folders, registries) = (agent.folders.clone(), agent.settings.registries);
    program::blocking(move || {
        let transfer = Transfer { folders: &folders, progress: &|step| tracing::info!(image = %reference, "{step}") };
        transfer.pull(&reference, registries)
    })
    .await
}
