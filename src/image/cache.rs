//! Changing the cache. A build or a transfer takes the lock, fills a work folder, and publishes that by one rename.

use std::{
    fs::{File, TryLockError},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    process::Command,
};

use super::Progress;
use crate::{
    api::ids::ImageId,
    host::{
        Context, Result, files,
        folders::Folders,
        program,
        store::{self, NodeImage},
        tools,
    },
};

/// A file in each cached image that came from a registry or an archive. It holds the digest of the OCI manifest.
const DIGEST: &str = "digest";

/// The exclusive lock that a process must hold to change the cache.
pub struct CacheLock<'a> {
    folders: &'a Folders,
    _lock: File,
}

impl<'a> CacheLock<'a> {
    pub fn acquire(folders: &'a Folders, progress: Progress<'_>) -> Result<Self> {
        folders.cache_folder().require_writable()?;
        files::create_folder(&folders.cache)?;
        let lock = files::append(&folders.cache.join("build.lock"))?;
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            progress.step("Waiting for another build or transfer");
        }
        lock.lock().doing("lock the cache folder")?;
        Ok(Self { folders, _lock: lock })
    }

    /// Removes the work folder, and returns its path. An interrupted build may have left files of its subordinate ids
    /// there, which only a process in such a user namespace can remove.
    fn clear_work(&self) -> Result<PathBuf> {
        let work = self.folders.cache.join("work");
        if files::remove(&work).is_err() {
            program::run(isolated().args(["rm", "-rf", "--one-file-system"]).arg(&work), "")?;
        }
        Ok(work)
    }

    /// Gives `job` a work folder that holds only an empty `out`, and removes it afterwards.
    pub fn with_work_folder<T>(&self, job: impl FnOnce(&Path) -> Result<T, super::Error>) -> Result<T, super::Error> {
        let work = self.clear_work()?;
        files::create_folder(&work.join("out"))?;
        let done = job(&work);
        self.clear_work()?;
        done
    }

    /// Removes the other cached images of `image`'s name and Kubernetes version, except for any [`PinnedImage`].
    /// Clusters that use one have their own copy in the store.
    pub fn supersede(&self, image: &NodeImage) -> Result<()> {
        for other in NodeImage::list(&store::images(self.folders).cached)? {
            let is_superseded = other.manifest.id != image.manifest.id
                && other.manifest.contents.choice() == image.manifest.contents.choice();
            if is_superseded && !is_pinned(&other) {
                files::remove(&other.folder)?;
            }
        }
        Ok(())
    }

    /// The cached image that came with this digest, if it is undamaged.
    pub fn find(&self, digest: &str) -> Result<Option<NodeImage>> {
        let has_digest =
            |image: &NodeImage| files::read(&image.file(DIGEST)).is_ok_and(|it| it.as_deref() == Some(digest));
        let cached = NodeImage::list(&store::images(self.folders).cached)?;
        Ok(cached.into_iter().find(|image| has_digest(image) && image.verify().is_ok()))
    }

    pub fn record_digest(&self, image: &NodeImage, digest: &str) -> Result<()> {
        files::write(&image.file(DIGEST), digest)
    }

    pub fn pin(&self, image: &NodeImage) -> Result<PinnedImage> {
        let digest_file = files::open(&image.file(DIGEST))?;
        digest_file.lock_shared().doing("pin an image in the cache")?;
        Ok(PinnedImage { id: image.manifest.id.clone().into(), digest_file })
    }
}

fn is_pinned(image: &NodeImage) -> bool {
    files::open(&image.file(DIGEST)).is_ok_and(|file| file.try_lock().is_err())
}

/// Keeps every process from superseding a pulled image, by a shared lock on the image's [`DIGEST`] file.
pub struct PinnedImage {
    pub id: ImageId,
    digest_file: File,
}

impl PinnedImage {
    /// Whether the image was deleted despite the pin, as when a user clears the cache.
    pub fn is_lost(&self) -> bool {
        !self.digest_file.metadata().is_ok_and(|digest_file| digest_file.nlink() > 0)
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
