//! When the nodes' certificates expire.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use crate::{
    api::{Timestamp, cluster::LocalClusterStatus, conditions::Reason, upkeep::CERTIFICATES_LAST},
    operator::problem::Problem,
};

/// The expiry that was recorded, or else that of the certificates which kubeadm made first.
pub fn expiry_from(initialized: &Time, recorded: &Option<Time>) -> Time {
    recorded.clone().unwrap_or(Time(initialized.0 + CERTIFICATES_LAST))
}

/// `None` until kubeadm has made the cluster.
pub fn expiry(status: &LocalClusterStatus) -> Option<Time> {
    Some(expiry_from(status.initialized_at.as_ref()?, &status.certificates_expire_at))
}

/// A number that changes with each renewal, and is `None` before the first. The kubeconfig and the gateways'
/// certificates are marked with it, so that they are issued anew after a renewal.
pub fn renewal_mark(status: &LocalClusterStatus) -> Option<i64> {
    let first = expiry_from(status.initialized_at.as_ref()?, &None);
    expiry(status).filter(|current| *current != first).map(|current| current.0.as_second())
}

/// Saved memory is of no use once the certificates in it have expired.
pub fn check_saved(expiry: &Time, now: Timestamp, advice: &str) -> Result<(), Problem> {
    if now > expiry.0 {
        let message = format!("the certificates in the saved nodes expired at {}; {advice}", expiry.0);
        return Err(Problem::stall(Reason::CertificatesExpired, message));
    }
    Ok(())
}
