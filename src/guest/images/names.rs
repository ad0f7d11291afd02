//! The names of images.

use std::collections::BTreeSet;

use super::{Result, fail};

/// The name by which the kubelet asks for an image.
fn qualify(name: &str) -> Result<String> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-/:@".contains(c);
    if !name.starts_with(|c: char| c.is_ascii_alphanumeric()) || !name.chars().all(is_allowed) {
        return fail(format!("{name:?} is no name of an image"));
    }
    let (registry, path) = match name.split_once('/') {
        Some(("index.docker.io", path)) => ("docker.io", path),
        Some((host, path)) if host.contains(['.', ':']) || host == "localhost" => (host, path),
        _ => ("docker.io", name),
    };
    let library = if registry == "docker.io" && !path.contains('/') { "library/" } else { "" };
    let tag = if path.contains([':', '@']) { "" } else { ":latest" };
    Ok(format!("{registry}/{library}{path}{tag}"))
}

pub fn qualify_all<'a>(names: impl Iterator<Item = &'a str>) -> Result<BTreeSet<String>> {
    names.map(qualify).collect()
}

/// `name` with a digest in place of its tag. containerd looks for that name also if a pod gives both.
pub fn with_digest(name: &str, digest: &str) -> String {
    let tagged = name.split('@').next().unwrap_or(name);
    let repository = tagged.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).map_or(tagged, |(start, _)| start);
    format!("{repository}@{digest}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_completed_as_the_kubelet_does() {
        for (name, qualified) in [
            ("app", "docker.io/library/app:latest"),
            ("app:1.2", "docker.io/library/app:1.2"),
            ("team/app", "docker.io/team/app:latest"),
            ("docker.io/app:1", "docker.io/library/app:1"),
            ("index.docker.io/app:1", "docker.io/library/app:1"),
            ("localhost/app", "localhost/app:latest"),
            ("registry:5000/app", "registry:5000/app:latest"),
            ("example.com/app@sha256:12", "example.com/app@sha256:12"),
        ] {
            assert_eq!(qualify(name).unwrap(), qualified);
        }
        assert!(["", "--a.b/c", "a\nb"].iter().all(|name| qualify(name).is_err()));
    }

    #[test]
    fn a_digest_takes_the_place_of_a_tag_and_not_of_a_port() {
        for name in ["r.test:5000/app:1", "r.test:5000/app@sha256:0", "r.test:5000/app:1@sha256:0"] {
            assert_eq!(with_digest(name, "sha256:1"), "r.test:5000/app@sha256:1");
        }
    }
}
