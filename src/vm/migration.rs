//! Starting and following QEMU's migrations.

use std::{
    os::{fd::BorrowedFd, unix::net::UnixStream},
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use super::{Error, Result, qmp::Qmp};
use crate::host::Context;

const STREAM: &str = "migration";
const POLL: Duration = Duration::from_millis(5);
/// A migration that moves nothing for this long has hung.
pub const STALL_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// All of a guest that is paused.
    Whole,
    /// All of a guest that runs. QEMU pauses it only when almost nothing is left, and then waits for `migrate-continue`.
    Live,
    /// All but the memory that is in a shared file.
    Devices,
}

/// A connection's end for this process, and its end for a QEMU.
pub fn socket_pair() -> Result<(tokio::net::UnixStream, UnixStream)> {
    let pair = UnixStream::pair().and_then(|(ours, theirs)| {
        ours.set_nonblocking(true)?;
        Ok((tokio::net::UnixStream::from_std(ours)?, theirs))
    });
    Ok(pair.doing("connect to QEMU")?)
}

/// `command` is `migrate` or `migrate-incoming`.
pub async fn begin(qmp: &mut Qmp, command: &str, stream: BorrowedFd<'_>, mode: Mode) -> Result<()> {
    let capabilities = [("x-ignore-shared", mode == Mode::Devices), ("pause-before-switchover", mode == Mode::Live)];
    let capabilities = capabilities.map(|(name, state)| json!({"capability": name, "state": state}));
    qmp.call("migrate-set-capabilities", json!({"capabilities": capabilities})).await?;
    // With a limit of 0, QEMU would not look for changed pages at the end of a pass, and so would pause the guest then.
    qmp.call("migrate-set-parameters", json!({"max-bandwidth": 1u64 << 40, "downtime-limit": 1})).await?;
    qmp.hand_over(STREAM, stream).await?;
    qmp.call(command, json!({"uri": format!("fd:{STREAM}")})).await.map(drop)
}

/// QEMU's report of a migration that has neither failed nor hung.
pub async fn query(qmp: &mut Qmp, last_progress: Instant) -> Result<Value> {
    let report = qmp.call("query-migrate", json!({})).await?;
    let cause = match report["status"].as_str() {
        Some("failed" | "cancelled") => report["error-desc"].as_str().unwrap_or("no cause given"),
        _ if last_progress.elapsed() > STALL_TIMEOUT => "it makes no progress",
        _ => return Ok(report),
    };
    Err(Error::Refused { peer: "QEMU", command: "migrate".into(), cause: cause.into() })
}

pub async fn finish(qmp: &mut Qmp) -> Result<()> {
    let (mut transferred, mut last_progress) = (json!(null), Instant::now());
    loop {
        let report = query(qmp, last_progress).await?;
        if report["ram"]["transferred"] != transferred {
            (transferred, last_progress) = (report["ram"]["transferred"].clone(), Instant::now());
        }
        if report["status"] == "completed" && !["inmigrate", "finish-migrate"].contains(&qmp.status().await?.as_str()) {
            return Ok(());
        }
        tokio::time::sleep(POLL).await;
    }
}

/// Lets the guest run on, however far a migration had come.
pub async fn cancel_and_continue(qmp: &mut Qmp) -> Result<()> {
    qmp.call("migrate_cancel", json!({})).await?;
    while qmp.status().await? == "finish-migrate" {
        tokio::time::sleep(POLL).await;
    }
    qmp.call("cont", json!({})).await.map(drop)
}
