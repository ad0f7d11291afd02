//! A VM's disk: its own overlay, on a fork's frozen layer if it has one, on the node image. No chain is longer.

use std::{fs, os::unix::fs::FileExt, path::Path};

use serde_json::json;

use super::Vm;
use crate::{
    api::units::Size,
    host::{
        Context, Error, Result, files, program,
        store::{IMAGE_DISK, NodeImage},
        tools,
    },
};

/// Where a qcow2 header has the bit that puts the data in another file.
const DATA_FILE_BIT: (u64, u8) = (79, 0b100);

impl Vm {
    pub fn disk(&self) -> std::path::PathBuf {
        self.folder.join("disk.qcow2")
    }

    /// In a snapshot, all that was written on top of the node image. A fork has a hard link to it.
    pub fn layer(&self) -> std::path::PathBuf {
        self.folder.join("layer.qcow2")
    }

    /// Makes the VM's disk, unless it has one.
    pub fn create_disk(&self, image: &NodeImage, size: Size) -> Result<()> {
        if self.disk().exists() {
            return Ok(());
        }
        let draft = self.folder.join("disk.draft");
        let below = if self.layer().exists() { self.layer() } else { image.file(IMAGE_DISK) };
        let mut create = program::command(tools::QEMU_IMG.path()?);
        create.args(["create", "-q", "-u", "-f", "qcow2", "-F", "qcow2", "-b"]).arg(below);
        program::run(create.arg(&draft).arg(size.bytes().to_string()), "")?;
        files::rename(&draft, &self.disk())
    }

    /// Gives `fork` this frozen node's layer and saved memory, and an empty disk of its own.
    pub fn lend_to(&self, fork: &Self, image: &NodeImage, size: Size) -> Result<()> {
        files::remove(&fork.saved())?;
        files::link(&self.layer(), &fork.layer())?;
        self.share_memory(fork)?;
        fork.seal()?;
        fork.create_disk(image, size)
    }

    /// Gives `copy` the disk of this VM, which must not run meanwhile. The copy is then to be [frozen](Self::freeze).
    pub fn copy_disk(&self, copy: &Self) -> Result<()> {
        fs::copy(self.disk(), copy.disk()).doing(format_args!("copy {}", self.disk().display()))?;
        if self.layer().exists() { files::link(&self.layer(), &copy.layer()) } else { Ok(()) }
    }

    /// Merges the disk and the layer under it into one new layer.
    pub fn freeze(&self, image: &NodeImage) -> Result<()> {
        let merged = self.folder.join("layer.draft");
        if self.layer().exists() {
            fs::copy(self.layer(), &merged).doing(format_args!("copy {}", self.layer().display()))?;
            files::set_mode(&merged, 0o600)?;
            [&self.disk(), &merged].into_iter().try_for_each(|file| refuse_data_file(file))?;
            // QEMU has written these headers, so the chain is spelled out and no file name is taken from them.
            let node = |file: &Path, backing| json!({"driver": "qcow2", "file": {"driver": "file", "filename": file.to_string_lossy()}, "backing": backing});
            let chain = node(&self.disk(), node(&merged, node(&image.file(IMAGE_DISK), json!(null))));
            let mut commit = program::command(tools::QEMU_IMG.path()?);
            program::run(commit.args(["commit", "-q", "-d"]).arg(format!("json:{chain}")), "")?;
            files::remove(&self.disk())?;
        } else {
            files::rename(&self.disk(), &merged)?;
        }
        files::set_mode(&merged, 0o400)?;
        files::flush(&merged)?;
        files::rename(&merged, &self.layer())
    }
}

fn refuse_data_file(disk: &Path) -> Result<()> {
    let mut byte = [0];
    files::open(disk)?.read_exact_at(&mut byte, DATA_FILE_BIT.0).doing(format_args!("read {}", disk.display()))?;
    match byte[0] & DATA_FILE_BIT.1 {
        0 => Ok(()),
        _ => Err(Error::Refused(format!("{} has been altered to refer to another file", disk.display()))),
    }
}
