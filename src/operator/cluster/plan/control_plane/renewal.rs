//! Renewing the nodes' certificates ahead of time. The kubeconfig and the gateways' certificates follow afterwards.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use crate::{
    api::{
        SignedDuration,
        conditions::{Reason, api_time},
        node_vm::{TaskKind, VmState},
        upkeep::{CERTIFICATES_LAST, Renewal},
    },
    operator::{
        cluster::{
            plan::{
                PlanBuilder,
                tasks::{Work, await_task},
            },
            state::{ClusterState, certificates},
        },
        events::Event,
        problem::Problem,
    },
};

const RENEWED_AHEAD: SignedDuration = SignedDuration::from_hours(120 * 24);

/// Returns a problem for each node whose renewal is under way.
pub fn plan(cluster: &ClusterState, plan: &mut PlanBuilder) -> Vec<Problem> {
    let (now, mut problems) = (cluster.now, Vec::new());
    let Some(expiry) = certificates::expiry(&cluster.status) else { return problems };
    plan.record(|status| status.certificates_expire_at = Some(expiry.clone()));
    if now < expiry.0 - RENEWED_AHEAD {
        return problems;
    }
    let mut renewal = cluster.status.renewal.clone().unwrap_or(Renewal { since: api_time(now), done: Vec::new() });
    let mut is_api_server_restarting = false;
    for node in cluster.joined_nodes() {
        // A worker that has failed does not hold the renewal up. If it runs again, its kubelet rotates its own certificate.
        let is_failed_worker = !node.is_control_plane && node.vm.state() == VmState::Failed;
        // One API server restarts at a time, unless the certificates have expired and etcd's members refuse each other.
        let must_wait = node.is_control_plane && is_api_server_restarting && now < expiry.0;
        if renewal.done.contains(&node.slot) || is_failed_worker || must_wait {
            continue;
        }
        let event = Event::normal("RenewingCertificates", format!("renewing the certificates of {}", node.name));
        let work = Work::once(TaskKind::RenewCertificates, renewal.since.0.to_string());
        match await_task(cluster, node, &work, Reason::RenewingCertificates, event, plan) {
            Ok(()) => renewal.done.push(node.slot),
            Err(problem) => {
                problems.push(problem);
                is_api_server_restarting |= node.is_control_plane && node.is_running();
            }
        }
    }
    plan.record(|status| {
        if problems.is_empty() {
            status.certificates_expire_at = Some(Time(renewal.since.0 + CERTIFICATES_LAST));
            status.renewal = None;
        } else {
            status.renewal = Some(renewal);
        }
    });
    problems
}
