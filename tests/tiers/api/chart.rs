//! The chart's life under Helm 3 and 4, and the kustomize base that is made from it.

use std::fs;

use serde_json::{Value, json};

use super::{FakeAgent, SHARED, fake_agent};
use crate::support::{CHART, HostCluster, SYSTEM, assert_has, cluster, eventually, kill, pool, scratch, sh, when};

fn installs_upgrades_and_uninstalls(helm: &str) {
    let (site, folder) = (HostCluster::start(), scratch());
    let (host, earlier) = (&site.admin, folder.path().join("earlier").display().to_string());
    site.add_node(fake_agent::HOST, 100, "1Ti");
    sh(&format!("cp -r {CHART} {earlier}; sed -i '0,/ paused:$/s// halted:/' {earlier}/files/crds.yaml")).ok();
    let installed = site.helm(helm, &format!("install nestkube {earlier} --create-namespace --wait")).ok();
    assert_has(&installed, &["nodeImages is empty", "helm test"]);
    let paused = cluster("a", json!({"paused": true, "expose": {"type": "NodePort"}}));
    host.send("create", &paused).refused(&["paused"]);

    site.install(helm, "--set expose.types={NodePort},expose.annotationPrefixes={example.com/}");
    eventually("the new field", 60, || host.send("create", &paused).shows("created"));
    let expose = |expose: Value| host.send("create --dry-run=server", &cluster("b", json!({"expose": expose})));
    eventually("the new policy", 60, || {
        when(expose(json!({"type": "LoadBalancer"})), |ran| ran.stderr.contains("ClusterIP, NodePort"))
    });
    expose(json!({"annotations": {"other.example/a": ""}})).refused(&["example.com/"]);
    expose(json!({"annotations": {"example.com/a": ""}})).ok();

    site.helm(helm, "test nestkube --timeout 3s").refused(&[]);
    eventually("the cause", 60, || when(site.kubelet.log("nestkube-test"), |log| log.contains("no agent has started")));
    FakeAgent::register(&site, fake_agent::HOST, "KVM");
    assert_has(&site.helm(helm, "test nestkube").ok(), &["Succeeded"]);

    host.apply(&pool("lonely", json!({"clusterName": "none"})));
    site.helm(helm, "uninstall nestkube").refused(&["delete-all-clusters-and-pools-first"]);
    let hook = site.system().names("pods -l job-name").remove(0);
    assert_has(&site.kubelet.log(&hook), &["LocalCluster default/a, NodePool default/lonely"]);
    // Helm leaves the release as uninstalling, and this is the way back.
    site.helm(helm, "rollback nestkube 2").ok();
    assert_has(&site.helm(helm, "status nestkube").ok(), &["STATUS: deployed"]);

    host.run("delete lc/a nodepool/lonely --timeout=120s").ok();
    site.helm(helm, "uninstall nestkube").ok();
    assert!(
        host.list(
            "deployments,daemonsets,clusterroles,validatingadmissionpolicies -A -l app.kubernetes.io/name=nestkube"
        )
        .is_empty()
    );
    assert_eq!(host.list("crds").len(), 11);
    site.install(helm, "");
}

#[test]
fn helm_3_installs_upgrades_the_crds_and_refuses_to_uninstall_under_a_cluster() {
    installs_upgrades_and_uninstalls("helm3");
}

#[test]
fn helm_4_installs_upgrades_the_crds_and_refuses_to_uninstall_under_a_cluster() {
    installs_upgrades_and_uninstalls("helm4");
}

#[test]
fn an_overlay_installs_it_with_its_own_image_and_namespace_and_a_standby_takes_over_from_a_killed_leader() {
    let (site, overlay) = (HostCluster::start(), scratch());
    site.add_node("real", 4, "8Gi");
    sh(&format!("cp -r config/default {}/base", overlay.path().display())).ok();
    let images = json!([{"name": "localhost/nestkube", "newName": "registry.example.com/nestkube", "newTag": "1"}]);
    let system = site.system();
    let apply = |patches: Value| {
        let kustomization = json!({"resources": ["base"], "namespace": SYSTEM, "images": images, "patches": patches});
        fs::write(overlay.path().join("kustomization.yaml"), kustomization.to_string()).unwrap();
        system.run(&format!("apply --server-side -k {}", overlay.path().display())).ok();
    };
    let only_warns = json!([{"op": "replace", "path": "/spec/validationActions", "value": ["Warn"]}]);
    apply(json!([{"target": {"kind": "ValidatingAdmissionPolicyBinding"}, "patch": only_warns.to_string()}]));
    let pods = eventually("three Pods", 60, || when(system.names("pods"), |pods| pods.len() == 3));
    for pod in &pods {
        eventually("its refusal", 60, || when(site.kubelet.log(pod), |log| log.contains("not starting until")));
    }
    assert!(system.list("leases,vmhosts").is_empty());

    apply(json!([]));
    system.run("rollout status deployment,daemonset --timeout=120s").ok();
    let host = json!({"apiVersion": "nestkube.dev/v1alpha1", "kind": "VMHost", "metadata": {"name": "another"}});
    site.as_pod(&site.agent_pod("real")).send("create", &host).refused(&["only what is on its own Node"]);
    let crd = system.get("crd/localclusters.nestkube.dev");
    assert_eq!(crd["metadata"]["annotations"]["nestkube.dev/system-namespace"], SYSTEM);
    let operators = system.names("pods -l app.kubernetes.io/component=operator");
    let command = fs::read_to_string(format!("/proc/{}/cmdline", site.kubelet.process(&operators[0]))).unwrap();
    assert_has(&command, &["--pod-image=registry.example.com/nestkube:1\0"]);

    let holder = || system.get("lease/nestkube-operator")["spec"]["holderIdentity"].as_str().map(String::from);
    let first = eventually("a leader", 60, || holder().ok_or("none"));
    let (leader, standby) = if first.starts_with(&operators[0]) { (0, 1) } else { (1, 0) };
    // Frozen, it cannot give up its Lease. Its Pod goes and no other can start, so only the standby is left.
    sh(&format!("kill -STOP {}", site.kubelet.process(&operators[leader]))).ok();
    site.admin.run("cordon real").ok();
    system.run(&format!("delete pod/{} --wait=false", operators[leader])).ok();
    kill(site.kubelet.process(&operators[leader]));
    eventually("the standby to lead", 120, || {
        when(holder(), |it| it.as_ref().is_some_and(|it| it.starts_with(&operators[standby])))
    });
    site.admin.apply(&cluster("a", json!({})));
    site.admin.wait("lc/a", "Ready", "False ImageMissing", 60);
    let metadata = json!({"name": "task", "labels": {"nestkube.dev/cluster-uid": "a"}});
    let task = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata});
    let operator = site.as_pod(&system.get(&format!("pod/{}", operators[standby])));
    operator.within(SYSTEM).send("create --dry-run=server", &task).ok();
    operator.send("create", &task).refused(&["only the Secrets of its clusters"]);

    system.run(&format!("delete pod/{}", operators[standby])).ok();
    assert_eq!(holder(), None, "a leader that is asked to end gives up its Lease");
}

fn rendered(flags: &str) -> Vec<Value> {
    let [three, four] = ["helm3", "helm4"].map(|helm| {
        let text = SHARED.0.helm(helm, &format!("template nestkube {CHART} --kube-version 1.33.0 {flags}")).ok();
        serde_saphyr::from_multiple::<Value>(&text).unwrap()
    });
    assert!(three.len() == four.len() && three.iter().all(|object| four.contains(object)));
    four
}

fn only<'a>(objects: &'a [Value], kind: &str) -> &'a Value {
    objects.iter().find(|object| object["kind"] == kind).expect(kind)
}

#[test]
fn monitoring_objects_come_on_request_with_the_alerts_and_the_dashboard_whole() {
    assert!(!rendered("").iter().any(|object| object["apiVersion"] == "monitoring.coreos.com/v1"));
    let objects = rendered(
        "--set serviceMonitor.enabled=true,prometheusRule.enabled=true,dashboard.enabled=true,serviceMonitor.labels.release=main",
    );
    let (monitor, service) = (only(&objects, "ServiceMonitor"), only(&objects, "Service"));
    assert_eq!(
        monitor["spec"]["endpoints"],
        json!([{"port": service["spec"]["ports"][0]["name"], "interval": "30s", "honorLabels": true}])
    );
    assert_eq!(
        (&monitor["spec"]["selector"]["matchLabels"], &monitor["metadata"]["labels"]["release"]),
        (&service["metadata"]["labels"], &json!("main"))
    );
    let read = |path: &str| fs::read_to_string(path).unwrap();
    assert_eq!(
        only(&objects, "PrometheusRule")["spec"],
        serde_saphyr::from_str::<Value>(&read("config/prometheus/rules.yaml")).unwrap()
    );
    assert_eq!(only(&objects, "ConfigMap")["data"]["nestkube.json"], read("config/grafana/nestkube.json"));
}

#[test]
fn the_operator_meets_the_restricted_standard_and_the_agent_is_privileged_only_for_kvm() {
    let restricted = super::namespace("restricted");
    restricted.run("label namespace/restricted pod-security.kubernetes.io/enforce=restricted").ok();
    let mut spec = only(&rendered(""), "Deployment")["spec"]["template"]["spec"].clone();
    spec["serviceAccountName"].take();
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "operator"}, "spec": spec});
    eventually("the default service account", 60, || restricted.send("create --dry-run=server", &pod).shows("created"));

    let objects = rendered("--set agent.kvm=DevicePlugin");
    let agent = &only(&objects, "DaemonSet")["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(agent["resources"]["limits"], json!({"devices.kubevirt.io/kvm": "1"}));
    assert!(agent["securityContext"]["privileged"].is_null());
}

#[test]
fn throughput_is_limited_by_default_also_with_the_values_of_an_earlier_chart_and_zero_lifts_a_limit() {
    let limits = |flags: &str| {
        let objects = rendered(flags);
        let variables = &only(&objects, "DaemonSet")["spec"]["template"]["spec"]["containers"][0]["env"];
        ["NESTKUBE_DISK_BANDWIDTH", "NESTKUBE_DISK_IOPS", "NESTKUBE_GATEWAY_BANDWIDTH"].map(|name| {
            variables.as_array().unwrap().iter().find(|it| it["name"] == name).expect(name)["value"].clone()
        })
    };
    for flags in ["", "--set vms.throughput=null"] {
        assert_eq!(limits(flags), ["500Mi", "20000", "250Mi"], "{flags}");
    }
    let flags = "--set vms.throughput.diskBandwidth=0,vms.throughput.diskIOPS=0,vms.throughput.gatewayBandwidth=1Gi";
    assert_eq!(limits(flags), ["0", "0", "1Gi"]);
}

#[test]
fn a_mistake_in_the_values_is_refused_with_its_name() {
    for (value, name) in [
        ("allowEmulaton=true", "allowEmulaton"),
        ("nodeImages={registry.example.com/node:v1.34.3}", "nodeImages"),
        ("hostRanges={10.0.0.1}", "hostRanges"),
        ("stateDir=/", "stateDir"),
        ("stateDir=relative/folder", "stateDir"),
        ("agent.diskReserve=2GB", "diskReserve"),
        ("agent.kvm=None", "allowEmulation"),
        ("agent.tolerations[0].efect=NoSchedule", "efect"),
        ("vms.cpuOvercommit=0", "cpuOvercommit"),
        ("vms.cpuOvercommit=1.5", "cpuOvercommit"),
        ("vms.throughput.diskBandwidth=500", "diskBandwidth"),
        ("vms.throughput.gatewayBandwidth=17Gi", "gatewayBandwidth"),
        ("log.format=xml", "format"),
        ("defaultQuota.memory=64", "memory"),
        ("defaultQuota.maxTTL=1h", "maxTTL"),
    ] {
        for helm in ["helm3", "helm4"] {
            SHARED
                .0
                .helm(helm, &format!("template nestkube {CHART} --kube-version 1.33.0 --set {value}"))
                .refused(&[name]);
        }
    }
}

#[test]
fn the_health_check_for_argo_cd_reads_what_the_operator_writes() {
    let (host, folder) = (super::namespace("argo"), scratch());
    let patch: Value = serde_saphyr::from_str(&fs::read_to_string("config/argocd/health.yaml").unwrap()).unwrap();
    let health = |object: &Value| {
        let key = format!("resource.customizations.health.nestkube.dev_{}", object["kind"].as_str().unwrap());
        let script =
            format!("obj = {}\nprint((function() {} end)().status)", lua(object), patch["data"][key].as_str().unwrap());
        fs::write(folder.path().join("check"), script).unwrap();
        sh(&format!("lua5.4 {}/check", folder.path().display())).ok().trim().to_owned()
    };
    for (object, ready, expected) in [
        (cluster("paused", json!({"paused": true})), "Unknown Paused", "Suspended"),
        (cluster("stalled", json!({"kubernetesVersion": "1.2.3"})), "False UnsupportedVersion", "Degraded"),
        (cluster("new", json!({})), "False WaitingForNetwork", "Progressing"),
        (pool("empty", json!({"clusterName": "new", "replicas": 0})), "True", "Healthy"),
    ] {
        let name = format!("{}/{}", object["kind"].as_str().unwrap(), object["metadata"]["name"].as_str().unwrap());
        assert_eq!(health(&serde_json::from_str(&host.send("create -o json", &object).ok()).unwrap()), "Progressing");
        host.wait(&name, "Ready", ready, 60);
        assert_eq!(health(&host.get(&name)), expected, "{name}");
    }
}

fn lua(value: &Value) -> String {
    match value {
        Value::Array(items) => format!("{{{}}}", Vec::from_iter(items.iter().map(lua)).join(",")),
        Value::Object(fields) => {
            format!("{{{}}}", Vec::from_iter(fields.iter().map(|(key, it)| format!("[{key:?}]={}", lua(it)))).join(","))
        }
        plain => plain.to_string(),
    }
}
