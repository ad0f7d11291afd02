//! Under the chart, commands report only the conditions that a running operator stands behind.

use serde_json::json;

use super::copies::Site;
use crate::support::{Installation, cluster, eventually, sh, when};

#[test]
fn commands_do_not_trust_an_operator_that_has_just_died_and_its_successor_withdraws_ready() {
    let (site, cli) = (Site::start(), Installation::without_images());
    let (host, system) = (&site.host, site.cluster.system());
    let nestkube = |words: &str| cli.run_against(host, words);
    let ready_since = || {
        host.wait("lc/a", "Ready", "True", 300);
        let conditions = host.get("lc/a")["status"]["conditions"].take();
        conditions.as_array().unwrap().iter().find(|it| it["type"] == "Ready").unwrap()["lastTransitionTime"].clone()
    };
    host.apply(&cluster("a", json!({})));
    let first = ready_since();
    eventually("a True condition", 60, || nestkube("list").shows("True"));

    // A frozen operator's Lease is still valid when these commands start.
    let leader = site.cluster.kubelet.process(&site.cluster.leader().0);
    sh(&format!("kill -STOP {leader}")).ok();
    // A renewal that it had already sent would be a sign of life.
    std::thread::sleep(std::time::Duration::from_secs(3));
    std::thread::scope(|scope| {
        scope.spawn(|| nestkube("up a --timeout 5s").refused(&["gave up on a"]));
        scope.spawn(|| nestkube("check ready --timeout 5s").refused(&["no operator leads"]));
        for words in ["list", "status a"] {
            scope.spawn(move || {
                let shown = nestkube(words).ok();
                let is_healthy = |line: &str| line.contains("True") && (line.contains("Ready") || line.contains("DNS"));
                assert!(shown.contains("Unconfirmed") && !shown.lines().any(is_healthy), "{shown}");
            });
        }
    });

    crate::support::kill(leader);
    system.run("delete lease/nestkube-operator").ok();
    eventually("Ready to be withdrawn, and confirmed anew", 120, || when(ready_since(), |since| *since != first));
    nestkube("up a --timeout 120s").ok();

    // A leader that is stopped and replaced at once hands its conditions over.
    let (second, old_pod) = (ready_since(), site.cluster.leader().0);
    system.run(&format!("delete pod/{old_pod}")).ok();
    eventually("a new leader", 120, || when(site.cluster.leader().0, |pod| *pod != old_pod));
    nestkube("up a --timeout 120s").ok();
    assert_eq!(ready_since(), second);
}
