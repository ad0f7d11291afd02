//! The action's script, as far as it needs no VM.

use std::fs;

use serde_json::json;

use super::copies::Site;
use crate::support::{Installation, cluster_pool, sh};

#[test]
fn a_job_claims_a_cluster_from_a_pool_and_releases_it() {
    let (site, runner) = (Site::start(), Installation::without_images());
    site.host.apply(&cluster_pool("ci", json!({"size": 1})));
    let text = fs::read_to_string(&site.host.kubeconfig).unwrap();
    let job = runner.start_ci_job(&[("NESTKUBE_CI_POOL", "ci"), ("NESTKUBE_CI_HOST_KUBECONFIG", &text)]);

    let (claim, name) = (site.host.list("lcc").remove(0), job["NESTKUBE_CLUSTER"].as_str());
    assert_eq!([&claim["status"]["clusterName"], &claim["spec"]["ttl"]], [name, "2h"]);
    let host = runner.kubectl(job["NESTKUBE_HOST_KUBECONFIG"].clone().into());
    let kubeconfig = runner.run_against(&host, &format!("kubeconfig {name}")).ok();
    assert_eq!(fs::read_to_string(&job["KUBECONFIG"]).unwrap(), kubeconfig);

    runner.run_against(&host, &format!("down {name}")).ok();
    assert!(site.host.names("lcc").is_empty() && site.host.get(&format!("lc/{name}")).is_null());
}

#[test]
fn the_ci_script_refuses_settings_that_it_would_ignore() {
    for (variables, cause) in [
        ("NESTKUBE_CI_POOL=a NESTKUBE_CI_SNAPSHOT=b", "only one of"),
        ("NESTKUBE_CI_POOL=a NESTKUBE_CI_PREPARE=b", "only a new cluster"),
        ("NESTKUBE_CI_POOL=a NESTKUBE_CI_CONFIG=b", "no config"),
    ] {
        sh(&format!("{variables} scripts/ci-cluster start")).refused(&[cause]);
    }
}
