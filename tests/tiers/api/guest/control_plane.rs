//! A fake node with a real control plane, at the address where the guest program looks for it.

use std::{
    fs::{self, Permissions},
    os::unix::fs::{PermissionsExt, symlink},
};

use nestkube::{
    Addon,
    kubeadm::pki::{self, Authority},
};
use serde_json::{Value, json};

use super::{FakeNode, program};
use crate::support::{Kubectl, Server, eventually};

pub const TIMEOUT: u64 = 120;
pub const NODE: &str = "this-node";

pub struct ControlPlane {
    pub admin: Kubectl,
    authority: Authority,
    _servers: [Server; 3],
    pub node: FakeNode,
}

impl ControlPlane {
    /// Its controllers bind volumes, and do nothing else.
    pub fn start() -> Self {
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
        let kubelet = authority.issue_client(&format!("system:node:{NODE}"), Some("system:nodes")).unwrap();
        node.write("var/lib/kubelet/pki/kubelet-client-current.pem", &(kubelet.certificate + &kubelet.key));
        node.write("etc/kubernetes/kubelet.conf", "    server: https://127.0.0.1:6443\n");
        node.write("proc/sys/kernel/hostname", NODE);
        node.write("etc/kubernetes/pki/ca.crt", &authority.0.certificate);
        node.write("etc/kubernetes/admin.conf", &kubeconfig.to_string());
        node.write("server.pem", &(server.certificate + &server.key));
        node.write("sa.key", &signing);
        node.write("sa.pub", &verifying);
        node.write("tokens", "admin,admin,admin,system:masters\n");
        // Each of these leaves a file to show that it has run.
        for script in ["usr/lib/nestkube/serve-storage", "usr/sbin/exportfs"] {
            node.write(script, "#!/bin/sh\n: >\"$0.ran\"\n");
            fs::set_permissions(node.path(script), Permissions::from_mode(0o755)).unwrap();
        }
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

    /// Gives the provisioner of shared volumes a certificate of this user.
    pub fn issue_certificate(&self, user: &str) {
        let identity = self.authority.issue_client(user, None).unwrap();
        self.node.write("etc/nestkube/volumes.pem", &(identity.certificate + &identity.key));
    }

    /// Installs the classes and the rights that the operator gives every cluster.
    pub fn install_addons(&self) {
        let objects = [Addon::storage(true).objects(), Addon::node_service().objects()].concat();
        self.admin.apply(&json!({"apiVersion": "v1", "kind": "List", "items": objects}));
    }
}

pub fn object(api_version: &str, kind: &str, name: &str, mut fields: Value) -> Value {
    fields["apiVersion"] = json!(api_version);
    fields["kind"] = json!(kind);
    fields["metadata"]["name"] = json!(name);
    fields
}
