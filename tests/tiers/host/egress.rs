//! What leaves a cluster, on the networks that users have, and what the gateway reports of it.

use std::{
    io::{ErrorKind, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    os::fd::AsFd,
    time::Duration,
};

use nestkube::api::{cluster::Egress, conditions::Reason, site::SiteNetwork};
use rustix::{
    net::{AddressFamily, SocketType, sockopt},
    thread::LinkNameSpaceType,
};

use super::{
    TestGateway, default_network,
    network::{Node, connected, local_dns},
};
use crate::support::{
    Installation, PublicRegistry, Undo, assert_has, eventually, image_archive, scratch, set_resolver, sh,
};

const WITHOUT_DEFAULT_ROUTE: [&str; 2] = ["ip route delete default", "ip route replace default via 198.51.100.1"];

/// A second link to the outside host, which is 198.18.0.1 there. The link's program ends with its devices.
fn second_link(options: &str, round_trip_ms: u32) -> Undo {
    let script = format!(
        "python3 tests/tools/far_link.py {options} second second-far {round_trip_ms} >/dev/null 2>&1
         ip link set second-far netns outside
         ip address add 198.18.0.2/24 dev second; ip link set second txqueuelen 30000 up
         ip -n outside address add 198.18.0.1/24 dev second-far; ip -n outside link set second-far txqueuelen 30000 up"
    );
    Undo::after(&script, "ip link delete second; ip -n outside link delete second-far || true")
}

/// Waits until the gateway reports `reason`, and returns the message. Each `configure` brings the next check forward.
async fn reported(gateway: &TestGateway, network: &SiteNetwork, reason: Reason) -> String {
    let mut last = None;
    for _ in 0..300 {
        last = gateway.gateway.configure(network).await.unwrap().egress;
        if let Some(report) = last.as_ref().filter(|report| report.is(reason)) {
            return report.message.clone();
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    panic!("waited a minute for {reason:?}; last saw {last:?}");
}

/// Runs `work` on a thread in a named network namespace. Its sockets stay there.
pub(super) fn within<T: Send>(namespace: &str, work: impl FnOnce() -> T + Send) -> T {
    let file = std::fs::File::open(format!("/run/netns/{namespace}")).unwrap();
    let enter = || rustix::thread::move_into_link_name_space(file.as_fd(), Some(LinkNameSpaceType::Network)).unwrap();
    std::thread::scope(|scope| scope.spawn(|| (enter(), work()).1).join().unwrap())
}

/// Both ends of a connection from one fixed port of the node to a new server on the outside host.
fn connection(node: &Node) -> (TcpStream, TcpStream) {
    let listener = within("outside", || TcpListener::bind("203.0.113.1:0").unwrap());
    let client = within(&node.name, || rustix::net::socket(AddressFamily::INET, SocketType::STREAM, None).unwrap());
    sockopt::set_socket_reuseaddr(&client, true).unwrap();
    rustix::net::bind(&client, &std::net::SocketAddr::from(([0; 4], 40000))).unwrap();
    rustix::net::connect(&client, &listener.local_addr().unwrap()).unwrap();
    let ends = [client.into(), listener.accept().unwrap().0];
    ends.iter().for_each(|end: &TcpStream| end.set_read_timeout(Some(Duration::from_secs(60))).unwrap());
    ends.into()
}

fn read_all(mut stream: &TcpStream) -> Result<String, ErrorKind> {
    let mut text = String::new();
    stream.read_to_string(&mut text).map(|_| text).map_err(|error| error.kind())
}

#[tokio::test]
async fn twenty_megabytes_arrive_whole_both_ways_at_20_and_at_200_ms() {
    let _farther = second_link("", 200);
    let _file = Undo::after("head -c 20000000 /dev/urandom >/run/outside/bulk", "rm /run/outside/bulk");
    let digest = sh("sha256sum </run/outside/bulk | cut -c 1-64").ok();
    let (_gateway, node) = connected(&default_network(), "127.0.0.1").await;
    let curl = format!("ip netns exec {} curl --silent --show-error --max-time 90", node.name);
    for server in ["203.0.113.1", "198.18.0.1"] {
        let download = sh(&format!("{curl} http://{server}/bulk | sha256sum | cut -c 1-64"));
        assert_eq!(download.stdout, digest, "from {server}: {}", download.stderr);
        let upload = sh(&format!("{curl} -H Expect: --data-binary @/run/outside/bulk http://{server}/cgi-bin/sha256"));
        assert_eq!(upload.ok(), digest, "to {server}");
    }
}

#[tokio::test]
async fn a_node_pulls_an_image_from_the_far_registry() {
    let folder = scratch();
    let registry = PublicRegistry::start(folder.path());
    let image = registry.push(&image_archive(folder.path(), "web:1", "far", 80), "team/web:1");
    let (_gateway, node) = connected(&default_network(), "127.0.0.1").await;
    let endpoint =
        registry.spec()["mirrors"][0]["endpoints"][0].as_str().unwrap().replace("outside.test", "203.0.113.1");
    assert_has(&node.run(&format!("curl -sS {endpoint}/v2/_catalog")).ok(), &["team/web"]);
    // The fake node has the host's resolv.conf, so its lookup crosses pasta.
    let pull = format!(
        "skopeo --insecure-policy copy --src-tls-verify=false docker://{image} dir:{}/pulled",
        folder.path().display()
    );
    sh(&format!("ip netns exec {} timeout 60 {pull}", node.name)).ok();
}

#[tokio::test]
async fn a_connection_is_refused_half_closed_and_reset_as_on_the_host() {
    let (gateway, node) = connected(&default_network(), "127.0.0.1").await;
    let dial = |address: &str| {
        let dialled = || TcpStream::connect_timeout(&address.parse().unwrap(), Duration::from_secs(2));
        within(&node.name, dialled).map(drop).map_err(|error| error.kind())
    };
    assert_eq!(dial("203.0.113.1:81"), Err(ErrorKind::ConnectionRefused));
    let _silent =
        Undo::after("ip -n outside route add blackhole 203.0.113.99", "ip -n outside route flush 203.0.113.99");
    assert_eq!(dial("203.0.113.99:80"), Err(ErrorKind::TimedOut));

    let [(mut client, mut server), cut_by_server, cut_by_client, mut cut_by_rule] = [(); 4].map(|()| connection(&node));
    client.write_all(b"question").unwrap();
    client.shutdown(Shutdown::Write).unwrap();
    assert_eq!(read_all(&server), Ok("question".into()));
    server.write_all(b"answer").unwrap();
    drop(server);
    assert_eq!(read_all(&client), Ok("answer".into()));

    for (other_end, cut_end) in [cut_by_server, (cut_by_client.1, cut_by_client.0)] {
        sockopt::set_socket_linger(&cut_end, Some(Duration::ZERO)).unwrap();
        drop(cut_end);
        assert_eq!(read_all(&other_end), Err(ErrorKind::ConnectionReset));
    }

    let closed = SiteNetwork { closed: vec!["203.0.113.0/24".parse().unwrap()], ..default_network() };
    gateway.gateway.configure(&closed).await.unwrap();
    cut_by_rule.0.write_all(b"too late").unwrap();
    assert_eq!(read_all(&cut_by_rule.0), Err(ErrorKind::ConnectionReset));
    cut_by_rule.1.set_read_timeout(Some(Duration::from_millis(300))).unwrap();
    assert!(cut_by_rule.1.read(&mut [0; 8]).is_err());
}

#[tokio::test]
async fn egress_follows_the_default_route_from_a_tun_device_to_ethernet_and_back() {
    let _vpn = second_link("--tun", 20);
    // The second route takes the UDP of the test through the VPN too.
    let connect = "ip route replace default dev second; ip route replace 198.51.100.53 dev second";
    let disconnect = "ip route replace default via 198.51.100.1; ip route flush 198.51.100.53";
    let _routes = Undo::after(connect, disconnect);
    let (gateway, node) = connected(&default_network(), "127.0.0.1").await;
    let assert_leaves_from = async |address: &str| {
        assert_eq!(connection(&node).1.peer_addr().unwrap().ip().to_string(), address);
        assert_has(&node.run("busybox nslookup -type=a vpn.test 198.51.100.53").ok(), &["203.0.113.2"]);
        reported(&gateway, &default_network(), Reason::Forwarding).await;
    };
    assert_leaves_from("198.18.0.2").await;
    sh(disconnect).ok();
    assert_leaves_from("198.51.100.2").await;
    sh(&format!("ip -4 address flush dev second; ip address add 198.18.0.3/24 dev second; {connect}")).ok();
    assert_leaves_from("198.18.0.3").await;
}

#[tokio::test]
async fn the_gateway_names_each_fault_of_egress_and_sees_it_end() {
    // The host's address is one of the gateway's own here, which the check must not mistake for the host.
    let mut network = default_network();
    network.ranges.nodes = "198.51.100.0/24".parse().unwrap();
    let gateway = TestGateway::start(&network, "127.0.0.1").await;
    assert_has(&reported(&gateway, &network, Reason::Forwarding).await, &["No other server was tried"]);

    let resolver = |line: &str| {
        [format!("echo {line} >/etc/resolv.conf"), "echo nameserver 198.51.100.1 >/etc/resolv.conf".into()]
    };
    let firewall = |protocol: &str| {
        let chain =
            format!("type filter hook output priority 0; ip daddr 198.51.100.2 meta l4proto {protocol} reject;");
        [format!("nft 'table ip firewall {{ chain output {{ {chain} }}; }}'"), "nft delete table ip firewall".into()]
    };
    // As Ubuntu's, it knows `localhost` by itself.
    let stub = "dnsmasq --conf-file=/dev/null --pid-file=/run/stub.pid --no-resolv --no-hosts --bind-interfaces \
                --listen-address=127.0.0.9 --host-record=localhost,127.0.0.1";
    let _stub = Undo::after(stub, "kill $(cat /run/stub.pid)");
    let stub_without_upstream = resolver("nameserver 127.0.0.9");
    // Neighbours differ in their reason, so that no report of the last fault passes for the next.
    let faults = [
        (WITHOUT_DEFAULT_ROUTE.map(String::from), Reason::NoDefaultRoute, "no IPv4 default route"),
        (resolver(""), Reason::NoResolver, "names no DNS server"),
        (firewall("tcp"), Reason::EgressBlocked, "a TCP connection"),
        (resolver("nameserver 203.0.113.1"), Reason::ResolverFailed, "(203.0.113.1) give no answer"),
        (firewall("udp"), Reason::EgressBlocked, "UDP through pasta"),
        (stub_without_upstream, Reason::ResolverFailed, "(127.0.0.9) give the answer"),
    ];
    for ([cause, cure], reason, words) in faults {
        let _fault = Undo::after(&cause, &cure);
        assert_has(&reported(&gateway, &network, reason).await, &[words]);
    }
    reported(&gateway, &network, Reason::Forwarding).await;
    reported(&gateway, &SiteNetwork { egress: Egress::Deny, ..network.clone() }, Reason::EgressDenied).await;
    reported(&gateway, &network, Reason::Forwarding).await;
}

#[tokio::test]
async fn egress_works_on_a_host_with_a_strict_reverse_path_filter() {
    let (gateway, node) = connected(&default_network(), "127.0.0.1").await;
    // A namespace inherits this from the machine's first one, which no test may change.
    sh(&format!("nsenter -t {} -n sysctl -w net.ipv4.conf.all.rp_filter=1", gateway.pid)).ok();
    node.assert_reaches_outside();
    node.fetch("203.0.113.1:81").refused(&["Connection refused"]);
    reported(&gateway, &default_network(), Reason::Forwarding).await;
}

#[test]
fn doctor_tries_egress_and_quotes_a_pasta_that_ends() {
    let mut installation = Installation::without_images();
    let row = |installation: &Installation| {
        let printed = installation.run("doctor").stdout;
        printed.lines().find(|line| line.split_whitespace().nth(1) == Some("egress")).expect(&printed).to_owned()
    };
    assert_has(&row(&installation), &["ok", "UDP through pasta"]);

    let broken = "mkdir /run/broken; printf '#!/bin/sh\\necho no tap for you >&2; exit 1\\n' >/run/broken/pasta";
    let _broken = Undo::after(&format!("{broken}; chmod -R a+rx /run/broken"), "rm -r /run/broken");
    installation.environment.push(("PATH", "/run/broken:/usr/bin:/bin".into()));
    assert_has(&row(&installation), &["warning", "PastaFailed", "no tap for you"]);
}

#[tokio::test]
async fn a_link_local_resolver_is_asked_on_its_link_and_the_host_itself_if_none_is_named() {
    let _stub = local_dns("--bind-interfaces --listen-address=127.0.0.1");
    let _link = Undo::after(
        "ip link add br-lan.7 up type veth peer name lan netns outside; ip address add fe80::2/64 dev br-lan.7 nodad
         ip -n outside link set lan up; ip -n outside address add fe80::1/64 dev lan nodad
         ip netns exec outside dnsmasq --conf-file=/dev/null --pid-file=/run/lan-dns.pid --no-resolv --no-hosts \
           --bind-interfaces --listen-address=fe80::1 --host-record=lan.test,203.0.113.4",
        "kill $(cat /run/lan-dns.pid); ip link delete br-lan.7",
    );
    let (_gateway, node) = connected(&default_network(), "127.0.0.1").await;
    for scope in ["br-lan.7", sh("ip -oneline link show br-lan.7 | cut -d : -f 1").ok().trim()] {
        let _resolver = set_resolver(&format!("nameserver fe80::1%{scope}"));
        eventually("the link's resolver", 30, || node.look_up("lan.test").shows("203.0.113.4"));
    }
    let _none = set_resolver("search example.com");
    assert_has(&node.look_up("stub.test").ok(), &["203.0.113.3"]);
}
