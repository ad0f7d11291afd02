//! The `HostSnapshot` controller: captures a cluster or imports an artifact once, and keeps the files until it is told
//! to destroy them.

mod capture;
mod import;
mod live;

use std::{path::PathBuf, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};

use super::{Agent, Result, orphans, vm::Record};
use crate::{
    api::{
        Timestamp,
        addressing::Slot,
        conditions::{Reason, api_time},
        host_snapshot::{CaptureState, HostSnapshot, HostSnapshotStatus},
        ids::{ImageId, Uid},
        names::AGENT_FINALIZER,
        units::Size,
    },
    artifact::SavedNode,
    host::{self, files, program},
    k8s::{ObjectExt, controller::Wake, writes},
    vm::Vm,
};

pub(super) use {import::remove_unused_workspaces, live::SHORT_PAUSE};

const PERIOD: Duration = Duration::from_secs(10);

/// Why a snapshot is not kept.
struct Obstacle {
    state: CaptureState,
    reason: Reason,
    message: String,
    /// The size that an import needs.
    size: Option<Size>,
}

impl Obstacle {
    fn passing(reason: Reason, message: impl ToString) -> Self {
        Self { state: CaptureState::Pending, reason, message: message.to_string(), size: None }
    }

    fn lasting(reason: Reason, message: impl ToString) -> Self {
        Self { state: CaptureState::Failed, ..Self::passing(reason, message) }
    }
}

/// A snapshot's folder. Each node has one in it, like that of a hibernated VM whose disk is all in its layer.
#[derive(Clone)]
pub struct SnapshotFolder {
    folder: PathBuf,
}

/// The last file of a snapshot to be written. A folder without it is incomplete, and is never forked.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Manifest {
    taken_at: Timestamp,
    size: Size,
}

impl SnapshotFolder {
    pub(super) fn of(agent: &Agent, uid: &Uid) -> Self {
        Self::at(agent.folders.snapshots().join(uid.as_str()))
    }

    pub fn at(folder: PathBuf) -> Self {
        Self { folder }
    }

    pub fn node(&self, slot: Slot) -> Vm {
        Vm { folder: self.folder.join(slot.to_string()) }
    }

    fn manifest_path(&self) -> PathBuf {
        self.folder.join("snapshot.json")
    }

    /// The ids of the node images that the snapshot's disks are based on, even if it is incomplete.
    pub fn images(&self) -> host::Result<Vec<ImageId>> {
        let nodes = files::entries(&self.folder)?.into_iter().filter(|entry| entry.is_dir());
        nodes.filter_map(|node| Record::read(&node).transpose()).map(|record| Ok(record?.image)).collect()
    }

    /// What an artifact needs to know of each node that is not in the node's large files.
    pub fn saved_node(&self, slot: Slot) -> host::Result<SavedNode> {
        let node = self.node(slot);
        let Some((record, saved_on)) = Record::read(&node.folder)?.zip(node.saved_on()?) else {
            return Err(host::Error::Refused(format!("{} is incomplete", node.folder.display())));
        };
        Ok(SavedNode { image: record.image, hardware: record.hardware, saved_on })
    }

    pub fn is_complete(&self) -> bool {
        self.manifest_path().exists()
    }

    fn manifest(&self) -> host::Result<Option<Manifest>> {
        files::read_json(&self.manifest_path())
    }

    /// Removes the manifest first, so that a crash leaves no partial snapshot that looks complete.
    async fn remove(&self) -> host::Result<()> {
        files::remove(&self.manifest_path())?;
        let folder = self.folder.clone();
        program::blocking(move || files::remove(&folder)).await
    }
}

pub(super) async fn reconcile(agent: Arc<Agent>, snapshot: Arc<HostSnapshot>) -> Result<Wake> {
    let (target, api) = (SnapshotFolder::of(&agent, &snapshot.id()), writes::api_of(&agent.client, &*snapshot));
    if snapshot.is_deleting() {
        target.remove().await?;
        import::remove_workspace(&agent, &snapshot).await?;
        orphans::collect_images(&agent).await;
        writes::set_finalizer(&api, &*snapshot, AGENT_FINALIZER, false).await?;
        return Ok(None);
    }
    let previous = snapshot.status.clone().unwrap_or_default();
    let outcome = match (target.manifest()?, previous.state, &snapshot.spec.import) {
        (Some(manifest), ..) => Ok(manifest),
        (None, CaptureState::Failed, _) => return Ok(None),
        (None, CaptureState::Kept, _) => {
            Err(Obstacle::lasting(Reason::SnapshotLost, "its files are gone from the host"))
        }
        (None, CaptureState::Pending, None) => capture::attempt(&agent, &snapshot, &target).await?,
        (None, CaptureState::Pending, Some(wanted)) => import::attempt(&agent, &snapshot, wanted, &target).await?,
    };
    let base = HostSnapshotStatus { observed_generation: snapshot.generation(), ..Default::default() };
    let of_obstacle = |Obstacle { state, reason, message, size }| HostSnapshotStatus {
        state,
        reason: Some(reason.as_str().into()),
        message: Some(message),
        size,
        ..base.clone()
    };
    let status = match outcome {
        Ok(Manifest { taken_at, size }) => HostSnapshotStatus {
            state: CaptureState::Kept,
            size: Some(size),
            taken_at: Some(api_time(taken_at)),
            imported: import::report(&snapshot, &target)?,
            ..base.clone()
        },
        Err(obstacle) => of_obstacle(obstacle),
    };
    let write = async |status| {
        writes::replace_status(&api, &HostSnapshot { status: Some(status), ..(*snapshot).clone() }).await.map(drop)
    };
    if status != previous {
        if status.state != CaptureState::Pending {
            import::remove_workspace(&agent, &snapshot).await?;
        }
        let is_imported = status.imported.is_some();
        match write(status).await {
            // The settings in an artifact first meet the API's schema here.
            Err(kube::Error::Api(refusal)) if is_imported && [413, 422].contains(&refusal.code) => {
                target.remove().await?;
                write(of_obstacle(import::refusal(&refusal.message))).await?;
            }
            written => written?,
        }
    }
    Ok(Some(PERIOD))
}
