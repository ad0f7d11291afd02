//! A reference to an image in a registry.

use std::{fmt, str::FromStr};

/// Stricter than a reference that Docker reads: it must name its registry, and has no tag unless one was given.
#[derive(Clone, Debug, PartialEq)]
pub struct Reference {
    /// The registry and the path in it, as in `registry.example.com/nestkube/node`.
    pub repository: String,
    pub tag: Option<String>,
    pub digest: Option<String>,
}

/// The 64 hexadecimal digits of a well-formed SHA-256 digest.
pub(super) fn sha256_digits(digest: &str) -> Option<&str> {
    let digits = digest.strip_prefix("sha256:")?;
    (digits.len() == 64 && digits.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'))).then_some(digits)
}

/// Whether `name`, a path with an optional tag, follows the OCI distribution specification.
///
/// oci-spec cannot read a registry that is an IPv6 address, so it gets a placeholder for the registry.
fn is_valid_name(name: &str) -> bool {
    name.is_ascii() && format!("localhost/{name}").parse::<oci_spec::distribution::Reference>().is_ok()
}

/// Whether `registry` is a host with an optional port, and nothing else.
fn is_valid_registry(registry: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || ".-:[]".contains(c);
    registry.chars().all(is_allowed) && url::Url::parse(&format!("docker://{registry}")).is_ok()
}

impl FromStr for Reference {
    type Err = String;

    /// Checks each part by itself, so that an error can name the part that is wrong.
    fn from_str(typed: &str) -> Result<Self, String> {
        let typed = typed.trim();
        let text = ["docker://", "oci://"].iter().find_map(|scheme| typed.strip_prefix(scheme)).unwrap_or(typed);
        if text.contains("://") {
            return Err("leave out the scheme; --insecure-registry allows plain HTTP".into());
        }
        let (text, digest) = split_off(text, '@');
        if digest.is_some_and(|digest| sha256_digits(digest).is_none()) {
            return Err("a digest is sha256: and 64 lower-case hexadecimal digits".into());
        }
        // Other tools take a name without a registry to mean Docker Hub, and a push should not go there by accident.
        let is_registry = |host: &str| host == "localhost" || host.contains(['.', ':']);
        let Some((registry, name)) = text.split_once('/').filter(|(host, _)| is_registry(host)) else {
            return Err("name the registry too, as in registry.example.com/nestkube/node:v1.34.3".into());
        };
        if !is_valid_registry(registry) {
            return Err("a registry is a host name or an address, with an optional port".into());
        }
        let (path, tag) = split_off(name, ':');
        if !is_valid_name(path) {
            return Err("a repository has only lower-case letters and digits, with . _ - or / between them".into());
        }
        if !is_valid_name(name) {
            return Err("a tag has up to 128 letters, digits and . _ -, and does not start with . or -".into());
        }
        Ok(Self { repository: format!("{registry}/{path}"), tag: tag.map(Into::into), digest: digest.map(Into::into) })
    }
}

/// The text before the first `separator`, and the text after it if there is one.
fn split_off(text: &str, separator: char) -> (&str, Option<&str>) {
    match text.split_once(separator) {
        Some((before, after)) => (before, Some(after)),
        None => (text, None),
    }
}

impl Reference {
    /// Parses a reference that has a digest, and so can only ever mean one image.
    pub fn pinned(text: &str) -> Result<Self, String> {
        let reference: Self = text.parse()?;
        if reference.digest.is_none() {
            return Err("end it with the image's digest, @sha256:..., as a push prints it".into());
        }
        Ok(reference)
    }

    pub fn with_digest(&self, digest: &str) -> Self {
        Self { digest: Some(digest.into()), ..self.clone() }
    }
}

/// Leaves out the tag if there is a digest, because skopeo refuses the two together.
impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.digest, &self.tag) {
            (Some(digest), _) => write!(f, "{}@{digest}", self.repository),
            (None, tag) => write!(f, "{}:{}", self.repository, tag.as_deref().unwrap_or("latest")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn references_are_read_as_people_paste_them() {
        let digest = format!("sha256:{}", "0a".repeat(32));
        let read = |text: &str| text.parse::<Reference>().unwrap().to_string();
        assert_eq!(read("localhost:5000/node"), "localhost:5000/node:latest");
        assert_eq!(read("docker.io/node__a--b:_1"), "docker.io/node__a--b:_1");
        assert_eq!("Example.com/node".parse::<Reference>().unwrap().tag, None);
        assert_eq!(read(" oci://[::1]:5000/a/b:V1.2\n"), "[::1]:5000/a/b:V1.2");
        assert_eq!(read(&format!("docker://example.com/node:v1@{digest}")), format!("example.com/node@{digest}"));
    }

    #[test]
    fn a_mistake_is_named() {
        for (text, cause) in [
            ("team/node:v1", "name the registry"),
            ("--help", "name the registry"),
            ("https://example.com/node", "scheme"),
            ("example.com/Node", "lower-case"),
            ("example.com/a b", "lower-case"),
            ("example.com/a//b", "lower-case"),
            ("example.com:port/node", "a registry"),
            ("example.com/node:", "a tag"),
            ("example.com/node:-1", "a tag"),
            ("example.com/node:é", "a tag"),
            ("example.com/node:1/2", "a tag"),
            ("example.com/node@sha256:0a", "64"),
        ] {
            assert!(text.parse::<Reference>().unwrap_err().contains(cause), "{text}");
        }
        assert!(Reference::pinned("example.com/node:v1").unwrap_err().contains("digest"));
    }
}
