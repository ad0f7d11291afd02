//! Removing a cluster's socket directories, which the kubelet creates for its Pods.
//!
//! They stay until those Pods have gone: the agent stops a Pod's process through its socket directory, and the kubelet
//! would create the directory again.

use std::time::Duration;

use super::Agent;
use crate::{
    api::ids::Uid,
    host::{Result, files, launcher::Launcher},
};

const RELEASED: &str = ".released";
/// A Pod may take this long from mounting its socket directory to listening there, and starts before its cluster's site.
const GRACE_PERIOD: Duration = Duration::from_secs(600);

/// Records that no further Pod of this cluster will start, so that [`collect`] need not wait for the grace period.
///
/// A failure is only logged. This is part of a deletion, which must work on a full disk.
pub fn release(agent: &Agent, cluster_uid: &Uid) {
    let cluster = agent.folders.socket_dirs().join(cluster_uid.as_str());
    if cluster.exists()
        && let Err(error) = files::write(&cluster.join(RELEASED), "")
    {
        tracing::warn!(%error, "a cluster's socket directories will be removed late");
    }
}

/// Removes the socket directories of the clusters that have no site and no Pod here.
pub fn collect(agent: &Agent) -> Result<()> {
    for cluster in files::entries(&agent.folders.socket_dirs())? {
        let has_site = agent.folders.sites().join(files::name(&cluster)).exists();
        let has_pod = |socket_dir| Launcher::InPod(socket_dir).is_available().unwrap_or(true);
        if has_site || files::entries(&cluster)?.into_iter().any(has_pod) {
            continue;
        }
        let age = cluster.metadata().and_then(|folder| folder.modified()).ok().and_then(|time| time.elapsed().ok());
        if cluster.join(RELEASED).exists() || age.is_some_and(|age| age > GRACE_PERIOD) {
            files::remove(&cluster)?;
        }
    }
    Ok(())
}
