//! Settings that the agent gives every guest, so that they also reach nodes that were made from an older node image.

use std::time::{Duration, Instant};

use tokio::sync::Mutex;

use super::{Result, guest_agent::GuestAgent};
use crate::{api::ids, host::files};

const SCRIPT: &str = include_str!("setup.sh");
const CTR_WRAPPER: &str = include_str!("ctr.sh");
/// The lock keeps out a run that an earlier agent, or the parent of a fork, has started.
const RUNNER: [&str; 6] = ["timeout", "50", "flock", "/run/nestkube-setup.lock", "bash", "-c"];
const RETRY_PERIOD: Duration = Duration::from_secs(60);

/// The setup of one running guest.
pub struct Setup {
    /// `None` once the guest is known to have the settings.
    next_try: Mutex<Option<Instant>>,
}

impl Default for Setup {
    fn default() -> Self {
        Self { next_try: Mutex::new(Some(Instant::now())) }
    }
}

impl Setup {
    /// Runs the setup script, unless the guest has run this version of it. The script restarts services, so no task may be running.
    ///
    /// A script that fails, as on a full disk, is logged and tried again later. It must not keep a node from its tasks.
    pub async fn ensure(&self, guest: &GuestAgent) -> Result<()> {
        let mut next_try = self.next_try.lock().await;
        if next_try.is_none_or(|time| Instant::now() < time) {
            return Ok(());
        }
        let marker = format!("/var/lib/nestkube/setup-{}", ids::fingerprint([SCRIPT, CTR_WRAPPER].concat(), 12));
        // Opening a file starts no process, which would slow down every restore.
        if let Some(file) = guest.open(&marker).await? {
            *next_try = None;
            return file.close().await;
        }
        let command = [&RUNNER[..], &[SCRIPT, "setup", marker.as_str()]].concat();
        let output = guest.run(&command, CTR_WRAPPER.as_bytes()).await?;
        if output.status == 0 {
            *next_try = None;
        } else {
            let cause = files::last_lines(&String::from_utf8_lossy(&output.stderr), 3);
            tracing::warn!(status = output.status, ?cause, "the setup of a guest failed");
            *next_try = Some(Instant::now() + RETRY_PERIOD);
        }
        Ok(())
    }
}
