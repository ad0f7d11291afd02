//! The files that `export` writes and `import` reads, for which - stands for standard output or input.

use std::{
    fs::Permissions,
    io::{self, BufReader, BufWriter, IsTerminal, Read, Write},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use rustix::fs::{FileType, Mode};

use super::{Result, fail};
use crate::host::{Context, files};

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    /// As the umask says.
    Usual,
    OwnerOnly,
}

pub fn open(file: &Path) -> Result<Box<dyn Read>> {
    Ok(if file == Path::new("-") { Box::new(io::stdin().lock()) } else { Box::new(BufReader::new(files::open(file)?)) })
}

/// The size of what [`open`] reads, if that is known.
pub fn size(file: &Path) -> Option<u64> {
    file.metadata().ok().filter(|it| it.is_file() && file != Path::new("-")).map(|it| it.len())
}

/// Calls `fill` to write the archive. An existing file is replaced only once the new one is complete.
pub fn write<T>(file: &Path, access: Access, fill: impl FnOnce(&mut dyn Write) -> Result<T>) -> Result<T> {
    if file == Path::new("-") {
        let output = io::stdout().lock();
        if output.is_terminal() {
            return fail("standard output is a terminal; redirect it, or name a file");
        }
        let is_file = rustix::fs::fstat(&output).is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode).is_file());
        if is_file && access == Access::OwnerOnly {
            rustix::fs::fchmod(&output, Mode::RUSR | Mode::WUSR).doing("make the output private")?;
        }
        return fill(&mut BufWriter::new(output));
    }
    if file.exists() && !file.is_file() {
        return fail(format!("{} is not a regular file; name one, or - for standard output", file.display()));
    }
    let writing = || format!("write {}", file.display());
    // The target of a symbolic link is replaced, and not the link.
    let path = file.canonicalize().or_else(|_| std::path::absolute(file)).doing(writing())?;
    let permissions = Permissions::from_mode(if access == Access::OwnerOnly { 0o600 } else { 0o666 });
    let draft = tempfile::Builder::new().permissions(permissions).tempfile_in(path.parent().unwrap_or(&path));
    let draft = draft.doing(writing())?;
    let outcome = fill(&mut BufWriter::new(draft.as_file()))?;
    draft.as_file().sync_all().and_then(|()| Ok(draft.persist(path)?)).doing(writing())?;
    Ok(outcome)
}
