//! Snapshots, forks, pools, claims and expiry, with fake agents and nested clusters.

use std::collections::BTreeSet;

use nestkube::api::units::Size;
use serde_json::{Value, json};

use super::{FakeAgent, fake_agent};
use crate::support::{
    FakeClusters, HostCluster, Installation, Kubectl, assert_has, assert_metrics_are_clean, claim, cluster,
    cluster_pool, condition, eventually, fork, pool, quota, snapshot, stage, when,
};

const TIMEOUT: u64 = 300;

pub struct Site {
    // First, so that the fakes stop before the API does.
    _fakes: FakeClusters,
    pub cluster: HostCluster,
    pub host: Kubectl,
}

impl Site {
    pub fn start() -> Self {
        let cluster = HostCluster::start();
        cluster.add_node(fake_agent::HOST, 1000, "4Ti");
        cluster.install("helm4", "--set operator.replicas=1,defaultQuota.enabled=false");
        FakeAgent::register(&cluster, fake_agent::HOST, "KVM");
        Self { _fakes: FakeClusters::start(&cluster), host: cluster.admin.clone(), cluster }
    }

    fn wait(&self, object: &str, expected: &str) -> String {
        self.host.wait(object, "Ready", expected, TIMEOUT)
    }

    pub fn set(&self, object: &str, spec: Value) {
        self.host.patch(object, json!({"spec": spec})).ok();
    }

    #[track_caller]
    fn expect(&self, object: &str, pointer: &str, expected: Value) {
        let look = || self.host.get(object).pointer(pointer).cloned().unwrap_or_default();
        eventually(&format!("{pointer} of {object} to be {expected}"), TIMEOUT, || when(look(), |it| *it == expected));
    }

    pub fn operators(&self, replicas: usize) {
        let system = self.cluster.system();
        system.run(&format!("scale deployment/nestkube-operator --replicas={replicas}")).ok();
        let pods = || system.names("pods -l app.kubernetes.io/component=operator");
        eventually("the operator's Pods", TIMEOUT, || when(pods(), |pods| pods.len() == replicas));
    }
}

#[test]
fn fifty_claims_race_for_a_pool_of_ten_across_an_operator_restart_and_no_cluster_is_given_twice() {
    let site = Site::start();
    let (host, name) = (&site.host, |index: usize| format!("claim-{:02}", 50 - index));
    host.apply(&cluster_pool("p", json!({"size": 10, "maxSize": 45})));
    site.wait("lcp/p", "True Filled");
    let items: Vec<Value> = (0..50).map(|index| claim(&name(index), json!({"poolName": "p"}))).collect();
    host.send("create", &json!({"apiVersion": "v1", "kind": "List", "items": items})).ok();

    // Each claim's cluster, in the order of creating.
    let given = || {
        let mut claims = host.list("lcc");
        claims.reverse();
        let given = Vec::from_iter(claims.iter().map(|it| it["status"]["clusterName"].as_str().map(String::from)));
        let distinct: BTreeSet<&String> = given.iter().flatten().collect();
        assert_eq!(distinct.len(), given.iter().flatten().count(), "{given:?}");
        given
    };
    let early = eventually("a refill", TIMEOUT, || when(given(), |given| given.iter().flatten().count() > 10));
    let (leader, _) = site.cluster.leader();
    crate::support::kill(site.cluster.kubelet.process(&leader));
    site.cluster.system().run("delete lease/nestkube-operator").ok();

    site.expect("lcp/p", "/status/claimed", json!(45));
    let late = eventually("45 claims", TIMEOUT, || when(given(), |given| given.iter().flatten().count() == 45));
    assert!(late[..45].iter().all(Option::is_some), "not in order: {late:?}");
    assert!(early.iter().zip(&late).all(|(early, late)| early.is_none() || early == late));
    eventually("the last one's place", TIMEOUT, || {
        when(site.wait(&format!("lcc/{}", name(49)), "False PoolExhausted"), |it| it.contains("number 5 in line"))
    });
    let owners: BTreeSet<String> =
        host.list("lc").iter().map(|it| it["metadata"]["ownerReferences"].to_string()).collect();
    assert!(owners.len() == 45 && owners.iter().all(|owner| owner.contains("LocalClusterClaim")), "{owners:?}");
    let metrics = site.cluster.metrics();
    assert_has(
        &metrics,
        &[
            "localclusterpool=\"p\",state=\"claimed\"} 45",
            "waiting_claims{namespace=\"default\",localclusterpool=\"p\"} 5",
        ],
    );
    assert_metrics_are_clean(&metrics);

    stage("a released cluster is deleted, and a lost one is not replaced");
    let [released, lost] = [0, 1].map(|index| late[index].clone().unwrap());
    host.run(&format!("delete lcc/{} lc/{lost}", name(0))).ok();
    host.wait_until_gone(&format!("lc/{released}"), TIMEOUT);
    host.wait(&format!("lcc/{}", name(1)), "Stalled", "True ClusterLost", TIMEOUT);
    site.wait(&format!("lcc/{}", name(46)), "True");
    let [own, original] =
        [name(46), given()[45].clone().unwrap()].map(|it| host.get(&format!("secret/{it}-kubeconfig")));
    assert!(own["data"]["value"].is_string() && own["data"] == original["data"]);
}

#[test]
fn a_pool_of_forks_builds_and_renews_its_snapshot_and_replaces_only_what_is_unclaimed() {
    let site = Site::start();
    let host = &site.host;
    host.apply(&claim("early", json!({"poolName": "ci"})));
    site.wait("lcc/early", "False PoolNotFound");
    host.run("apply -f config/samples/pool.yaml").ok();
    site.wait("lcc/early", "True");
    let taken = host.get("lcc/early")["status"]["clusterName"].as_str().unwrap().to_owned();
    let settled = |earlier: &Value| {
        eventually("a full pool", TIMEOUT, || {
            let pool = host.get("lcp/ci");
            let counts = ["ready", "hibernated"].map(|state| pool["status"][state].clone());
            let unclaimed = host.list("lc -l !nestkube.dev/claim");
            let are_new = unclaimed.iter().all(|it| it["spec"]["from"]["snapshot"] == pool["status"]["snapshot"]);
            let is_full = condition(&pool, "Ready").starts_with("True") && counts == [1, 2] && unclaimed.len() == 3;
            when(pool, |pool| {
                is_full && are_new && host.names("lcs").len() == 1 && pool["status"]["snapshot"] != *earlier
            })
        })["status"]["snapshot"]
            .take()
    };
    let first = settled(&Value::Null);
    let keys: BTreeSet<String> = host.list("lc").iter().map(|it| it["status"]["caHash"].to_string()).collect();
    assert_eq!(keys.len(), 1);

    stage("a renewal");
    site.set("lcp/ci", json!({"renewAfter": "1s"}));
    eventually("a seed", TIMEOUT, || when(host.names("lcs"), |all| all.iter().any(|it| first != **it)));
    site.set("lcp/ci", json!({"renewAfter": null}));
    let second = settled(&first);

    stage("a new template");
    site.set("lcp/ci", json!({"template": {"spec": {"workers": {"replicas": 1}}}}));
    settled(&second);
    let mut sizes = Vec::from_iter(
        host.list("lc").iter().map(|it| (it["status"]["nodes"].as_u64(), it["metadata"]["name"] == *taken)),
    );
    sizes.sort();
    assert_eq!(sizes, [(Some(2), false), (Some(2), false), (Some(2), false), (Some(3), true)]);

    stage("the command");
    let cli = Installation::without_images();
    let nestkube = |words: &str| cli.run_against(host, words);
    nestkube("claim other").refused(&["no LocalClusterPool"]);
    nestkube("claim ci --ttl 2d").refused(&["such as 90s"]);
    assert_has(
        &nestkube("claim ci --name job").ok(),
        &["export KUBECONFIG=", "NESTKUBE_CLAIM=job NESTKUBE_CLUSTER=ci-"],
    );
    assert_has(&condition(&host.get("lcc/job"), "Expiring"), &["False NotDue"]);
    site.set("lcp/ci", json!({"maxSize": 2}));
    site.expect("lcp/ci", "/status/size", json!(0));
    nestkube("claim ci --name late --timeout 1s").refused(&["gave up on late", "has been deleted"]);
    nestkube(&format!("down {taken}")).ok();
    assert_eq!(host.names("lcc"), ["job"]);

    host.run("delete lcp/ci").ok();
    eventually("only the claimed cluster", TIMEOUT, || when(host.names("lc,lcs"), |left| left.len() == 1));
    site.set("lcc/job", json!({"ttl": "1s"}));
    eventually("its end", TIMEOUT, || when(host.names("lc,lcc,secrets"), Vec::is_empty));
    host.wait_for_event("Warning", "Expired", &["deleted with its cluster"]);
}

fn a_proxys_login_that_the_previous_release_accepted_moves_into_a_secret(site: &Site) {
    let host = &site.host;
    site.operators(0);
    let crds = ["localclusters", "localclusterpools"].map(|kind| format!("crd/{kind}.nestkube.dev"));
    let set_rule = |from: &str, to: &str| {
        for crd in &crds {
            let changed = serde_json::from_str(&host.get(crd).to_string().replace(from, to)).unwrap();
            host.send("replace", &changed).ok();
        }
    };
    let (refusing, accepting) = ("!self.contains('@')", "!self.contains('?')");
    set_rule(refusing, accepting);
    let spec = json!({"proxy": {"httpProxy": "http://open", "httpsProxy": "http://me:hunter%402@closed:3128"}});
    let earlier = [cluster("proxied", spec.clone()), cluster_pool("p", json!({"size": 0, "template": {"spec": spec}}))];
    for object in &earlier {
        eventually("the earlier schema", 60, || host.send("apply", object).shows("created"));
    }
    set_rule(accepting, refusing);
    host.apply(&snapshot("s", "proxied"));
    site.operators(1);
    site.wait("lcs/s", "True");
    let earlier_source =
        json!({"status": {"source": {"workloads": {"proxy": {"httpsProxy": spec["proxy"]["httpsProxy"]}}}}});
    host.patch("lcs/s --subresource=status", earlier_source).ok();

    eventually("no password", 60, || when(host.get("nestkube,events").to_string(), |all| !all.contains("hunter")));
    for (object, at) in
        [("lc/proxied", "/spec"), ("lcp/p", "/spec/template/spec"), ("lcs/s", "/status/source/workloads")]
    {
        let proxy = host.get(object).pointer(at).unwrap()["proxy"].clone();
        assert_eq!((&proxy["httpsProxy"], &proxy["httpProxySecret"]), (&json!("http://closed:3128"), &Value::Null));
        let secret = host.get(&format!("secret/{}", proxy["httpsProxySecret"].as_str().unwrap()));
        let login = nestkube::k8s::cache::secret_text(&serde_json::from_value(secret).unwrap());
        assert_eq!([&login["username"], &login["password"]], ["me", "hunter@2"]);
    }
    site.set("lc/proxied", json!({"proxy": {"httpsProxySecret": "missing"}}));
    assert_has(&site.wait("lc/proxied", "False SourceUnusable"), &["the Secret missing"]);
}

#[test]
fn forks_inherit_from_their_snapshot_and_quotas_and_expiry_bound_all_of_them() {
    let site = Site::start();
    let (host, used) =
        (&site.host, |field: &str, amount: Value| site.expect("lcq/team", &format!("/status/used/{field}"), amount));
    host.apply(&quota("team", json!({"disk": "84Gi"})));
    host.apply(&fork("b", "s", json!({"workers": {"labels": {"a": "b"}}})));
    assert_has(&site.wait("lc/b", "False WaitingForSnapshot"), &["does not exist"]);
    host.apply(&snapshot("s", "a"));
    site.wait("lcs/s", "False ClusterNotFound");
    host.apply(&pool("gpu", json!({"clusterName": "a", "taints": [{"key": "gpu", "effect": "NoSchedule"}]})));
    host.apply(&cluster("a", json!({"workers": {"machine": {"cpus": 3}}, "network": {"podCIDR": "10.244.0.0/20"}})));
    assert_has(&site.wait("lcs/s", "False QuotaExceeded"), &["disk: it needs 6Gi"]);
    site.set("lc/a", json!({"powerState": "Hibernated"}));
    assert_has(&site.wait("lc/a", "False QuotaExceeded"), &["cannot be hibernated", "it needs 86Gi"]);

    site.set("lcq/team", json!({"disk": "120Gi"}));
    site.wait("lcs/s", "True Captured");
    host.wait("lc/a", "Hibernated", "True", TIMEOUT);
    used("cpus", json!(0));
    used("disk", json!("87Gi"));
    site.wait("lc/b", "False QuotaExceeded");
    host.run("delete lc/a nodepool/gpu").ok();

    stage("the fork");
    site.wait("lc/b", "True");
    assert_eq!(host.names("nodepools"), ["b-gpu", "b-workers"]);
    assert_eq!(host.get("lc/b")["status"]["resolved"]["podCIDR"], "10.244.0.0/20");
    assert_eq!(host.get("nodepool/b-gpu")["spec"]["taints"][0]["key"], "gpu");
    site.expect("nodepool/b-workers", "/spec/labels", json!({"a": "b"}));
    // The only task gives the API server the name of the fork's own Service, in place of its parent's.
    let service = |names: &Value| {
        Vec::from_iter(names.as_array().unwrap().iter().filter_map(Value::as_str).filter(|it| it.ends_with(".svc")))
            .join(" ")
    };
    let (vms, control_plane) = (host.list("nodevms"), host.get("nodevm/b-0")["spec"].take());
    assert!(vms.iter().all(|vm| vm["spec"]["snapshot"].is_string()));
    assert_eq!(vms.iter().filter(|vm| vm["spec"]["task"].is_object()).count(), 1);
    let [parents, own] = [&control_plane["certSANs"], &control_plane["task"]["certSANs"]].map(service);
    assert!(!parents.is_empty() && parents != own, "{control_plane}");
    assert_eq!(host.get("lc/b")["status"]["endpoint"], format!("https://{own}:6443"));
    used("cpus", json!(7));
    host.apply(&fork("c", "s", json!({"kubernetesVersion": "1.33.4", "workers": {"machine": {"cpus": 2}}})));
    let said = host.wait("lc/c", "Stalled", "True SnapshotMismatch", TIMEOUT);
    assert_has(&said, &["kubernetesVersion, which is v1.34.3", "workers.machine, which is 3 CPUs"]);

    stage("expiry");
    site.set("lc/b", json!({"ttl": "1s", "expiryAction": "Hibernate", "paused": true}));
    assert_has(&site.wait("lc/b", "False Hibernated"), &["expired"]);
    site.set("lcq/team", json!({"maxTTL": "100h"}));
    site.set("lc/b", json!({"ttl": "200h", "paused": false}));
    site.wait("lc/b", "True");
    host.wait("lc/b", "Expiring", "False NotDue: it is hibernated at", TIMEOUT);
    let end = host.get("lc/b")["status"]["expiresAt"].take();
    assert_has(&host.run("get lc/b").ok(), &[end.as_str().unwrap()]);
    host.wait_for_event("Normal", "ExpiryScheduled", &["as a quota demands"]);

    site.operators(0);
    site.set("lc/c", json!({"ttl": "1s"}));
    site.operators(1);
    host.wait_until_gone("lc/c", TIMEOUT);
    host.wait_for_event("Warning", "Expired", &["it is deleted at"]);

    stage("a snapshot whose finalizer is stripped");
    let forks_own: Size = serde_json::from_value(host.get("lc/b")["status"]["granted"]["disk"].take()).unwrap();
    site.operators(0);
    // As after --cascade=orphan.
    host.patch("hostsnapshot/s", json!({"metadata": {"ownerReferences": null}})).ok();
    host.patch("lcs/s", json!({"metadata": {"finalizers": null}})).ok();
    host.run("delete lcs/s").ok();
    site.operators(1);
    host.wait_until_gone("hostsnapshot/s", TIMEOUT);
    // The fork still has the snapshot's files.
    used("disk", json!([forks_own, Size::from_gib(1)].into_iter().sum::<Size>()));
    host.run("delete lc/b").ok();
    used("disk", json!("0Mi"));

    stage("a proxy's login in a cluster, a pool and a snapshot");
    a_proxys_login_that_the_previous_release_accepted_moves_into_a_secret(&site);
}
