//! The Pods and the Service of a cluster, under the real scheduler.

use serde_json::{Value, json};

use super::{FakeAgent, SHARED, fake_agent, in_system, namespace};
use crate::support::{HostCluster, Kubectl, SAMPLE, SYSTEM, assert_has, cluster, eventually, when};

fn role(pod: &Value) -> &str {
    pod["metadata"]["labels"]["nestkube.dev/seat"].as_str().unwrap()
}

fn expect_roles(host: &Kubectl, roles: &[&str]) -> Vec<Value> {
    let are_running =
        |pods: &Vec<Value>| pods.iter().filter(|pod| pod["status"]["phase"] == "Running").map(role).eq(roles.to_vec());
    eventually("these Pods", 60, || when(in_system(host, "pods"), are_running))
}

#[test]
fn each_vm_has_a_pod_that_requests_its_size_and_is_replaced_if_it_ends() {
    let host = namespace("pods");
    host.apply(&cluster("a", json!({"workers": {"replicas": 2, "machine": {"cpus": 3, "memory": "4Gi"}}})));
    SHARED.1.bring_up(&host, "a");
    let pods = expect_roles(&host, &["0", "1", "2", "gateway"]);
    assert_eq!(pods[1]["spec"]["containers"][0]["resources"]["requests"], json!({"cpu": "300m", "memory": "4376Mi"}));
    assert!(pods.iter().all(|pod| pod["spec"]["volumes"].as_array().unwrap().len() == 1), "{pods:?}");

    let worker = format!("pod/{}", pods[1]["metadata"]["name"].as_str().unwrap());
    let evicted = json!({"status": {"phase": "Failed", "reason": "Evicted", "message": "low on memory"}});
    SHARED.0.system().patch(&format!("{worker} --subresource=status"), evicted).ok();
    host.wait_for_event("Warning", "PodReplaced", &["low on memory"]);
    eventually("a new Pod", 60, || when(SHARED.0.system().get(&worker), |pod| pod["status"]["phase"] == "Running"));

    host.patch("lc/a", json!({"spec": {"workers": {"replicas": 1}}})).ok();
    SHARED.1.release_until_gone(&host, "nodevm/a-2");
    expect_roles(&host, &["0", "1", "gateway"]);
}

#[test]
fn with_the_default_values_the_sample_fits_what_system_pods_leave_of_a_two_core_node() {
    let site = HostCluster::start();
    // The system has the other core.
    site.add_node(fake_agent::HOST, 1, "8Gi");
    site.install("helm4", "");
    let agent = FakeAgent::register(&site, fake_agent::HOST, "KVM");
    site.admin.run(&format!("apply -f {SAMPLE}")).ok();
    agent.bring_up(&site.admin, "demo");
    eventually("three VMs and a gateway to be scheduled", 60, || {
        when(site.system().names("pods -l nestkube.dev/seat --field-selector status.phase=Running"), |pods| {
            pods.len() == 4
        })
    });
}

#[test]
fn the_scheduler_chooses_the_host_a_cluster_stays_there_and_its_refusals_are_quoted() {
    let site = HostCluster::start();
    let nodes = [("simulated-a", "2Gi", "KVM"), ("simulated-b", "6Gi", "KVM"), ("simulated-c", "64Gi", "Emulated")];
    nodes.iter().for_each(|(name, memory, _)| site.add_node(name, 64, memory));
    site.install("helm4", "--set operator.replicas=1");
    let (host, register) = (&site.admin, |index: usize| FakeAgent::register(&site, nodes[index].0, nodes[index].2));
    register(2);
    host.apply(&cluster("a", json!({"workers": {"replicas": 2}})));
    host.apply(&cluster("slow", json!({"acceleration": "Emulated"})));
    assert_has(&host.wait("lc/a", "Stalled", "True KVMUnavailable", 60), &["does not allow emulation", "/dev/kvm"]);
    host.wait("lc/slow", "Stalled", "True EmulationForbidden", 60);

    register(0);
    assert_has(
        &host.wait("lc/a", "Ready", "False Unschedulable", 60),
        &["control plane", "0/3 nodes", "1 Insufficient memory"],
    );
    assert!(host.list("nodevms,clustersites").is_empty());
    register(1).bring_up(host, "a");
    assert_has(&host.wait("lc/a", "Ready", "False Unschedulable", 60), &["the Pod of worker-", "Insufficient memory"]);
    assert!(host.list("nodevms").iter().all(|vm| vm["spec"]["host"] == "simulated-b"));

    // A new image or request replaces no Pod in which something runs.
    let identity =
        || site.system().list("pods -l nestkube.dev/seat=0,nestkube.dev/cluster=a")[0]["metadata"]["uid"].clone();
    let before = identity();
    site.install("helm4", "--set operator.replicas=1,allowEmulation=true,image.tag=next,vms.cpuOvercommit=3");
    let pod = eventually("its Pod", 120, || {
        when(site.system().list("pods -l nestkube.dev/cluster=slow"), |pods| !pods.is_empty())
    });
    assert_eq!(pod[0]["spec"]["containers"][0]["image"], "localhost/nestkube:next");
    assert_eq!(pod[0]["spec"]["containers"][0]["resources"]["requests"], json!({"cpu": "667m", "memory": "3328Mi"}));
    assert_eq!(identity(), before);

    host.run(&format!("label namespace/{SYSTEM} pod-security.kubernetes.io/enforce=baseline")).ok();
    eventually("a refusal", 60, || {
        when(site.system().run("run trial --image=none --privileged --dry-run=server"), |ran| !ran.succeeded())
    });
    host.apply(&cluster("refused", json!({})));
    assert_has(&host.wait("lc/refused", "Ready", "False HostAPIRefused", 60), &["violates PodSecurity"]);
}

#[test]
fn the_kubeconfigs_follow_the_service_and_a_cluster_waits_for_its_load_balancer() {
    let host = namespace("expose");
    host.apply(&cluster("a", json!({})));
    SHARED.1.bring_up(&host, "a");
    let servers = |expected: Value| {
        eventually("the kubeconfigs", 60, || {
            let secret = serde_json::from_value(fake_agent::wait_for(&host, "secret/a-kubeconfig")).unwrap();
            let server = |text: String| {
                serde_saphyr::from_str::<Value>(&text).unwrap()["clusters"][0]["cluster"]["server"].take()
            };
            let found = nestkube::k8s::cache::secret_text(&secret).into_iter().map(|(key, text)| (key, server(text)));
            when(Value::Object(found.collect()), |found| *found == expected)
        })
    };
    let service = |kind: &str| {
        eventually("the Service", 60, || {
            when(in_system(&host, "services"), |it| it.iter().any(|it| it["spec"]["type"] == kind))
        })
        .remove(0)
    };
    let name = service("ClusterIP")["metadata"]["name"].as_str().unwrap().to_owned();
    let inside = format!("https://{name}.{SYSTEM}.svc:6443");
    servers(json!({"value": inside}));

    host.apply(&cluster("a", json!({"expose": {"type": "NodePort"}})));
    let outside = format!("https://{}:{}", SHARED.0.address(), service("NodePort")["spec"]["ports"][0]["nodePort"]);
    servers(json!({"value": inside, "external": outside}));
    host.run(&format!("wait lc/a --for=jsonpath={{.status.externalEndpoint}}={outside}")).ok();

    host.apply(&cluster("a", json!({"expose": {"type": "LoadBalancer", "annotations": {"example.com/pool": "a\"b"}}})));
    assert_eq!(service("LoadBalancer")["metadata"]["annotations"]["example.com/pool"], "a\"b");
    eventually("the wait", 60, || {
        when(host.wait("lc/a", "InfrastructureReady", "False WaitingForAddress", 60), |it| it.contains("load balancer"))
    });
    let given = json!({"status": {"loadBalancer": {"ingress": [{"hostname": "a.example.com"}]}}});
    SHARED.0.system().patch(&format!("service/{name} --subresource=status"), given).ok();
    servers(json!({"value": inside, "external": "https://a.example.com:6443"}));
    host.wait("lc/a", "InfrastructureReady", "True", 60);

    // kubeadm began before the load balancer came, so its name follows in a task of its own.
    let init = host.get("nodevm/a-0")["spec"]["task"].take();
    let inside_name = format!("{name}.{SYSTEM}.svc");
    let has = |task: &Value, name: &str| task["certSANs"].as_array().unwrap().contains(&json!(name));
    assert!(has(&init, &inside_name) && !has(&init, "a.example.com"), "{init}");
    SHARED.1.report(&host, "nodevm/a-0", json!({"task": {"id": init["id"], "state": "Succeeded", "step": ""}}));
    let task = eventually("the certificate's task", 60, || {
        when(host.get("nodevm/a-0")["spec"]["task"].take(), |task| task["setsCertSANs"] == true)
    });
    assert!(has(&task, &inside_name) && has(&task, "a.example.com"), "{task}");

    host.apply(&cluster("a", json!({})));
    servers(json!({"value": inside}));
    assert!(service("ClusterIP")["metadata"]["annotations"]["example.com/pool"].is_null());
}

#[test]
fn an_exposed_clusters_registry_is_on_a_service_of_its_own_and_for_the_pods_of_its_namespace() {
    let (host, neighbour) = (namespace("private"), namespace("private-neighbour"));
    host.apply(&cluster("a", json!({"expose": {"type": "NodePort"}, "registries": {"local": {}}})));
    SHARED.1.bring_up(&host, "a");
    let expect_services = |expected: Value| {
        let summary = |service: &Value| {
            let ports = service["spec"]["ports"].as_array().unwrap().iter().map(|port| &port["port"]);
            json!([service["spec"]["type"], Vec::from_iter(ports)])
        };
        eventually("the Services", 60, || {
            when(Value::from_iter(in_system(&host, "services").iter().map(summary)), |found| *found == expected)
        });
    };
    expect_services(json!([["NodePort", [6443, 6444]], ["ClusterIP", [10241]]]));

    // No Node has this label, so no kubelet writes the Pods' status.
    let spec = json!({"nodeSelector": {"no-such": "node"}, "containers": [{"name": "client", "image": "none"}]});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "client"}, "spec": spec});
    for (namespace, address) in [(&neighbour, "192.0.2.8"), (&host, "192.0.2.7")] {
        eventually("the default service account", 60, || namespace.send("apply", &pod).shows("pod/client"));
        let status = json!({"status": {"podIP": address, "podIPs": [{"ip": address}]}});
        namespace.patch("pod/client --subresource=status", status).ok();
    }
    let expect_clients = |expected: Value| {
        let site = format!("clustersite/a.{}", fake_agent::HOST);
        eventually("the clients", 60, || when(host.get(&site)["spec"]["clientAddresses"].take(), |it| *it == expected));
    };
    expect_clients(json!(["192.0.2.7"]));
    for namespace in [&neighbour, &host] {
        namespace.run("delete pod/client").ok();
    }
    expect_clients(Value::Null);

    host.patch("lc/a", json!({"spec": {"registries": {"local": {"public": true}}}})).ok();
    expect_services(json!([["NodePort", [6443, 6444, 10241]]]));
}
