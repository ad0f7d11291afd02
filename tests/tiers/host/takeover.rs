//! A new gateway in the namespaces of the one that it replaces.

use std::{
    fs,
    io::ErrorKind,
    net::{TcpListener, TcpStream},
    path::Path,
};

use nestkube::{
    api::addressing::Slot,
    gateway::{Gateway, Listeners},
    host::launcher::Launcher,
};

use super::{TestGateway, default_network, egress::within, network::Node};
use crate::support::{NESTKUBE, USER, Undo, allow_user_namespaces, assert_has, eventually, process_in, scratch, sh};

const HOST: &str = "198.51.100.2";

fn listeners(api_port: u16) -> Listeners {
    let [api, access] = [api_port, 0].map(|port| TcpListener::bind(("127.0.0.1", port)).unwrap());
    Listeners { api, access }
}

fn user_of(gateway: &TestGateway) -> String {
    sh(&format!("grep -E '^(Uid|Gid|Groups|CapEff):' /proc/{0}/status; readlink /proc/{0}/ns/user", gateway.pid)).ok()
}

/// Starts a gateway with `old`, attaches a node and a tap, and replaces the gateway with `new`.
pub async fn assert_takes_over(old: &Launcher, new: &Launcher) {
    let (folder, network, first_listeners) = (scratch(), default_network(), listeners(0));
    let (gateway, api_port) =
        (Gateway { folder: folder.path().into() }, first_listeners.api.local_addr().unwrap().port());
    gateway.start(old, Some(first_listeners)).await.unwrap();
    gateway.configure(&network).await.unwrap();
    let mut running = TestGateway { pid: process_in(folder.path()).unwrap(), gateway, api_port, _folder: folder };
    let node = Node::attach_in(Slot::FIRST, &running, &network.ranges);
    node.run("busybox httpd -p 6443 -h /run/outside").ok();
    let (_tap, instance) = running.gateway.open_tap(Some(Slot(1))).await.unwrap();
    let call_api = || sh(&format!("timeout 10 busybox wget -qO- http://127.0.0.1:{api_port}/"));
    eventually("the node's API port", 60, || call_api().shows("hello from outside"));
    let (old_pid, old_user) = (running.pid, user_of(&running));

    running.gateway.replace(new, || Ok(listeners(api_port))).await.unwrap();
    let report = running.gateway.configure(&network).await.unwrap();
    running.pid = process_in(&running.gateway.folder).unwrap();
    assert_ne!(running.pid, old_pid);
    assert_eq!(user_of(&running), old_user);
    assert_eq!((report.is_outdated(), report.instance), (false, instance));
    assert_has(&sh(&format!("nsenter -t {} -n ip link show master nodes", running.pid)).ok(), &["alias slot-1"]);

    node.assert_reaches_outside();
    let lookup = "busybox nslookup -type=a vpn.test 198.51.100.53";
    eventually("UDP through the new pasta", 60, || node.run(lookup).shows("203.0.113.2"));
    assert_eq!(call_api().ok(), "hello from outside\n");
    let on_host = TcpListener::bind((HOST, 0)).unwrap();
    let refused = within(&node.name, || TcpStream::connect(on_host.local_addr().unwrap())).unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::ConnectionRefused);
}

#[tokio::test]
async fn a_new_gateway_keeps_the_taps_and_the_user_of_the_one_that_it_replaces() {
    assert_takes_over(&super::launcher(), &super::launcher()).await;
}

#[tokio::test]
async fn a_gateway_is_replaced_in_place_without_root_too() {
    let _tun = Undo::after(
        "mount -t tmpfs -o mode=755 tmpfs /dev/net; mknod -m 666 /dev/net/tun c 10 200",
        "umount -l /dev/net",
    );
    let (program, as_user) = (Path::new("/run/nestkube-of-user"), "/run/launch-as-user");
    fs::copy(NESTKUBE, program).unwrap();
    let _allowed = allow_user_namespaces(program);
    let drop_root = format!("setpriv --reuid={USER} --regid={USER} --clear-groups");
    fs::write(as_user, format!("#!/bin/sh\nexec {drop_root} {} \"$@\"\n", program.display())).unwrap();
    sh(&format!("chmod 755 {as_user} {}", program.display())).ok();
    let launcher = Launcher::Child(as_user.into());
    assert_takes_over(&launcher, &launcher).await;
}
