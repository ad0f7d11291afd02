//! The commands, against a host API that the user names.

use serde_json::{Value, json};

use super::{SHARED, namespace};
use crate::support::{
    Installation, NESTKUBE, Ran, SAMPLE, SYSTEM, assert_has, cluster, eventually, kill, pool, process_in, processes,
    run, sh, when,
};

/// Runs a command of another installation against the shared host API.
pub fn as_tenant(tenant: &Installation, namespace: &str, words: &str, input: &[u8]) -> Ran {
    let mut command = tenant.command();
    command.args(words.split(' ')).args(["-n", namespace, "--kubeconfig"]).arg(&SHARED.0.admin.kubeconfig);
    run(&mut command, input)
}

#[test]
fn up_reads_standard_input_and_applies_nothing_of_a_manifest_with_a_misspelled_field() {
    let (host, tenant) = (namespace("up-f"), Installation::without_images());
    let sample = std::fs::read_to_string(SAMPLE).unwrap();
    let up = |manifest: &str| as_tenant(&tenant, "up-f", "up -f - --timeout 1s", manifest.as_bytes());
    up(&sample.replace("replicas:", "replcias:")).refused(&["NodePool demo-pool", "replcias"]);
    up(&sample.replace("kind: NodePool", "kind: NodePoll")).refused(&["no kind NodePoll"]);
    up("# nothing").refused(&["no object"]);
    up(&sample.replace("spec: {}", "spec: {kubernetesVersion: 1.3.43}")).refused(&["and not v1.3.43"]);
    up(&sample.replace("clusterName: demo", "clusterName: deno")).refused(&["names the cluster deno"]);
    assert!(host.list("lc,nodepools").is_empty());

    // Each passes its dry run, but the second would change a fixed field of the first.
    let twice = ["a", "b"].map(|name| pool("twice", json!({"clusterName": name})));
    let clusters = ["a", "b"].map(|name| cluster(name, json!({})));
    up(&String::from_iter(twice.iter().chain(&clusters).map(Value::to_string))).refused(&["is fixed after creation"]);
    host.wait_until_gone("nodepool/twice", 60);

    up(&format!("\u{feff}{}", sample.replace('\n', "\r\n"))).refused(&["gave up on demo after 1s"]);
    assert_eq!(host.get("nodepool/demo-pool")["spec"]["replicas"], 2);
    assert!(process_in(&tenant.folders.serve()).is_none(), "that host API has an operator already");

    let listed: Value = serde_json::from_str(&as_tenant(&tenant, "up-f", "list -o json", &[]).ok()).unwrap();
    assert_eq!(listed["items"][0]["metadata"]["name"], "demo");
    as_tenant(&tenant, "up-f", "status nothing", &[]).refused(&["no cluster \"nothing\""]);
}

#[test]
fn up_takes_what_kubectl_takes_and_refuses_the_rest_in_words() {
    let (host, tenant) = (namespace("up-words"), Installation::without_images());
    let up = |object: &Value| as_tenant(&tenant, "up-words", "up -f - --timeout 1ms", object.to_string().as_bytes());
    for (spec, words) in [
        (json!({"kubernetesVersion": 1.34}), "such as 1.34.3"),
        (json!({"kubernetesVersion": "1.34"}), "such as 1.34.3"),
        (json!({"ttl": "1.5h"}), "such as 90s, 1h30m"),
    ] {
        let ran = up(&cluster("a", spec));
        assert!(ran.stderr.contains(words) && !ran.stderr.contains(['^', '&']), "{ran:?}");
    }
    host.send("create", &cluster("a", json!({"ttl": "1.5h"}))).refused(&["such as 90s, 1h30m"]);
    let numbers = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"port": 80}});
    up(&json!({"apiVersion": "v1", "kind": "List", "items": [numbers, cluster("a", json!({}))]}))
        .refused(&[".data.port: 80 must be text"]);

    let mut sparse = cluster("a", json!({"workers": null, "paused": true}));
    sparse["metadata"]["namespace"] = json!("");
    up(&sparse).refused(&["gave up on a"]);
    assert_eq!(host.names("lc"), ["a"]);
}

#[test]
fn up_checks_what_belongs_in_a_new_namespace_before_it_makes_that() {
    let (host, tenant) = (namespace("up-namespace"), Installation::without_images());
    let up = |objects: &[&Value]| {
        let manifest: String = objects.iter().map(|object| format!("{object}\n")).collect();
        as_tenant(&tenant, "up-new", "up -f - --timeout 1s", manifest.as_bytes())
    };
    let new = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "up-new"}});
    up(&[&cluster("a", json!({})), &new]).refused(&["LocalCluster a", "\"up-new\" not found"]);
    up(&[&new, &cluster("a", json!({"puased": true}))]).refused(&["LocalCluster a", "puased"]);
    assert!(host.get("namespace/up-new").is_null());

    up(&[&new, &cluster("a", json!({}))]).refused(&["gave up on a"]);
    assert_eq!(host.within("up-new").names("lc"), ["a"]);
}

#[test]
fn nodes_counts_every_node_and_up_without_it_changes_nothing() {
    let (host, tenant) = (namespace("up-nodes"), Installation::without_images());
    for words in ["up a --nodes 3 --timeout 1s", "up a --timeout 1s"] {
        as_tenant(&tenant, "up-nodes", words, &[]).refused(&["gave up on a"]);
        let spec = host.get("lc/a")["spec"].clone();
        assert_eq!((&spec["workers"]["replicas"], &spec["controlPlane"]["schedulable"]), (&json!(2), &json!("Always")));
    }
    as_tenant(&tenant, "up-nodes", "up a --nodes 101", &[]).refused(&["--nodes", "100"]);
    as_tenant(&tenant, "up-nodes", "up A/b", &[]).refused(&["not a cluster name"]);
}

#[test]
fn the_eval_of_a_command_that_fails_fails_and_kubectl_then_reaches_no_cluster() {
    let (host, tenant) = (namespace("up-eval"), Installation::without_images());
    let killed = [("term", "TERM"), ("kill", "KILL")].map(|(name, signal)| {
        let until_created = format!("until $KUBECTL get -n up-eval lc/{name} >&2; do sleep 0.1; done");
        format!("$NESTKUBE up {name} $FLAGS & {until_created}; kill -{signal} $!; wait")
    });
    let refused = ["up A/b", "up --nodes 0", "fork none a", "claim none"].map(|it| format!("$NESTKUBE {it} $FLAGS"));
    for command in refused.iter().chain(&killed) {
        let script = format!("eval \"$({command})\"; echo eval=$?; $KUBECTL get namespaces; echo kubectl=$?");
        let mut shell = tenant.with_environment("sh");
        shell.env("NESTKUBE", NESTKUBE).env("KUBECTL", &host.program).env("KUBECONFIG", &host.kubeconfig);
        shell.env("FLAGS", format!("-n up-eval --kubeconfig {}", host.kubeconfig.display()));
        let ran = run(shell.args(["-c", &script]), &[]);
        assert_eq!(ran.stdout, "eval=1\nkubectl=1\n", "{ran:?}");
        assert_has(&ran.stderr, &["nestkube-has-selected-no-cluster"]);
    }
}

#[test]
fn merges_wait_for_each_other_and_keep_the_files_owner_and_lines_and_replace_no_device() {
    let (host, tenant) = (namespace("merge"), Installation::without_images());
    let issued = "{clusters: [{cluster: {server: 'https://a.test'}}], users: [{user: {token: a}}]}";
    let metadata = json!({"name": "issued"});
    host.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"value": issued}}));
    host.apply(&cluster("a", json!({"paused": true})));
    host.wait("lc/a", "Ready", "Unknown Paused", 60);
    host.patch("lc/a --subresource=status", json!({"status": {"kubeconfigSecret": "issued"}})).ok();
    let folder = tenant.root.path().display();
    let merge_into = |file: &str| {
        let mut command = tenant.command();
        command.args(["kubeconfig", "a", "--merge", "-n", "merge", "--kubeconfig"]).arg(&host.kubeconfig);
        run(command.env("KUBECONFIG", format!("{folder}/{file}")), &[])
    };

    sh(&format!("cd {folder}; printf '# Mine.\\nkind: Config\\n' >config; chown 1234 config; chmod 640 config")).ok();
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| merge_into("config").ok());
        }
    });
    let merged = sh(&format!("cd {folder}; stat -c '%u %a' config; cat config")).ok();
    assert_has(&merged, &["1234 640\n# Mine.\n", "current-context: nestkube-a.merge"]);

    sh(&format!("mknod {folder}/null c 1 3")).ok();
    merge_into("null").refused(&["not a regular file"]);
    sh(&format!("test -c {folder}/null")).ok();
}

#[test]
fn serve_keeps_off_a_cluster_that_the_chart_runs() {
    as_tenant(&Installation::without_images(), "default", "serve", &[])
        .refused(&["the chart in the namespace", SYSTEM]);
}

#[test]
fn operator_and_agent_run_apart_on_any_host_api() {
    // A `serve` that is suspended leaves its API server running with no operator, like a cluster that a user brings.
    let (owner, guest) = (Installation::without_images(), Installation::without_images());
    let host = owner.serve(&[]);
    owner.run("serve").refused(&["another `nestkube serve`"]);
    assert_eq!(owner.http("/healthz") + &owner.http("/readyz"), "ok\nok\n");
    let system = host.within("nestkube-system");
    let leader = || system.get("lease/nestkube-operator")["spec"]["holderIdentity"].clone();
    let first = eventually("a leader", 60, || when(leader(), Value::is_string));
    let kubeconfig = host.kubeconfig.to_str().unwrap();
    guest.spawn("operator.log", &["operator", "--kubeconfig", kubeconfig]);
    guest.spawn("agent.log", &["agent", "--kubeconfig", kubeconfig]);
    eventually("a second host", 60, || when(host.names("vmhosts"), |hosts| hosts.len() == 2));
    assert_eq!(leader(), first);

    crate::support::sh(&format!("kill -STOP {}", process_in(&owner.folders.serve()).unwrap())).ok();
    system.run("delete lease/nestkube-operator").ok();
    eventually("the standby to lead", 120, || when(leader(), |leader| leader.is_string() && *leader != first));
    host.apply(&cluster("a", json!({})));
    assert_has(&host.wait("lc/a", "Ready", "False ImageMissing", 120), &["image build"]);

    let standby =
        processes().into_iter().find(|(_, command)| command.contains(&format!("operator --kubeconfig {kubeconfig}")));
    kill(standby.unwrap().0);
    system.run("delete lease/nestkube-operator").ok();
    let listed = run(guest.command().args(["list", "--kubeconfig", kubeconfig]), &[]);
    assert_has(&listed.stderr, &["no operator is running"]);
    assert_has(&listed.ok(), &["ImageMissing"]);
}
