//! etcd's membership.

use std::{fs, process::Command};

use nestkube::kubeadm::pki::Authority;
use serde_json::Value;

use super::{FakeNode, program};
use crate::support::{Ran, Server, assert_has, eventually, run};

const PKI: &str = "etc/kubernetes/pki/etcd";
const MANIFEST: &str = "etc/kubernetes/manifests/etcd.yaml";

struct ControlPlaneNode {
    name: String,
    address: String,
    node: FakeNode,
}

impl ControlPlaneNode {
    /// A node as `kubeadm init phase etcd local` leaves it, with a manifest that would found a cluster of its own.
    fn new(authority: &Authority, number: u8) -> Self {
        let (name, address, node) = (format!("node-{number}"), format!("127.0.21.{number}"), FakeNode::new());
        node.write(&format!("{PKI}/ca.crt"), &authority.0.certificate);
        let server = authority.issue_lasting(&address, None).unwrap();
        let client = authority.issue_client("kube-etcd-healthcheck-client", None).unwrap();
        for (file, identity) in [("server", server), ("healthcheck-client", client)] {
            node.write(&format!("{PKI}/{file}.crt"), &identity.certificate);
            node.write(&format!("{PKI}/{file}.key"), &identity.key);
        }
        let (clients, peers) = (format!("https://{address}:2379"), format!("https://{address}:2380"));
        let flags = format!(
            "advertise-client-urls={clients} cert-file={PKI}/server.crt client-cert-auth=true data-dir=data \
             initial-advertise-peer-urls={peers} initial-cluster={name}={peers} key-file={PKI}/server.key \
             listen-client-urls={clients} listen-peer-urls={peers} name={name} peer-auto-tls=true \
             trusted-ca-file={PKI}/ca.crt"
        );
        let flags: String = flags.split_whitespace().map(|flag| format!("    - --{flag}\n")).collect();
        node.write(MANIFEST, &format!("spec:\n  containers:\n  - command:\n    - etcd\n{flags}    name: etcd\n"));
        Self { name, address, node }
    }

    /// Starts etcd from the manifest, as the kubelet would.
    fn start(&self) -> Server {
        let manifest: Value = serde_saphyr::from_str(&fs::read_to_string(self.node.path(MANIFEST)).unwrap()).unwrap();
        let words = &manifest["spec"]["containers"][0]["command"].as_array().unwrap()[1..];
        let flags = Vec::from_iter(words.iter().map(|word| word.as_str().unwrap().trim_start_matches("--")));
        self.node.start("etcd", &flags.join(" "))
    }

    /// Runs the guest program for a task that names `others`.
    fn task(&self, words: &str, others: &[&Self]) -> Ran {
        let addresses = Vec::from_iter([&self].into_iter().chain(others).map(|it| it.address.as_str()));
        self.node.write("etc/nestkube/members", &format!("{}\n", addresses.join(" ")));
        self.node.run(words)
    }

    fn add_learner(&self, peers: &[&Self]) {
        self.task(&format!("etcd add-learner {}", self.name), peers).ok();
    }

    fn etcdctl(&self, words: &str) -> Ran {
        let mut command = Command::new(program("etcdctl"));
        command.current_dir(self.node.path(PKI)).arg(format!("--endpoints=https://{}:2379", self.address));
        command.args(["--cacert=ca.crt", "--cert=healthcheck-client.crt", "--key=healthcheck-client.key"]);
        run(command.arg("--command-timeout=30s").args(words.split(' ')), &[])
    }

    fn members(&self) -> Vec<Value> {
        let list: Value = serde_json::from_str(&self.etcdctl("member list --write-out=json").ok()).unwrap();
        list["members"].as_array().unwrap().clone()
    }

    fn voters(&self) -> Vec<String> {
        let voters = self.members().into_iter().filter(|member| member["isLearner"] != true);
        let mut names = Vec::from_iter(voters.map(|member| member["name"].as_str().unwrap().to_owned()));
        names.sort();
        names
    }

    fn learners(&self) -> Vec<Value> {
        self.members().into_iter().filter(|member| member["isLearner"] == true).collect()
    }

    fn status(&self) -> Value {
        serde_json::from_str::<Value>(&self.etcdctl("endpoint status --write-out=json").ok()).unwrap()[0]["Status"]
            .take()
    }
}

#[test]
fn members_join_as_learners_and_the_leader_leaves_and_each_step_can_be_repeated() {
    let authority = Authority::create("etcd-ca").unwrap();
    let [first, second, third] = [1, 2, 3].map(|number| ControlPlaneNode::new(&authority, number));
    let _first = first.start();
    eventually("etcd", 120, || first.etcdctl("put key early").shows("OK"));

    // The third node is down, so the first is asked instead.
    second.add_learner(&[&third, &first]);
    let earlier = first.learners();
    second.add_learner(&[&first]);
    let later = first.learners();
    assert_eq!((earlier.len(), later.len(), first.voters()), (1, 1, vec!["node-1".into()]));
    assert_ne!(earlier[0]["ID"], later[0]["ID"], "the learner of an earlier try is replaced");
    let manifest = fs::read_to_string(second.node.path(MANIFEST)).unwrap();
    assert_has(&manifest, &["node-1=https://127.0.21.1:2380", "node-2=https://127.0.21.2:2380"]);
    assert_eq!(manifest.matches("\n    - --initial-cluster-state=existing\n").count(), 1, "{manifest}");

    let _second = second.start();
    for _ in 0..2 {
        second.task("etcd promote", &[&first]).ok();
        assert_eq!(first.voters(), ["node-1", "node-2"]);
    }
    third.add_learner(&[&first, &second]);
    let _third = third.start();
    third.task("etcd promote", &[&first, &second]).ok();
    assert_eq!(third.voters(), ["node-1", "node-2", "node-3"]);
    assert_eq!(third.etcdctl("get key --print-value-only").ok(), "early\n");

    let is_leader = |node: &ControlPlaneNode| {
        let status = node.status();
        status["leader"] == status["header"]["member_id"]
    };
    let mut nodes = [&first, &second, &third];
    nodes.sort_by_key(|node| is_leader(node));
    let [remover, bystander, leader] = nodes;
    for _ in 0..2 {
        remover.task("etcd remove-member", &[leader]).ok();
        assert!(is_leader(remover), "the leadership is handed over, not left to an election");
        assert_eq!(bystander.voters(), [remover.name.as_str(), &bystander.name]);
    }
    leader.task("etcd promote", &[remover]).refused(&["this node was removed from etcd"]);
}
