//! Keeping commands from reporting what no running operator has confirmed.

use super::{Result, Target, target::HostApi};
use crate::{
    api::{Timestamp, cluster::LocalCluster, unconfirmed},
    serve::background,
};

pub const NO_OPERATOR: &str = "no operator is running";

/// Whether the operator's Lease has run out. A user who may not read it has to trust the status.
pub async fn lacks_operator(host: &HostApi) -> bool {
    matches!(host.operator().await, Ok(None))
}

/// A `serve` that was killed keeps its Lease for a while, and a new one's API answers before it has withdrawn anything.
pub async fn is_unattended(target: &Target, host: &HostApi) -> Result<bool> {
    let (folders, Ok(operator)) = (&target.folders, host.operator().await) else { return Ok(false) };
    let is_own = |operator: String| folders.serve().exists() && folders.host_name().is_ok_and(|own| own == operator);
    Ok(match operator {
        None => true,
        Some(operator) => is_own(operator) && background::ready(folders)?.is_none(),
    })
}

/// Changes the copy that a command shows. `is_unattended` must be from before the cluster was read.
pub fn withhold_unconfirmed(cluster: &mut LocalCluster, is_unattended: bool) {
    let Some(status) = &mut cluster.status else { return };
    if is_unattended {
        unconfirmed::withdraw_health(status, NO_OPERATOR, Timestamp::now());
    } else if unconfirmed::is_withdrawn(&status.conditions) {
        unconfirmed::withdraw_health(status, "the operator has not checked it yet", Timestamp::now());
    }
}
