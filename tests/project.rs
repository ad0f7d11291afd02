//! Rules about the project itself: which way imports point, and that the docs keep up with the code.
#![allow(clippy::unwrap_used)]

use std::{fs, path::Path};

use nestkube::api::conditions::Reason;

/// A module may import only those after it.
const LAYERS: [&str; 15] = [
    "cli",
    "serve",
    "operator",
    "agent",
    "nested",
    "kubeadm",
    "gateway",
    "image",
    "vm",
    "network",
    "host",
    "k8s",
    "telemetry",
    "guest",
    "api",
];
/// The operator never touches a host.
const NOT_FOR_THE_OPERATOR: [&str; 6] = ["agent", "gateway", "image", "vm", "network", "host"];

fn sources(folder: &Path) -> String {
    let text = |path: &Path| match path.extension() {
        // The simulation joins operator and agent.
        None if path.ends_with("simulation") => String::new(),
        None => sources(path),
        Some(extension) if extension == "rs" => fs::read_to_string(path).unwrap(),
        Some(_) => String::new(),
    };
    fs::read_dir(folder).unwrap().map(|entry| text(&entry.unwrap().path())).collect()
}

/// The first segment of every path that starts with `crate::`, also within braces.
fn imports(source: &str) -> Vec<String> {
    let mut found = Vec::new();
    for rest in source.split("crate::").skip(1) {
        let word = |text: &str| text.trim_start().chars().take_while(|c| c.is_alphanumeric() || *c == '_').collect();
        found.push(word(rest));
        let mut depth = 0;
        for (at, c) in rest.char_indices().filter(|_| rest.starts_with('{')) {
            depth += i32::from(c == '{') - i32::from(c == '}');
            match (depth, c) {
                (0, _) => break,
                (1, '{' | ',') => found.push(word(&rest[at + 1..])),
                _ => {}
            }
        }
    }
    found.retain(|name: &String| !name.is_empty());
    found
}

#[test]
fn imports_point_down_and_the_operator_imports_nothing_of_a_host() {
    assert_eq!(imports("use crate::{api::{a, b}, host}; crate::vm::c()"), ["api", "host", "vm"]);
    let folders = fs::read_dir("src").unwrap().filter(|entry| entry.as_ref().unwrap().path().is_dir());
    assert_eq!(folders.count(), LAYERS.len());
    for (level, layer) in LAYERS.iter().enumerate() {
        for import in imports(&sources(&Path::new("src").join(layer))) {
            assert!(LAYERS[level..].contains(&import.as_str()), "{layer} imports {import}");
            let decides = ["operator", "nested", "kubeadm"].contains(layer);
            assert!(!decides || !NOT_FOR_THE_OPERATOR.contains(&import.as_str()), "{layer} imports {import}");
        }
    }
}

#[test]
fn troubleshooting_explains_every_reason() {
    let page = fs::read_to_string("docs/troubleshooting.md").unwrap();
    for reason in Reason::ALL {
        assert!(page.contains(&format!("`{}`", reason.as_str())), "{reason:?}");
    }
}

#[test]
fn the_docs_name_every_metric() {
    let (page, source) = (fs::read_to_string("docs/monitoring.md").unwrap(), sources(Path::new("src/telemetry")));
    let metrics: Vec<&str> = source.split('"').filter(|text| text.starts_with("nestkube_")).collect();
    assert!(metrics.len() >= 11);
    for metric in metrics {
        assert!(page.contains(&format!("`{metric}`")), "{metric}");
    }
}
