//! The kubelet's FlexVolume driver for shared volumes.
//!
//! The kubelet mounts NFS by itself too, but applies a pod's `fsGroup` only to the volumes of a driver. A CSI driver
//! would need sidecar images that no node has, and a process on every node.

use std::{path::Path, process::Command};

use serde::Deserialize;
use serde_json::json;

use super::{Context, Result, STORAGE_HOST, node};

/// The `flexVolume.options` of a PersistentVolume, and what the kubelet adds to them.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Options {
    path: String,
    #[serde(default)]
    mount_options: String,
    #[serde(rename = "kubernetes.io/readwrite")]
    access: String,
}

/// Answers one call. The kubelet reads the outcome from the output, and does itself what is not supported.
pub fn answer(call: &[&str]) {
    let answer = match call {
        ["init"] => {
            let capabilities = json!({
                "attach": false, "selinuxRelabel": false, "requiresFSResize": false,
                "fsGroup": true, "supportsMetrics": true,
            });
            json!({"status": "Success", "capabilities": capabilities})
        }
        ["mount", folder, options] => match mount(Path::new(folder), options) {
            Ok(()) => json!({"status": "Success"}),
            Err(error) => json!({"status": "Failure", "message": error.to_string()}),
        },
        _ => json!({"status": "Not supported"}),
    };
    println!("{answer}");
}

fn mount(folder: &Path, options: &str) -> Result {
    let Options { path, mount_options, access } = serde_json::from_str(options).doing("parse the volume's options")?;
    let options = Vec::from_iter([access, mount_options].into_iter().filter(|it| !it.is_empty())).join(",");
    node::create_folder(folder)?;
    // A pod can name the driver too. Through `mount`, its options could bind any folder of the node.
    node::run(Command::new("mount.nfs").arg(format!("{STORAGE_HOST}:{path}")).arg(folder).args(["-o", &options]))
        .map(drop)
}
