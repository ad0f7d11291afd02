//! Restoring a cluster from a snapshot: its VMs are deleted, and it then gets new ones as a fork does. Its CA, its
//! gateway and its NodePools stay, and with them its kubeconfig and its ports.
//!
//! **Safety: a restore leaves the old state or the new one.** Everything that could keep the cluster from the new state
//! is checked first. The state `Removing` is then stored before any VM is deleted, and from there the plan only goes
//! forward, whoever crashes and whatever the spec says next. The snapshot cannot go meanwhile: its deletion waits for
//! every cluster that names it, and a snapshot that is already being deleted is refused.
//!
//! **Safety: a refusal is final.** A request that waited, say for a snapshot of that name to appear, would destroy the
//! cluster's data at a moment that no one has chosen.

use super::{certificates, sites, usage};
use crate::{
    api::{
        cluster::LocalClusterStatus,
        conditions::{self, READY, Truth},
        names::ProcessRole,
        origin::{self, Restore, RestoreState, RestoreStatus},
        quota::Usage,
    },
    k8s::ObjectExt,
    operator::cluster::observe::{Observed, Origin},
};

/// Accepts or refuses a new request, and moves an accepted one on. Returns whether the cluster's VMs are to be removed.
pub fn derive(observed: &Observed, status: &mut LocalClusterStatus) -> bool {
    let is_under_way = status.restore.as_ref().is_some_and(RestoreStatus::is_under_way);
    // The same request counts as new once it has been withdrawn.
    status.restore.take_if(|_| !is_under_way && observed.cluster.spec.restore.is_none());
    if let Some(request) = origin::requested_restore(&observed.cluster).filter(|_| !is_under_way) {
        let (state, message) = match check(observed, status, request) {
            Ok(origin) => {
                (status.snapshot_uid, status.snapshot_size) = (Some(origin.snapshot.id()), origin.snapshot.disk());
                (RestoreState::Removing, None)
            }
            Err(why) => (RestoreState::Refused, Some(why)),
        };
        status.restore = Some(RestoreStatus { request: request.clone(), state, message });
        return state == RestoreState::Removing;
    }
    let Some(restore) = status.restore.as_mut().filter(|it| it.state == RestoreState::Removing) else { return false };
    if !observed.vms.is_empty() || observed.pods.iter().any(|pod| pod.role != ProcessRole::Gateway) {
        return true;
    }
    restore.state = RestoreState::Copying;
    forget_the_nodes(status);
    false
}

/// Leaves the status of a fork that has yet to get its VMs.
fn forget_the_nodes(status: &mut LocalClusterStatus) {
    *status = LocalClusterStatus {
        initialized_at: None,
        saved_memory: None,
        has_slept: true,
        manifests_digest: None,
        dns_repairs: Vec::new(),
        etcd_members: Vec::new(),
        storage_server: None,
        has_lost_volumes: false,
        repairs: None,
        renewal: None,
        ..std::mem::take(status)
    };
}

fn check<'a>(observed: &'a Observed, status: &LocalClusterStatus, request: &Restore) -> Result<&'a Origin, String> {
    let (name, cluster) = (&request.snapshot, &*observed.cluster);
    if status.initialized_at.is_none() {
        return Err("the cluster had not started yet; to start one from a snapshot, use spec.from".into());
    }
    let Some(origin) = observed.origin.as_ref().filter(|origin| !origin.snapshot.is_deleting()) else {
        return Err(format!("there is no snapshot {name} in this namespace"));
    };
    let reported = origin.snapshot.status.as_ref().map_or(&[][..], |status| &status.conditions);
    let source = match (conditions::find(reported, READY), origin.snapshot.source()) {
        (Some(ready), Some(source)) if ready.status == Truth::True.as_str() => source,
        (ready, _) => {
            return Err(format!("the snapshot {name} is not Ready: {}", ready.map_or("it is new", |it| &it.message)));
        }
    };
    if status.ca_hash.as_ref() != Some(&source.ca_hash) {
        let parent = origin.snapshot.parent();
        return Err(format!("{name} is a snapshot of an unrelated cluster, {parent}, which has another CA; fork it"));
    }
    if observed.home_site().is_none_or(|site| site.spec.host != source.host) || sites::open(observed).count() > 1 {
        return Err(format!("the snapshot {name} is on {}, and the cluster is not there alone; fork it", source.host));
    }
    let version = &source.resolved.kubernetes_version;
    if cluster.spec.wanted_version().is_some_and(|wanted| wanted != *version) {
        return Err(format!("the snapshot {name} has {version}; set that as kubernetesVersion in the same change"));
    }
    if let Some(pool) = origin.taken.first() {
        return Err(format!("the snapshot's nodes need the NodePool {pool}, which belongs to another cluster"));
    }
    let expiry = certificates::expiry_from(&source.initialized_at, &source.certificates_expire_at);
    let machines = Usage::of(source.nodes.iter().map(|node| &node.machine));
    let expired = certificates::check_saved(&expiry, observed.now, "use a newer snapshot").err();
    if let Some(problem) = expired.or_else(|| usage::refusal(observed, machines)) {
        return Err(problem.verdict.message);
    }
    match (&origin.capture_under_way, &origin.files) {
        (Some(other), _) => Err(format!("its snapshot {other} is being taken; wait for that, or delete it")),
        (_, None) => Err(format!("the snapshot {name} has no files")),
        (None, Some(_)) => Ok(origin),
    }
}
