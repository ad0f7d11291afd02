//! The guest program: the work in a node that is more than a straight list of commands.
//!
//! The agent delivers it to each node (src/vm/guest_program.rs), often under emulation, so its size matters. That is why
//! it uses neither nestkube's library nor kube and clap, and declares only those fields of an API that it needs.

mod error;
mod etcd;
mod https;
mod identity;
mod images;
mod keepalive;
mod kubernetes;
mod node;
mod policies;
mod probe;
mod volumes;

use std::{process::ExitCode, sync::mpsc, thread};

use error::{Context, Result, fail};
use node::Node;
use volumes::Class;

const COMMANDS: &str = "\
It runs inside nestkube's clusters. Without a command, it is the DNS probe.

  serve                   Enforce NetworkPolicies and provision this node's local volumes, until it is stopped.
  policies cni            Be the CNI plugin that waits for a new pod's policies.
  etcd add-learner NAME   Add this node to etcd without a vote, and list the members in its manifest.
  etcd promote            Give this node its vote, once it has caught up.
  etcd remove-member      Remove another node from etcd.
  volumes provision       Create, grow and delete shared volumes, until it is stopped.
  volumes mount           Mount the shared volumes' file systems, for the NFS server.
  volumes driver CALL...  Be the kubelet's driver for shared volumes.
  volumes label-lost      Label the volumes whose data is not on this node.
  volumes replace-pods    Delete the pods that have a volume mounted, and a controller to replace them.
  images add [NAME]       Import the archive on standard input, store it, and print its images' names.
  images sync             Import the stored archives that this node lacks.
  images recover          Undo an import that a power cut interrupted.

--root names the folder that has the node's files, instead of /.";

/// Ends as soon as one of its jobs does, so that systemd starts them again.
fn serve(node: &Node) -> Result {
    let (ended, first_end) = mpsc::channel();
    let jobs: [fn(&Node) -> Result; 2] =
        [policies::enforce, |node| volumes::provision(node, &Class::Local(node.name()?))];
    for job in jobs {
        let (node, ended) = (node.clone(), ended.clone());
        thread::spawn(move || ended.send(job(&node)));
    }
    first_end.recv().doing("wait for the node's services")?
}

fn run(arguments: &[&str]) -> Result {
    let (node, command) = match arguments {
        ["--root", root, command @ ..] => (Node::at(root), command),
        command => (Node::at("/"), command),
    };
    match command {
        [] => probe::serve().doing("serve as the DNS probe"),
        ["--version"] => {
            println!("{}", identity::VERSION);
            Ok(())
        }
        ["serve"] => serve(&node),
        ["policies", "cni"] => policies::run_cni_plugin(&node),
        ["etcd", "add-learner", name] => etcd::add_learner(&node, name),
        ["etcd", "promote"] => etcd::promote(&node),
        ["etcd", "remove-member"] => etcd::remove_member(&node),
        ["volumes", "provision"] => volumes::provision(&node, &Class::Shared),
        ["volumes", "mount"] => volumes::mount_shared(&node),
        ["volumes", "driver", call @ ..] => {
            volumes::answer_kubelet(call);
            Ok(())
        }
        ["volumes", "label-lost"] => volumes::label_lost(&node),
        ["volumes", "replace-pods"] => volumes::replace_pods(&node),
        ["images", "add"] | ["images", "add", ""] => images::add(&node, None),
        ["images", "add", name] => images::add(&node, Some(name)),
        ["images", "sync"] => images::sync(&node),
        ["images", "recover"] => images::recover(&node),
        _ => fail(format!("Usage: {} [--root FOLDER] [COMMAND]\n{COMMANDS}", identity::FILE_NAME)),
    }
}

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match run(&Vec::from_iter(arguments.iter().map(String::as_str))) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}
