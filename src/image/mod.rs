//! Building and moving node images, and fetching the programs of the embedded host API. Nothing else in nestkube
//! downloads.

mod build;
mod cache;
mod conda;
mod debian;
mod debian_keys;
mod download;
mod kubeadm_images;
pub mod layout;
mod parts;
mod pins;
pub mod progress;
mod reference;
mod registries;
pub mod release;
mod transfer;
mod upstream;

pub use build::{Builder, Kernel, Variant};
pub use cache::PinnedImage;
pub use conda::Downloads;
pub use pins::{BUILT_IN_VERSIONS, Package, kubernetes as kubernetes_packages};
pub use progress::Progress;
pub use reference::Reference;
pub use registries::Registries;
pub use transfer::Transfer;
pub use upstream::Upstream;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Host(#[from] crate::host::Error),
    #[error("cannot build Kubernetes: {0}")]
    UnsupportedVersion(String),
    #[error("cannot download {url}: {cause}")]
    Download { url: String, cause: String },
    #[error("{url} has the SHA-256 {found} instead of {expected}; the download was cut short or altered")]
    Checksum { url: String, expected: String, found: String },
    #[error("this host has no {image}; run `{command}`")]
    NoImage { image: String, command: String },
    #[error("cannot use this image: {0}")]
    Unusable(String),
    #[error("{reference}: {cause}")]
    Registry { reference: String, cause: String },
    #[error("the image build failed at \"{step}\"; the whole log is {log}\n{last_lines}")]
    Build { step: String, log: String, last_lines: String },
}
