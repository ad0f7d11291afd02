//! A VM's disks. Each is an overlay, on a fork's frozen layer if it has one, and the root disk on the node image.
//! No chain is longer.

use std::{
    fs,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use serde_json::json;

use super::Vm;
use crate::{
    api::{machine::Machine, units::Size},
    host::{
        Context, Error, Result, files, program,
        store::{IMAGE_DISK, NodeImage},
        tools,
    },
};

const QCOW2_VERSION_3: &[u8] = b"QFI\xfb\0\0\0\x03";
/// Where a qcow2 header has the offset and the length of its backing file's name.
const BACKING_NAME_AT: u64 = 8;
const DISK_SIZE_AT: usize = 24;
/// Where it has the bit that puts the data in another file.
const DATA_FILE_BIT: (usize, u8) = (79, 0b100);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Role {
    Root,
    /// With its index among the user's extra disks.
    Extra(usize),
    Data,
}

impl Role {
    /// The name by which QEMU knows the disk.
    pub(super) fn node_name(self) -> String {
        match self {
            Self::Root => "root".into(),
            Self::Extra(index) => format!("extra{index}"),
            Self::Data => "data".into(),
        }
    }
}

/// One of the disks in a VM's folder.
#[derive(Clone, Debug)]
pub struct Disk {
    folder: PathBuf,
    role: Role,
    size: Size,
}

impl Vm {
    /// The root disk, the extra ones, and then the data disk.
    pub fn disks(&self, machine: &Machine) -> Vec<Disk> {
        let extra =
            machine.equipment.extra_disks.iter().enumerate().map(|(index, disk)| (Role::Extra(index), disk.size));
        let all = [(Role::Root, machine.disk)]
            .into_iter()
            .chain(extra)
            .chain(machine.data_disk.map(|size| (Role::Data, size)));
        all.map(|(role, size)| Disk { folder: self.folder.clone(), role, size }).collect()
    }

    /// Makes those of the VM's disks that it lacks.
    pub fn create_disks(&self, image: &NodeImage, machine: &Machine) -> Result<()> {
        self.disks(machine).iter().try_for_each(|disk| disk.create(image))
    }

    /// Gives `fork` this frozen node's layers and saved memory, and empty disks of its own.
    pub fn lend_to(&self, fork: &Self, image: &NodeImage, machine: &Machine) -> Result<()> {
        files::remove(&fork.saved())?;
        for (own, lent) in self.disks(machine).iter().zip(fork.disks(machine)) {
            files::link(&own.layer(), &lent.layer())?;
        }
        self.share_memory(fork)?;
        fork.seal()?;
        fork.create_disks(image, machine)
    }

    /// Gives `copy` this VM's layers, and the overlays of `overlays`: the VM itself if it does not run, or else its
    /// [mirrored](Self::mirrored) ones. The copy is then to be [frozen](Self::freeze).
    ///
    /// Mirrored overlays are copied too, and not moved. A guest that has taken over its QEMU could still have them open,
    /// and change them after they were checked.
    pub fn copy_disks(&self, overlays: &Self, copy: &Self, machine: &Machine) -> Result<()> {
        for ((own, source), copy) in self.disks(machine).iter().zip(overlays.disks(machine)).zip(copy.disks(machine)) {
            fs::copy(source.overlay(), copy.overlay()).doing(format_args!("copy {}", source.overlay().display()))?;
            if own.layer().exists() {
                files::link(&own.layer(), &copy.layer())?;
            }
        }
        Ok(())
    }

    pub fn freeze(&self, image: &NodeImage, machine: &Machine) -> Result<()> {
        self.disks(machine).iter().try_for_each(|disk| disk.freeze(image))
    }
}

impl Disk {
    fn file(&self, name: &str) -> PathBuf {
        self.folder.join(match self.role {
            Role::Root => name.into(),
            Role::Extra(index) => format!("extra-{index}-{name}"),
            Role::Data => format!("data-{name}"),
        })
    }

    pub(super) fn node_name(&self) -> String {
        self.role.node_name()
    }

    /// What the VM writes to.
    pub fn overlay(&self) -> PathBuf {
        self.file("disk.qcow2")
    }

    /// In a snapshot, all that was written on top of the node image. A fork has a hard link to it.
    pub fn layer(&self) -> PathBuf {
        self.file("layer.qcow2")
    }

    /// The most that the layer's file can be long: the disk when it is full, and ample room for qcow2's tables.
    pub fn max_layer_bytes(&self) -> u64 {
        2 * self.size.bytes() + Size::from_mib(64).bytes()
    }

    /// Checks a layer that has come from another host, and removes the name of its backing file there.
    pub fn adopt_layer(&self) -> Result<()> {
        let layer = self.layer();
        if check_header(&layer)? != self.size.bytes() {
            return Err(Error::Refused(format!("{} is not a disk of {}", files::name(&layer), self.size)));
        }
        let cleared = files::open_to_write(&layer)?.write_all_at(&[0; 12], BACKING_NAME_AT);
        cleared.doing(format_args!("write {}", layer.display()))?;
        files::set_mode(&layer, 0o400)
    }

    fn base(&self, image: &NodeImage) -> Option<PathBuf> {
        (self.role == Role::Root).then(|| image.file(IMAGE_DISK))
    }

    /// The files under the overlay, from the top.
    pub(super) fn below(&self, image: &NodeImage) -> Vec<PathBuf> {
        Some(self.layer()).filter(|layer| layer.exists()).into_iter().chain(self.base(image)).collect()
    }

    fn create(&self, image: &NodeImage) -> Result<()> {
        if self.overlay().exists() {
            return Ok(());
        }
        let (draft, mut create) = (self.file("disk.draft"), program::command(tools::QEMU_IMG.path()?));
        create.args(["create", "-q", "-f", "qcow2"]);
        if let Some(below) = self.below(image).first() {
            create.args(["-u", "-F", "qcow2", "-b"]).arg(below);
        }
        program::run(create.arg(&draft).arg(self.size.bytes().to_string()), "")?;
        files::rename(&draft, &self.overlay())
    }

    /// Merges the overlay and the layer under it into one new layer.
    fn freeze(&self, image: &NodeImage) -> Result<()> {
        let merged = self.file("layer.draft");
        if self.layer().exists() {
            fs::copy(self.layer(), &merged).doing(format_args!("copy {}", self.layer().display()))?;
            files::set_mode(&merged, 0o600)?;
            for file in [self.overlay(), merged.clone()].into_iter().chain(self.base(image)) {
                check_header(&file)?;
            }
            // A guest that took over its QEMU could have put any path of the host into these headers, and qemu-img is
            // not confined. So the chain is spelled out, and no file name is taken from them.
            let node = |file: &Path, backing| json!({"driver": "qcow2", "file": {"driver": "file", "filename": file.to_string_lossy()}, "backing": backing});
            let chain =
                node(&self.overlay(), node(&merged, json!(self.base(image).map(|base| node(&base, json!(null))))));
            let mut commit = program::command(tools::QEMU_IMG.path()?);
            program::run(commit.args(["commit", "-q", "-d"]).arg(format!("json:{chain}")), "")?;
            files::remove(&self.overlay())?;
        } else {
            files::rename(&self.overlay(), &merged)?;
        }
        files::set_mode(&merged, 0o400)?;
        files::flush(&merged)?;
        files::rename(&merged, &self.layer())
    }
}

/// Refuses all but a qcow2 file that holds its own data. Returns the size of its disk.
pub fn check_header(disk: &Path) -> Result<u64> {
    let mut header = [0; DATA_FILE_BIT.0 + 1];
    let is_whole = files::open(disk)?.read_exact_at(&mut header, 0).is_ok();
    if !is_whole || !header.starts_with(QCOW2_VERSION_3) {
        return Err(Error::Refused(format!("{} is not a qcow2 file", files::name(disk))));
    }
    if header[DATA_FILE_BIT.0] & DATA_FILE_BIT.1 != 0 {
        return Err(Error::Refused(format!("{} has been altered to refer to another file", files::name(disk))));
    }
    Ok(u64::from_be_bytes(std::array::from_fn(|index| header[DISK_SIZE_AT + index])))
}
