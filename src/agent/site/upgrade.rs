//! When to replace a gateway of an earlier release, and what it can be asked to do until then.
//!
//! A new gateway pauses the cluster's VMs on this host, which move to it by way of their saved memory. A VM that cannot be
//! saved is rebooted instead, and an upgrade must reboot none. So the old gateway stays until all of them can move.

use std::{
    net::IpAddr,
    sync::Mutex,
    time::{Duration, Instant},
};

use ipnet::IpNet;

use crate::{
    agent::{Agent, Result, cluster_uid},
    api::{
        node_vm::{NodeVM, VmState},
        site::{ClusterSite, NamedServer, SiteNetwork},
        units::Size,
    },
    gateway::Report,
    host::capacity,
    k8s::controller::lock,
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
    if !gateway.is_outdated() {
        return Ok(false);
    }
    let on_host = agent.vms.state_filter(|vm| vm.spec.host == agent.host && !vm.is_at_rest());
    let own = Vec::from_iter(on_host.iter().filter(|vm| cluster_uid(&***vm) == cluster_uid(site)));
    if own.is_empty() {
        // The operator replaces no Pod of a cluster at rest, and would then do so in the middle of its start.
        return Ok(agent.platform.replaces_gateways());
    }
    // Room for every VM of the host, since another cluster may still be moving.
    let needed: Size = on_host.iter().map(|vm| vm.spec.machine.memory).chain([agent.settings.disk_reserve]).sum();
    let is_safe = own.iter().all(|vm| can_move(vm)) && capacity::free_disk(&agent.folders.state)? >= needed;
    let is_announced = site.status.as_ref().is_some_and(|status| status.outdated);
    Ok(is_safe && (is_announced || agent.last_gateway_move.try_next()))
}

/// The part of `wanted` that an outdated gateway understands.
///
/// Such a gateway closes only whole addresses. So it closes the host's, unless that might cut off a named server.
pub fn network_for_outdated(wanted: &SiteNetwork, host_addresses: &[IpNet]) -> SiteNetwork {
    let known = SiteNetwork { servers: Vec::new(), host_services: Vec::new(), ..wanted.clone() };
    let closing = SiteNetwork { closed: [&known.closed[..], host_addresses].concat(), ..known.clone() };
    let is_elsewhere = |server: &NamedServer| {
        server.host.parse::<IpAddr>().is_ok_and(|address| !host_addresses.iter().any(|range| range.contains(&address)))
    };
    let keeps_resolvers = wanted.upstreams.iter().all(|server| closing.may_ask(*server) == known.may_ask(*server));
    if keeps_resolvers && wanted.servers.iter().all(is_elsewhere) { closing } else { known }
}

fn can_move(vm: &NodeVM) -> bool {
    let is_left_alone = vm.spec.halt.is_none() && !vm.spec.hibernated && vm.open_task().is_none();
    vm.state() == VmState::Running && vm.is_current() && is_left_alone && vm.spec.mounts.is_empty()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;
    use crate::api::addressing::DEFAULT_RANGES;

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
    fn a_gateway_that_reports_no_revision_is_outdated() {
        let mut report =
            json!({"instance": "i", "network": null, "egress_problem": null, "ports": [], "failing_api_servers": []});
        assert!(from_value::<Report>(report.clone()).unwrap().is_outdated());
        report["egress"] = json!({"reason": "Forwarding", "message": ""});
        assert!(from_value::<Report>(report).unwrap().is_outdated());
    }

    #[test]
    fn an_outdated_gateway_gets_no_field_that_it_would_drop_and_closes_the_host_if_nothing_named_is_there() {
        let host = ["192.0.2.7/32".parse().unwrap()];
        let cases = [
            ("http://198.51.100.1", "198.51.100.53", true),
            ("http://192.0.2.7:5000", "198.51.100.53", false),
            ("http://mirror.test", "198.51.100.53", false),
            ("http://198.51.100.1", "192.0.2.7", false),
            ("http://198.51.100.1", "127.0.0.53", false),
        ];
        for (mirror, resolver, closes) in cases {
            let plain = SiteNetwork { upstreams: vec![resolver.parse().unwrap()], ..SiteNetwork::open(DEFAULT_RANGES) };
            let servers = vec![NamedServer::of(mirror).unwrap()];
            let wanted = SiteNetwork { servers, host_services: vec![8080], ..plain.clone() };
            let closed = if closes { host.to_vec() } else { Vec::new() };
            assert_eq!(network_for_outdated(&wanted, &host), SiteNetwork { closed, ..plain }, "{mirror} {resolver}");
        }
    }
}
