//! Reading the files of a tar archive where they are, without unpacking it.

use std::{
    collections::BTreeMap,
    fs::File,
    io,
    ops::Range,
    os::unix::fs::FileExt,
    path::{Component, Path, PathBuf},
};

use super::{Context, Result, fail};

const CHUNK_BYTES: u64 = 1 << 20;

/// The bytes of an archive that are one file's content.
pub type Extent = Range<u64>;

pub struct TarFile {
    file: File,
    extents: BTreeMap<PathBuf, Extent>,
    /// Where the archive's last file ends.
    pub length: u64,
}

/// `path` without `.` and `..`.
fn normalize(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for part in path.components() {
        match part {
            Component::Normal(name) => normal.push(name),
            Component::ParentDir => drop(normal.pop()),
            _ => {}
        }
    }
    normal
}

/// A Docker archive holds a layer once, and has symbolic links in its other places.
fn list(file: &File) -> io::Result<BTreeMap<PathBuf, Extent>> {
    let (mut extents, mut links) = (BTreeMap::new(), Vec::new());
    for entry in tar::Archive::new(file).entries_with_seek()? {
        let entry = entry?;
        let (path, kind) = (normalize(&entry.path()?), entry.header().entry_type());
        if kind.is_file() {
            extents.insert(path, entry.raw_file_position()..entry.raw_file_position() + entry.size());
        } else if let Some(target) = entry.link_name()? {
            let target = if kind.is_symlink() { path.with_file_name(target.as_ref()) } else { target.into() };
            links.push((path, normalize(&target)));
        }
    }
    for (path, target) in links {
        extents.extend(extents.get(&target).cloned().map(|extent| (path, extent)));
    }
    Ok(extents)
}

impl TarFile {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).doing(format_args!("open {}", path.display()))?;
        let extents = list(&file).doing("read the archive as a plain or gzipped tar file")?;
        let length = extents.values().map(|extent| extent.end).max().unwrap_or_default();
        if length > file.metadata().doing("measure the archive")?.len() {
            return fail("the archive was cut short");
        }
        Ok(Self { file, extents, length })
    }

    pub fn has(&self, name: &str) -> bool {
        self.find(name).is_ok()
    }

    pub fn find(&self, name: &str) -> Result<Extent> {
        let found = self.extents.get(&normalize(Path::new(name))).cloned();
        found.map_or_else(|| fail(format!("the archive lacks the file {name}")), Ok)
    }

    pub fn read(&self, extent: Extent) -> io::Result<Vec<u8>> {
        let mut content = vec![0; (extent.end - extent.start) as usize];
        self.file.read_exact_at(&mut content, extent.start).map(|()| content)
    }
}

/// `extent` in pieces that are small enough to read into memory.
pub fn chunks(extent: Extent) -> impl Iterator<Item = Extent> {
    let end = extent.end;
    extent.step_by(CHUNK_BYTES as usize).map(move |start| start..end.min(start + CHUNK_BYTES))
}
