//! The volumes of the provisioner `nestkube.dev/nfs`. Each is a folder on the storage server, a control-plane node.

mod handover;
mod objects;
mod provisioner;

use super::{
    error::{Context, Result, fail},
    https::{Client, Credentials},
    node::{self, Node, STORAGE_FOLDER, STORAGE_HOST},
};

pub use handover::{label_lost, replace_pods};
pub use provisioner::provision;
