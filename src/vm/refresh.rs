//! Bringing a guest's clock and tokens up to date. Its kernel reseeds itself when a new QEMU gives it a new generation id.

use super::{Error, Result, guest_agent::GuestAgent};
use crate::{
    api::{SignedDuration, Timestamp},
    host::files,
};

/// A guest boots with the whole seconds of its real-time clock, so it starts up to one second behind.
const CLOCK_TOLERANCE: SignedDuration = SignedDuration::from_secs(2);

/// After a pause: sets the guest's clock to the host's plus `offset`, and waits until its pods' stale tokens are renewed.
pub async fn refresh(guest: &GuestAgent, offset: SignedDuration) -> Result<()> {
    // A guest that was paused gives its first answer late.
    guest.ping().await?;
    // To a clock that is set ahead on purpose, a new token may look stale too.
    let token_mode = if offset.is_zero() { "wait" } else { "background" };
    step_clock(guest, guest.time().await?.duration_until(Timestamp::now() + offset), token_mode).await
}

/// How far the guest's clock is behind the host's plus `offset`, if it has drifted, as it does when a laptop sleeps.
pub async fn measure_drift(guest: &GuestAgent, offset: SignedDuration) -> Result<Option<SignedDuration>> {
    let asked = Timestamp::now();
    let reading = guest.time().await?;
    Ok(drift(reading, asked + offset, Timestamp::now() + offset))
}

/// Sets the guest's clock forward by `behind`. Stale tokens are then renewed in the background.
pub async fn correct_drift(guest: &GuestAgent, behind: SignedDuration) -> Result<()> {
    step_clock(guest, behind, "background").await
}

/// How far a guest's clock is certainly behind, if that is beyond the tolerance. The guest read it at some moment from
/// `asked` to `answered`, so a slow answer is not mistaken for a wrong clock.
fn drift(reading: Timestamp, asked: Timestamp, answered: Timestamp) -> Option<SignedDuration> {
    let nearest = reading.max(asked).min(answered);
    Some(reading.duration_until(nearest)).filter(|behind| behind.abs() > CLOCK_TOLERANCE)
}

/// The clock is moved by a difference, which stays right however long the guest takes to act on it.
async fn step_clock(guest: &GuestAgent, behind: SignedDuration, token_mode: &str) -> Result<()> {
    let seconds = format!("{:+.3}", behind.as_secs_f64());
    let output = guest.run(&["bash", "-c", include_str!("refresh.sh"), "refresh", &seconds, token_mode], &[]).await?;
    if output.status == 0 {
        return Ok(());
    }
    let cause = files::last_lines(&String::from_utf8_lossy(&output.stderr), 3);
    Err(Error::Refused { peer: "the guest", command: "the refresh".into(), cause })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clock_that_is_behind_or_ahead_drifts_but_a_slow_answer_does_not() {
        let at = |second| Timestamp::from_second(second).unwrap();
        for (reading, behind) in
            [(910, Some(90)), (998, None), (1000, None), (1010, None), (1022, None), (1050, Some(-30))]
        {
            assert_eq!(drift(at(reading), at(1000), at(1020)), behind.map(SignedDuration::from_secs), "{reading}");
        }
    }
}
