//! Copying a running VM's overlays with QEMU's mirror jobs.
//!
//! A job first copies what an overlay holds, and then repeats each of the guest's writes in the copy. So the copy is
//! exact as soon as the guest is paused, however large the disk is.

use std::{os::fd::AsFd, time::Duration};

use serde_json::{Value, json};

use super::{Error, Result, command, disk::Disk, qmp::Qmp};
use crate::host::{files, store::NodeImage};

/// The start of the names of the jobs, of their targets' nodes and of the files that QEMU is given for those.
const PREFIX: &str = "copy-";
const POLL: Duration = Duration::from_millis(5);

/// Starts to mirror `disk` into the empty overlay of `copy`.
pub async fn start(qmp: &mut Qmp, disk: &Disk, copy: &Disk, image: &NodeImage) -> Result<()> {
    let name = format!("{PREFIX}{}", disk.node_name());
    let mut chain = vec![qmp.add_file(&name, files::open_to_write(&copy.overlay())?.as_fd()).await?];
    // The copy needs the same backing files, since a small write fills the rest of its cluster from them.
    for below in disk.below(image) {
        chain.push(qmp.add_file(&name, files::open(&below)?.as_fd()).await?);
    }
    let mut target = command::qcow2_chain(&chain);
    // The copy is flushed once, after the guest runs again.
    (target["node-name"], target["cache"]) = (json!(name), json!({"no-flush": true}));
    qmp.call("blockdev-add", target).await?;
    let job = json!({
        "job-id": name, "device": disk.node_name(), "target": name, "sync": "top", "copy-mode": "write-blocking",
        "auto-dismiss": false,
    });
    qmp.call("blockdev-mirror", job).await.map(drop)
}

/// Those of the objects in the reply to `query` whose name, at `pointer`, is a mirror's.
async fn own(qmp: &mut Qmp, query: &str, arguments: Value, pointer: &str) -> Result<Vec<Value>> {
    let is_own =
        |object: &&Value| object.pointer(pointer).and_then(Value::as_str).is_some_and(|it| it.starts_with(PREFIX));
    Ok(qmp.call(query, arguments).await?.as_array().into_iter().flatten().filter(is_own).cloned().collect())
}

async fn jobs(qmp: &mut Qmp) -> Result<Vec<Value>> {
    own(qmp, "query-jobs", json!({}), "/id").await
}

/// Waits until each job has `status`, and fails as soon as one has failed.
async fn until(qmp: &mut Qmp, status: &str) -> Result<()> {
    loop {
        let jobs = jobs(qmp).await?;
        if let Some(cause) = jobs.iter().find_map(|job| job["error"].as_str()) {
            return Err(Error::Refused { peer: "QEMU", command: "a disk's copy".into(), cause: cause.into() });
        }
        if jobs.iter().all(|job| job["status"] == status) {
            return Ok(());
        }
        tokio::time::sleep(POLL).await;
    }
}

pub async fn until_in_step(qmp: &mut Qmp) -> Result<()> {
    until(qmp, "ready").await
}

/// Ends the jobs of a paused VM, and has QEMU close the copies. Cancelling a job that is in step leaves its copy whole.
pub async fn finish(qmp: &mut Qmp) -> Result<()> {
    until_in_step(qmp).await?;
    for job in jobs(qmp).await? {
        qmp.call("block-job-cancel", json!({"device": job["id"]})).await?;
    }
    until(qmp, "concluded").await?;
    abandon(qmp).await
}

/// Removes whatever QEMU still has of mirrors, also of those that an earlier agent started.
pub async fn abandon(qmp: &mut Qmp) -> Result<()> {
    while let Some(job) = jobs(qmp).await?.pop() {
        if job["status"] == "concluded" {
            qmp.call("job-dismiss", json!({"id": job["id"]})).await?;
        } else {
            // QEMU refuses this for a job that is ending already.
            let _ = qmp.call("job-cancel", json!({"id": job["id"]})).await;
            tokio::time::sleep(POLL).await;
        }
    }
    for node in own(qmp, "query-named-block-nodes", json!({"flat": true}), "/node-name").await? {
        qmp.call("blockdev-del", json!({"node-name": node["node-name"]})).await?;
    }
    for set in own(qmp, "query-fdsets", json!({}), "/fds/0/opaque").await? {
        qmp.call("remove-fd", json!({"fdset-id": set["fdset-id"]})).await?;
    }
    Ok(())
}
