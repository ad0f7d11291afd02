//! What software expects of a production cluster, on forks of the sample.

use nestkube::api::{SignedDuration, Timestamp, conditions::api_time};
use serde_json::{Value, json};

use crate::{
    cluster::{
        Cluster, TIMEOUT, web_pod,
        work::{fetch, service_url},
    },
    support::{assert_has, cluster, eventually, image_archive, pool, sh, stage, when},
};

fn object(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn start(cluster: &Cluster, pods: &[Value]) {
    pods.iter().for_each(|pod| cluster.nested.apply(pod));
    let names = Vec::from_iter(pods.iter().map(|pod| format!("pod/{}", pod["metadata"]["name"].as_str().unwrap())));
    cluster.nested.run(&format!("wait --for=condition=Ready {} --timeout={TIMEOUT}s", names.join(" "))).ok();
}

#[test]
fn a_node_behaves_as_in_production() {
    let fork = Cluster::fork_of_sample();
    stage("the runtime");
    let mut pod = web_pod("plain", "worker-1");
    pod["spec"]["securityContext"] = json!({"runAsUser": 65534, "runAsGroup": 65534});
    pod["metadata"]["annotations"] = json!({"kubernetes.io/ingress-bandwidth": "10M"});
    start(&fork, &[pod]);
    let script =
        "ulimit -n; cat /proc/1/attr/current /proc/sys/vm/max_map_count; httpd -p 80 -h /tmp; wget -qO- 127.0.0.1";
    assert_eq!(
        fork.nested.exec("plain", script).ok(),
        "1048576\ncri-containerd.apparmor.d (enforce)\n1048576\nplain\n"
    );
    let tools = "which ping tcpdump less nano vi; containerd --version; tc qdisc";
    assert_has(&fork.on("worker-1", tools), &[" 2.1.", "tbf", "rate 10Mbit"]);

    stage("nodes' names, kubelets' certificates and tokens");
    fork.nested.exec("plain", "wget -qO- http://worker-2:10256/healthz").ok();
    assert_has(&fork.on("worker-1", "getent ahostsv4 control-plane-0; ! getent ahostsv4 worker-9"), &["10.213.0.10"]);
    for host in ["10.213.0.10", "10.213.0.12", "worker-2"] {
        fork.on("worker-1", &format!("curl -sS --cacert /etc/kubernetes/pki/ca.crt https://{host}:10250/healthz"));
    }
    assert_has(&fork.nested.run("get --raw /openid/v1/jwks").ok(), &["RS256"]);

    assert_affinity_holds(&fork);
    assert_a_loaded_image_is_found_by_its_digest(&fork);
    assert_a_rewrite_leads_to_a_service(&fork);
    assert_policies_are_enforced(&fork);
}

fn assert_affinity_holds(fork: &Cluster) {
    stage("session affinity and a requested address");
    fork.nested.run("label pod/on-worker-1 pod/on-worker-2 pod/on-control-plane-0 sticky=yes").ok();
    let spec = json!({
        "type": "LoadBalancer", "loadBalancerIP": "10.213.0.200", "sessionAffinity": "ClientIP",
        "selector": {"sticky": "yes"}, "ports": [{"port": 8080}],
    });
    fork.nested.apply(&object("v1", "Service", "sticky", spec));
    let url = service_url(&fork.installation, fork.name, "sticky");
    eventually("its address", TIMEOUT, || fork.nested.exec("plain", "wget -T 5 -qO- 10.213.0.200:8080").shows("on-"));
    for node in ["control-plane-0", "worker-1", "worker-2"] {
        eventually("its rules", TIMEOUT, || {
            fork.installation.exec(fork.name, node, "nft list ruleset").shows("sticky")
        });
    }
    let answers = [(); 12].map(|()| fetch(&url).ok());
    assert!(answers.iter().all(|answer| *answer == answers[0]), "{answers:?}");
}

fn assert_a_loaded_image_is_found_by_its_digest(fork: &Cluster) {
    stage("an image by its digest");
    let archive = image_archive(fork.installation.root.path(), "pinned:1", "pinned", 8084).display().to_string();
    sh(&format!("skopeo --insecure-policy copy docker-archive:{archive} oci-archive:{archive}.oci")).ok();
    let digest = sh(&format!("skopeo inspect --format '{{{{.Digest}}}}' oci-archive:{archive}.oci")).ok();
    fork.installation.run(&format!("load fork {archive}.oci --name pinned:1")).ok();
    let container = json!({"name": "it", "image": format!("pinned:1@{}", digest.trim()), "imagePullPolicy": "Never"});
    start(fork, &[object("v1", "Pod", "pinned", json!({"containers": [container]}))]);
}

fn assert_a_rewrite_leads_to_a_service(fork: &Cluster) {
    stage("a rewrite in the Corefile");
    let corefile = fork.system().get("configmap/coredns")["data"]["Corefile"].take();
    let rewrite = "    rewrite name shop.example.com web.default.svc.cluster.local\n    ready\n";
    let edited = corefile.as_str().unwrap().replace("    ready\n", rewrite);
    fork.system().patch("configmap/coredns", json!({"data": {"Corefile": edited}})).ok();
    eventually("CoreDNS to reload", TIMEOUT, || {
        fork.nested.exec("plain", "wget -T 5 -qO- shop.example.com").shows("on-worker-2")
    });
}

fn reaches(cluster: &Cluster, from: &str, url: &str) -> bool {
    let said = cluster.nested.exec(from, &format!("wget -T 5 -qO /dev/null {url} 2>/dev/null && echo yes || echo no"));
    said.ok() == "yes\n"
}

fn assert_policies_are_enforced(fork: &Cluster) {
    stage("NetworkPolicies");
    let reaches = |from: &str, url: &str| reaches(fork, from, url);
    let policy =
        |name: &str, spec: Value| fork.nested.apply(&object("networking.k8s.io/v1", "NetworkPolicy", name, spec));
    assert!(!fork.on("worker-1", "nft list tables").contains("nestkube"));
    let [far, near] = ["on-worker-2", "on-worker-1"].map(|pod| format!("{}:8080", fork.nested.pod_address(pod)));
    assert!(reaches("plain", &far) && reaches("plain", &near));
    policy("none-in", json!({"podSelector": {}, "policyTypes": ["Ingress"]}));
    for url in [&far, &near, "web"] {
        eventually("a pod to close", TIMEOUT, || when(reaches("plain", url), |is_open| !is_open));
    }
    let from = json!([{"podSelector": {"matchLabels": {"pod": "plain"}}}]);
    policy("plain-in", json!({"podSelector": {}, "ingress": [{"from": from, "ports": [{"port": 8080}]}]}));
    eventually("the Service to open", TIMEOUT, || when(reaches("plain", "web"), |is_open| *is_open));
    assert!(!reaches("on-worker-1", "web"));

    // The new pod's very first packet must be dropped.
    policy("none-out", json!({"podSelector": {}, "policyTypes": ["Egress"]}));
    let mut eager = web_pod("eager", "worker-1");
    let script = "wget -T 5 -qO- 203.0.113.1 || echo closed; sleep 9999";
    eager["spec"]["containers"][0]["command"][2] = json!(script);
    start(fork, &[eager]);
    eventually("its first connection", TIMEOUT, || fork.nested.run("logs eager").shows("closed"));

    // A new generation, so that the verdict is from after the policies.
    fork.set(json!({"dns": {"checkNames": ["outside.test"]}}));
    fork.wait("Ready", "True");
    fork.nested.run("delete networkpolicies --all").ok();
    eventually("the rules to go", TIMEOUT, || {
        when(fork.on("worker-1", "nft list tables"), |it| !it.contains("nestkube"))
    });
}

#[test]
fn a_fork_enforces_its_parents_policies_and_renews_its_kubelets_certificates() {
    let parent = Cluster::fork_of_sample();
    let from = json!([{"podSelector": {"matchLabels": {"pod": "on-control-plane-0"}}}]);
    let only_one = json!({"podSelector": {}, "ingress": [{"from": from}]});
    parent.nested.apply(&object("networking.k8s.io/v1", "NetworkPolicy", "only-one", only_one));
    eventually("the Service to close", TIMEOUT, || when(reaches(&parent, "on-worker-1", "web"), |is_open| !is_open));
    parent.installation.run("snapshot fork closed").ok();
    parent.installation.run("down fork").ok();

    stage("its fork");
    parent.installation.run("fork closed child").ok();
    let child = Cluster::once_ready(parent.installation.clone(), parent.host.clone(), "child", TIMEOUT);
    assert!(!reaches(&child, "on-worker-1", "web") && reaches(&child, "on-control-plane-0", "web"));
    // The nodes' watches have outlived the fork.
    child.nested.run("delete networkpolicy only-one").ok();
    eventually("the Service to open", TIMEOUT, || when(reaches(&child, "on-worker-1", "web"), |is_open| *is_open));

    stage("certificates that expire in 30 days");
    let serial = || {
        let verified =
            "openssl s_client -verify_return_error -CAfile /etc/kubernetes/pki/ca.crt -connect 127.0.0.1:10250";
        child.installation.exec(
            child.name,
            "worker-1",
            &format!("{verified} </dev/null 2>/dev/null | openssl x509 -noout -serial"),
        )
    };
    let (before, soon) = (serial().ok(), api_time(Timestamp::now() + SignedDuration::from_hours(30 * 24)));
    child.host.patch("lc/child --subresource=status", json!({"status": {"certificatesExpireAt": soon}})).ok();
    eventually("the kubelet to serve a new one", TIMEOUT, || {
        when(serial(), |now| now.succeeded() && now.stdout != before)
    });
}

fn claim(name: &str, class: &str, size: &str) -> Value {
    let spec = json!({"storageClassName": class, "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}});
    object("v1", "PersistentVolumeClaim", name, spec)
}

/// Mounts the claim of the pod's own name at /data, and leaves the choice of worker-2 to the scheduler.
fn with_claim(mut pod: Value) -> Value {
    pod["spec"]["volumes"] = json!([{"name": "data", "persistentVolumeClaim": {"claimName": pod["metadata"]["name"]}}]);
    pod["spec"]["containers"][0]["volumeMounts"] = json!([{"name": "data", "mountPath": "/data"}]);
    pod["spec"]["nodeSelector"] = json!({"kubernetes.io/hostname": "worker-2"});
    pod
}

#[test]
fn volumes_of_both_classes_have_a_size_grow_and_respect_groups() {
    let fork = Cluster::fork_of_sample();
    let (nested, classes) = (&fork.nested, ["nestkube", "nestkube-local"]);
    nested.apply(&claim("huge", "nestkube", "1Ti"));
    let pods = classes.map(|class| {
        nested.apply(&claim(class, class, "64Mi"));
        let mut pod = with_claim(web_pod(class, ""));
        pod["spec"]["securityContext"] = json!({"runAsUser": 1000, "fsGroup": 2000, "supplementalGroups": [3000]});
        pod
    });
    start(&fork, &pods);
    nested.wait_for_event("Warning", "ProvisioningFailed", &["does not fit", "data disk of control-plane-0"]);
    for class in classes {
        stage(class);
        assert_eq!(nested.exec(class, "touch /data/own; stat -c %g /data /data/own").ok(), "2000\n2000\n");
        nested.exec(class, "mkdir /data/team; chgrp 3000 /data/team; chmod 070 /data/team").ok();
        let fill = "dd if=/dev/zero of=/data/large bs=1M count=80 conv=fsync";
        nested.exec(class, fill).refused(&["No space left"]);
        nested.apply(&claim(class, class, "128Mi"));
        nested
            .run(&format!("wait pvc/{class} --for=jsonpath={{.status.capacity.storage}}=128Mi --timeout={TIMEOUT}s"))
            .ok();
        nested.exec(class, fill).ok();
    }

    stage("a scale-down waits for the local volume");
    fork.set_pool(json!({"replicas": 1}));
    eventually("the drain to wait", TIMEOUT, || {
        when(fork.wait("Ready", "False"), |message| message.contains("of the claim default/nestkube-local"))
    });
    nested.run("delete pods,pvc nestkube nestkube-local").ok();
    nested.wait_until_gone("node/worker-2", TIMEOUT);
    eventually("the shared volume to go", TIMEOUT, || when(nested.names("pv"), |names| names.len() == 1));
    assert_eq!(fork.on("control-plane-0", "ls /srv/nestkube/disks | wc -l"), "1\n");
}

#[test]
fn files_sysctls_and_commands_reach_every_node_and_the_api_server() {
    let installation = crate::support::Installation::new();
    let host = installation.serve(&[]);
    // Kubernetes takes a file that starts with a brace for JSON.
    let audit = "---\n{apiVersion: audit.k8s.io/v1, kind: Policy, \
        rules: [{level: Metadata, resources: [{resources: [secrets]}]}]}";
    let admission = "---\n{apiVersion: apiserver.config.k8s.io/v1, kind: AdmissionConfiguration, \
        plugins: [{name: PodSecurity, \
        configuration: {apiVersion: pod-security.admission.config.k8s.io/v1, kind: PodSecurityConfiguration, \
        defaults: {enforce: baseline}, exemptions: {namespaces: [kube-system]}}}]}";
    let flags = json!({
        "audit-policy-file": "/etc/kubernetes/audit.yaml", "audit-log-path": "/var/log/kubernetes/audit.log",
        "encryption-provider-config": "/etc/kubernetes/encryption.yaml",
        "admission-control-config-file": "/etc/kubernetes/admission.yaml",
    });
    let files = json!([
        {"path": "/etc/kubernetes/audit.yaml", "content": audit},
        {"path": "/tmp/setup/first", "content": "cluster"},
        {"path": "/root/second", "content": "\n"},
        {"path": "/etc/kubernetes/admission.yaml", "content": admission},
        {"path": "/etc/kubernetes/encryption.yaml", "contentFrom": {"secret": {"name": "encryption", "key": "it"}}},
    ]);
    let commands = ["cat /tmp/setup/first /root/second >/root/order", "rm -r /tmp/setup /root/second"];
    let spec = json!({
        "files": files, "sysctls": {"vm.swappiness": 7}, "preKubeadmCommands": commands,
        "kubeadm": {"extraArgs": {"apiServer": flags}},
    });
    host.apply(&cluster("a", spec));
    let own = json!({"path": "/opt/it's $(here)/a b", "content": "text", "owner": "nobody:adm", "permissions": "0640"});
    host.apply(&pool(
        "own",
        json!({"clusterName": "a", "files": [own], "preKubeadmCommands": ["echo pool >>/root/order"]}),
    ));
    assert_has(&host.wait("lc/a", "Ready", "False SourceUnusable", TIMEOUT), &["the Secret encryption"]);
    let encryption = "---\n{apiVersion: apiserver.config.k8s.io/v1, kind: EncryptionConfiguration, \
        resources: [{resources: [secrets], providers: [{aescbc: {keys: [{name: one, secret: MDEyMzQ1Njc4OWFiY2RlZg==}]}}]}]}";
    let metadata = json!({"name": "encryption"});
    host.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"it": encryption}}));
    let a = Cluster::once_ready(installation.into(), host, "a", 3 * TIMEOUT);

    let log = a.nested.within("kube-system").run("logs kube-controller-manager-control-plane-0").ok();
    assert!(log.contains("controller") && !log.contains("FlexVolume"), "{log}");
    a.nested.run("create secret generic hidden --from-literal=word=swordfish").ok();
    a.nested.run("run loud --image=it --privileged").refused(&["PodSecurity", "baseline"]);
    let script = "grep -q hidden /var/log/kubernetes/audit.log; cd /var/lib/etcd/member
        grep -rqa k8s:enc:aescbc .; ! grep -rqa swordfish . && stat -c %a /etc/kubernetes/encryption.yaml";
    assert_eq!(a.on("control-plane-0", script), "600\n");
    let script = "cat /root/order /proc/sys/vm/swappiness /opt/it*/a*; stat -c ' %U:%G %a' /opt/it*/a*";
    assert_eq!(a.on("worker-1", script), "cluster\npool\n7\ntext nobody:adm 640\n");
}
