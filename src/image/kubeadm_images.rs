//! The etcd, CoreDNS and pause images that a version's own kubeadm names, from Kubernetes' registry or a mirror of it.

use std::{fs, path::Path};

use super::{Error, Progress, Reference, Registries};
use crate::{
    api::{ids, version::KubernetesVersion},
    host::{Context, files, program},
};

pub struct Tags {
    pub etcd: String,
    pub coredns: String,
}

/// The reference whose last part is `name`, in the output of `kubeadm config images list`.
fn find(list: &str, name: &str) -> Result<Reference, Error> {
    let line = list.lines().find(|line| line.contains(&format!("/{name}:")));
    let line = line.ok_or_else(|| Error::Unusable(format!("its kubeadm names no image of {name}")))?;
    line.parse().map_err(|cause| Error::Registry { reference: line.into(), cause })
}

/// Puts `etcd.tar`, `coredns.tar` and `pause.tar` into `programs`, which has kubeadm. A tag of Kubernetes' registry never
/// moves, so each image is kept in `downloads`, and a later build needs no network.
pub fn fetch(
    programs: &Path,
    version: &KubernetesVersion,
    repository: &str,
    registries: Registries,
    downloads: &Path,
    progress: Progress<'_>,
) -> Result<Tags, Error> {
    let mut kubeadm = program::command(programs.join("kubeadm"));
    kubeadm.args(["config", "images", "list", "--kubernetes-version", version, "--image-repository", repository]);
    let list = program::run(&mut kubeadm, "")?;
    let fetch_one = |name: &str| -> Result<String, Error> {
        let image = find(&list, name)?;
        let archive = downloads.join(format!("{name}-{}.tar", ids::fingerprint(image.to_string(), 16)));
        if !archive.exists() {
            progress.step(&format!("Fetching {image}"));
            files::create_folder(downloads)?;
            let draft = tempfile::tempdir_in(downloads).doing("make a scratch folder")?;
            registries.save(&image, draft.path(), "image.tar", progress)?;
            files::rename(&draft.path().join("image.tar"), &archive)?;
        }
        fs::copy(&archive, programs.join(format!("{name}.tar"))).doing(format_args!("copy {}", archive.display()))?;
        Ok(image.tag.unwrap_or_default())
    };
    fetch_one("pause")?;
    Ok(Tags { etcd: fetch_one("etcd")?, coredns: fetch_one("coredns")? })
}
