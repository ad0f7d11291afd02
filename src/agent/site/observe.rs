//! What the host has of a site.

use std::{collections::BTreeMap, net::SocketAddr};

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::gateway_of;
use crate::{
    agent::{Agent, Result, cluster_uid, task_secret, vm::instance_of},
    api::{
        names::{FIRST_ACCESS, ProcessRole},
        node_vm::NodeVM,
        site::ClusterSite,
    },
    gateway::Report,
    host::{files, process::Process, program},
    k8s::{cache, controller::lock},
    network::host_addresses,
};

pub const PORTS: &str = "ports.json";
pub const ACCESS: &str = "access.json";
/// In that file, beside the Secret's keys.
pub const SECRET_NAME: &str = "secretName";

/// Kept with the gateway, so that the next one publishes the same ports.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ports {
    pub api: SocketAddr,
    pub access: SocketAddr,
}

#[derive(Debug, Default)]
pub struct Observed {
    /// `None` if no gateway runs.
    pub gateway: Option<Report>,
    /// Looked at only if no gateway runs.
    pub lacks_pod: bool,
    /// Whether the cluster has never had a gateway here, and none of its VMs has been admitted.
    pub is_unneeded: bool,
    /// Looked at only for an outdated gateway on bare metal. A current one follows them itself.
    pub host_addresses: Vec<IpNet>,
    pub ports: Option<Ports>,
    pub access: Access,
}

/// How far the certificates of the node-access port have come.
#[derive(Debug, Default)]
pub enum Access {
    #[default]
    Awaited,
    Offered(BTreeMap<String, String>),
    Kept,
    Served,
}

pub async fn observe(agent: &Agent, site: &ClusterSite) -> Result<Observed> {
    let gateway = gateway_of(agent, site);
    if cache::is_deleting(site) || Process::find(&gateway.folder)?.is_none() {
        let is_admitted = |vm: &NodeVM| cluster_uid(vm) == cluster_uid(site) && instance_of(agent, vm).folder.exists();
        return Ok(Observed {
            lacks_pod: !agent.launcher(site, ProcessRole::Gateway).is_available()?,
            // On a Node, a site exists only once the scheduler has found room.
            is_unneeded: !agent.is_node && !gateway.folder.exists() && agent.vms.find(is_admitted).is_none(),
            ..Observed::default()
        });
    }
    let served = lock(&agent.access_servers).contains_key(&files::name(&gateway.folder));
    let (wanted, kept) =
        (&site.spec.access_secret_name, files::read_json::<BTreeMap<String, String>>(&gateway.folder.join(ACCESS))?);
    // An earlier release kept no name, and never renewed.
    let is_kept =
        kept.is_some_and(|kept| kept.get(SECRET_NAME).map_or(wanted.starts_with(FIRST_ACCESS), |name| name == wanted));
    let access = if is_kept && served {
        Access::Served
    } else if is_kept {
        Access::Kept
    } else {
        let secret = task_secret(&agent.secrets, &site.spec.access_secret_name).await?;
        secret.map_or(Access::Awaited, |secret| Access::Offered(cache::secret_text(&secret)))
    };
    let report = gateway.report().await?;
    let needs_addresses = report.is_outdated() && !agent.is_node;
    Ok(Observed {
        gateway: Some(report),
        host_addresses: if needs_addresses { program::blocking(host_addresses::list).await? } else { Vec::new() },
        ports: files::read_json(&gateway.folder.join(PORTS))?,
        access,
        lacks_pod: false,
        is_unneeded: false,
    })
}
