//! The list of disks that nestkube has given up by itself. They are destroyed only with their cluster, or on request.

use super::{Action, Step};
use crate::{
    api::{names::DISCARD_DISKS, quota::Usage, upkeep::KeptDisk},
    k8s::cache,
    operator::{cluster::observe::Observed, events::Event},
};

fn has_vm(disk: &KeptDisk, observed: &Observed) -> bool {
    observed.vms.iter().any(|vm| cache::uid(&**vm) == disk.uid)
}

/// Lists the disks of the VMs that have been given up, and returns the steps that destroy those which the user names.
pub fn update(kept: &mut Vec<KeptDisk>, observed: &Observed) -> Vec<Step> {
    for vm in &observed.vms {
        let uid = cache::uid(&**vm);
        if let Some(cause) = vm.given_up().filter(|_| kept.iter().all(|disk| disk.uid != uid)) {
            let (node_name, host, size) = (vm.spec.node_name.clone(), vm.spec.host.clone(), vm.spec.machine.disks());
            kept.push(KeptDisk { uid: uid.into(), node_name, host, size, cause: cause.into() });
        }
    }
    let named = cache::annotation(&*observed.cluster, DISCARD_DISKS).unwrap_or_default();
    let is_discarded =
        |disk: &mut KeptDisk| named.split(',').any(|uid| uid.trim() == disk.uid) && !has_vm(disk, observed);
    let discard = |disk: KeptDisk| {
        let event = Event::normal("DiskDiscarded", format!("destroying the kept disk of {}", disk.node_name));
        Step { action: Action::DiscardDisk(disk), event: Some(event) }
    };
    kept.extract_if(.., is_discarded).map(discard).collect()
}

/// What quotas count of them. A disk whose VM still exists is counted with that.
pub fn usage(observed: &Observed) -> Usage {
    let kept = observed.cluster.status.iter().flat_map(|status| &status.kept_disks);
    Usage::of_disk(kept.filter(|disk| !has_vm(disk, observed)).map(|disk| disk.size).sum())
}
