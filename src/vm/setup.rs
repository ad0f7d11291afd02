//! What the agent gives every guest: the guest program, and settings that an older node image lacks.

use std::time::{Duration, Instant};

use tokio::sync::Mutex;

use super::{Error, Result, guest_agent::GuestAgent, guest_program::GuestProgram};
use crate::{api::ids, host::files};

const SCRIPT: &str = include_str!("setup.sh");
/// The lock keeps out a run that an earlier agent, or the parent of a fork, has started.
const RUNNER: [&str; 6] = ["timeout", "50", "flock", "/run/nestkube-setup.lock", "bash", "-c"];
const RETRY_PERIOD: Duration = Duration::from_secs(60);

/// The setup of one running guest.
pub struct Setup {
    /// `None` once the guest is known to be set up.
    next_try: Mutex<Option<Instant>>,
}

impl Default for Setup {
    fn default() -> Self {
        Self { next_try: Mutex::new(Some(Instant::now())) }
    }
}

impl Setup {
    /// Like [`Self::ensure`], but a part that has failed is tried again at once. Tasks call the guest program, and a
    /// node has only a few tries to join.
    pub async fn ensure_before_task(&self, guest: &GuestAgent) -> Result<()> {
        if let Some(next_try) = self.next_try.lock().await.as_mut() {
            *next_try = Instant::now();
        }
        self.ensure(guest).await
    }

    /// Gives the guest what it lacks. That restarts services, so no task may be running.
    ///
    /// A part that fails, as on a full disk, is logged and tried again later. It must not keep a node from its tasks.
    pub async fn ensure(&self, guest: &GuestAgent) -> Result<()> {
        let mut next_try = self.next_try.lock().await;
        if next_try.is_none_or(|time| Instant::now() < time) {
            return Ok(());
        }
        let has_settings = succeeded(apply_settings(guest).await)?;
        let has_program = succeeded(async { GuestProgram::installed()?.deliver(guest).await }.await)?;
        *next_try = (!has_settings || !has_program).then(|| Instant::now() + RETRY_PERIOD);
        Ok(())
    }
}

/// Logs a part's failure. A guest that does not answer is no failure of the part, and stays an error.
fn succeeded(part: Result<()>) -> Result<bool> {
    match part {
        Err(error @ (Error::Refused { .. } | Error::Host(_))) => {
            tracing::warn!(cause = ?error.to_string(), "the setup of a guest failed");
            Ok(false)
        }
        part => part.map(|()| true),
    }
}

/// Runs the setup script, unless the guest has run this version of it.
async fn apply_settings(guest: &GuestAgent) -> Result<()> {
    let marker = format!("/var/lib/nestkube/setup-{}", ids::fingerprint(SCRIPT, 12));
    if guest.has_file(&marker).await? {
        return Ok(());
    }
    let output = guest.run(&[&RUNNER[..], &[SCRIPT, "setup", marker.as_str()]].concat(), &[]).await?;
    if output.status == 0 {
        return Ok(());
    }
    let cause = format!("status {}: {}", output.status, files::last_lines(&String::from_utf8_lossy(&output.stderr), 3));
    Err(Error::Refused { peer: "the guest", command: "the setup script".into(), cause })
}
