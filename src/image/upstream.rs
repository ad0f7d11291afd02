//! The release archives of Kubernetes and of containerd: from their download sites, from a mirror, or from a file.

use std::{
    io::{self, BufReader},
    path::{Path, PathBuf},
};

use super::{Error, Progress, Registries, download};
use crate::{
    api::version::KubernetesVersion,
    host::{Context, bundle, files},
};

const KUBERNETES_RELEASES: &str = "https://dl.k8s.io/release";
const CONTAINERD_RELEASES: &str = "https://github.com/containerd/containerd/releases/download";
const IMAGE_REPOSITORY: &str = "registry.k8s.io";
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
const KUBERNETES: Layout = Layout { folder: "kubernetes/server/bin", wanted: &WANTED };
const CONTAINERD: Layout = Layout { folder: "bin", wanted: &["containerd", "containerd-shim-runc-v2", "ctr"] };

// Where the parts of a version that is not built in come from. clap would show a doc comment as the command's own.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Upstream {
    /// Where other Kubernetes versions come from: a URL with upstream's layout of release archives and checksums.
    #[arg(long, env = "NESTKUBE_KUBERNETES_MIRROR", default_value = KUBERNETES_RELEASES)]
    pub kubernetes_mirror: String,
    /// Where those versions' etcd, CoreDNS and pause images come from, as in kubeadm.
    #[arg(long, env = "NESTKUBE_IMAGE_REPOSITORY", default_value = IMAGE_REPOSITORY)]
    pub image_repository: String,
    /// Give such a version the built-in etcd, CoreDNS and pause instead, which needs no registry. Only up to 1.35.
    #[arg(long, env = "NESTKUBE_BUILT_IN_IMAGES", value_parser = clap::builder::BoolishValueParser::new())]
    pub built_in_images: bool,
    /// Where containerd's releases come from: a URL with the layout of its own download site.
    #[arg(long, env = "NESTKUBE_CONTAINERD_MIRROR", default_value = CONTAINERD_RELEASES)]
    pub containerd_mirror: String,
    /// The release of containerd to install [default: Debian's, and from Kubernetes 1.36 on 2.3.9]
    #[arg(long, env = "NESTKUBE_CONTAINERD_VERSION", value_parser = containerd_version)]
    pub containerd_version: Option<semver::Version>,
    #[command(flatten)]
    pub registries: Registries,
}

impl Upstream {
    /// The newest release of a minor version of Kubernetes 1, as its download site names it.
    pub fn newest_release(&self, minor: u64) -> Result<KubernetesVersion, Error> {
        let url = format!("{}/stable-1.{minor}.txt", self.kubernetes_mirror.trim_end_matches('/'));
        let version = KubernetesVersion::from(download::text(&url)?.trim());
        if version.minor() == Some(minor) {
            Ok(version)
        } else {
            Err(Error::Download { url, cause: format!("it names no release of 1.{minor}") })
        }
    }
}

fn containerd_version(text: &str) -> Result<semver::Version, &'static str> {
    let version = semver::Version::parse(text.trim_start_matches('v')).ok();
    version.filter(|version| version.major >= 2).ok_or("give a release of containerd 2 or later, such as 2.3.9")
}

/// The files to take from an archive, and the folder that they are in.
#[derive(Clone, Copy)]
struct Layout {
    folder: &'static str,
    wanted: &'static [&'static str],
}

#[derive(Clone)]
pub struct Release {
    /// `None` for a user's own file.
    url: Option<String>,
    path: PathBuf,
    layout: Layout,
    pub sha256: String,
}

impl Release {
    pub fn of_kubernetes(mirror: &str, version: &KubernetesVersion, downloads: &Path) -> Result<Self, Error> {
        let url = format!("{}/{version}/{ARCHIVE}", mirror.trim_end_matches('/'));
        Self::find(url, "sha256", downloads.join(format!("kubernetes-{version}.tar.gz")), KUBERNETES)
    }

    pub fn of_containerd(mirror: &str, version: &semver::Version, downloads: &Path) -> Result<Self, Error> {
        let url = format!("{}/v{version}/containerd-{version}-linux-amd64.tar.gz", mirror.trim_end_matches('/'));
        Self::find(url, "sha256sum", downloads.join(format!("containerd-{version}.tar.gz")), CONTAINERD)
    }

    /// The server archive that `make quick-release` writes in Kubernetes' source tree.
    pub fn of_source_build(path: &Path) -> Result<Self, Error> {
        Ok(Self { url: None, path: path.into(), layout: KUBERNETES, sha256: bundle::hash_file(path)? })
    }

    /// Looks up an archive's checksum, which is beside it in a file with this `extension`.
    ///
    /// A release never changes, so its checksum is saved beside the archive, and a later build needs no network.
    fn find(url: String, extension: &str, path: PathBuf, layout: Layout) -> Result<Self, Error> {
        let sha256 = match files::read(&path.with_extension("sha256"))? {
            Some(saved) => saved,
            None => download::checksum(&format!("{url}.{extension}"))?,
        };
        Ok(Self { url: Some(url), path, layout, sha256 })
    }

    /// Puts only kubeadm into the folder `to`.
    pub fn unpack_kubeadm(&self, to: &Path) -> Result<(), Error> {
        Self { layout: Layout { wanted: &["kubeadm"], ..self.layout }, ..self.clone() }
            .unpack(to, crate::image::progress::QUIET)
    }

    /// Puts the node's programs, and an archive of each container image, into the folder `to`.
    pub fn unpack(&self, to: &Path, progress: Progress<'_>) -> Result<(), Error> {
        if let Some(url) = &self.url {
            progress.step(&format!("Fetching {url}"));
            download::fetch(url, &self.path, &self.sha256, progress)?;
        }
        files::create_folder(to)?;
        let archive = flate2::bufread::MultiGzDecoder::new(BufReader::new(files::open(&self.path)?));
        self.layout.extract(tar::Archive::new(archive), to).doing(format_args!("unpack {}", self.path.display()))?;
        let missing = self.layout.wanted.iter().find(|name| !to.join(name).is_file());
        match (&self.url, missing) {
            (Some(url), Some(missing)) => {
                Err(Error::Download { url: url.clone(), cause: format!("it has no {missing}") })
            }
            (Some(_), None) => Ok(files::write(&self.path.with_extension("sha256"), &self.sha256)?),
            (None, Some(missing)) => Err(Error::UnsupportedVersion(format!(
                "{} has no {}/{missing}; give the {ARCHIVE} that `make quick-release` writes to _output/release-tars",
                self.path.display(),
                self.layout.folder
            ))),
            (None, None) => Ok(()),
        }
    }
}

impl Layout {
    fn extract(self, mut archive: tar::Archive<impl io::Read>, to: &Path) -> io::Result<()> {
        for entry in archive.entries()? {
            let mut entry = entry?;
            let (path, is_file) = (entry.path()?.into_owned(), entry.header().entry_type().is_file());
            let path = path.strip_prefix(".").unwrap_or(&path);
            if let Some(name) = self.wanted.iter().find(|name| is_file && path == Path::new(self.folder).join(name)) {
                entry.unpack(to.join(name))?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::{
        io::{BufRead, Write},
        net::TcpListener,
    };

    use super::*;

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
        let get = |url: &str, version: &str| {
            Release::of_kubernetes(url, &version.into(), downloads.path())?
                .unpack(to.path(), crate::image::progress::QUIET)
        };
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
