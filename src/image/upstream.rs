//! Kubernetes' own release of a version: its binaries and container images, from its download site or a mirror of that.

use std::{
    io::{self, BufReader},
    path::{Path, PathBuf},
};

use super::{Error, Progress, download};
use crate::host::{Context, files};

pub const RELEASES: &str = "https://dl.k8s.io/release";
const ARCHIVE: &str = "kubernetes-server-linux-amd64.tar.gz";
const WANTED: [&str; 7] = [
    "kubeadm",
    "kubelet",
    "kubectl",
    "kube-apiserver.tar",
    "kube-controller-manager.tar",
    "kube-scheduler.tar",
    "kube-proxy.tar",
];

pub struct Release {
    url: String,
    path: PathBuf,
    pub sha256: String,
}

impl Release {
    /// Looks up the checksum of a version's archive.
    ///
    /// A release never changes, so its checksum is saved beside the archive, and a later build needs no network.
    pub fn find(releases: &str, version: &str, downloads: &Path) -> Result<Self, Error> {
        let url = format!("{}/{version}/{ARCHIVE}", releases.trim_end_matches('/'));
        let path = downloads.join(format!("kubernetes-{version}.tar.gz"));
        let sha256 = match files::read(&path.with_extension("sha256"))? {
            Some(saved) => saved,
            None => download::checksum(&format!("{url}.sha256"))?,
        };
        Ok(Self { url, path, sha256 })
    }

    /// Puts the node's programs, and an archive of each container image, into the folder `to`.
    pub fn unpack(&self, to: &Path, progress: Progress<'_>) -> Result<(), Error> {
        progress(&format!("Fetching {}", self.url));
        download::fetch(&self.url, &self.path, &self.sha256)?;
        let archive = flate2::bufread::MultiGzDecoder::new(BufReader::new(files::open(&self.path)?));
        extract_wanted(tar::Archive::new(archive), to).doing(format_args!("unpack {}", self.path.display()))?;
        if let Some(missing) = WANTED.iter().find(|name| !to.join(name).is_file()) {
            return Err(Error::Download { url: self.url.clone(), cause: format!("it has no {missing}") });
        }
        Ok(files::write(&self.path.with_extension("sha256"), &self.sha256)?)
    }
}

fn extract_wanted(mut archive: tar::Archive<impl io::Read>, to: &Path) -> io::Result<()> {
    for entry in archive.entries()? {
        let mut entry = entry?;
        let (path, is_file) = (entry.path()?.into_owned(), entry.header().entry_type().is_file());
        if let Some(name) = WANTED.iter().find(|name| is_file && path == Path::new("kubernetes/server/bin").join(name))
        {
            entry.unpack(to.join(name))?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::{
        io::{BufRead, Write},
        net::TcpListener,
    };

    use super::*;
    use crate::host::bundle;

    /// A mirror whose release has these files, with its right checksum or with `claimed`.
    fn mirror(names: &[&str], claimed: Option<&str>) -> String {
        let files = Vec::from_iter(names.iter().map(|name| format!("kubernetes/server/bin/{name}")));
        let mut archive = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), Default::default()));
        for path in files {
            let mut header = tar::Header::new_gnu();
            header.set_size(1);
            header.set_mode(0o755);
            archive.append_data(&mut header, path, &b"x"[..]).unwrap();
        }
        let archive = archive.into_inner().unwrap().finish().unwrap();
        let sum = claimed.map_or_else(|| bundle::copy_and_hash(&archive[..], io::sink()).unwrap(), String::from);
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for mut client in listener.incoming().map(Result::unwrap) {
                let head = BufReader::new(&client).lines().map(Result::unwrap).take_while(|line| !line.is_empty());
                let (status, body) = match Vec::from_iter(head)[0].split(' ').nth(1).unwrap().strip_suffix(".sha256") {
                    None => (200, &archive[..]),
                    Some(path) if path == format!("/v1.34.0/{ARCHIVE}") => (200, sum.as_bytes()),
                    Some(_) => (404, &[][..]),
                };
                let head =
                    format!("HTTP/1.1 {status} -\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.len());
                client.write_all(&[head.as_bytes(), body].concat()).unwrap();
            }
        });
        url
    }

    #[test]
    fn a_release_counts_only_if_it_is_whole_and_then_needs_no_mirror() {
        let (downloads, to) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let get = |url: &str, version| Release::find(url, version, downloads.path())?.unpack(to.path(), &|_| ());
        for (url, version, cause) in [
            (mirror(&WANTED, None), "v1.34.99", "404"),
            (mirror(&WANTED, Some("<html>")), "v1.34.0", "no SHA-256"),
            (mirror(&WANTED, Some(&"0".repeat(64))), "v1.34.0", "0000000000"),
            (mirror(&WANTED[1..], None), "v1.34.0", "it has no kubeadm"),
        ] {
            let error = get(&url, version).unwrap_err().to_string();
            assert!(error.contains(cause) && error.contains(&url), "{error}");
        }
        get(&mirror(&[&WANTED[..], &["other"]].concat(), None), "v1.34.0").unwrap();
        assert_eq!(files::entries(to.path()).unwrap().len(), WANTED.len());
        get("no mirror", "v1.34.0").unwrap();
    }
}
