//! A Docker or OCI archive, as a registry would have it: named manifests, and blobs by their digests.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use ring::digest::{self, SHA256};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{
    Context, Result, fail,
    names::qualify_all,
    tar_file::{self, Extent, TarFile},
};

const OCI_LAYOUT: &str = "oci-layout";
const OCI_INDEX: &str = "index.json";
const DOCKER_MANIFEST: &str = "manifest.json";
const CONTAINERD_NAME: &str = "io.containerd.image.name";
const OCI_NAME: &str = "org.opencontainers.image.ref.name";
const DOCKER_MANIFEST_TYPE: &str = "application/vnd.docker.distribution.manifest.v2+json";
const DOCKER_CONFIG_TYPE: &str = "application/vnd.docker.container.image.v1+json";
const DOCKER_LAYER_TYPE: &str = "application/vnd.docker.image.rootfs.diff.tar";
const DOCKER_GZIP_LAYER_TYPE: &str = "application/vnd.docker.image.rootfs.diff.tar.gzip";
const INDEX_TYPES: [&str; 2] =
    ["application/vnd.oci.image.index.v1+json", "application/vnd.docker.distribution.manifest.list.v2+json"];
/// The first bytes of gzip's and zstd's formats.
const COMPRESSED: [&[u8]; 2] = [&[0x1f, 0x8b, 0x08], &[0x28, 0xb5, 0x2f, 0xfd]];
/// Stands in for a layer of no bytes, which containerd refuses to pull.
const EMPTY_GZIP: [u8; 20] = [0x1f, 0x8b, 0x08, 0, 0, 0, 0, 0, 0, 0xff, 0x03, 0, 0, 0, 0, 0, 0, 0, 0, 0];
/// containerd reads no more of an index either.
const MAX_JSON_BYTES: u64 = 20 << 20;
const MAX_INDEX_DEPTH: usize = 4;

/// The order of the fields is containerd's, so that a Docker archive's image has the digest that `ctr import` gives it.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Descriptor {
    pub media_type: String,
    pub digest: String,
    size: u64,
    #[serde(default, skip_serializing)]
    annotations: BTreeMap<String, String>,
    #[serde(skip_serializing)]
    platform: Option<Platform>,
}

impl Descriptor {
    fn new(media_type: &str, digest: String, size: u64) -> Self {
        Self { media_type: media_type.into(), digest, size, annotations: BTreeMap::new(), platform: None }
    }

    pub fn is_index(&self) -> bool {
        INDEX_TYPES.contains(&self.media_type.as_str())
    }

    fn name(&self) -> Option<&str> {
        // OCI's own annotation often holds only a tag, which names no image.
        let reference = self.annotations.get(OCI_NAME).filter(|name| name.contains(['/', ':', '@']));
        self.annotations.get(CONTAINERD_NAME).or(reference).map(String::as_str)
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Platform {
    os: String,
    architecture: String,
    variant: String,
}

impl Platform {
    fn is_that_of_nodes(&self) -> bool {
        self.os == "linux" && ["amd64", "x86_64"].contains(&&*self.architecture) && ["", "v1"].contains(&&*self.variant)
    }
}

#[derive(Deserialize)]
struct Index {
    manifests: Vec<Descriptor>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Manifest {
    schema_version: u32,
    #[serde(default)]
    media_type: String,
    config: Descriptor,
    layers: Option<Vec<Descriptor>>,
}

#[derive(Deserialize)]
struct Config {
    rootfs: RootFs,
}

#[derive(Deserialize)]
struct RootFs {
    diff_ids: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct DockerImage {
    config: String,
    repo_tags: Option<Vec<String>>,
    layers: Option<Vec<String>>,
}

/// An image that has at least one name.
pub struct Image {
    pub names: BTreeSet<String>,
    /// Its manifest, or the index of its platforms.
    pub target: Descriptor,
}

#[derive(Clone)]
pub enum Blob {
    InArchive(Extent),
    /// What a Docker archive does not hold, such as an image's manifest.
    Made(Vec<u8>),
}

pub struct Archive {
    pub tar: TarFile,
    pub images: Vec<Image>,
    /// The blobs of a Docker archive, by their digests. An OCI archive's files are named after theirs.
    docker_blobs: BTreeMap<String, Blob>,
}

fn digest_text(digest: digest::Digest) -> String {
    format!("sha256:{}", hex::encode(digest))
}

impl Archive {
    /// `extra_name` is one more name for the first image.
    pub fn open(path: &Path, mut extra_name: Option<&str>) -> Result<Self> {
        let mut archive = Self { tar: TarFile::open(path)?, images: Vec::new(), docker_blobs: BTreeMap::new() };
        // Docker writes both formats into one archive. Only the OCI one keeps the image's digest.
        if archive.tar.has(OCI_LAYOUT) {
            for target in archive.parse_file::<Index>(OCI_INDEX)?.manifests {
                let names = qualify_all(target.name().into_iter().chain(extra_name.take()))?;
                if let Some(name) = names.first() {
                    archive.check(&target, MAX_INDEX_DEPTH).doing(format_args!("load {name}"))?;
                    archive.images.push(Image { names, target });
                }
            }
        } else if archive.tar.has(DOCKER_MANIFEST) {
            for image in archive.parse_file::<Vec<DockerImage>>(DOCKER_MANIFEST)? {
                let tags = image.repo_tags.iter().flatten().map(String::as_str);
                let names = qualify_all(tags.chain(extra_name.take()))?;
                if let Some(name) = names.first() {
                    let target = archive.make_manifest(&image).doing(format_args!("load {name}"))?;
                    archive.images.push(Image { names, target });
                }
            }
        } else {
            return fail(format!("it is no Docker or OCI archive, since it has no {DOCKER_MANIFEST}"));
        }
        if archive.images.is_empty() {
            return fail("the archive names no image; give it a name with --name");
        }
        Ok(archive)
    }

    pub fn names(&self) -> BTreeSet<String> {
        self.images.iter().flat_map(|image| image.names.clone()).collect()
    }

    pub fn blob(&self, digest: &str) -> Result<Blob> {
        let in_oci_layout = || self.tar.find(&oci_file(digest)).map(Blob::InArchive);
        self.docker_blobs.get(digest).cloned().map_or_else(in_oci_layout, Ok)
    }

    fn parse_file<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        let extent = self.tar.find(name)?;
        let content = self.tar.read(extent.start..extent.end.min(extent.start + MAX_JSON_BYTES));
        serde_json::from_slice(&content.doing("read the archive")?).doing(format_args!("parse the archive's {name}"))
    }

    /// Whether an OCI archive has all of `target` that a node needs.
    ///
    /// containerd unpacks a lone manifest of any platform. From an index that lacks the nodes' platform, it would pull
    /// nothing, and report no error.
    fn check(&self, target: &Descriptor, depth: usize) -> Result {
        if !target.is_index() {
            let Manifest { config, layers, .. } = self.parse_file(&oci_file(&target.digest))?;
            return layers.iter().flatten().chain([&config]).try_for_each(|blob| self.check_size(blob));
        }
        let Some(depth) = depth.checked_sub(1) else { return fail("its indexes are nested too deeply") };
        let index: Index = self.parse_file(&oci_file(&target.digest))?;
        // `docker save` keeps the whole index, and only the platforms that the engine has.
        let is_for_nodes = |entry: &&Descriptor| entry.platform.iter().all(Platform::is_that_of_nodes);
        match index.manifests.iter().find(is_for_nodes).filter(|entry| self.blob(&entry.digest).is_ok()) {
            Some(entry) => self.check(entry, depth),
            None => fail("the archive has it only for other platforms, and nodes are linux/amd64"),
        }
    }

    fn check_size(&self, blob: &Descriptor) -> Result {
        let extent = self.tar.find(&oci_file(&blob.digest))?;
        match extent.end - extent.start {
            size if size == blob.size => Ok(()),
            size => fail(format!("its blob {} has {size} bytes, and its manifest says {}", blob.digest, blob.size)),
        }
    }

    fn make_manifest(&mut self, image: &DockerImage) -> Result<Descriptor> {
        let Config { rootfs } = self.parse_file(&image.config)?;
        let (files, diff_ids) = (image.layers.clone().unwrap_or_default(), rootfs.diff_ids.unwrap_or_default());
        if files.len() != diff_ids.len() {
            return fail(format!("it has {} layers, and its configuration lists {}", files.len(), diff_ids.len()));
        }
        let layers = files.iter().zip(diff_ids).map(|(file, diff_id)| self.add_layer(file, diff_id));
        let layers = Some(layers.collect::<Result<_>>()?);
        let config = self.add_blob(DOCKER_CONFIG_TYPE, self.tar.find(&image.config)?, None)?;
        let manifest = Manifest { schema_version: 2, media_type: DOCKER_MANIFEST_TYPE.into(), config, layers };
        let content = serde_json::to_vec(&manifest).doing("encode a manifest")?;
        Ok(self.add_made(DOCKER_MANIFEST_TYPE, content))
    }

    fn add_made(&mut self, media_type: &str, content: Vec<u8>) -> Descriptor {
        let (digest, size) = (digest_text(digest::digest(&SHA256, &content)), content.len() as u64);
        self.docker_blobs.insert(digest.clone(), Blob::Made(content));
        Descriptor::new(media_type, digest, size)
    }

    /// The digest of a layer that is not compressed is its `diff_id`, which containerd verifies.
    fn add_layer(&mut self, file: &str, diff_id: String) -> Result<Descriptor> {
        let extent = self.tar.find(file)?;
        if extent.is_empty() {
            return Ok(self.add_made(DOCKER_GZIP_LAYER_TYPE, EMPTY_GZIP.into()));
        }
        let start = self.tar.read(extent.start..extent.end.min(extent.start + 4)).doing("read the archive")?;
        match COMPRESSED.iter().any(|magic| start.starts_with(magic)) {
            // Docker has one type for all compressed layers, and containerd looks at the content.
            true => self.add_blob(DOCKER_GZIP_LAYER_TYPE, extent, None),
            false => self.add_blob(DOCKER_LAYER_TYPE, extent, Some(diff_id)),
        }
    }

    fn add_blob(&mut self, media_type: &str, extent: Extent, digest: Option<String>) -> Result<Descriptor> {
        let digest = digest.map_or_else(|| self.hash(extent.clone()), Ok)?;
        self.docker_blobs.insert(digest.clone(), Blob::InArchive(extent.clone()));
        Ok(Descriptor::new(media_type, digest, extent.end - extent.start))
    }

    fn hash(&self, extent: Extent) -> Result<String> {
        let mut hash = digest::Context::new(&SHA256);
        for chunk in tar_file::chunks(extent) {
            hash.update(&self.tar.read(chunk).doing("read the archive")?);
        }
        Ok(digest_text(hash.finish()))
    }
}

fn oci_file(digest: &str) -> String {
    format!("blobs/{}", digest.replace(':', "/"))
}

#[cfg(test)]
mod tests;
