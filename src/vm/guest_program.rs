//! Delivering the guest program (src/guest) to a node, so that the node's copy matches the agent whatever its image is.

use std::{
    fs::File,
    io,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::{Arc, LazyLock},
};

use tokio::sync::OnceCell;

use super::{
    Error, Result,
    guest_agent::{GuestAgent, Output},
};
use crate::{
    api::ids,
    guest::identity,
    host::{self, Context, files, program},
};

const SCRIPT: &str = include_str!("guest_program.sh");
/// The lock keeps out a run that an earlier agent, or the parent of a fork, has started.
const RUNNER: [&str; 6] = ["timeout", "120", "flock", "/run/nestkube-setup.lock", "bash", "-c"];
/// The script's exit status if the node's C library cannot start the program.
const CANNOT_START: i32 = 86;
const UPLOAD: &str = "/run/nestkube-program.tar.zst";
/// Small enough for a busy, emulated guest to take well within the timeout of one call.
const CHUNK_BYTES: usize = 128 << 10;
const ZSTD_LEVEL: i32 = 12;

pub struct GuestProgram {
    path: PathBuf,
    /// Held open, so that a package upgrade under a running agent does not change what it delivers.
    file: File,
    /// Its folder in a node, named after its digest.
    folder: String,
    archive: OnceCell<Arc<Vec<u8>>>,
}

impl GuestProgram {
    /// The one beside this program.
    pub fn installed() -> host::Result<&'static Self> {
        static INSTALLED: LazyLock<host::Result<GuestProgram>> = LazyLock::new(|| {
            GuestProgram::open(&std::env::current_exe().doing("find this program")?.with_file_name(identity::FILE_NAME))
        });
        INSTALLED.as_ref().map_err(|cause| {
            host::Error::Refused(format!("{cause}; install the {} that came with this nestkube", identity::FILE_NAME))
        })
    }

    /// The first release's program of this name ignores its arguments and succeeds. In a node, it would seem to have
    /// changed etcd's members when it has not. So only a program that prints the expected version is ever delivered.
    pub fn open(path: &Path) -> host::Result<Self> {
        let file = files::open(path)?;
        if program::run(program::command(path).arg("--version"), "")?.trim() != identity::VERSION {
            return Err(host::Error::Refused(format!("{} is of another release", path.display())));
        }
        let digest = ids::fingerprint(content(&file).doing(format_args!("read {}", path.display()))?, 16);
        let folder = format!("/usr/lib/nestkube/programs/{digest}");
        Ok(Self { path: path.into(), file, folder, archive: OnceCell::new() })
    }

    /// Makes this the node's guest program, unless it is that already.
    ///
    /// The program is linked against the C library of the machine that built it. If the node's is too old for it, the
    /// host's libraries are sent as well.
    pub async fn deliver(&self, guest: &GuestAgent) -> Result<()> {
        let marker = format!("{}/installed-{}", self.folder, ids::fingerprint(SCRIPT, 12));
        if guest.has_file(&marker).await? {
            return Ok(());
        }
        // A node image has the program that built it.
        let archive = match guest.has_file(&format!("{}/program", self.folder)).await? {
            true => None,
            false => Some(self.archive.get_or_try_init(|| self.pack(Vec::new())).await?),
        };
        let mut output = self.install(guest, archive.map(|archive| archive.as_slice()), &marker).await?;
        if output.status == CANNOT_START {
            let archive = self.pack(libraries(&self.path)?).await?;
            output = self.install(guest, Some(&archive), &marker).await?;
        }
        if output.status == 0 {
            return Ok(());
        }
        let cause =
            format!("status {}: {}", output.status, files::last_lines(&String::from_utf8_lossy(&output.stderr), 3));
        Err(Error::Refused { peer: "the guest", command: "the guest program".into(), cause })
    }

    async fn install(&self, guest: &GuestAgent, archive: Option<&[u8]>, marker: &str) -> Result<Output> {
        let mut command = [&RUNNER[..], &[SCRIPT, "install", &self.folder, marker]].concat();
        if let Some(archive) = archive {
            upload(guest, archive).await?;
            command.push(UPLOAD);
        }
        guest.run(&command, &[]).await
    }

    /// A compressed tar archive of the program, and of `libraries` by their names in the node.
    async fn pack(&self, libraries: Vec<(String, PathBuf)>) -> host::Result<Arc<Vec<u8>>> {
        let file = self.file.try_clone();
        let packed = program::blocking(move || {
            let mut archive = tar::Builder::new(zstd::Encoder::new(Vec::new(), ZSTD_LEVEL)?);
            archive.get_mut().include_checksum(true)?;
            append(&mut archive, "program", &file?)?;
            libraries.iter().try_for_each(|(name, path)| append(&mut archive, name, &File::open(path)?))?;
            archive.into_inner()?.finish()
        });
        packed.await.map(Arc::new).doing(format_args!("pack {}", self.path.display()))
    }
}

/// Reads by position, since clones of a file share their offset.
fn content(file: &File) -> io::Result<Vec<u8>> {
    let mut content = vec![0; file.metadata()?.len() as usize];
    file.read_exact_at(&mut content, 0).map(|()| content)
}

fn append(archive: &mut tar::Builder<impl io::Write>, name: &str, file: &File) -> io::Result<()> {
    let (content, mut header) = (content(file)?, tar::Header::new_gnu());
    header.set_size(content.len() as u64);
    header.set_mode(0o755);
    header.set_uid(0);
    header.set_gid(0);
    archive.append_data(&mut header, name, content.as_slice())
}

/// The host's libraries that a program needs, with the names that they get in the node. The dynamic loader is `loader`.
fn libraries(program: &Path) -> host::Result<Vec<(String, PathBuf)>> {
    let library = |line: &str| {
        let path = line.split_whitespace().rfind(|word| word.starts_with('/'))?;
        let name = files::name(Path::new(line.split_whitespace().next()?));
        Some((if name.starts_with("ld-") { "loader".into() } else { name }, path.into()))
    };
    Ok(program::run(program::command("ldd").arg(program), "")?.lines().filter_map(library).collect())
}

async fn upload(guest: &GuestAgent, archive: &[u8]) -> Result<()> {
    let file = guest.create(UPLOAD).await?;
    let written = async {
        for chunk in archive.chunks(CHUNK_BYTES) {
            file.write(chunk).await?;
        }
        Ok(())
    };
    written.await.and(file.close().await)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_of_another_release_is_refused() {
        let refusal = GuestProgram::open(Path::new("/bin/true")).err().unwrap();
        assert_eq!(refusal.to_string(), "/bin/true is of another release");
    }
}
