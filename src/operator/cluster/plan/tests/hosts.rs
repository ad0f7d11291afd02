//! The healthy cluster on a host cluster, with its workers on a second host.

use super::*;
use crate::{
    api::{
        addressing::Slot,
        names::ProcessRole,
        node_vm::Halt,
        pool::RepairAction,
        upkeep::{EtcdMember, StorageServer},
        vm_host::Tombstone,
    },
    operator::{
        cluster::manifests,
        summaries::{NodeSummary, PodState, PodSummary, ServiceSummary},
    },
};

fn on_hosts(change: impl FnOnce(&mut Observed)) -> Plan {
    let mut observed = healthy();
    install_chart(&mut observed);
    let first = &mut observed.hosts[0];
    (first.status.is_node, first.node) = (true, Some(Arc::default()));
    first.status.accelerator = Some(crate::api::machine::Accelerator::Kvm);
    let hosts = ["host", "second", "third"].map(|name| Host { name: name.into(), ..first.clone() });
    observed.hosts = hosts.into();
    let mut site = (*observed.sites[0]).clone();
    site.spec.host = "second".into();
    observed.sites.push(site.into());
    (1..3).for_each(|slot| vm_mut(&mut observed, slot).spec.host = "second".into());
    change(&mut observed);
    plan(&observed)
}

/// What it does about nodes, by slot.
fn changes(plan: &Plan) -> Vec<String> {
    let change = |step: &PlannedAction| match &step.action {
        Action::CreateVm(spec) => Some(format!("create {} on {}", spec.slot, spec.host)),
        Action::BeginDrain(vm, _) | Action::DeleteVm(vm) => Some(format!("remove {}", vm.spec.slot)),
        Action::GiveUp(vm, ..) => Some(format!("give up {}", vm.spec.slot)),
        _ => None,
    };
    plan.actions.iter().filter_map(change).collect()
}

fn lose_second(observed: &mut Observed) {
    observed.hosts[1].presence = Presence::Lost;
    observed.nested.nodes.retain(|name, _| name == NODES[0]);
}

fn cordon(observed: &mut Observed, hosts: &[usize]) {
    for index in hosts {
        observed.hosts[*index].node = Some(NodeSummary { is_cordoned: true, ..NodeSummary::default() }.into());
    }
}

fn drain(observed: &mut Observed, hosts: &[usize]) {
    cordon(observed, hosts);
    hosts.iter().for_each(|index| observed.hosts[*index].is_draining = true);
}

#[test]
fn a_lost_hosts_workers_go_all_at_once_and_none_while_it_is_only_their_agent_that_is_down() {
    assert_eq!(changes(&on_hosts(lose_second)), ["give up 1", "give up 2"]);
    let working = on_hosts(|observed| observed.hosts[1].presence = Presence::Lost);
    assert_says(&working, "InfrastructureReady", "Unknown AgentSilent: the agent on second");
    let early = on_hosts(|observed| {
        lose_second(observed);
        observed.hosts[1].presence = Presence::Silent;
    });
    let forbidden = on_hosts(|observed| {
        lose_second(observed);
        Arc::make_mut(&mut observed.pools[0]).spec.template.repair.auto_repair = false;
    });
    for plan in [working, early, forbidden] {
        assert_eq!(changes(&plan), [""; 0]);
    }
}

#[test]
fn a_slot_with_a_tombstone_is_held_until_its_host_is_removed() {
    for (presence, expected) in [(Presence::Lost, "create 3 on second"), (Presence::Removed, "create 2 on second")] {
        let plan = on_hosts(|observed| {
            observed.vms.pop();
            observed.hosts[2].presence = presence;
            observed.hosts[2].tombstones.push(Tombstone { cluster_uid: None, slot: Some(Slot(2)) });
        });
        assert_eq!(changes(&plan), [expected]);
    }
}

#[test]
fn only_a_drain_rolls_workers_only_if_they_have_somewhere_to_go_and_never_an_only_control_plane() {
    assert_eq!(changes(&on_hosts(|observed| cordon(observed, &[1]))), [""; 0]);
    assert_eq!(changes(&on_hosts(|observed| drain(observed, &[1]))), ["give up 2"]);
    let next = on_hosts(|observed| {
        drain(observed, &[1]);
        give_up(observed, 2);
    });
    assert_eq!(changes(&next), ["create 3 on host"]);
    for hosts in [&[0][..], &[0, 1, 2]] {
        assert_eq!(changes(&on_hosts(|observed| drain(observed, hosts))), [""; 0]);
    }
}

fn set_node(observed: &mut Observed, index: usize, node: Value) {
    observed.hosts[index].node = Some(NodeSummary::of(&from_value(node).unwrap()).into());
}

fn set_pool(observed: &mut Observed, mut spec: Value) {
    (spec["clusterName"], spec["replicas"]) = (json!("demo"), json!(2));
    Arc::make_mut(&mut observed.pools[0]).spec = from_value(spec).unwrap();
}

fn new_pods(plan: &Plan) -> impl Iterator<Item = &manifests::WantedPod> {
    plan.actions.iter().filter_map(|step| if let Action::CreateHostPod(pod) = &step.action { Some(pod) } else { None })
}

#[test]
fn a_cordon_keeps_out_the_pods_of_a_cluster_that_wakes_but_not_of_one_in_service() {
    for has_slept in [false, true] {
        let plan =
            on_hosts(|observed| Arc::make_mut(&mut observed.cluster).status.as_mut().unwrap().has_slept = has_slept);
        let tolerate =
            new_pods(&plan).map(|pod| pod.placement.tolerations.iter().any(|it| it.key.ends_with("/unschedulable")));
        assert_eq!(Vec::from_iter(tolerate), [!has_slept; 5]);
    }
}

#[test]
fn a_packed_worker_follows_the_others_only_to_a_host_whose_taints_it_tolerates() {
    let cases = [
        (json!([]), "host"),
        (json!([{"key": "team", "value": "b"}]), "host"),
        (json!([{"key": "team", "value": "a", "effect": "NoExecute"}]), "host"),
        (json!([{"key": "team", "value": "a"}]), "second"),
        (json!([{"key": "team", "operator": "Exists"}]), "second"),
    ];
    for (tolerations, host) in cases {
        let plan = on_hosts(|observed| {
            observed.vms.pop();
            set_node(observed, 1, json!({"spec": {"taints": [{"key": "team", "value": "a", "effect": "NoSchedule"}]}}));
            set_pool(observed, json!({"placement": {"tolerations": tolerations}}));
        });
        assert_eq!(changes(&plan), [format!("create 2 on {host}")], "{tolerations}");
    }
}

#[test]
fn a_pool_gets_the_hosts_that_it_selects_for_what_only_they_can_do() {
    let plan = on_hosts(|observed| {
        observed.vms.truncate(1);
        observed.hosts[2].status.nests = true;
        (1..3).for_each(|index| set_node(observed, index, json!({"metadata": {"labels": {"a": "b"}}})));
        set_pool(
            observed,
            json!({"machine": {"nestedVirtualization": true}, "placement": {"nodeSelector": {"a": "b"}}}),
        );
    });
    assert_eq!(new_pods(&plan).find(|pod| pod.role() == ProcessRole::Vm(Slot(1))).unwrap().hosts, ["third"]);
}

#[test]
fn the_pod_of_a_worker_that_left_for_its_selector_does_not_draw_the_next_one_back() {
    let plan = on_hosts(|observed| {
        observed.vms.truncate(1);
        set_pool(observed, json!({"placement": {"nodeSelector": {"matches": "nothing"}}}));
        let (settings, mut next) = (observed.settings.pods.clone().unwrap(), observed.clone());
        set_pool(&mut next, json!({"placement": {"policy": "Spread"}}));
        let earlier = plan(&next);
        let wanted = new_pods(&earlier).find(|pod| pod.role() == ProcessRole::Vm(Slot(1))).unwrap();
        let mut pod = manifests::pod(&observed.cluster, "system", &settings, wanted);
        pod.metadata.creation_timestamp = Some(conditions::api_time(observed.now));
        let summary =
            PodSummary { node: Some("second".into()), state: PodState::Running, ..PodSummary::of(&pod).unwrap() };
        observed.pods.push(summary.into());
    });
    assert!(changes(&plan).is_empty() && actions(&plan).contains(&"DeleteHostPod".into()), "{:?}", actions(&plan));
}

/// Makes the three nodes a control plane, each on a host of its own.
fn spread_control_plane(observed: &mut Observed) {
    set_spec(observed, json!({"controlPlane": {"replicas": 3}, "placement": {"policy": "Spread"}}));
    observed.pools.clear();
    (vm_mut(observed, 1).spec.pool, vm_mut(observed, 2).spec.pool) = (None, None);
    vm_mut(observed, 2).spec.host = "third".into();
    let members =
        observed.vms.iter().map(|vm| EtcdMember { slot: vm.spec.slot, uid: vm.metadata.uid.clone().unwrap().into() });
    let machine = observed.vms[0].spec.machine.clone();
    let status = Arc::make_mut(&mut observed.cluster).status.as_mut().unwrap();
    (status.etcd_members, status.resolved.as_mut().unwrap().control_plane_machine) = (members.collect(), machine);
}

#[test]
fn a_member_on_a_lost_host_is_given_up_only_for_a_successor_or_if_the_host_is_removed() {
    let cases = [(Presence::Lost, false, 0), (Presence::Lost, true, 1), (Presence::Removed, false, 1)];
    for (presence, has_spare_host, leaving) in cases {
        let plan = on_hosts(|observed| {
            spread_control_plane(observed);
            observed.hosts.extend(has_spare_host.then_some(Host { name: "spare".into(), ..observed.hosts[0].clone() }));
            observed.hosts[1].presence = presence;
            observed.nested.nodes.remove(NODES[1]);
        });
        assert_eq!(changes(&plan), vec!["give up 1"; leaving], "{presence:?}");
    }
}

#[test]
fn the_volumes_server_outlasts_its_lost_host_unless_that_is_removed_or_the_user_gives_the_volumes_up() {
    let cases = [
        (Presence::Lost, None, false),
        (Presence::Lost, Some(RepairAction::Replace), true),
        (Presence::Removed, None, true),
    ];
    for (presence, action, goes) in cases {
        let plan = on_hosts(|observed| {
            spread_control_plane(observed);
            observed.hosts[1].presence = presence;
            observed.nested.nodes.remove(NODES[1]);
            give_up(observed, 1);
            let now = observed.now.to_string();
            vm_mut(observed, 1).metadata.annotations.as_mut().unwrap().insert(DRAINING_SINCE.into(), now);
            let cluster = Arc::make_mut(&mut observed.cluster);
            cluster.spec.control_plane.repair.repair_action = action;
            let status = cluster.status.as_mut().unwrap();
            status.etcd_members.remove(1);
            status.storage_server = Some(StorageServer { slot: Slot(1), ..Default::default() });
            // The spare host for its successor.
            observed.hosts.push(Host { name: "spare".into(), ..observed.hosts[0].clone() });
        });
        assert_eq!(changes(&plan).contains(&"remove 1".into()), goes, "{presence:?} {action:?}");
        if !goes {
            assert_says(&plan, "NodesReady", "False VolumesUnavailable");
        }
    }
}

#[test]
fn the_registry_is_dialled_at_the_node_that_serves_it_whose_slot_every_gateway_knows() {
    let plan = on_hosts(|observed| {
        spread_control_plane(observed);
        let cluster = Arc::make_mut(&mut observed.cluster);
        cluster.spec.workloads = from_value(json!({"registries": {"local": {}}})).unwrap();
        cluster.status.as_mut().unwrap().storage_server = Some(StorageServer { slot: Slot(2), ..Default::default() });
    });
    let site =
        plan.actions.iter().find_map(|it| if let Action::UpdateSite(site) = &it.action { Some(site) } else { None });
    assert_eq!(site.unwrap().spec.network.control_plane_slots.len(), 3);
    assert_eq!(site.unwrap().spec.ports[0].slots, Some(vec![Slot(2)]));
}

#[test]
fn a_node_ports_address_changes_only_when_its_host_is_lost() {
    for (presence, expected) in
        [(Presence::Silent, "https://192.0.2.0:30000"), (Presence::Lost, "https://192.0.2.1:30000")]
    {
        let plan = on_hosts(|observed| {
            spread_control_plane(observed);
            for index in 0..3 {
                let addresses = json!([{"type": "InternalIP", "address": format!("192.0.2.{index}")}]);
                set_node(observed, index, json!({"status": {"addresses": addresses}}));
            }
            let cluster = Arc::make_mut(&mut observed.cluster);
            cluster.spec.expose = from_value(json!({"type": "NodePort"})).unwrap();
            cluster.status.as_mut().unwrap().external_endpoint = Some("https://192.0.2.0:30000".into());
            let service = ServiceSummary::of(&manifests::service(cluster, "system", &[]));
            observed.service = Some(ServiceSummary { node_ports: Some([30000, 30001]), ..service }.into());
            observed.hosts[0].presence = presence;
        });
        assert_eq!(plan.report.unwrap().0.external_endpoint.unwrap(), expected);
    }
}

#[test]
fn a_stop_goes_on_without_a_lost_host_and_is_over_once_that_is_removed() {
    let stop = |presence: Presence, is_down: bool| {
        on_hosts(|observed| {
            set_spec(observed, json!({"powerState": "Stopped"}));
            observed.hosts[1].presence = presence;
            if is_down {
                vm_mut(observed, 0).spec.halt = Some(Halt::Shutdown);
                vm_mut(observed, 0).status.as_mut().unwrap().state = VmState::Stopped;
            }
        })
    };
    let halts_first = |plan: Plan| {
        plan.actions.iter().any(|it| matches!(&it.action, Action::SetHalt(vm, _) if vm.is_control_plane()))
    };
    assert!(!halts_first(stop(Presence::Silent, false)) && halts_first(stop(Presence::Lost, false)));
    assert_says(&stop(Presence::Lost, true), "Stopped", "Unknown AgentSilent");
    assert_says(&stop(Presence::Removed, true), "Stopped", "True");
}

#[test]
fn placement_is_not_ignored_on_bare_metal() {
    let plan = after(|observed| set_spec(observed, json!({"placement": {"policy": "Spread"}})));
    assert_says(&plan, "Stalled", "True PlacementUnavailable");
}
