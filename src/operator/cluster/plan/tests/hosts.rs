//! The healthy cluster on a host cluster, with its workers on a second host.

use super::*;
use crate::{
    api::{addressing::Slot, vm_host::Tombstone},
    operator::{Pods, facts::NodeFacts},
};

fn on_hosts(change: impl FnOnce(&mut Observed)) -> Plan {
    let mut observed = healthy();
    let pods = Pods {
        pod_image: "image".into(),
        pod_state_dir: "/state".into(),
        agent_service_account: "agent".into(),
        pod_image_pull_policy: None,
        pod_image_pull_secret: Vec::new(),
        pod_toleration: Vec::new(),
        pod_priority_class: None,
    };
    Arc::make_mut(&mut observed.settings).pods = Some(pods);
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
    let change = |step: &Step| match &step.action {
        Action::CreateVm(spec) => Some(format!("create {} on {}", spec.slot, spec.host)),
        Action::BeginDrain(vm, _) | Action::DeleteVm(vm) => Some(format!("remove {}", vm.spec.slot)),
        _ => None,
    };
    plan.steps.iter().filter_map(change).collect()
}

fn lose_second(observed: &mut Observed) {
    observed.hosts[1].presence = Presence::Lost;
    observed.nested.nodes.retain(|name, _| name == NODES[0]);
}

fn cordon(observed: &mut Observed, hosts: &[usize]) {
    for index in hosts {
        observed.hosts[*index].node = Some(NodeFacts { is_cordoned: true, ..NodeFacts::default() }.into());
    }
}

#[test]
fn a_lost_hosts_workers_go_all_at_once_and_none_while_it_is_only_their_agent_that_is_down() {
    assert_eq!(changes(&on_hosts(lose_second)), ["remove 1", "remove 2"]);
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
fn a_cordon_rolls_workers_only_if_they_have_somewhere_to_go_and_never_an_only_control_plane() {
    assert_eq!(changes(&on_hosts(|observed| cordon(observed, &[1]))), ["create 3 on host"]);
    for hosts in [&[0][..], &[0, 1, 2]] {
        assert_eq!(changes(&on_hosts(|observed| cordon(observed, hosts))), [""; 0]);
    }
}

#[test]
fn placement_is_not_ignored_on_bare_metal() {
    let plan = after(|observed| set_spec(observed, json!({"placement": {"policy": "Spread"}})));
    assert_says(&plan, "Stalled", "True PlacementUnavailable");
}
