//! What the real API server accepts and refuses.

use serde_json::{Value, json};

use super::namespace;
use crate::support::{assert_has, cluster, cluster_pool, fault, pool, quota};

/// An object with `value` at the dotted `path`.
fn at(path: &str, value: Value) -> Value {
    path.rsplit('.').fold(value, |inner, key| json!({key: inner}))
}

#[test]
fn what_people_type_is_accepted_and_the_operator_can_read_it() {
    let host = namespace("accepted");
    let specs = [
        Value::Null,
        json!({}),
        json!({"kubernetesVersion": "1.33.4", "acceleration": "Emulated", "network": null, "workers": {}}),
        json!({"controlPlane": {"replicas": 1, "machine": {"cpus": 64, "memory": "2.25Gi", "disk": "25G"}}}),
        json!({"controlPlane": {"machine": {"memory": 4294967296u64, "disk": "2Ti"}}}),
        json!({"workers": {"replicas": 99, "drainTimeout": "1h30m", "machine": {"cpus": 1, "memory": "512Mi"}}}),
        json!({"workers": {"replicas": 4}, "network": {"nodeCIDR": "192.168.7.16/28", "podCIDR": "10.0.0.0/21", "serviceCIDR": "172.16.0.0/12"}}),
        json!({"dns": {"domain": "k8s.example", "upstreams": ["198.51.100.1", "2001:db8::1"], "checkNames": ["A_b.example."]}}),
        json!({"sleepAfter": "30m", "from": {"image": format!("registry.example.com:5000/a/b@sha256:{}", "0".repeat(64))}}),
        json!({"certSANs": ["api", "1a.example.com", "*.example.com", "192.0.2.7", "2001:DB8::7"]}),
        json!({"placement": {"policy": "Spread", "nodeSelector": {"example.com/a": ""}, "tolerations": [{"key": "a", "operator": "Exists"}]}}),
        serde_saphyr::from_str::<Value>(include_str!("../../../config/samples/development.yaml")).unwrap()["spec"]
            .take(),
    ];
    for (index, mut spec) in specs.into_iter().enumerate() {
        // Paused where it can be, so that nothing is built.
        if let Some(fields) = spec.as_object_mut().filter(|fields| !fields.is_empty()) {
            fields.insert("paused".into(), json!(true));
        }
        let name = format!("{index:x<50}");
        let created: Value = serde_json::from_str(&host.send("create -o json", &cluster(&name, spec)).ok()).unwrap();
        assert_eq!(created["status"]["observedGeneration"], -1);
        host.run(&format!("wait lc/{name} --for=jsonpath={{.status.observedGeneration}}=1")).ok();
    }
    let labels = json!({"node-role.kubernetes.io/gpu": "", "tier": "a.b_c-d"});
    let taints = json!([{"key": "example.com/gpu", "effect": "NoExecute"}, {"key": "example.com/gpu", "value": "a", "effect": "NoSchedule"}]);
    host.apply(&pool(
        &"p".repeat(63),
        json!({"clusterName": "later", "replicas": 0, "labels": labels, "taints": taints, "drainTimeout": "0s"}),
    ));
    host.wait(&format!("nodepool/{}", "p".repeat(63)), "Ready", "False ClusterNotFound", 60);
    assert_has(&host.run("explain lc.spec.dns.checkNames").ok(), &["Names outside the cluster"]);
}

#[test]
fn mistakes_are_refused_with_the_name_of_the_field() {
    let host = namespace("refused");
    let many = |count: usize, text: &str| json!(vec![text; count]);
    let taint = |key: &str, value: &str, effect: &str| json!([{"key": key, "value": value, "effect": effect}]);
    let cases = [
        ("kubernetesVersion", json!("stable")),
        ("kubernetesVersion", json!("v1.34")),
        ("acceleration", json!("kvm,foo=bar")),
        ("controlPlane.replicas", json!(2)),
        ("controlPlane.replicas", json!(7)),
        ("controlPlane.repairAfter", json!("1s")),
        ("workers.rollout", json!({"maxSurge": 0})),
        ("workers.rollout.maxUnavailable", json!("25%")),
        ("workers.removeFirst", json!(["demo-1"])),
        ("controlPlane.machine.cpus", json!(1)),
        ("controlPlane.machine.cpus", json!(65)),
        ("controlPlane.machine.memory", json!(4096)),
        ("controlPlane.machine.memory", json!("1Gi")),
        ("controlPlane.machine.memory", json!("2GB")),
        ("controlPlane.machine.memory", json!("513Gi")),
        ("controlPlane.machine.disk", json!("1Gi")),
        ("controlPlane.machine.disk", json!("20Gi,file=/etc/shadow")),
        ("workers.machine.memory", json!("4096m")),
        ("workers.machine.memory", json!(-1)),
        ("workers.replicas", json!(-3)),
        ("workers.replicas", json!(100)),
        ("workers.drainTimeout", json!("5 minutes")),
        ("workers.drainTimeout", json!("25h")),
        ("workers.labels", json!({"two words": "a"})),
        ("workers.labels", json!({"a": "b\nc"})),
        ("workers.labels", json!({"nestkube.dev/pool": "a"})),
        ("workers.labels", json!({"kubernetes.io/arch": "arm64"})),
        ("workers.labels", Value::Object((0..33).map(|index| (format!("k{index}"), json!(""))).collect())),
        ("placement.policy", json!("Scatter")),
        ("placement.nodeSelector", json!({"a b": "c"})),
        ("placement.tolerations", json!([{"operator": "Exists"}])),
        ("workers.placement.tolerations", json!([{"key": "a", "operator": "Exists", "value": "b"}])),
        ("workers.placement.tolerations", json!([{"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}])),
        ("workers.taints", taint("a=b", "", "NoSchedule")),
        ("workers.taints", taint("a", "$(reboot)", "NoSchedule")),
        ("workers.taints", taint("a", "", "Never")),
        ("workers.taints", taint("node.kubernetes.io/not-ready", "", "NoSchedule")),
        ("network.mode", json!("Bridged")),
        ("network.cni", json!("Flannel")),
        ("network.nodeCIDR", json!("192.168.0.0")),
        ("network.nodeCIDR", json!("192.168.0.1/24")),
        ("network.nodeCIDR", json!("192.168.0.0/29")),
        ("network.nodeCIDR", json!("127.1.0.0/24")),
        ("network.nodeCIDR", json!("10.244.3.0/24")),
        ("network.podCIDR", json!("fd00::/16")),
        ("network.podCIDR", json!("10.0.0.0/8")),
        ("network.serviceCIDR", json!("169.254.0.0/16")),
        ("network.serviceCIDR", json!("10.213.0.0/16")),
        ("from", json!({})),
        ("from", json!({"snapshot": "a", "cluster": "b"})),
        ("from.image", json!("registry.example.com/snapshots:latest")),
        ("from.image", json!(format!("sha256:{}", "0".repeat(64)))),
        ("restore.snapshot", json!("Not a name")),
        ("sleepAfter", json!("1s")),
        ("workers.machine.cpuModel", json!("EPYC,+svm")),
        ("workers.machine.cpuModel", json!("max")),
        ("dns.domain", json!("a.b {\n}")),
        ("dns.domain", json!("internal")),
        ("dns.upstreams", json!(["dns.example"])),
        ("dns.upstreams", many(5, "198.51.100.1")),
        ("dns.checkNames", json!(["a b"])),
        ("dns.checkNames", many(17, "a.example")),
        ("certSANs", json!([""])),
        ("certSANs", json!(["API.example.com"])),
        ("certSANs", json!(["api.example.com:6443"])),
        ("certSANs", json!(["a.*.example.com"])),
        ("certSANs", json!(["*"])),
        ("certSANs", json!(["192.0.2.256"])),
        ("certSANs", json!(["[2001:db8::7]"])),
        ("certSANs", many(33, "a.example")),
        ("expose.type", json!("ExternalName")),
        ("expose.annotations", json!({"two words": "a"})),
        ("expose.annotations", json!({"nestkube.dev/digest": "a"})),
        ("ttl", json!("0s")),
        ("ttl", json!("2d")),
        ("ttl", json!("9000h")),
        ("powerState", json!("Off")),
        ("from.snapshot", json!("other/golden")),
        ("network.egres", json!("Deny")),
        ("network.bridge", json!({"name": "br0", "lanCIDR": "10.213.0.0/16"})),
        ("network.ports", json!([{"name": "a", "nodePort": 31000, "hostPort": 0}])),
        (
            "network.ports",
            json!([{"name": "a", "nodePort": 1, "hostPort": 80}, {"name": "b", "nodePort": 2, "hostPort": 80}]),
        ),
        ("network.hostServices", json!([{"port": 0}])),
        ("network.hostServices", json!([{"port": 80}, {"port": 80}])),
        ("network.kubeProxy", json!("IPVS")),
        ("network.loadBalancer", json!("MetalLB")),
        ("files", json!([{"path": "/a"}])),
        ("files", json!([{"path": "a", "content": ""}])),
        ("files", json!([{"path": "/etc/../proc/a", "content": ""}])),
        ("files", json!([{"path": "/proc/sys/vm/swappiness", "content": ""}])),
        ("files", json!([{"path": "/a", "content": "", "permissions": 420}])),
        ("files", json!([{"path": "/a", "content": "", "owner": "--help"}])),
        ("workers.files", json!([{"path": "/a", "contentFrom": {}}])),
        ("sysctls", json!({"vm.a = 1\nvm.b": 1})),
        ("sysctls", json!({"vm.swappiness": "1\nvm.b = 2"})),
        ("manifests", json!([{}])),
        ("manifests", json!([{"secret": "../other/a"}])),
        ("registries.mirrors", json!([{"registry": "../etc", "endpoints": ["https://a"]}])),
        ("registries.mirrors", json!([{"registry": "docker.io", "endpoints": ["https://a\"]"]}])),
        ("registries.mirrors", json!([{"registry": "docker.io", "endpoints": ["http://localhost:5000"]}])),
        ("registries.certificateAuthorities", json!(["-----BEGIN PRIVATE KEY-----"])),
        ("proxy.httpsProxy", json!("proxy:3128")),
        ("proxy.httpsProxy", json!("http://me:password@proxy:3128")),
        ("proxy.httpProxySecret", json!("login")),
        ("proxy.httpProxy", json!("http://127.0.0.1:3128")),
        ("proxy.noProxy", json!("a\nLD_PRELOAD=b")),
        ("mounts", json!([{"hostPath": "src", "nodePath": "/mnt/src"}])),
        ("mounts", json!([{"hostPath": "/src", "nodePath": "/mnt/a b"}])),
        ("mounts", json!([{"hostPath": "/src", "nodePath": "/mnt/../etc"}])),
        ("mounts", json!([{"hostPath": "/src", "nodePath": "/usr/local"}])),
        ("mounts", json!([{"hostPath": "/src", "nodePath": "/var/lib/etcd"}])),
        ("kubeadm.featureGates", json!({"A=true,B": true})),
        ("kubeadm.extraArgs.apiServer", json!({"--v": "2"})),
        ("kubeadm.extraArgs.kubelet", json!({"v": "2 --root-dir=/"})),
        ("kubeadm.patches", json!([{"target": "../x", "patch": "{}"}])),
        ("workers.machine.image", json!("../x")),
        ("workers.machine.extraDisks", json!([{"name": "a,file=/x", "size": "1Gi"}])),
        ("workers.machine.extraDisks", json!([{"name": "a", "size": 10}])),
        ("workers.machine.extraDisks", json!([{"name": "a", "size": "1Gi"}, {"name": "a", "size": "2Gi"}])),
    ];
    for (path, value) in cases {
        host.send("create", &cluster("refused", at(path, value))).refused(&[path.rsplit('.').next().unwrap()]);
    }
    for (field, range, workers) in [("podCIDR", "10.244.0.0/23", 2), ("nodeCIDR", "10.213.0.0/28", 5)] {
        let spec = json!({"network": {field: range}, "workers": {"replicas": workers}});
        host.send("create", &cluster("refused", spec)).refused(&[field, "workers.replicas"]);
    }
    let bridged = |nodes: &str, egress: &str| json!({"mode": "Bridged", "bridge": {"name": "br0", "lanCIDR": "192.168.1.0/24"}, "nodeCIDR": nodes, "egress": egress});
    let mounts = json!([{"hostPath": "/src", "nodePath": "/mnt/src"}]);
    for (spec, words) in [
        (json!({"network": bridged("192.168.1.64/26", "Deny")}), "cannot have egress Deny"),
        (json!({"network": bridged("192.168.2.64/26", "Allow")}), "nodeCIDR inside bridge.lanCIDR"),
        (
            json!({"network": bridged("192.168.1.64/26", "Allow"), "from": {"snapshot": "a"}}),
            "a fork cannot be Bridged",
        ),
        (json!({"mounts": mounts, "sleepAfter": "1h"}), "sleepAfter cannot be used with mounts"),
        (json!({"workers": {"machine": {"cpuModel": "EPYC", "nestedVirtualization": true}}}), "remove cpuModel"),
        (json!({"mounts": mounts, "powerState": "Hibernated"}), "a host folder's state cannot be saved"),
    ] {
        host.send("create", &cluster("refused", spec)).refused(&[words]);
    }
    let forked = json!({"size": 1, "strategy": "Fork", "template": {"spec": {"mounts": mounts}}});
    host.send("create", &cluster_pool("refused", forked)).refused(&["mounts need strategy Cold"]);
    for name in ["x".repeat(51), "a.b".into()] {
        host.send("create", &cluster(&name, json!({}))).refused(&["metadata.name"]);
    }
    host.send("create", &pool(&"p".repeat(64), json!({"clusterName": "a"}))).refused(&["metadata.name"]);
    host.send("create", &pool("refused", json!({"replicas": 2}))).refused(&["clusterName"]);
    host.send("create", &pool("refused", json!({"clusterName": "a b"}))).refused(&["clusterName"]);
    let limits = [
        ("memory", json!(64)),
        ("memory", json!("64GB")),
        ("disk", json!("99999999999Ti")),
        ("maxTTL", json!("0s")),
        ("cpus", json!(-1)),
        ("cpus", json!("500m")),
        ("clusters", json!(1u64 << 32)),
        ("allowedEgressCIDRs", json!(["10.0.0.1"])),
        ("allowedEgressCIDRs", json!(["10.0.0.1/8"])),
    ];
    for (field, value) in limits {
        host.send("create", &quota("refused", at(field, value))).refused(&[field]);
    }
    let of_pools = [
        ("size", json!(201)),
        ("renewAfter", json!("1h")),
        ("template.spec.ttl", json!("1h")),
        ("template.spec.powerState", json!("Hibernated")),
        ("template.spec.from", json!({"snapshot": "golden"})),
        ("template.spec.restore", json!({"snapshot": "golden"})),
        ("template.spec.network.podCIDR", json!("10.0.0.0/8")),
    ];
    for (path, value) in of_pools {
        let mut spec = json!({"size": 1});
        spec.as_object_mut().unwrap().extend(at(path, value).as_object().unwrap().clone());
        host.send("create", &cluster_pool("refused", spec)).refused(&[path.rsplit('.').next().unwrap()]);
    }
    assert!(host.list("lc,nodepools,lcq").is_empty());
}

#[test]
fn a_fixed_field_cannot_be_changed_set_or_removed() {
    let host = namespace("fixed");
    let fields = [
        ("acceleration", json!("Auto"), json!("KVM")),
        ("controlPlane.machine.cpus", json!(2), json!(4)),
        ("controlPlane.machine.memory", json!("2Gi"), json!("4Gi")),
        ("controlPlane.machine.disk", json!("20Gi"), json!("30Gi")),
        ("network.nodeCIDR", json!("10.1.0.0/24"), json!("10.2.0.0/24")),
        ("network.podCIDR", json!("10.3.0.0/16"), json!("10.4.0.0/16")),
        ("network.serviceCIDR", json!("10.5.0.0/16"), json!("10.6.0.0/16")),
        ("network.cni", json!("Builtin"), json!("None")),
        ("network.kubeProxy", json!("NFTables"), json!("None")),
        ("kubeadm", json!({"featureGates": {"A": true}}), json!({"featureGates": {"A": false}})),
        ("mounts", json!([{"hostPath": "/a", "nodePath": "/a"}]), json!([{"hostPath": "/b", "nodePath": "/a"}])),
        ("controlPlane.machine.image", json!("a"), json!("b")),
        (
            "controlPlane.machine.extraDisks",
            json!([{"name": "a", "size": "1Gi"}]),
            json!([{"name": "a", "size": "2Gi"}]),
        ),
        ("from.snapshot", json!("a"), json!("b")),
        ("from.cluster", json!("a"), json!("b")),
        ("controlPlane.machine.cpuModel", json!("EPYC"), json!("Haswell")),
        ("dns.domain", json!("a.test"), json!("b.test")),
    ];
    let edit = |object: &str, path: &str, value: &Value| host.patch(object, json!({"spec": at(path, value.clone())}));
    host.apply(&cluster("unset", json!({"paused": true, "workers": {}})));
    for (index, (path, before, after)) in fields.iter().enumerate() {
        let mut spec = at(path, before.clone());
        spec["paused"] = json!(true);
        host.apply(&cluster(&format!("set-{index}"), spec));
        let set = format!("lc/set-{index}");
        for (object, value) in [(set.as_str(), after), (&set, &Value::Null), ("lc/unset", before)] {
            // Without its one field, `from` is refused for another reason.
            let (edited, value) =
                if value.is_null() && path.starts_with("from.") { ("from", value) } else { (*path, value) };
            edit(object, edited, value).refused(&[path, "is fixed after creation"]);
        }
    }
    edit("lc/set-2", "controlPlane.machine.memory", &json!("2048Mi")).ok();
    edit("lc/unset", "network.egress", &json!("Deny")).ok();

    host.apply(&pool("pool", json!({"clusterName": "a"})));
    edit("nodepool/pool", "clusterName", &json!("b")).refused(&["clusterName is fixed after creation"]);
    edit("nodepool/pool", "machine.cpus", &json!(4)).ok();
    host.run("scale nodepool/pool --replicas=100").refused(&["replicas"]);
}

#[test]
fn a_version_goes_only_up_by_one_minor_and_one_that_has_not_begun_can_be_taken_back() {
    let host = namespace("versions");
    host.apply(&cluster("a", json!({"kubernetesVersion": "1.33.4", "paused": true})));
    host.wait("lc/a", "Ready", "Unknown Paused", 60);
    host.patch("lc/a --subresource=status", json!({"status": {"caHash": "as if it had begun"}})).ok();
    let set = |version: Value| host.patch("lc/a", json!({"spec": {"kubernetesVersion": version}}));
    set(json!("1.33.3")).refused(&["cannot be lowered"]);
    set(json!("v1.32.10")).refused(&["cannot be lowered"]);
    set(json!("1.35.0")).refused(&["cannot skip a minor version"]);
    for version in [json!("v1.33.4"), json!("1.33.10"), json!("v1.34.3"), json!("1.33.4"), Value::Null] {
        set(version).ok();
    }
    set(json!("1.35.0")).refused(&["cannot skip a minor version"]);

    let with_restore = |version: &str| json!({"spec": {"kubernetesVersion": version, "restore": {"snapshot": "old"}}});
    host.patch("lc/a", with_restore("1.32.10")).ok();
    host.patch("lc/a", with_restore("1.32.9")).refused(&["cannot be lowered"]);
}

#[test]
fn a_mistyped_version_can_be_corrected_or_left_out() {
    let host = namespace("mistyped-version");
    host.apply(&cluster("a", json!({"kubernetesVersion": "1.3.43"})));
    host.wait("lc/a", "Stalled", "True UnsupportedVersion", 60);
    let set = |version: Value| host.patch("lc/a", json!({"spec": {"kubernetesVersion": version}}));
    set(json!("1.43.3")).ok();
    host.wait("lc/a", "Ready", "False ImageMissing", 60);
    set(Value::Null).ok();
    host.run("wait lc/a --for=jsonpath={.status.resolved.kubernetesVersion}=v1.34.3").ok();
}

#[test]
fn a_fault_is_checked_and_waits_for_its_cluster_and_its_node() {
    let host = namespace("faults");
    let spec = json!({"clusterName": "a", "nodeName": "worker-1", "action": "Pause"});
    for (field, value) in [
        ("nodeName", json!("a-1")),
        ("action", json!("poweroff")),
        ("peers", json!(["worker-2"])),
        ("duration", json!("0s")),
        ("duration", json!(30)),
    ] {
        let mut spec = spec.clone();
        spec[field] = value;
        host.send("create", &fault("f", spec)).refused(&[field]);
    }
    host.apply(&fault("f", spec));
    host.patch("nodefault/f", json!({"spec": {"action": "Reset"}})).refused(&["action is fixed after creation"]);
    host.wait("nodefault/f", "Ready", "False ClusterNotFound", 60);
    host.apply(&cluster("a", json!({"paused": true})));
    host.wait("nodefault/f", "Ready", "False NodeNotFound", 60);
    host.run("delete lc/a").ok();
    host.wait("nodefault/f", "Stalled", "True ClusterLost", 60);
}
