//! `nestkube kubeconfig`, and the entries that it merges into the user's own file.

mod file;
mod layout;

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{Result, Target, eval, fail, naming::ClusterName, terminal};
use crate::{
    api::ids::ApiUrl,
    host::{files, folders::Folders},
};

/// Each list of a kubeconfig, and the key under which an entry has its settings.
const SECTIONS: [(&str, &str); 3] = [("clusters", "cluster"), ("users", "user"), ("contexts", "context")];
/// The settings that kubectl refuses beside the certificates and the key that nestkube embeds.
const CONFLICTING: [&str; 4] =
    ["certificate-authority", "insecure-skip-tls-verify", "client-certificate", "client-key"];

#[derive(Debug, clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    cluster: ClusterName,
    /// Add it to kubectl's file as the context nestkube-NAME, and make that the current one. `down` removes it again.
    #[arg(long)]
    merge: bool,
}

/// The file to merge into: the first in KUBECONFIG that nestkube does not write itself, or else ~/.kube/config.
fn users_file(folders: &Folders) -> Option<PathBuf> {
    let listed = std::env::var_os("KUBECONFIG").unwrap_or_default();
    let is_nestkubes = |path: &Path| path.starts_with(&folders.state) || path == Path::new(eval::UNUSABLE_KUBECONFIG);
    let named = std::env::split_paths(&listed).find(|path| !path.as_os_str().is_empty() && !is_nestkubes(path));
    std::path::absolute(named.or_else(|| Some(dirs::home_dir()?.join(".kube/config")))?).ok()
}

/// The name of a cluster's merged entries. It is unique, because a cluster's name has no dot.
fn context_name(namespace: &str, name: &str) -> String {
    if namespace == "default" { format!("nestkube-{name}") } else { format!("nestkube-{name}.{namespace}") }
}

/// Gives the entries called `name` the settings of the kubeconfig `new`, and selects that context.
///
/// Settings that `new` does not have stay, such as the context's namespace or a `proxy-url`.
fn add(config: &mut Value, name: &str, new: &Value) {
    for (section, key) in SECTIONS {
        let own = if key == "context" { json!({"cluster": name, "user": name}) } else { new[section][0][key].clone() };
        let mut entries = config[section].as_array().cloned().unwrap_or_default();
        if !entries.iter().any(|entry| entry["name"] == name) {
            entries.push(json!({"name": name}));
        }
        for entry in entries.iter_mut().filter(|entry| entry["name"] == name) {
            let mut settings = entry[key].as_object().cloned().unwrap_or_default();
            settings.retain(|setting, _| !CONFLICTING.contains(&setting.as_str()));
            settings.extend(own.as_object().cloned().unwrap_or_default());
            entry[key] = Value::Object(settings);
        }
        config[section] = Value::Array(entries);
    }
    config["current-context"] = json!(name);
}

fn remove(config: &mut Value, name: &str) {
    for (section, _) in SECTIONS {
        if let Some(Value::Array(entries)) = config.get_mut(section) {
            entries.retain(|entry| entry["name"] != name);
        }
    }
    if config["current-context"] == name {
        config["current-context"] = json!("");
    }
}

/// The kubeconfig `text` with the entries of `new` under `name`, or else without that name.
fn replace(text: &str, name: &str, new: Option<&Value>) -> Result<String, String> {
    let mut config = match layout::try_parse(text)? {
        Value::Null => json!({"apiVersion": "v1", "kind": "Config"}),
        config if config.is_object() && config.get("kind").is_none_or(|kind| kind == "Config") => config,
        _ => return Err("it is not a kubeconfig".into()),
    };
    if let Some((section, _)) = SECTIONS.iter().find(|(it, _)| !config[it].is_null() && !config[it].is_array()) {
        return Err(format!("its {section} are not a list"));
    }
    match new {
        Some(new) => add(&mut config, name, new),
        None => remove(&mut config, name),
    }
    layout::render(text, &config).ok_or_else(|| "it cannot be written as YAML".into())
}

fn rewrite(path: &Path, name: &str, new: Option<&Value>) -> Result {
    file::edit(path, |text| replace(text, name, new))
}

pub async fn run(target: &Target, Arguments { cluster, merge }: Arguments) -> Result {
    let host = target.connect().await?;
    let name = cluster.resolve(&host).await?;
    let text = host.kubeconfig(&name).await?;
    if !merge {
        return terminal::result(text);
    }
    let Some(path) = users_file(&target.folders) else { return fail("neither KUBECONFIG nor HOME is set") };
    let new: Value = serde_saphyr::from_str(&text).or_else(|_| fail(format!("the kubeconfig of {name} is damaged")))?;
    let context = context_name(&host.namespace, &name);
    rewrite(&path, &context, Some(&new))?;
    terminal::result(format!("The current context of {} is now {context}.\n", path.display()))
}

/// Removes a deleted cluster's merged entries.
///
/// Another host API may have a cluster of the same name, so they are removed only if they point to one of `endpoints`.
pub fn forget(folders: &Folders, namespace: &str, name: &str, endpoints: [&Option<ApiUrl>; 2]) -> Result {
    let Some(path) = users_file(folders).filter(|path| path.is_file()) else { return Ok(()) };
    let context = context_name(namespace, name);
    let text = files::read(&path).ok().flatten().unwrap_or_default();
    let config = layout::parse(&text).unwrap_or_default();
    let is_this_cluster = |entry: &Value| {
        entry["name"] == context
            && endpoints.into_iter().flatten().any(|url| entry["cluster"]["server"] == url.as_str())
    };
    if config["clusters"].as_array().into_iter().flatten().any(is_this_cluster) {
        rewrite(&path, &context, None)
    } else {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const USERS_OWN: &str = "\
# Kept by hand.
kind: Config
users:
  - {name: me, user: {token: '007'}}
clusters:
# Production.
- name: work   # careful
  cluster:
    server: https://a
    future: 1.50

contexts:
- context: {cluster: work, user: me}
  name: work
current-context: \"\"
";

    fn issued(server: &str) -> Value {
        json!({"clusters": [{"cluster": {"server": server}}], "users": [{"user": {"client-key-data": "no"}}]})
    }

    #[test]
    fn a_merge_keeps_every_line_of_the_users_and_can_be_undone() {
        let once = replace(USERS_OWN, "n", Some(&issued("https://b"))).unwrap();
        assert_eq!(replace(&once, "n", Some(&issued("https://b"))).unwrap(), once);
        let config = layout::parse(&once).unwrap();
        assert_eq!(config["users"][1], json!({"name": "n", "user": {"client-key-data": "no"}}));
        assert_eq!(config["contexts"][1], json!({"name": "n", "context": {"cluster": "n", "user": "n"}}));
        assert_eq!(config["current-context"], "n");
        assert_eq!(replace(&once, "n", None).unwrap(), USERS_OWN);
    }

    #[test]
    fn a_later_merge_keeps_what_the_user_has_set_in_nestkubes_entries() {
        let mut config = layout::parse(&replace("", "n", Some(&issued("https://b"))).unwrap()).unwrap();
        assert_eq!(config["kind"], "Config");
        config["contexts"][0]["context"]["namespace"] = json!("shop");
        config["clusters"][0]["cluster"]["proxy-url"] = json!("socks5://localhost:1080");
        let mut expected = config.clone();
        expected["clusters"][0]["cluster"]["server"] = json!("https://c");
        config["users"][0]["user"]["client-key"] = json!("old.key");
        let flow_style = format!("# Not JSON.\n{config}");
        for text in [serde_saphyr::to_string(&config).unwrap(), config.to_string(), flow_style] {
            let merged = replace(&text, "n", Some(&issued("https://c"))).unwrap();
            assert_eq!(layout::parse(&merged).unwrap(), expected, "{text}");
        }
    }

    #[test]
    fn a_file_that_is_not_a_kubeconfig_is_refused() {
        for text in ["a: [", "- a", "users: 1", "kind: Pod"] {
            assert!(replace(text, "n", Some(&issued("https://b"))).is_err(), "{text}");
        }
        let error = replace("users:\n- user:\n\ttoken: hunter2\n", "n", None).unwrap_err();
        assert_eq!(error, "line 3 is not valid YAML");
    }
}
