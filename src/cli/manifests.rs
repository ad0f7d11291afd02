//! Reading manifests from files, folders or standard input.

use std::{io::Read, path::Path};

use kube::api::DynamicObject;
use serde_json::Value;

use super::{Result, fail, kind, schema};
use crate::{
    host::{Context, files},
    k8s::manifests::{documents, objects, yaml_options},
};

/// The largest manifest file that is read. It is far above the size of any object that an API server stores.
const MAX_BYTES: u64 = 8 << 20;

#[derive(Clone)]
pub enum Content {
    Objects(Vec<DynamicObject>),
    /// The name of a file, and the kind config that it has.
    Kind(String, Value),
}

pub fn read(path: &Path) -> Result<Vec<Content>> {
    if path.is_dir() {
        let is_manifest =
            |file: &Path| file.extension().is_some_and(|end| ["yaml", "yml", "json"].iter().any(|known| end == *known));
        let each = files::entries(path)?
            .into_iter()
            .filter(|file| file.is_file() && is_manifest(file))
            .map(|file| read(&file));
        return Ok(each.collect::<Result<Vec<_>>>()?.concat());
    }
    let (name, source): (String, Box<dyn Read>) = match path.to_str() {
        Some("-") => ("standard input".into(), Box::new(std::io::stdin())),
        _ => (path.display().to_string(), Box::new(files::open(path)?)),
    };
    let mut bytes = Vec::new();
    source.take(MAX_BYTES + 1).read_to_end(&mut bytes).doing(format_args!("read {name}"))?;
    if bytes.len() as u64 > MAX_BYTES {
        return fail(format!("{name} is larger than {} MiB, the most that a manifest may be", MAX_BYTES >> 20));
    }
    Ok(vec![parse(&name, &bytes).or_else(|cause| fail(format!("{name}: {cause}")))?])
}

pub fn parse(name: &str, bytes: &[u8]) -> Result<Content, String> {
    let all = documents(bytes, yaml_options())?;
    if all.iter().any(kind::is_config) {
        // To kind, a label such as `gpu: yes` is text.
        let mut options = yaml_options();
        options.strict_booleans = true;
        let [config] =
            <[Value; 1]>::try_from(documents(bytes, options)?).or(Err("a kind config must be alone in its file"))?;
        return Ok(Content::Kind(name.into(), config));
    }
    let mut objects = objects(all)?;
    objects.iter_mut().for_each(schema::drop_empty_fields);
    Ok(Content::Objects(objects))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(bytes: &[u8]) -> Result<Vec<DynamicObject>, String> {
        let Content::Objects(objects) = super::parse("file", bytes)? else { panic!("it was read as a kind config") };
        Ok(objects)
    }

    const SAMPLE: &str = include_str!("../../config/samples/localcluster.yaml");

    #[test]
    fn the_sample_reads_the_same_however_it_was_saved() {
        let expected = parse(SAMPLE.as_bytes()).unwrap();
        assert_eq!(expected[1].data["spec"]["replicas"], 2);
        let json: Vec<String> = expected.iter().map(|object| serde_json::to_string_pretty(object).unwrap()).collect();
        let forms: [Vec<u8>; 7] = [
            SAMPLE.replace('\n', "\r\n").into(),
            format!("\u{feff}{SAMPLE}").into(),
            format!("\u{feff}{SAMPLE}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
            format!("---\n# nothing\n---\n{SAMPLE}\n---\n").into(),
            [b"# caf\xe9\n", SAMPLE.as_bytes()].concat(),
            json.join("\n").replace("  ", "\t").into(),
            format!(r#"{{"apiVersion": "v1", "kind": "List", "items": [{}]}}"#, json.join(",")).into(),
        ];
        for (index, form) in forms.iter().enumerate() {
            assert_eq!(parse(form).as_ref(), Ok(&expected), "form {index}");
        }
    }

    #[test]
    fn a_file_mode_is_octal_as_it_is_to_kubectl() {
        let object =
            &parse(b"{apiVersion: v1, kind: A, metadata: {name: a}, modes: [0644, 0o400, 10, '010']}").unwrap()[0];
        assert_eq!(object.data["modes"], serde_json::json!([420, 256, 10, "010"]));
    }

    #[test]
    fn an_empty_namespace_is_none_and_a_label_without_a_value_is_empty() {
        let objects = parse(b"{apiVersion: v1, kind: A, metadata: {name: a, namespace: '', labels: {b: }}}").unwrap();
        assert_eq!(serde_json::json!(objects[0].metadata), serde_json::json!({"name": "a", "labels": {"b": ""}}));
    }

    #[test]
    fn an_anchor_may_have_many_aliases_but_not_fill_the_memory() {
        let with = |rest: &str| parse(format!("apiVersion: v1\nkind: A\nmetadata: {{name: a}}\n{rest}").as_bytes());
        let aliases = |value: &str| format!("a: &a {value}\nb: [{}]", ["*a"; 1000].join(", "));
        assert_eq!(with(&aliases("{c: 1}")).unwrap()[0].data["b"][999]["c"], 1);
        assert!(with(&aliases(&"x".repeat(100_000))).is_err());
        let level = |n: u32| format!("l{n}: &l{n} [{}]\n", vec![format!("*l{}", n - 1); 9].join(", "));
        assert!(with(&format!("l0: &l0 a\n{}", String::from_iter((1..10).map(level)))).is_err());
    }

    #[test]
    fn a_broken_manifest_is_refused_with_its_cause() {
        for (text, cause) in [
            (SAMPLE.replacen("kind:", "knid:", 1), "document 1: kind is missing"),
            (SAMPLE.replacen("  name:", "  namspace: a\n  name:", 1), "unknown field \"metadata.namspace\""),
            (SAMPLE.replace("  replicas: 2", "  replicas: 2\n  replicas: 3"), "duplicate"),
            (SAMPLE.replace("  replicas", "\treplicas"), "line"),
            ("just text".into(), "apiVersion is missing"),
        ] {
            let error = parse(text.as_bytes()).unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
    }
}
