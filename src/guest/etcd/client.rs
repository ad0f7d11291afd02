//! etcd's API for members, through its JSON gateway. The gateway leaves out every field that is zero, false or empty.

use std::{net::Ipv4Addr, time::Duration};

use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::json;

use super::{Client, Credentials, Node, Result};

const CLIENT_PORT: u16 = 2379;
pub const PEER_PORT: u16 = 2380;
const TIMEOUT: Duration = Duration::from_secs(30);

/// A 64-bit number, which the gateway writes as a string.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MemberId(String);

#[derive(Debug, Deserialize)]
pub struct Member {
    #[serde(rename = "ID")]
    pub id: MemberId,
    /// A member has no name until it has first started.
    pub name: Option<String>,
    #[serde(rename = "peerURLs")]
    pub peer_urls: Vec<String>,
    #[serde(default, rename = "isLearner")]
    pub is_learner: bool,
}

#[derive(Debug, Deserialize)]
pub struct Members {
    pub members: Vec<Member>,
}

impl Members {
    /// The member on the node that has this address.
    pub fn at(&self, address: Ipv4Addr) -> Option<&Member> {
        self.members.iter().find(|member| member.peer_urls.contains(&peer_url(address)))
    }
}

#[derive(Debug, Deserialize)]
pub struct Status {
    pub leader: Option<MemberId>,
    #[serde(rename = "raftIndex")]
    pub raft_index: Option<String>,
}

fn peer_url(address: Ipv4Addr) -> String {
    format!("https://{address}:{PEER_PORT}")
}

/// The etcd on one node.
pub struct Etcd(Client);

impl Etcd {
    pub fn at(node: &Node, address: Ipv4Addr) -> Result<Self> {
        let pki = node.path("/etc/kubernetes/pki/etcd");
        let credentials = Credentials {
            authority: &pki.join("ca.crt"),
            certificate: &pki.join("healthcheck-client.crt"),
            key: &pki.join("healthcheck-client.key"),
        };
        Client::new(&address.to_string(), (address, CLIENT_PORT).into(), &credentials, TIMEOUT).map(Self)
    }

    /// The list that a quorum stands behind. A member that is cut off from the others gives an error, not an old list.
    pub fn members(&self) -> Result<Members> {
        self.0.post("/v3/cluster/member/list", &json!({"linearizable": true}))
    }

    pub fn status(&self) -> Result<Status> {
        self.0.post("/v3/maintenance/status", &json!({}))
    }

    /// Returns all members, with the new one.
    pub fn add_learner(&self, address: Ipv4Addr) -> Result<Members> {
        self.0.post("/v3/cluster/member/add", &json!({"peerURLs": [peer_url(address)], "isLearner": true}))
    }

    /// etcd refuses this until the learner has caught up.
    pub fn promote(&self, learner: &MemberId) -> Result {
        self.0.post::<IgnoredAny>("/v3/cluster/member/promote", &json!({"ID": learner})).map(drop)
    }

    /// etcd refuses this if the remaining members that are up would be no quorum.
    pub fn remove(&self, member: &MemberId) -> Result {
        self.0.post::<IgnoredAny>("/v3/cluster/member/remove", &json!({"ID": member})).map(drop)
    }

    /// Only the leader accepts this.
    pub fn transfer_leadership(&self, to: &MemberId) -> Result {
        self.0.post::<IgnoredAny>("/v3/maintenance/transfer-leadership", &json!({"targetID": to})).map(drop)
    }
}
