//! Real faults of nodes and of Kubernetes' components, and what `Ready` says of each, on forks of the sample.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use crate::{
    cluster::{Cluster, TIMEOUT},
    support::{assert_has, condition, eventually, stage, when},
};

const CONTROL_PLANE: &str = "control-plane-0";

struct Fault {
    name: &'static str,
    node: &'static str,
    inject: &'static str,
    /// What `Ready` must say, besides the node's name.
    cause: &'static str,
    heal: &'static str,
}

/// A process's name is cut to 15 characters.
const FAULTS: [Fault; 23] = [
    Fault {
        name: "a frozen scheduler",
        node: CONTROL_PLANE,
        inject: "pkill -STOP -x kube-scheduler",
        cause: "kube-scheduler is frozen",
        heal: "pkill -CONT -x kube-scheduler",
    },
    Fault {
        name: "a frozen controller manager",
        node: CONTROL_PLANE,
        inject: "pkill -STOP -x kube-controller",
        cause: "kube-controller-manager is frozen",
        heal: "pkill -CONT -x kube-controller",
    },
    Fault {
        name: "a stopped kubelet",
        node: "worker-1",
        inject: "systemctl stop kubelet",
        cause: "the kubelet is not running",
        heal: "systemctl start kubelet",
    },
    Fault {
        name: "a kubelet in a frozen cgroup",
        node: "worker-2",
        inject: "echo 1 >/sys/fs/cgroup/system.slice/kubelet.service/cgroup.freeze",
        cause: "the kubelet is frozen",
        heal: "echo 0 >/sys/fs/cgroup/system.slice/kubelet.service/cgroup.freeze",
    },
    Fault {
        name: "a stopped containerd",
        node: "worker-1",
        inject: "systemctl stop containerd",
        cause: "containerd is not running",
        heal: "systemctl start containerd",
    },
    Fault {
        name: "a frozen kube-proxy",
        node: "worker-2",
        inject: "pkill -STOP -x kube-proxy",
        cause: "kube-proxy is frozen",
        heal: "pkill -CONT -x kube-proxy",
    },
    Fault {
        name: "a full volume",
        node: CONTROL_PLANE,
        inject: "cd /srv/nestkube/volumes; fallocate -l $(($(df --output=avail -m . | tail -n 1) - 16))M filler",
        cause: "the volumes' disk is full",
        heal: "rm /srv/nestkube/volumes/filler",
    },
    Fault {
        name: "a stopped NFS server",
        node: CONTROL_PLANE,
        inject: "systemctl stop nfs-server",
        cause: "NFS server is not running",
        heal: "systemctl start nfs-server",
    },
    Fault {
        name: "a stopped volume provisioner",
        node: CONTROL_PLANE,
        inject: "systemctl stop nestkube-volumes",
        cause: "the volume provisioner is not running",
        heal: "systemctl start nestkube-volumes",
    },
    Fault {
        name: "a stopped policy enforcer",
        node: "worker-2",
        inject: "systemctl stop nestkube-node",
        cause: "nestkube-node.service",
        heal: "systemctl start nestkube-node",
    },
    Fault {
        name: "flushed Service rules",
        node: "worker-2",
        inject: "nft flush table ip kube-proxy",
        cause: "Service rules do not work",
        // A new kube-proxy does not fill the endpoints' chains if they exist.
        heal: "nft delete table ip kube-proxy; pkill -x kube-proxy",
    },
    Fault {
        name: "a lost CNI config",
        node: "worker-1",
        inject: "mkdir /root/cni; mv /etc/cni/net.d/* /root/cni",
        cause: "the CNI config in /etc/cni/net.d is missing",
        // containerd notices a file that is written, but not one that is moved in.
        heal: "cp /root/cni/* /etc/cni/net.d",
    },
    Fault {
        name: "a lost CNI plugin",
        node: "worker-1",
        inject: "mv /opt/cni/bin/bridge /root",
        cause: "a CNI plugin in /opt/cni/bin is missing",
        heal: "mv /root/bridge /opt/cni/bin",
    },
    Fault {
        name: "a lost container runtime",
        node: "worker-2",
        inject: "mv /usr/bin/crun /root",
        cause: "crun or containerd's shim is missing",
        heal: "mv /root/crun /usr/bin",
    },
    Fault {
        name: "a firewall before the API server",
        node: "worker-1",
        inject: "nft add table ip cut
            nft add chain ip cut out '{ type filter hook output priority 0; }'
            nft add rule ip cut out tcp dport 6443 drop",
        cause: "the connection to the API server fails",
        heal: "nft delete table ip cut",
    },
    Fault {
        name: "a node without a network",
        node: "worker-2",
        inject: "nft add table ip cut
            nft add chain ip cut early '{ type filter hook prerouting priority -300; }'
            nft add rule ip cut early iifname eth0 drop",
        cause: "the connection to the API server fails",
        heal: "nft delete table ip cut",
    },
    Fault {
        name: "a dead scheduler",
        node: CONTROL_PLANE,
        inject: "mv /etc/kubernetes/manifests/kube-scheduler.yaml /root",
        cause: "kube-scheduler is not running",
        heal: "mv /root/kube-scheduler.yaml /etc/kubernetes/manifests",
    },
    Fault {
        name: "a dead controller manager",
        node: CONTROL_PLANE,
        inject: "mv /etc/kubernetes/manifests/kube-controller-manager.yaml /root",
        cause: "kube-controller-manager is not running",
        heal: "mv /root/kube-controller-manager.yaml /etc/kubernetes/manifests",
    },
    Fault {
        name: "a frozen etcd",
        node: CONTROL_PLANE,
        inject: "pkill -STOP -x etcd",
        cause: "etcd is frozen",
        heal: "pkill -CONT -x etcd",
    },
    Fault {
        name: "a frozen API server",
        node: CONTROL_PLANE,
        inject: "pkill -STOP -x kube-apiserver",
        cause: "kube-apiserver is frozen",
        heal: "pkill -CONT -x kube-apiserver",
    },
    Fault {
        name: "a full root disk",
        node: "worker-2",
        inject: "fallocate -l $(df --output=avail -m / | tail -n 1 | tr -d ' ')M /filler",
        cause: "the root disk is full",
        // A kubelet that runs on keeps its DiskPressure for five minutes.
        heal: "rm /filler; systemctl restart kubelet",
    },
    Fault {
        name: "a firewall before the kubelet alone",
        node: "worker-1",
        inject: "nft add table ip cut
            nft add chain ip cut out '{ type filter hook output priority 0; }'
            nft 'add rule ip cut out tcp dport 6443 socket cgroupv2 level 2 \"system.slice/kubelet.service\" drop'",
        cause: "the kubelet has stopped renewing its Lease",
        heal: "nft delete table ip cut",
    },
    Fault {
        name: "a firewall before the scheduler alone",
        node: CONTROL_PLANE,
        inject: r#"nft add table ip cut
            nft add chain ip cut out '{ type filter hook output priority 0; }'
            cgroup=$(cut -d/ -f2- /proc/$(pgrep -x kube-scheduler)/cgroup | cut -d/ -f1-3)
            nft "add rule ip cut out tcp dport 6443 socket cgroupv2 level 3 \"$cgroup\" drop""#,
        cause: "kube-scheduler has stopped renewing its Lease",
        heal: "nft delete table ip cut",
    },
];

#[test]
fn each_fault_of_a_node_or_component_is_named_and_ready_returns_once_it_is_healed() {
    // A cluster that is only polled is the harder case.
    let fork = Cluster::fork_of_sample_with(&["--watched-clusters=0"], json!({}));
    print_cost_of_checks(&fork);
    let vms = || Vec::from_iter(fork.host.list("nodevms").iter().map(|vm| vm["metadata"]["uid"].clone()));
    let (before, mut table) = (vms(), String::from("| Fault | Seconds until named |\n|---|---:|\n"));
    for Fault { name, node, inject, cause, heal } in FAULTS {
        stage(name);
        fork.on(node, inject);
        let injected = Instant::now();
        let said = eventually(&format!("{name} to be named"), 120, || {
            let is_named = |said: &String| !said.starts_with("True") && said.contains(node) && said.contains(cause);
            when(condition(&fork.object(), "Ready"), is_named)
        });
        let seconds = injected.elapsed().as_secs();
        eprintln!("  after {seconds} s: {said}");
        table += &format!("| {name} | {seconds} |\n");
        fork.on(node, heal);
        fork.wait("Ready", "True");
    }
    eprintln!("\n{table}");
    assert_eq!(vms(), before, "a node was replaced");
}

/// By the guests' own accounting, over a minute at rest.
fn print_cost_of_checks(fork: &Cluster) {
    stage("the cost of the checks");
    let of_checks = "awk '{ print $14 + $15 + $16 + $17 }' /proc/$(pgrep --oldest --full '[n]estkube-health')/stat";
    let of_all = "awk '/^cpu / { print $2 + $3 + $4 + $7 + $8 }' /proc/stat";
    let ticks = |script: &str| -> f64 {
        let of_node = |node| fork.on(node, script).trim().parse::<f64>().unwrap();
        [CONTROL_PLANE, "worker-1", "worker-2"].map(of_node).iter().sum()
    };
    // Until then, the checks that the snapshot's nodes ran may not have ended.
    sleep(Duration::from_secs(20));
    let before = [of_checks, of_all].map(ticks);
    sleep(Duration::from_secs(60));
    let [checks, all] = [ticks(of_checks) - before[0], ticks(of_all) - before[1]];
    eprintln!("  the checks take {:.1}% of the guests' CPU time", 100.0 * checks / all);
}

#[test]
fn the_docs_reset_mends_a_broken_corefile_and_a_refusal_of_the_dns_proof_is_quoted() {
    let fork = Cluster::fork_of_sample();
    assert_the_docs_reset_mends_a_broken_corefile(&fork);
    assert_a_refusal_of_the_dns_proof_is_quoted(&fork);
}

fn assert_the_docs_reset_mends_a_broken_corefile(fork: &Cluster) {
    stage("a broken Corefile");
    let corefile = || fork.system().get("configmap/coredns")["data"]["Corefile"].take();
    let original = corefile();
    fork.system().patch("configmap/coredns", json!({"data": {"Corefile": ".:53 {\n    no-such-plugin\n}\n"}})).ok();
    fork.system().run("delete pods -l k8s-app=kube-dns --wait=false").ok();
    fork.wait("DNSHealthy", "False NoEndpoints");

    let (_, section) = include_str!("../../../docs/troubleshooting.md").split_once("### Resetting CoreDNS").unwrap();
    fork.nested.run(section.lines().find_map(|line| line.strip_prefix("kubectl ")).unwrap()).ok();
    fork.wait("Ready", "True");
    assert_eq!(corefile(), original);
}

fn assert_a_refusal_of_the_dns_proof_is_quoted(fork: &Cluster) {
    stage("a resume under a policy that refuses Services");
    let admission = |kind: &str, spec: Value| {
        let version = "admissionregistration.k8s.io/v1";
        json!({"apiVersion": version, "kind": kind, "metadata": {"name": "closed"}, "spec": spec})
    };
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["services"]});
    let validation = json!({"expression": "false", "message": "no new Services today"});
    let policy = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [validation]});
    fork.nested.apply(&admission("ValidatingAdmissionPolicy", policy));
    let binding = json!({"policyName": "closed", "validationActions": ["Deny"]});
    fork.nested.apply(&admission("ValidatingAdmissionPolicyBinding", binding));
    eventually("the policy to be in force", TIMEOUT, || {
        let trial = fork.nested.run("create service clusterip trial --tcp=80 --dry-run=server");
        when(trial.stderr, |said| said.contains("no new Services today"))
    });

    fork.set(json!({"powerState": "Hibernated"}));
    fork.wait("Hibernated", "True");
    fork.set(json!({"powerState": "Running"}));
    assert_has(&fork.wait("Ready", "Unknown ProofRefused"), &["no new Services today"]);
    fork.nested.run("delete validatingadmissionpolicybinding/closed").ok();
    fork.wait("Ready", "True");
}
