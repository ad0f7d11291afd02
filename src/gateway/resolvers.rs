//! Which DNS servers the gateway asks. It reads the host's resolv.conf by glibc's rules, so a cluster asks whom the host asks.

use std::{
    ffi::CString,
    net::{Ipv4Addr, SocketAddr, SocketAddrV6},
};

use crate::api::{cluster::Egress, site::SiteNetwork};

pub const RESOLV_CONF: &str = "/etc/resolv.conf";
const PORT: u16 = 53;
/// glibc's MAXNS.
const MAX_SERVERS: usize = 3;

#[derive(Debug, PartialEq)]
pub enum Resolvers {
    /// Those of `dns.upstreams` that the cluster may ask.
    OfCluster(Vec<SocketAddr>),
    OfHost(Vec<SocketAddr>),
    /// The host's resolv.conf is missing or names no server, so the host itself is asked.
    Localhost,
}

impl Resolvers {
    /// Reads the host's file anew each time, so that the cluster follows a VPN as it connects.
    ///
    /// It must run in the host's namespace, where the interface of a link-local server is.
    pub fn current(network: &SiteNetwork) -> Self {
        if network.upstreams.is_empty() && network.egress == Egress::Allow {
            return Self::parse(&String::from_utf8_lossy(&std::fs::read(RESOLV_CONF).unwrap_or_default()));
        }
        let allowed = network.upstreams.iter().filter(|server| network.may_ask(**server));
        Self::OfCluster(allowed.map(|server| SocketAddr::new(*server, PORT)).collect())
    }

    /// The resolv-conf crate would drop a server whose interface has a name such as `br-lan` or `eth0.7`.
    fn parse(resolv_conf: &str) -> Self {
        const BLANKS: [char; 2] = [' ', '\t'];
        let server = |line: &str| {
            let rest = line.strip_prefix("nameserver")?.strip_prefix(BLANKS)?;
            let word = rest.trim_start_matches(BLANKS).split(BLANKS).next()?;
            // A server with an unknown interface still takes one of the three places.
            numeric_address(word).or_else(|| numeric_address(word.split_once('%')?.0).filter(SocketAddr::is_ipv6))
        };
        let servers: Vec<SocketAddr> = resolv_conf.split('\n').filter_map(server).take(MAX_SERVERS).collect();
        if servers.is_empty() { Self::Localhost } else { Self::OfHost(servers) }
    }

    pub fn addresses(&self) -> &[SocketAddr] {
        const LOCALHOST: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), PORT);
        match self {
            Self::OfCluster(servers) | Self::OfHost(servers) => servers,
            Self::Localhost => &[LOCALHOST],
        }
    }
}

/// An address in any spelling that the C library reads, with a scope by name or by number. It looks no name up.
fn numeric_address(text: &str) -> Option<SocketAddr> {
    let text = CString::new(text).ok()?;
    // SAFETY: `addrinfo` is plain data, for which all zeroes are valid.
    let hints = libc::addrinfo { ai_flags: libc::AI_NUMERICHOST, ..unsafe { std::mem::zeroed() } };
    let mut found = std::ptr::null_mut();
    // SAFETY: the arguments outlive the call. On success `found` has an address of its family, read before it is freed.
    unsafe {
        if libc::getaddrinfo(text.as_ptr(), std::ptr::null(), &raw const hints, &raw mut found) != 0 {
            return None;
        }
        let address = if (*found).ai_family == libc::AF_INET {
            let v4 = (*found).ai_addr.cast::<libc::sockaddr_in>().read_unaligned();
            SocketAddr::from((v4.sin_addr.s_addr.to_ne_bytes(), PORT))
        } else {
            let v6 = (*found).ai_addr.cast::<libc::sockaddr_in6>().read_unaligned();
            SocketAddrV6::new(v6.sin6_addr.s6_addr.into(), PORT, 0, v6.sin6_scope_id).into()
        };
        libc::freeaddrinfo(found);
        Some(address)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::addressing::DEFAULT_RANGES;

    fn servers(resolv_conf: &str) -> Vec<String> {
        Resolvers::parse(resolv_conf).addresses().iter().map(SocketAddr::to_string).collect()
    }

    #[test]
    fn a_link_local_server_keeps_its_scope_by_name_or_number() {
        let text = "nameserver fe80::1%lo\nnameserver fe80::2%7\nnameserver fe80::3%no-such-link\n";
        assert_eq!(servers(text), ["[fe80::1%1]:53", "[fe80::2%7]:53", "[fe80::3]:53"]);
    }

    #[test]
    fn a_file_without_a_usable_server_means_the_local_host() {
        for text in ["", "search example.com\n", "nameserver\n", "nameserver \n", "nameserver dns.example.com\n"] {
            assert_eq!(servers(text), ["127.0.0.1:53"], "{text:?}");
        }
    }

    #[test]
    fn comments_and_bad_lines_are_skipped_and_only_three_servers_count() {
        let text = "# nameserver 192.0.2.1\n; nameserver 192.0.2.2\n nameserver 192.0.2.3\nnameserver192.0.2.4\n\
                    nameserver 192.0.2.256\nnameserver 192.0.2.5%lo\nnameserver 192.0.2.6#x\n\
                    nameserver\t 192.0.2.7 # the router\nnameserver 127.1\nnameserver 2001:db8::1\nnameserver 192.0.2.8";
        assert_eq!(servers(text), ["192.0.2.7:53", "127.0.0.1:53", "[2001:db8::1]:53"]);
    }

    #[test]
    fn a_cluster_that_may_ask_no_server_does_not_get_the_hosts() {
        let open = SiteNetwork::open(DEFAULT_RANGES);
        let (closed, upstreams) = (vec!["10.0.0.0/8".parse().unwrap()], vec!["127.0.0.1".parse().unwrap()]);
        for network in [SiteNetwork { closed, upstreams, ..open.clone() }, SiteNetwork { egress: Egress::Deny, ..open }]
        {
            assert_eq!(Resolvers::current(&network), Resolvers::OfCluster(Vec::new()));
        }
    }
}
