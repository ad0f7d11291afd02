//! `nestkube check`, which is also what the chart's test and its uninstall hook run.

use k8s_openapi::api::coordination::v1::Lease;
use kube::{Api, Client, ResourceExt, api::ListParams};

use super::{Result, Target, confirmed, fail, progress::Progress, target::HostApi, terminal, wait};
use crate::{
    api::{
        SignedDuration, Timestamp, cluster::LocalCluster, cluster_pool::LocalClusterPool, host_snapshot::HostSnapshot,
        machine::Accelerator, names, node_vm::NodeVM, pool::NodePool, site::ClusterSite,
        snapshot::LocalClusterSnapshot, vm_host::VMHost,
    },
    k8s::{cache::Kind, clock},
};

const NAMES_SHOWN: usize = 10;
const NO_LEADER: &str = "no operator leads";

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Wait until an operator leads and some host can run a cluster, or say why not.
    Ready {
        /// Count only hosts on which KVM works.
        #[arg(long)]
        kvm: bool,
        /// How long to wait, such as 90s or 10m.
        #[arg(long, default_value = "4m", value_name = "DURATION")]
        timeout: SignedDuration,
    },
    /// Fail if anything exists that could not be deleted once nestkube is uninstalled.
    Unused,
}

pub async fn run(target: &Target, command: Command) -> Result {
    let host = target.connect().await?;
    match command {
        Command::Ready { kvm, timeout } => {
            let (progress, mut last) = (Progress::new(), NO_LEADER.to_owned());
            let waiting = wait::until(&progress, async || {
                let Some(obstacle) = obstacle(target, &host, kvm).await? else { return Ok(true) };
                progress.step(&obstacle);
                last = obstacle;
                Ok(false)
            });
            let outcome = tokio::time::timeout(timeout.unsigned_abs(), waiting).await;
            outcome.unwrap_or_else(|_| fail(format!("no cluster can run: {last}")))?;
            terminal::result("An operator leads, and a host can run clusters.\n")
        }
        Command::Unused => {
            let client = &host.client;
            let created_by_users = [
                names::<LocalCluster>(client).await?,
                names::<NodePool>(client).await?,
                names::<LocalClusterSnapshot>(client).await?,
                names::<LocalClusterPool>(client).await?,
            ];
            let mut left = created_by_users.concat();
            if left.is_empty() {
                let on_hosts = [
                    names::<NodeVM>(client).await?,
                    names::<ClusterSite>(client).await?,
                    names::<HostSnapshot>(client).await?,
                ];
                left = on_hosts.concat();
            }
            let more = if left.len() > NAMES_SHOWN { ", and more" } else { "" };
            left.truncate(NAMES_SHOWN);
            if left.is_empty() {
                return terminal::result("Nothing needs nestkube.\n");
            }
            fail(format!(
                "without nestkube, these could never be deleted: {}{more}. Delete them first",
                left.join(", ")
            ))
        }
    }
}

/// The first few objects of a kind, each as "Kind namespace/name".
async fn names<K: Kind>(client: &Client) -> Result<Vec<String>> {
    let some =
        Api::<K>::all(client.clone()).list_metadata(&ListParams::default().limit(NAMES_SHOWN as u32 + 1)).await?;
    Ok(some
        .iter()
        .map(|it| format!("{} {}/{}", K::kind(&()), it.namespace().unwrap_or_default(), it.name_any()))
        .collect())
}

/// Why no cluster can run yet. `None` once an operator leads and one host is usable.
async fn obstacle(target: &Target, host: &HostApi, needs_kvm: bool) -> Result<Option<String>> {
    if !confirmed::operator_is_live(&target.folders, host).await? {
        return Ok(Some(NO_LEADER.into()));
    }
    let now = clock::server_time(&host.client).await?;
    let leases = host.leases().await?.list(&ListParams::default()).await?;
    let hosts = Api::<VMHost>::all(host.client.clone()).list(&ListParams::default()).await?;
    if hosts.items.is_empty() {
        return Ok(Some("no agent has started".into()));
    }
    let mut obstacles = Vec::new();
    for host in &hosts {
        let Some(obstacle) = host_obstacle(host, &leases.items, now, needs_kvm) else { return Ok(None) };
        obstacles.push(obstacle);
    }
    obstacles.truncate(NAMES_SHOWN);
    Ok(Some(obstacles.join("; ")))
}

/// Why `host` cannot run a cluster, if it cannot.
fn host_obstacle(host: &VMHost, leases: &[Lease], server_time: Option<Timestamp>, needs_kvm: bool) -> Option<String> {
    let (name, status) = (host.name_any(), host.status.clone().unwrap_or_default());
    let lease = leases.iter().find(|lease| lease.name_any() == names::agent_lease(&name.as_str().into()));
    let cause = match status.accelerator {
        _ if !lease.is_some_and(|lease| confirmed::is_being_renewed(lease, server_time)) => {
            "its agent is not renewing its Lease".into()
        }
        _ if !status.missing_tools.is_empty() => status.missing_tools.join(", "),
        _ if !status.image_pulls.is_empty() => status.image_pulls.join(", "),
        _ if status.images.is_empty() => "it has no node image".into(),
        None => "it is testing KVM".into(),
        Some(Accelerator::Emulated) if needs_kvm => status.accelerator_message.unwrap_or_default(),
        Some(_) => return None,
    };
    Some(format!("{name}: {cause}"))
}
