//! A host cluster for the chart: a real control plane with its scheduler, and a fake kubelet.

use std::{
    collections::BTreeMap,
    fs,
    net::Ipv4Addr,
    path::{Path, PathBuf},
    process::Command,
    sync::atomic::{AtomicU8, Ordering},
};

use nestkube::{
    host::store,
    kubeadm::pki::{self, Authority},
};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{
    Kubectl, Ran, Server, Undo, eventually,
    kubelet::{Kubelet, Site},
    real_folders, routed_host, run, scratch, server_program, sh, when,
};

pub const CHART: &str = "charts/nestkube";
/// The chart's namespace. It differs from the default one, so that no code can rely on that name.
pub const SYSTEM: &str = "vm-system";
const USERS: [&str; 2] = ["alice", "bob"];

pub struct HostCluster {
    pub admin: Kubectl,
    pub kubelet: Kubelet,
    _servers: Vec<Server>,
    hosts: Vec<Undo>,
    _network: Undo,
    root: TempDir,
}

fn write_kubeconfig(folder: &Path, address: Ipv4Addr, name: &str, token: &str) -> Kubectl {
    let cluster = json!({"server": format!("https://{address}:16443"), "certificate-authority": folder.join("ca.crt")});
    let document = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "it",
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "clusters": [{"name": "it", "cluster": cluster}], "users": [{"name": "it", "user": {"token": token}}],
    });
    let kubeconfig = folder.join(format!("{name}.kubeconfig"));
    nestkube::host::files::write_json(&kubeconfig, &document).unwrap();
    Kubectl { program: program("kubectl"), kubeconfig, namespace: "default".into() }
}

fn program(name: &str) -> PathBuf {
    store::host_api_programs(&real_folders()).available().unwrap()[0].file(name)
}

fn write_keys(folder: &Path, address: Ipv4Addr) {
    let authority = Authority::create("host-cluster").unwrap();
    let (server, (signing, verifying)) =
        (authority.issue_server(&address.to_string()).unwrap(), pki::signing_keys().unwrap());
    let tokens = USERS.map(|user| format!("{user},{user},{user}\n")).concat() + "admin,admin,admin,system:masters\n";
    let files = [
        ("ca.crt", authority.0.certificate),
        ("server.pem", server.certificate + &server.key),
        ("sa.key", signing),
        ("sa.pub", verifying),
        ("tokens", tokens),
    ];
    files.iter().for_each(|(name, content)| fs::write(folder.join(name), content).unwrap());
}

impl HostCluster {
    /// Starts the n-th host cluster of this process.
    /// Its API and its Pods are in 10.(200 + n).0.0/16, and its Services in 10.(100 + n).0.0/16.
    pub fn start() -> Self {
        static COUNT: AtomicU8 = AtomicU8::new(0);
        let (root, number) = (scratch(), COUNT.fetch_add(1, Ordering::Relaxed));
        let (address, bridge) = (Ipv4Addr::new(10, 200 + number, 0, 1), format!("pods{number}"));
        let range = format!("10.{}.0.0/16", 200 + number);
        let network = Undo::after(
            &format!(
                "ip link add {bridge} address 02:00:00:00:00:01 type bridge; ip address add {address}/16 dev {bridge}
                 ip link set {bridge} up; ip -n outside route add {range} via 198.51.100.2
                 echo 1 >/proc/sys/net/ipv4/ip_forward; nft add table ip {bridge}"
            ),
            &format!("ip link delete {bridge}; ip -n outside route delete {range}; nft delete table ip {bridge}"),
        );
        write_keys(root.path(), address);
        let admin = write_kubeconfig(root.path(), address, "admin", "admin");
        let start = |program: PathBuf, flags: &str| {
            let flags = flags.split_whitespace().map(|flag| format!("--{flag}"));
            Server::start(Command::new(program).args(flags).current_dir(root.path()))
        };
        let (etcd, peer) = (format!("http://{address}:2379"), format!("http://{address}:2380"));
        let etcd_flags = format!(
            "name=it listen-client-urls={etcd} advertise-client-urls={etcd} listen-peer-urls={peer} \
             initial-advertise-peer-urls={peer} initial-cluster=it={peer}"
        );
        let api_flags = format!(
            "bind-address={address} advertise-address={address} secure-port=16443 etcd-servers={etcd} \
             tls-cert-file=server.pem tls-private-key-file=server.pem token-auth-file=tokens authorization-mode=RBAC \
             service-cluster-ip-range=10.{}.0.0/16 service-account-issuer=https://kubernetes.default.svc \
             service-account-key-file=sa.pub service-account-signing-key-file=sa.key allow-privileged \
             enable-admission-plugins=OwnerReferencesPermissionEnforcement",
            100 + number
        );
        let mut servers = vec![start(program("etcd"), &etcd_flags), start(program("kube-apiserver"), &api_flags)];
        eventually("the API server", 120, || admin.run("get --raw /readyz").shows("ok"));
        let client = "kubeconfig=admin.kubeconfig secure-port=0 leader-elect=false kube-api-qps=500 kube-api-burst=500";
        let controllers = "garbagecollector,namespace,serviceaccount,clusterrole-aggregation,root-ca-cert-publisher,\
                           deployment,replicaset,daemonset,job,disruption";
        servers.push(start(program("kube-controller-manager"), &format!("{client} controllers={controllers}")));
        servers.push(start(server_program("kube-scheduler"), client));
        let kubelet = Kubelet::start(Site {
            folder: root.path().into(),
            bridge,
            address,
            routed: <_>::default(),
            deaf: <_>::default(),
        });
        Self { admin, kubelet, _servers: servers, hosts: Vec::new(), _network: network, root }
    }

    pub fn system(&self) -> Kubectl {
        self.admin.within(SYSTEM)
    }

    pub fn address(&self) -> Ipv4Addr {
        self.kubelet.site.address
    }

    /// Registers a Node. Its address is that of the API.
    pub fn add_node(&self, name: &str, cpus: u32, memory: &str) {
        let labels =
            json!({"kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64", "kubernetes.io/hostname": name});
        let room = json!({"cpu": cpus, "memory": memory, "pods": 100_000});
        let status = json!({
            "capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}],
            "addresses": [{"type": "InternalIP", "address": self.address()}],
        });
        let metadata = json!({"name": name, "labels": labels});
        self.admin
            .send("create", &json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": status}))
            .ok();
        self.admin.patch(&format!("node/{name}"), json!({"spec": {"taints": null}})).ok();
    }

    /// Adds a Node that has the default node image and its own network namespace. Its Pods' MTU is above its link's.
    pub fn add_host(&mut self, name: &str) {
        let prefix = format!("10.{}.{}", self.address().octets()[1], 200 + self.hosts.len());
        self.hosts.push(routed_host(name, &prefix, 1400));
        self.kubelet.site.routed.lock().unwrap().insert(name.into(), format!("{prefix}.1").parse().unwrap());
        self.add_node(name, 8, "16Gi");
        self.give_image(name);
    }

    pub fn set_deaf(&self, node: &str, is_deaf: bool) {
        let mut deaf = self.kubelet.site.deaf.lock().unwrap();
        _ = if is_deaf { deaf.insert(node.into()) } else { deaf.remove(node) };
    }

    /// The host of each of a cluster's nodes.
    pub fn hosts_of(&self, cluster: &str) -> BTreeMap<String, String> {
        let vms = self.admin.list(&format!("nodevms -l nestkube.dev/cluster={cluster}"));
        vms.iter()
            .map(|vm| ["nodeName", "host"].map(|key| vm["spec"][key].as_str().unwrap().to_owned()).into())
            .collect()
    }

    /// The agent's state folder on a Node.
    pub fn state_on(&self, node: &str) -> PathBuf {
        self.kubelet.site.host_path(node, "/var/lib/nestkube-agent")
    }

    /// Puts the default node image into a Node's cache, as a pull would.
    pub fn give_image(&self, node: &str) {
        let (image, subfolder) = (super::node_image().folder, self.state_on(node).join("cache/images"));
        sh(&format!("mkdir -p {0}; cp -r {1} {0}", subfolder.display(), image.display())).ok();
    }

    /// Runs Helm against this cluster. `program` is helm3 or helm4.
    pub fn helm(&self, program: &str, words: &str) -> Ran {
        helm(program, &self.admin, words)
    }

    pub fn install(&self, program: &str, flags: &str) {
        self.helm(program, &format!("upgrade --install nestkube {CHART} --create-namespace --wait {flags}")).ok();
    }

    /// A kubectl for one of [`USERS`], who has no rights yet.
    pub fn user(&self, name: &str) -> Kubectl {
        write_kubeconfig(self.root.path(), self.address(), name, name)
    }

    pub fn agent_pod(&self, node: &str) -> Value {
        let agents = format!("pods -l app.kubernetes.io/component=agent --field-selector spec.nodeName={node}");
        eventually("the agent's Pod", 60, || when(self.system().list(&agents), |pods| pods.len() == 1)).remove(0)
    }

    /// A kubectl with the service account token of this Pod.
    pub fn as_pod(&self, pod: &Value) -> Kubectl {
        let [name, account] =
            ["/metadata/name", "/spec/serviceAccountName"].map(|at| pod.pointer(at).unwrap().as_str().unwrap());
        let words = format!("create token {account} --duration=24h --bound-object-kind=Pod --bound-object-name={name}");
        write_kubeconfig(self.root.path(), self.address(), name, self.system().run(&words).ok().trim())
    }

    /// The Pod of the operator that leads, and the address of its metrics.
    pub fn leader(&self) -> (String, String) {
        eventually("a leader", 120, || {
            let holder = self.system().get("lease/nestkube-operator")["spec"]["holderIdentity"].clone();
            let (pod, _) = holder.as_str().and_then(|holder| holder.rsplit_once('-')).ok_or("none")?;
            let address = self.system().get(&format!("pod/{pod}"))["status"]["podIP"].clone();
            Ok::<_, &str>((pod.into(), format!("{}:9213", address.as_str().ok_or("its Pod is gone")?)))
        })
    }

    pub fn metrics(&self) -> String {
        sh(&format!("busybox wget -qO- http://{}/metrics", self.leader().1)).ok()
    }
}

/// Runs Helm against the API of `kubectl`, in [`SYSTEM`].
pub fn helm(program: &str, kubectl: &Kubectl, words: &str) -> Ran {
    let mut command = Command::new(server_program(program));
    command.env("HOME", kubectl.kubeconfig.with_extension("home")).env("KUBECONFIG", &kubectl.kubeconfig);
    run(command.args(words.split_whitespace()).args(["--namespace", SYSTEM]), &[])
}
