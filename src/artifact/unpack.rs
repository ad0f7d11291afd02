//! Checking an artifact, downloading it, and unpacking it into a snapshot's folder.

use std::{collections::BTreeMap, fs::File};

use rayon::prelude::{IntoParallelRefIterator, ParallelIterator};

use super::{
    CONFIG_FAMILY, CONFIG_TYPE, Description, KEYS_TYPE, Result,
    chunks::{self, CHUNK_TYPE, Chunk},
    images::PackedImage,
    pack::{NodeFile, files_of},
    refuse, unpacked_bytes,
};
use crate::{
    api::{addressing::Slot, image::NodeImageInfo, units::Size},
    host::{
        Context, files,
        store::{BundleStore, NodeImage},
    },
    image::{
        Progress, Reference, Registries,
        layout::{self, Descriptor, Layout, MAX_DOCUMENT, Manifest, TITLE, unusable},
    },
    kubeadm::pki::ClusterKeys,
    vm::Vm,
};

const MAX_KEYS_BYTES: u64 = 64 << 10;
/// The most that the files of all nodes may be long together, holes included.
const MAX_LENGTH: Size = Size::from_gib(8192);

/// What a manifest says, which is all that is known before a download.
pub struct Artifact {
    pub digest: String,
    /// What the host's disk has to hold afterwards. That includes the node images which the host lacks.
    pub size: Size,
    /// The compressed size of the same.
    pub download: Size,
    manifest: Manifest,
    images: Vec<PackedImage>,
}

pub struct Unpacked {
    /// With the ids that the node images have on this host.
    pub description: Description,
    pub keys: ClusterKeys,
    /// The node images that the store has yet to get. They are in the layout's folder.
    pub new_images: Vec<NodeImage>,
}

impl Artifact {
    /// Parses a manifest, and refuses any that is not a snapshot's.
    pub fn parse(document: &str, store: &BundleStore<NodeImageInfo>) -> Result<Self> {
        if document.len() as u64 > MAX_DOCUMENT.bytes() {
            return unusable(format!("its manifest is larger than {MAX_DOCUMENT}"));
        }
        let manifest = match serde_json::from_str::<Manifest>(document) {
            Ok(manifest) if manifest.config.media_type == CONFIG_TYPE => manifest,
            Ok(manifest) if manifest.config.media_type.starts_with(CONFIG_FAMILY) => {
                return unusable(format!("its format is {}; upgrade nestkube", manifest.config.media_type));
            }
            _ => return unusable("it is a container image, a node image or another artifact, not a snapshot"),
        };
        // skopeo acts on fields that are not read here. Given `urls`, it would contact any server.
        if serde_json::from_str(document).ok() != Some(layout::manifest_of(&manifest.config, &manifest.layers)) {
            return unusable("its manifest has a field that nestkube does not write");
        }
        let images = PackedImage::all(&manifest.layers, store)?;
        let mut artifact = Self {
            digest: layout::digest(document),
            size: Size::default(),
            download: Size::default(),
            manifest,
            images,
        };
        let (mut size, mut download) = (0_u64, artifact.manifest.config.size);
        for layer in artifact.manifest.layers.iter().filter(|layer| !artifact.is_needless(layer)) {
            (size, download) = (size.saturating_add(unpacked_bytes(layer)?), download.saturating_add(layer.size));
        }
        // Compression adds next to nothing, so more would be a download that no quota has counted.
        if size > MAX_LENGTH.bytes() || download > size + size / 8 + 4 * MAX_DOCUMENT.bytes() {
            return unusable(format!("it is larger than {MAX_LENGTH}, or than what it unpacks to"));
        }
        (artifact.size, artifact.download) = (Size::from_bytes(size), Size::from_bytes(download));
        Ok(artifact)
    }

    /// Whether `layer` is of a node image that the host has.
    fn is_needless(&self, layer: &Descriptor) -> bool {
        let is_of = |image: &PackedImage| image.layers.iter().any(|own| own.annotations == layer.annotations);
        self.images.iter().any(|image| image.found.is_some() && is_of(image))
    }

    /// Fetches what `layout` lacks, except for the node images that the host has.
    pub fn download(
        &self,
        from: &Reference,
        registries: Registries,
        layout: &Layout,
        progress: Progress<'_>,
    ) -> Result<()> {
        let (needless, needed): (Vec<&Descriptor>, Vec<&Descriptor>) =
            self.manifest.layers.iter().partition(|layer| self.is_needless(layer));
        // skopeo skips each blob that has a file, even an empty one. Two images may have the same kernel.
        let mut placeholders = Vec::new();
        for layer in needless.into_iter().filter(|layer| needed.iter().all(|other| other.digest != layer.digest)) {
            let path = layout.path_of(layer, "node image")?;
            files::create_folder(path.parent().unwrap_or(&path))?;
            files::write(&path, "")?;
            placeholders.push(path);
        }
        let pulled = registries.pull(&from.with_digest(&self.digest), layout, self.download.bytes(), progress);
        placeholders.iter().try_for_each(|path| files::remove(path))?;
        pulled
    }

    /// Writes each node's files into the folder that `node` gives for its slot, and flushes them.
    pub fn unpack(&self, layout: &Layout, node: impl Fn(Slot) -> Vm) -> Result<Unpacked> {
        let mut description = layout.parse::<Description>(&self.manifest.config, "config")?.portable()?;
        description.rename_images(&self.images.iter().map(|it| (it.info.id.clone(), it.local_id())).collect())?;
        let keys = self.keys(layout, &description)?;
        let chunks = self.create_files(&description, &node)?;

        let work = layout.0.join("images");
        files::remove(&work)?;
        let missing = || self.images.iter().filter(|image| image.found.is_none());
        let (new_images, unpacked): (Result<Vec<NodeImage>>, Result<()>) = rayon::join(
            || missing().map(|image| image.unpack(layout, &work)).collect(),
            || chunks.par_iter().try_for_each(|(chunk, layer)| chunk.unpack(layout, layer)),
        );
        unpacked?;
        for saved in &description.nodes {
            let vm = node(saved.hardware.slot);
            vm.disks(&saved.hardware.machine).iter().try_for_each(|disk| disk.adopt_layer()).or_else(refuse)?;
            files_of(&vm, &saved.hardware).iter().try_for_each(|file| files::flush(&file.path))?;
            vm.adopt_memory(&saved.saved_on)?;
        }
        Ok(Unpacked { description, keys, new_images: new_images? })
    }

    fn keys(&self, layout: &Layout, description: &Description) -> Result<ClusterKeys> {
        let Some(layer) = self.manifest.layers.iter().find(|layer| layer.media_type == KEYS_TYPE) else {
            return unusable("it has no keys");
        };
        let entries: BTreeMap<String, String> = layout.parse(layer, "keys")?;
        let is_small = entries.iter().map(|(name, key)| (name.len() + key.len()) as u64).sum::<u64>() <= MAX_KEYS_BYTES;
        let is_its_own = |keys: &ClusterKeys| keys.authority().hash().is_ok_and(|it| it == description.source.ca_hash);
        let keys = ClusterKeys::from_entries(entries).ok().filter(|keys| is_small && is_its_own(keys));
        keys.map_or_else(|| unusable("its keys are incomplete, or are not those of its cluster"), Ok)
    }

    /// Creates every file as one hole, and returns the chunks that have a layer.
    fn create_files(&self, description: &Description, node: impl Fn(Slot) -> Vm) -> Result<Vec<(Chunk, &Descriptor)>> {
        let of_chunks = self.manifest.layers.iter().filter(|layer| layer.media_type == CHUNK_TYPE);
        let mut layers = BTreeMap::from_iter(of_chunks.map(|layer| (layer.annotations.get(TITLE).cloned(), layer)));
        let (mut found, mut total) = (Vec::new(), 0);
        for saved in &description.nodes {
            let vm = node(saved.hardware.slot);
            files::create_folder(&vm.saved())?;
            for NodeFile { name, path, lengths } in files_of(&vm, &saved.hardware) {
                let Some(&length) = description.lengths.get(&name).filter(|length| lengths.contains(length)) else {
                    return unusable(format!("its {name} is missing, or has an impossible length"));
                };
                total += length;
                if total > MAX_LENGTH.bytes() {
                    return unusable(format!("its files are longer than {MAX_LENGTH}"));
                }
                File::create(&path).and_then(|file| file.set_len(length)).doing(format_args!("create {name}"))?;
                let with_layer = |chunk: Chunk| layers.remove(&Some(chunk.title.clone())).map(|layer| (chunk, layer));
                found.extend(chunks::of_file(name, path, length).filter_map(with_layer));
            }
        }
        if layers.is_empty() { Ok(found) } else { unusable("it has a chunk that belongs to none of its files") }
    }
}
