//! The guest program against a real etcd and API server, with a folder in place of a node's root.

mod control_plane;
mod etcd;
mod policies;
mod volumes;

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use nestkube::host::store;
use tempfile::TempDir;

use crate::support::{GUEST_PROGRAM, Ran, Server, real_folders, run, scratch};

struct FakeNode(TempDir);

impl FakeNode {
    fn new() -> Self {
        Self(scratch())
    }

    fn path(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    fn write(&self, path: &str, content: &str) {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    /// The guest program with `words`, which are split at spaces.
    fn command(&self, words: &str) -> Command {
        let mut command = Command::new(GUEST_PROGRAM);
        command.arg("--root").arg(self.0.path()).args(words.split(' '));
        command
    }

    fn run(&self, words: &str) -> Ran {
        run(&mut self.command(words), &[])
    }

    /// Starts one of the host API's programs in the node's folder. Each of `flags` lacks its dashes.
    fn start(&self, name: &str, flags: &str) -> Server {
        let flags = flags.split_whitespace().map(|flag| format!("--{flag}"));
        Server::start(Command::new(program(name)).args(flags).current_dir(self.root()))
    }

    fn root(&self) -> &Path {
        self.0.path()
    }
}

fn program(name: &str) -> PathBuf {
    store::host_api_programs(&real_folders()).available().unwrap()[0].file(name)
}

#[test]
fn an_unknown_command_and_a_missing_file_are_errors() {
    let node = FakeNode::new();
    node.run("etcd demote").refused(&["Usage:", "etcd promote"]);
    node.run("etcd remove-member").refused(&["cannot read", "etc/nestkube/members"]);
    node.write("etc/nestkube/members", "127.0.21.1 nowhere\n");
    node.run("etcd remove-member").refused(&["cannot parse \"nowhere\""]);
}
