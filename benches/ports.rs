//! A published port against a plain bridge, between two processes and without a guest. See docs/performance.md.
#![allow(clippy::unwrap_used, clippy::expect_used)]

#[allow(dead_code, unused_imports, reason = "the benchmark needs only part of what the tests share")]
#[path = "../tests/tiers/support/mod.rs"]
mod support;

use std::{
    fs::File,
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    os::fd::AsFd,
    time::Instant,
};

use nestkube::{
    api::{
        addressing::{DEFAULT_RANGES, Slot},
        ports::SitePort,
        site::SiteNetwork,
    },
    gateway::{Gateway, Listeners},
    host::launcher::Launcher,
};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use support::{NESTKUBE, kill, median, process_in, scratch, sh};

const PORT: u16 = 31000;
const MIB: usize = 4096;
const ROUNDS: usize = 7;

/// Runs `work` in the network namespace that the file at `path` stands for.
fn within<T: Send>(path: &str, work: impl FnOnce() -> T + Send) -> T {
    let namespace = File::open(path).unwrap();
    let enter = || move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network)).unwrap();
    std::thread::scope(|scope| scope.spawn(|| (enter(), work()).1).join().unwrap())
}

/// The MiB per second at which `client` downloads from `server`.
fn download(mut client: TcpStream, server: &TcpListener) -> f64 {
    let (mut sender, began) = (server.accept().unwrap().0, Instant::now());
    let (block, mut buffer) = (vec![7; 1 << 20], vec![0; 1 << 20]);
    std::thread::scope(|scope| {
        scope.spawn(|| (0..MIB).for_each(|_| sender.write_all(&block).unwrap()));
        (0..MIB).for_each(|_| client.read_exact(&mut buffer).unwrap());
    });
    MIB as f64 / began.elapsed().as_secs_f64()
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let folder = scratch();
    let gateway = Gateway { folder: folder.path().into() };
    let [api, access] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    gateway.start(&Launcher::Child(NESTKUBE.into()), Some(Listeners { api, access })).await.unwrap();
    gateway.configure(&SiteNetwork::open(DEFAULT_RANGES)).await.unwrap();
    let port = SitePort { node_port: PORT, slots: Some(vec![Slot::FIRST]), ..SitePort::default() };
    // The agent binds a port in this way on one machine.
    let (socket, _) = nestkube::gateway::bind(port.protocol, ([127, 0, 0, 1], PORT).into()).unwrap();
    gateway.publish(&port, Some(socket)).await.unwrap();

    let (pid, node) = (process_in(folder.path()).unwrap(), DEFAULT_RANGES.node(Slot::FIRST));
    sh(&format!(
        "ip netns add node
         ip link add node netns {pid} type veth peer name eth0 netns node
         nsenter -t {pid} -n ip link set node master nodes up
         ip -n node link set eth0 address {} up
         ip -n node address add {} dev eth0",
        Slot::FIRST.mac(),
        DEFAULT_RANGES.on_link(node),
    ))
    .ok();
    let server = within("/run/netns/node", || TcpListener::bind((node, PORT)).unwrap());
    let from_bridge = || within(&format!("/proc/{pid}/ns/net"), || TcpStream::connect((node, PORT)).unwrap());
    let round =
        |_| [download(TcpStream::connect(("127.0.0.1", PORT)).unwrap(), &server), download(from_bridge(), &server)];
    let rounds: Vec<[f64; 2]> = (0..ROUNDS).map(round).collect();
    kill(pid);

    let [published, plain] = [0, 1].map(|column| median(rounds.iter().map(|round| round[column]).collect()));
    println!("| Figure | Measured | Ratio | Target |\n|---|---:|---:|---:|");
    println!(
        "| A published port, and the bridge | {published:.0} and {plain:.0} MiB/s | {:.2} | 0.7 |",
        published / plain
    );
}
