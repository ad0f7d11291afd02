//! What the agent does to VMs as objects come and go. None of these clusters gets past booting.

use nestkube::{
    api::ids::Endpoint,
    host::files,
    k8s::access::{Credentials, Operation, Request},
    kubeadm::pki::{Authority, ClusterKeys, Identity},
};
use serde_json::{Value, json};

use crate::support::{
    Installation, Kubectl, alive, assert_has, cluster, eventually, host_state, kill, process_in, when,
};

fn emulated(name: &str) -> Value {
    cluster(name, json!({"acceleration": "Emulated"}))
}

fn wait_for_qemu(host: &Kubectl, vm: &str) {
    eventually("QEMU to start", 120, || {
        when(host.get(&format!("nodevm/{vm}")), |vm| {
            vm["status"]["state"].as_str().is_some_and(|state| state != "Pending")
        })
    });
}

#[test]
fn a_vm_waits_for_memory_and_deletion_in_mid_creation_leaves_nothing() {
    let installation = Installation::new();
    // Enough for two guests of 2Gi, but not for their overhead.
    let host = installation.serve(&["--memory-limit", "5Gi"]);
    eventually("the trial boot", 120, || {
        when(host.list("vmhosts"), |hosts| hosts[0]["status"]["accelerator"].is_string())
    });
    let before = host_state();
    let longest = "n".repeat(50);
    host.apply(&emulated(&longest));
    wait_for_qemu(&host, &format!("{longest}-0"));
    host.apply(&emulated("second"));
    let waiting = host.wait("lc/second", "Ready", "False InsufficientMemory", 120);
    assert_has(&waiting, &["needs 3328Mi of memory", "1792Mi of the host's 5Gi"]);
    assert_eq!(files::entries(&installation.folders.vms()).unwrap().len(), 1);

    host.run(&format!("delete lc/{longest} --timeout=120s")).ok();
    wait_for_qemu(&host, "second-0");
    host.run("delete lc/second --timeout=120s").ok();
    installation.assert_holds_no_cluster();
    assert!(host.list("nodevms,clustersites,secrets -A").is_empty());
    eventually("the host to be as it was", 30, || when(host_state(), |after| *after == before));
}

#[test]
fn vms_outlive_the_cache_and_a_lost_host_api_and_are_never_taken_for_deleted() {
    let installation = Installation::new();
    let host = installation.serve(&[]);
    host.apply(&emulated("a"));
    wait_for_qemu(&host, "a-0");
    host.run("wait lc/a --for=jsonpath={.status.endpoint} --timeout=120s").ok();
    let endpoint = host.get("lc/a")["status"]["endpoint"].clone();

    // With the cache gone, a new `serve`, a new gateway and a new QEMU all start from the store.
    files::remove(&installation.folders.cache).unwrap();
    installation.kill_serve();
    installation.host_processes().into_iter().for_each(kill);
    let host = installation.serve(&[]);
    eventually("the VM to start again", 120, || when(host.get("nodevm/a-0"), |vm| vm["status"]["restarts"] == 1));
    assert_eq!(host.get("lc/a")["status"]["endpoint"], endpoint);

    let running = installation.host_processes();
    let api_server = crate::support::processes().into_iter().find(|(_, command)| {
        command.contains("kube-apiserver") && command.contains(installation.root.path().to_str().unwrap())
    });
    kill(api_server.unwrap().0);
    eventually("the host API to come back", 120, || host.run("get lc/a").shows("a"));
    assert_eq!((running.len(), &installation.host_processes()), (2, &running));

    installation.kill_serve();
    let foreign = Installation::without_images();
    let elsewhere = foreign.serve(&[]).kubeconfig;
    installation
        .run(&format!("serve --kubeconfig {}", copy_of(&elsewhere, &foreign)))
        .refused(&["belong to the embedded host API"]);

    files::remove(&installation.folders.host_api().join("etcd")).unwrap();
    installation.serve(&[]);
    eventually("the orphans to stop", 120, || when(running.iter().any(|pid| alive(*pid)), |any| !any));
    let vm = files::entries(&installation.folders.vms()).unwrap().remove(0);
    assert!(vm.join("disk.qcow2").exists() && process_in(&vm).is_none());
    assert_eq!(files::entries(&installation.folders.state.join("store/images")).unwrap().len(), 1);
    assert_has(&installation.run("doctor").ok(), &["orphan", "default/a-0 is not in the host API"]);
}

/// The same kubeconfig at a path without spaces.
fn copy_of(kubeconfig: &std::path::Path, installation: &Installation) -> String {
    let copy = installation.root.path().join("copy.kubeconfig");
    std::fs::copy(kubeconfig, &copy).unwrap();
    copy.to_str().unwrap().into()
}

#[tokio::test]
async fn the_node_access_port_serves_the_clusters_admin_and_no_one_else() {
    let installation = Installation::new();
    let host = installation.serve(&[]);
    host.apply(&emulated("a"));
    host.wait("lc/a", "Ready", "False Booting", 120);
    installation.run("exec a worker-9 -- true").refused(&["no node \"worker-9\"", "it has control-plane-0"]);

    let found = host.get("lc/a");
    let secret = serde_json::from_value(host.get("secret/a-ca")).unwrap();
    let authority = ClusterKeys::from_entries(nestkube::k8s::cache::secret_text(&secret)).unwrap().authority();
    let admin = format!("nestkube:admin:{}", found["metadata"]["uid"].as_str().unwrap());
    let endpoint = &Endpoint::from(found["status"]["nodeAccessEndpoint"].as_str().unwrap());
    let call = async |client: &Identity, operation: Operation| {
        let credentials =
            Credentials { authority: &authority.0.certificate, certificate: &client.certificate, key: &client.key };
        let request = Request { node: "control-plane-0".into(), operation };
        match request.operation {
            Operation::Stream { .. } => {
                credentials.stream(endpoint, &request, tokio::io::repeat(0), tokio::io::sink()).await
            }
            _ => credentials.call(endpoint, &request).await,
        }
    };
    call(&authority.issue_client(&admin, None).unwrap(), Operation::Logs { lines: 1 }).await.unwrap();

    let kubelet = authority.issue_client("system:node:worker-1", Some("system:nodes")).unwrap();
    let stranger = Authority::create("kubernetes").unwrap().issue_client(&admin, None).unwrap();
    for (client, cause) in [(kubelet, "only the cluster's admin"), (stranger, "received fatal alert")] {
        // The last two are still sending when they are refused.
        for operation in [
            Operation::Logs { lines: 1 },
            Operation::Exec { command: vec!["x".repeat(32 << 20)] },
            Operation::Stream { command: vec!["cat".into()] },
        ] {
            assert_has(&call(&client, operation).await.unwrap_err().to_string(), &[cause]);
        }
    }
}

/// A suspended `serve` whose Leases are gone leaves an API server. Also returns the path of its kubeconfig.
pub fn plain_host_api(owner: &Installation) -> (Kubectl, String) {
    let host = owner.serve(&[]);
    eventually("a leader", 60, || host.within("nestkube-system").run("get lease/nestkube-operator").shows("nestkube"));
    crate::support::sh(&format!("kill -STOP {}", process_in(&owner.folders.serve()).unwrap())).ok();
    host.within("nestkube-system").run("delete leases --all").ok();
    let path = copy_of(&host.kubeconfig, owner);
    (host, path)
}

#[test]
fn up_serves_a_host_api_that_the_user_names_and_down_all_stops_that() {
    let (owner, user) = (Installation::without_images(), Installation::new());
    let (host, path) = plain_host_api(&owner);
    host.run("delete crds --all").ok();
    let flag = format!("--kubeconfig {path}");
    user.run(&format!("operator {flag}")).refused(&["nestkube crds | kubectl apply"]);
    user.run(&format!("up a --timeout 1s {flag}")).refused(&["gave up on a"]);
    wait_for_qemu(&host, "a-0");
    assert!(!user.folders.host_api().exists());
    user.run(&format!("down --all {flag}")).ok();
    user.assert_holds_no_cluster();
    assert_eq!(process_in(&user.folders.serve()), None);
}
