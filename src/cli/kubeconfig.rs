//! `nestkube kubeconfig`, and the entries that it merges into the user's own file.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{Result, Target, fail, terminal};
use crate::host::{Context, files, folders::Folders};

const SECTIONS: [&str; 3] = ["clusters", "users", "contexts"];

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// The cluster.
    name: String,
    /// Add it to kubectl's file as the context nestkube-NAME, and make that the current one. `down` takes it out again.
    #[arg(long)]
    merge: bool,
}

/// kubectl's own choice, unless that is a file which nestkube writes.
fn users_file(folders: &Folders) -> Option<PathBuf> {
    let listed = std::env::var_os("KUBECONFIG").unwrap_or_default();
    let named = std::env::split_paths(&listed).find(|it| !it.as_os_str().is_empty() && !it.starts_with(&folders.state));
    let path = std::path::absolute(named.or_else(|| Some(std::env::home_dir()?.join(".kube/config")))?).ok()?;
    // A link stays a link.
    Some(path.canonicalize().unwrap_or(path))
}

/// A cluster's name has no dot.
fn context_name(namespace: &str, name: &str) -> String {
    if namespace == "default" { format!("nestkube-{name}") } else { format!("nestkube-{name}.{namespace}") }
}

/// Puts the entries of `new`, or nothing, in place of those called `name`. All else stays, known or not.
fn replace(text: &str, name: &str, new: Option<&Value>) -> Result<Value, String> {
    // The parser's own message would quote keys.
    let mut config: Value = serde_saphyr::from_str(text).map_err(|_| "it is not valid YAML")?;
    if config.is_null() {
        config = json!({"apiVersion": "v1", "kind": "Config"});
    }
    for section in SECTIONS {
        let list = config.as_object_mut().ok_or("it is no kubeconfig")?.entry(section).or_insert(Value::Null);
        let mut entries = match list.take() {
            Value::Null => Vec::new(),
            Value::Array(entries) => entries,
            _ => return Err(format!("its {section} are no list")),
        };
        entries.retain(|entry| entry["name"] != name);
        if let Some(mut entry) = new.map(|new| new[section][0].clone()) {
            entry["name"] = json!(name);
            if section == "contexts" {
                entry["context"] = json!({"cluster": name, "user": name});
            }
            entries.push(entry);
        }
        *list = json!(entries);
    }
    if new.is_some() || config["current-context"] == name {
        config["current-context"] = json!(if new.is_some() { name } else { "" });
    }
    Ok(config)
}

/// Under the lock file that kubectl takes.
fn rewrite(path: &Path, name: &str, new: Option<&Value>) -> Result {
    files::create_folder(path.parent().unwrap_or(path))?;
    let lock = PathBuf::from(format!("{}.lock", path.display()));
    std::fs::File::create_new(&lock).doing(format_args!("take {}; remove it if no kubectl runs", lock.display()))?;
    let written = files::read(path).map_err(Into::into).and_then(|text| {
        let config = replace(&text.unwrap_or_default(), name, new);
        let text = config.and_then(|config| serde_saphyr::to_string(&config).map_err(|error| error.to_string()));
        Ok(files::write(path, text.or_else(|cause| fail(format!("{} stays as it is: {cause}", path.display())))?)?)
    });
    files::remove(&lock)?;
    written
}

pub async fn run(target: &Target, Arguments { name, merge }: Arguments) -> Result {
    let host = target.connect().await?;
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

/// Another host API may have a cluster of the same name, so the entry must also point to one of `endpoints`.
pub fn forget(folders: &Folders, namespace: &str, name: &str, endpoints: [&Option<String>; 2]) -> Result {
    let (Some(path), context) = (users_file(folders), context_name(namespace, name)) else { return Ok(()) };
    let text = files::read(&path).ok().flatten().unwrap_or_default();
    let config: Value = serde_saphyr::from_str(&text).unwrap_or_default();
    let is_its = |entry: &Value| {
        entry["name"] == context && endpoints.into_iter().flatten().any(|url| entry["cluster"]["server"] == *url)
    };
    if config["clusters"].as_array().into_iter().flatten().any(is_its) {
        rewrite(&path, &context, None)
    } else {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merging_twice_adds_one_entry_keeps_all_else_and_can_be_undone() {
        let before = json!({
            "clusters": [{"name": "work", "cluster": {"server": "https://a", "future": "007"}}], "users": [], "contexts": [],
            "current-context": "", "preferences": {"colors": true},
        });
        let new =
            json!({"clusters": [{"name": "a"}], "users": [{"name": "a", "user": {"token": "no"}}], "contexts": [{}]});
        let again = |config: &Value, new| replace(&serde_saphyr::to_string(config).unwrap(), "n", new).unwrap();
        let merged = again(&again(&before, Some(&new)), Some(&new));
        assert_eq!(merged["users"], json!([{"name": "n", "user": {"token": "no"}}]));
        assert_eq!((&merged["current-context"], &merged["contexts"][0]["context"]["user"]), (&json!("n"), &json!("n")));
        assert_eq!(again(&merged, None), before);
        assert_eq!(replace("", "n", Some(&new)).unwrap()["kind"], "Config");
        assert!(["a: [", "- a", "users: 1"].iter().all(|text| replace(text, "n", Some(&new)).is_err()));
    }
}
