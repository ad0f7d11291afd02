//! nestkube on a host cluster: with real kubelets, and with guests that get as far as Ready.

use std::{fs, path::Path, process::Command};

use serde_json::{Value, json};

use crate::{
    cluster::{TIMEOUT, web_pod},
    support::{
        CHART, HostCluster, Installation, Kubectl, Ran, SYSTEM, Server, assert_has, claim, cluster, cluster_pool,
        eventually, helm, quota, run, server_program, sh, snapshot, stage, when,
    },
};

/// For anything that a guest inside an emulated node does.
const NESTED: u64 = 1800;
/// Gives a node AMD's virtualisation, which QEMU can emulate. A guest on the KVM inside it then runs about as fast as
/// the node, where one that is emulated a second time has not booted after 15 minutes.
const QEMU_WITH_SVM: &str = r#"#!/bin/bash
exec /usr/bin/qemu-system-x86_64 "${@/#Westmere/qemu64,+svm,+npt,+ssse3,+sse4.1,+sse4.2,+popcnt,+aes,+pclmulqdq}"
"#;
/// On the outside host, over plain HTTP.
const REGISTRY: &str = "outside.test:5000";

#[test]
fn a_cluster_in_pods_becomes_ready_and_its_kubeconfigs_work_from_a_pod_and_from_outside() {
    let site = HostCluster::start();
    site.add_node("one", 8, "16Gi");
    site.give_image("one");
    site.install("helm4", "--set allowEmulation=true,agent.kvm=None,operator.replicas=1");
    let (host, user) = (&site.admin, Installation::without_images());
    host.apply(&cluster("a", json!({"workers": {"replicas": 1}, "expose": {"type": "NodePort"}})));
    host.wait("lc/a", "Ready", "True", 1800);

    stage("the kubeconfigs");
    let save_kubeconfigs = |name: &str| {
        let secret = serde_json::from_value(host.get(&format!("secret/{name}-kubeconfig"))).unwrap();
        for (key, text) in nestkube::k8s::cache::secret_text(&secret) {
            fs::write(user.root.path().join(key), text).unwrap();
        }
    };
    save_kubeconfigs("a");
    let get_nodes = |key: &str| {
        format!("{} --kubeconfig {} get nodes", host.program.display(), user.root.path().join(key).display())
    };
    let from_outside =
        || assert_has(&sh(&format!("ip netns exec outside {}", get_nodes("external"))).ok(), &["worker-1"]);
    from_outside();
    // In the network of the operator's Pod, with a hosts file for the cluster DNS that this host cluster lacks.
    let (service, hosts) =
        (site.system().list("services -l nestkube.dev/cluster").remove(0), user.root.path().join("hosts"));
    let [address, name] = [&service["spec"]["clusterIP"], &service["metadata"]["name"]].map(|it| it.as_str().unwrap());
    fs::write(&hosts, format!("{address} {name}.{SYSTEM}.svc\n")).unwrap();
    let in_pod = format!("nsenter -t {} -n unshare -m", site.kubelet.process(&site.leader().0));
    let script = format!("mount --bind {} /etc/hosts; {}", hosts.display(), get_nodes("value"));
    assert_has(&sh(&format!("{in_pod} sh -ec '{script}'")).ok(), &["worker-1"]);

    stage("a Service of the cluster, as a port of its own Service");
    let nested = user.kubectl(user.root.path().join("external"));
    eventually("the default service account", TIMEOUT, || nested.send("apply", &web_pod("web", "")).shows("pod/web"));
    nested.run("expose pod web --type NodePort --port 8080").ok();
    let private = eventually("its private URL", TIMEOUT, || {
        when(host.get("lc/a")["status"]["services"][0].take(), |service| service["url"].is_string())
    });
    assert!(private["externalURL"].is_null(), "{private}");
    let node_port = nested.get("service/web")["spec"]["ports"][0]["nodePort"].take();
    let private_service = site.system().list("services -l nestkube.dev/private-ports").remove(0);
    let private_address = private_service["spec"]["clusterIP"].as_str().unwrap();
    assert!(!sh(&format!("{in_pod} timeout 20 busybox wget -qO- http://{private_address}:{node_port}/")).succeeded());
    let ports = json!([{"name": "web", "nodePort": node_port, "hostPort": 8080}]);
    host.patch("lc/a", json!({"spec": {"network": {"ports": ports}}})).ok();
    let url = user.run(&format!("service url a web --timeout 5m --kubeconfig {}", host.kubeconfig.display())).ok();
    eventually("the URL", TIMEOUT, || {
        sh(&format!("ip netns exec outside timeout 20 busybox wget -qO- {url}")).shows("web")
    });
    let inner_url = host.get("lc/a")["status"]["services"][0]["url"].take();
    let script = format!("mount --bind {} /etc/hosts; busybox wget -qO- {inner_url}", hosts.display());
    assert_eq!(sh(&format!("{in_pod} sh -ec '{script}'")).ok(), "web\n");

    stage("replacing the operator and the agent");
    let versions =
        || host.list("lc,nodevms").iter().map(|it| it["metadata"]["resourceVersion"].clone()).collect::<Vec<_>>();
    host.wait("lc/a", "Ready", "True", TIMEOUT);
    let before = versions();
    site.system().run("delete pods -l app.kubernetes.io/name=nestkube").ok();
    from_outside();
    eventually("new probes", TIMEOUT, || {
        when(site.metrics(), |it| it.matches("nestkube_dns_probe_success{").count() == 8)
    });
    assert_eq!(versions(), before);

    stage("a snapshot, and a claim on a sleeping fork of it");
    host.apply(&snapshot("golden", "a"));
    host.wait("lcs/golden", "Ready", "True", TIMEOUT);
    host.run("delete lc/a --timeout=120s").ok();
    let template = json!({"spec": {"from": {"snapshot": "golden"}, "expose": {"type": "NodePort"}}});
    host.apply(&cluster_pool("p", json!({"size": 1, "runningCount": 0, "strategy": "Fork", "template": template})));
    host.wait("lcp/p", "Ready", "True", TIMEOUT);
    host.apply(&claim("job", json!({"poolName": "p"})));
    host.wait("lcc/job", "Ready", "True", TIMEOUT);
    save_kubeconfigs("job");
    from_outside();

    stage("hibernation");
    let member = format!("lc/{}", host.get("lcc/job")["status"]["clusterName"].as_str().unwrap());
    host.patch(&member, json!({"spec": {"powerState": "Hibernated"}})).ok();
    host.wait(&member, "Hibernated", "True", TIMEOUT);
    assert!(site.system().list("pods -l nestkube.dev/seat,nestkube.dev/seat!=gateway").is_empty());
    host.patch(&member, json!({"spec": {"powerState": "Running"}})).ok();
    host.wait(&member, "Ready", "True", TIMEOUT);
    from_outside();
    assert!(host.list("nodevms").iter().all(|vm| vm["status"]["restarts"] == 0));
    host.run("delete lcp/p lcc/job lcs/golden --timeout=120s").ok();
    eventually("no cluster", TIMEOUT, || when(host.names("lc"), Vec::is_empty));
}

/// A one-node cluster that nestkube has made, as the host cluster of another nestkube.
struct Outer {
    installation: Installation,
    kubectl: Kubectl,
    node_image: String,
    _registry: Server,
}

/// Repeats a call for as long as a busy node's API server or etcd gives up on it. Any other result stands.
#[track_caller]
fn unless_timed_out(what: &str, call: impl Fn() -> Ran) -> Ran {
    let signs = ["Timeout: request did not complete", "etcdserver: request timed out"];
    eventually(what, NESTED, || when(call(), |ran| !signs.iter().any(|sign| ran.stderr.contains(sign))))
}

impl Outer {
    fn start() -> Self {
        let archive = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("container/nestkube.tar");
        assert!(archive.exists(), "{} is missing; run `make container-image`", archive.display());
        let mut installation = Installation::new();
        fs::create_dir_all("/run/svm/bin").unwrap();
        fs::write("/run/svm/bin/qemu-system-x86_64", QEMU_WITH_SVM).unwrap();
        sh("chmod -R a+rx /run/svm").ok();
        installation.environment.push(("PATH", "/run/svm/bin:/usr/bin".into()));
        let root = installation.root.path();
        let config = json!({"version": "0.1", "http": {"addr": "203.0.113.1:5000"}, "storage": {"filesystem": {"rootdirectory": root}}});
        fs::write(root.join("registry"), config.to_string()).unwrap();
        let mut registry = Command::new("ip");
        registry.args(["netns", "exec", "outside"]).arg(server_program("docker-registry")).arg("serve");
        let registry = Server::start(registry.arg(root.join("registry")));

        let host = installation.serve(&[]);
        let machine = json!({"cpus": 3, "memory": "8Gi"});
        // The inner cluster has the default ranges, and so overlaps its host.
        host.apply(&cluster("outer", json!({"acceleration": "Emulated", "controlPlane": {"machine": machine}})));
        let node_image =
            installation.run(&format!("image push {REGISTRY}/node --insecure-registry")).ok().trim().into();
        sh(&format!("cp {} /run/outside/nestkube.tar", archive.display())).ok();
        host.wait("lc/outer", "Ready", "True", 1800);
        // Its probes would take CPU from the node.
        host.patch("lc/outer", json!({"spec": {"paused": true}})).ok();
        let outer = Self { kubectl: installation.nested("outer"), installation, node_image, _registry: registry };
        outer.on_node("modprobe kvm_amd; test -c /dev/kvm").ok();
        stage("loading the container image");
        outer.on_node("curl -sSf http://outside.test/nestkube.tar | ctr --namespace k8s.io images import -").ok();
        sh("rm /run/outside/nestkube.tar").ok();
        outer
    }

    fn on_node(&self, script: &str) -> Ran {
        self.installation.exec("outer", "control-plane-0", script)
    }

    /// The ids of the QEMU and the gateway on the node.
    fn processes(&self) -> Result<String, Ran> {
        let found = self.on_node("pgrep -f '^qemu-system-x86_64 .* -uuid '; pgrep -f '^nestkube gateway'");
        if found.succeeded() { Ok(found.stdout) } else { Err(found) }
    }

    /// Tries kubectl until it shows `expected`, since a busy node's API fails now and then.
    #[track_caller]
    fn until(&self, words: &str, expected: &str) {
        eventually(words, NESTED, || self.kubectl.run(words).shows(expected));
    }

    fn pause(&self, cluster: &str) {
        self.until(&format!(r#"patch lc/{cluster} --type=merge -p {{"spec":{{"paused":true}}}}"#), "patched");
        self.until(&format!("get lc/{cluster}"), "Paused");
    }

    fn helm(&self, words: &str) -> Ran {
        unless_timed_out(words, || helm("helm4", &self.kubectl, &format!("{words} --timeout 30m")))
    }

    #[track_caller]
    fn apply(&self, object: &Value) {
        unless_timed_out("apply", || self.kubectl.send("apply", object)).ok();
    }

    /// Runs a command in the inner guest, with the CLI on the node, through the cluster's NodePort.
    fn in_guest(&self, command: &str) -> Ran {
        self.on_node(&format!(
            "nestkube --kubeconfig /etc/kubernetes/admin.conf exec inner control-plane-0 -- {command}"
        ))
    }

    fn runs_the_chart(&self) {
        let (host, system) = (&self.kubectl, self.kubectl.within(SYSTEM));
        stage("helm install");
        let values = format!("operator.replicas=1,nodeImageRegistry.insecure=true,nodeImages={{{}}}", self.node_image);
        self.helm(&format!("upgrade --install nestkube {CHART} --create-namespace --wait --set {values}")).ok();
        // QEMU's emulation of KVM crashes a node that uses several CPUs. The kubelet goes on offering all three.
        self.on_node("echo 0 | tee /sys/devices/system/cpu/cpu{1,2}/online").ok();
        stage("the agent pulls the node image");
        self.until("get vmhosts", "KVM");
        assert_has(&self.helm("test nestkube --logs").ok(), &["a host can run clusters"]);

        stage("a LocalCluster");
        self.apply(&quota("team", json!({"clusters": 1})));
        self.apply(&cluster("inner", json!({"expose": {"type": "NodePort"}})));
        // By its request, the VM would get most of the one CPU, and starve etcd.
        let pods = || system.list("pods -l nestkube.dev/seat=0 --field-selector status.phase=Running");
        let uid = eventually("its Pod", NESTED, || pods().pop().ok_or("none"))["metadata"]["uid"].take();
        let slice = format!("kubepods-burstable-pod{}.slice", uid.as_str().unwrap().replace('-', "_"));
        self.on_node(&format!("systemctl set-property --runtime {slice} CPUWeight=4")).ok();
        self.until("get lc/inner", "Booting");
        self.until("get lc/inner", "KVM");
        // kubeadm would only starve the node.
        self.pause("inner");
        self.until(r#"patch nodevm/inner-0 --type=merge -p {"spec":{"task":null}}"#, "patched");
        stage("its guest boots");
        // Even at rest these take a quarter of the one CPU, and on a slow machine the guest's services then time out.
        let bystanders = "$(pidof kubelet kube-controller-manager kube-scheduler coredns)";
        self.on_node(&format!("kill -STOP {bystanders}")).ok();
        self.until("get nodevm/inner-0 -o jsonpath={.status.state}", "Running");
        self.on_node(&format!("kill -CONT {bystanders}")).ok();
        let restarts = || when(host.run("get nodevm/inner-0 -o jsonpath={.status.restarts}"), Ran::succeeded);
        assert_eq!(eventually("its restarts", NESTED, restarts).ok(), "0", "its first boot did not finish");
        let boot = eventually("its NodePort", TIMEOUT, || {
            when(self.in_guest("cat /proc/sys/kernel/random/boot_id"), Ran::succeeded)
        })
        .ok();
        assert_eq!(system.list("pods -l nestkube.dev/cluster=inner --field-selector status.phase=Running").len(), 2);

        stage("its network");
        eventually("the outside", TIMEOUT, || self.in_guest("busybox wget -qO- http://outside.test/").shows("hello"));
        self.apply(&web_pod("client", "control-plane-0"));
        let endpoint = host.get("lc/inner")["status"]["nodeAccessEndpoint"].as_str().unwrap().replace(':', " ");
        eventually("its Service, from a Pod", TIMEOUT, || {
            host.exec("client", &format!("nc -w 20 {endpoint} </dev/null; echo open")).shows("open")
        });

        stage("deleting the agent's Pod");
        let before = self.processes().unwrap();
        unless_timed_out("delete", || system.run("delete pods -l app.kubernetes.io/component=agent")).ok();
        eventually("the new agent", NESTED, || self.in_guest("cat /proc/sys/kernel/random/boot_id").shows(&boot));
        assert_eq!(self.processes().unwrap(), before);
        self.until("get nodevm/inner-0 -o jsonpath={.status.state},{.status.restarts}", "Running,0");

        stage("uninstalling");
        self.helm("uninstall nestkube").refused(&["delete-all-clusters-and-pools-first"]);
        assert_has(&system.run("logs -l job-name").ok(), &["LocalCluster default/inner"]);
        self.until("delete lc/inner --timeout=20m --ignore-not-found", "");
        let left = || self.on_node("find /var/lib/nestkube-agent/{vms,sites,seats} -mindepth 1").ok();
        eventually("the Node to be clean", TIMEOUT, || when(left(), String::is_empty));
        self.helm("uninstall nestkube --wait").ok();
        self.until("delete crds -l app.kubernetes.io/name=nestkube", "");
    }

    /// The node runs the same Debian as the container image, so it can take its programs from that.
    fn install_programs(&self) {
        let image = format!("localhost/nestkube:{}", env!("CARGO_PKG_VERSION"));
        self.on_node(&format!(
            "ctr --namespace k8s.io images mount {image} /mnt; cp -a --update=none /mnt/usr /; ldconfig"
        ))
        .ok();
    }

    fn runs_the_systemd_unit(&self) {
        stage("the systemd unit");
        let settings = "ARGUMENTS=--kubeconfig /etc/kubernetes/admin.conf\nNESTKUBE_STATE_DIR=/var/lib/served\n\
                        NESTKUBE_CACHE_DIR=/var/lib/nestkube-agent/cache\n";
        let unit = fs::read_to_string("config/systemd/nestkube.service").unwrap();
        let script = "printf %s \"$0\" >/etc/systemd/system/nestkube.service; printf %s \"$1\" >/etc/default/nestkube
                      systemctl enable --now nestkube";
        run(
            self.installation.command().args([
                "exec",
                "outer",
                "control-plane-0",
                "--",
                "sh",
                "-ec",
                script,
                &unit,
                settings,
            ]),
            &[],
        )
        .ok();
        eventually("its CRDs", TIMEOUT, || self.kubectl.send("apply", &cluster("served", json!({}))).shows("created"));
        let before = eventually("a QEMU", NESTED, || self.processes());
        let main = || self.on_node("systemctl show --value --property MainPID nestkube").ok();
        let first = main();
        self.on_node("systemctl restart nestkube").ok();
        assert_ne!(main(), first);
        self.pause("served");
        assert_eq!(self.processes().unwrap(), before);
        self.until("delete lc/served --timeout=20m --ignore-not-found", "");
        assert!(self.processes().is_err());
    }
}

#[test]
fn the_container_image_works_under_real_kubelets_and_the_unit_under_real_systemd() {
    let outer = Outer::start();
    outer.install_programs();
    outer.runs_the_chart();
    outer.runs_the_systemd_unit();
}
