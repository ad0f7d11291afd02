//! Repair, a power cut and a clean stop, in forks of the sample.

use std::{fs, process::Command};

use nestkube::host::files;
use serde_json::json;

use super::PATIENCE;
use crate::support::{
    Installation, Kubectl, Server, Writer, assert_has, eventually, kill, process_in, processes, sh, stage, when,
};

/// A cluster of control-plane-0 and worker-1, whose pod `reader` has written to a volume.
pub struct Fork<'a> {
    pub installation: &'a Installation,
    pub host: &'a Kubectl,
    pub name: &'a str,
}

impl Fork<'_> {
    fn on(&self, node: &str, script: &str) -> String {
        self.installation.exec(self.name, node, script).ok()
    }

    fn wait(&self, kind: &str, expected: &str) -> String {
        self.host.wait(&format!("lc/{}", self.name), kind, expected, 2 * PATIENCE)
    }

    fn set(&self, kind: &str, suffix: &str, spec: serde_json::Value) {
        self.host.patch(&format!("{kind}/{}{suffix}", self.name), json!({"spec": spec})).ok();
    }

    fn folder(&self, slot: u8) -> std::path::PathBuf {
        self.installation.folder_of(self.host, &format!("{}-{slot}", self.name))
    }

    pub fn a_guests_flush_reaches_the_hosts_disk(&self) {
        stage("a flush");
        let (log, qemu) = (self.installation.root.path().join("flushes"), process_in(&self.folder(1)).unwrap());
        let words = ["--follow-forks", "--decode-fds=path", "--trace=fdatasync", "--successful-only", "--output"];
        let _tracer = Server::start(Command::new("strace").args(words).arg(&log).arg(format!("--attach={qemu}")));
        let flushes = || fs::read_to_string(&log).unwrap_or_default().matches("/disk.qcow2>)").count();
        let write = "for _ in {1..20}; do dd if=/dev/urandom of=/root/flushed bs=4k count=1 conv=fsync; done";
        // More than the guest makes by itself meanwhile. The first round may begin before strace does.
        eventually("a flush on the host for each in the guest", 120, || {
            let before = flushes();
            self.on("worker-1", write);
            when(flushes() - before, |seen| *seen >= 20)
        });
    }

    pub fn outlives_a_power_cut(&self, flags: &[&str]) {
        stage("a power cut");
        let (installation, nested) = (self.installation, self.installation.nested(self.name));
        let identity = || {
            let addresses = nested.run("get nodes -o jsonpath={.items[*].status.addresses}").ok();
            (installation.run(&format!("kubeconfig {}", self.name)).ok(), addresses)
        };
        let (before, writer) = (identity(), Writer::start(&nested));
        writer.wait_for_writes(3);
        // All at once, so that none can act on another's end. The cluster's namespace goes with them.
        let mut all = installation.host_processes();
        all.extend(process_in(&installation.folders.serve()));
        sh(&format!("kill -STOP {}", Vec::from_iter(all.iter().map(u32::to_string)).join(" "))).ok();
        all.into_iter().for_each(kill);
        let is_ours = |it: &String| ["qemu", "pasta", "kube-apiserver", "etcd"].iter().any(|name| it.contains(name));
        eventually("every process to be gone", 60, || when(processes(), |all| !all.values().any(is_ours)));

        installation.serve(flags);
        self.wait("Ready", "False");
        self.wait("Ready", "True");
        writer.assert_nothing_is_lost();
        assert_eq!(identity(), before);
        eventually("the volume", PATIENCE, || nested.exec("reader", "cat /data/story").shows("from worker-2\nleft\n"));
    }

    pub fn restarts_a_dead_worker(&self) {
        stage("a worker's QEMU is killed");
        let vm = format!("nodevm/{}-1", self.name);
        let restarts = self.host.get(&vm)["status"]["restarts"].as_u64().unwrap();
        self.on("worker-1", "echo kept >/root/story; sync");
        kill(process_in(&self.folder(1)).unwrap());
        eventually("it to run again", PATIENCE, || {
            when(self.host.get(&vm)["status"].take(), |it| it["restarts"] == restarts + 1 && it["state"] == "Running")
        });
        assert_eq!(self.on("worker-1", "cat /root/story"), "kept\n");
    }

    pub fn replaces_a_worker_that_stays_not_ready(&self) {
        stage("a worker stays NotReady");
        let nested = self.installation.nested(self.name);
        self.on("worker-1", "mv /etc/cni/net.d/* /root");
        let taint = json!({"key": "dedicated", "value": "batch", "effect": "PreferNoSchedule"});
        let labels = json!({"node-role.kubernetes.io/batch": ""});
        self.set("nodepool", "-pool", json!({"labels": labels, "taints": [taint]}));
        let has_both = |node: &str| {
            let node = nested.get(&format!("node/{node}"));
            let is_tainted = node["spec"]["taints"].as_array().is_some_and(|all| all.contains(&taint));
            is_tainted && node["metadata"]["labels"]["node-role.kubernetes.io/batch"] == ""
        };

        eventually("its pool's label and taint", PATIENCE, || when(has_both("worker-1"), |has| *has));
        self.set("nodepool", "-pool", json!({"repairAfter": "10s"}));
        let repairs = || self.host.get(&format!("lc/{}", self.name))["status"]["repairs"]["count"].take();
        eventually("a repair", PATIENCE, || when(repairs(), |count| *count == 1));
        self.set("nodepool", "-pool", json!({"repairAfter": null}));
        self.host.wait_for_event("Warning", "Repairing", &["replacing worker-1"]);
        self.wait("Ready", "True");
        assert_eq!(nested.names("nodes"), ["control-plane-0", "worker-2"]);
        assert!(has_both("worker-2"));
    }

    /// Once worker-2 has replaced worker-1.
    pub fn stops_cleanly_and_keeps_its_disks(&self) {
        stage("a clean stop");
        self.on("worker-2", "echo not flushed >/root/story");
        self.set("lc", "", json!({"powerState": "Stopped"}));
        self.wait("Stopped", "True");
        for folder in [self.folder(0), self.folder(2)] {
            assert_eq!(process_in(&folder), None);
            assert_has(&files::tail(&folder.join("console.log"), 5), &["reboot: Power down"]);
        }
        self.set("lc", "", json!({"powerState": "Running"}));
        self.wait("InfrastructureReady", "True");
        assert_eq!(self.on("worker-2", "cat /root/story"), "not flushed\n");
    }
}
