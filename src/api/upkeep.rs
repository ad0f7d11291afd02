//! The parts of a cluster's status in which the operator keeps track of etcd, the volumes' server, kept disks, repairs and certificates.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    SignedDuration,
    addressing::Slot,
    ids::{HostName, Uid},
    units::Size,
};

/// kubeadm's certificates last a year from shortly before the time that is recorded for them.
pub const CERTIFICATES_LAST: SignedDuration = SignedDuration::from_hours(364 * 24);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct EtcdMember {
    /// The node's slot. No other node gets this slot while the member is listed.
    pub slot: Slot,
    /// The UID of the node's NodeVM.
    pub uid: Uid,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StorageServer {
    /// The node's slot.
    pub slot: Slot,
    /// Serving is the normal state. Moved means that the node has copied the previous server's data and is about to serve it. Lost means that it is about to start without that data.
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
    /// The UID of the NodeVM that had the disk. The files are in `vms/UID` in the host's state folder.
    pub uid: Uid,
    /// The name of the node that had the disk.
    pub node_name: String,
    /// The VMHost that stores the disk.
    pub host: HostName,
    /// The full size of the node's disks, as quotas count it.
    pub size: Size,
    /// Why nestkube replaced the node.
    pub cause: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NotReadyNode {
    /// The UID of the node's NodeVM.
    pub uid: Uid,
    /// When the operator first saw that the node was NotReady or unreachable.
    pub since: Time,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Repairs {
    /// The number of consecutive repairs. It is reset an hour after the last one, if all nodes are Ready.
    pub count: u32,
    /// When the last repair began.
    pub last: Time,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Renewal {
    /// When the renewal began.
    pub since: Time,
    /// The slots of the nodes that have their new certificates.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub done: Vec<Slot>,
}
