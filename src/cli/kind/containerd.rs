//! The patches of containerd's configuration in a kind config.

use serde_json::{Value, json};
use url::Url;

use super::{field::Field, push};

/// Where the nodes' containerd reads its registries' settings from.
const CONFIG_PATH: &str = "/etc/containerd/certs.d";

pub fn translate(patch: &Field<'_>, spec: &mut Value) {
    match patch.text().parse::<toml::Table>() {
        Ok(table) => walk(&patch.holding(&json!(table)), &[], spec),
        Err(error) => patch.refuse(format!("is not TOML: {}", error.message())),
    }
}

fn walk(field: &Field<'_>, keys: &[&str], spec: &mut Value) {
    match keys {
        ["plugins", _, "registry", "config_path"] => {
            field.allow_only(&[CONFIG_PATH], &format!("the nodes read {CONFIG_PATH}"));
        }
        ["plugins", _, "registry", "mirrors", registry, "endpoint"] => {
            let endpoints = Vec::from_iter(field.items().iter().map(endpoint));
            push(&mut spec["registries"]["mirrors"], json!({"registry": registry, "endpoints": endpoints}));
        }
        _ if field.value.is_object() => {
            field.entries().iter().for_each(|(key, inner)| walk(inner, &[keys, &[key]].concat(), spec));
        }
        _ => field.refuse_as_unknown(),
    }
}

fn endpoint(field: &Field<'_>) -> String {
    let url = field.text();
    let is_of_docker =
        |host: &str| !host.contains('.') || host.ends_with(".docker.internal") || host.starts_with("127.");
    if Url::parse(&url).is_ok_and(|url| url.host_str().is_some_and(is_of_docker)) {
        field.refuse(
            "a VM cannot reach Docker's network or the host's loopback; use registries.local, or host.nestkube.internal with --host-service",
        );
    }
    url
}
