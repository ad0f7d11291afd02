//! nestkube works when it is installed away from its checkout.

use std::path::Path;

use nestkube::host::files;

use crate::support::{Installation, assert_has, sh, stage};

const KEPT: &str = env!("CARGO_TARGET_TMPDIR");

/// Runs cargo, and keeps what it compiles for the next run.
fn cargo(words: &str) {
    sh(&format!("CARGO_TARGET_DIR={KEPT}/installs cargo {words} --locked")).ok();
}

/// `--offline` would refuse to clone even a local repository, so crates come from a vendored copy instead.
/// The build is not optimised, which would take four times as long and find no missing file.
fn install(root: &Path, source: &str) {
    let root = root.display();
    sh(&format!("cargo vendor --offline --locked {KEPT}/vendor >{root}/vendored.toml")).ok();
    cargo(&format!("install --debug --config {root}/vendored.toml --root {root} {source}"));
}

fn up_works(mut installation: Installation) {
    let bin = installation.root.path().join("bin");
    assert_eq!(files::entries(&bin).unwrap(), [bin.join("nestkube"), bin.join("nestkube-probe")]);
    installation.program = vec!["env".into(), "--chdir=/".into(), bin.join("nestkube").into()];
    // An installed copy has the same recipe, and so finds the cached image its own.
    stage("up");
    assert!(!installation.run("image build").ok().is_empty());
    assert_has(&installation.run("up").ok(), &["kubectl get nodes"]);
    assert_eq!(installation.nested("nestkube").names("nodes"), ["control-plane-0"]);
    installation.run("down --all").ok();
    installation.assert_holds_no_cluster();
}

#[test]
fn up_works_after_cargo_install_from_git() {
    let installation = Installation::new();
    install(installation.root.path(), &format!("--git file://{}", env!("CARGO_MANIFEST_DIR")));
    up_works(installation);
}

#[test]
fn up_works_after_cargo_install_from_the_package() {
    let installation = Installation::new();
    let root = installation.root.path().display();
    let package = format!("nestkube-{}", env!("CARGO_PKG_VERSION"));
    cargo("package --offline --no-verify --allow-dirty");
    let archive = Path::new(KEPT).join(format!("installs/package/{package}.crate"));
    sh(&format!("tar -xf {} -C {root}", archive.display())).ok();
    install(installation.root.path(), &format!("--path {root}/{package}"));
    up_works(installation);
}
