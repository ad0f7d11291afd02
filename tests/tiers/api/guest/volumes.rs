//! The volume provisioner, and the handover to a new storage server.

use std::{
    fs::{self, Permissions},
    os::unix::fs::{PermissionsExt, symlink},
    path::PathBuf,
};

use nestkube::{
    api::names::VOLUMES_USER,
    kubeadm::pki::{self, Authority},
};
use serde_json::{Value, json};

use super::{FakeNode, program};
use crate::support::{Kubectl, Server, eventually, when};

const TIMEOUT: u64 = 120;

/// A node with a control plane that binds volumes, at the address where the provisioner looks for it.
struct StorageServer {
    admin: Kubectl,
    authority: Authority,
    _servers: [Server; 3],
    node: FakeNode,
}

impl StorageServer {
    fn start() -> Self {
        let (node, authority) = (FakeNode::new(), Authority::create("kubernetes").unwrap());
        // As in a node, the certificate is not for the loopback address.
        let server = authority.issue_api_server(&["kubernetes"], 2).unwrap();
        let (signing, verifying) = pki::signing_keys().unwrap();
        let cluster = json!({
            "server": "https://127.0.0.1:6443", "tls-server-name": "kubernetes", "certificate-authority": "pki/ca.crt",
        });
        let kubeconfig = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "it",
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
            "clusters": [{"name": "it", "cluster": cluster}], "users": [{"name": "it", "user": {"token": "admin"}}],
        });
        node.write("etc/kubernetes/pki/ca.crt", &authority.0.certificate);
        node.write("etc/kubernetes/admin.conf", &kubeconfig.to_string());
        node.write("server.pem", &(server.certificate + &server.key));
        node.write("sa.key", &signing);
        node.write("sa.pub", &verifying);
        node.write("tokens", "admin,admin,admin,system:masters\n");
        let serve_storage = "usr/lib/nestkube/serve-storage";
        node.write(serve_storage, &format!("#!/bin/sh\n: >{}\n", node.path("storage-served").display()));
        fs::set_permissions(node.path(serve_storage), Permissions::from_mode(0o755)).unwrap();
        fs::create_dir_all(node.path("usr/bin")).unwrap();
        symlink(program("kubectl"), node.path("usr/bin/kubectl")).unwrap();

        let (etcd, peer) = ("http://127.0.22.1:2379", "http://127.0.22.1:2380");
        let etcd_flags = format!(
            "name=it listen-client-urls={etcd} advertise-client-urls={etcd} listen-peer-urls={peer} \
             initial-advertise-peer-urls={peer} initial-cluster=it={peer}"
        );
        let api_flags = format!(
            "bind-address=127.0.0.1 advertise-address=127.0.0.1 endpoint-reconciler-type=none etcd-servers={etcd} \
             tls-cert-file=server.pem tls-private-key-file=server.pem client-ca-file=etc/kubernetes/pki/ca.crt \
             token-auth-file=tokens authorization-mode=RBAC disable-admission-plugins=ServiceAccount \
             service-cluster-ip-range=10.96.0.0/16 service-account-issuer=https://kubernetes.default.svc \
             service-account-key-file=sa.pub service-account-signing-key-file=sa.key"
        );
        let (etcd, api_server) = (node.start("etcd", &etcd_flags), node.start("kube-apiserver", &api_flags));
        let kubeconfig = node.path("etc/kubernetes/admin.conf");
        let admin = Kubectl { program: program("kubectl"), kubeconfig, namespace: "default".into() };
        eventually("the API server", 2 * TIMEOUT, || admin.run("get --raw /readyz").shows("ok"));
        let controllers = node.start(
            "kube-controller-manager",
            "kubeconfig=etc/kubernetes/admin.conf secure-port=0 leader-elect=false \
             controllers=persistentvolume-binder,pvc-protection,pv-protection",
        );
        Self { admin, authority, _servers: [controllers, api_server, etcd], node }
    }

    fn issue_certificate(&self, user: &str) {
        let identity = self.authority.issue_client(user, None).unwrap();
        self.node.write("etc/nestkube/volumes.pem", &(identity.certificate + &identity.key));
    }

    /// The rights that the add-on `storage` gives, in this release and in the first.
    fn grant_rights(&self) {
        let rules = json!([
            {"apiGroups": [""], "resources": ["persistentvolumeclaims"], "verbs": ["list", "watch"]},
            {"apiGroups": [""], "resources": ["persistentvolumes"], "verbs": ["list", "watch", "create", "delete"]},
            {"apiGroups": [""], "resources": ["events"], "verbs": ["create"]},
            {"apiGroups": ["storage.k8s.io"], "resources": ["storageclasses"], "verbs": ["get"]},
        ]);
        self.admin.apply(&object("rbac.authorization.k8s.io/v1", "ClusterRole", "volumes", json!({"rules": rules})));
        self.admin.run(&format!("create clusterrolebinding volumes --clusterrole=volumes --user={VOLUMES_USER}")).ok();
    }

    fn add_class(&self, name: &str, provisioner: &str, policy: &str) {
        let fields = json!({"provisioner": provisioner, "reclaimPolicy": policy, "mountOptions": ["nfsvers=4.2"]});
        self.admin.apply(&object("storage.k8s.io/v1", "StorageClass", name, fields));
    }

    fn add_claim(&self, name: &str, class: &str, mut spec: Value) {
        spec["storageClassName"] = json!(class);
        spec["accessModes"] = json!(["ReadWriteMany"]);
        spec["resources"] = json!({"requests": {"storage": "3Gi"}});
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
        self.node.path("srv/nestkube/volumes").join(volume)
    }
}

fn object(api_version: &str, kind: &str, name: &str, mut fields: Value) -> Value {
    fields["apiVersion"] = json!(api_version);
    fields["kind"] = json!(kind);
    fields["metadata"] = json!({"name": name});
    fields
}

#[test]
fn a_claim_gets_a_folder_that_is_deleted_only_if_its_class_says_so() {
    let server = StorageServer::start();
    let admin = &server.admin;
    server.add_class("deleting", "nestkube.dev/nfs", "Delete");
    server.add_class("retaining", "nestkube.dev/nfs", "Retain");
    server.add_class("foreign", "example.com/other", "Delete");
    server.add_claim("foreign", "foreign", json!({}));
    server.add_claim("early", "deleting", json!({}));

    // The provisioner starts before it has rights, and its certificate is renewed under it.
    server.issue_certificate("nobody");
    let provisioner = Server::start(&mut server.node.command("volumes provision"));
    server.grant_rights();
    assert!(!server.node.path("storage-served").exists());
    server.issue_certificate(VOLUMES_USER);

    let early = server.bound_volume("early");
    let spec = admin.get(&format!("pv/{early}"))["spec"].take();
    assert_eq!(spec["nfs"], json!({"server": "storage.nestkube.internal", "path": format!("/volumes/{early}")}));
    assert_eq!([&spec["capacity"]["storage"], &spec["mountOptions"][0]], ["3Gi", "nfsvers=4.2"]);
    assert_eq!(fs::metadata(server.folder(&early)).unwrap().permissions().mode() & 0o7777, 0o777);
    assert!(server.node.path("storage-served").exists());

    server.add_claim("block", "deleting", json!({"volumeMode": "Block"}));
    server.add_claim("selecting", "deleting", json!({"selector": {"matchLabels": {"a": "b"}}}));
    server.add_claim("clone", "deleting", json!({"dataSource": {"kind": "PersistentVolumeClaim", "name": "early"}}));
    for claim in ["block", "selecting", "clone"] {
        let events = format!("events --field-selector reason=ProvisioningFailed,involvedObject.name={claim}");
        let says_why = |event: &Value| event["message"].as_str().unwrap().contains("takes no volumeMode Block");
        eventually(claim, TIMEOUT, || when(admin.list(&events), |events| events.iter().any(says_why)));
    }
    server.add_claim("kept", "retaining", json!({}));
    server.add_claim("live", "deleting", json!({}));
    let [kept, live] = ["kept", "live"].map(|claim| server.bound_volume(claim));
    for volume in [&early, &kept, &live] {
        fs::write(server.folder(volume).join("data"), "precious").unwrap();
    }

    // What happens while the provisioner is down is dealt with when it is back.
    drop(provisioner);
    admin.run("delete pvc/kept pvc/early").ok();
    admin
        .run(&format!("wait pv/{kept} pv/{early} --for=jsonpath={{.status.phase}}=Released --timeout={TIMEOUT}s"))
        .ok();
    let _provisioner = Server::start(&mut server.node.command("volumes provision"));
    admin.wait_until_gone(&format!("pv/{early}"), TIMEOUT);
    assert!(!server.folder(&early).exists());
    let mut left = [kept, live];
    left.sort();
    assert_eq!(admin.names("pv"), left);
    assert!(left.iter().all(|volume| server.folder(volume).join("data").exists()));
}

#[test]
fn a_new_storage_server_labels_the_volumes_that_it_lacks_and_replaces_the_pods_that_can_come_back() {
    let server = StorageServer::start();
    let (admin, node) = (&server.admin, &server.node);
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
