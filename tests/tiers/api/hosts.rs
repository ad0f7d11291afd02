//! Clusters on many hosts, under the real scheduler, with fake agents and nested clusters.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::support::{
    FAKE_NODE, FakeAgent, FakeClusters, HostCluster, Kubectl, assert_has, cluster, cluster_pool, condition, eventually,
    fork, pool, snapshot, stage, when,
};

pub const TIMEOUT: u64 = 300;

pub struct Fleet {
    // First, so that the fakes stop before the API does.
    fakes: FakeClusters,
    site: HostCluster,
    pub host: Kubectl,
    agents: BTreeMap<String, FakeAgent>,
}

fn name(index: usize) -> String {
    format!("{FAKE_NODE}-{index}")
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap().into()
}

impl Fleet {
    pub fn start(hosts: usize, cpus: u32) -> Self {
        let site = HostCluster::start();
        (0..hosts).for_each(|index| site.add_node(&name(index), cpus, "256Gi"));
        let tolerations = r#"agent.tolerations=[{"key":"team","operator":"Exists"}],vms.tolerations=[]"#;
        let values = "operator.replicas=1,operator.hostLostAfter=3s,vms.cpuOvercommit=1,defaultQuota.enabled=false";
        site.install("helm4", &format!("--set {values} --set-json {tolerations}"));
        let agents = (0..hosts).map(|index| (name(index), FakeAgent::register(&site, &name(index), "KVM"))).collect();
        Self { fakes: FakeClusters::start(&site), host: site.admin.clone(), site, agents }
    }

    fn create(&self, name: &str, spec: Value) -> BTreeMap<String, String> {
        self.host.apply(&cluster(name, spec));
        self.settled(name, |_| true)
    }

    /// The host of each node, once they pass `test` and the cluster is Ready with a site on just these hosts.
    #[track_caller]
    fn settled(&self, name: &str, test: impl Fn(&BTreeMap<String, String>) -> bool) -> BTreeMap<String, String> {
        let look = || {
            let (hosts, cluster) = (self.site.hosts_of(name), self.host.get(&format!("lc/{name}")));
            let sites = self.host.list(&format!("clustersites -l nestkube.dev/cluster={name}"));
            let sites = BTreeSet::from_iter(sites.iter().map(|site| text(&site["spec"]["host"])));
            let is_whole = cluster["status"]["nodes"] == hosts.len() && sites == hosts.values().cloned().collect();
            let ready = condition(&cluster, "Ready");
            if is_whole && ready.starts_with("True") && test(&hosts) { Ok(hosts) } else { Err((hosts, sites, ready)) }
        };
        eventually(&format!("{name} to settle"), TIMEOUT, look)
    }

    fn set_lease(&self, host: &str, seconds: u32) {
        let lease = format!("lease/nestkube-agent-{host}");
        self.site.system().patch(&lease, json!({"spec": {"leaseDurationSeconds": seconds}})).ok();
    }

    fn lose(&self, host: &str, cluster: &str) {
        self.site.set_deaf(host, true);
        let nested = self.fakes.nested.lock().unwrap()[cluster].clone();
        self.site.hosts_of(cluster).iter().filter(|(_, at)| *at == host).for_each(|(node, _)| nested.lose(node));
        self.set_lease(host, 1);
    }

    fn entrances(&self) -> BTreeSet<String> {
        let pods = self.site.system().list("pods -l nestkube.dev/entrance=true");
        pods.iter().map(|pod| text(&pod["spec"]["nodeName"])).collect()
    }
}

fn distinct(hosts: &BTreeMap<String, String>) -> usize {
    BTreeSet::from_iter(hosts.values()).len()
}

#[test]
fn nodes_follow_selectors_and_tolerations_and_leave_a_host_that_is_drained() {
    let fleet = Fleet::start(3, 64);
    let (host, reserved) = (&fleet.host, name(2));
    host.run(&format!("label node {reserved} team=a")).ok();
    host.run(&format!("taint node {reserved} team=a:NoSchedule")).ok();
    let home = fleet.create("a", json!({"workers": {"replicas": 2}}))["control-plane-0"].clone();
    fleet.settled("a", |hosts| hosts.values().all(|at| *at == home && *at != reserved));

    stage("a pool for a tainted host");
    host.apply(&pool("special", json!({"clusterName": "a", "placement": {"nodeSelector": {"team": "a"}}})));
    assert_has(&host.wait("lc/a", "Ready", "False Unschedulable", TIMEOUT), &["of special", "untolerated taint"]);
    host.patch("nodepool/special", json!({"spec": {"placement": {"tolerations": [{"key": "team", "value": "a"}]}}}))
        .ok();
    // Its slot is the next but one if the Pod that had no host is still going.
    let hosts = fleet.settled("a", |hosts| hosts.len() == 4);
    let (special, _) = hosts.iter().find(|(_, at)| **at == reserved).unwrap();
    let slot = nestkube::api::names::slot_of(special).unwrap();
    assert!(["worker-3", "worker-4"].contains(&special.as_str()), "{hosts:?}");
    let tunnel = |at: &str| host.get(&format!("clustersite/a.{at}"))["spec"]["network"]["tunnel"].take();
    let far = fleet.site.system().list(&format!("pods -l nestkube.dev/host={reserved}")).remove(0);
    let peer = json!([{"number": tunnel(&reserved)["number"], "address": far["status"]["podIP"], "slots": [slot]}]);
    eventually("the peer", 60, || when(tunnel(&home), |it| it["peers"] == peer && it["id"] == tunnel(&reserved)["id"]));
    assert_eq!(fleet.entrances(), [home.clone()].into());
    host.apply(&snapshot("s", "a"));
    assert_has(&host.wait("lcs/s", "Stalled", "True SnapshotRefused", 60), &["spread over the hosts", &reserved]);

    stage("a selector that no longer matches");
    host.patch(
        "nodepool/special",
        json!({"spec": {"placement": {"nodeSelector": {"team": null, "kubernetes.io/hostname": home}}}}),
    )
    .ok();
    fleet.settled("a", |hosts| hosts.len() == 4 && distinct(hosts) == 1);
    host.wait("lcs/s", "Ready", "True", TIMEOUT);
    host.run("delete nodepool/special").ok();

    stage("a cordon moves nothing");
    let recorded =
        || host.get(&format!("vmhost/{home}"))["metadata"]["annotations"]["nestkube.dev/drain-sentinel"].take();
    eventually("the host's drain sentinel", 60, || when(recorded(), |it| *it == "true"));
    let before = fleet.settled("a", |hosts| hosts.len() == 3);
    host.run(&format!("cordon {home}")).ok();
    host.patch("lc/a", json!({"spec": {"workers": {"labels": {"after": "cordon"}}}})).ok();
    host.wait("lc/a", "Ready", "True", TIMEOUT);
    assert_eq!(fleet.site.hosts_of("a"), before);

    stage("a drain");
    // The operator's own Pod may be on this Node.
    let drain = || host.run(&format!("drain {home} --force --pod-selector=!app.kubernetes.io/component --timeout=2s"));
    drain().refused(&["disruption budget"]);
    let hosts = fleet.settled("a", |hosts| hosts.values().filter(|at| **at == home).count() == 1);
    assert_eq!((&hosts["control-plane-0"], distinct(&hosts)), (&home, 2));
    host.wait_for_event("Normal", "NodeRemoved", &["worker-1, which is drained"]);
    let kept = host.get("lc/a")["status"]["keptDisks"].take();
    assert_eq!(kept.as_array().unwrap().iter().filter(|it| it["cause"] == "its host is drained").count(), 2, "{kept}");
    drain().refused(&["disruption budget"]);
    host.apply(&fork("copy", "s", json!({})));
    host.wait("lc/copy", "Ready", "False Unschedulable", TIMEOUT);
    assert!(fleet.site.hosts_of("copy").values().all(|at| *at == home));
    host.run("delete lc/copy").ok();
    host.patch("lc/a", json!({"spec": {"controlPlane": {"replicas": 3}}})).ok();
    fleet.settled("a", |hosts| hosts.values().all(|at| *at != home));
    eventually("the drain", 60, || when(drain(), |ran| ran.succeeded()));
}

#[test]
fn a_lost_hosts_nodes_are_replaced_elsewhere_and_their_disks_are_kept_until_the_cluster_goes() {
    let fleet = Fleet::start(4, 64);
    let spec = json!({"controlPlane": {"replicas": 3}, "workers": {"replicas": 5}, "placement": {"policy": "Spread"}});
    let (host, before) = (&fleet.host, fleet.create("a", spec));
    let of_control_plane = |hosts: &BTreeMap<String, String>| {
        BTreeSet::from_iter(hosts.iter().filter(|(node, _)| node.starts_with("control")).map(|(_, at)| at.clone()))
    };
    assert_eq!((distinct(&before), fleet.entrances().len(), fleet.entrances()), (4, 3, of_control_plane(&before)));
    let (lost, kubeconfig) = (&before["control-plane-1"], host.get("secret/a-kubeconfig")["data"].take());

    fleet.lose(lost, "a");
    let after = fleet.settled("a", |hosts| hosts.values().all(|at| at != lost));
    assert_eq!((fleet.entrances().len(), fleet.entrances()), (3, of_control_plane(&after)));
    assert_eq!(host.get("secret/a-kubeconfig")["data"], kubeconfig);
    host.wait_for_event("Warning", "HostLost", &["replacing control-plane-1", lost]);
    let gone = Vec::from_iter(before.keys().filter(|node| before[*node] == *lost));
    assert!(gone.iter().all(|node| !after.contains_key(*node)), "{after:?}");
    let listed = |map: &str| {
        let entries = host.get(&format!("vmhost/{lost}"))["spec"][map].as_object().cloned().unwrap_or_default();
        BTreeSet::from_iter(entries.keys().cloned())
    };
    let kept = host.get("lc/a")["status"]["keptDisks"].take();
    let kept = BTreeSet::from_iter(kept.as_array().unwrap().iter().map(|disk| text(&disk["uid"])));
    assert_eq!((kept.len(), &listed("abandoned"), listed("tombstones").len()), (gone.len(), &kept, 1));
    let pods = format!("pods -l nestkube.dev/seat --field-selector spec.nodeName={lost}");
    eventually("its Pods to go", 60, || when(fleet.site.system().names(&pods), Vec::is_empty));

    stage("it returns");
    fleet.site.set_deaf(lost, false);
    fleet.set_lease(lost, 86400);
    fleet.agents[lost].report(
        host,
        &format!("vmhost/{lost}"),
        json!({"buried": listed("tombstones"), "stopped": kept}),
    );
    eventually("empty lists", 60, || {
        when([listed("tombstones"), listed("abandoned")], |it| it.iter().all(BTreeSet::is_empty))
    });

    stage("a user discards a disk");
    let discarded = kept.first().unwrap();
    host.run(&format!("annotate lc/a nestkube.dev/discard-disks={discarded}")).ok();
    eventually("it to leave the list", 60, || {
        when(host.get("lc/a")["status"]["keptDisks"].to_string(), |disks| !disks.contains(discarded))
    });
    assert_eq!(listed("tombstones"), BTreeSet::from([discarded.clone()]));

    stage("a deletion that waits for a lost host");
    fleet.lose(after.values().next().unwrap(), "a");
    host.run("delete lc/a --timeout=120s").ok();
    assert!(host.list("nodevms,clustersites").is_empty());
    assert!(listed("tombstones").is_superset(&kept));
}

#[test]
fn a_pool_of_forks_builds_a_snapshot_on_each_host_that_it_needs() {
    let fleet = Fleet::start(4, 5);
    let host = &fleet.host;
    let used = |size: usize| {
        host.apply(&cluster_pool("p", json!({"size": size, "strategy": "Fork"})));
        host.wait("lcp/p", "Ready", "True Filled", TIMEOUT);
        let snapshots = BTreeMap::from_iter(
            host.list("lcs").iter().map(|it| (text(&it["metadata"]["name"]), text(&it["status"]["source"]["host"]))),
        );
        for fork in
            host.list("lc -l !nestkube.dev/seed").iter().filter(|it| it["metadata"]["deletionTimestamp"].is_null())
        {
            let origin = &snapshots[fork["spec"]["from"]["snapshot"].as_str().unwrap()];
            assert_eq!(&fleet.site.hosts_of(&text(&fork["metadata"]["name"]))["control-plane-0"], origin);
        }
        (snapshots.len(), distinct(&snapshots))
    };
    assert_eq!(used(1), (1, 1));
    assert_eq!(used(5), (3, 3));
}

#[test]
fn a_pool_replaces_the_clusters_that_sleep_on_a_cordoned_host() {
    let fleet = Fleet::start(2, 16);
    let host = &fleet.host;
    for strategy in ["Fork", "Cold"] {
        host.apply(&cluster_pool("p", json!({"size": 1, "runningCount": 0, "strategy": strategy})));
        let sleeps_on = |wanted: &dyn Fn(&str) -> bool| {
            eventually("one sleeping cluster", TIMEOUT, || {
                let found = (host.get("lcp/p")["status"]["hibernated"].take(), host.list("clustersites"));
                let hosts = Vec::from_iter(found.1.iter().map(|site| text(&site["spec"]["host"])));
                when((found.0, hosts), |(asleep, hosts)| *asleep == 1 && hosts.len() == 1 && wanted(&hosts[0]))
            })
        };
        let first = sleeps_on(&|_| true).1.remove(0);
        host.run(&format!("cordon {first}")).ok();
        sleeps_on(&|at| at != first);
        host.run(&format!("uncordon {first}")).ok();
        host.run("delete lcp/p --cascade=foreground --timeout=120s").ok();
    }
}
