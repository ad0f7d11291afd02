//! What the tiers share: running commands, waiting for conditions, and installations of nestkube.

mod agents;
mod archives;
mod clocks;
mod container;
mod crashes;
pub mod fake_agent;
#[allow(dead_code, reason = "only the benchmarks use it")]
mod figures;
mod host_cluster;
mod installation;
mod kubectl;
mod kubelet;
mod machine;
mod nested;
mod outside;
mod postgres;
mod python_clients;
mod qemus;
mod servers;
mod user;
mod writer;

use std::{
    fmt::Debug,
    io::Write,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

pub use agents::FakeClusters;
pub use archives::image_archive;
pub use clocks::{READ_CLOCKS, assert_clocks_run};
pub use crashes::converge_despite_crashes;
#[allow(unused_imports, reason = "only the benchmarks use it")]
pub use figures::{cpu_of_guests_and_rest, cpu_seconds, median};
pub use host_cluster::{CHART, HostCluster, SYSTEM, helm};
pub use installation::{GUEST_PROGRAM, Installation, NESTKUBE, kill, node_image, real_folders, scratch};
pub use kubectl::{Kubectl, claim, cluster, cluster_pool, condition, fault, fork, pool, quota, snapshot};
pub use kubelet::FAKE_NODE;
pub use machine::{Undo, alive, host_state, process_in, processes, routed_host, set_resolver, sh};
pub use outside::{PrivateRegistry, PublicRegistry, start_proxy};
pub use postgres::Postgres;
pub use python_clients::assert_python_clients_work;
pub use qemus::{assert_saves_and_restores, test_accelerator};
pub use servers::{Prometheus, Server, assert_metrics_are_clean, server_program, target_file};

pub use fake_agent::FakeAgent;
pub use user::{USER, allow_user_namespaces};
pub use writer::Writer;

pub const SAMPLE: &str = "config/samples/localcluster.yaml";

/// The outcome of a command.
#[derive(Debug)]
pub struct Ran {
    command: String,
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn succeeded(&self) -> bool {
        self.status == Some(0)
    }

    /// Asserts that the command succeeded, and returns its output.
    #[track_caller]
    pub fn ok(self) -> String {
        assert!(self.succeeded(), "{} failed:\n{}{}", self.command, self.stdout, self.stderr);
        self.stdout
    }

    /// Asserts that the command failed, with each of `words` in what it printed.
    #[track_caller]
    pub fn refused(self, words: &[&str]) {
        assert!(!self.succeeded(), "{} succeeded, and should have said {words:?}:\n{}", self.command, self.stdout);
        assert_has(&(self.stdout + &self.stderr), words);
    }

    /// For [`eventually`]: done once it has succeeded with `expected` in its output.
    pub fn shows(self, expected: &str) -> Result<(), Self> {
        if self.succeeded() && self.stdout.contains(expected) { Ok(()) } else { Err(self) }
    }
}

#[track_caller]
pub fn assert_has(text: &str, words: &[&str]) {
    for word in words {
        assert!(text.contains(word), "{word:?} is not in:\n{text}");
    }
}

pub fn run(command: &mut Command, input: &[u8]) -> Ran {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let _ = child.stdin.take().unwrap().write_all(input);
    let output = child.wait_with_output().unwrap();
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let command = format!("{:?} {:?}", command.get_program(), command.get_args().collect::<Vec<_>>());
    Ran { command, status: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
}

/// Polls `look` until it succeeds. The timeout only keeps a failing test from hanging, so it is generous.
#[track_caller]
pub fn eventually<T, E: Debug>(what: &str, seconds: u64, mut look: impl FnMut() -> Result<T, E>) -> T {
    let began = Instant::now();
    loop {
        match look() {
            Ok(found) => return found,
            Err(seen) => {
                assert!(began.elapsed().as_secs() < seconds, "waited {seconds} s for {what}; last saw {seen:#?}")
            }
        }
        // Poll less often as time passes, since every poll takes CPU from emulated guests.
        std::thread::sleep((began.elapsed() / 8).clamp(Duration::from_millis(50), Duration::from_secs(3)));
    }
}

/// For [`eventually`]: done once `seen` passes `test`.
pub fn when<T>(seen: T, test: impl FnOnce(&T) -> bool) -> Result<T, T> {
    if test(&seen) { Ok(seen) } else { Err(seen) }
}

/// Prints the time and the name of the stage that a long test has reached.
pub fn stage(name: &str) {
    eprintln!("\n  {} {name}", nestkube::api::Timestamp::now().strftime("%T"));
}

/// With NESTKUBE_TEST_HOLD set, blocks forever, so that a failed test's processes can be examined.
pub fn hold_if_asked(folder: &std::path::Path) {
    while std::env::var_os("NESTKUBE_TEST_HOLD").is_some() {
        eprintln!("Holding {} until this process is killed.", folder.display());
        std::thread::park();
    }
}
