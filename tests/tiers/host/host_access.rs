//! What guests reach of the host itself.

use std::{
    io::{ErrorKind, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream, UdpSocket},
    time::Duration,
};

use nestkube::api::{
    addressing::HOST_ADDRESS,
    cluster::Egress,
    site::{NamedServer, SiteNetwork},
};

use super::{
    default_network,
    egress::within,
    network::{Node, connected, local_dns},
};
use crate::support::{Undo, assert_has, eventually, when};

const HOST: &str = "198.51.100.2";
const TIMEOUT: Duration = Duration::from_secs(20);

/// A TCP server on every address of the host, and its port.
fn server() -> (TcpListener, u16) {
    let listener = TcpListener::bind("0.0.0.0:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

fn connect(node: &Node, host: &str, port: u16) -> Result<TcpStream, ErrorKind> {
    let address = SocketAddr::new(host.parse().unwrap(), port);
    within(&node.name, || TcpStream::connect_timeout(&address, TIMEOUT)).map_err(|error| error.kind())
}

fn is_refused(node: &Node, host: &str, port: u16) -> bool {
    connect(node, host, port).err() == Some(ErrorKind::ConnectionRefused)
}

/// Sends a datagram to a server on the host, and asserts that the node is refused and the server gets nothing.
#[track_caller]
fn assert_udp_is_refused(node: &Node, host: &str) {
    let server = UdpSocket::bind((host, 0)).unwrap();
    let client = within(&node.name, || UdpSocket::bind("0.0.0.0:0").unwrap());
    client.connect(server.local_addr().unwrap()).unwrap();
    client.set_read_timeout(Some(TIMEOUT)).unwrap();
    client.send(b"hello").unwrap();
    assert_eq!(client.recv(&mut [0; 8]).unwrap_err().kind(), ErrorKind::ConnectionRefused);
    server.set_nonblocking(true).unwrap();
    assert_eq!(server.recv(&mut [0; 8]).unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[tokio::test]
async fn the_hosts_addresses_are_closed_also_those_that_it_gains_later_and_the_lan_is_open() {
    let (_server, port) = server();
    let (_gateway, node) = connected(&default_network(), "127.0.0.1").await;
    assert!(is_refused(&node, HOST, port));
    assert_udp_is_refused(&node, HOST);
    assert_has(&node.fetch("198.51.100.1").ok(), &["hello from outside"]);
    assert_has(&node.run("busybox nslookup -type=a vpn.test 198.51.100.53").ok(), &["203.0.113.2"]);

    // The host takes an address that was another machine's, and gives it up again.
    let taken = "198.51.100.53";
    let gained =
        Undo::after(&format!("ip address add {taken}/32 dev lo"), &format!("ip address del {taken}/32 dev lo"));
    eventually("the new address to close", 30, || when(is_refused(&node, taken, port), |refused| *refused));
    assert_udp_is_refused(&node, taken);
    drop(gained);
    eventually("the other machine", 30, || node.fetch(taken).shows("hello from outside"));
}

#[tokio::test]
async fn named_mirrors_and_resolvers_on_the_host_are_open_on_their_ports_alone() {
    let _dns = local_dns(&format!("--bind-interfaces --listen-address={HOST} --host-record=mirror.test,{HOST}"));
    let [(_a, by_address), (_b, by_name), (_c, unnamed)] = [(); 3].map(|()| server());
    let urls = [format!("http://{HOST}:{by_address}"), format!("http://mirror.test:{by_name}")];
    let servers = urls.iter().map(|url| NamedServer::of(url).unwrap()).collect();
    let network = SiteNetwork { servers, upstreams: vec![HOST.parse().unwrap()], ..default_network() };
    let (gateway, node) = connected(&network, "127.0.0.1").await;
    connect(&node, HOST, by_address).unwrap();
    assert!(is_refused(&node, HOST, by_name));
    assert_has(&node.look_up("MIRROR.test").ok(), &[HOST]);
    connect(&node, HOST, by_name).unwrap();
    assert_has(&node.run(&format!("busybox nslookup -type=a stub.test {HOST}")).ok(), &["203.0.113.3"]);
    assert!(is_refused(&node, HOST, unnamed));

    let range = vec!["198.51.100.0/24".parse().unwrap()];
    gateway.gateway.configure(&SiteNetwork { closed: range.clone(), ..network }).await.unwrap();
    assert!([by_address, by_name, 53].into_iter().all(|port| is_refused(&node, HOST, port)));
    gateway.gateway.configure(&SiteNetwork { opened: range, ..default_network() }).await.unwrap();
    connect(&node, HOST, unnamed).unwrap();
}

#[tokio::test]
async fn the_hosts_name_leads_to_the_listed_ports_of_its_loopback_for_as_long_as_they_are_listed() {
    let servers = ["127.0.0.1:0", "[::1]:0", "127.0.0.1:0"].map(|address| TcpListener::bind(address).unwrap());
    let [v4, v6, unlisted] = servers.each_ref().map(|server| server.local_addr().unwrap().port());
    let (alias, idle) = (HOST_ADDRESS.to_string(), server().1);
    let (gateway, node) = connected(&default_network(), "127.0.0.1").await;
    assert_has(&node.look_up("host.nestkube.internal").ok(), &[&format!("Address: {alias}\n")]);
    assert!(is_refused(&node, &alias, v4));

    let network = SiteNetwork { host_services: vec![v4, v6, idle], egress: Egress::Deny, ..default_network() };
    gateway.gateway.configure(&network).await.unwrap();
    let [mut client, _] = [(v4, &servers[0]), (v6, &servers[1])].map(|(port, server)| {
        let (mut client, mut greeting) = (connect(&node, &alias, port).unwrap(), [0; 5]);
        let mut accepted = server.accept().unwrap().0;
        accepted.write_all(b"hello").unwrap();
        client.set_read_timeout(Some(TIMEOUT)).unwrap();
        client.read_exact(&mut greeting).unwrap();
        assert_eq!(&greeting, b"hello");
        (client, accepted)
    });
    assert!(is_refused(&node, &alias, unlisted) && is_refused(&node, &alias, idle));

    gateway.gateway.configure(&default_network()).await.unwrap();
    assert!(is_refused(&node, &alias, v4));
    client.0.write_all(b"too late").unwrap();
    assert_eq!(client.0.read(&mut [0; 8]).unwrap_err().kind(), ErrorKind::ConnectionReset);
}
