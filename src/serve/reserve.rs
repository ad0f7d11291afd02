//! Disk space that `serve` reserves, so that the host API works on a full disk and clusters can still be deleted.
//!
//! Blocks beyond the end of etcd's database let that grow, and no other process can take them. etcd preallocates its
//! write-ahead log itself. For all else there is a reserve file, which shrinks when a write has failed.

use std::{fs::File, io, path::PathBuf};

use rustix::fs::{FallocateFlags, fallocate};

use super::{Error, Result};
use crate::{
    api::units::Size,
    host::{self, Context, capacity, files, folders::Folders},
};

/// The size of the reserve file. A VM that a full disk has paused resumes once 256Mi are free. The reserve is smaller,
/// so that releasing it resumes no VM, which would use up the space again.
const RESERVE: Size = Size::from_mib(192);
const RESERVE_WITHOUT_ETCD: Size = Size::from_mib(16);
const DATABASE_GROWTH: Size = Size::from_mib(32);
/// What is released when etcd runs out of space: a segment of its write-ahead log, and some growth of its database.
const FOR_ETCD: Size = Size::from_mib(80);
const FOR_SMALL_FILES: Size = Size::from_mib(4);
/// What refilling the reserve must leave free. It is more than is released at once, so that a refill does not take
/// back what has just been released.
const LEFT_FREE: Size = Size::from_mib(128);

fn path(folders: &Folders) -> PathBuf {
    folders.serve().join("reserve")
}

/// Reserves what the embedded host API needs, as far as the disk has room.
pub fn refill(folders: &Folders) {
    log_failure(preallocate_database(folders).and_then(|()| grow_reserve(folders, RESERVE)));
}

/// Reserves what a `serve` on another host API needs in order to start, as far as the disk has room.
pub fn refill_without_etcd(folders: &Folders) {
    log_failure(grow_reserve(folders, RESERVE_WITHOUT_ETCD));
}

fn log_failure(refilled: host::Result<()>) {
    if let Err(error) = refilled {
        // The disk is full already, or its file system cannot preallocate.
        tracing::debug!(%error, "cannot refill the disk reserve");
    }
}

fn preallocate_database(folders: &Folders) -> host::Result<()> {
    let database = File::options().write(true).open(folders.etcd_database()).doing("open etcd's database")?;
    let length = database.metadata().doing("measure etcd's database")?.len();
    fallocate(&database, FallocateFlags::KEEP_SIZE, 0, length + DATABASE_GROWTH.bytes()).doing("reserve space for etcd")
}

fn grow_reserve(folders: &Folders, size: Size) -> host::Result<()> {
    let file = files::append(&path(folders))?;
    let held = file.metadata().doing("measure the reserve")?.len();
    let wanted = size.bytes().min(held + capacity::free_disk(&folders.state)?.minus(LEFT_FREE).bytes());
    if wanted <= held {
        return Ok(());
    }
    // A failed fallocate, as under a quota, keeps the blocks that it has allocated, so they are freed here.
    let grown =
        fallocate(&file, FallocateFlags::empty(), held, wanted - held).inspect_err(|_| drop(file.set_len(held)));
    grown.doing("reserve disk space")
}

/// Shrinks the reserve file by `size`. Returns false if it was empty.
fn release(folders: &Folders, size: Size) -> bool {
    let shrunk = File::options().write(true).open(path(folders)).and_then(|file| {
        let held = file.metadata()?.len();
        file.set_len(held.saturating_sub(size.bytes()))?;
        // ext4 and XFS reuse the blocks only once that is committed.
        file.sync_all().map(|()| held > 0)
    });
    shrunk.unwrap_or(false)
}

/// Whether a full disk explains why etcd has ended. Its log may have had no room for the `cause`.
pub fn is_etcd_out_of_space(folders: &Folders, cause: &str) -> bool {
    ["no space left", "disk quota exceeded"].iter().any(|words| cause.contains(words))
        || capacity::free_disk(&folders.state).is_ok_and(|free| free < FOR_ETCD)
}

/// Releases enough for etcd to start. Returns false if the reserve was empty.
pub fn release_for_etcd(folders: &Folders) -> bool {
    release(folders, FOR_ETCD)
}

/// Repeats `write`, with more of the reserve released each time, for as long as it fails for lack of space.
pub async fn with_room<T>(folders: &Folders, write: impl AsyncFn() -> Result<T>) -> Result<T> {
    let is_full = |error: &io::Error| matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded);
    loop {
        match write().await {
            Err(Error::Host(host::Error::Io { source, .. }))
                if is_full(&source) && release(folders, FOR_SMALL_FILES) => {}
            outcome => return outcome,
        }
    }
}
