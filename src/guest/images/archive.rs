//! A Docker or OCI archive: which names its images have, and the same archive with staging names instead.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::{self, Read, Write},
    path::{Component, Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Context, Result, fail};

const OCI_LAYOUT: &str = "oci-layout";
const OCI_INDEX: &str = "index.json";
const DOCKER_MANIFEST: &str = "manifest.json";
const CONTAINERD_NAME: &str = "io.containerd.image.name";
const OCI_NAME: &str = "org.opencontainers.image.ref.name";
const TAR_BLOCK: u64 = 512;
/// containerd reads no more of an index either.
const MAX_INDEX_BYTES: u64 = 20 << 20;

/// An image that has at least one name.
pub struct Image {
    pub staging_name: String,
    pub names: BTreeSet<String>,
}

pub struct Archive {
    path: PathBuf,
    /// Where the archive's last file ends.
    pub length: u64,
    pub images: Vec<Image>,
    /// The name of the file that lists the images, and its content with staging names.
    staging_index: (&'static str, Vec<u8>),
}

/// An element of a list of images, in either format. Its other fields pass through unchanged.
trait Listed {
    fn names(&self) -> Vec<&str>;
    fn replace_names(&mut self, name: Option<String>);
}

#[derive(Serialize, Deserialize)]
struct DockerImage {
    #[serde(rename = "RepoTags")]
    tags: Option<Vec<String>>,
    #[serde(flatten)]
    other_fields: Map<String, Value>,
}

impl Listed for DockerImage {
    fn names(&self) -> Vec<&str> {
        self.tags.iter().flatten().map(String::as_str).collect()
    }

    fn replace_names(&mut self, name: Option<String>) {
        self.tags = Some(Vec::from_iter(name));
    }
}

#[derive(Serialize, Deserialize)]
struct OciIndex {
    manifests: Vec<OciDescriptor>,
    #[serde(flatten)]
    other_fields: Map<String, Value>,
}

#[derive(Serialize, Deserialize)]
struct OciDescriptor {
    #[serde(default)]
    annotations: BTreeMap<String, String>,
    #[serde(flatten)]
    other_fields: Map<String, Value>,
}

impl Listed for OciDescriptor {
    fn names(&self) -> Vec<&str> {
        // OCI's own annotation often holds only a tag, which names no image.
        let reference = self.annotations.get(OCI_NAME).filter(|name| name.contains(['/', ':', '@']));
        self.annotations.get(CONTAINERD_NAME).or(reference).map(String::as_str).into_iter().collect()
    }

    fn replace_names(&mut self, name: Option<String>) {
        self.annotations.retain(|key, _| key != OCI_NAME && key != CONTAINERD_NAME);
        self.annotations.extend(name.map(|name| (CONTAINERD_NAME.into(), name)));
    }
}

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

/// Gives each image that has names a staging name in their place. The first image also has `extra_name`.
fn stage_names(list: &mut [impl Listed], extra_name: Option<&str>) -> Result<Vec<Image>> {
    let mut images = Vec::new();
    for (position, listed) in list.iter_mut().enumerate() {
        let names = listed.names().into_iter().chain(extra_name.filter(|_| position == 0));
        let names = names.map(qualify).collect::<Result<BTreeSet<_>>>()?;
        let staging_name = (!names.is_empty()).then(|| format!("nestkube.local/loading:{position}"));
        listed.replace_names(staging_name.clone());
        images.extend(staging_name.map(|staging_name| Image { staging_name, names }));
    }
    Ok(images)
}

/// Returns the files that say what the archive holds, and where its last file ends. It skips over all other content.
fn read_indexes(file: &File) -> io::Result<(BTreeMap<&'static str, Vec<u8>>, u64)> {
    let (mut indexes, mut length) = (BTreeMap::new(), 0);
    for entry in tar::Archive::new(file).entries_with_seek()? {
        let entry = entry?;
        length = entry.raw_file_position() + entry.size().next_multiple_of(TAR_BLOCK);
        let path = PathBuf::from_iter(entry.path()?.components().filter(|part| *part != Component::CurDir));
        if let Some(name) = [OCI_LAYOUT, OCI_INDEX, DOCKER_MANIFEST].into_iter().find(|name| path == Path::new(name)) {
            let mut content = Vec::new();
            entry.take(MAX_INDEX_BYTES).read_to_end(&mut content)?;
            indexes.insert(name, content);
        }
    }
    if length > file.metadata()?.len() {
        return Err(io::Error::other("it was cut short"));
    }
    Ok((indexes, length))
}

impl Archive {
    /// `extra_name` is one more name for the first image.
    pub fn open(path: &Path, extra_name: Option<&str>) -> Result<Self> {
        let file = File::open(path).doing(format_args!("open {}", path.display()))?;
        let (indexes, length) = read_indexes(&file).doing("read the archive as a plain or gzipped tar file")?;
        // Docker writes both formats into one archive. containerd then reads the OCI one.
        let index_name = if indexes.contains_key(OCI_LAYOUT) { OCI_INDEX } else { DOCKER_MANIFEST };
        let Some(index) = indexes.get(index_name) else {
            return fail(format!("it is no Docker or OCI archive, since it has no {index_name}"));
        };
        let parsing = format!("parse the archive's {index_name}");
        let (images, index) = if index_name == OCI_INDEX {
            let mut index: OciIndex = serde_json::from_slice(index).doing(&parsing)?;
            (stage_names(&mut index.manifests, extra_name)?, serde_json::to_vec(&index))
        } else {
            let mut list: Vec<DockerImage> = serde_json::from_slice(index).doing(&parsing)?;
            (stage_names(&mut list, extra_name)?, serde_json::to_vec(&list))
        };
        if images.is_empty() {
            return fail("the archive names no image; give it a name with --name");
        }
        Ok(Self { path: path.into(), length, images, staging_index: (index_name, index.doing("rename the images")?) })
    }

    pub fn names(&self) -> BTreeSet<String> {
        self.images.iter().flat_map(|image| image.names.clone()).collect()
    }

    /// Writes the archive with a second index at its end. In a tar file, the last entry of a name is the one that counts.
    pub fn write_with_staging_names(&self, mut to: impl Write) -> io::Result<()> {
        io::copy(&mut File::open(&self.path)?.take(self.length), &mut to)?;
        let (name, index) = &self.staging_index;
        let (mut tail, mut header) = (tar::Builder::new(to), tar::Header::new_ustar());
        header.set_size(index.len() as u64);
        tail.append_data(&mut header, name, index.as_slice())?;
        tail.finish()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tempfile::NamedTempFile;

    use super::*;

    fn tar_of(files: &[(&str, Value)]) -> NamedTempFile {
        let mut builder = tar::Builder::new(NamedTempFile::new().unwrap());
        for (name, content) in files {
            let (content, mut header) = (content.to_string(), tar::Header::new_ustar());
            header.set_size(content.len() as u64);
            builder.append_data(&mut header, name, content.as_bytes()).unwrap();
        }
        builder.into_inner().unwrap()
    }

    fn staged_index(archive: &Archive, name: &str) -> Value {
        let copy = NamedTempFile::new().unwrap();
        archive.write_with_staging_names(copy.as_file()).unwrap();
        serde_json::from_slice(&read_indexes(&copy.reopen().unwrap()).unwrap().0[name]).unwrap()
    }

    fn refusal(file: &NamedTempFile) -> String {
        Archive::open(file.path(), None).err().unwrap().to_string()
    }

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
    fn a_docker_archives_tags_give_way_to_staging_names() {
        let manifest = json!([{"Config": "a", "RepoTags": ["a:1", "a:2"]}, {"Config": "b", "RepoTags": null}]);
        let file = tar_of(&[("manifest.json", manifest), ("a", json!("config"))]);
        let archive = Archive::open(file.path(), Some("example.com/c")).unwrap();
        let names = ["docker.io/library/a:1", "docker.io/library/a:2", "example.com/c:latest"];
        assert_eq!(Vec::from_iter(archive.names()), names);
        let staged =
            json!([{"Config": "a", "RepoTags": ["nestkube.local/loading:0"]}, {"Config": "b", "RepoTags": []}]);
        assert_eq!(staged_index(&archive, DOCKER_MANIFEST), staged);
    }

    #[test]
    fn an_oci_index_wins_over_a_docker_manifest_and_a_bare_tag_names_nothing() {
        let index = json!({"schemaVersion": 2, "manifests": [
            {"digest": "a", "annotations": {OCI_NAME: "latest"}},
            {"digest": "b", "annotations": {OCI_NAME: "1", CONTAINERD_NAME: "b:1"}},
            {"digest": "c", "annotations": {OCI_NAME: "localhost/c:1"}},
        ]});
        let docker = json!([{"RepoTags": ["other:1"]}]);
        let file = tar_of(&[("index.json", index), ("manifest.json", docker), ("oci-layout", json!({}))]);
        let archive = Archive::open(file.path(), None).unwrap();
        assert_eq!(Vec::from_iter(archive.names()), ["docker.io/library/b:1", "localhost/c:1"]);
        let staged = json!({"schemaVersion": 2, "manifests": [
            {"digest": "a", "annotations": {}},
            {"digest": "b", "annotations": {CONTAINERD_NAME: "nestkube.local/loading:1"}},
            {"digest": "c", "annotations": {CONTAINERD_NAME: "nestkube.local/loading:2"}},
        ]});
        assert_eq!(staged_index(&archive, OCI_INDEX), staged);
    }

    #[test]
    fn a_refusal_says_what_is_wrong_with_the_archive() {
        assert!(refusal(&tar_of(&[("manifest.json", json!([{"Config": "a"}]))])).contains("--name"));
        assert!(refusal(&tar_of(&[("readme", json!(""))])).contains("no Docker or OCI archive"));
        let file = tar_of(&[("manifest.json", json!([{"RepoTags": ["a"]}])), ("layer", json!("x".repeat(5000)))]);
        file.as_file().set_len(3000).unwrap();
        assert!(refusal(&file).contains("cut short"), "{}", refusal(&file));
        std::fs::write(file.path(), "text ".repeat(500)).unwrap();
        assert!(refusal(&file).contains("tar file"));
    }
}
