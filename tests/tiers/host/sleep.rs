//! What a gateway does for a cluster with `sleepAfter`.

use std::{
    io::{ErrorKind, Read, Write},
    net::{TcpListener, TcpStream},
    time::Duration,
};

use nestkube::api::{
    addressing::Slot,
    ports::SitePort,
    site::{SiteNetwork, Sleep},
};

use super::{default_network, egress::within, network::connected};

#[tokio::test]
async fn a_connection_to_a_sleeping_cluster_is_reported_and_held_and_keeps_the_cluster_awake() {
    let network =
        |holds| SiteNetwork { sleep: Some(Sleep { after: "1s".parse().unwrap(), holds }), ..default_network() };
    let (site, node) = connected(&network(true), "127.0.0.1").await;
    let (gateway, server) = (&site.gateway, within(&node.name, || TcpListener::bind("0.0.0.0:31000").unwrap()));
    let port = SitePort { node_port: 31000, slots: Some(vec![Slot::FIRST]), ..SitePort::default() };
    gateway.publish(&port, None).await.unwrap();
    // A health check that only connects is no use of the cluster.
    drop(TcpStream::connect(("127.0.0.1", site.api_port)).unwrap());
    assert!(gateway.report().await.unwrap().idle);

    let next_use = gateway.next_use().await.unwrap();
    let mut client = TcpStream::connect("127.0.0.1:31000").unwrap();
    client.write_all(b"hello").unwrap();
    assert!(next_use.await);
    tokio::time::sleep(Duration::from_millis(1500)).await;
    server.set_nonblocking(true).unwrap();
    assert_eq!(server.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    assert!(!gateway.report().await.unwrap().idle);

    gateway.configure(&network(false)).await.unwrap();
    server.set_nonblocking(false).unwrap();
    let (mut accepted, mut greeting) = (server.accept().unwrap().0, [0; 5]);
    accepted.read_exact(&mut greeting).unwrap();
    assert_eq!(&greeting, b"hello");

    drop((client, accepted));
    let until_idle = async {
        while !gateway.report().await.unwrap().idle {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), until_idle).await.unwrap();
}
