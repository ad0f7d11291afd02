//! Joins the bridge to those of the cluster's other hosts.
//!
//! The kernel's VXLAN device would need rights in the Pod's network namespace, which the gateway has given up.

use std::{
    collections::HashMap,
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    os::fd::OwnedFd,
    time::{Duration, Instant},
};

use rustix::net::sockopt;
use tokio::{
    io::{Interest, unix::AsyncFd},
    net::UdpSocket,
    sync::watch,
};

use super::vxlan::{self, HEADER};
use crate::api::{addressing::TUNNEL_PORT, site::Tunnel};

const LARGEST_DATAGRAM: usize = 1 << 16;
/// The kernel grants as much of it as it allows.
const RECEIVE_BUFFER: usize = 4 << 20;
const MTU_KEPT_FOR: Duration = Duration::from_secs(1);

/// It must run outside the cluster's namespace.
pub fn bind() -> io::Result<std::net::UdpSocket> {
    let any = [IpAddr::from(Ipv6Addr::UNSPECIFIED), Ipv4Addr::UNSPECIFIED.into()];
    let socket = std::net::UdpSocket::bind(&any.map(|any| SocketAddr::new(any, TUNNEL_PORT))[..])?;
    sockopt::set_socket_recv_buffer_size(&socket, RECEIVE_BUFFER)?;
    socket.set_nonblocking(true)?;
    Ok(socket)
}

/// What the kernel knows of the path: the MTU of the route, or a lower one that a router has reported.
fn path_mtu(peer: IpAddr) -> io::Result<u32> {
    let any: IpAddr = if peer.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = std::net::UdpSocket::bind((any, 0))?;
    socket.connect((peer, TUNNEL_PORT))?;
    Ok(if peer.is_ipv4() { sockopt::ip_mtu(&socket)? } else { sockopt::ipv6_mtu(&socket)? })
}

#[derive(Default)]
struct Mtus(HashMap<IpAddr, (u16, Instant)>);

impl Mtus {
    fn to(&mut self, peer: IpAddr) -> u16 {
        self.0.retain(|_, (_, asked)| asked.elapsed() < MTU_KEPT_FOR);
        let ask = || (path_mtu(peer).map_or(u16::MAX, |path| vxlan::inner_mtu(peer, path)), Instant::now());
        self.0.entry(peer).or_insert_with(ask).0
    }
}

/// A frame that cannot be sent is lost, as on any link.
async fn send(tap: &AsyncFd<OwnedFd>, socket: &UdpSocket, tunnel: &Tunnel) -> io::Result<()> {
    let (mut datagram, mut mtus) = (vec![0; LARGEST_DATAGRAM], Mtus::default());
    datagram[..HEADER].copy_from_slice(&vxlan::header(tunnel));
    loop {
        let length =
            tap.async_io(Interest::READABLE, |tap| Ok(rustix::io::read(tap, &mut datagram[HEADER..])?)).await?;
        let datagram = &datagram[..HEADER + length];
        for peer in vxlan::recipients(tunnel, &datagram[HEADER..]) {
            // It is sent all the same, in fragments, so that no datagram is lost to finding the MTU.
            if let Some(reply) = vxlan::too_big(&datagram[HEADER..], mtus.to(peer.address)) {
                let _ = rustix::io::write(tap, &reply);
            }
            let _ = socket.send_to(datagram, (peer.address, TUNNEL_PORT)).await;
        }
    }
}

async fn receive(tap: &AsyncFd<OwnedFd>, socket: &UdpSocket, tunnel: &Tunnel) -> io::Result<()> {
    let mut datagram = vec![0; LARGEST_DATAGRAM];
    loop {
        let (length, sender) = socket.recv_from(&mut datagram).await?;
        // What a peer's guests send through its way out has its address too, but never this port.
        let frame = vxlan::admitted(tunnel, sender.ip(), &datagram[..length]).filter(|_| sender.port() == TUNNEL_PORT);
        if let Some(frame) = frame {
            let _ = rustix::io::write(tap, frame);
        }
    }
}

/// Carries frames whenever there is a tunnel, for ever. It must run outside the cluster's namespace.
pub async fn carry(
    tap: OwnedFd,
    socket: std::net::UdpSocket,
    mut tunnel: watch::Receiver<Option<Tunnel>>,
) -> io::Result<()> {
    // SAFETY: an `OwnedFd` stays open, and the same, until it is dropped.
    let tap = unsafe { AsyncFd::register(tap) }?;
    let socket = UdpSocket::from_std(socket)?;
    loop {
        let current = tunnel.wait_for(Option::is_some).await.map_err(io::Error::other)?.clone();
        let Some(current) = current else { continue };
        let both_ways = async { tokio::try_join!(send(&tap, &socket, &current), receive(&tap, &socket, &current)) };
        tokio::select! {
            _ = tunnel.changed() => {}
            Err(error) = both_ways => {
                eprintln!("the tunnel failed: {error}");
                tokio::time::sleep(MTU_KEPT_FOR).await;
            }
        }
    }
}
