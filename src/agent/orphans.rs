//! Folders on the host whose object is no longer in the host API.
//!
//! A missing object never destroys files: the host API may have been lost, or restored from an older backup, and the
//! folder may have a user's only copy of a disk. The agent stops an orphan's processes and keeps its files. It destroys
//! them only if the VMHost has a tombstone for the object, which the operator writes when a user has asked for that.
//!
//! One folder that is damaged, or cannot be written or stopped, must not block the work on the others. The host's
//! report, and with it every new cluster, depends on the functions here.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    time::Duration,
};

use k8s_openapi::NamespaceResourceScope;
use kube::{Api, Client, Resource};
use serde::{Deserialize, Serialize};

use super::{Agent, Result, snapshot::SnapshotFolder, vm::Record};
use crate::{
    api::{
        host_snapshot::HostSnapshot,
        ids::{ImageId, Uid},
        node_vm::NodeVM,
        site::ClusterSite,
        vm_host::Tombstone,
    },
    host::{self, files, folders::Folders, process, program, store},
    k8s::{ObjectExt, cache::Kind, controller::lock},
    vm::Vm,
};

const PERIOD: Duration = Duration::from_secs(5);
const OWNER: &str = "owner.json";
const GIVEN_UP: &str = "given-up.json";
/// Stands for the cause in a marker that is empty or damaged.
const UNRECORDED_CAUSE: &str = "its node had to be replaced";

/// The object that a folder was made for. It is the first file written there.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Owner {
    pub namespace: String,
    pub name: String,
    uid: Uid,
}

impl Owner {
    pub(super) fn mark(folder: &Path, object: &impl Resource) -> host::Result<()> {
        let metadata = object.meta();
        let [namespace, name, uid] =
            [&metadata.namespace, &metadata.name, &metadata.uid].map(|it| it.clone().unwrap_or_default());
        files::create_folder(folder)?;
        files::write_json(&folder.join(OWNER), &Self { namespace, name, uid: uid.into() })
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

/// Marks a VM's folder, if there is one, as a kept disk, and records why its NodeVM is gone.
///
/// The marker only tells `doctor` a kept disk from other orphans, whose files stay as well. So a failure is logged, and
/// blocks no deletion. On a full disk an empty file can often still be created, and that counts as a marker too.
pub(super) fn mark_given_up(folder: &Path, cause: &str) {
    if !folder.exists() {
        return;
    }
    let marker = folder.join(GIVEN_UP);
    if let Err(error) = files::append(&marker).and_then(|_| files::write_json(&marker, &cause)) {
        tracing::warn!(%error, "cannot record why a disk is kept");
    }
}

/// Why the VM of `folder` was given up, if it has the marker.
fn given_up_cause(folder: &Path) -> Option<String> {
    files::read_json(&folder.join(GIVEN_UP)).unwrap_or_else(|_| Some(UNRECORDED_CAUSE.into()))
}

/// The folders whose object the API server itself says is gone. Those in `present` are not asked about.
async fn find_in<K: Kind + Resource<Scope = NamespaceResourceScope>>(
    client: &Client,
    parent: &Path,
    present: &BTreeSet<Uid>,
) -> Result<Vec<Orphan>> {
    let mut orphans = Vec::new();
    for folder in files::entries(parent)? {
        let Some(owner) = Owner::of(&folder).filter(|owner| !present.contains(&owner.uid)) else {
            continue;
        };
        let live = Api::<K>::namespaced(client.clone(), &owner.namespace).get_opt(&owner.name).await?;
        if live.is_none_or(|live| live.uid_str() != owner.uid) && folder.exists() {
            orphans.push(Orphan { given_up: given_up_cause(&folder), folder, owner });
        }
    }
    Ok(orphans)
}

pub async fn find(client: &Client, folders: &Folders, present: &BTreeSet<Uid>) -> Result<Vec<Orphan>> {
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

/// The UIDs of the objects in the agent's caches, which its controllers reconcile.
fn present(agent: &Agent) -> BTreeSet<Uid> {
    let mut present: BTreeSet<Uid> = agent.vms.state().iter().map(|vm| vm.id()).collect();
    present.extend(agent.sites.state().iter().map(|site| site.id()));
    present.extend(agent.snapshots.state().iter().map(|snapshot| snapshot.id()));
    present
}

/// The UIDs that a sweep need not ask the API server about: the cached objects, and the kept disks, which are stopped.
fn accounted_for(agent: &Agent) -> Result<BTreeSet<Uid>> {
    let kept = files::entries(&agent.folders.vms())?.into_iter().filter(|folder| folder.join(GIVEN_UP).exists());
    Ok(kept.map(|folder| uid_in_name(&folder)).chain(present(agent)).collect())
}

async fn stop(agent: &Agent, folder: &Path) -> Result<()> {
    process::stop_in(folder).await?;
    let vm = Vm { folder: folder.into() };
    vm.abandon_saving().await?;
    vm.end_shares().await?;
    lock(&agent.monitors).remove(&uid_in_name(folder));
    lock(&agent.access_servers).remove(&uid_in_name(folder));
    Ok(())
}

async fn destroy(agent: &Agent, folder: PathBuf) -> Result<()> {
    stop(agent, &folder).await?;
    super::socket_dirs::release(agent, &files::name(&folder).into());
    Ok(program::blocking(move || files::remove(&folder)).await?)
}

/// The UID that a folder is named for.
fn uid_in_name(folder: &Path) -> Uid {
    files::name(folder).into()
}

/// The UID of the object that a folder was made for. If its owner file is damaged, the folder's name stands in: a VM's
/// and a snapshot's folder is named for that UID. A site's is named for its cluster, which never gets a tombstone.
fn owner_uid(folder: &Path) -> Uid {
    Owner::of(folder).map_or_else(|| uid_in_name(folder), |owner| owner.uid)
}

/// Destroys the folders that have a tombstone, and returns the UIDs of which nothing is left.
pub(super) async fn destroy_tombstoned(agent: &Agent, tombstones: &BTreeMap<Uid, Tombstone>) -> Result<Vec<Uid>> {
    if tombstones.is_empty() {
        return Ok(Vec::new());
    }
    let (present, folders) = (present(agent), &agent.folders);
    let mut destroyed = Vec::from_iter(tombstones.keys().filter(|uid| !present.contains(*uid)).cloned());
    for parent in [folders.vms(), folders.sites(), folders.snapshots()] {
        for folder in files::entries(&parent)? {
            let uid = owner_uid(&folder);
            if !destroyed.contains(&uid) {
                continue;
            }
            tracing::info!(folder = %folder.display(), "destroying a folder that has a tombstone");
            if let Err(error) = destroy(agent, folder).await {
                tracing::warn!(%uid, %error, "cannot destroy a folder that has a tombstone");
                destroyed.retain(|other| *other != uid);
            }
        }
    }
    Ok(destroyed)
}

/// Stops the VMs that were given up while the host was lost, and returns the UIDs of those that no longer run.
pub(super) async fn stop_abandoned(agent: &Agent, abandoned: &BTreeMap<Uid, Tombstone>) -> Result<Vec<Uid>> {
    if abandoned.is_empty() {
        return Ok(Vec::new());
    }
    let present = present(agent);
    let mut stopped = Vec::from_iter(abandoned.keys().filter(|uid| !present.contains(*uid)).cloned());
    for folder in files::entries(&agent.folders.vms())? {
        let uid = uid_in_name(&folder);
        if !stopped.contains(&uid) {
            continue;
        }
        match stop(agent, &folder).await {
            Ok(()) => mark_given_up(&folder, "its host was lost"),
            Err(error) => {
                tracing::warn!(%uid, %error, "cannot stop a VM that was given up");
                stopped.retain(|other| *other != uid);
            }
        }
    }
    Ok(stopped)
}

async fn sweep_once(agent: &Agent) -> Result<()> {
    for Orphan { folder, owner, .. } in find(&agent.client, &agent.folders, &accounted_for(agent)?).await? {
        if matches!(process::Process::find(&folder), Ok(Some(_))) {
            tracing::warn!(owner.namespace, owner.name, folder = %folder.display(), "its object is gone: stopping it and keeping its files");
        }
        if let Err(error) = stop(agent, &folder).await {
            tracing::warn!(owner.namespace, owner.name, %error, "cannot stop an orphan");
        }
    }
    super::socket_dirs::collect(agent)?;
    let _ = agent.snapshots.wait_until_ready().await;
    super::snapshot::remove_unused_workspaces(agent)?;
    remove_unused_images(agent).await
}

/// Removes unused images at the end of a deletion, which must not depend on other folders being readable. After a
/// failure, the sweep tries again.
pub(super) async fn collect_images(agent: &Agent) {
    if let Err(error) = remove_unused_images(agent).await {
        tracing::warn!(%error, "cannot remove unused node images");
    }
}

/// Removes the images from the store that no disk on this host is based on.
///
/// A disk is only an overlay, and is useless without its image. So kept disks and other orphans count too, and no image
/// is removed while any record cannot be read.
async fn remove_unused_images(agent: &Agent) -> Result<()> {
    let _admission = agent.admission.lock().await;
    let mut reachable: BTreeSet<ImageId> = BTreeSet::new();
    for folder in files::entries(&agent.folders.vms())? {
        reachable.extend(Record::read(&folder)?.map(|record| record.image));
    }
    for folder in files::entries(&agent.folders.snapshots())? {
        reachable.extend(SnapshotFolder::at(folder).images()?);
    }
    Ok(store::images(&agent.folders).collect(&reachable)?)
}
