//! A user's files, sysctls and commands, as the files that `scripts/node-setup.sh` installs and runs.

use std::{collections::BTreeMap, path::Path};

use serde_json::{Value, json};

use crate::api::{cluster::Resolved, node_setup::NodeSetup};

/// A retry resets kubeadm, which empties folders that a user's file may be in. So the files wait here until after that.
const STAGING_FOLDER: &str = "run/nestkube/node-setup";
const TEMPORARY_FOLDERS: [&str; 3] = ["/tmp", "/var/tmp", "/var/lock"];

/// The content of each file that comes from a ConfigMap or a Secret, by the file's path.
pub type Contents = BTreeMap<String, Vec<u8>>;

pub fn staged(setup: &NodeSetup, contents: &Contents) -> Vec<(String, Vec<u8>)> {
    let (mut staged, mut list) = (Vec::new(), String::new());
    for (index, file) in setup.files.iter().enumerate() {
        let content = file.content.clone().map(String::into_bytes).or_else(|| contents.get(&file.path).cloned());
        staged.push((format!("files/{index}"), content.unwrap_or_default()));
        list += &format!("{index}\0{}\0{}\0{}\0", file.path, file.mode(), file.owner.as_deref().unwrap_or("root"));
    }
    let sysctls = String::from_iter(setup.sysctls.iter().map(|(name, value)| format!("{name} = {value}\n")));
    let texts = [("files.list".to_owned(), list), ("sysctls".into(), sysctls)];
    // A command that was saved on Windows would otherwise end in a carriage return, which is part of a word to bash.
    let commands = (setup.pre_kubeadm_commands.iter().enumerate())
        .map(|(index, command)| (format!("commands/{index:02}"), command.replace("\r\n", "\n")));
    let texts = texts.into_iter().filter(|(_, text)| !text.is_empty()).chain(commands);
    staged.extend(texts.map(|(name, text)| (name, text.into_bytes())));
    staged.into_iter().map(|(name, content)| (format!("{STAGING_FOLDER}/{name}"), content)).collect()
}

/// Lets the control plane's components read the cluster's files, and the API server write its audit log to the node.
pub fn mount_into_components(resolved: &Resolved, cluster_configuration: &mut Value) {
    let volume = |name: String, path: &str, kind: &str| json!({"name": name, "hostPath": path, "mountPath": path, "pathType": kind, "readOnly": kind == "FileOrCreate"});
    // A component must start without a file too: a user's command may move it, and a reboot empties /tmp.
    let is_temporary = |path: &str| TEMPORARY_FOLDERS.iter().any(|folder| Path::new(path).starts_with(folder));
    let files = resolved.setup.files.iter().enumerate().filter(|(_, file)| !is_temporary(&file.path));
    let volumes =
        Vec::from_iter(files.map(|(index, file)| volume(format!("file-{index}"), &file.path, "FileOrCreate")));
    let flags = resolved.kubeadm.as_ref().and_then(|kubeadm| kubeadm.extra_args.as_ref());
    let audit_log = flags.and_then(|flags| flags.api_server.get("audit-log-path")).map(Path::new);
    // A user's patch may mount that folder already, and a pod cannot have two mounts at one path.
    let is_patched =
        |folder: &str| resolved.kubeadm.iter().flat_map(|it| &it.patches).any(|it| it.patch.contains(folder));
    let audit_folder = (audit_log.and_then(|file| file.parent()?.to_str()))
        .filter(|folder| folder.starts_with("/var/log") && !is_patched(folder))
        .map(|folder| volume("audit-log".into(), folder, "DirectoryOrCreate"));
    for (component, own) in [("apiServer", audit_folder), ("controllerManager", None), ("scheduler", None)] {
        let all = Vec::from_iter(own.into_iter().chain(volumes.clone()));
        if !all.is_empty() {
            cluster_configuration[component]["extraVolumes"] = all.into();
        }
    }
}
