//! docs/tutorial.md, command by command, in one shell.

use std::{fs, path::Path};

use serde_json::json;

use crate::{
    cluster::TIMEOUT,
    support::{Installation, USER, assert_has, cluster, eventually, run, server_program, sh, stage},
};

const MARK: &str = "-- next command --";

fn follow(installation: &Installation) {
    let blocks = include_str!("../../../docs/tutorial.md").split("```sh\n").skip(1);
    let commands = Vec::from_iter(blocks.map(|block| block.split("```").next().unwrap()));
    let by_merged_file = "kubectl --kubeconfig ~/.kube/config get nodes\nnestkube down";
    let script = commands.join(&format!("echo '{MARK}'\n")).replace("nestkube down", by_merged_file);
    let (program, wrappers) = installation.program.split_last().unwrap();
    let mut shell = installation.with_environment("env");
    shell.args(wrappers).args(["bash", "-euo", "pipefail", "-c", &script]).current_dir("/");
    shell.env("PATH", format!("{}:/usr/bin", Path::new(program).parent().unwrap().display()));
    let printed = run(&mut shell, &[]).ok();
    let after =
        |words: &str| printed.split(MARK).nth(commands.iter().position(|it| it.contains(words)).unwrap()).unwrap();

    assert_has(after("nestkube up"), &["control-plane-0", "worker-1"]);
    assert_has(after("service list"), &["hello", "80/TCP", "http://127.0.0.1:"]);
    assert_has(after("curl"), &["on control-plane-0\n", "on worker-1\n"]);
    assert_has(after("nestkube down"), &["worker-1"]);
    assert!(!fs::read_to_string(installation.root.path().join(".kube/config")).unwrap().contains("nestkube-demo"));
    installation.assert_holds_no_cluster();
}

#[test]
fn the_tutorial_works_as_root() {
    follow(&Installation::new());
}

#[test]
fn the_tutorial_and_a_mount_work_for_an_ordinary_user_with_an_imported_image() {
    let (_rights, mut installation) = Installation::of_a_user(false);
    let root = installation.root.path().to_owned();
    let (archive, shared) = (root.join("node.tar").display().to_string(), root.join("shared"));
    Installation::new().run(&format!("image export {archive}")).ok();
    installation.run(&format!("image import {archive}")).ok();
    follow(&installation);

    stage("a host folder");
    installation.run("down --all").ok();
    fs::copy(server_program("virtiofsd"), root.join("virtiofsd")).unwrap();
    sh(&format!("install -d -o {USER} -g {USER} {}", shared.display())).ok();
    installation.environment.push(("PATH", format!("{}:/usr/bin", root.display()).into()));
    let host = installation.serve(&["--allow-mount", shared.to_str().unwrap()]);
    host.apply(&cluster("a", json!({"mounts": [{"hostPath": shared, "nodePath": "/mnt/shared"}]})));
    host.wait("lc/a", "InfrastructureReady", "True", TIMEOUT);
    eventually("the mount", TIMEOUT, || {
        installation.exec("a", "control-plane-0", "findmnt /mnt/shared").shows("virtiofs")
    });
    installation.exec("a", "control-plane-0", "echo hello >/mnt/shared/file").ok();
    assert_eq!(sh(&format!("stat -c %u {0}/file; cat {0}/file", shared.display())).ok(), format!("{USER}\nhello\n"));
    installation.run("down --all").ok();
}
