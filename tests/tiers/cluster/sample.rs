//! Booting the sample, and making the snapshot that tests fork. Beside its three nodes, a fork has:
//!
//! - the pods `on-control-plane-0`, `on-worker-1` and `on-worker-2`, which serve their names on port 8080, and the
//!   Service `web` for the last;
//! - the story `parent` in [`STORY_POD`] (see [`work::write`]);
//! - the claim `shared`, which [`VOLUME_POD`] has at /data, with `from the parent` in /data/story;
//! - the images that [`work::assert_both_images_run`] needs. The registry is off unless the fork's spec turns it on,
//!   since its new port would make every fork configure its nodes.

use std::{
    rc::Rc,
    sync::atomic::{AtomicBool, Ordering},
};

use nestkube::{
    api::{
        machine::{Accelerator, Machine},
        overhead,
        units::Size,
    },
    host::files,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Cluster, NODES, PUBLISHED, TIMEOUT, saved, web_pod, work};
use crate::support::{Installation, Kubectl, SAMPLE, assert_has, image_archive, sh, stage};

pub const SNAPSHOT: &str = "golden";
/// On worker-1.
pub const STORY_POD: &str = "on-worker-1";
/// On worker-1.
pub const VOLUME_POD: &str = "with-volume";

/// What tests compare a fork with. It is kept in the state folder, and so saved with that.
#[derive(Serialize, Deserialize)]
pub struct Parent {
    pub kubeconfig: String,
    /// Of [`STORY_POD`].
    pub container: [Value; 2],
}

impl Parent {
    const FILE: &str = "parent-of-forks.json";

    pub fn of(fork: &Cluster) -> Self {
        files::read_json(&fork.installation.folders.state.join(Self::FILE)).unwrap().unwrap()
    }
}

/// An empty installation. Its `serve` has the same addresses at every start, unless a flag gives others.
pub fn installation() -> Installation {
    let memory = nestkube::host::capacity::memory_for_vms();
    // A rolling change or a repair adds a fourth node.
    let needed: Size = [overhead::host_memory(&Machine::resolve(&None), Accelerator::Emulated); 4].into_iter().sum();
    assert!(memory >= needed, "this test needs {needed}, and the host has {memory} for VMs");
    let mut installation = Installation::new();
    let addresses = [("NESTKUBE_PUBLISH_ADDRESS", PUBLISHED), ("NESTKUBE_METRICS_ADDRESS", "127.0.0.1:19213")];
    installation.environment.extend(addresses.map(|(name, address)| (name, address.into())));
    installation
}

/// An installation that has [`SNAPSHOT`], no cluster and no Event, and whose `serve` is yet to be started.
pub fn installation_with_snapshot() -> Installation {
    static HAS_TRIED_TO_BOOT: AtomicBool = AtomicBool::new(false);
    let copy = installation();
    if !saved::restore(&copy) {
        // Otherwise a sample that cannot boot would cost every test the whole timeout.
        let is_first_try = !HAS_TRIED_TO_BOOT.swap(true, Ordering::Relaxed);
        assert!(is_first_try, "an earlier test of this run failed to make the sample's snapshot");
        let original = installation();
        let host = original.serve(&[]);
        let demo = boot(original, host);
        add_workloads(&demo);
        take_snapshot(&demo.installation, &demo.host, demo.name, STORY_POD);
        delete(&demo);
        saved::save(&demo.installation, &demo.host);
        assert!(saved::restore(&copy), "another run has replaced the saved snapshot");
    }
    copy
}

/// Applies the sample, and waits until it is Ready.
pub fn boot(installation: Installation, host: Kubectl) -> Cluster {
    stage("booting the sample");
    host.run(&format!("apply -f {SAMPLE}")).ok();
    let demo = Cluster::once_ready(Rc::new(installation), host, "demo", 1800);
    // The first claim starts the NFS server, which opens no file until its grace period is over.
    demo.nested.apply(&work::volume_claim("shared", "Filesystem"));
    demo
}

pub fn add_workloads(demo: &Cluster) {
    stage("adding pods, a volume and images");
    let (installation, nested) = (&demo.installation, &demo.nested);
    demo.set(json!({"registries": {"local": {}}}));
    for node in NODES {
        nested.apply(&web_pod(&format!("on-{node}"), node));
    }
    nested.run("expose pod on-worker-2 --name web --port 80 --target-port 8080").ok();
    nested.run(&format!("wait --for=condition=Ready pods --all --timeout={TIMEOUT}s")).ok();

    let pushed = image_archive(installation.root.path(), "pushed:1", "pushed", 8082);
    let name = work::pushed_image(demo);
    sh(&format!("skopeo copy --dest-tls-verify=false docker-archive:{} docker://{name}", pushed.display())).ok();
    demo.set(json!({"registries": null}));

    work::start_with_volume(nested, VOLUME_POD, "worker-1");
    nested.exec(VOLUME_POD, "echo from the parent >/data/story").ok();
    let loaded = image_archive(installation.root.path(), "loaded:1", "loaded", 8081);
    assert_eq!(installation.run(&format!("load demo {}", loaded.display())).ok(), "docker.io/library/loaded:1\n");
    demo.wait("Ready", "True");

    let kubeconfig = installation.run("kubeconfig demo").ok();
    let parent = Parent { kubeconfig, container: work::container(nested, STORY_POD) };
    files::write_json(&installation.folders.state.join(Parent::FILE), &parent).unwrap();
}

/// Takes [`SNAPSHOT`] of any cluster. `pod` gets the story `parent` before that, and `later`, which no fork may have, after.
pub fn take_snapshot(installation: &Installation, host: &Kubectl, cluster: &str, pod: &str) {
    stage("a snapshot");
    let nested = installation.nested(cluster);
    work::write(&nested, pod, "parent");
    assert_has(&installation.run(&format!("snapshot {cluster} {SNAPSHOT}")).ok(), &["nestkube fork golden"]);
    host.wait(&format!("lc/{cluster}"), "Ready", "True", TIMEOUT);
    work::write(&nested, pod, "later");
}

pub fn delete(demo: &Cluster) {
    stage("deleting the sample");
    demo.host.run(&format!("delete -f {SAMPLE} --timeout=5m")).ok();
}
