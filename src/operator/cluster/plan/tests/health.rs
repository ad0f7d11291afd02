//! Faults of a node and of Kubernetes' components, while every Node is still Ready.

use super::*;

fn find(observed: &mut Observed, slot: usize, findings: &[(&str, &str)]) {
    let findings = findings.iter().map(|(part, symptom)| json!({"part": part, "symptom": symptom}));
    vm_mut(observed, slot).status.as_mut().unwrap().findings = from_value(findings.collect()).unwrap();
}

#[test]
fn each_finding_ends_ready_with_its_node_and_cause_and_gets_no_node_repaired() {
    for (slot, part, symptom, said) in [
        (0, "Scheduler", "Frozen", "False ComponentDown: control-plane-0: kube-scheduler is frozen"),
        (0, "ControllerManager", "NotRunning", "False ComponentDown: control-plane-0: kube-controller-manager is not"),
        (0, "VolumeDisk", "Full", "False DiskFull: control-plane-0: the volumes' disk is full"),
        (0, "NFSServer", "NotRunning", "False ComponentDown: control-plane-0: the volumes' NFS server is not running"),
        (1, "Kubelet", "NotRunning", "False ComponentDown: worker-1: the kubelet is not running"),
        (1, "RootDisk", "ReadOnly", "False DiskReadOnly: worker-1: the root disk is read-only"),
        (2, "KubeProxy", "Missing", "False ComponentDown: worker-2: kube-proxy is missing"),
        (2, "HealthChecks", "NotRunning", "Unknown HealthUnknown: worker-2: "),
    ] {
        let plan = after(|observed| find(observed, slot, &[(part, symptom)]));
        assert_says(&plan, "Ready", said);
        let status = &plan.report.as_ref().unwrap().0;
        assert_eq!((status.ready_nodes, status.not_ready_nodes.len(), plan.actions.len()), (2, 0, 0), "{said}");
    }
}

#[test]
fn a_late_lease_ends_ready_and_is_named_unless_the_guest_knows_the_cause() {
    let plan_with = |findings| {
        after(|observed| {
            let late = json!({"worker-1": [{"part": "Kubelet", "symptom": "LeaseNotRenewed"}]});
            observed.nested.late_leases = from_value(late).unwrap();
            find(observed, 1, findings);
        })
    };
    assert_says(&plan_with(&[]), "Ready", "False ComponentDown: worker-1: the kubelet has stopped renewing its Lease");
    assert_says(&plan_with(&[("Kubelet", "Frozen")]), "Ready", "False ComponentDown: worker-1: the kubelet is frozen");
}

#[test]
fn an_api_that_does_not_answer_is_explained_by_its_nodes_findings() {
    let plan = after(|observed| {
        find(observed, 0, &[("RootDisk", "Full"), ("Etcd", "NotRunning")]);
        observed.nested = View { api: ApiState::Failing("refused".into()), ..View::default() };
    });
    let said = "False APIUnreachable: control-plane-0: the root disk is full, and etcd is not running; refused";
    assert_says(&plan, "Ready", said);
}

#[test]
fn parts_that_the_user_replaces_are_not_missed() {
    let has_fault = |network: Value, part: &str, symptom: &str| {
        let mut observed = healthy();
        set_spec(&mut observed, json!({"network": network}));
        find(&mut observed, 1, &[(part, symptom)]);
        !super::super::status::findings(&observed.vms[1], &observed.cluster.spec.resolve()).is_empty()
    };
    assert!(!has_fault(json!({"kubeProxy": "None"}), "KubeProxy", "Missing"));
    assert!(!has_fault(json!({"cni": "None"}), "KubeProxy", "Missing"));
    assert!(!has_fault(json!({"cni": "None"}), "CNIConfig", "Missing"));
    assert!(has_fault(json!({"cni": "None"}), "KubeProxy", "Frozen"));
    assert!(has_fault(json!({}), "CNIConfig", "Missing"));
}

#[test]
fn a_node_that_has_just_joined_waits_for_its_kube_proxy_without_a_fault() {
    let plan = after(|observed| {
        find(observed, 1, &[("KubeProxy", "Missing")]);
        let node = Arc::make_mut(observed.nested.nodes.get_mut("worker-1").unwrap());
        node.metadata.creation_timestamp = Some(conditions::api_time(observed.now));
    });
    assert_says(&plan, "Ready", "False Joining: worker-1: kube-proxy is missing");
}

#[test]
fn a_node_under_pressure_is_named() {
    let plan = after(|observed| {
        let conditions = json!([{"type": "DiskPressure", "status": "True"}, {"type": "Ready", "status": "True"}]);
        let node = Arc::make_mut(observed.nested.nodes.get_mut("worker-1").unwrap());
        node.status = from_value(json!({"conditions": conditions})).unwrap();
    });
    assert_says(&plan, "Ready", "False NodePressure: worker-1 has DiskPressure");
}

#[test]
fn a_cluster_is_not_ready_once_its_last_node_is_cordoned() {
    let with_cordoned = |names: &[&str]| {
        after(|observed| {
            for name in names {
                let node = observed.nested.nodes.get_mut(*name).unwrap();
                Arc::make_mut(node).spec.get_or_insert_default().unschedulable = Some(true);
                *node = Arc::new(crate::nested::nodes::essentials(node));
            }
        })
    };
    assert_says(&with_cordoned(&NODES[1..]), "Ready", "True");
    assert_says(&with_cordoned(&NODES), "Ready", "False AllNodesCordoned");
}

#[test]
fn a_cluster_beyond_a_limit_is_unknown_and_left_alone() {
    let plan =
        after(|observed| observed.nested = View { api: ApiState::TooLarge("a limit".into()), ..View::default() });
    assert_says(&plan, "Ready", "Unknown APITooLarge: a limit");
    assert!(plan.actions.is_empty() && plan.report.unwrap().0.not_ready_nodes.is_empty());
}
