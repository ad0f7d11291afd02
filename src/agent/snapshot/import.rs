//! Importing an artifact: from a registry, or from the folder in which a command on this host has put it.
//!
//! Until the snapshot's manifest is written, an attempt begins from nothing but the blobs that were downloaded.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use kube::ResourceExt;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Manifest, Obstacle, SnapshotFolder};
use crate::{
    agent::{
        Agent, Result,
        orphans::Owner,
        vm::{Record, lack_of_disk},
    },
    api::{
        conditions::Reason,
        host_snapshot::{CaptureState, HostSnapshot, Import, Imported},
        sealing,
        snapshot::Source,
        units::Size,
    },
    artifact::{self, Artifact, Unpacked, Workspace},
    host::{self, capacity, files, program, store},
    image::{self, Reference, layout::Layout},
    k8s::crash,
};

const CONTENTS: &str = "imported.json";

/// What the operator needs from an artifact.
#[derive(Serialize, Deserialize)]
struct Contents {
    source: Source,
    keys: BTreeMap<String, String>,
}

fn workspace(agent: &Agent, snapshot: &HostSnapshot) -> PathBuf {
    Workspace::path(&agent.folders, &snapshot.namespace().unwrap_or_default(), &snapshot.name_any())
}

pub(super) async fn remove_workspace(agent: &Agent, snapshot: &HostSnapshot) -> host::Result<()> {
    let folder = snapshot.spec.import.as_ref().map(|_| workspace(agent, snapshot));
    program::blocking(move || folder.iter().try_for_each(|folder| files::remove(folder))).await
}

pub fn remove_unused_workspaces(agent: &Agent) -> host::Result<()> {
    let is_pending = |snapshot: &HostSnapshot| snapshot.status.iter().all(|it| it.state == CaptureState::Pending);
    let wanted = Vec::from_iter(agent.snapshots.state_filter(is_pending).iter().map(|it| workspace(agent, it)));
    artifact::remove_unused_workspaces(&agent.folders, &wanted)
}

pub(super) fn refusal(cause: &str) -> Obstacle {
    Obstacle::lasting(Reason::SnapshotRefused, format!("the artifact is refused: {cause}"))
}

impl From<image::Error> for Obstacle {
    fn from(error: image::Error) -> Self {
        match error {
            image::Error::Unusable(cause) => refusal(&cause),
            error @ image::Error::Registry { .. } => Self::passing(Reason::PullFailed, error),
            error => Self::passing(Reason::HostError, error),
        }
    }
}

impl From<host::Error> for Obstacle {
    fn from(error: host::Error) -> Self {
        Self::passing(Reason::HostError, error)
    }
}

pub(super) async fn attempt(
    agent: &Arc<Agent>,
    snapshot: &HostSnapshot,
    wanted: &Import,
    target: &SnapshotFolder,
) -> Result<Result<Manifest, Obstacle>> {
    target.remove().await?;
    let job = Job { agent: agent.clone(), snapshot: snapshot.clone(), wanted: wanted.clone(), target: target.clone() };
    let outcome = program::blocking(move || job.run()).await;
    if outcome.is_err() {
        target.remove().await?;
    }
    Ok(outcome)
}

struct Job {
    agent: Arc<Agent>,
    snapshot: HostSnapshot,
    wanted: Import,
    target: SnapshotFolder,
}

impl Job {
    /// This blocks for as long as the download takes.
    fn run(self) -> Result<Manifest, Obstacle> {
        let Self { agent, snapshot, wanted, target } = &self;
        let (layout, registries) = (Layout(workspace(agent, snapshot)), agent.settings.registries);
        let (remote, document) = match wanted.image.contains('@') {
            true => {
                let remote = Reference::pinned(&wanted.image).map_err(|cause| refusal(&cause))?;
                registries.manifest(&remote).map(|document| (Some(remote), document))?
            }
            false if layout.index().exists() => (None, layout.manifest()?),
            false => return Err(refusal("it is not on the host; use `nestkube snapshots import` there")),
        };
        let artifact = Artifact::parse(&document, &store::images(&agent.folders))?;
        if !wanted.image.ends_with(&artifact.digest) {
            return Err(refusal(&format!("its manifest has another digest, {}", artifact.digest)));
        }
        let with_size = |obstacle: Obstacle| Obstacle { size: Some(artifact.size), ..obstacle };
        if wanted.granted < artifact.size {
            return Err(with_size(Obstacle::passing(Reason::Importing, format!("importing {}", artifact.size))));
        }
        let to_download = artifact.download.minus(Size::from_bytes(files::space_of(&layout.0)));
        let needs = [artifact.size, to_download, agent.settings.disk_reserve];
        if let Some((reason, message)) = lack_of_disk(capacity::free_disk(&agent.folders.state)?, needs) {
            return Err(with_size(Obstacle::passing(reason, message)));
        }
        if let Some(remote) = remote {
            artifact
                .download(&remote, registries, &layout, crate::image::progress::QUIET)
                .map_err(|error| with_size(error.into()))?;
            crash::after(|| "Download".into());
        }
        Owner::mark(&target.folder, snapshot)?;
        let unpacked = artifact.unpack(&layout, |slot| target.node(slot))?;
        crash::after(|| "Unpack".into());
        Ok(self.keep(unpacked, artifact.size)?)
    }

    fn keep(&self, Unpacked { description, keys, new_images }: Unpacked, size: Size) -> host::Result<Manifest> {
        let (agent, target, images) = (&self.agent, &self.target, store::images(&self.agent.folders));
        // The records come first, since the store loses each image that no record names.
        let admission = agent.admission.blocking_lock();
        for node in &description.nodes {
            Record::new(node.image.clone(), node.hardware.clone()).write(&target.node(node.hardware.slot).folder)?;
        }
        for image in new_images {
            let info = image.manifest.contents.clone();
            if images.find(&info.id)?.is_none() {
                image.move_to(&images.stored, &info.id.clone(), info)?;
            }
        }
        description.nodes.iter().try_for_each(|node| images.keep(&node.image).map(drop))?;
        drop(admission);
        crash::after(|| "Store the node images".into());
        agent.host_has_changed.notify_one();

        let contents = Contents { source: description.source, keys: keys.entries().clone() };
        files::write_json(&target.folder.join(CONTENTS), &contents)?;
        let manifest = Manifest { taken_at: description.taken_at, size };
        files::write_json(&target.manifest_path(), &manifest)?;
        crash::after(|| "Seal the import".into());
        Ok(manifest)
    }
}

/// The contents of a snapshot that has been imported. They are sealed anew only for a new recipient.
pub(super) fn report(snapshot: &HostSnapshot, target: &SnapshotFolder) -> Result<Option<Imported>> {
    let Some(Import { recipient, .. }) = &snapshot.spec.import else { return Ok(None) };
    let reported = snapshot.status.as_ref().and_then(|status| status.imported.as_ref());
    if let Some(reported) = reported.filter(|reported| reported.recipient == *recipient) {
        return Ok(Some(reported.clone()));
    }
    let Some(Contents { source, keys }) = files::read_json(&target.folder.join(CONTENTS))? else { return Ok(None) };
    let sealed_keys = hex::encode(sealing::seal_bytes(json!(keys).to_string().as_bytes(), recipient)?);
    Ok(Some(Imported { source, recipient: recipient.clone(), sealed_keys }))
}
