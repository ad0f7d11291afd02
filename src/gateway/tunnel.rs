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
use crate::api::{addressing::TUNNEL_PORT, site::Tunnel, units::Size};

const MAX_DATAGRAM: usize = 1 << 16;
/// The kernel grants as much of it as it allows.
const RECEIVE_BUFFER: usize = 4 << 20;
const MTU_CACHE_TIME: Duration = Duration::from_secs(1);
const RETRY_PERIOD: Duration = Duration::from_secs(1);
/// How far the tunnel may get ahead of its rate limit before it waits.
const BURST: Duration = Duration::from_millis(100);

/// Binds the tunnel's UDP port. It must run in the host's namespace.
pub fn bind() -> io::Result<std::net::UdpSocket> {
    let any = [IpAddr::from(Ipv6Addr::UNSPECIFIED), Ipv4Addr::UNSPECIFIED.into()];
    let socket = std::net::UdpSocket::bind(&any.map(|any| SocketAddr::new(any, TUNNEL_PORT))[..])?;
    sockopt::set_socket_recv_buffer_size(&socket, RECEIVE_BUFFER)?;
    socket.set_nonblocking(true)?;
    Ok(socket)
}

/// The path MTU that the kernel knows: the MTU of the route, or a lower one that a router has reported.
fn path_mtu(peer: IpAddr) -> io::Result<u32> {
    let any: IpAddr = if peer.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = std::net::UdpSocket::bind((any, 0))?;
    socket.connect((peer, TUNNEL_PORT))?;
    Ok(if peer.is_ipv4() { sockopt::ip_mtu(&socket)? } else { sockopt::ipv6_mtu(&socket)? })
}

#[derive(Default)]
struct MtuCache(HashMap<IpAddr, (u16, Instant)>);

impl MtuCache {
    fn to(&mut self, peer: IpAddr) -> u16 {
        self.0.retain(|_, (_, asked)| asked.elapsed() < MTU_CACHE_TIME);
        let ask = || (path_mtu(peer).map_or(u16::MAX, |path| vxlan::inner_mtu(peer, path)), Instant::now());
        self.0.entry(peer).or_insert_with(ask).0
    }
}

/// Keeps what the tunnel sends within the gateway's rate limit. Bridged frames pass none of the rules that enforce it elsewhere.
struct Pacer {
    /// In bytes per second. Zero means no limit.
    limit: watch::Receiver<Size>,
    /// The time by which the limit would have allowed all that has been sent.
    paid_until: Instant,
}

impl Pacer {
    /// Counts `bytes` as sent at `now`, and returns how long to wait before sending more.
    fn delay_after(&mut self, bytes: usize, now: Instant) -> Duration {
        let limit = self.limit.borrow().bytes();
        if limit == 0 {
            return Duration::ZERO;
        }
        self.paid_until = self.paid_until.max(now) + Duration::from_secs_f64(bytes as f64 / limit as f64);
        self.paid_until.saturating_duration_since(now + BURST)
    }
}

/// Sends the bridge's frames to the peers. A frame that cannot be sent is lost, as on any link.
async fn send(tap: &AsyncFd<OwnedFd>, socket: &UdpSocket, tunnel: &Tunnel, pacer: &mut Pacer) -> io::Result<()> {
    let (mut datagram, mut mtus) = (vec![0; MAX_DATAGRAM], MtuCache::default());
    datagram[..HEADER].copy_from_slice(&vxlan::header(tunnel));
    loop {
        let length =
            tap.async_io(Interest::READABLE, |tap| Ok(rustix::io::read(tap, &mut datagram[HEADER..])?)).await?;
        let datagram = &datagram[..HEADER + length];
        for peer in vxlan::recipients(tunnel, &datagram[HEADER..]) {
            // A frame that is too big is still sent, in fragments, so that no datagram is lost while its sender learns the MTU.
            if let Some(reply) = vxlan::too_big(&datagram[HEADER..], mtus.to(peer.address)) {
                let _ = rustix::io::write(tap, &reply);
            }
            let _ = socket.send_to(datagram, (peer.address, TUNNEL_PORT)).await;
            let delay = pacer.delay_after(datagram.len(), Instant::now());
            if !delay.is_zero() {
                tokio::time::sleep(delay).await;
            }
        }
    }
}

async fn receive(tap: &AsyncFd<OwnedFd>, socket: &UdpSocket, tunnel: &Tunnel) -> io::Result<()> {
    let mut datagram = vec![0; MAX_DATAGRAM];
    loop {
        let (length, sender) = socket.recv_from(&mut datagram).await?;
        // The egress of a peer's guests has the peer's address too. It never has this source port, which the peer has bound.
        let frame = vxlan::admitted(tunnel, sender.ip(), &datagram[..length]).filter(|_| sender.port() == TUNNEL_PORT);
        if let Some(frame) = frame {
            let _ = rustix::io::write(tap, frame);
        }
    }
}

/// Forwards frames in both directions whenever there is a tunnel, for ever. It must run in the host's namespace.
pub async fn forward(
    tap: OwnedFd,
    socket: std::net::UdpSocket,
    mut tunnel: watch::Receiver<Option<Tunnel>>,
    rate_limit: watch::Receiver<Size>,
) -> io::Result<()> {
    // SAFETY: an `OwnedFd` stays open, and the same, until it is dropped.
    let tap = unsafe { AsyncFd::register(tap) }?;
    let socket = UdpSocket::from_std(socket)?;
    let mut pacer = Pacer { limit: rate_limit, paid_until: Instant::now() };
    loop {
        let current = tunnel.wait_for(Option::is_some).await.map_err(io::Error::other)?.clone();
        let Some(current) = current else { continue };
        let both_ways =
            async { tokio::try_join!(send(&tap, &socket, &current, &mut pacer), receive(&tap, &socket, &current)) };
        tokio::select! {
            _ = tunnel.changed() => {}
            Err(error) = both_ways => {
                eprintln!("the tunnel failed: {error}");
                tokio::time::sleep(RETRY_PERIOD).await;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tunnel_waits_only_once_it_is_a_burst_ahead_of_its_limit_and_saves_up_nothing_while_idle() {
        let (limit, start) = (watch::Sender::new(Size::from_mib(16)), Instant::now());
        let mut pacer = Pacer { limit: limit.subscribe(), paid_until: start };
        let mebibyte = 1 << 20;
        assert_eq!(pacer.delay_after(mebibyte, start), Duration::ZERO);
        assert_eq!(pacer.delay_after(15 * mebibyte, start), Duration::from_secs(1) - BURST);
        let later = start + Duration::from_secs(60);
        assert_eq!(pacer.delay_after(32 * mebibyte, later), Duration::from_secs(2) - BURST);
        limit.send_replace(Size::default());
        assert_eq!(pacer.delay_after(32 * mebibyte, later), Duration::ZERO);
    }
}
