//! Keeping commands from reporting conditions that no running operator stands behind.
//!
//! A status says what was true when the operator last looked. It stays in the host API when the operator dies, and
//! so does the operator's Lease, for 40 seconds. A command that trusted the Lease would report a dead cluster as Ready
//! during that time. So a command first gets a sign of life that is newer than the command itself, and only then
//! reads the status. The sign is an answer from this machine's `serve`, or else a renewal of the Lease.
//!
//! A new leader gives neither sign until it has withdrawn the conditions that its predecessor left.

use std::time::{Duration, Instant};

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};

use super::{Error, Result, target::HostApi};
use crate::{
    api::{Timestamp, cluster::LocalCluster, names::OPERATOR_LEASE, unconfirmed},
    host::folders::Folders,
    k8s::{clock, lease},
    serve::background,
};

pub const NO_OPERATOR: &str = "no operator is running";
/// Every running operator and agent renews its Lease more often than this.
const MAX_RENEWAL_AGE: Duration = Duration::from_secs(15);
const POLL: Duration = Duration::from_millis(150);

/// Whether the Lease's holder has missed no renewal, by the API server's clock.
pub fn is_being_renewed(lease: &Lease, server_time: Option<Timestamp>) -> bool {
    let mut shortened = lease.clone();
    if let Some(spec) = &mut shortened.spec {
        spec.lease_duration_seconds = spec.lease_duration_seconds.min(Some(MAX_RENEWAL_AGE.as_secs() as i32));
    }
    lease::holder(&shortened, server_time).is_some()
}

/// Waits for a sign of life from the leading operator. Call this before reading a status.
pub async fn operator_is_live(folders: &Folders, host: &HostApi) -> Result<bool> {
    match wait_for_sign_of_life(folders, host).await {
        // The chart lets every user read the Lease. Without the chart, that is up to the host cluster's admin.
        Err(Error::Api(kube::Error::Api(status))) if status.code == 403 => {
            eprintln!("warning: cannot tell whether an operator is running: {}", status.message);
            Ok(true)
        }
        is_live => is_live,
    }
}

async fn wait_for_sign_of_life(folders: &Folders, host: &HostApi) -> Result<bool> {
    let (leases, began) = (host.leases().await?, Instant::now());
    let own_identity = if folders.serve().exists() { Some(folders.host_name()?) } else { None };
    let mut previous: Option<LeaseSpec> = None;
    loop {
        let server_time = clock::server_time(&host.client).await?;
        let Some(lease) = leases.get_opt(OPERATOR_LEASE).await? else { return Ok(false) };
        let Some(holder) = lease::holder(&lease, server_time) else { return Ok(false) };
        if own_identity.as_deref() == Some(holder) {
            let Some(serve) = background::ready(folders)? else { return Ok(false) };
            if serve.answers().await {
                return Ok(true);
            }
        }
        let current = lease.spec.clone().unwrap_or_default();
        if previous.is_some_and(|previous| is_renewal(&previous, &current)) {
            return Ok(true);
        }
        if !is_being_renewed(&lease, server_time) || began.elapsed() > MAX_RENEWAL_AGE {
            return Ok(false);
        }
        previous = Some(current);
        tokio::time::sleep(POLL).await;
    }
}

/// A change of holder is no renewal: the new one has yet to withdraw the old conditions.
fn is_renewal(previous: &LeaseSpec, current: &LeaseSpec) -> bool {
    previous.holder_identity == current.holder_identity && previous.renew_time != current.renew_time
}

/// Like [`operator_is_live`], and warns if it is not.
pub async fn check_operator(folders: &Folders, host: &HostApi) -> Result<bool> {
    let is_live = operator_is_live(folders, host).await?;
    if !is_live {
        warn_of_missing_operator();
    }
    Ok(is_live)
}

pub fn warn_of_missing_operator() {
    eprintln!("warning: {NO_OPERATOR}, so no status is being updated");
}

/// Sets the conditions that no running operator has confirmed to Unknown, in the copy that a command shows.
pub fn withhold_unconfirmed(cluster: &mut LocalCluster, operator_is_live: bool) {
    let Some(status) = &mut cluster.status else { return };
    if !operator_is_live {
        unconfirmed::withdraw_health(status, NO_OPERATOR, Timestamp::now());
    } else if unconfirmed::is_withdrawn(&status.conditions) {
        unconfirmed::withdraw_health(status, "the operator has not checked it yet", Timestamp::now());
    }
}
