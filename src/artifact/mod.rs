//! A snapshot as an OCI artifact, which can go to another host in an archive or through a registry.
//!
//! | Blob | Holds |
//! |---|---|
//! | The config | A [`Description`] of the cluster and its VMs |
//! | One layer | The cluster's keys. They are not in the config, which registries show to anyone who browses them. |
//! | Many layers | The [`chunks`] of each node's memory, device state and disks |
//! | Three layers for each node image | The same blobs as in that image's own artifact |
//!
//! An artifact may come from anyone. No file name is taken from it, and QEMU gets only numbers and plain names from it.
//! The manifest states what each layer takes once it is unpacked, so that too large an artifact is refused before any
//! download, and no layer may take more.

mod chunks;
mod description;
mod images;
mod pack;
#[cfg(test)]
mod tests;
mod unpack;
mod workspace;

pub use description::{Description, SavedNode};
pub use pack::pack;
pub use unpack::{Artifact, Unpacked};
pub use workspace::{Workspace, remove_unused_workspaces};

use crate::{
    host,
    image::{
        Error,
        layout::{Descriptor, unusable},
    },
};

const CONFIG_FAMILY: &str = "application/vnd.nestkube.snapshot.config.";
const CONFIG_TYPE: &str = "application/vnd.nestkube.snapshot.config.v1+json";
const KEYS_TYPE: &str = "application/vnd.nestkube.snapshot.keys.v1+json";
/// A layer's annotation: the bytes that it takes on disk once it is unpacked.
const UNPACKED_BYTES: &str = "dev.nestkube.unpacked-bytes";

type Result<T> = std::result::Result<T, Error>;

/// Blames the artifact for a file that a check has refused.
fn refuse<T>(error: host::Error) -> Result<T> {
    match error {
        host::Error::Refused(cause) => unusable(cause),
        error => Err(error.into()),
    }
}

fn unpacked_bytes(layer: &Descriptor) -> Result<u64> {
    let stated = layer.annotations.get(UNPACKED_BYTES).and_then(|bytes| bytes.parse().ok());
    stated.map_or_else(|| unusable("one of its layers does not state its size"), Ok)
}
