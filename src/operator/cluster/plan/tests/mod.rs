//! Situations, each a change to one healthy three-node cluster.

mod certificates;
mod dns_health;
mod egress;
mod forks;
mod guests;
mod health;
mod hosts;
mod kept_disks;
mod nodes;
mod ports;
mod power;
mod repair;
mod simulation;
mod tenancy;
mod trace;
mod whole;
mod workloads;

use std::{collections::BTreeMap, sync::Arc};

use serde_json::{Value, from_value, json};

use super::{Action, Plan, PlannedAction};
use crate::{
    api::{
        SignedDuration, Timestamp,
        addressing::DEFAULT_RANGES,
        conditions,
        image::NodeImageInfo,
        names::{DRAINING_SINCE, GIVEN_UP, OPERATOR_FINALIZER},
        node_vm::{NodeVM, TaskKind, TaskState, VmState},
        quota::Usage,
        site::SiteNetwork,
    },
    kubeadm::kubeconfig::LOOPBACK_NAMES,
    nested::{
        ApiState, DrainState, PodView, View,
        addons::Addon,
        dns::{self, Check, CheckResult, Failure, NodeProbe},
    },
    operator::{
        Policy, Settings,
        cluster::observe::{Host, Observed, TaskSecret},
        hosts::Presence,
        summaries::SecretState,
    },
};

const NODES: [&str; 3] = ["control-plane-0", "worker-1", "worker-2"];

fn plan(observed: &Observed) -> Plan {
    let plan = super::plan(observed);
    trace::record(observed, &plan);
    plan
}

fn object<T: serde::de::DeserializeOwned>(kind: &str, name: &str, spec: Value, status: Value) -> Arc<T> {
    let metadata = json!({"name": name, "uid": name, "generation": 1, "finalizers": [OPERATOR_FINALIZER]});
    let api_version = if kind == "Node" { "v1" } else { "nestkube.dev/v1alpha1" };
    Arc::new(
        from_value(
            json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec, "status": status}),
        )
        .unwrap(),
    )
}

fn vm(slot: usize) -> Arc<NodeVM> {
    let spec = json!({
        "clusterName": "demo", "host": "host", "slot": slot, "nodeName": NODES[slot], "accelerator": "KVM",
        "pool": (slot > 0).then(|| json!({"name": "pool", "uid": "pool"})),
        "machine": {"cpus": 2, "memory": "2Gi", "disk": "20Gi"}, "image": NodeImageInfo::example().id,
        "task": {"id": "first", "type": if slot == 0 { "Init" } else { "Join" }, "secretName": "task-first", "attempt": 1,
            "certSANs": if slot == 0 { &LOOPBACK_NAMES[..] } else { &[] }},
    });
    let status = json!({"observedGeneration": 1, "state": "Running", "address": "a", "task": {"id": "first", "state": "Succeeded", "step": ""}});
    object("NodeVM", &format!("demo-{slot}"), spec, status)
}

fn pod(name: &str, slot: usize) -> PodView {
    let address = Some([10, 244, slot as u8, 2].into());
    PodView { name: name.into(), uid: name.into(), node: NODES[slot].into(), address, ready: true, waiting: None }
}

fn name_service() -> Option<String> {
    Some(SiteNetwork::open(DEFAULT_RANGES).name_service())
}

/// Gives every node a passing result for every check.
fn probe(observed: &mut Observed) {
    let settings = dns::Settings {
        ranges: DEFAULT_RANGES,
        domain: String::new(),
        check_names: Vec::new(),
        name_service: name_service(),
        first_proof: false,
        own_cni: false,
    };
    let passed = |check| CheckResult { check, failure: None, seconds: 0.0 };
    let results = Check::all(&settings, &observed.nested.dns_pods).into_iter().map(passed).collect();
    let probe = NodeProbe { at: Some(observed.now), results, name_service: name_service(), silence: None };
    observed.nested.probes = NODES.iter().map(|node| (node.to_string(), probe.clone())).collect();
}

fn healthy() -> Observed {
    let (now, image) = (Timestamp::from_second(1_800_000_000).unwrap(), NodeImageInfo::example());
    let mut network = json!(DEFAULT_RANGES);
    (network["egress"], network["controlPlaneSlots"]) = (json!("Allow"), json!([0]));
    network["nodeNames"] = json!(NODES);
    let site = json!({"clusterName": "demo", "host": "host", "network": network, "accessSecretName": "access"});
    let site_status = json!({"observedGeneration": 1, "ready": true, "accessInstalled": true, "apiAddress": "127.0.0.1:1", "accessAddress": "127.0.0.1:2", "nameService": name_service()});
    let addons = [
        Addon::admin_access(&"demo".into()),
        Addon::dns_probe(&image, false),
        Addon::node_service(),
        Addon::storage(true),
        Addon::dns_service(&DEFAULT_RANGES),
        Addon::coredns(&image, &DEFAULT_RANGES, "cluster.local", 2),
    ];
    let node = |name: &str| {
        (name.to_owned(), object("Node", name, json!({}), json!({"conditions": [{"type": "Ready", "status": "True"}]})))
    };
    let mut observed = Observed {
        now,
        entropy: "entropy".into(),
        cluster: object(
            "LocalCluster",
            "demo",
            json!({}),
            json!({"caHash": "hash", "initializedAt": now, "firstReadyAt": now}),
        ),
        pools: vec![object("NodePool", "pool", json!({"clusterName": "demo", "replicas": 2}), Value::Null)],
        shorthand_pool: None,
        origin: None,
        faults: Vec::new(),
        vms: (0..3).map(vm).collect(),
        sites: vec![object("ClusterSite", "demo.host", site, site_status)],
        hosts: vec![Host {
            name: "host".into(),
            presence: Presence::Alive,
            node: None,
            is_draining: false,
            tombstones: Vec::new(),
            status: from_value(json!({"architecture": "x86_64", "images": [image]})).unwrap(),
        }],
        keys: SecretState::Ours("hash".into()),
        kubeconfig: SecretState::Ours("https://127.0.0.1:1 v2".into()),
        task_secrets: Vec::new(),
        sources: Default::default(),
        file_obstacles: Default::default(),
        nested: View {
            api: ApiState::Answering,
            nodes: NODES.map(node).into(),
            dns_pods: vec![pod("coredns-a", 0), pod("coredns-b", 1)],
            probe_pods: (0..3).map(|slot| pod("probe", slot)).collect(),
            addons: addons.iter().map(|addon| (addon.name.into(), addon.digest())).collect(),
            probed: true,
            ..View::default()
        },
        nested_for: std::time::Duration::ZERO,
        settings: Arc::new(Settings::on_bare_metal(Policy::default())),
        pods: Vec::new(),
        service: None,
        private_service: None,
        pod_addresses: Default::default(),
        closed: Vec::new(),
        refusal: None,
        quotas: Vec::new(),
        granted: None,
        granted_to_others: Usage::default(),
        snapshot_size: None,
    };
    probe(&mut observed);
    // The Nodes get their labels, taints and subnets from the plan itself.
    for step in plan(&observed).actions {
        let Action::PatchNode(node, patch) = step.action else { panic!("{step:?}") };
        let node = Arc::make_mut(observed.nested.nodes.get_mut(node.metadata.name.as_ref().unwrap()).unwrap());
        k8s_openapi::DeepMerge::merge_from(node, from_value(patch).unwrap());
    }
    store_status(&mut observed);
    observed
}

fn install_chart(observed: &mut Observed) {
    let pods = crate::operator::Pods {
        pod_image: "image".into(),
        pod_state_dir: "/state".into(),
        agent_service_account: "agent".into(),
        pod_image_pull_policy: None,
        pod_image_pull_secret: Vec::new(),
        pod_toleration: Vec::new(),
        pod_priority_class: None,
        pod_cpu_overcommit: 10,
        default_quota: Default::default(),
    };
    Arc::make_mut(&mut observed.settings).pods = Some(pods);
}

fn store_status(observed: &mut Observed) {
    let plan = plan(observed);
    observed.granted = plan.granted;
    Arc::make_mut(&mut observed.cluster).status = Some(plan.report.unwrap().0);
}

fn after(change: impl FnOnce(&mut Observed)) -> Plan {
    let mut observed = healthy();
    change(&mut observed);
    plan(&observed)
}

fn set_spec(observed: &mut Observed, spec: Value) {
    Arc::make_mut(&mut observed.cluster).spec = from_value(spec).unwrap();
}

fn vm_mut(observed: &mut Observed, slot: usize) -> &mut NodeVM {
    Arc::make_mut(&mut observed.vms[slot])
}

fn give_up(observed: &mut Observed, slot: usize) {
    vm_mut(observed, slot)
        .metadata
        .annotations
        .get_or_insert_default()
        .insert(GIVEN_UP.into(), "its host is drained".into());
}

/// Stores each task that the plan sets, as having come to `state`.
fn run_tasks(observed: &mut Observed, state: TaskState) -> usize {
    let mut steps = plan(observed).actions;
    // A change of the proxy also goes to the gateway.
    steps.retain(|step| !matches!(step.action, Action::UpdateSite(_)));
    for step in &steps {
        let Action::SetTask(vm, task) = &step.action else { panic!("{step:?}") };
        let vm = vm_mut(observed, vm.spec.slot.0.into());
        let report = vm.status.as_mut().unwrap().task.as_mut().unwrap();
        (report.id, report.state, vm.spec.task) = (task.id.clone(), state, Some(task.clone()));
        let outcomes = vm.outcomes_with(vm.task_status());
        vm.status.as_mut().unwrap().task_outcomes = outcomes;
    }
    observed.entropy += "more";
    steps.len()
}

/// Lets the task that is due fail on every node three times, with the pauses between the tries.
fn fail_three_times(observed: &mut Observed) {
    for pause in [0, 30, 60] {
        observed.now += SignedDuration::from_secs(pause);
        probe(observed);
        assert_eq!(run_tasks(observed, TaskState::Failed), 3);
    }
}

fn fail(observed: &mut Observed, node: &str, label: &str, failure: &Failure) {
    let results = &mut observed.nested.probes.get_mut(node).unwrap().results;
    results
        .iter_mut()
        .filter(|result| result.check.label() == label)
        .for_each(|result| result.failure = Some(failure.clone()));
}

#[track_caller]
fn assert_says(plan: &Plan, kind: &str, start: &str) {
    let condition = conditions::find(&plan.report.as_ref().unwrap().0.conditions, kind).unwrap();
    let said = format!("{} {}: {}", condition.status, condition.reason, condition.message);
    assert!(said.starts_with(start), "{kind} is {said}");
}

fn actions(plan: &Plan) -> Vec<String> {
    plan.actions.iter().map(|step| crate::k8s::crash::variant(&step.action)).collect()
}
