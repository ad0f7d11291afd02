//! The lookups that every node makes, and what each must give.

use std::net::Ipv4Addr;

use super::Settings;
use crate::{
    api::addressing::GATEWAY_ZONE,
    guest::probe::protocol::{Lookup, LookupResult, Outcome},
    nested::{NAMESPACE, PodView},
};

#[derive(Clone, Debug, PartialEq)]
pub enum Check {
    /// `kubernetes.default`, through the search list and the DNS Service.
    Service {
        tcp: bool,
    },
    /// The same name at one CoreDNS pod, which tests the path between nodes.
    Direct {
        pod: String,
        node: String,
        address: Ipv4Addr,
    },
    /// A name made of the nonce, which only the gateway answers.
    Gateway,
    NewService {
        name: String,
        address: Ipv4Addr,
    },
    /// One of `dns.checkNames`.
    Name(String),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Failure {
    Unreachable(String),
    Refusal(String),
    Wrong(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct CheckResult {
    pub check: Check,
    pub failure: Option<Failure>,
    pub seconds: f64,
}

impl Check {
    /// All checks but the new Service's.
    pub fn all(settings: &Settings, dns_pods: &[PodView]) -> Vec<Self> {
        let direct = dns_pods.iter().filter(|pod| pod.ready).filter_map(|pod| {
            Some(Self::Direct { pod: pod.name.clone(), node: pod.node.clone(), address: pod.address? })
        });
        let fixed = [Self::Service { tcp: false }, Self::Service { tcp: true }, Self::Gateway];
        fixed.into_iter().chain(settings.check_names.iter().cloned().map(Self::Name)).chain(direct.take(16)).collect()
    }

    /// The value of the metrics' `check` label.
    pub const fn label(&self) -> &'static str {
        match self {
            Self::Service { tcp: false } => "service_udp",
            Self::Service { tcp: true } => "service_tcp",
            Self::Direct { .. } => "direct",
            Self::Gateway => "gateway",
            Self::NewService { .. } => "new_service",
            Self::Name(_) => "names",
        }
    }

    /// Names the lookup in a condition. The text has no nonce, so that a lasting fault causes no writes.
    pub fn describe(&self) -> String {
        match self {
            Self::Service { tcp } => {
                format!("kubernetes.default at the DNS Service over {}", if *tcp { "TCP" } else { "UDP" })
            }
            Self::Direct { pod, address, node } => {
                format!("kubernetes.default at CoreDNS pod {pod} ({address}) on {node}")
            }
            Self::Gateway => "a name that only the gateway answers".into(),
            Self::NewService { .. } => "a newly created Service".into(),
            Self::Name(name) => name.clone(),
        }
    }

    pub fn lookup(&self, settings: &Settings, nonce: &str) -> Lookup {
        let domain = &settings.domain;
        let (name, server) = match self {
            Self::Service { .. } => ("kubernetes.default".into(), None),
            Self::Direct { address, .. } => (format!("kubernetes.default.svc.{domain}."), Some(*address)),
            Self::Gateway => (format!("{nonce}.{GATEWAY_ZONE}."), None),
            Self::NewService { name, .. } => (format!("{name}.{NAMESPACE}.svc.{domain}."), None),
            Self::Name(name) => (format!("{}.", name.trim_end_matches('.')), None),
        };
        Lookup { name, server, tcp: *self == Self::Service { tcp: true } }
    }

    pub fn judge(&self, settings: &Settings, result: LookupResult) -> CheckResult {
        let expected = match self {
            Self::Service { .. } | Self::Direct { .. } => Some(settings.ranges.api_service()),
            Self::Gateway => Some(settings.ranges.gateway()),
            Self::NewService { address, .. } => Some(*address),
            Self::Name(_) => None,
        };
        let failure = match (result.outcome, expected) {
            (Outcome::Unreachable(cause), _) => Some(Failure::Unreachable(cause)),
            (Outcome::Refusal(code), _) => Some(Failure::Refusal(code)),
            (Outcome::Addresses(found), _) if found.is_empty() => Some(Failure::Refusal("no address".into())),
            (Outcome::Addresses(mut found), Some(expected)) if found != [expected] => {
                found.sort_unstable();
                let found = Vec::from_iter(found.iter().map(Ipv4Addr::to_string)).join(", ");
                Some(Failure::Wrong(format!("gave [{found}] instead of {expected}")))
            }
            (Outcome::Addresses(_), _) => None,
        };
        CheckResult { check: self.clone(), failure, seconds: result.micros as f64 / 1e6 }
    }
}
