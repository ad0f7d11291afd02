//! The agent runs on each host. It creates the gateways, VMs and snapshots that the host's `ClusterSite`s, `NodeVM`s and
//! `HostSnapshot`s describe, and reports their state.

mod access;
mod host_report;
mod memory;
pub mod orphans;
mod platform;
mod pulls;
mod site;
mod snapshot;
mod socket_dirs;
mod streams;
mod task_secrets;
mod throughput;
mod vm;
mod vm_locks;
#[cfg(test)]
pub(crate) use vm::simulated;

use std::{
    collections::{BTreeMap, HashMap},
    net::IpAddr,
    path::PathBuf,
    sync::{Arc, Mutex},
};

use futures::{StreamExt, stream};
use kube::{Api, Client, runtime::reflector::Store};
use platform::Platform;
pub use snapshot::SnapshotFolder;
use task_secrets::TaskSecrets;

use crate::{
    api::{
        host_snapshot::HostSnapshot,
        ids::{HostName, ImageId, Uid},
        names::{self, ProcessRole},
        node_vm::NodeVM,
        site::ClusterSite,
        units::Size,
        vm_host::{VMHost, VMHostSpec},
    },
    host::{
        self, files,
        folders::Folders,
        launcher::Launcher,
        process, program,
        store::{self, NodeImage},
    },
    image::{Reference, Registries},
    k8s::{
        self, ObjectExt, cache,
        controller::{self, Background, Trigger},
        index::Key,
        lease::Candidate,
        writes,
    },
    telemetry::Metrics,
};

/// What a host's admin decides.
#[derive(Clone, Debug, clap::Args)]
#[group(id = "agent")]
pub struct Settings {
    /// The host address on which clusters' APIs, Services and registries are published. Guests cannot reach it.
    #[arg(long, env = "NESTKUBE_PUBLISH_ADDRESS", default_value = "127.0.0.1", value_parser = one_address)]
    pub publish_address: IpAddr,
    /// The memory that VMs may take in total, with QEMU's overhead [default: the host's or its cgroup's, less 768Mi]
    #[arg(long, env = "NESTKUBE_MEMORY_LIMIT", value_name = "SIZE")]
    pub memory_limit: Option<Size>,
    /// Admit forks by the memory that they really take. If the host runs short, the largest fork is hibernated.
    #[arg(long, env = "NESTKUBE_OVERCOMMIT_FORKS", value_parser = clap::builder::BoolishValueParser::new())]
    pub overcommit_forks: bool,
    /// The free space that the state folder must have for a VM to be created.
    #[arg(long, env = "NESTKUBE_DISK_RESERVE", value_name = "SIZE", default_value = "2Gi")]
    pub disk_reserve: Size,
    /// A node image to pull and prefer, as REPOSITORY@DIGEST. May be repeated, or be a list with commas.
    #[arg(long, env = "NESTKUBE_NODE_IMAGE", value_name = "REFERENCE", value_delimiter = ',', value_parser = Reference::pinned)]
    pub node_image: Vec<Reference>,
    /// A folder under which clusters' `mounts` may be. May be repeated, or be a list with colons.
    #[arg(long, env = "NESTKUBE_ALLOW_MOUNT", value_name = "FOLDER", value_delimiter = ':', value_parser = absolute)]
    pub allow_mount: Vec<PathBuf>,
    /// A bridge of the host that Bridged clusters may join. May be repeated, or be a list with commas.
    #[arg(long, env = "NESTKUBE_ALLOW_BRIDGE", value_name = "NAME", value_delimiter = ',')]
    pub allow_bridge: Vec<String>,
    #[command(flatten)]
    pub registries: Registries,
    #[command(flatten)]
    pub throughput: throughput::Throughput,
}

fn absolute(text: &str) -> Result<PathBuf, &'static str> {
    text.starts_with('/').then(|| text.into()).ok_or("give the folder's whole path, from /")
}

fn one_address(text: &str) -> Result<IpAddr, String> {
    let address: IpAddr = text.parse().map_err(|error| format!("{error}"))?;
    if address.is_unspecified() { Err("give the one address that clients will dial".into()) } else { Ok(address) }
}

/// Where an agent runs.
pub struct Place {
    /// nestkube's own namespace in the host API.
    pub namespace: String,
    /// On a host cluster, the Node that it runs on. Gateways and QEMUs then run in the Pods that the operator makes.
    pub node: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Host(#[from] host::Error),
    #[error(transparent)]
    Vm(#[from] crate::vm::Error),
    #[error("{}", k8s::describe(.0))]
    Api(#[from] kube::Error),
    #[error(transparent)]
    Sealing(#[from] crate::api::sealing::Error),
}

type Result<T, E = Error> = std::result::Result<T, E>;

/// What the agent's controllers share.
struct Agent {
    client: Client,
    host: HostName,
    platform: Platform,
    secrets: TaskSecrets,
    folders: Folders,
    settings: Settings,
    vms: Store<NodeVM>,
    sites: Store<ClusterSite>,
    snapshots: Store<HostSnapshot>,
    wake_vm: Trigger,
    wake_site: Trigger,
    vm_locks: vm_locks::VmLocks,
    last_gateway_move: site::LastMove,
    /// Locked while the host's capacity is counted and taken, and while images are added to the store or removed.
    admission: tokio::sync::Mutex<()>,
    /// Asks for a report on the host before the next is due.
    host_has_changed: tokio::sync::Notify,
    memory: memory::Usage,
    /// By the NodeVM's UID.
    monitors: Mutex<HashMap<Uid, Arc<vm::Monitor>>>,
    /// By the cluster's UID.
    access_servers: Mutex<HashMap<Uid, Background>>,
    /// By reference: the id of each pinned node image, or why the host does not have it yet.
    pulls: Mutex<BTreeMap<String, Result<ImageId, String>>>,
}

impl Agent {
    /// The launcher for this role of the cluster that `object` belongs to.
    fn launcher(&self, object: &impl kube::Resource, role: ProcessRole) -> Launcher {
        self.platform.launcher(&self.folders, &cluster_uid(object), role)
    }

    /// The node image `id`, which is first copied from the cache to the store if it is not there.
    async fn stored_image(&self, id: &ImageId) -> host::Result<NodeImage> {
        let (images, id) = (store::images(&self.folders), id.to_owned());
        program::blocking(move || images.keep(&id)).await.map_err(|error| match error {
            host::Error::Refused(cause) => {
                host::Error::Refused(format!("{cause}; run `nestkube image build`, or pull it again"))
            }
            error => error,
        })
    }

    fn memory_limit(&self) -> Size {
        self.settings.memory_limit.unwrap_or_else(|| self.platform.default_memory_limit())
    }
}

fn cluster_uid(object: &impl kube::Resource) -> Uid {
    object.label(names::CLUSTER_UID_LABEL).filter(|uid| !uid.is_empty()).unwrap_or(object.uid_str()).into()
}

/// Registers the host and acquires its Lease. Returns the future that runs the controllers.
pub async fn start(
    client: Client,
    Place { namespace, node }: Place,
    folders: Folders,
    settings: Settings,
    metrics: Metrics,
) -> Result<impl Future<Output = ()>> {
    crate::vm::guest_program::GuestProgram::installed()?;
    folders.open_state()?;
    files::create_folder(&folders.agent())?;
    let taken = || host::Error::Refused(format!("another agent already uses {}", folders.state.display()));
    let claim = process::claim(&folders.agent())?.ok_or_else(taken)?;
    let platform = node.map_or(Platform::BareMetal, |node| Platform::HostCluster { node });
    platform.protect_folders(&folders)?;
    let host = platform.host_name(&folders)?;
    let leases = Api::namespaced(client.clone(), &namespace);
    let lease = Candidate::new(leases, names::agent_lease(&host), host.to_string());
    writes::create(&Api::all(client.clone()), &VMHost::new(&host, VMHostSpec::default())).await?;
    lease.acquire().await;

    let on_this_host = format!("{}={host}", names::HOST_LABEL);
    let (vms, vm_changes) = cache::watch::<NodeVM>(Api::all(client.clone()), &on_this_host);
    let (sites, site_changes) = cache::watch::<ClusterSite>(Api::all(client.clone()), &on_this_host);
    let (snapshots, snapshot_changes) = cache::watch::<HostSnapshot>(Api::all(client.clone()), &on_this_host);
    let (wake_vm, woken_vms) = Trigger::new();
    let (wake_site, woken_sites) = Trigger::new();
    let agent = Arc::new(Agent {
        secrets: TaskSecrets::new(Api::namespaced(client.clone(), &namespace), platform.generate_host_key()),
        client,
        host,
        platform,
        folders,
        settings,
        vms,
        sites,
        snapshots,
        wake_vm,
        wake_site,
        vm_locks: vm_locks::VmLocks::default(),
        last_gateway_move: site::LastMove::default(),
        admission: tokio::sync::Mutex::default(),
        host_has_changed: tokio::sync::Notify::new(),
        memory: memory::Usage::default(),
        monitors: Mutex::default(),
        access_servers: Mutex::default(),
        pulls: Mutex::default(),
    });

    let vm_triggers = stream::select(vm_changes.map(|vm| Key::of(&*vm)), woken_vms);
    let site_triggers = stream::select(site_changes.map(|site| Key::of(&*site)), woken_sites);
    let snapshot_triggers = snapshot_changes.map(|snapshot| Key::of(&*snapshot));
    Ok(async move {
        let vms =
            controller::run("nodevm", agent.vms.clone(), vm_triggers, metrics.clone(), agent.clone(), vm::reconcile);
        let sites = controller::run(
            "clustersite",
            agent.sites.clone(),
            site_triggers,
            metrics.clone(),
            agent.clone(),
            site::reconcile,
        );
        let snapshots = controller::run(
            "hostsnapshot",
            agent.snapshots.clone(),
            snapshot_triggers,
            metrics,
            agent.clone(),
            snapshot::reconcile,
        );
        let _claim = claim;
        // No other agent can acquire this host's Lease, so losing it is no reason to stop.
        let heartbeat = async {
            loop {
                tracing::warn!(error = %lease.keep().await, "the operator may think that this agent is gone");
            }
        };
        tokio::select! {
            // The order makes the host's first report include the pulls.
            biased;
            () = heartbeat => {}
            () = pulls::maintain(&agent) => {}
            () = host_report::maintain(&agent) => {}
            () = memory::watch(&agent) => {}
            () = orphans::sweep(&agent) => {}
            () = vms => {}
            () = sites => {}
            () = snapshots => {}
        }
    })
}
