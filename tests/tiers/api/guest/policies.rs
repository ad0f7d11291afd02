//! The NetworkPolicy enforcer with real nftables. Its pods are network namespaces that this one routes between, each
//! on a bridge of its own.

use std::fs;

use serde_json::{Value, json};

use super::control_plane::{ControlPlane, NODE, TIMEOUT, object};
use crate::support::{Ran, Server, Undo, eventually, run, sh, when};

const CONFIG: &str = "etc/cni/net.d/10-nestkube.conflist";
const MAC: &str = "02:00:00:00:00:02";
/// Takes an Ethernet header in hexadecimal, and the source and destination addresses.
const SEND_FRAME: &str = "
import socket, struct, sys
addresses = socket.inet_aton(sys.argv[2]) + socket.inet_aton(sys.argv[3])
header = lambda checksum: struct.pack('!BBHIBBH', 0x45, 0, 28, 0, 64, socket.IPPROTO_UDP, checksum) + addresses
packet = header(-sum(struct.unpack('!10H', header(0))) % 0xffff) + struct.pack('!4H', 9, 9, 8, 0)
socket.socket(socket.AF_PACKET, socket.SOCK_RAW).sendto(bytes.fromhex(sys.argv[1]) + packet, ('eth0', 0))
";

struct Pod {
    name: &'static str,
    address: String,
    _servers: [Server; 2],
    _network: Undo,
}

impl Pod {
    /// Serves on the ports 80, which it calls `web`, and 81. The API never learns its address.
    fn create(cluster: &ControlPlane, name: &'static str, number: u8) -> Self {
        let container = json!({"name": "it", "image": "it", "ports": [{"name": "web", "containerPort": 80}]});
        let spec = json!({"nodeName": NODE, "containers": [container]});
        cluster.admin.apply(&object("v1", "Pod", name, json!({"metadata": {"labels": {"is": name}}, "spec": spec})));
        let address = format!("10.244.{number}.2");
        let network = Undo::after(
            &format!(
                "ip netns add {name}; ip link add to-{name} up type bridge
                 ip link add {name} up master to-{name} type veth peer name eth0 address {MAC} netns {name}
                 ip address add 10.244.{number}.1/24 dev to-{name}; echo 1 >/proc/sys/net/ipv4/ip_forward
                 printf '%s\\n' 'link set eth0 up' 'address add {address}/24 dev eth0' \
                   'route add default via 10.244.{number}.1' | ip -n {name} -batch -"
            ),
            &format!("ip link delete {name}; ip link delete to-{name}; ip netns delete {name}"),
        );
        let serve = |port: &str| {
            let words = ["netns", "exec", name, "busybox", "httpd", "-f", "-p", port, "-h", "/run/outside"];
            Server::start(std::process::Command::new("ip").args(words))
        };
        Self { name, address, _servers: ["80", "81"].map(serve), _network: network }
    }

    fn cni_result(&self) -> Value {
        let interfaces =
            json!([{"name": format!("to-{}", self.name)}, {"name": self.name}, {"name": "eth0", "mac": MAC}]);
        json!({"interfaces": interfaces, "ips": [{"address": format!("{}/24", self.address)}]})
    }

    /// Calls the CNI plugin as containerd does before the pod's first container.
    fn start(&self, cluster: &ControlPlane) -> Ran {
        let uid = cluster.admin.get(&format!("pod/{}", self.name))["metadata"]["uid"].take();
        let arguments = format!("IgnoreUnknown=1;K8S_POD_NAMESPACE=default;K8S_POD_UID={}", uid.as_str().unwrap());
        let config = json!({"prevResult": self.cni_result()});
        let mut plugin = cluster.node.command("policies cni");
        run(plugin.env("CNI_COMMAND", "ADD").env("CNI_ARGS", arguments), config.to_string().as_bytes())
    }

    fn reaches(&self, other: &Self, port: u16) -> bool {
        let url = format!("http://{}:{port}/", other.address);
        sh(&format!("ip netns exec {} timeout 2 busybox wget -qO- {url}", self.name)).succeeded()
    }

    fn send_frame(&self, header: &str, from: &str, to: &str) {
        let words = ["netns", "exec", self.name, "python3", "-", &header.replace(':', ""), from, to];
        run(std::process::Command::new("ip").args(words), SEND_FRAME.as_bytes()).ok();
    }

    /// Whether a hand-made frame with a UDP datagram for `other` gets there.
    fn sends(&self, other: &Self, mac: &str, address: &str, vlan_tag: &str) -> bool {
        let received =
            || sh(&format!("ip netns exec {} nstat -asz UdpNoPorts | awk '/^Udp/ {{print $2}}'", other.name)).ok();
        let (before, bridge) =
            (received(), sh(&format!("ip -br link show to-{} | awk '{{print $3}}'", self.name)).ok());
        self.send_frame(&format!("{}{mac}{vlan_tag}0800", bridge.trim()), address, &other.address);
        received() != before
    }
}

fn policy(name: &str, spec: Value) -> Value {
    object("networking.k8s.io/v1", "NetworkPolicy", name, json!({"spec": spec}))
}

fn rules() -> String {
    sh("nft list table inet nestkube-policies; nft list table bridge nestkube-policies").stdout
}

#[test]
fn a_pod_is_closed_when_its_plugin_returns_and_a_cluster_without_policies_has_no_rules() {
    let cluster = ControlPlane::start();
    let (admin, node) = (&cluster.admin, &cluster.node);
    node.write(CONFIG, r#"{"plugins": [{"type": "bridge"}]}"#);
    // It has run since the first release, and so has never met the plugin.
    let old = Pod::create(&cluster, "old", 4);
    node.write("var/lib/cni/results/nestkube-old-eth0", &json!({"result": old.cni_result()}).to_string());
    let enforcer = Server::start(&mut node.command("serve"));
    let client = Pod::create(&cluster, "client", 1);
    client.start(&cluster).refused(&["403"]);
    cluster.install_addons();
    eventually("its rights", TIMEOUT, || client.start(&cluster).shows("10.244.1.2/24"));
    eventually("the plugin in the first release's configuration", TIMEOUT, || {
        when(fs::read_to_string(node.path(CONFIG)).unwrap(), |config| config.contains("nestkube-policies"))
    });
    let [other, server] = [("other", 2), ("server", 3)].map(|(name, number)| Pod::create(&cluster, name, number));
    other.start(&cluster).ok();
    eventually("a connection", TIMEOUT, || when(other.reaches(&server, 80), |it| *it));
    // Another pod's address, from a new pod and from an old one. Another MAC address. A VLAN tag.
    let forgeries =
        [(&other, MAC, ""), (&old, MAC, ""), (&client, "02:00:00:00:00:03", ""), (&client, MAC, "81000000")];
    let forged = || forgeries.map(|(pod, mac, tag)| pod.sends(&server, mac, &client.address, tag));
    let bridge_learns = |mac: &str| {
        client.send_frame(&format!("01:80:c2:00:00:0e{mac}88cc"), &client.address, &server.address);
        sh("bridge fdb show").ok().contains(mac)
    };
    assert_eq!((rules(), forged(), bridge_learns("02:00:00:00:00:04")), (String::new(), [true; 4], true));
    let is_on_pods = |line: &&str| line.starts_with("apiserver_longrunning_requests") && line.contains("\"pods\"");
    let pod_watches = || admin.run("get --raw /metrics").ok().lines().find(is_on_pods).map(String::from);
    let without_policies = pod_watches();

    // The enforcer has yet to list the pods when the plugin asks.
    let ports = json!([{"port": "web"}, {"protocol": "SCTP", "port": 5, "endPort": 9}, {"protocol": "UDP"}]);
    let block = json!({"cidr": "192.0.2.0/24", "except": ["192.0.2.0/25", "192.0.2.0/26"]});
    let rule =
        json!({"from": [{"podSelector": {"matchLabels": {"is": "client"}}}, {"ipBlock": block}], "ports": ports});
    admin.apply(&policy("in", json!({"podSelector": {"matchLabels": {"is": "server"}}, "ingress": [rule]})));
    server.start(&cluster).ok();
    assert!(rules().contains("chain to-10.244.3.2"));
    eventually("the allowed connection", TIMEOUT, || when(client.reaches(&server, 80), |it| *it));
    assert!(!other.reaches(&server, 80) && !client.reaches(&server, 81));
    assert!(client.sends(&server, MAC, &client.address, "") && !other.sends(&server, MAC, &other.address, ""));
    assert_eq!((forged(), bridge_learns("02:00:00:00:00:05")), ([false; 4], false));
    assert_ne!(pod_watches(), without_policies);

    admin.run("label --overwrite pod/other is=client").ok();
    eventually("a new label to count", TIMEOUT, || when(other.reaches(&server, 80), |it| *it));
    admin.apply(&policy("out", json!({"podSelector": {"matchLabels": {"is": "client"}}, "policyTypes": ["Egress"]})));
    eventually("egress to close", TIMEOUT, || when(rules(), |rules| rules.contains("chain from-10.244.2.2")));
    assert!(!other.reaches(&server, 80));

    // The rules outlast the enforcer, and its successor removes them once they are no longer wanted.
    drop(enforcer);
    admin.run("delete networkpolicies --all").ok();
    assert_ne!(rules(), "");
    let _enforcer = Server::start(&mut node.command("serve"));
    eventually("the rules to go", TIMEOUT, || when(rules(), String::is_empty));
}
