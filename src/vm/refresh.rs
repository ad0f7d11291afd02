//! Bringing a guest up to date after a pause. Its kernel reseeds itself when a new QEMU gives it a new generation id.

use super::{Error, Result, guest_agent::GuestAgent};
use crate::{api::Timestamp, host::files};

/// Sets the guest's clock, and has its pods' stale tokens renewed.
pub async fn refresh(guest: &GuestAgent) -> Result<()> {
    // A difference stays right however long the guest takes to act on it.
    let behind = guest.time().await?.duration_until(Timestamp::now());
    let seconds = format!("{:+.3}", behind.as_secs_f64());
    let output = guest.run(&["bash", "-c", include_str!("refresh.sh"), "refresh", &seconds], &[]).await?;
    if output.status == 0 {
        return Ok(());
    }
    let cause = files::last_lines(&String::from_utf8_lossy(&output.stderr), 3);
    Err(Error::Refused { peer: "the guest", command: "the refresh".into(), cause })
}
