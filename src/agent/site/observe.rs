//! Observing a site on its host.

use std::{collections::BTreeMap, net::SocketAddr};

use serde::{Deserialize, Serialize};

use super::gateway_of;
use crate::{
    agent::{
        Agent, Result, cluster_uid,
        vm::{Record, instance_of},
    },
    api::{names::ProcessRole, node_vm::NodeVM, site::ClusterSite},
    gateway::Report,
    host::{files, process::Process},
    k8s::{ObjectExt, cache, controller::lock},
};

pub const PORTS: &str = "ports.json";
pub const ACCESS: &str = "access.json";
/// The key under which that file has the name of the Secret that it is a copy of.
pub const SECRET_NAME: &str = "secretName";

/// The published ports. They are stored in the gateway's folder, so that the next gateway publishes the same ones.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ports {
    pub api: SocketAddr,
    pub access: SocketAddr,
}

#[derive(Debug, Default)]
pub struct Observed {
    /// `None` if no gateway runs.
    pub gateway: Option<Report>,
    /// Whether the gateway's Pod has yet to start. Observed only if no gateway runs.
    pub lacks_pod: bool,
    /// Whether the cluster has never had a gateway here, and none of its VMs has been admitted.
    pub is_unneeded: bool,
    pub ports: Option<Ports>,
    pub access: Access,
}

/// How far the certificates of the node-access port have come.
#[derive(Debug, Default)]
pub enum Access {
    #[default]
    /// The operator has yet to create their Secret.
    Awaited,
    /// The Secret exists, with these entries.
    Offered(BTreeMap<String, String>),
    /// They are in the gateway's folder.
    Stored,
    /// The agent serves the port with them.
    Served,
}

pub async fn observe(agent: &Agent, site: &ClusterSite) -> Result<Observed> {
    let gateway = gateway_of(agent, site);
    if site.is_deleting() || Process::find(&gateway.folder)?.is_none() {
        let is_admitted = |vm: &NodeVM| {
            let folder = instance_of(agent, vm).folder;
            // A fork's VM has a folder before it has memory.
            cluster_uid(vm) == cluster_uid(site)
                && folder.exists()
                && (vm.is_to_rest() || Record::takes_memory(&folder))
        };
        return Ok(Observed {
            lacks_pod: !agent.launcher(site, ProcessRole::Gateway).is_available()?,
            is_unneeded: agent.platform.starts_gateways_on_demand()
                && !gateway.folder.exists()
                && agent.vms.find(is_admitted).is_none(),
            ..Observed::default()
        });
    }
    let is_served = lock(&agent.access_servers).contains_key(&cluster_uid(site));
    let stored: BTreeMap<String, String> = files::read_json(&gateway.folder.join(ACCESS))?.unwrap_or_default();
    let access = if stored.get(SECRET_NAME) != Some(&site.spec.access_secret_name) {
        let secret = agent.secrets.get(&site.spec.access_secret_name).await?;
        secret.map_or(Access::Awaited, |secret| Access::Offered(cache::secret_text(&secret)))
    } else if is_served {
        Access::Served
    } else {
        Access::Stored
    };
    Ok(Observed {
        gateway: Some(gateway.report().await?),
        ports: files::read_json(&gateway.folder.join(PORTS))?,
        access,
        lacks_pod: false,
        is_unneeded: false,
    })
}
