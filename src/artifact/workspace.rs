//! The folder in which an artifact is packed, or waits to be unpacked. It is in the state folder, which is private.

use std::{fs::File, path::PathBuf, time::Duration};

use crate::{
    host::{Context, Error, Result, files, folders::Folders},
    image::layout::Layout,
};

/// How long a folder outlives a command that was killed, so that the same command can continue its download.
const KEPT_FOR: Duration = Duration::from_mins(30);

/// A command's use of a folder. The agent leaves the folder alone until this is dropped.
pub struct Workspace {
    pub layout: Layout,
    _lock: File,
}

impl Workspace {
    /// The folder of the snapshot with this name.
    pub fn path(folders: &Folders, namespace: &str, name: &str) -> PathBuf {
        folders.transfers().join(format!("{namespace}.{name}"))
    }

    pub fn open(folder: PathBuf) -> Result<Self> {
        files::create_folder(&folder)?;
        let lock = files::open(&folder)?;
        lock.try_lock().map_err(|_| Error::Refused("another command is transferring that snapshot".into()))?;
        Ok(Self { layout: Layout(folder), _lock: lock })
    }

    pub fn remove(self) -> Result<()> {
        files::remove(&self.layout.0)
    }
}

/// Removes the folders that no command has used lately, except for those in `wanted`.
pub fn remove_unused_workspaces(folders: &Folders, wanted: &[PathBuf]) -> Result<()> {
    for folder in files::entries(&folders.transfers())?.into_iter().filter(|folder| !wanted.contains(folder)) {
        let changed = folder.metadata().and_then(|found| found.modified()).doing("inspect a transfer's folder")?;
        if changed.elapsed().is_ok_and(|age| age > KEPT_FOR)
            && let Ok(unused) = Workspace::open(folder)
        {
            unused.remove()?;
        }
    }
    Ok(())
}
