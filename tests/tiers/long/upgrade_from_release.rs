//! What the release has made, taken over by today's program.

use std::{fs::remove_file, os::unix::fs::symlink};

use serde_json::{Value, json};

use crate::{
    cluster::{TIMEOUT, work::pod_with_volume},
    kvm::release,
    support::{Installation, Kubectl, NESTKUBE, cluster, eventually, fork, image_archive, stage, when},
};

/// A timeout in seconds, for anything that boots a node.
const BOOT_TIMEOUT: u64 = 1800;
const FIRST_NODE: &str = "control-plane-0";

/// One cluster of the installation. Its pod `keeper` has a volume at /data.
struct Subject<'a> {
    installation: &'a Installation,
    host: &'a Kubectl,
    name: &'static str,
}

impl Subject<'_> {
    fn set(&self, spec: Value) {
        self.host.patch(&format!("lc/{}", self.name), json!({"spec": spec})).ok();
    }

    #[track_caller]
    fn wait(&self, condition: &str) {
        self.host.wait(&format!("lc/{}", self.name), condition, "True", BOOT_TIMEOUT);
    }

    fn nested(&self) -> Kubectl {
        self.installation.nested(self.name)
    }

    fn boot_id(&self) -> String {
        eventually("the guest to answer", TIMEOUT, || {
            let read = self.installation.exec(self.name, FIRST_NODE, "cat /proc/sys/kernel/random/boot_id");
            if read.succeeded() { Ok(read.stdout) } else { Err(read) }
        })
    }

    #[track_caller]
    fn assert_volume_has(&self, story: &str) {
        let nested = self.nested();
        eventually("the volume", TIMEOUT, || nested.exec("keeper", "cat /data/story").shows(story));
        assert_eq!(nested.exec("keeper", "cat /data/story").ok(), story);
    }

    /// Checks that a new pod runs the loaded image, within its CPU limit.
    #[track_caller]
    fn assert_runs_the_loaded_image(&self, node: &str) {
        let container = json!({"name": "loaded", "image": "loaded:1", "resources": {"limits": {"cpu": "500m"}}});
        let spec = json!({"nodeName": node, "containers": [container], "terminationGracePeriodSeconds": 1});
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "loaded"}, "spec": spec});
        let nested = self.nested();
        // The agent may be about to restart a kubelet of the release, to make it enforce limits.
        eventually("a pod of the loaded image", TIMEOUT, || {
            nested.apply(&pod);
            nested.run(&format!("wait --for=condition=Ready pod/loaded --timeout={TIMEOUT}s")).ok();
            let read = nested.run("exec loaded -- /bin/busybox cat /www/index.html /sys/fs/cgroup/cpu.max");
            nested.run(&format!("delete pod loaded --timeout={TIMEOUT}s")).ok();
            read.shows("loaded\n50000 100000\n")
        });
    }

    /// Without these, a stuck component would not show within 30 seconds.
    #[track_caller]
    fn assert_has_short_leases(&self) {
        let leases = [
            ("kube-node-lease", FIRST_NODE, ["40", "40"]),
            ("kube-system", "kube-scheduler", ["15", "80"]),
            ("kube-system", "kube-controller-manager", ["15", "80"]),
        ];
        for (namespace, name, with_and_without_kvm) in leases {
            let words = format!("get lease/{name} -o jsonpath={{.spec.leaseDurationSeconds}}");
            let duration = || self.nested().within(namespace).run(&words).stdout;
            eventually(name, TIMEOUT, || when(duration(), |it| with_and_without_kvm.contains(&it.as_str())));
        }
    }

    fn delete(self) {
        self.host.run(&format!("delete lc/{} --timeout={TIMEOUT}s", self.name)).ok();
    }
}

/// Makes `parent` with a volume and a loaded image, its snapshot `golden`, and a hibernated fork of that.
fn populate(parent: &Subject<'_>, sleeper: &Subject<'_>) {
    let (installation, host) = (parent.installation, parent.host);
    stage("a cluster of the release");
    host.apply(&cluster(parent.name, json!({})));
    parent.wait("Ready");
    let nested = parent.nested();
    let keeper = pod_with_volume(&nested, "keeper", FIRST_NODE);
    eventually("the default service account", TIMEOUT, || nested.send("apply", &keeper).shows("pod/keeper"));
    let archive = image_archive(installation.root.path(), "loaded:1", "loaded", 8081);
    installation.run(&format!("load {} {}", parent.name, archive.display())).ok();
    nested.run(&format!("wait --for=condition=Ready pod/keeper --timeout={TIMEOUT}s")).ok();
    nested.exec("keeper", "echo parent >/data/story").ok();

    stage("its snapshot, and a hibernated fork");
    installation.run(&format!("snapshot {} golden", parent.name)).ok();
    parent.wait("Ready");
    host.apply(&fork(sleeper.name, "golden", json!({})));
    sleeper.wait("Ready");
    sleeper.nested().exec("keeper", "echo sleeper >>/data/story").ok();
    sleeper.set(json!({"powerState": "Hibernated"}));
    sleeper.wait("Hibernated");
}

#[test]
fn upgrade_from_release() {
    let mut installation = Installation::without_images();
    // The node image and the host API's programs are the ones that the release has built.
    let cache = installation.folders.cache.clone();
    remove_file(cache.join("programs")).unwrap();
    for subfolder in ["images", "programs"] {
        symlink(release().with_file_name("cache").join(subfolder), cache.join(subfolder)).unwrap();
    }
    installation.program = vec![release().into()];
    let host = installation.serve(&[]);
    let boot_id = {
        let [parent, sleeper] =
            ["parent", "sleeper"].map(|name| Subject { installation: &installation, host: &host, name });
        populate(&parent, &sleeper);
        parent.boot_id()
    };
    let kubeconfig = installation.root.path().join("release.kubeconfig");
    std::fs::write(&kubeconfig, installation.run("kubeconfig parent").ok()).unwrap();
    let vms = || Vec::from_iter(host.list("nodevms").iter().map(|vm| vm["metadata"]["uid"].clone()));
    let vms_before = vms();

    stage("today's program");
    installation.stop_serve();
    installation.program = vec![NESTKUBE.into()];
    remove_file(cache.join("programs")).unwrap();
    installation.share_cache("programs");
    installation.serve(&[]);
    let [parent, sleeper, late] =
        ["parent", "sleeper", "late"].map(|name| Subject { installation: &installation, host: &host, name });
    // The release has no such condition, so this one is today's.
    parent.wait("EgressHealthy");
    parent.wait("Ready");
    parent.assert_runs_the_loaded_image(FIRST_NODE);
    parent.assert_volume_has("parent\n");
    parent.assert_has_short_leases();
    assert_eq!(parent.boot_id(), boot_id);
    assert_eq!(host.get("nodevm/parent-0")["status"]["restarts"], 0);

    stage("a stop and a start");
    parent.set(json!({"powerState": "Stopped"}));
    parent.wait("Stopped");
    parent.set(json!({"powerState": "Running"}));
    parent.wait("Ready");
    assert_ne!(parent.boot_id(), boot_id);
    parent.assert_volume_has("parent\n");
    parent.assert_runs_the_loaded_image(FIRST_NODE);
    assert_eq!(installation.kubectl(kubeconfig).names("nodes"), [FIRST_NODE]);
    assert_eq!((vms_before.len(), vms()), (2, vms_before));
    // Two emulated control planes can starve each other.
    parent.delete();

    stage("the hibernated fork");
    sleeper.set(json!({"powerState": "Running"}));
    sleeper.wait("Ready");
    sleeper.assert_runs_the_loaded_image(FIRST_NODE);
    sleeper.assert_volume_has("parent\nsleeper\n");
    assert_eq!(sleeper.boot_id(), boot_id, "it has booted instead of resuming");
    sleeper.delete();

    stage("a new fork of the snapshot, which gains a worker");
    host.apply(&fork(late.name, "golden", json!({"workers": {"replicas": 1}})));
    late.wait("Ready");
    late.assert_runs_the_loaded_image("worker-1");
    late.assert_volume_has("parent\n");
    assert_eq!(late.boot_id(), boot_id);
}
