//! Workers get faults on request, are replaced by larger ones, and are stopped with their cluster.

use nestkube::api::Timestamp;
use serde_json::{Value, json};

use super::{LONG, Subject};
use crate::{
    cluster::TIMEOUT,
    support::{assert_has, eventually, fault, process_in, stage, when},
};

const BOOT_ID: &str = "cat /proc/sys/kernel/random/boot_id";

impl Subject {
    fn inject(&self, action: &str, mut spec: Value) {
        stage(action);
        (spec["clusterName"], spec["nodeName"], spec["action"]) = (json!("a"), json!("worker-2"), json!(action));
        self.host.apply(&fault("f", spec));
        self.host.wait("nodefault/f", "Active", "True", TIMEOUT);
    }

    fn heal(&self) {
        self.host.run("delete nodefault/f").ok();
        self.wait_until_ready();
    }

    fn reaches_worker_2(&self, from: &str) -> bool {
        self.on(from, "busybox ping -c 1 -W 3 10.213.0.12 >/dev/null && echo yes || echo no") == "yes\n"
    }

    fn boot_id(&self) -> String {
        self.on("worker-2", BOOT_ID)
    }

    fn partitions_drop_packets_and_hold_repair_back(&self) {
        self.inject("Partition", json!({}));
        assert!(!self.reaches_worker_2("worker-1") && !self.reaches_worker_2("control-plane-0"));
        assert_has(&self.host.wait("lc/a", "NodesReady", "False Faulted", 60), &["worker-2 has the NodeFault f"]);
        self.heal();

        self.inject("Partition", json!({"peers": ["worker-1"]}));
        assert!(!self.reaches_worker_2("worker-1") && self.reaches_worker_2("control-plane-0"));
        self.set(json!({"workers": {"repairAfter": "10s"}}));
        self.on("worker-2", "systemctl stop containerd");
        eventually("worker-2 to be NotReady for three times repairAfter", TIMEOUT, || {
            let node = self.nested.get("node/worker-2");
            let ready =
                node["status"]["conditions"].as_array().unwrap().iter().find(|it| it["type"] == "Ready").unwrap();
            let since: Timestamp = ready["lastTransitionTime"].as_str().unwrap().parse().unwrap();
            when(ready.clone(), |it| it["status"] != "True" && Timestamp::now().duration_since(since).as_secs() > 30)
        });
        assert!(self.status()["repairs"].is_null() && self.host.names("nodevms").len() == 3);
        self.set(json!({"workers": {"repairAfter": null}}));
        self.on("worker-2", "systemctl start containerd");
        self.heal();
        assert!(self.reaches_worker_2("worker-1"));
    }

    fn a_pause_keeps_the_memory_and_power_faults_keep_the_disk(&self) {
        let (first_boot, folder) = (self.boot_id(), self.installation.folder_of(&self.host, "a-2"));
        self.on("worker-2", "echo kept >/root/story; sync");
        self.inject("Pause", json!({"duration": "30s"}));
        assert!(!self.reaches_worker_2("worker-1"));
        self.host.wait("nodefault/f", "Ready", "True Healed", TIMEOUT);
        self.heal();
        assert_eq!(self.boot_id(), first_boot);

        self.inject("PowerOff", json!({}));
        assert_eq!(process_in(&folder), None);
        self.heal();
        let second_boot = self.boot_id();
        assert_ne!(second_boot, first_boot);

        self.inject("Reset", json!({}));
        eventually("another boot", TIMEOUT, || {
            when(self.installation.exec("a", "worker-2", BOOT_ID), |ran| ran.succeeded() && ran.stdout != second_boot)
        });
        self.heal();
        assert_eq!(self.on("worker-2", "cat /root/story"), "kept\n");
        assert_eq!(self.host.get("nodevm/a-2")["status"]["restarts"], 2);
    }

    fn a_new_machine_rolls_out_within_its_bounds(&self) {
        stage("a rollout");
        self.set(json!({"workers": {"machine": {"memory": "1536Mi"}}}));
        eventually("two new workers", LONG, || {
            let vms = self.host.list("nodevms -l nestkube.dev/pool");
            let in_service = self.nested.run("get nodes -l nestkube.dev/pool --no-headers").ok();
            assert!(vms.len() <= 3 && in_service.matches(" Ready ").count() >= 2, "{in_service}");
            when(vms, |vms| vms.len() == 2 && vms.iter().all(|vm| vm["spec"]["machine"]["memory"] == "1536Mi"))
        });
        self.wait_until_ready();
        self.host.wait_for_event(
            "Normal",
            "NodeRemoved",
            &["worker-1, which is drained", "worker-2, which is drained"],
        );

        stage("the user chooses which worker goes");
        let workers = self.nested.names("nodes -l nestkube.dev/pool");
        self.set(json!({"workers": {"replicas": 1, "removeFirst": [workers[0]]}}));
        self.wait_until_ready();
        assert_eq!(self.host.names("nodevms"), ["a-0".into(), workers[1].replace("worker", "a")]);
    }
}

#[test]
fn workers_outlive_each_fault_a_rollout_and_a_stop() {
    let a = Subject::boot(json!({"workers": {"replicas": 2}}));
    a.keep_a_story();
    a.partitions_drop_packets_and_hold_repair_back();
    a.a_pause_keeps_the_memory_and_power_faults_keep_the_disk();
    a.a_new_machine_rolls_out_within_its_bounds();

    stage("stopped, and started");
    a.set(json!({"powerState": "Stopped"}));
    a.host.wait("lc/a", "Stopped", "True", TIMEOUT);
    a.set(json!({"powerState": "Running"}));
    a.wait_until_ready();
    assert_eq!(a.in_keeper("cat /data/story"), "story\n");
    a.end();
}
