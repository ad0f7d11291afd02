//! Changing the cache: under a lock, in a work folder, and onto a shelf by one rename.

use std::{
    fs::{File, TryLockError},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    process::Command,
};

use super::Progress;
use crate::host::{
    Context, Result, files,
    folders::Folders,
    program,
    store::{self, NodeImage},
    tools,
};

/// Beside a cached image that came from a registry or an archive: the digest of its OCI manifest.
const DIGEST: &str = "digest";

/// The right to change the cache.
pub struct CacheLock<'a> {
    folders: &'a Folders,
    _lock: File,
}

impl<'a> CacheLock<'a> {
    pub fn wait(folders: &'a Folders, progress: Progress<'_>) -> Result<Self> {
        folders.cache_folder().require_writable()?;
        files::create_folder(&folders.cache)?;
        let lock = files::append(&folders.cache.join("build.lock"))?;
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            progress("Waiting for another build or transfer");
        }
        lock.lock().doing("lock the cache folder")?;
        Ok(Self { folders, _lock: lock })
    }

    /// What an interrupted build left in the work folder may belong to its user namespace.
    fn clear_work(&self) -> Result<PathBuf> {
        let work = self.folders.cache.join("work");
        if files::remove(&work).is_err() {
            program::run(isolated().args(["rm", "-rf", "--one-file-system"]).arg(&work), "")?;
        }
        Ok(work)
    }

    /// Gives `job` a work folder that holds only an empty `out`, and removes it afterwards.
    pub fn work<T>(&self, job: impl FnOnce(&Path) -> Result<T, super::Error>) -> Result<T, super::Error> {
        let work = self.clear_work()?;
        files::create_folder(&work.join("out"))?;
        let done = job(&work);
        self.clear_work()?;
        done
    }

    /// Removes the other cached images of `image`'s name and Kubernetes version, but for those that are [`PinnedImage`].
    /// Clusters that use one have their own copy in the store.
    pub fn supersede(&self, image: &NodeImage) -> Result<()> {
        for other in NodeImage::list(&store::images(self.folders).cached)? {
            let is_rival = other.manifest.id != image.manifest.id
                && other.manifest.contents.choice() == image.manifest.contents.choice();
            if is_rival && files::open(&other.file(DIGEST)).ok().is_none_or(|mark| mark.try_lock().is_ok()) {
                files::remove(&other.folder)?;
            }
        }
        Ok(())
    }

    /// The cached image that came with this digest, if it is whole.
    pub fn find(&self, digest: &str) -> Result<Option<NodeImage>> {
        let is_it = |image: &NodeImage| files::read(&image.file(DIGEST)).is_ok_and(|it| it.as_deref() == Some(digest));
        let cached = NodeImage::list(&store::images(self.folders).cached)?;
        Ok(cached.into_iter().find(|image| is_it(image) && image.verify().is_ok()))
    }

    pub fn record_digest(&self, image: &NodeImage, digest: &str) -> Result<()> {
        files::write(&image.file(DIGEST), digest)
    }

    pub fn hold(&self, image: &NodeImage) -> Result<PinnedImage> {
        let mark = files::open(&image.file(DIGEST))?;
        mark.lock_shared().doing("hold an image in the cache")?;
        Ok(PinnedImage { id: image.manifest.id.clone(), mark })
    }
}

/// Keeps a pulled image from being superseded, by any process.
pub struct PinnedImage {
    pub id: String,
    mark: File,
}

impl PinnedImage {
    /// Whether it has left the cache all the same, as when that is cleared.
    pub fn is_lost(&self) -> bool {
        !self.mark.metadata().is_ok_and(|mark| mark.nlink() > 0)
    }
}

/// A command that runs as root in mount and PID namespaces of its own, so that no mount or process outlives it.
pub fn isolated() -> Command {
    let mut command = program::command(tools::UNSHARE.name);
    if !rustix::process::geteuid().is_root() {
        command.args(["--map-root-user", "--map-auto"]);
    }
    command.args(["--mount-proc", "--pid", "--kill-child", "--"]);
    command
}
