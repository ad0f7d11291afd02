//! The node images that were published with this release of nestkube.
//!
//! Their digests exist only after the program has built them, so they are in a file that is installed beside it.

use std::path::Path;

use super::{Error, Reference};
use crate::{
    api::version::KubernetesVersion,
    host::{self, Context, files},
};

/// From the folder that has `bin`. Each line has a Kubernetes version, and a reference by digest.
const LIST: &str = "share/nestkube/node-images";

/// The release's standard image for `version`. A nestkube that was built from source has none.
pub fn node_image(version: &KubernetesVersion) -> Result<Option<Reference>, Error> {
    let program = std::env::current_exe().doing("find this program")?;
    program.ancestors().nth(2).map_or(Ok(None), |prefix| find(&prefix.join(LIST), version))
}

fn find(list: &Path, version: &KubernetesVersion) -> Result<Option<Reference>, Error> {
    let text = files::read(list)?.unwrap_or_default();
    let line = text.lines().filter_map(|line| line.split_once(' ')).find(|(listed, _)| listed == version);
    let damaged = |cause: String| host::Error::Refused(format!("{} is damaged: {cause}", list.display()));
    Ok(line.map(|(_, reference)| Reference::pinned(reference)).transpose().map_err(damaged)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_listed_version_has_an_image_and_only_by_digest() {
        let (list, image) = (tempfile::NamedTempFile::new().unwrap(), format!("a.test/node@sha256:{}", "0".repeat(64)));
        std::fs::write(&list, format!("v1.33.4 a.test/node:v1.33.4\nv1.34.3 {image}\n")).unwrap();
        let found = |version: &str| find(list.path(), &version.into());
        assert_eq!(found("1.34.3").unwrap().unwrap().to_string(), image);
        assert_eq!(found("1.34.30").unwrap(), None);
        assert!(found("1.33.4").unwrap_err().to_string().contains("is damaged"));
        assert_eq!(find(&list.path().with_extension("none"), &"1.34.3".into()).unwrap(), None);
    }
}
