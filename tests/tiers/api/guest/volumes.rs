//! The volume provisioners, with real file systems, and the handover to a new storage server.

use std::{fs, os::unix::fs::PermissionsExt, path::PathBuf};

use nestkube::api::names::VOLUMES_USER;
use serde_json::{Value, json};

use super::control_plane::{ControlPlane, NODE, TIMEOUT, object};
use crate::support::{Kubectl, Server, Undo, eventually, sh, when};

const SHARED: &str = "srv/nestkube";
const LOCAL: &str = "var/lib/nestkube/local";

/// A node whose volumes are on a disk that has 128Mi for them.
struct Storage {
    admin: Kubectl,
    disk: PathBuf,
    _mount: Undo,
    cluster: ControlPlane,
}

impl Storage {
    fn start(folder: &str) -> Self {
        let cluster = ControlPlane::start();
        let disk = cluster.node.path(folder);
        let mount = Undo::after(
            &format!("mkdir -p {0}; mount -t tmpfs -o size=640m tmpfs {0}", disk.display()),
            &format!("umount --recursive --lazy {}", disk.display()),
        );
        Self { admin: cluster.admin.clone(), disk, _mount: mount, cluster }
    }

    fn wait_for_event(&self, claim: &str, words: &str) {
        let events = format!("events --field-selector type=Warning,involvedObject.name={claim}");
        let says_why = |event: &Value| event["message"].as_str().unwrap().contains(words);
        eventually(claim, TIMEOUT, || when(self.admin.list(&events), |events| events.iter().any(says_why)));
    }

    fn add_class(&self, name: &str, provisioner: &str, policy: &str) {
        let fields = json!({"provisioner": provisioner, "reclaimPolicy": policy, "mountOptions": ["nfsvers=4.2"]});
        self.admin.apply(&object("storage.k8s.io/v1", "StorageClass", name, fields));
    }

    fn add_claim(&self, name: &str, class: &str, mut spec: Value) {
        spec["storageClassName"] = json!(class);
        spec["accessModes"] = json!(["ReadWriteOnce"]);
        spec["resources"]["requests"] =
            json!({"storage": spec["resources"]["requests"]["storage"].as_str().unwrap_or("32Mi")});
        self.admin.apply(&object("v1", "PersistentVolumeClaim", name, json!({"spec": spec})));
    }

    /// Waits until the claim is bound, and returns its volume's name.
    fn bound_volume(&self, claim: &str) -> String {
        let is_bound = |claim: &Value| claim["status"]["phase"] == "Bound";
        let claim = eventually(claim, TIMEOUT, || when(self.admin.get(&format!("pvc/{claim}")), is_bound));
        claim["spec"]["volumeName"].as_str().unwrap().into()
    }

    fn add_volume(&self, name: &str, server: &str, claim: &str) {
        let spec = json!({
            "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteMany"],
            "claimRef": {"namespace": "default", "name": claim},
            "nfs": {"server": server, "path": format!("/volumes/{name}")},
        });
        self.admin.apply(&object("v1", "PersistentVolume", name, json!({"spec": spec})));
    }

    fn folder(&self, volume: &str) -> PathBuf {
        self.disk.join("volumes").join(volume)
    }

    fn fits(&self, volume: &str, mib: u32) -> bool {
        sh(&format!("dd if=/dev/zero of={}/data/large bs=1M count={mib}", self.folder(volume).display())).succeeded()
    }
}

fn of_size(size: &str) -> Value {
    json!({"resources": {"requests": {"storage": size}}})
}

#[test]
fn a_claim_gets_a_file_system_of_its_size_that_is_deleted_only_if_its_class_says_so() {
    let server = Storage::start(SHARED);
    let (admin, cluster) = (&server.admin, &server.cluster);
    server.add_class("deleting", "nestkube.dev/nfs", "Delete");
    server.add_class("retaining", "nestkube.dev/nfs", "Retain");
    server.add_class("foreign", "example.com/other", "Delete");
    server.add_claim("foreign", "foreign", json!({}));
    server.add_claim("early", "deleting", json!({}));

    // The provisioner starts before it has rights, and its certificate is renewed under it.
    cluster.issue_certificate("nobody");
    let provisioner = Server::start(&mut cluster.node.command("volumes provision"));
    cluster.install_addons();
    let has_served = || cluster.node.path("usr/lib/nestkube/serve-storage.ran").exists();
    assert!(!has_served());
    cluster.issue_certificate(VOLUMES_USER);

    let early = server.bound_volume("early");
    let spec = admin.get(&format!("pv/{early}"))["spec"].take();
    let options = json!({"path": format!("/volumes/{early}/data"), "mountOptions": "nfsvers=4.2"});
    assert_eq!([&spec["capacity"]["storage"], &spec["flexVolume"]["options"]], [&json!("32Mi"), &options]);
    assert_eq!(fs::metadata(server.folder(&early).join("data")).unwrap().permissions().mode() & 0o7777, 0o777);
    assert!(has_served() && !server.fits(&early, 33) && server.fits(&early, 20));

    server.add_claim("block", "deleting", json!({"volumeMode": "Block"}));
    server.add_claim("selecting", "deleting", json!({"selector": {"matchLabels": {"a": "b"}}}));
    server.add_claim("clone", "deleting", json!({"dataSource": {"kind": "PersistentVolumeClaim", "name": "early"}}));
    ["block", "selecting", "clone"].iter().for_each(|claim| server.wait_for_event(claim, "takes no volumeMode Block"));
    server.add_claim("kept", "retaining", json!({}));
    server.add_claim("live", "nestkube", json!({}));
    let [kept, live] = ["kept", "live"].map(|claim| server.bound_volume(claim));
    for volume in [&early, &kept, &live] {
        fs::write(server.folder(volume).join("data/story"), "precious").unwrap();
    }
    server.add_claim("waiting", "deleting", of_size("48Mi"));
    server.wait_for_event("waiting", "does not fit: it needs 48Mi more, and the data disk of this-node has 32Mi");
    server.add_claim("live", "nestkube", of_size("1Gi"));
    server.wait_for_event("live", "does not fit");

    // What happens while the provisioner is down is dealt with when it is back.
    drop(provisioner);
    admin.run("delete pvc/kept pvc/early").ok();
    admin
        .run(&format!("wait pv/{kept} pv/{early} --for=jsonpath={{.status.phase}}=Released --timeout={TIMEOUT}s"))
        .ok();
    let _provisioner = Server::start(&mut cluster.node.command("volumes provision"));
    admin.wait_until_gone(&format!("pv/{early}"), TIMEOUT);
    assert!(!server.folder(&early).exists());
    let mut left = [kept.clone(), live.clone(), server.bound_volume("waiting")];
    left.sort();
    assert_eq!(admin.names("pv"), left);

    // As after a reboot. Until its file system is mounted again, a volume has no folder that could pass for it.
    sh(&format!("umount {}/volumes/*", server.disk.display())).ok();
    assert!(!server.folder(&live).join("data").exists());
    cluster.node.run("volumes mount").ok();
    assert!([kept, live].iter().all(|volume| server.folder(volume).join("data/story").exists()));
}

#[test]
fn a_node_makes_only_the_local_volumes_that_the_scheduler_has_chosen_it_for() {
    let node = Storage::start(LOCAL);
    node.cluster.install_addons();
    let _service = Server::start(&mut node.cluster.node.command("serve"));
    for (claim, chosen) in [("elsewhere", "other-node"), ("here", NODE)] {
        node.add_claim(claim, "nestkube-local", of_size("1k"));
        node.admin.run(&format!("annotate pvc/{claim} volume.kubernetes.io/selected-node={chosen}")).ok();
    }
    let here = node.bound_volume("here");
    assert_eq!(node.admin.names(&format!("pv -l nestkube.dev/node={NODE}")), node.admin.names("pv"));
    let spec = node.admin.get(&format!("pv/{here}"))["spec"].take();
    assert_eq!(
        [&spec["capacity"]["storage"], &spec["local"]["path"]],
        ["16Mi", &format!("/{LOCAL}/volumes/{here}/data")]
    );
    assert_eq!(
        spec["nodeAffinity"]["required"]["nodeSelectorTerms"][0]["matchExpressions"][0]["values"],
        json!([NODE])
    );

    // An earlier node of this name had the volume, and a creation was cut short.
    sh(&format!(
        "cd {}; umount volumes/{here}; mv disks/{here}.ext4 disks/a.ext4; touch disks/a.new",
        node.disk.display()
    ))
    .ok();
    node.add_claim("huge", "nestkube-local", of_size("1Ti"));
    node.admin.run(&format!("annotate pvc/huge volume.kubernetes.io/selected-node={NODE}")).ok();
    node.wait_for_event("here", "its data was lost with an earlier this-node");
    node.wait_for_event("huge", "does not fit");
    eventually("the scheduler's choice to be taken back", TIMEOUT, || {
        when(node.admin.get("pvc/huge").to_string(), |claim| !claim.contains("selected-node"))
    });
    assert_eq!(node.admin.names("pv -l nestkube.dev/data=lost"), [here.as_str()]);

    node.admin.run("delete pvc --all").ok();
    node.admin.wait_until_gone(&format!("pv/{here}"), TIMEOUT);
    assert_eq!(fs::read_dir(node.disk.join("disks")).unwrap().count(), 0);
}

#[test]
fn a_new_storage_server_labels_the_volumes_that_it_lacks_and_replaces_the_pods_that_can_come_back() {
    let server = Storage::start(SHARED);
    let (admin, node) = (&server.admin, &server.cluster.node);
    server.add_volume("copied", "storage.nestkube.internal", "shared");
    server.add_volume("lost", "storage.nestkube.internal", "ephemeral-data");
    server.add_volume("foreign", "nfs.example.com", "foreign");
    fs::create_dir_all(server.folder("copied")).unwrap();
    node.run("volumes label-lost").ok();
    assert_eq!(admin.names("pv -l nestkube.dev/data=lost"), ["lost"]);
    assert!(!server.folder("lost").exists());

    let claim = |name: &str| json!({"name": "data", "persistentVolumeClaim": {"claimName": name}});
    let template = json!({"spec": {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Gi"}}}});
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "1", "controller": true});
    for (name, volume, is_owned, is_scheduled) in [
        ("mounting", claim("shared"), true, true),
        ("ephemeral", json!({"name": "data", "ephemeral": {"volumeClaimTemplate": template}}), true, true),
        ("bare", claim("shared"), false, true),
        ("foreign", claim("foreign"), true, true),
        ("unscheduled", claim("shared"), true, false),
    ] {
        let containers = json!([{"name": "web", "image": "web"}]);
        let spec = json!({"nodeName": is_scheduled.then_some("node"), "containers": containers, "volumes": [volume]});
        let mut pod = object("v1", "Pod", name, json!({"spec": spec}));
        pod["metadata"]["ownerReferences"] = json!(is_owned.then_some([&owner]));
        admin.send("create", &pod).ok();
    }
    node.run("volumes replace-pods").ok();
    let staying = admin.list("pods").into_iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_null());
    assert_eq!(Vec::from_iter(staying.map(|pod| pod["metadata"]["name"].clone())), ["bare", "foreign", "unscheduled"]);
}
