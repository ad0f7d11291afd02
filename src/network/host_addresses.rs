//! The IPv4 addresses at which the host itself is reached. All of this must run in the host's namespace.

use std::{io, net::IpAddr, os::fd::OwnedFd};

use ipnet::IpNet;
use rustix::net::{AddressFamily, SocketFlags, SocketType, netlink::SocketAddrNetlink};
use serde::Deserialize;
use tokio::io::{Interest, unix::AsyncFd};

use crate::host::{Context, Result, program, tools};

/// Reads the kernel's local routing table. Besides the interfaces' addresses, it has their broadcast addresses and
/// the ranges that are local as a whole.
pub fn list() -> Result<Vec<IpNet>> {
    let words = ["-4", "-json", "route", "show", "table", "local"];
    parse(&program::run(program::command(tools::IP.path()?).args(words), "")?).doing("read the host's addresses")
}

fn parse(routes: &str) -> io::Result<Vec<IpNet>> {
    #[derive(Deserialize)]
    struct Route {
        dst: String,
    }
    let range = |route: &Route| match route.dst.as_str() {
        "default" => Ok(IpNet::default()),
        text => text.parse::<IpAddr>().map(IpNet::from).or_else(|_| text.parse()).map_err(io::Error::other),
    };
    let ranges: Vec<IpNet> = serde_json::from_str::<Vec<Route>>(routes)?.iter().map(range).collect::<Result<_, _>>()?;
    Ok(IpNet::aggregate(&ranges))
}

/// The kernel's notifications of changes to what [`list`] returns.
pub struct Changes(AsyncFd<OwnedFd>);

impl Changes {
    /// It must be called within a Tokio runtime.
    pub fn subscribe() -> io::Result<Self> {
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let socket = rustix::net::socket_with(AddressFamily::NETLINK, SocketType::RAW, flags, None)?;
        rustix::net::bind(&socket, &SocketAddrNetlink::new(0, libc::RTMGRP_IPV4_ROUTE as u32))?;
        // SAFETY: an `OwnedFd` stays open, and the same, until it is dropped.
        Ok(Self(unsafe { AsyncFd::register(socket) }?))
    }

    /// Waits for a change. An error counts as one, since it means that notifications were lost.
    pub async fn next(&self) {
        /// The offset of `rtm_table`, after the netlink header.
        const TABLE: usize = 20;
        let read_table = |socket: &OwnedFd| -> io::Result<u8> {
            let mut message = [0; TABLE + 1];
            rustix::io::read(socket, &mut message[..])?;
            Ok(message[TABLE])
        };
        while self.0.async_io(Interest::READABLE, read_table).await.is_ok_and(|table| table != libc::RT_TABLE_LOCAL) {}
        // The caller's next listing covers the notifications that are queued.
        while read_table(self.0.get_ref()).is_ok() {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_and_ranges_are_read_and_anything_else_is_an_error() {
        let routes = r#"[{"type": "local", "dst": "127.0.0.0/8"}, {"dst": "127.0.0.1"}, {"dst": "192.0.2.7"}]"#;
        let texts = |routes| Vec::from_iter(parse(routes).unwrap().iter().map(IpNet::to_string));
        assert_eq!(texts(routes), ["127.0.0.0/8", "192.0.2.7/32"]);
        assert_eq!(texts(r#"[{"dst": "default"}]"#), ["0.0.0.0/0"]);
        assert!(parse(r#"[{"dst": "somewhere"}]"#).is_err() && parse("").is_err());
    }
}
