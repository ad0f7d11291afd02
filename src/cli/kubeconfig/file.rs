//! Changing the user's own kubeconfig file, beside kubectl and other writers.

use std::{
    fs::{self, File},
    io::{self, ErrorKind},
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::{Path, PathBuf},
    time::Duration,
};

use backon::{BlockingRetryable, ConstantBuilder};

use crate::{
    cli::{Result, fail},
    host::{Context, files},
};

const LOCK_TIMEOUT: Duration = Duration::from_secs(15);
const LOCK_POLL: Duration = Duration::from_millis(20);

/// kubectl's lock on a kubeconfig: a file beside it, which exists for as long as the lock is held.
struct Lock(PathBuf);

impl Lock {
    fn take(kubeconfig: &Path) -> Result<Self> {
        let path = kubeconfig.with_added_extension("lock");
        let is_held = |error: &io::Error| error.kind() == ErrorKind::AlreadyExists;
        let tries = LOCK_TIMEOUT.div_duration_f32(LOCK_POLL) as usize;
        let pauses = ConstantBuilder::new().with_delay(LOCK_POLL).with_max_times(tries);
        match (|| File::create_new(&path)).retry(pauses).when(is_held).call() {
            Ok(_) => Ok(Self(path)),
            Err(error) if is_held(&error) => {
                let (path, seconds) = (path.display(), LOCK_TIMEOUT.as_secs());
                fail(format!("{path} has been held for {seconds} s; remove it if no kubectl is running"))
            }
            Err(error) => fail(format!("cannot create {}: {error}", path.display())),
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

/// Replaces the file's text by what `change` makes of it. A missing file is created, for its owner alone.
pub fn edit(path: &Path, change: impl FnOnce(&str) -> Result<String, String>) -> Result {
    if path.exists() && !path.is_file() {
        return fail(format!("{} is not a regular file; set KUBECONFIG to one", path.display()));
    }
    files::create_folder(path.parent().unwrap_or(path))?;
    let _lock = Lock::take(path)?;
    let old = files::read(path)?.unwrap_or_default();
    let new = change(&old).or_else(|cause| fail(format!("{} was not changed: {cause}", path.display())))?;
    Ok(overwrite(path, old.len(), &new).doing(format_args!("write {}", path.display()))?)
}

/// Writes in place, as kubectl does, so that the file keeps its owner, mode, ACL and links, and may be a mount.
fn overwrite(path: &Path, old_length: usize, new: &str) -> io::Result<()> {
    let file = File::options().write(true).create(true).truncate(false).mode(0o600).open(path)?;
    // The file first grows by blank lines, so that a full disk fails before any of its text is overwritten.
    file.write_all_at("\n".repeat(new.len().saturating_sub(old_length)).as_bytes(), old_length as u64)?;
    file.sync_all()?;
    // Shorter text is padded with blank lines, so that the file is valid before it is truncated too.
    let padding = "\n".repeat(old_length.saturating_sub(new.len()));
    file.write_all_at(format!("{new}{padding}").as_bytes(), 0)?;
    file.set_len(new.len() as u64)?;
    file.sync_all()
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{FileTypeExt, MetadataExt, symlink};

    use rustix::fs::{CWD, FileType, Mode, mknodat};

    use super::*;

    #[test]
    fn an_edit_keeps_the_file_itself_with_its_mode_and_its_links() {
        let folder = tempfile::tempdir().unwrap();
        let [file, link] = ["file", "link"].map(|name| folder.path().join(name));
        edit(&file, |_| Ok("a long text".into())).unwrap();
        assert_eq!(file.metadata().unwrap().mode() & 0o777, 0o600);
        files::set_mode(&file, 0o640).unwrap();
        symlink(&file, &link).unwrap();
        // The same inode means the same owner.
        let identity = || file.metadata().map(|it| (it.ino(), it.mode())).unwrap();
        let before = identity();
        edit(&link, |text| Ok(text.replace("long ", ""))).unwrap();
        assert!(edit(&link, |_| Err("no".into())).unwrap_err().to_string().contains("was not changed"));
        assert_eq!((fs::read_to_string(&file).unwrap().as_str(), identity()), ("a text", before));
        assert_eq!((link.is_symlink(), files::entries(folder.path()).unwrap().len()), (true, 2));
    }

    #[test]
    fn a_file_that_is_not_regular_is_refused_and_left_unchanged() {
        let folder = tempfile::tempdir().unwrap();
        let pipe = folder.path().join("pipe");
        mknodat(CWD, &pipe, FileType::Fifo, Mode::RWXU, 0).unwrap();
        assert!(edit(&pipe, |_| Ok("a".into())).unwrap_err().to_string().contains("is not a regular file"));
        assert!(pipe.metadata().unwrap().file_type().is_fifo());
    }

    #[test]
    fn parallel_edits_wait_for_kubectls_lock_and_none_is_lost() {
        let folder = tempfile::tempdir().unwrap();
        let [file, lock] = ["my.config", "my.config.lock"].map(|name| folder.path().join(name));
        fs::write(&lock, "").unwrap();
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| edit(&file, |text| Ok(format!("{text}x"))).unwrap());
            }
            std::thread::sleep(LOCK_POLL * 5);
            assert!(!file.exists());
            fs::remove_file(&lock).unwrap();
        });
        assert_eq!(fs::read_to_string(&file).unwrap(), "xxxxxxxx");
    }
}
