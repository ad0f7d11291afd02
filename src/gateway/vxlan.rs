//! VXLAN (RFC 7348): which peers a frame is sent to, and which frames are accepted from a peer. Nothing here does I/O.

use std::net::IpAddr;

use crate::api::{
    addressing::Slot,
    site::{Peer, Tunnel},
};

pub const HEADER: usize = 8;
const ETHERNET: usize = 14;
const HAS_ID: u8 = 0x08;

/// The owner of a MAC address.
enum Station {
    /// The address that all gateways of the cluster share. Frames for it stay on their host.
    Router,
    Gateway(u8),
    Node(Slot),
    Other,
}

fn station(mac: &[u8]) -> Station {
    match mac {
        [0x52, 0x54, 0, 0x6e, 0x6b, slot] => Station::Node(Slot(*slot)),
        [0x52, 0x54, 0, 0x6e, 0x6c, _] => Station::Router,
        [0x52, 0x54, 0, 0x6e, 0x6d, number] => Station::Gateway(*number),
        _ => Station::Other,
    }
}

fn may_be_behind(peer: &Peer, mac: &[u8]) -> bool {
    match station(mac) {
        Station::Router => false,
        Station::Gateway(number) => peer.number == number,
        Station::Node(slot) => peer.slots.contains(&slot),
        Station::Other => true,
    }
}

pub fn header(tunnel: &Tunnel) -> [u8; HEADER] {
    (u64::from(HAS_ID) << 56 | u64::from(tunnel.id) << 8).to_be_bytes()
}

pub fn recipients<'a>(tunnel: &'a Tunnel, frame: &'a [u8]) -> impl Iterator<Item = &'a Peer> {
    let may_leave = frame.len() >= ETHERNET && !matches!(station(&frame[6..12]), Station::Router);
    tunnel.peers.iter().filter(move |peer| may_leave && may_be_behind(peer, &frame[..6]))
}

/// The frame in a datagram, if the datagram has this cluster's id and comes from a peer, and the frame's sender is there.
pub fn admitted<'a>(tunnel: &Tunnel, sender: IpAddr, datagram: &'a [u8]) -> Option<&'a [u8]> {
    let (found, frame) = datagram.split_at_checked(HEADER)?;
    let is_ours = found[0] & HAS_ID != 0 && found[4..7] == header(tunnel)[4..7];
    (is_ours && frame.len() >= ETHERNET && may_be_behind(tunnel.peer_at(sender)?, &frame[6..12])).then_some(frame)
}

/// The largest IP packet of a guest that fits in one packet of the path to `peer`.
pub fn inner_mtu(peer: IpAddr, path_mtu: u32) -> u16 {
    let (outer_ip, udp) = (if peer.is_ipv4() { 20 } else { 40 }, 8);
    u16::try_from(path_mtu.saturating_sub(outer_ip + udp + (HEADER + ETHERNET) as u32)).unwrap_or(u16::MAX)
}

fn checksum(bytes: &[u8]) -> [u8; 2] {
    let word = |pair: &[u8]| u32::from(pair[0]) << 8 | u32::from(pair.get(1).copied().unwrap_or_default());
    let fold = |sum: u32| (sum & 0xffff) + (sum >> 16);
    (!(fold(fold(bytes.chunks(2).map(word).sum())) as u16)).to_be_bytes()
}

/// An ICMP "fragmentation needed" reply, if `frame` has an IPv4 packet that exceeds `mtu` and must not be fragmented.
pub fn too_big(frame: &[u8], mtu: u16) -> Option<Vec<u8>> {
    let (ethernet, packet) = frame.split_at_checked(ETHERNET)?;
    let quoted = packet.get(..128)?;
    let (is_unicast_ipv4, is_unsplittable) = (ethernet[0] & 1 == 0 && ethernet[12..] == [8, 0], packet[6] & 0x40 != 0);
    if packet.len() <= mtu.into() || !is_unicast_ipv4 || !is_unsplittable {
        return None;
    }
    let mut icmp = [&[3, 4, 0, 0, 0, 0][..], &mtu.to_be_bytes(), quoted].concat();
    let sum = checksum(&icmp);
    icmp[2..4].copy_from_slice(&sum);
    let length = 20 + icmp.len() as u8;
    let mut ip = [&[0x45, 0, 0, length, 0, 0, 0, 0, 64, 1, 0, 0], &packet[16..20], &packet[12..16]].concat();
    let sum = checksum(&ip);
    ip[10..12].copy_from_slice(&sum);
    Some([&ethernet[6..12], &ethernet[..6], &ethernet[12..], &ip, &icmp].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tunnel() -> Tunnel {
        let peer = |number: u8| Peer { number, address: [10, 0, 0, number].into(), slots: vec![Slot(number)] };
        Tunnel { id: 0x123456, number: 1, peers: vec![peer(2), peer(3)] }
    }

    fn frame(to: &str, from: &str) -> Vec<u8> {
        hex::decode(format!("{to}{from}0800").replace(':', "")).unwrap()
    }

    #[test]
    fn a_frame_goes_only_where_its_addressee_may_be() {
        let (own, router, everyone) = (Slot(1).mac(), "52:54:00:6e:6c:01", "ff:ff:ff:ff:ff:ff");
        let cases = [
            (&*Slot(3).mac(), &*own, vec![3]),
            ("52:54:00:6e:6d:02", &own, vec![2]),
            (everyone, &own, vec![2, 3]),
            (&Slot(9).mac(), &own, vec![]),
            (router, &own, vec![]),
            (everyone, router, vec![]),
        ];
        for (to, from, expected) in cases {
            assert_eq!(Vec::from_iter(recipients(&tunnel(), &frame(to, from)).map(|it| it.number)), expected, "{to}");
        }
        assert_eq!(recipients(&tunnel(), &[0; 5]).count(), 0);
    }

    #[test]
    fn only_a_peers_own_nodes_of_this_cluster_are_admitted() {
        let takes = |id: u32, sender: &str, slot: u8| {
            let datagram =
                [&header(&Tunnel { id, ..tunnel() })[..], &frame(&Slot(1).mac(), &Slot(slot).mac())].concat();
            let sender = sender.parse().unwrap();
            assert!((0..datagram.len()).all(|cut| admitted(&tunnel(), sender, &datagram[..cut]).is_none()));
            admitted(&tunnel(), sender, &datagram).is_some()
        };
        assert!(takes(0x123456, "10.0.0.2", 2) && takes(0x123456, "::ffff:10.0.0.3", 3));
        assert!(!takes(0x123457, "10.0.0.2", 2) && !takes(0x123456, "10.0.0.4", 2) && !takes(0x123456, "10.0.0.2", 3));
    }

    #[test]
    fn the_mtu_leaves_room_for_every_header() {
        assert_eq!(["10.0.0.2", "fd00::2"].map(|peer| inner_mtu(peer.parse().unwrap(), 1500)), [1450, 1430]);
    }
}
