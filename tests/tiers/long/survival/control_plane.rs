//! The control plane grows, loses a member, shrinks, is upgraded and renews its certificates.

use std::process::Stdio;

use nestkube::{
    api::{SignedDuration, Timestamp, conditions::api_time},
    host::files,
};
use serde_json::{Value, json};

use super::{LONG, Subject};
use crate::{
    cluster::TIMEOUT,
    support::{Installation, assert_has, cluster, eventually, kill, process_in, server_program, stage, when},
};

impl Subject {
    /// Asks etcd itself, on the first of `nodes`.
    fn assert_members_are(&self, nodes: &[&str]) {
        let script = r#"cd /etc/kubernetes/pki/etcd
            curl -sS --cacert ca.crt --cert healthcheck-client.crt --key healthcheck-client.key -d '{}' \
              https://127.0.0.1:2379/v3/cluster/member/list | jq -r '.members[] | .isLearner // .name' | sort"#;
        assert_eq!(Vec::from_iter(self.on(nodes[0], script).lines()), nodes);
        assert_eq!(self.nested.names("nodes -l node-role.kubernetes.io/control-plane"), nodes);
        assert_eq!(self.status()["etcdMembers"].as_array().unwrap().len(), nodes.len());
    }
}

#[test]
fn a_control_plane_grows_to_three_replaces_a_lost_member_and_shrinks_back() {
    let a = Subject::boot(json!({}));
    let endpoint = a.status()["endpoint"].take();
    a.keep_a_story();

    stage("from one to three");
    a.set(json!({"controlPlane": {"replicas": 3}}));
    a.wait_until_ready();
    a.assert_members_are(&["control-plane-0", "control-plane-1", "control-plane-2"]);
    assert_eq!(a.in_keeper("cat /data/story"), "story\n");

    stage("the first is lost with its disk");
    let folder = a.installation.folder_of(&a.host, "a-0");
    let qemu = process_in(&folder).unwrap();
    files::remove(&folder).unwrap();
    kill(qemu);
    a.writer.wait_for_writes(5);
    assert!(a.host.get("nodevm/a-0")["metadata"]["annotations"].is_null(), "the API answered only after a repair");
    a.set(json!({"controlPlane": {"repairAfter": "10s"}}));
    eventually("a repair", TIMEOUT, || when(a.status()["repairs"]["count"].take(), |count| *count == 1));
    a.set(json!({"controlPlane": {"repairAfter": null}}));
    a.host.wait_for_event("Warning", "Repairing", &["replacing control-plane-0"]);
    a.host.wait_until_gone("nodevm/a-0", LONG);
    assert_has(&a.host.wait("lc/a", "Ready", "False VolumesLost", LONG), &["do not mount", "default/"]);
    eventually("the volume not to mount", TIMEOUT, || {
        a.nested.run("get events --field-selector reason=FailedMount -o json").shows("No such file or directory")
    });
    a.nested.run("delete deployments,pvc --all --timeout=600s").ok();
    a.host.wait("lc/a", "Stalled", "False", LONG);
    a.wait_until_ready();
    a.assert_members_are(&["control-plane-1", "control-plane-2", "control-plane-3"]);
    a.keep_a_story();

    stage("back to one");
    a.set(json!({"controlPlane": {"replicas": 1}}));
    a.wait_until_ready();
    a.assert_members_are(&[&format!("control-plane-{}", a.status()["storageServer"]["slot"])]);
    assert_eq!((a.in_keeper("cat /data/story"), a.status()["endpoint"].take()), ("story\n".into(), endpoint));
    a.end();
}

#[test]
fn an_upgrade_keeps_workloads_and_volumes_and_certificates_are_renewed_ahead_of_time() {
    let a = Subject::boot(json!({"kubernetesVersion": "1.33.4", "workers": {"replicas": 1}}));
    a.keep_a_story();
    for version in ["1.32.9", "1.33.3", "1.35.0"] {
        a.host.patch("lc/a", json!({"spec": {"kubernetesVersion": version}})).refused(&["kubernetesVersion"]);
    }

    stage("the control plane");
    let upgrade = a.installation.command().args(["upgrade", "1.34", "--timeout=1h"]).stdout(Stdio::piped()).spawn();
    let has_new_worker =
        |vms: &Vec<Value>| vms.iter().any(|vm| vm["spec"]["pool"].is_object() && vm["spec"]["slot"] != 1);
    let vms = eventually("a new worker", LONG, || when(a.host.list("nodevms"), has_new_worker));
    assert!(vms.iter().all(|vm| vm["spec"]["slot"] != 0), "a worker came before the old control plane had gone");
    stage("the workers");
    assert_eq!(upgrade.unwrap().wait_with_output().unwrap().stdout, b"a runs Kubernetes v1.34.3\n");
    let versions = a.nested.run("get nodes -o jsonpath={.items[*].status.nodeInfo.kubeletVersion}").ok();
    assert_eq!(versions, "v1.34.3 v1.34.3");
    assert_has(&a.nested.run("get --raw /version").ok(), &["v1.34.3"]);
    let system = a.nested.within("kube-system");
    let images = || system.run("get pods -o jsonpath={.items[*].spec.containers[*].image}").ok();
    let are_new = |it: &String| it.contains("kube-proxy:v1.34.3") && !it.contains("v1.33");
    eventually("the old nodes' pods to go", TIMEOUT, || when(images(), are_new));
    eventually("kube-proxy", TIMEOUT, || {
        system.run("rollout status daemonset/kube-proxy --timeout=60s").shows("rolled out")
    });
    assert_has(&system.get("configmap/kubeadm-config").to_string(), &["kubernetesVersion: v1.34.3"]);
    a.assert_members_are(&["control-plane-2"]);
    assert_eq!(a.in_keeper("cat /data/story"), "story\n");

    stage("certificates that expire in 30 days");
    let served = "openssl s_client -connect 127.0.0.1:6443 </dev/null 2>/dev/null | openssl x509 -noout -enddate";
    let current = || [a.on("control-plane-2", served), a.installation.run("kubeconfig a").ok()];
    let (before, in_days) = (current(), |days: i64| Timestamp::now() + SignedDuration::from_hours(days * 24));
    a.host.patch("lc/a --subresource=status", json!({"status": {"certificatesExpireAt": api_time(in_days(30))}})).ok();
    let expiry = || a.status()["certificatesExpireAt"].as_str().unwrap().parse::<Timestamp>().unwrap();
    let renewed = eventually("the renewal", LONG, || when(expiry(), |at| *at > in_days(300)));
    a.wait_until_ready();
    assert!(current().iter().zip(before).all(|(now, before)| *now != before));
    assert_eq!(a.installation.nested("a").names("nodes").len(), 2);
    let series = "nestkube_cluster_certificates_expiry_timestamp_seconds{";
    let metrics = a.installation.http("/metrics");
    let line = metrics.lines().find(|line| line.starts_with(series)).unwrap();
    assert!(line.ends_with(&format!(" {}", renewed.as_second())), "{line}");
    a.end();
}

#[test]
fn a_version_from_a_mirror_becomes_a_cluster() {
    let installation = Installation::without_images();
    let images = server_program("mirrored-cache").join("images");
    std::os::unix::fs::symlink(images, installation.folders.cache.join("images")).unwrap();
    let host = installation.serve(&[]);
    let images = eventually("the host's images", TIMEOUT, || {
        when(host.list("vmhosts").first().map(|it| it["status"]["images"].clone()).unwrap_or_default(), Value::is_array)
    });
    let upstream = images.as_array().unwrap().iter().find(|image| image["name"] == "upstream").unwrap();
    assert_eq!(
        ["kubernetesVersion", "etcdTag", "coreDNSTag"].map(|key| &upstream[key]),
        ["v1.34.0", "3.6.4-0", "v1.12.1"]
    );
    assert_has(&host.run("get vmhosts").ok(), &["v1.34.0-upstream,v1.34.0"]);
    host.apply(&cluster("a", json!({"kubernetesVersion": "1.34.0"})));
    host.wait("lc/a", "Ready", "True", LONG);
    let nested = installation.nested("a");
    assert_eq!(nested.get("node/control-plane-0")["status"]["nodeInfo"]["kubeletVersion"], "v1.34.0");
    assert_has(&nested.run("get --raw /version").ok(), &["v1.34.0"]);
}
