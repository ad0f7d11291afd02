//! Reading and writing files so that a crash leaves either the old content or the new.

use std::{
    fs::{self, DirBuilder, File, OpenOptions},
    io::{ErrorKind, Read, Seek, SeekFrom, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
};

use serde::{Serialize, de::DeserializeOwned};

use super::{Context, Result};

const TAIL_BYTES: u64 = 256 << 10;

/// Creates a folder and its parents, with access for the owner only.
pub fn create_folder(path: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).doing(format_args!("create {}", path.display()))
}

pub fn set_mode(path: &Path, mode: u32) -> Result<()> {
    fs::set_permissions(path, fs::Permissions::from_mode(mode))
        .doing(format_args!("set the mode of {}", path.display()))
}

/// Removes a file or a whole folder, if it is there.
pub fn remove(path: &Path) -> Result<()> {
    let removed = if path.is_dir() && !path.is_symlink() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
    match removed {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed.doing(format_args!("remove {}", path.display())),
    }
}

/// Renames `from`, and returns once the new name is on disk.
pub fn rename(from: &Path, to: &Path) -> Result<()> {
    let renamed = fs::rename(from, to).and_then(|()| File::open(to.parent().unwrap_or(to))?.sync_all());
    renamed.doing(format_args!("move {} to {}", from.display(), to.display()))
}

/// Returns once the file's content is on disk.
pub fn flush(path: &Path) -> Result<()> {
    open(path)?.sync_all().doing(format_args!("write {}", path.display()))
}

/// Makes `to` a hard link to `from`, replacing what was there. Use it only for files that never change.
pub fn link(from: &Path, to: &Path) -> Result<()> {
    remove(to)?;
    fs::hard_link(from, to).doing(format_args!("link {} to {}", from.display(), to.display()))
}

/// The bytes that a file, or a folder with all its contents, takes on disk.
pub fn space_of(path: &Path) -> u64 {
    let below: u64 = entries(path).unwrap_or_default().iter().map(|entry| space_of(entry)).sum();
    below + path.symlink_metadata().map_or(0, |file| std::os::unix::fs::MetadataExt::blocks(&file) * 512)
}

/// Replaces a file atomically, and returns once it is on disk. Only the owner can read it.
pub fn write(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    let folder = path.parent().unwrap_or(path);
    let written = tempfile::NamedTempFile::new_in(folder).and_then(|mut draft| {
        draft.write_all(content.as_ref())?;
        draft.as_file().sync_all()?;
        draft.persist(path)?;
        File::open(folder)?.sync_all()
    });
    written.doing(format_args!("write {}", path.display()))
}

pub fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    write(path, serde_json::to_vec_pretty(value).doing(format_args!("encode {}", path.display()))?)
}

/// Whether the error says that there is no such path. That includes a path below a plain file.
pub fn is_absent(error: &std::io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

/// The file's text, or `None` if there is no such file.
pub fn read(path: &Path) -> Result<Option<String>> {
    match fs::read_to_string(path) {
        Err(error) if is_absent(&error) => Ok(None),
        text => text.map(Some).doing(format_args!("read {}", path.display())),
    }
}

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    read(path)?.map(|text| serde_json::from_str(&text).doing(format_args!("read {}", path.display()))).transpose()
}

pub fn open(path: &Path) -> Result<File> {
    File::open(path).doing(format_args!("open {}", path.display()))
}

pub fn open_to_write(path: &Path) -> Result<File> {
    File::options().read(true).write(true).open(path).doing(format_args!("open {}", path.display()))
}

/// Opens a log for appending.
pub fn append(path: &Path) -> Result<File> {
    OpenOptions::new().create(true).append(true).mode(0o600).open(path).doing(format_args!("open {}", path.display()))
}

/// The entries of a folder, sorted, without hidden ones. A missing folder has none.
pub fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let listed = match fs::read_dir(folder) {
        Err(error) if is_absent(&error) => return Ok(Vec::new()),
        listed => listed.and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect()),
    };
    let mut paths: Vec<PathBuf> = listed.doing(format_args!("list {}", folder.display()))?;
    paths.retain(|path| !name(path).starts_with('.'));
    paths.sort();
    Ok(paths)
}

/// The [`entries`] that are folders.
pub fn subfolders(folder: &Path) -> Result<Vec<PathBuf>> {
    Ok(entries(folder)?.into_iter().filter(|entry| entry.is_dir()).collect())
}

pub fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// The last `count` lines of `text` that are not blank, without control characters.
pub fn last_lines(text: &str, count: usize) -> String {
    let mut lines: Vec<&str> = text.lines().rev().filter(|line| !line.trim().is_empty()).take(count).collect();
    lines.reverse();
    lines.join("\n").replace(|c: char| c.is_control() && c != '\n' && c != '\t', "")
}

/// The end of a log, for an error message. A log that cannot be read has no lines.
pub fn tail(path: &Path, count: usize) -> String {
    let mut bytes = Vec::new();
    let _ = File::open(path).and_then(|mut file| {
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL_BYTES)))?;
        file.read_to_end(&mut bytes)
    });
    last_lines(&String::from_utf8_lossy(&bytes), count)
}

/// Cuts a log down to its last lines once it exceeds `max_bytes`. Another process may be appending to it.
pub fn trim_log(path: &Path, max_bytes: u64) -> Result<()> {
    if fs::metadata(path).is_ok_and(|log| log.len() > max_bytes) {
        let end = tail(path, 1000) + "\n";
        let mut log = append(path)?;
        log.set_len(0).and_then(|()| log.write_all(end.as_bytes())).doing(format_args!("trim {}", path.display()))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::process::Process;

    #[test]
    fn a_stray_file_among_folders_has_no_record_entry_or_process() {
        let root = tempfile::tempdir().unwrap();
        let (stray, vm) = (root.path().join("notes.txt"), root.path().join("vm"));
        write(&stray, "").unwrap();
        create_folder(&vm).unwrap();
        assert_eq!(read(&stray.join("vm.json")).unwrap(), None);
        assert!(entries(&stray).unwrap().is_empty() && Process::find(&stray).unwrap().is_none());
        assert_eq!(subfolders(root.path()).unwrap(), [vm]);
    }
}
