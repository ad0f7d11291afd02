//! The action's script, with a snapshot from a registry or from its cache.

use crate::{
    cluster::{
        NODES,
        sample::{self, SNAPSHOT, STORY_POD},
        work::assert_story,
    },
    support::{Installation, PublicRegistry, scratch, stage},
};

#[test]
fn a_job_starts_from_a_snapshot_in_a_registry() {
    let (folder, builder) = (scratch(), sample::installation_with_snapshot());
    let (_registry, tag) =
        (PublicRegistry::start(folder.path()), format!("{}/team/snapshots:golden", PublicRegistry::HOST));
    builder.serve(&[]);
    builder.run(&format!("snapshots push {SNAPSHOT} {tag} --insecure-registry --yes")).ok();
    drop(builder);

    stage("the job, on a runner without a node image");
    let mut runner = Installation::without_images();
    let job = runner.start_ci_job(&[("NESTKUBE_CI_SNAPSHOT", &tag), ("NESTKUBE_INSECURE_REGISTRY", "true")]);
    runner.folders.state = job["NESTKUBE_STATE_DIR"].clone().into();
    let nested = runner.kubectl(job["KUBECONFIG"].clone().into());
    assert_eq!(nested.names("nodes"), NODES);
    assert_story(&nested, STORY_POD, &["parent"]);
    runner.run(&format!("down {}", job["NESTKUBE_CLUSTER"])).ok();
}

#[test]
fn a_job_starts_from_its_cache_although_prepare_has_scaled_the_cluster() {
    let cache = scratch();
    let inputs = [
        ("NESTKUBE_CI_CACHE_DIR", cache.path().to_str().unwrap()),
        ("NESTKUBE_CI_FLAGS", "--nodes 1 --memory=2g --ttl 3h"),
        ("NESTKUBE_CI_PREPARE", "nestkube scale --nodes 2"),
    ];
    let [first, second] = ["the first job", "the second job"].map(|name| {
        stage(name);
        let mut runner = Installation::new();
        let job = runner.start_ci_job(&inputs);
        runner.folders.state = job["NESTKUBE_STATE_DIR"].clone().into();
        assert_eq!(runner.kubectl(runner.folders.host_kubeconfig()).get("lc/nestkube")["spec"]["ttl"], "3h");
        let nodes = runner.kubectl(job["KUBECONFIG"].clone().into()).list("nodes");
        Vec::from_iter(nodes.iter().map(|node| node["metadata"]["uid"].clone()))
    });
    assert_eq!((first.len(), first), (2, second));
}
