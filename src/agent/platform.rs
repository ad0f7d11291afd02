//! All that the agent does differently on bare metal and on a Node of a host cluster.

use crate::{
    api::{
        ids::{HostName, Uid},
        names::ProcessRole,
        sealing::HostKey,
        site::ClusterSite,
        units::Size,
        vm_host::VMHostStatus,
    },
    gateway::Clients,
    host::{self, capacity, files, folders::Folders, launcher::Launcher},
};

#[derive(Clone, Debug)]
pub enum Platform {
    /// The agent starts gateways and QEMUs itself.
    BareMetal,
    /// The agent runs on this Node, and gateways and QEMUs run in Pods that the operator creates.
    HostCluster { node: String },
}

impl Platform {
    /// The name of the host's VMHost.
    pub fn host_name(&self, folders: &Folders) -> host::Result<HostName> {
        match self {
            Self::BareMetal => folders.host_name(),
            Self::HostCluster { node } => Ok(node.as_str().into()),
        }
    }

    /// The host's status, before anything has been observed.
    pub fn initial_status(&self) -> VMHostStatus {
        VMHostStatus { is_node: matches!(self, Self::HostCluster { .. }), ..VMHostStatus::default() }
    }

    /// Closes the state folder to other users. The kubelet creates a Pod's host folders for all to enter.
    pub fn protect_folders(&self, folders: &Folders) -> host::Result<()> {
        match self {
            Self::BareMetal => Ok(()),
            Self::HostCluster { .. } => {
                files::create_folder(&folders.socket_dirs())?;
                files::set_mode(&folders.state, 0o700)?;
                files::set_mode(&folders.socket_dirs(), 0o700)
            }
        }
    }

    /// A new key, to which the operator seals this host's Secrets. On bare metal that would protect nothing: every agent
    /// is an admin of the host API, and could read the CAs themselves.
    pub fn generate_host_key(&self) -> Option<HostKey> {
        match self {
            Self::BareMetal => None,
            Self::HostCluster { .. } => Some(HostKey::generate()),
        }
    }

    /// On a Node, the scheduler has already kept the kubelet's reserve, and VMs are not in the agent's cgroup.
    pub fn default_memory_limit(&self) -> Size {
        match self {
            Self::BareMetal => capacity::memory_for_vms(),
            Self::HostCluster { .. } => capacity::physical_memory(),
        }
    }

    /// What starts the process that has this role in a cluster.
    pub fn launcher(&self, folders: &Folders, cluster_uid: &Uid, role: ProcessRole) -> Launcher {
        match self {
            Self::BareMetal => Launcher::myself(),
            Self::HostCluster { .. } => Launcher::InPod(folders.state.join(role.socket_dir(cluster_uid))),
        }
    }

    /// Who may use a site's private ports. Root is among the users because Docker's daemon pushes for its clients.
    pub fn private_port_clients(&self, site: &ClusterSite) -> Clients {
        match self {
            Self::BareMetal => Clients::Users(vec![0, rustix::process::geteuid().as_raw()]),
            Self::HostCluster { .. } => Clients::Addresses(site.spec.client_addresses.clone()),
        }
    }

    /// Whether a gateway starts only once one of its cluster's VMs has been admitted, so that a cluster which does not
    /// fit costs nothing. On a host cluster, a site exists only once the scheduler has placed its Pod.
    pub fn starts_gateways_on_demand(&self) -> bool {
        matches!(self, Self::BareMetal)
    }

    /// Whether gateways publish their ports and make their connections in the agent's own network namespace. The agent
    /// then binds the ports for them. A gateway in a Pod has the Pod's address, and binds its ports itself.
    pub fn shares_network_with_gateways(&self) -> bool {
        matches!(self, Self::BareMetal)
    }

    /// Whether the agent replaces an outdated gateway itself. A new process in the same Pod would be no newer, so on a
    /// host cluster it is the operator that replaces the Pod.
    pub fn replaces_gateways(&self) -> bool {
        matches!(self, Self::BareMetal)
    }
}
