//! The operator is killed after each of its writes in turn.

use serde_json::json;

use super::copies::Site;
use crate::support::{Installation, SYSTEM, cluster, condition, converge_despite_crashes, snapshot};

#[test]
fn the_operator_converges_although_it_is_killed_after_each_action() {
    let (site, installation) = (Site::start(), Installation::without_images());
    let (host, system) = (&site.host, site.cluster.system());
    site.operators(0);
    let operator = || {
        system.run(&format!("delete --raw /apis/coordination.k8s.io/v1/namespaces/{SYSTEM}/leases/nestkube-operator"));
        let mut command = installation.command();
        command.args(["operator", "--system-namespace", SYSTEM, "--kubeconfig"]).arg(&host.kubeconfig);
        command.args(["--agent-service-account=nestkube-agent", "--pod-image=nestkube", "--pod-state-dir=/state"]);
        command
    };
    let is_ready = |object: &str| condition(&host.get(object), "Ready").starts_with("True");
    let owned = |kinds: &str| system.names(&format!("{kinds} -l nestkube.dev/cluster-namespace"));
    let has_only = |vms: &[&str]| {
        is_ready("lc/a")
            && host.names("nodevms") == vms
            && owned("pods").len() == vms.len() + 1
            && owned("secrets,roles,rolebindings").is_empty()
    };

    // As the first release has left the host API.
    system.run("delete --ignore-not-found lease/nestkube-migrated-drain-timeouts").ok();
    host.apply(&cluster("a", json!({"workers": {"drainTimeout": "5m"}})));
    let actions = ["create Secret a-ca", "create RoleBinding", "create NodeVM a-1", "create Secret bootstrap-token-"];
    converge_despite_crashes("a create", operator, || has_only(&["a-0", "a-1"]), &actions);
    let authority = host.get("secret/a-ca");
    assert!(host.get("lc/a")["spec"]["workers"]["drainTimeout"].is_null());
    site.set("lc/a", json!({"workers": {"drainTimeout": "5m"}}));

    site.set("lc/a", json!({"workers": {"replicas": 2}}));
    converge_despite_crashes("a scale-up", operator, || has_only(&["a-0", "a-1", "a-2"]), &["create NodeVM a-2"]);
    assert_eq!(host.get("nodepool/a-workers")["spec"]["drainTimeout"], "5m", "the migration ran twice");
    site.set("lc/a", json!({"workers": {"replicas": 1, "drainTimeout": "0s"}}));
    converge_despite_crashes("a scale-down", operator, || has_only(&["a-0", "a-1"]), &["delete NodeVM a-2"]);

    host.apply(&snapshot("s", "a"));
    converge_despite_crashes("a snapshot", operator, || is_ready("lcs/s"), &["create HostSnapshot s"]);
    assert_eq!((host.names("hostsnapshots"), host.get("secret/a-ca")), (vec!["s".into()], authority));

    site.set("lc/a", json!({"restore": {"snapshot": "s"}}));
    let is_restored = || condition(&host.get("lc/a"), "Restored").starts_with("True") && has_only(&["a-0", "a-1"]);
    converge_despite_crashes("a restore", operator, is_restored, &["delete NodeVM a-0", "create NodeVM a-1"]);
    host.apply(&cluster("b", json!({"from": {"cluster": "a"}})));
    let is_forked = || is_ready("lc/b") && host.names("lcs") == ["s"];
    let actions = ["create LocalClusterSnapshot b-", "create NodeVM b-1", "delete LocalClusterSnapshot b-"];
    converge_despite_crashes("a live fork", operator, is_forked, &actions);

    host.run("delete lc/a lc/b lcs/s --wait=false").ok();
    let is_gone = || {
        host.names("lc,lcs,nodepools,nodevms,clustersites,hostsnapshots,secrets").is_empty()
            && owned("pods,services,secrets,roles,rolebindings").is_empty()
    };
    converge_despite_crashes("a delete", operator, is_gone, &["delete ClusterSite", "delete HostSnapshot s"]);
}
