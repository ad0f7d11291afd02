//! A node image as an OCI artifact, in an OCI image layout: a config, and each file as one compressed layer.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::json;

use super::{Error, Progress, reference::sha256_digits};
use crate::{
    api::{ids, image::NodeImageInfo, units::Size},
    guest::probe::protocol,
    host::{
        Context,
        bundle::{self, Bundle},
        files,
        store::{IMAGE_DISK, IMAGE_INITRD, IMAGE_KERNEL, NodeImage},
    },
};

const MANIFEST_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";
const CONFIG_FAMILY: &str = "application/vnd.nestkube.node-image.config.";
const CONFIG_TYPE: &str = "application/vnd.nestkube.node-image.config.v1+json";
const LAYER_TYPE: &str = "application/vnd.nestkube.node-image.file.v1+zstd";
const TITLE: &str = "org.opencontainers.image.title";
const FILES: [&str; 3] = [IMAGE_KERNEL, IMAGE_INITRD, IMAGE_DISK];
const MAX_DOCUMENT: Size = Size::from_mib(1);
const MAX_FILE: Size = Size::from_gib(32);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Descriptor {
    media_type: String,
    digest: String,
    size: u64,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    annotations: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct Index {
    manifests: Vec<Descriptor>,
}

#[derive(Deserialize)]
pub struct Manifest {
    config: Descriptor,
    layers: Vec<Descriptor>,
}

/// The artifact's config. It holds no timestamp, so the same image always gets the same digest.
#[derive(Serialize, Deserialize)]
struct Config {
    recipe: String,
    #[serde(flatten)]
    contents: NodeImageInfo,
}

fn unusable<T>(cause: impl Into<String>) -> Result<T, Error> {
    Err(Error::Unusable(cause.into()))
}

pub fn digest(document: &str) -> String {
    format!("sha256:{}", ids::fingerprint(document, 64))
}

impl Manifest {
    /// Parses a manifest, and refuses any that is not a node image's.
    pub fn parse(document: &str) -> Result<Self, Error> {
        match serde_json::from_str::<Self>(document) {
            Ok(manifest) if manifest.config.media_type == CONFIG_TYPE => Ok(manifest),
            Ok(manifest) if manifest.config.media_type.starts_with(CONFIG_FAMILY) => {
                unusable(format!("its format is {}; upgrade nestkube", manifest.config.media_type))
            }
            _ => unusable("it is a container image or another artifact, not a node image"),
        }
    }
}

/// An OCI image layout in this folder.
pub struct Layout(pub PathBuf);

impl Layout {
    fn blobs(&self) -> PathBuf {
        self.0.join("blobs/sha256")
    }

    fn add_blob(&self, media_type: &str, content: impl Read) -> Result<Descriptor, Error> {
        let draft = self.0.join(".draft");
        let written =
            File::create(&draft).and_then(|file| Ok((bundle::copy_and_hash(content, &file)?, file.metadata()?.len())));
        let (hash, size) = written.doing(format_args!("write {}", draft.display()))?;
        files::rename(&draft, &self.blobs().join(&hash))?;
        let digest = format!("sha256:{hash}");
        Ok(Descriptor { media_type: media_type.into(), digest, size, annotations: BTreeMap::new() })
    }

    /// Fills the layout with `image`, and returns its digest.
    pub fn write(&self, image: &NodeImage, progress: Progress<'_>) -> Result<String, Error> {
        image.verify()?;
        files::create_folder(&self.blobs())?;
        let mut layers = Vec::new();
        for name in FILES {
            progress(&format!("Compressing {name}"));
            let compressed = zstd::stream::read::Encoder::new(files::open(&image.file(name))?, 3).doing("compress")?;
            let annotations = BTreeMap::from([(TITLE.into(), format!("{name}.zst"))]);
            layers.push(Descriptor { annotations, ..self.add_blob(LAYER_TYPE, compressed)? });
        }
        let config = Config { recipe: image.manifest.recipe.clone(), contents: image.manifest.contents.clone() };
        let config = self.add_blob(CONFIG_TYPE, json!(config).to_string().as_bytes())?;
        let manifest = json!({"schemaVersion": 2, "mediaType": MANIFEST_TYPE, "config": config, "layers": layers});
        let manifest = self.add_blob(MANIFEST_TYPE, manifest.to_string().as_bytes())?;
        files::write_json(&self.0.join("oci-layout"), &json!({"imageLayoutVersion": "1.0.0"}))?;
        files::write_json(&self.0.join("index.json"), &json!({"schemaVersion": 2, "manifests": [manifest]}))?;
        Ok(manifest.digest)
    }

    /// The path of a blob, after checking its digest. `name` says in an error what the blob is.
    fn blob(&self, descriptor: &Descriptor, name: &str) -> Result<PathBuf, Error> {
        let Some(hash) = sha256_digits(&descriptor.digest) else {
            return unusable(format!("its {name} has no SHA-256 digest"));
        };
        let path = self.blobs().join(hash);
        if !path.exists() || bundle::hash_file(&path)? != hash {
            return unusable(format!("its {name} is missing, cut short or altered"));
        }
        Ok(path)
    }

    /// Unpacks the image into `draft`, and publishes that as a bundle in `parent`. Also returns the image's digest.
    pub fn read(&self, draft: &Path, parent: &Path, progress: Progress<'_>) -> Result<(NodeImage, String), Error> {
        let index = self.0.join("index.json");
        if !index.exists() {
            return unusable("it has no index.json, so it is no OCI archive, or was cut short");
        }
        let manifests = parse::<Index>(&index, "index")?.manifests;
        let [entry] = &manifests[..] else {
            return unusable(format!("it holds {} images instead of one", manifests.len()));
        };
        let manifest = Manifest::parse(&document(&self.blob(entry, "manifest")?, "manifest")?)?;
        let Config { recipe, contents } = parse(&self.blob(&manifest.config, "config")?, "config")?;
        if contents.architecture != std::env::consts::ARCH {
            return unusable(format!(
                "it is for {}, and this host is {}",
                contents.architecture,
                std::env::consts::ARCH
            ));
        }
        if contents.probe_protocol > protocol::VERSION {
            return unusable(format!("its DNS probe speaks protocol {}; upgrade nestkube", contents.probe_protocol));
        }
        for name in FILES {
            progress(&format!("Unpacking {name}"));
            let has_title = |layer: &&Descriptor| layer.annotations.get(TITLE) == Some(&format!("{name}.zst"));
            let Some(layer) = manifest.layers.iter().find(has_title) else {
                return unusable(format!("it has no {name}"));
            };
            let content = zstd::Decoder::new(files::open(&self.blob(layer, name)?)?).doing("decompress")?;
            let copied = File::create(draft.join(name))
                .and_then(|mut file| io::copy(&mut content.take(MAX_FILE.bytes() + 1), &mut file));
            if copied.doing(format_args!("unpack {name} in {}", draft.display()))? > MAX_FILE.bytes() {
                return unusable(format!("its {name} is larger than {MAX_FILE}"));
            }
        }
        let image = Bundle::seal(draft, parent, &recipe, |id| NodeImageInfo { id: id.into(), ..contents })?;
        Ok((image, entry.digest.clone()))
    }

    /// Writes the layout as a tar archive.
    pub fn archive(&self, to: impl io::Write) -> io::Result<()> {
        let mut archive = tar::Builder::new(to);
        archive.mode(tar::HeaderMode::Deterministic);
        let blobs = files::entries(&self.blobs()).map_err(io::Error::other)?;
        for path in ["oci-layout", "index.json"].map(|name| self.0.join(name)).iter().chain(&blobs) {
            archive.append_path_with_name(path, path.strip_prefix(&self.0).unwrap_or(path))?;
        }
        archive.into_inner()?.flush()
    }

    /// Fills the layout from a tar archive.
    ///
    /// The archive may come from anyone. Only regular files with the names of the index and of blobs are extracted,
    /// since any other path, or a link, could make nestkube write outside the layout.
    pub fn extract(&self, archive: impl Read) -> Result<(), Error> {
        files::create_folder(&self.blobs())?;
        let broken = |_: io::Error| Error::Unusable("it is no uncompressed tar archive, or was cut short".into());
        for entry in tar::Archive::new(archive).entries().map_err(broken)? {
            let mut entry = entry.map_err(broken)?;
            let path = String::from_utf8_lossy(&entry.path_bytes()).trim_start_matches("./").to_owned();
            let is_blob = |hash: &str| sha256_digits(&format!("sha256:{hash}")).is_some();
            let is_wanted = path == "index.json" || path.strip_prefix("blobs/sha256/").is_some_and(is_blob);
            if is_wanted && entry.header().entry_type().is_file() {
                let to = self.0.join(path);
                let copied = File::create(&to).and_then(|mut file| io::copy(&mut entry, &mut file));
                copied.doing(format_args!("write {}", to.display()))?;
            }
        }
        Ok(())
    }
}

fn document(path: &Path, name: &str) -> Result<String, Error> {
    if path.metadata().is_ok_and(|file| file.len() > MAX_DOCUMENT.bytes()) {
        return unusable(format!("its {name} is larger than {MAX_DOCUMENT}"));
    }
    Ok(files::read(path)?.unwrap_or_default())
}

fn parse<T: DeserializeOwned>(path: &Path, name: &str) -> Result<T, Error> {
    serde_json::from_str(&document(path, name)?).or_else(|error| unusable(format!("its {name} is malformed: {error}")))
}
