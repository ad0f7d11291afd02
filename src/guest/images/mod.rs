//! The images of `nestkube load`. The storage server stores each archive, and every node imports it from there.
//!
//! A power cut at any moment must leave each name with its old image or its new one, whole. So an import has this order:
//!
//! 1. containerd unpacks the archive under staging names, which no pod uses, and the disk is flushed.
//! 2. On the storage server, the archive enters the store by one rename.
//! 3. Each real name moves to the new image in one transaction.
//! 4. The node records that it has the archive.
//!
//! After a cut in step 1, [`recover`] removes the layers that may be damaged. After a cut past step 2, [`sync`] finds no
//! record and imports the archive again. Both run when the node boots.

mod archive;
mod containerd;
mod names;
mod registry;
mod staging;
mod store;
mod tar_file;

use std::{
    fs::File,
    io::ErrorKind,
    net::{Ipv4Addr, TcpStream},
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use super::{
    error::{self, Context, Result, fail},
    node::{self, Node, STORAGE_FOLDER, STORAGE_HOST},
};
use archive::Archive;
use staging::Staged;
use store::{Entry, Store};

const NFS_PORT: u16 = 2049;
const API_SERVER_PORT: u16 = 6443;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

/// The node's records of the store's entries that it has imported. Only one process has them at a time.
struct Imports {
    folder: PathBuf,
    _lock: File,
}

impl Imports {
    /// Waits for any other import, and cleans up after one that was interrupted.
    fn lock(node: &Node) -> Result<Self> {
        let folder = node.path("/var/lib/nestkube/images");
        node::create_folder(&folder)?;
        let lock = File::create(folder.join(".lock")).and_then(|file| file.lock().map(|()| file));
        let imports = Self { _lock: lock.doing(format_args!("lock {}", folder.display()))?, folder };
        staging::recover(node)?;
        Ok(imports)
    }

    fn has(&self, entry: &Entry) -> bool {
        self.folder.join(entry.id.to_string()).exists()
    }

    fn record(&self, entry: &Entry) -> Result {
        node::write(&self.folder.join(entry.id.to_string()), "")
    }
}

pub fn recover(node: &Node) -> Result {
    Imports::lock(node).map(drop)
}

/// On the storage server: imports and stores the archive on standard input, and prints its images' names.
/// `extra_name` is one more name for its first image.
pub fn add(node: &Node, extra_name: Option<&str>) -> Result {
    let imports = Imports::lock(node)?;
    node.serve_storage()?;
    let store = Store::at(node.path(STORAGE_FOLDER).join("images"));
    let draft = store.receive()?;
    let archive = Archive::open(&draft.archive(), extra_name)?;
    let names = archive.names();
    let staged = Staged::unpack(node, archive)?;
    let entry = draft.commit(extra_name, &names)?;
    staged.publish(&entry.names)?;
    imports.record(&entry)?;
    store.remove_superseded()?;
    entry.names.iter().for_each(|name| println!("{name}"));
    Ok(())
}

/// On any node: imports the stored archives that it lacks.
pub fn sync(node: &Node) -> Result {
    let imports = Imports::lock(node)?;
    // A node that has not begun to join has no such address, and syncs when it joins.
    let Some(server) = storage_address(node)? else { return Ok(()) };
    if !has_store(server)? {
        return Ok(());
    }
    let mount_point = node.path("/run/nestkube/images");
    mount_store(&mount_point)?;
    let imported = import_missing(node, &imports, &Store::at(mount_point.clone()));
    imported.and(node::run(Command::new("umount").arg(&mount_point)).map(drop))
}

/// An entry gives only those names that no later entry has. So the order of imports does not matter, and an entry that
/// fails does not keep the node from the others.
fn import_missing(node: &Node, imports: &Imports, store: &Store) -> Result {
    let entries = store.entries()?;
    let import = |entry: &Entry| {
        let names = entry.current_names(&entries);
        if !names.is_empty() {
            let archive = Archive::open(&entry.archive(), entry.extra_name()?.as_deref())?;
            Staged::unpack(node, archive)?.publish(&names)?;
        }
        imports.record(entry)
    };
    error::all(entries.iter().filter(|entry| !imports.has(entry)).map(import))
}

fn storage_address(node: &Node) -> Result<Option<Ipv4Addr>> {
    let hosts = node::read(&node.path("/etc/hosts"))?;
    Ok(hosts.lines().find_map(|line| line.strip_suffix(STORAGE_HOST)?.trim().parse().ok()))
}

/// A storage server that has booted as far as its API server, and serves no NFS, has never been given an image.
fn has_store(server: Ipv4Addr) -> Result<bool> {
    let connect = |port: u16| TcpStream::connect_timeout(&(server, port).into(), CONNECT_TIMEOUT);
    match connect(NFS_PORT) {
        Err(error) if error.kind() == ErrorKind::ConnectionRefused && connect(API_SERVER_PORT).is_ok() => Ok(false),
        connected => connected.map(|_| true).doing(format_args!("reach the NFS server of {STORAGE_HOST}")),
    }
}

fn mount_store(mount_point: &Path) -> Result {
    node::create_folder(mount_point)?;
    // A sync that was killed has left its mount.
    if node::run(Command::new("mountpoint").arg(mount_point)).is_ok() {
        return Ok(());
    }
    let source = format!("{STORAGE_HOST}:/images");
    node::run(Command::new("mount").args(["-t", "nfs4", "-o", "ro,soft,noac", &source]).arg(mount_point)).map(drop)
}
