//! Writing a changed kubeconfig so that all that has not changed keeps its lines, with their comments and order.

use serde_json::{Value, json};

use crate::k8s::manifests::yaml_options;

/// Parses a kubeconfig. An error names only the line, since the parser's own message could quote a token or a key.
pub fn try_parse(text: &str) -> Result<Value, String> {
    serde_saphyr::from_str_with_options(text, yaml_options()).map_err(|error| match error.location() {
        Some(location) => format!("line {} is not valid YAML", location.line()),
        None => "it is not valid YAML".into(),
    })
}

pub fn parse(text: &str) -> Option<Value> {
    try_parse(text).ok()
}

fn to_yaml(value: &Value) -> Option<String> {
    serde_saphyr::to_string(value).ok()
}

/// The text of `wanted`, in the layout of `old`. JSON stays JSON.
///
/// Lines are kept only if the result reads back as `wanted`. A file in another layout than kubectl's is written anew.
pub fn render(old: &str, wanted: &Value) -> Option<String> {
    if serde_json::from_str::<Value>(old).is_ok() {
        return Some(format!("{wanted:#}\n"));
    }
    splice(old, wanted).filter(|text| parse(text).as_ref() == Some(wanted)).or_else(|| to_yaml(wanted))
}

/// Splits `text` before each line for which `is_start` holds. Returns the text before the first such line, and the pieces.
fn split_before(text: &str, is_start: impl Fn(&str) -> bool) -> (String, Vec<String>) {
    let (mut head, mut pieces) = (String::new(), Vec::new());
    for line in text.split_inclusive('\n') {
        if is_start(line) {
            pieces.push(String::new());
        }
        pieces.last_mut().unwrap_or(&mut head).push_str(line);
    }
    (head, pieces)
}

fn comment_lines(text: &str) -> String {
    text.split_inclusive('\n').filter(|line| line.trim().is_empty() || line.trim_start().starts_with('#')).collect()
}

/// Edits `old` key by key so that it says `wanted`. `None` if its layout is not one top-level key after another.
fn splice(old: &str, wanted: &Value) -> Option<String> {
    let old = if old.is_empty() || old.ends_with('\n') { old.into() } else { format!("{old}\n") };
    let is_key = |line: &str| line.trim_start_matches('\u{feff}').starts_with(char::is_alphabetic);
    let (mut text, blocks) = split_before(&old, is_key);
    let mut missing = wanted.as_object()?.clone();
    for block in blocks {
        let (key, before) = parse(&block)?.as_object()?.clone().into_iter().next()?;
        let after = missing.remove(&key)?;
        let has_entries = |list: &Value| list.as_array().is_some_and(|entries| !entries.is_empty());
        text += &if before == after {
            block
        } else if has_entries(&before) && has_entries(&after) {
            splice_list(&block, after.as_array()?)?
        } else {
            to_yaml(&json!({key: after}))? + &comment_lines(&block)
        };
    }
    if !missing.is_empty() {
        text += &to_yaml(&Value::Object(missing))?;
    }
    Some(text)
}

/// Edits `block`, a key with its list, so that it has the `wanted` entries. Entries are matched by their names.
fn splice_list(block: &str, wanted: &[Value]) -> Option<String> {
    let first = block.lines().find(|line| line.trim_start().starts_with('-'))?;
    let indent = &first[..first.find('-')?];
    let indented = |entry: &Value| -> Option<String> {
        Some(to_yaml(&json!([entry]))?.split_inclusive('\n').map(|line| format!("{indent}{line}")).collect())
    };
    let (mut text, items) = split_before(block, |line| line.starts_with(&format!("{indent}-")));
    let mut wanted = wanted.iter().peekable();
    for item in items {
        let before = parse(&item)?.get(0)?.clone();
        text += &match wanted.next_if(|after| after["name"] == before["name"]) {
            Some(after) if *after == before => item,
            Some(after) => indented(after)? + &comment_lines(&item),
            None => comment_lines(&item),
        };
    }
    Some(text + &wanted.map(indented).collect::<Option<String>>()?)
}
