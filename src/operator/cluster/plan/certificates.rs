//! Renewing the nodes' certificates ahead of time. The kubeconfig and the node-access port follow.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{Planner, chores::Chore, machines::is_leaving};
use crate::{
    api::{
        SignedDuration, Timestamp,
        conditions::{Reason, api_time},
        node_vm::{TaskKind, VmState},
        upkeep::{CERTIFICATES_LAST, Renewal},
    },
    operator::{notice::Notice, roster::Problem},
};

const RENEWED_AHEAD: SignedDuration = SignedDuration::from_hours(120 * 24);

/// `recorded` is unset in what an earlier release stored.
pub fn expiry(initialized: &Time, recorded: &Option<Time>) -> Time {
    recorded.clone().unwrap_or(Time(initialized.0 + CERTIFICATES_LAST))
}

/// Saved memory is of no use once the certificates in it have expired.
pub fn certificate_problem(expiry: &Time, now: Timestamp, advice: &str) -> Option<Problem> {
    let message = format!("the certificates in the saved nodes expired at {}; {advice}", expiry.0);
    (now > expiry.0).then(|| Problem::stall(Reason::CertificatesExpired, message))
}

impl Planner<'_> {
    pub(super) fn certificates_expiry(&self) -> Option<Time> {
        Some(expiry(self.status.initialized_at.as_ref()?, &self.status.certificates_expire_at))
    }

    /// Changes with each renewal, and is `None` before the cluster's first.
    pub(super) fn renewal_mark(&self) -> Option<i64> {
        let first = expiry(self.status.initialized_at.as_ref()?, &None);
        self.certificates_expiry().filter(|current| *current != first).map(|current| current.0.as_second())
    }

    pub(super) fn renew_certificates(&mut self) {
        let (now, Some(expiry)) = (self.observed.now, self.certificates_expiry()) else { return };
        self.status.certificates_expire_at = Some(expiry.clone());
        if now < expiry.0 - RENEWED_AHEAD {
            return;
        }
        let mut renewal = self.status.renewal.take().unwrap_or(Renewal { since: api_time(now), done: Vec::new() });
        let (mut is_done, mut is_restarting) = (true, false);
        for vm in self.observed.vms.iter().filter(|vm| vm.is_provisioned() && !is_leaving(vm)) {
            // A worker that is down for good gets replaced. Any other has its kubelet, which rotates its own.
            if renewal.done.contains(&vm.spec.slot) || !vm.is_control_plane() && vm.state() == VmState::Failed {
                continue;
            }
            let chore = Chore {
                kind: TaskKind::RenewCertificates,
                subject: renewal.since.0.to_string(),
                peer: None,
                notice: Notice::normal(
                    "RenewingCertificates",
                    format!("renewing the certificates of {}", vm.spec.node_name),
                ),
                reason: Reason::RenewingCertificates,
            };
            // One API server restarts at a time, unless etcd's members no longer accept each other.
            let must_wait = vm.is_control_plane() && is_restarting && now < expiry.0;
            if !must_wait && self.see_to(vm, chore) {
                renewal.done.push(vm.spec.slot);
            } else {
                is_done = false;
                is_restarting |= vm.is_control_plane() && vm.state() == VmState::Running;
            }
        }
        match is_done {
            true => self.status.certificates_expire_at = Some(Time(renewal.since.0 + CERTIFICATES_LAST)),
            false => self.status.renewal = Some(renewal),
        }
    }
}
