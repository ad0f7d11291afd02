//! The real servers that `make prepare` unpacks beside the build.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{eventually, run, scratch, when};

/// A file in the build folder, which the command `maker` puts there.
pub fn target_file(name: &str, maker: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name(name);
    assert!(path.exists(), "{} is missing; run `{maker}`", path.display());
    path
}

pub fn server_program(name: &str) -> PathBuf {
    target_file(&format!("servers/{name}"), "make prepare")
}

/// A child process that runs until this value is dropped.
pub struct Server(Child);

impl Server {
    pub fn start(command: &mut Command) -> Self {
        Self(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

/// A real Prometheus that scrapes one target, and evaluates nestkube's alerts.
pub struct Prometheus(#[expect(dead_code, reason = "held until the drop")] (Server, TempDir));

impl Prometheus {
    pub fn scraping(target: &str) -> Self {
        let folder = scratch();
        let config = json!({
            "global": {"scrape_interval": "2s", "evaluation_interval": "2s"},
            "rule_files": [fs::canonicalize("config/prometheus/rules.yaml").unwrap()],
            "scrape_configs": [{"job_name": "nestkube", "honor_labels": true, "static_configs": [{"targets": [target]}]}],
        });
        fs::write(folder.path().join("config"), config.to_string()).unwrap();
        let flags = ["--config.file=config", "--storage.tsdb.path=data", "--web.listen-address=127.0.0.1:19090"];
        Self((Server::start(Command::new(server_program("prometheus")).args(flags).current_dir(folder.path())), folder))
    }

    /// Waits until the query has a result, and returns its series.
    #[track_caller]
    pub fn find(&self, query: &str) -> Vec<Value> {
        let words = ["query", "instant", "--format=json", "http://127.0.0.1:19090", query];
        let series = |text: &str| serde_json::from_str::<Vec<Value>>(text).unwrap_or_default();
        let ran = eventually(query, 120, || {
            when(run(Command::new(server_program("promtool")).args(words), &[]), |ran| !series(&ran.stdout).is_empty())
        });
        series(&ran.stdout)
    }
}

pub fn assert_metrics_are_clean(metrics: &str) {
    let checked = run(Command::new(server_program("promtool")).args(["check", "metrics"]), metrics.as_bytes());
    assert_eq!((checked.status, checked.stderr.as_str()), (Some(0), ""));
}
