//! The chart under a real kubelet, with its VMs on KVM. The host VM boots the node image, and is the host cluster's one Node.

use std::fs;

use nestkube::{
    api::{
        addressing::Slot,
        cluster::LocalClusterSpec,
        machine::Accelerator,
        node_vm::{Task, TaskKind},
    },
    host::store::{IMAGE_DISK, IMAGE_INITRD, IMAGE_KERNEL},
    kubeadm::{ClusterSettings, NodeSettings, kubeconfig, pki::ClusterKeys, tasks},
    vm::guest_agent::GuestAgent,
};
use serde_json::{from_value, json};
use tokio::runtime::Runtime;

use super::{
    TIMEOUT,
    host_vm::{Boot, HostVm, ROUTER},
};
use crate::support::{
    CHART, Installation, Kubectl, PublicRegistry, SYSTEM, assert_has, cluster, condition, eventually, helm, node_image,
    sh, stage, target_file, when,
};

const NODE_ADDRESS: &str = "192.0.2.10";

/// The host cluster's one Node.
struct Node {
    guest: GuestAgent,
    runtime: Runtime,
    _vm: HostVm,
}

impl Node {
    fn boot(installation: &Installation) -> Self {
        let (image, folder) = (node_image(), installation.root.path());
        let [kernel, initrd, base_disk] = [IMAGE_KERNEL, IMAGE_INITRD, IMAGE_DISK].map(|name| image.file(name));
        let kernel_arguments = &format!(
            "net.ifnames=0 systemd.hostname=node systemd.set_credential=nestkube.address:{NODE_ADDRESS}/24 \
             systemd.set_credential=nestkube.gateway:{ROUTER}"
        );
        let vm =
            HostVm::start(folder, Boot { kernel: &kernel, initrd: &initrd, kernel_arguments, base_disk: &base_disk });
        let node =
            Self { guest: GuestAgent::new(folder.join("guest.sock")), runtime: Runtime::new().unwrap(), _vm: vm };
        eventually("the Node's guest agent", TIMEOUT, || node.runtime.block_on(node.guest.ping()));
        node
    }

    #[track_caller]
    fn sh(&self, script: &str, input: &[u8]) {
        let output = self.runtime.block_on(self.guest.run(&["bash", "-ec", script], input)).unwrap();
        assert_eq!(output.status, 0, "{script}: {}", String::from_utf8_lossy(&output.stderr));
    }

    /// Runs nestkube's own init task, and returns the admin's kubectl.
    fn make_cluster(&self, installation: &Installation) -> Kubectl {
        let spec: LocalClusterSpec = from_value(json!({"network": {"nodeCIDR": "192.0.2.0/24"}})).unwrap();
        let (resolved, keys) = (spec.resolve(), ClusterKeys::create().unwrap());
        // No gateway holds the stable control-plane address here, so the Node does.
        let network = format!("ip address add {}/32 dev eth0", resolved.ranges.control_plane());
        // Nodes do not masquerade, so the router must know the way back to the Pods.
        sh(&format!("ip route add {} via {NODE_ADDRESS}", resolved.ranges.pods)).ok();
        let settings = ClusterSettings {
            name: "host".into(),
            resolved,
            registry_config: Default::default(),
            image: node_image().manifest.contents,
            accelerator: Accelerator::Kvm,
        };
        let node = NodeSettings {
            name: "node".into(),
            slot: Slot::FIRST,
            taints: Vec::new(),
            mounts: Vec::new(),
            setup: Default::default(),
            peers: Vec::new(),
            serves_storage: false,
            cert_sans: Vec::new(),
        };
        let task: Task =
            from_value(json!({"id": "init", "type": TaskKind::Init, "secretName": "", "attempt": 1})).unwrap();
        let payload = tasks::render(&task, &settings, &node, &keys, &Default::default()).unwrap();
        // An emulated host has one CPU.
        let init =
            payload.script.replace("kubeadm init --config", "kubeadm init --ignore-preflight-errors NumCPU --config");
        let prepare = format!("{network}; mkdir -p /run/nestkube /var/lib/nestkube; tar --extract --directory /");
        self.sh(&format!("{prepare}; step() {{ echo \"$1\" >&2; }}\n{init}"), &payload.files);

        let (authority, path) = (keys.authority(), installation.root.path().join("kubeconfig"));
        let admin = authority.issue_client("tester", Some("system:masters")).unwrap();
        let server = format!("https://{NODE_ADDRESS}:6443");
        fs::write(&path, kubeconfig::render("host", &server, &authority.0.certificate, &admin).unwrap()).unwrap();
        let kubectl = installation.kubectl(path);
        // The CNI starts no pod without the rights that the operator would grant.
        nestkube::Addon::node_service().objects().iter().for_each(|object| kubectl.apply(object));
        kubectl
    }
}

#[test]
fn the_chart_makes_a_ready_cluster_on_kvm_under_a_real_kubelet() {
    let archive = target_file("container/nestkube.tar", "make container-image");
    let installation = Installation::new();
    let _registry = PublicRegistry::start(installation.root.path());
    // By its address, since the host cluster has no DNS.
    let node_image = installation.run("image push 203.0.113.1:5000/node --insecure-registry").ok();

    let node = Node::boot(&installation);
    stage("loading the container image");
    fs::copy(archive, "/run/outside/nestkube.tar").unwrap();
    let import = "curl -sSf http://203.0.113.1/nestkube.tar | ctr --namespace k8s.io images import -";
    node.sh(&format!("modprobe kvm_amd || modprobe kvm_intel; systemctl start containerd; {import}"), &[]);
    sh("rm /run/outside/nestkube.tar").ok();
    stage("kubeadm init");
    let host = node.make_cluster(&installation);

    stage("helm install");
    // Kubernetes' own pods request two thirds of an emulated host's one CPU.
    let values = format!(
        "operator.replicas=1,vms.cpuOvercommit=20,nodeImageRegistry.insecure=true,nodeImages={{{}}}",
        node_image.trim()
    );
    // The API server is ten times slower than Helm expects.
    let install = format!("upgrade --install nestkube {CHART} --create-namespace --timeout 30m --set {values}");
    eventually("Helm", TIMEOUT, || helm("helm4", &host, &install).shows("deployed"));
    stage("the agent pulls the node image, and tries KVM");
    eventually("a host with KVM", TIMEOUT, || host.run("get vmhosts").shows("KVM"));

    stage("a LocalCluster");
    host.apply(&cluster("inner", json!({"expose": {"type": "NodePort"}})));
    for kind in ["InfrastructureReady", "ControlPlaneReady", "NodesReady", "Ready"] {
        eventually(kind, TIMEOUT, || {
            let inner = serde_json::from_str(&host.run("get lc/inner -o json").stdout).unwrap_or_default();
            when(condition(&inner, kind), |found| found.starts_with("True"))
        });
        stage(kind);
    }
    assert_eq!(host.get("lc/inner")["status"]["accelerator"], "KVM");
    let running = host.within(SYSTEM).list("pods -l nestkube.dev/cluster=inner --field-selector status.phase=Running");
    assert_eq!(running.len(), 2);

    let secret = from_value(host.get("secret/inner-kubeconfig")).unwrap();
    let path = installation.root.path().join("inner.kubeconfig");
    fs::write(&path, &nestkube::k8s::cache::secret_text(&secret)["external"]).unwrap();
    let inner = installation.kubectl(path);
    let nodes = eventually("its NodePort", TIMEOUT, || when(inner.run("get nodes"), |ran| ran.succeeded())).ok();
    assert_has(&nodes, &["control-plane-0", " Ready"]);
}
