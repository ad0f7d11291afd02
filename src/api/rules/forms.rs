//! The patterns of the schemas, in words.

use serde_json::Value;

use super::require;
use crate::api::{
    cluster::DNS_NAME,
    impairment::{DELAY, DISK, OFFSET, RATE},
    names::{NAME, NODE_NAME},
    pool::LABEL_VALUE,
    units::{SIZE_PATTERN, SPAN_FORM, SPAN_PATTERN},
    workloads::OBJECT_NAME,
};

pub const VERSION_FORM: &str = "a version with three numbers, such as 1.34.3";

/// What a field with this name and pattern must be.
pub fn in_words(field: &str, pattern: &str) -> Option<&'static str> {
    Some(match (field, pattern) {
        (_, SPAN_PATTERN) => SPAN_FORM,
        (_, SIZE_PATTERN) => "a size such as 2Gi, 1536Mi or 30G",
        (_, NAME) => "a name of lower-case letters, digits and dashes",
        (_, OBJECT_NAME) => "a name of lower-case letters, digits, dashes and dots",
        (_, NODE_NAME) => "a node's name, such as control-plane-0 or worker-1",
        (_, LABEL_VALUE) => "text of letters and digits, with - _ or . only between them",
        (_, DNS_NAME) => "a DNS name in lower case, such as cluster.local",
        (_, DELAY) => "whole milliseconds or seconds, such as 100ms or 2s",
        (_, RATE) => "bits per second, such as 500kbit, 10Mbit or 1Gbit",
        (_, OFFSET) => "whole hours, minutes and seconds with an optional sign, such as 10m or -1h30m",
        (_, DISK) => "Root, Data, or the name of an extra disk",
        ("kubernetesVersion", _) => VERSION_FORM,
        ("checkNames", _) => "a DNS name, such as example.com",
        ("registry", _) => "a host in lower case with an optional port, such as docker.io",
        ("endpoints", _) => "an http or https URL without a login, such as https://mirror.example.com",
        ("certificateAuthorities", _) => "certificates in PEM, and nothing else",
        ("httpProxy" | "httpsProxy", _) => "an http, https or socks5 URL, such as http://proxy.example.com:3128",
        ("noProxy", _) => "names, domains and ranges, with commas between them",
        ("hostPath", _) => "an absolute path",
        ("path", _) => "the absolute path of a file, such as /etc/kubernetes/audit.yaml",
        ("owner", _) => "a user with an optional group, such as root:adm",
        ("permissions", _) => "a mode in octal and in quotes, such as \"0640\"",
        ("nodePath", _) => "an absolute path of letters, digits and - _ . such as /mnt/src",
        _ => return None,
    })
}

/// Gives each duration in `schema` a rule that says its form, since a pattern's message only quotes the pattern.
///
/// Lists are left out: in one without a limit, the rule would exceed the API server's budget.
pub fn explain_durations(schema: &mut Value) {
    if schema["pattern"] == SPAN_PATTERN {
        require(schema, "", &format!("self.matches('{SPAN_PATTERN}')"), &format!("must be {SPAN_FORM}"));
    }
    let fields = schema.get_mut("properties").and_then(Value::as_object_mut);
    fields.into_iter().flatten().for_each(|(_, field)| explain_durations(field));
}
