//! Replacing the embedded etcd's data by a backup.

use std::path::{Path, PathBuf};

use super::{Result, background, backups, etcd_failure, is_embedded, refused};
use crate::host::{
    self, files,
    folders::Folders,
    process, program,
    store::{self, HostApiPrograms},
};

const KEPT_PREFIX: &str = "before-restore-";
/// Raises etcd's revision above any that clients have seen, so that they list again instead of trusting their caches.
const REVISION_BUMP: &str = "--bump-revision=1000000000";

pub enum Source {
    /// The newest backup that is intact.
    Newest,
    File(PathBuf),
    /// No data: every cluster is forgotten.
    Empty,
}

pub struct Restored {
    pub backup: Option<PathBuf>,
    /// The folder with the replaced data, and a link to every disk.
    pub kept: PathBuf,
}

/// The folders that restores have left.
pub fn kept_folders(folders: &Folders) -> host::Result<Vec<PathBuf>> {
    Ok(files::subfolders(&folders.state)?.into_iter().filter(|it| files::name(it).starts_with(KEPT_PREFIX)).collect())
}

pub async fn run(folders: &Folders, source: Source) -> Result<Restored> {
    let state = folders.state.display();
    if !is_embedded(folders)? {
        return refused(format!("{state} has no embedded host API"));
    }
    folders.open_state()?;
    files::create_folder(&folders.serve())?;
    if etcd_failure::recorded(folders)?.is_some() {
        background::stop(folders).await?;
    }
    let Some(_claim) = process::claim(&folders.serve())? else {
        return refused(
            "`nestkube serve` is running, and its etcd has not failed; to restore anyway, stop it first".into(),
        );
    };
    let draft = folders.host_api().join(".restored");
    let backup = match source {
        Source::Newest => Some(unpack_first_intact(folders, &backups::list(folders)?, &draft).await?),
        Source::File(file) => Some(unpack_first_intact(folders, &[file], &draft).await?),
        Source::Empty => None,
    };
    let kept = folders.state.join(format!("{KEPT_PREFIX}{}", backups::time_stamp()));
    link_disks(folders, &kept)?;
    if folders.etcd().exists() {
        files::rename(&folders.etcd(), &kept.join("etcd"))?;
    }
    if backup.is_some() {
        files::rename(&draft, &folders.etcd())?;
    }
    etcd_failure::clear(folders)?;
    Ok(Restored { backup, kept })
}

/// Makes a data folder at `to` from the first of `candidates` that passes etcd's checks, and returns that one.
async fn unpack_first_intact(folders: &Folders, candidates: &[PathBuf], to: &Path) -> Result<PathBuf> {
    let Some(programs) = store::host_api_programs(folders).current()? else {
        return refused("the programs of the embedded host API are missing; `nestkube serve` fetches them".into());
    };
    let mut causes = String::new();
    for backup in candidates {
        match unpack(&programs, backup, to).await {
            Ok(()) => return Ok(backup.clone()),
            Err(error) => causes += &format!("\n{}: {error}", backup.display()),
        }
    }
    files::remove(to)?;
    refused(format!(
        "there is no usable backup, so nothing was changed; `nestkube recover --empty` starts anew{causes}"
    ))
}

async fn unpack(programs: &HostApiPrograms, backup: &Path, to: &Path) -> host::Result<()> {
    files::remove(to)?;
    let mut command = program::command(programs.file("etcdutl"));
    command
        .args(["snapshot", "restore", REVISION_BUMP, "--mark-compacted", "--data-dir"])
        .arg(to)
        .arg("--")
        .arg(backup);
    backups::run_tool(command).await
}

/// Hard-links every disk, snapshot and node image into `kept`.
///
/// A restore must destroy no disk. But a backup can hold a request that its user has since taken back, such as a `ttl`
/// that was later extended, and the operator then deletes that cluster. The links keep its disks, and take no space.
fn link_disks(folders: &Folders, kept: &Path) -> host::Result<()> {
    files::create_folder(kept)?;
    let parents = [folders.vms(), folders.snapshots(), store::images(folders).stored];
    for parent in parents.iter().filter(|parent| parent.exists()) {
        program::run(program::command("cp").args(["--archive", "--link", "--"]).arg(parent).arg(kept), "")?;
    }
    Ok(())
}
