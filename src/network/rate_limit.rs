//! The nftables rules that limit how many bytes per second pass between a cluster's nodes and its gateway.
//!
//! They cover all that enters or leaves the cluster on this host: egress, published ports and the API. Traffic between
//! the nodes of one host stays on the bridge and is not counted. The tunnel to other hosts paces itself.

use super::{BRIDGE, PASTA, PEERS};
use crate::api::units::Size;

/// A table that drops packets beyond `bytes_per_second` in either direction, or nothing if that is zero.
///
/// The kernel's token bucket holds one second of traffic, so a short burst is not slowed down.
pub fn render(bytes_per_second: Size) -> String {
    let mebibytes = bytes_per_second.mib();
    if mebibytes == 0 {
        return String::new();
    }
    // The chains run after the filter's, so a refused packet uses up nothing.
    format!(
        r#"table ip rate_limit {{
  chain from_nodes {{
    limit rate over {mebibytes} mbytes/second drop
  }}
  chain to_nodes {{
    limit rate over {mebibytes} mbytes/second drop
  }}
  chain input {{
    type filter hook input priority filter + 1;
    iifname {{ "{BRIDGE}", "{PEERS}" }} goto from_nodes
  }}
  chain output {{
    type filter hook output priority filter + 1;
    oifname {{ "{BRIDGE}", "{PEERS}" }} goto to_nodes
  }}
  chain forward {{
    type filter hook forward priority filter + 1;
    oifname "{PASTA}" goto from_nodes
    iifname "{PASTA}" goto to_nodes
  }}
}}
"#
    )
}
