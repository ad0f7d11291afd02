//! The node images in an artifact.
//!
//! A host that has an image already uses its own. Any other is stored under a new id, and only forks get it. Otherwise
//! whoever imports a snapshot could choose what other users' clusters boot, or what version they are taken to have.

use std::{collections::BTreeMap, path::Path};

use serde_json::json;

use super::{Result, UNPACKED_BYTES, refuse, unpacked_bytes};
use crate::{
    api::{
        ids::{self, ImageId},
        image::NodeImageInfo,
        units::Size,
    },
    host::{
        Context,
        bundle::Bundle,
        files,
        store::{BundleStore, IMAGE_DISK, NodeImage},
    },
    image::layout::{self, Descriptor, FILES, LAYER_TYPE, Layout, MAX_FILE, unusable},
    vm::disk,
};

/// The annotation of a node image's layers: the image's [`NodeImageInfo`], as JSON.
const NODE_IMAGE: &str = "dev.nestkube.node-image";
const MAX_IMAGES: usize = 8;
/// The info goes into the host's status, which must stay small.
const MAX_INFO_BYTES: usize = 512;

/// The image as the host that built it knows it.
pub fn original(image: &NodeImage) -> NodeImageInfo {
    let info = image.manifest.contents.clone();
    NodeImageInfo { id: info.original_id.clone().unwrap_or(info.id.clone()), original_id: None, ..info }
}

pub fn pack(image: &NodeImage, layout: &Layout) -> Result<Vec<Descriptor>> {
    let mut layers = layout.add_image(image)?;
    for (layer, name) in layers.iter_mut().zip(FILES) {
        let bytes = image.file(name).metadata().doing("measure a node image")?.len();
        layer.annotations.insert(UNPACKED_BYTES.into(), bytes.to_string());
        layer.annotations.insert(NODE_IMAGE.into(), json!(original(image)).to_string());
    }
    Ok(layers)
}

pub struct PackedImage {
    pub info: NodeImageInfo,
    pub layers: Vec<Descriptor>,
    /// The id of the same image on this host, if it has it.
    pub found: Option<ImageId>,
}

impl PackedImage {
    /// The images that `layers` make up.
    pub fn all(layers: &[Descriptor], store: &BundleStore<NodeImageInfo>) -> Result<Vec<Self>> {
        let mut by_info: BTreeMap<&String, Vec<Descriptor>> = BTreeMap::new();
        for (info, layer) in layers.iter().filter_map(|layer| Some((layer.annotations.get(NODE_IMAGE)?, layer))) {
            by_info.entry(info).or_default().push(layer.clone());
        }
        if by_info.len() > MAX_IMAGES {
            return unusable(format!("it has more than {MAX_IMAGES} node images"));
        }
        let available = store.available()?;
        let parse = |(text, layers): (&String, Vec<Descriptor>)| {
            let parsed = serde_json::from_str::<NodeImageInfo>(text).ok();
            let Some(info) = parsed.filter(|info| text.len() <= MAX_INFO_BYTES && info.original_id.is_none()) else {
                return unusable("the description of its node image is malformed");
            };
            // The layers of an image that the host has are not counted, so none of them may be unpacked as a chunk.
            if layers.len() != FILES.len() || layers.iter().any(|layer| layer.media_type != LAYER_TYPE) {
                return unusable("its node image has other layers than a node image's");
            }
            layout::check_fits_this_host(&info)?;
            let same = available.iter().filter(|image| original(image) == info).map(|image| &image.manifest.contents);
            let found = same.min_by_key(|own| own.original_id.is_some()).map(|own| own.id.clone());
            Ok(Self { info, layers, found })
        };
        by_info.into_iter().map(parse).collect()
    }

    /// The id that the image has on this host, or gets there.
    pub fn local_id(&self) -> ImageId {
        self.found.clone().unwrap_or_else(|| ids::fingerprint(json!(self.info).to_string(), 16).into())
    }

    /// Unpacks the image into a bundle in the folder `work`, with the info that it is to have in the store.
    pub fn unpack(&self, layout: &Layout, work: &Path) -> Result<NodeImage> {
        let draft = work.join("draft");
        files::create_folder(&draft)?;
        for name in FILES {
            let layer = layout::layer_of(&self.layers, name)?;
            layout.unpack_image_file(layer, name, &draft, MAX_FILE.min(Size::from_bytes(unpacked_bytes(layer)?)))?;
        }
        disk::check_header(&draft.join(IMAGE_DISK)).or_else(refuse)?;
        let info = NodeImageInfo { id: self.local_id(), original_id: Some(self.info.id.clone()), ..self.info.clone() };
        let image = Bundle::seal(&draft, work, "", |_| info)?;
        if self.info.id != image.manifest.id.as_str() {
            return unusable("its node image is not the one that it names");
        }
        Ok(image)
    }
}
