//! The names in the API servers' certificates.

use super::*;
use crate::{
    api::{ids::ApiUrl, node_vm::Task},
    operator::cluster::plan::infrastructure::cert_sans,
};

/// The one task that the next plan sets.
fn next_task(observed: &Observed) -> Task {
    let tasks = plan(observed).actions.into_iter().filter_map(|step| match step.action {
        Action::SetTask(_, task) => Some(task),
        _ => None,
    });
    let [task] = Vec::from_iter(tasks).try_into().unwrap();
    task
}

#[test]
fn the_names_are_loopback_the_host_of_each_kubeconfig_and_the_users_each_once() {
    let spec = from_value(json!({"certSANs": ["*.example.com", "2001:DB8:0::7", "localhost"]})).unwrap();
    let wanted = |urls: Value| cert_sans(&spec, &from_value::<Vec<ApiUrl>>(urls).unwrap()).map(|names| names.join(" "));
    assert_eq!(wanted(json!([])), None);
    assert_eq!(
        wanted(json!(["https://[2001:db8::7]:1"])).unwrap(),
        "*.example.com 127.0.0.1 2001:db8::7 ::1 localhost"
    );
    assert_eq!(
        wanted(json!(["https://a.system.svc:6443", "https://192.0.2.7:1"])).unwrap(),
        "*.example.com 127.0.0.1 192.0.2.7 2001:db8::7 ::1 a.system.svc localhost"
    );
}

#[test]
fn each_change_of_names_is_one_new_task_and_holds_ready_back() {
    let (mut observed, mut ids) = (healthy(), std::collections::BTreeSet::new());
    for names in [json!(["a.test"]), json!([]), json!(["a.test"])] {
        set_spec(&mut observed, json!({"certSANs": names}));
        let task = next_task(&observed);
        assert_eq!(task.cert_sans.contains(&"a.test".into()), names != json!([]));
        assert!(task.sets_cert_sans && task.id.len() <= 63 && ids.insert(task.id), "a guest runs each id once");
        assert_eq!(run_tasks(&mut observed, TaskState::Running), 1);
        assert_says(&plan(&observed), "Ready", "False UpdatingNodes: setting the names");
        assert_eq!(json!(plan(&observed).report.unwrap().0.phase), "Updating");

        vm_mut(&mut observed, 0).status.as_mut().unwrap().task.as_mut().unwrap().state = TaskState::Succeeded;
        assert_says(&plan(&observed), "Ready", "True");
        assert!(plan(&observed).actions.is_empty());
    }
}

#[test]
fn a_failed_change_is_tried_again_without_the_api_and_is_not_undone_by_taking_the_name_back() {
    let mut observed = healthy();
    set_spec(&mut observed, json!({"certSANs": ["a.test"]}));
    assert_eq!([TaskState::Failed; 2].map(|state| run_tasks(&mut observed, state)), [1, 0]);
    assert_says(&plan(&observed), "Ready", "False TaskFailed");
    observed.nested = View { api: ApiState::Failing("refused".into()), ..View::default() };
    observed.now += SignedDuration::from_mins(1);
    assert_eq!(next_task(&observed).attempt, 2);
    set_spec(&mut observed, json!({}));
    assert_eq!(next_task(&observed).cert_sans, LOOPBACK_NAMES);
}

#[test]
fn a_failed_renewal_gets_its_next_try_although_the_names_differ() {
    let mut observed = healthy();
    vm_mut(&mut observed, 0).spec.task.as_mut().unwrap().cert_sans.clear();
    observed.now += SignedDuration::from_hours(300 * 24);
    Arc::make_mut(&mut observed.cluster).status = Some(plan(&observed).report.unwrap().0);
    assert_eq!([TaskState::Failed; 3].map(|state| run_tasks(&mut observed, state)), [3, 1, 0]);
    observed.now += SignedDuration::from_mins(1);
    assert_eq!(run_tasks(&mut observed, TaskState::Running), 3);
    let task = observed.vms[0].spec.task.as_ref().unwrap();
    assert_eq!((task.attempt, task.sets_cert_sans), (2, false));
}

#[test]
fn other_tasks_go_first_and_keep_the_record_of_the_names() {
    let mut observed = healthy();
    set_spec(&mut observed, json!({"certSANs": ["a.test"], "proxy": {"httpProxy": "http://proxy"}}));
    assert_eq!([TaskState::Failed; 3].map(|state| run_tasks(&mut observed, state)), [3, 1, 0]);
    assert_says(&plan(&observed), "Ready", "False");
    observed.now += SignedDuration::from_mins(1);
    set_spec(&mut observed, json!({"certSANs": ["a.test"]}));
    assert_eq!([TaskState::Succeeded; 3].map(|state| run_tasks(&mut observed, state)), [3, 1, 0]);
    set_spec(&mut observed, json!({"certSANs": ["a.test"], "proxy": {"httpProxy": "http://proxy"}}));
    assert_eq!([TaskState::Succeeded; 2].map(|state| run_tasks(&mut observed, state)), [3, 0]);
}

#[test]
fn a_cluster_of_the_first_release_gets_a_new_kubeconfig_and_certificate_and_nothing_else() {
    let mut observed = healthy();
    vm_mut(&mut observed, 0).spec.task.as_mut().unwrap().cert_sans.clear();
    observed.kubeconfig = SecretState::Ours("https://127.0.0.1:1".into());
    assert_eq!(actions(&plan(&observed)), ["WriteKubeconfig", "SetTask"]);
    // That release's agents can read it.
    assert_eq!(next_task(&observed).kind, TaskKind::RenewCertificates);
}

#[test]
fn a_forked_node_runs_a_task_only_if_its_names_differ() {
    let forked_at = |address: &str| {
        let mut observed = healthy();
        let spec = &mut vm_mut(&mut observed, 0).spec;
        (spec.cert_sans, spec.snapshot) = (spec.task.take().unwrap().cert_sans, Some("snapshot".into()));
        Arc::make_mut(&mut observed.sites[0]).status.as_mut().unwrap().api_address = address.parse().ok();
        observed
    };
    assert_eq!(actions(&plan(&forked_at("127.0.0.1:9"))), ["WriteKubeconfig"]);
    assert!(next_task(&forked_at("[2001:db8::7]:9")).cert_sans.contains(&"2001:db8::7".into()));
}

#[test]
fn kubeadm_is_given_the_names_and_a_second_try_keeps_those_of_the_first() {
    let mut observed = healthy();
    observed.vms.truncate(1);
    (vm_mut(&mut observed, 0).spec.task, observed.nested) = (None, View::default());
    Arc::make_mut(&mut observed.cluster).status = from_value(json!({"caHash": "hash"})).unwrap();
    set_spec(&mut observed, json!({"certSANs": ["a.test"]}));
    let first = next_task(&observed);
    assert!(first.kind == TaskKind::Init && first.cert_sans.contains(&"a.test".into()));

    let vm = vm_mut(&mut observed, 0);
    let report = vm.status.as_mut().unwrap().task.as_mut().unwrap();
    (report.id, report.state, vm.spec.task) = (first.id.clone(), TaskState::Failed, Some(first.clone()));
    set_spec(&mut observed, json!({"certSANs": ["b.test"]}));
    assert_eq!(next_task(&observed).cert_sans, first.cert_sans);
}

#[test]
fn an_upgrade_puts_no_api_servers_key_in_a_secret_that_every_agent_can_read() {
    let mut observed = healthy();
    vm_mut(&mut observed, 0).spec.task.as_mut().unwrap().cert_sans.clear();
    observed.hosts[0].status.is_node = true;
    let sets_task =
        |observed: &Observed| plan(observed).actions.iter().any(|it| matches!(it.action, Action::SetTask(..)));
    assert!(!sets_task(&observed));
    assert_says(&plan(&observed), "Ready", "True");

    set_spec(&mut observed, json!({"certSANs": ["a.test"]}));
    assert!(!sets_task(&observed));
    assert_says(&plan(&observed), "Ready", "False UpdatingNodes: certSANs are applied once the agent on host");

    observed.hosts[0].status.public_key = Some("a".into());
    assert!(next_task(&observed).sets_cert_sans);
}
