//! Real VMs whose operator and agent are killed after each action.

use nestkube::{api::names, host::files};
use serde_json::json;

use crate::{
    cluster::{
        sample::{self, SNAPSHOT, STORY_POD},
        work::{assert_story, write},
    },
    host::{lifecycle::plain_host_api, survival::idle_cluster},
    support::{
        Installation, Kubectl, PublicRegistry, cluster, condition, converge_despite_crashes, processes, run, snapshot,
    },
};

/// As the operator makes it for a cluster that is Ready.
fn ask_for_a_capture(host: &Kubectl) {
    host.apply(&snapshot("s", "elsewhere"));
    let (uid, vm) = (|object: &str| host.get(object)["metadata"]["uid"].take(), host.get("nodevm/a-0"));
    let labels = json!({names::SNAPSHOT_UID_LABEL: uid("lcs/s"), names::HOST_LABEL: vm["spec"]["host"]});
    host.apply(&json!({
        "apiVersion": "nestkube.dev/v1alpha1", "kind": "HostSnapshot",
        "metadata": {"name": "s", "labels": labels, "finalizers": [names::AGENT_FINALIZER]},
        "spec": {"host": vm["spec"]["host"], "clusterUID": uid("lc/a"), "slots": [0]},
    }));
}

#[test]
fn operator_and_agent_converge_although_they_are_killed_after_each_action() {
    let (owner, installation) = (Installation::without_images(), Installation::new());
    let (host, kubeconfig) = plain_host_api(&owner);
    let serve = || {
        let mut command = installation.command();
        command.args(["serve", "--kubeconfig", &kubeconfig]);
        command
    };
    let qemus = || {
        let vms = installation.folders.vms();
        let is_ours =
            |pid: &u32| std::fs::read_link(format!("/proc/{pid}/fd/2")).is_ok_and(|log| log.starts_with(&vms));
        processes().into_iter().filter(|(pid, it)| it.starts_with("qemu-system") && is_ours(pid)).count()
    };
    let runs = |count: usize| {
        let is_up = condition(&host.get("lc/a"), "InfrastructureReady").starts_with("True");
        is_up && [qemus(), host.names("nodevms").len(), installation.host_folders().len() - 1] == [count; 3]
    };

    host.apply(&idle_cluster());
    let actions = ["Start the gateway", "Admit control-plane-0", "Prepare control-plane-0", "Start control-plane-0"];
    converge_despite_crashes("a create", serve, || runs(1), &actions);
    let first = installation.host_processes();

    host.patch("lc/a", json!({"spec": {"workers": {"replicas": 1}}})).ok();
    converge_despite_crashes("a scale-up", serve, || runs(2), &["Start worker-1"]);
    host.patch("lc/a", json!({"spec": {"workers": {"replicas": 0}}})).ok();
    converge_despite_crashes("a scale-down", serve, || runs(1), &["Destroy worker-1", "Remove worker-1"]);

    ask_for_a_capture(&host);
    let is_kept = || host.get("hostsnapshot/s")["status"]["state"] == "Kept" && runs(1);
    converge_despite_crashes(
        "a snapshot",
        serve,
        is_kept,
        &["Mirror disks", "Send memory", "Pause", "Transfer", "Copy disks", "Seal"],
    );
    assert_eq!(installation.host_processes(), first);

    host.run("delete lc/a hostsnapshot/s lcs/s --wait=false").ok();
    let is_gone = || host.list("lc,lcs,nodepools,nodevms,clustersites,hostsnapshots,secrets -A").is_empty();
    converge_despite_crashes("a delete", serve, is_gone, &["Destroy control-plane-0", "Destroy the gateway"]);
    installation.assert_holds_no_cluster();
    assert_eq!(qemus(), 0);
}

#[test]
fn an_import_a_live_fork_and_a_restore_converge_although_all_is_killed_after_each_action() {
    let (owner, installation) = (Installation::without_images(), Installation::new());
    let _registry = PublicRegistry::start(owner.root.path());
    let push = format!("snapshots push {SNAPSHOT} {}/sample --insecure-registry --yes", PublicRegistry::HOST);
    let image = sample::installation_with_snapshot().run(&push).ok();
    let (host, kubeconfig) = plain_host_api(&owner);
    let serve = || {
        let mut command = installation.command();
        command.args(["serve", "--kubeconfig", &kubeconfig, "--insecure-registry"]);
        command.args(["--allow-snapshot-registry", PublicRegistry::HOST]);
        command
    };
    let nested = |name: &str| {
        let path = installation.root.path().join(name);
        let text = run(installation.command().args(["kubeconfig", name, "--kubeconfig", &kubeconfig]), &[]).ok();
        files::write(&path, text).unwrap();
        installation.kubectl(path)
    };
    let is = |name: &str, kind: &str| condition(&host.get(&format!("lc/{name}")), kind).starts_with("True");
    let has_one_snapshot = || {
        host.names("lcs,hostsnapshots").len() == 2
            && files::entries(&installation.folders.snapshots()).unwrap().len() == 1
    };

    host.apply(&cluster("a", json!({"from": {"image": image.trim()}})));
    let actions = ["create HostSnapshot", "Download", "Unpack", "Store the node images", "Seal the import"];
    converge_despite_crashes("an import", serve, || is("a", "Ready") && has_one_snapshot(), &actions);
    assert_eq!(files::entries(&installation.folders.transfers()).unwrap().len(), 0);
    let (parent, parents_processes) = (nested("a"), installation.host_processes());
    write(&parent, STORY_POD, "later");

    host.apply(&cluster("b", json!({"from": {"cluster": "a"}})));
    let actions = ["Mirror disks", "Send memory", "Pause", "Transfer", "Seal", "Fork worker-1", "Restore worker-1"];
    let is_forked = || is("b", "Ready") && is("a", "Ready") && has_one_snapshot();
    converge_despite_crashes("a live fork", serve, is_forked, &actions);
    [&parent, &nested("b")].iter().for_each(|each| assert_story(each, STORY_POD, &["parent", "later"]));
    assert!(parents_processes.iter().all(|pid| installation.host_processes().contains(pid)));

    host.run("delete lc/b --wait=false").ok();
    host.patch("lc/a", json!({"spec": {"restore": {"snapshot": host.names("lcs")[0]}}})).ok();
    let actions = ["delete NodeVM a-0", "Destroy control-plane-0", "Fork control-plane-0", "Restore control-plane-0"];
    let is_restored = || is("a", "Restored") && is("a", "Ready") && installation.host_folders().len() == 4;
    converge_despite_crashes("a restore", serve, is_restored, &actions);
    assert_story(&parent, STORY_POD, &["parent"]);
}
