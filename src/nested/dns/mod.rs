//! `DNSHealthy`: which lookups prove it, running them on every node, and judging the results.

mod checks;
mod prober;
mod verdict;

use std::time::Duration;

pub use checks::{Check, CheckResult, Failure};
pub(super) use prober::probe;
pub use verdict::{fresh_results, judge, stray_pods};

use crate::api::{Timestamp, addressing::Ranges};

/// How often a healthy cluster is probed.
pub const PERIOD: Duration = Duration::from_secs(15);

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub ranges: Ranges,
    pub domain: String,
    pub check_names: Vec<String>,
    /// A digest of the gateway's settings, or `None` until they are in force. Only results made with them prove anything.
    pub name_service: Option<String>,
    /// Until the cluster is first Ready: a new Service must resolve too, which shows that CoreDNS hears the API server.
    pub first_proof: bool,
    /// Whether the user has brought the CNI, which may give out addresses of its own.
    pub own_cni: bool,
}

/// The latest results of one node's probe.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeProbe {
    /// When the latest results came.
    pub at: Option<Timestamp>,
    /// Empty once the probe has stopped answering.
    pub results: Vec<CheckResult>,
    /// The digest of the gateway's settings with which the results were made.
    pub name_service: Option<String>,
    /// Why the latest call brought no results, and since when calls have failed.
    pub silence: Option<(String, Timestamp)>,
}
