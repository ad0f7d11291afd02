//! The limits on disk and network throughput.

use std::{
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    process::Command,
    time::{Duration, Instant},
};

use nestkube::{
    api::units::Size,
    vm::{qmp::Qmp, throttle::DiskLimits},
};
use serde_json::json;

use super::{default_network, egress::within, network::connected};
use crate::support::{Server, eventually, scratch, sh, when};

const MEBIBYTE: usize = 1 << 20;

/// Sends `mebibytes`, and returns how long it took until all had arrived.
fn transfer(mut from: &TcpStream, mut to: &TcpStream, mebibytes: usize) -> Duration {
    let (began, mut received) = (Instant::now(), vec![0; mebibytes * MEBIBYTE]);
    to.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(move || from.write_all(&vec![7; mebibytes * MEBIBYTE]).unwrap());
        to.read_exact(&mut received).unwrap();
    });
    assert!(received.iter().all(|byte| *byte == 7));
    began.elapsed()
}

/// Only lower bounds on the time are checked, which hold however slow the machine is.
#[tokio::test]
async fn a_gateway_passes_no_more_than_its_rate_limit_in_either_direction_until_that_is_lifted() {
    let (gateway, node) = connected(&default_network(), "127.0.0.1").await;
    let listener = within("outside", || TcpListener::bind("203.0.113.1:0").unwrap());
    let client = within(&node.name, || TcpStream::connect(listener.local_addr().unwrap()).unwrap());
    let server = listener.accept().unwrap().0;
    gateway.gateway.set_rate_limit(Size::from_mib(2)).await.unwrap();
    assert_eq!(gateway.gateway.configure(&default_network()).await.unwrap().rate_limit, Size::from_mib(2));

    // The first 2 MiB are a burst, and the other 8 take four seconds.
    for (direction, from, to) in [("upload", &client, &server), ("download", &server, &client)] {
        let took = transfer(from, to, 10);
        eprintln!("the {direction} took {took:.1?}");
        assert!(took >= Duration::from_secs(4), "the {direction} took only {took:?}");
    }

    let rules = || sh(&format!("nsenter -t {} -n nft list tables", gateway.pid)).ok();
    assert!(rules().contains("rate_limit"));
    gateway.gateway.set_rate_limit(Size::default()).await.unwrap();
    assert!(!rules().contains("rate_limit"));
    transfer(&client, &server, 10);
}

/// The QEMU has no kernel and stays paused.
#[tokio::test]
async fn the_disks_of_a_running_qemu_share_one_limit_that_can_be_changed_and_lifted() {
    let folder = scratch();
    let socket = folder.path().join("qmp.sock");
    let mut command = Command::new("qemu-system-x86_64");
    command.args(["-nodefaults", "-display", "none", "-S", "-machine", "q35", "-qmp"]);
    command.arg(format!("unix:{},server=on,wait=off", socket.display()));
    for disk in ["root", "data"] {
        command.args(["-blockdev", &format!("null-co,node-name={disk}")]);
        command.args(["-device", &format!("virtio-blk-pci,drive={disk}")]);
    }
    let _qemu = Server::start(&mut command);
    eventually("QEMU's socket", 60, || when(socket.exists(), |exists| *exists));
    let mut qmp = Qmp::connect(&socket).await.unwrap();

    for (bytes_per_second, iops, group) in [(1 << 20, 100, Some("disks")), (0, 50, Some("disks")), (0, 0, None)] {
        DiskLimits { bytes_per_second, iops }.apply(&mut qmp).await.unwrap();
        let disks = qmp.call("query-block", json!({})).await.unwrap();
        let limits = disks.as_array().unwrap().iter().map(|disk| &disk["inserted"]);
        let limits: Vec<_> = limits.map(|it| json!([it["bps"], it["iops"], it["group"]])).collect();
        assert_eq!(limits, vec![json!([bytes_per_second, iops, group]); 2]);
    }
}
