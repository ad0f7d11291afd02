//! The DNS verdict, and the repair.

use super::*;

#[test]
fn each_dns_fault_has_its_reason_and_names_its_node() {
    let silence = Failure::Unreachable("timed out".into());
    let cases = [
        (
            "direct",
            silence.clone(),
            "CrossNodeUnreachable: DNS fails on worker-2. worker-2: kubernetes.default at CoreDNS pod coredns-a",
        ),
        (
            "service_tcp",
            silence.clone(),
            "ServiceUnreachable: DNS fails on worker-2. worker-2: kubernetes.default at the DNS Service over TCP: timed out, \
             although CoreDNS's pods answer, so the node's Service rules do not work",
        ),
        ("service_udp", Failure::Refusal("NXDOMAIN".into()), "WrongAnswer: DNS fails on worker-2"),
        ("gateway", Failure::Wrong("gave another".into()), "WrongAnswer: DNS fails on worker-2"),
        ("gateway", silence, "UpstreamFailed: DNS fails on worker-2"),
    ];
    for (label, failure, said) in cases {
        let plan = after(|observed| fail(observed, "worker-2", label, &failure));
        assert_says(&plan, "DNSHealthy", &format!("False {said}"));
        assert_says(&plan, "Ready", &format!("False {said}"));
    }
    assert_says(&after(|observed| observed.nested.dns_pods.clear()), "DNSHealthy", "False NoEndpoints");
}

#[test]
fn dns_is_never_true_without_a_current_proof_from_every_node() {
    type Change = fn(&mut Observed);
    let cases: [(Change, &str); 9] = [
        (
            |observed| Arc::make_mut(&mut observed.cluster).spec.dns.upstreams.push([198, 51, 100, 1].into()),
            "Unknown ProbePending",
        ),
        (
            |observed| observed.nested.probes.get_mut("worker-1").unwrap().name_service = Some("earlier".into()),
            "Unknown ProbePending",
        ),
        (
            |observed| {
                observed.nested.probes.remove("worker-2");
                observed.nested.probe_pods.pop();
            },
            "Unknown ProbeStale: no current result from worker-2: it has no probe pod",
        ),
        (|observed| observed.now += SignedDuration::from_secs(46), "Unknown ProbeStale"),
        (
            |observed| drop(observed.nested.probes.remove("worker-1")),
            "Unknown ProbePending: no current result from worker-1",
        ),
        (
            |observed| Arc::make_mut(&mut observed.cluster).spec.dns.check_names.push("new.test".into()),
            "Unknown ProbePending",
        ),
        (
            |observed| observed.nested = View { api: ApiState::Failing("refused".into()), ..View::default() },
            "Unknown ProbeStale",
        ),
        // Before first Ready, a new Service must have resolved too, and all nodes must have joined.
        (
            |observed| Arc::make_mut(&mut observed.cluster).status.as_mut().unwrap().first_ready_at = None,
            "Unknown ProbePending",
        ),
        (
            |observed| {
                Arc::make_mut(&mut observed.cluster).status.as_mut().unwrap().first_ready_at = None;
                observed.nested.nodes.remove("worker-2");
            },
            "False WaitingForNodes: 2 of 3",
        ),
    ];
    for (change, said) in cases {
        assert_says(&after(change), "DNSHealthy", said);
    }
}

#[test]
fn a_resume_that_an_admission_webhook_holds_up_quotes_the_refusal() {
    let plan = after(|observed| {
        Arc::make_mut(&mut observed.cluster).status.as_mut().unwrap().has_slept = true;
        observed.nested.proof_refusal = Some("no team label".into());
    });
    let said = "Unknown ProofRefused: the cluster refuses the Service in kube-system that proves DNS: no team label";
    assert_says(&plan, "Ready", said);
}

#[test]
fn coredns_waits_for_a_node_that_has_just_joined_but_not_for_ever() {
    let with_unready_node = |age| {
        actions(&after(|observed| {
            observed.nested.addons.remove("coredns");
            let node = Arc::make_mut(observed.nested.nodes.get_mut("worker-2").unwrap());
            node.status = None;
            node.metadata.creation_timestamp =
                Some(conditions::api_time(observed.now - SignedDuration::from_secs(age)));
        }))
    };
    assert!(with_unready_node(10).is_empty());
    assert_eq!(with_unready_node(600), ["ApplyAddon"]);
    assert_eq!(actions(&after(|observed| drop(observed.nested.addons.remove("dns-service")))), ["ApplyAddon"]);
}

#[test]
fn a_stray_coredns_pod_is_replaced_after_its_config_and_only_so_often() {
    let mut observed = healthy();
    observed.nested.dns_pods[1].address = Some([10, 88, 0, 2].into());
    probe(&mut observed);
    assert_says(&plan(&observed), "DNSHealthy", "True");

    fail(&mut observed, "worker-2", "direct", &Failure::Unreachable("timed out".into()));
    for round in 0..4 {
        observed.nested.dns_pods[1] =
            PodView { uid: format!("pod-{round}").into(), ..observed.nested.dns_pods[1].clone() };
        let first = plan(&observed);
        assert_says(
            &first,
            "DNSHealthy",
            "False CoreDNSOutsidePodCIDR: CoreDNS pod coredns-b on worker-1 has 10.88.0.2",
        );
        assert_says(&first, "Stalled", "False");
        end_repair(&mut observed, TaskState::Succeeded);
        assert_eq!(actions(&plan(&observed)), ["DeletePod"]);
    }
    observed.nested.dns_pods[1].uid = "one too many".into();
    assert!(plan(&observed).actions.is_empty());
    assert_says(&plan(&observed), "Stalled", "True CoreDNSOutsidePodCIDR");
}

#[test]
fn a_repair_that_fails_is_tried_three_times() {
    let mut observed = healthy();
    (observed.nested.dns_pods[1].address, observed.nested.dns_pods[1].ready) = (Some([10, 88, 0, 2].into()), false);
    for _ in 0..3 {
        assert_says(&plan(&observed), "Stalled", "False");
        end_repair(&mut observed, TaskState::Failed);
    }
    assert!(plan(&observed).actions.is_empty());
    assert_says(&plan(&observed), "Stalled", "True CoreDNSOutsidePodCIDR");
}

/// Has worker-1 run the repair that the plan begins.
fn end_repair(observed: &mut Observed, state: TaskState) {
    let Action::SetTask(_, task) = plan(observed).actions.remove(0).action else { panic!("no repair") };
    store_status(observed);
    let vm = vm_mut(observed, 1);
    let status = vm.status.as_mut().unwrap().task.as_mut().unwrap();
    assert_ne!(status.id, task.id);
    (status.id, status.state) = (task.id.clone(), state);
    vm.spec.task = Some(task);
}
