//! What is on the host but no longer in the host API. It is stopped, but destroyed only under a tombstone: the API may have
//! been lost.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    time::Duration,
};

use k8s_openapi::NamespaceResourceScope;
use kube::{Api, Client, Resource};
use serde::{Deserialize, Serialize};

use super::{Agent, Result, snapshot::Kept, vm::Record};
use crate::{
    api::{host_snapshot::HostSnapshot, node_vm::NodeVM, site::ClusterSite, vm_host::Tombstone},
    host::{self, files, folders::Folders, process, program, store},
    k8s::{
        cache::{self, Kind},
        controller::lock,
    },
    vm::Vm,
};

const PERIOD: Duration = Duration::from_secs(5);
const OWNER: &str = "owner.json";
const GIVEN_UP: &str = "given-up.json";

/// The object that a folder was made for. It is the first file written there.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Owner {
    pub namespace: String,
    pub name: String,
    uid: String,
}

impl Owner {
    pub(super) fn mark(folder: &Path, object: &impl Resource) -> host::Result<()> {
        let metadata = object.meta();
        let [namespace, name, uid] =
            [&metadata.namespace, &metadata.name, &metadata.uid].map(|it| it.clone().unwrap_or_default());
        files::create_folder(folder)?;
        files::write_json(&folder.join(OWNER), &Self { namespace, name, uid })
    }

    /// `None` also if the file cannot be read, so that one foreign or damaged folder does not block the others.
    fn of(folder: &Path) -> Option<Self> {
        files::read_json(&folder.join(OWNER)).ok()?
    }
}

pub struct Orphan {
    pub folder: PathBuf,
    pub owner: Owner,
    /// Why nestkube gave the VM up, if it did.
    pub given_up: Option<String>,
}

/// Records why a VM's folder outlives its NodeVM, if there is a folder.
pub(super) fn mark_given_up(folder: &Path, cause: &str) -> host::Result<()> {
    if folder.exists() { files::write_json(&folder.join(GIVEN_UP), &cause) } else { Ok(()) }
}

/// The folders whose object the API server itself says is gone. Those in `present` are not asked about.
async fn find_in<K: Kind + Resource<Scope = NamespaceResourceScope>>(
    client: &Client,
    parent: &Path,
    present: &BTreeSet<String>,
) -> Result<Vec<Orphan>> {
    let mut orphans = Vec::new();
    for folder in files::entries(parent)? {
        let Some(owner) = Owner::of(&folder).filter(|owner| !present.contains(&owner.uid)) else {
            continue;
        };
        let live = Api::<K>::namespaced(client.clone(), &owner.namespace).get_opt(&owner.name).await?;
        if live.is_none_or(|live| cache::uid(&live) != owner.uid) && folder.exists() {
            orphans.push(Orphan { given_up: files::read_json(&folder.join(GIVEN_UP))?, folder, owner });
        }
    }
    Ok(orphans)
}

pub async fn find(client: &Client, folders: &Folders, present: &BTreeSet<String>) -> Result<Vec<Orphan>> {
    let mut orphans = find_in::<NodeVM>(client, &folders.vms(), present).await?;
    orphans.extend(find_in::<ClusterSite>(client, &folders.sites(), present).await?);
    orphans.extend(find_in::<HostSnapshot>(client, &folders.snapshots(), present).await?);
    Ok(orphans)
}

pub(super) async fn sweep(agent: &Agent) {
    loop {
        if let Err(error) = sweep_once(agent).await {
            tracing::warn!(%error, "cannot look for orphans");
        }
        tokio::time::sleep(PERIOD).await;
    }
}

/// The UIDs of the objects that the agent's controllers see to.
fn present(agent: &Agent) -> BTreeSet<String> {
    let mut present: BTreeSet<String> = agent.vms.state().iter().map(|vm| cache::uid(&**vm).into()).collect();
    present.extend(agent.sites.state().iter().map(|site| cache::uid(&**site).into()));
    present.extend(agent.snapshots.state().iter().map(|snapshot| cache::uid(&**snapshot).into()));
    present
}

/// Those, and the VMs that were given up and have been stopped. The API server need not be asked about either.
fn settled(agent: &Agent) -> Result<BTreeSet<String>> {
    let kept = files::entries(&agent.folders.vms())?.into_iter().filter(|folder| folder.join(GIVEN_UP).exists());
    Ok(kept.map(|folder| files::name(&folder)).chain(present(agent)).collect())
}

async fn stop(agent: &Agent, folder: &Path) -> Result<()> {
    process::stop_in(folder).await?;
    let vm = Vm { folder: folder.into() };
    vm.abandon_saving().await?;
    vm.end_shares().await?;
    lock(&agent.monitors).remove(&files::name(folder));
    lock(&agent.access_servers).remove(&files::name(folder));
    Ok(())
}

/// Destroys what has a tombstone, and returns the UIDs of which nothing is left.
pub(super) async fn bury(agent: &Agent, tombstones: &BTreeMap<String, Tombstone>) -> Result<Vec<String>> {
    if tombstones.is_empty() {
        return Ok(Vec::new());
    }
    let (present, folders) = (present(agent), &agent.folders);
    let mut buried = Vec::from_iter(tombstones.keys().filter(|uid| !present.contains(*uid)).cloned());
    for parent in [folders.vms(), folders.sites(), folders.snapshots()] {
        for folder in files::entries(&parent)? {
            let Some(owner) = Owner::of(&folder).filter(|it| buried.contains(&it.uid)) else {
                continue;
            };
            tracing::info!(owner.namespace, owner.name, "it has a tombstone: destroying it");
            let destroyed: Result<()> = async {
                stop(agent, &folder).await?;
                super::socket_dirs::release(agent, &files::name(&folder))?;
                Ok(program::blocking(move || files::remove(&folder)).await?)
            }
            .await;
            if let Err(error) = destroyed {
                tracing::warn!(owner.namespace, owner.name, %error, "cannot destroy it");
                buried.retain(|uid| *uid != owner.uid);
            }
        }
    }
    Ok(buried)
}

/// Stops the VMs that were given up while the host was lost, and returns the UIDs of those that no longer run.
pub(super) async fn stop_abandoned(agent: &Agent, abandoned: &BTreeMap<String, Tombstone>) -> Result<Vec<String>> {
    if abandoned.is_empty() {
        return Ok(Vec::new());
    }
    let present = present(agent);
    for folder in files::entries(&agent.folders.vms())? {
        if abandoned.contains_key(&files::name(&folder)) && !present.contains(&files::name(&folder)) {
            stop(agent, &folder).await?;
            mark_given_up(&folder, "its host was lost")?;
        }
    }
    Ok(abandoned.keys().filter(|uid| !present.contains(*uid)).cloned().collect())
}

async fn sweep_once(agent: &Agent) -> Result<()> {
    for Orphan { folder, owner, .. } in find(&agent.client, &agent.folders, &settled(agent)?).await? {
        if process::Process::find(&folder)?.is_some() {
            tracing::warn!(owner.namespace, owner.name, folder = %folder.display(), "its object is gone: stopping it and keeping its files");
        }
        stop(agent, &folder).await?;
    }
    super::socket_dirs::collect(agent)?;
    remove_unused_images(agent).await
}

/// For the end of a deletion, which must not depend on other folders being readable. The sweep tries again.
pub(super) async fn collect_images(agent: &Agent) {
    if let Err(error) = remove_unused_images(agent).await {
        tracing::warn!(%error, "cannot remove unused node images");
    }
}

/// Removes from the store the images that no disk on this host stands on.
async fn remove_unused_images(agent: &Agent) -> Result<()> {
    let _admission = agent.admission.lock().await;
    let mut reachable: BTreeSet<String> = BTreeSet::new();
    for folder in files::entries(&agent.folders.vms())? {
        reachable.extend(Record::read(&folder)?.map(|record| record.image));
    }
    for folder in files::entries(&agent.folders.snapshots())? {
        reachable.extend(Kept::at(folder).images()?);
    }
    Ok(store::images(&agent.folders).collect(&reachable)?)
}
