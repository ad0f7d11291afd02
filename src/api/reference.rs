//! The API reference, rendered from the CRDs.

use serde_json::Value;

use super::crd;

/// Fields below these paths are left out, since Kubernetes defines them or another kind lists them.
const ELSEWHERE: [&str; 10] = [
    "conditions[]",
    "source.workloads.",
    "resolved.kubeadm.",
    "resolved.files[]",
    "resolved.controlPlaneMachine.",
    "nodes[].machine.",
    "template.spec.",
    "source.resolved.",
    "source.dns.",
    "source.pools[]",
];

/// Every field below `schema`, with its dotted path.
pub fn fields<'a>(schema: &'a Value, prefix: &str) -> Vec<(String, &'a Value)> {
    let (object, prefix) = match schema.get("items") {
        Some(items) => (items, format!("{prefix}[]")),
        None => (schema, prefix.into()),
    };
    let mut found = Vec::new();
    for (name, field) in object["properties"].as_object().into_iter().flatten() {
        let path = if prefix.is_empty() { name.clone() } else { format!("{prefix}.{name}") };
        found.push((path.clone(), field));
        found.extend(fields(field, &path));
    }
    found
}

fn text(value: &Value) -> String {
    match (value.as_str(), value.as_f64()) {
        (Some(text), _) => text.replace('\n', " ").replace('|', "\\|"),
        (_, Some(number)) => number.to_string(),
        _ => value.to_string(),
    }
}

fn kind_of(field: &Value) -> String {
    match (field["enum"].as_array(), field["type"].as_str()) {
        (Some(choices), _) => choices.iter().map(|choice| format!("`{}`", text(choice))).collect::<Vec<_>>().join(", "),
        (_, Some("array")) => format!("list of {}", kind_of(&field["items"])),
        (_, Some("object")) if field.get("additionalProperties").is_some() => "map".into(),
        (_, Some(kind)) => kind.into(),
        (_, None) => "size".into(),
    }
}

fn limits(field: &Value) -> Vec<String> {
    let bounds = [("minimum", "At least", ""), ("maximum", "At most", "")];
    let lengths = [
        ("maxLength", "At most", " characters"),
        ("maxItems", "At most", " items"),
        ("maxProperties", "At most", " keys"),
    ];
    let is_size = field.get("type").is_none();
    (bounds.into_iter().chain(lengths).filter(|_| !is_size))
        .filter_map(|(key, words, unit)| Some(format!("{words} {}{unit}.", text(field.get(key)?))))
        .collect()
}

fn rules(field: &Value) -> impl Iterator<Item = String> + '_ {
    field["x-kubernetes-validations"].as_array().into_iter().flatten().map(|rule| text(&rule["message"]))
}

pub fn markdown() -> String {
    let mut page = String::from(
        "# API reference\n\n<!-- Written by `make generate` from src/api. -->\n\n\
         All kinds are in `nestkube.dev/v1alpha1` and in the category `nestkube`. `kubectl explain` shows the same text.\n",
    );
    for crd in crd::all() {
        let Some(schema) = crd.pointer(crd::SCHEMA_POINTER) else { continue };
        page += &format!("\n## {}\n\n{}\n\n", text(&crd["spec"]["names"]["kind"]), text(&schema["description"]));
        page += "| Field | Type | Default | Meaning |\n|---|---|---|---|\n";
        let mut checks: Vec<String> = rules(schema).map(|rule| format!("- {rule}\n")).collect();
        for (path, field) in
            fields(schema, "").into_iter().filter(|(path, _)| !ELSEWHERE.iter().any(|it| path.contains(it)))
        {
            let default = field.get("default").filter(|value| !value.is_object() && path.starts_with("spec"));
            let default = default.map(|value| format!("`{}`", text(value))).unwrap_or_default();
            let mut meaning = vec![text(&field["description"])];
            if path.starts_with("spec") {
                meaning.extend(limits(field));
            }
            page += &format!("| `{path}` | {} | {default} | {} |\n", kind_of(field), meaning.join(" "));
            checks.extend(rules(field).chain(rules(&field["items"])).map(|rule| format!("- `{path}`: {rule}\n")));
        }
        if !checks.is_empty() {
            page += &format!("\nThe API server also enforces these rules:\n\n{}", checks.concat());
        }
    }
    page
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_field_of_every_kind_has_a_type_and_a_description() {
        for crd in crd::all() {
            let fields = fields(crd.pointer(crd::SCHEMA_POINTER).unwrap(), "");
            assert!(fields.len() > 5);
            for (path, field) in fields {
                assert!(field["description"].as_str().is_some_and(|text| !text.is_empty()), "{path}");
                assert!(field.get("type").or(field.get("x-kubernetes-int-or-string")).is_some(), "{path}");
            }
        }
    }
}
