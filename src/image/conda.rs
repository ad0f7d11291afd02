//! Downloading pinned conda packages, and taking programs out of them.

use std::{
    fs::File,
    io::{self, BufReader, Read},
    path::{Path, PathBuf},
};

use url::Url;

use super::{Error, Progress, download, pins::Package};
use crate::host::{Context, files};

/// The server of every channel that is given by name, as in conda itself.
const CHANNEL_ALIAS: &str = "https://conda.anaconda.org/";

/// A conda channel, and the folder that keeps its downloaded packages.
pub struct Downloads {
    /// A channel's name or URL.
    pub channel: String,
    pub folder: PathBuf,
}

impl Downloads {
    /// The package's file, downloaded now unless an undamaged copy is there.
    pub fn fetch(&self, package: Package, progress: Progress<'_>) -> Result<PathBuf, Error> {
        progress.step(&format!("Fetching {}", package.file));
        let path = self.folder.join(package.file);
        let url = package_url(&self.channel, package.file)
            .map_err(|error| Error::Download { url: self.channel.clone(), cause: error.to_string() })?;
        download::fetch(url.as_str(), &path, package.sha256, progress).map(|()| path)
    }

    /// Puts those of the package's programs that are `wanted` into the folder `to`.
    pub fn unpack(&self, package: Package, wanted: &[&str], to: &Path, progress: Progress<'_>) -> Result<(), Error> {
        let path = self.fetch(package, progress)?;
        Ok(unpack(files::open(&path)?, package, wanted, to).doing(format_args!("unpack {}", path.display()))?)
    }
}

/// Where `channel` keeps a package. A channel's name is relative to [`CHANNEL_ALIAS`], and a URL replaces it.
fn package_url(channel: &str, file: &str) -> Result<Url, url::ParseError> {
    Url::parse(CHANNEL_ALIAS)?.join(&format!("{}/linux-64/{file}", channel.trim_end_matches('/')))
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
    use crate::image::progress::QUIET;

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
    fn a_channel_is_a_name_or_the_url_of_a_mirror() {
        for (channel, base) in [
            ("conda-forge", "https://conda.anaconda.org/conda-forge"),
            ("conda-forge/", "https://conda.anaconda.org/conda-forge"),
            ("conda-forge/label/main", "https://conda.anaconda.org/conda-forge/label/main"),
            ("https://mirror.example.com/conda/forge/", "https://mirror.example.com/conda/forge"),
            ("http://me:secret@mirror.example.com:8081", "http://me:secret@mirror.example.com:8081"),
        ] {
            assert_eq!(package_url(channel, "a.conda").unwrap().as_str(), format!("{base}/linux-64/a.conda"));
        }
        assert_eq!(package_url("https://mirror.example.com:port", "a.conda"), Err(url::ParseError::InvalidPort));
    }

    #[test]
    fn an_altered_download_is_refused_and_leaves_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let error = downloads(&["wrong"; 3], folder.path()).fetch(package(), QUIET).unwrap_err();
        assert!(matches!(error, Error::Checksum { .. }), "{error}");
        assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 0);
    }

    #[test]
    fn a_damaged_copy_and_a_truncated_download_are_fetched_again() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("a.conda"), "who").unwrap();
        let downloads = downloads(&["wh", "whole"], folder.path());
        assert_eq!(std::fs::read_to_string(downloads.fetch(package(), QUIET).unwrap()).unwrap(), "whole");
        // The server has no more answers, so this one is from the cache.
        downloads.fetch(package(), QUIET).unwrap();
    }
}
