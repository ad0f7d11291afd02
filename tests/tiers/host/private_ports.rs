//! Who may use a published port that is private.

use std::{
    io::{Read, Write},
    net::{TcpStream, UdpSocket},
    time::Duration,
};

use nestkube::{
    api::{
        addressing::{REGISTRY_PORT, Slot},
        ports::{Protocol, SitePort},
    },
    gateway::Clients,
};

use super::{default_network, egress::within, network::connected};
use crate::support::{USER, assert_has, sh};

const HOST: &str = "198.51.100.2";
const TIMEOUT: Duration = Duration::from_secs(20);

fn private(protocol: Protocol, node_port: u16) -> SitePort {
    SitePort { protocol, node_port, slots: Some(vec![Slot::FIRST]), private: true, ..SitePort::default() }
}

#[tokio::test]
async fn a_registry_serves_only_its_users_and_tells_the_others_why() {
    let (gateway, node) = connected(&default_network(), HOST).await;
    node.run(&format!("busybox httpd -p {REGISTRY_PORT} -h /run/outside")).ok();
    let port = private(Protocol::Tcp, REGISTRY_PORT);
    gateway.gateway.admit(Clients::Users(vec![0, USER])).await.unwrap();
    gateway.gateway.publish(&port, None).await.unwrap();
    let fetch = |prefix: &str| sh(&format!("{prefix} curl -q -sS --max-time 20 http://{HOST}:{REGISTRY_PORT}/")).ok();
    let as_user = |id: u32| format!("setpriv --reuid={id} --regid={id} --clear-groups");
    let strangers = [as_user(USER - 1), "ip netns exec outside".into()];
    for owner in [as_user(0), as_user(USER)] {
        assert_eq!(fetch(&owner), "hello from outside\n");
    }
    for stranger in &strangers {
        assert_has(&fetch(stranger), &["DENIED", "the user who runs nestkube serve", "registries.local.public"]);
    }

    gateway.gateway.publish(&SitePort { private: false, ..port }, None).await.unwrap();
    for stranger in &strangers {
        assert_eq!(fetch(stranger), "hello from outside\n");
    }
}

#[tokio::test]
async fn a_private_port_serves_only_listed_addresses_and_waits_for_a_new_one() {
    let (gateway, node) = connected(&default_network(), HOST).await;
    node.run("busybox httpd -p 31000 -h /run/outside").ok();
    let udp_server = within(&node.name, || UdpSocket::bind("0.0.0.0:31000").unwrap());
    let admit = async |address: &str| {
        gateway.gateway.admit(Clients::Addresses(vec![address.parse().unwrap()])).await.unwrap();
    };
    admit("198.51.100.53").await;
    for protocol in [Protocol::Tcp, Protocol::Udp] {
        gateway.gateway.publish(&private(protocol, 31000), None).await.unwrap();
    }

    // The link keeps the order, so the stranger's datagram would arrive first.
    for sender in ["198.51.100.1", "198.51.100.53"] {
        within("outside", || UdpSocket::bind((sender, 0)).unwrap()).send_to(sender.as_bytes(), (HOST, 31000)).unwrap();
    }
    let mut datagram = [0; 32];
    udp_server.set_read_timeout(Some(TIMEOUT)).unwrap();
    let length = udp_server.recv(&mut datagram).unwrap();
    assert_eq!(&datagram[..length], b"198.51.100.53");

    let (mut client, mut response) = (TcpStream::connect((HOST, 31000)).unwrap(), String::new());
    client.write_all(b"GET / HTTP/1.0\r\n\r\n").unwrap();
    client.set_read_timeout(Some(Duration::from_millis(500))).unwrap();
    assert!(client.read(&mut [0; 8]).is_err());
    admit(HOST).await;
    client.set_read_timeout(Some(TIMEOUT)).unwrap();
    client.read_to_string(&mut response).unwrap();
    assert_has(&response, &["hello from outside"]);
}
