//! What the operator asks of a probe, and what it answers: JSON, by `POST` to [`PATH`].
//!
//! Probes live on in stored node images, so a released version of this protocol never changes.

use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};

pub const VERSION: u32 = 1;
pub const PATH: &str = "/v1/lookups";
pub const PORT: u16 = 8053;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    /// Comes back in the response, so that no old result can pass for a new one.
    pub nonce: String,
    pub lookups: Vec<Lookup>,
}

/// One query for A records.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lookup {
    /// Without a final dot, it goes through the pod's search list.
    pub name: String,
    /// Unset means the first name server in the pod's resolv.conf.
    pub server: Option<Ipv4Addr>,
    pub tcp: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Response {
    pub version: u32,
    pub nonce: String,
    /// One for each lookup, in the same order.
    pub results: Vec<LookupResult>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LookupResult {
    pub outcome: Outcome,
    pub micros: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Outcome {
    Addresses(Vec<Ipv4Addr>),
    /// The server answered with this response code.
    Refusal(String),
    /// Nothing came back, for this cause.
    Unreachable(String),
}
