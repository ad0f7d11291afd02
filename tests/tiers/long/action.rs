//! The action's script, with a snapshot in a registry.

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
