//! Packing a snapshot's folder into an OCI layout.

use std::{collections::BTreeMap, path::PathBuf};

use rayon::prelude::{IntoParallelRefIterator, ParallelIterator};
use serde_json::json;

use super::{CONFIG_TYPE, Description, KEYS_TYPE, Result, UNPACKED_BYTES, chunks, images};
use crate::{
    api::{addressing::Slot, ids::ImageId, image::NodeImageInfo},
    host::{self, Context, files, store::BundleStore},
    image::layout::{Descriptor, Layout, MAX_DOCUMENT, TITLE, unusable},
    kubeadm::pki::ClusterKeys,
    vm::{Vm, command::Hardware},
};

/// QEMU is given the device state from memory. A node's is well below one mebibyte.
const MAX_DEVICE_STATE_BYTES: u64 = 16 << 20;

/// One of a node's files.
pub struct NodeFile {
    /// Its name in the artifact.
    pub name: String,
    pub path: PathBuf,
    pub lengths: std::ops::RangeInclusive<u64>,
}

/// The files of a node of a snapshot.
pub fn files_of(node: &Vm, hardware: &Hardware) -> Vec<NodeFile> {
    let ([memory, devices], memory_bytes) = (node.saved_files(), hardware.machine.memory.bytes());
    let layers = node.disks(&hardware.machine).into_iter().map(|disk| (disk.layer(), 1..=disk.max_layer_bytes()));
    let all = [(memory, memory_bytes..=memory_bytes), (devices, 1..=MAX_DEVICE_STATE_BYTES)].into_iter().chain(layers);
    all.map(|(path, lengths)| NodeFile { name: format!("{}-{}", hardware.slot, files::name(&path)), path, lengths })
        .collect()
}

/// Fills `layout`, and returns the artifact's digest. `description` has yet to get its `lengths`.
pub fn pack(
    description: Description,
    keys: &ClusterKeys,
    node: impl Fn(Slot) -> Vm,
    store: &BundleStore<NodeImageInfo>,
    layout: &Layout,
) -> Result<String> {
    let mut description = description.portable()?;
    let mut all_chunks = Vec::new();
    for NodeFile { name, path, .. } in
        description.nodes.iter().flat_map(|it| files_of(&node(it.hardware.slot), &it.hardware))
    {
        let length = path.metadata().doing(format_args!("read {}", path.display()))?.len();
        description.lengths.insert(name.clone(), length);
        all_chunks.extend(chunks::of_file(name, path, length));
    }
    let mut node_images = BTreeMap::new();
    for id in description.nodes.iter().map(|node| &node.image) {
        let missing = || host::Error::Refused(format!("its node image {id} is gone from the host"));
        node_images.insert(id.clone(), store.find(id)?.ok_or_else(missing)?);
    }
    let originals = node_images.iter().map(|(id, image)| (id.clone(), images::original(image).id));
    description.rename_images(&BTreeMap::<ImageId, ImageId>::from_iter(originals))?;

    let (of_images, of_chunks): (Result<Vec<_>>, Result<Vec<_>>) = rayon::join(
        || node_images.values().map(|image| images::pack(image, layout)).collect(),
        || all_chunks.par_iter().map(|chunk| chunk.pack(layout)).collect(),
    );
    let keys = layout.add_blob(KEYS_TYPE, json!(keys.entries()).to_string().as_bytes())?;
    let annotations =
        BTreeMap::from([(TITLE.into(), "keys.json".into()), (UNPACKED_BYTES.into(), keys.size.to_string())]);
    let mut layers = of_images?.concat();
    layers.extend([Descriptor { annotations, ..keys }].into_iter().chain(of_chunks?.into_iter().flatten()));
    let config = layout.add_blob(CONFIG_TYPE, json!(description).to_string().as_bytes())?;
    if config.size.max(json!(layers).to_string().len() as u64) > MAX_DOCUMENT.bytes() {
        return unusable(format!("it is too large: its settings, or the list of its chunks, take over {MAX_DOCUMENT}"));
    }
    layout.finish(&config, &layers)
}
