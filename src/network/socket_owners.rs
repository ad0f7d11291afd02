//! Which user owns the other end of a TCP connection within the host, by the kernel's sock_diag interface.

use std::{
    io,
    net::{IpAddr, SocketAddr},
    os::fd::OwnedFd,
};

use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};

const SOCK_DIAG_BY_FAMILY: u16 = 20;
const TCP_LISTEN: u8 = 10;
/// A netlink header and an `inet_diag_req_v2`.
const REQUEST_BYTES: u32 = 72;
// Offsets in a reply, which is a netlink header and an `inet_diag_msg`.
const STATE: usize = 17;
const USER: usize = 80;
const INODE: usize = 84;

/// The kernel answers for the network and user namespaces in which this socket was opened, whoever holds it later.
///
/// So the agent opens it for the gateway, in whose user namespace root and strangers have the same id.
pub fn open() -> io::Result<OwnedFd> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    Ok(rustix::net::socket_with(AddressFamily::NETLINK, SocketType::RAW, flags, Some(netlink::SOCK_DIAG))?)
}

/// The user whose socket at `client` is connected to `server`. `None` if no process of this host has it open.
///
/// Two calls with the same `diag` must not overlap.
pub fn owner(diag: &OwnedFd, client: SocketAddr, server: SocketAddr) -> io::Result<Option<u32>> {
    rustix::net::send(diag, &request(client, server), SendFlags::empty())?;
    // The kernel has queued its reply by the time that `send` returns.
    let mut reply = [0; INODE + 4];
    rustix::net::recv(diag, &mut reply[..], RecvFlags::empty())?;
    let number = |at: usize| u32::from_ne_bytes([reply[at], reply[at + 1], reply[at + 2], reply[at + 3]]);
    let is_found = reply[4..6] == SOCK_DIAG_BY_FAMILY.to_ne_bytes();
    // Without such a connection, the kernel describes a listener on the client's port. A socket that its process has
    // closed has no inode, and can pass for root's.
    Ok((is_found && reply[STATE] != TCP_LISTEN && number(INODE) != 0).then(|| number(USER)))
}

fn request(client: SocketAddr, server: SocketAddr) -> Vec<u8> {
    let padded = |address: SocketAddr| match address.ip().to_canonical() {
        IpAddr::V4(address) => [&address.octets()[..], &[0; 12]].concat(),
        IpAddr::V6(address) => address.octets().to_vec(),
    };
    let family = if client.ip().to_canonical().is_ipv4() { libc::AF_INET } else { libc::AF_INET6 };
    let (sequence_and_sender, any_state, any_interface, no_cookie) = ([0; 8], [0xff; 4], [0; 4], [0xff; 8]);
    let fields: [&[u8]; 12] = [
        &REQUEST_BYTES.to_ne_bytes(),
        &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
        &(libc::NLM_F_REQUEST as u16).to_ne_bytes(),
        &sequence_and_sender,
        &[family as u8, libc::IPPROTO_TCP as u8, 0, 0],
        &any_state,
        &client.port().to_be_bytes(),
        &server.port().to_be_bytes(),
        &padded(client),
        &padded(server),
        &any_interface,
        &no_cookie,
    ];
    fields.concat()
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn only_an_open_connection_has_an_owner() {
        let (diag, listener) = (open().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
        let server = listener.local_addr().unwrap();
        let connection = TcpStream::connect(server).unwrap();
        let client = connection.local_addr().unwrap();
        assert_eq!(owner(&diag, client, server).unwrap(), Some(rustix::process::geteuid().as_raw()));

        let other_listener = TcpListener::bind("127.0.0.1:0").unwrap();
        assert_eq!(owner(&diag, other_listener.local_addr().unwrap(), server).unwrap(), None);
        assert_eq!(owner(&diag, "192.0.2.7:40000".parse().unwrap(), server).unwrap(), None);
        drop(connection);
        // Another test's child process may hold a copy of the socket until it calls exec.
        let is_ownerless = || {
            std::thread::sleep(std::time::Duration::from_millis(10));
            owner(&diag, client, server).unwrap().is_none()
        };
        assert!((0..1000).any(|_| is_ownerless()));
    }
}
