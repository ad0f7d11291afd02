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
    /// A release never changes, so its checksum is kept with its archive, and a later build needs no network.
    pub fn find(releases: &str, version: &str, downloads: &Path) -> Result<Self, Error> {
        let url = format!("{}/{version}/{ARCHIVE}", releases.trim_end_matches('/'));
        let path = downloads.join(format!("kubernetes-{version}.tar.gz"));
        let kept = files::read(&path.with_extension("sha256"))?;
        let sha256 = kept.map_or_else(|| download::checksum(&format!("{url}.sha256")), Ok)?;
        Ok(Self { url, path, sha256 })
    }

    /// Puts the node's programs, and an archive of each container image, into the folder `to`.
    pub fn unpack(&self, to: &Path, progress: Progress<'_>) -> Result<(), Error> {
        progress(&format!("Fetching {}", self.url));
        download::fetch(&self.url, &self.path, &self.sha256)?;
        let archive = flate2::bufread::MultiGzDecoder::new(BufReader::new(files::open(&self.path)?));
        take_out(tar::Archive::new(archive), to).doing(format_args!("unpack {}", self.path.display()))?;
        if let Some(missing) = WANTED.iter().find(|name| !to.join(name).is_file()) {
            return Err(Error::Download { url: self.url.clone(), cause: format!("it has no {missing}") });
        }
        Ok(files::write(&self.path.with_extension("sha256"), &self.sha256)?)
    }
}

fn take_out(mut archive: tar::Archive<impl io::Read>, to: &Path) -> io::Result<()> {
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
