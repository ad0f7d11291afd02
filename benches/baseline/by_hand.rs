//! A cluster made without the operator, in minikube's order: each node boots only when the one before it has joined.
//!
//! The node image, the QEMU command line and the network are nestkube's. kubeadm keeps its defaults, but for the names of
//! the images, the time that it may take, and the leader election, which minikube also turns off.

use std::{net::TcpListener, time::Duration};

use nestkube::{
    api::{
        addressing::{DEFAULT_RANGES as RANGES, Slot},
        image::REPOSITORY,
        machine::{Accelerator, Machine},
        node_vm::TaskState,
        site::SiteNetwork,
    },
    gateway::{Gateway, Listeners},
    host::{files, launcher::Launcher, store::NodeImage, tools},
    kubeadm::tasks,
    vm::{
        Start, Vm,
        command::{Hardware, KvmFeatures, Memory, PlainName},
        guest_agent::GuestAgent,
        task,
    },
};
use serde_json::{Value, json};

use crate::{
    LIMIT, NODES,
    support::{Installation, Kubectl, NESTKUBE, eventually, node_image, stage, when},
};

const TOKEN: &str = "baseli.0123456789abcdef";
const KUBEADM: &str = "kubeadm.k8s.io/v1beta4";

fn node_name(slot: Slot) -> String {
    format!("node-{}", slot.0)
}

fn plain(text: &str) -> PlainName {
    text.to_owned().try_into().unwrap()
}

fn kubeadm_config(slot: Slot, image: &NodeImage) -> String {
    let timeouts = json!({
        "controlPlaneComponentHealthCheck": "10m", "kubeletHealthCheck": "10m", "kubernetesAPICall": "5m",
        "discovery": "10m", "tlsBootstrap": "10m",
    });
    if slot != Slot::FIRST {
        let server = format!("{}:6443", RANGES.node(Slot::FIRST));
        let token = json!({"apiServerEndpoint": server, "token": TOKEN, "unsafeSkipCAVerification": true});
        let discovery = json!({"bootstrapToken": token});
        return json!({"apiVersion": KUBEADM, "kind": "JoinConfiguration", "timeouts": timeouts, "discovery": discovery})
            .to_string();
    }
    let init = json!({
        "apiVersion": KUBEADM, "kind": "InitConfiguration", "timeouts": timeouts, "bootstrapTokens": [{"token": TOKEN}],
    });
    let unelected = json!({"extraArgs": [{"name": "leader-elect", "value": "false"}]});
    let cluster = json!({
        "apiVersion": KUBEADM, "kind": "ClusterConfiguration",
        "kubernetesVersion": image.manifest.contents.kubernetes_version, "imageRepository": REPOSITORY,
        "etcd": {"local": {"imageTag": image.manifest.contents.etcd_tag}}, "dns": {"imageTag": image.manifest.contents.coredns_tag},
        "networking": {"podSubnet": RANGES.pods, "serviceSubnet": RANGES.services},
        "apiServer": {"certSANs": ["127.0.0.1"]}, "controllerManager": unelected, "scheduler": unelected,
    });
    format!("---\n{init:#}\n---\n{cluster:#}\n")
}

/// Static routes and a bridge, which cost the guests less than the CNI pod that minikube starts on each node.
fn network(slot: Slot) -> [(String, String); 2] {
    let ipam = json!({"type": "host-local", "ranges": [[{"subnet": RANGES.pod_subnet(slot)}]]});
    let bridge =
        json!({"type": "bridge", "bridge": "pods", "isDefaultGateway": true, "hairpinMode": true, "ipam": ipam});
    let cni = json!({"cniVersion": "1.0.0", "name": "baseline", "plugins": [bridge]});
    let others = (0..NODES).map(Slot).filter(|other| *other != slot);
    let routes = others.map(|other| format!("route add {} via {}\n", RANGES.pod_subnet(other), RANGES.node(other)));
    [("etc/cni/net.d/10-baseline.conflist".into(), cni.to_string()), ("root/routes".into(), routes.collect())]
}

/// A pod that ends once it has resolved a name.
fn lookup(slot: Slot) -> Value {
    let script = "until nslookup -type=a -timeout=2 kubernetes.default.svc.cluster.local; do sleep 1; done";
    let container =
        json!({"name": "it", "image": format!("{REPOSITORY}/busybox:latest"), "command": ["sh", "-c", script]});
    let spec = json!({"nodeName": node_name(slot), "restartPolicy": "OnFailure", "containers": [container]});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": node_name(slot)}, "spec": spec})
}

/// The node image's CoreDNS is older than kubeadm's, and does not know the cache's `disable`.
fn adapt_corefile(nested: &Kubectl) {
    let path = "/api/v1/namespaces/kube-system/configmaps/coredns";
    let mut map: Value = serde_json::from_str(&nested.run(&format!("get --raw {path}")).ok()).unwrap();
    let lines = map["data"]["Corefile"].as_str().unwrap().lines().filter(|line| !line.contains("disable"));
    map["data"]["Corefile"] = json!(Vec::from_iter(lines).join("\n"));
    nested.send(&format!("replace --raw {path}"), &map).ok();
}

struct Builder<'a> {
    installation: &'a Installation,
    gateway: Gateway,
    launcher: Launcher,
    image: NodeImage,
    accelerator: Accelerator,
}

impl Builder<'_> {
    async fn boot(&self, slot: Slot) -> GuestAgent {
        stage(&format!("booting {}", node_name(slot)));
        let (vm, qemu) =
            (Vm { folder: self.installation.folders.vms().join(node_name(slot)) }, tools::qemu_version().unwrap());
        let hardware = Hardware {
            uuid: plain(&format!("00000000-0000-4000-8000-{:012}", slot.0 + 1)),
            host_name: plain(&node_name(slot)),
            slot,
            address: RANGES.on_link(RANGES.node(slot)),
            gateway: RANGES.gateway(),
            machine: Machine::resolve(&None),
            accelerator: self.accelerator,
            machine_version: (qemu.0, qemu.1),
            on_lan: false,
            kvm_features: KvmFeatures::Requested,
            balloon: false,
            vhost_net: false,
        }
        .fitted_to(qemu, self.accelerator);
        files::create_folder(&vm.folder).unwrap();
        vm.create_disks(&self.image, &hardware.machine).unwrap();
        let start = Start {
            hardware: &hardware,
            image: &self.image,
            tap: self.gateway.open_tap(Some(slot)).await.unwrap().0,
            shares: Vec::new(),
            memory: Memory::Anonymous,
            yields: false,
        };
        vm.start(&self.launcher, start).await.unwrap();
        let guest = vm.guest_agent();
        let answer = async { while guest.ping().await.is_err() {} };
        tokio::time::timeout(Duration::from_secs(LIMIT), answer).await.expect("the guest does not answer");
        guest
    }

    async fn add_node(&self, slot: Slot) -> GuestAgent {
        let (guest, verb) = (self.boot(slot).await, if slot == Slot::FIRST { "init" } else { "join" });
        stage(&format!("kubeadm {verb}"));
        let config = [("root/kubeadm.yaml".into(), kubeadm_config(slot, &self.image))];
        let files = tasks::archive(&[&network(slot)[..], &config].concat()).unwrap();
        let script =
            format!("ip -batch /root/routes; systemctl start containerd; kubeadm {verb} --config /root/kubeadm.yaml");
        task::start(&guest, &plain(verb), Duration::from_secs(LIMIT), &script, &files).await.unwrap();
        loop {
            let status = task::progress(&guest, &plain(verb), Some("files")).await.unwrap().unwrap();
            if status.state != TaskState::Running {
                assert_eq!(status.state, TaskState::Succeeded, "{}", status.last_lines.unwrap_or_default());
                return guest;
            }
        }
    }
}

/// Returns once a pod on each node has resolved a name. The processes end with `installation`, whose folders they use.
pub async fn create(installation: &Installation, accelerator: Accelerator) {
    let (gateway, launcher) =
        (Gateway { folder: installation.folders.sites().join("a") }, Launcher::Child(NESTKUBE.into()));
    let [api, access] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let published = api.local_addr().unwrap().to_string();
    files::create_folder(&gateway.folder).unwrap();
    gateway.start(&launcher, Some(Listeners { api, access })).await.unwrap();
    gateway.configure(&SiteNetwork::open(RANGES)).await.unwrap();

    let builder = Builder { installation, gateway, launcher, image: node_image(), accelerator };
    let control_plane = builder.add_node(Slot::FIRST).await;
    let admin = control_plane.run(&["cat", "/etc/kubernetes/admin.conf"], &[]).await.unwrap().stdout;
    let nested = installation.kubectl(installation.root.path().join("baseline.kubeconfig"));
    let inside = format!("{}:6443", RANGES.node(Slot::FIRST));
    std::fs::write(&nested.kubeconfig, String::from_utf8(admin).unwrap().replace(&inside, &published)).unwrap();
    adapt_corefile(&nested);
    for slot in 1..NODES {
        builder.add_node(Slot(slot)).await;
    }

    stage("a lookup on each node");
    for pod in (0..NODES).map(Slot).map(lookup) {
        // With --raw, kubectl does not first make the API server describe itself.
        eventually("the pod to be admitted", LIMIT, || {
            when(nested.send("create --raw /api/v1/namespaces/default/pods", &pod), |ran| ran.succeeded())
        });
    }
    nested.run(&format!("wait pods --all --for=jsonpath={{.status.phase}}=Succeeded --timeout={LIMIT}s")).ok();
    for pod in nested.within("kube-system").list("pods -l k8s-app=kube-dns") {
        let restarts = pod["status"]["containerStatuses"][0]["restartCount"].as_u64().unwrap_or_default();
        assert_eq!(restarts, 0, "CoreDNS crashed, which would flatter nestkube");
    }
}
