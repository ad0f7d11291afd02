use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::*;

const MANIFEST_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";

type Files = Vec<(String, Vec<u8>)>;

fn file(name: &str, content: Value) -> (String, Vec<u8>) {
    (name.into(), content.to_string().into())
}

fn builder_of(files: &[(String, Vec<u8>)]) -> tar::Builder<NamedTempFile> {
    let mut builder = tar::Builder::new(NamedTempFile::new().unwrap());
    for (name, content) in files {
        let mut header = tar::Header::new_ustar();
        header.set_size(content.len() as u64);
        builder.append_data(&mut header, name, content.as_slice()).unwrap();
    }
    builder
}

fn open(files: &[(String, Vec<u8>)], extra_name: Option<&str>) -> Result<Archive> {
    Archive::open(builder_of(files).into_inner().unwrap().path(), extra_name)
}

fn refusal(files: &[(String, Vec<u8>)]) -> String {
    open(files, None).err().unwrap().to_string()
}

fn digest_of(content: &[u8]) -> String {
    digest_text(digest::digest(&SHA256, content))
}

fn content(archive: &Archive, digest: &str) -> Vec<u8> {
    match archive.blob(digest).unwrap() {
        Blob::InArchive(extent) => archive.tar.read(extent).unwrap(),
        Blob::Made(content) => content,
    }
}

fn config(architecture: &str, diff_ids: &[&str]) -> Value {
    json!({"os": "linux", "architecture": architecture, "rootfs": {"diff_ids": diff_ids}})
}

/// Adds a blob to an OCI archive's files, and returns its descriptor.
fn add(files: &mut Files, media_type: &str, content: Value) -> Value {
    let digest = digest_of(content.to_string().as_bytes());
    files.push(file(&oci_file(&digest), content.clone()));
    json!({"mediaType": media_type, "digest": digest, "size": content.to_string().len()})
}

fn add_image(files: &mut Files, architecture: &str) -> Value {
    let (config, layer) = (add(files, "config", config(architecture, &["d"])), add(files, "layer", json!("layer")));
    let mut image = add(files, MANIFEST_TYPE, json!({"schemaVersion": 2, "config": config, "layers": [layer]}));
    image["platform"] = json!({"os": "linux", "architecture": architecture});
    image
}

fn oci(mut files: Files, images: &[(&Value, Value)]) -> Files {
    let annotated = |(image, annotations): &(&Value, Value)| {
        let mut image = (*image).clone();
        image["annotations"] = annotations.clone();
        image
    };
    let index = json!({"manifests": Vec::from_iter(images.iter().map(annotated))});
    files.extend([file(OCI_INDEX, index), file(OCI_LAYOUT, json!({}))]);
    files
}

#[test]
fn a_docker_archives_image_gets_a_manifest_whose_blobs_are_its_files() {
    let (zipped, config) = (vec![0x1f, 0x8b, 0x08, 1], config("amd64", &["sha256:1", "sha256:2", "sha256:1"]));
    let listed = json!([
        {"Config": "config", "RepoTags": ["a:1", "a:2"], "Layers": ["1/layer.tar", "zipped", "./3/layer.tar"]},
        {"Config": "unnamed", "RepoTags": null},
    ]);
    let layers = [("1/layer.tar".into(), b"plain".into()), ("zipped".into(), zipped.clone())];
    let mut builder =
        builder_of(&[&layers[..], &[file(DOCKER_MANIFEST, listed), file("config", config.clone())]].concat());
    let mut link = tar::Header::new_ustar();
    link.set_entry_type(tar::EntryType::Symlink);
    link.set_size(0);
    builder.append_link(&mut link, "3/layer.tar", "../1/layer.tar").unwrap();

    let archive = Archive::open(builder.into_inner().unwrap().path(), Some("example.com/c")).unwrap();
    let names = ["docker.io/library/a:1", "docker.io/library/a:2", "example.com/c:latest"];
    assert_eq!(Vec::from_iter(archive.names()), names);
    let manifest = content(&archive, &archive.images[0].target.digest);
    assert_eq!(digest_of(&manifest), archive.images[0].target.digest);
    let manifest: Manifest = serde_json::from_slice(&manifest).unwrap();
    assert_eq!(manifest.config.digest, digest_of(config.to_string().as_bytes()));
    let layers = manifest.layers.iter().flatten().map(|layer| (layer.digest.clone(), content(&archive, &layer.digest)));
    let plain = ("sha256:1".to_owned(), b"plain".to_vec());
    assert_eq!(Vec::from_iter(layers), [plain.clone(), (digest_of(&zipped), zipped), plain]);
}

#[test]
fn an_oci_index_wins_over_a_docker_manifest_and_a_bare_tag_names_nothing() {
    let mut files = vec![file(DOCKER_MANIFEST, json!([{"RepoTags": ["other:1"]}]))];
    let image = add_image(&mut files, "amd64");
    let names = [
        json!({OCI_NAME: "latest"}),
        json!({OCI_NAME: "1", CONTAINERD_NAME: "b:1"}),
        json!({OCI_NAME: "localhost/c:1"}),
    ];
    let archive = open(&oci(files, &names.map(|names| (&image, names))), None).unwrap();
    assert_eq!(Vec::from_iter(archive.names()), ["docker.io/library/b:1", "localhost/c:1"]);
    assert!(archive.images.iter().all(|named| named.target.digest == image["digest"]));
}

#[test]
fn an_index_needs_only_the_nodes_platform_and_a_lone_image_may_have_any() {
    let (mut for_arm, mut for_nodes) = (Vec::new(), Vec::new());
    let (arm, amd) = (add_image(&mut for_arm, "arm64"), add_image(&mut for_nodes, "amd64"));
    let name = json!({CONTAINERD_NAME: "app:1"});
    let with_index = |mut files: Files| {
        let index = add(&mut files, INDEX_TYPES[0], json!({"manifests": [arm, amd]}));
        oci(files, &[(&index, name.clone())])
    };
    assert!(open(&with_index(for_nodes), None).unwrap().images[0].target.is_index());
    assert!(refusal(&with_index(for_arm.clone())).contains("app:1: the archive has it only for other platforms"));

    let listed = json!([{"Config": "config", "RepoTags": ["app:1"]}]);
    let docker = vec![file(DOCKER_MANIFEST, listed), file("config", config("arm64", &[]))];
    for files in [docker, oci(for_arm, &[(&arm, name.clone())])] {
        assert_eq!(open(&files, None).unwrap().images.len(), 1);
    }
}

#[test]
fn an_image_may_have_an_empty_layer_or_none() {
    let listed = json!([{"Config": "config", "RepoTags": ["app:1"], "Layers": ["empty"]}]);
    let files = [file(DOCKER_MANIFEST, listed), file("config", config("amd64", &["d"])), ("empty".into(), Vec::new())];
    let archive = open(&files, None).unwrap();
    let manifest: Manifest = serde_json::from_slice(&content(&archive, &archive.images[0].target.digest)).unwrap();
    let layer = content(&archive, &manifest.layers.unwrap()[0].digest);
    assert_eq!(std::io::read_to_string(flate2::read::GzDecoder::new(&layer[..])).unwrap(), "");

    let mut files = Vec::new();
    let config = add(&mut files, "config", config("amd64", &[]));
    let image = add(&mut files, MANIFEST_TYPE, json!({"schemaVersion": 2, "config": config, "layers": null}));
    assert_eq!(open(&oci(files, &[(&image, json!({}))]), Some("app:1")).unwrap().images.len(), 1);
}

#[test]
fn a_refusal_says_what_is_wrong_with_the_archive() {
    let docker = |listed: Value| [file(DOCKER_MANIFEST, json!([listed])), file("config", config("amd64", &["d"]))];
    assert!(refusal(&docker(json!({"Config": "config"}))).contains("--name"));
    assert!(refusal(&docker(json!({"Config": "config", "RepoTags": ["a"]}))).contains("it has 0 layers"));
    let without_layer = docker(json!({"Config": "config", "RepoTags": ["a"], "Layers": ["layer"]}));
    assert!(refusal(&without_layer).contains("lacks the file layer"));
    assert!(refusal(&[file("readme", json!(""))]).contains("no Docker or OCI archive"));

    let mut files = Vec::new();
    let image = add_image(&mut files, "amd64");
    files[1].1.push(0);
    let with_longer_layer = oci(files, &[(&image, json!({CONTAINERD_NAME: "app:1"}))]);
    assert!(refusal(&with_longer_layer).contains("has 8 bytes, and its manifest says 7"));

    let tar = builder_of(&[file("layer", json!("x".repeat(5000)))]).into_inner().unwrap();
    let refusal = || Archive::open(tar.path(), None).err().unwrap().to_string();
    tar.as_file().set_len(3000).unwrap();
    assert!(refusal().contains("cut short"), "{}", refusal());
    std::fs::write(tar.path(), "text ".repeat(500)).unwrap();
    assert!(refusal().contains("tar file"));
}
