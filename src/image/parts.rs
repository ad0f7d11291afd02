//! The parts of a node image that depend on its version of Kubernetes, and where each comes from.

use std::{fs, path::Path};

use super::{
    Error, Progress, Upstream,
    conda::Downloads,
    debian,
    kubeadm_images::{self, Tags},
    pins::{self, Package},
    upstream::Release,
};
use crate::{
    api::version::KubernetesVersion,
    host::{Context, files, program, tools},
};

enum Kubernetes {
    BuiltIn([Package; 3]),
    Released(Release),
}

pub struct Parts<'a> {
    downloads: &'a Downloads,
    upstream: &'a Upstream,
    pub version: KubernetesVersion,
    kubernetes: Kubernetes,
    /// `None` for Debian's.
    containerd: Option<Release>,
    /// Whether etcd, CoreDNS and pause are the images that the version's kubeadm names.
    has_own_images: bool,
}

/// The release that a source build is on its way to or from, which is how clusters name it.
fn version_of(archive: &Release, downloads: &Path) -> Result<KubernetesVersion, Error> {
    files::create_folder(downloads)?;
    let folder = tempfile::tempdir_in(downloads).doing("make a scratch folder")?;
    archive.unpack_kubeadm(folder.path())?;
    let printed = program::run(program::command(folder.path().join("kubeadm")).args(["version", "-o", "short"]), "")?;
    Ok(printed.trim().split(['-', '+']).next().unwrap_or_default().into())
}

impl<'a> Parts<'a> {
    /// With an `archive`, the version is that of its kubeadm.
    pub fn choose(
        version: &KubernetesVersion,
        archive: Option<&Path>,
        downloads: &'a Downloads,
        upstream: &'a Upstream,
    ) -> Result<Self, Error> {
        let (folder, archive) = (&downloads.folder, archive.map(Release::of_source_build).transpose()?);
        let version = archive.as_ref().map_or(Ok(version.clone()), |archive| version_of(archive, folder))?;
        if let Some(cause) = version.why_unsupported() {
            return Err(Error::UnsupportedVersion(cause));
        }
        let is_beyond_pins = version.minor() >= Some(pins::MINOR_BEYOND_PINS);
        if is_beyond_pins && upstream.built_in_images {
            let cause = format!("the kubeadm of {version} cannot run the built-in etcd; leave out --built-in-images");
            return Err(Error::UnsupportedVersion(cause));
        }
        let kubernetes = match (archive, pins::kubernetes(&version)) {
            (Some(archive), _) => Kubernetes::Released(archive),
            (None, Some(packages)) => Kubernetes::BuiltIn(packages),
            (None, None) => {
                Kubernetes::Released(Release::of_kubernetes(&upstream.kubernetes_mirror, &version, folder)?)
            }
        };
        let containerd = upstream.containerd_version.clone().or(is_beyond_pins.then_some(pins::CONTAINERD_RELEASE));
        let containerd = containerd.map(|it| Release::of_containerd(&upstream.containerd_mirror, &it, folder));
        let has_own_images = matches!(kubernetes, Kubernetes::Released(_)) && !upstream.built_in_images;
        Ok(Self { downloads, upstream, version, kubernetes, containerd: containerd.transpose()?, has_own_images })
    }

    /// All checksums that decide what the parts are.
    pub fn checksums(&self) -> String {
        let mut all = Vec::from(pins::NODE_PACKAGES.map(|package| package.sha256));
        match &self.kubernetes {
            Kubernetes::BuiltIn(packages) => all.extend(packages.map(|package| package.sha256)),
            Kubernetes::Released(release) => all.push(&release.sha256),
        }
        all.extend(self.containerd.as_ref().map(|release| release.sha256.as_str()));
        all.extend([pins::COREDNS.sha256, pins::NODE_ETCD.sha256].into_iter().filter(|_| !self.has_own_images));
        all.concat()
    }

    /// Puts the parts where the recipe's scripts look for them.
    pub fn stage(&self, stage: &Path, progress: Progress<'_>) -> Result<Tags, Error> {
        tools::require(&Vec::from_iter(self.has_own_images.then_some(tools::SKOPEO)))?;
        let (programs, downloads) = (stage.join("bin"), &self.downloads.folder);
        let from_conda = |package: &Package| {
            let control_plane =
                ["kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy", "coredns"];
            self.downloads.unpack(
                *package,
                &[&control_plane[..], &["kubeadm", "kubelet", "kubectl"]].concat(),
                &programs,
                progress,
            )
        };
        match &self.kubernetes {
            Kubernetes::BuiltIn(packages) => packages.iter().try_for_each(from_conda)?,
            Kubernetes::Released(release) => release.unpack(&programs, progress)?,
        }
        files::create_folder(&stage.join("debs"))?;
        for package in pins::NODE_PACKAGES {
            let file = debian::download(package, downloads, progress)?;
            fs::copy(&file, stage.join("debs").join(package.file_name()))
                .doing(format_args!("copy {}", file.display()))?;
        }
        self.containerd.iter().try_for_each(|release| release.unpack(&stage.join("containerd"), progress))?;
        if self.has_own_images {
            let Upstream { image_repository, registries, .. } = self.upstream;
            return kubeadm_images::fetch(&programs, &self.version, image_repository, *registries, downloads, progress);
        }
        from_conda(&pins::COREDNS)?;
        debian::unpack(pins::NODE_ETCD, downloads, &["etcd"], &programs, progress)?;
        Ok(Tags { etcd: pins::NODE_ETCD_TAG.into(), coredns: pins::COREDNS_TAG.into() })
    }
}
