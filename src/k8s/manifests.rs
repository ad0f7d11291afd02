//! Parses manifests as kubectl does: YAML or JSON, several documents or a List.

use kube::{
    Api, Client,
    api::{DynamicObject, GroupVersionKind},
    discovery::{self, Scope},
};
use serde_json::Value;

/// The API for `object`'s kind, in `namespace` unless the kind is cluster-scoped. `None` if the server has no such
/// kind.
pub async fn api_for(
    client: &Client,
    namespace: &str,
    object: &DynamicObject,
) -> kube::Result<Option<Api<DynamicObject>>> {
    let Ok(kind) = GroupVersionKind::try_from(object.types.clone().unwrap_or_default()) else { return Ok(None) };
    let (resource, capabilities) = match discovery::pinned_kind(client, &kind).await {
        Err(kube::Error::Discovery(_)) => return Ok(None),
        Err(kube::Error::Api(status)) if status.code == 404 => return Ok(None),
        found => found?,
    };
    Ok(Some(match capabilities.scope {
        Scope::Namespaced => Api::namespaced_with(client.clone(), namespace, &resource),
        Scope::Cluster => Api::all_with(client.clone(), &resource),
    }))
}

/// Decodes UTF-8, or UTF-16 with a byte-order mark, as PowerShell writes it.
fn decode(bytes: &[u8]) -> Result<String, String> {
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    // Malformed UTF-8 is tolerated: it does no harm in a comment, and the API server refuses it in a value.
    if is_malformed && encoding != encoding_rs::UTF_8 {
        return Err("it is not valid UTF-16".into());
    }
    // Files that were joined with `cat` have a byte-order mark at the start of each.
    Ok(text.trim_start_matches('\u{feff}').replace("\n\u{feff}", "\n"))
}

/// The options that make the YAML parser accept what kubectl accepts, except for a key that stands twice.
pub fn yaml_options() -> serde_saphyr::Options {
    serde_saphyr::options! {
        // As in `defaultMode: 0644`.
        legacy_octal_numbers: true,
        // One anchor may have many aliases. What they expand to is limited all the same.
        budget: serde_saphyr::budget! { enforce_alias_anchor_ratio: false },
    }
}

/// For the manifests of other projects. They may be large, and of a key that stands twice the last counts, as in kubectl.
pub fn parse_third_party(bytes: &[u8]) -> Result<Vec<DynamicObject>, String> {
    let mut options = yaml_options();
    options.duplicate_keys = serde_saphyr::DuplicateKeyPolicy::LastWins;
    for budget in options.budget.iter_mut() {
        (budget.max_documents, budget.max_nodes, budget.max_events) = (10_000, 1_000_000, 2_000_000);
    }
    objects(documents(bytes, options)?)
}

/// The documents of a file that are not empty.
pub fn documents(bytes: &[u8], options: serde_saphyr::Options) -> Result<Vec<Value>, String> {
    let text = decode(bytes)?;
    let as_json: Result<Vec<Value>, _> = serde_json::Deserializer::from_str(&text).into_iter().collect();
    let documents = as_json
        .or_else(|_| serde_saphyr::from_multiple_with_options::<Value>(&text, options))
        .map_err(|error| error.to_string())?;
    Ok(documents.into_iter().filter(|document| !document.is_null()).collect())
}

/// The objects that `documents` are, or list.
pub fn objects(documents: Vec<Value>) -> Result<Vec<DynamicObject>, String> {
    let mut objects = Vec::new();
    for (number, mut document) in (1..).zip(documents) {
        let is_list = document["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
        let items = match document.get_mut("items") {
            Some(Value::Array(items)) if is_list => std::mem::take(items),
            Some(Value::Null) if is_list => Vec::new(),
            _ => vec![document],
        };
        for item in items {
            objects.push(object(item).map_err(|cause| format!("document {number}: {cause}"))?);
        }
    }
    Ok(objects)
}

fn object(mut document: Value) -> Result<DynamicObject, String> {
    if let Some(missing) = ["/apiVersion", "/kind", "/metadata/name"]
        .iter()
        .find(|path| !document.pointer(path).is_some_and(Value::is_string))
    {
        return Err(format!("{} is missing, or is not text", missing[1..].replace('/', ".")));
    }
    for map in ["labels", "annotations"] {
        let entries = document["metadata"].get_mut(map).and_then(Value::as_object_mut);
        for (key, value) in entries.into_iter().flatten() {
            match value {
                Value::String(_) => {}
                Value::Null => *value = Value::String(String::new()),
                _ => return Err(format!("metadata.{map}.{key} is {value}, but must be text, in quotes")),
            }
        }
    }
    let mut object: DynamicObject =
        serde_json::from_value(document.clone()).map_err(|error| format!("metadata: {error}"))?;
    // The API server reports all other misspelled fields, but these would never reach it.
    let kept = serde_json::json!(object.metadata);
    let given = document["metadata"].as_object().into_iter().flatten();
    if let Some((unknown, _)) = given.into_iter().find(|(key, value)| !value.is_null() && kept.get(key).is_none()) {
        return Err(format!("unknown field \"metadata.{unknown}\""));
    }
    // Without these fields, the output of `kubectl get -o yaml` can be applied again.
    (object.metadata.managed_fields, object.metadata.resource_version, object.metadata.uid) = (None, None, None);
    // A template that was given no namespace renders an empty one.
    object.metadata.namespace.take_if(|namespace| namespace.is_empty());
    Ok(object)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_third_partys_manifest_may_repeat_a_key_and_have_thousands_of_documents() {
        let text = "---\n{apiVersion: v1, kind: A, metadata: {name: a}, b: 1, b: 2}\n".repeat(2000);
        let objects = parse_third_party(text.as_bytes()).unwrap();
        assert_eq!((objects.len(), &objects[0].data["b"]), (2000, &2.into()));
    }
}
