//! Gateways on two hosts, which are network namespaces. The link to the second has an MTU of 1300.

use nestkube::api::{
    addressing::{DEFAULT_RANGES, Slot, TUNNEL_PORT},
    cluster::Egress,
    site::{Peer, SiteNetwork, Tunnel},
};

use super::{TestGateway, default_network, network::Node};
use crate::support::{eventually, routed_host, scratch, sh};

/// For the gateway `number`. The other is at 192.168.`peer`.1, with these slots.
fn network(id: u32, number: u8, peer: u8, slots: &[u8]) -> SiteNetwork {
    let slots = slots.iter().copied().map(Slot).collect();
    let peers = vec![Peer { number: 3 - number, address: [192, 168, peer, 1].into(), slots }];
    SiteNetwork { egress: Egress::Deny, tunnel: Some(Tunnel { id, number, peers }), ..default_network() }
}

#[tokio::test]
async fn two_bridges_are_one_network_with_the_paths_mtu_and_only_for_peers_with_the_same_id() {
    let _hosts = [routed_host("near", "192.168.1", 1500), routed_host("far", "192.168.2", 1300)];
    let near = TestGateway::start_in("near", &SiteNetwork { tunnel: None, ..network(7, 1, 2, &[]) }).await;
    let far = TestGateway::start_in("far", &network(7, 2, 1, &[0])).await;
    let (first, second) =
        (Node::attach_in(Slot(0), &near, &DEFAULT_RANGES), Node::attach_in(Slot(1), &far, &DEFAULT_RANGES));
    near.gateway.configure(&network(7, 1, 2, &[1])).await.unwrap();
    let ping = || first.run("busybox ping -c 1 -W 1 10.213.0.11");
    eventually("the far node", 60, || ping().shows("1 packets received"));

    let folder = scratch();
    let site = folder.path().display();
    let digest = sh(&format!("head -c 10000000 /dev/urandom | tee {site}/file | sha256sum")).ok();
    first.run(&format!("busybox httpd -p 6443 -h {site}")).ok();
    let fetch = |address: &str| format!("busybox wget -qO- http://{address}:6443/file | sha256sum");
    eventually("the sender to learn the MTU", 60, || {
        assert_eq!(second.run(&fetch("10.213.0.10")).ok(), digest);
        first.run("ip route get 10.213.0.11").shows("mtu 1250")
    });
    // The far gateway dials the near node, for its own node and for the outside.
    assert_eq!(second.run(&fetch("10.213.0.2")).ok(), digest);
    assert_eq!(sh(&format!("timeout 60 {}", fetch("192.168.2.1"))).ok(), digest);

    for closed in [network(8, 1, 2, &[1]), network(7, 1, 2, &[2])] {
        near.gateway.configure(&closed).await.unwrap();
        assert!(!ping().succeeded() && !second.run("busybox ping -c 1 -W 1 10.213.0.10").succeeded());
    }
}

#[tokio::test]
async fn the_kernels_vxlan_is_understood_but_not_from_a_host_that_is_no_peer() {
    let _hosts = [routed_host("near", "192.168.1", 1500), routed_host("far", "192.168.2", 1300)];
    let near = TestGateway::start_in("near", &network(7, 1, 2, &[1])).await;
    let node = Node::attach_in(Slot(0), &near, &DEFAULT_RANGES);
    let mac = Slot(1).mac();
    // Linux varies the source port. nft would turn the absent checksum into a wrong one.
    let rewrite = format!("udp dport {TUNNEL_PORT} udp sport set {TUNNEL_PORT} udp checksum set 0");
    let one_port = format!("type filter hook output priority 0; {rewrite};");
    sh(&format!(
        "ip -n far link add vx address {mac} up type vxlan id 7 remote 192.168.1.1 local 192.168.2.1 dstport {TUNNEL_PORT} noudpcsum
         ip netns exec far nft 'table ip it {{ chain it {{ {one_port} }}; }}'
         ip -n far address add 10.213.0.11/24 dev vx"
    ))
    .ok();
    let ping = || sh("ip netns exec far busybox ping -c 1 -W 1 10.213.0.10");
    eventually("the node", 60, || ping().shows("1 packets received"));

    near.gateway.configure(&network(7, 1, 3, &[1])).await.unwrap();
    let heard = || node.run("grep Icmp: /proc/net/snmp").ok();
    let before = heard();
    assert!(!ping().succeeded());
    assert_eq!(heard(), before);
}
