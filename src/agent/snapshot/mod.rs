//! The `HostSnapshot` controller: captures a cluster once, and keeps the files until it is told to destroy them.

mod capture;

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
    host::{self, files, program},
    k8s::{ObjectExt, controller::Wake, writes},
    vm::Vm,
};

const PERIOD: Duration = Duration::from_secs(10);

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
        orphans::collect_images(&agent).await;
        writes::set_finalizer(&api, &*snapshot, AGENT_FINALIZER, false).await?;
        return Ok(None);
    }
    let previous = snapshot.status.clone().unwrap_or_default();
    let outcome = match (target.manifest()?, previous.state) {
        (Some(manifest), _) => Ok(manifest),
        (None, CaptureState::Failed) => return Ok(None),
        (None, CaptureState::Kept) => {
            Err((CaptureState::Failed, Reason::SnapshotLost, "its files are gone from the host".into()))
        }
        (None, CaptureState::Pending) => capture::attempt(&agent, &snapshot, &target).await?,
    };
    let base = HostSnapshotStatus { observed_generation: snapshot.generation(), ..Default::default() };
    let status = match outcome {
        Ok(Manifest { taken_at, size, .. }) => HostSnapshotStatus {
            state: CaptureState::Kept,
            size: Some(size),
            taken_at: Some(api_time(taken_at)),
            ..base
        },
        Err((state, reason, message)) => {
            HostSnapshotStatus { state, reason: Some(reason.as_str().into()), message: Some(message), ..base }
        }
    };
    if status != previous {
        writes::replace_status(&api, &HostSnapshot { status: Some(status), ..(*snapshot).clone() }).await?;
    }
    Ok(Some(PERIOD))
}
