//! Sees, without nestkube, when the guests begin to serve DNS: it asks the DNS Service through each node's kube-proxy.

use std::{fs::File, net::UdpSocket, os::fd::AsFd, time::Duration};

use hickory_proto::{
    op::{Message, Query},
    rr::{Name, RecordType},
};
use nestkube::api::addressing::{DEFAULT_RANGES, Slot};

use crate::support::sh;

const PERIOD: Duration = Duration::from_millis(200);

/// The witness's own address for each node, from those that no node has.
fn source(slot: u8) -> String {
    format!("10.213.0.{}", 5 + slot)
}

/// Joins a network namespace to the bridge of the gateway with this process id.
///
/// A node without kube-proxy's rules sends an ICMP redirect to the gateway, which the witness must ignore.
pub fn attach(gateway: u32, nodes: u8) {
    let mut script = format!(
        "ip netns add witness
         ip link add witness netns {gateway} type veth peer name eth0 netns witness
         nsenter -t {gateway} -n ip link set witness master nodes up
         ip netns exec witness sysctl -qw net.ipv4.conf.all.rp_filter=0 net.ipv4.conf.eth0.rp_filter=0
         ip netns exec witness sysctl -qw net.ipv4.conf.all.accept_redirects=0 net.ipv4.conf.eth0.accept_redirects=0
         ip -n witness link set eth0 up"
    );
    for slot in 0..nodes {
        let (source, node, table) = (source(slot), DEFAULT_RANGES.node(Slot(slot)), slot + 1);
        script += &format!(
            "
             ip -n witness address add {source}/24 dev eth0
             ip -n witness rule add from {source} table {table}
             ip -n witness route add default via {node} table {table}"
        );
    }
    sh(&script).ok();
}

/// Returns when the DNS Service has answered through the node in `slot`. It moves its thread into the namespace.
pub fn wait_for_answer(slot: u8) {
    let namespace = File::open("/run/netns/witness").unwrap();
    rustix::thread::move_into_link_name_space(namespace.as_fd(), None).unwrap();
    let mut query = Message::query();
    query.add_query(Query::query(Name::from_ascii("kubernetes.default.svc.cluster.local.").unwrap(), RecordType::A));
    // A new port each time, since a node remembers what it did with the last. A slow answer still counts.
    let mut sockets: Vec<UdpSocket> = Vec::new();
    while !sockets.iter().any(|socket| socket.recv(&mut [0; 512]).is_ok()) {
        let socket = UdpSocket::bind((source(slot), 0)).unwrap();
        socket.set_nonblocking(true).unwrap();
        socket.send_to(&query.to_vec().unwrap(), (DEFAULT_RANGES.dns_service(), 53)).unwrap();
        sockets.insert(0, socket);
        sockets.truncate(15);
        std::thread::sleep(PERIOD);
    }
}
