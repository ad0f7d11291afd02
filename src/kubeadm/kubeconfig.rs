//! Self-contained kubeconfigs, with their certificates and keys embedded.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{Result, pki::Identity};
use crate::api::names::API_SERVER_NAME;

/// Every API server's certificate has these names, for clients at the end of an SSH tunnel or a port-forward.
pub const LOOPBACK_NAMES: [&str; 3] = ["127.0.0.1", "::1", "localhost"];

/// A kubeconfig whose one cluster, user and context are all called `name`.
pub fn document(name: &str, server: &str, authority_certificate: &str, user: &Identity) -> Value {
    let [certificate, key] = [&user.certificate, &user.key].map(|pem| BASE64_STANDARD.encode(pem));
    let credentials = json!({"client-certificate-data": certificate, "client-key-data": key});
    with_credentials(name, server, authority_certificate, credentials)
}

/// Like [`document`], with the fields of any kind of user.
pub(super) fn with_credentials(name: &str, server: &str, authority_certificate: &str, credentials: Value) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "clusters": [{"name": name, "cluster": {
            "server": server,
            "tls-server-name": API_SERVER_NAME,
            "certificate-authority-data": BASE64_STANDARD.encode(authority_certificate),
        }}],
        "users": [{"name": name, "user": credentials}],
    })
}

/// The [`document`] as YAML.
pub fn render(name: &str, server: &str, authority_certificate: &str, user: &Identity) -> Result<String> {
    Ok(serde_saphyr::to_string(&document(name, server, authority_certificate, user))?)
}

/// The CA certificate and the user of a kubeconfig that [`render`] made.
pub fn credentials(text: &str) -> Option<(String, Identity)> {
    let document: Value = serde_saphyr::from_str(text).ok()?;
    let pem =
        |pointer: &str| String::from_utf8(BASE64_STANDARD.decode(document.pointer(pointer)?.as_str()?).ok()?).ok();
    let user = Identity {
        certificate: pem("/users/0/user/client-certificate-data")?,
        key: pem("/users/0/user/client-key-data")?,
    };
    Some((pem("/clusters/0/cluster/certificate-authority-data")?, user))
}
