//! A record of every plan that the tests make, to show that a refactoring of the planner changes nothing.
//!
//! `NESTKUBE_TRACE=FOLDER` writes a text file for each test and for each history of the simulation. Record one folder
//! before a change and another after it, and compare them with `diff -r`. Actions are sorted, since the operator runs
//! them in no particular order.

use std::{cell::RefCell, fs::File, io::Write, path::PathBuf, sync::LazyLock};

use kube::ResourceExt;

use super::*;
use crate::{
    api::addressing::Slot,
    nested::Applying,
    operator::{cluster::manifests::Occupant, problem::Problem},
};

static FOLDER: LazyLock<Option<PathBuf>> = LazyLock::new(|| std::env::var_os("NESTKUBE_TRACE").map(PathBuf::from));

thread_local!(static FILE: RefCell<Option<File>> = const { RefCell::new(None) });

pub fn is_on() -> bool {
    FOLDER.is_some()
}

/// Sends this thread's further plans to a file of this name.
pub fn begin(name: &str) {
    if let Some(folder) = &*FOLDER {
        std::fs::create_dir_all(folder).unwrap();
        FILE.set(Some(File::create(folder.join(name)).unwrap()));
    }
}

/// Runs `work` without recording it, for a fixture that is made once by whichever thread needs it first.
pub fn untraced<T>(work: impl FnOnce() -> T) -> T {
    let file = FILE.replace(is_on().then(|| tempfile::tempfile().unwrap()));
    let result = work();
    FILE.set(file);
    result
}

/// An action with all that it writes, and none of the object that it was planned from.
pub fn describe(action: &Action) -> String {
    let (name, details) = match action {
        Action::AddFinalizer => ("AddFinalizer", Value::Null),
        Action::Release => ("Release", Value::Null),
        Action::Expire => ("Expire", Value::Null),
        Action::CreateSnapshot(it) => ("CreateSnapshot", json!([it.name_any(), it.spec])),
        Action::PatchSpec(patch) => ("PatchSpec", patch.clone()),
        Action::CreateKeys => ("CreateKeys", Value::Null),
        Action::CopyKeys(snapshot) => ("CopyKeys", json!(snapshot.name_any())),
        Action::WriteKubeconfig { endpoints, mark } => ("WriteKubeconfig", json!([endpoints, mark])),
        Action::CreateAccessSecret { name, recipient } => ("CreateAccessSecret", json!([name, recipient])),
        Action::CreateTaskSecret { task, cluster: it, node, recipient } => {
            let cluster = json!([it.name, it.resolved, it.registry_config.digest(), it.image.id, it.accelerator]);
            let node = json!([node.name, node.taints, node.mounts, node.peers, node.serves_storage, node.cert_sans]);
            ("CreateTaskSecret", json!([task, cluster, node, recipient]))
        }
        Action::DeleteTaskSecret { name, join } => ("DeleteTaskSecret", json!([name, join])),
        Action::CreateSite(spec) => ("CreateSite", json!(spec)),
        Action::UpdateSite(site) => ("UpdateSite", json!(site.spec)),
        Action::DeleteSite(site) => ("DeleteSite", json!(site.name_any())),
        Action::CreatePool(spec) => ("CreatePool", json!(spec)),
        Action::CopyPool(name, spec) => ("CopyPool", json!([name, spec])),
        Action::UpdatePool(pool) => ("UpdatePool", json!([pool.name_any(), pool.annotations(), pool.spec])),
        Action::DeletePool(pool) => ("DeletePool", json!(pool.name_any())),
        Action::CreateVm(spec) => ("CreateVm", json!(spec)),
        Action::SetTask(vm, task) => ("SetTask", json!([vm.spec.node_name, task])),
        Action::SetHibernated(vm, wanted) => ("SetHibernated", json!([vm.spec.node_name, wanted])),
        Action::SetHalt(vm, halt) => ("SetHalt", json!([vm.spec.node_name, halt])),
        Action::SetImpairments(vm, all) => ("SetImpairments", json!([vm.spec.node_name, all])),
        Action::Reset(vm, id) => ("Reset", json!([vm.spec.node_name, id])),
        Action::MarkForReplacement(vm) => ("MarkForReplacement", json!(vm.spec.node_name)),
        Action::BeginDrain(vm, since) => ("BeginDrain", json!([vm.spec.node_name, since])),
        Action::GiveUp(vm, cause, since) => ("GiveUp", json!([vm.spec.node_name, cause, since])),
        Action::DeleteVm(vm) => ("DeleteVm", json!(vm.spec.node_name)),
        Action::DiscardDisk(disk) => ("DiscardDisk", json!(disk)),
        Action::CreateHostPod(pod) => {
            let occupant = match &pod.occupant {
                Occupant::Gateway { is_entrance } => json!(is_entrance),
                Occupant::Vm { slot, group, machine, accelerator } => json!([slot, group, machine, accelerator]),
            };
            ("CreateHostPod", json!([occupant, pod.hosts, pod.placement]))
        }
        Action::DeleteHostPod(pod) => ("DeleteHostPod", json!(pod.name)),
        Action::SetEntrance(pod, is_entrance) => ("SetEntrance", json!([pod.name, is_entrance])),
        Action::WriteService { ports } => ("WriteService", json!(ports)),
        Action::WritePrivateService { ports } => ("WritePrivateService", json!(ports)),
        Action::DeletePrivateService => ("DeletePrivateService", Value::Null),
        Action::ApplyAddon(addon) => ("ApplyAddon", json!([addon.name, addon.digest()])),
        Action::ApplyManifests => ("ApplyManifests", Value::Null),
        Action::ForgetManifests => ("ForgetManifests", Value::Null),
        Action::GiveAddress(key, address) => ("GiveAddress", json!([key.parts(), address])),
        Action::PatchNode(node, patch) => ("PatchNode", json!([node.name_any(), patch])),
        Action::DeleteNode(node) => ("DeleteNode", json!(node.name_any())),
        Action::DeletePod(pod) => ("DeletePod", json!(pod.name)),
    };
    format!("{name} {details}")
}

fn describe_problem(problem: &Option<Problem>) -> Value {
    json!(problem.as_ref().map(|it| json!([it.stalled, it.verdict.reason.as_str(), it.verdict.message])))
}

fn describe_plan(observed: &Observed, plan: &Plan) -> Vec<String> {
    let mut lines = Vec::from_iter(plan.actions.iter().map(|step| {
        let event = step.event.as_ref().map(|event| json!([event.warning, event.reason, event.note]));
        format!("action {}, event {}", describe(&step.action), json!(event))
    }));
    lines.sort();
    lines.push(format!("wake {}, granted {}", json!(plan.wake), json!(plan.granted)));
    if let Some(link) = &plan.session {
        let (endpoint, config) = (&link.endpoint, &link.config);
        let dns = json!([config.dns.check_names, config.dns.name_service, config.dns.first_proof, config.dns.own_cni]);
        lines
            .push(format!("session {}", json!([endpoint, dns, config.draining, config.lost_volumes, config.changing])));
    }
    if let Some((status, nodes)) = &plan.report {
        let is_new = observed.cluster.status.as_ref() != Some(status);
        lines.push(format!("status {}", if is_new { json!(status) } else { json!("unchanged") }));
        lines.push(format!("pools {}, obstacle {}", json!(nodes.pools), describe_problem(&nodes.obstacle)));
        for node in &nodes.nodes {
            let facts = json!([node.pool, node.leaving, node.ready, node.up_to_date, describe_problem(&node.problem)]);
            lines.push(format!("node {} {facts}", node.name));
        }
    }
    lines
}

pub fn record(observed: &Observed, plan: &Plan) {
    if !is_on() {
        return;
    }
    if FILE.with_borrow(Option::is_none) {
        begin(std::thread::current().name().unwrap().rsplit("::").next().unwrap());
    }
    let text = format!("== {}\n{}\n", observed.now, describe_plan(observed, plan).join("\n"));
    FILE.with_borrow_mut(|file| file.as_mut().unwrap().write_all(text.as_bytes()).unwrap());
}

fn merge(target: &mut Value, patch: Value) {
    match (target, patch) {
        (Value::Object(target), Value::Object(patch)) => {
            patch.into_iter().for_each(|(key, value)| merge(target.entry(key).or_insert(Value::Null), value));
        }
        (target, patch) => *target = patch,
    }
}

fn patch_spec(observed: &mut Observed, patch: Value) {
    let mut spec = json!(observed.cluster.spec);
    merge(&mut spec, patch);
    set_spec(observed, spec);
}

fn add_quota(observed: &mut Observed, spec: Value) {
    observed.quotas.push(object("LocalClusterQuota", "variation", spec, Value::Null));
}

fn add_stray_dns_pod(observed: &mut Observed) {
    let Some(vm) = observed.vms.iter().find(|vm| vm.spec.slot == Slot::FIRST) else { return };
    let (node, address) = (vm.spec.node_name.clone(), Some([10, 88, 0, 2].into()));
    observed.nested.dns_pods.push(PodView { node, address, ready: false, ..pod("stray", 0) });
}

/// What the simulation does not model, as changes to what the operator observes.
const VARIATIONS: [fn(&mut Observed); 22] = [
    |it| patch_spec(it, json!({"registries": {"local": {}}})),
    |it| patch_spec(it, json!({"proxy": {"httpProxy": "http://proxy.test:3128"}})),
    |it| patch_spec(it, json!({"expose": {"type": "NodePort"}})),
    |it| patch_spec(it, json!({"network": {"hostServices": [{"port": 5432}]}})),
    |it| patch_spec(it, json!({"placement": {"nodeSelector": {"disk": "fast"}}})),
    |it| patch_spec(it, json!({"ttl": "1s"})),
    |it| patch_spec(it, json!({"ttl": "1s", "expiryAction": "Hibernate"})),
    |it| patch_spec(it, json!({"controlPlane": {"drainTimeout": "20s"}, "workers": {"drainTimeout": "20s"}})),
    |it| patch_spec(it, json!({"workers": {"replicas": 250}})),
    |it| patch_spec(it, json!({"kubernetesVersion": "v1.30.1"})),
    |it| {
        patch_spec(it, json!({"expose": {"type": "LoadBalancer"}}));
        add_quota(it, json!({"loadBalancers": 0}));
    },
    |it| {
        patch_spec(it, json!({"powerState": "Hibernated"}));
        add_quota(it, json!({"disk": "1Gi"}));
    },
    |it| {
        patch_spec(it, json!({"dns": {"upstreams": ["192.0.2.53"]}}));
        it.closed = vec!["192.0.2.0/24".parse().unwrap()];
    },
    |it| add_quota(it, json!({"maxTTL": "1h"})),
    |it| it.sources.logins = Err("the Secret is missing".into()),
    |it| it.sources.manifests = Ok(Some("digest".into())),
    |it| it.nested.manifests = Some(Applying { digest: "digest".into(), outcome: None }),
    |it| it.nested.lost_volumes = Some(vec!["default/claim".into()]),
    |it| it.keys = SecretState::Foreign,
    |it| it.refusal = Some("a webhook says no".into()),
    |it| (it.nested.api, it.nested_for) = (ApiState::Connecting, Default::default()),
    add_stray_dns_pod,
];

/// Also records the plan for one variation of `observed`. That plan is not carried out.
pub fn record_a_variation(observed: &Observed) {
    if is_on() {
        let mut varied = observed.clone();
        VARIATIONS[observed.entropy.bytes().map(usize::from).sum::<usize>() % VARIATIONS.len()](&mut varied);
        plan(&varied);
    }
}
