//! The port mappings and mounts of a kind config. In nestkube, they apply to every node.

use std::{os::unix::fs::PermissionsExt, path::Path};

use regex::Regex;
use serde_json::{Value, json};

use super::{field::Field, push};
use crate::api::{
    ports::{FixedPort, Protocol},
    workloads::SYSTEM_PATHS,
};

pub const ONE_ADDRESS: &str = "remove this field, since all ports are published at one address: 127.0.0.1, or that of `nestkube serve --publish-address`";
const NODE_PORTS: std::ops::RangeInclusive<u16> = 30000..=32767;
/// The most that an entry of `files` holds.
const MAX_FILE_BYTES: u64 = 16384;

fn number(field: &Field<'_>) -> u16 {
    let text = Some(field.text()).filter(|text| !text.is_empty());
    text.map_or(Ok(0), |text| text.parse()).inspect_err(|_| field.refuse("must be a port's number")).unwrap_or(0)
}

pub fn port(mapping: &Field<'_>, nodes: usize, spec: &mut Value) {
    for (key, field) in mapping.entries() {
        match key {
            "containerPort" | "hostPort" => {}
            "protocol" => field.allow_only(&["tcp", "udp"], "nestkube publishes TCP and UDP"),
            "listenAddress" => field.allow_only(&["127.0.0.1"], ONE_ADDRESS),
            _ => field.refuse_as_unknown(),
        }
    }
    let protocol =
        if mapping.get("protocol").text().eq_ignore_ascii_case("udp") { Protocol::Udp } else { Protocol::Tcp };
    let port = FixedPort::new(protocol, number(&mapping.get("hostPort")), number(&mapping.get("containerPort")));
    let is_node_port = NODE_PORTS.contains(&port.node_port);
    if port.node_port == 0 {
        mapping.get("containerPort").refuse("must be a port's number");
    } else if port.host_port == 0 {
        // Each NodePort Service gets a free port of the host without being listed.
        if !is_node_port {
            mapping.get("hostPort").refuse("only a NodePort gets a free port of the host; choose one");
        }
    } else if protocol == Protocol::Udp && nodes > 1 && !is_node_port {
        mapping.refuse("UDP goes to any node, and so only to a NodePort");
    } else if spec["network"]["ports"]
        .as_array()
        .is_some_and(|ports| ports.iter().any(|other| port.clashes_with(other)))
    {
        mapping.refuse("a port is published once, for all nodes together, and another mapping has this one");
    } else {
        push(&mut spec["network"]["ports"], json!(port));
    }
}

pub fn mount(mount: &Field<'_>, spec: &mut Value) {
    for (key, field) in mount.entries() {
        match key {
            "hostPath" | "containerPath" | "readOnly" => {}
            "selinuxRelabel" => field.allow_only(&["false"], "nestkube changes no labels of the host's files"),
            "propagation" => field.allow_only(&["None"], "mounts do not propagate between a host and a VM"),
            _ => field.refuse_as_unknown(),
        }
    }
    let (on_host, on_node, read_only) =
        (mount.get("hostPath"), mount.get("containerPath"), mount.get("readOnly").is_true());
    let node_path = on_node.text().trim_end_matches('/').to_owned();
    match node_path.as_str() {
        "/var/lib/kubelet/config.json" => {
            return on_node.refuse("in nestkube, logins for registries go in registries.credentials");
        }
        "/var/local-path-provisioner" => {
            return on_node.refuse("nestkube keeps volumes on the control plane's data disk");
        }
        path if Path::new(path).starts_with("/etc/containerd") => {
            return on_node.refuse("nestkube writes containerd's settings; mirrors, CAs and logins go in registries");
        }
        path if !path.starts_with('/') => return on_node.refuse("must be an absolute path"),
        _ => {}
    }
    // As in kind, a relative path starts at the working directory.
    let host_path = match Path::new(&on_host.text()).canonicalize() {
        Ok(path) => path,
        Err(error) => return on_host.refuse(format!("cannot find {:?}: {error}", on_host.text())),
    };
    let (list, key, entry) = match host_path.to_str() {
        None => return on_host.refuse("its path is not UTF-8"),
        Some(_) if host_path.is_dir() && Regex::new(SYSTEM_PATHS).is_ok_and(|system| system.is_match(&node_path)) => {
            return on_node.refuse("a folder there would hide a part of the node's system; try /mnt/NAME");
        }
        Some(folder) if host_path.is_dir() => {
            ("mounts", "nodePath", json!({"hostPath": folder, "nodePath": node_path, "readOnly": read_only}))
        }
        Some(_) => match file_content(&host_path, read_only) {
            Ok((content, mode)) => {
                ("files", "path", json!({"path": node_path, "content": content, "permissions": mode}))
            }
            Err(why) => return on_host.refuse(why),
        },
    };
    if spec[list].as_array().is_some_and(|all| all.iter().any(|other| other[key] == entry[key] && *other != entry)) {
        return mount.refuse("every node gets the same mounts, and another one differs at this containerPath");
    }
    push(&mut spec[list], entry);
}

/// A single file cannot be mounted. A copy does the same for one that the nodes only read. Returns it, and its mode.
fn file_content(path: &Path, read_only: bool) -> Result<(String, String), String> {
    let file = path.metadata().map_err(|error| error.to_string())?;
    let mode = file.permissions().mode() & 0o777;
    Err(match () {
        () if !file.is_file() => "a VM cannot share a socket or a device of the host".into(),
        () if !read_only => {
            "a single file is copied to the nodes, which needs readOnly: true; or mount its folder".into()
        }
        () if mode & 0o004 == 0 => {
            "this file is private, and its copy in the LocalCluster would not be; use files with a Secret".into()
        }
        () if file.len() > MAX_FILE_BYTES => format!("a single file can have {MAX_FILE_BYTES} bytes; mount its folder"),
        () => match std::fs::read_to_string(path) {
            Ok(content) => return Ok((content, format!("{mode:04o}"))),
            Err(error) => format!("cannot read it as text: {error}"),
        },
    })
}
