//! The nodes' certificates: renewing them ahead of time, and keeping the API servers' names up to date.
//! The kubeconfig and the node-access port follow a renewal.

use std::{collections::BTreeSet, net::IpAddr};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{Action, Planner, chores::Chore, endpoints::host_of, guests::task_failure, machines::is_leaving};
use crate::{
    api::{
        SignedDuration, Timestamp,
        cluster::{LocalClusterSpec, LocalClusterStatus},
        conditions::{Reason, api_time},
        node_vm::{Task, TaskKind, VmState},
        upkeep::{CERTIFICATES_LAST, Renewal},
    },
    kubeadm::kubeconfig::LOOPBACK_NAMES,
    operator::{events::Event, problem::Problem},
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

/// The names that each API server's certificate needs besides kubeadm's own, sorted. `None` until there is an endpoint.
///
/// Many clients ignore a kubeconfig's `tls-server-name`, and verify the host that they dial.
pub fn wanted_cert_sans(spec: &LocalClusterSpec, status: &LocalClusterStatus) -> Option<Vec<String>> {
    let urls = [status.endpoint.as_ref()?].into_iter().chain(&status.external_endpoint);
    let canonical = |name: &String| name.parse::<IpAddr>().map_or_else(|_| name.clone(), |address| address.to_string());
    let mut names = BTreeSet::from(LOOPBACK_NAMES.map(String::from));
    names.extend(urls.filter_map(|url| host_of(url)).chain(spec.cert_sans.iter().map(canonical)));
    Some(names.into_iter().collect())
}

impl Planner<'_> {
    /// Gives a new certificate to each API server whose names are not the wanted ones, and holds Ready back until then.
    ///
    /// A node has one task at a time, and any other goes first. This one does not wait for the API to answer, because
    /// an earlier try that was cut short may be what keeps the API server from starting.
    pub(super) fn update_cert_sans(&mut self) {
        let Some(wanted) = wanted_cert_sans(&self.observed.cluster.spec, &self.status) else { return };
        for vm in self.control_planes().filter(|vm| vm.is_provisioned() && !is_leaving(vm)) {
            if vm.cert_sans() == wanted || vm.state() != VmState::Running {
                continue;
            }
            let doing = format!("setting the names in the API server's certificate on {}", vm.spec.node_name);
            let gets_another_task = (self.plan.steps.iter())
                .any(|step| matches!(&step.action, Action::SetTask(other, _) if other.spec.slot == vm.spec.slot));
            // If both tasks kept failing, each would replace the other, and neither would ever pause or give up.
            let has_failed_configure =
                vm.spec.task.iter().any(|task| task.kind == TaskKind::Configure) && task_failure(vm).is_some();
            if gets_another_task || self.busy_nodes.contains(&vm.spec.slot) || has_failed_configure {
                self.upkeep.push(Problem::wait(Reason::UpdatingNodes, doing));
                continue;
            }
            let chore = Chore {
                kind: TaskKind::RenewCertificates,
                subject: wanted.join(" "),
                peer: None,
                event: Event::normal("UpdatingCertificate", doing),
                reason: Reason::UpdatingNodes,
            };
            // A guest runs each id once, and may have had these very names before.
            let unique = self.new_id(&format!("certificate {}", vm.spec.slot));
            self.see_to_with(vm, chore, |task| Task {
                id: format!("{}-{}", task.id, &unique[..12]),
                cert_sans: wanted.clone(),
                sets_cert_sans: true,
                ..task
            });
        }
    }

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
                event: Event::normal(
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
