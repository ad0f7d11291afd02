//! Rules about the project itself: which way imports point, and that the docs keep up with the code.
#![allow(clippy::unwrap_used)]

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use nestkube::api::conditions::Reason;

/// A module may import only those after it.
const LAYERS: [&str; 16] = [
    "cli",
    "serve",
    "operator",
    "agent",
    "artifact",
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
    // In src/guest, `crate` is the guest program, which does not link the library.
    for (level, layer) in LAYERS.iter().enumerate().filter(|(_, layer)| **layer != "guest") {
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

/// The planning steps, in the order in which they run.
const STEPS: [&str; 11] = [
    "pools",
    "faults",
    "removal",
    "infrastructure",
    "power",
    "nodes",
    "repair",
    "control_plane",
    "guests",
    "addons",
    "status",
];
const PLANNER: &str = "src/operator/cluster/plan";
const MOST_METHODS: usize = 40;

fn rust_files(folder: &Path) -> Vec<PathBuf> {
    let below = |path: PathBuf| if path.is_dir() { rust_files(&path) } else { vec![path] };
    let files = fs::read_dir(folder).unwrap().flat_map(|entry| below(entry.unwrap().path()));
    files.filter(|path| path.extension().is_some_and(|extension| extension == "rs")).collect()
}

/// Every path in `source` that starts with `crate` or `super`, from the crate's root, and with braces multiplied out.
/// `module` is the path of the source's own module.
fn absolute_paths(source: &str, module: &[&str]) -> Vec<String> {
    let code = String::from_iter(source.lines().map(|line| format!("{}\n", line.split("//").next().unwrap())));
    let spaced = code.replace("::", " :: ").replace('{', " { ").replace('}', " } ");
    let spaced = spaced.replace(|c: char| c.is_ascii_punctuation() && !"_:{}".contains(c), " , ");
    let (mut found, mut prefixes, mut path, mut previous) = (Vec::new(), Vec::<Vec<&str>>::new(), Vec::new(), "");
    for token in spaced.split_whitespace().chain([","]) {
        match (previous, token) {
            (_, "::") => {}
            ("::", "{") => prefixes.push(std::mem::take(&mut path)),
            ("::", "super") => drop(path.pop()),
            ("::", _) if !path.is_empty() => path.push(token),
            _ => {
                found.extend((path.len() > 1).then(|| path[1..].join("::")));
                path = match (token, prefixes.last()) {
                    ("}", _) => prefixes.pop().map(|_| Vec::new()).unwrap_or_default(),
                    (",", _) => Vec::new(),
                    (_, Some(prefix)) if !prefix.is_empty() => [prefix, &[token][..]].concat(),
                    ("crate", None) => vec!["crate"],
                    ("super", None) => [&["crate"], &module[..module.len() - 1]].concat(),
                    _ => Vec::new(),
                };
            }
        }
        previous = token;
    }
    found
}

/// What the files in `folder` name below the planner: a step, or an item such as `PlanBuilder`.
fn planner_imports(folder: &Path) -> Vec<(PathBuf, String)> {
    let files = if folder.is_dir() { rust_files(folder) } else { vec![folder.to_owned()] };
    assert!(!files.is_empty(), "{}", folder.display());
    let mut found = Vec::new();
    for file in files {
        let module = file.to_str().unwrap().trim_end_matches(".rs").trim_end_matches("/mod").split('/').skip(1);
        for path in absolute_paths(&fs::read_to_string(&file).unwrap(), &Vec::from_iter(module)) {
            if let Some(rest) = format!("{path}::").strip_prefix("operator::cluster::plan::") {
                found.push((file.clone(), rest.split("::").next().unwrap().to_owned()));
            }
        }
    }
    found
}

#[test]
fn no_planning_step_imports_a_later_one() {
    let example = "use std::{e, f}; use crate::{a::{b, c}, d}; // crate::g\nfn h() { super::super::i::j(k) }";
    assert_eq!(absolute_paths(example, &["x", "y", "z"]), ["a::b", "a::c", "d", "x::i::j"]);

    let planner = Path::new(PLANNER);
    let folders = fs::read_dir(planner).unwrap().map(|entry| entry.unwrap().path());
    assert_eq!(folders.filter(|path| path.is_dir() && !path.ends_with("tests")).count(), STEPS.len());
    let order = fs::read_to_string(planner.join("mod.rs")).unwrap();
    let run = order.split_once("\nfn run").unwrap().1.split_once("{\n").unwrap().1;
    assert!(
        STEPS.map(|step| run.find(&format!("{step}::")).unwrap()).is_sorted(),
        "STEPS is not in the order of `run`"
    );

    for (index, step) in STEPS.iter().enumerate() {
        let imports = planner_imports(&planner.join(step));
        assert!(imports.iter().any(|(_, name)| name == "PlanBuilder"), "{step}");
        for (file, name) in imports {
            assert!(!name.is_empty() && !STEPS[index + 1..].contains(&&*name), "{} imports {name}", file.display());
        }
    }
    let below_the_steps = ["action.rs", "builder.rs", "tasks.rs", "../../platform"];
    for path in below_the_steps.map(|path| planner.join(path).canonicalize().unwrap()) {
        let relative = path.strip_prefix(Path::new(".").canonicalize().unwrap()).unwrap();
        for (file, name) in planner_imports(relative) {
            assert!(!STEPS.contains(&&*name), "{} imports the step {name}", file.display());
        }
    }
}

#[test]
fn the_cluster_state_imports_nothing_of_the_planner() {
    assert_eq!(planner_imports(Path::new("src/operator/cluster/state")), []);
}

#[test]
fn only_the_status_step_reads_the_recorded_status_and_it_changes_no_plan() {
    for step in STEPS {
        let source = sources(&Path::new(PLANNER).join(step));
        assert_eq!(source.contains("recorded_status("), step == "status", "{step}");
        assert_eq!(source.contains("&mut PlanBuilder"), step != "status", "{step}");
    }
}

/// The type of each `impl` block in a formatted `source`, with the number of its functions.
fn methods(source: &str) -> Vec<(String, usize)> {
    let is_function = |line: &&str| {
        let item = line.strip_prefix("    ").filter(|item| !item.starts_with([' ', '/']));
        item.is_some_and(|item| item.starts_with("fn ") || item.contains(" fn "))
    };
    let blocks = source.split("\nimpl").skip(1).map(|rest| rest.split("\n}").next().unwrap());
    let count = |block: &str| {
        let mut depth = 0;
        let outside_generics = block.split('{').next().unwrap().chars().filter(|c| {
            let before = depth;
            depth = (depth + i32::from(*c == '<') - i32::from(*c == '>')).max(0);
            before == 0 && depth == 0
        });
        let head = String::from_iter(outside_generics);
        let name = head.split("where").next().unwrap().split_whitespace().last().unwrap_or_default();
        (name.to_owned(), block.lines().filter(is_function).count())
    };
    blocks.map(count).collect()
}

/// Types of one name count together within a layer, so that spreading a type over files does not hide its size.
#[test]
fn no_type_has_more_than_40_methods() {
    let example =
        "\nimpl<'a> A<'a> {\n    pub async fn b() {\n        fn c() {}\n    }\n}\nimpl D for A<'_> {\n    fn e() {}\n}";
    assert_eq!(methods(example), [("A".to_owned(), 1), ("A".to_owned(), 1)]);
    let mut counts = BTreeMap::new();
    for file in ["src", "tests", "benches"].iter().flat_map(|folder| rust_files(Path::new(folder))) {
        for (name, count) in methods(&fs::read_to_string(&file).unwrap()) {
            *counts.entry((PathBuf::from_iter(file.iter().take(2)), name)).or_insert(0) += count;
        }
    }
    assert!(counts.iter().any(|((_, name), count)| name == "ClusterState" && *count > 10));
    counts.retain(|_, count| *count > MOST_METHODS);
    assert!(counts.is_empty(), "{counts:?}");
}
