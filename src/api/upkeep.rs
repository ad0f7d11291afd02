//! The parts of a cluster's status in which the operator keeps track of etcd, the volumes' server, kept disks, repairs and certificates.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{SignedDuration, addressing::Slot, units::Size};

/// kubeadm's certificates last a year from shortly before the time that is recorded for them.
pub const CERTIFICATES_LAST: SignedDuration = SignedDuration::from_hours(364 * 24);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct EtcdMember {
    /// The node's slot, which no other node gets meanwhile.
    pub slot: Slot,
    /// The UID of its NodeVM.
    pub uid: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StorageServer {
    /// The node's slot.
    pub slot: Slot,
    /// Serving, or else whether it is about to serve the data of the server before it (Moved) or none (Lost).
    pub state: StorageState,
}

impl Default for StorageServer {
    fn default() -> Self {
        Self { slot: Slot::FIRST, state: StorageState::Serving }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum StorageState {
    Serving,
    Moved,
    Lost,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct KeptDisk {
    /// The UID of its NodeVM, which is also the name of its folder in `vms` in the host's state folder.
    pub uid: String,
    /// The name that its node had.
    pub node_name: String,
    /// The VMHost that has it.
    pub host: String,
    /// The full size of the node's disks, as quotas count it.
    pub size: Size,
    /// Why the node was given up.
    pub cause: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NotReadyNode {
    /// The UID of its NodeVM.
    pub uid: String,
    /// Since when the operator has seen it so.
    pub since: Time,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Repairs {
    /// How many there have been in a row. An hour after the last, with all nodes well, they are forgotten.
    pub count: u32,
    /// When the last one began.
    pub last: Time,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Renewal {
    /// When it began.
    pub since: Time,
    /// The slots of the nodes that have their new certificates.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub done: Vec<Slot>,
}
