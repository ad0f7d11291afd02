//! What tenants, agents and the operator may do, and what quotas allow.

use nestkube::{
    api::{
        names::TASK_FILES_KEY,
        sealing::{HostKey, sealed_name},
    },
    k8s::cache::secret_text,
};
use serde_json::{Value, json};

use super::{SHARED, fake_agent, in_system, namespace};
use crate::support::{
    Installation, Kubectl, SYSTEM, assert_has, cluster, condition, eventually, pool, quota, run, when,
};

/// A user who has one of Kubernetes' own roles in `host`'s namespace.
fn tenant(host: &Kubectl, user: &str, role: &str) -> Kubectl {
    host.run(&format!("create rolebinding {user} --clusterrole={role} --user={user}")).ok();
    let tenant = SHARED.0.user(user).within(&host.namespace);
    eventually("the role", 60, || tenant.run("auth can-i list localclusters").shows("yes"));
    tenant
}

#[test]
fn a_tenant_writes_clusters_and_pools_in_its_namespace_and_nothing_else() {
    let (host, other) = (namespace("tenant"), namespace("neighbour"));
    let (admin, viewer) = (tenant(&host, "alice", "admin"), tenant(&host, "bob", "view"));
    other.apply(&cluster("theirs", json!({})));
    host.apply(&quota("team", json!({})));
    admin.apply(&cluster("a", json!({})));
    admin.apply(&pool("p", json!({"clusterName": "theirs"})));
    admin.run("scale nodepool/p --replicas=2").ok();
    host.wait("nodepool/p", "Ready", "False ClusterNotFound", 60);
    SHARED.1.bring_up(&host, "a");
    assert_has(&viewer.run("get lc,nodepools,nodevms,clustersites,lcq").ok(), &["a-0", "team"]);
    viewer.run("delete lc/a").refused(&["forbidden"]);
    viewer.run("get secret/a-kubeconfig").refused(&["forbidden"]);

    for object in [
        "nodevm/a-0",
        &format!("clustersite/a.{}", fake_agent::HOST),
        "lcq/team",
        &format!("vmhost/{}", fake_agent::HOST),
    ] {
        admin.patch(object, json!({"metadata": {"labels": {"a": "b"}}})).refused(&["forbidden"]);
        admin.run(&format!("delete {object}")).refused(&["forbidden"]);
        admin.send("create", &host.get(object)).refused(&["forbidden"]);
    }
    admin.patch("lc/a --subresource=status", json!({"status": {"granted": null}})).refused(&["forbidden"]);
    for (namespace, kind) in [("neighbour", "lc"), ("neighbour", "secrets"), (SYSTEM, "secrets"), (SYSTEM, "pods")] {
        admin.within(namespace).run(&format!("get {kind}")).refused(&["forbidden"]);
    }

    // The CLI needs no more than that, and finds the operator.
    host.run("wait lc/a --for=jsonpath={.status.kubeconfigSecret}").ok();
    let cli = Installation::without_images();
    let nestkube = |words: &str| {
        run(cli.command().args(words.split(' ')).args(["-n", "tenant", "--kubeconfig"]).arg(&admin.kubeconfig), &[])
    };
    assert_eq!(nestkube("status a").stderr, "");
    assert_has(&nestkube("kubeconfig a").stderr, &["only the host cluster's Pods", "spec.expose.type"]);
}

#[test]
fn a_tenants_labels_and_finalizers_reach_nothing_beyond_its_own_cluster() {
    let host = namespace("forger");
    let forger = tenant(&host, "alice", "edit");
    forger.apply(&cluster("a", json!({"workers": {}})));
    SHARED.1.bring_up(&host, "a");
    // Named as a Secret in nestkube's namespace, and labelled as a task Secret that has been used.
    let labels = eventually("its Service", 60, || when(in_system(&host, "services"), |it| !it.is_empty()))[0]["metadata"]["labels"].take();
    let secret = |labels: Value| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "bystander", "labels": labels}});
    SHARED.0.system().apply(&secret(json!({})));
    forger.apply(&secret(labels));

    forger.patch("lc/a", json!({"spec": {"dns": {"repair": false}}})).ok();
    host.wait("lc/a", "Ready", "False", 60);

    forger.run("delete lc/a --cascade=orphan --wait=false").ok();
    forger.patch("lc/a", json!({"metadata": {"finalizers": null}})).ok();
    SHARED.1.release_until_gone(&host, &format!("clustersite/a.{}", fake_agent::HOST));
    SHARED.1.release_until_gone(&host, "nodevm/a-0");
    eventually("nothing", 60, || when(in_system(&host, "pods,services,secrets,roles,rolebindings"), Vec::is_empty));
    assert!(SHARED.0.system().get("secret/bystander").is_object());
}

#[test]
fn an_agent_writes_only_what_is_on_its_node_and_opens_only_its_own_task_secrets() {
    let (host, site) = (namespace("agents"), &SHARED.0);
    host.apply(&cluster("a", json!({})));
    SHARED.1.bring_up(&host, "a");
    site.admin.run("wait vmhost/real --for=jsonpath={.status.isNode}=true").ok();
    let (own, other) = (SHARED.1.agent.within("agents"), site.as_pod(&site.agent_pod("real")).within("agents"));
    let secret = eventually("a task", 60, || when(host.get("nodevm/a-0"), |vm| vm["spec"]["task"].is_object()))["spec"]
        ["task"]["secretName"]
        .take();
    eventually("its Secret", 60, || {
        own.within(SYSTEM).run(&format!("get secret/{}", secret.as_str().unwrap())).shows("task-")
    });

    // That Secret was for an agent without a key, as one of the previous release. Every real agent has one.
    assert!(host.get("vmhost/real")["status"]["publicKey"].is_string());
    let (key, plain) = (HostKey::generate(), secret.as_str().unwrap());
    let sealed = format!("secret/{}", sealed_name(plain, key.public()));
    SHARED.1.report(&host, &format!("vmhost/{}", fake_agent::HOST), json!({"publicKey": key.public()}));
    let fetched = eventually("the sealed Secret", 60, || {
        when(other.within(SYSTEM).run(&format!("get {sealed} -o json")), |ran| ran.succeeded())
    });
    site.system().wait_until_gone(&format!("secret/{plain}"), 60);
    SHARED.1.report(&host, &format!("vmhost/{}", fake_agent::HOST), json!({"publicKey": null}));
    let fetched = serde_json::from_str(&fetched.ok()).unwrap();
    assert!(!secret_text(&fetched)[TASK_FILES_KEY].contains("PRIVATE KEY"));
    assert!(secret_text(&key.open(fetched).unwrap())[TASK_FILES_KEY].contains("PRIVATE KEY"));

    for words in ["get secrets", "get secret/sh.helm.release.v1.nestkube.v1", "delete pods --all"] {
        own.within(SYSTEM).run(words).refused(&["forbidden"]);
    }
    own.run("get secret/a-ca").refused(&["forbidden"]);
    own.run("delete nodevm/a-0").refused(&["forbidden"]);

    let elsewhere = ["only what is on its own Node"];
    for object in
        ["nodevm/a-0", &format!("clustersite/a.{}", fake_agent::HOST), &format!("vmhost/{}", fake_agent::HOST)]
    {
        let replace = || other.send("replace --subresource=status", &host.get(object));
        eventually("a refusal", 60, || when(replace(), |ran| !ran.stderr.contains("Conflict"))).refused(&elsewhere);
    }
    other.patch("nodevm/a-0", json!({"metadata": {"finalizers": null}})).refused(&elsewhere);
    other
        .send(
            "create",
            &json!({"apiVersion": "nestkube.dev/v1alpha1", "kind": "VMHost", "metadata": {"name": "made-up"}}),
        )
        .refused(&elsewhere);
    for lease in ["nestkube-operator", &format!("nestkube-agent-{}", fake_agent::HOST)] {
        let mut lease = site.system().get(&format!("lease/{lease}"));
        lease["metadata"]["resourceVersion"].take();
        // Its holder may renew it just then.
        eventually("a refusal", 60, || {
            when(other.within(SYSTEM).send("replace", &lease), |ran| !ran.stderr.contains("Conflict"))
        })
        .refused(&elsewhere);
    }
    for change in [json!({"spec": {"host": "real"}}), json!({"metadata": {"labels": {"nestkube.dev/host": "real"}}})] {
        own.patch("nodevm/a-0", change).refused(&["only the status and the finalizers"]);
    }
}

#[test]
fn the_operator_writes_no_secret_but_its_clusters_and_no_pod_outside_its_namespace() {
    let (host, site) = (namespace("operated"), &SHARED.0);
    let operator = site.as_pod(&site.system().get(&format!("pod/{}", site.leader().0))).within("operated");
    host.run("create secret generic theirs").ok();
    let labelled = json!({"metadata": {"labels": {"nestkube.dev/cluster-uid": "a"}}});
    operator.patch("secret/theirs", labelled).refused(&["only the Secrets of its clusters"]);
    operator.run("create secret generic new").refused(&["only the Secrets of its clusters"]);
    operator.run("run pod --image=none").refused(&["forbidden"]);
    operator.send("create", &quota("own", json!({}))).refused(&["forbidden"]);
}

#[test]
fn of_clusters_that_come_at_once_only_those_that_fit_get_anything_and_the_others_say_why() {
    let host = namespace("quota");
    host.apply(&quota("team", json!({"clusters": 3, "cpus": 6, "memory": "5Gi"})));
    let used = |expected: Value| {
        eventually("the quota's status", 60, || when(host.get("lcq/team"), |it| it["status"]["used"] == expected))
    };
    used(json!({"clusters": 0, "cpus": 0, "memory": "0Mi", "disk": "0Mi"}));
    let all: Vec<Value> = (0..8).map(|index| cluster(&format!("c{index}"), json!({}))).collect();
    host.apply(&json!({"apiVersion": "v1", "kind": "List", "items": all}));
    let waiting = |count: usize| {
        let over =
            || host.list("lc").into_iter().filter(|it| condition(it, "Ready").starts_with("False QuotaExceeded"));
        eventually("clusters to wait", 60, || when(over().collect::<Vec<_>>(), |over| over.len() == count))
    };
    let first = waiting(6).remove(0);
    assert_has(
        &condition(&first, "Ready"),
        &["memory: it needs 2Gi, other clusters have 4Gi, and the quota team allows 5Gi"],
    );
    assert_eq!((&first["status"]["phase"], &condition(&first, "Stalled")[..5]), (&json!("Pending"), "False"));
    used(json!({"clusters": 2, "cpus": 4, "memory": "4Gi", "disk": "80Gi"}));
    let vms = eventually("two VMs", 60, || when(host.list("nodevms"), |vms| vms.len() == 2));

    // One that grows past the quota keeps what it has.
    let name = vms[0]["spec"]["clusterName"].as_str().unwrap();
    SHARED.1.bring_up(&host, name);
    host.patch(&format!("lc/{name}"), json!({"spec": {"workers": {"replicas": 2}}})).ok();
    assert_has(
        &host.wait(&format!("nodepool/{name}-workers"), "Ready", "False QuotaExceeded", 60),
        &["cpus: it needs 6"],
    );
    assert_eq!(host.list("nodevms").len(), 2);

    host.run(&format!("delete lc/{name} --wait=false")).ok();
    SHARED.1.release_until_gone(&host, &format!("lc/{name}"));
    waiting(5);
    host.patch("lcq/team", json!({"spec": {"memory": null, "cpus": 100}})).ok();
    waiting(4);
    used(json!({"clusters": 3, "cpus": 6, "memory": "6Gi", "disk": "120Gi"}));
}

#[test]
fn a_namespace_has_the_default_of_each_amount_that_no_quota_sets() {
    let host = namespace("default-quota");
    let exposed = |name: &str| cluster(name, json!({"expose": {"type": "LoadBalancer"}}));
    let is_admitted = |name: &str| host.wait(&format!("lc/{name}"), "Ready", "False WaitingForNetwork", 60);
    for name in ["a", "b"] {
        host.apply(&exposed(name));
        is_admitted(name);
    }
    host.apply(&exposed("c"));
    let said = host.wait("lc/c", "Ready", "False QuotaExceeded", 60);
    assert_has(&said, &["loadBalancers: it needs 1, other clusters have 2, and the default quota allows 2"]);

    host.apply(&quota("team", json!({"loadBalancers": 3})));
    is_admitted("c");
    host.apply(&cluster("large", json!({"workers": {"replicas": 40}})));
    assert_has(&host.wait("lc/large", "Ready", "False QuotaExceeded", 60), &["cpus: it needs 82", "default quota"]);
    assert!(host.list("nodevms -l nestkube.dev/cluster=large").is_empty());
}

#[test]
fn the_host_clusters_ranges_are_closed_as_they_appear_and_a_quota_opens_them_also_while_paused() {
    let host = namespace("ranges");
    host.apply(&cluster("a", json!({"dns": {"upstreams": ["10.20.0.5"]}})));
    SHARED.1.bring_up(&host, "a");
    assert_has(&host.wait("lc/a", "Stalled", "True UpstreamForbidden", 60), &["10.20.0.5", "allowedEgressCIDRs"]);
    let network = |field: &str, range: &str, wanted: bool| {
        let look = || host.list("clustersites")[0]["spec"]["network"][field].to_string();
        eventually(range, 60, || when(look(), |ranges| ranges.contains(range) == wanted));
    };
    host.apply(&quota("team", json!({"allowedEgressCIDRs": ["10.20.0.0/24"]})));
    host.wait("lc/a", "Stalled", "False", 60);
    network("opened", "10.20.0.0/24", true);

    host.patch("lc/a", json!({"spec": {"paused": true}})).ok();
    host.wait("lc/a", "Ready", "Unknown Paused", 60);
    host.run("delete lcq/team").ok();
    network("opened", "10.20.0.0/24", false);
    let (spec, status) = (
        json!({"podCIDRs": ["198.18.0.0/24"]}),
        json!({"addresses": [{"type": "ExternalIP", "address": "192.0.2.7"}]}),
    );
    host.send(
        "create",
        &json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "public"}, "spec": spec, "status": status}),
    )
    .ok();
    host.apply(&json!({"apiVersion": "networking.k8s.io/v1", "kind": "ServiceCIDR", "metadata": {"name": "more"}, "spec": {"cidrs": ["198.19.0.0/24"]}}));
    ["10.0.0.0/8", "192.0.2.7/32", "198.18.0.0/24", "198.19.0.0/24"]
        .iter()
        .for_each(|range| network("closed", range, true));
}

#[test]
fn an_object_that_is_hard_to_read_does_not_blind_the_next_operator() {
    let host = namespace("far-future");
    let tenant = tenant(&host, "alice", "edit");
    tenant.apply(&cluster("odd", json!({"paused": true})));
    host.wait("lc/odd", "Ready", "Unknown Paused", 60);
    let entry = json!({
        "manager": "clock", "operation": "Update", "apiVersion": "nestkube.dev/v1alpha1", "time": "9999-12-31T23:59:59Z",
        "fieldsType": "FieldsV1", "fieldsV1": {"f:spec": {"f:paused": {}}},
    });
    tenant.patch("lc/odd", json!({"metadata": {"managedFields": [entry]}})).ok();
    assert_has(&host.run("get lc/odd -o json --show-managed-fields").ok(), &["9999-12-31"]);
    SHARED.0.system().run("delete pods -l app.kubernetes.io/component=operator").ok();
    host.apply(&cluster("plain", json!({"paused": true})));
    host.wait("lc/plain", "Ready", "Unknown Paused", 120);
    host.run("delete lc/odd --timeout=60s").ok();
}
