//! Checking a manifest against nestkube's schemas, where server-side apply is stricter or more cryptic than kubectl.

use std::sync::LazyLock;

use kube::api::DynamicObject;
use regex::Regex;
use serde_json::Value;

use crate::api::{crd, rules::forms};

static CRDS: LazyLock<Vec<Value>> = LazyLock::new(crd::all);

/// The schema of `object`, if it is of one of nestkube's kinds.
fn schema_of(object: &DynamicObject) -> Option<&'static Value> {
    let types = object.types.as_ref()?;
    let group = types.api_version.split('/').next()?;
    let crd = CRDS.iter().find(|crd| crd["spec"]["group"] == group && crd["spec"]["names"]["kind"] == types.kind)?;
    crd.pointer(crd::SCHEMA_POINTER)
}

fn schema_of_field<'a>(schema: &'a Value, name: &str) -> Option<&'a Value> {
    schema["properties"].get(name).or(schema.get("additionalProperties"))
}

/// Removes the fields that have no value, such as a bare `workers:`. After `kubectl apply` they count as unset too.
///
/// A misspelled field stays, so that the API server refuses it.
pub fn drop_empty_fields(object: &mut DynamicObject) {
    fn prune(value: &mut Value, schema: &Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| prune(item, &schema["items"])),
            Value::Object(fields) => fields.retain(|name, field| {
                let Some(schema) = schema_of_field(schema, name) else { return true };
                prune(field, schema);
                !field.is_null()
            }),
            _ => {}
        }
    }
    if let Some(schema) = schema_of(object) {
        prune(&mut object.data, schema);
    }
}

/// The API server's `refusal` of `object`, with words in place of a regular expression or a Go value.
pub fn explain(object: &DynamicObject, refusal: &str) -> String {
    let is_cryptic = ["should match", "failed to create typed patch object"].iter().any(|it| refusal.contains(it));
    let mut found = Vec::new();
    if let Some(schema) = schema_of(object).filter(|_| is_cryptic) {
        find_mismatches(&object.data["spec"], &schema["properties"]["spec"], "spec", &mut found);
    }
    if !found.is_empty() {
        return found.join("; ");
    }
    match Regex::new(r"expected string, got &value\.valueUnstructured\{Value:([^{}]*)\}") {
        Ok(go_value) => go_value.replace_all(refusal, "$1 must be text; put it in quotes").into_owned(),
        Err(_) => refusal.into(),
    }
}

/// Adds a message to `found` for each value that has the wrong type or does not match its pattern.
fn find_mismatches(value: &Value, schema: &Value, path: &str, found: &mut Vec<String>) {
    let (has_type, mut wanted) = match schema["type"].as_str() {
        Some("object") => (value.is_object(), "a map of fields"),
        Some("array") => (value.is_array(), "a list"),
        Some("string") => (value.is_string(), "text, in quotes"),
        Some("integer") => (value.as_f64().is_some_and(|it| it.fract() == 0.0), "a whole number, without quotes"),
        Some("boolean") => (value.is_boolean(), "true or false, without quotes"),
        _ => (true, ""),
    };
    let pattern = schema["pattern"].as_str().and_then(|pattern| Regex::new(pattern).ok());
    let text = value.as_str().map_or_else(|| value.to_string(), String::from);
    let unmatched = pattern.filter(|pattern| !pattern.is_match(&text));
    if let Some(pattern) = &unmatched {
        let name = path.rsplit('.').next().and_then(|last| last.split('[').next()).unwrap_or_default();
        wanted = forms::in_words(name, pattern.as_str()).unwrap_or("of the form that `kubectl explain` describes");
    }
    match value {
        Value::Null => {}
        _ if !has_type || unmatched.is_some() => found.push(format!("{path} is {value}, but must be {wanted}")),
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                find_mismatches(item, &schema["items"], &format!("{path}[{index}]"), found);
            }
        }
        Value::Object(fields) => {
            for (name, field) in fields {
                match schema_of_field(schema, name) {
                    Some(schema) => find_mismatches(field, schema, &format!("{path}.{name}"), found),
                    None => found.push(format!("{path}.{name} is an unknown field")),
                }
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::k8s::manifests;

    fn cluster(spec: &str) -> DynamicObject {
        let text =
            format!("{{apiVersion: nestkube.dev/v1alpha1, kind: LocalCluster, metadata: {{name: a}}, spec: {spec}}}");
        manifests::parse_third_party(text.as_bytes()).unwrap().remove(0)
    }

    #[test]
    fn a_field_without_a_value_is_unset_unless_it_is_misspelled() {
        let mut object = cluster("{workers: , wrokers: , network: {ports: [{name: a, protocol: }]}}");
        drop_empty_fields(&mut object);
        assert_eq!(object.data["spec"], json!({"wrokers": null, "network": {"ports": [{"name": "a"}]}}));
    }

    #[test]
    fn a_wrong_type_or_form_is_explained_in_words() {
        for (spec, expected) in [
            ("{kubernetesVersion: 1.34}", "spec.kubernetesVersion is 1.34, but must be a version with three numbers"),
            ("{ttl: 1.5h}", "spec.ttl is \"1.5h\", but must be whole hours, minutes and seconds"),
            ("{ttl: 90}", "spec.ttl is 90, but must be whole hours, minutes and seconds"),
            ("{workers: 2}", "spec.workers is 2, but must be a map of fields"),
            ("{workers: {replicas: '2'}}", "spec.workers.replicas is \"2\", but must be a whole number"),
            ("{workers: {labels: {gpu: true}}}", "spec.workers.labels.gpu is true, but must be text, in quotes"),
            ("{workers: {machine: {memory: 2GB}}}", "spec.workers.machine.memory is \"2GB\", but must be a size"),
            ("{dns: {checkNames: [a, a b]}}", "spec.dns.checkNames[1] is \"a b\", but must be a DNS name"),
        ] {
            let explained = explain(&cluster(spec), "should match '^$'");
            assert!(explained.starts_with(expected), "{explained}");
        }
        assert_eq!(explain(&cluster("{ttl: 1.5h}"), "forbidden"), "forbidden");
    }
}
