//! The action's script, as an ordinary user of a stock Debian runs it: from a release's archive and a registry.

use super::debian::{CACHE, Debian};
use crate::support::{Installation, PublicRegistry, assert_has, scratch, sh, stage, target_file};

/// A job's settings, and the files through which GitHub's runner learns of its variables.
const JOB: &str = "export NESTKUBE_CI_RELEASE=~/release NESTKUBE_INSECURE_REGISTRY=true NESTKUBE_CACHE_DIR=~/job/cache
    export RUNNER_TEMP=~/job GITHUB_ENV=~/job/env GITHUB_PATH=~/job/path NESTKUBE_CI_CACHE_DIR=~/job-cache
    export NESTKUBE_CI_PREPARE='kubectl create configmap made --from-literal=by=$$'";

/// Runs the action's steps on a runner that has nothing of nestkube but the host API's programs. Returns what a later
/// step finds in the cluster, and what the action printed.
fn run_job(host: &Debian) -> (String, String) {
    host.sh(&format!("rm -rf ~/job; mkdir -p ~/job/cache; cp -al {CACHE}/programs ~/job/cache")).ok();
    let timed = |step: &str| {
        let ran = host.sh(&format!("{JOB}; TIMEFORMAT=%1R; time ~/release/ci-cluster {step} </dev/null"));
        let printed = ran.stderr.clone();
        stage(&format!(
            "`ci-cluster {step}` took {} s of the host's clock",
            printed.lines().last().unwrap_or_default()
        ));
        ran.ok();
        printed
    };
    let printed = timed("install") + &timed("start");
    eprintln!("{}", Vec::from_iter(printed.lines().filter(|line| line.starts_with('['))).join("\n"));
    let later = format!("{JOB}; export $(<~/job/env); PATH=$(<~/job/path):$PATH");
    assert_has(&host.sh(&format!("{later}; nestkube list")).ok(), &["Ready", "KVM"]);
    let found = host.sh(&format!("{later}; kubectl get configmap made -o jsonpath={{.metadata.uid}}")).ok();
    assert_has(&host.sh("pgrep -af qemu-system").ok(), &["vhost=on"]);
    host.sh(&format!("{later}; nestkube down --all")).ok();
    (found, printed)
}

#[test]
fn the_action_gives_a_cold_cluster_and_then_one_from_its_cache() {
    let (folder, builder) = (scratch(), Installation::new());
    let _registry = PublicRegistry::start(folder.path());
    let image = builder.run(&format!("image push {}/nestkube/node --insecure-registry", PublicRegistry::HOST)).ok();
    let (programs, release) = (target_file("static", "make prepare"), folder.path().join("release"));
    sh(&format!(
        "RELEASE_NODE_IMAGES='v1.34.3 {image}' scripts/dist {} {}; rm {1}/*.deb",
        programs.display(),
        release.display()
    ))
    .ok();

    let host = Debian::as_it_is();
    host.sh(
        "sudo dpkg --purge nestkube; sudo gpasswd --delete tester kvm || true; rm -rf ~/job-cache ~/packages/installed",
    )
    .ok();
    host.log_out();
    host.sh("! command -v cargo && ! command -v mmdebstrap").ok();
    host.cache_host_api_programs();
    host.send(folder.path(), "release", "~", &nestkube::api::ids::random(8));

    stage("the first job");
    let (made, printed) = run_job(&host);
    assert_has(&printed, &["no usable snapshot", image.trim()]);
    assert!(!printed.contains("has no node image"), "{printed}");
    stage("the second job");
    let (found, printed) = run_job(&host);
    assert_has(&printed, &["Starting from the cached snapshot"]);
    assert_eq!(found, made);
    host.sh("rm -r ~/job ~/job-cache").ok();
}
