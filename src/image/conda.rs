//! Downloading pinned conda packages, and taking programs out of them.

use std::{
    fs::File,
    io::{self, BufReader, Read},
    path::{Path, PathBuf},
};

use rattler_conda_types::{Channel, ChannelConfig, Subdir};

use super::{Error, download, pins::Package};
use crate::host::{Context, files};

pub struct Downloads {
    /// A channel's name or URL.
    pub channel: String,
    pub folder: PathBuf,
}

impl Downloads {
    /// The package's file, downloaded now unless a whole copy is there.
    pub fn fetch(&self, package: Package) -> Result<PathBuf, Error> {
        let path = self.folder.join(package.file);
        let channel = Channel::from_str(&self.channel, &ChannelConfig::default_with_root_dir(self.folder.clone()))
            .map_err(|error| Error::Download { url: self.channel.clone(), cause: error.to_string() })?;
        let url = format!("{}{}", channel.platform_url(Subdir::Linux64), package.file);
        download::fetch(&url, &path, package.sha256).map(|()| path)
    }

    /// Puts those of the package's programs that are `wanted` into the folder `to`.
    pub fn unpack(&self, package: Package, wanted: &[&str], to: &Path) -> Result<(), Error> {
        let path = self.fetch(package)?;
        Ok(unpack(files::open(&path)?, package, wanted, to).doing(format_args!("unpack {}", path.display()))?)
    }
}

fn unpack(file: File, package: Package, wanted: &[&str], to: &Path) -> io::Result<()> {
    match package.file.strip_suffix(".conda") {
        Some(stem) => {
            let mut archive = zip::ZipArchive::new(file)?;
            unpack_tar(zstd::Decoder::new(archive.by_name(&format!("pkg-{stem}.tar.zst"))?)?, wanted, to)
        }
        None => unpack_tar(bzip2::bufread::MultiBzDecoder::new(BufReader::new(file)), wanted, to),
    }
}

fn unpack_tar(stream: impl Read, wanted: &[&str], to: &Path) -> io::Result<()> {
    for entry in tar::Archive::new(stream).entries()? {
        let mut entry = entry?;
        let path = entry.path()?.into_owned();
        if let Some(name) = wanted.iter().find(|name| path == Path::new("bin").join(name)) {
            entry.unpack(to.join(name))?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::{io::Write, net::TcpListener};

    use super::*;

    /// The SHA-256 is of "whole".
    fn package() -> Package {
        Package { file: "a.conda", sha256: crate::api::ids::fingerprint("whole", 64).leak() }
    }

    /// Downloads from a server that gives these bodies in turn, each announced as five bytes long.
    fn downloads(bodies: &'static [&'static str], folder: &Path) -> Downloads {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let channel = format!("http://{}/channel", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for body in bodies {
                let (mut stream, _) = listener.accept().unwrap();
                assert!(stream.read(&mut [0; 4096]).unwrap() > 0);
                write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: 5\r\nConnection: close\r\n\r\n{body}").unwrap();
            }
        });
        Downloads { channel, folder: folder.into() }
    }

    #[test]
    fn an_altered_download_is_refused_and_leaves_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let error = downloads(&["wrong"; 3], folder.path()).fetch(package()).unwrap_err();
        assert!(matches!(error, Error::Checksum { .. }), "{error}");
        assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 0);
    }

    #[test]
    fn a_damaged_copy_and_a_truncated_download_are_fetched_again() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("a.conda"), "who").unwrap();
        let downloads = downloads(&["wh", "whole"], folder.path());
        assert_eq!(std::fs::read_to_string(downloads.fetch(package()).unwrap()).unwrap(), "whole");
        // The server has no more answers, so this one is from the cache.
        downloads.fetch(package()).unwrap();
    }
}
