//! Making a running VM's disks fail, by putting QEMU's blkdebug driver between a device and its disk.

use serde_json::{Value, json};

use super::{Result, disk::Role, qmp::Qmp};
use crate::api::impairment::FaultDisk;

/// The prefix of the name of the block node that fails in place of a disk's own.
const FAILING: &str = "failing-";
/// Flushes still work, since QEMU could not save a VM whose flush fails.
const FAILED_REQUESTS: [&str; 4] = ["read", "write", "write-zeroes", "discard"];

fn node_name(disk: FaultDisk) -> String {
    match disk {
        FaultDisk::Root => Role::Root,
        FaultDisk::Data => Role::Data,
        FaultDisk::Extra(index) => Role::Extra(index),
    }
    .node_name()
}

/// blkdebug acts on events, and only a format driver above it sends those.
fn failing_node(disk: &str) -> Value {
    let rules = ["read_aio", "write_aio"]
        .map(|event| FAILED_REQUESTS.map(|request| json!({"event": event, "iotype": request, "errno": libc::EIO})));
    let file = json!({"driver": "blkdebug", "image": disk, "inject-error": rules.concat()});
    json!({"driver": "raw", "node-name": format!("{FAILING}{disk}"), "discard": "unmap", "file": file})
}

/// Makes exactly the disks in `wanted` fail. It can be repeated after an interruption.
///
/// The guest gives up its file system on the root disk or the data disk at the first error, until it boots again. So
/// one of those is mended by ending QEMU, after which the agent starts the VM anew.
pub async fn apply(qmp: &mut Qmp, wanted: &[FaultDisk]) -> Result<()> {
    let wanted = Vec::from_iter(wanted.iter().copied().map(node_name));
    for device in qmp.call("query-block", json!({})).await?.as_array().into_iter().flatten() {
        let attach = |node: &str| json!({"path": device["qdev"], "property": "drive", "value": node});
        let current = device["inserted"]["node-name"].as_str().unwrap_or_default();
        let disk = current.trim_start_matches(FAILING).to_owned();
        let failing = format!("{FAILING}{disk}");
        match (current == failing, wanted.contains(&disk)) {
            (false, true) => {
                // An interrupted call may have left the node behind.
                let _ = qmp.call("blockdev-del", json!({"node-name": failing})).await;
                qmp.call("blockdev-add", failing_node(&disk)).await?;
                qmp.call("qom-set", attach(&failing)).await?;
            }
            (true, false) if [FaultDisk::Root, FaultDisk::Data].map(node_name).contains(&disk) => {
                return qmp.call("quit", json!({})).await.map(drop);
            }
            (true, false) => {
                qmp.call("qom-set", attach(&disk)).await?;
                qmp.call("blockdev-del", json!({"node-name": failing})).await?;
            }
            _ => {}
        }
    }
    Ok(())
}
