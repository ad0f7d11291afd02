//! What kubeadm needs: certificates, configuration, and the tasks that carry both into a guest.

mod config;
mod emulation;
pub mod kubeconfig;
mod node_setup;
mod overrides;
pub mod pki;
pub mod registry_config;
pub mod tasks;
pub mod token;

pub use config::{ClusterSettings, NodeSettings};
pub use node_setup::Contents;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot issue a certificate: {0}")]
    Certificate(#[from] rcgen::Error),
    #[error("cannot make a private key: {0}")]
    Key(String),
    #[error("{0} is missing")]
    MissingKey(String),
    #[error("cannot pack a task's files: {0}")]
    Archive(#[from] std::io::Error),
    #[error("cannot write a kubeconfig: {0}")]
    Kubeconfig(#[from] serde_saphyr::SerializeError),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;
