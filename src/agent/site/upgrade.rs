//! Replacing a gateway that speaks an older protocol. No VM may reboot for that.
//!
//! On bare metal, the new gateway takes over the old one's network namespace at once, and the VMs run on.
//!
//! On a host cluster, the new gateway needs a new Pod, and with it new taps. The cluster's VMs on this Node are paused, and
//! move to it by way of their saved memory. A VM that cannot be saved would be rebooted instead, so the old gateway stays
//! until all of them can move.

use std::{
    sync::Mutex,
    time::{Duration, Instant},
};

use super::{apply::publish_ports, gateway_of};
use crate::{
    agent::{Agent, Result, cluster_uid},
    api::{
        names::ProcessRole,
        node_vm::{NodeVM, VmState},
        site::{ClusterSite, SiteNetwork},
        units::Size,
    },
    gateway::Report,
    host::capacity,
    k8s::controller::lock,
};

/// The time between two clusters of a Node, so that an upgrade does not pause all of them at once.
const SPACING: Duration = Duration::from_secs(60);

/// When a cluster's VMs last began to move to a new gateway Pod.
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

/// Replaces an outdated gateway on bare metal.
pub async fn replace_in_place(agent: &Agent, site: &ClusterSite) -> Result<()> {
    tracing::info!(cluster = site.spec.cluster_name, "replacing a gateway of an earlier release");
    let gateway = gateway_of(agent, site);
    Ok(gateway.replace(&agent.launcher(site, ProcessRole::Gateway), || publish_ports(agent, &gateway)).await?)
}

/// Whether the operator should replace a gateway's Pod.
#[derive(Debug, PartialEq)]
pub enum PodReplacement {
    NotNeeded,
    Now,
    /// After other clusters have moved, or after a boot, a task or a snapshot has ended.
    Later,
    /// Not for as long as this obstacle lasts, which may be for ever.
    Blocked(String),
}

impl PodReplacement {
    /// Why the cluster's private ports must not be published, if that is so.
    ///
    /// An outdated gateway cannot check who connects, so it serves a private port to the Pods of every namespace. That is
    /// left as it was for the short wait of a normal upgrade. It must not last, so otherwise those ports are closed.
    pub fn closes_private_ports(&self) -> Option<String> {
        let Self::Blocked(obstacle) = self else { return None };
        Some(format!(
            "it is closed, since the gateway is of an earlier release, which would let other namespaces in. \
             The gateway cannot be replaced while {obstacle}"
        ))
    }
}

pub fn pod_replacement(agent: &Agent, site: &ClusterSite, gateway: &Report) -> Result<PodReplacement> {
    if !gateway.is_outdated() {
        return Ok(PodReplacement::NotNeeded);
    }
    let on_host = agent.vms.state_filter(|vm| vm.spec.host == agent.host && has_process(vm));
    let own: Vec<&NodeVM> = on_host.iter().map(|vm| &**vm).filter(|vm| cluster_uid(*vm) == cluster_uid(site)).collect();
    // There must be room for every VM of the host, since another cluster may still be moving.
    let needed: Size = on_host.iter().map(|vm| vm.spec.machine.memory).chain([agent.settings.disk_reserve]).sum();
    let has_room = capacity::free_disk(&agent.folders.state)? >= needed;
    let is_announced = site.status.as_ref().is_some_and(|status| status.outdated);
    Ok(match as_far_as_vms_allow(&own, has_room) {
        PodReplacement::Now if !is_announced && !agent.last_gateway_move.try_next() => PodReplacement::Later,
        replacement => replacement,
    })
}

fn has_process(vm: &NodeVM) -> bool {
    !matches!(vm.state(), VmState::Pending | VmState::Hibernated | VmState::Stopped | VmState::Failed)
}

/// `vms` are the cluster's VMs that have a QEMU process on this Node.
fn as_far_as_vms_allow(vms: &[&NodeVM], has_room_to_save: bool) -> PodReplacement {
    if vms.is_empty() {
        // The operator replaces no Pod of a cluster at rest, and would then do so in the middle of its start.
        return PodReplacement::Later;
    }
    if let Some(vm) = vms.iter().find(|vm| vm.state() == VmState::Unresponsive || vm.spec.halt.is_some()) {
        return PodReplacement::Blocked(format!("{} is halted or does not answer", vm.spec.node_name));
    }
    if !has_room_to_save {
        return PodReplacement::Blocked("the Node has too little free disk space to save its VMs' memory".into());
    }
    let is_idle = |vm: &&NodeVM| {
        vm.state() == VmState::Running && vm.is_current() && !vm.spec.hibernated && vm.open_task().is_none()
    };
    if vms.iter().all(is_idle) { PodReplacement::Now } else { PodReplacement::Later }
}

/// The part of `wanted` that an outdated gateway understands. It would drop the other fields, and be sent them for ever.
pub fn network_for_outdated(wanted: &SiteNetwork) -> SiteNetwork {
    SiteNetwork {
        servers: Vec::new(),
        host_services: Vec::new(),
        node_names: Vec::new(),
        sleep: None,
        ..wanted.clone()
    }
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
    fn a_pod_is_replaced_only_when_every_vm_can_move_without_a_reboot() {
        let idle = vm("Running", &json!({}));
        assert_eq!(as_far_as_vms_allow(&[&idle], true), PodReplacement::Now);
        let busy = ["Booting", "Paused", "Restoring"].map(|state| vm(state, &json!({})));
        for other in busy.iter().chain([&vm("Running", &json!({"hibernated": true}))]) {
            let replacement = as_far_as_vms_allow(&[&idle, other], true);
            assert_eq!(replacement, PodReplacement::Later, "{other:?}");
            assert_eq!(replacement.closes_private_ports(), None);
        }
    }

    #[test]
    fn private_ports_close_while_an_outdated_pod_cannot_be_replaced() {
        for (vm, has_room, obstacle) in [
            (vm("Unresponsive", &json!({})), true, "n is halted or does not answer"),
            (vm("Paused", &json!({"halt": "Pause"})), true, "n is halted or does not answer"),
            (vm("Running", &json!({})), false, "too little free disk space"),
        ] {
            let cause = as_far_as_vms_allow(&[&vm], has_room).closes_private_ports().unwrap();
            assert!(cause.contains(obstacle), "{cause}");
        }
    }

    #[test]
    fn clusters_move_one_after_another() {
        let last = LastMove::default();
        assert_eq!([last.try_next(), last.try_next()], [true, false]);
    }

    #[test]
    fn a_gateway_of_the_first_release_is_outdated() {
        let report =
            json!({"instance": "i", "network": null, "egress_problem": null, "ports": [], "failing_api_servers": []});
        assert!(from_value::<Report>(report).unwrap().is_outdated());
    }
}
