//! The gateway. A network namespace on its bridge stands in for a node.

use std::net::TcpListener;

use nestkube::api::{
    addressing::{Ranges, Slot},
    cluster::Egress,
    site::SiteNetwork,
};

use super::{TestGateway, default_network};
use crate::support::{Ran, Undo, assert_has, eventually, host_state, processes, set_resolver, sh, when};

pub struct Node {
    pub(super) name: String,
    resolver: String,
    _undo: Undo,
}

impl Node {
    fn attach(gateway: &TestGateway, ranges: &Ranges) -> Self {
        Self::attach_in(Slot::FIRST, gateway, ranges)
    }

    pub(super) fn attach_in(slot: Slot, gateway: &TestGateway, ranges: &Ranges) -> Self {
        let (pid, address, resolver) = (gateway.pid, ranges.on_link(ranges.node(slot)), ranges.gateway().to_string());
        let mac = slot.mac();
        let name = format!("node-{pid}");
        let script = format!(
            "ip netns add {name}
             ip link add node netns {pid} type veth peer name eth0 netns {name}
             nsenter -t {pid} -n ip link set node master nodes up
             ip -n {name} link set eth0 address {mac} up
             ip -n {name} address add {address} dev eth0
             ip -n {name} route add default via {resolver}"
        );
        let undo = Undo::after(&script, &format!("ip netns pids {name} | xargs -r kill; ip netns delete {name}"));
        Self { name, resolver, _undo: undo }
    }

    pub fn run(&self, command: &str) -> Ran {
        sh(&format!("ip netns exec {} timeout 10 {command}", self.name))
    }

    pub(super) fn fetch(&self, host: &str) -> Ran {
        self.run(&format!("busybox wget -qO- http://{host}/"))
    }

    pub(super) fn look_up(&self, name: &str) -> Ran {
        self.run(&format!("busybox nslookup -type=a {name} {}", self.resolver))
    }

    #[track_caller]
    pub(super) fn assert_reaches_outside(&self) {
        assert_has(&self.look_up("outside.test").ok(), &["203.0.113.1"]);
        assert_has(&self.fetch("203.0.113.1").ok(), &["hello from outside"]);
    }
}

pub(super) async fn connected(network: &SiteNetwork, publish_on: &str) -> (TestGateway, Node) {
    let gateway = TestGateway::start(network, publish_on).await;
    gateway.wait_for_egress();
    let node = Node::attach(&gateway, &network.ranges);
    (gateway, node)
}

/// A DNS server on the host that knows one name.
pub(super) fn local_dns(address: &str) -> Undo {
    let start = format!(
        "dnsmasq --conf-file=/dev/null --pid-file=/run/local-dns.pid --no-resolv --no-hosts --local=/#/ \
         --host-record=stub.test,203.0.113.3 {address}"
    );
    Undo::after(&start, "pid=$(cat /run/local-dns.pid); kill $pid; tail --pid=$pid -s 0.05 -f /dev/null")
}

#[tokio::test]
async fn dns_follows_the_hosts_resolver_from_loopback_to_a_vpn() {
    let _stub = (local_dns("--bind-interfaces --listen-address=127.0.0.53"), set_resolver("nameserver 127.0.0.53"));
    let (gateway, node) = connected(&default_network(), "127.0.0.1").await;
    assert_has(&node.look_up("stub.test").ok(), &["203.0.113.3"]);
    node.look_up("vpn.test").refused(&["NXDOMAIN"]);

    // The first server is dead, as when a VPN has taken over the routes.
    let _vpn = set_resolver("nameserver 198.51.100.99\nnameserver 198.51.100.53");
    assert_has(&node.look_up("vpn.test").ok(), &["203.0.113.2"]);

    let fixed = SiteNetwork { upstreams: vec!["198.51.100.1".parse().unwrap()], ..default_network() };
    gateway.gateway.configure(&fixed).await.unwrap();
    assert_has(&node.look_up("outside.test").ok(), &["203.0.113.1"]);
}

#[tokio::test]
async fn a_host_with_no_resolver_and_no_route_still_gets_a_network_and_egress_later() {
    let offline = (set_resolver(""), Undo::after("ip route delete default", "ip route add default via 198.51.100.1"));
    let gateway = TestGateway::start(&default_network(), "127.0.0.1").await;
    let node = Node::attach(&gateway, &default_network().ranges);
    assert_has(&node.look_up("nonce.gateway.nestkube.internal").ok(), &["Address: 10.213.0.1\n"]);
    node.look_up("outside.test").refused(&["SERVFAIL"]);

    drop(offline);
    eventually("the outside", 60, || node.fetch("203.0.113.1").shows("hello from outside"));
}

#[tokio::test]
async fn the_hosts_firewall_and_port_53_have_no_effect_and_stay_as_they_were() {
    let _port_53 = local_dns("");
    let rules = "nft add table inet docker; nft add chain inet docker forward '{ type filter hook forward priority 0; policy drop; }'";
    let _firewall = Undo::after(rules, "nft delete table inet docker");
    let before = host_state();
    let (gateway, node) = connected(&default_network(), "127.0.0.1").await;
    node.assert_reaches_outside();
    assert!(processes().values().any(|command| command.contains("pasta")));

    drop((node, gateway));
    eventually("the host to be as it was, after SIGKILL", 30, || when(host_state(), |after| *after == before));
}

#[tokio::test]
async fn pasta_ends_with_its_gateway_also_when_it_has_lost_its_parent_death_signal() {
    let real = std::fs::canonicalize(nestkube::host::program::find("pasta").unwrap()).unwrap();
    let real = real.display();
    // As under AppArmor, where entering a profile clears the signal.
    let wrap = format!(
        "install -D {real} /run/wrapped/pasta
         printf '#!/bin/sh\\nexec setpriv --pdeathsig clear /run/wrapped/pasta \"$@\"\\n' >/run/wrapped/wrapper
         chmod -R a+rx /run/wrapped
         mount --bind /run/wrapped/wrapper {real}"
    );
    let _wrapped = Undo::after(&wrap, &format!("umount -l {real}"));
    let pastas = || processes().into_values().filter(|command| command.contains("/run/wrapped/pasta")).count();
    let gateway = TestGateway::start(&default_network(), "127.0.0.1").await;
    gateway.wait_for_egress();
    assert_eq!(pastas(), 1);

    drop(gateway);
    eventually("pasta to end", 30, || when(pastas(), |left| *left == 0));
}

#[tokio::test]
async fn ranges_may_overlap_the_hosts_and_each_other_clusters() {
    let mut network = default_network();
    network.ranges.nodes = "198.51.100.0/24".parse().unwrap();
    let routes = sh("ip route").ok();
    let clusters = [connected(&network, "127.0.0.1").await, connected(&network, "127.0.0.1").await];
    for (gateway, node) in &clusters {
        node.assert_reaches_outside();
        let page = format!("/run/page-{}", gateway.pid);
        sh(&format!("mkdir {page}; echo {} >{page}/index.html", gateway.pid)).ok();
        node.run(&format!("busybox httpd -p 6443 -h {page}")).ok();
    }
    for (gateway, node) in &clusters {
        let own_page = format!("{}\n", gateway.pid);
        assert_eq!(sh(&format!("busybox wget -qO- http://127.0.0.1:{}/", gateway.api_port)).ok(), own_page);
        assert_eq!(node.fetch("198.51.100.2:6443").ok(), own_page);
    }
    assert_eq!(sh("ip route").ok(), routes);
}

#[tokio::test]
async fn guests_reach_neither_loopback_nor_link_local_addresses_nor_published_ports() {
    let _link_local = Undo::after(
        "ip -n outside address add 169.254.7.7/32 dev lo",
        "ip -n outside address delete 169.254.7.7/32 dev lo",
    );
    assert_has(&sh("busybox wget -qO- http://169.254.7.7/").ok(), &["hello from outside"]);
    let on_host = TcpListener::bind("0.0.0.0:0").unwrap();
    on_host.set_nonblocking(true).unwrap();
    let port = on_host.local_addr().unwrap().port();

    let (_gateway, node) = connected(&default_network(), "198.51.100.2").await;
    node.assert_reaches_outside();
    node.fetch("169.254.7.7").refused(&["Connection refused"]);
    node.fetch("169.254.213.5:15001").refused(&["Connection refused"]);
    for address in ["10.213.0.1", "10.213.0.2", "169.254.213.1", "169.254.213.2", "169.254.213.5", "198.51.100.2"] {
        node.fetch(&format!("{address}:{port}")).refused(&["Connection refused"]);
    }
    // A node's root can put packets for loopback on the wire.
    node.run("sysctl -w net.ipv4.conf.all.route_localnet=1").ok();
    assert!(!node.run(&format!("busybox nc -w 2 127.0.0.1 {port}")).succeeded());
    assert!(on_host.accept().is_err());
}

#[tokio::test]
async fn denied_egress_lets_nothing_out_and_can_be_lifted() {
    let (gateway, node) = connected(&default_network(), "127.0.0.1").await;
    gateway.gateway.configure(&SiteNetwork { egress: Egress::Deny, ..default_network() }).await.unwrap();
    node.fetch("203.0.113.1").refused(&["can't connect"]);
    node.look_up("outside.test").refused(&["SERVFAIL"]);
    node.look_up("nonce.gateway.nestkube.internal").ok();

    gateway.gateway.configure(&default_network()).await.unwrap();
    eventually("the outside", 60, || node.fetch("203.0.113.1").shows("hello from outside"));
}

#[tokio::test]
async fn the_hosts_own_ranges_are_closed_to_packets_and_lookups_but_for_what_a_quota_opens() {
    let ranges = |texts: &[&str]| texts.iter().map(|text| text.parse().unwrap()).collect();
    let upstreams = vec!["198.51.100.53".parse().unwrap()];
    let closed = SiteNetwork { closed: ranges(&["198.51.100.0/24", "fc00::/7"]), upstreams, ..default_network() };
    let (gateway, node) = connected(&closed, "127.0.0.1").await;
    assert_has(&node.fetch("203.0.113.1").ok(), &["hello from outside"]);
    node.fetch("198.51.100.53").refused(&["Connection refused"]);
    node.look_up("vpn.test").refused(&["SERVFAIL"]);

    let opened = SiteNetwork { opened: ranges(&["198.51.100.53/32", "169.254.0.0/16"]), ..closed };
    gateway.gateway.configure(&opened).await.unwrap();
    assert_has(&node.fetch("198.51.100.53").ok(), &["hello from outside"]);
    assert_has(&node.look_up("vpn.test").ok(), &["203.0.113.2"]);
    for address in ["198.51.100.1", "169.254.213.1"] {
        node.fetch(address).refused(&["Connection refused"]);
    }

    gateway.gateway.configure(&SiteNetwork { egress: Egress::Deny, ..opened }).await.unwrap();
    node.fetch("198.51.100.53").refused(&["can't connect"]);
}
