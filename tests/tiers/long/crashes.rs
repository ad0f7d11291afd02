//! Real VMs whose operator and agent are killed after each action.

use nestkube::api::names;
use serde_json::json;

use crate::{
    host::{lifecycle::plain_host_api, survival::idle_cluster},
    support::{Installation, Kubectl, condition, converge_despite_crashes, processes, snapshot},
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
    converge_despite_crashes("a snapshot", serve, is_kept, &["Pause", "Transfer", "Copy disks", "Seal"]);
    assert_eq!(installation.host_processes(), first);

    host.run("delete lc/a hostsnapshot/s lcs/s --wait=false").ok();
    let is_gone = || host.list("lc,lcs,nodepools,nodevms,clustersites,hostsnapshots,secrets -A").is_empty();
    converge_despite_crashes("a delete", serve, is_gone, &["Destroy control-plane-0", "Destroy the gateway"]);
    installation.assert_holds_no_cluster();
    assert_eq!(qemus(), 0);
}
