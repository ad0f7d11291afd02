//! Where things are kept: the state folder for what must last, the cache folder for what can be made again.

use std::path::{Path, PathBuf};

use rustix::{
    fs::{Access, StatVfsMountFlags},
    io::Errno,
};

use super::{Context, Error, Result, files};
use crate::api::{
    ids::{self, HostName},
    names::SOCKET_DIRS_FOLDER,
};

/// The version of the state folder's layout, as written to its file `format`.
const FORMAT: &str = "2";
/// Format 1 is the same layout. The first release wrote it until the folder held a VM's saved memory.
const READABLE_FORMATS: [&str; 2] = ["1", FORMAT];

#[derive(Clone, Debug)]
pub struct Folders {
    pub state: PathBuf,
    pub cache: PathBuf,
}

/// The state or cache folder, for checking what its file system allows. It need not exist yet.
pub struct Folder<'a> {
    path: &'a Path,
    /// `state` or `cache`.
    kind: &'static str,
}

impl Folder<'_> {
    fn nearest_existing(&self) -> &Path {
        self.path.ancestors().find(|path| path.exists()).unwrap_or(self.path)
    }

    fn refuse(&self, cause: &str) -> Result<()> {
        let (kind, path) = (self.kind, self.path.display());
        Err(Error::Refused(format!("the {kind} folder {path} {cause}; choose another --{kind}-dir")))
    }

    /// Checks that this user may write to the folder. The check writes nothing, so it passes on a full disk.
    pub fn require_writable(&self) -> Result<()> {
        let existing = self.nearest_existing();
        match rustix::fs::access(existing, Access::WRITE_OK | Access::EXEC_OK) {
            Err(Errno::ROFS) => self.refuse("is on a read-only file system"),
            Err(Errno::ACCESS | Errno::PERM) => {
                self.refuse(&format!("cannot be used, since this user may not write to {}", existing.display()))
            }
            checked => checked.doing(format_args!("inspect {}", existing.display())),
        }
    }

    /// Checks that programs can run from the folder.
    /// The embedded host API's programs run from the state folder, and an image build's from the cache folder.
    pub fn require_executable(&self) -> Result<()> {
        let existing = self.nearest_existing();
        let mount = rustix::fs::statvfs(existing).doing(format_args!("inspect {}", existing.display()))?;
        if mount.f_flag.contains(StatVfsMountFlags::NOEXEC) {
            return self.refuse("is on a file system that is mounted noexec, and nestkube runs programs from it");
        }
        Ok(())
    }
}

/// The directories that hold nestkube's state folder and its cache folder by default: the system's for root, and the
/// XDG base directories for any other user.
fn base_directories(is_root: bool) -> (Option<PathBuf>, Option<PathBuf>) {
    if is_root { (Some("/var/lib".into()), Some("/var/cache".into())) } else { (dirs::state_dir(), dirs::cache_dir()) }
}

/// The folder that the user gave, or else nestkube's folder in `base`, as an absolute path.
fn given_or_default(given: Option<PathBuf>, base: Option<PathBuf>) -> Result<PathBuf> {
    let Some(folder) = given.or_else(|| base.map(|base| base.join("nestkube"))) else {
        return Err(Error::Refused("HOME is not set; give --state-dir and --cache-dir".into()));
    };
    std::path::absolute(&folder).doing(format_args!("find {}", folder.display()))
}

impl Folders {
    /// Takes the values of `--state-dir` and `--cache-dir`, and fills in the defaults.
    pub fn choose(state: Option<PathBuf>, cache: Option<PathBuf>) -> Result<Self> {
        let (state_base, cache_base) = base_directories(rustix::process::geteuid().is_root());
        Ok(Self { state: given_or_default(state, state_base)?, cache: given_or_default(cache, cache_base)? })
    }

    pub fn state_folder(&self) -> Folder<'_> {
        Folder { path: &self.state, kind: "state" }
    }

    pub fn cache_folder(&self) -> Folder<'_> {
        Folder { path: &self.cache, kind: "cache" }
    }

    /// Creates the state folder, or checks that it is writable and that this release can read it.
    pub fn open_state(&self) -> Result<()> {
        self.state_folder().require_writable()?;
        files::create_folder(&self.state)?;
        let path = self.state.join("format");
        match files::read(&path)? {
            None => files::write(&path, format!("{FORMAT}\n")),
            Some(found) if READABLE_FORMATS.contains(&found.trim()) => Ok(()),
            Some(found) => Err(Error::Refused(format!(
                "the state folder {} has format {:?}, and this release reads up to format {FORMAT}; \
                 upgrade nestkube, or choose another --state-dir",
                self.state.display(),
                found.trim()
            ))),
        }
    }

    /// The name of this installation's `VMHost`. It has a random part, so that two state folders never share one.
    pub fn host_name(&self) -> Result<HostName> {
        let path = self.state.join("host-name");
        if let Some(name) = files::read(&path)? {
            return Ok(name.trim().into());
        }
        // The first label of the machine's name, as far as an object's name can hold it.
        let machine = rustix::system::uname().nodename().to_string_lossy().to_ascii_lowercase();
        let machine: String = machine.chars().take_while(|c| c.is_ascii_alphanumeric() || *c == '-').take(32).collect();
        let name = format!("{}-{}", machine.trim_matches('-'), ids::random(3)).trim_start_matches('-').to_owned();
        files::write(&path, format!("{name}\n"))?;
        Ok(name.into())
    }

    pub fn host_kubeconfig(&self) -> PathBuf {
        self.state.join("host.kubeconfig")
    }

    /// The kubectl that nestkube provides for users who have none.
    pub fn kubectl(&self) -> PathBuf {
        self.state.join("bin/kubectl")
    }

    pub fn host_api(&self) -> PathBuf {
        self.state.join("host-api")
    }

    /// The embedded etcd's data folder.
    pub fn etcd(&self) -> PathBuf {
        self.host_api().join("etcd")
    }

    pub fn etcd_database(&self) -> PathBuf {
        self.etcd().join("member/snap/db")
    }

    /// The folder of the `serve` process: its lock, log and address.
    pub fn serve(&self) -> PathBuf {
        self.state.join("serve")
    }

    pub fn agent(&self) -> PathBuf {
        self.state.join("agent")
    }

    /// One folder for each VM, named by its NodeVM's UID.
    pub fn vms(&self) -> PathBuf {
        self.state.join("vms")
    }

    /// One folder for each snapshot, named by its HostSnapshot's UID.
    pub fn snapshots(&self) -> PathBuf {
        self.state.join("snapshots")
    }

    /// One folder for each snapshot that is being packed or unpacked.
    pub fn transfers(&self) -> PathBuf {
        self.state.join("transfers")
    }

    /// On a Node: one folder for each cluster, named by its UID, with its Pods' [socket
    /// directories](super::socket_dir).
    pub fn socket_dirs(&self) -> PathBuf {
        self.state.join(SOCKET_DIRS_FOLDER)
    }

    /// One folder for each gateway, named by its cluster's UID.
    pub fn sites(&self) -> PathBuf {
        self.state.join("sites")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A test cannot safely change its own environment, so this one runs itself again for each case.
    #[test]
    fn a_users_folders_follow_the_xdg_variables_and_roots_do_not() {
        let folders = |is_root| {
            let (state, cache) = base_directories(is_root);
            [state, cache].map(|base| given_or_default(None, base).unwrap().display().to_string()).join(" ")
        };
        if std::env::var_os("PRINT_FOLDERS").is_some() {
            return println!("user: {}, root: {}.", folders(false), folders(true));
        }
        let in_home = "/home/ann/.local/state/nestkube /home/ann/.cache/nestkube";
        for (state, cache, expected) in
            [("/s", "/c", "/s/nestkube /c/nestkube"), ("", "", in_home), ("s", "c", in_home)]
        {
            let mut command = std::process::Command::new(std::env::current_exe().unwrap());
            command.args(["--nocapture", "a_users_folders_follow_the_xdg_variables"]).env("PRINT_FOLDERS", "1");
            command.env("HOME", "/home/ann").env("XDG_STATE_HOME", state).env("XDG_CACHE_HOME", cache);
            let printed = crate::host::program::run(&mut command, "").unwrap();
            let expected = format!("user: {expected}, root: /var/lib/nestkube /var/cache/nestkube.");
            assert!(printed.contains(&expected), "{printed}");
        }
    }

    #[test]
    fn a_state_folder_of_a_later_release_is_refused_and_left_alone() {
        let folder = tempfile::tempdir().unwrap();
        let folders = Folders { state: folder.path().into(), cache: folder.path().into() };
        folders.open_state().unwrap();
        std::fs::write(folder.path().join("format"), "1\n").unwrap();
        folders.open_state().unwrap();
        assert_eq!(folders.host_name().unwrap(), folders.host_name().unwrap());
        std::fs::write(folder.path().join("format"), "3\n").unwrap();
        assert!(folders.open_state().unwrap_err().to_string().contains("upgrade nestkube"));
        assert_eq!(std::fs::read_to_string(folder.path().join("format")).unwrap(), "3\n");
    }
}
