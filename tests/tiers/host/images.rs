//! Moving node images through archives and a real registry.

use std::{fs, iter::repeat_with, process::Command};

use nestkube::{
    api::image::NodeImageInfo,
    host::{
        bundle::Bundle,
        files,
        store::{self, IMAGE_DISK, IMAGE_INITRD, IMAGE_KERNEL},
    },
};
use regex::Regex;
use serde_json::json;
use tempfile::TempDir;

use super::node_image;
use crate::support::{
    Installation, NESTKUBE, Server, assert_has, cluster, eventually, run, scratch, server_program, sh, when,
};

/// A host whose one image has `content` in each of its files, and that image's id as a command prints it.
fn host_with(content: &str, info: NodeImageInfo) -> (Installation, String) {
    let host = Installation::without_images();
    let draft = host.root.path().join("draft");
    files::create_folder(&draft).unwrap();
    for name in [IMAGE_KERNEL, IMAGE_INITRD, IMAGE_DISK] {
        fs::write(draft.join(name), format!("{name} {content}")).unwrap();
    }
    let subfolder = store::images(&host.folders).cached;
    let image = Bundle::seal(&draft, &subfolder, "recipe", |id| NodeImageInfo { id: id.into(), ..info }).unwrap();
    (host, image.manifest.id + "\n")
}

fn info() -> NodeImageInfo {
    node_image().manifest.contents
}

/// The ids of a host's images, which are all whole.
fn ids(host: &Installation) -> String {
    let images = store::images(&host.folders).available().unwrap();
    images.iter().inspect(|image| image.verify().unwrap()).map(|image| format!("{}\n", image.manifest.id)).collect()
}

fn archive(host: &Installation) -> Vec<u8> {
    let exported = host.command().args(["image", "export", "-"]).output().unwrap();
    assert!(exported.status.success(), "{exported:?}");
    exported.stdout
}

#[test]
fn an_archive_carries_an_image_whole_and_a_bad_one_changes_nothing() {
    let ((source, id), (target, old_id)) = (host_with("new", info()), host_with("old", info()));
    let whole = archive(&source);
    let import = |bytes: &[u8]| run(target.command().args(["image", "import", "-"]), bytes);
    let mut altered = whole.clone();
    altered[whole.windows(9).position(|bytes| bytes == b"qcow2 new").unwrap()] ^= 1;
    import(&altered).refused(&["disk.qcow2", "altered"]);
    import(&whole[..whole.len() / 2]).refused(&["cut short"]);
    import("text\n".repeat(500).as_bytes()).refused(&["no uncompressed tar"]);
    import(&[]).refused(&["no index.json"]);
    let other = |info: NodeImageInfo| archive(&host_with("other", info).0);
    import(&other(NodeImageInfo { architecture: "aarch64".into(), ..info() })).refused(&["for aarch64"]);
    import(&other(NodeImageInfo { probe_protocol: 99, ..info() })).refused(&["upgrade nestkube"]);
    assert_eq!(ids(&target), old_id);

    let file = source.root.path().join("node.tar");
    source.run(&format!("image export {}", file.display())).ok();
    let missing = source.run(&format!("image export {} --kubernetes-version 1.33.4", file.display()));
    missing.refused(&["image build --kubernetes-version v1.33.4"]);
    assert_eq!(target.run(&format!("image import {}", file.display())).ok(), id);
    assert_eq!(ids(&target), id);
    assert!(archive(&target) == whole, "the same image has another archive on another host");
}

/// Debian's registry on the outside host, over plain HTTP, for the user `team` with the password `secret`.
struct Registry(TempDir);

impl Registry {
    fn new() -> Self {
        let folder = scratch();
        let config = json!({
            "version": "0.1", "http": {"addr": "203.0.113.1:5000"},
            "storage": {"filesystem": {"rootdirectory": folder.path()}},
            "auth": {"htpasswd": {"realm": "test", "path": "users"}},
        });
        let login = json!({"auths": {"outside.test:5000": {"auth": "dGVhbTpzZWNyZXQ="}}});
        fs::write(folder.path().join("config"), config.to_string()).unwrap();
        fs::write(folder.path().join("users"), "team:$2b$04$X9KRZUnw40WMDXyGzBWsf.PvDj/TNWEfn6AM283VXz84H5pUw3WYy\n")
            .unwrap();
        fs::write(folder.path().join("login"), login.to_string()).unwrap();
        Self(folder)
    }

    fn start(&self) -> Server {
        let mut command = Command::new("ip");
        command.args(["netns", "exec", "outside"]).arg(server_program("docker-registry")).args(["serve", "config"]);
        let server = Server::start(command.current_dir(self.0.path()));
        eventually("the registry", 60, || when(std::net::TcpStream::connect("203.0.113.1:5000"), Result::is_ok))
            .unwrap();
        server
    }

    fn log_in(&self, host: &mut Installation) {
        host.environment.push(("REGISTRY_AUTH_FILE", self.0.path().join("login").into()));
        host.environment.push(("NESTKUBE_INSECURE_REGISTRY", "1".into()));
    }
}

#[test]
fn a_registry_carries_an_image_by_tag_and_by_digest_and_its_refusals_are_quoted() {
    let (registry, node) = (Registry::new(), "outside.test:5000/team/node");
    let server = registry.start();
    let ((mut source, id), mut target) = (host_with("new", info()), Installation::without_images());
    source.run(&format!("image push {node}")).refused(&[node, "HTTPS client"]);
    source.run(&format!("image push {node} --insecure-registry")).refused(&["authentication required"]);
    [&mut source, &mut target].into_iter().for_each(|host| registry.log_in(host));
    let pinned = source.run(&format!("image push {node}")).ok().trim().to_owned();
    assert!(pinned.starts_with(&format!("{node}@sha256:")));

    target.run(&format!("image pull {node}:absent")).refused(&["manifest unknown"]);
    assert_eq!(target.run(&format!("image pull {node}:v1.34.3")).ok(), id);

    // Another tool can move an archive, and the digest stays the same.
    let (folder, login) = (source.root.path().display(), "--dest-tls-verify=false --dest-creds team:secret");
    source.run(&format!("image export {folder}/node.tar")).ok();
    sh(&format!("skopeo copy {login} --digestfile {folder}/digest oci-archive:{folder}/node.tar docker://{node}:copy"))
        .ok();
    assert!(pinned.ends_with(&fs::read_to_string(format!("{folder}/digest")).unwrap()));
    sh(&format!("tar -cf {folder}/root.tar -T /dev/null; skopeo copy {login} tarball:{folder}/root.tar docker://{node}:container")).ok();
    target.run(&format!("image pull {node}:container")).refused(&["not a node image"]);

    // A damaged copy is pulled again, and a whole one needs no registry.
    files::write(&store::images(&target.folders).available().unwrap()[0].file(IMAGE_DISK), "damaged").unwrap();
    assert_eq!(target.run(&format!("image pull {pinned}")).ok(), id);
    drop(server);
    assert_eq!(target.run(&format!("image pull {pinned}")).ok(), id);
    assert_eq!(ids(&target), id);
}

#[test]
fn a_terminal_shows_the_bytes_of_a_push_and_of_a_pull() {
    let (registry, content) = (Registry::new(), String::from_iter(repeat_with(fastrand::alphanumeric).take(2 << 20)));
    let _server = registry.start();
    let ((source, _), target) = (host_with(&content, info()), Installation::without_images());
    let bar = Regex::new(r"\[[=> ]{30}\] [0-9.]+ [KM]iB of [0-9.]+ MiB").unwrap();
    for (mut host, verb) in [(source, "push"), (target, "pull")] {
        registry.log_in(&mut host);
        let shown = host.in_terminal(&format!("{NESTKUBE} image {verb} outside.test:5000/large:1"), &[]).ok();
        assert!(bar.is_match(&shown), "{shown}");
    }
}

#[test]
fn a_pinned_agent_waits_for_the_registry_and_boots_its_image_and_no_other() {
    let (registry, mut source) = (Registry::new(), Installation::without_images());
    let (mut target, _) = host_with("old", info());
    [&mut source, &mut target].into_iter().for_each(|host| registry.log_in(host));
    source.share_cache("images");
    let server = registry.start();
    let pinned = source.run("image push outside.test:5000/node").ok();
    drop(server);

    target.run("serve --node-image outside.test:5000/node:v1.34.3").refused(&["digest"]);
    let host = target.serve(&["--node-image", pinned.trim()]);
    host.apply(&cluster("a", json!({"acceleration": "Emulated"})));
    eventually("the cause", 120, || {
        when(host.wait("lc/a", "Ready", "False ImageMissing", 120), |ready| {
            ready.contains("cannot pull outside.test:5000/node@sha256:") && ready.contains("connection refused")
        })
    });
    let _server = registry.start();
    host.wait("lc/a", "InfrastructureReady", "True", 900);
    assert_has(&target.exec("a", "control-plane-0", "kubeadm version -o short").ok(), &["v1.34.3"]);
    target.run("down a").ok();

    let newer = run(target.command().args(["image", "import", "-"]), &archive(&host_with("newer", info()).0)).ok();
    eventually("the host to offer it", 60, || {
        when(host.list("vmhosts"), |hosts| hosts[0]["status"]["images"][0]["id"] == newer.trim())
    });
    host.apply(&cluster("b", json!({"acceleration": "Emulated"})));
    let vm = eventually("its VM", 60, || when(host.get("nodevm/b-0"), |vm| vm.is_object()));
    assert_eq!(vm["spec"]["image"], node_image().manifest.id);
}

#[test]
fn up_builds_nothing_while_its_agent_has_an_image_to_pull() {
    let mut host = Installation::without_images();
    host.environment.push(("NESTKUBE_NODE_IMAGE", format!("outside.test:5000/node@sha256:{}", "0".repeat(64)).into()));
    let kubectl = host.serve(&[]);
    eventually("the pull", 120, || when(kubectl.list("vmhosts"), |hosts| hosts[0]["status"]["imagePulls"].is_array()));
    let up = host.run("up a --timeout 10s");
    assert!(!up.stderr.contains("Building"), "{up:?}");
    up.refused(&["pull", "outside.test:5000/node@sha256:", "gave up on the node image"]);
}
