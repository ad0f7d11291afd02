//! The devices and routes that hand a cluster's outbound TCP to the gateway's relay. The filter has the matching rules.

use std::{
    net::{Ipv4Addr, SocketAddrV4, TcpListener},
    os::fd::OwnedFd,
};

use super::{
    REFUSED, RELAY,
    bridge::{ip, ip_output},
    tap,
};
use crate::host::{Context, Result};

/// Link-local, so that it overlaps no cluster's ranges.
pub const LISTENER: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::new(169, 254, 213, 5), 15001);

pub struct Diversion {
    /// Gives the SYN of each outbound connection. A SYN that is written back goes on to `listener`.
    pub relay: OwnedFd,
    /// A SYN that is written here is answered with a reset.
    pub refused: OwnedFd,
    pub listener: TcpListener,
}

pub fn create() -> Result<Diversion> {
    let (relay, refused) = (tap::open_tun(RELAY)?, tap::open_tun(REFUSED)?);
    accept_any_source(RELAY)?;
    ip(&[format!("address add {}/32 dev {RELAY}", LISTENER.ip()), format!("route add default dev {RELAY} table 2")])?;
    // TCP follows every route of the main table except its default route, which is pasta's.
    for (priority, rule) in [(1, "lookup main suppress_prefixlength 0"), (2, "ipproto tcp lookup 2")] {
        // Unlike the devices, an earlier gateway's rules stay in the namespace.
        if ip_output(&[format!("rule show priority {priority}")])?.trim().is_empty() {
            ip(&[format!("rule add priority {priority} {rule}")])?;
        }
    }
    Ok(Diversion { relay, refused, listener: TcpListener::bind(LISTENER).doing("listen for outbound connections")? })
}

/// Lets packets arrive on `interface` from addresses that are routed elsewhere, or are the namespace's own.
///
/// A new namespace inherits the host's reverse-path filter, which would drop them.
pub fn accept_any_source(interface: &str) -> Result<()> {
    [("rp_filter", "2"), ("accept_local", "1")].into_iter().try_for_each(|(setting, value)| {
        std::fs::write(format!("/proc/sys/net/ipv4/conf/{interface}/{setting}"), value)
            .doing(format_args!("set {setting} on the interface {interface}"))
    })
}
