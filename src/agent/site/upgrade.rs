//! When to replace a gateway of the first release, whose connections to far servers fail.
//!
//! A new gateway pauses the cluster's VMs on this host, which move to it by way of their saved memory. A VM that cannot be
//! saved is rebooted instead, and an upgrade must reboot none. So the old gateway stays until all of them can move.

use std::{
    sync::Mutex,
    time::{Duration, Instant},
};

use crate::{
    agent::{Agent, Result, cluster_uid},
    api::{
        cluster::Egress,
        node_vm::{NodeVM, VmState},
        site::ClusterSite,
        units::Size,
    },
    client::controller::lock,
    gateway::Report,
    host::capacity,
};

/// Between two clusters of a host, so that an upgrade does not pause all of them at once.
const SPACING: Duration = Duration::from_secs(60);

/// When the last cluster's VMs were made to move.
#[derive(Default)]
pub struct LastMove(Mutex<Option<Instant>>);

impl LastMove {
    /// Whether another cluster may move now. If so, this counts as its move.
    fn try_next(&self) -> bool {
        let mut last = lock(&self.0);
        let is_due = last.is_none_or(|at| at.elapsed() >= SPACING);
        if is_due {
            *last = Some(Instant::now());
        }
        is_due
    }
}

/// Whether the site's gateway is to be replaced now.
pub fn is_due(agent: &Agent, site: &ClusterSite, gateway: &Report) -> Result<bool> {
    if gateway.egress.is_some() || site.spec.network.egress == Egress::Deny {
        return Ok(false);
    }
    let on_host = agent.vms.state_filter(|vm| vm.spec.host == agent.host && !vm.is_at_rest());
    let own = Vec::from_iter(on_host.iter().filter(|vm| cluster_uid(&***vm) == cluster_uid(site)));
    if own.is_empty() {
        // The operator replaces no Pod of a cluster at rest, and would then do so in the middle of its start.
        return Ok(!agent.is_node);
    }
    // Room for every VM of the host, since another cluster may still be moving.
    let needed: Size = on_host.iter().map(|vm| vm.spec.machine.memory).chain([agent.settings.disk_reserve]).sum();
    let is_safe = own.iter().all(|vm| can_move(vm)) && capacity::free_disk(&agent.folders.state)? >= needed;
    let is_announced = site.status.as_ref().is_some_and(|status| status.outdated);
    Ok(is_safe && (is_announced || agent.last_gateway_move.try_next()))
}

fn can_move(vm: &NodeVM) -> bool {
    let is_left_alone = vm.spec.halt.is_none() && !vm.spec.hibernated && vm.open_task().is_none();
    vm.state() == VmState::Running && vm.is_current() && is_left_alone && vm.spec.mounts.is_empty()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn vm(state: &str, changes: &Value) -> NodeVM {
        let machine = json!({"cpus": 2, "memory": "2Gi", "disk": "20Gi"});
        let mut spec = json!({"clusterName": "a", "host": "h", "slot": 0, "nodeName": "n", "machine": machine, "image": "i", "accelerator": "KVM"});
        spec.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        let mut vm = NodeVM::new("a-0", from_value(spec).unwrap());
        vm.metadata.generation = Some(1);
        vm.status = from_value(json!({"observedGeneration": 1, "state": state})).unwrap();
        vm
    }

    #[test]
    fn a_vm_that_a_new_gateway_would_reboot_or_disturb_keeps_the_old_one() {
        assert!(can_move(&vm("Running", &json!({}))));
        for state in ["Pending", "Booting", "Unresponsive", "Paused", "Restoring"] {
            assert!(!can_move(&vm(state, &json!({}))), "{state}");
        }
        let mounts = json!({"mounts": [{"hostPath": "/srv/a", "nodePath": "/mnt/a"}]});
        for changes in [mounts, json!({"halt": "Pause"}), json!({"hibernated": true})] {
            assert!(!can_move(&vm("Running", &changes)), "{changes}");
        }
    }

    #[test]
    fn clusters_move_one_after_another() {
        let last = LastMove::default();
        assert_eq!([last.try_next(), last.try_next()], [true, false]);
    }

    #[test]
    fn the_first_releases_gateway_is_known_by_its_report() {
        let report =
            json!({"instance": "i", "network": null, "egress_problem": null, "ports": [], "failing_api_servers": []});
        assert_eq!(from_value::<Report>(report).unwrap().egress, None);
    }
}
