//! What `make dist` gives, and the scripts that come with it.

use std::path::Path;

use crate::support::{Ran, assert_has, scratch, server_program, sh, target_file};

/// Packs a release. `variables` are assignments for the shell.
fn dist(folder: &Path, variables: &str) -> Ran {
    sh(&format!("{variables} scripts/dist {} {}", target_file("static", "make prepare").display(), folder.display()))
}

#[test]
fn the_package_and_the_archive_hold_programs_that_run_and_completions_that_work() {
    const PROFILE: &str = "share/nestkube/apparmor/usr.bin.nestkube";
    let folder = scratch();
    dist(folder.path(), "").ok();
    let folder = folder.path().display();
    sh(&format!("cd {folder}; sha256sum --check SHA256SUMS; dpkg-deb --extract *.deb deb; tar -xf *.tar.gz")).ok();
    // That folder has no library at all.
    sh(&format!(
        "for program in nestkube nestkube-probe; do unshare --root {folder}/deb /usr/bin/$program --version; done"
    ))
    .ok();
    assert_has(&sh(&format!("dpkg-deb --field {folder}/*.deb Depends")).ok(), &["passt"]);
    for (prefix, program) in [("deb/usr", "=/usr/bin/nestkube"), ("nestkube-*-x86_64", "=/usr/local/bin/nestkube")] {
        let script = format!(
            "cd {folder}/{prefix}; bin/nestkube --version; bin/nestkube-probe --version; cat lib/systemd/system/*"
        );
        assert_has(&sh(&script).ok(), &[env!("CARGO_PKG_VERSION"), program]);
        assert_has(&sh(&format!("cat {folder}/{prefix}/{PROFILE}")).ok(), &["userns,"]);
    }
    for script in ["postinst", "prerm"] {
        assert_has(&sh(&format!("dpkg-deb --info {folder}/*.deb {script}")).ok(), &[&format!("/usr/{PROFILE}")]);
    }
    let complete = |words: &str| {
        let typed = format!("COMP_WORDS=({words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))");
        let ask = "_nestkube nestkube ${COMP_WORDS[-1]} ${COMP_WORDS[-2]}; echo ${COMPREPLY[@]}";
        sh(&format!("bash -c '. {folder}/deb/usr/share/bash-completion/completions/nestkube; {typed}; {ask}'")).ok()
    };
    assert_eq!([complete("nestkube l"), complete("nestkube up --no")], ["list load logs\n", "--nodes\n"]);
}

#[test]
fn a_release_names_the_images_of_its_environment_and_its_installer_checks_the_archive() {
    let folder = scratch();
    let [image, node] = ["operator", "node"].map(|name| format!("outside.test/{name}@sha256:{}", "0".repeat(64)));
    dist(folder.path(), "RELEASE_IMAGE=outside.test/operator:1").refused(&["RELEASE_IMAGE"]);
    dist(folder.path(), &format!("RELEASE_IMAGE={image} RELEASE_NODE_IMAGES='v1.34.3 {node}'")).ok();
    let inside = |script: &str| sh(&format!("cd {}; {script}", folder.path().display()));
    let chart = format!("{} template n *.tgz --kube-version 1.33.0", server_program("helm4").display());
    assert_has(&inside(&chart).ok(), &[&image, &node]);

    inside("sh install.sh --prefix none").refused(&["--from"]);
    inside("sh -s -- --from . --prefix \"it's here\" <install.sh").ok();
    // The registry does not run, but the program has found its release's list.
    inside("\"it's here\"/bin/nestkube image pull --cache-dir cache --state-dir state").refused(&[&node]);
    assert_has(
        &inside("\"it's here\"/bin/nestkube doctor --cache-dir cache --state-dir state").stdout,
        &["image pull"],
    );
    inside("\"it's here\"/bin/nestkube image pull --kubernetes-version 1.33.4").refused(&["v1.33.4", "image build"]);
    // As on Alpine, and with a folder of the prefix that is a link.
    inside("mkdir -p tools small elsewhere; ln -s ../elsewhere small/bin; busybox --install -s tools").ok();
    inside("PATH=$PWD/tools tools/sh install.sh --from . --prefix small; elsewhere/nestkube --version").ok();
    inside("echo mine >other; ln -sf ../other elsewhere/nestkube; sh install.sh --from . --prefix small").ok();
    assert_eq!(inside("cat other; small/bin/nestkube --version >/dev/null").ok(), "mine\n");
    inside("printf x >>$(echo *.tar.gz); sh install.sh --from . --prefix damaged").refused(&["checksum"]);
    assert!(!folder.path().join("damaged").exists());
}
