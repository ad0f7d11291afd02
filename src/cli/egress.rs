//! The egress check of `doctor`, and the egress warning of `up`.

use std::{net::TcpListener, path::Path, time::Duration};

use super::{Result, progress::Progress, target::HostApi, wait};
use crate::{
    api::{
        addressing::DEFAULT_RANGES,
        conditions::{self, EGRESS_HEALTHY, Reason, Verdict},
        site::SiteNetwork,
    },
    gateway::{Gateway, Listeners},
    host::{self, Context, launcher::Launcher, process},
};

const POLL: Duration = Duration::from_millis(100);
/// How long to wait for the gateway's egress check. It is longer than a gateway takes to confirm a fault.
const VERDICT_TIMEOUT: Duration = Duration::from_secs(30);

/// Starts a gateway, and with it pasta, in `folder`. Returns what its check has proved, or the fault that it found.
pub async fn check(launcher: &Launcher, folder: &Path) -> Result<String, String> {
    let gateway = Gateway { folder: folder.into() };
    let checked = tokio::time::timeout(VERDICT_TIMEOUT, first_verdict(&gateway, launcher)).await;
    process::stop_in(folder).await.map_err(|error| error.to_string())?;
    match checked {
        Ok(Ok(verdict)) if verdict.is_true() => Ok(verdict.message),
        Ok(Ok(verdict)) => Err(warning(&verdict)),
        Ok(Err(error)) => Err(format!("it cannot be tried without a gateway: {error}")),
        Err(_) => Err(format!("the gateway's check gave no result in {} s", VERDICT_TIMEOUT.as_secs())),
    }
}

async fn first_verdict(gateway: &Gateway, launcher: &Launcher) -> host::Result<Verdict> {
    let listen = || TcpListener::bind("127.0.0.1:0").doing("listen on loopback");
    gateway.start(launcher, Some(Listeners { api: listen()?, access: listen()? })).await?;
    gateway.configure(&SiteNetwork::open(DEFAULT_RANGES)).await?;
    loop {
        match gateway.report().await?.egress.filter(|report| !report.is(Reason::EgressPending)) {
            Some(report) => return Ok(report.verdict()),
            None => tokio::time::sleep(POLL).await,
        }
    }
}

/// Warns if the cluster's egress is broken. A fork can be Ready before its first check, so this waits for that.
pub async fn warn_if_broken(host: &HostApi, name: &str, progress: &Progress) -> Result {
    let checked = wait::until(progress, async || {
        let status = host.cluster(name).await?.status.unwrap_or_default();
        let Some(verdict) = conditions::find(&status.conditions, EGRESS_HEALTHY).and_then(Verdict::of) else {
            return Ok(true);
        };
        if verdict.egress_works() == Some(false) {
            progress.step(&format!("warning: {}", warning(&verdict)));
        }
        Ok(verdict.reason != Reason::EgressPending)
    });
    tokio::time::timeout(VERDICT_TIMEOUT, checked).await.unwrap_or(Ok(()))
}

fn warning(verdict: &Verdict) -> String {
    format!("image pulls and other outbound traffic may fail ({}): {}", verdict.reason.as_str(), verdict.message)
}
