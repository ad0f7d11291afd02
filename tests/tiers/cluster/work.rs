//! Real work in the sample: Services by their URLs, volumes, and images on every node.

use std::{
    net::{TcpListener, UdpSocket},
    process::Command,
    time::Duration,
};

use serde_json::{Value, json};

use super::{Demo, PATIENCE, web_pod};
use crate::support::{
    Installation, Kubectl, NESTKUBE, Ran, assert_has, eventually, image_archive, run, sh, stage, when,
};

const PUBLISHED: &str = "198.51.100.2";

pub fn fetch(url: &str) -> Ran {
    sh(&format!("timeout 20 busybox wget -qO- {url}"))
}

pub fn service_url(installation: &Installation, cluster: &str, service: &str) -> String {
    installation.run(&format!("service url {cluster} {service} --timeout {PATIENCE}s")).ok().trim().into()
}

pub fn volume_claim(name: &str, mode: &str) -> Value {
    let spec =
        json!({"volumeMode": mode, "accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Gi"}}});
    json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": spec})
}

/// A pod that has the claim `shared` at /data, once that is bound.
pub fn pod_with_volume(nested: &Kubectl, name: &str, node: &str) -> Value {
    nested.apply(&volume_claim("shared", "Filesystem"));
    let mut pod = web_pod(name, node);
    pod["spec"]["volumes"] = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "shared"}}]);
    pod["spec"]["containers"][0]["volumeMounts"] = json!([{"name": "data", "mountPath": "/data"}]);
    pod["spec"]["securityContext"] = json!({"runAsUser": 1000});
    nested.run(&format!("wait pvc/shared --for=jsonpath={{.status.phase}}=Bound --timeout={PATIENCE}s")).ok();
    pod
}

pub fn start_with_volume(nested: &Kubectl, name: &str, node: &str) {
    nested.apply(&pod_with_volume(nested, name, node));
    nested.run(&format!("wait --for=condition=Ready pod/{name} --timeout={PATIENCE}s")).ok();
}

/// Whether the DNS server at `url` knows the API's Service.
fn answers_dns(url: &str) -> bool {
    let name = b"\x0akubernetes\x07default\x03svc\x07cluster\x05local\0";
    let (socket, mut answer) = (UdpSocket::bind("0.0.0.0:0").unwrap(), [0; 512]);
    socket.connect(url.strip_prefix("udp://").unwrap()).unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(2))).unwrap();
    socket.send(&[&[0, 7, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0][..], name, &[0, 1, 0, 1]].concat()).unwrap();
    socket.recv(&mut answer).is_ok_and(|length| answer[..length].ends_with(&[10, 96, 0, 1]))
}

fn pushed_image(host: &Kubectl, cluster: &str) -> String {
    let registry = || host.get(&format!("lc/{cluster}"))["status"]["registry"].take();
    let registry = eventually("the registry", PATIENCE, || when(registry(), Value::is_string));
    format!("{}/pushed:1", registry.as_str().unwrap())
}

/// For the sample, or a fork of it.
pub fn assert_both_images_run(installation: &Installation, host: &Kubectl, cluster: &str, nodes: &[&str]) {
    stage("both images");
    let (nested, pushed) = (installation.nested(cluster), pushed_image(host, cluster));
    let containers = json!([{"name": "loaded", "image": "loaded:1"}, {"name": "pushed", "image": pushed}]);
    let names = Vec::from_iter(nodes.iter().map(|node| format!("images-on-{node}")));
    for (name, node) in names.iter().zip(nodes) {
        let spec = json!({"nodeName": node, "containers": containers, "terminationGracePeriodSeconds": 0});
        nested.apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}));
    }
    for name in &names {
        nested.run(&format!("wait --for=condition=Ready pod/{name} --timeout={PATIENCE}s")).ok();
        let address = nested.get(&format!("pod/{name}"))["status"]["podIP"].take();
        let script = format!("busybox wget -qO- {0}:8081; busybox wget -qO- {0}:8082", address.as_str().unwrap());
        eventually("both words", PATIENCE, || installation.exec(cluster, nodes[0], &script).shows("loaded\npushed\n"));
    }
    nested.run(&format!("delete pods {}", names.join(" "))).ok();
}

impl Demo {
    fn set(&self, spec: Value) {
        self.host.patch("lc/demo", json!({"spec": spec})).ok();
    }

    fn add_service(&self, nested: &Kubectl, name: &str, spec: Value) -> String {
        nested.apply(&json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec}));
        service_url(&self.installation, "demo", &format!("{}/{name}", nested.namespace))
    }

    pub fn services_are_published_by_themselves(&self) {
        stage("published Services");
        let balancer = json!({
            "type": "LoadBalancer", "externalTrafficPolicy": "Local", "selector": {"pod": "on-worker-2"},
            "ports": [{"port": 80, "targetPort": 8080, "nodePort": 31000}],
        });
        let url = self.add_service(&self.nested, "lb", balancer);
        let udp = json!({"type": "NodePort", "selector": {"k8s-app": "kube-dns"}, "ports": [{"port": 53, "protocol": "UDP"}]});
        let dns = self.add_service(&self.system(), "dns", udp);
        eventually("the URL, from another machine", PATIENCE, || {
            sh(&format!("ip netns exec outside timeout 20 busybox wget -qO- {url}")).shows("on-worker-2")
        });
        self.nested
            .run("wait service/lb --for=jsonpath={.status.loadBalancer.ingress[0].ip}=10.213.0.3 --timeout=5m")
            .ok();
        eventually("its address", PATIENCE, || {
            self.nested.exec("on-worker-1", "timeout 20 wget -qO- 10.213.0.3").shows("on-worker-2")
        });
        eventually("UDP", PATIENCE, || when(answers_dns(&dns), |answers| *answers));
        assert_has(&self.installation.run("service list demo").ok(), &["80/TCP", &url, "53/UDP", &dns]);

        stage("a fixed port that is taken");
        let squatter = TcpListener::bind((PUBLISHED, 80)).unwrap();
        self.set(json!({"network": {"ports": [{"name": "web", "nodePort": 31000, "hostPort": 80}]}}));
        assert_has(&self.host.wait("lc/demo", "PortsPublished", "False PortTaken", 120), &["the port web", "in use"]);
        assert_has(&self.installation.run("service list demo").ok(), &["none: cannot listen at 198.51.100.2:80"]);
        drop(squatter);
        self.host.wait("lc/demo", "PortsPublished", "True", 120);
        assert_eq!(service_url(&self.installation, "demo", "lb"), format!("http://{PUBLISHED}:80"));
        eventually("the fixed port", PATIENCE, || fetch(PUBLISHED).shows("on-worker-2"));
        fetch(&url).refused(&["refused"]);

        self.set(json!({"network": {"ports": null}}));
        self.system().run("delete service/dns").ok();
        self.nested.run("delete service/lb").ok();
        eventually("the ports to close", PATIENCE, || {
            let is_free = UdpSocket::bind(&dns["udp://".len()..]).is_ok() && TcpListener::bind((PUBLISHED, 80)).is_ok();
            when(self.host.get("lc/demo")["status"]["services"].take(), |listed| listed.is_null() && is_free)
        });
    }

    pub fn images_are_loaded_and_pushed(&self) {
        stage("loading and pushing images");
        let root = self.installation.root.path();
        self.set(json!({"registries": {"local": {}}}));
        let loaded = image_archive(root, "loaded:1", "loaded", 8081);
        assert_eq!(
            self.installation.run(&format!("load demo {}", loaded.display())).ok(),
            "docker.io/library/loaded:1\n"
        );
        let half = std::fs::read(&loaded).map(|whole| whole[..whole.len() / 2].to_vec()).unwrap();
        run(self.installation.command().args(["load", "demo", "-"]), &half).refused(&["cannot import the image"]);

        let (name, pushed) = (pushed_image(&self.host, "demo"), image_archive(root, "pushed:1", "pushed", 8082));
        sh(&format!("skopeo copy --dest-tls-verify=false docker-archive:{} docker://{name}", pushed.display())).ok();
    }

    pub fn a_shell_has_a_terminal_and_a_bundle_no_secret(&self) {
        stage("a shell and a bundle");
        let piped =
            run(self.installation.command().args(["shell", "demo", "worker-1"]), b"echo $HOSTNAME $PWD; exit 3");
        assert_eq!((piped.status, piped.stdout.as_str()), (Some(3), "worker-1 /root\n"));
        let mut terminal = Command::new("script");
        terminal.args(["-qec", &format!("stty rows 33 cols 99; {NESTKUBE} shell demo worker-1"), "/dev/null"]);
        let typed = run(
            terminal.env("NESTKUBE_STATE_DIR", &self.installation.folders.state),
            b"echo size $(stty size); exit 4\n",
        );
        assert!(typed.status == Some(4) && typed.stdout.contains("size 33 99"), "{typed:?}");

        let identity = "/var/lib/kubelet/pki/kubelet-client-current.pem";
        let leak =
            format!("systemd-cat cat {identity}; journalctl --sync; grep -A 1 'BEGIN.*KEY' {identity} | tail -n 1");
        let (key, file) = (self.on("worker-1", &leak), self.installation.root.path().join("bundle.tar.gz"));
        self.installation.run(&format!("logs demo --bundle {}", file.display())).ok();
        let all = sh(&format!("tar -xzOf {}", file.display())).ok();
        assert_has(&all, &["\"DNSHealthy\"", "This node has joined the cluster", "kube-system_etcd", "[redacted]"]);
        assert!(key.len() > 60 && !all.contains(key.trim()));
    }

    /// On the worker that is deleted next.
    pub fn a_pod_writes_to_a_volume(&self) {
        stage("a volume");
        start_with_volume(&self.nested, "writer", "worker-2");
        self.nested.exec("writer", "echo from worker-2 >/data/story").ok();
    }

    pub fn a_pod_on_another_node_reads_it(&self) {
        stage("the volume, without its node");
        start_with_volume(&self.nested, "reader", "worker-1");
        assert_eq!(self.nested.exec("reader", "cat /data/story").ok(), "from worker-2\n");
    }
}
