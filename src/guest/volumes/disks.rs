//! The file systems of volumes. Each is an ext4 in a file of the volume's size, so that it can neither take more nor
//! be denied what it was promised.
//!
//! ```text
//! disks/NAME.ext4      the file system, with all its blocks allocated
//! disks/NAME.new       exists until the volume is known to have a PersistentVolume
//! volumes/NAME         where it is mounted
//! volumes/NAME/data    what pods get
//! ```
//!
//! `data` exists only while the file system is mounted. So a volume that has lost its file does not mount in a pod,
//! instead of passing for an empty one.

use std::{
    fs::{self, File, Permissions},
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    process::Command,
};

use rustix::fs::FallocateFlags;

use super::{Context, Node, Result, fail, node};

pub const MIB: u64 = 1 << 20;
/// What stays free on a data disk, for loaded images and the registry.
const DATA_DISK_RESERVE: u64 = 512 * MIB;
/// A fifth of a root disk stays free. With less than 15%, the kubelet evicts pods.
const ROOT_DISK_RESERVE_SHARE: u64 = 5;

pub struct Disks<'a> {
    pub node: &'a Node,
    /// A path of the node.
    pub folder: &'static str,
}

fn device_of(path: &Path) -> Result<u64> {
    fs::metadata(path).map(|metadata| metadata.dev()).doing(format_args!("look at {}", path.display()))
}

fn is_mounted(folder: &Path) -> Result<bool> {
    Ok(folder.exists() && device_of(folder)? != device_of(&folder.join(".."))?)
}

fn allocate(path: &Path, bytes: u64) -> Result {
    let file = File::options().write(true).create(true).truncate(false).open(path);
    let allocated = file.and_then(|file| {
        rustix::fs::fallocate(&file, FallocateFlags::empty(), 0, bytes)?;
        file.sync_all()
    });
    allocated.doing(format_args!("allocate {}", path.display()))
}

impl Disks<'_> {
    fn files(&self) -> PathBuf {
        self.node.path(self.folder).join("disks")
    }

    fn file(&self, name: &str) -> PathBuf {
        self.files().join(format!("{name}.ext4"))
    }

    fn new_marker(&self, name: &str) -> PathBuf {
        self.files().join(format!("{name}.new"))
    }

    fn names_with(&self, suffix: &str) -> Result<Vec<String>> {
        let files = if self.files().exists() { node::entries(&self.files())? } else { Vec::new() };
        Ok(files.iter().filter_map(|file| Some(file.file_name()?.to_str()?.strip_suffix(suffix)?.into())).collect())
    }

    pub fn has(&self, name: &str) -> bool {
        self.file(name).exists()
    }

    /// The volumes that were created, but not yet [confirmed](Self::confirm).
    pub fn unconfirmed(&self) -> Result<Vec<String>> {
        self.names_with(".new")
    }

    /// Records that the volume has a PersistentVolume, and so may get data.
    pub fn confirm(&self, name: &str) -> Result {
        node::remove_file(&self.new_marker(name))?;
        node::flush(&self.files())
    }

    fn mount_point(&self, name: &str) -> PathBuf {
        self.node.path(self.folder).join("volumes").join(name)
    }

    /// The path that pods get, from the folder of all disks.
    pub fn data_path(name: &str) -> String {
        format!("/volumes/{name}/data")
    }

    fn check_room(&self, bytes: u64) -> Result {
        let disk = rustix::fs::statvfs(self.files()).doing(format_args!("measure {}", self.folder))?;
        let (which, reserve) = match device_of(&self.files())? == device_of(&self.node.path("/"))? {
            true => ("root", disk.f_blocks * disk.f_frsize / ROOT_DISK_RESERVE_SHARE),
            false => ("data", DATA_DISK_RESERVE),
        };
        let room = (disk.f_bavail * disk.f_frsize).saturating_sub(reserve);
        if bytes > room {
            let (node, needed, room) = (self.node.name()?, bytes / MIB, room / MIB);
            return fail(format!(
                "the volume does not fit: it needs {needed}Mi more, and the {which} disk of {node} has {room}Mi left for \
                 volumes. Delete other claims, or use nodes with a larger machine.disk"
            ));
        }
        Ok(())
    }

    /// Returns once the empty volume is mounted and on the disk. It can be repeated, and never formats a file twice.
    pub fn create(&self, name: &str, bytes: u64) -> Result {
        node::create_folder(&self.files())?;
        if !self.has(name) {
            let draft = self.files().join(".draft");
            node::remove_file(&draft)?;
            self.check_room(bytes)?;
            node::write(&self.new_marker(name), "")?;
            allocate(&draft, bytes)?;
            // Discarding or zeroing would give the file's blocks back, or write them out on the host.
            let options = ["-q", "-T", "default", "-m", "0", "-E", "nodiscard,assume_storage_prezeroed=1"];
            node::run(Command::new("mkfs.ext4").args(options).arg(&draft))?;
            node::rename(&draft, &self.file(name))?;
        }
        self.mount(name)?;
        let data = self.mount_point(name).join("data");
        node::create_folder(&data)?;
        fs::set_permissions(&data, Permissions::from_mode(0o777)).doing(format_args!("open up {}", data.display()))?;
        node::flush(&data)?;
        node::flush(&self.mount_point(name))
    }

    fn mount(&self, name: &str) -> Result {
        let (file, folder) = (self.file(name), self.mount_point(name));
        if is_mounted(&folder)? {
            return Ok(());
        }
        node::create_folder(&folder)?;
        node::run(Command::new("mount").args(["-t", "ext4", "-o", "loop,noatime"]).arg(&file).arg(folder))?;
        // A file that was copied from another node has holes.
        allocate(&file, self.size(name)?)
    }

    /// Mounts every volume. One that fails does not keep the others from it.
    pub fn mount_all(&self) -> Result {
        crate::error::all(self.names_with(".ext4")?.iter().map(|name| self.mount(name)))
    }

    fn size(&self, name: &str) -> Result<u64> {
        fs::metadata(self.file(name)).map(|metadata| metadata.len()).doing(format_args!("find the data of {name}"))
    }

    /// Grows a volume while it is in use. It can be repeated.
    pub fn grow(&self, name: &str, bytes: u64) -> Result {
        self.check_room(bytes.saturating_sub(self.size(name)?))?;
        self.mount(name)?;
        allocate(&self.file(name), bytes)?;
        let mut find_device = Command::new("findmnt");
        let device = node::run(find_device.args(["--noheadings", "--output", "SOURCE"]).arg(self.mount_point(name)))?;
        node::run(Command::new("losetup").args(["--set-capacity", device.trim()]))?;
        node::run(Command::new("resize2fs").arg(device.trim())).map(drop)
    }

    /// Also deletes a volume that the first release made, which is a plain folder in place of the mount.
    pub fn delete(&self, name: &str) -> Result {
        let folder = self.mount_point(name);
        if is_mounted(&folder)? {
            // The NFS server keeps files open for a while after their last use.
            node::run(Command::new("umount").arg("--lazy").arg(&folder))?;
        }
        node::remove_file(&self.file(name))?;
        node::remove_file(&self.new_marker(name))?;
        // Unlike the standard library, rm can leave alone what someone has mounted inside the folder.
        node::run(Command::new("rm").args(["-rf", "--one-file-system"]).arg(folder)).map(drop)
    }
}
