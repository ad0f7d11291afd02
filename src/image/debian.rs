//! Downloading pinned Debian packages, and taking programs out of them.

use std::path::{Path, PathBuf};

use super::{Error, Progress, download, pins::DebianPackage};
use crate::host::{Context, files, program, tools};

/// Debian's mirrors drop a file once its package is updated. snapshot.debian.org is slower, and keeps every file.
fn urls(package: DebianPackage) -> [String; 2] {
    [
        format!("https://deb.debian.org/debian/pool/{}", package.path),
        format!("https://snapshot.debian.org/file/{}", package.sha1),
    ]
}

fn fetch([mirror, archive]: &[String; 2], path: &Path, sha256: &str, progress: Progress<'_>) -> Result<(), Error> {
    download::fetch(mirror, path, sha256, progress).or_else(|first| {
        let both = |second| Error::Download { url: files::name(path), cause: format!("{first}; {second}") };
        download::fetch(archive, path, sha256, progress).map_err(both)
    })
}

/// The package's file in `downloads`, downloaded now unless an undamaged copy is there.
pub fn download(package: DebianPackage, downloads: &Path, progress: Progress<'_>) -> Result<PathBuf, Error> {
    progress.step(&format!("Fetching {}", package.file_name()));
    let path = downloads.join(package.file_name());
    fetch(&urls(package), &path, package.sha256, progress).map(|()| path)
}

/// Puts those of the package's programs that are `wanted` into the folder `to`. The package is kept in `downloads`.
pub fn unpack(
    package: DebianPackage,
    downloads: &Path,
    wanted: &[&str],
    to: &Path,
    progress: Progress<'_>,
) -> Result<(), Error> {
    let (dpkg_deb, path) = (tools::DPKG_DEB.path()?, download(package, downloads, progress)?);
    let tree = tempfile::tempdir_in(to).doing("make a scratch folder")?;
    program::run(program::command(dpkg_deb).arg("--extract").arg(&path).arg(tree.path()), "")?;
    for program in files::entries(&tree.path().join("usr/bin"))? {
        let name = files::name(&program);
        if wanted.contains(&name.as_str()) {
            files::rename(&program, &to.join(name))?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::{
        io::{Read, Write},
        net::TcpListener,
    };

    use super::*;
    use crate::image::progress::QUIET;

    #[test]
    fn a_package_that_the_mirror_has_dropped_comes_from_the_archive() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let urls = ["mirror", "archive"].map(|name| format!("http://{}/{name}", listener.local_addr().unwrap()));
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let mut request = [0; 4096];
                assert!(stream.read(&mut request).unwrap() > 0);
                let status = if request.starts_with(b"GET /archive") { "200 OK" } else { "404 Not Found" };
                let _ = write!(stream, "HTTP/1.1 {status}\r\nContent-Length: 5\r\nConnection: close\r\n\r\nwhole");
            }
        });
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a.deb");
        let error = fetch(&urls, &path, "another checksum", QUIET).unwrap_err().to_string();
        assert!(error.contains("404") && error.contains("SHA-256") && !path.exists(), "{error}");
        fetch(&urls, &path, &crate::api::ids::fingerprint("whole", 64), QUIET).unwrap();
        assert_eq!(std::fs::read_to_string(path).unwrap(), "whole");
    }
}
