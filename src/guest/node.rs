//! The node's files and programs.

use std::{
    fs::{self, File},
    io::{ErrorKind, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use super::error::{Context, Result, fail};

/// The name by which every node reaches the node that serves volumes and images. It is in /etc/hosts.
pub const STORAGE_HOST: &str = "storage.nestkube.internal";
/// What that node exports by NFS.
pub const STORAGE_FOLDER: &str = "/srv/nestkube";

#[derive(Clone)]
pub struct Node {
    root: PathBuf,
}

impl Node {
    pub fn at(root: &str) -> Self {
        Self { root: root.into() }
    }

    /// Where an absolute path of the node is.
    pub fn path(&self, path: &str) -> PathBuf {
        self.root.join(path.trim_start_matches('/'))
    }

    /// The name of its Node, which is its host name.
    pub fn name(&self) -> Result<String> {
        Ok(read(&self.path("/proc/sys/kernel/hostname"))?.trim().into())
    }

    /// Starts the NFS server, unless it runs.
    pub fn serve_storage(&self) -> Result {
        run(&mut Command::new(self.path("/usr/lib/nestkube/serve-storage"))).map(drop)
    }
}

pub fn read(path: &Path) -> Result<String> {
    fs::read_to_string(path).doing(format_args!("read {}", path.display()))
}

/// Replaces a file by one that only root can read, so that a power cut leaves either its old content or the new.
pub fn write(path: &Path, content: &str) -> Result {
    // The kubelet ignores a file among its manifests whose name starts with a dot.
    let draft = path.with_file_name(format!(".{}.new", path.file_name().unwrap_or_default().display()));
    let written =
        File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft).and_then(|mut file| {
            file.write_all(content.as_bytes())?;
            file.sync_all()
        });
    written.doing(format_args!("write {}", path.display()))?;
    rename(&draft, path)
}

/// Renames a file or folder within its folder, and returns when the disk has the new name.
pub fn rename(from: &Path, to: &Path) -> Result {
    fs::rename(from, to).doing(format_args!("rename {} to {}", from.display(), to.display()))?;
    to.parent().map_or(Ok(()), flush)
}

/// Returns when the disk has a file's content, or a folder's entries.
pub fn flush(path: &Path) -> Result {
    File::open(path).and_then(|file| file.sync_all()).doing(format_args!("flush {}", path.display()))
}

pub fn create_folder(path: &Path) -> Result {
    fs::create_dir_all(path).doing(format_args!("create {}", path.display()))
}

pub fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let listed = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    listed.doing(format_args!("list {}", folder.display()))
}

/// Removes a folder with all that is in it, if it exists.
pub fn remove_folder(path: &Path) -> Result {
    unless_missing(path, fs::remove_dir_all(path))
}

/// Removes a file, if it exists.
pub fn remove_file(path: &Path) -> Result {
    unless_missing(path, fs::remove_file(path))
}

fn unless_missing(path: &Path, removed: std::io::Result<()>) -> Result {
    match removed {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed.doing(format_args!("remove {}", path.display())),
    }
}

/// Runs a program to its end, and returns what it printed.
pub fn run(command: &mut Command) -> Result<String> {
    let child = spawn(command.stdin(Stdio::null()).stdout(Stdio::piped()))?;
    wait(command, child)
}

/// Starts a program whose standard error is kept for [`wait`].
pub fn spawn(command: &mut Command) -> Result<Child> {
    command.stderr(Stdio::piped()).spawn().doing(format_args!("run {}", command.get_program().display()))
}

/// Returns what the program printed. If it fails, the error has its standard error.
pub fn wait(command: &Command, child: Child) -> Result<String> {
    let program = command.get_program().display();
    let output = child.wait_with_output().doing(format_args!("wait for {program}"))?;
    if !output.status.success() {
        return fail(format!(
            "{program} failed ({}): {}",
            output.status,
            String::from_utf8_lossy(&output.stderr).trim()
        ));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
