//! Which cluster and node a command is about. Where there is only one, it need not be named.

use kube::{ResourceExt, api::ListParams};

use super::{Result, fail, target::HostApi};
use crate::api::{cluster::LocalCluster, names};

const NAMES_SHOWN: usize = 10;

#[derive(Debug, clap::Args)]
pub struct ClusterName {
    /// The cluster [default: the only one]
    pub name: Option<String>,
}

#[derive(Debug, clap::Args)]
pub struct NodeName {
    /// The cluster [default: the only one]
    pub name: Option<String>,
    /// The node, such as control-plane-0 or worker-1 [default: the only one]
    pub node: Option<String>,
}

/// The one of `names`, if there is any. It is an error if there are several.
pub fn the_only(kind: &str, mut names: Vec<String>) -> Result<Option<String>> {
    let (count, more) = (names.len(), if names.len() > NAMES_SHOWN { ", ..." } else { "" });
    names.truncate(NAMES_SHOWN);
    if count > 1 {
        fail(format!("name one of the {count} {kind}: {}{more}", names.join(", ")))
    } else {
        Ok(names.pop())
    }
}

impl ClusterName {
    /// `None` if no name was given, and the namespace has no cluster.
    pub async fn find(&self, host: &HostApi) -> Result<Option<String>> {
        if self.name.is_some() {
            return Ok(self.name.clone());
        }
        let clusters = host.api::<LocalCluster>().list_metadata(&ListParams::default()).await?;
        the_only("clusters", clusters.iter().map(ResourceExt::name_any).collect())
    }

    pub async fn resolve(&self, host: &HostApi) -> Result<String> {
        let none =
            || fail(format!("there is no cluster in the namespace {}; `nestkube up` creates one", host.namespace));
        self.find(host).await?.map_or_else(none, Ok)
    }
}

impl NodeName {
    /// The names of the cluster and of the node. A single word is a node if it has that form, and no cluster has it.
    pub async fn resolve(self, host: &HostApi) -> Result<(String, String)> {
        let (name, node) = match (self.name, self.node) {
            (Some(word), None) if names::slot_of(&word).is_some() && host.find_cluster(&word).await?.is_none() => {
                (None, Some(word))
            }
            given => given,
        };
        let name = ClusterName { name }.resolve(host).await?;
        if let Some(node) = node {
            return Ok((name, node));
        }
        let nodes = host.vms_of(&host.cluster(&name).await?).await?.into_iter().map(|vm| vm.spec.node_name);
        match the_only(&format!("nodes of {name}"), nodes.collect())? {
            Some(node) => Ok((name, node)),
            None => fail(format!("{name} has no node yet; see `nestkube status {name}`")),
        }
    }
}
