//! Host folders that a VM shares, each served by a virtiofsd that sees nothing else, and ends with the VM's QEMU.

use std::{
    fs::File,
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::fs::MetadataExt,
    },
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use super::Vm;
use crate::{
    api::workloads::Mount,
    host::{
        Context, Error, Result, files,
        folders::Folders,
        launcher::{self, Confinement, Handover, Launcher, ProcessSpec},
        process::{self, Process},
        sockets, tools,
    },
};

const START_TIMEOUT: Duration = Duration::from_secs(30);

/// In the state folder: the folders that its owner has allowed, besides those of --allow-mount.
pub const GRANTS: &str = "allowed-mounts.json";

pub fn granted(folders: &Folders) -> Result<Vec<PathBuf>> {
    Ok(files::read_json(&folders.state.join(GRANTS))?.unwrap_or_default())
}

/// Allows mounts of `folder` from now on, without a restart of the agent. Returns false if it was granted before.
pub fn grant(folders: &Folders, folder: &Path) -> Result<bool> {
    let lock = files::append(&folders.state.join(GRANTS).with_extension("lock"))?;
    lock.lock().doing("lock the list of allowed mounts")?;
    let mut all = granted(folders)?;
    if all.iter().any(|known| known == folder) {
        return Ok(false);
    }
    all.push(folder.into());
    files::write_json(&folders.state.join(GRANTS), &all).map(|()| true)
}

/// A folder that has been found to be under an allowed one.
#[derive(Debug)]
pub struct Share {
    folder: File,
    /// The folder's path, with no symbolic link in it.
    path: PathBuf,
    read_only: bool,
}

impl Share {
    /// Opens the folder of a mount, if it is under one of `allowed`.
    ///
    /// A tenant must not reach any other file of the host, and may be able to create symbolic links in an allowed
    /// folder. So the folder is opened first, and the check is made on the path that the open descriptor has.
    pub fn open(mount: &Mount, allowed: &[PathBuf]) -> Result<Self> {
        use rustix::fs::{Mode, OFlags};
        let roots = Vec::from_iter(allowed.iter().filter_map(|root| root.canonicalize().ok()));
        let asked = &mount.host_path;
        // The message is the same whether the folder exists or not, so that it reveals nothing about the host.
        let refused = || {
            Error::Refused(format!("{asked} is no folder under one that the host's admin allows with --allow-mount"))
        };
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let folder = File::from(rustix::fs::open(asked, flags, Mode::empty()).map_err(|_| refused())?);
        let path = sockets::descriptor_path(folder.as_raw_fd()).read_link().doing(format_args!("find {asked}"))?;
        if !roots.iter().any(|root| path.starts_with(root)) {
            return Err(refused());
        }
        Ok(Self { folder, path, read_only: mount.read_only })
    }

    fn is_root_of(&self, process: &Process) -> bool {
        let identity = |file: std::fs::Metadata| (file.dev(), file.ino());
        let root = process.id().and_then(|id| Path::new(&format!("/proc/{id}/root")).metadata().ok());
        root.is_some_and(|root| self.folder.metadata().is_ok_and(|own| identity(own) == identity(root)))
    }

    /// Starts a virtiofsd as the process of `folder`, and returns QEMU's end of the connection to it.
    async fn serve(&self, folder: &Path) -> Result<OwnedFd> {
        files::create_folder(folder)?;
        let (socket, mut handover) = (folder.join("fs.sock"), Handover::default());
        let listener = handover.add(sockets::listen(&socket)?);
        let not_text = || Error::Refused(format!("{} is not UTF-8", self.path.display()));
        let mut arguments = vec![
            tools::VIRTIOFSD.name.into(),
            format!("--fd={listener}"),
            format!("--shared-dir={}", self.path.to_str().ok_or_else(not_text)?),
            "--sandbox=namespace".into(),
            "--modcaps=-mknod".into(),
        ];
        arguments.extend(self.read_only.then(|| "--readonly".into()));
        let spec = ProcessSpec {
            program: tools::virtiofsd(self.read_only)?,
            arguments,
            confinement: Confinement::ItsOwn,
            yields: false,
            long_time_slices: false,
        };
        Launcher::myself().launch(folder, spec, handover).await?;
        // virtiofsd has opened the path anew, and a link may have been put in it meanwhile.
        let began = Instant::now();
        loop {
            match Process::find(folder)? {
                Some(process) if self.is_root_of(&process) => return Ok(sockets::connect(&socket)?.into()),
                Some(_) if began.elapsed() < START_TIMEOUT => tokio::time::sleep(Duration::from_millis(20)).await,
                _ => break,
            }
        }
        let log = files::tail(&folder.join(launcher::LOG), 2);
        Err(Error::Refused(format!("virtiofsd does not serve {}: {log}", self.path.display())))
    }
}

impl Vm {
    fn shares(&self) -> PathBuf {
        self.folder.join("shares")
    }

    pub async fn serve_shares(&self, shares: &[Share]) -> Result<Vec<OwnedFd>> {
        self.end_shares().await?;
        let mut connections = Vec::new();
        for (index, share) in shares.iter().enumerate() {
            connections.push(share.serve(&self.shares().join(index.to_string())).await?);
        }
        Ok(connections)
    }

    /// Whether a server has ended, after which the guest hangs on its folder.
    pub fn has_lost_a_share(&self) -> Result<bool> {
        Ok(files::entries(&self.shares())?.iter().any(|folder| matches!(Process::find(folder), Ok(None))))
    }

    /// Stops the VM's virtiofsds. Those that a QEMU has connected to end with it in any case.
    pub async fn end_shares(&self) -> Result<()> {
        for folder in files::entries(&self.shares())? {
            process::stop_in(&folder).await?;
        }
        files::remove(&self.shares())
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, os::unix::fs::symlink};

    use super::*;

    #[test]
    fn neither_a_link_nor_dots_nor_a_longer_name_lead_out_of_what_is_allowed() {
        let root = tempfile::tempdir().unwrap();
        let at = |path: &str| root.path().join(path);
        ["allowed/in, it's", "allowed-not", "secret"].iter().for_each(|path| fs::create_dir_all(at(path)).unwrap());
        fs::write(at("allowed/file"), "").unwrap();
        for (target, link) in [("secret", "allowed/out"), ("allowed", "alias"), ("allowed/in, it's", "secret/in")] {
            symlink(at(target), at(link)).unwrap();
        }
        let open = |path: &str, allowed: &[PathBuf]| {
            let mount = Mount { host_path: at(path).display().to_string(), node_path: "/mnt".into(), read_only: false };
            Share::open(&mount, allowed).map(|share| files::name(&share.path)).ok()
        };
        for (path, found) in [("allowed", "allowed"), ("alias/in, it's", "in, it's"), ("secret/in", "in, it's")] {
            assert_eq!(open(path, &[at("alias")]).as_deref(), Some(found));
            assert_eq!(open(path, &[]), None);
        }
        for path in ["allowed/out", "allowed/../secret", "allowed-not", "allowed/file", "allowed/missing", ""] {
            assert_eq!(open(path, &[at("alias")]), None, "{path}");
        }
    }
}
