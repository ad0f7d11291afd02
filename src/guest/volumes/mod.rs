//! The volumes of the two StorageClasses. `nestkube` has them on the storage server, a control-plane node, which
//! serves them to all nodes by NFS. `nestkube-local` has each on the node of its first pod.

mod disks;
mod driver;
mod handover;
mod objects;
mod provisioner;

use super::{
    error::{Context, Result, fail},
    https::Client,
    kubernetes::{Event, List, Metadata, RETRY_PERIOD, User},
    node::{self, Node, STORAGE_FOLDER, STORAGE_HOST},
};

pub use driver::answer as answer_kubelet;
pub use handover::{label_lost, replace_pods};
pub use provisioner::{Class, mount_shared, provision};
