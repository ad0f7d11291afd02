//! OCI image layouts, and a node image in one: a config, and each file as one compressed layer.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Read, Write},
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
pub const LAYER_TYPE: &str = "application/vnd.nestkube.node-image.file.v1+zstd";
pub const TITLE: &str = "org.opencontainers.image.title";
pub const FILES: [&str; 3] = [IMAGE_KERNEL, IMAGE_INITRD, IMAGE_DISK];
pub const MAX_DOCUMENT: Size = Size::from_mib(1);
pub const MAX_FILE: Size = Size::from_gib(32);

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Descriptor {
    pub media_type: String,
    pub digest: String,
    pub size: u64,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct Index {
    manifests: Vec<Descriptor>,
}

#[derive(Deserialize)]
pub struct Manifest {
    pub config: Descriptor,
    pub layers: Vec<Descriptor>,
}

/// The artifact's config. It holds no timestamp, so the same image always gets the same digest.
#[derive(Serialize, Deserialize)]
struct Config {
    recipe: String,
    #[serde(flatten)]
    contents: NodeImageInfo,
}

pub fn unusable<T>(cause: impl Into<String>) -> Result<T, Error> {
    Err(Error::Unusable(cause.into()))
}

pub fn digest(document: &str) -> String {
    format!("sha256:{}", ids::fingerprint(document, 64))
}

pub fn manifest_of(config: &Descriptor, layers: &[Descriptor]) -> serde_json::Value {
    json!({"schemaVersion": 2, "mediaType": MANIFEST_TYPE, "config": config, "layers": layers})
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

    pub fn add_blob(&self, media_type: &str, content: impl Read) -> Result<Descriptor, Error> {
        files::create_folder(&self.blobs())?;
        let written = tempfile::NamedTempFile::new_in(&self.0).and_then(|draft| {
            let hash = bundle::copy_and_hash(content, draft.as_file())?;
            Ok((draft.persist(self.blobs().join(&hash))?.metadata()?.len(), hash))
        });
        let (size, hash) = written.doing(format_args!("write to {}", self.0.display()))?;
        let digest = format!("sha256:{hash}");
        Ok(Descriptor { media_type: media_type.into(), digest, size, annotations: BTreeMap::new() })
    }

    /// Adds a layer for each of [`FILES`].
    pub fn add_image(&self, image: &NodeImage) -> Result<Vec<Descriptor>, Error> {
        image.verify()?;
        let add = |name: &&str| {
            let compressed = zstd::stream::read::Encoder::new(files::open(&image.file(name))?, 3).doing("compress")?;
            let annotations = BTreeMap::from([(TITLE.into(), format!("{name}.zst"))]);
            Ok(Descriptor { annotations, ..self.add_blob(LAYER_TYPE, compressed)? })
        };
        FILES.iter().map(add).collect()
    }

    /// Adds the manifest and the index, and returns the manifest's digest.
    pub fn finish(&self, config: &Descriptor, layers: &[Descriptor]) -> Result<String, Error> {
        let manifest = self.add_blob(MANIFEST_TYPE, manifest_of(config, layers).to_string().as_bytes())?;
        files::write_json(&self.0.join("oci-layout"), &json!({"imageLayoutVersion": "1.0.0"}))?;
        files::write_json(&self.index(), &json!({"schemaVersion": 2, "manifests": [manifest]}))?;
        Ok(manifest.digest)
    }

    /// Fills the layout with `image`, and returns its digest.
    pub fn write(&self, image: &NodeImage, progress: Progress<'_>) -> Result<String, Error> {
        progress.step("Compressing the node image");
        let layers = self.add_image(image)?;
        let config = Config { recipe: image.manifest.recipe.clone(), contents: image.manifest.contents.clone() };
        self.finish(&self.add_blob(CONFIG_TYPE, json!(config).to_string().as_bytes())?, &layers)
    }

    pub fn index(&self) -> PathBuf {
        self.0.join("index.json")
    }

    /// Where a blob is, or would be. `name` says in an error what the blob is.
    pub fn path_of(&self, descriptor: &Descriptor, name: &str) -> Result<PathBuf, Error> {
        match sha256_digits(&descriptor.digest) {
            Some(hash) => Ok(self.blobs().join(hash)),
            None => unusable(format!("its {name} has no SHA-256 digest")),
        }
    }

    /// The path of a blob, after checking its digest.
    pub fn blob(&self, descriptor: &Descriptor, name: &str) -> Result<PathBuf, Error> {
        let path = self.path_of(descriptor, name)?;
        if !path.exists() || bundle::hash_file(&path)? != files::name(&path) {
            return unusable(format!("its {name} is missing, cut short or altered"));
        }
        Ok(path)
    }

    /// The JSON in a blob.
    pub fn parse<T: DeserializeOwned>(&self, descriptor: &Descriptor, name: &str) -> Result<T, Error> {
        parse(&self.blob(descriptor, name)?, name)
    }

    /// The text of the layout's one manifest.
    pub fn manifest(&self) -> Result<String, Error> {
        if !self.index().exists() {
            return unusable("it has no index.json, so it is no OCI archive, or was cut short");
        }
        let manifests = parse::<Index>(&self.index(), "index")?.manifests;
        let [entry] = &manifests[..] else {
            return unusable(format!("it holds {} images instead of one", manifests.len()));
        };
        document(&self.blob(entry, "manifest")?, "manifest")
    }

    /// Unpacks the layer of one of [`FILES`] into the folder `draft`.
    pub fn unpack_image_file(&self, layer: &Descriptor, name: &str, draft: &Path, limit: Size) -> Result<(), Error> {
        let content = zstd::Decoder::new(files::open(&self.blob(layer, name)?)?).doing("decompress")?;
        let copied = File::create(draft.join(name)).and_then(|file| {
            let mut file = io::BufWriter::with_capacity(1 << 20, file);
            io::copy(&mut content.take(limit.bytes() + 1), &mut file).and_then(|bytes| file.flush().map(|()| bytes))
        });
        if let Some(error) = copied.as_ref().err().filter(|error| error.raw_os_error().is_none()) {
            return unusable(format!("its {name} cannot be decompressed: {error}"));
        }
        if copied.doing(format_args!("unpack {name} in {}", draft.display()))? > limit.bytes() {
            return unusable(format!("its {name} is larger than {limit}"));
        }
        Ok(())
    }

    /// Unpacks the image into `draft`, and publishes that as a bundle in `parent`. Also returns the image's digest.
    pub fn read(&self, draft: &Path, parent: &Path, progress: Progress<'_>) -> Result<(NodeImage, String), Error> {
        let document = self.manifest()?;
        let manifest = Manifest::parse(&document)?;
        let Config { recipe, contents } = self.parse(&manifest.config, "config")?;
        check_fits_this_host(&contents)?;
        for name in FILES {
            progress.step(&format!("Unpacking {name}"));
            self.unpack_image_file(layer_of(&manifest.layers, name)?, name, draft, MAX_FILE)?;
        }
        let image = Bundle::seal(draft, parent, &recipe, |id| NodeImageInfo { id: id.into(), ..contents })?;
        Ok((image, digest(&document)))
    }

    /// Writes the layout as a tar archive.
    pub fn archive(&self, to: impl Write) -> io::Result<()> {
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

/// The layer of one of [`FILES`].
pub fn layer_of<'a>(layers: &'a [Descriptor], name: &str) -> Result<&'a Descriptor, Error> {
    let found = layers.iter().find(|layer| layer.annotations.get(TITLE) == Some(&format!("{name}.zst")));
    found.map_or_else(|| unusable(format!("it has no {name}")), Ok)
}

pub fn check_fits_this_host(image: &NodeImageInfo) -> Result<(), Error> {
    if image.architecture != std::env::consts::ARCH {
        return unusable(format!("it is for {}, and this host is {}", image.architecture, std::env::consts::ARCH));
    }
    if image.probe_protocol > protocol::VERSION {
        return unusable(format!("its DNS probe speaks protocol {}; upgrade nestkube", image.probe_protocol));
    }
    Ok(())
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
