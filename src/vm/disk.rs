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

/// Where a qcow2 header has the bit that puts the data in another file.
const DATA_FILE_BIT: (u64, u8) = (79, 0b100);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Role {
    Root,
    /// With its index among the user's extra disks.
    Extra(usize),
    Data,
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

    /// Gives `copy` the disks of this VM, which must not run meanwhile. The copy is then to be [frozen](Self::freeze).
    pub fn copy_disks(&self, copy: &Self, machine: &Machine) -> Result<()> {
        for (own, copy) in self.disks(machine).iter().zip(copy.disks(machine)) {
            fs::copy(own.overlay(), copy.overlay()).doing(format_args!("copy {}", own.overlay().display()))?;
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

    /// What the VM writes to.
    pub fn overlay(&self) -> PathBuf {
        self.file("disk.qcow2")
    }

    /// In a snapshot, all that was written on top of the node image. A fork has a hard link to it.
    pub fn layer(&self) -> PathBuf {
        self.file("layer.qcow2")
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
            [&self.overlay(), &merged].into_iter().try_for_each(|file| refuse_data_file(file))?;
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

fn refuse_data_file(disk: &Path) -> Result<()> {
    let mut byte = [0];
    files::open(disk)?.read_exact_at(&mut byte, DATA_FILE_BIT.0).doing(format_args!("read {}", disk.display()))?;
    if byte[0] & DATA_FILE_BIT.1 != 0 {
        return Err(Error::Refused(format!("{} has been altered to refer to another file", disk.display())));
    }
    Ok(())
}
