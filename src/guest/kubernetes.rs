//! The cluster's API server: how a node connects to it, and watches it.

use std::{
    collections::BTreeMap,
    net::{Ipv4Addr, SocketAddr},
    time::Duration,
};

use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};

use super::{
    error::{Context, Result, fail},
    https::{Client, Credentials},
    identity::NODE_SERVICE_USER,
    node::{self, Node},
};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
const WATCH_DURATION: Duration = Duration::from_secs(1800);
pub const RETRY_PERIOD: Duration = Duration::from_secs(10);

/// Whom the guest program acts as. Certificates are read again for each client, since they are renewed in place.
#[derive(Clone, Copy)]
pub enum User {
    /// The provisioner on the storage server, which has a certificate and an API server of its own.
    SharedVolumes,
    /// The service on every node. It presents the kubelet's certificate, which every node has and rotates, and
    /// impersonates another user, so that the kubelet's own rights stay those that Kubernetes gives it.
    NodeService,
}

impl User {
    pub fn connect(self, node: &Node) -> Result<Client> {
        self.connect_for(node, REQUEST_TIMEOUT)
    }

    fn connect_for(self, node: &Node, timeout: Duration) -> Result<Client> {
        let (identity, server, impersonated) = match self {
            Self::SharedVolumes => ("/etc/nestkube/volumes.pem", (Ipv4Addr::LOCALHOST, 6443).into(), None),
            Self::NodeService => {
                ("/var/lib/kubelet/pki/kubelet-client-current.pem", server_of_kubelet(node)?, Some(NODE_SERVICE_USER))
            }
        };
        let (authority, identity) = (node.path("/etc/kubernetes/pki/ca.crt"), node.path(identity));
        let credentials = Credentials { authority: &authority, certificate: &identity, key: &identity };
        Ok(Client::new("kubernetes", server, &credentials, timeout)?.impersonating(impersonated))
    }

    /// Calls `on_event` until the server ends the watch. `path` ends in `?` or `&`. Without a resource version in it,
    /// the watch begins with an event for each object.
    pub fn watch<T: DeserializeOwned>(
        self,
        node: &Node,
        path: &str,
        mut on_event: impl FnMut(Event<T>) -> Result,
    ) -> Result {
        let api = self.connect_for(node, WATCH_DURATION + REQUEST_TIMEOUT)?;
        let path = format!("{path}watch=true&timeoutSeconds={}", WATCH_DURATION.as_secs());
        for line in api.get_lines(&path)? {
            let line = line.doing(format_args!("watch {path}"))?;
            // An error's event is of no type that `Event` has.
            on_event(serde_json::from_str(&line).doing(format_args!("follow {path} past {line:.300}"))?)?;
        }
        Ok(())
    }
}

fn server_of_kubelet(node: &Node) -> Result<SocketAddr> {
    let kubeconfig = node::read(&node.path("/etc/kubernetes/kubelet.conf"))?;
    match kubeconfig.lines().find_map(|line| line.trim().strip_prefix("server: https://")) {
        Some(server) => server.parse().doing(format_args!("parse the kubelet's server {server:?}")),
        None => fail("kubelet.conf names no server"),
    }
}

#[derive(Deserialize)]
#[serde(tag = "type", content = "object", rename_all = "UPPERCASE")]
pub enum Event<T> {
    #[serde(alias = "ADDED")]
    Modified(T),
    Deleted(T),
}

#[derive(Deserialize)]
pub struct List<T> {
    pub metadata: ListMetadata,
    pub items: Vec<T>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ListMetadata {
    pub resource_version: String,
}

pub type Labels = BTreeMap<String, String>;

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Metadata {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub generation: u64,
    pub labels: Labels,
    annotations: BTreeMap<String, String>,
    pub deletion_timestamp: Option<IgnoredAny>,
    pub owner_references: Vec<Owner>,
}

#[derive(Clone, PartialEq, Deserialize)]
pub struct Owner {
    pub kind: String,
}

impl Metadata {
    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(String::as_str)
    }
}
