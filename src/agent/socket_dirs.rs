//! Removing a cluster's socket directories, which the kubelet makes. They stay until its Pods have gone, since it is through a socket directory
//! that a process is stopped, and since the kubelet would make it again.

use std::time::Duration;

use super::Agent;
use crate::host::{Result, files, launcher::Launcher};

const RELEASED: &str = ".released";
/// A Pod may take this long from mounting its socket directory to attending it, and comes before its cluster's site.
const GRACE: Duration = Duration::from_secs(600);

/// Says that no Pod of this cluster is still to come.
pub fn release(agent: &Agent, cluster_uid: &str) -> Result<()> {
    let cluster = agent.folders.socket_dirs().join(cluster_uid);
    if cluster.exists() { files::write(&cluster.join(RELEASED), "") } else { Ok(()) }
}

pub fn collect(agent: &Agent) -> Result<()> {
    for cluster in files::entries(&agent.folders.socket_dirs())? {
        let age = cluster.metadata().and_then(|folder| folder.modified()).ok().and_then(|time| time.elapsed().ok());
        let is_in_use = agent.folders.sites().join(files::name(&cluster)).exists()
            || files::entries(&cluster)?
                .into_iter()
                .any(|socket_dir| Launcher::InPod(socket_dir).is_available().unwrap_or(true));
        if !is_in_use && (cluster.join(RELEASED).exists() || age.is_some_and(|age| age > GRACE)) {
            files::remove(&cluster)?;
        }
    }
    Ok(())
}
